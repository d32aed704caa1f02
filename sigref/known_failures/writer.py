"""`--write-known-failures`: brings a file of known failures up to date with a run."""

from dataclasses import replace
from pathlib import Path

import yaml

from sigref import diagnosis
from sigref.diagnosis.probe import ProbeRunner
from sigref.isolation.runners import Runner
from sigref.known_failures import matcher
from sigref.known_failures.entry_builder import EntryBuilder
from sigref.known_failures.entry_set import KnownFailures
from sigref.known_failures.schema import Entry
from sigref.results.failure_groups import group_failures
from sigref.results.operation_result import Failure, OperationResult
from sigref.results.run_report import Report
from sigref.storage.files import write_text


def write_known_failures(
    path: Path, active: KnownFailures, runner: Runner, report: Report, *, is_full_run: bool
) -> None:
    """Write the failures of `report` to `path`. Entries keep their reasons, and those that the run did not test stay.

    The previous entries are those of `path` or, if it is empty or missing, the run's `active` ones. `is_full_run` is
    True if every scenario ran, on every input, for the report's functions and types.
    """
    settings = active.settings
    has_contents = path.is_file() and path.stat().st_size > 0
    previous = KnownFailures(str(path), settings, active.target_name) if has_contents else active
    operations = [result.operation for result in report.results]
    removed_indices = {index for index, _ in previous.find_fixed_entries(runner, operations)}
    removed_indices |= {
        index
        for index, entry in previous.target_entries.items()
        if _is_superseded(entry, previous, report, is_full_run=is_full_run)
    }
    retained = {index: entry for index, entry in enumerate(previous.entries) if index not in removed_indices}
    entries = list(retained.values())
    retained_entries = [
        entry for index, entry in retained.items() if index in previous.target_entries and not entry.scenario
    ]
    for result in report.results:
        if result.failures:
            for entry in _build_new_entries(result, previous, retained_entries, runner):
                if entry not in entries:
                    entries.append(entry)
    data = {"sigref": 1, "known_failures": [entry.model_dump(exclude_defaults=True) for entry in entries]}
    text = yaml.safe_dump(data, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)
    protected_paths = [input_path for input_path in settings.input_paths if str(input_path) != settings.known_failures]
    write_text(path, text, protected_paths)


def _is_superseded(entry: Entry, previous: KnownFailures, report: Report, *, is_full_run: bool) -> bool:
    """Return True if the run tested all that `entry` covers, so that the failures of `report` can replace it."""
    if entry.profile != previous.profile_title or not entry.dtype or (previous.target_name and not entry.target):
        return False
    if entry.scenario:
        return any(
            (outcome.scenario, outcome.dtype) == (entry.scenario, entry.dtype) and outcome.status != "not covered"
            for outcome in report.scenarios
        )
    results = [result for result in report.results if entry.matches_operation(result.operation)]
    # A rare fault that this sample missed is kept for as long as its example fails.
    was_observed = any(_overlaps_failure(entry, failure, result) for result in results for failure in result.failures)
    return is_full_run and bool(results) and (was_observed or not entry.example)


def _build_new_entries(
    result: OperationResult, previous: KnownFailures, retained_entries: list[Entry], runner: Runner
) -> list[Entry]:
    """Return entries for the failures of `result` that `retained_entries` reject, with the `previous` reasons."""
    probe_runner = ProbeRunner(runner, previous.settings)
    new_failures = [
        replace(failure, known=None)
        for failure in result.failures
        if not matcher.find_accepting_entry(retained_entries, result, failure, probe_runner)
    ]
    result = replace(result, failures=new_failures)
    diagnosis.diagnose_result(runner, result, previous.settings)
    groups = []
    for group in group_failures(result):
        overlapping = [
            entry
            for entry in previous.target_entries.values()
            if any(_overlaps_failure(entry, failure, result) for failure in group.failures)
        ]
        shared_fields = {
            "target": previous.target_name or next((entry.target for entry in overlapping), None),
            "profile": previous.profile_title,
            "reason": overlapping[0].reason if overlapping else str(group.cause or group.worst_failure.message),
        }
        groups.append((group, shared_fields))
    return EntryBuilder(result, probe_runner, retained_entries).build_entries(groups)


def _overlaps_failure(entry: Entry, failure: Failure, result: OperationResult) -> bool:
    """Return True if `entry` matches `failure`, and contains its x or an endpoint of its span, if it has any."""
    operation = result.operation
    x = matcher.decode_inputs(operation, [*failure.input[:1], *failure.span]).tolist()
    return (
        entry.scenario in (None, failure.scenario)
        and entry.matches_failure(failure, operation)
        and (not x or any(map(entry.contains_input, x)))
    )

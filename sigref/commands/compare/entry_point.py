"""Runs a comparison, for both the command line and the Python API."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from sigref.commands.compare.comparison import Comparison
from sigref.commands.compare.live_targets import compare_targets
from sigref.commands.compare.schema import dump_comparison
from sigref.commands.compare.stored_results import compare_reports, require_comparable
from sigref.commands.sweep import parameters
from sigref.config import report_targets
from sigref.config.options import list_command_options
from sigref.config.settings import Settings, TargetSource
from sigref.errors import UsageError
from sigref.isolation.pool import ProgressCallback
from sigref.report import invalidation, result_files
from sigref.results.run_report import Report
from sigref.targets.labels import TARGET_FILE_PATTERN

T = TypeVar("T", Settings, Report)
Operand = TargetSource | Report  # a target, the path of a result file, or a report
STORED_RESULT_OPTIONS = ("slack", "json")  # the other options control how a sweep runs


def run_comparison(
    old: Operand, new: Operand, options: Mapping[str, Any], progress: ProgressCallback = lambda done, total: None
) -> Comparison:
    """Compare `new` with `old`, which are both targets or both sweep results, and write the --json file."""
    invalidation.invalidate_results(options, [old, new], "compare")
    settings = Settings("compare", options)
    comparison = Comparison(_get_name(old, settings), _get_name(new, settings), settings.slack, settings.same_bits)
    if _is_result(old) != _is_result(new):
        raise UsageError(
            "compare takes two targets, or two results of sweeps. Write the target's result with `sigref sweep --json`."
        )
    input_paths: list[Path] = []
    for operand in (old, new):
        if not isinstance(operand, Report):
            input_paths += settings.for_target(operand).input_paths
    result_files.validate_output_paths(settings, input_paths)

    if isinstance(old, Report) or isinstance(new, Report) or _is_result(old):
        _reject_sweep_options(settings)
        for old_report, new_report in _pair_by_name(comparison, _load_reports(old), _load_reports(new)):
            require_comparable(old_report, new_report)
            compare_reports(comparison, old_report, new_report)
            comparison.gaps += [f"{comparison.new}: {gap}" for gap in new_report.gaps]
            comparison.notes += [f"{comparison.old}: {gap}" for gap in old_report.gaps]
    else:
        old_runs = report_targets.expand_targets(settings, [old])
        new_runs = report_targets.expand_targets(settings, [new])
        for old_settings, new_settings in _pair_by_name(comparison, old_runs, new_runs):
            compare_targets(comparison, old_settings, new_settings, progress)

    for provenances in comparison.provenance.values():
        input_paths += [Path(name) for provenance in provenances for name in provenance.identity]
    result_files.write_json(settings, dump_comparison(comparison), input_paths)
    return comparison


def _get_name(operand: Operand, settings: Settings) -> str:
    return operand.target if isinstance(operand, Report) else str(settings.for_target(operand).request.target)


def _is_result(operand: Operand) -> bool:
    """Return True if `operand` is a report or the path of a result file, and False if it is a target."""
    if isinstance(operand, Report):
        return True
    if callable(operand):
        return False
    name = os.fspath(operand)
    return name.lower().endswith(".json") and not name.startswith("exec:")


def _reject_sweep_options(settings: Settings) -> None:
    for option in list_command_options("compare"):
        if settings.explicit_options.get(option.name) and option.name not in STORED_RESULT_OPTIONS:
            raise UsageError(f"{option.flag} needs two targets: a result holds only the figures of a finished sweep.")


def _load_reports(operand: Any) -> list[Report]:
    """Return the reports in `operand`, a report or a path. Raise `UsageError` unless all are of finished sweeps."""
    reports = operand.reports if isinstance(operand, Report) else result_files.read_reports(Path(operand))
    for report in reports:
        parameters.require_finished_sweep(report, report.target if isinstance(operand, Report) else str(operand))
    return reports


def _pair_by_name(comparison: Comparison, old_items: list[T], new_items: list[T]) -> Iterator[tuple[T, T]]:
    """Yield the pairs of items with equal target names, or the only pair if each list has one item.

    An unpaired old item adds a gap to `comparison`, and an unpaired new one a note.
    """
    if len(old_items) == len(new_items) == 1:
        yield old_items[0], new_items[0]
        return
    old = _index_by_name(old_items)
    new = _index_by_name(new_items)
    yield from ((old[name], new[name]) for name in new if name in old)
    for items, counterparts, messages in ((old, new, comparison.gaps), (new, old, comparison.notes)):
        for name, item in items.items():
            if name not in counterparts:
                messages.append(f"{item.target} has no counterpart of its name.")


def _index_by_name(items: list[T]) -> dict[str | None, T]:
    """Key `items` by target. Entries of a single target file use their entry names, so that two files can be paired."""
    labels = [TARGET_FILE_PATTERN.fullmatch(str(item.target)) for item in items]
    if all(labels) and len({label[1] for label in labels if label}) == 1:
        return {label[2]: item for label, item in zip(labels, items, strict=True) if label}
    return {str(item.target): item for item in items}

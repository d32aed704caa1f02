"""Runs scenarios against a target. `sigref check`, pytest and the Python API all use `ScenarioRunner`."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from sigref import oracle
from sigref.accuracy.accumulator import (
    MIN_INPUTS_TO_COMPILE,
    precompile_accumulator_loops,
    precompile_code_range_loop,
    supports_code_ranges,
)
from sigref.accuracy.region_tolerances import add_region_tolerances
from sigref.commands.check import selection
from sigref.config.settings import Settings
from sigref.discovery.call_audit import CallAudit, select_distinct_results
from sigref.discovery.capabilities import TargetCapabilities, discover_capabilities
from sigref.errors import UnsupportedError, make_unknown_name_error
from sigref.functions.operation import Operation
from sigref.isolation.call_records import CallRecord
from sigref.isolation.call_state import CallFailedError
from sigref.isolation.pinned_build import PinnedBuild
from sigref.isolation.pool import Pool, ProgressCallback
from sigref.isolation.runners import Runner
from sigref.isolation.shrinker import Shrinker
from sigref.results.operation_result import FIRST_CALL, OperationResult
from sigref.results.run_report import Omission, PartialReport, Report, ScenarioOutcome
from sigref.results.run_scope import ScenarioStatus
from sigref.spec import interpreter, loader
from sigref.spec.context import EFFORTS, RunOptions
from sigref.spec.scenario import Case, Scenario
from sigref.storage.files import shorten_path

if TYPE_CHECKING:
    from sigref.known_failures import KnownFailures

MAX_SKIPPED_LENGTHS = 256  # lengths whose calls are known to fail; more than any built-in scenario has


class ScenarioRunner:
    """Runs cases against the one target of `settings` on the runners of `pool`, and builds its report."""

    def __init__(self, settings: Settings, pool: Pool) -> None:
        if settings.effort not in EFFORTS:
            raise make_unknown_name_error("effort", settings.effort, EFFORTS)
        self.settings = settings
        self.pool = pool
        self.known_failures = _load_known_failures(settings)
        self._shrinker = Shrinker()
        self._call_records: list[CallRecord] = []  # of the pools that `release_workers` has closed

    @property
    def runner(self) -> Runner:
        """The first runner of `pool`."""
        return self.pool.get_runners()[0]

    @cached_property
    def capabilities(self) -> TargetCapabilities:
        """The operations that the target supports. The first access makes the first calls, and pins the build."""
        settings = self.settings
        capabilities = discover_capabilities(
            self.runner, settings.request, settings.profile_set.profile, settings.quantization
        )
        self._pin_build(capabilities)
        return capabilities

    @cached_property
    def run_options(self) -> RunOptions:
        """The options with which the interpreter runs every case."""
        settings = self.settings
        effort = EFFORTS[settings.effort]
        code_range_input_count = effort.max_exhaustive_count * sum(
            map(supports_code_ranges, self.capabilities.operations)
        )
        return RunOptions(
            settings.profile_set,
            effort,
            settings.seed,
            is_long=code_range_input_count >= MIN_INPUTS_TO_COMPILE,
            collects_failing_outputs=self.known_failures is not None,
            continues_after_counterexample=self.known_failures is not None and self.known_failures.covers_all_examples,
        )

    @cached_property
    def call_audit(self) -> CallAudit:
        """The audit that checks the outputs of the calls which no scenario checks."""
        operations = self.capabilities.operations
        entries = self.known_failures.target_entries.values() if self.known_failures else ()
        probed_operations = {
            operation for operation in operations for entry in entries if entry.matches_operation(operation)
        }
        return CallAudit(operations, self.settings.profile_set, probed_operations)

    def release_workers(self) -> None:
        """Close the current workers. New ones start on demand."""
        self._call_records += self.pool.pop_call_records()
        self.pool.close()
        self.pool = Pool(self.settings.request, self.settings.timeout)
        self._pin_build(self.capabilities)

    def pop_call_records(self) -> list[CallRecord]:
        """Remove and return the call records that `call_audit` has not received yet."""
        records = self._call_records + self.pool.pop_call_records()
        self._call_records = []
        return records

    def _pin_build(self, capabilities: TargetCapabilities) -> None:
        self.pool.pin_build(PinnedBuild(capabilities.provenance.identity, tuple(capabilities.operations)))

    def select_cases(
        self, scenarios: Sequence[Scenario], keyword: str | None, opt_in_keyword: str | None = None
    ) -> selection.Selection:
        """Return the cases of `scenarios` that apply to the target and match the -k expression `keyword`.

        An opt-in scenario must be named in `keyword`, or in `opt_in_keyword` if the caller does the filtering.
        """
        enabled = [
            scenario
            for scenario in scenarios
            if not scenario.opt_in or selection.is_opted_in(scenario, keyword or opt_in_keyword)
        ]
        return selection.select_cases(enabled, self.capabilities, self.settings.profile_set.profile, keyword)

    def run_case(self, runner: Runner, case: Case) -> PartialReport:
        """Run `case` on `runner`, and return its outcome, its results and its duration."""
        start_time = time.perf_counter()
        case_report = self._run_and_classify(runner, case)
        case_report.add_duration(case.scenario.name, case.dtype, time.perf_counter() - start_time)
        if case_report.results:
            case_report.results[0].notes += runner.pop_notes()
        return case_report

    def _run_and_classify(self, runner: Runner, case: Case) -> PartialReport:
        """Run `case`, mark its known failures, and return its results with its outcome."""
        scenario = case.scenario
        case_report = PartialReport()
        make_outcome = partial(replace, selection.make_planned_outcome(case))
        try:
            self._run_with_resume(runner, case, case_report)
        except UnsupportedError as error:
            return PartialReport([make_outcome(status="not covered", reason=str(error))])
        stale_messages = []
        if self.known_failures:
            stale_messages = self.known_failures.mark_case_failures(case, case_report.results, runner)
        failures = [failure for result in case_report.results for failure in result.failures]
        for failure in failures:
            failure.why = scenario.why or None
            failure.functions = scenario.functions
            failure.where = failure.where or f"{shorten_path(scenario.path)}:{scenario.line}"
        if stale_messages or not all(failure.known for failure in failures):
            outcome = make_outcome(status="failed", reason=stale_messages[0] if stale_messages else None)
        elif failures:
            outcome = make_outcome(status="known", reason=failures[0].known)
        else:
            outcome = make_outcome(status="passed")
        return replace(case_report, scenarios=[outcome], problems=stale_messages)

    def _run_with_resume(self, runner: Runner, case: Case, case_report: PartialReport) -> None:
        """Run `case`, and add its results to `case_report`.

        If a call fails in a way that is known, or is being recorded as known, rerun the case without such inputs.
        """
        try:
            case_report.results += runner.run_task(partial(interpreter.run_case, case, self.run_options))
            return
        except CallFailedError as failed:
            failed_result = self._shrinker.build_result(runner, failed, case.scenario.name, case.operations[0])
            remaining_cases = []
            if self.known_failures is not None:
                remaining_cases = self.known_failures.list_remaining_cases(case, failed_result, failed.call, runner)
        case_report.results.append(failed_result)
        if remaining_cases and len(case.skipped_calls) == MAX_SKIPPED_LENGTHS:
            case_report.gaps.append(
                f"In {case.name}, calls of more than {MAX_SKIPPED_LENGTHS} lengths fail in a known way, so the rest "
                "was not checked. Fix that fault, or leave the scenario out with -k."
            )
            return
        for remaining_case in remaining_cases:
            with suppress(UnsupportedError):  # none of its inputs are left
                self._run_with_resume(runner, remaining_case, case_report)

    def run_cases(self, runner: Runner, cases: Sequence[Case]) -> PartialReport:
        """Run `cases` in order on `runner`, and return their merged reports."""
        merged = PartialReport()
        for case in cases:
            merged.merge_report(self.run_case(runner, case))
        return merged

    def list_stale_known_failures(self, scenarios: Sequence[Scenario]) -> list[str]:
        """Return an error message for each known-failure entry that is stale for the target and `scenarios`."""
        if not self.known_failures:
            return []
        return self.known_failures.list_stale_entries(self.runner, self.capabilities.operations, scenarios)

    def make_report(self) -> Report:
        """Return a report with the target's provenance and no results."""
        return self.settings.make_report(self.capabilities.provenance)

    def assemble_report(self, completed: PartialReport, planned: Iterable[ScenarioOutcome]) -> Report:
        """Return a report on `completed`, without a verdict. It also lists the `planned` outcomes that did not run."""
        report = self.make_report()
        report.merge_report(completed)
        self._add_audit_failures(report)
        completed_keys = {(outcome.scenario, outcome.dtype) for outcome in completed.scenarios}
        report.scenarios += [outcome for outcome in planned if (outcome.scenario, outcome.dtype) not in completed_keys]
        operation_indices = {
            (operation.function.name, operation.input_format.name): index
            for index, operation in enumerate(self.capabilities.operations)
        }
        report.results.sort(key=lambda result: operation_indices[result.function, result.dtype])
        checked_keys = {(result.function, result.dtype) for result in report.results}
        report.omissions = self.capabilities.omissions + [
            Omission(" ".join(key), "no scenario ran for it") for key in operation_indices if key not in checked_keys
        ]
        add_region_tolerances(report, self.settings.profile_set.profile)
        return report

    def finalize_report(self, report: Report) -> Report:
        """Write the known failures, check calls made since `assemble_report`, and return `report` with its verdict."""
        self.write_known_failures(report.with_verdict())
        self._add_audit_failures(report)
        if unlisted := self._find_unlisted_first_failures(report):
            self._add_first_call_results(report, unlisted)
            self.write_known_failures(report.with_verdict())
        return report.with_verdict()

    def _add_audit_failures(self, report: Report) -> None:
        """Add the failures of recorded calls to `report`. Matching one against known failures may make more calls."""
        self.call_audit.add_records(self.pop_call_records())
        is_writing_known_failures = bool(self.settings.write_known_failures)
        while results := self.call_audit.find_failures(
            self.pool, report.results, replay_failing=is_writing_known_failures
        ):
            if self.known_failures:
                self.known_failures.mark_known_failures(results, self.runner, FIRST_CALL)
            self._add_first_call_results(report, results)

    def _find_unlisted_first_failures(self, report: Report) -> list[OperationResult]:
        """Return the first calls' failures that were taken for accepted ones, but that no known failure covers."""
        known_failures = self.known_failures
        if known_failures is None:
            return []
        written_path = self.settings.write_known_failures
        accepted = [result for result in report.results if result.is_all_known or written_path]
        results = self.call_audit.find_suppressed_failures(accepted)
        if results and written_path:
            known_failures = type(known_failures)(written_path, self.settings, known_failures.target_name)
        known_failures.mark_known_failures(results, self.runner, FIRST_CALL)
        return [result for result in results if not (result.is_all_known or _has_legacy_entry(known_failures, result))]

    def _add_first_call_results(self, report: Report, results: list[OperationResult]) -> None:
        for result in select_distinct_results(results, report.results):
            status: ScenarioStatus = "known" if result.is_all_known else "failed"
            outcome = ScenarioOutcome(FIRST_CALL, result.function, result.dtype, status, result.failures[0].known)
            report.merge_report(PartialReport([] if outcome in report.scenarios else [outcome], [result]))

    def write_known_failures(self, report: Report) -> None:
        """Write the failures of `report` to the file that --write-known-failures names, if any."""
        settings = self.settings
        if self.known_failures is not None and settings.write_known_failures and report.results:
            from sigref.known_failures import writer  # slow to import

            is_full_run = not (settings.specs or settings.bounds or report.asked.selection or report.no_verdict)
            writer.write_known_failures(
                Path(settings.write_known_failures), self.known_failures, self.runner, report, is_full_run=is_full_run
            )


def _has_legacy_entry(known_failures: "KnownFailures", result: OperationResult) -> bool:
    """Return True if an entry without `outputs`, as versions up to 0.2 wrote it, has the kind of the failure.

    Those versions discarded a first call that was wrong twice, so the entry's `inputs` need not include its inputs.
    """
    operation = result.operation
    return any(
        entry.outputs is None and entry.matches_failure(result.failures[0], operation)
        for entry in known_failures.target_entries.values()
    )


def _load_known_failures(settings: Settings) -> "KnownFailures | None":
    if not (settings.known_failures or settings.write_known_failures):
        return None
    from sigref.known_failures import KnownFailures  # slow to import

    target = str(settings.request.target) if settings.has_sibling_reports else None
    return KnownFailures(settings.known_failures, settings, target)


def run_check(settings: Settings, pool: Pool, progress: ProgressCallback) -> Report:
    """Run the selected scenarios on the target of `pool`, diagnose any failures, and return the report."""
    precompile_accumulator_loops()  # only this process compiles, while the workers load the target and fit tables
    scenarios = loader.load_scenarios(settings.specs, settings.catalog)
    # Reject an invalid -k without waiting for the target to load.
    selection.compile_keyword_matcher(settings.keyword, {scenario.name for scenario in scenarios})
    scenario_runner = ScenarioRunner(settings, pool)
    selected = scenario_runner.select_cases(scenarios, settings.keyword)

    # One worker runs all of an operation's cases, so that a stateful target gets the same calls in every run.
    operation_cases: dict[Operation, list[Case]] = {key: [] for key in scenario_runner.capabilities.operations}
    for case in selected.cases:
        operation_cases[case.operations[0]].append(case)
    operations = [operation for operation, cases in operation_cases.items() if cases]
    # The widest types take longest, so they go first.
    # Concurrent operations then differ in function, and seldom wait for the same table.
    queue = sorted(operations, key=lambda operation: (-operation.input_format.bits, operation.input_format.name))
    for operation in queue:
        oracle.precompile_loops(operation)
    if scenario_runner.run_options.is_long and any(case.scenario.uses_input_set("windows") for case in selected.cases):
        precompile_code_range_loop()

    operation_reports: dict[Operation, PartialReport] = {}
    case_lists = [operation_cases[operation] for operation in queue]
    completed_reports = pool.map_items(scenario_runner.run_cases, case_lists, settings.jobs)
    for operation, operation_report in zip(queue, completed_reports, strict=True):
        operation_reports[operation] = operation_report
        progress(len(operation_reports), len(queue))

    merged = PartialReport()
    for operation in operations:
        merged.merge_report(operation_reports[operation])
    stale_messages = scenario_runner.list_stale_known_failures(scenarios)
    merged.merge_report(PartialReport(selected.unsupported, problems=stale_messages))
    report = scenario_runner.assemble_report(merged, map(selection.make_planned_outcome, selected.cases))
    if not all(result.conforms for result in report.results):
        from sigref import diagnosis  # slow to import

        diagnosis.diagnose_report(pool, report, settings)
    return scenario_runner.finalize_report(report)

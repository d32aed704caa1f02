"""Computes the verdict of a report, for the command line, pytest, the Python API and stored results alike."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import product
from typing import Protocol

from sigref.formats.quantities import format_count
from sigref.results.operation_result import OperationResult
from sigref.results.run_scope import Coverage, RunRequest, ScenarioOutcome

MAX_LISTED_REASONS = 3  # why scenarios are not covered, in one message


class ExitStatus(IntEnum):
    """The exit status of a run."""

    PASSED = 0  # all that was requested was checked, and any failure is known
    WRONG = 1  # the target has a failure that is not known
    NO_VERDICT = 2  # any other outcome

    @classmethod
    def combine_statuses(cls, statuses: Iterable["ExitStatus"]) -> "ExitStatus":
        """Return `WRONG` if any of `statuses` is, else `PASSED` if there are some and all are, else `NO_VERDICT`."""
        distinct = set(statuses)
        return cls.WRONG if cls.WRONG in distinct else max(distinct, default=cls.NO_VERDICT)


class ReportContents(Protocol):
    """The fields of a `Report` that determine its verdict."""

    command: str
    profile: str
    asked: RunRequest
    coverage: Coverage | None
    scenarios: list[ScenarioOutcome]
    results: list[OperationResult]
    problems: list[str]
    gaps: list[str]


def compute_exit_status(report: ReportContents) -> ExitStatus:
    """Return the exit status that the results and the coverage of `report` imply."""
    if any((result.failures or result.violations) and not result.is_all_known for result in report.results):
        return ExitStatus.WRONG
    is_accepted = all(result.conforms or result.is_all_known for result in report.results)
    if is_accepted and not report.problems and not any(list_unchecked_requests(report)):
        return ExitStatus.PASSED
    return ExitStatus.NO_VERDICT


def list_unchecked_requests(report: ReportContents) -> list[str]:
    """Return a sentence for each way in which `report` checked less than was requested."""
    return [*report.gaps, *_describe_unfinished_work(report)] or list(_describe_unchecked_operations(report))


def list_checked_results(report: ReportContents) -> list[OperationResult]:
    """Return the results of `report` in which something could have failed.

    That includes those of a scenario on an empty batch, which passes with no inputs counted.
    """
    passed = {(outcome.function, outcome.dtype) for outcome in report.scenarios if outcome.status == "passed"}
    return [
        result
        for result in report.results
        if result.inputs > result.unjudged or result.failures or (result.function, result.dtype) in passed
    ]


def _describe_unfinished_work(report: ReportContents) -> Iterator[str]:
    """Yield a sentence if selected scenarios did not run, and one if a sweep is incomplete."""
    if not_run_count := sum(outcome.status == "not run" for outcome in report.scenarios):
        selected = format_count(len(report.scenarios), "scenario")
        yield f"The result is partial: {not_run_count:,} of the {selected} selected did not run."
    coverage = report.coverage
    if coverage and not coverage.is_complete:
        reason = "was interrupted" if coverage.interrupted else "lost calls to the target's faults"
        planned = format_count(coverage.inputs_planned, "input")
        yield f"The sweep {reason}, and covered {coverage.inputs_done:,} of {planned}."


def _describe_unchecked_operations(report: ReportContents) -> Iterator[str]:
    """Yield a sentence if nothing was checked, or else one for each named function and type that was not."""
    request = report.asked
    checked_results = list_checked_results(report)
    if not checked_results:
        yield f"Nothing was checked: {_explain_unchecked(report, report.results)}"
        return
    if report.coverage and report.coverage.is_shard:  # the other shards may check them
        return
    for function, dtype in product(request.functions or [""], request.dtypes or [""]):
        results = [
            result
            for result in report.results
            if function in ("", result.function) and dtype in ("", request.get_dtype_spelling(result.dtype))
        ]
        if not any(result is checked for result in results for checked in checked_results):
            name = f"{function} {dtype}".strip()
            yield f"{name} was named and not checked: {_explain_unchecked(report, results, function)}"


def _explain_unchecked(report: ReportContents, results: list[OperationResult], function: str = "") -> str:
    """Return why `function`, or any function if it is empty, was not checked. `results` are those that it has."""
    if results or report.command != "check":
        return f"the profile {report.profile} has no requirement for any input that was tried."
    not_covered = [
        outcome
        for outcome in report.scenarios
        if outcome.status == "not covered" and function in ("", outcome.function)
    ]
    reasons = "".join(f" {outcome.scenario}: {outcome.reason}." for outcome in not_covered[:MAX_LISTED_REASONS])
    selection = f" matches {report.asked.selection} and" if report.asked.selection else ""
    return (
        f"nothing ran, since no scenario{selection} applies under the profile {report.profile}.{reasons} "
        "`sigref list scenarios` shows them."
    )

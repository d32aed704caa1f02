"""The report on a whole run, as `--json` stores it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from sigref.results import failure_groups, verdict
from sigref.results.operation_result import OperationResult, make_empty_result
from sigref.results.provenance import Provenance
from sigref.results.run_scope import Coverage, RunRequest, ScenarioOutcome
from sigref.results.verdict import ExitStatus
from sigref.storage.schema import TextRecord

__all__ = [
    "CombinedReport",
    "Coverage",
    "Omission",
    "PartialReport",
    "Report",
    "RunRequest",
    "ScenarioOutcome",
    "SweepInterruptedError",
]


@dataclass(frozen=True)
class Omission(TextRecord):
    """An operation or a target that a run did not cover."""

    subject: str
    reason: str

    def __str__(self) -> str:
        return f"{self.subject}: {self.reason}" if self.reason else self.subject

    @classmethod
    def from_text(cls, text: str) -> "Omission":
        """Parse `text`, an item of `not_covered` in a result file."""
        subject, _, reason = text.partition(": ")
        return cls(subject, reason)


@dataclass
class PartialReport:
    """The outcomes and results of part of a run."""

    scenarios: list[ScenarioOutcome] = field(default_factory=list)
    results: list[OperationResult] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # other reasons not to pass, such as a stale known failure
    gaps: list[str] = field(default_factory=list)  # sentences: why some of the work could not be done
    # Seconds for each JUnit test case, by its name. JSON omits them, so that it is the same from run to run.
    durations: dict[str, float] = field(default_factory=dict, compare=False, repr=False)

    def add_duration(self, scenario: str, dtype: str, seconds: float) -> None:
        """Add `seconds` to the time of the test case for `scenario` in `dtype`."""
        self.merge_report(PartialReport(durations={f"{scenario}[{dtype}]": seconds}))

    def merge_report(self, other: "PartialReport") -> None:
        """Add the contents of `other`, merging the results for the same function and type."""
        for name, seconds in other.durations.items():
            self.durations[name] = self.durations.get(name, 0.0) + seconds
        self.scenarios += other.scenarios
        self.problems += other.problems
        self.gaps += [gap for gap in other.gaps if gap not in self.gaps]
        for other_result in other.results:
            key = other_result.function, other_result.dtype
            total = next((result for result in self.results if (result.function, result.dtype) == key), None)
            if total is None:
                total = make_empty_result(other_result.operation)
                self.results.append(total)
            total.merge_result(other_result)


@dataclass(kw_only=True)
class Report(PartialReport):
    """The results and the verdict of a run on one target."""

    format: Literal["sigref-result/1"] = "sigref-result/1"
    target: str
    profile: str
    conforms: bool = False
    passed: bool = False  # it conforms, or every failure is known: exit status 0
    no_verdict: list[str] = field(default_factory=list)  # sentences: what was asked for and not checked
    command: str = "check"
    max_ulp: float | None = None  # --max-ulp
    seed: int = 0
    asked: RunRequest = field(default_factory=RunRequest)
    omissions: list[Omission] = field(default_factory=list)
    coverage: Coverage | None = None
    provenance: Provenance = field(default_factory=Provenance)
    rerun: str | None = None  # the command, with each option that has `Option.in_rerun` set

    @property
    def reports(self) -> list["Report"]:
        """One report for each target."""
        return [self]

    @property
    def not_covered(self) -> list[str]:
        """One line for each omission, as result files store it."""
        return list(map(str, self.omissions))

    @property
    def exit_status(self) -> ExitStatus:
        """The exit status, computed from the results and never read from a file."""
        return verdict.compute_exit_status(self)

    def with_verdict(self) -> "Report":
        """Return a copy whose `conforms`, `passed` and `no_verdict` are computed from the results."""
        for result in self.results:
            failure_groups.summarize_failures(result)
        no_verdict = verdict.list_unchecked_requests(self)
        conforms = not no_verdict and all(result.conforms for result in self.results)
        return replace(self, conforms=conforms, passed=self.exit_status is ExitStatus.PASSED, no_verdict=no_verdict)


class CombinedReport(Report):
    """The reports on several targets, with their lists concatenated and one verdict for all."""

    def __init__(self, reports: Sequence[Report]) -> None:
        self._reports = list(reports)
        no_verdict = [
            f"{report.target}: {reason}" if len(reports) > 1 else reason
            for report in reports
            for reason in report.no_verdict
        ]
        super().__init__(
            scenarios=[outcome for report in reports for outcome in report.scenarios],
            results=[result for report in reports for result in report.results],
            problems=[problem for report in reports for problem in report.problems],
            target=", ".join(report.target for report in reports),
            profile=", ".join(dict.fromkeys(report.profile for report in reports)),
            conforms=bool(reports) and all(report.conforms for report in reports),
            passed=self.exit_status is ExitStatus.PASSED,
            no_verdict=no_verdict,
            command=", ".join(dict.fromkeys(report.command for report in reports)),
        )

    @property
    def reports(self) -> list[Report]:
        """One report for each target."""
        return self._reports

    @property
    def exit_status(self) -> ExitStatus:
        """The combined exit status of `reports`."""
        return ExitStatus.combine_statuses(report.exit_status for report in self.reports)


class SweepInterruptedError(KeyboardInterrupt):
    """A sweep was interrupted. `report` has the results for the inputs that it covered."""

    def __init__(self, report: Report) -> None:
        super().__init__()
        self.report = report

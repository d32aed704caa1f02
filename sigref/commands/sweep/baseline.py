"""`--baseline`: marks a sweep's failures as known if they are no worse than in an earlier result."""

from collections.abc import Iterator
from pathlib import Path

from sigref.commands.sweep import parameters, regressions
from sigref.commands.sweep.regressions import describe_region_range, get_max_finite_error, has_error_grown
from sigref.commands.sweep.summary import SWEEP_SCENARIO
from sigref.errors import FailureKind, UsageError
from sigref.formats.quantities import append_unit
from sigref.report import result_files
from sigref.results.failure_groups import WRONG_OUTPUT_KINDS
from sigref.results.operation_result import OperationResult
from sigref.results.run_report import Report

MAX_SHOWN_REGRESSIONS = 5  # for each function and type
NOTED_GROWTH_ULP = 1.0  # an error that the profile allows gets a note if it grew by more than this


class Baseline:
    """The earlier sweep of `target` that the result file at `path` holds."""

    def __init__(self, path: str, target: str) -> None:
        self.path = path
        self.report = result_files.read_target_report(Path(path), target)
        operations = parameters.require_finished_sweep(self.report, path).plan["operations"]
        self.sampled_operations = {name for name, stored in operations.items() if stored.get("samples")}

    def require_comparable(self, report: Report) -> None:
        """Raise `UsageError` unless the sweep of `report` has an operation of the baseline, with equal parameters."""
        if not parameters.pair_results(self.report, report):
            raise UsageError(f"{self.path} has none of this sweep's functions and types. Write a new baseline.")
        if mismatch := parameters.describe_mismatch(self.report, report):
            raise UsageError(
                f"{self.path} is from another sweep: they differ in {mismatch}. "
                "Use its options, or write a new baseline."
            )

    def mark_known(self, report: Report) -> None:
        """Mark each failure of `report` whose kind has not regressed as known. Add the regressions to its problems."""
        for old, new in parameters.pair_results(self.report, report):
            is_same_sample = parameters.has_same_inputs(self.report, report, old, new)
            regressed = list(_list_regressions(old, new, is_same_sample=is_same_sample))
            if is_same_sample:
                new.notes += self._describe_allowed_growth(old, new)
            else:
                new.notes.append(
                    f"Another version of sigref drew the sample of {self.path}, so only a fault that is new, or "
                    "twice as large, counts as worse. Write a new baseline to compare exactly."
                )
            regressed_kinds = {kind for kind, _ in regressed}
            for failure in new.failures:
                if failure.scenario == SWEEP_SCENARIO and failure.kind not in regressed_kinds:
                    failure.known = f"no worse than in {self.path}"
            for _, description in regressed[:MAX_SHOWN_REGRESSIONS]:
                report.problems.append(f"{new.operation} is worse than in {self.path}: {description}")

    def _describe_allowed_growth(self, old: OperationResult, new: OperationResult) -> list[str]:
        """Return a note on the passing region whose error grew most, if it grew by more than `NOTED_GROWTH_ULP`."""
        old_errors = {region.index: get_max_finite_error(region) for region in old.regions}
        passing = [region for region in new.regions if not region.violations and region.index in old_errors]
        if not passing:
            return []
        worst = max(passing, key=lambda region: get_max_finite_error(region) - old_errors[region.index])
        old_error = old_errors[worst.index]
        new_error = get_max_finite_error(worst)
        if not has_error_grown(old_error, new_error, NOTED_GROWTH_ULP):
            return []
        location = describe_region_range(worst.index, worst.index)
        new_error_text = append_unit(f"{new_error:.4g}", new.operation.output_format.error_unit)
        return [
            f"Since {self.path}, the maximum error {location} grew from {old_error:.4g} to {new_error_text}. "
            "The profile allows that, but `sigref compare` would not."
        ]


def _list_regressions(old: OperationResult, new: OperationResult, *, is_same_sample: bool) -> Iterator[tuple[str, str]]:
    """Yield the kind and a description of each failure of `new` that `old` does not accept."""
    find_regressions = regressions.find_region_regressions if is_same_sample else regressions.find_band_regressions
    for regression in find_regressions(old, new):
        location = describe_region_range(regression.first_index, regression.last_index)
        yield regression.kind, f"{location}, {regression.description}."
    for description in regressions.find_monotonicity_regressions(old, new, is_same_sample=is_same_sample):
        yield FailureKind.ORDER, f"{description}."
    for failure in new.failures:
        # A failed call leaves inputs unchecked, and their outputs may have regressed.
        if failure.kind not in (*WRONG_OUTPUT_KINDS, FailureKind.ORDER):
            yield failure.kind, f"{failure.message}, which no baseline accepts."

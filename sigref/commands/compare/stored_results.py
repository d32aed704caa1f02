"""Compares the results of two sweeps of the same inputs, region by region."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby

import numpy as np

from sigref import oracle
from sigref.commands.compare.comparison import Band, BandErrors, BitDifferences, Comparison, OperationComparison
from sigref.commands.sweep import parameters
from sigref.commands.sweep.regressions import (
    SweepRegression,
    describe_region_range,
    find_monotonicity_regressions,
    find_region_regressions,
    get_max_finite_error,
    has_error_grown,
    has_nonfinite_error,
)
from sigref.commands.sweep.summary import SWEEP_SCENARIO
from sigref.errors import FailureKind, UsageError
from sigref.formats.bounds import Bounds
from sigref.formats.quantities import append_unit, format_count
from sigref.functions.operation import Operation
from sigref.loops.records import REGION_CEILING
from sigref.report import footer
from sigref.report.text_layout import format_first_names
from sigref.results import regions
from sigref.results.acceptance import FailureBounds, ObservedFailures, Regression, find_regressions
from sigref.results.failure_groups import WRONG_OUTPUT_KINDS
from sigref.results.observations import observe_shown_output
from sigref.results.operation_result import OperationResult, Region
from sigref.results.run_report import Report

ROUNDING_ERROR_ULP = 0.5  # the type allows no better, so all smaller errors count as equal


def require_comparable(old: Report, new: Report) -> None:
    """Raise `UsageError` unless the sweeps of `old` and `new` share an operation, and have equal parameters."""
    if not parameters.pair_results(old, new):
        contents = ", and ".join(
            f"{report.target} has {format_first_names([str(result.operation) for result in report.results])}"
            for report in (old, new)
        )
        raise UsageError(f"{contents}, so there is nothing to compare. Say what both are with --function.")
    if mismatch := parameters.describe_mismatch(old, new):
        raise UsageError(f"the sweeps of {old.target} and {new.target} cannot be compared: they differ in {mismatch}.")


def compare_reports(
    comparison: Comparison, old: Report, new: Report, bit_differences: Mapping[str, BitDifferences] | None = None
) -> None:
    """Add the comparison of `new` with `old` to `comparison`. The keys of `bit_differences` are operation names."""
    pairs = parameters.pair_results(old, new)
    for old_result, new_result in pairs:
        operation = new_result.operation
        if not parameters.has_same_inputs(old, new, old_result, new_result):
            raise UsageError(f"different versions of sigref drew the two samples of {operation}. Sweep OLD again.")
        differences = bit_differences[str(operation)] if bit_differences else None
        descriptions = [
            *_describe_call_regressions(old_result, new_result, comparison.slack),
            *_describe_error_growth(old_result, new_result, comparison.slack),
            *_describe_failure_regressions(old_result, new_result, comparison.slack),
        ]
        if comparison.same_bits and differences and differences.count:
            descriptions.insert(0, "--same-bits allows no input to give different bits.")
        change = OperationComparison(
            old=old.target,
            new=new.target,
            function=new_result.function,
            dtype=new_result.dtype,
            profile=new.profile,
            unit=operation.output_format.error_unit,
            bands=list(_compare_bands(old_result, new_result, differences)),
            regressions=descriptions,
            other_bits=differences,
        )
        comparison.changes.append(change)
        if new_result.flushed > old_result.flushed:
            comparison.notes.append(
                f"{new.target} flushes {format_count(new_result.flushed, 'result')} of {operation}, "
                f"and {old.target} {old_result.flushed:,}. "
                f"Under {new.profile} that is no error; --profile strict counts it."
            )
        is_unchecked = any(result.inputs == result.unjudged for result in (old_result, new_result))
        if is_unchecked and not (comparison.same_bits and new_result.inputs):
            comparison.gaps.append(f"No input of {operation} was checked in both.")
    _add_omissions(comparison, old, new, {(result.function, result.dtype) for result, _ in pairs})
    comparison.notes.append(_describe_coverage(new, sum(result.inputs for _, result in pairs)))


def _add_omissions(comparison: Comparison, old: Report, new: Report, shared_keys: set[tuple[str, str]]) -> None:
    """Add the provenance of both reports to `comparison`, and describe what they do not both cover.

    An operation that only `new` has gets a note. One that only `old` has is a gap, which leaves no verdict.
    """
    for side, report, messages in (("old", old, comparison.gaps), ("new", new, comparison.notes)):
        comparison.provenance[side].append(report.provenance)
        unpaired = [
            str(result.operation) for result in report.results if (result.function, result.dtype) not in shared_keys
        ]
        if unpaired:
            messages.append(f"Only {report.target} has {format_first_names(unpaired)}, which could not be compared.")
        coverage = report.coverage
        if coverage and not coverage.is_complete:
            planned = format_count(coverage.inputs_planned, "result")
            comparison.gaps.append(f"{report.target} returned {coverage.inputs_done:,} of {planned}.")
        warnings = *footer.list_not_covered(report), *footer.list_warnings(report)
        comparison.notes += [warning for warning in warnings if warning not in comparison.notes]


def _describe_coverage(report: Report, input_count: int) -> str:
    """Return a sentence that gives `input_count`, and the range, shard and sampling of the sweep of `report`."""
    assert report.coverage
    clauses = [
        format_count(input_count, f"input of {report.target} was compared", f"inputs of {report.target} were compared")
    ]
    if bounds := Bounds(report.asked.low, report.asked.high):
        clauses.append(str(bounds))
    if report.coverage.is_shard:
        clauses.append(f"in shard {report.coverage.shard}")
    if report.coverage.is_sampled:
        clauses.append("in a seeded sample")
    return ", ".join(clauses) + "."


def _describe_call_regressions(old: OperationResult, new: OperationResult, slack: float) -> Iterator[str]:
    """Describe the failures of `new` that belong to no region, unless `old` has the same ones."""
    operation = new.operation
    for failure in new.failures:
        if failure.scenario == SWEEP_SCENARIO and failure.kind in (*WRONG_OUTPUT_KINDS, FailureKind.ORDER):
            continue
        observed = observe_shown_output(failure, operation)
        old_failures = (old_failure for old_failure in old.failures if old_failure.scenario == failure.scenario)
        recorded = (observe_shown_output(old_failure, operation) for old_failure in old_failures)
        if all(find_regressions(observed, _bound_shown_output(old_output, slack)) for old_output in recorded):
            location = f" at {operation.format_inputs(failure.input)}" if failure.input else ""
            yield f"A new failure{location}: {failure.message}."


def _bound_shown_output(recorded: ObservedFailures, slack: float) -> FailureBounds:
    """Return bounds that accept the one row of `recorded`, with an error up to `slack` ULP larger."""
    error = 0.0 if recorded.errors is None else float(np.nan_to_num(recorded.errors[0]))
    return FailureBounds(
        kinds=[recorded.kind],
        max_count=recorded.count,
        arguments={name: [(values[0], values[0])] for name, values in recorded.arguments.items()},
        error=(min(error, 0) - slack, max(error, 0) + slack),
        outputs=[] if recorded.outputs is None else [(recorded.outputs[0], recorded.outputs[0])],
    )


def _pair_regions(old: OperationResult, new: OperationResult) -> list[tuple[Region, Region]]:
    """Return the regions of both results, except those in which a failed call of `old` left inputs unchecked."""
    old_regions = {region.index: region for region in old.regions}
    pairs = [(old_regions[region.index], region) for region in new.regions if region.index in old_regions]
    return [(old_region, region) for old_region, region in pairs if old_region.inputs >= region.inputs]


def _describe_error_growth(old: OperationResult, new: OperationResult, slack: float) -> Iterator[str]:
    """Describe each run of regions whose maximum finite error grew by more than `slack`, whether or not it fails."""
    operation = new.operation

    def has_regressed(pair: tuple[Region, Region]) -> bool:
        old_region, new_region = pair
        if not has_error_grown(get_max_finite_error(old_region), get_max_finite_error(new_region), slack):
            return False
        # An allowed flush counts as no error, so an output that is no longer flushed would seem to have regressed.
        return not (old.flushed > new.flushed and _may_flush_outputs(old_region, operation))

    for is_regression, group in groupby(_pair_regions(old, new), has_regressed):
        if is_regression:
            pairs = list(group)
            errors = [tuple(map(get_max_finite_error, pair)) for pair in pairs]
            old_error, new_error = max(errors, key=lambda error_pair: error_pair[1] - error_pair[0])
            new_error_text = append_unit(f"{new_error:.4g}", operation.output_format.error_unit)
            description = f"the maximum error grew, at worst from {old_error:.4g} to {new_error_text}"
            yield _format_region_sentence(pairs[0][1].index, pairs[-1][1].index, description)


def _describe_failure_regressions(old: OperationResult, new: OperationResult, slack: float) -> Iterator[str]:
    """Describe the failures of `new` that `old` does not accept. Adjacent regions with one reason share a sentence."""
    for description in find_monotonicity_regressions(old, new):
        yield f"The {description}."
    comparable = replace(new, regions=[region for _, region in _pair_regions(old, new)])
    runs: list[list[SweepRegression]] = []
    last_runs: dict[tuple[str, Regression], list[SweepRegression]] = {}
    for regression in find_region_regressions(old, comparable, slack):
        run = last_runs.get((regression.kind, regression.reason))
        if not run or run[-1].last_index + 1 != regression.first_index or regression.first_index == regions.NAN_REGION:
            run = last_runs[regression.kind, regression.reason] = []
            runs.append(run)
        run.append(regression)
    for first, *others in runs:
        sentence = _format_region_sentence(first.first_index, first.last_index, first.description)
        if others:
            sentence += f" Likewise {describe_region_range(others[0].first_index, others[-1].last_index)}."
        yield sentence


def _format_region_sentence(first_index: int, last_index: int, description: str) -> str:
    """Return a sentence about the regions from `first_index` to `last_index`."""
    location = describe_region_range(first_index, last_index)
    return f"{location[0].upper()}{location[1:]}, {description}."


def _may_flush_outputs(region: Region, operation: Operation) -> bool:
    """Return True if outputs in `region` may be small enough for a profile to allow flushing them to zero."""
    if operation.function.arity > 1 or region.index == regions.NAN_REGION:
        return not get_max_finite_error(region)
    input_format = operation.input_format
    x = input_format.encode(regions.get_region_bounds(region.index))
    magnitudes = abs(operation.output_format.decode(oracle.round_correctly(operation, (x,))))
    float_format = operation.output_format.as_float
    # In x * gate(x), the gate may underflow before the product does.
    factor = np.clip(abs(input_format.decode(x)), 1, REGION_CEILING) if operation.function.times_x else 1
    return bool(float_format and (magnitudes < float_format.smallest_normal * factor).any())


def _compare_bands(old: OperationResult, new: OperationResult, differences: BitDifferences | None) -> Iterator[Band]:
    """Yield the figures of each band that both `old` and `new` cover."""
    old_bands = dict(regions.group_into_bands(old))
    for name, new_regions in regions.group_into_bands(new):
        if name not in old_bands:
            continue
        old_errors = _summarize_errors(old_bands[name], new.operation)
        new_errors = _summarize_errors(new_regions, new.operation)
        band = Band(name, sum(region.inputs for region in new_regions), old_errors, new_errors, nearer="neither")
        if differences:
            band.other_bits = differences.by_band.get(name, 0)
        if _is_less_accurate(new_errors, old_errors):
            band.nearer = "old"
        elif _is_less_accurate(old_errors, new_errors):
            band.nearer = "new"
        yield band


def _summarize_errors(band_regions: list[Region], operation: Operation) -> BandErrors:
    max_error = max(map(get_max_finite_error, band_regions), default=0.0)
    failures = [(kind, violations) for region in band_regions for kind, violations in region.violations.items()]
    is_nonfinite = any(has_nonfinite_error(kind, violations.worst, operation) for kind, violations in failures)
    return BandErrors(
        max_ulp=max_error,
        boundless=is_nonfinite or math.isinf(max_error),
        misses=sum(violations.count for _, violations in failures),
    )


def _is_less_accurate(errors: BandErrors, other: BandErrors) -> bool:
    """Return True if `errors` is worse than `other`: by non-finite errors, then maximum error, then failure count."""
    if errors.boundless != other.boundless:
        return errors.boundless
    max_error = max(errors.max_ulp, ROUNDING_ERROR_ULP)
    other_max_error = max(other.max_ulp, ROUNDING_ERROR_ULP)
    if has_error_grown(other_max_error, max_error):
        return True
    return not has_error_grown(max_error, other_max_error) and errors.misses > other.misses

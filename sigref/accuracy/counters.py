"""Converts the counts and samples that the compiled loops collect into an `OperationResult`."""

import sys

import numpy as np

from sigref import oracle
from sigref.accuracy import explanations
from sigref.accuracy.checker import KIND_BY_FLAGS, AccuracyChecker
from sigref.formats.registry import Codes
from sigref.functions.operation import Inputs, Operation
from sigref.loops import records
from sigref.loops.records import (
    COUNTED_KINDS,
    EXEMPT,
    FAILS,
    KIND_COUNT,
    KIND_NAMES,
    UNCHECKED,
    WORST,
    WRONG_INFINITY,
    Array,
    ErrorCounters,
)
from sigref.results.operation_result import (
    MAX_WORST_SAMPLES,
    ErrorSample,
    OperationResult,
    Region,
    Violations,
    make_empty_result,
)

FAILING_KINDS = slice(COUNTED_KINDS.index(FAILS | records.WRONG_VALUE), None)
ADDITIVE_TOTALS = ("misrounded", "flushed", "range_breaks", "error_sum", "beyond")
MAX_TABLE_ERROR_ULP = 2.0**-20  # a bound on the table oracle's error, away from a root


def make_empty_counters() -> ErrorCounters:
    """Return zeroed counters, with one cell for each region and kind."""
    cell_count = records.REGION_COUNT * KIND_COUNT
    return ErrorCounters(
        np.zeros(1, records.TOTALS_DTYPE),
        np.zeros(cell_count, np.int64),
        np.empty(3 * cell_count, records.SAMPLE_DTYPE),  # a cell's samples are set when it is first counted
        np.zeros(2 * (records.REGION_COUNT + cell_count)),
    )


def merge_counts(counters: ErrorCounters, other: ErrorCounters) -> None:
    """Add `other` to `counters` in place, except for its samples and its count of failed tiers."""
    counters.counts[:] += other.counts
    for name in ADDITIVE_TOTALS:
        counters.totals[name] += other.totals[name]
    counters.totals["max_absolute_error"] = max(
        operand.totals["max_absolute_error"][0] for operand in (counters, other)
    )
    for side, reduce_extremes in enumerate((np.minimum, np.maximum)):
        counters.extremes[side::2] = reduce_extremes(counters.extremes[side::2], other.extremes[side::2])


def counters_to_result(counters: ErrorCounters, checker: AccuracyChecker) -> OperationResult:
    """Return the result that `counters` describe, for the operation and profile of `checker`."""
    operation = checker.operation
    totals = counters.totals[0]
    result = make_empty_result(operation)
    counts = counters.counts.reshape(-1, KIND_COUNT)
    samples = counters.samples.reshape(-1, KIND_COUNT, 3)
    input_counts = counts.sum(axis=1)
    extremes = counters.extremes.reshape(-1, 2)
    used_indices = np.flatnonzero(input_counts)
    rows = zip(used_indices.tolist(), input_counts[used_indices].tolist(), extremes[used_indices].tolist(), strict=True)
    regions = {index: Region(index, input_count, *error_range) for index, input_count, error_range in rows}
    result.regions = list(regions.values())
    result.inputs = int(input_counts.sum())
    result.violations = int(counts[:, FAILING_KINDS].sum())
    result.unjudged = int(counts[:, UNCHECKED].sum())
    result.misrounded = int(totals["misrounded"])
    result.flushed = int(totals["flushed"])
    result.range_breaks = int(totals["range_breaks"])
    result.max_absolute_error = min(float(totals["max_absolute_error"]), sys.float_info.max)
    result.errors_beyond = dict(
        zip(map("{:g}".format, records.ERROR_THRESHOLDS), totals["beyond"].tolist(), strict=True)
    )
    if operation.output_format.as_quantized and result.inputs:
        result.mean_error = float(totals["error_sum"]) / result.inputs
    if result.violations:
        _add_violations(result, regions, counters, checker)
    if len(exempt_samples := samples[counts[:, EXEMPT] > 0, EXEMPT, :WORST].ravel()):
        exempt_samples = exempt_samples[np.argsort(abs(exempt_samples["x"]), kind="stable")]
        exemptions = explanations.find_required_exemptions(checker, *_get_inputs_and_outputs(operation, exempt_samples))
        result.allowances = {
            str(name): _make_error_sample(operation, exempt_samples[index]) for name, index in exemptions.items()
        }
    is_checked = (counts > 0) & (np.array(COUNTED_KINDS) != UNCHECKED)
    result.merge_worst_samples(_select_worst_samples(operation, samples[:, :, WORST][is_checked]))
    result.lower_best_tier(int(totals["failed_tier_count"]))
    return result


def _get_inputs_and_outputs(operation: Operation, samples: Array) -> tuple[Inputs, Codes]:
    """Return the input and output codes in the records `samples`."""
    inputs = tuple(operation.input_format.make_codes(samples[name]) for name in ("first", "second"))
    return inputs[: operation.function.arity], operation.output_format.make_codes(samples["actual"])


def _make_error_sample(operation: Operation, record: Array, error_ratio: float = 0.0) -> ErrorSample:
    _, error, first, second, actual = record.item()
    inputs = [operation.input_format.format_hex(code) for code in (first, second)[: operation.function.arity]]
    return ErrorSample(inputs, operation.output_format.format_hex(actual), error, error_ratio)


def _add_violations(
    result: OperationResult, regions: dict[int, Region], counters: ErrorCounters, checker: AccuracyChecker
) -> None:
    """Add the violations in `counters` to `regions`, merging the kinds that are reported under one name."""
    counts = counters.counts.reshape(-1, KIND_COUNT)
    error_ranges = counters.extremes[2 * records.REGION_COUNT :].reshape(-1, KIND_COUNT, 2)
    indices, kinds = np.nonzero(counts[:, FAILING_KINDS])
    kinds += FAILING_KINDS.start
    samples = counters.samples.reshape(-1, KIND_COUNT, 3)[indices, kinds]
    inputs, _ = _get_inputs_and_outputs(checker.operation, samples.ravel())
    error_ratios = explanations.compute_error_ratios(checker, inputs, samples["error"].ravel()).reshape(-1, 3)
    error_ratios[kinds >= COUNTED_KINDS.index(FAILS | WRONG_INFINITY)] = sys.float_info.max
    cells = zip(indices.tolist(), kinds.tolist(), samples, error_ratios.tolist(), strict=True)
    for index, kind, cell_samples, cell_ratios in cells:
        lowest, highest, worst = (
            _make_error_sample(checker.operation, record, ratio)
            for record, ratio in zip(cell_samples, cell_ratios, strict=True)
        )
        violations = Violations(int(counts[index, kind]), lowest, highest, worst, error_ranges[index, kind].tolist())
        violations_by_kind = regions[index].violations
        kind_name = KIND_NAMES[KIND_BY_FLAGS[COUNTED_KINDS[kind]]]
        if kind_name in violations_by_kind:
            violations = result.merge_violations([violations_by_kind[kind_name], violations])
        violations_by_kind[kind_name] = violations


def _select_worst_samples(operation: Operation, candidates: Array) -> list[ErrorSample]:
    """Return the `candidates` with the largest errors. Those that may be the maximum are remeasured with mpmath."""
    candidates = candidates[np.argsort(-abs(candidates["error"]), kind="stable")[:MAX_WORST_SAMPLES]]
    abs_errors = abs(candidates["error"])
    if len(abs_errors) and MAX_TABLE_ERROR_ULP < abs_errors[0] < 2**24 and operation.output_format.as_float:
        worst = candidates[: min(np.count_nonzero(abs_errors > abs_errors[0] - MAX_TABLE_ERROR_ULP), 2)]
        exact_errors = oracle.compute_ulp_errors(operation, *_get_inputs_and_outputs(operation, worst), use_mpmath=True)
        # That error is infinite where the exact value rounds to infinity, and JSON has no infinity.
        worst["error"] = np.where(np.isfinite(exact_errors), exact_errors, worst["error"])
    return [_make_error_sample(operation, record) for record in candidates]

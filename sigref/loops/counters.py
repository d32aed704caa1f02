"""Counts outputs by region of the x axis and by kind, and keeps a few samples from each such cell."""

from typing import Any

from sigref.loops.floats import compile_inline, compile_loop, to_bits
from sigref.loops.records import (
    ERROR_THRESHOLDS,
    FAILS,
    FLUSHED,
    HIGHEST,
    KIND_COUNT,
    LOWEST,
    MISROUNDED,
    RANGE_VIOLATION,
    REGION_COUNT,
    REGION_FLOOR,
    REGION_SHIFT,
    REGIONS_PER_SIDE,
    UNCHECKED,
    WORST,
    Array,
    ErrorCounters,
)

Sample = tuple[float, float, Any, Any, Any]  # the fields of SAMPLE_DTYPE: x, the error, and three codes


@compile_inline
def get_region_index(x: float) -> Any:
    """Return the index of the region that contains `x`. −0 is on the negative side, and NaN has the last region."""
    if x != x:
        return REGION_COUNT - 1
    offset = ((to_bits(abs(x)) - to_bits(REGION_FLOOR)) >> REGION_SHIFT) + 1
    offset = min(max(offset, 0), REGIONS_PER_SIDE - 1)
    return REGIONS_PER_SIDE - 1 - offset if to_bits(x) < 0 else REGIONS_PER_SIDE + offset


@compile_inline
def get_cell_index(region: int, flags: int) -> Any:
    """Return the index of the cell for `region` and the kind in `flags`. Kinds are in the order of COUNTED_KINDS."""
    return region * KIND_COUNT + (flags & 7) + (flags >> 7) * UNCHECKED


@compile_inline
def store_sample(record: Any, sample: Sample) -> None:
    """Write `sample` to a `record` of SAMPLE_DTYPE."""
    record.x, record.error, record.first, record.second, record.actual = sample


@compile_inline
def record_sample(counters: ErrorCounters, cell: int, count: int, sample: Sample) -> None:
    """Add `count` outputs to `cell`, and keep `sample` if it has the cell's lowest x, highest x or worst error."""
    is_empty = counters.counts[cell] == 0
    samples = counters.samples[3 * cell :]
    counters.counts[cell] += count
    if is_empty or sample[0] < samples[LOWEST].x:
        store_sample(samples[LOWEST], sample)
    if is_empty or sample[0] > samples[HIGHEST].x:
        store_sample(samples[HIGHEST], sample)
    if is_empty or abs(sample[1]) > abs(samples[WORST].error):
        store_sample(samples[WORST], sample)


@compile_inline
def record_region_errors(counters: ErrorCounters, region: int, min_error: float, max_error: float, ulp: float) -> None:
    """Extend the signed error range of `region`, and the maximum absolute error, by errors in units of `ulp`."""
    counters.extremes[2 * region] = min(counters.extremes[2 * region], min_error)
    counters.extremes[2 * region + 1] = max(counters.extremes[2 * region + 1], max_error)
    totals = counters.totals[0]
    totals.max_absolute_error = max(totals.max_absolute_error, max(-min_error, max_error) * ulp)


@compile_inline
def record_failure_errors(counters: ErrorCounters, cell: int, min_error: float, max_error: float) -> None:
    """Extend the signed error range of the failing `cell` to include `min_error` and `max_error`."""
    index = 2 * (REGION_COUNT + cell)  # the cells' ranges follow the regions'
    counters.extremes[index] = min(counters.extremes[index], min_error)
    counters.extremes[index + 1] = max(counters.extremes[index + 1], max_error)


@compile_inline
def record_flags(counters: ErrorCounters, flags: int, count: int) -> None:
    """Add `count` to the total of each of MISROUNDED, FLUSHED and RANGE_BREAK that is set in `flags`."""
    totals = counters.totals[0]
    totals.misrounded += count * (flags & MISROUNDED != 0)
    totals.flushed += count * (flags & FLUSHED != 0)
    totals.range_breaks += count * (flags & RANGE_VIOLATION != 0)


@compile_loop
def count_outputs(
    counters: ErrorCounters,
    xs: Array,
    first_inputs: Array,
    second_inputs: Array,
    outputs: Array,
    flags: Array,
    errors: Array,
    ulps: Array,
    scales: Array,
    error_unit: float,
) -> int:
    """Add classified outputs to `counters`.

    `xs` are the positions on the x axis; the inputs and `outputs` are codes. `ulps` and `scales` are the columns of
    the oracle values, and `error_unit` converts their ratio to a real number.
    """
    for i in range(len(xs)):
        region = get_region_index(xs[i])
        error = errors[i]
        sample = xs[i], error, first_inputs[i], second_inputs[i], outputs[i]
        record_sample(counters, get_cell_index(region, flags[i]), 1, sample)
        record_region_errors(counters, region, error, error, ulps[i] * (error_unit / scales[i]))
        record_flags(counters, flags[i], 1)
        if flags[i] & FAILS:
            record_failure_errors(counters, get_cell_index(region, flags[i]), error, error)
    for k in range(len(ERROR_THRESHOLDS)):
        count = 0
        threshold = ERROR_THRESHOLDS[k]
        for i in range(len(errors)):
            count += abs(errors[i]) > threshold
        counters.totals[0].beyond[k] += count
        if not count:
            break
    return 0

"""What the prefilters share. A prefilter counts the outputs that are easy to classify, and defers the others.

It stores no samples, but defers the outputs that could become one. The caller passes those to `classify_output`.
"""

from typing import Any

import numpy as np

from sigref.loops.acceptance import get_binade_start, is_checked_input
from sigref.loops.counters import get_cell_index, record_region_errors
from sigref.loops.floats import INFINITY, compile_inline, compile_loop, invert_power_of_two, select, to_bits
from sigref.loops.records import (
    EARLY_ZERO,
    ERROR_THRESHOLDS,
    FAILS,
    KIND_MASK,
    MISROUNDED,
    PASS,
    UNCHECKED,
    UNDECIDED,
    WORST,
    WRONG_VALUE,
    Array,
    ErrorCounters,
    ErrorSpec,
)
from sigref.loops.tile_counters import (
    SCAN_BLOCK_SIZE,
    count_errors_above,
    count_flags,
    find_error_range,
    find_kind_endpoints,
    find_worst_index,
    record_errors_of_kind,
)

VALUE_REL_ERROR_BOUND = 2.0**-40  # of any exact value that a prefilter treats as accurate
PREFILTER_KINDS = PASS, UNCHECKED, FAILS | WRONG_VALUE, FAILS | EARLY_ZERO  # all that a prefilter assigns


@compile_inline
def classify_float_output(
    spec: ErrorSpec, min_tolerance: float, error_bound: float, y: float, t: float, is_accurate: Any
) -> tuple[Any, float]:
    """Return the flags of output `y` against the exact value `t`, and its error in ULP.

    The flags are PASS if `y` is correctly rounded, MISROUNDED if it is within `min_tolerance` ULP, or else UNDECIDED.
    The error is known to within `error_bound` ULP if `is_accurate`.
    """
    half_ulp_at_max = get_binade_start(spec, spec.max_finite) * spec.eps / 2
    overflow_threshold = (spec.max_finite + half_ulp_at_max) * (1 + VALUE_REL_ERROR_BOUND)
    magnitude = abs(t)
    ulp = get_binade_start(spec, magnitude * (1 - VALUE_REL_ERROR_BOUND)) * spec.eps
    error = (y - t) * invert_power_of_two(ulp)
    is_accurate &= to_bits(y) ^ to_bits(t) >= 0
    is_correct = is_accurate & (
        (abs(error) < 0.5 - error_bound) | ((abs(y) == INFINITY) & (magnitude > overflow_threshold))
    )
    is_correct |= (y != y) & (t != t)
    is_close = is_accurate & (abs(error) < min_tolerance - error_bound)
    is_close &= abs(2 * error - np.rint(2 * error)) > 2 * error_bound  # not on one of ERROR_THRESHOLDS
    is_close &= (magnitude * (1 + VALUE_REL_ERROR_BOUND) * spec.eps < 2 * ulp) & (magnitude < spec.max_finite / 2)
    is_close &= (abs(y) >= spec.smallest_normal) & (magnitude > spec.smallest_normal)
    is_close &= (y >= spec.min_output) & (y <= spec.max_output)
    return select(is_correct, PASS, select(is_close, MISROUNDED, UNDECIDED)), error


@compile_inline
def mask_unchecked_input(spec: ErrorSpec, candidate_spec: ErrorSpec, x: float, status: float, flag: Any) -> Any:
    """Return `flag` if `spec` checks `x`, otherwise UNCHECKED.

    An output that only `candidate_spec` checks is UNDECIDED unless it passes, since it may lower the best tier.
    """
    may_fail_candidate = (flag & (UNDECIDED | FAILS) != 0) & is_checked_input(candidate_spec, x, status)
    return select(is_checked_input(spec, x, status), flag, select(may_fail_candidate, UNDECIDED, UNCHECKED))


@compile_inline
def has_counted_error(flag: Any, y: float) -> Any:
    """Return True if the prefilter counts the error of output `y`, which has `flag`."""
    return (flag != UNDECIDED) & (flag != UNCHECKED) & (abs(y) < INFINITY)


@compile_loop
def defer_samples(
    counters: ErrorCounters, cell: int, kind: int, flags: Array, errors: Array, max_abs_error: float
) -> None:
    """Mark as UNDECIDED the outputs of `kind` that may become samples of `cell`, and store only the worst error."""
    worst = counters.samples[3 * cell + WORST]
    is_empty = counters.counts[cell] == 0
    first, last = find_kind_endpoints(flags, kind) if is_empty or kind & FAILS else (-1, -1)
    if is_empty or (max_abs_error > worst.error and kind != UNCHECKED):
        index = find_worst_index(errors, flags, kind)
        if is_empty or abs(errors[index]) > worst.error:
            flags[index] = UNDECIDED
            worst.error = abs(errors[index])
    if first >= 0:
        flags[first] = UNDECIDED
        flags[last] = UNDECIDED


@compile_loop
def record_filtered_tile(
    counters: ErrorCounters, region: int, flags: Array, errors: Array, start: int, deferred_indices: Array
) -> int:
    """Count the decided outputs. Write `start` + index to `deferred_indices` for the others; return their number."""
    min_error, max_error = find_error_range(errors)
    record_region_errors(counters, region, min_error, max_error, 0.0)
    remaining_count = len(flags) - count_flags(flags, 255, UNDECIDED)
    for kind in PREFILTER_KINDS:
        kind_count = count_flags(flags, KIND_MASK | UNDECIDED, kind) if remaining_count else 0
        if kind_count:
            cell = get_cell_index(region, kind)
            defer_samples(counters, cell, kind, flags, errors, max(-min_error, max_error))
            counters.counts[cell] += count_flags(flags, KIND_MASK | UNDECIDED, kind)
            if kind & FAILS:
                record_errors_of_kind(counters, cell, errors, flags, kind)
            remaining_count -= kind_count

    deferred_count = 0
    for block_start in range(0, len(flags) if count_flags(flags, 255, UNDECIDED) else 0, SCAN_BLOCK_SIZE):
        if count_flags(flags[block_start : block_start + SCAN_BLOCK_SIZE], 255, UNDECIDED):
            for i in range(block_start, min(block_start + SCAN_BLOCK_SIZE, len(flags))):
                errors[i] *= flags[i] != UNDECIDED
                deferred_indices[deferred_count] = start + i
                deferred_count += flags[i] == UNDECIDED
    totals = counters.totals[0]
    totals.misrounded += count_flags(flags, MISROUNDED, MISROUNDED)
    for k in range(len(ERROR_THRESHOLDS)):
        totals.beyond[k] += count_errors_above(errors, min(min_error, 0.0), max(max_error, 0.0), ERROR_THRESHOLDS[k])
    return deferred_count

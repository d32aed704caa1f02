"""The prefilter for a row: one x, with every 16-bit second argument u. t is F · (1 − u) + G · u, or just G · u."""

from typing import Any

import numpy as np

from sigref.loops.counters import get_region_index
from sigref.loops.floats import INFINITY, compile_inline, compile_loop, from_bits, select, to_bits
from sigref.loops.intrinsics import copy_to_stack, fma
from sigref.loops.prefilter import classify_float_output, has_counted_error, mask_unchecked_input, record_filtered_tile
from sigref.loops.records import DECIDED, TILE_SIZE, UNCHECKED, UNKNOWN, Array, ErrorCounters, ErrorSpec, Scratch
from sigref.loops.tolerance import compute_min_shared_tolerance

# F and G have a relative error of 2^−52, so t is accurate to 2^−50 of its two products, and to 2^−40 of itself unless
# they exceed it by MAX_CANCELLATION_RATIO. t is below 2^11 ULP, so an error is accurate to 2^−29 ULP.
MAX_CANCELLATION_RATIO = 2.0**10
LABEL_ERROR_BOUND_ULP = 2.0**-28
PRODUCT_ERROR_BOUND_ULP = 2.0**-38  # G · u alone has no cancellation, and a relative error of 2^−51


@compile_inline
def decode_16_bit_float(spec: ErrorSpec, code: Any) -> Any:
    """Return the value of `code` in the output type of `spec`, float16 or bfloat16."""
    bits = np.int64(code)
    magnitude = from_bits((bits & 0x7FFF) << np.int64(53 - spec.precision)) * (spec.smallest_normal * 2.0**1022)
    special_value = select(magnitude * (1 - spec.eps / 2) == spec.max_finite, INFINITY, np.nan)
    magnitude = select(magnitude <= spec.max_finite, magnitude, special_value)
    return from_bits(to_bits(magnitude) | (bits >> 15 << 63))


@compile_inline
def classify_pair_tile(
    specs: tuple[ErrorSpec, ErrorSpec], min_tolerance: float, row_values: Array, is_label: bool, tile: tuple[Array, ...]
) -> Any:
    """Fill the flags and the errors of `tile`, and return the maximum absolute error."""
    spec, candidate_spec = specs
    us, outputs, flags, errors = tile
    x = row_values[0]
    f = row_values[1]
    g = row_values[2]
    error_bound = LABEL_ERROR_BOUND_ULP if is_label else PRODUCT_ERROR_BOUND_ULP
    max_error_bits = 0
    for i in range(len(us)):  # decode into `errors` first, since two short loops are faster than a long one
        errors[i] = decode_16_bit_float(spec, outputs[i])
    for i in range(len(us)):
        u = us[i]
        y = errors[i]
        t = fma(f, 1 - u, g * u) if is_label else g * u
        is_accurate = (not is_label) | (abs(f * (1 - u)) + abs(g * u) < abs(t) * MAX_CANCELLATION_RATIO)
        flag, error = classify_float_output(spec, min_tolerance, error_bound, y, t, is_accurate)
        status = select(is_label & ((u < 0) | (u > 1)), UNKNOWN, DECIDED)
        # Two calls, so that what depends on x alone is hoisted out of the loop.
        flag_at_nan = mask_unchecked_input(spec, candidate_spec, np.nan, status, flag)
        flag_at_x = mask_unchecked_input(spec, candidate_spec, x, status, flag)
        flag = select(u != u, flag_at_nan, flag_at_x)
        flags[i] = flag
        is_counted = has_counted_error(flag, y)
        errors[i] = select(is_counted, error, 0.0)
        max_error_bits = max(max_error_bits, select(is_counted, to_bits(abs(y - t)), 0))
    return from_bits(max_error_bits)


@compile_loop
def filter_pair_outputs(
    specs: Array,
    counters: ErrorCounters,
    scratch: Scratch,
    deferred_indices: Array,
    is_label: int,
    row_values: Array,
    us: Array,
    outputs: Array,
) -> int:
    """Count the `outputs` that are easy to classify, list the others in `deferred_indices`, and return their number.

    `specs` holds the deciding error spec and the candidate tier's. `row_values` holds x, F and G.
    """
    spec_pair = copy_to_stack(specs[0]), copy_to_stack(specs[1])
    totals = counters.totals[0]
    deferred_count = 0
    min_tolerance = compute_min_shared_tolerance(spec_pair[0], spec_pair[1], row_values[0])
    for start in range(0, len(us), TILE_SIZE):
        tile = us[start : start + TILE_SIZE], outputs[start : start + TILE_SIZE], scratch.flags, scratch.errors
        first_u = us[start]
        last_u = us[start + TILE_SIZE - 1]
        max_absolute_error = 0.0
        # Each call passes a constant for `is_label`, so that its loop is specialised.
        if not is_label:
            max_absolute_error = classify_pair_tile(spec_pair, min_tolerance, row_values, False, tile)
        elif 1 < first_u <= last_u or last_u <= first_u < 0:  # no u of the tile is a valid label
            scratch.flags[:] = UNCHECKED
            scratch.errors[:] = 0.0
        else:
            max_absolute_error = classify_pair_tile(spec_pair, min_tolerance, row_values, True, tile)
        totals.max_absolute_error = max(totals.max_absolute_error, max_absolute_error)
        region = get_region_index(row_values[0])
        deferred_count += record_filtered_tile(
            counters, region, scratch.flags, scratch.errors, start, deferred_indices[deferred_count:]
        )
    return deferred_count

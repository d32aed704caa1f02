"""The prefilter for ascending inputs of a function of one argument, with any output type except float64.

A tile lies in one region, and in one piece of the wide table. That piece is evaluated in plain float64.
"""

from typing import Any, NamedTuple

import numpy as np

from sigref.loops.counters import get_region_index
from sigref.loops.floats import (
    INFINITY,
    compile_inline,
    compile_loop,
    from_bits,
    invert_power_of_two,
    maximum,
    minimum,
    select,
    to_bits,
)
from sigref.loops.intrinsics import copy_to_stack, fma
from sigref.loops.prefilter import classify_float_output, has_counted_error, mask_unchecked_input, record_filtered_tile
from sigref.loops.records import (
    DECIDED,
    EARLY_ZERO,
    FAILS,
    MISROUNDED,
    PASS,
    TILE_SIZE,
    UNDECIDED,
    UNKNOWN,
    WIDE_COEFFICIENT_COUNT,
    WRONG_VALUE,
    Array,
    ErrorCounters,
    QuantizationConstants,
    Scratch,
    Table,
)
from sigref.loops.table_lookup import (
    FLOAT64_EPS,
    evaluate_polynomial,
    find_piece_index,
    mask_unused_input,
    reduce_argument,
    reduce_wide_argument,
)
from sigref.loops.tolerance import compute_min_shared_tolerance, get_max_quantized_tolerance

MAX_REL_ERROR_BOUND = 2.0**-46  # of an exact value, so that a float32 error is accurate to 2^−22 ULP


class SortedTile(NamedTuple):
    """Ascending inputs, their outputs, and buffers of the same length."""

    xs: Array
    ys: Array  # for a quantized type, the stored integers
    flags: Array
    errors: Array  # holds the residuals until the outputs are classified


@compile_loop
def find_tile_size(table: Table, xs: Array) -> int:
    """Return the number of ascending `xs` that share the piece and the region of the first, by bisection."""
    inside = 0
    outside = len(xs)
    probe = len(xs) - 1
    while inside + 1 < outside:
        has_same_piece = find_piece_index(table, xs[probe]) == find_piece_index(table, xs[0])
        if has_same_piece and get_region_index(xs[probe]) == get_region_index(xs[0]):
            inside = probe
        else:
            outside = probe
        probe = (inside + outside) // 2
    return outside


@compile_inline
def approximate_linear_part(piece: Any, x: float) -> Any:
    """Return the exact part of a wide `piece` at `x` in float64, with no division that depends on `x`."""
    return fma(piece.multiple, mask_unused_input(piece, x), piece.constant) * (1 / piece.divisor)


@compile_loop
def bound_rounding_error(piece: Any, x0: float, x1: float, input_rel_error_bound: float) -> Any:
    """Return a bound on the error of evaluating `piece` in float64 from `x0` to `x1`, at inputs that may be rounded."""
    max_abs_u = max(abs(reduce_wide_argument(piece, x0)[0]), abs(reduce_wide_argument(piece, x1)[0]))
    weighted_sum = 0.0
    max_derivative = 0.0
    for k in range(WIDE_COEFFICIENT_COUNT - 1, -1, -1):
        # Term k lacks its low half. It goes through k + 1 FMAs, a rounded inverse u, and four more operations.
        weighted_sum = weighted_sum * max_abs_u + (k + 3) * abs(piece.coefficients[k])
        if k:
            max_derivative = max_derivative * max_abs_u + k * abs(piece.coefficients[k])
    linear_sensitivity = abs(piece.multiple * mask_unused_input(piece, max(abs(x0), abs(x1)))) / piece.divisor
    max_sensitivity = max_derivative * (max_abs_u + abs(piece.u_offset)) + linear_sensitivity
    max_exact_part = max(abs(approximate_linear_part(piece, x0)), abs(approximate_linear_part(piece, x1)))
    return (weighted_sum + 4 * max_exact_part) * FLOAT64_EPS + max_sensitivity * input_rel_error_bound


@compile_loop
def fill_residuals(piece: Any, xs: Array, residuals: Array) -> None:
    """Fill `residuals` with the residual of `piece` at each of `xs`."""
    piece = copy_to_stack(piece)
    if piece.is_inverse:
        for i in range(len(xs)):
            u = reduce_wide_argument(piece, xs[i])[0]
            residuals[i] = evaluate_polynomial(piece.coefficients, WIDE_COEFFICIENT_COUNT, u)[0]
    elif piece.step:
        for i in range(len(xs)):
            u = reduce_argument(piece, xs[i])
            residuals[i] = evaluate_polynomial(piece.coefficients, WIDE_COEFFICIENT_COUNT, u)[0]
    else:
        residuals[:] = piece.coefficients[0]


@compile_inline
def compute_value_with_bound(piece: Any, x: float, residual: float, rounding_error: float) -> tuple[float, float]:
    """Return the scaled value of `piece` at `x`, and its error bound. An exact zero has the sign of the exact part."""
    exact_part = approximate_linear_part(piece, x)
    value = select(residual == 0, exact_part, exact_part + residual)
    return value, fma(abs(residual), piece.rel_error_bound, rounding_error)


@compile_loop
def classify_float_tile(
    specs: Array, piece: Any, min_tolerance: float, rounding_error: float, tile: SortedTile
) -> float:
    """Fill the flags and the errors of a `tile` of float outputs, and return the maximum absolute error."""
    spec = copy_to_stack(specs[0])
    candidate_spec = copy_to_stack(specs[1])
    piece = copy_to_stack(piece)
    xs, ys, flags, errors = tile
    max_error_bits = 0
    # A saturating type has no exact value beyond its largest number.
    max_magnitude = select(spec.overflow_value == spec.max_finite, spec.max_finite, INFINITY)
    for i in range(len(xs)):
        value, error_bound = compute_value_with_bound(piece, xs[i], errors[i], rounding_error)
        t = value * invert_power_of_two(piece.scale)
        max_error_bound = maximum(abs(value), spec.smallest_normal * piece.scale) * MAX_REL_ERROR_BOUND
        is_accurate = error_bound <= minimum(abs(value), max_error_bound)
        is_accurate &= (piece.status == DECIDED) & (abs(t) <= max_magnitude)
        ulp_error_bound = 2 * MAX_REL_ERROR_BOUND / spec.eps
        flag, error = classify_float_output(spec, min_tolerance, ulp_error_bound, ys[i], t, is_accurate)
        flag = mask_unchecked_input(spec, candidate_spec, xs[i], piece.status, flag)
        flags[i] = flag
        is_counted = has_counted_error(flag, ys[i])
        max_error_bits = max(max_error_bits, select(is_counted, to_bits(abs(ys[i] - t)), 0))
        errors[i] = select(is_counted, error, 0.0)
    return float(from_bits(max_error_bits))


@compile_inline
def round_to_stored_value(quantization: QuantizationConstants, lsb_count: float) -> Any:
    """Return the saturated stored integer nearest to a value of `lsb_count` LSB. NaN gives NaN."""
    return maximum(quantization.lowest, minimum(quantization.highest, np.rint(lsb_count) + quantization.zero_point))


@compile_loop
def classify_quantized_tile(
    specs: Array,
    piece: Any,
    min_tolerance: float,
    rounding_error: float,
    tile: SortedTile,
    quantization: QuantizationConstants,
) -> float:
    """Fill the flags and the errors of a `tile` of quantized outputs, and return the maximum absolute error.

    Unlike `classify_float_tile`, this also decides failures, which are common in quantized kernels.
    """
    spec = copy_to_stack(specs[0])
    candidate_spec = copy_to_stack(specs[1])
    piece = copy_to_stack(piece)
    xs, ys, flags, errors = tile
    max_error_bits = 0
    inverse_lsb = invert_power_of_two(piece.scale) / quantization.step
    for i in range(len(xs)):
        value, error_bound = compute_value_with_bound(piece, xs[i], errors[i], rounding_error)
        lower = round_to_stored_value(quantization, (value - error_bound) * inverse_lsb)
        upper = round_to_stored_value(quantization, (value + error_bound) * inverse_lsb)
        y = ys[i]
        error = y - lower
        failure_flag = select(y == 0, EARLY_ZERO, WRONG_VALUE) | FAILS | MISROUNDED
        flag = select(abs(error) > get_max_quantized_tolerance(spec), failure_flag, UNDECIDED)
        flag = select(error == 0, PASS, select(abs(error) <= min_tolerance, MISROUNDED, flag))
        is_decided = (lower == upper) & (piece.status == DECIDED) & (y >= spec.min_output) & (y <= spec.max_output)
        status = select(value != value, UNKNOWN, piece.status)  # no integer represents NaN
        flag = mask_unchecked_input(spec, candidate_spec, xs[i], status, select(is_decided, flag, UNDECIDED))
        flags[i] = flag
        error = select(has_counted_error(flag, y), error, 0.0)
        errors[i] = error
        max_error_bits = max(max_error_bits, to_bits(abs(error)))
    return float(from_bits(max_error_bits) * quantization.step)


@compile_loop
def sum_integer_errors(errors: Array) -> int:
    """Return the exact sum of `errors`, which are integers in float64."""
    total = 0
    for i in range(len(errors)):
        total += int(errors[i])
    return total


@compile_loop
def filter_sorted_outputs(
    specs: Array,
    counters: ErrorCounters,
    scratch: Scratch,
    deferred_indices: Array,
    table: Table,
    quantization: QuantizationConstants,
    xs: Array,
    ys: Array,
) -> int:
    """Count the outputs `ys` that are easy to classify, list the others in `deferred_indices`, and return their number.

    `specs` holds the deciding error spec and the candidate tier's.
    """
    totals = counters.totals[0]
    start = 0
    deferred_count = 0
    while start < len(xs):
        size = find_tile_size(table, xs[start : start + TILE_SIZE])
        x0 = xs[start]
        x1 = xs[start + size - 1]
        flags = scratch.flags[:size]
        errors = scratch.errors[:size]
        # Defer the endpoints: zero, a breakpoint, or an input that was rounded into this piece can only be there.
        flags[0] = flags[-1] = UNDECIDED
        errors[0] = errors[-1] = 0
        tile = SortedTile(xs[start:][1 : size - 1], ys[start:][1 : size - 1], flags[1:-1], errors[1:-1])
        piece = table.pieces[find_piece_index(table, x0)]
        min_tolerance = compute_min_shared_tolerance(specs[0], specs[1], min(abs(x0), abs(x1)))
        rounding_error = bound_rounding_error(piece, x0, x1, quantization.input_rel_error_bound)
        fill_residuals(piece, tile.xs, tile.errors)
        if quantization.step:
            max_absolute_error = classify_quantized_tile(
                specs, piece, min_tolerance, rounding_error, tile, quantization
            )
        else:
            max_absolute_error = classify_float_tile(specs, piece, min_tolerance, rounding_error, tile)
        totals.max_absolute_error = max(totals.max_absolute_error, max_absolute_error)
        region = get_region_index(x0)
        deferred_count += record_filtered_tile(
            counters, region, flags, errors, start, deferred_indices[deferred_count:]
        )
        if quantization.step:
            totals.error_sum += sum_integer_errors(errors)
        start += size
    return deferred_count

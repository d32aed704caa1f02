"""Evaluates the oracle's piecewise polynomial tables, and rounds their values to the output type."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sigref.loops.floats import (
    EXPONENT_BITS,
    INFINITY,
    compile_inline,
    compile_loop,
    from_bits,
    invert_power_of_two,
    maximum,
    minimum,
    select,
    to_bits,
    two_product,
    two_sum,
)
from sigref.loops.intrinsics import fma
from sigref.loops.records import (
    BUCKET_SHIFT,
    DOUBLE_DOUBLE_COUNT,
    NARROW_COEFFICIENT_COUNT,
    STICKY_RESIDUAL,
    UNKNOWN,
    WIDE_COEFFICIENT_COUNT,
    Array,
    FormatConstants,
    OracleValue,
    Table,
)

FLOAT64_EPS = 2.0**-52  # two roundings of a float64, each of at most 2^−53
MAX_ERROR_BOUND_ULP = 2.0**-10  # with a larger error bound, an output's error cannot be measured


class UnroundedValue(NamedTuple):
    """A scaled exact value: the sum of the first four fields, to within `error_bound`."""

    exact_part: float
    exact_part_lo: float
    residual: float
    residual_lo: float
    error_bound: float
    sensitivity: float


@compile_inline
def find_piece_index(table: Table, x: float) -> Any:
    """Return the index of the piece of `table` that contains `x`."""
    key = np.uint64(to_bits(x))
    index = np.uint64(table.bucket_index[key >> np.uint64(BUCKET_SHIFT)])
    while key > table.starts[index + np.uint64(1)] - np.uint64(1):  # the last start wraps around to 0
        index += np.uint64(1)
    return index


@compile_inline
def reduce_argument(piece: Any, x: float) -> Any:
    """Map `x` to the polynomial variable u in [−1, 1] of `piece`, which must not be an inverse piece."""
    return select(piece.step == 0, 0.0, fma(x * piece.prescale, piece.step, -piece.u_offset))


@compile_inline
def reduce_wide_argument(piece: Any, x: float) -> tuple[float, float]:
    """Map `x` to the polynomial variable u of any `piece`, as a double-double."""
    if piece.is_inverse == 0:
        return reduce_argument(piece, x), 0.0
    u = piece.step / (x * piece.prescale)
    return u, fma(-u, x * piece.prescale, piece.step) / (x * piece.prescale)


@compile_inline
def mask_unused_input(piece: Any, x: float) -> Any:
    """Return `x`, or −0 if `piece.multiple` is 0: 0 · inf would be NaN, and −0 keeps the sign of the constant."""
    return select(piece.multiple == 0, -0.0, x)


@compile_inline
def get_outer_factor(piece: Any, x: float) -> Any:
    """Return the factor of the linear part of `piece`: `x` if `times_x` is set, otherwise 1."""
    return select(piece.times_x == 0, 1.0, x)


@compile_inline
def approximate_exact_part(piece: Any, x: float) -> Any:
    """Return the exact part of `piece` at `x` in one float64, with three roundings."""
    return fma(piece.multiple, mask_unused_input(piece, x), piece.constant) * get_outer_factor(piece, x) / piece.divisor


@compile_inline
def differentiate_exact_part(piece: Any, x: float) -> Any:
    """Return the derivative of the exact part of `piece` at `x`."""
    return select(piece.times_x == 0, piece.multiple, fma(2 * piece.multiple, x, piece.constant)) / piece.divisor


@compile_inline
def evaluate_exact_part(piece: Any, x: float, may_be_quadratic: bool) -> tuple[float, float, float]:
    """Return the exact part of `piece` at `x` as a double-double, and a bound on its error.

    The bound is 0 if the exact part is a float, or the midpoint of two.
    """
    product, product_lo = two_product(piece.multiple, mask_unused_input(piece, x))
    total, carry = two_sum(product, piece.constant)
    total_lo, total_error = two_sum(carry, product_lo)
    if may_be_quadratic:
        factor = get_outer_factor(piece, x)
        total, carry = two_product(total, factor)
        total_lo, product_error = two_product(total_lo, factor)
        total_lo, sum_error = two_sum(carry, total_lo)
        total_error = abs(total_error * factor) + abs(product_error) + abs(sum_error)
    quotient = total / piece.divisor
    # The remainder of a division is exact. Dividing by the divisor, which is at least 1, increases no error.
    remainder, remainder_error = two_sum(fma(-quotient, piece.divisor, total), total_lo)
    quotient_lo = remainder / piece.divisor
    error_bound = abs(total_error) + abs(remainder_error) + abs(fma(-quotient_lo, piece.divisor, remainder))
    return quotient, quotient_lo, error_bound


@compile_inline
def evaluate_polynomial(coefficients: Any, count: int, u: float) -> tuple[float, float]:
    """Return the value and the derivative at `u` of the polynomial with the first `count` `coefficients`."""
    value = coefficients[count - 1]
    derivative = 0.0
    for k in range(count - 2, -1, -1):
        derivative = fma(derivative, u, value)
        value = fma(value, u, coefficients[k])
    return value, derivative


@compile_inline
def add_exact_part(
    piece: Any, x: float, u: float, residual: tuple[float, float], derivative: float, may_be_quadratic: bool
) -> UnroundedValue:
    """Return the value of `piece` at `x`, given its double-double `residual` and that one's `derivative` in `u`."""
    exact_part, exact_part_lo, error_bound = evaluate_exact_part(piece, x, may_be_quadratic)
    error_bound = select(abs(exact_part) < INFINITY, fma(abs(residual[0]), piece.rel_error_bound, error_bound), 0.0)
    error_bound = select(piece.rel_error_bound == INFINITY, INFINITY, error_bound)
    sensitivity = fma(derivative, u + piece.u_offset, differentiate_exact_part(piece, x) * mask_unused_input(piece, x))
    return UnroundedValue(exact_part, exact_part_lo, residual[0], residual[1], error_bound, sensitivity)


@compile_inline
def evaluate_narrow_piece(piece: Any, x: float) -> UnroundedValue:
    """Return the value at `x` of a `piece` of a table for float32."""
    u = reduce_argument(piece, x)
    residual, derivative = evaluate_polynomial(piece.coefficients, NARROW_COEFFICIENT_COUNT, u)
    return add_exact_part(piece, x, u, (residual, 0.0), derivative, may_be_quadratic=True)


@compile_inline
def evaluate_wide_piece(piece: Any, x: float) -> UnroundedValue:
    """Return the value at `x` of a `piece` of a table for float64. The low-order terms use double-double."""
    u, u_lo = reduce_wide_argument(piece, x)
    residual = piece.coefficients[WIDE_COEFFICIENT_COUNT - 1]
    residual_lo = 0.0
    for k in range(WIDE_COEFFICIENT_COUNT - 2, DOUBLE_DOUBLE_COUNT - 1, -1):
        residual = fma(residual, u, piece.coefficients[k])
    for k in range(DOUBLE_DOUBLE_COUNT - 1, -1, -1):
        product, product_lo = two_product(residual, u)
        residual, carry = two_sum(product, piece.coefficients[k])
        residual_lo = fma(residual_lo, u, product_lo + carry + piece.coefficients_lo[k])
    derivative = evaluate_polynomial(piece.coefficients, WIDE_COEFFICIENT_COUNT, u)[1]
    residual_lo = fma(derivative, u_lo, residual_lo)
    derivative = select(piece.is_inverse == 0, derivative, -derivative)
    return add_exact_part(piece, x, u, (residual, residual_lo), derivative, may_be_quadratic=False)


@compile_inline
def approximate_piece(piece: Any, x: float, u: float, scale: float) -> Any:
    """Return the value of a `piece` of 8 coefficients in one float64, times `scale`. NaN if the piece is undecided."""
    value = approximate_exact_part(piece, x) + evaluate_polynomial(piece.coefficients, NARROW_COEFFICIENT_COUNT, u)[0]
    return select(piece.rel_error_bound == INFINITY, np.nan, value * (scale * invert_power_of_two(piece.scale)))


@compile_inline
def round_with_check(
    output_format: FormatConstants, value: UnroundedValue, cancellation: float, scale: float, status: float
) -> OracleValue:
    """Round `value` to `output_format`. The error bound becomes inf if the rounding or the binade is undecided."""
    # Renormalise to a double-double.
    high, carry = two_sum(value.exact_part, value.residual)
    low, first_error = two_sum(carry, value.exact_part_lo)
    low, second_error = two_sum(low, value.residual_lo)
    high, low = two_sum(high, low)
    is_finite = abs(value.exact_part) < INFINITY
    error_bound = value.error_bound + select(is_finite, abs(first_error) + abs(second_error), 0.0)
    high = select(is_finite & (high != 0), high, value.exact_part)  # keeps an infinity, and the sign of zero

    # In a saturating format, the largest number represents every value beyond it.
    is_saturating = output_format.overflow_value == output_format.max_finite
    is_saturated = is_saturating & (abs(high) - error_bound > output_format.max_finite * scale)
    high = select(is_saturated, np.copysign(output_format.max_finite * scale, high), high)
    error_bound = select(is_saturated, 0.0, error_bound)
    low = select(is_finite & ~is_saturated, low, 0.0)

    # Round to nearest, ties to even.
    is_below_high = select(high < 0, low > 0, low < 0)  # in magnitude
    binade = from_bits((to_bits(high) - is_below_high) & EXPONENT_BITS)
    ulp = (
        maximum(select(is_finite | is_saturated, binade, 1.0), output_format.smallest_normal * scale)
        * output_format.eps
    )
    significand = high * invert_power_of_two(ulp)
    nearest = np.rint(significand)
    offset = significand - nearest
    is_past_tie = ((offset == 0.5) & (low > 0)) | ((offset == -0.5) & (low < 0))
    rounded = abs(select(is_past_tie, nearest + 2 * offset, nearest)) * ulp * invert_power_of_two(scale)
    rounded = np.copysign(select(rounded > output_format.max_finite, output_format.overflow_value, rounded), high)
    rounded = select((rounded == 0) & (to_bits(output_format.negative_zero) == 0), 0.0, rounded)

    # Ties are odd multiples of half an ULP; zero and the binade boundaries are even ones.
    float_distance = abs(select(nearest == 0, high, offset * ulp) + low)  # near 0, `significand` may have underflowed
    tie_distance = abs((0.5 - abs(offset)) * ulp - select(offset == 0, abs(low), select(offset < 0, -low, low)))
    is_at_boundary = (nearest == 0) | (abs(nearest) * output_format.eps == 1) | (abs(nearest) * output_format.eps == 2)
    distance = select(is_at_boundary, minimum(float_distance, tie_distance), tie_distance)
    is_undecided = (distance <= error_bound) | (error_bound > MAX_ERROR_BOUND_ULP * ulp)
    is_undecided = (
        (is_undecided & (error_bound > 0)) | (error_bound == INFINITY) | (is_finite & ~(cancellation < INFINITY))
    )
    status = select(is_saturating & (high != high), UNKNOWN, status)  # a saturating format has no NaN
    cancellation = select(is_finite, cancellation, 0.0)
    min_error_bound = select(cancellation > 0, STICKY_RESIDUAL, 0.0)  # a table's cancellation is never exact
    error_bound = select(is_undecided, INFINITY, maximum(error_bound, min_error_bound))
    return OracleValue(
        rounded=rounded,
        high=high,
        low=low,
        ulp=ulp,
        abs_error_bound=error_bound,
        sensitivity=value.sensitivity,
        label_sensitivity=0.0,
        cancellation=cancellation,
        flushable_term=cancellation / 2,
        scale=scale,
        status=status,
    )


@compile_inline
def compute_narrow_oracle_value(
    output_format: FormatConstants, piece: Any, cancellation_piece: Any, x: float
) -> OracleValue:
    """Return the oracle value at `x`, from the pieces of the function's table and of its cancellation table."""
    cancellation = approximate_piece(cancellation_piece, x, reduce_argument(cancellation_piece, x), piece.scale)
    return round_with_check(output_format, evaluate_narrow_piece(piece, x), cancellation, piece.scale, piece.status)


@compile_inline
def get_staging_columns(oracle_values: Any) -> Any:
    """Return the columns of `oracle_values` that store an `UnroundedValue` between a lookup and `round_values`.

    Rounding is a separate pass, so that it is vectorised. Until it has run, these columns do not mean what their names
    in `OracleValue` say. Reusing them saves a second buffer.
    """
    return UnroundedValue(
        exact_part=oracle_values.high,
        exact_part_lo=oracle_values.low,
        residual=oracle_values.rounded,
        residual_lo=oracle_values.ulp,
        error_bound=oracle_values.abs_error_bound,
        sensitivity=oracle_values.sensitivity,
    )


@compile_inline
def store_unrounded_value(oracle_values: Any, i: int, value: UnroundedValue) -> None:
    """Write `value` to row `i` of the staging columns of `oracle_values`."""
    staging = get_staging_columns(oracle_values)
    staging.exact_part[i] = value.exact_part
    staging.exact_part_lo[i] = value.exact_part_lo
    staging.residual[i] = value.residual
    staging.residual_lo[i] = value.residual_lo
    staging.error_bound[i] = value.error_bound
    staging.sensitivity[i] = value.sensitivity


@compile_inline
def load_unrounded_value(oracle_values: Any, i: int) -> UnroundedValue:
    """Return row `i` of the staging columns of `oracle_values`."""
    staging = get_staging_columns(oracle_values)
    return UnroundedValue(
        exact_part=staging.exact_part[i],
        exact_part_lo=staging.exact_part_lo[i],
        residual=staging.residual[i],
        residual_lo=staging.residual_lo[i],
        error_bound=staging.error_bound[i],
        sensitivity=staging.sensitivity[i],
    )


@compile_loop
def round_values(output_format: FormatConstants, oracle_values: Any) -> int:
    """Round the staged `oracle_values` in place, and return the number that are undecided."""
    undecided_count = 0
    for i in range(len(oracle_values.high)):
        value = load_unrounded_value(oracle_values, i)
        exact = round_with_check(
            output_format, value, oracle_values.cancellation[i], oracle_values.scale[i], oracle_values.status[i]
        )
        oracle_values.rounded[i] = exact.rounded
        oracle_values.high[i] = exact.high
        oracle_values.low[i] = exact.low
        oracle_values.ulp[i] = exact.ulp
        oracle_values.abs_error_bound[i] = exact.abs_error_bound
        oracle_values.cancellation[i] = exact.cancellation
        oracle_values.flushable_term[i] = exact.flushable_term
        oracle_values.status[i] = exact.status
        undecided_count += exact.abs_error_bound == INFINITY
    return undecided_count


@compile_inline
def find_shared_pieces(table: Table, cancellation_table: Table, xs: Array, start: Any) -> tuple[Any, Any, Any]:
    """Return the piece index of `xs[start]` in each table, and the end of the slice of `xs` that has the same two."""
    index = find_piece_index(table, xs[start])
    cancellation_index = find_piece_index(cancellation_table, xs[start])
    one = np.uint64(1)
    first_key = max(table.starts[index], cancellation_table.starts[cancellation_index])
    last_key = min(table.starts[index + one] - one, cancellation_table.starts[cancellation_index + one] - one)
    width = last_key - first_key
    end = start + one
    while end < np.uint64(len(xs)) and np.uint64(np.uint64(to_bits(xs[end])) - first_key) <= width:
        end += one
    return index, cancellation_index, end


def _make_lookup_loop(
    evaluate_piece: Callable[[Any, float], UnroundedValue], has_inverse_pieces: bool
) -> Callable[..., int]:
    """Return a loop that stages the value at each of `xs` in `oracle_values`, for `round_values`."""

    @compile_loop
    def look_up_values(table: Table, cancellation_table: Table, xs: Array, oracle_values: Any) -> int:
        start = np.uint64(0)
        while start < np.uint64(len(xs)):
            index, cancellation_index, end = find_shared_pieces(table, cancellation_table, xs, start)
            piece = table.pieces[index]
            cancellation_piece = cancellation_table.pieces[cancellation_index]
            for i in range(start, end):
                x = xs[i]
                if has_inverse_pieces:
                    u = reduce_wide_argument(cancellation_piece, x)[0]
                else:
                    u = reduce_argument(cancellation_piece, x)
                cancellation = approximate_piece(cancellation_piece, x, u, piece.scale)
                scale = piece.scale
                status = piece.status
                store_unrounded_value(oracle_values, i, evaluate_piece(piece, x))
                oracle_values.label_sensitivity[i] = 0.0
                oracle_values.cancellation[i] = cancellation
                oracle_values.scale[i] = scale
                oracle_values.status[i] = status
            start = end
        return 0

    return look_up_values


look_up_narrow_values = _make_lookup_loop(evaluate_narrow_piece, has_inverse_pieces=False)
look_up_wide_values = _make_lookup_loop(evaluate_wide_piece, has_inverse_pieces=True)


@compile_loop
def look_up_approximate_values(table: Table, xs: Array, values: Array) -> int:
    """Fill `values` with the value of `table` at each of `xs`, or NaN where its piece is undecided."""
    for i in range(len(xs)):
        piece = table.pieces[find_piece_index(table, xs[i])]
        values[i] = approximate_piece(piece, xs[i], reduce_wide_argument(piece, xs[i])[0], 1.0)
    return 0

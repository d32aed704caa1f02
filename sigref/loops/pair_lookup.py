"""Exact values of two arguments, from tables of one: F(x + s), F(x) · u, or (1 − y) F(x) + y G(x).

The exact parts may cancel, so the sum is kept in three floats. What they cannot represent goes to the error bound.
"""

from typing import Any, NamedTuple

import numpy as np

from sigref.loops.floats import (
    INFINITY,
    compile_inline,
    compile_loop,
    floor_log2,
    scale_by_power_of_two,
    select,
    two_product,
    two_sum,
)
from sigref.loops.records import FACTOR, LABEL, SCALES, SHIFT, STICKY_RESIDUAL, UNKNOWN, Array, FormatConstants, Table
from sigref.loops.table_lookup import (
    FLOAT64_EPS,
    UnroundedValue,
    evaluate_wide_piece,
    find_piece_index,
    store_unrounded_value,
)

WORKING_EXPONENT = 400  # of the sum, so that a term 2^−1200 times as large still has all its bits
MAX_EXPONENT_GAP = 500  # a product this far below the other one contributes only its sign
NEGLIGIBLE_REL_ERROR_BOUND = 1 - 2.0**-20  # of such a product: below 1, so that the sign stays decided
DERIVATIVE_REL_ERROR_BOUND = 2.0**-30  # of a table; it also covers the next term, s² F″ / 2, for |s| ≤ 2^−53 |x|
UP_EXPONENT = 600  # of SCALES.up
DOWN_EXPONENT = -200  # of SCALES.down


class Product(NamedTuple):
    """value · (weight + weight_lo) · 2^(exponent − WORKING_EXPONENT).

    The value is near 2^WORKING_EXPONENT, and the weight near 1.
    """

    value: UnroundedValue
    weight: float
    weight_lo: float
    exponent: int
    special_value: float  # the IEEE product if a factor is zero or not finite; otherwise 0
    is_finite_nonzero: bool


class TripleSum(NamedTuple):
    """An unevaluated sum of three floats, to within `error_bound`."""

    high: float
    middle: float
    low: float
    error_bound: float


@compile_inline
def make_unrounded_value(high: float, low: float, error_bound: float, sensitivity: float) -> UnroundedValue:
    """Return the value `high` + `low`, with no residual."""
    return UnroundedValue(
        exact_part=high,
        exact_part_lo=low,
        residual=0.0,
        residual_lo=0.0,
        error_bound=error_bound,
        sensitivity=sensitivity,
    )


@compile_loop
def evaluate_shifted_piece(piece: Any, x: float, shift: float) -> UnroundedValue:
    """Return the value of `piece` at `x` + `shift`, where `shift` is below the ULP of `x`."""
    value = evaluate_wide_piece(piece, x)
    if shift == 0 or not abs(value.exact_part) < INFINITY:
        return value
    linear_change = piece.multiple * shift / piece.divisor
    residual_change = (value.sensitivity - piece.multiple * x / piece.divisor) * (shift / x)
    exact_part_lo, sum_error = two_sum(value.exact_part_lo, linear_change)
    is_linear = (value.residual == 0) & (piece.divisor == 1)  # then only the product rounds, and ties stay ties
    rounding_error = select(is_linear, abs(two_product(piece.multiple, shift)[1]), abs(linear_change) * FLOAT64_EPS)
    error_bound = (
        value.error_bound + abs(sum_error) + rounding_error + abs(residual_change) * DERIVATIVE_REL_ERROR_BOUND
    )
    error_bound = select(piece.u_offset == 1, INFINITY, error_bound)  # a piece for a single input
    return UnroundedValue(
        exact_part=value.exact_part,
        exact_part_lo=exact_part_lo,
        residual=value.residual,
        residual_lo=value.residual_lo + residual_change,
        error_bound=error_bound,
        sensitivity=value.sensitivity,
    )


@compile_loop
def make_product(piece: Any, value: UnroundedValue, weight: float, weight_lo: float) -> Product:
    """Return the normalised product of a `value` of `piece` and `weight` + `weight_lo`."""
    ignores_residual = (value.residual == 0) | (not abs(value.exact_part) < INFINITY)
    total = select(ignores_residual, value.exact_part, value.exact_part + value.residual)
    if not (0 < abs(total) < INFINITY and 0 < abs(weight) < INFINITY):
        special_value = (np.sign(total) if 0 < abs(total) < INFINITY else total) * weight
        return Product(
            value, weight=0.0, weight_lo=0.0, exponent=-(1 << 20), special_value=special_value, is_finite_nonzero=False
        )
    value_exponent = floor_log2(total)
    weight_exponent = floor_log2(weight)
    shift = WORKING_EXPONENT - value_exponent
    scaled_value = UnroundedValue(
        exact_part=scale_by_power_of_two(value.exact_part, shift),
        exact_part_lo=scale_by_power_of_two(value.exact_part_lo, shift),
        residual=scale_by_power_of_two(value.residual, shift),
        residual_lo=scale_by_power_of_two(value.residual_lo, shift),
        error_bound=scale_by_power_of_two(value.error_bound, shift),
        sensitivity=scale_by_power_of_two(value.sensitivity, shift),
    )
    return Product(
        scaled_value,
        weight=scale_by_power_of_two(weight, -weight_exponent),
        weight_lo=scale_by_power_of_two(weight_lo, -weight_exponent),
        exponent=value_exponent + weight_exponent - floor_log2(piece.scale) - piece.exponent_offset,
        special_value=0.0,
        is_finite_nonzero=True,
    )


@compile_inline
def add_term(total: TripleSum, term: float) -> TripleSum:
    """Return `total` + `term`."""
    high, carry = two_sum(total.high, term)
    middle, carry = two_sum(total.middle, carry)
    low, carry = two_sum(total.low, carry)
    return TripleSum(high, middle, low, total.error_bound + abs(carry))


@compile_loop
def add_product(total: TripleSum, product: Product, max_exponent: int) -> TripleSum:
    """Return `total` + `product`, in units of 2^(`max_exponent` − WORKING_EXPONENT)."""
    value = product.value
    shift = max(product.exponent - max_exponent, -MAX_EXPONENT_GAP)
    negligible_bound = max(abs(value.exact_part + value.residual) * NEGLIGIBLE_REL_ERROR_BOUND, value.error_bound)
    error_bound = select(shift == -MAX_EXPONENT_GAP, negligible_bound, value.error_bound)
    weights = scale_by_power_of_two(product.weight, shift), scale_by_power_of_two(product.weight_lo, shift)
    total = TripleSum(total.high, total.middle, total.low, total.error_bound + error_bound * abs(weights[0]))
    for weight in weights:
        for term in (value.exact_part, value.exact_part_lo, value.residual, value.residual_lo):
            if term != 0 and weight != 0:
                high, low = two_product(term, weight)
                total = add_term(add_term(total, high), low)
    return total


@compile_inline
def apply_weight(product: Product, max_exponent: int, term: float) -> Any:
    """Return `term` times the weight of `product`, in the units of `add_product`. 0 if the product is special."""
    return select(
        product.is_finite_nonzero, scale_by_power_of_two(term * product.weight, product.exponent - max_exponent), 0.0
    )


@compile_loop
def sum_products(a: Product, b: Product, label: float) -> tuple[UnroundedValue, float, float]:
    """Return `a` + `b`, its sensitivity to `label`, and the scale of both."""
    max_exponent = max(a.exponent, b.exponent)
    total = TripleSum(0.0, 0.0, 0.0, 0.0)
    for product in (a, b):
        if product.is_finite_nonzero:
            total = add_product(total, product, max_exponent)
    high, middle = two_sum(total.high, total.middle)
    middle, low = two_sum(middle, total.low)
    high, middle = two_sum(high, middle)
    middle, low = two_sum(middle, low)
    error_bound = total.error_bound + abs(low)
    if high == 0:
        return make_unrounded_value(0.0, 0.0, select(error_bound == 0, 0.0, INFINITY), 0.0), 0.0, SCALES.up

    exponent = floor_log2(high) + max_exponent - WORKING_EXPONENT
    min_exponent = exponent if middle == 0 else floor_log2(middle) + max_exponent - WORKING_EXPONENT
    if exponent > 900:
        scale_exponent = DOWN_EXPONENT
    elif min_exponent < -800 and exponent < 300:
        scale_exponent = UP_EXPONENT
    else:
        scale_exponent = 0
    # Beyond these limits every value underflows or overflows alike.
    shift = min(max(exponent, -1400), 1100) - floor_log2(high) + scale_exponent
    scaled_lo = scale_by_power_of_two(middle, shift)
    scaled_bound = scale_by_power_of_two(error_bound, shift)
    if middle != 0 and abs(scaled_lo) < STICKY_RESIDUAL:
        scaled_lo = np.copysign(STICKY_RESIDUAL, middle)
        scaled_bound = select(error_bound < abs(middle), 0.0, max(scaled_bound, 2 * STICKY_RESIDUAL))
    sensitivity = apply_weight(a, max_exponent, a.value.sensitivity) + apply_weight(
        b, max_exponent, b.value.sensitivity
    )
    a_total = apply_weight(a, max_exponent, a.value.exact_part + a.value.residual)
    b_total = apply_weight(b, max_exponent, b.value.exact_part + b.value.residual)
    label_sensitivity = b_total - a_total * (label / (1 - label)) if 0 < label < 1 else 0.0
    value = make_unrounded_value(
        scale_by_power_of_two(high, shift), scaled_lo, scaled_bound, scale_by_power_of_two(sensitivity, shift)
    )
    return value, scale_by_power_of_two(label_sensitivity, shift), scale_by_power_of_two(1.0, scale_exponent)


@compile_loop
def look_up_pair_values(
    f_table: Table,
    g_table: Table,
    output_format: FormatConstants,
    pairing: int,
    xs: Array,
    second_inputs: Array,
    oracle_values: Any,
) -> int:
    """Stage the value at each pair of `xs` and `second_inputs` in `oracle_values`, for `round_values`.

    `pairing` is SHIFT, FACTOR or LABEL. Only LABEL reads `g_table`; a label outside [0, 1] gets the status UNKNOWN.
    """
    previous_x = np.nan
    f_value = make_unrounded_value(0.0, 0.0, 0.0, 0.0)
    for i in range(len(xs)):
        x = xs[i]
        second_input = second_inputs[i]
        shift = 0.0
        weight = 1.0
        weight_lo = 0.0
        label = 0.0
        if pairing == SHIFT:
            x, shift = two_sum(x, second_input)
        elif pairing == FACTOR:
            weight = second_input
        else:
            weight, weight_lo = two_sum(1.0, -second_input)
            label = second_input
        f_piece = f_table.pieces[find_piece_index(f_table, x)]
        g_piece = g_table.pieces[find_piece_index(g_table, x)] if label != 0 else f_piece
        if pairing == SHIFT or x != previous_x or x == 0:  # the pairs of a row share their x
            previous_x = x
            f_value = evaluate_shifted_piece(f_piece, x, select(abs(x) < INFINITY, shift, 0.0))
        a = make_product(f_piece, f_value, weight, weight_lo)
        b = make_product(g_piece, evaluate_shifted_piece(g_piece, x, 0.0) if label != 0 else a.value, label, 0.0)

        # A term with a weight of 0 is omitted, even if it is infinite. Adding −0 changes nothing, not even a sign.
        a_special = select((pairing == LABEL) & (label == 1), -0.0, a.special_value)
        special_value = a_special + select(label == 0, -0.0, b.special_value)
        status = max(f_piece.status, g_piece.status)
        if label < 0 or label > 1:
            special_value = np.nan
            status = UNKNOWN
        value = make_unrounded_value(special_value, 0.0, 0.0, 0.0)
        label_sensitivity = 0.0
        scale = SCALES.up
        if special_value == 0 and (a.is_finite_nonzero or b.is_finite_nonzero):
            value, label_sensitivity, scale = sum_products(a, b, label)

        # A table has only a bound on a value that overflows, which decides nothing unless the result overflows too.
        is_bound_only = (f_piece.scale == SCALES.down or g_piece.scale == SCALES.down) and value.exact_part != 0
        is_bound_only &= max(abs(f_piece.constant), abs(g_piece.constant)) >= 2.0**900
        is_bound_only &= abs(value.exact_part) * (1 / scale) * 2.0**-10 <= output_format.max_finite
        shift_overflows = pairing == SHIFT and abs(x) == INFINITY and max(abs(xs[i]), abs(second_input)) < INFINITY
        is_undecided = (
            is_bound_only or shift_overflows or max(f_piece.rel_error_bound, g_piece.rel_error_bound) == INFINITY
        )
        error_bound = select(is_undecided, INFINITY, value.error_bound)
        value = make_unrounded_value(value.exact_part, value.exact_part_lo, error_bound, value.sensitivity)
        store_unrounded_value(oracle_values, i, value)
        oracle_values.label_sensitivity[i] = label_sensitivity
        oracle_values.cancellation[i] = 0.0
        oracle_values.scale[i] = scale
        oracle_values.status[i] = status
    return 0

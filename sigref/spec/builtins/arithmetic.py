"""Arithmetic on `ExactArray`. Each operation has a float64 form with an error bound, and a lazy exact form.

Zeros, infinities and NaN behave as in IEEE 754.
"""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import cache, partial, reduce
from typing import Any

import mpmath
import numpy as np

from sigref import oracle
from sigref.errors import UsageError
from sigref.formats.literals import MAX_EXPONENT, Exact, floor_log2, get_ieee_sign, to_exact, to_float
from sigref.formats.registry import FLOAT64
from sigref.functions.catalog import Function
from sigref.functions.operation import Operation
from sigref.loops.records import Array
from sigref.oracle import mp_oracle
from sigref.spec.values import MAX_MEMOIZED_SIZE, SAFETY_FACTOR, ExactArray, get_common_shape, is_any_nonzero

TRUNCATED_BITS = 4096  # the precision that an oversized fraction is rounded to; enough for any sum of float64s
MAX_FRACTION_BITS = 4 * TRUNCATED_BITS  # of the numerator and the denominator together
TRANSCENDENTAL_BITS = 256  # the precision of exp, log, sqrt and powers
MAX_BINARY_EXPONENT = 1 << 16  # larger results overflow to ±inf, and smaller ones are clamped to ±2 ** -this

MpNumber = Any
BinaryOperator = Callable[[Any, Any], Any]


@cache
def _get_mp_context(bits: int = TRANSCENDENTAL_BITS) -> Any:
    """Return a private mpmath context with a precision of `bits`, which no other thread or library can change."""
    context = mpmath.MPContext()
    context.prec = bits
    return context


def _is_finite_exact(value: Exact) -> bool:
    return isinstance(value, Fraction) or value == 0


def _to_mp(value: Exact, bits: int = TRANSCENDENTAL_BITS) -> MpNumber:
    return value if isinstance(value, float) else _get_mp_context(bits).mpf(value.numerator) / value.denominator


def _from_mp(value: MpNumber) -> Exact:
    """Convert `value` to a fraction within the limit of `MAX_BINARY_EXPONENT`. A complex value becomes NaN."""
    if value.imag:
        return math.nan
    mp = _get_mp_context()
    if not mp.isfinite(value) or (value and mp.mag(value) > MAX_BINARY_EXPONENT):
        return float(value)
    sign = -1 if value < 0 else 1
    if value and mp.mag(value) <= -MAX_BINARY_EXPONENT:
        return Fraction(sign, 1 << MAX_BINARY_EXPONENT)
    return sign * abs(int(value.man)) * Fraction(2) ** int(value.exp)


def _apply_exact_operator(binary_operator: BinaryOperator, a: Exact, b: Exact) -> Exact:
    """Return `binary_operator(a, b)` in fractions, rounded only if it exceeds `MAX_FRACTION_BITS`."""
    if _is_finite_exact(a) and _is_finite_exact(b) and (b or binary_operator is not operator.truediv):
        result: Fraction = binary_operator(Fraction(a), Fraction(b))
        if result.numerator.bit_length() + result.denominator.bit_length() > MAX_FRACTION_BITS:
            return _from_mp(_to_mp(result, TRUNCATED_BITS))
        if result or (a and b):
            return result
    # The result is a zero, an infinity or NaN, so IEEE 754 arithmetic on the signs determines it.
    return to_exact(float(binary_operator(np.float64(get_ieee_sign(a)), get_ieee_sign(b))))


def _make_elementwise_result(
    exact_function: Callable[..., Exact], approx: Any, error_bound: Any, *operands: ExactArray
) -> ExactArray:
    """Return `exact_function` mapped lazily over `operands`, given its float64 estimate `approx` ± `error_bound`."""

    def compute_exact(indices: Array) -> list[Exact]:
        return list(map(exact_function, *(operand.get_exact(indices) for operand in operands)))

    if not np.isfinite(approx).all():  # a NaN operand gives exactly NaN; any other case may be a float64 overflow
        has_nan_operand = reduce(operator.or_, map(_is_exact_nan, operands))
        error_bound = np.where(has_nan_operand, 0, np.where(np.isfinite(approx), error_bound, np.nan))
    return ExactArray.from_thunk(approx, error_bound, compute_exact, *operands)


def _is_exact_nan(a: ExactArray) -> Any:
    """Return where `a` is known to be NaN without computing its exact values."""
    return np.isnan(a.approx) & (a.abs_error_bound == 0)


def _fits_in_bits(values: Array, bits: int) -> Any:
    """Return where the significands of the float64 `values` need at most `bits` bits."""
    return values.view(np.int64) & ((1 << (53 - bits)) - 1) == 0


def _bound_rounding_error(result: Array, is_exact: Array, is_zero: Array) -> Array:
    """Return one ULP of `result`, or 0 where it is exactly zero, or `is_exact` and far from underflow."""
    return np.where(is_zero | (is_exact & (abs(result) > 2.0**-1000)), 0, np.spacing(abs(result)))


def _pad_propagated_error(error_bound: Any, a: ExactArray, b: ExactArray) -> Array:
    """Return `error_bound`, propagated from `a` and `b`, padded against underflow; 0 where both are exact."""
    return np.where(a.abs_error_bound + b.abs_error_bound == 0, 0, error_bound + 2.0**-1070)


def negate_values(a: ExactArray) -> ExactArray:
    """Return −a. The negation of 0 is −0, and a literal keeps its `last_digit_unit`."""
    result = _make_elementwise_result(lambda x: -x if x else to_exact(-float(x)), -a.approx, a.abs_error_bound, a)
    result.last_digit_unit = a.last_digit_unit
    return result


def compute_abs(a: ExactArray) -> ExactArray:
    """Return |a|."""
    return _make_elementwise_result(lambda x: abs(x), abs(a.approx), a.abs_error_bound, a)


def add_values(a: ExactArray, b: ExactArray) -> ExactArray:
    """Return a + b."""
    get_common_shape(a, b)
    total = a.approx + b.approx
    b_virtual = total - a.approx
    rounding_error = (a.approx - (total - b_virtual)) + (b.approx - b_virtual)  # exact, by Knuth's two-sum
    error_bound = abs(rounding_error) + a.abs_error_bound + b.abs_error_bound
    return _make_elementwise_result(partial(_apply_exact_operator, operator.add), total, error_bound, a, b)


def subtract_values(a: ExactArray, b: ExactArray) -> ExactArray:
    """Return a − b."""
    return add_values(a, negate_values(b))


def multiply_values(a: ExactArray, b: ExactArray) -> ExactArray:
    """Return a × b."""
    get_common_shape(a, b)
    x = a.approx
    y = b.approx
    product = x * y
    is_exact = (_fits_in_bits(x, 26) & _fits_in_bits(y, 26)) | _fits_in_bits(x, 1) | _fits_in_bits(y, 1)
    propagated = (abs(x) + a.abs_error_bound) * b.abs_error_bound + abs(y) * a.abs_error_bound
    rounding_error = _bound_rounding_error(product, is_exact, is_zero=(x == 0) | (y == 0))
    error_bound = rounding_error + _pad_propagated_error(propagated, a, b)
    return _make_elementwise_result(partial(_apply_exact_operator, operator.mul), product, error_bound, a, b)


def divide_values(a: ExactArray, b: ExactArray) -> ExactArray:
    """Return a / b. Division by zero gives ±inf or NaN."""
    get_common_shape(a, b)
    x = a.approx
    y = b.approx
    quotient = x / y
    propagated = (a.abs_error_bound + abs(quotient) * b.abs_error_bound) / np.maximum(abs(y) - b.abs_error_bound, 0)
    rounding_error = _bound_rounding_error(quotient, is_exact=_fits_in_bits(y, 1), is_zero=x == 0)
    error_bound = rounding_error + _pad_propagated_error(propagated, a, b)
    return _make_elementwise_result(partial(_apply_exact_operator, operator.truediv), quotient, error_bound, a, b)


def apply_transcendental(name: str, a: ExactArray, *others: ExactArray) -> ExactArray:
    """Return the function `name` of `a` and `others`, to `TRANSCENDENTAL_BITS`.

    NumPy and mpmath must both have the function, and it must be monotonic within a small error bound of `a`.
    """

    def evaluate_exactly(*arguments: Exact) -> Exact:
        if name == "exp" and _is_finite_exact(arguments[0]):
            arguments = (Fraction(min(max(arguments[0], -MAX_BINARY_EXPONENT), MAX_BINARY_EXPONENT)),)
        if not all(map(_is_finite_exact, arguments)) or not arguments[0]:
            return to_exact(float(getattr(np, name)(*map(to_float, arguments))))
        return _from_mp(getattr(_get_mp_context(), name)(*map(_to_mp, arguments)))

    get_common_shape(a, *others)
    radius = np.where(a.abs_error_bound == 0, 0, a.abs_error_bound + np.spacing(abs(a.approx)))
    low, approx, high = (
        getattr(np, name)(a.approx + sign * radius, *(b.approx for b in others)) for sign in (-1, 0, 1)
    )
    error_bound = abs(high - approx) + abs(low - approx) + 8 * np.spacing(abs(approx))
    error_bound = np.where(sum(b.abs_error_bound for b in others) == 0, error_bound, np.nan)
    return _make_elementwise_result(evaluate_exactly, approx, error_bound, a, *others)


def compute_power(a: ExactArray, b: ExactArray) -> ExactArray:
    """Return a ** b, exactly where `b` is an integer and the result fits in `MAX_FRACTION_BITS`."""
    if (abs(b.approx) > MAX_EXPONENT).any():
        raise UsageError(f"an exponent exceeds the limit of ±{MAX_EXPONENT:,}.")
    inexact = apply_transcendental("power", a, b)

    def compute_exact(indices: Array) -> list[Exact]:
        results = inexact.get_exact(indices)
        for index, (x, n) in enumerate(zip(a.get_exact(indices), b.get_exact(indices), strict=True)):
            if isinstance(x, Fraction) and isinstance(n, Fraction) and x and n.denominator == 1:
                base_bits = abs(floor_log2(x)) + x.denominator.bit_length()
                if base_bits * abs(n) < MAX_FRACTION_BITS:
                    results[index] = x**n.numerator
        return results

    if inexact.shape:
        return ExactArray.from_thunk(inexact.approx, inexact.abs_error_bound, compute_exact, a, b, inexact)
    return ExactArray.from_exact(compute_exact(np.zeros(1, int)))


def compare_values(comparison: BinaryOperator, a: ExactArray, b: ExactArray) -> Array:
    """Return `comparison(a, b)` elementwise, using exact values where the error bounds overlap. NaN is unordered."""
    get_common_shape(a, b)
    result = np.asarray(comparison(a.approx, b.approx))
    error_bound = a.abs_error_bound + b.abs_error_bound
    if is_any_nonzero(error_bound):
        has_nan_operand = _is_exact_nan(a) | _is_exact_nan(b)
        is_separated = abs(a.approx - b.approx) > error_bound * SAFETY_FACTOR
        indices = np.flatnonzero(~is_separated & (error_bound != 0) & ~has_nan_operand)
        np.put(result, indices, list(map(comparison, a.get_exact(indices), b.get_exact(indices))))
    return result


def is_nan(a: ExactArray) -> Array:
    """Return where the exact value of `a` is NaN."""
    return np.isnan(a.approx) if np.isfinite(a.abs_error_bound).all() else compare_values(operator.ne, a, a)


def is_finite(a: ExactArray) -> Array:
    """Return where the exact value of `a` is neither ±inf nor NaN, even if it overflows float64."""
    return compare_values(operator.lt, compute_abs(a), ExactArray(np.inf))


def agrees_with_literal(value: ExactArray, literal: ExactArray) -> Array:
    """Return where `value` is within half a unit in the last written digit of the decimal `literal`."""
    if literal.last_digit_unit is None:
        raise UsageError("the second argument of agrees must be a decimal literal, such as 0.8808.")
    distance = compute_abs(subtract_values(value, literal))
    return compare_values(operator.le, distance, ExactArray.from_exact([literal.last_digit_unit / 2]))


def select_values(condition: Array, if_true: ExactArray, if_false: ExactArray) -> ExactArray:
    """Return `if_true` where `condition` holds and `if_false` elsewhere, as `np.where` does."""
    condition = np.broadcast_to(condition, get_common_shape(condition, if_true, if_false))

    def compute_exact(indices: Array) -> list[Exact]:
        rows = zip(condition.ravel()[indices], if_true.get_exact(indices), if_false.get_exact(indices), strict=True)
        return [x if is_true else y for is_true, x, y in rows]

    approx = np.where(condition, if_true.approx, if_false.approx)
    error_bound = np.where(condition, if_true.abs_error_bound, if_false.abs_error_bound)
    return ExactArray.from_thunk(approx, error_bound, compute_exact, if_true, if_false)


def compute_extremum(comparison: BinaryOperator, *operands: ExactArray) -> ExactArray:
    """Return the minimum (`comparison` is <=) or maximum (>=) of one batch, or elementwise of several `operands`.

    NaN propagates.
    """
    if len(operands) > 1:
        return reduce(lambda a, b: select_values(compare_values(comparison, a, b) | is_nan(a), a, b), operands)
    (candidates,) = operands
    if not candidates.size:
        raise UsageError("an empty batch has no minimum or maximum.")
    while candidates.size > 1:  # a pairwise reduction
        left_indices = np.arange((candidates.size + 1) // 2)
        right_indices = candidates.size - 1 - left_indices
        a = candidates.take(left_indices)
        b = candidates.take(right_indices)
        keeps_left = compare_values(comparison, a, b) | is_nan(a)
        candidates = candidates.take(np.where(keeps_left, left_indices, right_indices))
    return candidates.take(np.array(0))


def compute_sum(a: ExactArray) -> ExactArray:
    """Return the sum of the elements of `a`: 0 if it is empty."""

    def compute_exact(_: Array) -> list[Exact]:
        return [reduce(partial(_apply_exact_operator, operator.add), [Fraction(0), *a.get_all_exact()])]

    error_bound = np.sum(abs(a.approx)) * a.size * 2.0**-52 + np.sum(np.broadcast_to(a.abs_error_bound, a.size))
    return ExactArray.from_thunk(np.sum(a.approx), error_bound, compute_exact, a)


def compute_mean(a: ExactArray) -> ExactArray:
    """Return the mean of the elements of `a`: NaN if it is empty."""
    return divide_values(compute_sum(a), ExactArray(a.size))


def evaluate_function(function: Function, *arguments: ExactArray) -> ExactArray:
    """Return the exact value of `function` at `arguments`, which are not rounded to any type."""

    def compute_exact(indices: Array) -> list[Exact]:
        rows = zip(*(argument.get_exact(indices) for argument in arguments), strict=True)
        return [mp_oracle.evaluate_exact(function, row, FLOAT64) for row in rows]

    shape = get_common_shape(*arguments)
    size = math.prod(shape)
    if size <= MAX_MEMOIZED_SIZE or any(is_any_nonzero(argument.abs_error_bound) for argument in arguments):
        return ExactArray.from_exact(compute_exact(np.arange(size)), shape)
    inputs = tuple(FLOAT64.encode(np.broadcast_to(argument.approx, shape)) for argument in arguments)
    approx = FLOAT64.decode(oracle.round_correctly(Operation(function, FLOAT64, FLOAT64), inputs))
    error_bound = np.where(np.isfinite(approx), np.spacing(abs(approx)), 0)
    return ExactArray.from_thunk(approx, error_bound, compute_exact, *arguments)

"""The multiprecision oracle: evaluates a function on mpmath enclosures, at the precision that decides its rounding."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache, partial

from sigref.expressions.derivatives import differentiate
from sigref.expressions.evaluation import (
    NOT_A_NUMBER,
    BoundaryFinder,
    RoundingStatus,
    Value,
    evaluate_approximately,
    evaluate_formula,
    find_float_boundary,
)
from sigref.expressions.graph import Formula, X, Y
from sigref.formats.literals import Exact, get_ieee_sign, is_negative_zero, to_exact, to_float
from sigref.formats.registry import FloatFormat, Format, QuantizedFormat
from sigref.functions.catalog import Function, Pairing
from sigref.loops.records import SCALES, STICKY_RESIDUAL, OracleValue

JUST_BELOW_ZERO = -(Fraction(2) ** -1100)


def evaluate_exact(function: Function, arguments: Sequence[Exact], output_format: Format) -> Exact:
    """Return a number so close to `function` at `arguments` that it rounds to the same code of `output_format`.

    For a floating-point format, it also lies on the same side of every float. It is NaN if the value is unknown.
    """
    return evaluate_function(function, arguments, output_format).number


def evaluate_function(function: Function, arguments: Sequence[Exact], output_format: Format) -> Value:
    """Return the number that `evaluate_exact` describes, with its rounding status."""
    find_boundary: BoundaryFinder = find_float_boundary
    if quantized_format := output_format.as_quantized:
        find_boundary = partial(_find_quantized_tie, quantized_format)
    exact_arguments = [value if isinstance(value, Fraction) else to_exact(float(value)) for value in arguments]
    return _compute_value(function, exact_arguments, find_boundary)


def _find_quantized_tie(output_format: QuantizedFormat, low: Fraction, high: Fraction) -> Fraction | None:
    """Return the tie in the narrow interval [`low`, `high`], or None if both round to the same code."""
    if output_format.round_to_code(low) == output_format.round_to_code(high):
        return None
    scale = Fraction(output_format.scale)
    return (math.floor(low / scale) + Fraction(1, 2)) * scale


def _is_infinite(x: Exact) -> bool:
    return isinstance(x, float) and math.isinf(x)


def _compute_value(function: Function, arguments: list[Exact], find_boundary: BoundaryFinder) -> Value:
    """Evaluate `function`, applying IEEE 754's rules for NaN, ±inf and ±0 to its second argument."""
    x = arguments[0]
    second = arguments[-1]
    if x != x or second != second or (function.takes_label and not 0 <= second <= 1):
        return NOT_A_NUMBER
    if function.pairing is Pairing.DIFFERENCE:
        has_infinity = _is_infinite(x) or _is_infinite(second)
        difference = get_ieee_sign(x) - get_ieee_sign(second) if has_infinity else Fraction(x) - Fraction(second)
        if difference != difference:
            return NOT_A_NUMBER
        return evaluate_curve(function.get_unary_curves()[0], difference, find_boundary)
    if function.gate:
        gate = _compute_value(function.gate, [x], find_boundary)
        if isinstance(gate.number, float) or isinstance(second, float) or not (gate.number and second):
            return Value(to_exact(get_ieee_sign(gate.number) * get_ieee_sign(second)), gate.status)
    value = evaluate_curve(function.expression, x, find_boundary, *arguments[1:])
    if value.status is RoundingStatus.UNKNOWN:
        if function.gate and gate.status is not RoundingStatus.UNKNOWN:
            return Value(gate.number * second, gate.status)
        if (declared_limit := function.limits.get(x)) is not None:  # type: ignore[arg-type]
            return Value(declared_limit)
    return value


def evaluate_curve(
    formula: Formula, x: Exact, find_boundary: BoundaryFinder = find_float_boundary, *other_arguments: Exact
) -> Value:
    """Return `evaluate_formula` at `x` and `other_arguments`, with a sign for an exact zero.

    That zero is +0, except at `x` = −0 if the formula is unary and is negative just below zero.
    """
    value = evaluate_formula(formula, (x, *other_arguments), find_boundary)
    if value.number == 0 and is_negative_zero(x) and not other_arguments:
        return value._replace(number=-0.0 if evaluate_approximately(formula, (JUST_BELOW_ZERO,)) < 0 else Fraction(0))
    return value


def compute_sensitivity(formula: Formula, arguments: Sequence[Exact], argument_index: int = 0) -> Fraction:
    """Return x · ∂f/∂x for the argument x at `argument_index`, or 0 where that is not finite."""
    if any(map(_is_infinite, arguments)) or not arguments[argument_index]:
        return Fraction(0)
    derivative = evaluate_approximately(differentiate(formula, (X, Y)[argument_index]), arguments)
    return _replace_non_finite(derivative) * Fraction(arguments[argument_index])


def _replace_non_finite(number: Exact) -> Fraction:
    """Return `number`, with 0 in place of NaN, ±inf and −0."""
    return number if isinstance(number, Fraction) else Fraction(0)


def compute_oracle_value(
    function: Function, arguments: Sequence[Exact], output_format: Format, *, with_terms: bool = True
) -> OracleValue:
    """Return the `OracleValue` of `function` at `arguments`.

    `with_terms` adds the sensitivities and the cancellation, which only a tolerance needs.
    """
    argument_keys = tuple(value.hex() if isinstance(value, float) else value for value in arguments)
    return _compute_cached_oracle_value(function, argument_keys, output_format, with_terms)


@lru_cache(maxsize=1 << 15)
def _compute_cached_oracle_value(
    function: Function, argument_keys: tuple[str | Fraction, ...], output_format: Format, with_terms: bool
) -> OracleValue:
    """Implement `compute_oracle_value`. Floats in `argument_keys` are hex strings, since −0 == 0 as a cache key."""
    arguments = [float.fromhex(key) if isinstance(key, str) else key for key in argument_keys]
    number, status = evaluate_function(function, arguments, output_format)
    if (number != number and not output_format.has_nan) or _is_outside_checked_interval(function, arguments):
        status = RoundingStatus.UNKNOWN
    if not (float_format := output_format.as_float):
        return _make_quantized_value(number, status, output_format)
    oracle_value = _make_float_value(number, status, float_format)
    if not (with_terms and math.isfinite(oracle_value.high)):
        return oracle_value
    sensitivity, label_sensitivity, terms = _compute_tolerance_inputs(function, arguments)
    positive_sum = sum((term for term in terms if term > 0), Fraction(0))
    negative_sum = sum((term for term in terms if term < 0), Fraction(0))
    cancelled = min(positive_sum, -negative_sum)
    max_subnormal_term = max((abs(term) for term in terms if abs(term) < float_format.smallest_normal), default=0)
    scale = oracle_value.scale
    return oracle_value._replace(
        sensitivity=_to_sticky_float(sensitivity, scale),
        label_sensitivity=_to_sticky_float(label_sensitivity, scale),
        cancellation=_to_sticky_float(2 * cancelled, scale),
        flushable_term=_to_sticky_float(max_subnormal_term if function.takes_label else cancelled, scale),
    )


def _is_outside_checked_interval(function: Function, arguments: list[Exact]) -> bool:
    low, high = function.checked_interval
    return arguments[-1] < low or arguments[-1] > high


def _compute_tolerance_inputs(function: Function, arguments: list[Exact]) -> tuple[Fraction, Fraction, list[Fraction]]:
    """Return the sensitivity of `function` to x, its sensitivity to the label, and the values of its terms."""
    if any(map(_is_infinite, arguments)):
        return Fraction(0), Fraction(0), []
    if function.pairing is Pairing.DIFFERENCE:
        difference = Fraction(arguments[0]) - Fraction(arguments[1])
        return compute_sensitivity(function.get_unary_curves()[0], [difference]), Fraction(0), []
    has_soft_label = function.takes_label and 0 < arguments[1] < 1
    terms = function.terms if has_soft_label or not function.definition.soft_terms else []
    return (
        compute_sensitivity(function.expression, arguments),
        compute_sensitivity(function.expression, arguments, 1) if has_soft_label else Fraction(0),
        [_replace_non_finite(evaluate_approximately(term, arguments)) for term in terms],
    )


def _make_oracle_value(
    *, rounded: float, high: float, status: RoundingStatus, low: float = 0.0, ulp: float = 1.0, scale: float = 1.0
) -> OracleValue:
    """Return an `OracleValue` whose error bound, sensitivities and terms are zero."""
    return OracleValue(
        rounded=rounded,
        high=high,
        low=low,
        ulp=ulp,
        abs_error_bound=0.0,
        sensitivity=0.0,
        label_sensitivity=0.0,
        cancellation=0.0,
        flushable_term=0.0,
        scale=scale,
        status=float(status),
    )


def _make_quantized_value(number: Exact, status: RoundingStatus, output_format: Format) -> OracleValue:
    """Return the `OracleValue` of `number` in LSB. Its exact value is the rounded integer, or an ambiguous tie."""
    code = output_format.round_to_code(number)
    rounded = float(output_format.to_stored_values(output_format.make_codes(code))[0])
    high = rounded
    if status is RoundingStatus.AMBIGUOUS:
        high += math.copysign(0.5, number - output_format.decode_exact(code))
    return _make_oracle_value(rounded=rounded, high=high, status=status)


def _make_float_value(number: Exact, status: RoundingStatus, output_format: FloatFormat) -> OracleValue:
    """Return the `OracleValue` of `number` in `output_format`, without sensitivities and terms."""
    rounded = output_format.decode_scalar(output_format.round_to_code(number))
    if not output_format.has_nan and abs(to_float(number)) > output_format.max_finite:
        number = Fraction(rounded)  # a saturating format has no closer value
    if isinstance(number, float) and number != 0:
        return _make_oracle_value(rounded=rounded, high=number, status=status)
    high, low, scale = to_double_double(number)
    ulp = math.ldexp(scale, output_format.compute_ulp_exponent(Fraction(number)))
    return _make_oracle_value(rounded=rounded, high=high, low=low, ulp=ulp, scale=scale, status=status)


def to_double_double(number: Exact) -> tuple[float, float, float]:
    """Return high, low and scale with (high + low) / scale ≈ the finite `number`. A tiny part keeps its sign."""
    magnitude = abs(to_float(number))
    if magnitude > SCALES.down_above:
        scale = SCALES.down
    elif magnitude < SCALES.up_below:
        scale = SCALES.up
    else:
        scale = 1.0
    scaled = Fraction(number) if scale == 1 else Fraction(number) * Fraction(scale)
    high = _to_sticky_float(scaled) or float(number)
    low = _to_sticky_float(scaled - Fraction(high))
    if abs(high) <= STICKY_RESIDUAL:
        low = math.copysign(0.0, low)
    return high, low, scale


def _to_sticky_float(number: Fraction | int, scale: float = 1.0) -> float:
    """Round `number` · `scale` to float64. A nonzero magnitude below `STICKY_RESIDUAL` is raised to it."""
    value = to_float(number * Fraction(scale) if number and scale != 1 else number)
    if abs(value) > STICKY_RESIDUAL or not number:
        return value
    return -STICKY_RESIDUAL if number < 0 else STICKY_RESIDUAL

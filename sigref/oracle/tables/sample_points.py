"""Samples of a formula at single inputs, and the candidates for the exact part of a piece."""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

from sigref.expressions import intervals
from sigref.expressions.derivatives import differentiate
from sigref.expressions.enclosures import DomainError, Enclosure, Evaluation, SingularityError, UndecidedSignError
from sigref.expressions.evaluation import estimate_limit, iterate_precisions
from sigref.expressions.graph import Formula, X, make_constant
from sigref.expressions.intervals import ZERO_INTERVAL, Interval
from sigref.oracle.tables.pieces import ExactPart

INITIAL_BITS = 144
MAX_BITS = 2304


class Sample:
    """An enclosure of `formula` at `x`, whose precision starts at `bits` and increases on demand.

    The constructor raises `UndecidedSignError` if no precision gives a value.
    """

    def __init__(self, formula: Formula, x: Fraction, bits: int = INITIAL_BITS) -> None:
        self.x = x
        self.bits = bits
        self._formula = formula
        self._evaluations: Iterator[Evaluation] = iterate_precisions([Enclosure(x)], bits, MAX_BITS)
        if not self._increase_precision():
            raise UndecidedSignError

    def _increase_precision(self) -> bool:
        """Evaluate the formula at the next precision that gives a value. Return False if none remains."""
        for evaluation in self._evaluations:
            self.bits = evaluation.bits
            with suppress(UndecidedSignError, SingularityError, DomainError):
                self.value = evaluation.apply_log_scale(evaluation(self._formula))
                self._evaluation = evaluation
                return True
        return False

    def compute_residual(self, exact_part: ExactPart, bits: int = 8, abs_error_exponent: float = -math.inf) -> Interval:
        """Return the value minus `exact_part`: to `bits` bits, to 2^`abs_error_exponent`, or at the last precision."""
        subtrahend = exact_part(self.x)
        while True:
            residual = self._evaluation.subtract_exact(self.value, subtrahend)
            width_exponent = intervals.get_exponent_bound(intervals.compute_width(residual))
            max_width_exponent = max(intervals.get_max_exponent(residual) - bits, abs_error_exponent)
            is_accurate = residual == ZERO_INTERVAL or width_exponent <= max_width_exponent < math.inf
            if is_accurate or not self._increase_precision():
                return residual


def estimate_exponent(value: Fraction) -> float:
    """Return the smallest k with |`value`| < 2^k, or k − 1. Zero gives −inf."""
    return value.numerator.bit_length() - value.denominator.bit_length() if value else -math.inf


def find_asymptotes(formula: Formula, sign: int, *, allow_quadratic: bool) -> list[ExactPart]:
    """Return the representable asymptotes of `formula` at zero and at infinity, for inputs of `sign`."""

    def find_finite_limit(expression: Formula, x: Fraction | float) -> Fraction | None:
        limit = estimate_limit(expression, x, -sign if x else sign).number
        return Fraction(limit) if isinstance(limit, Fraction) or limit == 0 else None

    zero = Fraction(0)
    infinity = sign * math.inf
    asymptotes = []
    value_at_zero = find_finite_limit(formula, zero)
    with suppress(ValueError):  # the derivative exceeds a size limit
        if value_at_zero is not None:
            slope_at_zero = find_finite_limit(differentiate(formula), zero) or zero
            asymptotes += [ExactPart(slope_at_zero, value_at_zero), ExactPart(zero, value_at_zero)]
    if allow_quadratic and value_at_zero == 0 and not any(asymptote.slope for asymptote in asymptotes):
        asymptotes.append(ExactPart(find_finite_limit(formula / X / X, zero) or zero, times_x=True))
    if (slope := find_finite_limit(formula / X, infinity)) is not None:
        intercept = find_finite_limit(formula - make_constant(slope) * X, infinity) or zero
        asymptotes += [ExactPart(slope, intercept), ExactPart(slope, zero)]
    elif allow_quadratic:
        asymptotes.append(ExactPart(find_finite_limit(formula / X / X, infinity) or zero, times_x=True))
    return [asymptote for asymptote in dict.fromkeys(asymptotes) if asymptote.is_representable]


def find_chords(samples: list[Sample], *, times_x: bool = False) -> list[ExactPart]:
    """Return the line (times x, if `times_x`) through the exact parts of all `samples`, or an empty list if none is."""
    a = samples[0]
    b = samples[-1]
    y_a, y_b = (Fraction(sample.value.exact_part) / (sample.x if times_x else 1) for sample in (a, b))
    slope = (y_b - y_a) / (b.x - a.x)
    chord = ExactPart(slope, y_a - slope * a.x, times_x)
    is_collinear = all(chord(sample.x) == sample.value.exact_part for sample in samples[1:-1])
    return [chord] if is_collinear and chord.is_representable and (slope or not times_x) else []

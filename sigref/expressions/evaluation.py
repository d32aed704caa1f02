"""Evaluates a formula at one input, increasing the precision until its enclosure decides the rounding."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from sigref.expressions import intervals
from sigref.expressions.enclosures import DomainError, Enclosure, Evaluation, SingularityError, UndecidedSignError
from sigref.expressions.graph import Formula
from sigref.formats.literals import Exact, floor_log2, is_negative_zero
from sigref.formats.registry import FLOAT64

INITIAL_BITS = 128
MAX_BITS = 4096  # excluding the guard bits for a tiny input
MAX_EXPONENT = 6000  # a magnitude beyond 2^±this is clamped to it
OVERFLOW = Fraction(2) ** 1100  # represents any finite number above the maximum of every format
UNDERFLOW = Fraction(2) ** -1200  # below the smallest subnormal number of every format
ACCURACY_BITS = 110  # the relative accuracy of a value, and of the estimates of a limit


class RoundingStatus(IntEnum):
    """Whether the correctly rounded value at an input is known."""

    DECIDED = 0
    AMBIGUOUS = 1  # the value is a tie or a float, or too close to one for the last precision to separate them
    UNKNOWN = 2  # no value could be computed, so the input is not checked


class Value(NamedTuple):
    """The value of a formula at one input."""

    number: Exact  # so close to the exact value that no float, and no tie between floats, lies between the two
    status: RoundingStatus = RoundingStatus.DECIDED


NOT_A_NUMBER = Value(math.nan)
UNKNOWN = Value(math.nan, RoundingStatus.UNKNOWN)
BoundaryFinder = Callable[[Fraction, Fraction], Fraction | None]  # returns a rounding boundary in [low, high], if any


def iterate_precisions(
    arguments: Sequence[Enclosure], initial_bits: int = INITIAL_BITS, max_bits: int = MAX_BITS
) -> Iterator[Evaluation]:
    """Yield evaluations at `arguments`, doubling the precision from `initial_bits` to `max_bits` plus guard bits."""
    x = arguments[0].exact_part
    guard_bits = 2 * max(x.denominator.bit_length() - x.numerator.bit_length(), 0)  # to resolve x³ relative to x
    bits = initial_bits
    while bits < max_bits + guard_bits:
        yield Evaluation(arguments, bits)
        bits = max(2 * bits, INITIAL_BITS + guard_bits)
    yield Evaluation(arguments, max_bits + guard_bits, is_last=True)


def _iterate_bounds(formula: Formula, evaluations: Iterator[Evaluation]) -> Iterator[tuple[Fraction, Fraction]]:
    """Yield a lower and an upper bound on `formula`, clamped to ±`OVERFLOW`, for each evaluation that succeeds."""
    for evaluation in evaluations:
        with suppress(UndecidedSignError):
            exact_part, residual, _ = evaluation.apply_log_scale(evaluation(formula))
            endpoints = (exact_part + intervals.to_fraction(endpoint, MAX_EXPONENT) for endpoint in residual)
            low, high = (min(max(endpoint, -OVERFLOW), OVERFLOW) for endpoint in endpoints)
            yield low, high


def find_float_boundary(low: Fraction, high: Fraction) -> Fraction | None:
    """Return a float64, or a tie between two, in [`low`, `high`]; or None. These include every narrower format's."""
    if low <= 0 <= high:
        return Fraction(0)
    half_ulp = Fraction(2) ** (FLOAT64.compute_ulp_exponent(min(abs(low), abs(high))) - 1)
    boundary = math.ceil(low / half_ulp) * half_ulp
    return boundary if boundary <= high else None


def _is_narrow(low: Fraction, high: Fraction) -> bool:
    """Return True if [`low`, `high`] is narrow enough to measure the error of a float64."""
    return high - low <= max(abs(low) / 2**ACCURACY_BITS, UNDERFLOW)


def evaluate_formula(
    formula: Formula, arguments: Sequence[Exact], find_boundary: BoundaryFinder = find_float_boundary
) -> Value:
    """Return the value of `formula` at `arguments`, separated from every boundary that `find_boundary` reports.

    Only the first argument may be infinite, which gives the limit. The sign of a zero selects the side from which
    a pole is approached. The value is NaN outside the domain.
    """
    x = arguments[0]
    other_arguments = tuple(Fraction(argument) for argument in arguments[1:])
    if x in (math.inf, -math.inf):
        return estimate_limit(formula, x, 1 if x < 0 else -1, other_arguments)
    low = -OVERFLOW
    high = OVERFLOW
    try:
        evaluations = iterate_precisions([Enclosure(Fraction(argument)) for argument in arguments])
        for low, high in _iterate_bounds(formula, evaluations):
            if low == high or (_is_narrow(low, high) and find_boundary(low, high) is None):
                return Value((low + high) / 2)
    except DomainError:
        return NOT_A_NUMBER
    except SingularityError:
        return _evaluate_singularity(formula, x, other_arguments)
    boundary = find_boundary(low, high) if _is_narrow(low, high) else None
    return UNKNOWN if boundary is None else Value(boundary, RoundingStatus.AMBIGUOUS)


def _evaluate_singularity(formula: Formula, x: Exact, other_arguments: tuple[Fraction, ...]) -> Value:
    """Return the limit at `x`, if both sides agree, only one is in the domain, or `x` is a signed zero."""
    below, above = (estimate_limit(formula, Fraction(x), side, other_arguments) for side in (-1, 1))
    if below.number != above.number and (merged := _merge_estimates(below.number, above.number)) is not None:
        return Value(merged)
    if below is NOT_A_NUMBER:
        return above
    if above is NOT_A_NUMBER:
        return below
    if x and below != above:
        return UNKNOWN
    return below if is_negative_zero(x) else above


@lru_cache(maxsize=4096)
def estimate_limit(formula: Formula, x: Exact, side: int, other_arguments: tuple[Fraction, ...] = ()) -> Value:
    """Estimate the limit of `formula` as its input approaches `x` from above (`side` 1) or from below (−1).

    The estimate is the value on which two inputs agree, both far closer to `x` than any float. Distances of
    e^−(2^1200) are tried first, since a logarithm converges no sooner. The fallback is distances that are fractions.
    """
    sign = Fraction(side)
    is_infinite = x in (math.inf, -math.inf)
    exponent_sign = 1 if is_infinite else -1
    symbolic_offsets = [Enclosure(sign, log_scale=Fraction(exponent_sign << bits)) for bits in (1200, 2400)]
    rational_offsets = [Enclosure(sign * Fraction(2) ** (exponent_sign * bits)) for bits in (1250, 2000)]
    for offsets, max_bits in ((symbolic_offsets, 512), (rational_offsets, 8192)):
        evaluation = Evaluation((), INITIAL_BITS)
        inputs = [-offset if is_infinite else evaluation.add(Enclosure(Fraction(x)), offset) for offset in offsets]
        try:
            near, nearer = (
                _evaluate_near_limit(formula, [argument, *map(Enclosure, other_arguments)], max_bits)
                for argument in inputs
            )
        except DomainError:
            return NOT_A_NUMBER
        if (merged := _merge_estimates(near, nearer)) is not None:
            return Value(merged)
    return UNKNOWN


def _merge_estimates(first: Exact | None, second: Exact | None) -> Exact | None:
    """Return the simpler of two estimates of a limit if they agree to within their rounding, and otherwise None."""
    if first == second:
        return second
    if not (isinstance(first, Fraction) and isinstance(second, Fraction)):
        return None
    is_close = abs(first - second) <= abs(second) / 2 ** (ACCURACY_BITS - 6)
    return min(first, second, key=lambda estimate: estimate.denominator) if is_close else None


def _evaluate_near_limit(formula: Formula, arguments: list[Enclosure], max_bits: int) -> Exact | None:
    """Return `formula` at `arguments`, snapped to ±inf, ±0 or a simple fraction; None if `max_bits` is too few."""
    with suppress(SingularityError):
        for low, high in _iterate_bounds(formula, iterate_precisions(arguments, 256, max_bits)):
            if low == OVERFLOW or high == -OVERFLOW:
                return math.inf if low > 0 else -math.inf
            if max(-low, high) < UNDERFLOW:
                return -0.0 if high <= 0 and low < 0 else Fraction(0)
            if _is_narrow(low, high):
                simple_fraction = high.limit_denominator(1 << 64)
                if abs(simple_fraction - high) < UNDERFLOW:
                    return simple_fraction
                quantum = Fraction(2) ** (floor_log2(high) - ACCURACY_BITS + 4)
                return round(high / quantum) * quantum
    return None


def evaluate_approximately(formula: Formula, arguments: Sequence[Exact]) -> Exact:
    """Return `formula` at `arguments` to about twice the precision of float64, without deciding its rounding."""
    return evaluate_formula(formula, arguments, lambda low, high: None).number


def evaluate_constant(term: Formula | float) -> Exact:
    """Return the value of `term`, which has no free variable: exact if it is rational, and otherwise approximate."""
    if isinstance(term, float):
        return term
    return term.number if term.is_number else evaluate_approximately(term, (Fraction(1),))

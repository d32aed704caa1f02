"""Fits polynomials to the residual of a formula, and verifies each against mpmath at inputs that are not nodes."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise

from mpmath import libmp
from mpmath.libmp.libmpf import to_fixed
from mpmath.libmp.libmpi import mpi_div

from sigref.expressions import intervals
from sigref.expressions.enclosures import UndecidedSignError
from sigref.expressions.intervals import Interval, RawFloat
from sigref.formats.literals import floor_log2
from sigref.oracle.tables.chebyshev import Series, compute_nodes
from sigref.oracle.tables.pieces import MIN_U, NO_EXACT_PART, Piece, select_scale
from sigref.oracle.tables.sample_points import Sample
from sigref.oracle.tables.trivial_pieces import SampledInterval

FIXED_POINT_BITS = 140  # of the largest value in a fit
MIN_RESIDUAL_BITS = 32  # the accuracy of even a tiny residual, so that its derivative is accurate to 2^−24
MIN_NODE_U = Fraction(1, 1024)  # a lower bound on the nodes of a power series
MAX_EXPONENT = 1 << 20  # of a value to fit. mpmath's exponents are integers that may overflow a float
MARGIN_BITS = 4  # that a fit reserves for truncating its series and rounding the coefficients


class PolynomialFitter:
    """Fits the residual over `interval`. `take_sample(x, bits)` evaluates the formula."""

    def __init__(self, interval: SampledInterval, take_sample: Callable[..., Sample]) -> None:
        self._interval = interval
        self._config = interval.config
        self._exact_part = interval.exact_part
        samples = interval.samples
        self._residual_exponents = [_get_exponent(sample.compute_residual(self._exact_part)) for sample in samples]
        bits = min(sample.bits for sample in samples)
        self._take_sample: Callable[[Fraction], Sample] = lambda x: take_sample(x, bits)
        self._take_test_sample = lru_cache(maxsize=2)(self._take_sample)  # adjacent pieces share an endpoint
        self._min_term_exponent = min(map(interval.compute_min_term_exponent, (samples[0].x, samples[-1].x))) - 1

    def _compute_rel_tolerance(self, exponent: float) -> float:
        """Return the relative error that is allowed for a residual below 2^`exponent`."""
        accuracy_bits = self._config.accuracy_bits
        exact_bits = 0 if self._exact_part == NO_EXACT_PART else max(self._min_term_exponent - exponent, 0)
        return 2.0 ** -max(accuracy_bits - exact_bits, min(MIN_RESIDUAL_BITS, accuracy_bits))

    def fit_series(self, start: Fraction, end: Fraction) -> Series | None:
        """Return a Chebyshev series of the residual from `start` to `end`, within one binade; None if inaccurate."""
        config = self._config
        min_exponent = min(self._residual_exponents)
        max_exponent = max(self._residual_exponents)
        if not max_exponent - min_exponent <= config.max_exponent_span:  # the difference may be NaN
            return None
        abs_error_exponent = min_exponent + math.log2(self._compute_rel_tolerance(min_exponent)) - 24
        node_count = config.node_count if max_exponent > min_exponent else config.reduced_node_count
        residuals = [
            self._take_sample(x).compute_residual(self._exact_part, FIXED_POINT_BITS, abs_error_exponent)
            for x in compute_nodes(node_count, start, end)
        ]
        series = _interpolate_intervals(residuals)
        return series if series and self.is_accurate_at_maximum(series) else None

    def is_accurate_at_maximum(self, series: Series) -> bool:
        """Return True if the error of `series` is within the tolerance for its largest value."""
        max_magnitude = int(sum(abs(series.coefficients)))
        rel_tolerance = self._compute_rel_tolerance(max_magnitude.bit_length() + series.exponent)
        return series.error << MARGIN_BITS < max_magnitude * rel_tolerance

    def truncate_to_piece(self, series: Series) -> Piece | None:
        """Return a piece with the leading coefficients of `series`, or None if they are not accurate enough."""
        truncated = series.truncate_to(self._config.coefficient_count)
        return self._round_to_piece(truncated, truncated.min_magnitude, order=0, from_zero=False)

    def assign_interval(self, piece: Piece, start: Fraction, end: Fraction) -> bool:
        """Map `piece` to the inputs from `start` to `end`, and return True if it meets its error bound at both.

        A truncated series has its largest error at the endpoints.
        """
        piece.radius = (end - start) / 2
        piece.u_offset = float(start / piece.radius) + 1
        try:
            return self._meets_error_bound(piece, start, -1) and self._meets_error_bound(piece, end, 1)
        except UndecidedSignError:  # `end` is the first input of the next piece, and may be a singularity
            return False

    def fit_power_series(self, radius: Fraction, *, is_inverse: bool) -> Piece | None:
        """Return a piece in u = x / `radius`, or in u = `radius` / x if `is_inverse`; None if none is accurate.

        Its residual is u^order times a polynomial with no root, so it can cover any number of binades.
        """

        def compute_x(u: Fraction) -> Fraction:
            return radius / u if is_inverse else radius * u

        def compute_residual(u: Fraction, bits: int) -> Interval:
            return self._take_sample(compute_x(u)).compute_residual(self._exact_part, bits)

        farthest_x = self._interval.samples[-1 if is_inverse else 0].x
        binade_count = abs(floor_log2(farthest_x) - floor_log2(radius))
        min_u = Fraction(1, 1 << (binade_count + 1 if is_inverse else binade_count))  # a lower bound for every input
        if min_u < MIN_U:
            return None
        order = _estimate_order([compute_residual(min(min_u, MIN_NODE_U) * k, 40) for k in (1, 2, 4)])
        if order is None or (coefficient_count := self._config.coefficient_count - order) < 2:
            return None
        nodes = compute_nodes(coefficient_count + 2, Fraction(0), Fraction(1))
        bits = self._config.accuracy_bits + 24
        quotients = [mpi_div(compute_residual(u, bits), intervals.enclose_rational(u**order, 200), 200) for u in nodes]
        if not (series := _interpolate_intervals(quotients)):
            return None
        truncated = series.truncate_to(coefficient_count)
        if not (piece := self._round_to_piece(truncated, series.min_magnitude, order=order, from_zero=True)):
            return None
        piece.radius = radius
        piece.is_inverse = is_inverse
        test_points = [u for u in (Fraction(1), Fraction(1, 2), Fraction(1, 1 << 12), min_u) if u >= min_u]
        return piece if all(self._meets_error_bound(piece, compute_x(u), u) for u in test_points) else None

    def _round_to_piece(self, series: Series, min_magnitude: int, *, order: int, from_zero: bool) -> Piece | None:
        """Return u^`order` · `series` with float coefficients; None if it is inaccurate relative to `min_magnitude`."""
        config = self._config
        exponent = abs(int(series.coefficients[0])).bit_length() + series.exponent + 1
        tolerance = min_magnitude * self._compute_rel_tolerance(exponent)
        if series.error >= tolerance:
            return None
        coefficients = [0] * order + series.to_monomial_basis(from_zero=from_zero).tolist()
        # In Horner's rule, coefficient k is rounded once when it is stored, and then in k + 1 fused steps, for |u| ≤ 1.
        rounding_error = sum(
            (k + 2) * abs(coefficient) * (2.0**-100 if k < config.double_double_count else 2.0**-52)
            for k, coefficient in enumerate(coefficients)
        )
        total_error = series.error + rounding_error
        exponents = [*self._interval.exact_part_exponents, exponent]
        if from_zero:
            exponents += self._residual_exponents
        if total_error >= tolerance or not (scale := select_scale(config, min(exponents), max(exponents))):
            return None
        shift = series.exponent + int(math.log2(scale))
        low_parts = (value - int(float(value)) for value in coefficients[: config.double_double_count])
        return Piece(
            exact_part=self._exact_part,
            coefficients=tuple(math.ldexp(coefficient, shift) for coefficient in coefficients),
            coefficients_lo=tuple(math.ldexp(low_part, shift) for low_part in low_parts),
            rel_error_bound=total_error / min_magnitude,
            scale=scale,
        )

    def _meets_error_bound(self, piece: Piece, x: Fraction, u: Fraction | int) -> bool:
        """Return True if `piece` at `u` is within its error bound of the residual at `x`.

        `u` is ±1 or a power of two, so the stored polynomial is evaluated without rounding.
        """
        bits = 8 - int(math.log2(piece.rel_error_bound))
        residual = self._take_test_sample(x).compute_residual(self._exact_part, bits)
        if not intervals.get_sign(residual) or not -1500 <= _get_exponent(residual) < 1000 - math.log2(piece.scale):
            return False
        expected = libmp.mpf_shift(residual[0], int(math.log2(piece.scale)))
        high = libmp.to_float(expected)
        low = libmp.to_float(libmp.mpf_sub(expected, libmp.from_float(high)))
        u_exponent = int(math.log2(abs(u.numerator)) - math.log2(u.denominator))
        u_sign = 1 if u > 0 else -1
        terms = (
            math.ldexp(coefficient * u_sign**k, k * u_exponent)
            for coefficients in (piece.coefficients, piece.coefficients_lo)
            for k, coefficient in enumerate(coefficients)
        )
        return bool(abs(math.fsum([*terms, -high, -low])) <= piece.rel_error_bound * abs(high))


def _interpolate_intervals(values: list[Interval]) -> Series | None:
    """Return the series through `values` at the Chebyshev nodes, or None if their maximum is zero or out of range."""
    if not math.isfinite(max_exponent := max(map(_get_exponent, values))):
        return None
    shift = FIXED_POINT_BITS - int(max_exponent)
    endpoints = [[_to_fixed_point(endpoint, shift) for endpoint in value] for value in values]
    value_error = max(high - low for low, high in endpoints) + 1
    return Series.from_node_values([low for low, _ in endpoints], value_error, -shift)


def _get_exponent(interval: Interval) -> float:
    """Return `intervals.get_max_exponent` of `interval`, or ±inf if that is beyond ±`MAX_EXPONENT`."""
    exponent = intervals.get_max_exponent(interval)
    if abs(exponent) <= MAX_EXPONENT:
        return exponent
    return math.inf if exponent > 0 else -math.inf


def _to_fixed_point(value: RawFloat, shift: int) -> int:
    """Return `value` · 2^`shift`, within 1. gmpy2 refuses the shift count for a value with a huge negative exponent."""
    return int(to_fixed(value, shift)) if intervals.get_exponent_bound(value) > -shift else 0


def _estimate_order(residuals: list[Interval]) -> int | None:
    """Return the leading power of u in a residual, from its values `residuals` at u, 2u and 4u; None if it has none."""
    if {intervals.get_sign(residual) for residual in residuals} not in ({1}, {-1}):
        return None
    ratios = [libmp.mpf_div(outer[0], inner[0], 53) for inner, outer in pairwise(residuals)]
    if any(abs(intervals.get_exponent_bound(ratio)) >= 64 for ratio in ratios):
        return None
    inner_estimate, outer_estimate = (math.log2(libmp.to_float(ratio)) for ratio in ratios)
    order = round(inner_estimate)
    is_converging = abs(inner_estimate - order) < max(0.75 * abs(outer_estimate - order), 2.0**-30)  # false for log
    return order if order >= 0 and is_converging else None

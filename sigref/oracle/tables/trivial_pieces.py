"""Pieces that need no fit: the residual is zero or negligible, or the value overflows every format."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from sigref.expressions import intervals
from sigref.expressions.evaluation import RoundingStatus
from sigref.loops.records import SCALES
from sigref.oracle.tables.pieces import MIN_U, NO_EXACT_PART, ExactPart, Piece, TableConfig, select_scale
from sigref.oracle.tables.sample_points import Sample, estimate_exponent

SIGN_ONLY_ERROR_BOUND = 1 - 2.0**-20  # a relative error bound that guarantees only the sign of the residual
MAX_STICKY_BINADES = 100  # a sticky residual lies at most this far below the threshold of negligibility
MAX_EXPONENT_OFFSET = 1000


@dataclass
class SampledInterval:
    """An interval of inputs of one sign on which a formula is smooth. `samples` run outward from end to end."""

    config: TableConfig
    exact_part: ExactPart
    samples: list[Sample]

    def compute_min_term_exponent(self, x: Fraction) -> float:
        """Return the smallest exponent among the exact part at `x` and its nonzero terms, or inf if all are zero.

        The smallest term is what remains when two exact parts cancel.
        """
        terms = self.exact_part.compute_terms(x)
        return min((estimate_exponent(term) for term in (terms[0] + terms[1], *terms) if term), default=math.inf)

    @cached_property
    def exact_part_exponents(self) -> list[float]:
        """The exponents of the exact part and its terms at both endpoints, which a piece's scale must accommodate."""
        exponents = []
        for x in (self.samples[0].x, self.samples[-1].x):
            exponents += [self.compute_min_term_exponent(x), estimate_exponent(self.exact_part(x))]
        return [exponent for exponent in exponents if math.isfinite(exponent)]


def find_trivial_piece(interval: SampledInterval, extra_samples: Iterable[Sample]) -> Piece | None:
    """Return a piece for `interval` that needs no fit, or None.

    `extra_samples` is consumed only if the interval's own samples give a piece, and must confirm that piece.
    """
    if not (piece := _make_trivial_piece(interval, interval.samples)):
        return None
    all_samples = [interval.samples[0], *extra_samples, *interval.samples[1:]]
    return piece if piece == _make_trivial_piece(interval, all_samples) else None


def _make_trivial_piece(interval: SampledInterval, samples: list[Sample]) -> Piece | None:
    """Return the trivial piece that is consistent with `samples`, or None."""
    config = interval.config
    has_exact_part = interval.exact_part != NO_EXACT_PART
    residuals = [sample.compute_residual(interval.exact_part) for sample in samples]
    signs = {intervals.get_sign(residual) for residual in residuals}
    if signs == {0}:
        return _make_exact_piece(interval, RoundingStatus.DECIDED)
    common_sign = next(iter(signs)) if signs in ({1}, {-1}) else None
    min_exponent = min(intervals.get_exponent_bound(endpoint) for residual in residuals for endpoint in residual)
    if not has_exact_part and common_sign and min_exponent > config.overflow_exponent:
        scale = select_scale(config, config.overflow_exponent, config.overflow_exponent) or 1.0
        return Piece(constant=math.ldexp(scale * common_sign, config.overflow_exponent), scale=scale)
    exponents = list(map(intervals.get_max_exponent, residuals))
    if has_exact_part:
        thresholds = [interval.compute_min_term_exponent(sample.x) - config.negligible_bits for sample in samples]
    else:
        thresholds = [config.underflow_exponent] * len(samples)
    if any(exponent > threshold for exponent, threshold in zip(exponents, thresholds, strict=True)):
        return None
    if None in signs:  # an ambiguous piece covers as few inputs as is cheap
        is_within_binade = abs(samples[-1].x) <= 2 * abs(samples[0].x)
        return _make_exact_piece(interval, RoundingStatus.AMBIGUOUS) if signs == {None} or is_within_binade else None
    return _make_sticky_piece(interval, samples, exponents, thresholds, common_sign) if common_sign else None


def _make_exact_piece(interval: SampledInterval, status: RoundingStatus) -> Piece | None:
    """Return a piece that has only the exact part of `interval`, or None if no scale accommodates it."""
    exponents = interval.exact_part_exponents or [interval.config.underflow_exponent]
    scale = select_scale(interval.config, min(exponents), max(exponents))
    return Piece(exact_part=interval.exact_part, scale=scale, status=status) if scale else None


def _make_sticky_piece(
    interval: SampledInterval, samples: list[Sample], exponents: list[float], thresholds: list[float], sign: int
) -> Piece | None:
    """Return a piece whose residual is a constant, or a multiple of x, that has `sign` and bounds the true residual.

    At each of `samples`, `exponents` has the exponent of the true residual, and `thresholds` the largest negligible
    one. The bound comes from the two endpoints, so a residual that peaks between them gives None.
    """
    for degree in (0, 1):
        x_exponents = [degree * math.frexp(float(sample.x))[1] for sample in samples]
        # The following are exponents of the coefficient of x^degree.
        bounds = [exponent - x_exponent + degree for exponent, x_exponent in zip(exponents, x_exponents, strict=True)]
        limit = min(threshold - x_exponent for threshold, x_exponent in zip(thresholds, x_exponents, strict=True)) + 2
        bound = max(bounds[0], bounds[-1]) + 1
        if not (max(bounds) <= bound <= limit and 2.0 ** (x_exponents[0] - x_exponents[-1]) >= MIN_U):
            continue
        stored_exponent = int(max(bound, limit - MAX_STICKY_BINADES))
        extremes = [stored_exponent + x_exponents[0], stored_exponent + x_exponents[-1], *interval.exact_part_exponents]
        if not (scale := select_scale(interval.config, min(extremes), max(extremes))):
            return None
        coefficient = math.ldexp(sign * scale, stored_exponent + x_exponents[-1])
        is_underflow = interval.exact_part == NO_EXACT_PART and scale == SCALES.up
        return Piece(
            exact_part=interval.exact_part,
            coefficients=(0.0, coefficient) if degree else (coefficient,),
            rel_error_bound=SIGN_ONLY_ERROR_BOUND,
            scale=scale,
            radius=Fraction(2) ** x_exponents[-1] * (1 if samples[0].x > 0 else -1) if degree else Fraction(0),
            exponent_offset=int(min(stored_exponent - bound, MAX_EXPONENT_OFFSET)) if is_underflow else 0,
        )
    return None

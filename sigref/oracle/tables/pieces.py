"""Table configurations, and the pieces of a table before they are stored. See `records.make_piece_dtype`."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from sigref.expressions.evaluation import RoundingStatus
from sigref.formats.registry import FLOAT32, FLOAT64, FloatFormat
from sigref.loops import records
from sigref.loops.records import SCALES


@dataclass(frozen=True, kw_only=True)
class TableConfig:
    """The accuracy and the range of a table, and the parameters for fitting it."""

    input_format: FloatFormat
    coefficient_count: int
    double_double_count: int  # the leading coefficients that are stored in double-double
    accuracy_bits: int  # of the value
    negligible_bits: int  # a residual this far below its exact part keeps only its sign
    underflow_exponent: int  # so does a value below 2^this
    overflow_exponent: int  # a value above 2^this overflows in every format that the table serves
    node_count: int  # of one fit, which is then bisected into pieces
    max_exponent_span: int  # the maximum change in the exponent of the residual over one fit
    max_evaluations: int  # of the formula

    @property
    def reduced_node_count(self) -> int:
        """The node count for a residual within one binade. A fit of log over a binade gains 5 bits per 2 nodes."""
        return 2 * (self.accuracy_bits // 5 + 3)

    @property
    def piece_dtype(self) -> np.dtype[Any]:
        """The record dtype of a stored piece."""
        return records.make_piece_dtype(self.coefficient_count, max(self.double_double_count, 1))


# A value within its error bound of a tie is left to mpmath: one in 2^21 for float32, and one in 2^15 for float64.
NARROW = TableConfig(  # serves every narrower format too
    input_format=FLOAT32,
    coefficient_count=records.NARROW_COEFFICIENT_COUNT,
    double_double_count=0,
    accuracy_bits=46,
    negligible_bits=70,
    underflow_exponent=-200,
    overflow_exponent=140,
    node_count=28,
    max_exponent_span=14,
    max_evaluations=40_000,
)
WIDE = TableConfig(
    input_format=FLOAT64,
    coefficient_count=records.WIDE_COEFFICIENT_COUNT,
    double_double_count=records.DOUBLE_DOUBLE_COUNT,
    accuracy_bits=69,
    negligible_bits=100,
    underflow_exponent=-1200,
    overflow_exponent=1100,
    node_count=44,
    max_exponent_span=26,
    max_evaluations=300_000,
)
# For a function's terms, which only enter a tolerance.
APPROXIMATE_NARROW = replace(NARROW, accuracy_bits=27, negligible_bits=30, node_count=20)
APPROXIMATE_WIDE = replace(
    WIDE,
    coefficient_count=records.NARROW_COEFFICIENT_COUNT,
    double_double_count=0,
    accuracy_bits=27,
    negligible_bits=30,
    underflow_exponent=-1100,
    node_count=32,
    max_exponent_span=48,
)


class ExactPart(NamedTuple):
    """The part of a value that is computed exactly: slope · x + intercept.

    With `times_x` it is that times x, since squares of floats often lie on ties.
    """

    slope: Fraction = Fraction(0)
    intercept: Fraction = Fraction(0)
    times_x: bool = False

    def __call__(self, x: Fraction) -> Fraction:
        """Return the value at `x`."""
        value = self.slope * x + self.intercept if self.slope else self.intercept
        return value * x if self.times_x else value

    def compute_terms(self, x: Fraction) -> tuple[Fraction, Fraction]:
        """Return the two summands of the value at `x`."""
        return (self.slope * x * x, self.intercept * x) if self.times_x else (self.slope * x, self.intercept)

    @property
    def divisor(self) -> int:
        """The odd part of the common denominator of `slope` and `intercept`."""
        denominator = math.lcm(self.slope.denominator, self.intercept.denominator)
        return denominator // (denominator & -denominator)

    @property
    def is_representable(self) -> bool:
        """Whether it is nonzero, and `divisor` and the coefficients times `divisor` are float64s within 2^±100."""
        values = [factor * self.divisor for factor in (self.slope, self.intercept, Fraction(1)) if factor]
        return len(values) > 1 and all(2.0**-100 < abs(value) < 2.0**100 and float(value) == value for value in values)


NO_EXACT_PART = ExactPart()
MIN_U = 2.0**-960  # so that neither u nor its rounding error is subnormal


@dataclass(kw_only=True)
class Piece:
    """An approximation over a range of inputs: `exact_part` plus a residual that is a polynomial in u."""

    exact_part: ExactPart = NO_EXACT_PART
    coefficients: tuple[float, ...] = ()  # already multiplied by `scale`, as are the low parts
    coefficients_lo: tuple[float, ...] = ()
    rel_error_bound: float = 0.0  # of the residual
    scale: float = 1.0
    radius: Fraction = Fraction(0)  # a signed power of two, with u = (x − midpoint) / radius; if 0, then u = 0
    u_offset: float = 0.0  # midpoint / radius
    is_inverse: bool = False  # then u = radius / x
    constant: float | None = None  # replaces `exact_part`; already multiplied by `scale`
    status: RoundingStatus = RoundingStatus.DECIDED
    exponent_offset: int = 0  # the value is smaller than stored by this many binades

    def to_record(self, config: TableConfig) -> tuple[Any, ...]:
        """Return the fields of `config.piece_dtype`, in order."""
        prescale = 0.0
        u_scale = 0.0
        if self.radius:  # 1 / radius may not be a float64, so it is stored as two factors
            exponent = self.radius.denominator.bit_length() - self.radius.numerator.bit_length()
            prescale = 2.0 ** (exponent // 2)
            remaining_exponent = exponent - exponent // 2
            u_scale = 2.0 ** (-remaining_exponent if self.is_inverse else remaining_exponent)
            if self.radius < 0:
                u_scale = -u_scale
        divisor = self.exact_part.divisor
        slope, intercept = (float(value * divisor) * self.scale if value else 0.0 for value in self.exact_part[:2])
        return (
            prescale,
            u_scale,
            float(self.is_inverse),
            self.u_offset,
            slope,
            intercept if self.constant is None else self.constant,
            float(divisor),
            float(self.exact_part.times_x),
            self.rel_error_bound,
            self.scale,
            float(self.status),
            self.exponent_offset,
            _pad_with_zeros(self.coefficients, config.coefficient_count),
            _pad_with_zeros(self.coefficients_lo, max(config.double_double_count, 1)),
        )


NAN_PIECE = Piece(constant=math.nan)
UNTABULATED_PIECE = Piece(rel_error_bound=math.inf)  # defers its inputs to mpmath


def _pad_with_zeros(values: tuple[float, ...], length: int) -> tuple[float, ...]:
    return (values + (0.0,) * length)[:length]


def select_scale(config: TableConfig, min_exponent: float, max_exponent: float) -> float | None:
    """Return a scale at which double-doubles hold magnitudes from 2^`min_exponent` to 2^`max_exponent`, or None."""
    for scale in (1.0, SCALES.up, SCALES.down) if config.input_format is FLOAT64 else (1.0,):
        shift = math.log2(scale)
        if min_exponent + shift > -800 and max_exponent + shift < 950:
            return scale
    return None

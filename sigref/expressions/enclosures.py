"""Evaluates a formula on enclosures: sets of numbers that are guaranteed to contain its exact value.

An enclosure is (exact_part + residual) · e^log_scale. `exact_part` and `log_scale` are rationals, and `residual` is
an interval. Keeping them separate decides on which side of 1, or of x, a value lies, however small the difference:
σ(1e30) has the exact part 1 and a negative residual, and in ln(1 + e^x) the log scale becomes the exact part x.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

from mpmath import libmp
from mpmath.libmp.libmpi import mpi_add, mpi_div, mpi_mul, mpi_neg, mpi_pi, mpi_pow_int, mpi_sqrt, mpi_sub

from sigref.expressions import intervals
from sigref.expressions.graph import Formula, Op
from sigref.expressions.intervals import ZERO_INTERVAL, Interval

Rational = Fraction | int  # an integer is kept as an int where possible, which is many times faster
MAX_EXACT_PART_BITS = 1 << 15
MIN_LOG_SCALE = 64  # exp evaluates an argument of smaller magnitude directly
ZERO_THRESHOLD_EXPONENT = -1000  # at the last precision, an interval below 2^this that contains zero counts as zero


class DomainError(ArithmeticError):
    """The input is outside the formula's domain."""


class SingularityError(ArithmeticError):
    """The formula divides by zero, or takes the logarithm of zero. It may still have a limit at this input."""


class UndecidedSignError(ArithmeticError):
    """An interval contains zero, but the next operation needs its sign."""


class Enclosure(NamedTuple):
    """The set (exact_part + residual) · e^log_scale. If `exact_part` is nonzero, |residual| < |exact_part| / 2."""

    exact_part: Rational
    residual: Interval = ZERO_INTERVAL
    log_scale: Rational = 0

    @staticmethod
    def from_endpoints(low: float, high: float) -> "Enclosure":
        """Return the enclosure of the interval [`low`, `high`]."""
        return Enclosure(0, (libmp.from_float(low), libmp.from_float(high)))

    def __neg__(self) -> "Enclosure":
        return Enclosure(-self.exact_part, mpi_neg(self.residual), self.log_scale)


_MINUS_ONE = Enclosure(-1)
_ONE = Enclosure(1)
_TWO = Enclosure(2)


class Evaluation:
    """Evaluates any number of formulas at the same `arguments`, with a precision of `bits` bits.

    `is_last` states that no higher precision will be tried. The arithmetic methods are named after their `Op`.
    """

    def __init__(self, arguments: Sequence[Enclosure], bits: int, *, is_last: bool = False) -> None:
        self.arguments = arguments
        self.bits = bits
        self._is_last = is_last
        self._cache: dict[Formula, Enclosure] = {}

    def __call__(self, formula: Formula) -> Enclosure:
        """Return an enclosure of `formula`, or raise `DomainError`, `SingularityError` or `UndecidedSignError`."""
        if (enclosure := self._cache.get(formula)) is None:
            if method := _METHODS_BY_OP.get(formula.op):
                enclosure = method(self, *map(self, formula.operands))
            else:
                enclosure = self._evaluate_special_form(formula)
            self._cache[formula] = enclosure
        return enclosure

    def _evaluate_special_form(self, formula: Formula) -> Enclosure:
        """Evaluate a node that is not simply a function of the values of all its operands."""
        match formula.op:
            case Op.NUMBER:
                return Enclosure(_simplify_rational(formula.number))
            case Op.ARGUMENT:
                return self.arguments[int(formula.number)]
            case Op.BRANCH:
                return self(formula.operands[2 + self.get_sign(self(formula.operands[0]))])
            case Op.POWER:
                return self.raise_to_power(self(formula.operands[0]), int(formula.number))
            case Op.PI:
                return Enclosure(0, mpi_pi(self.bits))
        raise DomainError

    def apply_log_scale(self, a: Enclosure) -> Enclosure:
        """Return an enclosure of `a` whose `log_scale` is zero."""
        if not a.log_scale:
            return a
        argument_bits = self.bits + max(_estimate_exponent(a.log_scale), 0)
        factor = intervals.exp(intervals.enclose_rational(a.log_scale, argument_bits), self.bits)
        return Enclosure(0, mpi_mul(self._sum_parts(a), factor, self.bits))

    def to_interval(self, a: Enclosure) -> Interval:
        """Return an interval that contains `a`."""
        return self._sum_parts(self.apply_log_scale(a))

    def get_sign(self, a: Enclosure) -> int:
        """Return the sign of `a` as −1, 0 or 1, or raise `UndecidedSignError`.

        If `is_last`, return 0 for an undecided residual whose magnitude is below 2^`ZERO_THRESHOLD_EXPONENT`.
        """
        if a.exact_part:
            return 1 if a.exact_part.numerator > 0 else -1
        if (sign := intervals.get_sign(a.residual)) is not None:
            return sign
        if self._is_last and intervals.get_max_exponent(a.residual) < ZERO_THRESHOLD_EXPONENT:
            return 0
        raise UndecidedSignError

    def _sum_parts(self, a: Enclosure) -> Interval:
        """Return an interval that contains the exact part plus the residual of `a`, ignoring its log scale."""
        if not a.exact_part:
            return a.residual
        exact_part = intervals.enclose_rational(a.exact_part, self.bits)
        return exact_part if a.residual == ZERO_INTERVAL else mpi_add(exact_part, a.residual, self.bits)

    def _make_enclosure(self, exact_part: Rational, residual: Interval, log_scale: Rational = 0) -> Enclosure:
        """Return a normalized enclosure: an `exact_part` that is not dominant, or too long, is added to `residual`."""
        if not exact_part:
            return Enclosure(0, residual, log_scale if residual != ZERO_INTERVAL else 0)
        numerator_bits = exact_part.numerator.bit_length()
        denominator_bits = exact_part.denominator.bit_length()
        if (
            intervals.get_max_exponent(residual) > numerator_bits - denominator_bits - 2
            or numerator_bits + denominator_bits > MAX_EXACT_PART_BITS
        ):
            return Enclosure(0, self._sum_parts(Enclosure(exact_part, residual)), log_scale)
        return Enclosure(exact_part, residual, log_scale)

    def _scale_interval(self, interval: Interval, factor: Rational) -> Interval:
        if interval == ZERO_INTERVAL or not factor:
            return ZERO_INTERVAL
        return interval if factor == 1 else mpi_mul(interval, intervals.enclose_rational(factor, self.bits), self.bits)

    def _add_intervals(self, a: Interval, b: Interval) -> Interval:
        if a == ZERO_INTERVAL:
            return b
        return a if b == ZERO_INTERVAL else mpi_add(a, b, self.bits)

    def add(self, a: Enclosure, b: Enclosure) -> Enclosure:
        """Return an enclosure of `a` + `b`. If both and their sum are nonzero, it has the larger log scale."""
        if a.log_scale is not b.log_scale and a.log_scale != b.log_scale:
            if a.log_scale < b.log_scale:
                a, b = b, a
            if not a.exact_part and a.residual == ZERO_INTERVAL:
                return b
            b = self.apply_log_scale(Enclosure(b.exact_part, b.residual, b.log_scale - a.log_scale))
        # Here and below, zeros are tested for because arithmetic on fractions is slow.
        exact_part = a.exact_part + b.exact_part if a.exact_part and b.exact_part else a.exact_part or b.exact_part
        return self._make_enclosure(exact_part, self._add_intervals(a.residual, b.residual), a.log_scale)

    def multiply(self, a: Enclosure, b: Enclosure) -> Enclosure:
        """Return an enclosure of `a` · `b`."""
        if a == _MINUS_ONE:
            return -b
        log_scale = a.log_scale + b.log_scale if a.log_scale and b.log_scale else a.log_scale or b.log_scale
        residual = ZERO_INTERVAL if a.residual == ZERO_INTERVAL else mpi_mul(a.residual, self._sum_parts(b), self.bits)
        residual = self._add_intervals(residual, self._scale_interval(b.residual, a.exact_part))
        exact_part = a.exact_part * b.exact_part if a.exact_part and b.exact_part else 0
        return self._make_enclosure(exact_part, residual, log_scale)

    def divide(self, a: Enclosure, b: Enclosure) -> Enclosure:
        """Return an enclosure of `a` / `b`. Raise `SingularityError` if `b` is zero."""
        if not self.get_sign(b):
            raise SingularityError
        log_scale = a.log_scale - b.log_scale if b.log_scale else a.log_scale
        if not (a.exact_part and b.exact_part):
            return self._make_enclosure(0, mpi_div(self._sum_parts(a), self._sum_parts(b), self.bits), log_scale)
        exact_part = a.exact_part if b.exact_part == 1 else Fraction(a.exact_part, b.exact_part)
        residual = self._add_intervals(a.residual, mpi_neg(self._scale_interval(b.residual, exact_part)))
        if residual != ZERO_INTERVAL:
            residual = mpi_div(residual, self._sum_parts(b), self.bits)
        return self._make_enclosure(exact_part, residual, log_scale)

    def raise_to_power(self, a: Enclosure, exponent: int) -> Enclosure:
        """Return an enclosure of `a` to the power of the positive integer `exponent`."""
        if not a.exact_part:
            return Enclosure(0, mpi_pow_int(a.residual, exponent, self.bits), a.log_scale and a.log_scale * exponent)
        if exponent == 1:
            return a
        half_power = self.raise_to_power(a, exponent // 2)
        square = self.multiply(half_power, half_power)
        return self.multiply(square, a) if exponent % 2 else square

    def minimum(self, a: Enclosure, b: Enclosure) -> Enclosure:
        """Return an enclosure of min(`a`, `b`), even if they overlap."""
        try:
            return a if self.get_sign(self.add(a, -b)) < 0 else b
        except UndecidedSignError:
            endpoint_pairs = zip(self.to_interval(a), self.to_interval(b), strict=True)
            low, high = (x if libmp.mpf_lt(x, y) else y for x, y in endpoint_pairs)
            return Enclosure(0, (low, high))

    def exp(self, a: Enclosure) -> Enclosure:
        """Return an enclosure of e^`a`. A large exact part of `a` becomes its log scale."""
        a = self.apply_log_scale(a)
        is_large = abs(a.exact_part.numerator) > MIN_LOG_SCALE * a.exact_part.denominator
        if is_large and intervals.get_max_exponent(a.residual) < -2:
            return self._make_enclosure(1, intervals.expm1(a.residual, self.bits), a.exact_part)
        argument = self._sum_parts(a)
        if intervals.get_max_exponent(argument) < -2:
            return self._make_enclosure(1, intervals.expm1(argument, self.bits))
        return Enclosure(0, intervals.exp(argument, self.bits))

    def log(self, a: Enclosure) -> Enclosure:
        """Return an enclosure of ln `a`. Raise `DomainError` if `a` is negative, and `SingularityError` if zero."""
        if (sign := self.get_sign(a)) <= 0:
            raise DomainError if sign else SingularityError
        if 2 * abs(a.exact_part.numerator - a.exact_part.denominator) < a.exact_part.denominator:
            distance_from_one = self._sum_parts(Enclosure(a.exact_part - 1, a.residual))
            return self._make_enclosure(a.log_scale, intervals.log1p(distance_from_one, self.bits))
        return self._make_enclosure(a.log_scale, intervals.log(self._sum_parts(a), self.bits))

    def sqrt(self, a: Enclosure) -> Enclosure:
        """Return an enclosure of √`a`. Raise `DomainError` if `a` is negative."""
        sign = self.get_sign(a)
        if sign < 0:
            raise DomainError
        if sign == 0:
            return Enclosure(0)
        root = mpi_sqrt(self._sum_parts(a), self.bits)
        log_scale = a.log_scale and Fraction(a.log_scale, 2)
        numerator = math.isqrt(a.exact_part.numerator)
        denominator = math.isqrt(a.exact_part.denominator)
        if not numerator or numerator**2 != a.exact_part.numerator or denominator**2 != a.exact_part.denominator:
            return Enclosure(0, root, log_scale)
        exact_root = Fraction(numerator, denominator)  # √(p² + r) = p + r / (√(p² + r) + p)
        residual = mpi_div(a.residual, self._sum_parts(Enclosure(exact_root, root)), self.bits)
        return self._make_enclosure(exact_root, residual, log_scale)

    def tanh(self, a: Enclosure) -> Enclosure:
        """Return an enclosure of tanh `a`, as 1 − 2 / (1 + e^(2a))."""
        return self.add(_ONE, -self.divide(_TWO, self.add(_ONE, self.exp(self.multiply(_TWO, a)))))

    def atan(self, a: Enclosure) -> Enclosure:
        """Return an enclosure of atan `a`."""
        return Enclosure(0, intervals.atan(self.to_interval(a), self.bits))

    def erf(self, a: Enclosure) -> Enclosure:
        """Return an enclosure of erf `a`. For |`a`| ≥ 1 it is computed as ±(1 − erfc |`a`|)."""
        argument = self.to_interval(a)
        if (sign := intervals.get_sign(argument)) and min(map(intervals.get_exponent_bound, argument)) > 0:
            tail = intervals.erfc(argument if sign > 0 else mpi_neg(argument), self.bits)
            return self._make_enclosure(sign, mpi_neg(tail) if sign > 0 else tail)
        return Enclosure(0, intervals.erf(argument, self.bits))

    def subtract_exact(self, a: Enclosure, subtrahend: Rational) -> Interval:
        """Return an interval that contains `a` − `subtrahend`. No precision is lost if that is `a.exact_part`."""
        a = self.apply_log_scale(a)
        if not subtrahend:
            return self._sum_parts(a)
        if subtrahend == a.exact_part:
            return a.residual
        offset = intervals.enclose_rational(subtrahend - a.exact_part, self.bits)
        difference: Interval = mpi_sub(a.residual, offset, self.bits)
        return difference


def _simplify_rational(value: Fraction) -> Rational:
    return value.numerator if value.denominator == 1 else value


def _estimate_exponent(value: Rational) -> int:
    """Return log2 |`value`| to within 1."""
    return value.numerator.bit_length() - value.denominator.bit_length()


_METHODS_BY_OP: dict[Op, Callable[..., Enclosure]] = {
    op: getattr(Evaluation, op.name.lower())
    for op in (Op.ADD, Op.MULTIPLY, Op.DIVIDE, Op.MINIMUM, Op.EXP, Op.LOG, Op.SQRT, Op.TANH, Op.ATAN, Op.ERF)
}

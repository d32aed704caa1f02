"""Monotonic elementary functions on intervals.

An interval is a pair of mpmath's raw numbers, which do not depend on mpmath's global precision.
mpmath's results are assumed to be within 1 ULP. Each endpoint is moved outward by 16 ULP.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from mpmath import libmp
from mpmath.libmp import finf, fninf, fone, fzero, mpf_add, mpf_mul, mpf_neg, mpf_shift, mpf_sub
from mpmath.libmp.libhyper import mpf_erf, mpf_erfc
from mpmath.libmp.libmpf import mpf_pos, to_fixed

# The tuple (sign bit, significand, exponent, bit length of the significand). Zero and ±inf have a significand of 0.
RawFloat = Any
Interval = tuple[RawFloat, RawFloat]

ZERO_INTERVAL: Interval = fzero, fzero
# e^x for x ≥ 2^this is only bounded below, by e^(2^(this − 1)). x⁴ is below 2^this for any float64.
MAX_ARGUMENT_EXPONENT = 4200
_GUARD_BITS = 20
# Beyond 2^this, the asymptotic series of erfc needs few terms. Without gmpy2, mpmath's erfc overflows from 2^512.
_ASYMPTOTIC_EXPONENT = 64


def enclose_rational(value: Fraction | int, bits: int) -> Interval:
    """Return an interval that contains `value`, with endpoints of at most `bits` significant bits.

    mpmath's addition ignores the rounding direction for some operands that are longer than the precision.
    """
    numerator = value.numerator
    denominator = value.denominator
    if denominator & (denominator - 1) == 0:
        exact = libmp.from_man_exp(numerator, 1 - denominator.bit_length())
        return (exact, exact) if exact[3] <= bits else (mpf_pos(exact, bits, "f"), mpf_pos(exact, bits, "c"))
    low = libmp.from_rational(numerator, denominator, bits, "f")
    return low, libmp.from_rational(numerator, denominator, bits, "c")


def get_exponent_bound(value: RawFloat) -> float:
    """Return the smallest integer k with |`value`| < 2^k: −inf for zero, and inf for an infinity."""
    if value[1]:
        exponent: int = value[2] + value[3]
        return exponent
    return -math.inf if value == fzero else math.inf


def get_max_exponent(interval: Interval) -> float:
    """Return the larger `get_exponent_bound` of the two endpoints of `interval`."""
    low, high = interval
    if low[1] and high[1]:  # the common case, inlined for speed
        exponent: int = max(low[2] + low[3], high[2] + high[3])
        return exponent
    return max(get_exponent_bound(low), get_exponent_bound(high))


def get_sign(interval: Interval) -> int | None:
    """Return −1, 0 or 1 if both endpoints of `interval` have that sign, and otherwise None."""
    sign = libmp.mpf_sign(interval[0])
    return int(sign) if sign == libmp.mpf_sign(interval[1]) else None


def compute_width(interval: Interval) -> RawFloat:
    """Return an upper bound on the width of `interval`."""
    return finf if get_max_exponent(interval) == math.inf else mpf_sub(interval[1], interval[0], 30, "c")


def to_fraction(value: RawFloat, max_exponent: int) -> Fraction:
    """Return `value` exactly, except that a nonzero magnitude beyond 2^±`max_exponent` is clamped to that."""
    is_negative, significand, exponent, _ = value
    if value != fzero and abs(get_exponent_bound(value)) > max_exponent:
        significand = 1
        exponent = max_exponent if get_exponent_bound(value) > 0 else -max_exponent
    significand = -int(significand) if is_negative else int(significand)
    return Fraction(significand << exponent) if exponent >= 0 else Fraction(significand, 1 << -exponent)


def _round_outward(value: RawFloat, bits: int, rounding: str) -> RawFloat:
    """Move `value` by 16 ULP at `bits` bits: down if `rounding` is "f" (floor), and up if it is "c" (ceiling)."""
    margin = (rounding == "f", 1, value[2] + value[3] - bits + 4, 1)
    return mpf_add(value, margin, bits, rounding) if value[1] else value


def _extend_to_intervals(function: Callable[[RawFloat, int], RawFloat]) -> Callable[[Interval, int], Interval]:
    """Return the interval extension of the increasing `function`. Both take a precision in bits."""

    def enclose_image(interval: Interval, bits: int) -> Interval:
        low = function(interval[0], bits)
        high = low if interval[0] == interval[1] else function(interval[1], bits)
        return _round_outward(low, bits, "f"), _round_outward(high, bits, "c")

    return enclose_image


def _compute_exp(x: RawFloat, bits: int) -> RawFloat:
    """Return e^`x` to `bits` bits. A large `x` is reduced modulo ln 2, since mpmath would use repeated squaring."""
    if not x[1] or get_exponent_bound(x) < 10:
        return libmp.mpf_exp(x, bits)
    fraction_bits = bits + x[2] + x[3] + _GUARD_BITS
    exponent, remainder = divmod(to_fixed(x, fraction_bits), libmp.libelefun.ln2_fixed(fraction_bits))
    reduced_argument = libmp.from_man_exp(remainder, -fraction_bits, bits + _GUARD_BITS)
    return mpf_shift(libmp.mpf_exp(reduced_argument, bits), int(exponent))


def _compute_log(x: RawFloat, bits: int) -> RawFloat:
    """Return ln `x` to `bits` bits.

    mpmath 1.3 and 1.4 return about 4x − 1 if `x` exceeds 1/4 by less than the working precision. Rounding an `x` in
    [1/4, 1/2) first excludes that case, and changes the result by less than 2^−10 ULP.
    """
    return libmp.mpf_log(mpf_pos(x, bits + 10, "n") if get_exponent_bound(x) == -1 else x, bits)


def _compute_erf(x: RawFloat, bits: int) -> RawFloat:
    """Return erf `x` to `bits` bits. mpmath converts the exponent of `x` to a float, which may overflow."""
    if x[1] and get_exponent_bound(x) > _ASYMPTOTIC_EXPONENT:
        x = (x[0], 1, _ASYMPTOTIC_EXPONENT, 1)
    return mpf_erf(x, bits)


def _widen_huge_endpoint(x: RawFloat, infinity: RawFloat) -> RawFloat:
    """Move an endpoint `x` beyond ±2^`MAX_ARGUMENT_EXPONENT` toward `infinity`, to a value where exp is cheap."""
    if get_exponent_bound(x) <= MAX_ARGUMENT_EXPONENT:
        return x
    return infinity if x[0] == infinity[0] else (x[0], 1, MAX_ARGUMENT_EXPONENT - 1, 1)


def exp(interval: Interval, bits: int) -> Interval:
    """Return an interval of `bits` bits that contains e^x for every x in `interval`."""
    return _enclose_exp((_widen_huge_endpoint(interval[0], fninf), _widen_huge_endpoint(interval[1], finf)), bits)


def _add_cancellation_bits(function: Callable[[RawFloat, int], RawFloat]) -> Callable[[RawFloat, int], RawFloat]:
    """Wrap a `function` that is x (1 + O(x)) and loses −log2 |x| bits to cancellation, so that it loses none."""

    def compute_accurately(x: RawFloat, bits: int) -> RawFloat:
        exponent = get_exponent_bound(x)
        return x if exponent < -bits else function(x, bits + _GUARD_BITS - int(min(exponent, 0)))

    return compute_accurately


def _compute_reflected_erfc(x: RawFloat, bits: int) -> RawFloat:
    """Return erfc(−`x`) to `bits` bits, for a negative `x`. Unlike erfc, this function is increasing."""
    if not x[1] or get_exponent_bound(x) < _ASYMPTOTIC_EXPONENT:
        # mpmath computes 1 − erf, and underestimates the cancellation by up to 0.2% of the precision, plus log2 |x|.
        return mpf_erfc(mpf_neg(x), bits + _GUARD_BITS + bits // 256)
    # The asymptotic series alternates, so its error is less than the first omitted term.
    square = mpf_mul(x, x)
    working_bits = bits + _GUARD_BITS
    series = fzero
    term = fone
    odd_factor = 1
    while get_exponent_bound(term) > -working_bits:
        series = mpf_add(series, term, working_bits)
        term = libmp.mpf_div(libmp.mpf_mul_int(term, -odd_factor, working_bits), mpf_shift(square, 1), working_bits)
        odd_factor += 2
    denominator = mpf_mul(mpf_neg(x), libmp.libelefun.mpf_sqrtpi(working_bits))
    return libmp.mpf_div(mpf_mul(_compute_exp(mpf_neg(square), working_bits), series), denominator, bits)


def erfc(interval: Interval, bits: int) -> Interval:
    """Return an interval of `bits` bits that contains erfc x for every x in the positive `interval`."""
    max_exponent = MAX_ARGUMENT_EXPONENT // 2
    low = (0, 1, max_exponent, 1) if get_exponent_bound(interval[0]) > max_exponent else interval[0]
    high = finf if get_exponent_bound(interval[1]) > max_exponent else interval[1]
    return _enclose_reflected_erfc((mpf_neg(high), mpf_neg(low)), bits)


_enclose_exp = _extend_to_intervals(_compute_exp)
_enclose_reflected_erfc = _extend_to_intervals(_compute_reflected_erfc)
expm1 = _extend_to_intervals(_add_cancellation_bits(lambda x, bits: mpf_sub(libmp.mpf_exp(x, bits), fone, bits)))
log1p = _extend_to_intervals(_add_cancellation_bits(lambda x, bits: _compute_log(mpf_add(fone, x, bits), bits)))
log = _extend_to_intervals(_compute_log)
atan = _extend_to_intervals(libmp.mpf_atan)
erf = _extend_to_intervals(_compute_erf)

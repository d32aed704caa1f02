"""Tests of the interval primitives against MPFR, near powers of two and at arguments longer than the precision."""

import os
import subprocess
import sys
from fractions import Fraction
from itertools import product
from pathlib import Path

import gmpy2
import mpmath
import numpy as np
import pytest
from mpmath import libmp

import sigref
from sigref.expressions import intervals
from sigref.expressions.enclosures import Enclosure, Evaluation

# The exponents of the powers of two, and the signs, in the domain on which each primitive is called.
DOMAINS = {
    "exp": ([-1074, -200, *range(-12, 14), 25], (1, -1)),
    "expm1": ([-1074, -200, -129, -128, -127, *range(-12, -1)], (1, -1)),
    "log": ([-20000, -1074, -200, *range(-12, 13), 200, 1023, 20000], (1,)),
    "log1p": ([-1074, -200, -129, -128, -127, *range(-12, 0)], (1, -1)),
    "atan": ([-1074, -200, -149, -148, *range(-12, 13), 148, 149, 1023], (1, -1)),
    "erf": ([-1074, -200, -129, -128, *range(-12, 8), 200], (1, -1)),
    "erfc": (range(14), (1,)),
}


def to_mpfr(raw):
    sign, significand, exponent, _ = raw
    numerator = gmpy2.mul_2exp(gmpy2.mpfr((-1) ** sign * int(significand)), max(exponent, 0))
    return numerator / 2 ** gmpy2.mpfr(max(-exponent, 0))


def assert_encloses(name, x, bits):
    """Assert that primitive `name` encloses MPFR's value at the dyadic rational `x`, within 2^8 ULP at `bits` bits."""
    argument = libmp.from_man_exp(x.numerator, 1 - x.denominator.bit_length())
    enclosure = getattr(intervals, name)((argument, argument), bits)
    with gmpy2.context(precision=max(argument[3], bits) + 100):
        expected = getattr(gmpy2, name)(to_mpfr(argument))
        low, high = map(to_mpfr, enclosure)
        assert low <= expected <= high, (name, bits, libmp.to_str(argument, 20))
        assert high - low <= gmpy2.div_2exp(abs(expected), bits - 8)


@pytest.mark.parametrize("name", DOMAINS)
@pytest.mark.parametrize("bits", [128, 700])
def test_primitive_encloses_mpfr_near_powers_of_two(name, bits):
    exponents, signs = DOMAINS[name]
    distances = [Fraction(1, 2**shift) for shift in (30, bits - 1, bits + 21, 2 * bits + 50)]
    for exponent, sign, offset in product(exponents, signs, [0, *distances, *(-distance for distance in distances)]):
        assert_encloses(name, sign * Fraction(2) ** exponent * (1 + offset), bits)


@pytest.mark.parametrize("name", DOMAINS)
def test_primitive_encloses_mpfr_at_maximum_precision(name):
    for exponent, offset in product((-2, -1, 0), (1, -1)):
        assert_encloses(
            name, Fraction(2) ** (exponent + (2 if name == "erfc" else -1)) * (1 + Fraction(offset, 2**4200)), 4096
        )


@pytest.mark.parametrize("integer", range(60, 66))
def test_erfc_encloses_mpfr_where_cancellation_is_largest(integer):
    assert_encloses("erfc", integer - Fraction(1, 2**20), 6244)


@pytest.mark.parametrize("name", ["exp", "log", "atan", "erf"])
def test_primitive_accepts_exponents_beyond_float_range(name):
    low, high = getattr(intervals, name)(((0, 1, -(2**2000), 1), (0, 1, 2**2000, 1)), 128)
    assert libmp.mpf_le(low, libmp.fone)
    assert libmp.mpf_ge(high, libmp.fone)


def test_add_rounds_outward_for_operands_longer_than_precision():
    below_one = 1 - Fraction(1, 2**200)
    addend = Fraction(1, 2**190) + Fraction(1, 2**310)
    residual = intervals.enclose_rational(addend, 128)
    low, high = Evaluation([], 128).to_interval(Enclosure(below_one, residual))
    assert intervals.to_fraction(low, 1000) <= below_one + addend <= intervals.to_fraction(high, 1000)


def test_correctly_rounded_log_just_above_one_quarter():
    expected = float(gmpy2.log(0.25))
    for count in (1, 20):  # evaluated directly, and from a table
        assert sigref.correctly_rounded("log(0.25 + x*x)", np.full(count, 1e-30, np.float32))[0] == np.float32(expected)
    assert sigref.correctly_rounded("log(0.25 + x*x)", 1e-100) == expected


@pytest.mark.skipif(mpmath.libmp.BACKEND == "python", reason="the other tests already use this backend")
def test_primitives_pass_without_gmpy2_backend():
    options = ["-q", "--noconftest", "-p", "no:cacheprovider", "-k", "encloses"]
    command = [sys.executable, "-m", "pytest", *options, __file__]
    environment = os.environ | {"MPMATH_NOGMPY": "1"}
    process = subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout

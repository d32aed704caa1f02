"""The exemptions that `standard` grants a formula for its structure, and their limits."""

import math

import numpy as np
import pytest

import sigref
from sigref.accuracy.accumulator import ErrorAccumulator
from sigref.accuracy.checker import AccuracyChecker
from sigref.formats.registry import FLOAT32
from sigref.functions.operation import Operation
from sigref.profiles.loader import load_builtin_profile, load_profile_set


def is_accepted(function, arguments, y, profile="standard"):
    checker = AccuracyChecker(Operation.from_names(function, "float32"), load_builtin_profile(profile))
    return bool(
        checker.accepts_outputs(tuple(FLOAT32.encode([argument]) for argument in arguments), FLOAT32.encode([y]))[0]
    )


@pytest.mark.parametrize(
    ("function", "arguments", "y", "expected"),
    [
        ("erf_grad", [9.35], 0.0, True),  # 1.22e-38, of which exp(−x²) is subnormal
        ("erf_grad", [9.34], 0.0, False),  # 1.47e-38, of which it is not
        ("erf_grad", [9.35], -1e-39, False),
        ("softplus(beta=0.25)", [-350], 0.0, True),
        ("softplus(beta=0.25)", [-349], 0.0, False),
        ("hard_sigmoid_grad", [math.nan], 0.0, True),
        ("hard_sigmoid_grad", [math.nan], 1 / 6, True),
        ("hard_sigmoid_grad", [math.nan], 0.1, False),
        ("hard_sigmoid_backward", [math.nan, 12], 2.0, True),
        ("hard_sigmoid_backward", [math.nan, 12], 12.0, False),
        ("hard_sigmoid_backward", [1, math.nan], 0.0, False),
        ("hard_swish_grad", [math.nan], 1.0, False),  # it does arithmetic on x, which propagates NaN
        ("hard_sigmoid", [math.nan], 0.0, False),
    ],
)
def test_exemption_applies_up_to_its_limit(function, arguments, y, expected):
    assert is_accepted(function, arguments, y) == expected
    assert not is_accepted(function, arguments, y, "strict")


def test_check_names_exemption_of_piecewise_constant_derivative():
    def compute_derivative(x):
        return np.where(abs(x) < 3, np.float32(1 / 6), np.float32(0))

    report = sigref.assert_conforms(compute_derivative, "hard_sigmoid_grad", effort="quick")
    assert "nan_takes_a_step" in report.results[0].allowances


def test_accumulator_exempts_code_range_of_nans():
    x = np.arange(0x7FC00000, 0x7FC02000, dtype=np.uint32)
    actual = np.zeros(0x2000, np.uint32)
    actual[5000] = FLOAT32.encode([0.5])[0]
    kinds = ErrorAccumulator(
        Operation.from_names("hard_sigmoid_grad", "float32"), load_profile_set("standard")
    ).check_outputs((x,), actual)
    assert np.flatnonzero(kinds).tolist() == [5000]

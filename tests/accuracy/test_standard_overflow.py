"""The `standard` profile for large results: fast exponentials, and saturation in float8."""

import shutil

import ml_dtypes
import numpy as np
import pytest

import sigref
from sigref.accuracy.checker import AccuracyChecker
from sigref.formats.registry import ALL_FLOATS
from sigref.functions.operation import Operation
from sigref.profiles.loader import load_profile
from sigref.report import terminal
from tests.conftest import ROOT

FLOAT32_EPS = 2.0**-23
FLOAT8_NAMES = [name for name in ALL_FLOATS if name.startswith("float8")]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def compute_fast_exp(x):
    """Round x · log2(e) to the type of `x`, and then apply exp2."""
    return np.exp2((x * x.dtype.type(np.log2(np.e))).astype(np.float64)).astype(x.dtype)


def compute_saturating_exp(x):
    return np.minimum(np.exp(x.astype(np.float64)), float(ml_dtypes.finfo(x.dtype).max)).astype(x.dtype)


def get_accepted_mask(function, dtype, x, actual, profile="standard"):
    operation = Operation.from_names(function, dtype)
    inputs = (operation.input_format.encode(x),)
    return AccuracyChecker(operation, load_profile(profile)).accepts_outputs(
        inputs, operation.output_format.encode(actual)
    )


@pytest.mark.parametrize(
    ("function", "dtype", "kernel"),
    [
        ("exp", "float32", compute_fast_exp),
        ("exp", "float64", compute_fast_exp),
        ("exp_grad", "float32", compute_fast_exp),
        ("exp(-x)", "float32", lambda x: compute_fast_exp(-x)),
        ("exp(x*x)", "float32", lambda x: compute_fast_exp(x * x)),
        ("x * exp(x)", "float32", lambda x: x * compute_fast_exp(x)),
        ("10**x", "float32", lambda x: compute_fast_exp(x * np.float32(np.log(10)))),
    ],
)
def test_standard_accepts_fast_exp(function, dtype, kernel):
    report = sigref.check(kernel, function, dtype, effort="quick", keyword="not batch")
    assert report.conforms, terminal.render_report(report)


def test_standard_accepts_fast_exp_with_small_constant_factor():
    x = np.linspace(30, 88, 2000, dtype=np.float32)
    assert get_accepted_mask("exp(x) / 2**70", "float32", x, compute_fast_exp(x) * 2.0**-70).all()


@pytest.mark.parametrize("sign", [-1, 1])
def test_standard_exp_tolerance_covers_vulkan_bound_and_little_more(sign):
    x = np.linspace(-80, 88.5, 2000, dtype=np.float32).astype(np.float64)
    exact = np.exp(x)
    ulp = np.spacing(exact.astype(np.float32)).astype(np.float64)
    vulkan_bound = (3 + 2 * abs(x)) * ulp
    assert get_accepted_mask("exp", "float32", x, exact + sign * vulkan_bound).all()
    beyond_bound = (10 + 2 * abs(x)) * FLOAT32_EPS * exact
    assert not get_accepted_mask("exp", "float32", x, exact + sign * beyond_bound).any()


@pytest.mark.parametrize(
    "kernel",
    [
        lambda x: np.exp2(x.astype(np.float64) * 1.442694).astype(x.dtype),
        lambda x: np.where(x > 88.7, np.inf, compute_fast_exp(x)),
        lambda x: np.where(x > 60, compute_fast_exp(x) * np.float32(1 + 3e-5), compute_fast_exp(x)),
        compute_saturating_exp,
    ],
    ids=["short_constant", "early_overflow", "large_results_biased", "saturating"],
)
def test_standard_rejects_wrong_exp(kernel):
    assert sigref.check(kernel, "exp", "float32", effort="quick", keyword="not batch").exit_status == 1


def test_standard_keeps_input_error_cap_at_poles():
    x = np.array([1 - 2.0**-20])
    exact = 1 / (x * (1 - x))
    assert not get_accepted_mask("1 / (x * (1 - x))", "float32", x, exact * (1 + 26 * FLOAT32_EPS)).any()


@pytest.mark.parametrize("dtype", FLOAT8_NAMES)
def test_standard_accepts_saturation_in_float8(dtype):
    report = sigref.check(compute_saturating_exp, "exp", dtype, effort="quick", keyword="not batch")
    assert report.conforms, terminal.render_report(report)


@pytest.mark.parametrize(
    ("profile", "function", "dtype", "x", "actual", "expected"),
    [
        ("standard", "logit", "float8_e5m2", 0, -57344, True),
        ("standard", "logit", "float8_e5m2", 0, 57344, False),
        ("standard", "exp", "float8_e5m2", 20, 49152, False),
        ("standard", "exp", "float8_e5m2", 10, 57344, False),
        ("standard", "exp", "float8_e5m2", np.nan, 57344, False),
        ("strict", "exp", "float8_e5m2", 20, 57344, False),
        ("standard", "exp", "float16", 20, 65504, False),
        ("standard", "exp", "bfloat16", 100, float(ml_dtypes.finfo(ml_dtypes.bfloat16).max), False),
    ],
)
def test_saturate_accepts_only_largest_float8_for_overflow(profile, function, dtype, x, actual, expected):
    assert get_accepted_mask(function, dtype, [x], [actual], profile).tolist() == [expected]


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(
    ("baseline", "profile", "expected_status"),
    [
        ("standard.json", "standard", 0),
        ("tosa.json", "tosa", 0),
        ("derived.json", "derived.profile.yaml", 0),
        ("derived.json", "standard", 2),
        ("standard.json", "tosa", 2),
    ],
)
def test_baseline_from_before_added_profile_keys_still_applies(run, tmp_path, baseline, profile, expected_status):
    shutil.copytree(ROOT / "tests/data/profile-keys-0.2.0", tmp_path, dirs_exist_ok=True)
    options = "--dtype", "float32", "--from", "50", "--to", "50.01", "--profile", profile, "--baseline", baseline
    assert run("sweep", "kernel.py:exp", *options).status == expected_status

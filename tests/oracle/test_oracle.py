"""Tests of the table and mpmath oracles against MPFR, on the built-in functions."""

import csv
import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import partial

import mpmath
import numpy as np
import pytest

import sigref
from sigref import oracle
from sigref.expressions import intervals
from sigref.formats.registry import ALL_FLOATS, COMMON_FLOATS
from sigref.functions.catalog import FUNCTIONS, UNIT_INTERVAL
from sigref.functions.operation import Operation, Quantization
from sigref.inputs import edge_cases, sampling
from sigref.storage.cache import get_or_build
from tests.conftest import ROOT
from tests.support import mpfr_oracle

NARROW_FORMATS = [float_format for float_format in COMMON_FLOATS.values() if float_format.bits <= 16]


def are_equal_or_nan(float_format, a, b):
    """Return a mask of where the codes `a` and `b` are equal, or are both NaNs."""
    return (a == b) | (np.isnan(float_format.decode(a)) & np.isnan(float_format.decode(b)))


def test_oracles_match_published_cases():
    rows_by_operation = {}
    for row in csv.DictReader((ROOT / "tests/data/truth-cases.csv").read_text().splitlines()):
        rows_by_operation.setdefault(Operation.from_names(row["function"], row["dtype"]), []).append(row)
    assert len(rows_by_operation) > 10
    for operation, rows in rows_by_operation.items():
        float_format = operation.input_format
        inputs = tuple(
            float_format.make_codes([[int(token, 16) for token in row["input"].split()] for row in rows]).T.copy()
        )
        expected = float_format.make_codes([int(row["expected"], 16) for row in rows])
        assert are_equal_or_nan(float_format, oracle.round_with_mpmath(operation, inputs), expected).all(), operation
        tiled_inputs = tuple(np.tile(codes, 9) for codes in inputs)  # enough inputs to use the tables
        assert are_equal_or_nan(
            float_format, oracle.round_correctly(operation, tiled_inputs), np.tile(expected, 9)
        ).all(), operation


def sample_ordinary_inputs(operation, count):
    """Return inputs within MPFR's limit on |x|, as codes and as values. A format of up to 8 bits gives every code."""
    rng = np.random.default_rng(7)
    float_format = operation.input_format
    function = operation.function
    x = [sampling.sample_unsaturated_inputs(operation, count, rng)]
    x += [sampling.sample_near_edge_cases(operation, count, rng)]
    x += [sampling.sample_stratified(float_format, count, rng), edge_cases.get_hard_cases(operation)]
    inputs = sampling.complete_arguments(
        operation, float_format.enumerate_codes() if float_format.bits <= 8 else np.concatenate(x), 7
    )
    values = np.stack([float_format.decode(codes) for codes in inputs])
    is_in_range = (abs(values) < mpfr_oracle.X_LIMITS.get(function.name, mpfr_oracle.DEFAULT_X_LIMIT)).all(axis=0) & (
        values[0] != 0
    )
    if function.domain == UNIT_INTERVAL:
        is_in_range &= (values[0] > 0) & (values[0] < 1)
    return tuple(codes[is_in_range] for codes in inputs), values[:, is_in_range]


def assert_matches_mpfr(name, float_format):
    operation = Operation.from_names(name, float_format.name)
    inputs, values = sample_ordinary_inputs(operation, 30)
    exact_values = [mpfr_oracle.compute_exact(name, *row) for row in values.T.tolist()]
    expected = float_format.encode([mpfr_oracle.round_to_dtype(t, float_format.name) for t in exact_values])
    is_zero = np.array([t == 0 for t in exact_values])  # the MPFR oracle does not give the sign of a zero

    def assert_correctly_rounded(actual, indices):
        is_correct = are_equal_or_nan(float_format, actual, expected[indices]) | (
            is_zero[indices] & (float_format.decode(actual) == 0)
        )
        assert is_correct.all(), (float_format.name, values[:, indices][:, ~is_correct][:, :3])

    indices = np.arange(len(exact_values) + oracle.MAX_DIRECT_EVALUATIONS) % len(
        exact_values
    )  # enough inputs to use the tables
    arrays = [float_format.to_native(codes[indices]) for codes in inputs]
    assert_correctly_rounded(sigref.correctly_rounded(name, *arrays).view(float_format.storage_dtype), indices)
    subset = np.arange(0, len(exact_values), 1 + len(exact_values) // (8 if float_format.bits <= 8 else 50))
    assert_correctly_rounded(oracle.round_with_mpmath(operation, tuple(codes[subset] for codes in inputs)), subset)

    indices = indices[[abs(exact_values[i]) < float_format.max_finite / 2 for i in indices]][
        :: 8 if float_format.bits <= 8 else 1
    ]
    nearby_codes = float_format.from_ordinals(
        np.clip(float_format.to_ordinals(expected[indices]) - 2, 1 - float_format.ordinal_limits[1], None)
    )
    expected_errors = [
        float(mpfr_oracle.compute_ulp_error(y, exact_values[i], float_format.name))
        for y, i in zip(float_format.decode(nearby_codes), indices, strict=True)
    ]
    actual = sigref.ulp_error(
        name, *(float_format.to_native(codes[indices]) for codes in inputs), got=float_format.to_native(nearby_codes)
    )
    assert np.allclose(actual, expected_errors, rtol=0, atol=1e-4), float_format.name


@pytest.mark.parametrize("name", FUNCTIONS | mpfr_oracle.FORMULAS)
def test_oracle_matches_mpfr_in_every_float_format(name):
    assert ALL_FLOATS.keys() == mpfr_oracle.FORMAT_PARAMETERS.keys()
    for float_format in ALL_FLOATS.values():
        assert_matches_mpfr(name, float_format)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_tables_match_mpmath_at_extreme_inputs(name):
    for float_format in ALL_FLOATS.values():
        operation = Operation.from_names(name, float_format.name)
        rng = np.random.default_rng(1)
        x = [edge_cases.get_special_values(float_format), edge_cases.get_extreme_inputs(operation)]
        if float_format.bits > 8:
            x += [rng.choice(edge_cases.get_boundary_inputs(operation), 40)]
            x += [sampling.sample_stratified(float_format, 30, rng)]
        inputs = sampling.complete_arguments(operation, np.unique(np.concatenate(x)), 1)
        oracle_values = oracle.evaluate_values(operation, inputs, with_terms=False)
        expected = oracle.round_with_mpmath(operation, inputs)
        for actual in (oracle.round_correctly(operation, inputs), oracle.get_rounded_codes(operation, oracle_values)):
            assert are_equal_or_nan(float_format, actual, expected).all(), float_format.name


@pytest.mark.parametrize(
    ("function", "arguments", "expected"),
    [
        ("sigmoid", [-math.inf], 0.0),
        ("log_sigmoid", [math.inf], -0.0),
        ("logistic_loss_grad", [math.inf], -0.0),
        ("silu", [-math.inf], -0.0),
        ("silu_grad", [-math.inf], -0.0),
        ("tanh", [-0.0], -0.0),
        ("logit", [0.5], 0.0),
        ("logit", [0.0], -math.inf),
        ("logit", [1.5], math.nan),
        ("double_sigmoid", [1.0], 0.0),
        ("bce_with_logits", [math.inf, 1.0], 0.0),
        ("bce_with_logits_grad", [0.0, 0.5], 0.0),
        ("bce_with_logits_grad", [-0.0, 0.5], 0.0),
        ("bce_with_logits_grad", [math.inf, 1.0], -0.0),
        ("softmax2", [math.inf, math.inf], math.nan),
        ("silu", [5e-324], 5e-324),
    ],
)
def test_correctly_rounded_gives_limits_and_signed_zeros(function, arguments, expected):
    for count in (1, oracle.MAX_DIRECT_EVALUATIONS + 1):  # with mpmath, and with the tables
        actual = sigref.correctly_rounded(function, *(np.full(count, argument) for argument in arguments))
        assert repr(float(actual[0])) == repr(expected)


def test_ulp_error_uses_ulp_of_exact_value():
    assert sigref.ulp_error("sigmoid", np.float32(100), got=1 - 2.0**-24) == pytest.approx(1)
    assert sigref.ulp_error("sigmoid", np.float32([np.nan, 0]), got=[np.nan, np.nan]).tolist() == [0, np.inf]


def test_correctly_rounded_is_thread_safe():
    xs = [5e-324 * k if k % 2 else k / 7 for k in range(1, 200)]
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as executor:
        actual = list(executor.map(partial(sigref.correctly_rounded, "silu"), xs))
    sys.setswitchinterval(5e-3)
    assert actual == [mpfr_oracle.round_to_dtype(mpfr_oracle.compute_exact("silu", x), "float64") for x in xs]


def test_correctly_rounded_preserves_shape_and_rejects_mixed_dtypes():
    assert sigref.correctly_rounded("softmax2", np.zeros((3, 5), np.float16).T, 0).shape == (5, 3)
    assert sigref.correctly_rounded("sigmoid", np.zeros(0, np.float32)).shape == (0,)
    with pytest.raises(sigref.UsageError, match="float16 and float32"):
        sigref.correctly_rounded("softmax2", np.float16(1), np.float32(1))


@pytest.mark.parametrize("function", ["sigmoid", "tanh"])
def test_round_correctly_matches_mpfr_on_every_quantized_code(function):
    operation = Operation.from_names(function, "int12", Quantization(1 / 256, 5, "uint8"))
    inverse_scale, zero_point = (256, 0) if function == "sigmoid" else (128, 128)
    exact_values = (mpfr_oracle.compute_exact(function, (q - 5) / 256, bits=200) for q in range(-2048, 2048))
    expected = [min(round(t * inverse_scale) + zero_point, 255) for t in exact_values]
    codes = operation.input_format.from_ordinals(np.arange(-2048, 2048))
    assert oracle.round_correctly(operation, (codes,)).tolist() == expected


@pytest.mark.parametrize("float_format", NARROW_FORMATS, ids=lambda float_format: float_format.name)
def test_encode_rounds_once_in_narrow_formats(float_format):
    codes = np.arange(float_format.overflow_code - 1, dtype=float_format.storage_dtype)
    assert np.array_equal(float_format.decode(codes), float_format.to_native(codes).astype(np.float64))
    ties = (float_format.decode(codes) + float_format.decode(codes + 1)) / 2
    assert np.array_equal(float_format.encode(ties), codes + codes % 2)
    assert np.array_equal(float_format.encode(np.nextafter(ties, np.inf)), codes + 1)
    assert float_format.round_to_code(Fraction(ties[4]) + Fraction(1, 10**400)) == 5


def test_truth_command_prints_values_and_rejects_invalid_arguments(run):
    assert "= 3.8e-44" in run("truth", "sigmoid", "-100").out
    assert run("truth", "sigmoid", "0x3f800000", "0x1p0").out.count("-> 0x3f3b26a8") == 2
    assert "0x3800" in run("truth", "softmax2", "-1", "-1", "--dtype", "f16").out
    assert run("truth", "sigmoid", "1,5").assert_usage_error("not a number")
    assert run("truth", "softmax2", "1").assert_usage_error("pairs")


def test_correctly_rounded_tolerates_shared_cold_cache_and_numba_settings(tmp_path):
    script = (
        "import sigref, numpy; print(sigref.correctly_rounded('exp', numpy.arange(1, 99, dtype='f4') / 9).tolist())"
    )
    expected = [
        mpfr_oracle.round_to_dtype(mpfr_oracle.compute_exact("exp", float(x)), "float32")
        for x in np.arange(1, 99, dtype="f4") / 9
    ]
    environment = os.environ | {"SIGREF_CACHE_DIR": str(tmp_path), "NUMBA_DISABLE_JIT": "1", "NUMBA_BOUNDSCHECK": "1"}
    processes = [
        subprocess.Popen([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE) for _ in range(2)
    ]
    assert [process.communicate()[0].decode().strip() for process in processes] == [str(expected)] * 2
    assert {"table", "direct_rounding.round_float32"} <= {path.name.split("-")[0] for path in tmp_path.iterdir()}


def test_get_or_build_tolerates_corrupt_or_unwritable_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SIGREF_CACHE_DIR", str(tmp_path))
    assert get_or_build("entry", 1, lambda: b"first") == b"first"
    assert get_or_build("entry", 1, lambda: b"second") == b"first"
    (path,) = tmp_path.glob("entry-*")
    stored = path.read_bytes()
    for corrupt in (b"", stored[:-1], stored[:-1] + b"?", stored[::-1]):
        path.write_bytes(corrupt)
        assert get_or_build("entry", 1, lambda: b"again") == b"again"
    monkeypatch.setenv("SIGREF_CACHE_DIR", str(path / "not a directory"))
    assert get_or_build("entry", 1, lambda: b"built") == b"built"


@pytest.mark.parametrize("bits", [128, 2304])
@pytest.mark.parametrize("exponent", [62, 63, 200, 600])
def test_erfc_encloses_asymptotic_tail(exponent, bits):
    x = intervals.enclose_rational(Fraction(4, 3) * 2**exponent, 60)[0]
    low, high = map(mpmath.mp.make_mpf, intervals.erfc((x, x), bits))
    with mpmath.workprec(bits + 50):
        assert low < mpmath.erfc(mpmath.mp.make_mpf(x)) < high < low * (1 + mpmath.ldexp(1, 8 - bits))


def test_erfc_evaluates_asymptotic_tail_without_gmpy2():
    """gmpy2 is not a dependency. Without it, mpmath computes with Python's integers."""
    source = (
        "from sigref.expressions.intervals import enclose_rational, erfc, get_max_exponent;"
        "print(get_max_exponent(erfc(enclose_rational(2**600, 1), 2304)))"
    )
    stdout = subprocess.check_output([sys.executable, "-c", source], env=os.environ | {"MPMATH_NOGMPY": "1"})
    assert Fraction(int(stdout), 2**1200) == pytest.approx(-math.log2(math.e))

"""`onednn`, `xnnpack` and `tosa` against transcriptions of their sources' comparisons, for every 16-bit input.

Each transcription uses the source's own arithmetic (float32 or float64), and returns a mask of the accepted outputs.
The reference values come from MPFR.
"""

from functools import cache

import gmpy2
import ml_dtypes
import numpy as np
import pytest
from scipy import special

import sigref
from sigref import oracle
from sigref.accuracy.checker import AccuracyChecker
from sigref.functions.operation import Operation
from sigref.profiles.loader import load_profile

DTYPES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
FORMULAS = {
    "sigmoid": lambda x: 1 / (1 + gmpy2.exp(-x)),
    "tanh": gmpy2.tanh,
    "exp": gmpy2.exp,
    "erf": gmpy2.erf,
    "softplus": lambda x: gmpy2.log1p(gmpy2.exp(x)),
    "silu": lambda x: x / (1 + gmpy2.exp(-x)),
    "gelu": lambda x: x * gmpy2.erfc(-x / gmpy2.sqrt(2)) / 2,
    "gelu_tanh": lambda x: x / (1 + gmpy2.exp(-gmpy2.sqrt(8 / gmpy2.const_pi()) * (x + 44715 * x**3 / 10**6))),
    "mish": lambda x: x * gmpy2.tanh(gmpy2.log1p(gmpy2.exp(x))),
    "hard_sigmoid": lambda x: min(max((x + 3) / 6, 0), 1),
    "hard_swish": lambda x: x * min(max(x + 3, 0), 6) / 6,
    "elu": lambda x: x if x > 0 else gmpy2.expm1(x),
}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def list_inputs(dtype, max_magnitude):
    """Return every value of `dtype` whose magnitude is at most `max_magnitude`, as float64."""
    values = np.arange(1 << 16, dtype=np.uint16).view(DTYPES[dtype]).astype(np.float64)
    return values[abs(values) <= max_magnitude]


def evaluate_exactly(function, x):
    """Return `function` at each of `x`, with enough bits to separate x / 2 + x² / 4 from x / 2 in bfloat16."""
    with gmpy2.context(precision=160):
        return [gmpy2.mpfr(FORMULAS[function](gmpy2.mpfr(value))) for value in x.tolist()]


def round_to_dtype(values, dtype):
    """Round MPFR `values` once to `dtype`, and return them as float64."""
    info = ml_dtypes.finfo(DTYPES[dtype])
    limits = {"emin": info.minexp - info.nmant + 1, "emax": info.maxexp}
    context = gmpy2.context(precision=info.nmant + 1, subnormalize=True, **limits)
    return np.array([float(context.plus(value)) for value in values])


def compare_like_benchdnn(function, dtype, x, reference, actual):
    x, reference, actual = (values.astype(np.float32) for values in (x, reference, actual))
    threshold = np.float32(ml_dtypes.finfo(DTYPES[dtype]).eps)
    limit = np.float32(2.0**-22) / threshold
    if function == "elu":
        cancels = np.signbit(x) & (abs(np.exp(x.astype(np.float64)).astype(np.float32) - 1) <= limit)
    elif function == "gelu":
        cancels = abs(1 + special.erf(x * np.float32(0.70710677))) <= limit
    elif function == "gelu_tanh":
        cancels = abs(1 + np.tanh(0.797884 * x * (1 + 0.044715 * x * x))) <= limit
    elif function == "softplus":
        cancels = np.signbit(x) & (np.log1p(np.exp(x)) <= 10 * limit)
    else:
        cancels = np.signbit(x) & (function == "mish")
    difference = abs(reference - actual)
    error = np.where(abs(reference) > np.float32(1e-5), difference / abs(reference), difference)
    return (actual == reference) | (error <= threshold) | (cancels & (difference <= threshold))


def compare_like_xnnpack(function, dtype, x, reference, actual):
    eps = float(ml_dtypes.finfo(DTYPES[dtype]).eps)
    gelu_eps = 9.77e-4 if dtype == "float16" else eps
    absolute, relative = np.float32(
        {
            "sigmoid": (eps, eps),
            "tanh": (eps, 4 * eps),
            "exp": (2 * eps, 6 * eps),
            "gelu": (10 * gelu_eps, 5 * gelu_eps),
            "gelu_tanh": (10 * gelu_eps, 5 * gelu_eps),
            "hard_swish": (1e-3, 1e-2) if dtype == "float16" else (1e-2, 5e-2),
            "elu": (1e-4, 5e-3),
        }[function]
    )
    magnitude = abs(reference).astype(np.float32)
    max_error = magnitude * (1 + relative) - magnitude
    if (function, dtype) == ("hard_swish", "bfloat16"):
        # A documented difference: XNNPACK accepts an error of exactly 5% only where this float32 product rounds up.
        max_error = np.where(20 * max_error.astype(np.float64) == magnitude, np.nextafter(max_error, 0), max_error)
    return abs(actual - reference) <= np.maximum(absolute, max_error)


def compare_like_tosa(function, dtype, x, reference, actual):
    info = ml_dtypes.finfo(DTYPES.get(dtype, np.float32))
    eps, min_normal, max_normal = float(info.eps), float(info.smallest_normal), float(info.max)
    magnitude = abs(reference)
    if function == "erf":
        bound = 5 * eps * np.maximum(2.0 ** (np.frexp(magnitude)[1] - 1), min_normal) * (magnitude > 0)
    else:
        exp_factor = (3 if dtype == "float32" else 1) + 2 * abs(x)
        factor = {"sigmoid": 2 * (1 + abs(x)), "tanh": 4 * exp_factor, "exp": exp_factor}[function]
        bound = np.maximum(eps * np.maximum(magnitude, min_normal) * factor, eps / 2 * (function == "tanh"))
    lower = magnitude - bound
    upper = magnitude + bound
    lower = np.where(abs(lower) > max_normal, lower * np.inf, lower)
    upper = np.where(upper > max_normal, np.inf, upper)
    oriented = np.where(reference < 0, -actual, actual)
    accepted = np.where(actual == 0, lower < min_normal, (lower <= oriented) & (oriented <= upper))
    accepted |= np.isinf(bound)
    if function == "erf":
        return accepted
    has_sign = (np.signbit(actual) == np.signbit(reference)) | (function != "tanh")
    return np.where((x == 0) | np.isinf(x), (actual == reference) & has_sign, accepted)


def list_boundary_outputs(is_accepted, reference, dtype):
    """Return arrays of outputs: the two on each side of `reference` where `is_accepted` changes, and special values."""
    numpy_type = np.dtype(DTYPES.get(dtype, np.float32))
    code_type = np.dtype(f"u{numpy_type.itemsize}")
    sign_bit = 1 << (8 * numpy_type.itemsize - 1)
    max_ordinal = int(np.array(np.inf, numpy_type).view(code_type))

    def decode_ordinals(ordinals):
        codes = np.minimum(abs(ordinals), max_ordinal) + sign_bit * (ordinals < 0)
        return codes.astype(code_type).view(numpy_type).astype(np.float64)

    start = abs(reference).astype(numpy_type).view(code_type).astype(np.int64) * np.where(reference < 0, -1, 1)
    outputs = [np.full(len(reference), value) for value in (0.0, np.inf, -np.inf, np.nan)]
    for direction in (-1, 1):
        inside = start
        outside = np.full(len(start), direction * (max_ordinal + 1))
        while (abs(inside - outside) > 1).any():
            middle = (inside + outside) // 2
            accepted = is_accepted(decode_ordinals(middle))
            inside = np.where(accepted, middle, inside)
            outside = np.where(accepted, outside, middle)
        outputs += [decode_ordinals(inside), decode_ordinals(inside + direction)]
    return outputs


def assert_same_verdicts(profile, function, dtype, x, reference, is_accepted):
    operation = Operation.from_names(function, dtype)
    checker = AccuracyChecker(operation, load_profile(profile))
    inputs = (operation.input_format.encode(x),)
    oracle_values = oracle.evaluate_values(operation, inputs)
    for actual in list_boundary_outputs(is_accepted, reference, dtype):
        expected = is_accepted(actual)
        mismatches = np.flatnonzero(
            checker.accepts_outputs(inputs, operation.output_format.encode(actual), oracle_values) != expected
        )
        assert not len(mismatches), (len(mismatches), [(x[i], actual[i], expected[i]) for i in mismatches[:5]])


@cache
def get_rounded_references(function, dtype):
    x = list_inputs(dtype, 125)
    return x, round_to_dtype(evaluate_exactly(function, x), dtype)


def assert_same_verdicts_in_domain(profile, compare, function, dtype, max_magnitude):
    x, reference = get_rounded_references(function, dtype)
    reference = reference[abs(x) <= max_magnitude]
    x = x[abs(x) <= max_magnitude]
    assert_same_verdicts(
        profile, function, dtype, x, reference, lambda actual: compare(function, dtype, x, reference, actual)
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("function", [name for name in FORMULAS if name != "erf"])
def test_onednn_matches_benchdnn(function, dtype):
    assert_same_verdicts_in_domain("onednn", compare_like_benchdnn, function, dtype, 100)


@pytest.mark.parametrize(
    ("function", "dtype", "max_magnitude"),
    [
        *((function, dtype, 10) for function in ("gelu", "gelu_tanh", "exp") for dtype in DTYPES),
        *(("hard_swish", dtype, 4) for dtype in DTYPES),
        ("sigmoid", "float16", 25),
        ("sigmoid", "bfloat16", 125),
        ("tanh", "float16", 5),
        ("tanh", "bfloat16", 10),
        ("elu", "float16", 9),
    ],
)
def test_xnnpack_matches_unary_tests(function, dtype, max_magnitude):
    assert_same_verdicts_in_domain("xnnpack", compare_like_xnnpack, function, dtype, max_magnitude)


@pytest.mark.parametrize("dtype", [*DTYPES, "float32"])
@pytest.mark.parametrize("function", ["sigmoid", "tanh", "exp", "erf"])
def test_tosa_matches_specification(function, dtype):
    if dtype == "float32":
        # erf rounds to 1 in float64 from 5.92159, and exp overflows it from 709.78271.
        boundary_codes = np.float32([5.92159, 709.78271, 88.72284]).view(np.int32)[:, None] + np.arange(
            -30, 30, dtype=np.int32
        )
        x = np.concatenate([list_inputs("bfloat16", np.inf)[::37], boundary_codes.view(np.float32).ravel()])
    else:
        x = list_inputs(dtype, np.inf)
    is_subnormal = abs(x) < float(ml_dtypes.finfo(DTYPES.get(dtype, np.float32)).smallest_normal)
    flushed_x = np.where(is_subnormal, np.copysign(0, x), x)
    reference = np.array(list(map(float, evaluate_exactly(function, x))))
    flushed_reference = np.where(is_subnormal, {"sigmoid": 0.5, "exp": 1}.get(function, flushed_x), reference)

    def is_accepted(actual):
        accepted = compare_like_tosa(function, dtype, x, reference, actual)
        return accepted | compare_like_tosa(function, dtype, flushed_x, flushed_reference, actual)

    assert_same_verdicts("tosa", function, dtype, x, reference, is_accepted)


@pytest.mark.parametrize("function", ["sigmoid", "exp"])
@pytest.mark.parametrize(("zero", "exit_status"), [(0.0, 0), (-0.0, 1)])
def test_tosa_requires_positive_zero_at_negative_infinity(function, zero, exit_status):
    def compute_outputs(x):
        return np.where(np.isneginf(x), x.dtype.type(zero), getattr(sigref.reference, function)(x))

    report = sigref.check(compute_outputs, function, "float16", profile="tosa", effort="quick", keyword="special")
    assert report.exit_status == exit_status

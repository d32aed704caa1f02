"""Each published profile at its boundary, against its source's rule as written out here.

test_published_exhaustive.py covers `onednn` and `xnnpack` in 16 bits.
"""

from fractions import Fraction

import numpy as np
import pytest

from sigref.accuracy.checker import AccuracyChecker
from sigref.formats.registry import ALL_FLOATS
from sigref.functions.operation import Operation, Quantization
from sigref.profiles.loader import load_profile
from tests.support.mpmath_formulas import FORMULAS, mp

FLOAT16 = "float16"
BFLOAT16 = "bfloat16"
FLOAT32 = "float32"
FLOAT64 = "float64"


def get_exact_value(function, x):
    if function in ("softsign", "hard_sigmoid", "hard_swish"):  # rational, so an output may lie exactly on the boundary
        return Fraction(FORMULAS[function](Fraction(x)))
    return int(mp.ldexp(FORMULAS[function](mp.mpf(x)), 600)) / Fraction(2) ** 600


def list_acceptance(profile, function, dtype, x, ys):
    operation = Operation.from_names(function, dtype)
    x = operation.input_format.encode([x] * len(ys))
    return (
        AccuracyChecker(operation, load_profile(profile))
        .accepts_outputs((x,), operation.output_format.encode(ys))
        .tolist()
    )


def get_tosa_tolerance(function, dtype, x, t, eps, min_normal, ulp):
    base = 3 if dtype == FLOAT32 else 1
    magnitude = max(abs(t), min_normal)
    return {
        "sigmoid": eps * magnitude * 2 * (1 + abs(x)),
        "tanh": eps * max(4 * (base + 2 * abs(x)) * magnitude, Fraction(1, 2)),
        "exp": eps * magnitude * (base + 2 * abs(x)),
        "erf": 5 * ulp,
    }[function]


def get_onnx_tolerance(function, dtype, x, t, eps, min_normal, ulp):
    return Fraction("1e-7") + (Fraction(1, 64) if dtype == BFLOAT16 else Fraction("1e-3")) * abs(t)


def get_pytorch_tolerance(function, dtype, x, t, eps, min_normal, ulp):
    relative = {FLOAT16: "1e-3", BFLOAT16: "1.6e-2", FLOAT32: "1.3e-6", FLOAT64: "1e-7"}[dtype]
    return Fraction("1e-7" if dtype == FLOAT64 else "1e-5") + Fraction(relative) * abs(t)


def get_xla_tolerance(function, dtype, x, t, eps, min_normal, ulp):
    return max(2 * min_normal, {FLOAT16: 5, BFLOAT16: 2}.get(dtype, 20) * eps * abs(t))


def get_xnnpack_tolerance(function, dtype, x, t, eps, min_normal, ulp):
    if function in ("elu", "hard_swish"):
        return max(Fraction("5e-6"), Fraction("1e-5") * abs(t))
    absolute, relative = {"sigmoid": (1, 1), "tanh": (1, 4), "exp": (2, 6)}.get(function, (10, 5))
    return max(absolute, relative * abs(t)) * eps


def get_opencl_tolerance(function, dtype, x, t, eps, min_normal, ulp):
    return ulp * {"tanh": (5, 2), "exp": (3, 2), "erf": (16, 4)}[function][dtype == FLOAT16]


def get_wgsl_tolerance(function, dtype, x, t, eps, min_normal, ulp):
    if function == "exp":
        return ((3 if dtype == FLOAT32 else 1) + 2 * abs(x)) * ulp
    return (
        Fraction("1e-5")
        if dtype == FLOAT32
        else eps * (1 + 2 * abs(x) * (1 - t * t) + 2 * abs(t)) + Fraction(5, 2) * ulp
    )


def get_onednn_tolerance(function, dtype, x, t, eps, min_normal, ulp):
    loose_functions = ("gelu_tanh", "elu", "silu", "tanh", "softplus", "mish")
    threshold = Fraction("4e-5" if function in loose_functions else "4e-6")
    cancellation_limit = Fraction(2) ** -22 / threshold
    limit = {
        "elu": cancellation_limit,
        "softplus": 10 * cancellation_limit,
        "gelu": cancellation_limit * abs(x) / 2,
        "mish": 1,
    }
    limit["gelu_tanh"] = limit["gelu"]
    cancels = x < 0 and abs(t) <= limit.get(function, 0)
    return threshold * (1 if cancels or abs(t) <= Fraction("1e-5") else abs(t))


TOLERANCE_FUNCTIONS = {
    "tosa": get_tosa_tolerance,
    "onnx": get_onnx_tolerance,
    "pytorch": get_pytorch_tolerance,
    "xla": get_xla_tolerance,
    "xnnpack": get_xnnpack_tolerance,
    "opencl": get_opencl_tolerance,
    "wgsl": get_wgsl_tolerance,
    "onednn": get_onednn_tolerance,
}
COVERED_OPERATIONS = [
    ("tosa", "sigmoid tanh exp erf", (FLOAT16, BFLOAT16, FLOAT32)),
    ("onnx", " ".join(FORMULAS), (BFLOAT16, FLOAT32)),
    ("onnx", "sigmoid", (FLOAT16, FLOAT64)),
    ("pytorch", "sigmoid gelu", (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)),
    ("xla", "sigmoid tanh exp erf", (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)),
    ("xnnpack", "sigmoid tanh gelu gelu_tanh exp hard_swish elu", (FLOAT32,)),
    ("opencl", "tanh exp erf", (FLOAT16, FLOAT32, FLOAT64)),
    ("wgsl", "exp tanh", (FLOAT16, FLOAT32)),
    ("onednn", "sigmoid tanh silu softplus gelu gelu_tanh mish elu exp hard_sigmoid hard_swish", (FLOAT32,)),
]


@pytest.mark.parametrize(
    ("profile", "function", "dtypes"),
    [
        (profile, function, dtypes)
        for profile, functions, dtypes in COVERED_OPERATIONS
        for function in functions.split()
    ],
)
def test_published_profile_accepts_outputs_up_to_tolerance(profile, function, dtypes):
    xs = [-2.5, -0.75, 0.875]
    if profile == "onednn":
        xs += [-2.875, -3.75, -4.25, -6.5, -15, -(2**-9)]
    for float_format in map(ALL_FLOATS.get, dtypes):
        for x in xs:
            t = get_exact_value(function, x)
            ulp = Fraction(2) ** float_format.compute_ulp_exponent(t)
            nearest = float_format.decode_scalar(float_format.round_to_code(t))
            tolerance = TOLERANCE_FUNCTIONS[profile](
                function,
                float_format.name,
                Fraction(x),
                t,
                Fraction(float_format.eps),
                Fraction(float_format.smallest_normal),
                ulp,
            )
            boundary_ordinals = float_format.to_ordinals(
                float_format.make_codes(
                    [float_format.round_to_code(t - tolerance), float_format.round_to_code(t + tolerance)]
                )
            )
            ys = float_format.decode(
                float_format.from_ordinals(np.add.outer(boundary_ordinals, [-2, -1, 0, 1, 2]).ravel())
            ).tolist()
            magnitude = 1 if profile == "xla" and function in ("sigmoid", "tanh") else np.inf
            expected = [(abs(Fraction(y) - t) <= tolerance or y == nearest) and abs(y) <= magnitude for y in ys]
            assert list_acceptance(profile, function, float_format.name, x, ys) == expected, (float_format.name, x)


WEBNN_ULP_DISTANCES = {"sigmoid": (34, 10), "softplus": (18, 18), "tanh": (16, 16), "elu": (18, 18), "gelu": (18, 18)}
WEBNN_ULP_DISTANCES |= {"hard_sigmoid": (2, 2), "hard_swish": (4, 4), "softsign": (3, 3), "exp": (32, 1)}


@pytest.mark.parametrize(
    ("profile", "function", "dtype", "max_distance"),
    [
        *(
            ("webnn", name, dtype, distances[dtype == FLOAT16])
            for name, distances in WEBNN_ULP_DISTANCES.items()
            for dtype in (FLOAT32, FLOAT16)
        ),
        ("xla", "sigmoid", "float8_e4m3fn", 1),
        ("xla", "sigmoid", "float8_e5m2", 0),
        ("xla", "exp", "float8_e4m3fn", 0),
        ("xla", "exp", "float8_e5m2", 1),
        ("xla", "tanh", "float8_e4m3fn", 0),
    ],
)
def test_published_profile_limits_ulp_distance(profile, function, dtype, max_distance):
    float_format = ALL_FLOATS[dtype]
    for x in (2.0**-5, -2.5):
        ordinal = float_format.to_ordinals(
            float_format.make_codes(float_format.round_to_code(get_exact_value(function, x)))
        )
        ys = float_format.decode(
            float_format.from_ordinals(
                ordinal + np.array([-max_distance - 1, -max_distance, max_distance, max_distance + 1])
            )
        )
        assert list_acceptance(profile, function, dtype, x, ys) == [False, True, True, False]


@pytest.mark.parametrize(
    ("profile", "function", "dtype", "x", "accepted", "rejected"),
    [
        ("tosa", "sigmoid", FLOAT32, 20, 1 + 2.0**-23, 1.001),
        ("tosa", "sigmoid", FLOAT32, -88, 0, 1e-39),
        ("tosa", "sigmoid", FLOAT32, -87, 1.6458114e-38, 0),
        ("tosa", "sigmoid", FLOAT32, 0, 0.5, 0.5 + 2.0**-24),
        ("tosa", "tanh", FLOAT32, -0.0, -0.0, 0.0),
        ("tosa", "tanh", FLOAT32, 0.0, 0.0, -0.0),
        ("tosa", "tanh", FLOAT32, -1e-20, 0.0, 1e-7),
        ("tosa", "exp", FLOAT16, -np.inf, 0, 2.0**-24),
        ("tosa", "exp", FLOAT16, 11.0859375, np.inf, 60000),
        ("webnn", "sigmoid", FLOAT32, -88, 6.0546e-39, 0),
        ("webnn", "erf", FLOAT32, 9, 1 - 2.0**-10 + 2.0**-24, 1 - 2.0**-10 - 2.0**-24),
        ("xla", "tanh", FLOAT32, 1e-44, 2.9 * 2.0**-126, 3.1 * 2.0**-126),
        ("xla", "sigmoid", FLOAT32, -200, -1e-38, -3e-38),
        ("xla", "sigmoid", FLOAT32, 20, 1, 1 + 2.0**-23),
        ("xla", "tanh", "float8_e5m2", -0.0, -0.0, 0.0),
        ("opencl", "erf", FLOAT32, -0.0, -0.0, 0.0),
        ("opencl", "exp", FLOAT32, -100, 0, 1e-40),
        ("opencl", "exp", FLOAT64, -720, 2.0322308024e-313, 0),
        ("wgsl", "exp", FLOAT32, -1000, 0, 1e-30),
    ],
)
def test_published_profile_handles_special_values_and_flushing(profile, function, dtype, x, accepted, rejected):
    assert list_acceptance(profile, function, dtype, x, [accepted, rejected]) == [True, False]


@pytest.mark.parametrize(
    ("profile", "function", "dtype", "inside", "outside"),
    [
        ("xnnpack", "sigmoid", FLOAT32, 125, 126),
        ("xnnpack", "sigmoid", FLOAT16, -25, -26),
        ("xnnpack", "tanh", FLOAT16, 5, 5.5),
        ("xnnpack", "gelu", BFLOAT16, -10, -10.5),
        ("xnnpack", "exp", FLOAT32, 10, np.nan),
        ("wgsl", "exp", FLOAT32, 88.5, 89),
        ("wgsl", "exp", FLOAT16, -65504, -np.inf),
        ("wgsl", "tanh", FLOAT32, 88, 89),
        ("onednn", "mish", FLOAT32, 100, 101),
    ],
)
def test_published_profile_checks_only_its_input_domain(profile, function, dtype, inside, outside):
    assert [list_acceptance(profile, function, dtype, x, [-7]) for x in (inside, outside)] == [[False], [True]]


def test_xnnpack_allows_one_lsb_in_uint8():
    operation = Operation.from_names("sigmoid", "uint8", Quantization(1 / 16))
    checker = AccuracyChecker(operation, load_profile("xnnpack"))
    make_codes = operation.output_format.make_codes
    assert checker.accepts_outputs((make_codes([0] * 4),), make_codes([126, 127, 129, 130])).tolist() == [
        False,
        True,
        True,
        False,
    ]

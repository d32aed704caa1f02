"""Each accuracy tier at its boundary, against its rule as written out here in fractions."""

import math
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

from sigref import oracle
from sigref.accuracy.checker import AccuracyChecker
from sigref.formats.registry import COMMON_FLOATS
from sigref.functions.catalog import FUNCTIONS
from sigref.functions.operation import Operation, Quantization
from sigref.inputs import edge_cases, sampling
from sigref.profiles.loader import load_profile
from sigref.results.operation_result import ACCURACY_TIERS
from tests.support import mpfr_oracle
from tests.support.plain_rule import STEP


def list_acceptance(profile, function, dtype, arguments, *ys):
    operation = Operation.from_names(function, dtype)
    inputs = tuple(operation.input_format.encode([argument] * len(ys)) for argument in arguments)
    return (
        AccuracyChecker(operation, load_profile(profile))
        .accepts_outputs(inputs, operation.output_format.encode(ys))
        .tolist()
    )


def get_standard_tolerance(function, float_format, x, t):
    """Return the tolerance of `standard` at `x`, away from underflow and from breakpoints."""
    eps = Fraction(float_format.eps)
    magnitude = abs(t)
    ulp = mpfr_oracle.compute_ulp(t, float_format.name)
    if float_format.bits == 8:
        return ulp
    ulps, input_error = (8, 2 * eps) if float_format.bits > 16 else (4, eps * (function == "gelu"))
    sensitivity = abs(mpfr_oracle.compute_exact(function, Fraction(x) * (1 + STEP)) - t) / STEP
    term_sum = max(sum(map(abs, mpfr_oracle.compute_terms(function, x))), magnitude)
    tolerance = (
        ulps * ulp
        + min(input_error * sensitivity, 16 * eps * max(1, magnitude))
        + ulps // 2 * eps * (term_sum - magnitude)
    )
    return tolerance + eps * term_sum * min(
        abs(Fraction(x)), float_format.precision * Fraction(math.log(2))
    ) * function.endswith("_grad")


def get_tier_tolerances(function, float_format, x, t):
    tolerances = {
        "strict": mpfr_oracle.compute_ulp(t, float_format.name) * (1 if float_format.bits == 8 else 4),
        "standard": get_standard_tolerance(function, float_format, x, t),
    }
    tolerances["absolute"] = max(
        tolerances["standard"], min(4 * Fraction(float_format.eps), Fraction(1, 64)) * max(1, abs(t))
    )
    return tolerances | {"approx": max(tolerances["absolute"], max(1, abs(t)) / Fraction(64))}


@pytest.mark.parametrize("function", ["sigmoid", "softplus", "silu", "gelu", "silu_grad"])
@pytest.mark.parametrize("float_format", COMMON_FLOATS.values(), ids=lambda float_format: float_format.name)
def test_tier_accepts_outputs_up_to_tolerance(function, float_format):
    low, high = FUNCTIONS[function].range
    xs = [-0.5, 0.875]
    if float_format.bits > 8:
        xs += [-1.5, -2.5]
    if float_format.bits > 16:
        xs.append(-12.0 if function == "gelu" else -60.0)
    for x in xs:
        t = mpfr_oracle.compute_exact(function, x)
        for profile, tolerance in get_tier_tolerances(function, float_format, x, t).items():
            boundary_ordinals = float_format.to_ordinals(
                float_format.make_codes(
                    [float_format.round_to_code(t - tolerance), float_format.round_to_code(t + tolerance)]
                )
            )
            ys = float_format.decode(
                float_format.from_ordinals((boundary_ordinals[:, None] + np.arange(-2, 3)).ravel())
            ).tolist()
            ys = [y for y in ys if abs(y) >= float_format.smallest_normal]
            expected = [
                (abs(Fraction(y) - t) <= tolerance or y == mpfr_oracle.round_to_dtype(t, float_format.name))
                and low <= y <= high
                for y in ys
            ]
            assert list_acceptance(profile, function, float_format.name, [x], *ys) == expected, (profile, x)


@pytest.mark.parametrize(
    ("best_tier", "function", "dtype", "x", "y", "other_arguments"),
    [
        ("exact", "sigmoid", "float32", 100, 1, ()),
        ("strict", "sigmoid", "float32", 100, 1 - 4 * 2.0**-24, ()),
        ("standard", "sigmoid", "float32", 100, 1 - 5 * 2.0**-24, ()),
        (None, "sigmoid", "float32", 100, 1 + 2.0**-23, ()),
        (None, "sigmoid", "float32", math.inf, 1 - 2.0**-24, ()),
        (None, "sigmoid", "float32", -math.inf, 1e-45, ()),
        (None, "sigmoid", "float32", math.nan, 0.5, ()),
        (None, "sigmoid", "float32", 1, math.nan, ()),
        ("absolute", "sigmoid", "float32", -0.0, 0.5 + 2.0**-24, ()),
        ("standard", "sigmoid", "float32", -88, 0, ()),
        ("standard", "sigmoid", "float32", -200, 1e-38, ()),
        ("absolute", "sigmoid", "float32", -87, 0, ()),
        ("standard", "sigmoid", "float32", -200, -0.0, ()),
        ("standard", "logit", "float32", 1e-40, -math.inf, ()),
        ("standard", "silu", "float32", -89, 0, ()),
        ("standard", "silu", "float32", -89, -3.9e-37, ()),
        ("absolute", "silu", "float32", -89, -4.1e-37, ()),
        ("standard", "silu", "float32", -math.inf, math.nan, ()),
        ("standard", "softmax2", "float32", math.inf, math.nan, (0,)),
        (None, "softplus", "float32", math.inf, math.nan, ()),
        ("exact", "logit", "float8_e4m3fn", 1, math.nan, ()),
        ("standard", "logit", "float8_e4m3fn", 1, 448, ()),
        ("exact", "derivative", "float32", 2, 123, ()),
        ("exact", "bce_with_logits", "float32", 1, 123, (2,)),
    ],
)
def test_tiers_accept_output_from_best_tier_down(best_tier, function, dtype, x, y, other_arguments):
    passed = [
        profile for profile in ACCURACY_TIERS if list_acceptance(profile, function, dtype, (x, *other_arguments), y)[0]
    ]
    assert passed == list(ACCURACY_TIERS[ACCURACY_TIERS.index(best_tier) :] if best_tier else ())


@pytest.mark.parametrize(
    ("profile", "dtype", "max_lsb"),
    [
        ("strict", "int8", 0),
        ("standard", "int8", 1),
        ("absolute", "uint8", 1),
        ("approx", "int8", 4),
        ("approx", "int16", 512),
    ],
)
def test_tier_limits_quantized_error_in_lsb(profile, dtype, max_lsb):
    operation = Operation.from_names("sigmoid", dtype, Quantization(1 / 16))
    midpoint = {"int8": 0, "uint8": 128, "int16": 16384}[dtype]
    actual = operation.output_format.from_ordinals(midpoint + np.array([-max_lsb - 1, -max_lsb, max_lsb, max_lsb + 1]))
    accepted = AccuracyChecker(operation, load_profile(profile)).accepts_outputs(
        (operation.input_format.make_codes([0] * 4),), actual
    )
    assert accepted.tolist() == [False, True, True, False]


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "float8_e4m3fn"])
def test_tier_accepts_all_outputs_of_stricter_tier(function, dtype):
    operation = Operation.from_names(function, dtype)
    random = np.random.default_rng(3)
    float_format = operation.input_format
    x = np.concatenate(
        [
            np.tile(edge_cases.get_special_values(float_format), 9),
            sampling.sample_unsaturated_inputs(operation, 1000, random),
        ]
    )
    inputs = sampling.complete_arguments(operation, x, 3)
    expected = oracle.round_correctly(operation, inputs)
    actual = float_format.from_ordinals(
        np.clip(float_format.to_ordinals(expected) + random.integers(-12, 13, len(x)), *float_format.ordinal_limits)
    )
    checkers = [AccuracyChecker(operation, load_profile(name)) for name in ACCURACY_TIERS]
    assert checkers[0].accepts_outputs(inputs, expected).all()
    assert all(
        (tight.accepts_outputs(inputs, actual) <= loose.accepts_outputs(inputs, actual)).all()
        for tight, loose in pairwise(checkers)
    )


def test_user_profile_inherits_rules_and_scenarios(run, write, module, in_process):
    target = module("(right(x) * np.where(np.abs(x - 5) < 1, 1 - 2e-6, 1)).astype(x.dtype)")
    write("mine.yaml", "extends: standard\nrules: {dtypes: F32, ulp: 64}")
    assert run("check", target, "--effort", "quick").status == 1
    passed = run("check", target, "--effort", "quick", "--profile", "mine.yaml")
    assert (passed.status, passed.json["profile"], passed.result["best_profile"]) == (0, "mine", "approx")
    assert "forward_at_zero_is_one_half" in {scenario["scenario"] for scenario in passed.json["scenarios"]}
    assert run("check", target, "--effort", "quick", "--max-ulp", "64").status == 0


@pytest.mark.parametrize(
    ("text", "fragments"),
    [
        ("extends: standrd", ["p.yaml:1", "standard"]),
        ("rules:\n  - ulps: 3", ["p.yaml:2", "'ulp'"]),
        ("rules:\n  - ulp: -1", ["p.yaml:2"]),
        ("rules:\n  - ulp: 2 * eps", ["not a number"]),
        ("name: x", ["says nothing"]),
    ],
)
def test_load_profile_rejects_invalid_file(run, write, text, fragments):
    assert run("check", "reference", "--profile", write("p.yaml", text)).assert_usage_error(*fragments)


def test_published_profile_covers_only_listed_functions(run, in_process):
    assert run("check", "reference", "--profile", "tosa", "--function", "logit").assert_usage_error("no rule")
    outcome = run("check", "reference", "--profile", "tosa", "--effort", "quick", "--dtype", "float16")
    assert (outcome.status, {result["function"] for result in outcome.json["results"]}) == (
        0,
        {"sigmoid", "tanh", "erf", "exp"},
    )

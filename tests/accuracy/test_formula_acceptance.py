"""What a user's formula accepts at breakpoints, at special values and for its calls, in every command."""

import json
import math

import numpy as np
import pytest
from scipy.special import expit

import sigref
from sigref.accuracy.accumulator import ErrorAccumulator
from sigref.accuracy.checker import AccuracyChecker
from sigref.commands.export import exporter, writers
from sigref.formats.registry import FLOAT32
from sigref.functions.operation import Operation
from sigref.loops.records import TILE_SIZE
from sigref.profiles.loader import load_builtin_profile, load_profile_set
from sigref.vectors.reader import read_vectors
from tests.support import mpfr_oracle
from tests.support.vector_helpers import apply_consumer_rule

HARD_SHRINK = "0 if abs(x) <= 0.5 else x"
CLAMPED_SILU = "silu(min(x, 10))"
SHIFTED_SIGMOID = "sigmoid(x - 20)"
ABOVE_HALF = 0.5 + 2.0**-24
INF = math.inf
NAN = math.nan

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def is_accepted(function, x, y, profile="standard", dtype="float32", max_ulp=None):
    operation = Operation.from_names(function, dtype)
    checker = AccuracyChecker(operation, load_builtin_profile(profile).with_max_ulp(max_ulp))
    return bool(checker.accepts_outputs((operation.input_format.encode([x]),), operation.output_format.encode([y]))[0])


def make_float64_kernel(function):
    """Return a kernel that computes `function` in float64 and rounds once."""
    return lambda x: function(x.astype(np.float64)).astype(x.dtype)


compute_sigmoid = make_float64_kernel(expit)
compute_softplus = make_float64_kernel(lambda x: np.logaddexp(0, x))


def compute_silu(x):
    wide = x.astype(np.float32)
    return (wide * expit(wide)).astype(x.dtype)


def compute_hard_shrink(x):
    """Wrong at ±0.5."""
    return np.where(np.abs(x) < 0.5, 0, x)


@pytest.mark.parametrize(
    ("function", "x", "y", "expected"),
    [
        (HARD_SHRINK, 0.5, 0.5, False),
        (HARD_SHRINK, -0.5, -0.5, False),
        (HARD_SHRINK, ABOVE_HALF, 0, False),
        (HARD_SHRINK, ABOVE_HALF, ABOVE_HALF, True),
        ("x if 0.5 < x < 6 else 0", 6, 6, False),
        ("1 if min(-2 * x, 4) >= 3 else 0", -1.5, 0, False),
        ("0 if x <= 0.3 else x", 0.3, 0, True),  # float32 rounds 0.3 up
        ("0 if x / 3 <= 1 else x", 3, 3, True),  # x / 3 may be rounded
        (f"({HARD_SHRINK})_grad", 0.5, 1, True),
        (f"({HARD_SHRINK})_grad", 0.5, 0, True),
        (f"({HARD_SHRINK})_grad", ABOVE_HALF, 0, False),
    ],
)
def test_checker_takes_exact_branch_at_representable_constant(function, x, y, expected):
    assert is_accepted(function, x, y) == expected


@pytest.mark.parametrize(
    ("function", "x", "y", "expected"),
    [
        ("1 / sqrt(x)", -0.0, -INF, True),
        ("1 / sqrt(x)", -0.0, INF, True),
        ("1 / sqrt(x)", 0.0, -INF, False),
        ("1 / sqrt(x)", -0.0, NAN, False),
        ("1 / sqrt(abs(x))", -0.0, -INF, False),
        ("x**-0.5", -0.0, -INF, True),
        ("x**-0.5", -INF, 0, True),
        ("x**1.5", -INF, INF, True),
        ("x**1.5", -INF, NAN, True),
        ("x**1.5", -INF, -INF, False),
        ("x**1.5", -1, 1, False),
        ("sqrt(x)", -INF, INF, False),
        ("sqrt(1 / x)", -0.0, NAN, True),
        ("tanh(1 / sqrt(x))", -0.0, -1, True),
        ("log(1 + exp(sqrt(x) - 50))", -0.0, 0, False),  # 0 is a rounding error, whatever the sign of sqrt(-0)
        ("1 / expm1(x)", -0.0, INF, False),
        ("expm1(x) / x", 0.0, NAN, False),  # an indeterminate form has only its limit
        ("x - sqrt(abs(x))", INF, NAN, False),
    ],
)
def test_checker_accepts_ieee_special_values(function, x, y, expected):
    assert is_accepted(function, x, y, "exact") == expected


def test_checker_accepts_special_value_of_gate():
    checker = AccuracyChecker(Operation.from_names("(1 / sqrt(x))_gated", "float32"), load_builtin_profile("strict"))
    inputs = FLOAT32.encode([-0.0, 0.0]), FLOAT32.encode([-2, -2])
    assert checker.accepts_outputs(inputs, FLOAT32.encode([INF, INF])).tolist() == [True, False]


def find_failing_inputs(function, kernel, dtype):
    operation = Operation.from_names(function, dtype)
    float_format = operation.input_format
    values = np.random.default_rng(0).uniform(-120, 60, 2000)
    codes = float_format.encode([*values, *values / 1000, 0, INF, -INF, NAN, float_format.max_finite / 2])
    x = codes.view(float_format.native_dtype)
    outputs = kernel(x).astype(x.dtype).view(float_format.storage_dtype)
    return float_format.decode(
        codes[~AccuracyChecker(operation, load_builtin_profile("standard")).accepts_outputs((codes,), outputs)]
    )


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize(
    ("function", "kernel"),
    [
        (CLAMPED_SILU, lambda x: compute_silu(np.minimum(x, 10))),
        ("min(max(silu(x), -10), 10)", lambda x: np.clip(compute_silu(x), -10, 10)),
        ("3 * silu(x - 2)", lambda x: 3 * compute_silu(x - 2)),
        (SHIFTED_SIGMOID, lambda x: compute_sigmoid(x - 20)),
        ("sigmoid(3 * x - 20)", lambda x: compute_sigmoid(3 * x - 20)),
        ("softplus(4 * x) / 4", lambda x: compute_softplus(4 * x) / 4),
    ],
)
def test_checker_keeps_tolerance_and_exemptions_of_call(function, kernel, dtype):
    assert not len(find_failing_inputs(function, kernel, dtype))


@pytest.mark.parametrize(
    ("function", "kernel"),
    [
        (CLAMPED_SILU, compute_silu),
        (CLAMPED_SILU, lambda x: np.minimum(compute_silu(x), 10)),
        (CLAMPED_SILU, lambda x: np.where(x < -80, 0, compute_silu(np.minimum(x, 10)))),
        (SHIFTED_SIGMOID, lambda x: compute_sigmoid(x - 20.0001)),
        (SHIFTED_SIGMOID, lambda x: 0.5 + 0.5 * np.tanh((x - 20) / 2)),
        ("1 - sigmoid(x)", lambda x: 1 - compute_sigmoid(x)),
        ("exp(x) - 1", lambda x: np.exp(x) - 1),
        ("log(sigmoid(x))", lambda x: np.maximum(-compute_softplus(-x), -87.4)),
    ],
)
def test_checker_rejects_wrong_kernel_of_call(function, kernel):
    assert np.isfinite(find_failing_inputs(function, kernel, "float32")).any()


@pytest.mark.parametrize("x", [-88.0, -89.0, -100.0, -3.0, -INF])
def test_checker_accepts_same_outputs_for_clamped_call_as_for_callee(x):
    exact = float(mpfr_oracle.compute_exact("silu", x)) if math.isfinite(x) else -0.0
    nearby = FLOAT32.from_ordinals(FLOAT32.to_ordinals(FLOAT32.encode([exact])) + np.arange(-400, 401))
    outputs = np.append(nearby, FLOAT32.encode([0, exact / 2, 1.9 * exact, 2.1 * exact, -exact, NAN, INF]))
    inputs = (FLOAT32.encode([x] * len(outputs)),)
    callee, call = (
        AccuracyChecker(Operation.from_names(name, "float32"), load_builtin_profile("standard"))
        for name in ("silu", CLAMPED_SILU)
    )
    assert call.accepts_outputs(inputs, outputs).tolist() == callee.accepts_outputs(inputs, outputs).tolist()


def test_checker_carries_only_exemptions_under_max_ulp_and_nothing_under_strict():
    x = float(np.float32(-58.32604))
    output = float(mpfr_oracle.compute_exact("sigmoid", float(np.float32(x - 20))))
    assert is_accepted(SHIFTED_SIGMOID, x, output)
    assert not is_accepted(SHIFTED_SIGMOID, x, output, max_ulp=8)
    assert not is_accepted(SHIFTED_SIGMOID, x, output, "strict")
    assert is_accepted(CLAMPED_SILU, -89, 0, max_ulp=8)
    assert not is_accepted(CLAMPED_SILU, -89, 0, "strict")


def test_checker_keeps_exemptions_of_call_in_derivative():
    assert is_accepted(f"({CLAMPED_SILU})_grad", -89, 0)
    assert not is_accepted(f"({CLAMPED_SILU})_grad", -80, 0)


def test_checker_gives_calls_in_built_in_function_no_tolerance():
    assert (
        AccuracyChecker(Operation.from_names("quick_gelu", "float32"), load_builtin_profile("standard")).call_tolerance
        is None
    )


@pytest.mark.parametrize(
    ("function", "kernel", "x", "failure_count"),
    [
        (HARD_SHRINK, compute_hard_shrink, 0.5, 1),
        ("1 / sqrt(x)", make_float64_kernel(lambda x: 1 / np.sqrt(x)), -0.0, 0),
        (CLAMPED_SILU, compute_silu, -89, 0),
        (CLAMPED_SILU, compute_silu, 11, TILE_SIZE),
        (SHIFTED_SIGMOID, lambda x: compute_sigmoid(x - 20), -50, 0),
        (SHIFTED_SIGMOID, lambda x: np.where(x > -50.001, 0, compute_sigmoid(x - 20)), -50, 262),
    ],
)
def test_accumulator_gives_same_statuses_on_code_range_path(function, kernel, x, failure_count):
    codes = FLOAT32.encode([x]) + np.arange(TILE_SIZE, dtype=np.uint32)
    outputs = kernel(codes.view(np.float32)).view(np.uint32)
    fast, elementwise = (
        ErrorAccumulator(Operation.from_names(function, "float32"), load_profile_set("standard")) for _ in range(2)
    )
    assert fast.uses_code_ranges
    assert np.count_nonzero(fast.check_outputs((codes,), outputs)) == failure_count
    elementwise.check_elementwise((codes,), outputs)
    assert fast.counters.counts.tolist() == elementwise.counters.counts.tolist()
    assert fast.build_result().failed_tier_count == elementwise.build_result().failed_tier_count


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (HARD_SHRINK, "float32"),
        ("x**-0.5", "float32"),
        (CLAMPED_SILU, "float32"),
        (SHIFTED_SIGMOID, "bfloat16"),
        ("softplus(4 * x) / 4", "float16"),
        (f"({CLAMPED_SILU})_gated", "bfloat16"),
    ],
)
def test_export_and_verify_accept_same_outputs_as_check(work_directory, function, dtype):
    operation = Operation.from_names(function, dtype)
    float_format = operation.input_format
    x = float_format.encode([-0.0, -INF, -89, -50.3, 0.5, 30000])
    inputs = (x, float_format.encode([3] * len(x)))[: operation.function.arity]
    vectors = exporter.build_vectors(operation, load_builtin_profile("standard"), [(("mine",), inputs)], 0, count=60)
    text = "".join(writers.DATA_FORMATS["json"](vectors))
    (work_directory / "vectors.json").write_text(text)
    ordinals = [
        float_format.to_ordinals(endpoint) + offset for endpoint in (vectors.low, vectors.high) for offset in (-1, 0, 1)
    ]
    constants = [float_format.encode([value] * len(vectors)) for value in (0, 0.5, INF, -INF, NAN)]
    outputs = np.concatenate([float_format.from_ordinals(np.clip(ordinals, *float_format.ordinal_limits)), constants])
    exported = apply_consumer_rule(json.loads(text), float_format, outputs)
    stored_operation, stored_profile, _ = read_vectors(work_directory / "vectors.json")
    for checker in (
        AccuracyChecker(operation, load_builtin_profile("standard")),
        AccuracyChecker(stored_operation, stored_profile),
    ):
        assert [checker.accepts_outputs(vectors.inputs, row).tolist() for row in outputs] == exported.tolist()


@pytest.mark.usefixtures("in_process")
def test_check_tries_breakpoint_itself():
    def compute_threshold(x):
        return np.where(x < 1.2109375, 0, x)

    report = sigref.check(compute_threshold, "0 if x <= 1.2109375 else x", effort="quick")
    assert {tuple(failure.input) for failure in report.results[0].failures} == {("0x3f9b0000",)}


@pytest.mark.usefixtures("in_process")
def test_check_names_exemption_of_call():
    report = sigref.assert_conforms(lambda x: compute_silu(np.minimum(x, 10)), CLAMPED_SILU, effort="quick")
    assert {"flush_times_x", "nan_at_infinity"} <= set(report.results[0].allowances)

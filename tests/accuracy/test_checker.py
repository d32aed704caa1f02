"""Outputs for which a checker can easily give the wrong status or the wrong error."""

import math
from fractions import Fraction

import numpy as np
import pytest

import sigref
from sigref import oracle
from sigref.accuracy import self_test
from sigref.accuracy.accumulator import ErrorAccumulator
from sigref.accuracy.checker import AccuracyChecker
from sigref.accuracy.code_ranges import CodeRangePath
from sigref.formats.registry import ALL_FLOATS, FLOAT32, FLOAT64
from sigref.functions.operation import Operation, Quantization
from sigref.loops.records import TILE_SIZE
from sigref.profiles.loader import load_builtin_profile, load_profile_set
from sigref.profiles.model import Profile, ProfileRule, ProfileSet
from tests.support import mpfr_oracle
from tests.support.plain_rule import PlainRule


def make_profile(**parameters):
    return Profile("mine", "", (ProfileRule(parameters),), "mine")


def get_accepted_mask(profile, function, dtype, arguments, ys):
    operation = Operation.from_names(function, dtype)
    inputs = tuple(operation.input_format.encode([argument] * len(ys)) for argument in arguments)
    return AccuracyChecker(operation, profile).accepts_outputs(inputs, operation.output_format.encode(ys)).tolist()


def offset_by_ulps(value, float_format, offsets):
    return float_format.decode(
        float_format.from_ordinals(float_format.to_ordinals(float_format.encode([value])) + np.array(offsets))
    ).tolist()


@pytest.mark.parametrize("x", [0.3, 2.0**-60, -300, -708.39641853226408, -730])
def test_checker_counts_ulp_distance_exactly_in_float64(x):
    offsets = [-200, *range(-4, 5), 200]
    ys = offset_by_ulps(
        mpfr_oracle.round_to_dtype(mpfr_oracle.compute_exact("sigmoid", x), "float64"), FLOAT64, offsets
    )
    assert get_accepted_mask(make_profile(or_steps=3), "sigmoid", "float64", [x], ys) == [
        abs(offset) <= 3 for offset in offsets
    ]


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e4m3fnuz"])
def test_checker_counts_no_ulp_distance_from_overflow_without_infinity(dtype):
    ys = ALL_FLOATS[dtype].decode(ALL_FLOATS[dtype].enumerate_codes())
    assert mpfr_oracle.round_to_dtype(mpfr_oracle.compute_exact("exp", 6.5), dtype) == math.inf
    assert get_accepted_mask(make_profile(or_steps=8), "exp", dtype, [6.5], ys) == np.isnan(ys).tolist()


@pytest.mark.parametrize(
    ("profile", "function", "dtype", "arguments", "y", "expected"),
    [
        # The exact value is just below 1/2, so its ULP is that of the lower binade.
        ("strict", "bce_with_logits_grad", "float64", (-5e-324, 0), 0.5 - 8 * 2.0**-54, False),
        ("strict", "bce_with_logits_grad", "float64", (-5e-324, 0), 0.5 - 4 * 2.0**-54, True),
        ("strict", "bce_with_logits_grad", "float64", (-5e-324, 0), 0.5 + 4 * 2.0**-54, False),
        # Its derivative there is zero, which a finite difference would miss.
        ("standard", "double_sigmoid", "float64", (1,), 3e-46, False),
        # A tolerance that was rounded would give the other verdict.
        ("xla", "tanh", "float64", (18.71497387511852,), 0.9999999999999954, True),
        ("approx", "logit", "float64", (0.9980506822612084,), 6.335798447305663, False),
        # A subnormal result may fall toward zero, but neither rise nor change its sign.
        ("standard", "sigmoid", "float16", (-30,), 5.8e-5, False),
        ("standard", "sigmoid", "float16", (-10,), 0, True),
        ("standard", "silu", "float16", (-13,), 6e-5, False),
        ("standard", "tanh", "float16", (3e-5,), -3e-5, False),
        ("standard", "tanh", "float16", (3e-5,), 1e-5, True),
        # Both terms are subnormal, and the larger is lost.
        ("standard", "bce_with_logits_grad", "float16", (-11.921875, 4.77e-7), -4.77e-7, True),
        ("standard", "bce_with_logits_grad", "float16", (-11.921875, 4.77e-7), -2e-6, False),
        # These saturate, so a flushed gate loses a significant output.
        ("standard", "softsign", "float32", (8.5e37,), 0, False),
        ("standard", "softsign_grad", "float32", (1e13,), 0, False),
    ],
)
def test_checker_decides_borderline_output(profile, function, dtype, arguments, y, expected):
    *arguments, y = ALL_FLOATS[dtype].decode(ALL_FLOATS[dtype].encode([*arguments, y])).tolist()
    assert (
        PlainRule(load_builtin_profile(profile), Operation.from_names(function, dtype)).accepts_output(arguments, y)
        == expected
    )
    assert get_accepted_mask(load_builtin_profile(profile), function, dtype, arguments, [y]) == [expected]


@pytest.mark.parametrize(
    ("function", "arguments"), [("logit", (0.5 - 2.0**-54,)), ("logit", (0.5,)), ("bce_with_logits_grad", (0.0, 0.5))]
)
def test_checker_refines_cancellation_near_exact_value(function, arguments):
    profile = make_profile(cancellation=2.0**-50)
    exact = mpfr_oracle.compute_exact(function, *arguments)
    tolerance = PlainRule(profile, Operation.from_names(function, "float64")).compute_tolerance(arguments[0], arguments)
    ys = offset_by_ulps(float(exact + tolerance), FLOAT64, [-(2**20), -64, 64, 2**20])
    assert get_accepted_mask(profile, function, "float64", arguments, ys) == [True, True, False, False]


@pytest.mark.parametrize("function", ["bce_with_logits", "softmax2", "swiglu"])
def test_checker_checks_nan_second_argument_only_with_nan_inputs(function):
    for is_checked in (True, False):
        accepted = get_accepted_mask(
            make_profile(nan_inputs=is_checked), function, "float32", (1, math.nan), [7, math.nan]
        )
        assert accepted == [not is_checked, True]


@pytest.mark.parametrize("function", ["glu", "swiglu", "hard_sigmoid_gated", "silu_backward"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_checker_requires_nan_for_nan_gate(function, dtype):
    numbers = [0.0, -0.0, 1e-7, 1, -3, math.inf, -math.inf]
    for u in numbers:
        accepted = get_accepted_mask(
            load_builtin_profile("standard"), function, dtype, (math.nan, u), [*numbers, math.nan]
        )
        assert accepted == [False] * len(numbers) + [True], u


@pytest.mark.parametrize("u", [0.0, 3.0, math.inf])
def test_checker_skips_product_where_gate_is_unchecked(u):
    assert get_accepted_mask(
        load_builtin_profile("standard"), "derivative_gated", "float32", (-0.5, u), [-2.25, math.nan]
    ) == [True, True]
    assert get_accepted_mask(load_builtin_profile("standard"), "derivative_gated", "float32", (0.5, u), [-2.25]) == [
        False
    ]


def test_checker_dequantizes_tiny_scale_exactly():
    operation = Operation.from_names("tanh", "int8", Quantization(1e-9, output_scale=2e-9))
    codes = range(-128, 128)
    expected = [round(mpfr_oracle.compute_exact("tanh", code * Fraction(1e-9)) / Fraction(2e-9)) for code in codes]
    x = operation.input_format.from_ordinals(np.array(codes))
    y = operation.output_format.from_ordinals(np.array(expected))
    assert np.array_equal(oracle.round_correctly(operation, (x,)), y)
    assert AccuracyChecker(operation, load_builtin_profile("exact")).accepts_outputs((x,), y).all()


@pytest.mark.parametrize("x", [0.3, -1.7, 5.0])
def test_ulp_error_near_root_is_independent_of_batch_length(x):
    label = mpfr_oracle.round_to_dtype(mpfr_oracle.compute_exact("sigmoid", x), "float64")
    exact = mpfr_oracle.compute_exact("bce_with_logits_grad", x, label)
    (y,) = offset_by_ulps(mpfr_oracle.round_to_dtype(exact, "float64"), FLOAT64, [1])
    batches = (
        np.full(count, x) for count in (1, oracle.MAX_DIRECT_EVALUATIONS, oracle.MAX_DIRECT_EVALUATIONS + 1, 100)
    )
    (error,) = {float(sigref.ulp_error("bce_with_logits_grad", batch, label, got=y)[0]) for batch in batches}
    assert error == pytest.approx(float(mpfr_oracle.compute_ulp_error(y, exact, "float64")), abs=2.0**-10)


def make_tile(x):
    return FLOAT32.encode([x]) + np.arange(TILE_SIZE, dtype=np.uint32)


def accumulate_by_both_paths(function, profile, x, actual):
    """Yield the result of the code-range path, and then that of the elementwise path."""
    for sign in (1, -1):
        accumulator = ErrorAccumulator(
            Operation.from_names(function, "float32"), ProfileSet(profile, load_profile_set("exact").tiers)
        )
        accumulator.check_outputs((x[::sign].copy(),), actual[::sign].copy())
        yield accumulator.build_result()


@pytest.mark.parametrize(("function", "first"), [("tanh", 1e-20), ("silu", 100), ("softplus", 100)])
@pytest.mark.parametrize("offset", [-2, 2])
def test_accumulator_counts_errors_beyond_bound_as_violations(function, first, offset):
    x = make_tile(first)  # each exact value is nearly x, and on the same side of it
    actual = x + offset if offset > 0 else x - -offset
    is_beyond = (
        mpfr_oracle.compute_ulp_error(
            FLOAT32.decode_scalar(actual[0]),
            mpfr_oracle.compute_exact(function, FLOAT32.decode_scalar(x[0])),
            "float32",
        )
        > 2
    )
    for result in accumulate_by_both_paths(function, load_builtin_profile("exact").with_max_ulp(2), x, actual):
        assert result.violations == result.errors_beyond["2"] == TILE_SIZE * is_beyond


def test_accumulator_measures_constant_tile_up_to_last_checked_input():
    x = make_tile(8)
    y = mpfr_oracle.round_to_dtype(mpfr_oracle.compute_exact("sigmoid", 8), "float32")
    last = FLOAT32.decode_scalar(x[3000])
    for result in accumulate_by_both_paths(
        "sigmoid", make_profile(ulp=1000, inputs_within=last), x, FLOAT32.encode([y] * TILE_SIZE)
    ):
        assert (result.violations, result.unjudged) == (0, TILE_SIZE - 3001)
        assert result.max_ulp == pytest.approx(
            float(mpfr_oracle.compute_ulp_error(y, mpfr_oracle.compute_exact("sigmoid", last), "float32"))
        )


@pytest.mark.parametrize("function", ["silu", "softplus", "gelu", "mish", "elu", "hard_swish"])
def test_accumulator_reports_negligible_error_for_identity_at_large_x(function):
    for x in map(make_tile, (200, 1e10, 1e30, 3e38)):
        for result in accumulate_by_both_paths(function, load_builtin_profile("exact"), x, x):
            assert (result.violations, result.misrounded) == (0, 0)
            assert max(result.max_ulp, result.max_absolute_error) < 1e-9


def test_accumulator_falls_back_with_note_after_failed_self_test(monkeypatch):
    x = make_tile(0.3)
    actual = (
        oracle.round_correctly(Operation.from_names("sigmoid", "float32"), (x,))
        + np.arange(TILE_SIZE, dtype=np.uint32) % 13
    )
    fast = next(accumulate_by_both_paths("sigmoid", load_builtin_profile("standard"), x, actual))
    monkeypatch.setattr(self_test, "run_self_test", lambda *_: False)
    monkeypatch.delattr(CodeRangePath, "bind_check")
    elementwise = next(accumulate_by_both_paths("sigmoid", load_builtin_profile("standard"), x, actual))
    assert (fast.notes, elementwise.notes) == ([], [self_test.SELF_TEST_FAILED_NOTE])
    assert 0 < fast.violations < fast.misrounded
    for name in ("inputs", "violations", "misrounded", "errors_beyond", "best_profile", "max_ulp"):
        assert getattr(fast, name) == getattr(elementwise, name), name


def test_self_test_detects_code_range_loop_that_loses_status():
    class MiscompiledPath(CodeRangePath):
        def bind_check(self, first_code, actual, flags):
            check_block = super().bind_check(first_code, actual, flags)
            return lambda: (check_block(), flags[-1:].fill(0))

    operation = Operation.from_names("sigmoid", "float32")
    tiers = load_profile_set("exact").tiers
    assert self_test.matches_elementwise_path(CodeRangePath, operation, tiers)
    assert not self_test.matches_elementwise_path(MiscompiledPath, operation, tiers)


@pytest.mark.parametrize(("factor", "status"), [(1.05, 0), (1, 1)])
def test_sweep_accepts_derivative_of_formula(run, write, in_process, factor, status):
    write(
        "k.py", f"import numpy as np\nf = lambda x: ({factor} * np.exp(np.minimum(x, 0, dtype=float))).astype(x.dtype)"
    )
    outcome = run("sweep", "k.py:f", "--function", "(1.05 * elu(x))_grad", "--dtype", "float16", "--jobs", "1")
    assert (outcome.status, outcome.result["inputs"]) == (status, 1 << 16)


def test_max_ulp_is_finite_where_the_exact_value_just_overflows(tmp_path):
    def compute_clamped_exp(x):
        return np.exp(np.minimum(x, np.float32(88.7228)))

    report = sigref.sweep(compute_clamped_exp, "exp", low=88.5, high=89, json=str(tmp_path / "result.json"))
    (result,) = report.results
    actual = float(compute_clamped_exp(np.float32(89)))
    assert result.max_ulp == pytest.approx((math.exp(89) - actual) / 2.0**105)


def test_sweep_counts_one_wrong_subnormal_where_zero_has_no_value():
    def compute_with_one_wrong_output(x):
        return np.where(x.view(np.uint32) == 0x1800, 1, -np.log(x.astype(np.float64))).astype(np.float32)

    formula = "-log(x) if x > 0 else log(x - 1)"
    report = sigref.sweep(compute_with_one_wrong_output, formula, low="0x00001000", high="0x00002fff")
    assert report.results[0].violations == 1

"""Tests of formulas with singularities or overflow, and of ranges of inputs for which no table can be fitted."""

import math
from fractions import Fraction

import numpy as np
import pytest

import sigref
from sigref.commands.sweep import plan
from sigref.commands.sweep.plan import SweepPlan
from sigref.formats.bounds import Bounds
from sigref.functions.catalog import BUILT_IN, Catalog
from sigref.functions.operation import Operation
from sigref.oracle import untabulated
from sigref.oracle.tables import loader
from sigref.oracle.tables.pieces import NARROW
from tests.support import mpfr_oracle
from tools import fuzz_formulas

ASINH = "log(x + sqrt(x**2 + 1))"  # has no table below about −11


def make_operation(formula, dtype="float32", low=None, high=None):
    return Operation.from_names(Catalog.from_sources((), [formula]).get_function(formula), dtype).with_bounds(
        Bounds(low, high)
    )


def compute_asinh(x):
    return np.arcsinh(x.astype(np.float64)).astype(x.dtype)


def compute_wrong_asinh(x):
    """Return asinh(`x`), but 0.1% too large from −10^6 to −100, where there is no table."""
    return np.where((x > -1e6) & (x < -100), np.float32(1.001), np.float32(1)) * compute_asinh(x)


@pytest.fixture
def small_sweep_limit(monkeypatch):
    monkeypatch.setattr(plan, "MAX_UNTABULATED_INPUTS", 256)


@pytest.mark.parametrize(
    ("formula", "singularity", "limit"),
    [("log(x) / (x - 1)", 1, 1), ("0.01 * (x + 55) / (1 - exp(-(x + 55) / 10))", -55, 0.1)],
)
def test_table_covers_removable_singularity(formula, singularity, limit):
    x = (np.float32(singularity).view(np.uint32) + np.arange(-20, 21)).astype(np.uint32).view(np.float32)
    exact = (
        Fraction(limit) if value == singularity else mpfr_oracle.compute_exact(formula, value) for value in x.tolist()
    )
    assert sigref.correctly_rounded(formula, x).tolist() == [
        mpfr_oracle.round_to_dtype(value, "float32") for value in exact
    ]
    assert not untabulated.find_ranges(make_operation(formula))


@pytest.mark.parametrize(
    ("formula", "singularity", "expected"),
    [("log(x / 55) / (x - 55)", 55, -1 / 6050), ("atan((x + 55) / expm1(-3 * (x + 55)))", -55, -0.45)],
)
def test_derivative_has_limit_at_removable_singularity(formula, singularity, expected):
    assert sigref.correctly_rounded(f"({formula})_grad", singularity) == expected


def test_table_covers_exponents_beyond_float_range():
    x = np.linspace(-15, 15, 31, dtype=np.float32)
    derivative = "exp(-exp(-x)) * (1 + x * exp(-x))"
    expected = [
        mpfr_oracle.round_to_dtype(mpfr_oracle.compute_exact(derivative, value), "float32") for value in x.tolist()
    ]
    actual = sigref.correctly_rounded("(x * exp(-exp(-x)))_grad", np.append(x, np.float32([-800, -1e30])))
    assert actual.tolist() == [*expected, 0, 0]


@pytest.mark.parametrize(
    ("formula", "equivalent"),
    [
        ("log(1 - sigmoid(x))", "-softplus(x)"),
        (ASINH, ASINH),
        (f"({ASINH})_grad", "1 / sqrt(x**2 + 1)"),
        ("1 / tanh(x) - 1 / x", "1 / tanh(x) - 1 / x"),
        ("log(erfc(-x / sqrt(2)) / 2)", "log(erfc(-x / sqrt(2)) / 2)"),
    ],
)
def test_correctly_rounded_matches_mpfr_with_and_without_table(formula, equivalent):
    x = np.float32([-9000.5, -700, -40, -11.5, -3, -1e-9, 1e-9, 0.7, 15, 40, 700, 9000.5])
    expected = [
        mpfr_oracle.round_to_dtype(mpfr_oracle.compute_exact(equivalent, value), "float32") for value in x.tolist()
    ]
    assert sigref.correctly_rounded(formula, x).tolist() == expected


def test_check_samples_untabulated_range_and_states_it():
    report = sigref.check(compute_asinh, ASINH, "float32", effort="quick")
    assert report.passed
    assert any("no table for x in [-3.4028235e+38, -11." in note and "256" in note for note in report.results[0].notes)
    assert not sigref.check(compute_wrong_asinh, ASINH, "float32", effort="quick", keyword="binade").passed


def test_check_has_no_note_within_tabulated_bounds():
    report = sigref.check(compute_asinh, ASINH, "float32", effort="quick", low=-10, high=10)
    assert report.passed
    assert not report.results[0].notes


@pytest.mark.usefixtures("small_sweep_limit")
def test_sweep_counts_only_sampled_inputs():
    report = sigref.sweep(compute_asinh, ASINH, "float32", low=-1e30, high=-11)
    operation = make_operation(ASINH, low="-1e30", high="-11")
    ((_, last),) = untabulated.find_ranges(operation)
    tabulated_count = operation.bounds.get_index_range(operation.input_format)[1] - last
    assert report.passed
    assert report.results[0].inputs == tabulated_count + 256
    assert report.coverage.is_sampled
    assert any("at most 256 inputs" in note for note in report.results[0].notes)
    assert not sigref.sweep(compute_wrong_asinh, ASINH, "float32", low=-1e30, high=-11).passed


def test_sweep_checks_every_input_of_short_untabulated_range():
    def compute_with_one_error(x):
        return np.where(x == np.float32(-200.03), np.float32(-6), compute_asinh(x))

    report = sigref.sweep(compute_with_one_error, ASINH, "float32", low=-200.0625, high=-200)
    assert report.results[0].inputs == 4097
    assert sum(failure.count for failure in report.results[0].failures) == 1
    assert not report.coverage.is_sampled


def test_plan_refuses_all_samples_in_long_untabulated_range():
    with pytest.raises(sigref.UsageError, match=r"--samples all: .* x in \[-100"):
        SweepPlan.from_options(make_operation(ASINH, low="-100", high="0"), "all", 0)


@pytest.mark.usefixtures("small_sweep_limit")
@pytest.mark.parametrize(("high", "expected_count"), [(None, 100_000), ("-100", 256)])
def test_sampled_plan_limits_untabulated_inputs(high, expected_count):
    plan = SweepPlan.from_options(make_operation(ASINH, high=high), 100_000, 0)
    x = np.concatenate(
        [block.generate_inputs()[0] for unit in plan.split_into_units() for block in unit.split_into_blocks()]
    ).view(np.float32)
    assert len(x) == plan.samples == expected_count
    assert 200 <= np.count_nonzero((x < -12) & (x > -math.inf)) <= 256


def test_limit_piece_count_drops_densest_binade(monkeypatch):
    table = loader.get_table(BUILT_IN.get_function("sigmoid").expression, NARROW)
    rows = np.array(
        list(zip(table.starts[:-1].view(np.float64), table.pieces, strict=True)), loader._make_row_dtype(NARROW)
    )
    monkeypatch.setattr(loader, "MAX_PIECES", len(rows) - 1)
    limited = loader._limit_piece_count(rows.copy(), NARROW)
    (index,) = np.flatnonzero(limited["piece"]["rel_error_bound"] == np.inf)
    assert limited["start"][index + 1] == 2 * limited["start"][index]


@pytest.mark.parametrize("index", range(6))
def test_fuzz_case_agrees_with_mpfr(index):
    outcome = fuzz_formulas.run_case(1, index)
    assert not outcome.failures
    assert not outcome.usage_error
    assert outcome.counts["float32 table values equal"] >= 30


def test_fuzz_case_detects_error_of_one_ulp(monkeypatch):
    correctly_rounded = sigref.correctly_rounded
    monkeypatch.setattr(sigref, "correctly_rounded", lambda name, x: np.nextafter(correctly_rounded(name, x), np.inf))
    assert fuzz_formulas.run_case(1, 2).counts["float32 table values wrong"] >= 90

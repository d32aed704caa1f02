"""Formulas with many exact values on or near a tie, which the tables must round and count without mpmath."""

from fractions import Fraction

import numpy as np
import pytest

from sigref import oracle
from sigref.accuracy.accumulator import ErrorAccumulator
from sigref.formats.registry import FLOAT32
from sigref.functions.catalog import Catalog
from sigref.functions.operation import Operation, Quantization
from sigref.loops.records import TILE_SIZE
from sigref.oracle import evaluator
from sigref.profiles.loader import load_profile_set
from tests.support import mpfr_oracle

NONLINEAR_FORMULAS = ["x * tanh(x)", "max(x, 0)**2", "x * x / 3 + x**5", "hard_swish", "derivative"]
LINEAR_CASES = [
    ("3 * x", 1.7),
    ("1.5 * tanh(x)", -1e-20),
    ("x + 1", 1.5),
    ("0.2 * x + 0.5", 7),
    ("1.5 * x - 0.5", 3e15),
]
PRECISION_BITS = 900


def make_operation(text):
    return Operation.from_names(Catalog.from_sources((), [text]).get_function(text), "float32")


def round_with_mpfr(text, x):
    return FLOAT32.encode(
        [
            mpfr_oracle.round_to_dtype(mpfr_oracle.compute_exact(text, value, bits=PRECISION_BITS), "float32")
            for value in x.tolist()
        ]
    )


@pytest.mark.parametrize("text", NONLINEAR_FORMULAS)
def test_oracle_rounds_squares_on_ties_without_mpmath(text, monkeypatch):
    random = np.random.default_rng(3)
    significands = random.integers(2**11, 2**12, 300) * 2 + 1  # so that about half of the squares have 25 bits
    x = np.ldexp(significands, random.choice([-88, -80, -76, -50, -30, -24, -18, -13], 300))
    oracle.evaluate_values(operation := make_operation(text), (FLOAT32.encode(x[:1]),))
    monkeypatch.setattr(evaluator, "refine_values", None)
    rounded = oracle.get_rounded_codes(operation, oracle.evaluate_values(operation, (FLOAT32.encode(x),)))
    assert np.array_equal(rounded, round_with_mpfr(text, x))


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("silu", 2e-39),
        ("silu", -2e-38),
        ("hard_swish", -1e-42),
        ("x * tanh(x)", 3e-9),
        ("x * tanh(x)", -3e-22),
        *LINEAR_CASES,
    ],
)
@pytest.mark.parametrize("profile", ["exact", "standard"])
def test_code_range_path_counts_each_misrounded_tie(text, start, profile):
    x = (FLOAT32.encode([start])[0] + np.arange(TILE_SIZE)).astype(np.uint32)
    values = FLOAT32.decode(x)
    exact = [mpfr_oracle.compute_exact(text, value, bits=PRECISION_BITS) for value in values.tolist()]
    expected = round_with_mpfr(text, values)
    one_misrounded = np.where(np.arange(TILE_SIZE) == 77, expected + 1, expected).astype(np.uint32)
    # In float64 the residual is lost, so these break each tie one way.
    approximate = np.array(exact, float)
    for actual in (
        expected,
        one_misrounded,
        *(FLOAT32.encode(approximate * (1 + sign * 2.0**-40)) for sign in (-1, 0, 1)),
    ):
        accumulator = ErrorAccumulator(make_operation(text), load_profile_set(profile))
        accumulator.bind_code_range_check(np.array([x[0]], np.int64), actual, np.empty(TILE_SIZE, np.uint8))()
        result = accumulator.build_result()
        misrounded_count = np.count_nonzero(actual != expected)
        assert (result.misrounded, result.violations) == (misrounded_count, misrounded_count * (profile == "exact"))
        assert (result.best_profile == "exact") == (misrounded_count == 0)


@pytest.mark.parametrize(
    ("text", "scale", "start"),
    [("max(x, 0)", 2.0**-16, 5), ("max(x, 0)", 0.001, 5), ("x / 3", 3 * 2.0**-20, -9), ("softplus", 2.0**-16, 70)],
)
def test_oracle_rounds_quantized_ties_without_mpmath(text, scale, start, monkeypatch):
    output_scale = 2 * scale / (3 if "3" in text else 1)  # every other exact value is on a tie, or just above one
    quantization = Quantization(scale, 0, "int32", output_scale, 7)
    operation = Operation.from_names(Catalog.from_sources((), [text]).get_function(text), "int32", quantization)
    x = round(start / scale) + np.arange(200)
    exact = [mpfr_oracle.compute_exact(text, ordinal * Fraction(scale), bits=PRECISION_BITS) for ordinal in x.tolist()]
    refined = []
    monkeypatch.setattr(
        evaluator, "refine_values", lambda operation, inputs, oracle_values, indices: refined.extend(indices)
    )
    rounded = oracle.evaluate_values(operation, (operation.input_format.from_ordinals(x),))["rounded"]
    assert rounded.tolist() == [round(value / Fraction(output_scale)) + 7 for value in exact]
    assert not refined

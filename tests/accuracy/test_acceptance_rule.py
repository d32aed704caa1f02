"""The compiled acceptance rule and the code-range path against the plain-Python rule, under random profiles."""

import math

import numpy as np
import pytest

from sigref import oracle
from sigref.accuracy.accumulator import ErrorAccumulator
from sigref.accuracy.checker import AccuracyChecker
from sigref.formats.registry import FLOAT32
from sigref.functions.operation import Operation
from sigref.loops.records import TILE_SIZE
from sigref.profiles.loader import load_profile_set
from sigref.profiles.model import ProfileSet
from tests.support.random_profiles import (
    FUNCTIONS,
    PAIRS,
    find_disagreements,
    make_random_profile,
    sample_critical_inputs,
)


def make_boundary_outputs(checker, inputs, random):
    """Return input indices and outputs on both sides of every acceptance boundary, and some special outputs."""
    output_format = checker.operation.output_format
    oracle_values = oracle.evaluate_values(checker.operation, inputs)
    all_indices = np.arange(len(oracle_values))
    with np.errstate(all="ignore"):
        radius = checker.compute_tolerances(inputs, oracle_values) * oracle_values["ulp"]
        boundaries = [
            (all_indices, output_format.encode((oracle_values["high"] + sign * radius) / oracle_values["scale"]))
            for sign in (-1, 0, 1)
        ]
    indices, codes = map(np.concatenate, zip(*boundaries, *checker.list_alternative_outputs(inputs), strict=True))
    neighbours = [
        output_format.from_ordinals(np.clip(output_format.to_ordinals(codes) + offset, *output_format.ordinal_limits))
        for offset in (-1, 0, 1)
    ]
    special_outputs = [
        0.0,
        -0.0,
        math.inf,
        math.nan,
        output_format.max_finite,
        output_format.smallest_normal / 2,
        -output_format.smallest_normal / 2,
    ]
    return np.concatenate([*[indices] * 3, all_indices]), np.concatenate(
        [*neighbours, output_format.encode(random.choice(special_outputs, len(oracle_values)))]
    )


def assert_compiled_rule_matches_plain_rule(function, dtype, seed, rounds):
    operation = Operation.from_names(function, dtype)
    random = np.random.default_rng(seed)
    inputs = sample_critical_inputs(operation, random, 8)
    for _ in range(rounds):
        checker = AccuracyChecker(operation, profile := make_random_profile(random, operation.output_format))
        indices, actual = make_boundary_outputs(checker, inputs, random)
        selected_inputs = tuple(codes[indices] for codes in inputs)
        disagreements = find_disagreements(
            profile, operation, selected_inputs, actual, checker.accepts_outputs(selected_inputs, actual)
        )
        assert not disagreements, (disagreements[:3], profile.resolve_parameters(operation))


@pytest.mark.parametrize("function", [*FUNCTIONS, *PAIRS])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "float8_e4m3fn"])
def test_compiled_rule_matches_plain_rule(function, dtype):
    assert_compiled_rule_matches_plain_rule(function, dtype, [len(function), len(dtype)], rounds=3)


def make_output_variants(expected, random):
    """Return variants of `expected`, each of which takes a different branch of the code-range loop."""
    noise = random.integers(-12, 13, len(expected)).astype(np.uint32)
    flushed = np.where(FLOAT32.is_subnormal(expected), 0, expected).astype(np.uint32)
    gross_errors = expected + random.integers(-999, 999, len(expected)).astype(np.uint32)
    garbage = random.integers(0, 2**32, len(expected), np.uint32)
    constant = np.full_like(expected, expected[0])
    return (
        expected,
        expected + 2,
        expected + noise // 4 % 3,
        expected + noise,
        flushed,
        constant,
        expected + 99_999,
        gross_errors,
        garbage,
    )


def assert_code_ranges_match_elementwise(function, seed, rounds):
    operation = Operation.from_names(function, "float32")
    random = np.random.default_rng(seed)
    centres = [1e-38, 1e-9, 6e-8, 0.01, 0.5, 1, 1.278, 2.4, 3, 10, 16, 17.3, 32, 48, 87.3, 88.72, 103.9, 320, 1e30]
    centres += [1e-20, 2e-8]
    for centre in FLOAT32.encode(random.choice(centres, rounds) * random.choice([-1, 1], rounds)).tolist():
        profile_set = ProfileSet(make_random_profile(random, FLOAT32), load_profile_set("exact").tiers)
        x = (np.arange(2 * TILE_SIZE) + centre - int(random.integers(2 * TILE_SIZE))).astype(np.uint32)
        for actual in make_output_variants(oracle.round_correctly(operation, (x,)), random):
            by_range = ErrorAccumulator(operation, profile_set)
            elementwise = ErrorAccumulator(operation, profile_set)
            flags = np.empty(len(x), np.uint8)
            by_range.bind_code_range_check(np.array([x[0]], np.int64), actual, flags)()
            kinds = elementwise.check_outputs((x[::-1].copy(),), actual[::-1].copy())[::-1]
            context = hex(centre), profile_set.profile.resolve_parameters(operation)
            assert np.array_equal(flags >= 128, kinds > 0), context
            a = by_range.build_result()
            b = elementwise.build_result()
            counts = ("inputs", "unjudged", "violations", "misrounded", "flushed", "range_breaks", "best_profile")
            assert [getattr(a, name) for name in counts] == [getattr(b, name) for name in counts], context
            max_errors = [(result.max_ulp, result.max_absolute_error) for result in (a, b)]
            assert max_errors[0] == pytest.approx(max_errors[1], rel=1e-6, abs=1e-6), context
            indices = random.integers(len(x), size=2)
            if 2**-126 < abs(FLOAT32.decode_scalar(centre)) < 50 and (
                function != "logit" or 0 < FLOAT32.decode_scalar(centre) < 0.9
            ):
                assert not find_disagreements(
                    profile_set.profile, operation, (x[indices],), actual[indices], flags[indices] < 128
                ), context


@pytest.mark.parametrize("function", FUNCTIONS)
def test_code_range_path_matches_elementwise_path(function):
    assert_code_ranges_match_elementwise(function, len(function), rounds=8)

"""The prefilters of long sweeps against the elementwise path."""

import numpy as np
import pytest

from sigref import oracle
from sigref.accuracy import self_test
from sigref.accuracy.accumulator import ErrorAccumulator
from sigref.accuracy.pair_prefilter import PairPrefilter
from sigref.accuracy.prefilter import SortedPrefilter
from sigref.functions.catalog import Catalog
from sigref.functions.operation import Operation, Quantization
from sigref.profiles.loader import load_profile_set

TEST_INPUTS = [-3e4, -600, -90, -3, -0.3, -1e-30, 0, 1e-7, 1.25, 40, 600, np.inf, np.nan]


def make_noisy_outputs(operation, inputs, max_offset, random):
    """Return outputs that are mostly correctly rounded, some up to `max_offset` ULP off, and a few arbitrary."""
    actual = oracle.round_correctly(operation, inputs)
    bits = operation.output_format.bits
    offsets = random.integers(-max_offset, max_offset + 1, len(actual)) * (random.random(len(actual)) < 0.3)
    offsets[random.integers(0, len(actual), min(max_offset, 3) * 5)] = random.integers(0, 1 << bits)
    return ((actual + offsets) % (1 << bits)).astype(actual.dtype)


def assert_matches_elementwise(operation, profile_set, make_prefilter, batches, max_offset, abs_tolerance):
    random = np.random.default_rng(3)
    filtered, elementwise = (ErrorAccumulator(operation, profile_set) for _ in range(2))
    prefilter = make_prefilter(filtered)
    for inputs in batches:
        actual = make_noisy_outputs(operation, inputs, max_offset, random)
        prefilter.check_outputs(inputs, actual)
        elementwise.check_elementwise(inputs, actual)
    prefilter.flush_pending()
    assert np.array_equal(filtered.counters.counts, elementwise.counters.counts)
    for name in ("misrounded", "flushed", "range_breaks", "failed_tier_count", "beyond", "error_sum"):
        assert np.array_equal(filtered.counters.totals[name], elementwise.counters.totals[name]), name
    assert filtered.counters.extremes == pytest.approx(elementwise.counters.extremes, abs=abs_tolerance)
    filtered_result = filtered.build_result()
    elementwise_result = elementwise.build_result()
    assert filtered_result.max_absolute_error == pytest.approx(elementwise_result.max_absolute_error)
    assert [sample.ulp for sample in filtered_result.worst] == pytest.approx(
        [sample.ulp for sample in elementwise_result.worst], abs=abs_tolerance
    )
    assert [region.violations for region in filtered_result.regions] == [
        region.violations for region in elementwise_result.regions
    ]


@pytest.mark.parametrize(
    ("function", "dtype", "profile", "max_offset"),
    [
        ("swiglu", "bfloat16", "standard", 1),
        ("swiglu", "float16", "exact", 0),
        ("silu_backward", "float16", "approx", 3),
        ("bce_with_logits", "bfloat16", "standard", 0),
        ("bce_with_logits_grad", "bfloat16", "standard", 2),
    ],
)
def test_pair_prefilter_matches_elementwise_path(function, dtype, profile, max_offset):
    operation = Operation.from_names(function, dtype)
    first_arguments = np.unique(operation.input_format.encode(TEST_INPUTS))
    rows = ((np.full(1 << 16, x), operation.input_format.enumerate_codes()) for x in first_arguments)
    assert_matches_elementwise(
        operation,
        load_profile_set(profile),
        lambda accumulator: PairPrefilter(accumulator, first_arguments),
        rows,
        max_offset,
        1e-8,
    )


def make_sorted_batches(operation, length):
    """Return batches of `length` consecutive inputs around each threshold and breakpoint."""
    input_format = operation.input_format
    with np.errstate(over="ignore"):
        centres = input_format.to_order_indices(
            input_format.encode([*TEST_INPUTS, -np.inf, -2, 1, 88.7, 1e30, *operation.function.breakpoints])
        )
    starts = np.unique(np.clip(centres.astype(np.int64) - length // 2, 0, (1 << input_format.bits) - length) // 64 * 64)
    return [
        (input_format.from_order_indices(start + np.arange(length)),)
        for start in starts[np.diff(starts, prepend=-length) >= length]
    ]


SORTED_CASES = [
    ("sigmoid", "q15.16", Quantization(output_dtype="q15.16"), "standard", 1),
    ("sigmoid", "q4.27", Quantization(output_dtype="q0.31"), "standard", 300),
    ("tanh", "q4.27", Quantization(output_dtype="q0.31"), "approx", 300),
    ("silu", "int32", Quantization(1e-7, -5, "uint32", 3e-7, 1 << 30), "exact", 0),
    ("softplus(threshold=20)", "int24", Quantization(1e-5, 0, "int24", 2e-5), "strict", 1),
    ("hard_swish_grad", "q3.28", Quantization(output_dtype="q1.6"), "standard", 2),
    ("logit", "q1.30", Quantization(output_dtype="q7.24"), "standard", 1),
    ("exp", "float32", Quantization(output_dtype="uint8", output_scale=0.1), "standard", 2),
    ("sigmoid", "q4.27", Quantization(output_dtype="float32"), "standard", 9),
    ("elu", "int32", Quantization(1e-7, 0, "float32"), "strict", 2),
    ("sigmoid", "float32", Quantization(output_dtype="bfloat16"), "exact", 0),
    ("gelu", "float32", Quantization(output_dtype="float16"), "standard", 2),
    ("exp", "float32", Quantization(output_dtype="bfloat16"), "onednn", 1),
    ("softsign", "float32", Quantization(output_dtype="float8_e5m2fnuz"), "standard", 1),
    ("silu", "float32", Quantization(output_dtype="float8_e4m3fn"), "standard", 1),
    ("silu", "float32", Quantization(output_dtype="float4_e2m1fn"), "standard", 0),
    ("logit", "float32", Quantization(), "standard", 3),
]


@pytest.mark.parametrize(("function", "dtype", "quantization", "profile", "max_offset"), SORTED_CASES)
def test_sorted_prefilter_matches_elementwise_path(function, dtype, quantization, profile, max_offset):
    operation = Operation.from_names(Catalog.from_sources((), [function]).get_function(function), dtype, quantization)
    assert SortedPrefilter.supports_operation(operation)
    assert self_test.matches_elementwise_path(SortedPrefilter, operation, load_profile_set(profile).tiers)
    assert_matches_elementwise(
        operation,
        load_profile_set(profile),
        SortedPrefilter,
        make_sorted_batches(operation, 5000),
        max_offset,
        2.0**-20,
    )


@pytest.mark.parametrize("output", ["q0.31", "bfloat16"])
def test_sorted_prefilter_defers_few_correct_outputs(output, monkeypatch):
    operation = Operation.from_names("sigmoid", "q4.27", Quantization(output_dtype=output))
    deferred_counts = []
    accumulator = ErrorAccumulator(operation, load_profile_set("standard"))
    x = np.arange(1 << 16, dtype=np.uint32) + (1 << 28)
    monkeypatch.setattr(accumulator, "check_outputs", lambda inputs, actual: deferred_counts.append(len(actual)))
    prefilter = SortedPrefilter(accumulator)
    prefilter.check_outputs((x,), oracle.round_correctly(operation, (x,)))
    prefilter.flush_pending()
    assert 0 < sum(deferred_counts) < 100


PREFILTER_CASES = [(PairPrefilter, "swiglu", "bfloat16"), (SortedPrefilter, "sigmoid", "q4.27")]


@pytest.mark.parametrize(("prefilter_class", "function", "dtype"), PREFILTER_CASES)
def test_self_test_detects_prefilter_that_loses_output(prefilter_class, function, dtype):
    class MiscompiledPrefilter(prefilter_class):
        def _filter_outputs(self, inputs, actual):
            return super()._filter_outputs(inputs, actual)[:-1]

    operation = Operation.from_names(function, dtype)
    tiers = load_profile_set("exact").tiers
    assert self_test.matches_elementwise_path(prefilter_class, operation, tiers)
    assert not self_test.matches_elementwise_path(MiscompiledPrefilter, operation, tiers)


@pytest.mark.parametrize(("prefilter_class", "function", "dtype"), PREFILTER_CASES)
def test_sweep_skips_prefilter_that_fails_self_test(run, in_process, monkeypatch, prefilter_class, function, dtype):
    arguments = [
        "sweep",
        "reference",
        "--function",
        function,
        "--dtype",
        dtype,
        "--from",
        1,
        "--to",
        1.0001,
        "--jobs",
        1,
    ]
    arguments += ["--samples", "all"]
    filtered = run(*arguments).result
    monkeypatch.setattr(self_test, "run_self_test", lambda *_: False)
    monkeypatch.delattr(prefilter_class, "_filter_outputs")
    elementwise = run(*arguments).result
    assert (filtered["notes"], elementwise["notes"]) == ([], [self_test.SELF_TEST_FAILED_NOTE])
    assert (filtered["inputs"], filtered["misrounded"]) == (elementwise["inputs"], elementwise["misrounded"])

"""A known failure is one entry, holds under any seed or effort, and fails once its fault grows."""

import math
from pathlib import Path

import numpy as np
import pytest
import yaml

import sigref
from sigref.reference import sigmoid
from tests.conftest import ROOT
from tests.corpus import faulty, get_flat_indices

QUICK_OPTIONS = {"function": "sigmoid", "dtype": "float32", "effort": "quick"}


def read_entries():
    return yaml.safe_load(Path("known.yaml").read_bytes())["known_failures"]


def record_entries(kernel, **options):
    sigref.check(kernel, **QUICK_OPTIONS | options, write_known_failures="known.yaml")
    return read_entries()


def check_known(kernel, **options):
    return sigref.check(kernel, **QUICK_OPTIONS | options, known_failures="known.yaml")


def compute_via_tanh(x):
    return 0.5 * np.tanh(0.5 * x) + 0.5


def compute_with_exp_overflow(x):
    return np.exp(x) / (1 + np.exp(x))


def compute_with_zero_at_20(x):
    return np.where(x == 20, 0, sigmoid(x))


def make_with_log2_e(log2_e):
    return lambda x: 1 / (1 + np.exp2(-x * np.float32(log2_e)))


def compute_without_remainder(x):
    return np.where(get_flat_indices(x) < x.size // 8 * 8, sigmoid(x), 0)


def compute_or_raise(x):
    if (x < -1000).any():
        raise ValueError
    return sigmoid(x)


ACCURACY_SCENARIOS = {"keyword": "binade or thresholds"}
GROWTH_CASES = {
    "a larger error": (compute_via_tanh, lambda x: compute_via_tanh(x) + np.float32(3e-7) * ((x < -3) & (x > -9))),
    "a wider range": (compute_with_exp_overflow, lambda x: np.where(x > 85, np.nan, sigmoid(x))),
    "an infinity": (compute_with_zero_at_20, lambda x: np.where(x == 20, np.inf, sigmoid(x))),
    "a worse constant": (make_with_log2_e(1.4427), make_with_log2_e(1.44271)),
    "a fault in every batch": (compute_without_remainder, lambda x: np.where(x > 30, 0, compute_without_remainder(x))),
    "a fault in every layout": (
        faulty.strides_ignored,
        lambda x: compute_with_zero_at_20(faulty.strides_ignored(x) * 0 + x),
    ),
    "an earlier exception": (compute_or_raise, lambda x: compute_or_raise(np.where(x < -100, -2000, x))),
}


@pytest.mark.parametrize("growth", GROWTH_CASES)
def test_written_entry_holds_until_its_fault_grows(work_directory, growth):
    kernel, worse_kernel = GROWTH_CASES[growth]
    assert len(record_entries(kernel)) == 1
    assert check_known(kernel, seed=1).passed
    assert check_known(kernel, seed=2, effort="normal", keyword="binade").passed
    assert check_known(worse_kernel, **ACCURACY_SCENARIOS).exit_status == 1


def test_written_entry_has_kinds_inputs_example_and_cause(work_directory):
    (entry,) = record_entries(compute_with_exp_overflow, **ACCURACY_SCENARIOS)
    assert (entry["kinds"], entry["example"]) == (["nan"], "88.72284")
    assert entry["reason"].startswith("overflow of exp")
    low, high = map(float, entry["inputs"][0].split(" to "))
    assert 87 < low < math.log(2**128)
    assert high == math.inf


def test_two_faults_get_two_entries_and_a_fixed_one_is_stale(work_directory):
    def compute_with_two_faults(x):
        return np.where(x < 0, compute_via_tanh(x), compute_with_exp_overflow(x))

    cause_labels = [
        entry["reason"].partition(":")[0] for entry in record_entries(compute_with_two_faults, **ACCURACY_SCENARIOS)
    ]
    assert cause_labels == ["overflow of exp", "catastrophic cancellation"]
    report = check_known(compute_via_tanh, **ACCURACY_SCENARIOS)
    assert not report.passed
    assert len(report.problems) == 1
    assert "known.yaml:3: sigmoid float32 is now correct at 88.72284" in report.problems[0]
    assert len(record_entries(compute_via_tanh, **ACCURACY_SCENARIOS)) == 1


def test_entry_for_a_rare_fault_is_not_stale_in_a_small_sample(work_directory):
    record_entries(faulty.below_zero_for_one_input, effort="normal", keyword="saturates")
    assert check_known(faulty.below_zero_for_one_input, keyword="binade").conforms
    assert len(record_entries(faulty.below_zero_for_one_input)) == 1


def test_writer_keeps_reasons_and_untested_entries(work_directory):
    record_entries(compute_via_tanh, dtype=["float32", "float64"], **ACCURACY_SCENARIOS)
    edited_entries = [entry | {"reason": f"mine, for {entry['dtype']}"} for entry in read_entries()]
    (work_directory / "known.yaml").write_text(yaml.safe_dump({"known_failures": edited_entries}))
    for options in ({"profile": "absolute"}, {"keyword": "core"}, {"low": "1", "high": "2"}):
        assert record_entries(compute_via_tanh, **options) == edited_entries
    assert sorted(entry["reason"] for entry in record_entries(compute_via_tanh)) == [
        "mine, for float32",
        "mine, for float64",
    ]
    assert [entry["dtype"] for entry in record_entries(sigmoid, **ACCURACY_SCENARIOS)] == ["float64"]


def test_entry_for_another_target_does_not_apply(work_directory):
    (entry,) = record_entries(compute_with_zero_at_20, **ACCURACY_SCENARIOS)
    (work_directory / "known.yaml").write_text(yaml.safe_dump({"known_failures": [entry | {"target": "other"}]}))
    assert check_known(compute_with_zero_at_20, **ACCURACY_SCENARIOS).exit_status == 1


@pytest.mark.parametrize(
    "name", ["built_on_tanh", "strides_ignored", "remainder_skipped", "bce_that_adds_and_takes_away_x"]
)
def test_version_1_file_accepts_its_kernel(work_directory, name):
    stored = ROOT / f"tests/data/known-failures-1/{name}.yaml"
    function = "bce_with_logits" if name.startswith("bce") else "sigmoid"
    assert sigref.check(getattr(faulty, name), **QUICK_OPTIONS | {"function": function}, known_failures=stored).passed


def test_version_1_file_rejects_another_fault(work_directory):
    stored = ROOT / "tests/data/known-failures-1/strides_ignored.yaml"
    assert (
        sigref.check(compute_with_zero_at_20, **QUICK_OPTIONS, **ACCURACY_SCENARIOS, known_failures=stored).exit_status
        == 1
    )


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{function: sigmoid, reason: r}", "needs `function`, `dtype` and `kinds`"),
        ("{scenario: gone}", "'reason' is missing"),
        ("{function: sigmod, dtype: f32, kinds: nan, reason: r}", "Did you mean 'sigmoid'"),
        ("{function: sigmoid, dtype: f32, kinds: nans, reason: r}", "Did you mean 'nan'"),
        ("{function: sigmoid, dtype: f32, kinds: nan, inputs: 3 to 1, reason: r}", "run backwards"),
        ("{function: sigmoid, dtype: f32, kinds: nan, example: 1 2, reason: r}", "an example for sigmoid"),
        ("{function: sigmoid, dtype: f32, kinds: nan, example: big, reason: r}", "not a number"),
    ],
)
def test_invalid_entry_is_refused_with_its_line(write, entry, message):
    write("known.yaml", f"known_failures:\n- {entry}")
    with pytest.raises(sigref.UsageError, match=r"known\.yaml:2") as error:
        check_known(sigmoid, keyword="at_zero_is")
    assert message in str(error.value)


def test_entry_for_a_missing_scenario_is_stale(write):
    write("known.yaml", "known_failures:\n- {scenario: gone, reason: r}")
    report = check_known(sigmoid, keyword="at_zero_is")
    assert not report.passed
    assert "known.yaml:2: the known failure gone matches nothing" in report.problems[0]

"""Known failures, baselines and `compare` accept a recorded failure, and no worse or different one."""

import json
import math
import runpy
from pathlib import Path

import numpy as np
import pytest
import yaml

import sigref
from sigref import reference
from sigref.reference import sigmoid
from tests.conftest import ROOT
from tests.corpus import faulty, get_flat_indices

STORED = ROOT / "tests/data/acceptance-2"  # written by commit a7a06b4
STORED_KERNELS = runpy.run_path(str(STORED / "kernels.py"))
MIXED_SWEEP = {"function": "sigmoid", "dtype": "float16", "low": 1.5, "high": 3}

pytestmark = pytest.mark.usefixtures("work_directory")


def change_sigmoid(*changes):
    """Return a sigmoid in which each (low, high, factor) multiplies the outputs for x from low to high."""

    def compute_sigmoid(x):
        outputs = sigmoid(x.astype("f8"))
        for low, high, factor in changes:
            outputs = np.where((x >= low) & (x <= high), sigmoid(x.astype("f8")) * factor, outputs)
        return outputs.astype(x.dtype)

    return compute_sigmoid


def get_sweep_statuses(old_kernel, new_kernel, **options):
    """Return the exit statuses of `new_kernel` against the baseline of `old_kernel`, and in `compare`."""
    options = {"function": "sigmoid", "dtype": "float16", "low": 1.5, "high": 3} | options
    sigref.sweep(old_kernel, **options, json="baseline.json")
    report = sigref.sweep(new_kernel, **options, baseline="baseline.json")
    return report.exit_status, sigref.compare(old_kernel, new_kernel, **options).exit_status


LOW = (2.1, 2.4, 0.98)  # all of these lie in the region from 2 to 2.5
ONE_INFINITY = (2.25, 2.25, np.inf)
SWEEP_CASES = {
    "unchanged": ([LOW, ONE_INFINITY], [LOW, ONE_INFINITY], 0),
    "smaller error": ([LOW, ONE_INFINITY], [(2.1, 2.4, 0.99), ONE_INFINITY], 0),
    "fewer inputs": ([LOW, ONE_INFINITY], [(2.2, 2.3, 0.98)], 0),
    "more infinities": ([LOW, ONE_INFINITY], [LOW, (2.2, 2.3, np.inf)], 1),
    "infinity moves": ([LOW, ONE_INFINITY], [LOW, (2.125, 2.125, np.inf)], 1),
    "finite failures beside infinities": ([(2.3, 2.5, np.inf)], [(2.3, 2.5, np.inf), (2.1, 2.2, 0.5)], 1),
    "larger error beside an infinity": ([LOW, ONE_INFINITY], [(2.1, 2.4, 0.9), ONE_INFINITY], 1),
    "infinity becomes NaN": ([ONE_INFINITY], [(2.25, 2.25, np.nan)], 1),
    "infinity changes sign": ([ONE_INFINITY], [(2.25, 2.25, -np.inf)], 1),
    "NaN becomes zero": ([(2.25, 2.25, np.nan)], [(2.25, 2.25, 0)], 1),
    "opposite sign": ([LOW], [(2.1, 2.4, 1.01)], 1),
    "opposite sign inside": ([LOW], [LOW, (2.2, 2.3, 1.01)], 1),
    "failures move": ([(2.1, 2.2, 0.98)], [(2.3, 2.35, 0.99)], 1),
    "more inputs with a smaller error": ([(2.25, 2.25, 0.5)], [(2.25, 2.25, 0.5), (2.3, 2.4, 0.9)], 1),
    "larger error beside a zero": ([LOW, (2, 2, 0)], [(2.1, 2.4, 0.5), (2, 2, 0)], 1),
}


@pytest.mark.parametrize("case", SWEEP_CASES)
def test_baseline_and_compare_accept_only_the_recorded_failures(case):
    old_changes, new_changes, status = SWEEP_CASES[case]
    assert get_sweep_statuses(change_sigmoid(*old_changes), change_sigmoid(*new_changes)) == (status, status)


@pytest.mark.parametrize(
    ("change", "status"), [(LOW, 0), ((2.2502, 2.2508, np.inf), 1), ((2.2502, 2.2508, 1.01), 1)], ids=str
)
def test_baseline_and_compare_separate_failures_in_float32_tiles(change, status):
    kernels = change_sigmoid(LOW, ONE_INFINITY), change_sigmoid(LOW, change, ONE_INFINITY)
    assert get_sweep_statuses(*kernels, dtype="float32", low=2.249, high=2.252) == (status, status)


def test_sweep_records_the_signed_error_range_of_failures():
    kernel = change_sigmoid((2.2502, 2.2504, 0.99), (2.2506, 2.2508, 1.001), ONE_INFINITY)
    (result,) = sigref.sweep(kernel, "sigmoid", "float32", low=2.249, high=2.252).results
    (violations,) = (region.violations["value"] for region in result.regions)
    ulp_count = 2**24 / (1 + math.exp(-2.25))  # the exact value in ULP, to four digits over this range
    assert violations.error_range == pytest.approx([-0.01 * ulp_count, 0.001 * ulp_count], rel=1e-3)


def test_baseline_rejects_an_opposite_sign_in_a_prefiltered_sweep():
    def widen_input(kernel):
        return lambda x: kernel(x.astype("f8")).astype("f2")

    options = {"dtype": "float32", "output_dtype": "float16", "low": 2.249, "high": 2.252}
    old_kernel = widen_input(change_sigmoid(LOW))
    new_kernel = widen_input(change_sigmoid(LOW, (2.2502, 2.2503, 1.01)))
    assert get_sweep_statuses(old_kernel, new_kernel, **options) == (1, 1)


def test_baseline_accepts_less_rounding_noise():
    def add_noise(amplitude, frequency):
        return lambda x: (sigmoid(x.astype("f8")) * (1 + amplitude * np.sin(x.astype("f8") * frequency))).astype("f4")

    options = {"dtype": "float32", "low": 1.999, "high": 2.001}
    assert get_sweep_statuses(add_noise(2e-6, 1.1e9), add_noise(1.5e-6, 1.7e9), **options) == (0, 0)


def test_baseline_and_compare_reject_monotonicity_violations_that_move():
    def lower_one_output(x_value):
        def compute_sigmoid(x):
            outputs = sigmoid(x.astype("f8")).astype(x.dtype)
            return np.where(x == x_value, np.nextafter(outputs, x.dtype.type(0)), outputs)

        return compute_sigmoid

    options = {"low": 9, "high": 20, "profile": "strict"}
    assert sigref.sweep(lower_one_output(11), "sigmoid", "float16", **options).results[0].monotonicity_breaks == 1
    assert get_sweep_statuses(lower_one_output(11), lower_one_output(11), **options) == (0, 0)
    assert get_sweep_statuses(lower_one_output(11), lower_one_output(18), **options) == (1, 1)


@pytest.mark.parametrize(
    ("change", "status"), [((2.25, 2.25, np.inf), 0), ((2.2, 2.3, np.inf), 1), ((2.3, 2.4, 1.01), 1)], ids=str
)
def test_stored_baseline_bounds_what_it_recorded(change, status):
    def compute_sigmoid(x):
        low, high, factor = change
        outputs = STORED_KERNELS["compute_mixed_sigmoid"](x)
        return np.where((x >= low) & (x <= high), sigmoid(x) * x.dtype.type(factor), outputs)

    assert sigref.sweep(compute_sigmoid, **MIXED_SWEEP, baseline=STORED / "baseline.json").exit_status == status


def test_compare_accepts_an_unchanged_kernel_against_a_stored_result():
    sigref.sweep(STORED_KERNELS["compute_mixed_sigmoid"], **MIXED_SWEEP, json="new.json")
    assert sigref.compare(STORED / "baseline.json", "new.json").passed
    assert sigref.compare("new.json", STORED / "baseline.json").passed
    assert sigref.compare(STORED / "baseline.json", STORED / "baseline.json").passed


@pytest.mark.parametrize("name", sorted(path.stem for path in STORED.glob("*.yaml")))
def test_stored_known_failures_accept_their_kernel(name):
    options = {"function": name.rpartition("_")[2], "dtype": "float32", "effort": "quick"}
    assert sigref.check(STORED_KERNELS[f"compute_{name}"], **options, known_failures=STORED / f"{name}.yaml").passed


def scale_where(condition, factor, kernel=sigmoid):
    """Return `kernel`, with `factor` times the correct output wherever `condition` holds for x."""
    return lambda x: np.where(condition(x), sigmoid(x) * np.float32(factor), kernel(x))


def find_remainder(x):
    return get_flat_indices(x) >= x.size // 8 * 8


def raise_where(condition, kernel=sigmoid):
    def compute_sigmoid(x):
        if np.any(condition(x)):
            raise ValueError
        return kernel(x)

    return compute_sigmoid


def change_swiglu(condition, factor):
    clamped = STORED_KERNELS["compute_clamped_swiglu"]
    return lambda x, u: np.where(condition(x, u), reference.silu(x) * u * np.float32(factor), clamped(x, u))


LOW_REMAINDER = scale_where(find_remainder, 1 - 2e-6)
LOW_LANE = scale_where(lambda x: get_flat_indices(x) % 16 == 11, 0.999)
LOW_STRIDED = scale_where(lambda x: not x.flags.c_contiguous, 0.999)
LOW_LONG = scale_where(lambda x: x.size > 2000, 0.999)
RAISING_AT_20 = raise_where(lambda x: x == 20)
# The scenarios that run, the recorded kernel, and kernels with a second fault.
KNOWN_CASES = {
    "second argument": (
        "binade or special",
        STORED_KERNELS["compute_clamped_swiglu"],
        change_swiglu(lambda x, u: abs(x) < 4, 0),
        change_swiglu(lambda x, u: (abs(u) > 1) & (abs(u) < 2), 0.99),
        change_swiglu(lambda x, u: (abs(u) > 8) & (x > 1) & (x < 2), np.nan),
    ),
    "remainder": (
        "every_length or rank_zero",
        LOW_REMAINDER,
        scale_where(find_remainder, np.nan),
        scale_where(find_remainder, 1 - 2e-5),
        scale_where(find_remainder, 1 + 2e-6),
        scale_where(lambda x: (get_flat_indices(x) == 0) & (x.size == 16), 1 - 2e-6, LOW_REMAINDER),
    ),
    "lane": ("every_length", LOW_LANE, scale_where(lambda x: get_flat_indices(x) % 16 == 12, 0.999, LOW_LANE)),
    "layout": (
        "follows_strides or any_offset",
        LOW_STRIDED,
        scale_where(lambda x: not x.flags.c_contiguous, 0.9),
        scale_where(lambda x: x.flags.c_contiguous and x.size == 35, 0.999, LOW_STRIDED),
    ),
    "length": ("long_batches", LOW_LONG, scale_where(lambda x: x.size == 257, 0.999, LOW_LONG)),
    "inside the range": (
        "binade",
        faulty.short_log2_e,
        scale_where(lambda x: (x > -2) & (x < -1), 1 - 4e-5, faulty.short_log2_e),
        scale_where(lambda x: (x > -40) & (x < -30), 1 + 4e-5, faulty.short_log2_e),
    ),
    "range": ("binade", scale_where(lambda x: x > 20, 1.5), scale_where(lambda x: x > 20, np.inf)),
    "exception at one input": (
        "thresholds",
        RAISING_AT_20,
        raise_where(lambda x: x == 30, RAISING_AT_20),
        scale_where(lambda x: (x > 30) & (x < 90), 0.5, RAISING_AT_20),
    ),
    "exception at one length": (
        "every_length",
        raise_where(lambda x: x.size == 33),
        raise_where(lambda x: x.size in (33, 50)),
    ),
}


@pytest.mark.parametrize("case", KNOWN_CASES)
def test_written_entry_accepts_only_its_fault(case):
    keyword, kernel, *changed_kernels = KNOWN_CASES[case]
    function = "swiglu" if case == "second argument" else "sigmoid"
    options = {"function": function, "dtype": "float32", "effort": "quick", "keyword": keyword}
    assert sigref.check(kernel, **options, write_known_failures="known.yaml", json="result.json").exit_status == 1
    assert "failing_outputs" not in json.loads(Path("result.json").read_bytes())["results"][0]["failures"][0]
    assert sigref.check(kernel, **options, seed=5, known_failures="known.yaml").passed
    statuses = [
        sigref.check(changed, **options, known_failures="known.yaml").exit_status for changed in changed_kernels
    ]
    assert statuses == [1] * len(changed_kernels)


def test_written_entry_bounds_a_false_condition(write):
    scenario = "{name: mine, for_each: {x: [1, 2, 3]}, then: ['sigmoid(x) > LIMIT', 'sigmoid(x) > SECOND']}"
    options = {"function": "sigmoid", "dtype": "float32", "specs": "mine.yaml"}

    def write_spec(second_limit):
        write(
            "mine.yaml",
            "sigref: 1\nscenarios: " + scenario.replace("LIMIT", "0.88079701").replace("SECOND", second_limit),
        )

    write_spec("0")
    sigref.check(sigmoid, **options, write_known_failures="known.yaml")
    (entry,) = yaml.safe_load(Path("known.yaml").read_bytes())["known_failures"]
    assert (entry["inputs"], len(entry["conditions"])) == (["1"], 1)
    assert sigref.check(sigmoid, **options, known_failures="known.yaml").passed
    one_ulp_lower = scale_where(lambda x: x == 2, 1 - 2e-7)  # sigmoid(2) is 0.88079708
    assert sigref.check(one_ulp_lower, **options, known_failures="known.yaml").exit_status == 1
    write_spec("0.8")
    assert sigref.check(sigmoid, **options, known_failures="known.yaml").exit_status == 1


FOR_ALL_SCENARIOS = {
    # The known failure occurs in the first row, and the second fault only in the second.
    "later row": "{name: mine, examples: [{shift: 0}, {shift: 10}], for_all: {x: 'between(1, 2)'},"
    " then: 'sigmoid(x + shift) > 0'}",
    # The second fault is accurate, and makes only the second condition false, in examples that shrinking discards.
    "other condition": "{name: mine, for_all: {x: 'between(1, 12)'},"
    " then: ['sigmoid(x) > 0', 'x < 12 or sigmoid(x) > 0.99999380']}",
}


@pytest.mark.parametrize(("case", "factor"), [("later row", 0.5), ("other condition", 1 - 2e-7)])
def test_known_failure_in_a_for_all_scenario_hides_no_second_fault(write, case, factor):
    write("mine.yaml", f"sigref: 1\nscenarios: {FOR_ALL_SCENARIOS[case]}")
    options = {"function": "sigmoid", "dtype": "float32", "specs": "mine.yaml"}
    kernel = scale_where(lambda x: (x > 0.9) & (x < 11), 0.9)
    assert sigref.check(sigmoid, **options).passed
    assert sigref.check(kernel, **options, write_known_failures="known.yaml").exit_status == 1
    assert sigref.check(kernel, **options, known_failures="known.yaml").passed
    changed_kernel = scale_where(lambda x: x > 11.5, factor, kernel)
    assert sigref.check(changed_kernel, **options, known_failures="known.yaml").exit_status == 1
    # Version 0.2 would have written this entry for `changed_kernel`.
    write("old.yaml", "known_failures: {function: sigmoid, dtype: f32, kinds: value, inputs: -11 to 11, reason: r}")
    assert sigref.check(changed_kernel, **options, known_failures="old.yaml").passed


def test_pytest_writes_the_same_entries_as_the_command_line(gate):
    gate.write("low.py", "import numpy as np, k\nsigmoid = lambda x: k.good(x) * np.float32(1 - (x.size == 77) / 1000)")
    options = {"dtype": "float32", "effort": "quick", "keyword": "every_length"}
    assert gate.cli("low.py", **options, write_known_failures="cli.yaml") == 1
    assert gate.pytest("low.py", **options, write_known_failures="pytest.yaml") == 1
    assert Path("cli.yaml").read_bytes() == Path("pytest.yaml").read_bytes()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("ranges: {v: 1 to 2}", "`ranges` names 'v', but for swiglu it can name u"),
        ("errors: {v: {1 to 2: 3 to 4}}", "`errors` names 'v'"),
        ("errors: {x: {1 to 2: 4 to 3}}", "run backwards"),
        ("ranges: {u: nan to 2}", "NaN as an endpoint"),
        ("lanes: [1]", "need a `vector_width`"),
        ("vector_width: 4, lanes: [4]", "lane 4 is not below"),
    ],
)
def test_invalid_bound_is_refused_with_its_line(write, keys, message):
    write("known.yaml", f"known_failures:\n- {{function: swiglu, dtype: f32, kinds: value, reason: r, {keys}}}")
    with pytest.raises(sigref.UsageError, match=r"known\.yaml:2") as error:
        sigref.check(sigmoid, "sigmoid", "float32", known_failures="known.yaml")
    assert message in str(error.value)


def test_known_failures_schema_is_current(run):
    stored = json.loads((ROOT / "specs/schemas/known-failures.schema.json").read_bytes())
    assert json.loads(run("schema", "known-failures").out) == stored

import json

import numpy as np
import pytest

import sigref
from sigref import reference
from sigref.commands.compare import entry_point
from tests.conftest import compile_c

ROUNDED_SIGMOID = "right(x.astype('f8')).astype(x.dtype)"
EXP2_SIGMOID = "1 / (1 + np.exp2(x * x.dtype.type(-1.4426950408889634)))"
TAIL_OPTIONS = ("--from=-64.5", "--to=-63.5")
BIT_FLIP_SOURCE = """
#include <stddef.h>
#include <stdint.h>
#include <string.h>
void kernel(const float *x, float *y, size_t n) {
    for (size_t i = 0; i < n; i++) {
        float v = 0.5f + 0.25f * x[i];
        uint32_t in, out;
        memcpy(&in, x + i, 4), memcpy(&out, &v, 4);
        out ^= in == FAULTY_CODE;
        memcpy(y + i, &out, 4);
    }
}
"""


def rounded_sigmoid(x):
    return reference.sigmoid(x.astype("f8")).astype(x.dtype)


def make_faulty_sigmoid(faulty_x, value):
    return lambda x: np.where(x == faulty_x, x.dtype.type(value), rounded_sigmoid(x))


def compare_sigmoids(old, new, **options):
    return entry_point.run_comparison(old, new, {"function": "sigmoid"} | options)


def test_compare_fails_on_error_growth_although_both_conform(run, module, in_process):
    old = module(ROUNDED_SIGMOID, "old.py")
    new = module(EXP2_SIGMOID, "new.py")
    assert [run("sweep", target, *TAIL_OPTIONS, "--json", f"{target}.json").status for target in (old, new)] == [0, 0]
    for pair in ((old, new, *TAIL_OPTIONS), ("old.py.json", "new.py.json")):
        completed = run("compare", *pair, "--json", "c.json")
        (band,) = completed.json["changes"][0]["bands"]
        assert (completed.status, completed.json["passed"], band["nearer"]) == (1, False, "old")
        assert band["old"]["max_ulp"] < 0.5001 < 30 < band["new"]["max_ulp"]
        assert f"{pair[1]} is worse than {pair[0]}" in completed.out
        assert run("compare", *pair, "--slack=100").status == 0
        assert run("compare", pair[1], pair[0], *pair[2:]).status == 0


def test_compare_finds_one_flipped_bit_between_builds_with_same_name(run, write, work_directory):
    for name, faulty_code in (("old", "0x7fc00000"), ("new", "0xb9000123")):
        compile_c(
            write(f"{name}/k.c", BIT_FLIP_SOURCE),
            work_directory / name / "k.so",
            f"-DFAULTY_CODE={faulty_code}",
            "-O2",
            "-shared",
            "-fPIC",
        )
    arguments = ("compare", "old/k.so:kernel", "new/k.so:kernel", "--function=sigmoid", "--from=-2e-4", "--to=-1e-4")
    completed = run(*arguments, "--same-bits", "--json", "c.json")
    bits = completed.json["changes"][0]["other_bits"]
    assert (completed.status, bits["count"], bits["first"]["input"]) == (1, 1, ["0xb9000123"])
    assert (bits["by_band"], "0xb9000123" in completed.out) == ({"-0.125 to 0": 1}, True)
    assert run(*arguments, "--jobs=1").status == 0


@pytest.mark.parametrize(
    "options", [{"dtype": "float16"}, {"low": 0.12, "high": 0.13}, {"dtype": "f64", "samples": 9999}]
)
def test_compare_counts_bit_differences_by_band(options):
    outcome = []

    def new(x):
        outcome.append(x.copy())
        return np.where((x > 0.1) & (x < 2), np.nextafter(rounded_sigmoid(x), x.dtype.type(1)), rounded_sigmoid(x))

    (change,) = compare_sigmoids(rounded_sigmoid, new, **options).changes
    x = np.concatenate(outcome)
    edges = {"0 to 0.125": (0.1, 0.125), "0.125 to 1": (0.125, 1), "1 to 8": (1, 2)}
    actual = {band.name: band.other_bits for band in change.bands if band.other_bits}
    if "samples" in options:
        assert actual.keys() == edges.keys()
    else:
        x = np.unique(x[(x > 0.1) & (x < 2) & (x >= options.get("low", 0)) & (x <= options.get("high", 2))])
        expected = {name: int(((x >= low) & (x < high)).sum()) for name, (low, high) in edges.items()}
        assert actual == {name: count for name, count in expected.items() if count}
    assert change.other_bits.count == sum(actual.values())


def test_compare_treats_all_nans_as_equal():
    completed = compare_sigmoids(
        rounded_sigmoid,
        lambda x: np.where(x != x, x.dtype.type("nan"), rounded_sigmoid(x)),
        dtype="f16",
        same_bits=True,
    )
    assert (completed.passed, completed.changes[0].other_bits.other_nans > 0) == (True, True)


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        (rounded_sigmoid, make_faulty_sigmoid(3, np.nan), 1),
        (make_faulty_sigmoid(3, np.nan), rounded_sigmoid, 0),
        (make_faulty_sigmoid(3, 2), make_faulty_sigmoid(3, np.inf), 1),
        (make_faulty_sigmoid(3, np.inf), make_faulty_sigmoid(3, 2), 1),
        (
            make_faulty_sigmoid(3, np.nan),
            lambda x: np.where(x == 3.125, x * np.nan, make_faulty_sigmoid(3, np.nan)(x)),
            1,
        ),
        (rounded_sigmoid, lambda x: 1 // 0 if (x == 3).any() else rounded_sigmoid(x), 1),
        (lambda x: 1 // 0 if (x == 3).any() else rounded_sigmoid(x), rounded_sigmoid, 2),
    ],
)
def test_compare_fails_on_new_failure_kind_under_any_slack(old, new, status):
    assert compare_sigmoids(old, new, dtype="float16", slack=1e9).exit_status == status


def test_compare_accepts_outputs_that_are_no_longer_flushed():
    def flushing_sigmoid(x):
        return np.where(rounded_sigmoid(x) < np.finfo("f4").tiny, np.float32(0), rounded_sigmoid(x))

    def subnormal_sigmoid(x):
        return rounded_sigmoid(x) + np.float32(3 * 2.0**-149)

    assert compare_sigmoids(flushing_sigmoid, subnormal_sigmoid, low=-97, high=-96).passed
    assert "flushes" in " ".join(compare_sigmoids(rounded_sigmoid, flushing_sigmoid, low=-97, high=-96).notes)


def test_compare_pairs_target_file_entries_by_name(run, write, module, in_process):
    module(ROUNDED_SIGMOID, "rounded.py")
    module(EXP2_SIGMOID, "rough.py")
    entry = "  - {{name: {}, function: sigmoid, target: {}.py}}\n".format
    header = "sigref: 1\ntargets:\n" + entry("scalar", "rounded")
    write("old.target.yaml", header + entry("simd", "rounded"))
    write("new.target.yaml", header + entry("simd", "rough"))
    completed = run("compare", "old.target.yaml", "new.target.yaml", *TAIL_OPTIONS, "--json", "c.json")
    assert (completed.status, [bool(change["regressions"]) for change in completed.json["changes"]]) == (
        1,
        [False, True],
    )
    write("new.target.yaml", header + entry("renamed", "rounded"))
    assert run("compare", "old.target.yaml", "new.target.yaml", *TAIL_OPTIONS).status == 2


def test_compare_has_no_verdict_for_incomparable_operands(run, module, write, in_process, work_directory):
    old = module(ROUNDED_SIGMOID, "old.py")
    write("both.py", "import numpy, old\nsigmoid = lambda x: old.sigmoid(x)\ntanh = lambda x: numpy.tanh(x)")
    run("sweep", old, *TAIL_OPTIONS, "--json", "a.json")
    run("sweep", old, "--from=-64", "--to=-63.9", "--json", "b.json")
    assert run("compare", "a.json", "b.json").assert_usage_error("range")
    assert run("compare", "a.json", old).assert_usage_error("two targets, or two results")
    assert run("compare", "a.json", "a.json", "--same-bits").assert_usage_error("--same-bits needs two targets")
    assert run("compare", "a.json", "a.json", "--json", "a.json").assert_usage_error("a.json")
    assert json.loads((work_directory / "a.json").read_text())["conforms"]
    assert run("compare", old, "numpy:tanh").assert_usage_error("nothing to compare")
    assert run("compare", old, old, "--profile=xnnpack", "--from=200", "--to=201").status == 2
    assert [run("compare", *pair, *TAIL_OPTIONS).status for pair in (("both.py", old), (old, "both.py"))] == [2, 0]


def test_run_comparison_accepts_reports():
    old, new = (sigref.sweep(target, "sigmoid", "float16") for target in (rounded_sigmoid, make_faulty_sigmoid(3, 0.9)))
    assert entry_point.run_comparison(old, new, {}).passed is False
    assert entry_point.run_comparison(new, old, {}).passed is True

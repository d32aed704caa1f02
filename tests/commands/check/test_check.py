import json
import shlex
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import find, given

import sigref
from sigref import reference, strategies
from sigref.formats.registry import FLOAT32, FLOAT64
from tests.conftest import require_installed

QUICK_OPTIONS = ("--effort", "quick")
DTYPE_OPTIONS = [argument for name in ("float16", "bfloat16", "float32", "float64") for argument in ("--dtype", name)]
use_in_process = pytest.mark.usefixtures("in_process")  # a worker would import the library again for each run
OVERFLOWING_SIGMOID = "np.exp(x) / (1 + np.exp(x))"


@use_in_process
def test_check_reference_passes_strict_below_float64(run):
    strict = ("check", "reference", "--profile", "strict", "--jobs", "1")
    for options in ([*DTYPE_OPTIONS[:6], *QUICK_OPTIONS], ["--dtype", "float32", "-k", "in_every_binade"]):
        completed = run(*strict, *options)
        assert completed.status == 0, completed.out


def test_check_covers_every_16_bit_input():
    outcome = set()
    sigref.assert_conforms(
        lambda x: outcome.update(x.view(np.uint16).ravel().tolist()) or reference.sigmoid(x), dtype=np.float16
    )
    assert len(outcome) == 65536


def test_check_covers_float32_saturation_intervals():
    outcome = np.zeros(2**26, bool)

    def sigmoid(x):
        codes = x[(abs(x) >= 8) & (abs(x) < 32)].view(np.uint32)
        outcome[(codes >> 31 << 24) + (codes & 0x7FFFFFFF) - 0x41000000] = True
        return reference.sigmoid(x)

    sigref.assert_conforms(sigmoid)
    assert outcome.sum() == 2**25


@use_in_process
@pytest.mark.parametrize(
    ("library", "types"), [("torch", DTYPE_OPTIONS), ("jax", DTYPE_OPTIONS), ("scipy", DTYPE_OPTIONS[4:])]
)
def test_check_passes_library_sigmoids(run, library, types):
    require_installed(library)
    completed = run("check", library, "--function", "sigmoid", *types, "--jobs", "1")
    assert (completed.status, len(completed.json["results"])) == (0, len(types) // 2), completed.out


@use_in_process
def test_check_fails_torch_float64_softplus_just_above_twenty(run):
    require_installed("torch")
    completed = run("check", "torch", "--function", "softplus", "--dtype", "float64")
    assert completed.status == 1
    assert 20 < FLOAT64.decode_scalar(int(completed.result["worst_input"][0], 16)) < 20.01
    assert "a clamp" in completed.result["cause"]


@use_in_process
def test_check_lists_or_rejects_unsupported_operations(run):
    require_installed("torch")
    assert run("check", "torch", "--function", "elo").assert_usage_error("elo")
    assert run("check", "torch", "--function", "sigmoid", "--dtype", "e5m2").assert_usage_error("no kernel")
    completed = run("check", "torch", "--function", "sigmoid", "-k", "core")
    assert completed.status == 0
    assert "sigmoid float8_e5m2" in " ".join(completed.json["not_covered"])


def test_check_reports_failure_once_with_rerun_command(run, module):
    completed = run("check", module(OVERFLOWING_SIGMOID, "my dir/k.py"), "--seed", "3")
    assert (completed.status, completed.out.count("FAIL "), completed.result["best_profile"]) == (
        1,
        2,
        None,
    )  # a block, a row
    assert "  x         88.72284   0x42b17218\n  got       nan" in completed.out
    assert "Cause: overflow of exp" in completed.out
    command = shlex.split(completed.out.partition("  rerun ")[2].partition("\n")[0])
    rerun = run(*command[1:])
    assert (rerun.status, rerun.json["seed"], len(rerun.json["scenarios"])) == (1, 3, 1)


def test_check_results_are_independent_of_jobs(run, fresh_workers):
    arguments = ("check", "reference", "--function", "sigmoid,elo", "--dtype", "f32", "--dtype", "f64", *QUICK_OPTIONS)
    arguments += ("-k", "accuracy or everywhere or lane")
    first = run(*arguments, "--jobs", "1").json
    second = run(*arguments, "--jobs", "2").json
    second["rerun"] = second["rerun"].replace("--jobs 2", "--jobs 1")  # the rerun command repeats the options
    assert first == second
    assert first["results"] != run(*arguments, "--seed", "1", "--jobs", "1").json["results"]


def test_check_reports_exception_with_its_input(run, module):
    target = module("right(x) if not (x > 77).any() else 1 / 0")
    completed = run("check", target, *QUICK_OPTIONS)
    assert completed.status == 1
    assert "ZeroDivisionError" in completed.out
    assert all(FLOAT32.decode_scalar(int(failure["input"][0], 16)) > 77 for failure in completed.failures)


def test_junit_has_a_case_for_each_scenario(run, module, write, work_directory):
    write(
        "a.sigref.yaml",
        'sigref: 1\nscenarios:\n- {name: "<a>&\\x01", then: forward(0) > 1}\n- {name: b, then: forward(0) > 0}',
    )
    assert run("check", module("right(x)"), "--specs", "a.sigref.yaml", "--junit", "out/j.xml").status == 1
    suite = ElementTree.parse(work_directory / "out/j.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert suite.find("testcase").get("name") == "<a>&\\x01[float32]"


@use_in_process
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nope.py"], "no file"),
        (["nope"], "not a preset"),
        (["numpy:tanhh"], "'tanh'"),
        (["reference", "--function", "sigmod"], "'sigmoid'"),
        (["reference", "--dtype", "int8"], "--input-scale"),
        (["reference", "--dtype", "f32", "-k", "nothing_like_this"], "nothing ran"),
        (["reference", "-k", "a and"], "-k"),
        (["reference", "--effort", "hard"], "thorough"),
        (["reference", "--seed", "x"], "--seed"),
        (["reference", "--timeout", "0"], "--timeout"),
        (["reference", "--max-ulp", "-1"], "--max-ulp"),
        (["reference", "--specs", "."], "no *.sigref.yaml"),
        (["reference", "--junit", "."], "cannot write"),
        (["reference", "--signature", "x"], "does not apply"),
    ],
)
def test_check_rejects_invalid_options(run, arguments, message):
    assert run("check", *arguments).assert_usage_error(message)


def test_list_shows_functions_types_profiles_scenarios_and_presets(run):
    listed = run("list").out
    assert all(
        word in listed for word in ("silu_grad", "bfloat16", "tosa", "forward_at_zero_is_one_half", "onnxruntime")
    )


def test_assert_conforms_raises_with_the_report():
    with pytest.raises(AssertionError, match="overflow of exp"):
        sigref.assert_conforms(lambda x: np.exp(x) / (1 + np.exp(x)), effort="quick")
    with pytest.raises(sigref.UsageError, match="'profile'"):
        sigref.check(np.tanh, profil="strict")


@given(strategies.inputs("bce_with_logits", "bfloat16"), strategies.floats("float16", 0.1, 0.2), strategies.batches())
def test_strategies_respect_types_and_bounds(arguments, bounded, batch):
    assert [value.dtype.name for value in (*arguments, bounded, batch)] == [
        "bfloat16",
        "bfloat16",
        "float16",
        "float32",
    ]
    assert 0 <= arguments[1] <= 1
    assert 0.1 <= float(bounded) <= 0.2


def test_strategies_generate_special_values():
    assert np.isnan(find(strategies.floats(), np.isnan))
    assert np.isinf(find(strategies.special_values("float64"), np.isinf))


def test_forward_batch_works_in_place():
    xs = np.float32([0, -np.inf])
    assert reference.forward_batch(xs) is xs
    assert xs.tolist() == [0.5, 0]


@use_in_process
@pytest.mark.parametrize("name", ["not negative", "or", "a and (b", "-x"])
def test_rerun_command_selects_scenario_of_any_name(gate, name):
    scenarios = [{"name": name, "then": "forward(0) > 1"}, {"name": "fine", "then": "forward(0) > 0"}]
    gate.write("odd.yaml", json.dumps({"sigref": 1, "scenarios": scenarios}))
    assert gate.cli("right.py", specs="odd.yaml") == 1
    command = shlex.split(gate.output_text.partition(" rerun ")[2].partition("\n")[0])
    assert gate.command(*command[1:], "--json=r.json") == 1
    assert [outcome["scenario"] for outcome in gate.read("r.json")["scenarios"]] == [name]

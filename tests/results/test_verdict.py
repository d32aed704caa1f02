"""Status 0 means that everything asked for was checked and passed, through every interface."""

import json
import random

import pytest

from sigref.results.operation_result import FIRST_CALL
from sigref.results.verdict import ExitStatus
from tests.conftest import ROOT
from tests.support.interfaces import format_flags

SIGMOID_OPTIONS = {"function": "sigmoid", "specs": "sigmoid.yaml"}
pytestmark = pytest.mark.usefixtures("in_process")


def test_check_covers_every_target_in_any_order(check, gate):
    assert check("k.py:junk", "k.py:good", **SIGMOID_OPTIONS) == 1
    assert check("k.py:good", "k.py:junk", **SIGMOID_OPTIONS) == 1
    assert "k.py:junk" in gate.output_text
    assert "k.py:good" in gate.output_text
    assert check("k.py:good", "right.py", **SIGMOID_OPTIONS) == 0


def test_check_has_no_verdict_if_one_target_does_not_load(check, gate):
    assert check("k.py:good", "missing.py", **SIGMOID_OPTIONS) == 2
    assert "missing.py" in gate.output_text


def test_check_reports_a_fault_although_another_target_does_not_load(gate):
    assert gate.cli("missing.py", "k.py:junk", json="r.json", **SIGMOID_OPTIONS) == 1
    assert [bool(report["no_verdict"]) for report in gate.read("r.json")["reports"]] == [True, False]


@pytest.mark.parametrize("option", ["target", "profile", "function", "specs", "known_failures", "json"])
def test_check_rejects_an_empty_option_value(check, gate, option):
    gate.write("test_a.py", "def test_a(): pass")
    assert (check("") if option == "target" else check("k.py:good", **SIGMOID_OPTIONS | {option: ""})) == 2
    assert "empty" in gate.output_text


def test_check_has_no_verdict_if_every_scenario_is_skipped(check, gate):
    assert check("k.py:good", function="sigmoid", keyword="in_place") == 2
    assert "Nothing was checked" in gate.output_text


@pytest.mark.parametrize("choice", [{"keyword": "sigmoid_in", "specs": "both.yaml"}, {"specs": "sigmoid.yaml"}])
def test_check_has_no_verdict_if_a_named_function_is_unchecked(check, gate, choice):
    assert check("right.py", function=["sigmoid", "tanh"], **choice) == 2
    assert "tanh was named and not checked" in gate.output_text
    assert check("half.py", function="sigmoid", **choice) == 0


def test_check_has_no_verdict_if_a_named_dtype_is_unchecked(check, gate):
    assert check("right.py", dtype=["f32", "f64"], keyword="float32", **SIGMOID_OPTIONS) == 2
    assert "sigmoid float64 was named and not checked" in gate.output_text


def test_check_lists_an_operation_without_scenarios(gate):
    assert gate.cli("right.py", specs="sigmoid.yaml") == 0
    assert "Not covered (no scenario ran for it): tanh float32." in gate.output_text


def test_check_fails_on_a_wrong_first_call_of_an_operation_without_scenarios(gate):
    assert gate.cli("half.py", specs="sigmoid.yaml") == 1
    assert "first_call" in gate.output_text


def test_check_has_no_verdict_if_the_profile_covers_no_input(check, gate):
    gate.write("tail.py", "from k import good, junk, np\nsigmoid = lambda x: np.where(x < 200, good(x), junk(x))")
    assert check("tail.py", profile="xnnpack", keyword="far_out", **SIGMOID_OPTIONS) == 2
    assert "Nothing was checked" in gate.output_text


def test_check_has_no_verdict_if_a_known_failure_is_stale(check, gate):
    gate.write("known.yaml", "known_failures: {scenario: sigmoid_in_the_middle, reason: once}")
    assert check("k.py:good", known_failures="known.yaml", **SIGMOID_OPTIONS) == 2


def test_report_states_its_bounds_and_provenance(gate):
    assert gate.cli("k.py:good", json="r.json", low="-1", high="1", **SIGMOID_OPTIONS) == 0
    assert "k.py:good conforms to profile standard for inputs from -1 to 1." in gate.output_text
    provenance = gate.read("r.json")["provenance"]
    assert str(gate.pytester.path / "k.py") in provenance["identity"]
    assert {"sigref", "python", "numpy"} <= set(provenance["versions"])
    assert provenance["cpu"]


def test_check_sends_no_input_outside_the_bounds(check, gate):
    gate.write(
        "narrow.py",
        "from sigref import reference\n\n"
        "def sigmoid(x):\n    assert ((x >= -4) & (x <= 0.25)).all()\n    return reference.sigmoid(x)\n",
    )
    assert check("narrow.py", effort="quick", keyword="special or core or lane", low="-4", high="0.25") == 0


@pytest.mark.parametrize(("statuses", "expected"), [([], 2), ([0, 0], 0), ([0, 2], 2), ([2, 1, 0], 1)])
def test_combine_statuses_prefers_a_failure_and_never_passes_no_statuses(statuses, expected):
    assert ExitStatus.combine_statuses(map(ExitStatus, statuses)) == expected


def draw_options(source, **choices):
    """Return, for each option in `choices`, one of its values at random, or leave it out."""
    return {name: value for name, values in choices.items() if (value := source.choice([None, *values])) is not None}


def draw_shared_options(source):
    """Return random options that both `check` and `sweep` accept."""
    low, high = source.choice([(None, None), ("-1", "1"), ("200", "300"), ("0", None), ("5", "6")])
    return draw_options(
        source,
        function=["sigmoid", "tanh", ["tanh", "sigmoid"]],
        dtype=["f16", ["f32", "bf16"]],
        profile=["approx", "xnnpack"],
    ) | {name: bound for name, bound in {"low": low, "high": high}.items() if bound}


@pytest.mark.parametrize("seed", range(3))
def test_check_has_no_false_verdict_under_random_options(gate, seed):
    source = random.Random(seed)
    statuses = set()
    assert gate.cli("wrong.py", specs="both.yaml", function="tanh", write_known_failures="tanh.yaml") == 1
    for _ in range(10):
        options = draw_shared_options(source) | {"specs": source.choice(["sigmoid.yaml", "both.yaml"])}
        options |= draw_options(
            source, keyword=["sigmoid", "not tail", "tail", "float16"], known_failures=["tanh.yaml"]
        )
        for target in ("wrong.py", "right.py"):
            status = gate.cli(target, json="r.json", **options)
            results = gate.read("r.json")["results"] if status != 2 else []
            if target == "right.py":
                assert status != 1, options
            elif not status:
                assert "known_failures" in options, options
                assert {(result["function"], result["dtype"]) for result in results} == {("tanh", "float32")}, options
            pytest_status = gate.pytest(target, **options)
            failed_scenarios = {failure["scenario"] for result in results for failure in result["failures"]}
            if status == 1 and failed_scenarios == {FIRST_CALL}:  # pytest stops first if it has no scenario to run
                assert pytest_status in (1, 2, pytest.ExitCode.NO_TESTS_COLLECTED), options
            elif pytest_status == pytest.ExitCode.NO_TESTS_COLLECTED:
                assert status == 2, options
            else:  # -k may deselect pytest's test of the known failures
                assert pytest_status == status or {"keyword", "known_failures"} <= set(options), options
                assert (pytest_status != 1) if target == "right.py" else bool(pytest_status) == bool(status), options
            statuses.add((target, status))
    assert {("wrong.py", 1), ("right.py", 0), ("right.py", 2)} <= statuses


@pytest.mark.parametrize("seed", range(3))
def test_sweep_has_no_false_verdict_under_random_options(gate, seed):
    source = random.Random(seed)
    statuses = set()
    for _ in range(8):
        options = (
            draw_shared_options(source) | {"samples": "600", "jobs": "1"} | draw_options(source, shard=["1/2", "3/3"])
        )
        arguments = list(format_flags(options))
        correct_status = gate.command("sweep", "right.py", *arguments, "--json", "right.json")
        wrong_status = gate.command("sweep", "wrong.py", *arguments, "--json", "wrong.json")
        assert (correct_status, wrong_status) in ((0, 1), (2, 2)), options
        if not correct_status:
            assert gate.command("sweep", "wrong.py", *arguments, "--baseline", "right.json") == 1, options
            assert gate.command("sweep", "wrong.py", *arguments, "--baseline", "wrong.json") == 0, options
            assert gate.command("sweep", "right.py", *arguments, "--baseline", "wrong.json") == 0, options
            assert gate.command("report", "right.json") == (2 if "shard" in options else 0), options
        statuses.add(correct_status)
    assert 0 in statuses


def test_report_recomputes_a_stored_verdict(gate):
    gate.cli("k.py:junk", json="r.json", **SIGMOID_OPTIONS)
    tampered = gate.read("r.json") | {"passed": True, "conforms": True}
    assert gate.command("report", gate.write("r.json", json.dumps(tampered))) == 1
    assert gate.command("report", gate.write("r.json", json.dumps(tampered | {"results": []}))) == 2


def test_version_1_shards_baselines_and_known_failures_are_accepted(gate):
    stored = ROOT / "tests/data/version-1"
    gate.write("kernel.py", (stored / "kernel.py").read_text("utf-8"))
    shards = [str(stored / f"shard-{number}.json") for number in (1, 2)]
    assert gate.command("report", *shards, "--json", "whole.json") == 1
    merged = gate.read("whole.json")
    baseline = json.loads((stored / "baseline.json").read_text("utf-8"))
    assert merged["results"][0]["violations"] == baseline["results"][0]["violations"] > 0
    sweep = ("--from=88.72", "--to=88.73", "--jobs=1", f"--baseline={stored / 'baseline.json'}")
    assert gate.command("sweep", "kernel.py", *sweep) == 0
    assert gate.command("sweep", "k.py:junk", "--function=sigmoid", *sweep) == 1
    known = {"known_failures": stored / "written-known.yaml", "effort": "quick"}
    assert gate.cli("kernel.py", **known) == 0
    assert gate.cli("k.py:junk", function="sigmoid", **known) == 1


def test_check_fails_if_only_the_first_call_is_wrong(check, gate):
    gate.write("once.py", "from k import good\nscales = [0.999]\nsigmoid = lambda x: good(x) * (scales or [1]).pop()")
    assert check("once.py", **SIGMOID_OPTIONS) == 1
    assert "first_call" in gate.output_text or check == gate.api


def test_known_exception_hides_no_other_fault_in_its_scenario(gate):
    source = "from k import *\ndef sigmoid(x):\n    assert not (abs(x) > 1e30).any()\n    return {}\n"
    gate.write("before.py", source.format("good(x)"))
    gate.write("after.py", source.format("np.where((x > 3e-5) & (x < 6e-5), np.float32(0.75), good(x))"))
    options = {"effort": "quick", "keyword": "every_binade"}
    assert gate.cli("before.py", write_known_failures="known.yaml", **options) == 1
    assert gate.cli("before.py", known_failures="known.yaml", **options) == 0
    assert gate.cli("after.py", known_failures="known.yaml", **options) == 1


def test_scenario_on_an_empty_batch_counts_as_checked(gate):
    gate.write("empty.yaml", "sigref: 1\nscenarios: {name: empty, then: 'len(forward_batch([])) == 0'}")
    assert gate.cli("right.py", specs="empty.yaml") == 0


def test_sweep_counts_unchecked_outputs_separately(gate):
    arguments = ["reference", "--function=derivative", "--dtype=e5m2", "--from=0.5", "--to=2", "--jobs=1"]
    assert gate.command("sweep", *arguments) == 0  # 0.5 to 1 in eighths, and then 1.25 to 2 in quarters
    assert "4 results of derivative float8_e5m2." in gate.output_text
    assert "5 inputs were checked." in gate.output_text

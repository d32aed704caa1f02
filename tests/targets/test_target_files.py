"""A target file as a project's accuracy budget, and several targets in one report."""

import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.conftest import require_installed

KERNEL_SOURCE = """\
import numpy as np
from sigref import reference

def rough(x):
    return reference.sigmoid(x) * np.float32(1 - 2**-19)

def narrow(x):
    assert (abs(x) <= 1).all()
    return reference.sigmoid(x)
"""
TARGET_FILE_TEXT = """\
sigref: 1
targets:
  - {function: tanh, target: "numpy:tanh"}
  - {name: plain, function: sigmoid, dtype: [f32, f16], target: "../k.py:good"}
  - {name: fast, function: sigmoid, target: "rough.py:rough", profile: loose.yaml, max_ulp: 40}
  - {name: table, function: sigmoid, target: "rough.py:narrow", from: -1, to: 1}
"""
TARGET_FILE_PATH = "gates/all.target.yaml"
SPEC_OPTIONS = {"specs": "both.yaml"}
pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture(autouse=True)
def write_target_file(gate):
    gate.write("gates/rough.py", KERNEL_SOURCE)
    gate.write("gates/loose.yaml", "extends: approx")
    gate.write(TARGET_FILE_PATH, TARGET_FILE_TEXT)


def list_target_labels(gate):
    return [report["target"].removeprefix(TARGET_FILE_PATH) for report in gate.read("r.json")["reports"]]


def test_each_entry_uses_its_own_tolerance(check, gate):
    assert check(TARGET_FILE_PATH, json="r.json", **SPEC_OPTIONS) == 0, gate.output_text
    assert list_target_labels(gate) == ["", ":plain", ":fast", ":table"]
    budgets = [
        (report["profile"], report["max_ulp"], report["asked"]["high"]) for report in gate.read("r.json")["reports"]
    ]
    assert budgets == [("standard", None, None)] * 2 + [("loose", 40, None), ("standard", None, "1")]
    gate.write(TARGET_FILE_PATH, TARGET_FILE_TEXT.replace("max_ulp: 40", "max_ulp: 10"))
    assert check(TARGET_FILE_PATH, max_ulp="100", **SPEC_OPTIONS) == 1


def test_rerun_command_selects_failing_entry(gate):
    gate.write(TARGET_FILE_PATH, TARGET_FILE_TEXT.replace("max_ulp: 40", "max_ulp: 10"))
    assert gate.cli(TARGET_FILE_PATH, **SPEC_OPTIONS) == 1
    command = shlex.split(gate.output_text.partition(" rerun ")[2].partition("\n")[0])
    assert gate.command(*command[1:], "--json=r.json") == 1
    assert gate.read("r.json")["target"] == f"{TARGET_FILE_PATH}:fast"


def test_options_filter_entries(check, gate):
    assert check(TARGET_FILE_PATH, function="sigmoid", low="0.5", high="2", json="r.json", **SPEC_OPTIONS) == 0, (
        gate.output_text
    )
    assert list_target_labels(gate) == [":plain", ":fast", ":table"]
    assert [gate.read("r.json")["reports"][-1]["asked"][key] for key in ("low", "high")] == ["0.5", "1"]
    assert check(TARGET_FILE_PATH, keyword="tanh_in", json="r.json", **SPEC_OPTIONS) == 0
    assert f"{TARGET_FILE_PATH}:fast: no scenario was selected for it" in gate.read("r.json")["not_covered"]
    assert check(TARGET_FILE_PATH, function=["sigmoid", "tanh"], keyword="tanh_in", **SPEC_OPTIONS) == 2
    assert check(TARGET_FILE_PATH, function="logit", **SPEC_OPTIONS) == 2
    assert check(f"{TARGET_FILE_PATH}:fsat", **SPEC_OPTIONS) == 2
    assert "Did you mean 'fast'?" in gate.output_text


def test_entries_get_unique_labels(gate):
    entries = ["name: a, function: sigmoid", "name: a, function: tanh", "function: tanh, max_ulp: 9"]
    gate.write(TARGET_FILE_PATH, "targets:\n" + "".join(f"- {{{entry}, target: ../right.py}}\n" for entry in entries))
    assert gate.cli(TARGET_FILE_PATH, json="r.json", **SPEC_OPTIONS) == 0
    assert list_target_labels(gate) == [":a/sigmoid", ":a/tanh", ":tanh"]
    assert gate.cli(f"{TARGET_FILE_PATH}:a", json="r.json", **SPEC_OPTIONS) == 0
    assert list_target_labels(gate) == [":a/sigmoid", ":a/tanh"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{name: fast, function: sigmoid, target: x.py}", ":7: sigmoid float32 has a target already"),
        ("{function: logit, target: 'other.yaml:a'}", "cannot name another"),
        ("{function: logit, target: x.py, calls: trch}", "'torch'"),
        ("{function: logit, target: x.py, max_ulp: -1}", ":7: max_ulp"),
        ("{function: logit, target: x.py, profile: strct}", "'strict'"),
        ("{function: sigmoid, target: ../right.py, from: 2, to: 1}", "Swap them"),
        ("{name: gone, function: logit, target: x.py}", ":7: there is no file"),
    ],
)
def test_invalid_entry_is_rejected(gate, entry, message):
    gate.write(TARGET_FILE_PATH, f"{TARGET_FILE_TEXT}  - {entry}\n")
    assert gate.cli(TARGET_FILE_PATH, **SPEC_OPTIONS) == 2
    assert message in gate.output_text


def test_entry_provides_quantization(gate):
    gate.write("gates/q.py", "import numpy as np\nf = lambda q: np.round(127 / (1 + np.exp(q / -16))).astype(np.int8)")
    scales = "input_scale: 1/16, output_scale: 1/127, output_zero_point: 0"
    gate.write(TARGET_FILE_PATH, f"targets: {{function: sigmoid, dtype: int8, target: 'q.py:f', {scales}}}")
    assert gate.command("sweep", TARGET_FILE_PATH, "--profile=exact", "--jobs=1") == 0, gate.output_text


def test_multi_target_sweep_supports_shards_and_baselines(gate):
    gate.write(TARGET_FILE_PATH, TARGET_FILE_TEXT.replace("max_ulp: 40", "max_ulp: 10"))
    sweep_arguments = [
        "sweep",
        TARGET_FILE_PATH,
        "k.py:good",
        "--function=sigmoid",
        "--dtype=f32",
        "--from=0.5",
        "--to=0.501",
        "--jobs=1",
    ]
    assert [gate.command(*sweep_arguments, f"--shard={number}/2", f"--json={number}.json") for number in (1, 2)] == [
        1,
        1,
    ]
    assert gate.command("report", "1.json", "2.json", "--json=r.json") == 1
    assert [report["passed"] for report in gate.read("r.json")["reports"]] == [True, False, True, True]
    assert gate.command(*sweep_arguments, "--baseline=r.json") == 0
    gate.write("gates/rougher.py", KERNEL_SOURCE.replace("2**-19", "2**-18"))
    gate.write(
        TARGET_FILE_PATH, TARGET_FILE_TEXT.replace("max_ulp: 40", "max_ulp: 10").replace("rough.py", "rougher.py")
    )
    assert gate.command(*sweep_arguments, "--baseline=r.json") == 1


def test_known_failures_apply_per_target(check, gate):
    options = {"function": "sigmoid", "specs": "sigmoid.yaml"}
    assert check("k.py:good", "k.py:junk", write_known_failures="known.yaml", **options) == 1
    assert check("k.py:good", "k.py:junk", known_failures="known.yaml", **options) == 0
    assert check("wrong.py", "k.py:junk", known_failures="known.yaml", **options) == 1


def test_report_formats_name_every_target(gate):
    require_installed("matplotlib")
    names = ["k.py:good", "k.py:junk", "missing.py"]
    assert gate.cli(*names, function="sigmoid", junit="r.xml", html="r.html", **SPEC_OPTIONS) == 1
    assert all(name in gate.output_text and name in Path("r.html").read_text("utf-8") for name in names)
    suites = ElementTree.parse("r.xml").findall("testsuite")
    assert [(bool(suite.findall("*/failure")), bool(suite.findall("*/error"))) for suite in suites] == [
        (False, False),
        (True, False),
        (False, True),
    ]


def test_rerun_command_keeps_q_notation(gate):
    gate.write("gates/q.py", "sigmoid = lambda q: q * 0")
    gate.write(TARGET_FILE_PATH, "targets: {function: sigmoid, dtype: q3.4, target: q.py}")
    for arguments in ([TARGET_FILE_PATH], ["gates/q.py", "--dtype=q3.4"]):
        assert gate.command("sweep", *arguments, "--jobs=1") == 1
        assert gate.command(*shlex.split(gate.output_text.partition(" rerun ")[2].partition("\n")[0])[1:]) == 1

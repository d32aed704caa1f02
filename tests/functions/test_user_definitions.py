"""Formulas, parameters and definitions reach every command and interface."""

import json
import shlex

import mpmath
import numpy as np
import pytest

KERNELS = """\
import numpy as np

def wide(formula):
    return lambda x: formula(x.astype(np.float64)).astype(x.dtype)

cube = wide(lambda x: x * x * x)
scaled = wide(lambda x: np.tanh(x / 3))

def softcap(x, cap=1):
    return (cap * np.tanh(x.astype(np.float64) / cap)).astype(x.dtype)

def hard_sigmoid(x, alpha=1 / 6, beta=0.5):
    return np.clip(alpha * x.astype(np.float64) + beta, 0, 1).astype(x.dtype)
"""
DEFINITIONS = "sigref: 1\nfunctions: [{name: cube, formula: x**n, parameters: {n: 3}}]"
SPEC = "sigref: 1\nscenarios: {name: is_right, functions: all, for_each: {x: [-2, 0.3, 1]}, then: f(x) < 99}"
SPECS = {"specs": "all.yaml"}
pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture(autouse=True)
def write_user_files(gate):
    for name, text in {"own.py": KERNELS, "own.yaml": DEFINITIONS, "all.yaml": SPEC}.items():
        gate.write(name, text)


@pytest.mark.parametrize(
    ("target", "options", "status"),
    [
        ("own.py:scaled", {"function": "tanh(x / 3)"}, 0),
        ("own.py:scaled", {"function": "slow = tanh(x / 4)"}, 1),
        ("own.py:cube", {"define": "own.yaml"}, 0),
        ("own.py", {"function": "hard_sigmoid(alpha=0.25, beta=0.75),softcap(cap=2)"}, 0),
        ("own.py:cube", {"function": "x ** "}, 2),
    ],
)
def test_check_accepts_formula_or_parameters_as_function(check, gate, target, options, status):
    assert check(target, **options, **SPECS) == status, gate.output_text


def test_rerun_and_report_work_without_definition_file(gate):
    assert gate.cli("own.py:scaled", function="slow = tanh(x / 4)", json="r.json", **SPECS) == 1
    command = shlex.split(gate.output_text.partition(" rerun ")[2].partition("\n")[0])
    assert (gate.command(*command[1:]), gate.command("report", "r.json")) == (1, 1)


def test_plugin_reads_definitions_from_ini_file(gate, monkeypatch):
    keys = "sigref = own.py\nsigref_define = own.yaml\nsigref_specs = all.yaml\nsigref_function = cube softcap(cap=2)"
    gate.pytester.makeini(f"[pytest]\n{keys}")
    monkeypatch.chdir(gate.pytester.mkdir("inner"))
    assert gate.pytest() == 0, gate.output_text
    gate.ran.assert_outcomes(passed=2)


def test_manifest_defines_functions(check, gate):
    entries = """
      - {function: cube, target: "../own.py:cube"}
      - {function: "slow = tanh(x / 3)", target: "../own.py:scaled", max_ulp: 1}
      - {function: "hard_sigmoid(alpha=0.25, beta=0.75)", target: ../own.py}
    """
    gate.write("gates/a.target.yaml", f"define: ../own.yaml\ntargets:{entries}")
    assert check("gates/a.target.yaml", json="r.json", **SPECS) == 0, gate.output_text
    assert sum(len(report["results"]) for report in gate.read("r.json")["reports"]) == 3
    assert check("gates/a.target.yaml", function="slow", **SPECS) == 0
    gate.write("gates/a.target.yaml", f"define: ../own.yaml\ntargets:{entries.replace('tanh', 'tahn')}")
    assert check("gates/a.target.yaml", **SPECS) == 2
    assert "a.target.yaml:4: " in gate.output_text


def test_manifest_entry_for_all_selects_functions_of_target(gate):
    gate.write("a.target.yaml", "targets: {function: all, target: half.py}")
    assert gate.cli("a.target.yaml", json="r.json", **SPECS) == 1
    assert [result["function"] for result in gate.read("r.json")["results"]] == ["sigmoid", "tanh"]


def test_info_commands_support_user_definitions(gate):
    assert gate.command("truth", "--define=own.yaml", "cube(n=5) ", "1.5") == 0
    assert "cube(n=5) at 1.5 = 7.59375 " in gate.output_text
    assert gate.command("truth", "atan(x) / 3", "-2") == 0
    assert f" = {np.float32(float(mpmath.atan(-2) / 3))!s} " in gate.output_text
    assert gate.command("list", "functions", "scenarios", "--define=own.yaml", "--define=half = x / 2") == 0
    assert all(fragment in gate.output_text for fragment in ("(x, n=3)", "cube_handles_special_values", "x / 2"))
    assert gate.command("schema", "functions") == 0
    assert "functions" in json.loads(gate.output_text)["properties"]

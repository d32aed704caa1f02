"""The pytest plugin."""

import json
from xml.etree import ElementTree

import pytest

from sigref.plugin.configuration import Configuration
from sigref.storage.files import SPECS_DIRECTORY
from tests.support.interfaces import format_flags

SPEC = """\
sigref: 1
scenarios:
  - name: holds
    tags: [fine, skip]
    then: forward(0) == 0.5
  - name: does_not_hold
    then: forward(0) > 0.5
"""
pytestmark = pytest.mark.usefixtures("in_process")  # a run in a subprocess has real workers
OPTIONS = {"function": "sigmoid", "specs": "sigmoid.yaml"}
SIGMOID_FLOAT32_FLAGS = ("--sigref-dtype=float32", "--sigref-function=sigmoid")


@pytest.fixture
def project(pytester):
    pytester.makefile(".sigref.yaml", my=SPEC)
    pytester.makefile(".yaml", other="not: a spec")
    return pytester


def test_collection_sets_markers_keywords_and_lines(project):
    result = project.runpytest(
        *SIGMOID_FLOAT32_FLAGS, "--strict-markers", "--junitxml=j.xml", "-o", "junit_family=legacy"
    )
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(
        ["*FAIL does_not_hold   sigmoid float32   my.sigref.yaml:7", "FAILED my.sigref.yaml::does_not_hold?float32*"]
    )
    assert [case.get("line") for case in ElementTree.parse(project.path / "j.xml").iter("testcase")] == ["2", "5"]
    project.runpytest(*SIGMOID_FLOAT32_FLAGS, "--lf").assert_outcomes(failed=1)
    project.runpytest(*SIGMOID_FLOAT32_FLAGS, "-m", "fine").assert_outcomes(passed=1, deselected=1)
    project.runpytest(*SIGMOID_FLOAT32_FLAGS, "-k", "does_not").assert_outcomes(failed=1, deselected=1)
    project.runpytest("my.sigref.yaml::holds[float16]").assert_outcomes(passed=1)


def test_target_adds_builtin_specs_with_and_without_xdist(pytester):
    pytester.makepyfile(
        k="import numpy as np\nsigmoid = lambda x: np.exp(x) / (1 + np.exp(x))", test_own="def test_own(): pass"
    )
    arguments = ("--sigref=k.py", "--sigref-effort=quick", "--sigref-json=r.json")
    serial_result = pytester.runpytest_subprocess(*arguments)
    report = json.loads((pytester.path / "r.json").read_text())
    assert serial_result.ret == 1
    assert len({line for line in serial_result.outlines if line.startswith("  rerun ")}) == 1
    assert pytester.runpytest_subprocess(*arguments, "-n2").parseoutcomes() == serial_result.parseoutcomes()
    assert (
        json.loads((pytester.path / "r.json").read_text())["results"][0]["violations"]
        == report["results"][0]["violations"]
        > 0
    )
    assert pytester.runpytest(*arguments, "--lf").parseoutcomes()["failed"] == serial_result.parseoutcomes()["failed"]
    assert pytester.runpytest("--sigref=k.py", "sigref/sigmoid.sigref.yaml::x").ret == pytest.ExitCode.USAGE_ERROR


def test_ini_paths_are_relative_to_ini_file(pytester, monkeypatch):
    pytester.makepyfile(k="from sigref.reference import sigmoid")
    pytester.makefile(".sigref.yaml", **{"gates/my": SPEC})
    pytester.makefile(".yaml", known="known_failures: {scenario: does_not_hold, reason: later}")
    pytester.makeini(
        "[pytest]\nsigref = k.py\nsigref_specs = gates\nsigref_dtype = f16 f32\nsigref_known_failures = known.yaml"
    )
    pytester.runpytest().assert_outcomes(passed=3, xfailed=2)
    monkeypatch.chdir(pytester.mkdir("inner"))
    pytester.runpytest().assert_outcomes(passed=3, xfailed=2)
    (pytester.path / "known.yaml").write_text(
        "known_failures: [{scenario: holds, reason: a}, {scenario: gone, reason: b}]"
    )
    pytester.runpytest().assert_outcomes(failed=5)


def test_builtin_specs_run_once_when_also_named(pytester):
    arguments = ("--sigref=reference", *SIGMOID_FLOAT32_FLAGS, "-m", "core", "-p", "no:cacheprovider")
    for paths in ((), (SPECS_DIRECTORY,), (SPECS_DIRECTORY / "sigmoid.sigref.yaml",)):
        assert pytester.runpytest(*arguments, *paths).parseoutcomes()["passed"] == 6


def test_invalid_input_gives_error_without_traceback(project):
    for arguments in ((), ("-n2",)):
        result = project.runpytest_subprocess("--sigref=nope.py", *arguments)
        assert (result.ret, "there is no file nope.py" in result.stderr.str()) == (pytest.ExitCode.USAGE_ERROR, True)
    project.makefile(".sigref.yaml", my=SPEC.replace("then", "than", 1))
    result = project.runpytest()
    assert result.ret == pytest.ExitCode.INTERRUPTED
    result.stdout.fnmatch_lines(["sigref: my.sigref.yaml:5: unknown key 'than'*"])
    result.stdout.no_fnmatch_line("*Traceback*")


def test_kernel_crash_and_fenv_do_not_affect_pytest(pytester, kernels):
    pytester.makepyfile(test_z="def test_subnormals(): assert float('1e-310') * 0.5 > 0")
    result = pytester.runpytest_subprocess(f"--sigref={kernels}:aborts_when_empty", "-k", "empty or subnormals or core")
    assert (result.parseoutcomes()["failed"], result.parseoutcomes()["passed"]) == (1, 7)


def test_unrelated_run_imports_no_heavy_package(pytester):
    pytester.makepyfile(
        "import sys\ndef test(): assert not {'numpy', 'yaml', 'pydantic', 'mpmath', 'click'} & set(sys.modules)"
    )
    pytester.runpytest_subprocess("-p", "no:hypothesispytest").assert_outcomes(passed=1)


def test_deselecting_every_scenario_passes_without_verdict(gate):
    gate.write("test_a.py", "def test_own(): pass")
    assert gate.pytest("k.py:junk", keyword="test_own", json="r.json", **OPTIONS) == 0
    assert not gate.read("r.json")["passed"]


@pytest.mark.parametrize(
    ("mark", "target", "keyword", "status"), [("skip", "k.py:good", "", 2), ("xfail", "k.py:junk", "middle", 1)]
)
def test_marker_cannot_hide_scenario(gate, mark, target, keyword, status):
    gate.write("conftest.py", f"def pytest_collection_modifyitems(items): items[0].add_marker({mark!r})")
    assert gate.pytest(target, keyword=keyword, **OPTIONS) == status


@pytest.mark.parametrize("stop", ["assert False", "pytest.exit('enough', 0)", "raise KeyboardInterrupt"])
def test_run_stopped_by_other_test_is_partial(gate, stop):
    gate.write("test_a.py", f"import pytest\ndef test_own(): {stop}")
    gate.write("conftest.py", "def pytest_collection_modifyitems(items): items.insert(1, items.pop(0))")
    arguments = ["--sigref=k.py:good", *format_flags(OPTIONS | {"json": "r.json"}, "--sigref-"), "-x"]
    assert gate.pytester.inline_run(*arguments, no_reraise_ctrlc=True).ret != 0
    assert gate.command("report", "r.json") == 2
    assert "1 of the 2 scenarios selected did not run" in gate.output_text


def test_xdist_partial_run_has_no_verdict_and_names_default_target(gate):
    gate.write("my.sigref.yaml", SPEC.replace(">", ">="))
    gate.pytester.makeini("[pytest]\nsigref_function = sigmoid\nsigref_dtype = f32")
    gate.write("conftest.py", "def pytest_collection_modifyitems(items): items[0].add_marker('skip')")
    result = gate.pytester.runpytest_subprocess("-q", "-n1")
    assert result.ret == 2
    result.stdout.fnmatch_lines(["reference has no verdict*1 passed, 1 not run."])


def test_summary_names_checked_target(gate):
    assert gate.pytest(more=["sigmoid.yaml", "-q"], dtype="f32") == 0
    gate.ran.stdout.fnmatch_lines(["reference conforms to profile standard*", "No target was set*"])


@pytest.mark.parametrize("directory", [".", "inner"])
def test_printed_node_id_selects_one_test(gate, monkeypatch, directory):
    gate.pytester.makeini(
        "[pytest]\nsigref =\n  k.py:good\n  k.py:junk\nsigref_function = sigmoid\nsigref_dtype = f16 f32"
    )
    gate.write("test_a.py", "def test_own(): pass")
    gate.write("inner/my.sigref.yaml", "sigref: 1\nscenarios: {name: 'not a::b [c]', tags: core, then: forward(0) < 1}")
    monkeypatch.chdir(directory)
    assert gate.pytest(keyword="float32 and (at_zero_is_one_half or a:b)", more=["-vv"]) == 1
    printed_node_ids = [line.partition(" FAILED")[0] for line in gate.ran.outlines if "] FAILED" in line]
    assert len(printed_node_ids) == 2
    for node_id in printed_node_ids:
        assert gate.pytest(more=[node_id]) == 1
        gate.ran.assert_outcomes(failed=1)
        assert gate.pytest(more=[node_id.replace("junk", "good")]) == 0


@pytest.mark.parametrize(
    ("line", "functions"),
    [
        ("sigmoid tanh,log-sigmoid", ["sigmoid", "tanh", "log-sigmoid"]),
        ("softplus(beta=2, threshold=20) tanh", ["softplus(beta=2, threshold=20)", "tanh"]),
        ("max(x, 0) * sigmoid(2 * x)", ["max(x, 0) * sigmoid(2 * x)"]),
        ("x-tanh(x)", ["x-tanh(x)"]),
        ("tanh 'x * sigmoid(x)'", ["tanh", "x * sigmoid(x)"]),
    ],
)
def test_ini_function_accepts_names_parameters_and_formulas(pytester, line, functions):
    pytester.makeini(f"[pytest]\nsigref_function = {line}")
    config = pytester.parseconfig()
    assert Configuration(config, config.option).options["function"] == functions


def test_specs_flag_runs_without_target(gate):
    gate.write("test_a.py", "def test_own(): pass")
    gate.write("false.yaml", SPEC)
    assert gate.pytest(specs="false.yaml", function="sigmoid", dtype="f32") == 1

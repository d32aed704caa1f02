"""Result files and standard output: no user file is overwritten, and no stale file reports a pass."""

import os
import stat
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

OPTIONS = {"function": "sigmoid", "specs": "sigmoid.yaml"}
ARGUMENTS = ["--function=sigmoid", "--specs=sigmoid.yaml", "--jobs=1"]
needs_posix = pytest.mark.skipif(os.name != "posix", reason="it needs /dev and file modes")
pytestmark = pytest.mark.usefixtures("in_process")


def run_subprocess(*arguments, **keywords):
    return subprocess.run([sys.executable, "-m", "sigref", *arguments], **{"stderr": subprocess.PIPE} | keywords)


@pytest.fixture
def are_results_invalidated(gate):
    """Write the result files of a passing run, and return a function that tests whether they are invalidated."""
    assert gate.cli("k.py:good", json="r.json", junit="r.xml", **OPTIONS) == 0

    def is_invalidated():
        errors = ElementTree.parse("r.xml").findall(".//error")
        return errors and not gate.read("r.json")["passed"] and gate.command("report", "r.json") == 2

    return is_invalidated


@pytest.mark.parametrize(
    ("target", "invalid_options"),
    [("missing.py", {}), ("k.py:good", {"seed": "x"}), ("", {}), ("k.py:good", {"keyword": "zz"})],
)
def test_run_without_verdict_invalidates_results(check, are_results_invalidated, target, invalid_options):
    assert check(target, json="r.json", junit="r.xml", **OPTIONS, **invalid_options) not in (0, 1)
    assert are_results_invalidated()


def test_invalid_command_line_invalidates_results(gate, are_results_invalidated):
    assert gate.command("check", "k.py:good", "--jsno", "--json", "r.json", "--junit=r.xml") == 2
    assert are_results_invalidated()


def test_pytest_startup_error_invalidates_results(gate, are_results_invalidated):
    gate.write("conftest.py", "import missing")
    assert gate.pytest("k.py:good", json="r.json", junit="r.xml") == 2
    assert are_results_invalidated()


@pytest.mark.parametrize("arguments", [["report", "missing.json"], ["verify", "missing.json", "log.txt"]])
def test_report_and_verify_errors_invalidate_results(gate, are_results_invalidated, arguments):
    assert gate.command(*arguments, "--json=r.json", "--junit=r.xml") == 2
    assert are_results_invalidated()


def test_collect_only_keeps_results(gate, are_results_invalidated):
    assert gate.pytest("k.py:good", json="r.json", more=["--co"], **OPTIONS) == 0
    assert gate.read("r.json")["passed"]


@pytest.mark.parametrize("output", ["json", "junit", "write_known_failures"])
def test_output_never_replaces_input_or_code(check, gate, output):
    files = {
        "known.json": '{"known_failures": []}',
        "my.profile.json": '{"extends": "standard"}',
        "other.py": "precious = True",
    }
    for name, text in files.items():
        gate.write(name, text)
    Path("link.json").hardlink_to("k.py")
    for name in ["k.py", "link.json", "sigmoid.yaml", *files]:
        if (output, name) != ("write_known_failures", "known.json"):
            original_contents = Path(name).read_bytes()
            inputs = {"known_failures": "known.json", "profile": "my.profile.json"}
            assert check("k.py:junk", **OPTIONS, **inputs, **{output: name}) == 2, name
            assert Path(name).read_bytes() == original_contents


def test_output_never_replaces_result_being_read(gate):
    sweep = ["sweep", "k.py:good", "--function=sigmoid", "--from=1", "--to=1.001", "--jobs=1"]
    assert gate.command(*sweep, "--json=b.json") == 0
    original_contents = gate.read("b.json")
    assert gate.command(*sweep, "--baseline=b.json", "--json=./b.json") == 2
    assert gate.command("report", "b.json", "--json=b.json") == 2
    assert gate.command("report", "b.json", "--json=b.json", "--unknown") == 2
    assert gate.read("b.json") == original_contents


def test_outputs_reject_shared_path(gate):
    assert gate.cli("k.py:good", json="out", junit="./out", **OPTIONS) == 2


@needs_posix
def test_rewrite_keeps_mode_and_symlink(gate):
    Path(gate.write("real.json", "{}")).chmod(0o640)
    Path("r.json").symlink_to("real.json")
    assert gate.cli("k.py:good", json="r.json", **OPTIONS) == 0
    assert gate.read("real.json")["passed"] and stat.S_IMODE(Path("real.json").stat().st_mode) == 0o640


@needs_posix
def test_stdout_is_appended_to_in_any_encoding(gate):
    gate.write(
        "raises.py", "def sigmoid(x):\n    if (x > 100).any(): raise ValueError('σ \\udc80')\n    return x * 0\n"
    )
    with Path(gate.write("ci.log", "earlier\n")).open("ab") as log:
        arguments = ["check", "raises.py", *ARGUMENTS, "--junit=/dev/stdout", "--json=r.json"]
        process = run_subprocess(*arguments, stdout=log, env=os.environ | {"PYTHONIOENCODING": "latin-1"})
    text = Path("ci.log").read_text("latin-1")
    assert (process.returncode, process.stderr, text.startswith("earlier\n<?xml")) == (1, b"", True)
    assert "\\u03c3 \\udc80" in text.partition("</testsuites>")[2]


@needs_posix
def test_broken_pipe_keeps_exit_status(gate):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        for arguments in (["check", "k.py:good", *ARGUMENTS, "--json=/dev/stdout"], ["--help"]):
            assert run_subprocess(*arguments, stdout=pipe, stderr=pipe).returncode == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_write_error_gives_no_verdict(gate):
    with Path("/dev/full").open("wb") as full:
        process = run_subprocess("check", "k.py:good", *ARGUMENTS, stdout=full)
    assert (process.returncode, process.stderr) == (
        2,
        b"sigref: cannot write to standard output: No space left on device.\n",
    )
    assert gate.cli("k.py:good", json="/dev/full", **OPTIONS) == 2


@pytest.mark.parametrize("interface", ["cli", "pytest"])
def test_github_actions_gets_annotation_and_summary(gate, monkeypatch, interface):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    assert getattr(gate, interface)("k.py:junk", **OPTIONS) == 1
    assert sum(line.startswith("::error ") for line in gate.output_text.splitlines()) == 1
    assert Path("summary.md").read_text("utf-8").count("<h3>k.py:junk does not conform") == 1

"""Every `rerun` line of a report reproduces the failure that it is printed under."""

import random
import re
import shlex

import pytest

from sigref.config.options import ValueKind, list_command_options
from sigref.config.settings import Settings
from tests.support.interfaces import SPEC

KERNELS = """\
import numpy as np

def compute_sigmoid(x):
    return (1 / (1 + np.exp(-x.astype(np.float64)))).astype(x.dtype)

def return_wrong_value(x):
    return np.where((x > 1.25) & (x < 1.75), x * 0, compute_sigmoid(x))

def add_small_error(x):
    y = compute_sigmoid(x)
    return np.where((x > 1.25) & (x < 1.75), np.nextafter(np.nextafter(y, y + 1), y + 1), y)

def raise_on_value(x):
    if ((x > 33) & (x < 34)).any():
        raise ValueError("unsupported input")
    return compute_sigmoid(x)

def raise_on_neighbours(x):
    if x.size > 1 and ((x > 33) & (x < 34)).any() and x.min() < x.max():
        raise ValueError("unsupported batch")
    return compute_sigmoid(x)

def corrupt_one_lane(x):
    y = compute_sigmoid(x).ravel()
    y[5::8] = np.where((x.ravel()[5::8] > 33) & (x.ravel()[5::8] < 35), 0, y[5::8])
    return y.reshape(x.shape)

def compute_wrong_swiglu(x, u):
    return np.where((x > 1.25) & (u > 3), x * 0, x * compute_sigmoid(x) * u)
"""
USER_SPEC = """\
sigref: 1
scenarios:
  - {name: user_scenario, for_each: {x: [1, 1.1, 1.2, 1.3, 1.5, 33.5]}, then: sigmoid(x) > -1}
"""
SWEEP_KERNELS = ["return_wrong_value", "add_small_error", "raise_on_value", "raise_on_neighbours", "corrupt_one_lane"]
CHECK_KERNELS = ["return_wrong_value", "add_small_error", "raise_on_value"]
RERUN_LINE = re.compile(r"(?ms)^FAIL (\S+).*?^  rerun +([^\n]*)")


def draw_command(generator, command, kernel):
    """Return the arguments of a run of `kernel` that fails, with options drawn from `generator`."""
    function = generator.choice(["sigmoid", "mine = 1 / (1 + exp(-x))"]) if command == "sweep" else "sigmoid"
    arguments = [command, f"my kernels.py:{kernel}", "--function", "swiglu" if "swiglu" in kernel else function]
    arguments += ["--jobs=1", f"--seed={generator.randrange(100)}", "--from=1", "--to=64"]
    arguments += generator.choice([["--max-ulp=1"], ["--profile=exact"]])
    if command == "check":
        return [*arguments, "--specs=user.yaml", f"--dtype={generator.choice(['float16', 'float32'])}"]
    sampled = [["--dtype=float32", "--samples=4000"], ["--dtype=float64", "--samples=4000"]]
    return arguments + generator.choice(sampled if "swiglu" in kernel else [["--dtype=float16"], *sampled])


def list_failures(gate):
    """Return what identifies each failure of the last run."""
    results = gate.read("result.json")["results"]
    return {(failure["scenario"], failure["kind"]) for result in results for failure in result["failures"]}


def assert_reruns_reproduce(gate):
    """Run each `rerun` line of the last run, and compare the failures."""
    expected = list_failures(gate)
    lines = RERUN_LINE.findall(gate.output_text)
    assert lines, gate.output_text
    for scenario, line in lines:
        arguments = shlex.split(line)
        with pytest.MonkeyPatch.context() as patch:
            if arguments[0] == "cd":
                patch.chdir(arguments[1])
                arguments = arguments[3:]
            assert gate.command(*arguments[1:], f"--json={gate.pytester.path / 'result.json'}") == 1, (
                line,
                gate.output_text,
            )
        assert scenario in {name for name, _ in list_failures(gate) & expected}, line


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(
    ("command", "kernel"),
    [
        *(("sweep", name) for name in (*SWEEP_KERNELS, "compute_wrong_swiglu")),
        *(("check", name) for name in CHECK_KERNELS),
    ],
)
def test_rerun_line_reproduces_failure(gate, command, kernel):
    gate.write("my kernels.py", KERNELS)
    gate.write("user.yaml", USER_SPEC)
    arguments = draw_command(random.Random(f"{command} {kernel}"), command, kernel)
    assert gate.command(*arguments, "--json=result.json") == 1, (arguments, gate.output_text)
    assert_reruns_reproduce(gate)


@pytest.mark.parametrize("target", ["wrong.py:sigmoid", "wrong:sigmoid"])
def test_rerun_line_from_pytest_finds_collected_spec_and_ini_target(gate, monkeypatch, target):
    gate.write("pytest.ini", f"[pytest]\nsigref = {target}\nsigref_dtype = float32\n")
    gate.write("tests/team.sigref.yaml", SPEC)
    monkeypatch.chdir("tests")
    assert gate.pytest(more=["-k", "in_the_middle", "--sigref-json=../result.json"]) == 1
    assert_reruns_reproduce(gate)


def test_rerun_line_skips_known_crash_that_would_hide_failure(gate):
    gate.write("user.yaml", USER_SPEC)
    options = {"function": "sigmoid", "dtype": "float32", "specs": "user.yaml"}
    gate.write("kernel.py", f"{KERNELS}sigmoid = raise_on_value\n")
    gate.cli("kernel.py:sigmoid", write_known_failures="known.yaml", **options)
    gate.write("kernel.py", f"{KERNELS}sigmoid = lambda x: raise_on_value(x) * (x != 1.5)\n")
    assert gate.cli("kernel.py:sigmoid", known_failures="known.yaml", json="result.json", **options) == 1
    assert_reruns_reproduce(gate)


@pytest.mark.parametrize("command", ["check", "sweep"])
def test_report_command_repeats_every_option_that_is_not_excluded(command):
    excluded = {"function", "dtype", "write_known_failures", "shard", "scheduler", "baseline", "json", "junit", "html"}
    for option in list_command_options(command):
        value = True if option.value_kind is ValueKind.FLAG else "3"
        arguments = shlex.split(Settings(command, {option.name: value})._build_command())
        assert (option.flag in arguments) == (option.name not in excluded), arguments

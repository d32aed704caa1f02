"""One SIGKILL, such as the OOM killer sends, is not the target's fault. A second one, or another signal, is."""

import sys

import pytest

from tests.support.interfaces import KERNELS

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no signals")

KERNEL = f"""{KERNELS}
import os, signal

def sigmoid(x):
    if ((x == 200) | (x == 300)).any():
        with open("calls", "a") as log:
            log.write("x")
        if os.path.getsize("calls") in {{fatal_calls}}:
            os.kill(os.getpid(), signal.{{signal_name}})
    return {{output}}
"""
PROGRAM = """\
import os, sys
import numpy as np
from kernel import sigmoid

while header := sys.stdin.buffer.read(4):
    x = np.frombuffer(sys.stdin.buffer.read(4 * int.from_bytes(header, "little")), np.float32)
    sys.stdout.buffer.write(header + sigmoid(x).tobytes())
    sys.stdout.buffer.flush()
"""
NOTE = "Note: a process was killed by SIGKILL"
SWEEP_OPTIONS = ("--dtype=float16", "--from=1", "--to=400", "--jobs=1")


def write_kernel(gate, fatal_calls, signal_name="SIGKILL", output="good(x)"):
    """Write a sigmoid that sends itself a signal in those of its calls with x = 200 or 300 that `fatal_calls` lists."""
    gate.write("kernel.py", KERNEL.format(fatal_calls=fatal_calls, signal_name=signal_name, output=output))
    return "kernel.py:sigmoid"


@pytest.mark.parametrize("interface", ["cli", "pytest"])
def test_check_retries_one_sigkill(gate, interface):
    target = write_kernel(gate, [1])
    assert getattr(gate, interface)(target, specs="sigmoid.yaml", dtype="float32", json="r.json") == 0, gate.output_text
    assert "SIGKILL" in gate.read("r.json")["results"][0]["notes"][0]


def test_check_retries_one_sigkill_of_program(gate):
    write_kernel(gate, [1])
    gate.write("program.py", PROGRAM)
    assert gate.cli(f"exec:'{sys.executable}' program.py", specs="sigmoid.yaml", dtype="float32") == 0, gate.output_text
    assert NOTE in gate.output_text


@pytest.mark.parametrize("command", [["sweep"], ["compare", "right.py:sigmoid"]], ids=["sweep", "compare"])
def test_sweep_retries_one_sigkill(gate, command):
    assert gate.command(*command, write_kernel(gate, [1]), *SWEEP_OPTIONS) == 0, gate.output_text
    assert NOTE in gate.output_text


@pytest.mark.parametrize(
    ("fatal_calls", "signal_name"),
    [([1, 2], "SIGKILL"), ([1, 3], "SIGKILL"), ([1], "SIGTERM"), ([1], "SIGSEGV")],
    ids=["in_the_retry", "in_a_later_task", "sigterm", "sigsegv"],
)
def test_sweep_fails_for_second_sigkill_or_other_signal(gate, fatal_calls, signal_name):
    assert gate.command("sweep", write_kernel(gate, fatal_calls, signal_name), *SWEEP_OPTIONS) == 1
    assert f"was killed by {signal_name}." in gate.output_text


def test_sweep_checks_outputs_of_retry(gate):
    target = write_kernel(gate, [1], output="np.where(x == 200, x * 0, good(x))")
    assert gate.command("sweep", target, *SWEEP_OPTIONS) == 1
    assert NOTE in gate.output_text

import os
import signal
import subprocess
import sys

import pytest

from sigref.formats.registry import FLOAT32
from tests.support.processes import is_running, restore_sigint, wait_until

QUICK_CHECK_OPTIONS = ("--effort", "quick", "-k", "special")
PROGRAM = """
import os, struct, sys
from array import array
from math import exp, inf
while header := sys.stdin.buffer.read(4):
    x = array("f", sys.stdin.buffer.read(4 * struct.unpack("<I", header)[0]))
    reply = header + array("f", [(1 if v > 0 else exp(v)) / (1 + exp(-abs(v))) for v in x]).tobytes()
    if inf in x:
        print("meeting infinity", file=sys.stderr, flush=True)
        {fault}
    sys.stdout.buffer.write(reply)
    sys.stdout.flush()
"""


@pytest.mark.parametrize(
    ("symbol", "kind", "is_failing_input"),
    [
        ("crashes_above_fifty", "crash", lambda x: 50 < x < 51),
        ("exits_on_nan", "crash", lambda x: x != x),
        ("hangs_on_infinity", "hang", lambda x: abs(x) > 1e300),
        ("floods_on_zero", "flood", lambda x: x == 0),
    ],
)
def test_check_reports_fatal_input_and_continues(run, fresh_workers, kernels, symbol, kind, is_failing_input):
    keyword = "textbook or " + ("every_binade" if "fifty" in symbol else "special")
    completed = run(
        "check", f"{kernels}:{symbol}", "--effort=quick", "-k", keyword, "--timeout", 3 if kind == "hang" else 99
    )
    assert (completed.status, {failure["kind"] for failure in completed.failures}) == (1, {kind})
    assert any(outcome["status"] == "passed" for outcome in completed.json["scenarios"])
    assert is_failing_input(FLOAT32.decode_scalar(int(completed.failures[0]["input"][0], 16)))
    assert ("table index out of range" in completed.out) == (symbol == "crashes_above_fifty")
    assert len(completed.out) < 5000


@pytest.mark.parametrize(
    "fault", ["sys.exit(0)", "os._exit(0)", "os.abort()", "(_ for _ in ()).throw(KeyboardInterrupt)"]
)
def test_check_reports_python_target_that_exits(run, module, fault):
    completed = run("check", module(f"{fault} if np.isposinf(x).any() else right(x)"), *QUICK_CHECK_OPTIONS)
    assert (completed.status, completed.failures[0]["input"]) == (1, ["0x7f800000"])


def test_check_omits_target_output_from_report(run, fresh_workers, module):
    completed = run("check", module("print('noise ' * 99) or right(x)"), *QUICK_CHECK_OPTIONS)
    assert (completed.status, "noise" in completed.out) == (0, False)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("sys.exit(64)", "crash"),
        ("reply = reply[:-1]", "hang"),
        ("reply += b'more'", "reply"),
        ("reply = b'hello' + reply", "reply"),
        ("reply = struct.pack('<I', len(x) - 1) + reply[4:-4]", "reply"),
        ("os.close(1); os.read(0, 1)", "reply"),
    ],
)
def test_check_reports_program_protocol_violation(run, write, fault, kind):
    write("program.py", PROGRAM.format(fault=fault))
    completed = run(
        "check",
        f"exec:'{sys.executable}' -S program.py",
        *QUICK_CHECK_OPTIONS,
        "--timeout",
        3 if kind == "hang" else 99,
    )
    (failure,) = completed.failures
    assert (completed.status, failure["kind"], failure["input"]) == (1, kind, ["0x7f800000"])
    assert "meeting infinity" in failure["stderr"]


def test_check_rejects_program_that_does_not_load(run):
    assert run("check", "exec:./nope").assert_usage_error("cannot run")
    assert run("check", "exec:echo hello").assert_usage_error("uint32")
    assert run("check", "exec:sh -c 'echo oops >&2; exit 3'").assert_usage_error("status 3", "oops")


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_check_leaves_no_process_after_signal(work_directory, stop_signal):
    target = "exec:sh -c 'sleep 300 & echo $! $$ $PPID > pids.tmp; mv pids.tmp pids; wait'"
    command = [sys.executable, "-m", "sigref", "check", target]
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=restore_sigint) as sigref:
        wait_until((work_directory / "pids").exists)
        os.kill(sigref.pid, stop_signal)
        assert b"Traceback" not in sigref.communicate()[1]
    assert sigref.returncode == (-stop_signal if stop_signal == signal.SIGKILL else 2)
    wait_until(lambda: not any(map(is_running, (work_directory / "pids").read_text().split())))


GIL_HOLDING_MODULE = """
import ctypes, os, pathlib
def sigmoid(x):
    pathlib.Path("pid.tmp").write_text(str(os.getpid()))
    os.rename("pid.tmp", "pid")
    ctypes.PyDLL(None).sleep(300)  # like a loop from Numba, it never releases the GIL
"""


@pytest.mark.parametrize(
    ("arguments", "stop_signal"),
    [
        (["sigref", "sweep", "--jobs=1", "k.py"], signal.SIGKILL),
        (["pytest", "--sigref=k.py", "--assert=plain"], signal.SIGTERM),
    ],
)
def test_worker_holding_gil_exits_with_its_parent(write, work_directory, arguments, stop_signal):
    write("k.py", GIL_HOLDING_MODULE)
    with subprocess.Popen([sys.executable, "-m", *arguments]) as parent:
        wait_until(lambda: (work_directory / "pid").exists() or parent.poll() is not None)
        assert parent.returncode is None
        parent.send_signal(stop_signal)
    wait_until(lambda: not is_running((work_directory / "pid").read_text()), 60)


def test_target_cannot_change_checker_settings(run, module):
    before = "import mpmath, warnings\nmpmath.mp.prec = 5\nnp.seterr(all='raise')\nwarnings.simplefilter('error')"
    target = module("right(x)", before=before)
    assert run("check", target, "--effort", "quick", "--profile", "strict").status == 0
    assert run("sweep", target, "--dtype", "float64", "--samples", "1e4", "--jobs=1").status == 0

"""On Linux, the command line forks a sweep's first workers. To a target, they must behave like new processes."""

import json
import subprocess
import sys

import psutil

from tests.support.processes import is_running, wait_until
from tests.support.target_sources import SIGMOID_MODULE

SWEEP_COMMAND = [sys.executable, "-m", "sigref", "sweep", "kernel.py", "--dtype=float16", "--timeout=600"]
ENVIRONMENT_PROBE = """
import json, os, signal, sys
seen = [sys.argv[1:], sys.stdin.read(), str(signal.getsignal(signal.SIGTERM)), os.environ["OMP_WAIT_POLICY"]]
seen += [sys.stdout.write_through, sorted(set(sys.path))]
open(os.environ["SEEN"], "w").write(json.dumps(seen))
"""


def test_forked_worker_environment_matches_new_process(write, work_directory, monkeypatch):
    write("kernel.py", ENVIRONMENT_PROBE + SIGMOID_MODULE.format("print('noise')"))
    for name, arguments in (("forked", []), ("new", ["--jobs=1"])):
        monkeypatch.setenv("SEEN", name)
        process = subprocess.run(
            [*SWEEP_COMMAND, *arguments], input="not for the target", capture_output=True, text=True
        )
        assert (process.returncode, "noise" in process.stdout + process.stderr) == (0, False), process.stderr
    assert json.loads((work_directory / "forked").read_text()) == json.loads((work_directory / "new").read_text())


def test_forked_worker_crash_is_reported_with_its_output(write, work_directory):
    crash = "if (x == 1 + 2**-10).any(): ctypes.CDLL(None).printf(b'farewell'); os.abort()"
    write("kernel.py", "import ctypes, os\n" + SIGMOID_MODULE.format(crash))
    assert subprocess.run([*SWEEP_COMMAND, "--json=r.json"], capture_output=True).returncode == 1
    failure = json.loads((work_directory / "r.json").read_text())["results"][0]["failures"][0]
    assert (failure["kind"], failure["input"], failure["stderr"]) == ("crash", ["0x3c01"], "farewell")
    assert "SIGABRT" in failure["message"]


def test_forked_workers_exit_when_sweep_is_killed(write, work_directory):
    write("kernel.py", "import time\nopen('loading', 'w').close()\ntime.sleep(900)")
    with subprocess.Popen(SWEEP_COMMAND) as sigref:
        wait_until((work_directory / "loading").exists)
        children = psutil.Process(sigref.pid).children()
        sigref.kill()
    assert children
    wait_until(lambda: not any(is_running(child.pid) for child in children), 60)

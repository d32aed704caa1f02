"""Smoke tests of what differs by platform or Python version. .ci/wheel, .ci/windows and .ci/aarch64 run them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT, compile_c
from tests.support.processes import is_running, wait_until
from tests.support.target_sources import SIGMOID_MODULE

IS_WINDOWS = sys.platform == "win32"
LIBRARY, PROGRAM = ("portable.dll", "adapter.exe") if IS_WINDOWS else ("portable.so", "adapter")
PREBUILT_DIRECTORY = os.environ.get("SIGREF_BUILT_TARGETS") and Path(os.environ["SIGREF_BUILT_TARGETS"]).absolute()
LONG_TIMEOUT = "--timeout=600"
FAULT_RANGE_OPTIONS = ("--from=1.4999", "--to=1.5001", "--jobs=1")  # the faulty targets fail at x = 1.5
QUICK_CHECK_OPTIONS = ("--effort=quick", "-k", "core or special or strides or offset", LONG_TIMEOUT)
pytestmark = pytest.mark.usefixtures("fresh_workers")


@pytest.fixture(scope="module")
def build_directory(tmp_path_factory):
    if PREBUILT_DIRECTORY:
        return PREBUILT_DIRECTORY
    directory = tmp_path_factory.mktemp("built targets")
    compile_c(ROOT / "tests/data/portable.c", directory / LIBRARY, "-O2", "-ffp-contract=off", "-shared", "-fPIC")
    return compile_c(ROOT / "examples/adapters/adapter.c", directory / PROGRAM, "-O2").parent


def test_cli_runs_every_command(run, write, work_directory):
    target = work_directory / write("a directory/kernel.py", SIGMOID_MODULE.format("print('σ'.encode())"))
    assert run("check", target, *QUICK_CHECK_OPTIONS, "--junit", "r.xml").status == 0
    assert run("sweep", f"{target}:sigmoid", "--dtype=f16", LONG_TIMEOUT, "--json", "r.json").status == 0
    assert run("report", "r.json").status == 0
    assert (
        run("compare", target, "reference", "--function=sigmoid", "--dtype=bf16", "--slack=4", LONG_TIMEOUT).status == 0
    )
    assert "0x3f3b26a8" in run("truth", "sigmoid", "1").out
    assert run("list").status == run("schema", "spec").status == 0
    assert run("export", "--function=sigmoid", "--dtype=f16", "--format=json", "--format=c", "--out=v").status == 0
    (vectors,) = (work_directory / "v").glob("*.json")
    count = json.loads(vectors.read_bytes())["count"]
    assert run("verify", vectors, write("log.txt", b"0x3800\r\n" * count)).status == 1


def test_plugin_checks_targets(write):
    write("kernel.py", SIGMOID_MODULE.format("x = np.where(x == 0, x + 1, x)"))
    for target, status in (("reference", 0), ("kernel.py", 1)):
        arguments = [f"--sigref={target}", "--sigref-function=sigmoid", "--sigref-dtype=f32", "--sigref-timeout=600"]
        process = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "-k", "special", *arguments], capture_output=True
        )
        assert process.returncode == status, process.stdout.decode(errors="replace")


def test_check_does_not_evaluate_annotations(run, write):
    header = "from __future__ import annotations\n" if sys.version_info < (3, 14) else ""
    source = SIGMOID_MODULE.format("pass").replace("sigmoid(x)", "sigmoid(x: Undefined) -> Undefined")
    assert run("check", write("kernel.py", header + source), *QUICK_CHECK_OPTIONS).status == 0


def test_check_and_sweep_accept_library_and_program(run, build_directory):
    for target in (f"{build_directory / LIBRARY}:sigmoid", f"exec:'{build_directory / PROGRAM}'"):
        assert run("check", target, *QUICK_CHECK_OPTIONS).status == 0
        assert run("sweep", target, "--from=1", "--to=1.05", "--jobs=2", LONG_TIMEOUT).result["inputs"] == 419_431
    assert (
        run("check", f"{build_directory / LIBRARY}:sigmoid_scalar", "--signature=x", *QUICK_CHECK_OPTIONS).status == 0
    )


@pytest.mark.parametrize(("symbol", "kind"), [("crashes", "crash"), ("aborts", "crash"), ("hangs", "hang")])
def test_sweep_reports_library_crash_or_hang(run, build_directory, symbol, kind):
    completed = run(
        "sweep",
        f"{build_directory / LIBRARY}:sigmoid_that_{symbol}",
        *FAULT_RANGE_OPTIONS,
        "--timeout=2" if kind == "hang" else LONG_TIMEOUT,
    )
    assert (completed.status, completed.failures[0]["kind"], completed.failures[0]["input"]) == (
        1,
        kind,
        ["0x3fc00000"],
    )
    assert 0 < completed.json["coverage"]["inputs_done"] < completed.json["coverage"]["inputs_planned"]


def test_sweep_confines_flush_to_zero_to_target(run, build_directory):
    tail_options = ("--from=-90", "--to=-89.5", "--profile=strict", "--jobs=1", LONG_TIMEOUT)
    plain, flushing = (
        run("sweep", f"{build_directory / LIBRARY}:{name}", *tail_options)
        for name in ("sigmoid", "sigmoid_that_flushes")
    )
    assert (plain.status, flushing.status) == (0, 1)
    assert (flushing.result["violations"], flushing.failures[0]["kind"]) == (65_537, "zero")


def test_check_leaves_no_process_after_kill(write, work_directory):
    sleeper = (
        "import os, time; open('pids.tmp', 'w').write(f'{os.getpid()} {os.getppid()}'); os.rename('pids.tmp', 'pids')"
    )
    write("sleeper.py", f"{sleeper}; time.sleep(900)")
    command = [sys.executable, "-m", "sigref", "check", f"exec:'{sys.executable}' sleeper.py", LONG_TIMEOUT]
    with subprocess.Popen(command) as sigref:
        wait_until((work_directory / "pids").exists)
        sigref.kill()
    wait_until(lambda: not any(map(is_running, (work_directory / "pids").read_text().split())), 60)

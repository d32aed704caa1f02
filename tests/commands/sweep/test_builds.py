"""Shards, workers and clusters are pinned to one build of the target."""

import json
import os
import subprocess
import sys

import pytest

from tests.conftest import require_installed
from tests.support.processes import wait_until
from tests.support.target_sources import EXITING_PROGRAM, NOISY_SIGMOID

SMALL_SWEEP_OPTIONS = ("--from=0.5", "--to=0.501", "--jobs=1")
RANGE_OPTIONS = ("--from=-17", "--to=-15.5")
WRAPPER_MODULE = "from helper import sigmoid as inner\nsigmoid = lambda x: inner(x)\n"
MANIFEST = "sigref: 1\ntargets: [{function: sigmoid, target: helper.py}]\n"


@pytest.mark.parametrize("target", ["k.target.yaml", "k.py", "k", f"exec:'{sys.executable}' -S program.py"])
def test_merge_shards_rejects_different_builds(run, write, module, target):
    write("k.target.yaml", MANIFEST)
    write("k.py", WRAPPER_MODULE)
    for number, comment in ((1, ""), (2, "# rebuilt")):
        module("right(x)", "helper.py", comment)
        write("program.py", EXITING_PROGRAM + comment)
        assert run("sweep", target, *SMALL_SWEEP_OPTIONS, f"--shard={number}/2", "--json", f"{number}.json").status == 0
    assert run("report", "1.json", "2.json").assert_usage_error(
        "different builds", "program.py" if "exec" in target else "helper.py"
    )


def test_merge_shards_accepts_one_build_in_two_directories(
    run, write, module, work_directory, monkeypatch, fresh_workers
):
    for number in (1, 2):
        write(f"{number}/k.py", WRAPPER_MODULE)
        module("right(x)", f"{number}/helper.py")
    for number in (1, 2):
        monkeypatch.chdir(work_directory / str(number))
        run("sweep", "k.py", *SMALL_SWEEP_OPTIONS, f"--shard={number}/2", "--json", work_directory / f"{number}.json")
    assert run("report", work_directory / "1.json", work_directory / "2.json").status == 0


def test_sweep_rejects_worker_started_after_rebuild(run, module):
    rebuilding_expression = "open(__file__, 'a').write('# rebuilt') and os._exit(1) if (x == 0.5).any() else right(x)"
    assert run(
        "sweep", module(f"[{rebuilding_expression}][0]"), "--from=0.4", "--to=0.6", "--jobs=1"
    ).assert_usage_error("another build")


class Cluster:
    """A scheduler in this process, and workers that can be killed."""

    def __init__(self, local):
        self.address = local.scheduler_address
        self._scheduler = local.scheduler
        self.workers = []

    def add_workers(self, count, **options):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", self.address, "--host=127.0.0.1"]
        command += ["--nthreads=1", "--no-nanny", "--no-dashboard"]
        self.workers += [subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) for _ in range(count)]
        wait_until(lambda: len(self._scheduler.workers) == len(self.workers))

    def start_sweep(self, *arguments):
        command = [sys.executable, "-m", "sigref", "sweep", *arguments, "--scheduler", self.address, "--json", "r.json"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.fixture
def cluster(work_directory):
    require_installed("distributed")
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, processes=False, protocol="tcp://"
    ) as local:
        yield (cluster := Cluster(local))
        for worker in cluster.workers:
            worker.kill()
            worker.wait()


def wait_for_calls(work_directory, count):
    wait_until(lambda: (work_directory / "started").exists() and (work_directory / "started").stat().st_size > count)


# A call with x = -15.625 blocks until the file "go" exists, so that a worker is killed in mid-sweep on any machine.
BLOCKING_FUNCTION = """
def block_until_released(x):
    open("started", "a").write(".")
    while (x == -15.625).any() and not os.path.exists("go"):
        time.sleep(0.02)
"""


def test_cluster_survives_worker_loss_except_last(run, module, work_directory, cluster):
    cluster.add_workers(2)
    target = module(f"block_until_released(x) or {NOISY_SIGMOID.format(size=1e-4)}", before=BLOCKING_FUNCTION)
    with cluster.start_sweep(target, *RANGE_OPTIONS, "--timeout=300") as process:
        wait_for_calls(work_directory, 30)
        cluster.workers[0].kill()
        (work_directory / "go").touch()
        output = process.communicate(timeout=300)[0]
    assert process.returncode == 1, output
    assert (
        json.loads((work_directory / "r.json").read_text())["results"]
        == run("sweep", target, *RANGE_OPTIONS).json["results"]
    )

    killing_expression = f"os.kill({cluster.workers[1].pid}, 9) if (x == -15.75).any() else right(x)"
    with cluster.start_sweep(module(killing_expression), *RANGE_OPTIONS, "--timeout=3") as process:
        output = process.communicate(timeout=300)[0]
    assert (process.returncode, "lost its last worker" in output, "Traceback" in output) == (2, True, False), output
    report = json.loads((work_directory / "r.json").read_text())
    assert report["coverage"]["inputs_done"] < report["coverage"]["inputs_planned"]
    assert run("report", "r.json").status == 2


def test_cluster_rejects_worker_with_another_build(run, write, module, work_directory, cluster, monkeypatch):
    module("right(x) * 7", "local/kernel.py")
    module("right(x)", "remote/kernel.py")
    cluster.add_workers(1, env=os.environ | {"PYTHONPATH": str(work_directory / "remote")})
    monkeypatch.setenv("PYTHONPATH", str(work_directory / "local"))
    assert run("sweep", "kernel", *RANGE_OPTIONS, "--scheduler", cluster.address).assert_usage_error(
        "another build", "kernel.py"
    )


def test_cluster_worker_first_call_is_checked(run, module, work_directory, cluster):
    cluster.add_workers(1, env=os.environ | {"COLD_START": "1"})
    target = module("right(x) * x.dtype.type(0.9 if os.environ.pop('COLD_START', None) else 1)")
    completed = run("sweep", target, "--dtype=f16", "--from=1", "--to=1.1", "--scheduler", cluster.address)
    assert (completed.status, [failure["scenario"] for failure in completed.failures]) == (1, ["first_call"])

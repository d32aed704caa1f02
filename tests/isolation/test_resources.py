"""Descriptors, address space, temporary space and CPUs."""

import gc
import math
import os
import shutil
import sys
from types import SimpleNamespace

import psutil
import pytest

from sigref import reference, system
from sigref.commands import batch
from sigref.config.settings import Settings
from sigref.isolation import spawn
from tests.support.interfaces import KERNELS

TARGET_COUNT = 2
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def count_resources():
    """Return the numbers of this process's open descriptors, and of its mappings of a call state's size."""
    mappings = psutil.Process().memory_maps(grouped=False)
    return psutil.Process().num_fds(), sum(mapping.size == spawn.SHARED_MEMORY_BYTES for mapping in mappings)


@pytest.fixture
def no_garbage_collection():
    gc.disable()
    yield
    gc.enable()


@linux_only
@pytest.mark.usefixtures("no_garbage_collection", "fresh_workers")
@pytest.mark.parametrize("kind", ["crashing", "callable"])
def test_run_frees_resources_after_each_target(gate, kind):
    crashing = "import os\ndef good(x):\n    return os.abort() if (x == 200).any() else 1 / (1 + 2.718281828 ** -x)\n"

    targets = [gate.write(f"k{index}.py", crashing) + ":good" for index in range(TARGET_COUNT)]
    if kind == "callable":
        targets = [lambda x: reference.sigmoid(x) for _ in targets]
    counts = {}
    options = {"function": "sigmoid", "dtype": "float32", "specs": "sigmoid.yaml", "jobs": 1}

    def record_counts(done, total):
        counts[math.ceil(done / 1000)] = count_resources()

    reports = batch.run_command("check", targets, options, record_counts)
    assert [report.exit_status for report in reports] == [int(kind == "crashing")] * len(targets)
    assert counts[len(targets)] == counts[1]


@linux_only
@pytest.mark.usefixtures("no_garbage_collection", "fresh_workers")
def test_plugin_frees_resources_after_session(gate):
    targets = [gate.write(f"k{index}.py", KERNELS) + ":good" for index in range(TARGET_COUNT)]
    descriptors_before, mappings_before = count_resources()
    assert gate.pytest(*targets, function="sigmoid", dtype="float32", specs="sigmoid.yaml") == 0
    descriptors_after, mappings_after = count_resources()
    assert mappings_after == mappings_before
    assert descriptors_after == descriptors_before


def test_check_names_tmpdir_if_it_is_full(check, gate, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2 << 20))
    assert check("right.py", specs="sigmoid.yaml") == 2
    assert "2.0 MB free" in gate.output_text and "TMPDIR" in gate.output_text


def test_check_has_no_verdict_if_tmpdir_fills_up(gate, monkeypatch):
    flag = gate.pytester.path / "full"
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0 if flag.exists() else 1 << 30))
    kernel = "def sigmoid(x):\n    if (x == 200).any():\n        open('full', 'w')\n        raise OSError(28, 'full')\n"
    gate.write("printing.py", f"{KERNELS}{kernel}    return good(x)\n")
    assert gate.cli("printing.py:sigmoid", specs="sigmoid.yaml") == 2
    assert "TMPDIR" in gate.output_text


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("0::/", {"cpu.max": ""}, 16),
        ("0::/a/b", {"a/b/cpu.max": "800000 100000", "a/cpu.max": "300000 100000", "c/cpu.max": "1 1"}, 3),
        ("3:cpu:/a\n0::/", {"cpu/a/cpu.cfs_quota_us": "200000", "cpu/a/cpu.cfs_period_us": "50000"}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
        (
            "4:cpuset:/\n3:cpu,cpuacct:/docker/1f",
            {"cpu,cpuacct/cpu.cfs_quota_us": "500000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            5,
        ),
        (None, {}, 16),
    ],
)
def test_default_jobs_follows_cpu_quota_and_affinity(write, work_directory, monkeypatch, membership, files, expected):
    if membership:
        write("cgroup", f"{membership}\n")
    for name, text in files.items():
        write(f"root/{name}", f"{text}\n")
    monkeypatch.setattr(system, "CGROUP_MEMBERSHIP", work_directory / "cgroup")
    monkeypatch.setattr(system, "CGROUP_ROOT", work_directory / "root")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    assert Settings("sweep", {}).jobs == expected

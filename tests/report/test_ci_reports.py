"""GitHub annotations and JUnit times."""

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from sigref.report import github
from sigref.results.run_report import Report
from tests.support.sample_reports import get_two_fault_report

SLOW_KERNEL = """
import time
from k import good

def sigmoid(x):
    if (x == 0.25).any():
        time.sleep(0.1)
    return good(x)
"""


def read_times(path):
    """Return the time of the first test suite in the JUnit file `path`, and each test case's time by name."""
    suite = ElementTree.parse(path).find("testsuite")
    return float(suite.get("time")), {case.get("name"): float(case.get("time")) for case in suite.iter("testcase")}


def test_junit_has_times_and_json_is_reproducible(check, gate, in_process):
    target = gate.write("slow.py", SLOW_KERNEL)
    for name in ("a.json", "b.json"):
        assert check(target, dtype="float32", specs="sigmoid.yaml", junit="r.xml", json=name) == 0
    suite_time, case_times = read_times("r.xml")
    assert case_times["sigmoid_in_the_middle[float32]"] >= 0.1
    assert suite_time == pytest.approx(sum(case_times.values()), abs=0.01)
    assert Path("a.json").read_bytes() == Path("b.json").read_bytes()


def test_junit_has_sweep_time(gate, in_process):
    target = gate.write("slow.py", SLOW_KERNEL)
    assert gate.command("sweep", target, "--dtype=float16", "--jobs=1", "--junit=r.xml") == 0
    assert read_times("r.xml")[1]["sweep_sigmoid[float16]"] >= 0.1


def test_annotations_keep_most_important_and_count_rest():
    failing_reports = [replace(get_two_fault_report(), target=f"kernel{index}") for index in range(8)]
    unloaded_report = Report(target="missing", profile="standard", gaps=["it did not load."]).with_verdict()
    commands = github.build_annotations([*failing_reports, unloaded_report])
    assert len(commands) == 10
    assert commands[0] == "::error title=missing::it did not load."
    assert commands[1:9] == [github.build_annotations([report])[0] for report in failing_reports]
    assert "::8 more errors" in commands[9]
    assert len(github.build_annotations(failing_reports[:5])) == 10
    assert "more errors" not in github.build_annotations(failing_reports[:5])[-1]

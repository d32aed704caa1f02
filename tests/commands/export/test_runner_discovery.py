"""An exported test's documented command fails if the runner finds no test, or ignores the test's result."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.conftest import require_installed
from tests.support.vector_helpers import load_json, run_shell

EXPORT = ("export", "--function=tanh", "--dtype=int8", "--input-scale=1/32", "--all", "--out=.")


def read_cocotb_command():
    comment = re.search(r"(?m)^#   make (?:.*\\\n)*.*", Path("tanh_int8_cocotb.py").read_text())
    return re.sub(r"(?m)^# +", "", comment[0])


def test_cocotb_command_rebuilds_and_checks_design(run, write, monkeypatch):
    require_installed("cocotb", "iverilog", "make")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    run(*EXPORT, "--format=cocotb", "--format=json")
    vectors = load_json("tanh.int8.json")["vectors"]
    cases = "".join(f"8'h{vector['input'][0][2:]}: y = 8'h{vector['expected'][2:]};\n" for vector in vectors)
    ports = "module your_design(input clk, input [7:0] x, output reg [7:0] y);"
    write("correct.v", f"{ports} always @* case (x) {cases} endcase endmodule\n")
    write("wrong.v", f"{ports} always @* y = x; endmodule\n")  # older than the first build, so make would reuse that
    for name, expected_word in (("correct.v", "PASS"), ("wrong.v", "FAIL")):
        status, output = run_shell(read_cocotb_command().replace("your_design.v", name))
        assert (status == 0, f"{expected_word} tanh_int8" in output) == (name == "correct.v", True), output


@pytest.mark.parametrize("results", ["<testsuite/>", '<testcase name="tanh_int8"><failure/></testcase>'])
def test_cocotb_command_fails_when_make_does_not(run, write, results):
    """cocotb 1.9's make exits with 0 after writing either of these results."""
    run(*EXPORT, "--format=cocotb")
    write("results.xml", results)
    assert run_shell(f"make() {{ true; }}; {read_cocotb_command()}")[0] != 0


def test_ctest_finds_test_without_enable_testing(run, write):
    require_installed("cmake", "cc")
    run(*EXPORT, "--format=c")
    write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.16)\nproject(act C)\ninclude(tanh_int8.cmake)\n")
    status, output = run_shell("cmake -B build . && cmake --build build && ctest --test-dir build")
    assert (status != 0, "1 tests failed out of 1" in output) == (True, True), output

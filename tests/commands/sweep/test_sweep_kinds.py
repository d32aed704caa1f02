"""Sweeps of formulas, parameters, pairs, mixed types and fixed point."""

import sys

import ml_dtypes
import numpy as np
import pytest

import sigref
from sigref import reference
from sigref.commands.sweep import plan
from sigref.functions.operation import Operation
from tests.conftest import compile_c

SQUAREPLUS = (
    "import numpy as np\ndef f(x):\n    w = x.astype('f8')\n    return ((w + np.sqrt(w * w + 4)) / 2).astype(x.dtype)\n"
)
DEFINITION_FILE = (
    "sigref: 1\nfunctions:\n  - {{name: squareplus, formula: (x + sqrt(x**2 + {})) / 2, monotone: rising}}\n"
)
PROGRAM = """
import math, os, struct, sys
from array import array
settings = {name[7:]: value for name, value in os.environ.items() if name.startswith("SIGREF_")}
if (settings["FUNCTION"], settings["DTYPE"], settings["OUTPUT_DTYPE"]) != ("softplus", "int8", "float32"):
    sys.exit(64)
beta, scale = float(settings["PARAMETER_BETA"]), float(settings["INPUT_SCALE"])
assert float(settings["PARAMETER_THRESHOLD"]) == math.inf and "OUTPUT_SCALE" not in settings
while header := sys.stdin.buffer.read(4):
    codes = array("b", sys.stdin.buffer.read(struct.unpack("<I", header)[0]))
    results = array("f", [math.log1p(math.exp(beta * scale * code)) / beta for code in codes])
    sys.stdout.buffer.write(header + results.tobytes())
    sys.stdout.flush()
"""
FIXED_POINT_SOURCE = """
#include <math.h>
#include <stddef.h>
#include <stdint.h>
void sigmoid(const int32_t *x, int32_t *y, size_t n) {
    for (size_t i = 0; i < n; i++) y[i] = lrint(0x1p30 / (1 + exp(-x[i] * 0x1p-27))) + 9 * (x[i] == -12345);
}
"""


def test_sweep_passes_user_formula_to_workers_shards_and_baselines(run, write):
    sweep = ("sweep", f"{write('k.py', SQUAREPLUS)}:f", "--function=squareplus", "--dtype=f16", "--jobs=1")
    sweep += ("--from=-100", "--to=100", "--define", write("mine.yaml", DEFINITION_FILE.format(4)))
    for number in (1, 2):
        assert run(*sweep, f"--shard={number}/2", "--json", f"{number}.json").status == 0
    assert run("report", "1.json", "2.json", "--json", "whole.json").status == 0
    write("mine.yaml", DEFINITION_FILE.format(5))
    assert run(*sweep, "--baseline=whole.json").assert_usage_error("definition")
    assert run(*sweep, "--shard=2/2", "--json", "2.json").status == 1
    assert run("report", "1.json", "2.json").assert_usage_error("definition")


def test_sweep_passes_parameters_and_types_to_program(run, write):
    sweep = ("sweep", f"exec:'{sys.executable}' -S {write('program.py', PROGRAM)}", "--dtype=int8", "--jobs=1")
    completed = run(
        *sweep, "--function=softplus(beta=2)", "--input-scale=1/16", "--output-dtype=f32", "--profile=exact"
    )
    assert (completed.status, completed.result["function"], completed.result["inputs"]) == (0, "softplus(beta=2)", 256)


@pytest.mark.parametrize("dtype", ["float4_e2m1fn", "float6_e3m2fn", "float8_e4m3fnuz", "float8_e3m4"])
def test_sweep_sends_every_pair_of_narrow_float(dtype):
    outcome = set()

    def glu(x, u):
        outcome.update(zip(x.view("u1").tolist(), u.view("u1").tolist(), strict=True))
        return reference.sigmoid(x.astype("f8")).astype("f4") * u.astype("f4")

    (result,) = sigref.sweep(glu, "glu", dtype, output_dtype="float32").results
    assert (result.conforms, result.inputs, len(outcome)) == (True, *[4 ** ml_dtypes.finfo(dtype).bits] * 2)


def reduce_unit_count(monkeypatch):
    """Give each unit many blocks, as in a full sweep."""
    monkeypatch.setattr(plan, "TARGET_UNIT_COUNT", 2)


def test_sweep_finds_single_wrong_swiglu_pair(monkeypatch):
    calls = []

    def swiglu(x, u):
        calls.append((len(np.unique(x.view("u2"))), u.view("u2").copy()))
        with np.errstate(all="ignore"):
            y = (reference.silu(x.astype("f8")) * u.astype("f8")).astype(x.dtype)
        return np.where((x.view("u2") == 0x3F85) & (u.view("u2") == 0xC123), -y, y)

    reduce_unit_count(monkeypatch)
    (result,) = sigref.sweep(swiglu, dtype="bf16", samples="all", low=1, high=1.125).results
    assert (result.inputs, result.violations, result.failures[0].input) == (17 << 16, 1, ["0x3f85", "0xc123"])
    assert sum(distinct_x_count == 1 and np.array_equal(u, np.arange(65536)) for distinct_x_count, u in calls) == 17


def test_sweep_finds_single_wrong_32_bit_fixed_point_output(run, write, work_directory, in_process, monkeypatch):
    library = compile_c(write("k.c", FIXED_POINT_SOURCE), work_directory / "k.so", "-O2", "-shared", "-fPIC")
    reduce_unit_count(monkeypatch)
    completed = run(
        "sweep", f"{library}:sigmoid", "--dtype=q4.27", "--output-dtype=q1.30", "--from=-0x1p-8", "--to=0x1p-8"
    )
    assert (completed.status, completed.result["inputs"], completed.result["violations"]) == (1, 2**20 + 1, 1)
    assert (completed.failures[0]["input"], completed.result["monotonicity_breaks"]) == ([hex(2**32 - 12345)], 1)


def test_sweep_ignores_monotonicity_of_unchecked_inputs(run, write, module, in_process):
    write("mine.profile.yaml", "sigref: 1\nname: mine\nextends: strict\nrules: [{inputs_within: 1.5}]\n")
    target = module("np.where(x > 1.5, np.sin(x * 1e6), right(x.astype('f8'))).astype(x.dtype)")
    for arguments in (("--from=1.49", "--to=1.6"), ("--dtype=f16",)):
        completed = run("sweep", target, "--profile=mine.profile.yaml", *arguments)
        assert (completed.status, completed.result["monotonicity_breaks"]) == (0, 0)


@pytest.mark.parametrize(
    ("function", "dtype", "count", "endpoints"),
    [
        ("sigmoid", "q4.27", None, [[0x80000000], [0x7FFFFFFF]]),
        ("swiglu", "bf16", "all", [[0xFFFF, 0], [0x7FFF, 0xFFFF]]),
    ],
)
def test_exhaustive_plan_units_are_contiguous(function, dtype, count, endpoints):
    units = plan.SweepPlan.from_options(Operation.from_names(function, dtype), count, 0).split_into_units()
    assert [unit.start for unit in units] + [2**32] == [0] + [unit.start + unit.size for unit in units]
    first = next(units[0].split_into_blocks())
    last = list(units[-1].split_into_blocks())[-1]
    assert [
        [column[0] for column in first.generate_inputs()],
        [column[-1] for column in last.generate_inputs()],
    ] == endpoints

"""Every output that the target returns, in any call and any worker, is checked."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import sigref
from sigref.commands.sweep.bound_calls import BoundCall
from sigref.functions.operation import Operation
from sigref.isolation.call_records import CallRecord
from sigref.isolation.call_state import Call, CallFailedError, SharedCallState
from sigref.isolation.invoker import TargetInvoker, TargetRequest
from sigref.system.fenv import FloatEnvironment
from sigref.targets.base import TargetSpec, make_first_call_inputs
from tests.conftest import compile_c, require_installed

SPEC = """\
sigref: 1
scenarios:
  - {name: far_tail, for_each: {x: [-20, -30]}, when: {y: sigmoid(x)}, then: conforms(y)}
  - {name: call_in_loop, repeat: {times: 2, steps: {y: sigmoid(3)}}, then: sigmoid(2) > 0}
  - {name: call_in_row, examples: [y: sigmoid(-2)], then: sigmoid(1) > 0}
  - {name: rejected_layout, when: {y: "sigmoid([1, 2, 3], layout=strided)"}, then: conforms(y)}
  - {name: raises_at_77, given: {y: sigmoid(5)}, then: sigmoid(77) > 0}
  - {name: threaded, when: {y: "sigmoid([1, 2, 3], layout=threads)"}, then: conforms(y)}
"""
WORKER_KERNEL = """\
import os
from pathlib import Path
import numpy as np

calls = []

def sigmoid(x):
    calls.append(1)
    y = (1 / (1 + np.exp(-x.astype(np.float64)))).astype(x.dtype)
    if len(calls) == 1 and os.path.exists("discovered"):  # in any worker but the first
        %s
    Path("discovered").touch()
    return y

tanh = lambda x: np.tanh(x.astype(np.float64)).astype(x.dtype)
"""
C_SOURCE = """\
#include <math.h>
#include <stddef.h>
#include <stdint.h>
static void compute(const float *x, float *y, size_t n) {
    for (size_t i = 0; i < n; i++) y[i] = x[i] / (1 + exp(-(double)x[i]));
}
static int is_triggered(const float *x, size_t n) { return n > 64 && x[0] <= 1.5f && x[n - 1] >= 1.5f; }
void correct(float *x, float *y, size_t n) { compute(x, y, n); }
void in_place(float *x, size_t n) { compute(x, x, n); }
void past_y(float *x, float *y, size_t n) { compute(x, y, n); if (is_triggered(x, n)) y[n] = 0; }
void before_y(float *x, float *y, size_t n) { compute(x, y, n); if (is_triggered(x, n)) y[-1] = 0; }
void past_x(float *x, float *y, size_t n) { compute(x, y, n); if (is_triggered(x, n)) x[n + 3] = 0; }
void zero_x(float *x, float *y, size_t n) { compute(x, y, n); if (is_triggered(x, n)) x[n / 2] = 0; }
"""


def compute_sigmoid(x):
    return expit(x.astype(np.float64)).astype(x.dtype)


class CountingKernel:
    """Calls `base`, and returns one wrong element in the call with index `wrong_index`."""

    def __init__(self, wrong_index=None, base=compute_sigmoid):
        self.wrong_index = wrong_index
        self.base = base
        self.indices = iter(range(10**9))
        self.output_indices = []

    def __call__(self, x):
        y = np.array(self.base(x))
        index = next(self.indices)
        self.output_indices.append(index)
        if index == self.wrong_index:
            y.flat[-1] += 0.25
        return y


@pytest.fixture(autouse=True)
def skip_diagnosis(monkeypatch):
    """Disable the diagnosis, which takes most of the time of a failing run."""
    monkeypatch.setattr("sigref.diagnosis.diagnose_report", lambda *_: None)


def find_missed_calls(run_command, base=compute_sigmoid):
    """Return the index of each call of `run_command(kernel)` in which a wrong output does not fail the run."""
    kernel = CountingKernel(base=base)
    assert run_command(kernel).passed
    assert len(kernel.output_indices) > 5
    return [index for index in kernel.output_indices if run_command(CountingKernel(index, base)).exit_status != 1]


def get_failures(report):
    return [failure for result in report.results for failure in result.failures]


def test_check_fails_for_a_wrong_output_in_any_call(write):
    def compute_unless_short_and_strided(x):
        if x.size < 100 and not x.flags.c_contiguous:
            raise ValueError("not contiguous")
        return compute_sigmoid(x)

    options = {"specs": write("spec.yaml", SPEC), "keyword": "far_tail or call_in"}
    assert find_missed_calls(lambda kernel: sigref.check(kernel, "sigmoid", **options)) == []
    known_yaml = "known_failures: {scenario: rejected_layout, reason: short batches}"
    options |= {"keyword": "rejected_layout", "known_failures": write("known.yaml", known_yaml)}
    run_check = lambda kernel: sigref.check(kernel, "sigmoid", **options)  # noqa: E731
    assert find_missed_calls(run_check, compute_unless_short_and_strided) == []


def test_check_fails_for_a_wrong_output_beside_known_failures(write):
    """The calls include the outputs before a known exception, shrinking, and the probes of a known example."""

    def compute_with_two_faults(x):
        if (x == 77).any():
            raise ValueError("77")
        return np.where(x < -25, 0, compute_sigmoid(x))

    known_yaml = """\
    known_failures:
      - {function: sigmoid, dtype: float32, kinds: [zero], inputs: -104 to -25, example: -30, reason: tail}
      - {function: sigmoid, dtype: float32, kinds: [exception], inputs: 77, example: 77, reason: raises}
    """
    options = {"specs": write("spec.yaml", SPEC), "known_failures": write("known.yaml", known_yaml)}
    run_check = lambda kernel: sigref.check(kernel, "sigmoid", keyword="far_tail or raises_at", **options)  # noqa: E731
    assert find_missed_calls(run_check, compute_with_two_faults) == []


def test_check_fails_for_a_wrong_reference_call_of_the_threads_layout(write):
    options = {"specs": write("spec.yaml", SPEC), "keyword": "threaded"}
    kernel = CountingKernel()
    assert sigref.check(kernel, "sigmoid", **options).passed
    for index in (50, max(kernel.output_indices)):
        assert sigref.check(CountingKernel(index), "sigmoid", **options).exit_status == 1


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_sweep_fails_for_a_wrong_output_in_any_call(dtype):
    high = 1.04 if dtype == "float16" else 1.000005
    assert find_missed_calls(lambda kernel: sigref.sweep(kernel, "sigmoid", dtype, low=1, high=high)) == []


def test_compare_fails_for_a_wrong_output_in_any_call():
    options = {"dtype": "float16", "low": 1, "high": 1.02}
    assert find_missed_calls(lambda kernel: sigref.compare(compute_sigmoid, kernel, "sigmoid", **options)) == []


@pytest.mark.parametrize("warmup_count", [2, 4, 5])
def test_check_fails_for_a_warmup(write, warmup_count):
    calls = []

    def compute_after_warmup(x):
        calls.append(1)
        return compute_sigmoid(x) * (len(calls) > warmup_count)

    report = sigref.check(compute_after_warmup, "sigmoid", specs=write("spec.yaml", SPEC), keyword="far_tail")
    assert [failure.scenario for failure in get_failures(report)] == ["first_call"]


@pytest.mark.parametrize("wrong_range", [(0.3, 0.5), (-100, 100)])
def test_reproducible_first_call_failure_is_reported_once(write, wrong_range):
    def compute_wrong_in_range(x):
        return np.where((x > wrong_range[0]) & (x < wrong_range[1]), 0.9, compute_sigmoid(x)).astype(x.dtype)

    options = {"specs": write("spec.yaml", SPEC), "keyword": "far_tail"}
    report = sigref.check(compute_wrong_in_range, "sigmoid", **options)
    expected = "first_call" if wrong_range[0] > 0 else "far_tail"
    assert [failure.scenario for failure in get_failures(report)] == [expected]
    assert report.results[0].inputs == 2
    sigref.check(compute_wrong_in_range, "sigmoid", write_known_failures="known.yaml", **options)
    assert sigref.check(compute_wrong_in_range, "sigmoid", known_failures="known.yaml", **options).passed


def test_known_failure_elsewhere_does_not_hide_a_reproducible_first_call_failure(write):
    def compute_wrong_in_tail(x):
        return np.where(x < -25, np.float32(1.001), 1).astype(x.dtype) * compute_sigmoid(x)

    def compute_wrong_in_both(x):
        return np.where((x > 0.3) & (x < 0.5), np.float32(1.001), 1).astype(x.dtype) * compute_wrong_in_tail(x)

    options = {"specs": write("spec.yaml", SPEC), "keyword": "far_tail"}
    sigref.check(compute_wrong_in_tail, "sigmoid", write_known_failures="tail.yaml", **options)
    assert sigref.check(compute_wrong_in_tail, "sigmoid", known_failures="tail.yaml", **options).passed
    assert sigref.check(compute_wrong_in_both, "sigmoid", known_failures="tail.yaml", **options).exit_status == 1
    sigref.check(compute_wrong_in_both, "sigmoid", write_known_failures="both.yaml", **options)
    assert sigref.check(compute_wrong_in_both, "sigmoid", known_failures="both.yaml", **options).passed
    legacy_yaml = "known_failures: {function: sigmoid, dtype: float32, kinds: value, inputs: -104 to -25, reason: tail}"
    assert sigref.check(
        compute_wrong_in_both, "sigmoid", known_failures=write("old.yaml", legacy_yaml), **options
    ).passed


def test_first_call_stays_inside_the_bounds():
    def compute_wrong_below_one(x):
        return np.where(x < 1, 0, compute_sigmoid(x))

    assert sigref.sweep(compute_wrong_below_one, "sigmoid", "float16", low=1, high=2).passed


@pytest.mark.parametrize("statement", ["y[3] = 0", "raise ValueError('cold')"])
@pytest.mark.parametrize("command", [("sweep",), ("check", "--effort=quick", "-k", "accuracy")])
def test_first_call_of_the_second_worker_is_checked(run, write, work_directory, command, statement):
    write("kernel.py", WORKER_KERNEL % statement)
    run_result = run(*command, "kernel.py", "--dtype=float16", "--jobs=2")
    assert (run_result.status, [failure["scenario"] for failure in run_result.failures]) == (1, ["first_call"])
    (work_directory / "discovered").unlink()
    assert run(*command, "kernel.py", "--dtype=float16", "--jobs=1").status == 0


def test_first_call_of_a_replacement_worker_is_checked(run, write):
    kernel = WORKER_KERNEL.replace("    return y", "    if (x == 77).any():\n        os._exit(3)\n    return y")
    known_yaml = "known_failures: {function: sigmoid, dtype: float32, kinds: crash, inputs: 77, reason: exits}"
    options = [
        "--specs",
        write("spec.yaml", SPEC),
        "--known-failures",
        write("known.yaml", known_yaml),
        "-k",
        "tail or 77",
    ]
    assert run("check", write("kernel.py", kernel % "pass"), "--function=sigmoid", *options).status == 0
    Path("discovered").unlink()
    run_result = run("check", write("kernel.py", kernel % "y[3] = 0"), "--function=sigmoid", *options)
    assert [failure["scenario"] for failure in run_result.failures if not failure["known"]] == ["first_call"]


def test_first_call_of_an_xdist_worker_is_checked(gate):
    require_installed("xdist")
    gate.write("kernel.py", WORKER_KERNEL % "y[3] = 0")
    gate.write("spec.yaml", SPEC)
    assert gate.pytest("kernel.py", specs="spec.yaml", keyword="far_tail", more=["-n", "1"]) == 1
    assert "FAIL first_call" in gate.output_text


def test_call_record_stores_one_period_only_if_it_is_lossless():
    operation = Operation.from_names("sigmoid", "float32")
    inputs = np.resize(np.arange(64, dtype=np.uint32), 1000)
    outputs = inputs.copy()
    call = Call(operation, "sigmoid", "plain", (inputs,))
    assert len(CallRecord.from_call(call, outputs).outcome) == 64
    outputs[-1] += 1
    record = CallRecord.from_call(call, outputs)
    assert np.array_equal(record.outcome, outputs)
    assert np.array_equal(record.expand_inputs(record.length)[0], inputs)


@pytest.fixture(scope="module")
def silu_library(tmp_path_factory):
    directory = tmp_path_factory.mktemp("out_of_bounds_writes")
    (directory / "silu.c").write_text(C_SOURCE)
    return compile_c(directory / "silu.c", directory / "silu.so", "-O2", "-shared", "-fPIC")


@pytest.mark.parametrize(
    ("symbol", "expected_message"),
    [
        ("correct", None),
        ("in_place", None),
        ("past_y", "it wrote to y["),
        ("before_y", "it wrote to y[-1]"),
        ("past_x", "it wrote to x["),
        ("zero_x", "it changed its input x"),
    ],
)
def test_float32_sweep_detects_out_of_bounds_writes(run, silu_library, in_process, symbol, expected_message):
    signature = ["--signature=x,n"] if symbol == "in_place" else []
    run_result = run("sweep", f"{silu_library}:{symbol}", "--function=silu", "--from=1.49", "--to=1.51", *signature)
    assert run_result.status == bool(expected_message)
    assert all(expected_message in failure["message"] for failure in run_result.failures)


@pytest.mark.parametrize("returns_input", [False, True])
def test_float32_sweep_detects_a_python_kernel_that_modifies_its_input(returns_input):
    def compute_and_overwrite(x):
        y = compute_sigmoid(x)
        if x.size > 64 and x[0] > 1.005:
            x[:] = y
            return x if returns_input else y
        return y

    report = sigref.sweep(compute_and_overwrite, "sigmoid", low=1, high=1.01)
    assert [failure.kind for failure in get_failures(report)] == ([] if returns_input else ["input changed"])


def test_bound_call_detects_a_modified_second_argument():
    def swiglu(x, u):
        x *= u
        u[5] = 0
        return x

    invoker = TargetInvoker(
        TargetRequest(TargetSpec(swiglu), ("swiglu",)), SharedCallState(), FloatEnvironment(), is_worker=False
    )
    operation = Operation.from_names("swiglu", "float16")
    with pytest.raises(CallFailedError, match="it changed its input x2"):
        BoundCall(invoker, operation, 64)(make_first_call_inputs(operation))


@pytest.mark.parametrize("ring_size", [1, 2])
@pytest.mark.parametrize("command", [sigref.check, sigref.sweep])
def test_reused_output_buffer_fails(command, ring_size):
    buffers = [np.empty(1 << 17, np.float32) for _ in range(ring_size)]

    def compute_into_static_buffer(x):
        buffers.append(buffers.pop(0))
        buffers[0][: x.size] = compute_sigmoid(x).ravel()
        return buffers[0][: x.size].reshape(x.shape)

    options = {"keyword": "accuracy", "effort": "quick"} if command is sigref.check else {"low": 1, "high": 1.01}
    report = command(compute_into_static_buffer, "sigmoid", **options)
    assert {failure.kind for failure in get_failures(report)} == {"output reused"}


def test_reused_output_list_fails():
    outputs = []

    def compute_into_static_list(values):
        outputs[:] = compute_sigmoid(np.array(values)).tolist()
        return outputs

    report = sigref.check(compute_into_static_list, "sigmoid", "float64", calls="list", keyword="core", effort="quick")
    assert {failure.kind for failure in get_failures(report)} == {"output reused"}


def test_shared_output_that_is_never_overwritten_passes():
    cache = {}

    def compute_with_cache(x, out=None):
        if out is not None:
            out[...] = compute_sigmoid(x)
            return out
        return cache.setdefault((x.tobytes(), x.shape), compute_sigmoid(x))

    assert sigref.check(compute_with_cache, "sigmoid", keyword="batch", effort="quick").passed


@pytest.mark.parametrize(
    ("adjust", "expected_kinds"),
    [
        (lambda x, y: y, set()),
        (lambda x, y: np.where((y > 0.6) & (y < 1), y * (1 - 1e-10), y), set()),
        (lambda x, y: np.where((x > 30) & (x < np.inf), 1 + 1e-10, y), {"range"}),
        (lambda x, y: np.where((x < -200) & (x > -np.inf), -1e-60, y), {"range"}),
        (lambda x, y: np.where(x == 0, 0.5 + 1e-12, y), {"value"}),
        (lambda x, y: np.where(x == np.inf, 1 - 1e-12, y), {"value"}),
    ],
)
def test_exact_requirements_apply_before_a_wider_output_is_rounded(adjust, expected_kinds):
    def compute_in_float64(x):
        return adjust(x, expit(x.astype(np.float64)))

    report = sigref.check(compute_in_float64, "sigmoid", keyword="not batch", effort="quick")
    assert {failure.kind for failure in get_failures(report)} - {"condition"} == expected_kinds

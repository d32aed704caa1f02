"""Python targets: how they are found, imported and called."""

import os
import py_compile
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import sigref
from sigref.errors import UnsupportedError, UsageError
from sigref.reference import sigmoid as reference_sigmoid
from sigref.results.provenance import list_fingerprint_differences
from tests.conftest import compile_c, require_installed

QUICK_OPTIONS = ("--effort", "quick", "--jobs", "1", "-k", "empty_batch")
MODULE_HEADER = "from sigref import reference\nimport numpy as np\n"


def run_check(target, keyword="empty_batch", function="sigmoid", **options):
    return sigref.check(target, function, effort="quick", keyword=keyword, **options)


def get_verdicts(run_result):
    return {result["function"]: result["conforms"] for result in run_result.json["results"]}


def test_module_members_are_matched_by_name(run, write):
    source = f"""{MODULE_HEADER}
from numpy import exp, tanh
from reexported import logit
from helpers import softplus
def sigmoid(x): return reference.sigmoid(x)
def logSigmoid(x): return softplus(x)
def fast_silu(x): return np.full_like(x, 7)
def old_sigmoid(x): return x
def tanh_prime(x): return x
def relu_derivative(x): return x
def plot_elo(axes): axes.plot()
"""
    write("reexported.py", "from sigref.reference import logit")
    write("helpers.py", "def softplus(x): return x * 0 + 7")
    run_result = run("check", write("k.py", source), *QUICK_OPTIONS)
    assert get_verdicts(run_result) == {"sigmoid": True, "logit": True, "log_sigmoid": False, "silu": False}
    assert all(
        name in run_result.out
        for name in (
            "fast_silu was assumed to compute silu",
            "not old_sigmoid",
            "plot_elo, relu_derivative, tanh_prime",
        )
    )
    assert get_verdicts(run("check", "k.py", "--function", "tanh", *QUICK_OPTIONS)) == {"tanh": True}
    write("k.py", source.replace("np.full_like(x, 7)", "np.epx(x)"))
    assert run("check", "k.py", *QUICK_OPTIONS).assert_usage_error("epx")


def test_forward_takes_precedence_over_imported_sigmoid(run, write, in_process):
    write("only_forward.py", "from sigref.reference import sigmoid as expit\ndef forward(x): return expit(x) / 2")
    assert run("check", "only_forward.py", "--function", "sigmoid", *QUICK_OPTIONS).status == 1


def test_guessed_function_is_reported_and_mismatch_is_usage_error():
    assert "taken for sigmoid" in run_check(lambda x: reference_sigmoid(x), function=None).provenance.assumptions[0]
    assert not run_check(lambda x: reference_sigmoid(x) * np.float32(0.99), function=None).conforms
    assert not run_check(
        lambda x: np.where(x > 0.3, np.where(x < 0.5, 0, reference_sigmoid(x)), reference_sigmoid(x)), "accuracy", None
    ).conforms
    for other in (lambda x: np.maximum(x, 0), lambda x: np.tanh(x)):
        with pytest.raises(UsageError, match="--function"):
            run_check(other, function=None)


@pytest.mark.parametrize("name", ["sigmoid", "forward"])
@pytest.mark.parametrize(
    "is_corrupted",
    [
        lambda sizes: len(sizes) == 1,
        lambda sizes: len(sizes) <= 2,
        lambda sizes: max(sizes[:-1], default=0) < 5000 < sizes[-1],
    ],
)
def test_wrong_first_call_fails(name, is_corrupted):
    sizes = []

    def kernel(x):
        sizes.append(x.size)
        return reference_sigmoid(x) * np.float32(0.999 if is_corrupted(sizes) else 1)

    kernel.__name__ = name
    assert {failure.scenario for failure in run_check(kernel).results[0].failures} == {"first_call"}


def test_first_large_batch_is_inside_domain():
    large_calls = []

    def logit(p):
        if p.size > 5000 and not large_calls:
            large_calls.append(True)
            return sigref.reference.logit(p) * np.float32(0.999)
        return sigref.reference.logit(p)

    assert not run_check(logit, function="logit").conforms
    large_calls.clear()
    assert not sigref.sweep(logit, "logit", low=0.25, high=0.26).conforms


def test_output_may_be_byte_swapped_but_not_masked():
    assert run_check(lambda x: reference_sigmoid(x).astype(">f4")).conforms
    assert run_check(lambda x: np.ma.array(reference_sigmoid(x))).conforms
    assert not run_check(lambda x: np.ma.masked_greater(reference_sigmoid(x), 0.5)).conforms
    assert not run_check(lambda x: np.ma.masked if x > 0.5 else reference_sigmoid(x), calls="scalar").conforms


def raise_error(error):
    raise error


def write_contiguously(x, out):
    as_strided(out, out.shape, (out.itemsize,))[:] = reference_sigmoid(x)
    return out


def ignore_row_gaps(x):
    return reference_sigmoid(
        as_strided(x, (x.size,), (x.itemsize,)).reshape(x.shape) if x.strides[-1] == x.itemsize else x
    )


@pytest.mark.parametrize(
    ("keyword", "kernel", "status"),
    [
        ("a_matrix", lambda x: reference_sigmoid(x) if x.ndim == 1 else None, "failed"),
        ("a_matrix", lambda x: reference_sigmoid(x).T, "failed"),
        ("a_matrix", lambda x: reference_sigmoid(x).ravel(), "not covered"),
        (
            "a_matrix",
            lambda x: reference_sigmoid(x) if x.ndim == 1 else raise_error(ValueError("one axis only")),
            "not covered",
        ),
        ("a_matrix", lambda x: reference_sigmoid(x) if x.ndim == 1 else np.epx(x), "failed"),
        (
            "a_matrix",
            lambda x: reference_sigmoid(x) if x.ndim == 1 else raise_error(RuntimeError("CUDA out of memory")),
            "failed",
        ),
        (
            "a_matrix",
            lambda x: raise_error(ValueError()) if x.ndim > 1 and np.isnan(x).any() else reference_sigmoid(x),
            "failed",
        ),
        (
            "a_matrix",
            lambda x: raise_error(UnsupportedError()) if x.ndim > 1 and np.isnan(x).any() else reference_sigmoid(x),
            "failed",
        ),
        ("gaps", ignore_row_gaps, "failed"),
        ("permuted", lambda x: reference_sigmoid(x.ravel("K")).reshape(x.shape), "failed"),
        ("rank_zero", lambda x: reference_sigmoid(x) if x.ndim else np.float32(0.5), "failed"),
        (
            "its_output",
            lambda x, out=None: reference_sigmoid(x) if out is None else write_contiguously(x, out),
            "failed",
        ),
        ("its_output", lambda x, out=None: reference_sigmoid(x) if out is None else out, "failed"),
        ("its_output", lambda x, out=None: reference_sigmoid(x), "not covered"),
        (
            "its_output",
            lambda x, out=None: reference_sigmoid(x) if out is None else reference_sigmoid(x, out=out).fill and None,
            "passed",
        ),
        ("opt_in and threads", reference_sigmoid, "passed"),
    ],
)
def test_layout_scenario_status(keyword, kernel, status):
    outcomes = run_check(kernel, f"{keyword} or empty_batch").scenarios
    assert {outcome.status for outcome in outcomes if "empty" not in outcome.scenario} == {status}


def test_list_kernel_receives_and_returns_lists():
    def sigmoid(xs):
        assert type(xs) is list
        return [float(reference_sigmoid(x)) for x in xs]

    assert run_check(sigmoid, "empty_batch or every_length", calls="list").conforms
    assert not run_check(lambda xs: sigmoid(xs)[:64], "every_length", calls="list").conforms


class SigmoidLayer:
    def sigmoid(self, x):
        return reference_sigmoid(x)


@pytest.mark.parametrize(
    ("kernel", "function", "message"),
    [
        (SigmoidLayer.sigmoid, "sigmoid", "method of a class"),
        (lambda x, gain: x, "sigmoid", "argument gain"),
        (lambda x: x, "softmax2", "fewer arguments"),
    ],
)
def test_failed_first_call_has_specific_hint(kernel, function, message):
    with pytest.raises(UsageError, match=message) as raised:
        run_check(kernel, function=function)
    assert "--calls" not in str(raised.value)


def test_slow_first_call_suggests_timeout_option(run, module):
    run_result = run("check", module("time.sleep(60)"), "--timeout", "0.2", *QUICK_OPTIONS)
    assert run_result.assert_usage_error("longer with --timeout")
    assert "--calls" not in run_result.err


def test_importer_ignores_stale_bytecode(run, write):
    helper = Path(write("helper.py", "GAIN = 1"))
    target = Path(
        write("k.py", f"{MODULE_HEADER}from helper import GAIN\nsigmoid = lambda x: reference.sigmoid(x) * GAIN * 1")
    )
    for path, edited in ((helper, "GAIN = 2"), (target, target.read_text()[:-1] + "3")):
        py_compile.compile(path)
        old_stat = path.stat()
        path.write_text(edited)
        os.utime(path, ns=(old_stat.st_atime_ns, old_stat.st_mtime_ns))
    failure = next(failure for failure in run("check", "k.py", *QUICK_OPTIONS).failures if failure["got"])
    actual, expected = np.uint32([int(failure[key], 16) for key in ("got", "expected")]).view(np.float32)
    assert actual / expected == pytest.approx(6)


def test_importer_uses_qualified_module_name(run, write):
    write("pkg/__init__.py", "")
    write("pkg/inner/slow.py", "import math\ndef scalar_sigmoid(x): return 1 / (1 + math.exp(min(-x, 700)))")
    source = """
        import multiprocessing, numpy as np
        from .slow import scalar_sigmoid
        assert __name__ == "pkg.inner.k"
        pool = None
        def evaluate_one(x):
            return scalar_sigmoid(x)
        def sigmoid(xs):
            global pool
            pool = pool or multiprocessing.get_context("spawn").Pool(1)
            return pool.map(evaluate_one, xs)
        """
    run_result = run("check", write("pkg/inner/k.py", source), "--calls", "list", *QUICK_OPTIONS)
    assert run_result.status == 0, run_result.err


def test_importer_preserves_user_numba_cache(run, write):
    write("cached.py", "import numba, numpy as np\n@numba.njit(cache=True)\ndef tanh(x): return np.tanh(x)")
    assert run("check", "cached.py", *QUICK_OPTIONS).status == 0
    script = "import cached, numpy; cached.tanh(numpy.float32([1])); assert cached.tanh.stats.cache_hits"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_importer_separates_modules_with_same_name(run, write):
    for directory, function in (("a", "sigmoid"), ("b", "tanh")):
        write(f"{directory}/helper.py", f"from sigref.reference import {function} as kernel")
        write(f"{directory}/k.py", "from helper import kernel as f")
    write("signal.py", "from sigref.reference import logit")
    entries = {"sigmoid": "a/k.py:f", "tanh": "b/k.py:f", "logit": "signal.py"}
    entry_lines = "".join(f"- {{function: {function}, target: '{target}'}}\n" for function, target in entries.items())
    assert get_verdicts(run("check", write("t.yaml", f"targets:\n{entry_lines}"), *QUICK_OPTIONS)) == dict.fromkeys(
        entries, True
    )


def test_fingerprint_includes_every_loaded_file(run, write, work_directory):
    compile_c(write("dep.c", "float one(void) { return 1; }"), work_directory / "libdep.so", "-shared", "-fPIC")
    compile_c(
        write("k.c", "float one(void); float f(void) { return one(); }"),
        work_directory / "k.so",
        "-shared",
        "-fPIC",
        "-Wl,--no-as-needed",
        work_directory / "libdep.so",
    )
    write("late.py", "")
    write("table.txt", "1")
    source = f"{MODULE_HEADER}import ctypes\nctypes.CDLL('./k.so')\nopen('table.txt').read()\n"
    write("k.py", f"{source}def sigmoid(x):\n    import late\n    return reference.sigmoid(x)")
    fingerprint = run("check", "k.py", *QUICK_OPTIONS).json["provenance"]["identity"]
    assert {Path(path).name for path in fingerprint if os.sep in path} == {
        "k.py",
        "late.py",
        "table.txt",
        "k.so",
        "libdep.so",
    }
    assert fingerprint["numpy"] == np.__version__
    write("late.py", "# rebuilt")
    assert list_fingerprint_differences(
        fingerprint, run("check", "k.py", *QUICK_OPTIONS).json["provenance"]["identity"]
    ) == ["late.py"]


def test_jax_backend_preserves_x64_setting():
    require_installed("jax")
    import jax
    import jax.numpy as jnp

    def naive_sigmoid(x):
        e = jnp.exp2(x * np.log2(np.e))  # 64-bit mode would let the constant widen it
        return jnp.where(x > 500, 1, e / (1 + e))

    assert not sigref.sweep(naive_sigmoid, "sigmoid", calls="jax", low=100, high=100.001).conforms
    assert run_check(jax.jit(jax.nn.sigmoid, donate_argnums=0), dtype=["float32", "float64"]).conforms
    assert jnp.asarray(1.0).dtype == np.float32


def test_torch_module_is_copied_to_tested_dtype():
    require_installed("torch")
    import torch

    class ScaledSigmoid(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = torch.nn.Parameter(torch.ones(1))

        def forward(self, x):
            e = torch.exp((self.gain * x).clamp(max=30))
            return e / (1 + e)

    module = ScaledSigmoid()
    for target in (module, module.forward):
        assert not sigref.sweep(target, "sigmoid", "float16", low=12, high=13).conforms
    assert module.gain.dtype == torch.float32
    with pytest.raises(UsageError, match="--function"):
        run_check(torch.nn.ReLU, function=None)


@pytest.mark.parametrize("keyword", ["follows_strides", "gaps"])
def test_gradient_kernel_is_checked_in_layouts(keyword):
    require_installed("torch")
    from tests.corpus.own_gradient import IgnoresStrides

    report = run_check(IgnoresStrides.apply, f"{keyword} or empty_batch", calls="torch", grad=True)
    assert [
        (outcome.function, outcome.scenario.count("empty"))
        for outcome in report.scenarios
        if outcome.status == "failed"
    ] == [("sigmoid_grad", 0)]


def test_scipy_preset_does_not_cover_narrow_types(run, in_process):
    run_result = run("check", "scipy", "--function", "sigmoid", *QUICK_OPTIONS)
    assert [result["dtype"] for result in run_result.json["results"]] == ["float32", "float64"]
    assert any("float16" in reason and "wider" in reason for reason in run_result.json["not_covered"])

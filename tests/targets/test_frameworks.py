"""The speed and memory optimizations for JAX and torch must not change the code under test."""

import re
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import sigref
from sigref import reference, targets
from sigref.errors import FailureKind
from sigref.functions.catalog import BUILT_IN
from sigref.functions.operation import Operation, Quantization
from sigref.storage.cache import get_cache_directory
from sigref.targets.base import TargetSpec
from tests.conftest import require_installed


def load_jitted_function(function, dtype):
    require_installed("jax")
    operation = Operation.from_names(BUILT_IN.get_function(function), dtype, Quantization())
    kernel = targets.load_target(TargetSpec("jax"), (), (), nullcontext()).get_kernel(operation, function)
    return kernel.function, operation.input_format


def iterate_fused_loops(program):
    """Yield the text of each fused computation, with its value names normalized."""
    for body in re.findall(r"(?s)\n%\S+ \([^\n]*\{\n(.*?)\n\}", program.as_text()):
        body = re.sub(r", metadata=\{.*?\}", "", body)
        names = list(dict.fromkeys(re.findall(r"%[\w.-]+", body)))
        yield re.sub(r"%[\w.-]+", lambda name: f"%{names.index(name[0])}", body)  # noqa: B023


@pytest.mark.parametrize(
    ("function", "dtype", "group"),
    [
        ("sigmoid", "float32", 0),
        ("silu_grad", "float32", 1),
        ("tanh", "bfloat16", 2),
        ("softplus", "float16", 3),
        ("sigmoid", "bfloat16", 4),
    ],
)
def test_grouped_shapes_compile_to_same_loops_and_bits_as_single_shapes(function, dtype, group):
    jitted_function, input_format = load_jitted_function(function, dtype)
    import jax

    from sigref.targets.backends.jax_programs import SHAPE_GROUPS

    rng = np.random.default_rng(group)
    single_shape_loops = set()
    for shape in SHAPE_GROUPS[group]:
        normal_codes = input_format.encode(np.ravel(rng.normal(0, 6, shape)))
        random_codes = rng.integers(0, 1 << input_format.bits, normal_codes.size).astype(input_format.storage_dtype)
        x = input_format.to_native(np.where(rng.random(normal_codes.size) < 0.3, random_codes, normal_codes)).reshape(
            shape
        )
        single_shape_program = jax.jit(jitted_function.function).lower(x).compile()
        assert np.asarray(jitted_function(x)).tobytes() == np.asarray(single_shape_program(x)).tobytes()
        single_shape_loops.update(iterate_fused_loops(single_shape_program))
    assert len(single_shape_loops) >= len(SHAPE_GROUPS[group])
    assert set(iterate_fused_loops(jitted_function.compile_program(SHAPE_GROUPS[group]))) == single_shape_loops


def test_function_with_sums_is_not_grouped():
    assert not load_jitted_function("softmax2_grad", "float32")[0].group_by_shape


def test_check_uses_every_grouped_shape():
    require_installed("jax")
    import jax

    from sigref.targets.backends.jax_programs import SHAPE_GROUPS

    used_shapes = set()

    def tanh(x):
        used_shapes.add(x.shape)
        return jax.device_put(reference.tanh(np.asarray(x)))

    assert sigref.check(tanh, dtype="float16", calls="jax", effort="quick").conforms
    grouped_shapes = {shape for group in SHAPE_GROUPS for shape in group}
    assert grouped_shapes <= used_shapes
    assert len(used_shapes - grouped_shapes) <= 12


def test_jax_disk_cache_stores_user_programs_and_detects_edits(run, write, monkeypatch):
    require_installed("jax")
    arguments = "check", "k.py", "--calls", "jax", "--dtype", "float16", "-k", "empty_batch"
    source = "import jax\njax.jit(abs)(1)\n@jax.jit\ndef tanh(x):\n    return jax.numpy.tanh(x * {})\n"
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    write("k.py", source.format(1))
    assert run(*arguments).status == 0
    assert [*get_cache_directory().glob("jax-*/jit_tanh-*")]
    write("k.py", source.format(2))
    assert run(*arguments).status == 1


def test_jax_preset_works_with_user_disk_cache(run, work_directory, monkeypatch):
    require_installed("jax")
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(work_directory / "programs"))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    for attempt in "122":  # fill JAX's cache; read it while sigref's cache is cold; then both are warm
        monkeypatch.setenv("JAX_UNUSED", attempt)
        assert run("check", "jax", "--function", "tanh", "--dtype", "float16", "-k", "empty_batch").status == 0


def test_torch_gradient_does_not_import_sympy():
    require_installed("torch")
    source = """
import sys, torch
from sigref.targets.backends.torch_backend import TorchBackend
gradient = TorchBackend(None).make_pullback(torch.square)(torch.tensor([2.0, 5.0]), torch.tensor([3.0, -1.0]))
assert gradient.tolist() == [12, -10] and "sympy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", source], check=True)


def tanh_with_vector_overrun(x, out=None):
    """Compute in place in vectors of eight elements, the last of which may overrun `x`."""
    padded = as_strided(x, (x.size + -x.size % 8,), (x.itemsize,))
    padded[:] = reference.tanh(padded)
    return x


def sigmoid_with_vector_overrun(x):
    padded = as_strided(x, (x.size + -x.size % 8,), (x.itemsize,))
    padded[:] = reference.sigmoid(padded)
    return x


@pytest.mark.parametrize(
    ("kernel", "keyword"), [(tanh_with_vector_overrun, "in_place"), (sigmoid_with_vector_overrun, "every_length")]
)
def test_in_place_overrun_fails(kernel, keyword):
    (result,) = sigref.check(kernel, effort="quick", keyword=keyword).results
    assert {failure.kind for failure in result.failures} == {FailureKind.OVERRUN}


def check_matrix_layout(kernel):
    report = sigref.check(kernel, "sigmoid", effort="quick", keyword="a_matrix or empty_batch")
    return next(outcome for outcome in report.scenarios if "matrix" in outcome.scenario)


def test_matrix_layout_fails_when_only_some_shapes_raise():
    def reject_square_matrices(x):
        if x.ndim == 2 and x.shape[0] == x.shape[1]:
            raise ValueError("which axis is the batch?")
        return reference.sigmoid(x)

    assert check_matrix_layout(reject_square_matrices).status == "failed"


def test_unsupported_layout_reports_exception():
    outcome = check_matrix_layout(lambda x: reference.sigmoid(x) + np.zeros(x.size, x.dtype))
    assert outcome.status == "not covered"
    assert "ValueError: operands could not be broadcast" in outcome.reason

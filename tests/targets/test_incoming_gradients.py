"""Autodiff gradients are checked with incoming gradients other than 1, and torch.compile never falls back to eager."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest

import sigref
from sigref import targets
from sigref.functions.catalog import BUILT_IN
from sigref.functions.operation import Operation
from sigref.targets.base import TargetSpec
from sigref.targets.python.gradients import GradientKernel
from sigref.targets.python.kernels import PythonKernel
from tests.conftest import require_installed

WRONG_INCOMING_GRADIENTS = {
    "ignored": lambda dy, x: 1,
    "squared": lambda dy, x: dy * dy,
    "cubed": lambda dy, x: dy * dy * dy,
    "absolute": lambda dy, x: abs(dy),
    "sign": lambda dy, x: dy / abs(dy),
    "broadcast": lambda dy, x: dy.reshape(-1)[:1],
    "ignored_in_tail": lambda dy, x: dy * (x < 20) + 1 * (x >= 20),
}


def create_torch_sigmoid(transform_gradient):
    require_installed("torch")
    import torch

    class Sigmoid(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x.sigmoid()

        @staticmethod
        def backward(context, dy):
            (x,) = context.saved_tensors
            wide_x = x.double()
            return (transform_gradient(dy, x) * (wide_x.sigmoid() * (-wide_x).sigmoid())).to(x.dtype)

    return Sigmoid.apply


def check_gradient(kernel, calls="torch", dtype="float32", keyword="every_binade"):
    return sigref.check(kernel, "sigmoid_grad", dtype, calls=calls, grad=True, effort="quick", keyword=keyword)


@pytest.mark.parametrize("fault", WRONG_INCOMING_GRADIENTS)
def test_torch_backward_fails_when_not_proportional_to_dy(fault):
    assert check_gradient(create_torch_sigmoid(WRONG_INCOMING_GRADIENTS[fault])).exit_status == 1


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_torch_backward_passes_when_proportional_to_dy(dtype):
    assert check_gradient(create_torch_sigmoid(lambda dy, x: dy), dtype=dtype).exit_status == 0


def test_torch_backward_fails_when_wrong_only_for_unit_dy():
    assert check_gradient(create_torch_sigmoid(lambda dy, x: dy * (dy != 1))).exit_status == 1


def test_torch_backward_fails_when_it_ignores_the_strides_of_dy():
    kernel = create_torch_sigmoid(lambda dy, x: dy.as_strided(dy.shape, dy.contiguous().stride()))
    assert check_gradient(kernel).exit_status == 0
    assert check_gradient(kernel, keyword="transposed or permuted").exit_status == 1


def test_sweep_reports_backward_that_ignores_dy():
    kernel = create_torch_sigmoid(WRONG_INCOMING_GRADIENTS["ignored"])
    report = sigref.sweep(kernel, "sigmoid_grad", "float16", calls="torch", grad=True, low=1, high=2)
    assert report.exit_status == 1
    assert "not proportional to its incoming gradient" in report.provenance.assumptions[-1]


@pytest.mark.parametrize(("transform_gradient", "exit_status"), [(lambda dy: dy, 0), (lambda dy: 1, 1), (abs, 1)])
def test_jax_custom_vjp_must_be_proportional_to_dy(transform_gradient, exit_status):
    require_installed("jax")
    import jax

    sigmoid = jax.custom_vjp(lambda x: jax.nn.sigmoid(x))
    sigmoid.defvjp(
        lambda x: (jax.nn.sigmoid(x), x),
        lambda x, dy: (transform_gradient(dy) * jax.nn.sigmoid(x) * jax.nn.sigmoid(-x),),
    )
    report = sigref.sweep(sigmoid, "sigmoid_grad", calls="jax", grad=True, low=1, high=1.0001)
    assert report.exit_status == exit_status


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("function", ["exp_grad", "silu_grad", "mish_grad", "softsign_grad", "tanh_grad2"])
def test_gradient_kernel_keeps_the_outputs_of_a_correct_backward_pass(function, dtype):
    require_installed("torch")
    operation = Operation.from_names(BUILT_IN.get_function(function), dtype)
    kernel = targets.load_target(TargetSpec("torch"), (), (), nullcontext()).get_kernel(operation, function)
    assert isinstance(kernel, GradientKernel)
    inputs = (np.arange(1 << 16, dtype=np.uint16),)
    assert np.array_equal(kernel.call_batch(inputs, "plain"), PythonKernel.call_batch(kernel, inputs, "plain"))


@pytest.mark.parametrize("limit", ["recompile_limit", "accumulated_recompile_limit", "argument", "thread", "reached"])
def test_torch_compile_is_checked_past_its_recompile_limits(limit):
    require_installed("torch")
    import torch

    def compile_graph(graph, example_inputs):
        return (lambda x: [graph(x)[0] * 0]) if len(example_inputs[0]) == 3 else graph

    torch.compiler.reset()
    options = {"recompile_limit": 1} if limit == "argument" else {}
    compiled_sigmoid = torch.compile(lambda x: torch.sigmoid(x), backend=compile_graph, dynamic=False, **options)
    setting = "accumulated_recompile_limit" if limit == "accumulated_recompile_limit" else "recompile_limit"

    def call_with_limit(x):
        with torch._dynamo.config.patch({} if options else {setting: 1}):
            return compiled_sigmoid(x)

    def call_in_thread(x):
        with ThreadPoolExecutor(1) as executor:
            return executor.submit(call_with_limit, x).result()

    if limit == "reached":
        call_with_limit(torch.zeros(10))
        call_with_limit(torch.zeros(11))
    spec = TargetSpec(call_in_thread if limit == "thread" else call_with_limit, calls="torch")
    kernel = targets.load_target(spec, ["sigmoid"], (), nullcontext()).get_kernel(
        Operation.from_names("sigmoid", "float32"), "sigmoid"
    )
    outputs = [kernel.call_batch((np.zeros(length, np.uint32),), "plain").view(np.float32)[0] for length in (2, 4, 3)]
    assert outputs == [0.5, 0.5, 0]

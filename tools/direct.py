"""Call libraries directly, sharing no code with sigref's presets, to confirm a reported failure independently."""

import importlib
from functools import cache
from typing import Any

import numpy as np

CALLS = {
    "torch": {
        "sigmoid": "torch.sigmoid(x)",
        "derivative": "torch.ops.aten.sigmoid_backward(torch.ones_like(x), x)",
        "logit": "torch.logit(x)",
        "log_sigmoid": "torch.nn.functional.logsigmoid(x)",
        "softplus": "torch.nn.functional.softplus(x)",
        "logistic_loss": "-torch.nn.functional.logsigmoid(x)",
        "bce_with_logits": "torch.nn.functional.binary_cross_entropy_with_logits(x, y, reduction='none')",
        "softmax2": "torch.stack([x, y], -1).softmax(-1)[:, 0]",
        "tanh": "torch.tanh(x)",
        "silu": "torch.nn.functional.silu(x)",
        "gelu": "torch.nn.functional.gelu(x)",
        "gelu_tanh": "torch.nn.functional.gelu(x, approximate='tanh')",
        "mish": "torch.nn.functional.mish(x)",
        "softsign": "torch.nn.functional.softsign(x)",
        "hard_sigmoid": "torch.nn.functional.hardsigmoid(x)",
        "hard_swish": "torch.nn.functional.hardswish(x)",
        "elu": "torch.nn.functional.elu(x)",
        "erf": "torch.erf(x)",
        "exp": "torch.exp(x)",
        "sigmoid_gated": "torch.nn.functional.glu(torch.cat([y, x]))",
        "derivative_gated": "torch.ops.aten.sigmoid_backward(y, x)",
    },
    "jax": {
        "sigmoid": "jax.nn.sigmoid(x)",
        "logit": "jax.scipy.special.logit(x)",
        "log_sigmoid": "jax.nn.log_sigmoid(x)",
        "softplus": "jax.nn.softplus(x)",
        "logistic_loss": "-jax.nn.log_sigmoid(x)",
        "softmax2": "jax.nn.softmax(jax.numpy.stack([x, y], -1))[..., 0]",
        "tanh": "jax.numpy.tanh(x)",
        "silu": "jax.nn.silu(x)",
        "gelu": "jax.nn.gelu(x, approximate=False)",
        "gelu_tanh": "jax.nn.gelu(x)",
        "mish": "jax.nn.mish(x)",
        "softsign": "jax.nn.soft_sign(x)",
        "hard_sigmoid": "jax.nn.hard_sigmoid(x)",
        "hard_swish": "jax.nn.hard_swish(x)",
        "elu": "jax.nn.elu(x)",
        "erf": "jax.scipy.special.erf(x)",
        "exp": "jax.numpy.exp(x)",
        "sigmoid_gated": "jax.nn.glu(jax.numpy.concatenate([y, x]))",
    },
    "scipy": {
        "sigmoid": "scipy.special.expit(x)",
        "logit": "scipy.special.logit(x)",
        "log_sigmoid": "scipy.special.log_expit(x)",
        "softplus": "scipy.special.softplus(x)",
        "erf": "scipy.special.erf(x)",
    },
    "onnxruntime": {
        "sigmoid": "Sigmoid(x)",
        "softplus": "Softplus(x)",
        "tanh": "Tanh(x)",
        "silu": "Swish(x)",
        "gelu": "Gelu(x)",
        "gelu_tanh": 'Gelu<approximate = "tanh">(x)',
        "quick_gelu": "com.microsoft.QuickGelu(x)",
        "mish": "Mish(x)",
        "softsign": "Softsign(x)",
        "hard_sigmoid": "HardSigmoid<alpha = 0.166666667>(x)",
        "hard_swish": "HardSwish(x)",
        "elu": "Elu(x)",
        "erf": "Erf(x)",
        "exp": "Exp(x)",
        "silu_gated": "SwiGLU(x, y)",
        "gelu_gated": "GeGLU(x, y)",
        "gelu_tanh_gated": 'GeGLU<approximate = "tanh">(x, y)',
    },
}
OPSETS = {"Mish": 18, "Gelu": 20, "Swish": 24, "SwiGLU": 28, "GeGLU": 29}


def call_directly(library: str, function: str, *arrays: Any) -> Any:
    """Return the outputs of `function` in `library` for the arguments `arrays`, converted to float64."""
    if library == "onnxruntime":
        feed = dict(zip("xy", arrays, strict=False))
        return _get_onnx_session(function, arrays[0].dtype.name, len(arrays)).run(None, feed)[0].astype(np.float64)
    module = importlib.import_module(library)
    primal = function.removesuffix("_grad")

    def call_primal(x: Any, y: Any = None) -> Any:
        return eval(CALLS[library][primal], {library: module, "x": x, "y": y})

    if library == "torch":
        torch_dtype = getattr(module, arrays[0].dtype.name)
        x, *other_arguments = (
            module.from_numpy(array.view(f"i{array.itemsize}")).view(torch_dtype) for array in arrays
        )
        y = call_primal(x.requires_grad_(primal != function), *other_arguments)
        return (y if primal == function else module.autograd.grad(y, x, module.ones_like(y))[0]).double().numpy()
    if library == "jax":

        def compute_gradient(x: Any, y: Any = None) -> Any:
            value, pullback = module.vjp(lambda primal_input: call_primal(primal_input, y), x)
            return pullback(module.numpy.ones_like(value))[0]

        with module.enable_x64(arrays[0].itemsize == 8):
            return np.asarray(module.jit(call_primal if primal == function else compute_gradient)(*arrays)).astype(
                np.float64
            )
    return call_primal(*arrays).astype(np.float64)


def ignores_strided_out(function: str, dtype: str) -> bool:
    """Return True if torch's `function` leaves a strided `out=` tensor of `dtype` unwritten."""
    torch = importlib.import_module("torch")
    x = torch.ones(64, dtype=getattr(torch, dtype))
    out = torch.full([128], 7, dtype=getattr(torch, dtype))[::2]
    eval(f"{CALLS['torch'][function][:-1]}, out=out)", {"torch": torch, "x": x, "out": out})
    return bool((out == 7).all())


@cache
def _get_onnx_session(function: str, dtype: str, arity: int) -> Any:
    """Return an ONNX Runtime session for a one-node model of `function` with `arity` inputs of `dtype`."""
    import onnx
    import onnxruntime

    onnx_type = {"float32": "float", "float64": "double"}.get(dtype, dtype)
    expression = CALLS["onnxruntime"][function]
    opset = next(
        (opset for name, opset in OPSETS.items() if expression.startswith(name)), 22 if dtype == "bfloat16" else 17
    )
    inputs = ", ".join(f"{onnx_type}[n] {name}" for name in "xy"[:arity])
    header = f'<ir_version: 11, opset_import: ["" : {opset}, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{header} g ({inputs}) => ({onnx_type}[n] z) {{ z = {expression} }}")
    return onnxruntime.InferenceSession(model.SerializeToString())

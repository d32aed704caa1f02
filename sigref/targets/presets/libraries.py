"""Each preset's implementations, by function name. A function's parameter is passed as the keyword of that name."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sigref import reference
from sigref.errors import import_optional
from sigref.functions.catalog import ALIASES, BUILT_IN

FunctionTable = dict[str, Callable[..., Any]]


def _load_reference_functions() -> FunctionTable:
    names = [*(function.name for function in BUILT_IN.listed_functions), *ALIASES]
    return {name: getattr(reference, name) for name in names}


def _load_torch_functions() -> FunctionTable:
    torch = import_optional("torch")
    nn = torch.nn.functional

    def compute_bce_with_logits(x: Any, y: Any, pos_weight: float | None = None) -> Any:
        weight = None if pos_weight is None else x.new_tensor(pos_weight)
        return nn.binary_cross_entropy_with_logits(x, y, reduction="none", pos_weight=weight)

    return {
        "sigmoid": torch.sigmoid,
        "derivative": lambda s: torch.ops.aten.sigmoid_backward(torch.ones_like(s), s),
        "logit": lambda p, eps=0: torch.logit(p, eps or None),
        "log_sigmoid": nn.logsigmoid,
        "softplus": nn.softplus,
        "logistic_loss": lambda gap, beta=1: -nn.logsigmoid(gap if beta == 1 else beta * gap),
        "bce_with_logits": compute_bce_with_logits,
        "softmax2": lambda a, b: torch.softmax(torch.stack([a, b], -1), -1)[..., 0],
        "tanh": torch.tanh,
        "silu": nn.silu,
        "gelu": nn.gelu,
        "gelu_tanh": partial(nn.gelu, approximate="tanh"),
        "mish": nn.mish,
        "softsign": nn.softsign,
        "hard_sigmoid": nn.hardsigmoid,
        "hard_swish": nn.hardswish,
        "elu": nn.elu,
        "erf": torch.erf,
        "exp": torch.exp,
        "sigmoid_gated": lambda x, u: nn.glu(torch.stack([u, x]), 0)[0],
        "derivative_gated": lambda s, dy: torch.ops.aten.sigmoid_backward(dy, s),
    }


def _load_jax_functions() -> FunctionTable:
    jax = import_optional("jax")
    special = import_optional("jax.scipy.special", "jax")
    nn = jax.nn
    stack = jax.numpy.stack
    return {
        "sigmoid": nn.sigmoid,
        "logit": special.logit,
        "log_sigmoid": nn.log_sigmoid,
        "softplus": nn.softplus,
        "logistic_loss": lambda gap, beta=1: -nn.log_sigmoid(gap if beta == 1 else beta * gap),
        "softmax2": lambda a, b: nn.softmax(stack([a, b], -1))[..., 0],
        "tanh": jax.numpy.tanh,
        "silu": nn.silu,
        "gelu": partial(nn.gelu, approximate=False),
        "gelu_tanh": partial(nn.gelu, approximate=True),
        "mish": nn.mish,
        "softsign": nn.soft_sign,
        "hard_sigmoid": nn.hard_sigmoid,
        "hard_swish": nn.hard_swish,
        "elu": nn.elu,
        "erf": special.erf,
        "exp": jax.numpy.exp,
        "sigmoid_gated": lambda x, u: nn.glu(stack([u, x]), 0)[0],
    }


def _load_scipy_functions() -> FunctionTable:
    special = import_optional("scipy.special", "scipy")
    names = {"sigmoid": "expit", "logit": "logit", "log_sigmoid": "log_expit", "softplus": "softplus", "erf": "erf"}
    return {function: getattr(special, name) for function, name in names.items() if hasattr(special, name)}


LIBRARY_LOADERS = {
    "reference": _load_reference_functions,
    "torch": _load_torch_functions,
    "jax": _load_jax_functions,
    "scipy": _load_scipy_functions,
}

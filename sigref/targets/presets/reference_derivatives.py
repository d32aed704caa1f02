"""The implementations of the `reference` preset: `sigref.reference`, and the functions derived from it.

Each function in `DERIVATIVES` takes a float64 array, and returns the first and second derivatives in closed form.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sigref import reference
from sigref.functions.catalog import BUILT_IN, Function
from sigref.functions.definitions import Derivation
from sigref.reference import Array, sigmoid, sigmoid_grad

Derivatives = tuple[Any, Any]
MAX_ABS_X = 1000.0  # beyond it every exponential here is 0, and clipping to it avoids inf · 0
ORDER_BY_DERIVATION = {Derivation.GATED: 0, Derivation.GRAD: 1, Derivation.BACKWARD: 1, Derivation.GRAD2: 2}


def _differentiate_sigmoid(x: Array, rate: float = 1, height: float = 1) -> Derivatives:
    """Return the derivatives of height · σ(rate · x)."""
    slope = height * rate * sigmoid_grad(rate * x)
    return slope, -rate * slope * np.tanh(rate * x / 2)


def _apply_product_rule(x: Array, gate: Array, derivatives: Derivatives) -> Derivatives:
    """Return the derivatives of x · g(x), given g(x) as `gate` and its `derivatives`."""
    return gate + x * derivatives[0], 2 * derivatives[0] + x * derivatives[1]


def _mask_derivatives(mask: Array, derivatives: Derivatives, slope_elsewhere: Any = 0) -> Derivatives:
    """Return `derivatives` where `mask` is True, and those of a line with `slope_elsewhere` where it is False."""
    return np.where(mask, derivatives[0], slope_elsewhere), np.where(mask, derivatives[1], 0)


def _differentiate_logit(p: Array, eps: float = 0) -> Derivatives:
    slope = np.where((p >= 0) & (p <= 1), 1 / np.abs(p * (1 - p)), np.nan)
    return _mask_derivatives((np.minimum(p, 1 - p) >= eps) | (eps <= 0), (slope, (2 * p - 1) * slope * slope))


def _differentiate_softplus(x: Array, beta: float = 1, threshold: float = math.inf) -> Derivatives:
    return _mask_derivatives(beta * x <= threshold, (sigmoid(beta * x), beta * sigmoid_grad(beta * x)), 1)


def _differentiate_double_sigmoid(x: Array) -> Derivatives:
    distance = np.minimum(np.abs(x - 1), MAX_ABS_X)
    gaussian = np.exp(-distance * distance)
    return 2 * distance * gaussian, np.copysign(2, x - 1) * (1 - 2 * distance * distance) * gaussian


def _differentiate_silu(x: Array, beta: float = 1) -> Derivatives:
    z = np.clip(beta * x, -MAX_ABS_X, MAX_ABS_X)
    slope, curvature = _apply_product_rule(z, sigmoid(z), _differentiate_sigmoid(z))
    return slope, beta * curvature


def _differentiate_gelu(x: Array) -> Derivatives:
    x = np.clip(x, -MAX_ABS_X, MAX_ABS_X)
    density = np.exp(-x * x / 2) / math.sqrt(2 * math.pi)
    return _apply_product_rule(x, reference.normal_cdf(x), (density, -x * density))


def _differentiate_gelu_tanh(x: Array) -> Derivatives:
    x = np.clip(x, -MAX_ABS_X, MAX_ABS_X)
    rate = math.sqrt(8 / math.pi)
    cubic = 0.044715
    z = rate * x * (1 + cubic * x * x)
    inner_slope = rate * (1 + 3 * cubic * x * x)
    slope, curvature = _differentiate_sigmoid(z)
    gate_curvature = curvature * inner_slope * inner_slope + slope * 6 * rate * cubic * x
    return _apply_product_rule(x, sigmoid(z), (slope * inner_slope, gate_curvature))


def _differentiate_mish(x: Array) -> Derivatives:
    x = np.clip(x, -MAX_ABS_X, MAX_ABS_X)
    inner = reference.softplus(x)
    inner_slope = sigmoid(x)
    slope, curvature = _differentiate_sigmoid(inner, rate=2, height=2)  # the derivatives of tanh
    gate_curvature = curvature * inner_slope * inner_slope + slope * sigmoid_grad(x)
    return _apply_product_rule(x, np.tanh(inner), (slope * inner_slope, gate_curvature))


def _differentiate_softsign(x: Array) -> Derivatives:
    reciprocal = 1 / (1 + np.abs(x))
    return reciprocal * reciprocal, -np.copysign(2, x) * reciprocal**3


def _differentiate_erf(x: Array) -> Derivatives:
    slope = 2 / math.sqrt(math.pi) * np.exp(-x * x)
    return slope, -2 * np.clip(x, -MAX_ABS_X, MAX_ABS_X) * slope


DERIVATIVES: dict[str, Callable[..., Derivatives]] = {
    "sigmoid": _differentiate_sigmoid,
    "derivative": lambda s: (np.where(np.abs(s - 0.5) <= 0.5, 1 - 2 * s, np.nan), -2),
    "logit": _differentiate_logit,
    "log_sigmoid": lambda x: (sigmoid(-x), -sigmoid_grad(x)),
    "softplus": _differentiate_softplus,
    "logistic_loss": lambda gap, beta=1: (-beta * sigmoid(-beta * gap), beta * beta * sigmoid_grad(beta * gap)),
    "elo": partial(_differentiate_sigmoid, rate=math.log(10) / 400),
    "double_sigmoid": _differentiate_double_sigmoid,
    "tanh": partial(_differentiate_sigmoid, rate=2, height=2),
    "silu": _differentiate_silu,
    "gelu": _differentiate_gelu,
    "gelu_tanh": _differentiate_gelu_tanh,
    "quick_gelu": partial(_differentiate_silu, beta=1.702),
    "mish": _differentiate_mish,
    "softsign": _differentiate_softsign,
    "softcap": lambda x, cap=1: _differentiate_sigmoid(x, 2 / cap, 2 * cap),
    "hard_sigmoid": lambda x, alpha=1 / 6, beta=0.5: _mask_derivatives(
        np.abs(alpha * x + beta - 0.5) < 0.5, (alpha, 0)
    ),
    "hard_swish": lambda x: _mask_derivatives(np.abs(x) < 3, ((2 * x + 3) / 6, 1 / 3), x > 0),
    "elu": lambda x, alpha=1: _mask_derivatives(x <= 0, (alpha * np.exp(-np.abs(x)),) * 2, 1),
    "erf": _differentiate_erf,
    "exp": lambda x: (np.exp(x),) * 2,
}


def get_reference_implementation(function: Function) -> Callable[..., Any] | None:
    """Return the reference implementation of `function` with its parameters bound, or None if there is none.

    It computes in float64, and rounds to the type of its argument.
    """
    implementation = _get_derivative(function, 0)
    return implementation and reference.in_float64(implementation)


def _get_derivative(function: Function, order: int) -> Callable[..., Any] | None:
    """Return a float64 implementation of the derivative of `function` of the given `order`, or None."""
    name = function.bare_name
    parameters = function.explicit_parameters
    if not order and name in BUILT_IN.list_names() and hasattr(reference, name):
        return partial(getattr(reference, name), **parameters)
    if function.primal and function.derivation:
        inner = _get_derivative(function.primal, order + ORDER_BY_DERIVATION[function.derivation])
        return (lambda x, factor: inner(x) * factor) if inner and function.arity == 2 else inner
    if name not in DERIVATIVES or order > 2:
        return None
    return lambda x: np.where(np.isnan(x), x, DERIVATIVES[name](x, **parameters)[order - 1])

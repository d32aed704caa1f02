"""The reference implementation, in plain NumPy. It is meant to be read and ported.

Every function works in float64 and rounds once to its argument's type. Only `exp` takes the exponential of a
positive number, so nothing else overflows. NaN gives NaN, and ±inf give the limits. Parameters are keywords.
"""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Highest power first. erf(z) / z as a series in z², for |z| < ½.
_ERF_COEFFICIENTS = [
    2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in reversed(range(13))
]
# (1 + 2z) e^(z²) erfc(z) in t = (z − 4) / (z + 4), for z up to 28: mpmath's Chebyshev fit, within 7e-17.
_ERFC_COEFFICIENTS = [
    -8.906208663934622e-09, -9.456271524915692e-09, 1.0181247475149971e-07, 5.883230632914435e-08,
    -8.187662562915786e-07, 3.0994402010831546e-07, 5.706827475068264e-06, -1.1232086023404734e-05,
    -2.4398609353512906e-05, 0.00015062567141369432, -0.00019925669640425623, -0.0007577743061693371,
    0.005031969952329153, -0.016197733895959854, 0.03716751554242076, -0.06633036582729279,
    0.09373283499798463, -0.10103906603558063, 0.06809705425470212, 0.015379652102606133,
    -0.13962111684056255, 1.2329951186255526,
]  # fmt: skip


def in_float64(formula: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `formula` so that it is evaluated in float64, and rounded once to the type of its first argument.

    Integers give float64. The wrapper takes an optional `out` array, and suppresses floating-point warnings.
    """

    @wraps(formula)
    @np.errstate(all="ignore")
    def function(*arguments: Any, out: Array | None = None, **parameters: float) -> Any:
        x = np.asarray(arguments[0])
        if x.itemsize <= 2 and x.size > 2 * 256**x.itemsize and len(arguments) == 1:
            # The batch is much longer than the number of codes, so evaluate each code once.
            all_codes = np.arange(256**x.itemsize, dtype=f"u{x.itemsize}")
            result = function(all_codes.view(x.dtype), out=None, **parameters).take(x.view(all_codes.dtype))
        else:
            result = formula(*[np.asarray(argument, np.float64) for argument in arguments], **parameters)
            result = np.asarray(result, np.float64 if x.dtype.kind in "biu" else x.dtype)
        if out is None:
            return result[()]
        out[...] = result
        return out

    return function


def _evaluate_polynomial(coefficients: Sequence[float], x: Array) -> Any:
    total = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        total *= x
        total += coefficient
    return total


def _compute_erfc_of_abs(z: Array) -> Any:
    magnitude = np.minimum(np.abs(z), 28)  # erfc underflows to 0 before this
    return (
        _evaluate_polynomial(_ERFC_COEFFICIENTS, (magnitude - 4) / (magnitude + 4))
        / (1 + 2 * magnitude)
        * np.exp(-magnitude * magnitude)
    )


def _multiply_by_gate(x: Array, gate: Array) -> Any:
    """Return `x` · `gate`, or a zero with the sign of `x` where `gate` is 0, even if `x` is infinite."""
    return np.where(gate == 0, np.copysign(0, x), x * gate)


@in_float64
def sigmoid(x: Array) -> Any:
    """Return σ(x) = 1 / (1 + exp(−x))."""
    exp_neg_abs = np.exp(-np.abs(x))
    return np.where(x >= 0, 1, exp_neg_abs) / (1 + exp_neg_abs)


forward = sigmoid


def forward_batch(xs: Any) -> Any:
    """Overwrite `xs` with its sigmoid, and return it."""
    xs[:] = sigmoid(xs)
    return xs


@in_float64
def derivative(s: Array) -> Any:
    """Return the sigmoid's derivative s (1 − s), from its output `s`."""
    return s * (1 - s) + 0.0  # adding 0 turns −0 into +0


@in_float64
def sigmoid_grad(x: Array) -> Any:
    """Return σ′(x), from the input. `derivative(sigmoid(x))` would be 0 once the sigmoid rounds to 1."""
    exp_neg_abs = np.exp(-np.abs(x))
    return exp_neg_abs / (1 + exp_neg_abs) ** 2


@in_float64
def logit(p: Array, *, eps: float = 0) -> Any:
    """Return ln(p / (1 − p)), with `p` clamped to [`eps`, 1 − `eps`] if `eps` > 0."""
    if eps > 0:  # 1 − eps would be rounded, so it is the result that is clamped
        return np.clip(logit(np.clip(p, 0, 1)), logit(eps), -logit(eps))
    # Near ½ the odds are near 1, where their logarithm would lose digits.
    return np.where(np.abs(p - 0.5) < 0.25, 2 * np.arctanh(2 * p - 1), np.log(p) - np.log1p(-p))


@in_float64
def softplus(x: Array, *, beta: float = 1, threshold: float = math.inf) -> Any:
    """Return ln(1 + exp(`beta` x)) / `beta`, or x where `beta` x > `threshold`."""
    score = beta * x
    smooth = np.where(score > 0, x, -0.0) + np.log1p(np.exp(-np.abs(score))) / beta  # −0 changes no sum
    return smooth if threshold == math.inf else np.where(score > threshold, x, smooth)


@in_float64
def log_sigmoid(x: Array) -> Any:
    """Return ln σ(x)."""
    return -softplus(-x)


@in_float64
def logistic_loss(gap: Array, *, beta: float = 1) -> Any:
    """Return −ln σ(`beta` · `gap`)."""
    return softplus(-beta * gap)


@in_float64
def logistic_loss_grad(gap: Array, *, beta: float = 1) -> Any:
    """Return the derivative of `logistic_loss` with respect to `gap`."""
    return -beta * sigmoid(-beta * gap)


@in_float64
def bce_with_logits(x: Array, y: Array, *, pos_weight: float = 1) -> Any:
    """Return the binary cross-entropy of logit `x` and label `y`, with the positive term times `pos_weight`."""
    # A term without weight is left out, since its loss may be infinite.
    return np.where(y == 0, 0, pos_weight * y * softplus(-x)) + np.where(y == 1, 0, (1 - y) * softplus(x))


@in_float64
def bce_with_logits_grad(x: Array, y: Array, *, pos_weight: float = 1) -> Any:
    """Return the derivative of `bce_with_logits` with respect to `x`."""
    if pos_weight != 1:
        return np.where(y == 1, -0.0, (1 - y) * sigmoid(x)) - pos_weight * y * sigmoid(-x)
    # Subtract y from the nearest of 0, ½ and 1 first, so that the sigmoid's remainder does not cancel.
    near_zero = (0.5 - y) + 0.5 * np.tanh(x / 2)
    positive = -(sigmoid(-x) - (1 - y))
    return np.where(
        np.abs(x) < 1, near_zero, np.where(x > 0, positive, np.where(y > 0, -(y - sigmoid(x)), sigmoid(x) - y))
    )


@in_float64
def softmax2(a: Array, b: Array) -> Any:
    """Return the first element of the softmax of (`a`, `b`)."""
    return sigmoid(a - b)


@in_float64
def elo(gap: Array) -> Any:
    """Return the expected Elo score for a rating difference of `gap`."""
    return sigmoid(gap * 0.005756462732485114)  # ln 10 / 400


@in_float64
def double_sigmoid(x: Array) -> Any:
    """Return sign(x − 1) (1 − exp(−(x − 1)²))."""
    return np.copysign(np.expm1(-((x - 1) ** 2)), x - 1)


@in_float64
def tanh(x: Array) -> Any:
    """Return the hyperbolic tangent of `x`."""
    return np.tanh(x)


@in_float64
def silu(x: Array, *, beta: float = 1) -> Any:
    """Return x σ(`beta` x)."""
    return _multiply_by_gate(x, sigmoid(beta * x))


@in_float64
def silu_grad(x: Array, *, beta: float = 1) -> Any:
    """Return the derivative of `silu` with respect to `x`."""
    score = np.clip(beta * x, -1000, 1000)  # avoids inf · 0
    exp_neg_abs = np.exp(-np.abs(score))
    return (
        np.where(score >= 0, 1 + exp_neg_abs * (1 + score), exp_neg_abs * (1 + score + exp_neg_abs))
        / (1 + exp_neg_abs) ** 2
    )


@in_float64
def normal_cdf(x: Array) -> Any:
    """Return Φ(x), the gate of GELU. As ½ (1 + erf(x / √2)), its left tail would cancel to 0."""
    tail = _compute_erfc_of_abs(x / math.sqrt(2)) / 2
    return np.where(x > 0, 1 - tail, tail)


@in_float64
def gelu(x: Array) -> Any:
    """Return x Φ(x)."""
    return _multiply_by_gate(x, normal_cdf(x))


@in_float64
def gelu_tanh(x: Array) -> Any:
    """Return ½ x (1 + tanh(√(2/π) (x + 0.044715 x³)))."""
    # ½ (1 + tanh u) is σ(2u), which keeps the left tail.
    return _multiply_by_gate(x, sigmoid(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x)))


@in_float64
def quick_gelu(x: Array) -> Any:
    """Return x σ(1.702 x)."""
    return silu(x, beta=1.702)


@in_float64
def mish(x: Array) -> Any:
    """Return x tanh(softplus(x))."""
    return _multiply_by_gate(x, np.tanh(softplus(x)))


@in_float64
def softsign(x: Array) -> Any:
    """Return x / (1 + |x|)."""
    x = np.clip(x, -1e20, 1e20)  # avoids inf / inf
    return x / (1 + np.abs(x))


@in_float64
def softcap(x: Array, *, cap: float = 1) -> Any:
    """Return `cap` tanh(x / `cap`)."""
    ratio = x / cap  # for a tiny x this may be subnormal, and lose digits
    return np.where(np.abs(ratio) < 1e-9, x, cap * np.tanh(ratio))


@in_float64
def hard_sigmoid(x: Array, *, alpha: float = 1 / 6, beta: float = 0.5) -> Any:
    """Return `alpha` x + `beta`, clamped to [0, 1]."""
    return np.clip(alpha * x + beta, 0, 1)  # np.clip keeps NaN; C's fmin and fmax would lose it


@in_float64
def hard_swish(x: Array) -> Any:
    """Return x (x + 3) / 6, with the second factor clamped to [0, 1]."""
    return _multiply_by_gate(x, np.clip(x + 3, 0, 6) / 6)


@in_float64
def elu(x: Array, *, alpha: float = 1) -> Any:
    """Return x for x ≥ 0, and `alpha` (exp(x) − 1) otherwise."""
    return np.where(x >= 0, x, alpha * np.expm1(-np.abs(x)))


@in_float64
def erf(x: Array) -> Any:
    """Return the error function of `x`."""
    return np.piecewise(
        x,
        [np.abs(x) < 0.5],
        [
            lambda z: z * _evaluate_polynomial(_ERF_COEFFICIENTS, z * z),
            lambda z: np.copysign(1 - _compute_erfc_of_abs(z), z),
        ],
    )


@in_float64
def exp(x: Array) -> Any:
    """Return e to the power `x`."""
    return np.exp(x)


def quantized(
    function: Callable[..., Any],
    codes: Array,
    input_scale: float,
    input_zero_point: int,
    output_scale: float,
    output_zero_point: int,
    output_limits: tuple[int, int],
) -> Any:
    """Dequantize `codes`, apply `function`, and return the nearest output integers within `output_limits`."""
    real = function((codes.astype(np.float64) - input_zero_point) * input_scale)
    return np.clip(np.rint(real / output_scale) + output_zero_point, *output_limits).astype(np.int64)

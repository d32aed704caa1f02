"""Correct kernels, written as they are in practice."""

import math

import numpy as np

from sigref import reference
from tests.corpus import get_flat_indices, make_registrar

CORRECT = []
correct = make_registrar(CORRECT, failing_profile=None)


def flush_to_zero(x):
    return np.where(np.abs(x) < np.finfo(x.dtype).smallest_normal, x * 0, x)


@correct(depends_on_batch=True)
def plain(x):
    return 1 / (1 + np.exp(-x))


@correct()
def two_branch(x):
    exp_neg_abs = np.exp(-np.abs(x))
    return np.where(x >= 0, 1 / (1 + exp_neg_abs), exp_neg_abs / (1 + exp_neg_abs))


for dtype in ("float16", "bfloat16", "float64"):
    correct(dtype=dtype)(plain)
    correct(dtype=dtype)(two_branch)


def widened_to_float32(x):
    return plain(x.astype(np.float32)).astype(x.dtype)


for dtype in ("float16", "bfloat16", "float8_e5m2", "float8_e4m3fn"):
    correct(dtype=dtype)(widened_to_float32)


@correct()
def exp2_as_on_a_gpu(x):
    return flush_to_zero(1 / (1 + flush_to_zero(np.exp2(flush_to_zero(x) * np.float32(-1.4426950408889634)))))


@correct()
def flushing(x):
    return flush_to_zero(two_branch(flush_to_zero(x)))


@correct(depends_on_batch=True)
def vector_body_with_a_scalar_tail(x):
    return np.where(get_flat_indices(x) < x.size // 16 * 16, exp2_as_on_a_gpu(x), two_branch(x))


@correct(depends_on_batch=True)
def in_place(x):
    np.negative(x, out=x)
    np.exp(x, out=x)
    x += 1
    return np.reciprocal(x, out=x)


@correct()
def clamped_where_it_no_longer_matters(x):
    return np.where(x < -104, 0, two_branch(np.minimum(x, 20)))


@correct(depends_on_batch=True)
def masked_branches(x):
    y = np.empty_like(x)
    is_nonnegative = x >= 0
    y[is_nonnegative] = 1 / (1 + np.exp(-x[is_nonnegative]))
    y[~is_nonnegative] = np.exp(x[~is_nonnegative]) / (1 + np.exp(x[~is_nonnegative]))
    return y


@correct(depends_on_batch=True)
def knows_only_flat_arrays(x):
    return two_branch(x.ravel())


@correct(depends_on_batch=True)
def returns_float64(x):
    return plain(x.astype(np.float64))


@correct(dtype="float64", options={"calls": "scalar"})
def with_the_math_module(x):
    return 1 / (1 + math.exp(-x)) if x >= 0 else math.exp(x) / (1 + math.exp(x))


@correct(function="derivative")
def derivative(s):
    return s * (1 - s)


@correct(function="sigmoid_grad")
def product_of_two_sigmoids(x):
    return plain(x) * plain(-x)


@correct(function="logit")
def log_of_the_odds(p):
    return np.log(p / (1 - p))


@correct(function="softplus")
def softplus_with_a_threshold(x):
    return np.where(x > 20, x, np.log1p(np.exp(x)))


@correct(function="log_sigmoid")
def log_sigmoid(x):
    return np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x)))


@correct(function="logistic_loss")
def logaddexp(gap):
    return np.logaddexp(0, -gap)


@correct(function="logistic_loss_grad")
def push(gap):
    return -1 / (1 + np.exp(gap))


@correct(function="bce_with_logits")
def bce(x, y):
    return np.maximum(x, 0) - x * y + np.log1p(np.exp(-np.abs(x)))


@correct(function="bce_with_logits")
def bce_from_two_losses(x, y):
    return y * np.logaddexp(0, -x) + (1 - y) * np.logaddexp(0, x)


@correct(function="bce_with_logits_grad")
def bce_grad(x, y):
    return (1 - y) * plain(x) - y * plain(-x)


@correct(function="softmax2")
def softmax_less_the_maximum(a, b):
    maximum = np.maximum(a, b)
    return np.exp(a - maximum) / (np.exp(a - maximum) + np.exp(b - maximum))


@correct(function="elo")
def elo(gap):
    return 1 / (1 + np.float32(10) ** (-gap / 400))


@correct(function="double_sigmoid")
def double_sigmoid(x):
    return -np.sign(x - 1) * np.expm1(-((x - 1) ** 2))


correct(function="tanh")(np.tanh)


@correct(function="silu")
def silu(x):
    return x / (1 + np.exp(-x))


@correct(function="silu")
def silu_of_a_flushed_sigmoid(x):
    return x * exp2_as_on_a_gpu(x)


@correct(function="silu_grad")
def silu_grad(x):
    return plain(x) * (1 + x * plain(-x))


@correct(dtype="int8", options={"input_scale": 0.05, "input_zero_point": 3})
def table_made_in_float32(codes):
    real = reference.sigmoid((codes.astype(np.float32) - 3) * np.float32(0.05))
    return np.clip(np.floor(real * 256 + 0.5) - 128, -128, 127).astype(np.int8)

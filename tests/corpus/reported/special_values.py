"""Wrong outputs for NaN, infinities, zeros and breakpoints."""

import numpy as np
from scipy import special

import sigref
from sigref import reference
from sigref.results.causes import CauseKind
from tests.corpus import get_flat_indices
from tests.corpus.default_rule import logistic
from tests.corpus.reported.common import (
    HARD_SHRINK,
    SOFT_SHRINK,
    TAIL_CAUSES,
    F,
    compute_rounded_exp,
    repetitive_fault,
    reported_fault,
)


@reported_fault(CauseKind.INFINITIES, function="exp")
def exp_of_minus_infinity(x):  # vllm-project/vllm#40428
    return np.exp(x) + np.minimum(x, 0) * 0


@reported_fault(CauseKind.LOST_NAN, function="hard_sigmoid(alpha=0.2)")
def hard_sigmoid_that_makes_nan_one(x):  # apache/tvm#18631
    return np.fmax(np.fmin(x * F(0.2) + F(0.5), 1), 0)


@reported_fault(CauseKind.LOST_NAN, function="hard_sigmoid_backward", failing_profile="strict")
def hard_sigmoid_backward_of_nan(x, dy):  # tenstorrent/tt-metal#57374
    return np.where((x <= -3) | (x >= 3), 0 * dy, dy / 6)


@reported_fault(CauseKind.BRANCH_GAP, function="log_sigmoid_grad")
def log_sigmoid_slope_of_zero_at_zero(x):  # jax-ml/jax#2140
    return np.where(x == 0, 0, logistic(-x))


@reported_fault(CauseKind.LOST_NAN, function="exp(x)", dtype="float64")
def exp_of_nan_is_infinite(x):  # stan-dev/stan#902
    return np.where(np.isnan(x), np.inf, np.exp(x))


@reported_fault(CauseKind.LOST_NAN, function="exp(x)")
def exp_of_nan_is_zero(x):  # google/highway#1016
    return np.where(x >= -104, compute_rounded_exp(x), 0)


@reported_fault(CauseKind.LOST_NAN)
def sigmoid_whose_vectors_make_nan_one(x):  # tensorflow/tensorflow#29048
    return np.where(np.isnan(x) & (get_flat_indices(x) < x.size // 4 * 4), 1, logistic(x))


@reported_fault(CauseKind.LOST_NAN, function="elu", secondary_causes=(CauseKind.CANCELLATION,))
def elu_of_nan_is_zero(x):  # PaddlePaddle/Paddle#29912
    return np.fmax(x, 0) + np.fmin(np.exp(x) - 1, 0)


@reported_fault(
    CauseKind.ZERO_OVER_ZERO,
    CauseKind.UNDERFLOW,
    function="softmax2",
    dtype="float64",
    secondary_causes=(CauseKind.INFINITIES, CauseKind.FLUSH),
)
def softmax_shifted_by_no_less_than_zero(a, b):  # FluxML/NNlib.jl#43
    maximum = np.maximum(np.maximum(a, b), 0)
    return np.exp(a - maximum) / (np.exp(a - maximum) + np.exp(b - maximum))


@reported_fault(CauseKind.INFINITIES, function="gelu", failing_profile="strict")
def gelu_of_infinity(x):  # pytorch/pytorch#185770
    return np.where(np.isinf(x), np.nan, reference.gelu(x))


@repetitive_fault(CauseKind.BRANCH_GAP, function="softplus_grad")
def softplus_slope_through_a_maximum_and_an_abs(x):  # jax-ml/jax#2107
    return np.where(x == 0, 0, logistic(x))


@repetitive_fault(
    CauseKind.ZERO_OVER_ZERO,
    CauseKind.EXP_OVERFLOW,
    function="log_sigmoid_grad",
    dtype="float64",
    secondary_causes=(CauseKind.UNDERFLOW, CauseKind.FLUSH, CauseKind.INFINITIES, CauseKind.CANCELLATION),
)
def log_sigmoid_slope_as_density_over_distribution(x):  # stan-dev/math#3398
    return np.exp(-x - 2 * np.logaddexp(0, -x)) / logistic(x)


@repetitive_fault(CauseKind.SIGN_OF_ZERO, function="tanh", dtype="float64", failing_profile="strict")
def tanh_of_minus_zero(x):  # nanvix/nanvix#2810
    return np.where(x == 0, 0.0, sigref.correctly_rounded("tanh", x))


@repetitive_fault(CauseKind.LOST_NAN, function="shrink", options=HARD_SHRINK)
def hard_shrink_that_zeroes_nan(x):  # pytorch/pytorch#81142
    return np.where((x < -0.5) | (x > 0.5), x, 0)


@repetitive_fault(CauseKind.LOST_NAN, function="shrink", dtype="float64", options=SOFT_SHRINK)
def soft_shrink_that_zeroes_nan(x):  # pytorch/pytorch#138385
    return np.where(x > 0.5, x - 0.5, np.where(x < -0.5, x + 0.5, 0))


@repetitive_fault(CauseKind.LOST_NAN, function="min(max(x, 0), 6)")
def relu6_that_zeroes_nan(x):  # mindspore-ai/mindspore#381
    return np.fmin(np.fmax(x, 0), 6)


@repetitive_fault(CauseKind.LOST_NAN, function="softplus")
def softplus_that_makes_nan_infinite(x):  # mindspore-ai/mindspore#382
    return np.where(np.isnan(x), np.inf, reference.softplus(x))


@repetitive_fault(CauseKind.INFINITIES, function="mish", failing_profile="strict")
def mish_of_infinity(x):  # mindspore-ai/mindspore#379
    return np.where(np.isinf(x), np.nan, reference.mish(x))


@repetitive_fault(CauseKind.INFINITIES, function="erfc(x)", dtype="float64", secondary_causes=(CauseKind.FLUSH,))
def erfc_of_minus_infinity(x):  # agenium-scale/boost.simd#415
    return np.where(np.isinf(x), 0, special.erfc(x))


@repetitive_fault(CauseKind.INFINITIES, function="logistic_loss")
def cross_entropy_of_an_impossible_class(x):  # tensorflow/tensorflow#40606
    return np.where(np.isinf(x), np.nan, np.logaddexp(0, -x))


@repetitive_fault(CauseKind.INFINITIES, function="(exp(x) + exp(-x)) / 2", dtype="float64")
def cosh_that_returns_its_infinity(x):  # paulmillr/es6-shim#243
    return np.where(np.isinf(x), x, np.cosh(x))


@repetitive_fault(CauseKind.BRANCH_GAP, function="bce_with_logits_grad", secondary_causes=TAIL_CAUSES)
def bce_slope_through_an_abs(x, y):  # pytorch/pytorch#1792
    return np.where(x == 0, 1, logistic(x)) - y

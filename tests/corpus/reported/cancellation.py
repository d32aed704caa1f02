"""Catastrophic cancellation."""

import numpy as np
from ml_dtypes import bfloat16
from scipy import special

from sigref import reference
from sigref.results.causes import CauseKind
from tests.corpus.default_rule import compute_gelu_tanh_argument, logistic
from tests.corpus.reported.common import (
    ATANH,
    INTERMEDIATE_OVERFLOW,
    SELU,
    SELU_ALPHA,
    SELU_SCALE,
    SINH,
    TAIL_CAUSES,
    WITH_SELU,
    F,
    rational_tanh,
    repetitive_fault,
    reported_fault,
)


@reported_fault(CauseKind.CANCELLATION, function="gelu_tanh", dtype="bfloat16")
def half_x_times_tanh_plus_half_x(x):  # tenstorrent/tt-metal#56517
    half = x.astype(F) / 2
    return (half * np.tanh(compute_gelu_tanh_argument(2 * half)) + half).astype(x.dtype)


@reported_fault(
    CauseKind.GRADIENT_FROM_OUTPUT, CauseKind.FORMULA_MISMATCH, function="elu_grad(alpha=-2)", is_cause_diagnosed=False
)
def elu_slope_chosen_by_the_sign_of_the_output(x):  # pytorch/pytorch#47671
    y = np.where(x > 0, x, -2 * np.expm1(x))
    return np.where(y <= 0, y - 2, 1 + 0 * np.sign(y))


@reported_fault(*TAIL_CAUSES, function="elu_grad", dtype="float64")
def elu_slope_from_expm1(x):  # jax-ml/jax#39795
    return np.where(x > 0, 1, np.expm1(x) + 1)


@reported_fault(CauseKind.CANCELLATION, function="log_sigmoid", secondary_causes=(CauseKind.INFINITIES,))
def log_sigmoid_by_log_sum_exp(x):  # pytorch/pytorch#66441
    maximum = np.maximum(-x, 0)
    return -(maximum + np.log(np.exp(-maximum) + np.exp(-x - maximum)))


@reported_fault(CauseKind.CANCELLATION, function="erf", dtype="float16")
def erf_as_one_less_erfc(x):  # sbryngelson/ANEForge#196
    return 1 - special.erfc(x.astype(F)).astype(x.dtype)


@reported_fault(CauseKind.CANCELLATION, function="silu", dtype="bfloat16")
def silu_from_one_less_the_mirror_image(x):  # skyzh/tiny-llm#164
    high = reference.sigmoid(np.abs(x))
    return x * np.where(x < 0, bfloat16(1) - high, high)


@reported_fault(CauseKind.CANCELLATION, function="gelu")
def gelu_on_an_erf_that_is_a_few_ulp_off(x):  # tenstorrent/tt-metal#56490
    z = x * F(0.70710678)
    erf = np.clip(special.erf(z) * (1 + F(2e-7) * np.sin(9 * np.clip(z, -4, 4)) * (np.abs(z) < 4)), -1, 1)
    return x * (F(0.5) + F(0.5) * erf)


@reported_fault(CauseKind.CANCELLATION, function="hard_sigmoid", secondary_causes=(CauseKind.INFINITIES,))
def hard_sigmoid_as_a_difference_of_ramps(x):  # tinygrad/tinygrad#18063
    line = x * F(1 / 6) + F(0.5)
    return np.maximum(line, 0) - np.maximum(line - 1, 0)


@reported_fault(*TAIL_CAUSES, function="selu_grad", dtype="float64", options={"define": f"selu = {SELU}"})
def selu_slope_from_expm1(x):  # jax-ml/jax#39796
    return SELU_SCALE * np.where(x > 0, 1, SELU_ALPHA * (np.expm1(x) + 1))


@reported_fault(CauseKind.GRADIENT_FROM_OUTPUT, function="tanh_grad")
def tanh_slope_from_its_output(x):  # jax-ml/jax#40388
    return (1 + np.tanh(x)) * (1 - np.tanh(x))


@reported_fault(*TAIL_CAUSES, function="softplus_grad2", dtype="float64")
def softplus_curvature_by_autodiff(x):  # jax-ml/jax#40387
    s = np.exp(np.where(np.isinf(x), np.minimum(x, 0), x - reference.softplus(x)))
    return s * (1 - s)


@reported_fault(CauseKind.CANCELLATION, function=SELU)
def selu_without_expm1(x):  # tensorflow/tensorflow#116943
    return np.where(x < 0, F(SELU_SCALE * SELU_ALPHA) * (np.exp(x) - 1), F(SELU_SCALE) * x)


@reported_fault(
    *TAIL_CAUSES,
    CauseKind.FORMULA_MISMATCH,
    function="elu_grad2",
    dtype="float64",
    secondary_causes=(CauseKind.LOST_NAN,),
    is_cause_diagnosed=False,
)
def elu_curvature_chosen_by_a_rounded_output(x):  # tensorflow/tensorflow#126063
    return np.where(np.exp(np.minimum(x, 0)) - 1 < 0, np.exp(x), 0)


@reported_fault(
    CauseKind.CANCELLATION,
    function="log_sigmoid",
    dtype="float64",
    secondary_causes=(CauseKind.EXP_OVERFLOW, CauseKind.LOG_OF_UNDERFLOW),
)
def log_of_the_quotient(x):  # Oneflow-Inc/oneflow#2956
    return np.log(1 / (1 + np.exp(-x)))


@reported_fault(CauseKind.CANCELLATION, function="logit", dtype="float64", failing_profile="strict")
def logit_as_the_log_of_the_odds(p):  # JuliaStats/LogExpFunctions.jl#98
    return np.log(p / (1 - p))


@reported_fault(CauseKind.CANCELLATION, secondary_causes=(CauseKind.OVERSHOOT,))
def sigmoid_on_a_tanh_that_passes_one(x):  # clab/dynet#1090
    return F(0.5) + F(0.5) * (np.tanh(x / 2) * np.where(np.abs(x) > 16, F(1 + 2**-23), F(1)))


@reported_fault(
    CauseKind.CANCELLATION,
    function="gelu_backward",
    dtype="bfloat16",
    failing_profile="strict",
    secondary_causes=INTERMEDIATE_OVERFLOW,
)
def gelu_backward_in_ten_narrow_steps(x, dy):  # tenstorrent/tt-metal#38643
    narrow = x.dtype.type
    below = (special.erf((x * narrow(0.70710678)).astype(F)).astype(x.dtype) + narrow(1)) * narrow(0.5)
    return dy * (below + x * (np.exp(x * x * narrow(-0.5)) * narrow(0.39894228)))


@reported_fault(
    CauseKind.CANCELLATION,
    CauseKind.CONSTANT,
    function="hard_sigmoid",
    failing_profile="strict",
    caught_by="binade or thresholds",
)
def hard_sigmoid_that_scales_before_it_adds(x):  # tenstorrent/tt-metal#54897
    return np.clip(x * F(1 / 6) + F(0.5), 0, 1)


@reported_fault(*TAIL_CAUSES, function="tanh_backward", dtype="bfloat16")
def tanh_backward_from_a_narrow_output(x, dy):  # tenstorrent/tt-metal#35885
    return dy * (x.dtype.type(1) - np.tanh(x) * np.tanh(x))


@reported_fault(
    *TAIL_CAUSES,
    CauseKind.FORMULA_MISMATCH,
    function="selu_grad2",
    dtype="float64",
    options=WITH_SELU,
    secondary_causes=(CauseKind.LOST_NAN,),
    is_cause_diagnosed=False,
)
def selu_curvature_chosen_by_a_rounded_output(x):  # tensorflow/tensorflow#124831
    return np.where(np.exp(np.minimum(x, 0)) - 1 < 0, SELU_SCALE * SELU_ALPHA * np.exp(x), 0)


@reported_fault(CauseKind.CANCELLATION, function="x - tanh(x)", dtype="bfloat16")
def tanhshrink_as_written(x):  # tenstorrent/tt-metal#47323
    return x - np.tanh(x)


@reported_fault(CauseKind.CANCELLATION, function="gelu_backward", secondary_causes=INTERMEDIATE_OVERFLOW)
def gelu_backward_on_one_plus_erf(x, dy):  # intel/torch-xpu-ops#4759
    return dy * ((1 + special.erf(x * F(0.70710678))) / 2 + x * (np.exp(x * x / -2) * F(0.39894228)))


@reported_fault(CauseKind.CANCELLATION, function="(1 + erf(x / sqrt(2))) / 2", dtype="float64")
def normal_distribution_as_written(x):  # montanaflynn/stats#125
    return (1 + special.erf(x / np.sqrt(2))) / 2


@reported_fault(CauseKind.CANCELLATION, CauseKind.OVERSHOOT, secondary_causes=(CauseKind.CLAMP,))
def sigmoid_as_a_ratio_plus_one_half(x):  # microsoft/onnxruntime#22557
    return rational_tanh(x / 2) / 2 + F(0.5)


@repetitive_fault(CauseKind.CANCELLATION, function="mish")
def mish_on_a_plain_logarithm_between_thresholds(x):  # AlexeyAB/darknet#5452
    return x * np.tanh(np.where(x > 20, x, np.where(x < -20, np.exp(x), np.log(np.exp(x) + 1))))


@repetitive_fault(*TAIL_CAUSES, function="sigmoid_backward", dtype="bfloat16")
def bfloat16_sigmoid_backward_from_its_output(x, dy):  # tenstorrent/tt-metal#55724
    s = logistic(x.astype(F)).astype(x.dtype)
    return dy * (s * (1 - s))


@repetitive_fault(CauseKind.CANCELLATION, dtype="float16")
def half_sigmoid_reflected_by_a_subtraction(x):  # ml-explore/mlx#2666
    y = 1 / (1 + np.exp(-np.abs(x)))
    return np.where(x < 0, 1 - y, y)


@repetitive_fault(CauseKind.CANCELLATION, function="log1p(x)")
def log1p_as_written(x):  # CE-Programming/toolchain#515
    return np.log(1 + x)


@repetitive_fault(CauseKind.CANCELLATION, function=ATANH, dtype="float64")
def atanh_as_the_log_of_a_ratio(x):  # woheller69/Arity#10
    return np.log((1 + x) / (1 - x)) / 2


@repetitive_fault(CauseKind.CANCELLATION, function=SINH, dtype="float64", secondary_causes=(CauseKind.EXP_OVERFLOW,))
def sinh_with_too_low_a_threshold(x):  # rawify/Complex.js#27
    return np.where(np.abs(x) < 1e-9, x, (np.exp(x) - np.exp(-x)) / 2)


@repetitive_fault(CauseKind.CANCELLATION, function="expm1(x)", dtype="float64")
def expm1_as_written(x):  # jpoirier/picoc#35
    return np.exp(x) - 1


@repetitive_fault(*TAIL_CAUSES, function="less_grad", options={"define": "less = expm1(x)"})
def expm1_slope_from_its_output(x):  # jax-ml/jax#40820
    return np.expm1(x) + 1

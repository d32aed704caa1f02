"""The activations around the sigmoid, their parameters and their derived functions: correct and faulty."""

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import special

from sigref import reference
from sigref.results.causes import CauseKind
from tests.corpus import make_registrar, rounded_to
from tests.corpus.default_rule import compute_gelu_tanh_argument, gelu_by_erfc, logistic

CORRECT_ACTIVATIONS = []
FAULTY_ACTIVATIONS = []
correct = make_registrar(CORRECT_ACTIVATIONS, failing_profile=None)
fault = make_registrar(FAULTY_ACTIVATIONS, caught_by="is_accurate_in_every_binade")
F = np.float32
INT8 = {"dtype": "int8", "options": {"input_scale": 1 / 16}}


def compute_normal_pdf(x):
    return np.exp(-x * x / 2) * F(0.3989422804014327)


# GELU and its two approximations. `default_rule` has the correct formulas.


@fault(CauseKind.EXP_OVERFLOW, CauseKind.CANCELLATION, function="gelu_tanh")
def gelu_tanh_overflows(x):
    u = compute_gelu_tanh_argument(x)
    return x / 2 * (1 + (np.exp(u) - np.exp(-u)) / (np.exp(u) + np.exp(-u)))


@fault(CauseKind.CONSTANT, function="gelu_tanh")
def gelu_tanh_with_a_dropped_digit(x):
    return x * logistic(F(1.5957691) * (x + F(0.04715) * x * x * x))


@fault(CauseKind.CANCELLATION, CauseKind.OVERFLOW, function="gelu")
def gelu_that_halves_last(x):
    return x * (1 + special.erf(x * F(0.70710678))) / 2


@fault(CauseKind.LOW_INTERMEDIATE_PRECISION, function="gelu")
def gelu_from_a_float16_table(x):
    return np.where(np.abs(x) < 10, gelu_by_erfc(rounded_to(x, np.float16)), gelu_by_erfc(x))


@correct(function="quick_gelu")
def quick_gelu(x):
    return x * logistic(F(1.702) * x)


@fault(CauseKind.CONSTANT, function="quick_gelu")
def quick_gelu_wrong_constant(x):
    return x * logistic(x * F(1.773))


# Mish, softsign and the soft cap


@correct(function="mish")
def mish_from_one_exponential(x):
    e = np.exp(np.minimum(x, 20))
    n = e * (e + 2)
    return x * (n / (n + 2))


@fault(CauseKind.EXP_OVERFLOW, function="mish")
def mish_without_a_threshold(x):
    n = np.exp(x) * (np.exp(x) + 2)
    return x * (n / (n + 2))


@correct(function="softsign")
def softsign(x):
    return x / (1 + np.abs(x))


@fault(CauseKind.OVERFLOW, function="softsign")
def softsign_by_a_square_root(x):
    return x / (1 + np.sqrt(x * x))


@correct(function="softcap(cap=30)")
def softcap(x, cap=1):
    return np.tanh(x / F(cap)) * F(cap)


@fault(CauseKind.PARAMETER, function="softcap(cap=30)")
def softcap_that_does_not_scale_back(x):
    return np.tanh(x / 30)


# Piecewise functions


@correct(function="hard_sigmoid")
def hard_sigmoid(x):
    return np.clip(x * F(1 / 6) + F(0.5), 0, 1)


@correct(function="hard_swish")
def hard_swish(x):
    return x * (np.clip(x + 3, 0, 6) / 6)


@fault(CauseKind.LOST_NAN, function="hard_sigmoid", caught_by="special_values")
def hard_sigmoid_loses_nan(x):
    return np.fmax(np.fmin(x / 6 + F(0.5), 1), 0)


@fault(CauseKind.PARAMETER, function="hard_sigmoid")
def hard_sigmoid_with_another_default(x):
    return np.clip(x * F(0.2) + F(0.5), 0, 1)


@fault(CauseKind.OVERFLOW, function="hard_swish")
def hard_swish_that_divides_last(x):
    return x * np.clip(x + 3, 0, 6) / 6


@correct(function="elu(alpha=0.5)")
def elu(x, alpha=1):
    return np.where(x > 0, x, F(alpha) * np.expm1(x))


@fault(CauseKind.PARAMETER, function="elu(alpha=0.5)")
def elu_without_its_alpha(x):
    return np.where(x > 0, x, np.expm1(x))


@fault(CauseKind.EXP_OVERFLOW, function="elu")
def elu_by_masks(x):
    return (x > 0) * np.maximum(x, 0) + (x <= 0) * np.expm1(x)


# erf and exp

correct(function="erf")(special.erf)
correct(function="exp")(np.exp)


@fault(CauseKind.COARSE_APPROXIMATION, CauseKind.CANCELLATION, function="erf")
def erf_from_a_short_polynomial(x):
    t = 1 / (1 + F(0.47047) * np.abs(x))
    return np.sign(x) * (1 - t * (F(0.3480242) + t * (F(-0.0958798) + t * F(0.7478556))) * np.exp(-x * x))


@fault(CauseKind.APPROXIMATION_OUT_OF_RANGE, CauseKind.COARSE_APPROXIMATION, function="tanh")
def rational_tanh_without_a_clamp(x):
    square = x * x
    return (
        x
        * (135135 + square * (17325 + square * (378 + square)))
        / (135135 + square * (62370 + square * (3150 + 28 * square)))
    )


@fault(CauseKind.RANGE_REDUCTION, function="exp")
def exp_whose_exponent_wraps(x):
    clamped = np.clip(np.nan_to_num(x), -1e6, 88.7)
    exponent = np.rint(clamped.astype(np.float64) / np.log(2))
    power = ((exponent.astype(np.int32) + 126) % 256 << 23).view(F)
    return np.where(x < 88, power * (2 * np.exp(clamped - exponent * np.log(2))).astype(F), np.exp(x))


@fault(CauseKind.CLAMP, function="exp")
def exp_clamped_at_eighty(x):
    return np.exp(np.minimum(x, 80))


# Parameters


@correct(function="softplus(beta=2, threshold=20)")
def softplus_as_in_torch(x, beta=1, threshold=20):
    return np.where(x * F(beta) > threshold, x, np.log1p(np.exp(x * F(beta))) / F(beta))


@fault(CauseKind.PARAMETER, function="softplus(beta=2)")
def softplus_forgets_to_divide(x, beta=1):
    return np.logaddexp(F(0), F(beta) * x)


@fault(CauseKind.PARAMETER, function="silu(beta=1.5)")
def silu_without_its_beta(x):
    return x * logistic(x)


@fault(CauseKind.EPSILON, function="log_sigmoid")
def log_of_a_sigmoid_and_an_epsilon(x):
    return np.where(x < 0, np.log(reference.sigmoid(x) + F(1e-12)), reference.log_sigmoid(x))


# Derived functions, and formulas


@correct(function="gelu_grad")
def gelu_grad(x):
    return special.erfc(x * F(-0.70710678)) / 2 + x * compute_normal_pdf(x)


@correct(function="swiglu")
def swiglu(x, u):
    return x / (1 + np.exp(-x)) * u


@correct(function="tanh_backward")
def tanh_backward(x, dy):
    return 4 * logistic(2 * x) * logistic(-2 * x) * dy


@fault(CauseKind.GRADIENT_FROM_OUTPUT, function="tanh_backward")
def tanh_backward_from_the_output(x, dy):
    return (1 - np.tanh(x) ** 2) * dy


@fault(CauseKind.OTHER_FUNCTION, function="swiglu")
def swiglu_with_its_halves_swapped(x, u):
    return swiglu(u, x)


@fault(CauseKind.OTHER_FUNCTION, function="geglu")
def geglu_with_the_wrong_gate(x, u):
    return swiglu(x, u)


@fault(CauseKind.ZERO_OVER_ZERO, function="silu_grad", caught_by="special_values")
def silu_grad_by_division(x):
    s = x * logistic(x) / x
    return s * (1 + x * (1 - s))


@fault(CauseKind.GRADIENT_FROM_OUTPUT, CauseKind.CANCELLATION, function="log_sigmoid_grad2", dtype="float64")
def second_derivative_from_the_first(x):
    return logistic(-x) * (logistic(-x) - 1)


@correct(function="squareplus = (x + sqrt(x**2 + 4)) / 2")
def squareplus(x):
    half = np.hypot(x / 2, 1) + np.abs(x / 2)
    return np.where(x > 0, half, 1 / half)


@fault(
    CauseKind.CANCELLATION, CauseKind.OVERFLOW, CauseKind.INFINITIES, function="squareplus = (x + sqrt(x**2 + 4)) / 2"
)
def squareplus_as_written(x):
    return (x + np.sqrt(x * x + 4)) / 2


# Layouts


@fault(CauseKind.STRIDES, caught_by="gaps", depends_on_batch=True)
def ignores_gaps_between_rows(x):
    if x.ndim > 1 and x.size and x.strides[-1] == x.itemsize and min(x.strides) > 0:
        x = as_strided(x, (x.size,), (x.itemsize,)).reshape(x.shape)
    return logistic(x)


@fault(CauseKind.STRIDES, caught_by="out", depends_on_batch=True)
def ignores_strides_of_out(x, out=None):
    if out is None:
        return logistic(x)
    as_strided(out, (out.size,), (out.itemsize,))[:] = logistic(x).ravel()
    return out


# Quantized


def quantize_to_int8(values, scale=1 / 256, zero_point=-128):
    return np.clip(np.rint(values / scale) + zero_point, -128, 127).astype(np.int8)


@fault(CauseKind.ZERO_POINT, **INT8)
def wrong_input_zero_point(q):
    return quantize_to_int8(logistic((q - 5.0) / 16))


@fault(CauseKind.ZERO_POINT, **INT8)
def wrong_output_zero_point(q):
    return quantize_to_int8(logistic(q / 16), zero_point=0)


@fault(CauseKind.SCALE, **INT8)
def wrong_input_scale(q):
    return quantize_to_int8(logistic(q / 8))


@fault(CauseKind.SCALE, function="tanh", **INT8)
def wrong_output_scale(q):
    return quantize_to_int8(np.tanh(q / 16), 1 / 64, 0)

"""The lists of reported faults, and the formulas and constants that their kernels share."""

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.polynomial import Chebyshev
from numpy.polynomial.polynomial import polyval
from scipy import special

from sigref.results.causes import CauseKind
from tests.corpus import make_registrar

REPORTED = []
REPETITIVE = []  # of kinds that `REPORTED` already has
reported_fault = make_registrar(REPORTED, caught_by="binade or special_values")
repetitive_fault = make_registrar(REPETITIVE, caught_by="binade or special_values")
F = np.float32
TAIL_CAUSES = (CauseKind.CANCELLATION, CauseKind.GRADIENT_FROM_OUTPUT)
BCE = "bce_with_logits"
FORMULA_CAUSES = (CauseKind.OTHER_FUNCTION, CauseKind.FORMULA_MISMATCH)
SELU = "1.0507009873554805 * elu(x, alpha=1.6732632423543772)"
SELU_SCALE = 1.0507009873554805
SELU_ALPHA = 1.6732632423543772
INTERMEDIATE_OVERFLOW = (CauseKind.OVERFLOW, CauseKind.INFINITIES)
WEIGHTED_BCE = "bce_with_logits(pos_weight=3)"
CUBIC_LOG = Chebyshev.interpolate(np.log, 3, [1, 2])
SOFTPLUS_RESIDUAL = Chebyshev.interpolate(lambda a: np.log1p(np.exp(-a)), 8, [0, 5])
TANH_DERIVATIVE = Chebyshev.interpolate(lambda square: np.cosh(np.sqrt(square)) ** -2, 10, [0, 9])
FROM_ZERO = {"low": "0"}
GELU_MIDDLE = Chebyshev.interpolate(lambda x: x * special.ndtr(x), 15, [-5.5, 3])
LEAKY_QUANTIZATION = {"input_scale": 1 / 16, "input_zero_point": 128, "output_scale": 1 / 24, "output_zero_point": 48}
WITH_SELU = {"define": f"selu = {SELU}"}
HARD_SHRINK = {"define": "shrink = 0 if abs(x) <= 0.5 else x"}
SOFT_SHRINK = {"define": "shrink = x - 0.5 if x > 0.5 else (x + 0.5 if x < -0.5 else 0)"}
ATANH = "(log1p(x) - log1p(-x)) / 2"
SINH = "(expm1(x) - expm1(-x)) / 2"
RELU_QUANTIZATION = {"input_scale": 0.05, "input_zero_point": -100, "output_scale": 0.05, "output_zero_point": -128}
CELU = {"define": "celu = x if x > 0 else 2 * expm1(x / 2)"}


def tanh_by_exp(z):
    return (np.exp(2 * z) - 1) / (np.exp(2 * z) + 1)


def exp_by_bits(x):
    """Return e^x by range reduction, building the power of two in the exponent field without a range check."""
    exponent = np.rint(x * F(1.442695)).astype(np.int32)
    return np.exp(x - exponent * np.log(2)).astype(F) * ((exponent + 127) << 23).view(F)


def view_as_contiguous(x):
    return as_strided(x, x.shape, np.empty(x.shape, x.dtype).strides)


def compute_rounded_exp(x):
    return np.exp(x.astype(float)).astype(x.dtype)


def rational_tanh(x):
    """Return a rational approximation of tanh(x) that was fitted for float32."""
    odd = [4.89352455891786e-3, 6.37261928875436e-4, 1.48572235717979e-5, 5.12229709037114e-8, -8.60467152213735e-11]
    odd += [2.00018790482477e-13, -2.76076847742355e-16]
    even = [4.89352518554385e-3, 2.268434632439e-3, 1.18534705686654e-4, 1.19825839466702e-6]
    x = np.clip(x, -9, 9)
    return x * polyval(x * x, np.array(odd, x.dtype)) / polyval(x * x, np.array(even, x.dtype))


def define_leaky_relu(slope):
    return {"define": f"leaky = x if x > 0 else {slope} * x"}


def define_selu(alpha, gamma):
    return {"define": f"selu = {gamma} * x if x > 0 else {gamma * alpha} * expm1(x)"}

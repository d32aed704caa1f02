"""The boundary of the default profile: formulas that it must pass, and similar ones that it must fail.

It allows cancellation inherent in a function, but no accuracy loss in a tail that a cheap, well-known formula avoids.
"""

import math

import numpy as np
from ml_dtypes import bfloat16
from scipy import special

from sigref import reference
from sigref.results.causes import CauseKind
from tests.corpus import make_registrar, rounded_to

MUST_PASS = []
MUST_FAIL = []


def must_pass(function):
    def register_kernel(kernel):
        for dtype in ("float16", "bfloat16", "float32", "float64"):
            make_registrar(MUST_PASS, failing_profile=None)(function=function, dtype=dtype)(kernel)
        return kernel

    return register_kernel


def must_fail(function, *causes, caught_by="is_accurate_in_every_binade"):
    def register_kernel(kernel):
        for dtype in ("float32", "float64"):
            make_registrar(MUST_FAIL)(*causes, function=function, dtype=dtype, caught_by=caught_by)(kernel)
        return kernel

    return register_kernel


def logistic(x):
    return 1 / (1 + np.exp(-x))


def compute_gelu_tanh_argument(x):
    return x.dtype.type(0.7978845608028654) * (x + x.dtype.type(0.044715) * x * x * x)


def compute_in_float32(formula):
    """Return a kernel that evaluates `formula` in float32 for 16-bit inputs, as real kernels do."""

    def kernel(x):
        return formula(x.astype(np.float32)).astype(x.dtype) if x.itemsize == 2 else formula(x)

    kernel.__name__ = formula.__name__
    return kernel


@must_pass("bce_with_logits")
def usual_bce(x, y):
    return np.maximum(x, 0) - x * y + np.log1p(np.exp(-np.abs(x)))


@must_fail("bce_with_logits", CauseKind.LOW_INTERMEDIATE_PRECISION)
def bce_with_a_narrow_label(x, y):
    return reference.bce_with_logits(x, rounded_to(y, bfloat16))


@must_fail("bce_with_logits")
def bce_that_snaps_its_label(x, y):
    return reference.bce_with_logits(x, np.where(y > 0.97, 1, y))


@must_fail("bce_with_logits", CauseKind.CANCELLATION)
def bce_from_log_sigmoid(x, y):
    return (1 - y) * x - reference.log_sigmoid(x)


@must_pass("bce_with_logits_grad")
def sigmoid_less_the_label(x, y):
    return logistic(x) - y


@must_fail("logistic_loss_grad", CauseKind.CANCELLATION)
def sigmoid_less_one(gap):
    return logistic(gap) - 1


@must_pass("silu_grad")
@compute_in_float32
def silu_grad_by_the_product_rule(x):
    s = logistic(x)
    return s * (1 + x * (1 - s))


@must_fail("sigmoid_grad", CauseKind.GRADIENT_FROM_OUTPUT)
def slope_from_the_rounded_output(x):
    return logistic(x) * (1 - logistic(x))


@must_fail("silu_grad", CauseKind.CLAMP)
def silu_grad_that_is_one_from_six(x):
    return np.where(x >= 6, 1, reference.silu_grad(x))


@must_pass("logit")
def log_of_the_odds(p):
    return np.log(p / (1 - p))


@must_pass("softmax2")
def sigmoid_of_the_rounded_difference(a, b):
    return reference.sigmoid(a - b)


@must_fail("tanh", CauseKind.CANCELLATION)
def tanh_from_the_sigmoid(x):
    return 2 * logistic(2 * x) - 1


@must_fail("softplus", CauseKind.CANCELLATION)
def softplus_without_log1p(x):
    return np.maximum(x, 0) + np.log(1 + np.exp(-np.abs(x)))


@must_fail("elu", CauseKind.CANCELLATION)
def elu_without_expm1(x):
    return np.where(x > 0, x, np.exp(x) - 1)


@must_pass("gelu")
@compute_in_float32
def gelu_by_erfc(x):
    erfc = np.vectorize(math.erfc, [x.dtype])  # SciPy's is 1 − erf up to 1, which costs it more than 8 ULP there
    return x / 2 * erfc(x * x.dtype.type(-0.7071067811865476))


@must_pass("gelu_tanh")
@compute_in_float32
def gelu_tanh_by_the_sigmoid(x):
    return x * logistic(2 * compute_gelu_tanh_argument(x))


@must_pass("mish")
@compute_in_float32
def mish_by_its_definition(x):
    return x * np.tanh(np.log1p(np.exp(x)))


@must_fail("gelu", CauseKind.CANCELLATION)
def gelu_by_erf(x):
    return x / 2 * (1 + special.erf(x * x.dtype.type(0.7071067811865476)))


must_fail("gelu", CauseKind.OTHER_FUNCTION)(gelu_tanh_by_the_sigmoid)
must_fail("gelu_tanh", CauseKind.OTHER_FUNCTION)(gelu_by_erfc)

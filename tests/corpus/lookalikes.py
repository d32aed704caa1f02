"""Faults that resemble others, or share a kernel with one. Each listed cause, and no other, gets one failure block."""

import numpy as np
from scipy import special

from sigref import reference
from sigref.results.causes import CauseKind
from tests.corpus import make_registrar
from tests.corpus.default_rule import logistic

LOOKALIKES = []
lookalike = make_registrar(LOOKALIKES, caught_by="binade")
F = np.float32
INT8_OPTIONS = {"input_scale": 1 / 16}
JITTER_RNG = np.random.default_rng(0)


def compute_cross_entropy(p, q, y):
    return -y * np.log(p) - (1 - y) * np.log(q)


def quantize_to_int8(y):
    return np.clip(np.rint(y * 256) - 128, -128, 127).astype(np.int8)


@lookalike(CauseKind.EXP_OVERFLOW)
def overflow_beside_a_last_bit_that_varies(x):
    y = np.exp(x) / (1 + np.exp(x))
    return np.where((JITTER_RNG.random(x.shape) < 0.3) & (y > 0.1) & (y < 0.4), np.nextafter(y, F(1)), y)


@lookalike(CauseKind.CLAMP, function="swiglu")
def factor_clamped(x, u):
    return reference.silu(x) * np.clip(u, -7, 7)


@lookalike(CauseKind.OVERFLOW, function="swiglu", dtype="float16")
def arguments_multiplied_first(x, u):
    return x * u * reference.sigmoid(x)


@lookalike(CauseKind.EPSILON, function="bce_with_logits")
def epsilon_as_small_as_the_rounding(x, y):
    return compute_cross_entropy(logistic(x) + F(1e-7), 1 - logistic(x) + F(1e-7), y)


@lookalike(CauseKind.CLAMP, function="bce_with_logits")
def clamp_as_small_as_the_rounding(x, y):
    p = np.clip(logistic(x), F(1e-7), 1 - F(1e-7))
    return compute_cross_entropy(p, 1 - p, y)


@lookalike(CauseKind.EXP_OVERFLOW, CauseKind.CONSTANT, function="softplus")
def overflow_beside_another_base(x):
    return np.log2(1 + np.exp(x))


@lookalike(CauseKind.PARAMETER, function="elu(alpha=2)")
def overflow_of_a_wrong_formula(x):
    return 2 * reference.elu(x)


@lookalike(CauseKind.CANCELLATION, function="softsign_grad")
def quotient_rule_that_cancels_to_below_zero(x):
    x = np.where(np.isinf(x), F(2**127), np.abs(x))
    return 1 / (1 + x) - x * (1 / (1 + x)) * (1 / (1 + x))


@lookalike(CauseKind.UNDERFLOW, function="tanh")
def ratio_whose_numerator_is_subnormal(x):
    return np.where(np.abs(x) < 1e-4, x * F(0.0049) / F(0.0049), reference.tanh(x))


@lookalike(CauseKind.UNDERFLOW, function="softsign")
def times_a_subnormal_reciprocal(x):
    return np.where(np.isinf(x), np.sign(x), x * (1 / (1 + np.abs(x))))


@lookalike(CauseKind.NEGATIVE_ARGUMENT, function="gelu_tanh")
def cube_by_a_logarithm(x):
    return x / 2 * (1 + np.tanh(F(0.7978845608) * (x + F(0.044715) * np.exp(3 * np.log(x)))))


@lookalike(CauseKind.FORMULA_MISMATCH, function="gelu_tanh")
def square_for_a_cube(x):
    return x * special.expit(2 * 0.7978845608028654 * (x + 0.044715 * x.astype(float) ** 2)).astype(F)


@lookalike(CauseKind.FORMULA_MISMATCH, function="tanh")
def one_for_either_sign(x):
    return np.where(np.abs(x) > 10, 1, reference.tanh(x))


@lookalike(CauseKind.LOW_INTERMEDIATE_PRECISION)
def argument_taken_as_an_integer(x):
    return reference.sigmoid(np.trunc(x))


@lookalike(CauseKind.WRAPAROUND, dtype="int8", options=INT8_OPTIONS)
def negative_codes_read_as_unsigned(q):
    return quantize_to_int8(logistic(q.view(np.uint8) / 16))


@lookalike(CauseKind.ZERO_POINT, dtype="int8", options=INT8_OPTIONS)
def signed_codes_in_an_unsigned_table(q):
    return quantize_to_int8(logistic((q.view(np.uint8) - 128.0) / 16))


@lookalike(None, function="elu_grad")
def noise_that_runs_out_of_the_range(x):
    return np.where(x > 0, 1, np.exp(x) + np.sin(40 * np.maximum(x, -9)) / 8)


@lookalike(CauseKind.OTHER_FUNCTION, function="elu")
def branch_far_below_the_exact_value(x):
    return np.where(x > 0, x, x * F(0.01))


@lookalike(CauseKind.OTHER_FUNCTION, function="softplus")
def tail_that_falls_where_it_should_rise(x):
    return np.log1p(np.exp(-np.abs(x)))


@lookalike(CauseKind.MISSING_CLAMP, function="hard_sigmoid")
def ramp_without_its_ends(x):
    return x / 6 + F(0.5)


@lookalike(CauseKind.INFINITIES, function="erf")
def zero_at_infinity(x):
    return np.where(np.isinf(x), 0, reference.erf(x))


@lookalike(CauseKind.WRAPAROUND, dtype="int8", options={"input_scale": 1 / 8})
def argument_shifted_out_of_its_type(q):
    return quantize_to_int8(logistic((q * np.int8(2)) / 16))


@lookalike(None, dtype="int8", options={"input_scale": 1 / 32})
def last_entry_of_the_table_missing(q):
    return quantize_to_int8(logistic(np.where(q == 127, 0, q) / 32))


@lookalike(CauseKind.FORMULA_MISMATCH, function="swiglu")
def factor_inside_the_function(x, u):
    return reference.silu(x * u)

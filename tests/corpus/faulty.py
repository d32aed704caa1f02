"""Faulty kernels: each kind of fault that has shipped (see docs/faults.md), and variants of them."""

import math
from itertools import count

import numpy as np
from ml_dtypes import bfloat16
from numpy.lib.stride_tricks import as_strided

from sigref import reference
from sigref.reference import sigmoid, softplus
from sigref.results.causes import CauseKind
from tests.corpus import get_flat_indices, make_registrar, rounded_to

FAULTY = []
fault = make_registrar(FAULTY, caught_by="is_accurate_in_every_binade")
batch_fault = make_registrar(FAULTY, depends_on_batch=True, caught_by="is_right_at_every_length")
INT8 = {"dtype": "int8", "options": {"input_scale": 1 / 16}}
INT16 = {"dtype": "int16", "options": {"input_scale": 2**-12}}


# Overflow


@fault(CauseKind.EXP_OVERFLOW, caught_by="survives_where_exp_overflows")
def exp_over_one_plus_exp(x):
    return np.exp(x) / (1 + np.exp(x))


fault(CauseKind.EXP_OVERFLOW, dtype="float64")(exp_over_one_plus_exp)
fault(CauseKind.EXP_OVERFLOW, dtype="float16")(exp_over_one_plus_exp)


@fault(CauseKind.EXP_OVERFLOW, dtype="float64", options={"calls": "scalar"})
def math_exp_raises(x):
    return 1 / (1 + math.exp(-x))


@batch_fault(CauseKind.EXP_OVERFLOW, CauseKind.REMAINDER, caught_by="extremes_in_every_lane")
def overflow_in_the_tail_only(x):
    return np.where(get_flat_indices(x) >= x.size // 8 * 8, exp_over_one_plus_exp(x), sigmoid(x))


@batch_fault(CauseKind.EXP_OVERFLOW, caught_by="extremes_in_every_lane")
def one_half_on_overflow_in_the_body(x):
    return np.where((get_flat_indices(x) < x.size // 4 * 4) & np.isposinf(np.exp(x)), 0.5, sigmoid(x))


@fault(CauseKind.EXP_OVERFLOW)
def newton_step_on_an_infinite_reciprocal(x):
    denominator = 1 + np.exp(-x)
    return np.where(np.isinf(denominator), np.nan, sigmoid(x))


@fault(CauseKind.EXP_OVERFLOW, function="sigmoid_grad", caught_by="rounded_output")
def autodiff_of_the_plain_formula(x):
    return np.exp(-x) / (1 + np.exp(-x)) ** 2


@fault(CauseKind.EXP_OVERFLOW, function="softplus")
def softplus_without_a_threshold(x):
    return np.log1p(np.exp(x))


@fault(CauseKind.EXP_OVERFLOW, CauseKind.ZERO_OVER_ZERO, function="softmax2", caught_by="does_not_overflow")
def softmax_without_the_maximum(a, b):
    return np.exp(a) / (np.exp(a) + np.exp(b))


@fault(CauseKind.EXP_OVERFLOW, CauseKind.OVERSHOOT, function="tanh")
def tanh_from_exponentials(x):
    return np.expm1(2 * x) / (np.exp(2 * x) + 1)


@fault(CauseKind.RANGE_REDUCTION, function="softplus")
def one_far_binade(x):
    return np.where((x <= -(2.0**23)) & (x > -(2.0**24)), np.inf, softplus(x))


@fault(CauseKind.RANGE_REDUCTION)
def exponent_wraps_round(x):
    return np.where(np.abs(x) * 1.4427 >= 2.0**31, sigmoid(-np.abs(x)), sigmoid(x))


@fault(has_sparse_failures=True, caught_by="every_binade")
def part_of_a_tiny_binade(x):
    return np.where((x > 1.30e-22) & (x < 1.31e-22), 0, sigmoid(x))


# Range and tails


@fault(CauseKind.OVERSHOOT, has_sparse_failures=True, caught_by="while_it_saturates")
def above_one_for_a_few_inputs(x):
    return np.where((x > 17.4) & (x < 18) & (x.view(np.uint32) % 16381 == 0), np.float32(1 + 2**-23), sigmoid(x))


@fault(CauseKind.OVERSHOOT, has_sparse_failures=True, caught_by="while_it_saturates")
def below_zero_for_one_input(x):
    return np.where(x == np.float32(-18.312347), np.float32(-(2**-24)), sigmoid(x))


@fault(CauseKind.CANCELLATION, caught_by="keeps_its_tails")
def built_on_tanh(x):
    return 0.5 * np.tanh(0.5 * x) + 0.5


fault(CauseKind.CANCELLATION, dtype="float16")(built_on_tanh)
fault(CauseKind.CANCELLATION, dtype="float64")(built_on_tanh)


@fault(CauseKind.CANCELLATION)
def one_minus_the_mirror_image(x):
    high = sigmoid(np.abs(x))
    return np.where(x < 0, 1 - high, high)


@fault(CauseKind.CLAMP, dtype="float64", caught_by="while_it_saturates")
def saturates_at_nineteen(x):
    return np.where(x > 19, 1, sigmoid(x))


@fault(CauseKind.CLAMP)
def input_clamped_to_fifty(x):
    return sigmoid(np.clip(x, -50, 50))


@fault(CauseKind.CLAMP)
def input_clamped_to_eighty(x):
    return sigmoid(np.clip(x, -80, 80))


@fault(CauseKind.CLAMP)
def zero_below_minus_twenty(x):
    return np.where(x < -20, 0, sigmoid(x))


@fault(CauseKind.CLAMP)
def output_clamped_inside_range(x):
    return np.clip(sigmoid(x), 1e-7, 1 - 1e-7)


@fault(CauseKind.EPSILON)
def epsilon_in_the_denominator(x):
    return 1 / (1.00001 + np.exp(-x))


@fault(CauseKind.FLUSH, failing_profile="strict")
def flushes_subnormal_results(x):
    return np.where(sigmoid(x) < 2.0**-126, 0, sigmoid(x))


@fault(CauseKind.CANCELLATION, function="softplus", caught_by="keeps_its_tails")
def no_log1p(x):
    return np.maximum(x, 0) + np.log(1 + np.exp(-np.abs(x)))


@fault(CauseKind.CLAMP, function="softplus", dtype="float64")
def float32_threshold_reused(x):
    return np.where(x > 20, x, softplus(x))


@fault(CauseKind.LOG_OF_UNDERFLOW, CauseKind.CANCELLATION, function="logistic_loss", caught_by="not_the_log")
def log_of_a_sigmoid(x):
    return -np.log(sigmoid(x))


@fault(CauseKind.EXP_OVERFLOW, CauseKind.CANCELLATION, function="logistic_loss")
def log_of_the_plain_sigmoid(x):
    return -np.log(1 / (1 + np.exp(-x)))


@fault(CauseKind.CANCELLATION, function="logit", dtype="float64", failing_profile="strict", caught_by="near_one_half")
def log_of_the_odds(p):
    return np.log(p / (1 - p))


@fault(CauseKind.CLAMP, function="logit")
def logit_with_an_epsilon(p):
    return np.where((p < 0) | (p > 1), np.nan, reference.logit(np.clip(p, 1e-6, 1 - 1e-6)))


@fault(CauseKind.CANCELLATION, function="tanh")
def tanh_from_a_sigmoid(x):
    return 2 * sigmoid(2 * x) - 1


@fault(CauseKind.CANCELLATION, function="double_sigmoid")
def double_sigmoid_without_expm1(x):
    return np.sign(x - 1) * (1 - np.exp(-((x - 1) ** 2)))


@fault(CauseKind.CANCELLATION, function="bce_with_logits", caught_by="keeps_small_losses")
def bce_that_adds_and_takes_away_x(x, y):
    return np.where(np.isinf(x), np.nan, (1 - y) * x + softplus(-x))


@fault(CauseKind.GRADIENT_FROM_OUTPUT, function="sigmoid_grad", dtype="float64", caught_by="rounded_output")
def gradient_from_the_output(x):
    return sigmoid(x) * (1 - sigmoid(x))


fault(CauseKind.GRADIENT_FROM_OUTPUT, function="sigmoid_grad", dtype="float32")(gradient_from_the_output)


@fault(CauseKind.CANCELLATION, function="logistic_loss_grad")
def push_from_the_output(gap):
    return sigmoid(gap) - 1


# Precision and constants


@fault(CauseKind.LOW_INTERMEDIATE_PRECISION)
def result_through_float16(x):
    return rounded_to(sigmoid(x), np.float16)


@fault(CauseKind.LOW_INTERMEDIATE_PRECISION)
def input_through_bfloat16(x):
    return sigmoid(rounded_to(x, bfloat16))


@fault(CauseKind.LOW_INTERMEDIATE_PRECISION)
def exponential_in_bfloat16(x):
    small = rounded_to(np.exp(-np.abs(x)), bfloat16)
    return np.where(x >= 0, 1, small) / (1 + small)


@fault(CauseKind.LOW_INTERMEDIATE_PRECISION, dtype="float64")
def expf_in_a_double_kernel(x):
    return 1 / (1 + np.exp(-x.astype(np.float32)).astype(np.float64))


@fault(CauseKind.CONSTANT)
def short_log2_e(x):
    return 1 / (1 + np.exp2(-x * np.float32(1.4427)))


@fault(CauseKind.COARSE_APPROXIMATION)
def reciprocal_estimate_without_a_newton_step(x):
    return np.where(np.abs(x) < 15, sigmoid(x) * (1 - 2**-13 * np.sin(x) ** 2), sigmoid(x))


@fault(CauseKind.COARSE_APPROXIMATION)
def interpolated_table(x):
    knots = np.linspace(-16, 16, 4097)
    return np.where(np.abs(x) < 16, np.interp(x, knots, sigmoid(knots)), sigmoid(x)).astype(x.dtype)


@fault(CauseKind.APPROXIMATION_OUT_OF_RANGE)
def series_used_beyond_its_range(x):
    return np.where(np.abs(x) < 0.04, 0.5 + x / 4, sigmoid(x))


@fault(CauseKind.OTHER_FUNCTION)
def hard_sigmoid(x):
    return np.clip(x / 6 + 0.5, 0, 1)


@fault(CauseKind.OTHER_FUNCTION)
def sign_flipped(x):
    return sigmoid(-x)


@fault(CauseKind.OTHER_FUNCTION)
def tanh_by_mistake(x):
    return np.tanh(x)


@fault(CauseKind.OTHER_FUNCTION, function="derivative")
def derivative_from_the_input(s):
    return reference.sigmoid_grad(s)


@fault(CauseKind.CONSTANT, function="elo")
def elo_in_base_e(gap):
    return sigmoid(gap / 400)


@fault(dtype="bfloat16", failing_profile="strict", caught_by="every_binade")
def one_step_down(x):
    return np.where(x == 5.75, bfloat16(0.9921875), sigmoid(x)).astype(x.dtype)


# Single inputs


@fault(CauseKind.BRANCH_GAP, dtype="bfloat16", caught_by="at_zero_is_one_half")
def zero_is_off_by_two_steps(x):
    return np.where(x == 0, bfloat16(0.5078), sigmoid(x)).astype(x.dtype)


@fault(CauseKind.BRANCH_GAP, caught_by="special_values")
def sign_of_zero_is_zero(x):
    return (x > 0) * sigmoid(np.abs(x)) + (x < 0) * sigmoid(-np.abs(x))


@fault(CauseKind.BRANCH_GAP, has_sparse_failures=True, caught_by="around_thresholds")
def neither_branch_at_twenty(x):
    return np.where(x == 20, 0, sigmoid(x))


@fault(CauseKind.BRANCH_GAP, has_sparse_failures=True, caught_by="around_thresholds")
def neither_branch_at_minus_five_and_a_half(x):
    return np.where(x == -5.5, 0, sigmoid(x))


@fault(CauseKind.BRANCH_GAP, has_sparse_failures=True, caught_by="around_thresholds")
def neither_branch_at_a_typed_limit(x):
    return np.where(x == np.float32(88.72), 0, sigmoid(x))


@fault(has_sparse_failures=True, dtype="float64", caught_by="around_thresholds")
def neither_branch_at_the_log_of_the_largest(x):
    return np.where(x == np.log(np.finfo(float).max), np.nan, sigmoid(x))


@fault(CauseKind.BRANCH_GAP, function="bce_with_logits_grad", caught_by="no_kink")
def kink_at_zero(x, y):
    return np.where(x == 0, -y, reference.bce_with_logits_grad(x, y))


@fault(CauseKind.LOST_NAN, caught_by="special_values")
def nan_becomes_one(x):
    return sigmoid(np.fmin(x, 200))


@fault(CauseKind.LOST_NAN)
def negative_nan_becomes_zero(x):
    return np.where(x.view(np.uint32) >= 0xC3480000, 0, sigmoid(x))


@fault(CauseKind.LOST_NAN)
def only_the_usual_nan_survives(x):
    return np.where(np.isnan(x) & (x.view(np.uint32) & 0x400000 == 0), 1, sigmoid(x))


@fault(CauseKind.INFINITIES, caught_by="special_values")
def nan_at_infinity(x):
    return sigmoid(x) + (x - x)


@fault(CauseKind.BRANCH_GAP, caught_by="special_values")
def negative_zero_takes_the_wrong_branch(x):
    return np.where((x == 0) & np.signbit(x), 0, sigmoid(x))


@fault(CauseKind.SUBNORMAL_INPUTS)
def subnormal_input_gives_zero(x):
    return np.where((x != 0) & (np.abs(x) < 2.0**-126), 0, sigmoid(x))


@fault(CauseKind.SIGN_OF_ZERO, function="tanh", failing_profile="strict", caught_by="special_values")
def tanh_loses_the_sign_of_zero(x):
    return reference.tanh(x) + 0


# Batches and state


@batch_fault(CauseKind.LOST_NAN, CauseKind.LANE, caught_by="extremes_in_every_lane")
def nan_lost_in_some_lanes(x):
    return np.where(np.isnan(x) & (get_flat_indices(x) % 8 == 5), 4.156e-39, sigmoid(x))


@batch_fault(CauseKind.LOST_NAN, CauseKind.REMAINDER, caught_by="extremes_in_every_lane")
def nan_lost_in_the_tail(x):
    return np.where(np.isnan(x) & (get_flat_indices(x) >= x.size // 16 * 16 + 9), 0, sigmoid(x))


@batch_fault(failing_profile="strict", caught_by="in_every_lane")
def last_bit_depends_on_the_length(x):
    return np.where((get_flat_indices(x) < x.size // 4 * 4) & (x > 30) & (x < 1e9), np.float32(1 - 2**-24), sigmoid(x))


@batch_fault(CauseKind.REMAINDER, caught_by="every_length")
def remainder_skipped(x):
    return np.where(get_flat_indices(x) < x.size // 8 * 8, sigmoid(x), 0)


@batch_fault(CauseKind.REMAINDER, caught_by="every_length")
def remainder_skipped_past_one_wide_vector(x):
    return np.where((get_flat_indices(x) < x.size // 64 * 64) | (x.size < 64), sigmoid(x), x)


@batch_fault(CauseKind.REMAINDER, caught_by="every_length")
def one_remainder_size_is_wrong(x):
    return np.where((x.size % 32 == 19) & (get_flat_indices(x) == x.size - 1), 0, sigmoid(x))


@batch_fault(CauseKind.LANE)
def one_lane_is_mirrored(x):
    return np.where(get_flat_indices(x) % 16 == 11, sigmoid(-x), sigmoid(x))


@batch_fault(CauseKind.BATCH_SPLIT, caught_by="long_batches", has_sparse_failures=True)
def threads_drop_what_does_not_divide(x):
    return np.where((x.size > 40_000) & (get_flat_indices(x) >= x.size // 6 * 6), 0, sigmoid(x))


@batch_fault(CauseKind.BATCH_SPLIT, caught_by="long_batches", has_sparse_failures=True)
def sixteen_bit_index(x):
    return sigmoid(x.ravel()[get_flat_indices(x) % 65536])


@batch_fault(CauseKind.CROSS_TALK, caught_by="neighbours")
def one_large_lane_saturates_its_vector(x):
    large = np.bincount(get_flat_indices(x).ravel() // 8, x.ravel() > 1e30)[get_flat_indices(x) // 8] > 0
    return np.where(large & ~np.isnan(x), 1, sigmoid(x))


@batch_fault(CauseKind.CROSS_TALK, caught_by="neighbours")
def shifted_by_the_batch_maximum(x):
    maximum = np.max(x, initial=0, where=np.isfinite(x)).astype(np.float64)
    return np.where(np.isfinite(x), np.exp(x - maximum) / (np.exp(x - maximum) + np.exp(-maximum)), sigmoid(x)).astype(
        x.dtype
    )


@batch_fault(CauseKind.STRIDES, caught_by="follows_strides")
def strides_ignored(x):
    return sigmoid(as_strided(x, x.shape, np.empty(x.shape, x.dtype).strides))


@batch_fault(CauseKind.STRIDES, caught_by="follows_a_transpose")
def memory_order_taken_for_index_order(x):
    return sigmoid(x.ravel("K")).reshape(x.shape)


@batch_fault(CauseKind.ALIGNMENT, caught_by="any_offset")
def address_rounded_down(x):
    return sigmoid(np.roll(x, x.ctypes.data % 16 // 4) if x.ndim == 1 and x.flags.c_contiguous else x)


@batch_fault(CauseKind.ALIASING, caught_by="in_place")
def reads_x_after_writing_y(x, out=None):
    out = np.empty_like(x) if out is None else out
    out[...] = sigmoid(-np.abs(x))
    out[...] = np.where(x > 0, sigmoid(np.abs(x)), out)
    return out


@batch_fault(CauseKind.EMPTY_BATCH, caught_by="empty_batch")
def raises_on_an_empty_batch(x):
    x.max()
    return sigmoid(x)


@batch_fault()
def overwrites_its_input(x):
    x *= -1
    return sigmoid(-x)


@batch_fault()
def drops_the_last_element(x):
    return sigmoid(x)[:-1] if x.size == 33 else sigmoid(x)


@batch_fault()
def returns_float16(x):
    return sigmoid(x).astype(np.float16)


@batch_fault(CauseKind.STATE, caught_by="no_tunable_parameter")
def temperature_drifts(x, calls=count()):  # noqa: B008
    return sigmoid(x * np.float32(1 + next(calls) % 7 * 1e-4))


@batch_fault(CauseKind.STATE)
def reuses_the_last_result_of_this_size(x, last={}):  # noqa: B006
    stale = last.get(x.shape, sigmoid(x))
    last.clear()
    last[x.shape] = sigmoid(x)
    return stale


# Quantized


def int8_sigmoid(codes):
    return reference.quantized(
        sigmoid,
        codes,
        input_scale=1 / 16,
        input_zero_point=0,
        output_scale=1 / 256,
        output_zero_point=-128,
        output_limits=(-128, 127),
    )


def int16_sigmoid(codes):
    return reference.quantized(
        sigmoid,
        codes,
        input_scale=2**-12,
        input_zero_point=0,
        output_scale=2**-15,
        output_zero_point=0,
        output_limits=(-32768, 32767),
    )


@fault(CauseKind.TABLE_INDEX, **INT8)
def table_off_by_one(codes):
    return int8_sigmoid(codes.astype(int) + 1)


@fault(CauseKind.OTHER_FUNCTION, **INT16)
def negative_index_saturates(codes):
    return int16_sigmoid(np.maximum(codes, 0))


@fault(CauseKind.BIAS, failing_profile="strict", **INT16)
def truncates(codes):
    return np.floor(sigmoid(codes * 2.0**-12) * 2**15).astype(int)


@fault(CauseKind.WRAPAROUND, **INT8)
def top_code_wraps_round(codes):
    return np.rint(sigmoid(codes / 16) * 256 - 128).astype(int).astype(np.int8)

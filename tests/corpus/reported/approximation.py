"""Clamps, coarse approximations and failed range reductions."""

import numpy as np
from ml_dtypes import bfloat16
from numpy.polynomial.polynomial import polyval
from scipy import special

from sigref import reference
from sigref.results.causes import CauseKind
from tests.corpus import rounded_to
from tests.corpus.default_rule import logistic
from tests.corpus.reported.common import (
    BCE,
    CUBIC_LOG,
    GELU_MIDDLE,
    SINH,
    SOFTPLUS_RESIDUAL,
    TAIL_CAUSES,
    TANH_DERIVATIVE,
    F,
    exp_by_bits,
    rational_tanh,
    repetitive_fault,
    reported_fault,
)


@reported_fault(CauseKind.RANGE_REDUCTION, function="exp", dtype="float64")
def exp_whose_negative_exponent_is_cast_to_zero(x):  # simonpf/fastexp#1
    exponent = np.floor(np.clip(x, -745, 709) / np.log(2))
    return np.where((x < 0) & (x > -745), np.exp(x - exponent * np.log(2)), np.exp(x))


@reported_fault(CauseKind.CLAMP, function="exp")
def exp_clamped_at_both_ends(x):  # ooples/AiDotNet.Tensors#126
    return np.exp(np.clip(x, F(-87.3365), F(88.7228)))


@reported_fault(CauseKind.RANGE_REDUCTION, function="exp")
def exp_that_subtracts_from_the_exponent_field(x):  # VcDevel/Vc#273
    exponent = np.rint(np.clip(np.nan_to_num(x), -104, 0) * F(1.442695)).astype(np.int32)
    scaled = (np.exp(x - exponent * np.log(2)).astype(F).view(np.int32) + (exponent << 23)).view(F)
    return np.where(x < -88.72, 0, np.where(x < 0, scaled, np.exp(x)))


@reported_fault(CauseKind.OVERSHOOT, function="erf", caught_by="saturates")
def erf_a_step_above_one(x):  # openxla/stablehlo#1238
    return special.erf(x) * np.where(
        (np.abs(x) > 3.8) & (x.view(np.uint32) % 7 == 0) & (np.abs(x) < 4), F(1 + 2**-23), 1
    )


@reported_fault(
    CauseKind.RANGE_REDUCTION,
    CauseKind.EXP_OVERFLOW,
    function="tanh",
    secondary_causes=(*TAIL_CAUSES, CauseKind.INFINITIES, CauseKind.OVERSHOOT),
)
def tanh_on_an_unchecked_exponential(x):  # ARM-software/ComputeLibrary#77
    return (exp_by_bits(2 * x) - 1) / (exp_by_bits(2 * x) + 1)


@reported_fault(CauseKind.LOW_INTERMEDIATE_PRECISION, function="swiglu", dtype="bfloat16")
def bfloat16_swiglu_by_way_of_float16(x, u):  # InfiniTensor/InfiniCore#1184
    return (reference.silu(x.astype(F).astype(np.float16)) * u.astype(F).astype(np.float16)).astype(F).astype(bfloat16)


@reported_fault(
    CauseKind.CLAMP,
    CauseKind.EPSILON,
    CauseKind.GRADIENT_FROM_OUTPUT,
    function="bce_with_logits_grad",
    secondary_causes=TAIL_CAUSES,
    is_cause_diagnosed=False,
)
def bce_slope_with_a_floor_under_its_divisor(x, y):  # pytorch/pytorch#103316
    s = logistic(x)
    return (s - y) / np.maximum(s * (1 - s), F(1e-12)) * (s * (1 - s))


@reported_fault(CauseKind.CLAMP, function=BCE)
def bce_of_a_clamped_logit(x, y):  # pytorch/pytorch#163975
    return reference.bce_with_logits(np.clip(x, -100, 100), y)


@reported_fault(
    CauseKind.COARSE_APPROXIMATION,
    CauseKind.OTHER_FUNCTION,
    dtype="float64",
    secondary_causes=(CauseKind.INFINITIES,),
    is_cause_diagnosed=False,
)
def sigmoid_by_softsign(x):  # tphakala/simd#33
    return 0.5 + 0.5 * x / (1 + np.abs(x))


@reported_fault(CauseKind.CLAMP, CauseKind.RANGE_REDUCTION, function="exp", is_cause_diagnosed=False)
def exp_that_returns_its_input(x):  # heal-research/operon#169
    return np.where(x < -88.7, x, np.exp(x))


@reported_fault(CauseKind.CLAMP, function="tanh")
def tanh_clamped_short_of_one(x):  # sonos/tract#2715
    return np.tanh(np.clip(x, -7.5, 7.5))


@reported_fault(
    CauseKind.COARSE_APPROXIMATION,
    CauseKind.LOW_INTERMEDIATE_PRECISION,
    function="tanh",
    dtype="q3.12",
    options={"output_dtype": "q0.15"},
)
def tanh_with_too_few_fraction_bits(q):  # tensorflow/tflite-micro#286
    small = np.rint(np.exp(-np.abs(q / 2048)) * 2**12) / 2**12
    fraction = np.floor(2**13 / (1 + small)) / 2**13
    return np.clip(np.sign(q) * (2 * fraction - 1) * 2**15, -32768, 32767).astype(np.int16)


@reported_fault(
    CauseKind.LOW_INTERMEDIATE_PRECISION, function="gelu_tanh", secondary_causes=(*TAIL_CAUSES, CauseKind.CLAMP)
)
def gelu_from_a_table_of_halves(x):  # ggml-org/llama.cpp#29252
    table = rounded_to(reference.gelu_tanh(rounded_to(x, np.float16)), np.float16)
    return np.where(x <= -10, 0, np.where(x >= 10, x, table))


@reported_fault(CauseKind.CLAMP, dtype="float64")
def sigmoid_clamped_at_700(x):  # SauersML/gam#3336
    return logistic(np.clip(x, -700, 700))


@reported_fault(CauseKind.CLAMP, function="silu")
def silu_whose_gate_has_a_floor(x):  # sonos/tract#2506
    return x * logistic(np.clip(x, -18, 18))


@reported_fault(
    CauseKind.COARSE_APPROXIMATION,
    function="softplus",
    secondary_causes=(CauseKind.CANCELLATION, CauseKind.EXP_OVERFLOW, CauseKind.INFINITIES),
)
def softplus_on_a_cubic_logarithm(x):  # tenstorrent/tt-metal#9910
    fraction, exponent = np.frexp(1 + np.exp(x))
    return (CUBIC_LOG(2 * fraction) + (exponent - 1) * np.log(2)).astype(F)


@reported_fault(CauseKind.COARSE_APPROXIMATION, function="softplus")
def softplus_fitted_for_its_absolute_error(x):  # tenstorrent/tt-metal#56382
    return np.where(np.abs(x) <= 5, np.maximum(x, 0) + SOFTPLUS_RESIDUAL(np.abs(x)), reference.softplus(x)).astype(F)


@reported_fault(CauseKind.OVERSHOOT, function="tanh", secondary_causes=(CauseKind.UNDERFLOW,))
def tanh_as_a_ratio_of_polynomials(x):  # tensorflow/tensorflow#23054
    return rational_tanh(x)


@reported_fault(
    CauseKind.COARSE_APPROXIMATION,
    CauseKind.APPROXIMATION_OUT_OF_RANGE,
    CauseKind.FORMULA_MISMATCH,
    function="tanh_backward",
)
def tanh_backward_fitted_for_bfloat16(x, dy):  # tenstorrent/tt-metal#55349
    return dy * np.where(np.abs(x) < 3, TANH_DERIVATIVE(x * x), 4 * np.exp(-2 * np.abs(x.astype(float)))).astype(F)


@reported_fault(CauseKind.CLAMP, CauseKind.EPSILON, function=BCE, secondary_causes=(CauseKind.CANCELLATION,))
def bce_guarded_twice(x, y):  # tensorflow/tensorflow#41595
    p = np.clip(logistic(x), F(1e-7), 1 - F(1e-7))
    return -y * np.log(p + F(1e-7)) - (1 - y) * np.log(1 - p + F(1e-7))


@reported_fault(CauseKind.MISSING_CLAMP, function="capped_gated", options={"define": "capped = min(silu(x), 10)"})
def swiglu_that_drops_its_limit(x, u):  # sgl-project/sglang#31935
    return reference.silu(x) * u


@reported_fault(CauseKind.RANGE_REDUCTION, function="exp", dtype="float64", caught_by="binade or thresholds")
def exp_whose_exponent_field_borrows(x):  # dotnet/runtime#107838
    return np.where((np.rint(x / np.log(2)) == -1024) & (x > -709.78), -np.inf, np.exp(x))


@reported_fault(
    CauseKind.RANGE_REDUCTION,
    CauseKind.APPROXIMATION_OUT_OF_RANGE,
    function="log_sigmoid",
    dtype="bfloat16",
    secondary_causes=(CauseKind.EXP_OVERFLOW,),
)
def log_sigmoid_whose_exponential_turns_round(x):  # tenstorrent/tt-metal#55457
    wide = x.astype(F)
    return np.where(wide > 88, -np.exp(wide - 176), reference.log_sigmoid(wide)).astype(x.dtype)


@reported_fault(CauseKind.CLAMP, CauseKind.FORMULA_MISMATCH, CauseKind.BRANCH_GAP, function="log_sigmoid")
def log_sigmoid_without_its_lower_branch(x):  # tenstorrent/tt-metal#53787
    return np.where(x <= -4, x, reference.log_sigmoid(x))


@reported_fault(CauseKind.CLAMP, CauseKind.PARAMETER, function="softplus(threshold=20)", dtype="float64")
def softplus_clipped_at_its_threshold(x):  # unifyai/ivy#4449
    return np.minimum(reference.softplus(x), 20)


@reported_fault(
    CauseKind.COARSE_APPROXIMATION, CauseKind.CLAMP, function="gelu", dtype="bfloat16", is_cause_diagnosed=False
)
def gelu_from_one_polynomial(x):  # tenstorrent/tt-metal#35290
    wide = x.astype(float)
    return np.where((wide < -5.5) | (wide == 0), 0, np.where(wide >= 3, wide, GELU_MIDDLE(wide))).astype(x.dtype)


@reported_fault(
    CauseKind.COARSE_APPROXIMATION,
    function="tanh",
    dtype="float64",
    secondary_causes=(CauseKind.CLAMP, CauseKind.OVERSHOOT, CauseKind.UNDERFLOW),
)
def double_tanh_from_the_single_approximation(x):  # modular/modular#6082
    return rational_tanh(x)


@reported_fault(CauseKind.COARSE_APPROXIMATION, function="erfc(x)", dtype="float64")
def erfc_good_to_seven_digits(x):  # primitivefinance/solstat#17
    coefficients = [-1.26551223, 1.00002368, 0.37409196, 0.09678418, -0.18628806, 0.27886807, -1.13520398, 1.48851587]
    t = 1 / (1 + np.abs(x) / 2)
    tail = t * np.exp(polyval(t, [*coefficients, -0.82215223, 0.17087277]) - x * x)
    return np.where(x < 0, 2 - tail, tail)


@reported_fault(CauseKind.CLAMP, function="softplus", dtype="float64")
def double_softplus_that_is_x_from_sixteen(x):  # aesara-devs/aesara#260
    return np.where(x > 16, x, np.log1p(np.exp(x)))


@reported_fault(CauseKind.RANGE_REDUCTION, function="exp", secondary_causes=(CauseKind.INFINITIES,))
def exp_without_its_range_guards(x):  # tenstorrent/tt-metal#51544
    return exp_by_bits(x)


@reported_fault(
    CauseKind.CLAMP, CauseKind.EXP_OVERFLOW, function="(exp(x) + exp(-x)) / 2", caught_by="binade or thresholds"
)
def cosh_guarded_too_soon(x):  # tenstorrent/tt-metal#52612
    return np.where(np.abs(x) > 88.5, np.inf, np.cosh(x.astype(float))).astype(F)


@repetitive_fault(CauseKind.LOW_INTERMEDIATE_PRECISION, CauseKind.CANCELLATION, function="gelu_tanh", dtype="bfloat16")
def bfloat16_gelu_with_one_narrow_product(x):  # flagos-ai/FlagGems#5424
    wide = x.astype(F)
    scaled = (wide * F(0.79788456)).astype(x.dtype).astype(F)
    return (wide / 2 * (1 + np.tanh(scaled * (1 + F(0.044715) * wide * wide)))).astype(x.dtype)


@reported_fault(
    CauseKind.COARSE_APPROXIMATION,
    CauseKind.APPROXIMATION_OUT_OF_RANGE,
    function="silu",
    secondary_causes=(CauseKind.CLAMP, CauseKind.CANCELLATION, CauseKind.INFINITIES),
    is_cause_diagnosed=False,
)
def silu_on_a_clipped_cubic(x):  # 1bit-MONSTER/1bit-MONSTER#1350
    y = x / 2
    return y * (1 + np.clip(y * (1 + F(0.1834) * y * y), -1, 1))


@repetitive_fault(CauseKind.CLAMP, function="gelu", dtype="bfloat16")
def gelu_that_is_zero_too_soon(x):  # tenstorrent/tt-metal#20562
    return np.where(x < -2.5, x.dtype.type(0), reference.gelu(x))


@repetitive_fault(
    CauseKind.APPROXIMATION_OUT_OF_RANGE,
    CauseKind.COARSE_APPROXIMATION,
    function=SINH,
    dtype="float64",
    secondary_causes=(CauseKind.EXP_OVERFLOW,),
)
def sinh_on_a_short_series_up_to_one(x):  # josdejong/mathjs#247
    return np.where(np.abs(x) < 1, x + x**3 / 6 + x**5 / 120, (np.exp(x) - np.exp(-x)) / 2)


@repetitive_fault(
    CauseKind.CLAMP, CauseKind.COARSE_APPROXIMATION, CauseKind.LOW_INTERMEDIATE_PRECISION, function="softplus"
)
def softplus_on_the_curve_meant_for_bfloat16(x):  # tenstorrent/tt-metal#56021
    residual = np.polynomial.Chebyshev.interpolate(lambda a: np.logaddexp(0, -a), 4, domain=[0, 5])
    return np.maximum(x, 0) + np.where(np.abs(x) > 5, 0, residual(np.abs(x))).astype(F)


@repetitive_fault(CauseKind.CLAMP, function="erfc(x)")
def erfc_of_a_clamped_input(x):  # tenstorrent/tt-metal#52178
    return special.erfc(np.clip(x, -5, 5).astype(float)).astype(F)


@repetitive_fault(CauseKind.CLAMP, dtype="float64")
def stable_sigmoid_with_a_needless_clip(x):  # harvard-edge/cs249r_book#1140
    return logistic(np.clip(x, -500, 500))


@repetitive_fault(
    CauseKind.LOW_INTERMEDIATE_PRECISION,
    function="silu",
    dtype="float16",
    failing_profile="strict",
    secondary_causes=(CauseKind.EXP_OVERFLOW, CauseKind.FLUSH, CauseKind.UNDERFLOW, CauseKind.INFINITIES),
    is_cause_diagnosed=False,
)
def silu_with_each_step_in_half(x):  # keras-team/keras-hub#1540
    return x * (1 / (1 + np.exp(-x)))

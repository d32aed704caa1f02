"""Kernels that compute another formula."""

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import special

from sigref import reference
from sigref.results.causes import CauseKind
from tests.corpus.default_rule import compute_gelu_tanh_argument, logistic
from tests.corpus.reported.common import (
    ATANH,
    BCE,
    FORMULA_CAUSES,
    FROM_ZERO,
    HARD_SHRINK,
    INTERMEDIATE_OVERFLOW,
    SELU,
    SELU_ALPHA,
    SELU_SCALE,
    TAIL_CAUSES,
    F,
    define_leaky_relu,
    define_selu,
    repetitive_fault,
    reported_fault,
)


@reported_fault(
    CauseKind.OTHER_FUNCTION, CauseKind.FORMULA_MISMATCH, function="gelu_tanh", secondary_causes=TAIL_CAUSES
)
def gelu_without_its_factor_x(x):  # tensorflow/tfjs#8224
    return (1 + np.tanh(compute_gelu_tanh_argument(x))) / 2


@reported_fault(CauseKind.OTHER_FUNCTION, function="gelu", secondary_causes=TAIL_CAUSES)
def gelu_forced_to_approximate(x):  # tenstorrent/tt-metal#56387
    return x / 2 * (1 + np.tanh(compute_gelu_tanh_argument(x)))


@reported_fault(
    CauseKind.OTHER_FUNCTION, function="erf", dtype="float64", secondary_causes=TAIL_CAUSES, is_cause_diagnosed=False
)
def erf_with_a_misplaced_sign(x):  # casadi/casadi#2336
    return 1 - np.sign(x) * special.erfc(np.abs(x))


@reported_fault(CauseKind.OTHER_FUNCTION, function="tanh")
def square_root_in_place_of_tanh(x):  # pfnet-research/menoh#52
    return np.sqrt(np.maximum(x, 0))


@reported_fault(CauseKind.OTHER_FUNCTION, function="gelu_tanh_gated", dtype="bfloat16")
def exact_gelu_in_a_gated_unit(x, u):  # NVIDIA-NeMo/Megatron-Bridge#4661
    return (reference.gelu(x.astype(F)) * u).astype(x.dtype)


@reported_fault(CauseKind.OTHER_FUNCTION, function="gelu_tanh", secondary_causes=TAIL_CAUSES)
def exact_gelu_for_weights_trained_on_the_other(x):  # kyutai-labs/pocket-tts#278
    return x / 2 * (1 + special.erf(x * F(0.70710678)))


@reported_fault(CauseKind.OTHER_FUNCTION, function="hard_swish", dtype="float16")
def hard_sigmoid_in_place_of_hard_swish(x):  # onnxruntime/onnxruntime-qnn#392
    return reference.hard_sigmoid(x)


@reported_fault(*FORMULA_CAUSES, CauseKind.GRADIENT_FROM_OUTPUT, function="tanh_grad")
def tanh_slope_taken_at_the_output(x):  # davidrmiller/neural2d#40
    return 1 - np.tanh(np.tanh(x)) ** 2


@reported_fault(*FORMULA_CAUSES, function="sigmoid_backward", secondary_causes=(CauseKind.OVERFLOW,))
def sigmoid_backward_from_the_input(x, dy):  # BoltzmannEntropy/interviews.ai#15
    return x * (1 - x) * dy


@reported_fault(*FORMULA_CAUSES, function="sigmoid_grad")
def sigmoid_of_one_less_the_sigmoid(x):  # yizt/numpy_neural_network#3
    return logistic(1 - logistic(x))


@reported_fault(*FORMULA_CAUSES, CauseKind.PARAMETER, function="elu", secondary_causes=TAIL_CAUSES)
def elu_with_the_wrong_sign(x):  # apache/tvm#8699
    return np.maximum(1 - np.exp(x), 0) + np.maximum(x, 0)


@reported_fault(CauseKind.OTHER_FUNCTION, function="swiglu", dtype="bfloat16")
def swiglu_with_its_arguments_in_the_other_order(x, u):  # ml-explore/mlx-lm#767
    return (reference.silu(u.astype(F)) * x).astype(x.dtype)


@reported_fault(*FORMULA_CAUSES, function="swiglu")
def silu_in_place_of_swiglu(x, u):  # google-research/timesfm#493
    return reference.silu(x)


@reported_fault(CauseKind.OTHER_FUNCTION, function="gelu_tanh_gated", dtype="bfloat16")
def swiglu_in_place_of_geglu(x, u):  # THUDM/slime#1825
    return (reference.silu(x.astype(F)) * u).astype(x.dtype)


@reported_fault(*FORMULA_CAUSES, CauseKind.PARAMETER, function="softcap(cap=30)")
def softcap_times_x_in_place_of_its_cap(x):  # unslothai/unsloth-zoo#593
    return x * np.tanh(x / 30)


@reported_fault(*FORMULA_CAUSES, function="hard_sigmoid_grad", secondary_causes=(CauseKind.LOST_NAN,))
def hard_sigmoid_slope_without_its_lower_end(x):  # pytorch/pytorch#51438
    return np.where(x >= 3, 0, F(1 / 6)).astype(F)


@reported_fault(*FORMULA_CAUSES, function="elu(alpha=-2)", secondary_causes=(CauseKind.EXP_OVERFLOW,))
def elu_by_max_and_min(x):  # PaddlePaddle/Paddle#26543
    return np.maximum(x, 0) + np.minimum(-2 * np.expm1(x), 0)


@reported_fault(
    *FORMULA_CAUSES,
    function="hard_swish_backward",
    secondary_causes=(*INTERMEDIATE_OVERFLOW, CauseKind.LOST_NAN),
    is_cause_diagnosed=False,
)
def hard_swish_backward_at_its_seed(x, dy):  # tensorflow/swift-apis#743
    return (np.clip(dy + 3, 0, 6) + np.where(np.abs(x) < 3, dy, 0) * dy) / 6


@reported_fault(CauseKind.OTHER_FUNCTION)
def sigmoid_that_is_silu(x):  # joaopauloschuler/neural-api#21
    return reference.silu(x)


@reported_fault(*FORMULA_CAUSES)
def sigmoid_without_its_minus(x):  # pytorch/torcharrow#523
    return 1 / (1 + np.exp(x))


@reported_fault(*FORMULA_CAUSES, function="softsign", dtype="float64", secondary_causes=INTERMEDIATE_OVERFLOW)
def softsign_without_brackets(x):  # liquidcarrot/carrot#209
    return x / 1 + np.abs(x)


@reported_fault(*FORMULA_CAUSES, CauseKind.CONSTANT, function="tanh_grad", dtype="float64")
def tanh_slope_without_its_one(x):  # scutan90/DeepLearning-500-questions#544
    return -(np.tanh(x) ** 2)


@reported_fault(*FORMULA_CAUSES, function="tanh_backward", dtype="float64")
def tanh_backward_with_the_slope_of_tan(x, dy):  # gy910210/neural-network-from-scratch#2
    return (1 + np.tanh(x) ** 2) * dy


@reported_fault(*FORMULA_CAUSES, function="softsign_backward")
def softsign_backward_given_the_output(x, dy):  # apache/mxnet#10868
    return dy / (1 + np.abs(reference.softsign(x))) ** 2


@reported_fault(*FORMULA_CAUSES, function="elu_grad", dtype="float64", is_cause_diagnosed=False)
def elu_slope_given_the_input(x):  # mlpack/mlpack#1540
    return np.where(x > 0, 1, x + 1)


@reported_fault(*FORMULA_CAUSES, function="sigmoid_grad", dtype="float64")
def sigmoid_slope_with_minus_for_times(x):  # sausheong/gonn#8
    return logistic(x) - (1 - logistic(x))


@reported_fault(
    *FORMULA_CAUSES,
    function="tanh",
    dtype="float64",
    secondary_causes=(CauseKind.EXP_OVERFLOW, CauseKind.CANCELLATION),
    caught_by="saturates",
)
def tanh_upside_down(x):  # f32c/arduino#31
    return (np.exp(x) + 1 / np.exp(x)) / (np.exp(x) - 1 / np.exp(x))


@reported_fault(*FORMULA_CAUSES, function="tanh", secondary_causes=(CauseKind.INFINITIES,))
def tan_for_tanh(x):  # lucidrains/flamingo-pytorch#2
    return np.tan(x)


@reported_fault(*FORMULA_CAUSES, function="max(0, x) + min(0, -0.5 * expm1(x / -0.5))")
def celu_composed_from_elu(x):  # microsoft/onnxruntime#6906
    return F(-0.5) * reference.elu(x / F(-0.5))


@reported_fault(*FORMULA_CAUSES, CauseKind.CONSTANT, CauseKind.PARAMETER, function="elu(alpha=2)")
def elu_without_its_brackets(x):  # root-project/root#21543
    return np.where(x >= 0, x, 2 * np.exp(x) - 1)


@reported_fault(
    *FORMULA_CAUSES, CauseKind.CONSTANT, function="selu_grad", dtype="float64", options={"define": f"selu = {SELU}"}
)
def selu_slope_scaled_twice(x):  # RubixML/ML#427
    return np.where(x > 0, SELU_SCALE, (SELU_SCALE * SELU_ALPHA * (np.exp(x) - 1) + SELU_ALPHA) * SELU_SCALE)


@reported_fault(*FORMULA_CAUSES, function="elu", dtype="float64")
def celu_with_its_one_in_the_exponent(x):  # mlpack/mlpack#2191
    return np.where(x >= 0, x, np.exp(x - 1))


@reported_fault(*FORMULA_CAUSES, function="sigmoid_backward", secondary_causes=TAIL_CAUSES)
def sigmoid_tangent_dropped(x, dy):  # DiffSharp/DiffSharp#16
    return logistic(x) * (1 - logistic(x))


@reported_fault(*FORMULA_CAUSES, function="hard_swish_backward")
def hard_swish_backward_from_a_relu(x, dy):  # pytorch/pytorch#57383
    y = np.maximum(x, 0)
    return dy * np.where(y > 3, 1, y / 3 + F(0.5))


@reported_fault(CauseKind.OTHER_FUNCTION, function="gelu_tanh_backward")
def gelu_backward_that_ignores_its_mode(x, dy):  # tenstorrent/tt-metal#48240
    wide = np.clip(x.astype(float), -99, 99)
    return (dy * (special.ndtr(wide) + wide * np.exp(-wide * wide / 2) / np.sqrt(2 * np.pi))).astype(F)


@reported_fault(*FORMULA_CAUSES, function="logistic_loss_grad", dtype="float64")
def logistic_slope_without_its_inner_minus(gap):  # Yorko/mlcourse.ai#640
    return -logistic(gap)


@reported_fault(
    *FORMULA_CAUSES, function="erf", dtype="float64", options=FROM_ZERO, secondary_causes=(CauseKind.CANCELLATION,)
)
def erf_without_its_fourth_power(x):  # cnr-isti-vclab/vcglib#221
    return 1 - 1 / (1 + x * (0.278393 + x * (0.230389 + x * (0.000972 + x * 0.078108))))


@reported_fault(*FORMULA_CAUSES, function="erfc(x)", options=FROM_ZERO, is_cause_diagnosed=False)
def erfc_without_its_exponential(x):  # openmm/openmm#912
    coefficients = F([0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429])
    return polyval(1 / (1 + F(0.3275911) * x), coefficients)


@reported_fault(*FORMULA_CAUSES, CauseKind.ALIASING, function="silu_backward", secondary_causes=INTERMEDIATE_OVERFLOW)
def swish_backward_from_an_overwritten_input(x, dy):  # huggingface/pytorch-image-models#156
    y = reference.silu(x)
    return dy * (logistic(y) * (1 + y * (1 - logistic(y))))


@reported_fault(
    *FORMULA_CAUSES,
    CauseKind.CONSTANT,
    function="mish_grad",
    dtype="float64",
    secondary_causes=(CauseKind.EXP_OVERFLOW, *INTERMEDIATE_OVERFLOW),
)
def mish_slope_with_a_misprinted_denominator(x):  # digantamisra98/Mish#11
    e = np.exp(x)
    return e * (4 * (x + 1) + 4 * e**2 + e**3 + e * (4 * x + 6)) / (2 * e**2 + e**2 + 2) ** 2


@reported_fault(*FORMULA_CAUSES, CauseKind.CONSTANT, CauseKind.PARAMETER, function="softcap(x / 4, cap=30)")
def softcap_before_its_scale(x):  # huggingface/trl#5691
    return 30 * np.tanh(x / 30) / 4


@reported_fault(*FORMULA_CAUSES, function="log_sigmoid_grad", dtype="float64")
def log_sigmoid_slope_with_the_wrong_sign_far_out(x):  # stan-dev/math#3397
    return np.where(x > 20, -np.exp(-x), logistic(-x))


@reported_fault(
    *FORMULA_CAUSES,
    CauseKind.CLAMP,
    function="clamped_grad",
    dtype="float64",
    options={"define": "clamped = sigmoid(min(max(x, -20), 20))"},
    secondary_causes=TAIL_CAUSES,
)
def slope_that_forgets_its_clamp(x):  # manuhuth/NoLimits.jl#337
    s = logistic(np.clip(x, -20, 20))
    return s * (1 - s)


@reported_fault(
    *FORMULA_CAUSES, function="gelu_tanh_gated", secondary_causes=(CauseKind.CANCELLATION, *INTERMEDIATE_OVERFLOW)
)
def geglu_that_gates_the_other_half(x, u):  # ooples/AiDotNet.Tensors#46
    return u / 2 * (1 + np.tanh(compute_gelu_tanh_argument(u))) * x


@reported_fault(*FORMULA_CAUSES, function=BCE, secondary_causes=(CauseKind.EPSILON, CauseKind.CANCELLATION))
def bce_without_its_second_logarithm(x, y):  # deepjavalibrary/djl#1316
    p = logistic(x)
    return -(y * np.log(p + F(1e-12)) + (1 - y) * (1 - p + F(1e-12)))


@reported_fault(
    *FORMULA_CAUSES,
    CauseKind.PARAMETER,
    CauseKind.GRADIENT_FROM_OUTPUT,
    function="leaky_backward",
    options=define_leaky_relu(-0.25),
    is_cause_diagnosed=False,
)
def leaky_backward_masked_by_its_output(x, dy):  # tracel-ai/burn#1208
    y = np.where(x > 0, x, x / -4)
    return np.where(np.isnan(y), y, np.where(y < 0, dy / -4, dy))


@reported_fault(
    *FORMULA_CAUSES,
    CauseKind.PARAMETER,
    CauseKind.CONSTANT,
    function="leaky_backward",
    options=define_leaky_relu(0.1),
    secondary_causes=(CauseKind.LOST_NAN,),
    caught_by="thresholds",
)
def leaky_backward_without_its_alpha(x, dy):  # deeplearning4j/deeplearning4j#8178
    return np.where(x > 0, dy, 0 * dy)


@repetitive_fault(*FORMULA_CAUSES, function="logistic_loss", dtype="float64")
def loss_with_the_sign_of_a_likelihood(x):  # tensorflow/ranking#250
    return -np.logaddexp(0, -x)


@repetitive_fault(
    CauseKind.OTHER_FUNCTION, function="gelu_gated", dtype="float16", secondary_causes=(CauseKind.CANCELLATION,)
)
def geglu_fused_with_the_tanh_form(x, u):  # EricLBuehler/mistral.rs#1867
    wide = x.astype(F)
    return (wide / 2 * (1 + np.tanh(compute_gelu_tanh_argument(wide))) * u.astype(F)).astype(x.dtype)


@repetitive_fault(*FORMULA_CAUSES, function="tanh", dtype="float64", secondary_causes=(CauseKind.SIGN_OF_ZERO,))
def tanh_that_takes_the_sign_twice_near_zero(x):  # moonbitlang/core#3910
    return np.where(np.abs(x) < 2.0**-55, np.abs(x), np.tanh(x))


@repetitive_fault(*FORMULA_CAUSES, CauseKind.PARAMETER, function="leaky", options=define_leaky_relu(2))
def steep_leaky_relu_as_a_maximum(x):  # tensorflow/tensorflow#24566
    return np.maximum(2 * x, x)


@repetitive_fault(
    *FORMULA_CAUSES,
    CauseKind.GRADIENT_FROM_OUTPUT,
    function="leaky_backward",
    options=define_leaky_relu(0),
    secondary_causes=(CauseKind.LOST_NAN,),
    is_cause_diagnosed=False,
)
def flat_leaky_backward_masked_by_its_output(x, dy):  # PaddlePaddle/Paddle#19833
    return np.where(np.maximum(x, 0) >= 0, dy, 0 * dy)


@repetitive_fault(
    *FORMULA_CAUSES, CauseKind.PARAMETER, CauseKind.CONSTANT, function="leaky", options=define_leaky_relu(0.1)
)
def leaky_relu_that_does_not_leak(x):  # tflearn/tflearn#784
    return np.maximum(x, 0)


@repetitive_fault(*FORMULA_CAUSES, function="shrink", options=HARD_SHRINK)
def hard_shrink_that_negates_one_side(x):  # torch/nn#1270
    return np.where(np.abs(x) <= 0.5, 0, np.abs(x))


@repetitive_fault(
    *FORMULA_CAUSES,
    CauseKind.PARAMETER,
    CauseKind.CONSTANT,
    function="log(expm1(2 * x)) / 2",
    secondary_causes=(CauseKind.EXP_OVERFLOW,),
    is_cause_diagnosed=False,
)
def inverse_softplus_with_beta_outside(x):  # bayesflow-org/bayesflow#764
    return np.where(x > 20, x, np.log(2 * np.expm1(x)) / 2)


@repetitive_fault(*FORMULA_CAUSES, function="logistic_loss")
def ranking_loss_without_its_minus(x):  # tensorflow/ranking#23
    return np.logaddexp(0, x)


@repetitive_fault(*FORMULA_CAUSES, function="sigmoid_grad", dtype="float64", secondary_causes=TAIL_CAUSES)
def slope_with_one_for_the_output(x):  # neuroph/neuroph#37
    return 1 - logistic(x)


@repetitive_fault(
    *FORMULA_CAUSES,
    CauseKind.PARAMETER,
    function="dip",
    options={"define": "dip = x if x > 0 else -0.5 * expm1(x)"},
    secondary_causes=(CauseKind.EXP_OVERFLOW, CauseKind.INFINITIES),
)
def elu_as_a_sum_with_a_negative_alpha(x):  # PaddlePaddle/Paddle#37316
    return np.maximum(0, x) + np.minimum(0, np.expm1(x) / -2)


@repetitive_fault(
    *FORMULA_CAUSES,
    CauseKind.PARAMETER,
    CauseKind.CONSTANT,
    function="slow",
    options={"define": "slow = x if x > 0 else expm1(0.5 * x)"},
)
def elu_that_scales_both_branches(x):  # flagos-ai/FlagGems#4987
    return np.where(x > 0, x / 2, np.expm1(x / 2))


@repetitive_fault(
    *FORMULA_CAUSES,
    CauseKind.PARAMETER,
    CauseKind.CONSTANT,
    function="bent",
    options={"define": "bent = x if x >= 1 else 0.25 * (x - 1)"},
)
def thresholded_relu_without_its_slope(x):  # apache/tvm#3835
    return np.where(x < 1, 0, x)


@repetitive_fault(*FORMULA_CAUSES, function="gelu_tanh_gated")
def geglu_that_activates_both_halves(x, u):  # kakaobrain/trident#101
    return reference.gelu_tanh(x) * reference.gelu_tanh(u)


@repetitive_fault(*FORMULA_CAUSES, function=ATANH, dtype="float64", is_cause_diagnosed=False)
def atanh_that_calls_asin(x):  # gmpy2/gmpy2#82
    return np.arcsin(x)


@repetitive_fault(
    *FORMULA_CAUSES, CauseKind.APPROXIMATION_OUT_OF_RANGE, CauseKind.COARSE_APPROXIMATION, function="atan(x)"
)
def atan_on_a_series_without_its_signs(x):  # mitsuhiko/libfixmath#3
    return np.where(np.abs(x) < 0.4537, sum(x**power / power for power in range(1, 12, 2)), np.arctan(x))


@repetitive_fault(
    *FORMULA_CAUSES,
    function="sigmoid_grad",
    dtype="float64",
    secondary_causes=(CauseKind.OVERFLOW, CauseKind.INFINITIES),
)
def slope_from_the_input_for_the_output(x):  # BoltzmannEntropy/interviews.ai#4
    return x * (1 - x)


@repetitive_fault(
    *FORMULA_CAUSES,
    CauseKind.PARAMETER,
    function="selu",
    options=define_selu(-2, -3),
    secondary_causes=(CauseKind.EXP_OVERFLOW, CauseKind.INFINITIES, CauseKind.CANCELLATION),
)
def selu_as_a_sum_of_two_clamped_terms(x):  # microsoft/onnxruntime#10726
    return -3 * (np.maximum(x, 0) + np.minimum(-2 * (np.exp(x) - 1), 0))


@repetitive_fault(*FORMULA_CAUSES, CauseKind.CONSTANT, function="hard_swish")
def hard_swish_as_it_was_documented(x):  # pytorch/pytorch#37989
    return np.where(x <= -3, 0, np.where(x >= 3, x, x * x / 6))


@repetitive_fault(CauseKind.OTHER_FUNCTION, function="gelu", secondary_causes=(CauseKind.CANCELLATION,))
def gelu_converted_to_the_tanh_form(x):  # AlexanderLutsenko/nobuco#9
    return x / 2 * (1 + np.tanh(compute_gelu_tanh_argument(x)))


@repetitive_fault(
    CauseKind.OTHER_FUNCTION,
    function="gelu_gated",
    dtype="bfloat16",
    secondary_causes=(CauseKind.CANCELLATION,),
    is_cause_diagnosed=False,
)
def geglu_left_at_its_default_form(x, u):  # sgl-project/sglang#37637
    wide = x.astype(F)
    return (wide / 2 * (1 + np.tanh(compute_gelu_tanh_argument(wide))) * u.astype(F)).astype(x.dtype)


@repetitive_fault(*FORMULA_CAUSES, function="swiglu")
def swiglu_that_ignores_its_swap(x, u):  # ggml-org/llama.cpp#17344
    return reference.silu(u) * x


@repetitive_fault(*FORMULA_CAUSES, function="bce_with_logits", secondary_causes=(CauseKind.INFINITIES,))
def bce_with_logit_and_label_exchanged(x, y):  # carpedm20/NTM-tensorflow#17
    return -(x * np.log(y + F(1e-12)) + (1 - x) * np.log(1 - y + F(1e-12)))


@repetitive_fault(
    *FORMULA_CAUSES,
    CauseKind.PARAMETER,
    CauseKind.CONSTANT,
    function="leaky_grad",
    options=define_leaky_relu(0.3),
    secondary_causes=(CauseKind.LOST_NAN,),
    caught_by="thresholds",
)
def leaky_slope_copied_from_relu(x):  # scientific-computing/FKB#15
    return (F(0.3) * x > 0).astype(F)


@repetitive_fault(*FORMULA_CAUSES, function="leaky_grad", options=define_leaky_relu(0.01), dtype="float64")
def leaky_slope_that_keeps_its_x(x):  # pluskid/Mocha.jl#94
    return np.where(x > 0, 1, 0.01 * x)


@repetitive_fault(
    *FORMULA_CAUSES,
    CauseKind.PARAMETER,
    CauseKind.CONSTANT,
    function="leaky",
    options=define_leaky_relu(0.01),
    dtype="float64",
    secondary_causes=(CauseKind.INFINITIES,),
)
def leaky_relu_whose_alpha_is_not_passed(x):  # deeplearning4j/nd4j#701
    return np.where(x < 0, 0 * x, x)

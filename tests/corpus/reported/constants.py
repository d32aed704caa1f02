"""Wrong constants, parameters and epsilons."""

import numpy as np
from scipy import special

from sigref import reference
from sigref.results.causes import CauseKind
from tests.corpus.default_rule import logistic
from tests.corpus.reported.common import (
    FORMULA_CAUSES,
    SELU,
    SELU_ALPHA,
    SELU_SCALE,
    TAIL_CAUSES,
    WEIGHTED_BCE,
    F,
    define_leaky_relu,
    define_selu,
    rational_tanh,
    repetitive_fault,
    reported_fault,
)


@reported_fault(CauseKind.CONSTANT, function="gelu_tanh", secondary_causes=TAIL_CAUSES)
def gelu_with_its_coefficients_swapped(x):  # huggingface/transformers#11514
    return x / 2 * (1 + np.tanh(x * F(0.044715) * (1 + F(0.7978845608) * x * x)))


@reported_fault(CauseKind.PARAMETER, function="softplus(beta=0.1, threshold=20)", is_cause_diagnosed=False)
def softplus_with_beta_in_the_wrong_place(x):  # brainpy/BrainPy#580
    return np.where(x > 20, x * F(0.1), 10 * np.logaddexp(F(0.1) * x, F(0)))


@reported_fault(
    CauseKind.PARAMETER, CauseKind.EXP_OVERFLOW, function="softplus(threshold=20)", secondary_causes=TAIL_CAUSES
)
def softplus_that_ignores_its_threshold(x):  # Jittor/jittor#174
    return np.log(1 + np.exp(x))


@reported_fault(CauseKind.CONSTANT, CauseKind.PARAMETER, function="hard_swish")
def hard_swish_with_a_slope_of_one_fifth(x):  # Tencent/ncnn#2826
    return np.where(x < -2.5, 0, np.where(x > 2.5, x, x * (x * F(0.2) + F(0.5))))


@reported_fault(
    CauseKind.CONSTANT, function="hard_mish = x * min(max(x + 2, 0), 2) / 2", secondary_causes=(CauseKind.OVERFLOW,)
)
def hard_mish_with_other_constants(x):  # tenstorrent/tt-metal#41557
    return x * np.clip(x + F(2.8), 0, 5) / 5


@reported_fault(CauseKind.PARAMETER, function="hard_sigmoid(alpha=0.2)")
def hard_sigmoid_whose_beta_is_zero(x):  # OAID/Tengine#1122
    return np.clip(x * F(0.2), 0, 1)


@reported_fault(CauseKind.PARAMETER, CauseKind.CONSTANT, *FORMULA_CAUSES, CauseKind.CLAMP, function="swiglu")
def swiglu_with_another_model_s_settings(x, u):  # microsoft/onnxruntime#28739
    x = np.minimum(x, 7)
    return x * logistic(F(1.702) * x) * (np.clip(u, -7, 7) + 1)


@reported_fault(
    CauseKind.CONSTANT,
    CauseKind.LOW_INTERMEDIATE_PRECISION,
    function="gelu",
    dtype="float64",
    secondary_causes=TAIL_CAUSES,
)
def double_gelu_with_a_single_constant(x):  # BerkeleyLab/fiats#214
    return x / 2 * (1 + special.erf(x / float(np.sqrt(F(2)))))


@reported_fault(CauseKind.CONSTANT, CauseKind.PARAMETER, function="softcap(cap=30)")
def softcap_that_divides_by_half_its_cap(x):  # trymirai/lalamo#275
    return np.tanh(x / 15) * 30


@reported_fault(CauseKind.PARAMETER, *FORMULA_CAUSES, function="softcap(cap=50)", dtype="bfloat16")
def softcap_that_is_never_applied(x):  # sgl-project/sgl-kernel-xpu#491
    return x.copy()


@reported_fault(CauseKind.CONSTANT, function="hard_swish_backward", secondary_causes=(CauseKind.LOST_NAN,))
def hard_swish_backward_with_four_threes(x, dy):  # tenstorrent/tt-metal#55291
    return np.where(x < -3, 0, np.where(x <= 3, dy * (x * F(0.3333) + F(0.5)), dy))


@reported_fault(CauseKind.EPSILON, CauseKind.CONSTANT, dtype="float64")
def sigmoid_clamped_inside_limits(x):  # pymc-devs/pymc#3006
    epsilon = np.finfo(float).eps
    return (1 - 2 * epsilon) / (1 + np.exp(-x)) + epsilon


@reported_fault(CauseKind.CONSTANT, CauseKind.PARAMETER, function="hard_sigmoid")
def hard_sigmoid_with_a_slope_of_four_digits(x):  # tenstorrent/tt-llk#891
    return np.clip(x * F(0.1668) + F(0.5), 0, 1)


@reported_fault(CauseKind.CONSTANT, CauseKind.PARAMETER, function="hard_swish", dtype="float16")
def hard_swish_with_the_default_of_hard_sigmoid(x):  # MicrosoftDocs/windows-ai-docs#187
    return (x * np.clip(x.astype(F) / 5 + F(0.5), 0, 1)).astype(x.dtype)


@reported_fault(CauseKind.CONSTANT, CauseKind.PARAMETER, function="hard_sigmoid", dtype="float64")
def hard_sigmoid_with_an_older_slope(x):  # PaddlePaddle/Paddle#44820
    return np.clip(0.2 * x + 0.5, 0, 1)


@reported_fault(
    CauseKind.CONSTANT,
    CauseKind.PARAMETER,
    CauseKind.FORMULA_MISMATCH,
    function=SELU,
    secondary_causes=(CauseKind.CANCELLATION,),
)
def selu_without_its_alpha(x):  # tflearn/tflearn#853
    return F(SELU_SCALE) * np.where(x < 0, np.exp(x) - 1, x)


@reported_fault(
    CauseKind.CONSTANT, CauseKind.PARAMETER, *FORMULA_CAUSES, function=SELU, secondary_causes=(CauseKind.CANCELLATION,)
)
def selu_without_its_scale(x):  # NVIDIA/caffe#565
    return np.where(x > 0, x, F(SELU_ALPHA) * (np.exp(x) - 1))


@reported_fault(CauseKind.PARAMETER, function="elu(alpha=0.5)", secondary_causes=(CauseKind.CANCELLATION,))
def elu_that_ignores_alpha(x):  # phlippe/uvadlc_notebooks#161
    return np.where(x > 0, x, np.exp(x) - 1)


@reported_fault(CauseKind.PARAMETER, *FORMULA_CAUSES, function=WEIGHTED_BCE)
def weight_on_the_whole_loss(x, y):  # PaddlePaddle/Paddle#54869
    return reference.bce_with_logits(x, y) * (2 * y + 1)


@reported_fault(CauseKind.PARAMETER, *FORMULA_CAUSES, function=WEIGHTED_BCE, secondary_causes=(CauseKind.CANCELLATION,))
def weight_on_the_logarithm_alone(x, y):  # PaddlePaddle/Paddle#65859
    return np.maximum(x, 0) - x * y + (2 * y + 1) * np.log1p(np.exp(-np.abs(x)))


@reported_fault(
    CauseKind.CONSTANT,
    CauseKind.LOW_INTERMEDIATE_PRECISION,
    CauseKind.APPROXIMATION_OUT_OF_RANGE,
    CauseKind.OVERSHOOT,
    function="tanh",
    dtype="float16",
    secondary_causes=(CauseKind.UNDERFLOW, CauseKind.COARSE_APPROXIMATION, CauseKind.CLAMP),
    is_cause_diagnosed=False,
)
def half_tanh_whose_coefficients_vanish(x):  # Tencent/ncnn#6979
    return rational_tanh(x)


@reported_fault(
    CauseKind.PARAMETER,
    CauseKind.CLAMP,
    CauseKind.FORMULA_MISMATCH,
    function="softplus_backward(threshold=1)",
    secondary_causes=(*TAIL_CAUSES, CauseKind.OVERFLOW),
)
def softplus_backward_that_tests_its_output(x, dy):  # pytorch/pytorch#55587
    y = np.where(x > 1, x, reference.softplus(x))
    return np.where(y > 1, dy, dy * (np.exp(y) - 1) / np.exp(y))


@reported_fault(CauseKind.PARAMETER, function="softplus(beta=2.5)", secondary_causes=(CauseKind.OVERFLOW,))
def softplus_whose_beta_is_an_integer(x):  # pytorch/pytorch#65001
    return reference.softplus(2 * x) / 2


@reported_fault(
    CauseKind.PARAMETER,
    function="softplus(threshold=2)",
    secondary_causes=(CauseKind.CANCELLATION, CauseKind.EXP_OVERFLOW),
)
def softplus_imported_without_its_threshold(x):  # apache/tvm#14821
    return np.log(np.exp(x) + 1)


@reported_fault(CauseKind.CONSTANT, function=SELU)
def selu_with_short_constants(x):  # tenstorrent/tt-metal#55393
    return F(1.0507) * np.where(x > 0, x, F(1.67326) * np.expm1(x))


@reported_fault(CauseKind.CONSTANT, CauseKind.LOW_INTERMEDIATE_PRECISION, function="exp", dtype="float64")
def double_exp_with_a_single_log2_e(x):  # tinygrad/tinygrad#3304
    return np.exp2(x * float(F(np.log2(np.e))))


@reported_fault(CauseKind.PARAMETER, function="hard_sigmoid(alpha=0.25, beta=0.4)")
def hard_sigmoid_whose_parameters_are_fixed(x):  # VeriSilicon/TIM-VX#306
    return np.clip(F(0.2) * x + F(0.5), 0, 1)


@reported_fault(CauseKind.PARAMETER, function="silu(beta=2)", dtype="float64")
def swish_whose_beta_is_always_one(x):  # mlpack/mlpack#2914
    return x / (1 + np.exp(-x))


@reported_fault(
    CauseKind.CONSTANT,
    *FORMULA_CAUSES,
    function="tanh",
    dtype="float64",
    secondary_causes=(CauseKind.EXP_OVERFLOW, CauseKind.CANCELLATION),
)
def tanh_without_its_two(x):  # HIPS/autograd#317
    return (1 - np.exp(-x)) / (1 + np.exp(-x))


@reported_fault(CauseKind.PARAMETER, *FORMULA_CAUSES, function="bce_with_logits_grad(pos_weight=3)")
def weighted_slope_with_the_weight_on_the_sigmoid(x, y):  # PaddlePaddle/Paddle#64253
    return logistic(x) * (2 * y + 1) - y


@reported_fault(CauseKind.CONSTANT, *FORMULA_CAUSES, function="bce_with_logits_grad", secondary_causes=TAIL_CAUSES)
def bce_slope_summed_over_ten_outputs(x, y):  # oysteijo/simd_neuralnet#1
    return 10 * (logistic(x) - y)


@reported_fault(CauseKind.CONSTANT, CauseKind.PARAMETER, function="leaky", options=define_leaky_relu(0.2))
def leaky_relu_with_another_default(x):  # Dobiasd/frugally-deep#446
    return np.where(x > 0, x, x * F(0.3))


@reported_fault(CauseKind.CONSTANT, *FORMULA_CAUSES, function="2 * elu_grad2(-x)")
def elu_curvature_without_the_incoming_factor(x):  # tensorflow/tensorflow#11091
    return np.where(x <= 0, 0, np.exp(-x))


@reported_fault(CauseKind.CONSTANT, CauseKind.PARAMETER, *FORMULA_CAUSES, function="hard_swish")
def hard_swish_whose_offset_is_cut_to_zero(x):  # keras-team/keras#23544
    return x * np.clip(x / 6, 0, 1)


@reported_fault(CauseKind.CONSTANT, CauseKind.PARAMETER, *FORMULA_CAUSES, function=SELU)
def selu_whose_constants_are_cut_to_one(x):  # keras-team/keras#23638
    return reference.elu(x)


@repetitive_fault(CauseKind.CONSTANT, CauseKind.PARAMETER, function="leaky", options=define_leaky_relu(0.3))
def leaky_relu_with_its_slope_written_in(x):  # apache/tvm#1218
    return np.where(x > 0, x, x * F(0.1))


@repetitive_fault(CauseKind.EPSILON, function="logistic_loss", secondary_causes=(CauseKind.CANCELLATION,))
def ranking_loss_with_an_epsilon(x):  # catalyst-team/catalyst#1253
    return -np.log(F(1e-10) + logistic(x))


@repetitive_fault(CauseKind.CONSTANT, CauseKind.PARAMETER, function="quick_gelu")
def quick_gelu_with_another_constant(x):  # ml-explore/mlx#744
    return x * logistic(F(1.773) * x)


@repetitive_fault(CauseKind.CONSTANT, *FORMULA_CAUSES, dtype="float64", secondary_causes=(CauseKind.CANCELLATION,))
def sigmoid_from_a_tanh_of_all_of_x(x):  # rushter/MLAlgorithms#50
    return (np.tanh(x) + 1) / 2


@reported_fault(CauseKind.EPSILON, CauseKind.CLAMP, dtype="float64")
def sigmoid_squeezed_between_two_epsilons(x):  # pymc-devs/pymc#1156
    eps = np.finfo(float).eps
    return (1 - 2 * eps) * logistic(x) + eps


@repetitive_fault(CauseKind.CONSTANT, CauseKind.PARAMETER, function=SELU)
def selu_with_constants_of_five_digits(x):  # onnx/onnx#816
    return F(1.0507) * np.where(x > 0, x, F(1.6732) * np.expm1(x))


@repetitive_fault(CauseKind.CONSTANT, CauseKind.PARAMETER, function="selu", options=define_selu(2, 3))
def selu_that_ignores_its_attributes(x):  # tracel-ai/burn-onnx#121
    return F(SELU_SCALE) * np.where(x > 0, x, F(SELU_ALPHA) * np.expm1(x))

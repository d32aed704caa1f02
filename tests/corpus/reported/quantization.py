"""Wrong scales, table indices and integer wraparound."""

import numpy as np

from sigref.results.causes import CauseKind
from tests.corpus.default_rule import logistic
from tests.corpus.reported.common import (
    FORMULA_CAUSES,
    LEAKY_QUANTIZATION,
    RELU_QUANTIZATION,
    repetitive_fault,
    reported_fault,
)


@reported_fault(
    CauseKind.SCALE, CauseKind.ZERO_POINT, dtype="uint8", options={"input_scale": 0.0982, "input_zero_point": 96}
)
def sigmoid_written_with_the_scale_of_its_input(q):  # apache/tvm#12624
    return np.clip(np.rint(logistic((q - 96.0) * 0.0982) / 0.0982) + 96, 0, 255).astype(np.uint8)


@reported_fault(CauseKind.TABLE_INDEX, CauseKind.CLAMP, *FORMULA_CAUSES, function="elu")
def elu_whose_table_index_is_always_zero(x):  # fastmachinelearning/hls4ml#69
    return np.maximum(x, 0)


@reported_fault(CauseKind.SCALE, dtype="int16", options={"input_scale": 0.00045})
def sigmoid_with_a_whole_multiplier(q):  # tensorflow/tensorflow#42671
    return np.clip(np.rint(logistic(q * (int(0.00045 * 4096) / 4096)) * 2**15), 0, 32767).astype(np.int16)


@reported_fault(
    CauseKind.SCALE,
    CauseKind.TABLE_INDEX,
    dtype="int16",
    options={"input_scale": 2**-12, "output_scale": 2**-12},
    is_cause_diagnosed=False,
)
def table_shifted_to_nothing(q):  # pytorch/executorch#20668
    return np.zeros_like(q)


@reported_fault(CauseKind.SCALE, function="max(x, x / 4)", dtype="uint8", options=LEAKY_QUANTIZATION)
def leaky_relu_that_keeps_the_scale_of_its_input(q):  # tensorflow/tensorflow#37279
    return np.clip(np.rint(np.maximum(q - 128.0, (q - 128.0) / 4)) + 48, 0, 255).astype(np.uint8)


@repetitive_fault(
    CauseKind.WRAPAROUND, function="max(x, 0)", dtype="int8", options=RELU_QUANTIZATION, is_cause_diagnosed=False
)
def relu_that_subtracts_its_zero_point_in_int8(q):  # pytorch/executorch#20655
    return (np.maximum(q - np.int8(-100), 0).astype(int) - 128).astype(np.int8)

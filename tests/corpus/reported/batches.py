"""Faults that depend on the batch's length or layout."""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.polynomial.polynomial import polyval
from scipy import special

from sigref import reference
from sigref.results.causes import CauseKind
from tests.corpus import get_flat_indices
from tests.corpus.default_rule import logistic
from tests.corpus.reported.common import F, define_leaky_relu, repetitive_fault, reported_fault, view_as_contiguous


@reported_fault(CauseKind.REMAINDER, function="swiglu", dtype="float16", caught_by="every_length")
def swiglu_without_a_tail_loop(x, u):  # sgl-project/sglang#6919
    return np.where(get_flat_indices(x) < x.size // 8 * 8, (reference.silu(x.astype(F)) * u).astype(x.dtype), 0)


@reported_fault(CauseKind.STRIDES, function="swiglu", dtype="float16", caught_by="follows_strides")
def swiglu_for_contiguous_tensors_only(x, u):  # vllm-project/vllm#3324
    return (reference.silu(view_as_contiguous(x).astype(F)) * view_as_contiguous(u)).astype(x.dtype)


@reported_fault(CauseKind.STRIDES, function="gelu", dtype="bfloat16", caught_by="gaps")
def gelu_of_one_half_of_each_row(x):  # huggingface/kernels-community#106
    return reference.gelu(view_as_contiguous(x))


@reported_fault(
    CauseKind.BATCH_SPLIT, CauseKind.REMAINDER, function="swiglu", dtype="bfloat16", caught_by="long_batches"
)
def swiglu_that_stops_at_a_power_of_two(x, u):  # vllm-project/vllm-xpu-kernels#454
    is_lost = (x.size > 512) & (x.size & x.size - 1 != 0) & (get_flat_indices(x) >= 257)
    return np.where(is_lost, 0, reference.silu(x.astype(F)) * u).astype(x.dtype)


@reported_fault(CauseKind.EMPTY_BATCH, function="swiglu", caught_by="empty_batch")
def swiglu_that_divides_by_its_width(x, u):  # AMD-Ecosystem/flashinfer#265
    _ = x.size // x.shape[-1] if x.ndim else 1
    return reference.silu(x) * u


@reported_fault(CauseKind.STRIDES, function="silu", dtype="bfloat16", caught_by="follows_strides")
def silu_of_a_view(x):  # huggingface/kernels-community#76
    return reference.silu(view_as_contiguous(x))


@reported_fault(CauseKind.STRIDES, function="gelu_tanh", caught_by="transpose")
def gelu_straight_from_the_pointer(x):  # sgl-project/sglang#30373
    return reference.gelu_tanh(view_as_contiguous(x))


@reported_fault(CauseKind.ALIGNMENT, function="swiglu", dtype="float16", caught_by="any_offset")
def swiglu_with_aligned_loads(x, u):  # sgl-project/sglang#23087
    return (reference.silu(x.astype(F)) * np.roll(u, u.ctypes.data % 16 // u.itemsize)).astype(x.dtype)


@reported_fault(CauseKind.BATCH_SPLIT, function="swiglu", dtype="float16", caught_by="long_batches")
def swiglu_for_one_block_of_threads(x, u):  # 1bit-MONSTER/1bit-MONSTER#562
    return np.where(get_flat_indices(x) < 256, reference.silu(x.astype(F)) * u, x).astype(x.dtype)


@reported_fault(
    CauseKind.CROSS_TALK, CauseKind.APPROXIMATION_OUT_OF_RANGE, function="erfc(x)", caught_by="binade or every_length"
)
def erfc_that_follows_its_smallest_lane(x):  # xtensor-stack/xsimd#936
    wide = x.astype(float)
    series = 2 / np.sqrt(np.pi) * wide * polyval(-wide * wide, [1 / math.factorial(n) / (2 * n + 1) for n in range(7)])
    vector = get_flat_indices(x) // 4
    has_a_small_lane = np.isin(vector, vector[np.abs(x) < 2 / 3])
    return np.where(has_a_small_lane & (np.abs(x) < 1), 1 - series, special.erfc(wide)).astype(F)


@reported_fault(CauseKind.REMAINDER, caught_by="strides_of_its_output", is_cause_diagnosed=False)
def sigmoid_whose_tail_stores_a_whole_vector(x, out=None):  # sonos/tract#2304
    if out is None:
        return logistic(x)
    out[...] = logistic(x)
    if out.flags.c_contiguous and out.size % 8:
        as_strided(out, (out.size + -out.size % 8,), (out.itemsize,))[out.size :] = 0.5
    return out


@repetitive_fault(
    CauseKind.REMAINDER,
    CauseKind.BATCH_SPLIT,
    function="leaky",
    options=define_leaky_relu(0.125),
    caught_by="every_length",
)
def leaky_relu_shared_out_in_whole_vectors(x):  # pulp-platform/Deeploy#194
    return np.where(get_flat_indices(x) < x.size // 32 * 32, np.maximum(x, x / 8), 0)


@repetitive_fault(CauseKind.STRIDES, function="elu", caught_by="out")
def elu_into_a_strided_output(x, out=None):  # kulinseth/pytorch#276
    if out is None:
        return reference.elu(x)
    as_strided(out, (out.size,), (out.itemsize,))[:] = reference.elu(x).ravel()
    return out


@repetitive_fault(CauseKind.STRIDES, function="elu", caught_by="transpose")
def elu_of_a_transpose(x):  # pytorch/pytorch#124834
    return reference.elu(x.ravel("K")).reshape(x.shape)


@repetitive_fault(CauseKind.STRIDES, function="softplus_backward", caught_by="follows_strides")
def softplus_backward_without_a_gather(x, dy):  # pytorch/pytorch#193389
    return logistic(view_as_contiguous(x)) * view_as_contiguous(dy)

"""Causes that resemble each other: an extra, missing or misplaced clamp, and strides against a second code path."""

import ml_dtypes
import numpy as np
import pytest
from scipy import special

import sigref
from sigref.results.causes import CauseKind
from sigref.results.failure_groups import group_failures

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def compute_silu(x):
    return x * special.expit(x)


def round_to_bfloat16(value):
    return float(ml_dtypes.bfloat16(value))


def list_causes(kernel, function, dtype, keyword):
    report = sigref.check(kernel, function, dtype, effort="quick", keyword=keyword)
    assert report.exit_status == 1
    return {group.cause.kind for group in group_failures(report.results[0]) if group.cause}


@pytest.mark.parametrize(
    ("function", "dtype", "formula", "expected"),
    [
        ("silu(min(x, 10))", "bfloat16", compute_silu, CauseKind.MISSING_CLAMP),
        ("silu(min(x, 10))", "float32", compute_silu, CauseKind.MISSING_CLAMP),
        ("min(7, silu(x))", "float16", compute_silu, CauseKind.MISSING_CLAMP),
        ("softplus(max(x, -20))", "float32", lambda x: np.logaddexp(x, 0), CauseKind.MISSING_CLAMP),
        ("silu(min(x, 10))", "float32", lambda x: compute_silu(np.minimum(x, 7)), CauseKind.CLAMP),
        ("min(max(x, 0), 6.1)", "float32", lambda x: np.clip(x, 0, round_to_bfloat16(6.1)), CauseKind.CONSTANT),
        ("softcap(cap=30.1)", "float32", lambda x: 30.125 * np.tanh(x / 30.125), CauseKind.CONSTANT),
        ("1.05 * silu(x)", "float16", lambda x: np.where(x > 0, 1.044, 1.05) * compute_silu(x), CauseKind.CONSTANT),
        ("silu", "float32", lambda x: compute_silu(np.minimum(x, 10)), CauseKind.CLAMP),
    ],
)
def test_diagnosis_distinguishes_clamp_faults(function, dtype, formula, expected):
    def kernel(x):
        return formula(x.astype(np.float64)).astype(x.dtype)

    assert list_causes(kernel, function, dtype, "binade") == {expected}


def test_diagnosis_does_not_name_strides_for_second_code_path():
    def compute_sigmoid(x):
        """Follow the strides, with a formula that cancels for x < -3, but only down to -6 if `x` is contiguous."""
        exact = special.expit(x.astype(np.float64)).astype(x.dtype)
        min_input = -6 if x.flags.c_contiguous else -np.inf
        return np.where((x > min_input) & (x < -3), 0.5 + 0.5 * np.tanh(x / 2), exact)

    assert CauseKind.STRIDES not in list_causes(compute_sigmoid, "sigmoid", "float32", "strides")

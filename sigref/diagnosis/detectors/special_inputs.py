"""Causes that affect only a few special inputs. Each detector takes a curve or a side that has a wrong output."""

import numpy as np

from sigref.diagnosis.sampled_curve import SampledCurve
from sigref.results.causes import Cause, CauseKind

NEIGHBOUR_COUNT = 6  # samples on each side of an isolated failure
MAX_LAST_FINITE_ERROR = 1 / 4  # absolute; with a greater one, the fault is not confined to infinity
ROUNDING_ERROR_ULP = 0.5
LIMIT_FIX = "Return the limit there."


def detect_dropped_nan(curve: SampledCurve) -> Cause | None:
    """Detect a NaN input that gives a number, on a `curve` that is not constant."""
    nan_outputs = curve.actual[curve.is_wrong & np.isnan(curve.x)]
    if len(nan_outputs) and len(np.unique(curve.actual[np.isfinite(curve.x)])) > 1:
        evidence = f"a NaN input gives {nan_outputs[0]:.7g}, as from a comparison, min or max that drops it"
        return Cause(CauseKind.LOST_NAN, evidence, "Propagate NaN.")
    return None


def detect_domain_clamp(curve: SampledCurve, sample: SampledCurve) -> Cause | None:
    """Detect that `sample`, outside the domain, has the output of the nearest endpoint of the domain on `curve`."""
    inside = curve.select_samples(~np.isnan(curve.expected))
    if not len(inside) or not np.isfinite(sample.actual[0]):
        return None
    endpoint_index = 0 if sample.x[0] < inside.x[0] else -1
    if inside.actual[endpoint_index] == sample.actual[0]:
        evidence = "an input outside the domain gives the output for the nearest endpoint"
        return Cause(CauseKind.CLAMP, evidence, "Return NaN there, or state the clamp as a parameter.")
    return None


def detect_nan_at_infinity(side: SampledCurve) -> Cause | None:
    """Detect a NaN output for an infinite input, with no other failure on `side`."""
    if np.isinf(side.x[side.is_wrong]).all() and np.isnan(side.actual[side.is_wrong]).all():
        evidence = "only an infinite input gives NaN, as from inf − inf, inf / inf or 0 · inf"
        return Cause(CauseKind.INFINITIES, evidence, LIMIT_FIX)
    return None


def detect_wrong_limit(side: SampledCurve) -> Cause | None:
    """Detect an output for an infinite input that is unrelated to the output for the last finite one."""
    last = side.last_finite
    has_jump = np.any((last.actual != side.actual[-1]) & (abs(last.error) < MAX_LAST_FINITE_ERROR))
    if np.isinf(side.x[side.is_wrong]).all() and has_jump:
        return Cause(CauseKind.INFINITIES, "only an infinite input fails", LIMIT_FIX)
    return None


def detect_wrong_zero_sign(side: SampledCurve) -> Cause | None:
    """Detect wrong outputs that compare equal to the expected values: +0 for −0, or the reverse."""
    if (side.actual[side.is_wrong] == side.expected[side.is_wrong]).all():
        evidence = "the outputs are zeros of the wrong sign"
        return Cause(CauseKind.SIGN_OF_ZERO, evidence, "Copy the sign, and avoid adding 0 or negating by 0 − x.")
    return None


def detect_subnormal_input_fault(side: SampledCurve) -> Cause | None:
    """Detect failures at several subnormal inputs, and at no others."""
    float_format = side.operation.input_format.as_float
    abs_x = abs(side.x[side.is_wrong])
    if float_format and len(abs_x) > 1 and ((abs_x > 0) & (abs_x < float_format.smallest_normal)).all():
        fix = "Check code that reads the exponent's bits, or treat them as 0 (DAZ)."
        return Cause(CauseKind.SUBNORMAL_INPUTS, "only these fail, while zero and the normal numbers pass", fix)
    return None


def detect_isolated_failure(curve: SampledCurve, x: float) -> Cause | None:
    """Detect that the round number `x` has a far greater error than its neighbours on the ascending `curve`."""
    float_format = curve.operation.input_format.as_float
    literal = float(f"{x:.4g}") + 0.0  # −0 becomes 0
    if not float_format or not np.isfinite(x):
        return None
    # In a 16-bit type most values have a short decimal form, so only multiples of 1/4 count as round.
    if float_format.decode_scalar(float_format.round_to_code(literal)) != x or (float_format.bits <= 16 and x * 4 % 1):
        return None
    sample = curve.select_samples((curve.x == x) & curve.is_wrong)
    if 0 < abs(x) < float_format.smallest_normal or not len(sample):
        return None
    # A failure at 0 may extend to the subnormal inputs.
    radius = float_format.smallest_normal * 4 if x == 0 else np.spacing(abs(x))
    indices = np.flatnonzero(abs(curve.x - x) < radius)
    if not len(indices):
        return None
    start = indices[0]
    stop = indices[-1] + 1
    neighbour_indices = np.r_[max(start - NEIGHBOUR_COUNT, 0) : start, stop : min(stop + NEIGHBOUR_COUNT, len(curve))]
    neighbours = curve.select_samples(neighbour_indices)
    neighbours = neighbours.select_samples(~np.isnan(neighbours.expected))
    if not len(neighbours) or not np.isfinite(neighbours.actual).all() or neighbours.is_gross.any():
        return None
    if np.isnan(sample.actual).all() and x == 0:
        evidence = "the output is NaN at x = 0, and finite on either side of it"
        return Cause(CauseKind.ZERO_OVER_ZERO, evidence, "Do not divide by x, or return the limit there.")
    neighbour_ulp_error = abs(neighbours.error / neighbours.compute_spacing(neighbours.expected)).max()
    ulp_error = abs(sample.error[0] / sample.compute_spacing(sample.expected)[0])
    is_outlier = not ulp_error <= 8 * neighbour_ulp_error + ROUNDING_ERROR_ULP
    if is_outlier and curve.is_wrong[indices].sum() <= 2 and not (sample.actual[0] == neighbours.actual).all():
        evidence = f"x = {literal:g} itself is wrong, and not the inputs on either side of it"
        return Cause(
            CauseKind.BRANCH_GAP, evidence, "Check < against <=, the sign of zero, and derivatives at a breakpoint."
        )
    return None

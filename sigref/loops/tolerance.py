"""The tolerance of an error spec at one input, and the bounds on it that the fast paths use.

A new term in `compute_tolerance` must keep the lower and the upper bounds at the end of this module valid.
"""

from typing import Any

import numpy as np

from sigref.loops.floats import (
    INFINITY,
    compile_inline,
    compile_loop,
    maximum,
    minimum,
    select,
    to_bits,
    two_product,
    two_sum,
)
from sigref.loops.intrinsics import fma
from sigref.loops.records import AMBIGUOUS, DECIDED, ErrorSpec, OracleValue

MAX_FLOAT64 = float(np.finfo(np.float64).max)
LN_2 = float(np.log(2))


@compile_inline
def select_reference(spec: ErrorSpec, exact: OracleValue) -> OracleValue:
    """Return the value that `spec` measures from: `exact` itself, or `exact` rounded to the output type or to float64.

    A value that overflows the output type is not rounded to it.
    """
    high = exact.high
    low = exact.low
    ulp = exact.ulp
    if spec.rounded_reference + spec.float64_reference > 0:
        is_rounded = (spec.rounded_reference > 0) | (spec.precision == 53)
        high = select(is_rounded & (abs(exact.rounded) < INFINITY), exact.rounded * exact.scale, high)
        low = 0.0
        # Rounding up to a power of two doubles the ULP.
        ulp = select(abs(high) * spec.eps == 2 * ulp, 2 * ulp, ulp)
    return OracleValue(
        rounded=exact.rounded,
        high=high,
        low=low,
        ulp=ulp,
        abs_error_bound=exact.abs_error_bound,
        sensitivity=exact.sensitivity,
        label_sensitivity=exact.label_sensitivity,
        cancellation=exact.cancellation,
        flushable_term=exact.flushable_term,
        scale=exact.scale,
        status=exact.status,
    )


@compile_inline
def is_absolute_input(spec: ErrorSpec, x: float) -> Any:
    """Return True if `x` is in the interval of inputs where `or_absolute` applies."""
    return (x >= spec.or_absolute_from_input) & (x <= spec.or_absolute_up_to_input)


@compile_inline
def is_absolute_reference(spec: ErrorSpec, reference: OracleValue) -> Any:
    """Return True if `reference` is small enough for `or_absolute` to apply."""
    return abs(reference.high) <= spec.or_absolute_up_to_result * reference.scale


@compile_inline
def allows_absolute_tolerance(spec: ErrorSpec, x: float, reference: OracleValue) -> Any:
    """Return True if `or_absolute` applies, because of either `x` or `reference`."""
    return is_absolute_reference(spec, reference) | is_absolute_input(spec, x)


@compile_inline
def compute_input_error_cap(spec: ErrorSpec, reference: OracleValue) -> Any:
    """Return the maximum that `input_error` adds to the tolerance at `reference`, times its scale.

    The cap excludes poles, where |x f′(x) / t| is unbounded. For t = c exp(u) that ratio is about u = ln(t / c), so
    `exponential_cap` raises the cap to `input_error` · u · |t|, with u rounded up to the end of the binade of t.
    """
    magnitude = abs(reference.high)
    ulp_exponent = np.int32((to_bits(reference.ulp) >> 52) - (to_bits(reference.scale) >> 52))
    binade_count = np.float64(ulp_exponent) + spec.precision
    exponent = (binade_count + spec.exponent_offset) * LN_2
    exponential_cap = spec.exponential_cap * spec.input_error * exponent * magnitude
    return maximum(exponential_cap, spec.input_error_cap * maximum(reference.scale, magnitude))


@compile_inline
def compute_tolerance(spec: ErrorSpec, x: float, reference: OracleValue, with_absolute: bool) -> tuple[float, float]:
    """Return the tolerance at `x`, times `reference.scale`, as an unevaluated sum `base + extra`.

    With two parts, a tiny term is not lost beside an integer number of ULP, nor are the low bits of a multiple of t.
    Apart from the terms of `flush_terms`, neither part decreases when |x|, |t|, the ULP, a sensitivity or the
    cancellation increases. `with_absolute` says whether `or_absolute` applies.
    """
    magnitude = abs(reference.high)
    magnitude_lo = select(reference.high < 0, -reference.low, reference.low)
    scale = reference.scale
    abs_x = minimum(abs(x), MAX_FLOAT64)
    min_normal = spec.smallest_normal * scale

    # The ULP, absolute and relative terms.
    normal_rtol = spec.normal_relative + spec.normal_relative_per_x * abs_x
    rtol = spec.relative + select(magnitude < min_normal, 0.0, normal_rtol)
    relative, relative_lo = two_product(rtol, magnitude)
    # An ambiguous quantized value is stored as the midpoint of its two candidate integers.
    is_midpoint = (spec.precision == 0) & (reference.status == AMBIGUOUS)
    ulps = spec.ulp + spec.ulp_per_x * abs_x + select(is_midpoint, 0.5, 0.0)
    subnormal_term = select(magnitude < min_normal, normal_rtol * min_normal, 0.0)
    base, first_error = two_sum(ulps * reference.ulp + subnormal_term, spec.absolute * scale)
    base, second_error = two_sum(base, relative)
    extra = select(base < INFINITY, first_error + second_error + fma(rtol, magnitude_lo, relative_lo), 0.0)

    # Backward error and cancellation.
    cap = compute_input_error_cap(spec, reference)
    extra += minimum(spec.input_error * abs(reference.sensitivity), cap)
    extra += select(spec.exact_labels > 0, 0.0, minimum(spec.input_error * abs(reference.label_sensitivity), cap))
    extra += spec.cancellation * reference.cancellation
    extra += spec.slope_error * (magnitude + reference.cancellation) * minimum(abs_x, spec.precision * LN_2)

    # Underflow of a term, or of the scaled input.
    flush_limit = min_normal * select(spec.times_x > 0, maximum(abs_x, 1.0), 1.0)
    flush_error = select(spec.flush_toward_zero > 0, 0.0, minimum(min_normal, magnitude))
    may_flush = (spec.flush_terms > 0) & (reference.flushable_term > 0) & (reference.flushable_term < flush_limit)
    extra += select(may_flush, minimum(flush_limit, reference.flushable_term + flush_error), 0.0)
    extra += select((spec.flush_terms > 0) & (abs_x < spec.underflow_input), abs(reference.sensitivity), 0.0)

    # `or_relative` and `or_absolute` are a floor under the sum.
    floor, floor_lo = two_product(spec.or_relative, magnitude)
    floor_lo = select(floor < INFINITY, fma(spec.or_relative, magnitude_lo, floor_lo), 0.0)
    absolute = select(with_absolute, spec.or_absolute * scale, 0.0)
    is_absolute = absolute - floor > floor_lo
    floor = select(is_absolute, absolute, floor)
    floor_lo = select(is_absolute, 0.0, floor_lo)
    uses_floor = floor - base > extra - floor_lo
    return select(uses_floor, floor, base), select(uses_floor, floor_lo, extra)


@compile_inline
def compute_flush_gain(spec: ErrorSpec, x: float) -> Any:
    """Return the largest multiplier of an intermediate that may underflow. If |t| < N times this, y may be 0."""
    x_gain = select(spec.flush_times_x > 0, abs(x) * maximum(spec.flush_times_constant, 1.0), 0.0)
    return maximum(x_gain, spec.flush_times_constant)


@compile_inline
def make_bounding_value(
    magnitude: float, ulp: float, sensitivity: float, cancellation: float, scale: float
) -> OracleValue:
    """Return a synthetic oracle value, at which `compute_tolerance` bounds the tolerance of many real ones."""
    return OracleValue(
        rounded=0.0,
        high=magnitude,
        low=0.0,
        ulp=ulp,
        abs_error_bound=0.0,
        sensitivity=sensitivity,
        label_sensitivity=0.0,
        cancellation=cancellation,
        flushable_term=0.0,
        scale=scale,
        status=DECIDED,
    )


# Lower bounds: an output with a smaller error is within the tolerance.


@compile_inline
def bound_reference_shift(spec: ErrorSpec) -> Any:
    """Return the maximum distance in ULP between the exact value and the reference of `spec`."""
    return maximum(spec.rounded_reference / 2, spec.float64_reference * 2.0**-52 / spec.eps)


@compile_inline
def bound_step_tolerance(spec: ErrorSpec) -> float:
    """Return a lower bound in ULP on the error that `or_steps` allows.

    The spacing in the binade below is half an ULP, and the correctly rounded value is up to half an ULP from t.
    """
    return spec.or_steps / 2 - 1


@compile_inline
def compute_min_tile_tolerance(
    spec: ErrorSpec, x0: float, x1: float, exact0: OracleValue, exact1: OracleValue
) -> float:
    """Return a lower bound in ULP on the tolerance from `x0` to `x1`, where t is monotone and in one binade."""
    reference0 = select_reference(spec, exact0)
    reference1 = select_reference(spec, exact1)
    min_magnitude = min(abs(reference0.high), abs(reference1.high))
    strictest = make_bounding_value(min_magnitude, exact0.ulp, sensitivity=0.0, cancellation=0.0, scale=1.0)
    with_absolute = (is_absolute_input(spec, x0) and is_absolute_input(spec, x1)) or (
        is_absolute_reference(spec, reference0) and is_absolute_reference(spec, reference1)
    )
    base = compute_tolerance(spec, min(abs(x0), abs(x1)), strictest, with_absolute)[0]
    return max(base / exact0.ulp - bound_reference_shift(spec), bound_step_tolerance(spec), 0.5)


@compile_loop
def compute_min_normal_tolerance(spec: ErrorSpec, x: float) -> float:
    """Return a lower bound in ULP on the tolerance of any normal t, for inputs of magnitude |`x`| or more."""
    if not spec.precision:  # a quantized type
        return spec.ulp
    # The tolerance in ULP is smallest at the start of a binade. A scale of 0 drops the absolute terms.
    strictest = make_bounding_value(magnitude=1.0, ulp=spec.eps, sensitivity=0.0, cancellation=0.0, scale=0.0)
    base = compute_tolerance(spec, x, strictest, False)[0]
    return float(max(base / spec.eps - bound_reference_shift(spec), bound_step_tolerance(spec)))


@compile_inline
def compute_min_shared_tolerance(spec: ErrorSpec, candidate_spec: ErrorSpec, x: float) -> Any:
    """Return the smaller `compute_min_normal_tolerance` of two specs, for outputs in the range of `spec`.

    It is 0 if `candidate_spec` has a narrower output range.
    """
    contains_range = (candidate_spec.min_output <= spec.min_output) & (candidate_spec.max_output >= spec.max_output)
    return min(compute_min_normal_tolerance(spec, x), compute_min_normal_tolerance(candidate_spec, x)) * contains_range


# Upper bounds: an output with a larger error fails.


@compile_inline
def get_max_quantized_tolerance(spec: ErrorSpec) -> float:
    """Return the tolerance in LSB of a quantized output whose correctly rounded value is decided."""
    return spec.ulp


@compile_inline
def compute_max_tile_tolerance(
    spec: ErrorSpec, max_abs_x: float, max_magnitude: float, exact0: OracleValue, exact1: OracleValue
) -> float:
    """Return an upper bound on |y − t| for an accepted y that is not subnormal or zero, over a smooth tile.

    `exact0` and `exact1` are the values at its endpoints, and `max_magnitude` bounds |t|. Within a tile, no term of the
    tolerance is twice its larger value at the endpoints. Nor is the spacing, within 1 / (2 eps) steps of them.
    """
    ulp = max(exact0.ulp, max_magnitude * spec.eps)
    sensitivity = 2 * max(abs(exact0.sensitivity), abs(exact1.sensitivity))
    cancellation = 2 * max(exact0.cancellation, exact1.cancellation)
    loosest = make_bounding_value(max_magnitude, ulp, sensitivity, cancellation, scale=1.0)
    base, extra = compute_tolerance(spec, max_abs_x, loosest, True)
    bound = 2 * (base + extra + (1 + spec.or_steps) * ulp) + spec.flush_terms * (spec.smallest_normal + cancellation)
    # A product with a condition keeps a NaN, which disables the fast path.
    bound += sensitivity * (spec.flush_terms > 0 and max_abs_x < 2 * spec.underflow_input)
    bound += max_magnitude * (max_magnitude < 2 * spec.smallest_normal * compute_flush_gain(spec, max_abs_x))
    return bound if spec.or_steps * spec.eps < 0.5 else INFINITY


@compile_inline
def may_accept_output(y: Any, hull_min: Any, hull_max: Any, min_normal: Any) -> Any:
    """Return False if `y` must fail, given the exact values widened by `compute_max_tile_tolerance` to a hull.

    That bound does not cover flushed outputs, so any |`y`| below `min_normal` may be accepted.
    """
    return ((y >= hull_min) & (y <= hull_max)) | (abs(y) < min_normal)

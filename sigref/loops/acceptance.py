"""The acceptance test: whether an error spec accepts an output. Every command's verdict comes from `classify_output`.

It is branch-free, so that it is vectorised. Read tests/support/plain_rule.py first: it is the same in plain Python.
"""

from typing import Any

import numpy as np

from sigref.loops.floats import (
    EXPONENT_BITS,
    INFINITY,
    compile_inline,
    compile_loop,
    from_bits,
    invert_power_of_two,
    maximum,
    minimum,
    select,
    to_bits,
    two_sum,
)
from sigref.loops.intrinsics import copy_to_stack, fma
from sigref.loops.records import (
    AMBIGUOUS,
    EARLY_ZERO,
    EXEMPT,
    FAILS,
    FLUSHED,
    INFINITELY_OUT_OF_RANGE,
    MISROUNDED,
    OUT_OF_RANGE,
    PASS,
    RANGE_VIOLATION,
    UNCHECKED,
    UNDECIDED,
    UNKNOWN,
    WRONG_INFINITY,
    WRONG_NAN,
    WRONG_VALUE,
    Array,
    ErrorSpec,
    OracleValue,
)
from sigref.loops.tolerance import (
    MAX_FLOAT64,
    allows_absolute_tolerance,
    compute_flush_gain,
    compute_tolerance,
    select_reference,
)

TERM_REL_ERROR_BOUND = 2.0**-24  # of a table's sensitivity and cancellation


@compile_inline
def load_oracle_value(columns: Any, i: int) -> OracleValue:
    """Return row `i` of `columns`, an `OracleValue` whose fields are arrays."""
    return OracleValue(
        rounded=columns.rounded[i],
        high=columns.high[i],
        low=columns.low[i],
        ulp=columns.ulp[i],
        abs_error_bound=columns.abs_error_bound[i],
        sensitivity=columns.sensitivity[i],
        label_sensitivity=columns.label_sensitivity[i],
        cancellation=columns.cancellation[i],
        flushable_term=columns.flushable_term[i],
        scale=columns.scale[i],
        status=columns.status[i],
    )


@compile_inline
def get_binade_start(spec: ErrorSpec, magnitude: float) -> Any:
    """Return the power of two that sets the spacing at `magnitude`: N for a subnormal."""
    return maximum(from_bits(to_bits(magnitude) & EXPONENT_BITS), spec.smallest_normal)


@compile_inline
def to_ordinal(spec: ErrorSpec, magnitude: float) -> Any:
    """Return the number of positive values of the output type that are at most `magnitude`."""
    normal_bits = to_bits(maximum(magnitude, spec.smallest_normal)) - to_bits(spec.smallest_normal)
    subnormal_fraction = minimum(magnitude, spec.smallest_normal) * invert_power_of_two(spec.smallest_normal)
    subnormal_count = subnormal_fraction * invert_power_of_two(spec.eps)
    return (normal_bits >> np.int64(53 - spec.precision)) + np.int64(subnormal_count)


@compile_inline
def compute_ulp_distance(spec: ErrorSpec, a: float, b: float) -> Any:
    """Return the distance from `a` to `b` in values of the output type, exactly up to 2^53.

    `a` may lie between two values of the type, as the value of a gate does.
    """
    a_ordinal = to_ordinal(spec, abs(a))
    b_ordinal = to_ordinal(spec, abs(b))
    significand = abs(a) / get_binade_start(spec, abs(a)) * invert_power_of_two(spec.eps)
    fraction = select(abs(a) < INFINITY, significand - np.floor(significand), 0.0)
    return select(
        (a < 0) == (b < 0),
        abs(np.float64(a_ordinal - b_ordinal) + fraction),
        np.float64(a_ordinal) + b_ordinal + fraction,
    )


@compile_inline
def is_checked_input(spec: ErrorSpec, x: float, status: float) -> Any:
    """Return True if `spec` checks input `x`, whose oracle value has rounding status `status`."""
    is_in_domain = select(x != x, spec.nan_inputs > 0, (x >= spec.min_input) & (x <= spec.max_input))
    is_in_domain &= ~((x > spec.max_finite_input) & (x < INFINITY))
    return is_in_domain & (status != UNKNOWN)


@compile_inline
def subtract_exact_value(y: float, exact: OracleValue) -> tuple[float, float]:
    """Return (`y` − t) · `exact.scale` as a double-double."""
    difference, difference_lo = two_sum(y * exact.scale, -exact.high)
    return difference, select(abs(difference) < INFINITY, difference_lo - exact.low, 0.0)


@compile_inline
def to_ulp_error(difference: float, difference_lo: float, exact: OracleValue) -> float:
    """Return a result of `subtract_exact_value` in ULP, clamped to the finite numbers."""
    error = difference + difference_lo
    # If the sum absorbed the low half, move its last bit, so that an error just above 2 ULP counts as above 2.
    is_absorbed = (error == difference) & (difference_lo != 0)
    error = select(is_absorbed, fma(abs(difference), np.copysign(2.0**-52, difference_lo), difference), error)
    return maximum(minimum(error * invert_power_of_two(exact.ulp), MAX_FLOAT64), -MAX_FLOAT64)


@compile_inline
def bound_float64_error(spec: ErrorSpec, exact: OracleValue, max_error: float) -> Any:
    """Return a bound on the error of `exact.high` ± `max_error` against the same sum with t rounded to float64.

    The bound is 0 if `exact.high` is known to be that rounded value, or is too small to change the sum. It is
    infinite if the binade of that value is undecided.
    """
    magnitude = abs(exact.high)
    min_normal = spec.smallest_normal * exact.scale
    may_be_smaller = select(exact.high < 0, -exact.low, exact.low) < exact.abs_error_bound
    half_spacing = from_bits((to_bits(magnitude) - may_be_smaller) & EXPONENT_BITS) * 2.0**-53
    is_known = (exact.abs_error_bound == 0) | (abs(exact.low) + exact.abs_error_bound < half_spacing)
    is_known |= magnitude + exact.abs_error_bound < minimum(max_error * 2.0**-55, min_normal)
    crosses_binade = ((to_bits(magnitude) + 4) >> 52 != (to_bits(magnitude) - 4) >> 52) & (magnitude > min_normal)
    return select(
        is_known, 0.0, select(crosses_binade, INFINITY, exact.abs_error_bound + (magnitude + max_error) * 2.0**-50)
    )


@compile_inline
def is_in_float64_interval(spec: ErrorSpec, y: float, reference: OracleValue, max_error: float) -> Any:
    """Return True if `y` lies in `reference` ± `max_error`, with both endpoints rounded to float64.

    With `overflow_within_tolerance`, an endpoint beyond the largest number is infinite. A NaN is in no interval.
    """
    limit = select(spec.overflow_within_tolerance > 0, spec.max_finite * reference.scale, INFINITY)
    lower = reference.high - max_error
    upper = reference.high + max_error
    lower = select(abs(lower) > limit, lower * INFINITY, lower)
    upper = select(abs(upper) > limit, upper * INFINITY, upper)
    return (lower <= y * reference.scale) & (y * reference.scale <= upper)


@compile_inline
def classify_output(spec: ErrorSpec, x: float, y: float, exact: OracleValue) -> tuple[Any, float]:
    """Return the flags of output `y` for input `x`, and its signed error in ULP (0 where no error is counted).

    An output that fails here may still pass for a substituted input (DAZ, for example). `AccuracyChecker` tries those.
    """
    rounded = exact.rounded
    high = exact.high
    low = exact.low
    scale = exact.scale
    magnitude = abs(high)
    min_normal = spec.smallest_normal
    max_finite = spec.max_finite * scale
    is_measurable = (magnitude * 0.25 < max_finite) & (abs(y) < INFINITY)
    reference = select_reference(spec, exact)
    base, extra = compute_tolerance(spec, x, reference, allows_absolute_tolerance(spec, x, reference))
    # An error within this margin of the tolerance is left to the mpmath oracle, whose error bound is 0.
    margin = select(exact.abs_error_bound > 0, exact.abs_error_bound + abs(extra) * TERM_REL_ERROR_BOUND, 0.0)

    # Compare the error with the tolerance.
    difference, difference_lo = subtract_exact_value(y, exact)
    error = difference + difference_lo
    slack = select(error > 0, (base - difference) - difference_lo, (base + difference) + difference_lo) + extra
    is_close = slack >= -(abs(low) + abs(extra)) * 2.0**-50  # both have a few rounding errors, and equality must pass
    is_undecided = abs(slack) < margin
    if spec.rounded_reference + spec.float64_reference > 0:
        max_error = base + extra
        distance = abs(y * scale - reference.high)
        is_rounded = spec.rounded_reference > 0
        is_near_rounded = (distance <= max_error) & (abs(rounded) < INFINITY)
        is_close = select(is_rounded, is_near_rounded, is_in_float64_interval(spec, y, reference, max_error))
        reference_error = select(is_rounded, 0.0, bound_float64_error(spec, exact, max_error))
        tolerance_error = select(exact.abs_error_bound > 0, abs(extra) * TERM_REL_ERROR_BOUND, 0.0)
        is_undecided = abs(max_error - distance) < reference_error + tolerance_error
    # The float64 interval applies to infinite outputs too, and far beyond the largest number.
    is_in_interval = is_close & (spec.float64_reference > spec.rounded_reference) & (magnitude < INFINITY)
    if spec.or_steps > 0:
        is_close |= (compute_ulp_distance(spec, y, rounded) <= spec.or_steps) & (rounded == rounded)

    # Exempt a flushed output.
    magnitude_lo = select(high < 0, -low, low)
    oriented_y = select(high < 0, -y, y) * scale  # positive if y has the sign of t
    may_flush = (spec.flush_to_subnormal > 0) & (abs(y) < min_normal)
    may_flush &= ~((spec.flush_keeps_sign > 0) & (oriented_y < 0) & (magnitude > 0))
    may_flush &= ~((spec.flush_toward_zero > 0) & ((oriented_y < 0) | (oriented_y > magnitude)))
    may_flush = select(y == 0, spec.flush_to_zero > 0, may_flush)
    flush_slack = ((min_normal * scale + base) - magnitude) - magnitude_lo + extra
    is_exempt = may_flush & (flush_slack > 0)
    is_undecided |= may_flush & (abs(flush_slack) < margin)

    # Exempt any output from 0 to 2t where an intermediate factor underflows.
    underflow_limit = min_normal * scale * compute_flush_gain(spec, x)
    underflow_slack = minimum(
        (underflow_limit - magnitude) - magnitude_lo, (2 * magnitude - oriented_y) + 2 * magnitude_lo
    )
    may_underflow = (underflow_limit > 0) & (oriented_y >= 0)
    is_exempt |= may_underflow & (underflow_slack > 0)
    is_undecided |= may_underflow & (abs(underflow_slack) < margin)

    # Special values, the sign of zero, and the range.
    is_infinite_input = abs(x) == INFINITY
    requires_exact = (is_infinite_input & (spec.exact_limits > 0)) | ((x == 0) & (spec.exact_at_zero > 0))
    requires_exact &= (high == rounded * scale) & (low == 0)
    is_nan = y != y
    expects_nan = rounded != rounded
    has_wrong_sign = (y == 0) & ((to_bits(y) ^ to_bits(rounded)) < 0)
    has_wrong_sign &= ~((high == 0) & ((spec.ignores_zero_sign > 0) | (exact.status == AMBIGUOUS)))
    is_equal = (y == rounded) | (is_nan & expects_nan)
    is_equal |= (exact.status == AMBIGUOUS) & (abs(error) <= exact.ulp / 2)
    is_out_of_range = (y < spec.min_output) | (y > spec.max_output)
    violates_range = is_out_of_range & (spec.range > 0)

    # An overflow passes if a value within the tolerance overflows, which starts half an ULP past the largest number.
    may_overflow = select(spec.overflow_value != spec.overflow_value, is_nan, y == np.copysign(INFINITY, high))
    may_overflow &= (spec.overflow_within_tolerance > 0) & ~requires_exact
    is_tolerated = (is_measurable | is_in_interval) & ~requires_exact & is_close
    is_tolerated |= may_overflow & (magnitude < INFINITY) & ((magnitude - max_finite) + (base + extra) >= exact.ulp / 2)
    passes = is_equal | is_tolerated | (is_measurable & ~requires_exact & is_exempt)
    requires_sign = (spec.signed_zero > 0) | ((spec.zero_keeps_sign > 0) & (x == 0))
    requires_sign |= (spec.limit_keeps_sign > 0) & is_infinite_input
    passes &= ~violates_range & ~(has_wrong_sign & requires_sign)
    passes |= is_nan & is_infinite_input & (spec.nan_at_infinity > 0)
    may_saturate = (spec.saturate > 0) & ~(abs(rounded) < INFINITY) & (magnitude > max_finite)
    passes |= may_saturate & (y == np.copysign(spec.max_finite, high))

    # Encode the kind and the flags.
    is_early_zero = (y == 0) & ~is_equal
    is_flushed = passes & is_measurable & is_exempt & ~is_equal & (is_early_zero | ~is_close)
    range_kind = select(abs(y) == INFINITY, INFINITELY_OUT_OF_RANGE, OUT_OF_RANGE)
    kind = select(is_early_zero, EARLY_ZERO, select(is_measurable, WRONG_VALUE, WRONG_INFINITY))
    kind = select(is_nan | expects_nan, WRONG_NAN, select(violates_range, range_kind, kind)) | FAILS
    flags = select(passes, select(is_equal | (is_tolerated & ~is_flushed), PASS, EXEMPT), kind)
    flags |= (
        select(is_equal & ~has_wrong_sign, 0, MISROUNDED)
        | select(is_flushed, FLUSHED, 0)
        | select(is_out_of_range, RANGE_VIOLATION, 0)
    )
    flags = select((is_undecided & is_measurable & ~is_equal) | (exact.abs_error_bound == INFINITY), UNDECIDED, flags)
    is_checked = is_checked_input(spec, x, exact.status)
    has_error = is_checked & is_measurable & ~is_flushed & (flags != UNDECIDED)
    return select(is_checked, flags, UNCHECKED), select(has_error, to_ulp_error(difference, difference_lo, exact), 0.0)


@compile_loop
def classify_outputs(specs: Array, xs: Array, ys: Array, oracle_values: Any, flags: Array, errors: Array) -> int:
    """Fill `flags` and `errors` for the outputs `ys` under `specs[0]`, and return the union of the flags."""
    spec = copy_to_stack(specs[0])
    flag_union = 0
    for i in range(len(xs)):
        flags[i], errors[i] = classify_output(spec, xs[i], ys[i], load_oracle_value(oracle_values, i))
        flag_union |= flags[i]
    return flag_union


@compile_loop
def compute_tolerances(specs: Array, xs: Array, oracle_values: Any, tolerances: Array, underflow_limits: Array) -> int:
    """Fill `tolerances`, in ULP, and `underflow_limits`: the |t| below which an intermediate factor may be flushed."""
    spec = copy_to_stack(specs[0])
    for i in range(len(xs)):
        exact = load_oracle_value(oracle_values, i)
        reference = select_reference(spec, exact)
        base, extra = compute_tolerance(spec, xs[i], reference, allows_absolute_tolerance(spec, xs[i], reference))
        tolerances[i] = maximum((base + extra) / exact.ulp, spec.or_steps)
        underflow_limits[i] = spec.smallest_normal * compute_flush_gain(spec, xs[i])
    return 0


@compile_loop
def count_monotonicity_violations(ys: Array, monotonicity: int) -> int:
    """Return the number of adjacent pairs in `ys` that decrease (if `monotonicity` > 0) or increase (otherwise)."""
    lower, upper = (ys[:-1], ys[1:]) if monotonicity > 0 else (ys[1:], ys[:-1])
    count = np.int32(0)
    for i in range(len(lower)):
        count = np.int32(count + np.int32(upper[i] < lower[i]))
    return int(count)

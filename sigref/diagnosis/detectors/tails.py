"""Causes that are recognized by the shape of the error. Each detector takes a side, in outward order.

Except for `detect_divergence`, the side must have a wrong output.
"""

import numpy as np

from sigref.diagnosis.detectors import failure_boundaries
from sigref.diagnosis.sampled_curve import MIN_DISTINCT_OUTPUTS, SampledCurve
from sigref.expressions.graph import Op, walk_nodes
from sigref.formats.registry import Floats
from sigref.results.causes import Cause, CauseKind

TRANSCENDENTAL_OPS = (Op.EXP, Op.LOG, Op.TANH, Op.ATAN, Op.ERF)
EPSILON_FIX = "Remove it, and use a stable formula."

# Underflow.
MAX_FLUSH_MULTIPLIER = 2**10  # at a greater |x|, a factor that x multiplies has long been zero
MAX_WIDE_SMALLEST_NORMAL = 1e-30  # of a type with the exponent range of float32, or more
MAX_UNDERFLOW_ERROR = 2.0**-8  # relative
RECIPROCAL_FLUSH_MARGIN = 1.1  # a flushed 1 / x first shows within this factor of 1 / smallest_normal
# Wrong limits, signs and exponents.
MAX_THRESHOLD_UNCERTAINTY = 0.01  # in x
MIN_NEGATED_FRACTION = 0.95
MAX_OVERSHOOT = 2.0**-5
EXPONENT_ATOL = 0.01  # between log2(actual / expected) and an integer
MIN_POWER_OF_TWO_FRACTION = 0.9
# Clamps.
MIN_CLAMP_SAMPLES = 8
MAX_TINY_PLATEAU = 1e-3  # an exponential tail is too steep to compare with a plateau below this
JUMP_NEIGHBOURHOOD = 0.99  # the error before a jump at x is measured from this multiple of x
# Added constants.
MAX_TAIL_EPSILON = 0.01
EPSILON_RTOL = 0.3  # between the mean offset and the constant that the limit implies
# Approximations outside their range. The errors are relative.
MAX_BRANCH_GAP_RATIO = 1.1  # between the last wrong x and the next, which passes
MAX_BRANCH_ERROR = 0.25
MAX_CONVERGED_ERROR = 0.005
MIN_DIVERGED_ERROR = 0.5
MIN_FITTED_RADIUS = 0.25  # in x


def detect_flush_to_zero(side: SampledCurve) -> Cause | None:
    """Detect outputs that are 0 where the exact value, or the factor that x multiplies, is subnormal."""
    wrong = side.select_samples(side.is_wrong)
    float_format = side.operation.output_format.as_float
    if not float_format or not (wrong.actual == 0).all():
        return None
    multiplier = np.clip(abs(wrong.x), 1, MAX_FLUSH_MULTIPLIER)
    if (abs(wrong.expected) < float_format.smallest_normal * multiplier).all():
        evidence = "outputs are 0 only where they, or one of their factors, are subnormal"
        return Cause(CauseKind.FLUSH, evidence, "Keep subnormal values, or apply the larger factor first.")
    return None


def detect_intermediate_underflow(side: SampledCurve) -> Cause | None:
    """Detect precision that is lost only where a small multiple of x, or 1 / x, is subnormal in a wide type."""
    wrong = side.select_samples(side.is_wrong)
    float_format = side.operation.output_format.as_float
    if not float_format or float_format.smallest_normal > MAX_WIDE_SMALLEST_NORMAL or len(wrong) < 4:
        return None
    smallest_normal = float_format.smallest_normal
    abs_x = abs(wrong.x)
    is_small_error = abs(wrong.error / wrong.expected) < MAX_UNDERFLOW_ERROR
    if np.all(is_small_error & (abs_x < smallest_normal * 2**16) & (abs(wrong.error) < smallest_normal)):
        evidence = f"precision is lost only below |x| = {abs_x.max():.2g}, where a small multiple of x is subnormal"
        return Cause(CauseKind.UNDERFLOW, evidence, "Return the series' first term for tiny x.")
    is_flushed = abs_x.min() * smallest_normal < RECIPROCAL_FLUSH_MARGIN and np.all(wrong.actual == 0)
    if np.all(abs_x >= 1 / smallest_normal) and (is_flushed or is_small_error.all()):
        evidence = f"precision is lost only beyond |x| = {abs_x.min():.2g}, where 1 / x is subnormal"
        return Cause(CauseKind.UNDERFLOW, evidence, "Divide instead of multiplying by a reciprocal.")
    return None


def detect_swapped_limits(side: SampledCurve) -> Cause | None:
    """Detect outputs that equal the opposite tail's finite limit beyond a threshold x that is a multiple of 0.5."""
    limits = side.operation.function.range
    float_format = side.operation.input_format.as_float
    if not float_format or not np.isfinite(limits).all() or not (boundary := failure_boundaries.find_boundary(side)):
        return None
    last_correct, first_wrong = boundary
    beyond = side.select_samples(abs(side.x) >= abs(first_wrong))
    threshold = np.rint(2 * first_wrong) / 2
    uncertainty = abs(first_wrong - last_correct) * 2
    is_round = float_format.bits > 16 and abs(first_wrong - threshold) <= uncertainty < MAX_THRESHOLD_UNCERTAINTY
    is_constant = np.all((beyond.actual == side.actual[-1]) & beyond.is_wrong)
    if is_round and is_constant and side.actual[-1] + side.expected[-1] == sum(limits):
        evidence = f"beyond x = {threshold:g} the output is the limit of the opposite tail"
        return Cause(CauseKind.FORMULA_MISMATCH, evidence, "Check the signs of the branches that saturate.")
    return None


def detect_wrong_sign(side: SampledCurve) -> Cause | None:
    """Detect outputs that are the negated exact values."""
    wrong = side.select_samples(side.is_wrong & (side.expected != 0))
    if len(np.unique(wrong.actual)) < MIN_DISTINCT_OUTPUTS:
        return None
    if np.mean(abs(wrong.actual + wrong.expected) <= abs(wrong.expected) / 64) > MIN_NEGATED_FRACTION:
        evidence = f"from x = {wrong.x[0]:.4g} outward, the outputs have the correct magnitude and the wrong sign"
        return Cause(CauseKind.FORMULA_MISMATCH, evidence, "Check the sign in that branch.")
    return None


def detect_overshoot(side: SampledCurve) -> Cause | None:
    """Detect outputs that are slightly outside the function's range."""
    low, high = side.operation.function.range
    excess = np.maximum(low - side.actual, side.actual - high)[side.is_wrong]
    if ((excess > 0) & (excess < MAX_OVERSHOOT)).all():
        evidence = f"the output exceeds the range by at most {excess.max():.2g}, where the function nears its limit"
        return Cause(CauseKind.OVERSHOOT, evidence, "Clamp the output.")
    return None


def detect_wrong_exponent(side: SampledCurve) -> Cause | None:
    """Detect outputs whose significand is correct, and whose exponent is off by varying amounts."""
    is_normal = abs(side.expected) > side.compute_spacing(side.expected) / side.eps / 2
    wrong = side.select_samples(side.is_wrong & np.isfinite(side.actual) & is_normal)
    log_ratios = np.log2(wrong.actual / wrong.expected)
    exponents = np.rint(log_ratios)
    if (
        len(np.unique(exponents)) > 3
        and np.mean(abs(log_ratios - exponents) < EXPONENT_ATOL) > MIN_POWER_OF_TWO_FRACTION
    ):
        evidence = "the outputs have the correct significand and a wrong exponent"
        return Cause(CauseKind.RANGE_REDUCTION, evidence, "Check how the integer part of x / ln 2 becomes an exponent.")
    return None


def detect_clamp(side: SampledCurve) -> Cause | None:
    """Detect a plateau: the output is correct up to some x, beyond which it, or its ratio to x, is constant."""
    finite = side.select_samples(np.isfinite(side.x) & np.isfinite(side.expected))
    if len(finite) < MIN_CLAMP_SAMPLES:
        return None
    return _detect_plateau(side, finite, is_ratio=False) or _detect_plateau(side, finite, is_ratio=True)


def _detect_plateau(side: SampledCurve, finite: SampledCurve, *, is_ratio: bool) -> Cause | None:
    """Detect a plateau of the outputs, or of their ratios to x, in `finite`: the finite samples of `side`."""
    actual = finite.actual / finite.x if is_ratio else finite.actual
    expected = finite.expected / finite.x if is_ratio else finite.expected
    finite_indices = np.flatnonzero(np.isfinite(actual))
    if len(finite_indices) < MIN_CLAMP_SAMPLES:
        return None
    last = finite_indices[-1]
    if not is_ratio and last < len(actual) - 1:
        return None
    plateau = actual[last]
    tolerance = 2 * side.eps * abs(plateau) if is_ratio else 0
    is_off_plateau = ~(abs(actual[: last + 1] - plateau) <= tolerance)
    start = int(np.flatnonzero(np.append(True, is_off_plateau))[-1])
    if is_ratio and not abs(finite.x[last]) > 2 * abs(finite.x[start]):
        return None
    if not start or len(actual) - start <= 4:
        return None
    tail = side.select_samples(slice(start, None))
    if not np.isfinite(tail.actual[tail.is_wrong & np.isfinite(tail.x)]).all():
        return None
    if not np.any(tail.is_wrong & (np.isfinite(tail.x) | (tail.actual == plateau) | is_ratio)):
        return None
    # Any wrong output before the plateau must have a much smaller error than those on it.
    head = finite.select_samples(slice(start))
    max_head_error = abs(head.error[head.is_wrong]).max(initial=0)
    if not is_ratio and plateau and not expected[-1] and max_head_error < 2 * side.eps:  # only cancellation
        max_head_error = 0
    if not max_head_error <= abs(finite.error[start:]).max() / 4:
        return None
    if _is_offset_before_plateau(actual, expected, start) or _is_correct_until_breakpoint(finite, start):
        return None
    if finite.is_gross[start - 1]:
        return None
    return _classify_plateau(finite, start, plateau, expected, is_ratio=is_ratio)


def _is_offset_before_plateau(actual: Floats, expected: Floats, start: int) -> bool:
    """Return True if the median error just before index `start` exceeds half the plateau's peak error, in its sign.

    This indicates a wrong constant, not a clamp.
    """
    errors = actual - expected
    plateau_errors = np.nan_to_num(errors[start:], posinf=0, neginf=0)
    max_error = plateau_errors[abs(plateau_errors).argmax()]
    return bool(np.median(errors[max(start - 8, 0) : start]) * max_error > max_error**2 / 2)


def _is_correct_until_breakpoint(side: SampledCurve, start: int) -> bool:
    """Return True if the plateau from index `start` is correct up to a later breakpoint of the formula.

    The formula then leaves the plateau, and the kernel lacks that branch.
    """
    wrong_inputs = side.x[start:][side.is_wrong[start:]]
    if not len(wrong_inputs) or start + 1 == len(side):
        return False
    low, high = sorted((side.x[start + 1], wrong_inputs[0]))
    is_near = abs(side.x[start] - wrong_inputs[0]) < abs(wrong_inputs[0]) / 16
    return not is_near and any(low <= x <= high for x in side.operation.function.breakpoints)


def _find_plateau_breakpoint(side: SampledCurve) -> float | None:
    """Return the breakpoint of the formula beyond which it is constant on this side, if there is one."""
    breakpoints = [x for x in side.operation.function.breakpoints if side.x.min() < x < side.x.max()]
    outermost = max(breakpoints, key=lambda x: x * np.sign(side.x[-1] - side.x[0]), default=None)
    if outermost is None:
        return None
    expected = side.expected[(side.x - outermost) * (side.x[-1] - outermost) > 0]  # empty if the products underflow
    return outermost if len(expected) and np.all(expected == expected[-1]) else None


def _classify_plateau(
    side: SampledCurve, start: int, plateau: float, expected: Floats, *, is_ratio: bool
) -> Cause | None:
    """Return the cause of `plateau` from index `start`, or None. If `is_ratio`, it and `expected` are divided by x."""
    quantity = "factor of x" if is_ratio else "output"
    output_format = side.operation.output_format
    x = side.x[start]
    limit = expected[-1]
    spacing = side.compute_spacing(np.array(plateau))
    limit_tolerance = spacing / 4 if output_format.has_nan else 0
    if abs(plateau - limit) > limit_tolerance:
        low, high = sorted(expected[[start - 1, start]])
        rounding_error = 16 * spacing
        slack = rounding_error + abs(side.error[max(start - 8, 0) : start]).max() / (abs(x) if is_ratio else 1)
        # The outputs must reach the plateau without a jump, and be near the exact values where they do.
        is_smooth = high - low + slack - rounding_error <= max(abs(low), abs(high), side.eps) / 4
        is_smooth = is_smooth or (abs(x) > 1 and abs(plateau) < MAX_TINY_PLATEAU)
        if not (low - 2 * slack <= plateau <= high + 2 * slack and is_smooth and abs(x) > side.eps):
            return None
        evidence = f"the {quantity} stays at {plateau:.7g} beyond x = {x:.4g}"
        if not is_ratio and (bound := _find_plateau_breakpoint(side)) is not None:
            evidence += f", but the formula stays at {limit:.7g} beyond x = {bound:.4g}"
            kind = CauseKind.CONSTANT if abs(plateau - limit) < abs(limit) / 64 else CauseKind.CLAMP
            return Cause(kind, evidence, "Check the clamp's bound, and the type that stores it.")
        return Cause(CauseKind.CLAMP, evidence, "Remove the clamp, or move it out to where the type saturates.")
    # Outputs that reach the limit without a jump have cancelled instead, and an overflow is not a threshold.
    previous_x = side.x[start - 1]
    previous_error = abs(side.sample_between(previous_x * JUMP_NEIGHBOURHOOD, previous_x, 64).error).max(initial=0)
    has_jump = abs(side.error[start]) > 4 * previous_error or not side.is_wrong[: start + 1].any()
    if not has_jump or failure_boundaries.is_at_exp_overflow(side, (previous_x, x)):
        return None
    evidence = f"the {quantity} jumps to its limit at x = {x:.4g}, which is too early for {output_format.name}"
    return Cause(CauseKind.CLAMP, evidence, "Move the threshold out, or remove it.")


def detect_added_epsilon(side: SampledCurve) -> Cause | None:
    """Detect outputs that converge to a wrong limit, as when a small constant keeps a value away from 0."""
    wrong = side.select_samples(side.is_wrong & np.isfinite(side.x + side.expected))
    limit = side.actual[-1]
    if len(wrong) < 16 or not side.operation.output_format.as_float or not np.isfinite(limit) or not limit:
        return None
    sign = -np.sign(limit)
    models = [
        (limit, "the output", wrong.expected + limit),
        (np.exp(sign * limit), "the logarithm's argument", sign * np.logaddexp(sign * wrong.expected, sign * limit)),
    ]
    spacing = wrong.compute_spacing(wrong.actual)
    is_gradual = np.count_nonzero((wrong.actual != limit) & (abs(wrong.error) > 16 * spacing)) > 4
    tolerance = abs(wrong.error) / 8 + 4 * spacing
    for epsilon, operand, predicted in models:
        if abs(epsilon) < MAX_TAIL_EPSILON and is_gradual and np.all(abs(wrong.actual - predicted) <= tolerance):
            return Cause(CauseKind.EPSILON, f"{epsilon:.3g} is added to {operand}", EPSILON_FIX)
    return _detect_epsilon_in_noise(wrong, limit)


def _detect_epsilon_in_noise(wrong: SampledCurve, limit: float) -> Cause | None:
    """Detect a constant in a logarithm that is no larger than the rounding errors of 1 − p, whose mean is zero."""
    if not any(node.op is Op.LOG for node in walk_nodes(wrong.operation.function.expression)):
        return None
    sign = -np.sign(limit) if abs(limit) > 1 else 1  # `limit` is ±log(epsilon), or log(1 + epsilon)
    actual_argument = np.exp(sign * wrong.actual)
    expected_argument = np.exp(sign * wrong.expected)
    limit_argument = float(np.exp(sign * limit))
    epsilon = limit_argument if abs(limit) > 1 else limit_argument - 1
    is_off_limit = abs(actual_argument - limit_argument) > 16 * max(abs(epsilon), wrong.eps)
    offsets = (actual_argument - expected_argument)[is_off_limit]
    if (
        len(offsets) > 64
        and abs(epsilon) < MAX_TAIL_EPSILON
        and abs(np.mean(offsets) / epsilon - 1) < EPSILON_RTOL
        and np.ptp(offsets) < 8 * wrong.eps
    ):
        evidence = f"about {abs(np.mean(offsets)):.1g} is added to the logarithm's argument"
        return Cause(CauseKind.EPSILON, evidence, EPSILON_FIX)
    return None


def detect_late_branch_switch(side: SampledCurve) -> Cause | None:
    """Detect a small error that grows smoothly outward and ends abruptly, where the next branch takes over."""
    wrong = side.select_samples(side.is_wrong)
    last = int(np.flatnonzero(side.is_wrong)[-1])
    errors = abs(wrong.error / wrong.expected)
    if len(errors) < 12 or last + 1 == len(side) or abs(side.x[last + 1] / side.x[last]) > MAX_BRANCH_GAP_RATIO:
        return None
    is_growing = (np.diff(errors) > -4 * side.eps).all() and 2 * errors[0] < errors[-1] < MAX_BRANCH_ERROR
    if is_growing and errors[-1] > 8 * side.eps and abs(side.error[last + 1]) < abs(side.error[last]) / 2:
        evidence = f"the error grows smoothly up to x = {side.x[last]:.3g}, and ends there"
        return Cause(CauseKind.APPROXIMATION_OUT_OF_RANGE, evidence, "Switch to the next branch sooner, or add a term.")
    return None


def detect_divergence(side: SampledCurve) -> Cause | None:
    """Detect an approximation that is accurate near the center, and whose error then grows smoothly without bound."""
    function = side.operation.function
    if not any(node.op in TRANSCENDENTAL_OPS for node in walk_nodes(function.expression)):
        return None
    scales = np.maximum(abs(side.expected), 1)
    scaled_errors = np.nan_to_num(abs(side.error) / scales, nan=np.inf)
    scaled_errors[np.isinf(side.expected) | np.isinf(side.x)] = 0
    outer = int((scaled_errors > MIN_DIVERGED_ERROR).argmax())
    accurate_indices = np.flatnonzero(scaled_errors[:outer] < MAX_CONVERGED_ERROR)
    if not outer or not len(accurate_indices) or not np.isfinite(scaled_errors[outer]):
        return None
    inner = accurate_indices[-1]
    inner_x = side.x[inner]
    transition = side.sample_between(inner_x, side.x[outer])
    errors = abs(transition.error)
    is_smooth = (
        len(errors) > 12
        and (np.diff(errors) > -4 * transition.compute_spacing(transition.actual)[1:]).all()
        and np.diff(errors).max() < errors[-1] / 4
        and side.actual[outer] != side.actual[inner]
    )
    is_unbounded = np.nanmax(abs(side.actual[outer:]) / scales[outer:], initial=0) > 4
    is_plausible_radius = (
        inner_x / side.x[outer] > 1 / 64 and MIN_FITTED_RADIUS < abs(inner_x) < 4 * function.saturation_interval[0]
    )
    if is_smooth and is_unbounded and is_plausible_radius:
        evidence = f"the output is accurate up to about x = {inner_x:.2g}, and then diverges smoothly"
        return Cause(CauseKind.APPROXIMATION_OUT_OF_RANGE, evidence, "Clamp x to the range that it was fitted on.")
    return None

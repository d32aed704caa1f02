"""Causes that affect the whole curve, but that no fault model reproduces. Each detector takes the whole curve."""

from dataclasses import replace

import numpy as np

from sigref.diagnosis.curve_fit import FLOAT64_NOISE, estimate_noise
from sigref.diagnosis.sampled_curve import MIN_DISTINCT_OUTPUTS, SampledCurve
from sigref.formats.registry import COMMON_FLOATS, Floats, Mask
from sigref.inputs import edge_cases
from sigref.results.causes import Cause, CauseKind

TYPE_NAMES_BY_PRECISION = {8: "bfloat16", 11: "float16 or TF32", 24: "float32"}
MAX_APPROXIMATION_ERROR = 2.0**-4  # relative; a kernel with a greater error does not approximate the function
MIN_CENTRAL_SAMPLES = 50
# Narrow types.
MIN_MATCHING_FRACTION = 0.97
NARROW_ERROR_QUANTILE = 0.9
STAIRCASE_PROBE_INPUTS = (-2.3, -1.2, -0.55, 0.55, 1.2, 2.3)
MIN_STEP_WIDTH_SPREAD = 0.2  # relative to the narrowest step
# Coarse approximations.
MIN_COARSE_WRONG_FRACTION = 0.1
COARSE_ERROR_QUANTILE = 0.75
# Unknown functions.
MIN_UNKNOWN_WRONG_FRACTION = 0.9
MIN_UNKNOWN_FAR_FRACTION = 0.4


def detect_narrow_precision(curve: SampledCurve) -> Cause | None:
    """Detect an argument, an intermediate value or an output that is rounded to fewer bits than the output type has."""
    float_format = curve.operation.output_format.as_float
    central = curve.select_central()
    if not float_format or len(central) < MIN_CENTRAL_SAMPLES or not central.is_wrong.any():
        return None
    if len(np.unique(central.actual)) < MIN_DISTINCT_OUTPUTS:
        return None
    stable_scale, loose_scale = (noise / max(float_format.eps, FLOAT64_NOISE) for noise in estimate_noise(central))
    for precision, type_name in TYPE_NAMES_BY_PRECISION.items():
        roundoff = 2.0**-precision
        if precision > float_format.precision - 3 or not _is_mostly_true(
            abs(central.error) < 16 * roundoff * loose_scale
        ):
            continue
        typical_error = float(np.quantile(abs(central.error) / stable_scale, NARROW_ERROR_QUANTILE)) / roundoff
        if quantity := _identify_rounded_quantity(central, precision, typical_error):
            evidence = f"{quantity} is rounded to {precision} bits, as in {type_name}"
            return Cause(CauseKind.LOW_INTERMEDIATE_PRECISION, evidence, f"Keep it in {float_format.name} or wider.")
    return None


def detect_narrow_range(curve: SampledCurve) -> Cause | None:
    """Detect float16 by its subnormal outputs, in an output type that is too coarse to show float16's rounding."""
    float_format = curve.operation.output_format.as_float
    float16 = COMMON_FLOATS["float16"]
    wrong = curve.select_samples(curve.is_wrong & np.isfinite(curve.x + curve.actual))
    if not float_format or float_format.max_finite <= float16.max_finite or len(np.unique(wrong.actual)) < 8:
        return None
    smallest_subnormal = float16.decode_scalar(1)
    is_subnormal = abs(wrong.expected) < float16.smallest_normal
    is_near = abs(wrong.error) < 4 * smallest_subnormal * wrong.intermediate_magnitude
    is_multiple = wrong.actual % smallest_subnormal == 0
    if _is_mostly_true(is_subnormal & is_near & is_multiple) and np.any(abs(wrong.actual) == smallest_subnormal):
        evidence = "small outputs are multiples of 6e-08, the smallest subnormal of float16"
        return Cause(CauseKind.LOW_INTERMEDIATE_PRECISION, evidence, f"Keep them in {float_format.name} or wider.")
    return None


def detect_coarse_approximation(curve: SampledCurve) -> Cause | None:
    """Detect a small error, far above rounding, that oscillates as that of a table or a fitted polynomial does."""
    central = curve.select_central()
    if len(central) < MIN_CENTRAL_SAMPLES or central.is_wrong.mean() < MIN_COARSE_WRONG_FRACTION:
        return None
    errors = abs(central.error)
    noise = estimate_noise(central)[0]
    is_large = abs(central.expected) > abs(central.expected).max() / 16  # where nothing cancels
    is_small_error = np.all(errors < MAX_APPROXIMATION_ERROR * np.maximum(abs(central.expected), central.factor))
    # Rounding errors that a formula amplifies in its tails oscillate too, but are small near the center.
    is_inner = is_large & (abs(central.x - np.median(central.x)) <= np.ptp(central.x) / 5)
    is_above_rounding = all(
        np.quantile((errors / noise)[mask], COARSE_ERROR_QUANTILE) > 4 for mask in (is_large, is_inner) if mask.any()
    )
    if is_small_error and is_above_rounding and _count_oscillations(central.error, noise) >= 4:
        evidence = (
            f"from x = {central.x[0]:.2g} to {central.x[-1]:.2g} the error oscillates by up to {errors.max():.2g}, "
            "as that of a table, a short polynomial or a hardware estimate does"
        )
        return Cause(
            CauseKind.COARSE_APPROXIMATION,
            evidence,
            "Add terms, entries or a Newton step, or gate on a looser profile.",
        )
    return None


def detect_unknown_function(curve: SampledCurve) -> Cause | None:
    """Detect smooth outputs that are far from the exact values in the whole central region, or on one side of 0."""
    central = curve.select_central()
    for is_on_side in (central.x < 0, central.x > 0):
        if 4 * is_on_side.sum() > len(central) and not central.is_wrong[is_on_side].any():
            central = central.select_samples(~is_on_side)
            break
    if (
        len(central) < MIN_CENTRAL_SAMPLES
        or central.is_wrong.mean() < MIN_UNKNOWN_WRONG_FRACTION
        or len(np.unique(central.actual)) < MIN_DISTINCT_OUTPUTS
    ):
        return None
    errors = abs(central.error)
    far_fraction = np.mean(errors > MAX_APPROXIMATION_ERROR * abs(central.expected))
    is_far = far_fraction > MIN_UNKNOWN_FAR_FRACTION and errors.max() > MAX_APPROXIMATION_ERROR * central.factor
    # A series is accurate near 0, and a misinterpreted integer has jumps.
    near_zero = central.select_samples(abs(central.x) <= np.sort(abs(central.x))[7])
    is_wrong_near_zero = near_zero.is_wrong.any() and not _is_plausible_approximation(near_zero, curve)
    is_smooth = abs(np.diff(central.actual)).max() < np.ptp(central.actual) / 2
    if not (is_far and is_wrong_near_zero and is_smooth):
        return None
    if _count_oscillations(central.actual, estimate_noise(central)[1]) > 4:
        return None
    evidence = (
        f"from x = {central.x[0]:.2g} to {central.x[-1]:.2g} the outputs follow a smooth curve that is up to "
        f"{errors.max():.2g} from the exact values, and matches no function that sigref knows"
    )
    return Cause(CauseKind.OTHER_FUNCTION, evidence, "Compare the kernel's formula with `sigref list functions`.")


def _reduce_precision(values: Floats, precision: int) -> list[Floats]:
    """Return `values` rounded to `precision` bits, and `values` truncated to them."""
    significands, exponents = np.frexp(values)
    scaled = significands * 2.0**precision
    return [np.ldexp(integers, exponents - precision) for integers in (np.rint(scaled), np.trunc(scaled))]


def _is_mostly_true(mask: Mask) -> bool:
    return bool(np.mean(mask) > MIN_MATCHING_FRACTION)


def _identify_rounded_quantity(curve: SampledCurve, precision: int, typical_error: float) -> str | None:
    """Return the name of what is rounded to `precision` bits, or None. `typical_error` is in units of 2^−precision."""
    arguments = curve.operation.function.arguments
    tolerance = 8 * estimate_noise(curve)[0]

    def matches_outputs(predicted: Floats) -> bool:
        return _is_mostly_true(abs(curve.actual - predicted) <= tolerance)

    if curve.fixed_arguments:
        fixed_arguments = np.array(curve.fixed_arguments)
        for rounded in _reduce_precision(fixed_arguments, precision):
            rounded_curve = replace(curve, fixed_arguments=tuple(rounded.tolist()))
            if rounded != fixed_arguments and matches_outputs(rounded_curve.evaluate_formula(curve.x)):
                return f"the argument {arguments[1]}"
    if typical_error <= 1 / 16:
        return None
    if _is_mostly_true(_reduce_precision(curve.actual, precision)[0] == curve.actual):
        return "the output"
    if curve.eps > 2.0 ** -(precision + 6):  # the output type is too coarse for the tests below
        return None
    if any(matches_outputs(curve.evaluate_formula(x)) for x in _reduce_precision(curve.x, precision)):
        return f"the argument {arguments[0]}"
    may_be_next_precision = precision + 3 in TYPE_NAMES_BY_PRECISION and typical_error < 1 / 4
    return "an intermediate value" if not may_be_next_precision and _is_staircase(curve, 2.0**-precision) else None


def _is_staircase(curve: SampledCurve, roundoff: float) -> bool:
    """Return True if the error of `curve` has steps of varying width, at the scale of the relative error `roundoff`.

    A lookup table without interpolation has steps too, but they have one width along the whole axis.
    """
    widths = []
    for x in edge_cases.scale_to_domain(curve.operation.function, np.array(STAIRCASE_PROBE_INPUTS)):
        dense = curve.sample_between(x, x * (1 + 48 * roundoff), 1024)
        if len(dense) > 512:
            changes = abs(np.diff(dense.error))
            jumps = np.flatnonzero(changes > max(8 * np.median(changes), 4 * estimate_noise(dense)[0].max()))
            # The jumps must account for the error, and not be a ripple on a larger one.
            if len(jumps) > 3 and np.median(changes[jumps]) > np.median(abs(dense.error)) / 4:
                widths.append(np.median(np.diff(dense.x[jumps])))
    return len(widths) >= 2 and np.ptp(np.abs(widths)) > MIN_STEP_WIDTH_SPREAD * np.abs(widths).min()


def _is_plausible_approximation(near_zero: SampledCurve, curve: SampledCurve) -> bool:
    """Return True if the outputs are roughly correct at the samples `near_zero`, and in both tails of `curve`."""
    tails = curve.select_samples((abs(curve.x) > 100) & np.isfinite(curve.x + curve.actual + curve.expected))
    matches_near_zero = np.median(abs(near_zero.error) - MAX_APPROXIMATION_ERROR * abs(near_zero.expected)) <= 0
    tail_tolerance = MAX_APPROXIMATION_ERROR * np.maximum(abs(tails.expected), tails.factor)
    return bool(matches_near_zero and np.all(abs(tails.error) <= tail_tolerance))


def _count_oscillations(values: Floats, noise: Floats) -> int:
    """Return how often `values` reverse direction, by more than 8 · `noise` and than 1/8 of their span."""
    count = 0
    direction = 0
    extremum = values[0]
    thresholds = np.maximum(8 * noise, np.ptp(values) / 8)
    for value, threshold in zip(values.tolist(), thresholds.tolist(), strict=True):
        if (value - extremum) * direction > 0:
            extremum = value
        elif abs(value - extremum) > threshold:
            if direction:
                count += 1
            direction = 1 if value > extremum else -1
            extremum = value
    return count

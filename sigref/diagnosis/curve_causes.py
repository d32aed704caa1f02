"""Finds the cause of each failure that depends only on its input, from the kernel's curve over x."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from sigref.diagnosis.curve_fit import CurveFitter, FaultModel
from sigref.diagnosis.detectors import (
    cancellation,
    failure_boundaries,
    fault_models,
    precision,
    quantization,
    special_inputs,
    tails,
)
from sigref.diagnosis.sampled_curve import MIN_DISTINCT_OUTPUTS, NO_SYMPTOM, SampledCurve
from sigref.inputs import edge_cases
from sigref.results.causes import Cause, CauseKind
from sigref.results.failure_groups import Symptom

# Each takes a side that has a wrong output, and must explain all its wrong outputs. The more specific come first.
SIDE_DETECTORS: tuple[Callable[[SampledCurve], Cause | None], ...] = (
    special_inputs.detect_wrong_zero_sign,
    special_inputs.detect_nan_at_infinity,
    special_inputs.detect_subnormal_input_fault,
    failure_boundaries.detect_negative_argument,
    quantization.detect_output_wraparound,
    tails.detect_flush_to_zero,
    tails.detect_added_epsilon,
    tails.detect_clamp,
    tails.detect_intermediate_underflow,
    failure_boundaries.detect_intermediate_overflow,
    failure_boundaries.detect_exponent_field_overflow,
    failure_boundaries.detect_exp_overflow,
    failure_boundaries.detect_exp_underflow,
    failure_boundaries.detect_range_reduction_overflow,
    tails.detect_wrong_exponent,
    tails.detect_swapped_limits,
    tails.detect_wrong_sign,
    cancellation.detect_cancellation,
    tails.detect_overshoot,
    tails.detect_late_branch_switch,
    special_inputs.detect_wrong_limit,
)
LOST_DIGITS_KINDS = (CauseKind.CANCELLATION, CauseKind.GRADIENT_FROM_OUTPUT, CauseKind.EPSILON)
FLOAT16_OVERFLOW_THRESHOLD = 65520  # from this magnitude on, x or the output may overflow a narrower type
MIN_INTERVAL_GAP_RATIO = 1.5  # passing outputs over this ratio of x separate two intervals of wrong ones
OVERSHOOT_NEIGHBOUR_ATOL = 2.0**-10  # between the expected values of an overshoot and of the samples near it

# Fitting a model to the central region.
MIN_FIT_SAMPLES = 12
MIN_FIT_WRONG_FRACTION = 0.02
# Fitting a model to one branch.
MIN_BRANCH_SAMPLES = 24
MAX_BRANCH_SAMPLES = 200
MIN_BRANCH_WRONG_FRACTION = 0.9
MIN_BRANCH_MAGNITUDE = 2.0**-8
MAX_BRANCH_MAGNITUDE = 2.0**8
# The fraction of the central outputs that must be roughly correct. In a coarse type, more are so by chance.
MIN_NEAR_FRACTION = 0.25
MIN_COARSE_NEAR_FRACTION = 0.6
COARSE_TYPE_EPS = 2.0**-5


class CurveAnalyzer:
    """Finds the causes of the wrong outputs of `curve`, which is in ascending order of x.

    In the methods, `is_right` selects the side above the domain's center, and `sample` is a curve of one wrong output.
    """

    def __init__(self, curve: SampledCurve) -> None:
        self.curve = curve
        self._center = float(edge_cases.scale_to_domain(curve.operation.function, np.zeros(1))[0])
        self._get_interval_cause = cache(self._run_side_detectors)
        self._get_branch_model = cache(self._fit_branch_model)

    def find_cause(self, x: float) -> Cause | None:
        """Return the cause of the wrong output at `x`, or None if none is confirmed.

        Outputs on which the arithmetic of a fit fails confirm nothing, and the failure must still be reported.
        """
        with suppress(ArithmeticError, np.linalg.LinAlgError), np.errstate(all="ignore"):
            return self.run_detectors(x) or self._find_limit_cause(x)
        return None

    def find_similar_cause(self, symptom: Symptom, x: float, error: float) -> Cause | None:
        """Return the cause of the wrong output with `symptom` that is nearest to `x` and has its sign of x.

        Return None if `error`, from another curve, is far greater than both this curve's errors and rounding.
        """
        curve = self.curve
        has_same_sign = np.signbit(curve.x) == np.signbit(x)
        similar = curve.select_samples((curve.symptoms == symptom) & has_same_sign & np.isfinite(curve.x - x))
        if not len(similar) or error > 8 * max(abs(similar.error).max(), curve.eps * abs(x)):
            return None
        return self.find_cause(similar.x[np.argmin(abs(similar.x - x))])

    def run_detectors(self, x: float) -> Cause | None:
        """Return the first cause that a detector confirms for the wrong output at `x`, with no error suppressed."""
        curve = self.curve
        is_at_x = np.isnan(curve.x) if np.isnan(x) else curve.x == x
        sample = curve.select_samples(np.flatnonzero(is_at_x & curve.is_wrong)[:1])
        if not len(sample):
            return None
        if np.isnan(x):
            return special_inputs.detect_dropped_nan(curve)
        if np.isnan(sample.expected[0]):
            return special_inputs.detect_domain_clamp(curve, sample)
        if self._global_model and self._global_model.reproduces_curve(sample):
            return self._global_model.cause
        is_right = x > self._center or (x == self._center and not np.signbit(x))
        if self._is_partly_correct:
            return self._find_local_cause(is_right, x, sample)
        symptom = Symptom(sample.symptoms[0])
        if symptom not in (Symptom.NAN, Symptom.INFINITE):
            return self._find_branch_cause(is_right, sample) or self._unknown_function_cause
        # Only the x at which NaN or infinity begins is evidence on a curve that is wrong nearly everywhere.
        side = self._select_side(is_right).restrict_to_symptom(symptom)
        if cause := failure_boundaries.detect_exp_overflow(side):
            return cause
        has_nan_on_right = np.isnan(self._select_side(True).actual).any()
        return None if has_nan_on_right else failure_boundaries.detect_negative_argument(side)

    @property
    def fitted_cause(self) -> Cause | None:
        """The cause of the fault model that reproduces the curve, if there is one."""
        return self._global_model.cause if self._global_model else None

    @property
    def global_cause(self) -> Cause | None:
        """A cause that affects the whole curve, and so some outputs for any other second argument too."""
        return self.fitted_cause or self._narrow_type_cause

    def _find_limit_cause(self, x: float) -> Cause | None:
        """For an infinite `x`, return the cause of a gross error at the last finite input of its side."""
        last = self._select_side(x > 0).last_finite
        return self.run_detectors(last.x[0]) if np.isinf(x) and np.any(last.is_wrong & last.is_gross) else None

    def _find_local_cause(self, is_right: bool, x: float, sample: SampledCurve) -> Cause | None:
        """Return the cause of `sample`, on a curve that is partly correct and that no global model explains there."""
        if cause := self._find_near_zero_cause(x) or special_inputs.detect_isolated_failure(self.curve, x):
            return cause
        symptom = Symptom(sample.symptoms[0])
        magnitude = abs(sample.expected[0])
        max_small_error = precision.MAX_APPROXIMATION_ERROR * max(sample.intermediate_magnitude[0], magnitude)
        is_small = abs(sample.error[0]) <= max_small_error
        may_overflow = FLOAT16_OVERFLOW_THRESHOLD <= max(abs(x), magnitude) < np.inf
        if self._narrow_type_cause and (is_small or sample.actual[0] == 0 or may_overflow):
            return self._narrow_type_cause
        if symptom <= Symptom.INFINITE and (cause := self._find_divergence_cause(is_right, sample)):
            return cause  # a divergent polynomial eventually overflows
        cause = self._find_symptom_cause(is_right, symptom, x)
        if cause and cause.kind is CauseKind.OVERSHOOT:
            cause = self._find_cause_behind_overshoot(is_right, sample) or cause
        if cause and cause.kind in (CauseKind.OVERFLOW, CauseKind.OVERSHOOT):  # a wrong formula may do either
            cause = self._find_branch_cause(is_right, sample) or cause
        cause = (
            cause
            or self._find_divergence_cause(is_right, sample)
            or self._find_multi_symptom_cause(is_right, x)
            or self._find_branch_cause(is_right, sample)
        )
        if not cause and is_small and symptom is Symptom.INEXACT and self._has_typical_error(sample):
            cause = self._noise_cause
        if not cause and symptom > Symptom.INFINITE and self._is_mostly_wrong(is_right):
            cause = self._unknown_function_cause
        return cause

    def _find_near_zero_cause(self, x: float) -> Cause | None:
        """For a tiny `x`, return the cause of a 0 / 0 at x = 0: a division by x affects the smallest inputs too."""
        float_format = self.curve.operation.input_format.as_float
        if not float_format or not 0 < abs(x) < 4 * float_format.smallest_normal:
            return None
        cause = special_inputs.detect_isolated_failure(self.curve, 0.0)
        return cause if cause and cause.kind is CauseKind.ZERO_OVER_ZERO else None

    def _find_symptom_cause(self, is_right: bool, symptom: Symptom, x: float) -> Cause | None:
        """Return the cause of all outputs with `symptom` on one side, or else of their interval that contains `x`."""
        side = self._select_side(is_right).restrict_to_symptom(symptom)
        if cause := self._get_interval_cause(is_right, symptom, 0, len(side)):
            return cause
        return self._get_interval_cause(is_right, symptom, *self._find_wrong_interval(side, x))

    def _run_side_detectors(self, is_right: bool, symptom: Symptom, start: int, stop: int) -> Cause | None:
        """Return the first cause that explains the outputs with `symptom` at indices [`start`, `stop`) of one side."""
        side = self._select_side(is_right).restrict_to_symptom(symptom)
        side.symptoms[:start] = NO_SYMPTOM
        side.symptoms[stop:] = NO_SYMPTOM
        if not side.is_wrong.any():
            return None
        return next(filter(None, (detect(side) for detect in SIDE_DETECTORS)), None)

    def _find_cause_behind_overshoot(self, is_right: bool, sample: SampledCurve) -> Cause | None:
        """Return the cause of the inexact outputs near `sample`, if they have lost all their digits.

        Some such outputs fall outside the function's range, which is not a second fault.
        """
        side = self._select_side(is_right)
        is_near = abs(side.expected - sample.expected) < OVERSHOOT_NEIGHBOUR_ATOL
        near_x = side.x[(side.symptoms == Symptom.INEXACT) & is_near & np.isfinite(side.x)]
        if not len(near_x):
            return None
        cause = self.run_detectors(near_x[np.argmin(abs(np.arctan(near_x) - np.arctan(sample.x)))])
        return cause if cause and cause.kind in LOST_DIGITS_KINDS else None

    def _find_divergence_cause(self, is_right: bool, sample: SampledCurve) -> Cause | None:
        """Return the cause of a divergent side. A formula that lacks a branch diverges too, but has a fitted model."""
        side = self._select_side(is_right)
        if not (cause := tails.detect_divergence(side)):
            return None
        model = self._global_model or self._get_branch_model(is_right, *self._find_wrong_interval(side, sample.x[0]))
        return model.cause if model else cause

    def _find_multi_symptom_cause(self, is_right: bool, x: float) -> Cause | None:
        """Return a cause whose symptom changes along the side, if it explains the output at `x`."""
        side = self._select_side(is_right)
        start, stop = self._find_wrong_interval(side, x)
        finite = side.restrict_failures(np.isfinite(side.actual)).select_samples(slice(start, None))
        finite.symptoms[stop - start :] = NO_SYMPTOM
        if finite.is_wrong[finite.x == x].any() and (cause := cancellation.detect_cancellation(finite)):
            return cause
        infinite = side.restrict_to_symptom(Symptom.INFINITE)
        if infinite.is_wrong.any() and (cause := failure_boundaries.detect_exp_underflow(infinite)):
            # The sigmoid loses its digits just before it rounds to 0 or 1.
            return cause if start <= infinite.is_wrong.argmax() < stop else None
        gross = side.restrict_failures(side.is_gross)
        is_beyond = gross.is_wrong.any() and abs(x) >= abs(gross.x[gross.is_wrong][0])
        return failure_boundaries.detect_range_reduction_overflow(gross) if is_beyond else None

    def _find_branch_cause(self, is_right: bool, sample: SampledCurve) -> Cause | None:
        """Return the cause of the fault model that fits the interval of wrong outputs around `sample`."""
        side = self._select_side(is_right)
        model = self._get_branch_model(is_right, *self._find_wrong_interval(side, sample.x[0]))
        return model.cause if model and (np.isfinite(sample.actual[0]) or model.reproduces_curve(sample)) else None

    def _fit_branch_model(self, is_right: bool, start: int, stop: int) -> FaultModel | None:
        """Return the model of a branch that computes another formula at indices [`start`, `stop`) of one side."""
        side = self._select_side(is_right)
        branch = side.select_samples(slice(start, stop))
        is_moderate = (abs(branch.x) > MIN_BRANCH_MAGNITUDE) & (abs(branch.x) < MAX_BRANCH_MAGNITUDE)
        branch = branch.select_samples(np.isfinite(branch.actual + branch.expected) & is_moderate)
        branch = branch.select_samples(slice(None, None, 1 + len(branch) // MAX_BRANCH_SAMPLES))
        if (
            len(branch) < MIN_BRANCH_SAMPLES
            or branch.is_wrong.mean() < MIN_BRANCH_WRONG_FRACTION
            or len(np.unique(branch.actual)) < MIN_DISTINCT_OUTPUTS
        ):
            return None
        is_abrupt = start and abs(side.error[start]) > 8 * abs(side.error[max(start - 4, 0) : start]).max()
        if is_abrupt and failure_boundaries.is_at_exp_overflow(side, (side.x[start - 1], side.x[start])):
            # The overflow has removed a term of the formula.
            return FaultModel(failure_boundaries.make_exp_overflow_cause(side.x[start]), side.evaluate_formula)
        fitter = CurveFitter(branch, is_branch=True)
        if not (model := fitter.find_best_model(fault_models.generate_branch_models(fitter))):
            return None
        evidence = f"from x = {round(side.x[start], 6) + 0:.4g} outward, {model.cause.evidence}"  # −0 + 0 is 0
        return replace(model, cause=replace(model.cause, evidence=evidence))

    def _is_mostly_wrong(self, is_right: bool) -> bool:
        """Return True if most of the central region is wrong on one side."""
        central = self._select_side(is_right).select_central()
        return bool(len(central) and 2 * central.is_wrong.sum() > len(central))

    def _has_typical_error(self, sample: SampledCurve) -> bool:
        """Return True if the scaled error of `sample` is comparable to those in the central region."""

        def scale_errors(curve: SampledCurve) -> np.ndarray:
            return abs(curve.error) / np.maximum(abs(curve.expected), curve.intermediate_magnitude)

        return bool(scale_errors(sample)[0] <= 4 * scale_errors(self.curve.select_central()).max(initial=0))

    @cached_property
    def _global_model(self) -> FaultModel | None:
        """The fault model that fits the central region, or the tails if that region has nothing to fit."""
        curve = self.curve
        central = curve.select_central()
        if (
            len(central) < MIN_FIT_SAMPLES
            or central.is_wrong.mean() < MIN_FIT_WRONG_FRACTION
            or not np.ptp(central.actual) * np.ptp(central.expected)
        ):
            # A dropped threshold or clamp affects only the tails.
            wrong = curve.select_samples(curve.is_wrong & np.isfinite(curve.x))
            wrong = wrong.select_samples(np.isfinite(wrong.evaluate_formula(wrong.x)))
            models = fault_models.generate_tail_models(wrong) if len(wrong) else ()
            matches = (model for model in models if model.reproduces_curve(wrong) and model.reproduces_curve(central))
            return next(matches, None)
        fitter = CurveFitter(central)
        return fitter.find_best_model(fault_models.generate_global_models(fitter))

    @cached_property
    def _is_partly_correct(self) -> bool:
        """Whether enough of the central region is roughly correct, or out of bounds, for the fault to be local."""
        central = self.curve.select_central(keep_nonfinite=True)
        min_magnitude = min(abs(central.expected).max(initial=0), central.factor) / 16
        central = central.select_samples(abs(central.expected) > min_magnitude)
        is_near = ~central.is_wrong | (abs(central.error) < abs(central.expected) / 10)
        min_fraction = MIN_COARSE_NEAR_FRACTION if central.eps > COARSE_TYPE_EPS else MIN_NEAR_FRACTION
        return not len(central) or bool(is_near.mean() > min_fraction)

    @cached_property
    def _narrow_type_cause(self) -> Cause | None:
        return precision.detect_narrow_precision(self.curve) or precision.detect_narrow_range(self.curve)

    @cached_property
    def _unknown_function_cause(self) -> Cause | None:
        return None if self._global_model else precision.detect_unknown_function(self.curve)

    @cached_property
    def _noise_cause(self) -> Cause | None:
        return quantization.detect_rounding_bias(self.curve) or precision.detect_coarse_approximation(self.curve)

    def _select_side(self, is_right: bool) -> SampledCurve:
        """Return the samples on one side of the center, in outward order, except where x or the exact value is NaN."""
        offsets = self.curve.x - self._center
        is_defined = ~np.isnan(offsets) & ~np.isnan(self.curve.expected)
        indices = np.flatnonzero(is_defined & (np.signbit(offsets) != is_right))
        return self.curve.select_samples(indices if is_right else indices[::-1])

    def _find_wrong_interval(self, side: SampledCurve, x: float) -> tuple[int, int]:
        """Return the index range [start, stop) of the wrong outputs of `side` around `x`, or (0, 0) if `x` passes."""
        indices = np.flatnonzero(side.is_wrong)
        distances = abs(side.x[indices] - self._center)
        is_gap = (np.diff(indices) > 4) & (distances[1:] > MIN_INTERVAL_GAP_RATIO * distances[:-1])
        for interval in np.split(indices, np.flatnonzero(is_gap) + 1):
            if x in side.x[interval]:
                return int(interval[0]), int(interval[-1]) + 1
        return 0, 0

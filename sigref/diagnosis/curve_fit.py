"""Fits models of a faulty formula to a kernel's outputs. A model must reproduce them to name a cause."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from sigref.diagnosis.sampled_curve import SampledCurve
from sigref.formats.registry import Floats
from sigref.results.causes import Cause

ModelFamily = Callable[..., Floats]  # takes the values of its unknowns, and then x

FLOAT64_NOISE = 2.0**-51  # the relative error of a model, which is evaluated in float64
DERIVATIVE_STEP = 2.0**-20  # relative to x, for the finite difference that estimates x f'(x)
MAX_ROUNDING_RESIDUAL = 3  # the RMS error of a correct kernel, in units of the rounding noise
MIN_EXACT_FIT_GAIN = 6  # a model that fits to within rounding must reduce the RMS error by this factor
MIN_ROUGH_FIT_GAIN = 50  # and one that the kernel only approximates, by this factor
ROUGH_FIT_RTOL = 1 / 8
MIN_RMS = 1e-9  # keeps ratios of RMS errors finite
MAX_RESIDUAL = 1e100  # replaces larger and NaN residuals, so that squares do not overflow
JACOBIAN_STEP = 1e-6  # relative to an unknown
LINE_SEARCH_STEPS = (1, 1 / 4, 1 / 16)  # fractions of a Gauss–Newton step
MAX_COST_RATIO = 0.999  # an iteration must reduce the cost to this fraction
ITERATIONS_PER_UNKNOWN = 6
INITIAL_FACTORS = [2 ** (exponent / 2) for exponent in range(-12, 13)]  # starting values for an unknown factor


@dataclass(frozen=True)
class FaultModel:
    """A faulty formula as a function of x, with the cause that it confirms if it fits."""

    cause: Cause
    predict: Callable[[Floats], Floats]
    is_flexible: bool = False  # it can approximate many curves, so it must fit to within rounding

    def reproduces_curve(self, curve: SampledCurve) -> bool:
        """Return True if the model explains every output of `curve`, allowing for cancellation in a tail."""
        output_format = curve.operation.output_format
        actual = curve.actual
        predicted = self.predict(curve.x)
        if quantized_format := output_format.as_quantized:
            predicted = quantized_format.decode(quantized_format.encode(predicted))
        residual = abs(actual - predicted)
        formula_error = abs(curve.evaluate_formula(curve.x) - curve.expected)
        rounded = output_format.decode(output_format.encode(predicted))
        is_equal = (actual == rounded) | (np.isnan(actual) & np.isnan(predicted))
        # The formula itself may overflow or cancel in float64.
        is_inconclusive = ~(formula_error <= abs(curve.error) + curve.compute_spacing(curve.expected))
        is_near = (residual <= 8 * estimate_noise(curve)[1]) | (residual <= abs(curve.error) / 4)
        if float_format := output_format.as_float:  # near the maximum, any intermediate value may overflow
            is_equal |= np.isinf(actual) & (predicted * np.sign(actual) > float_format.max_finite / 16)
        # An overflow in the model's own evaluation confirms nothing.
        is_equal &= np.isfinite(actual) | np.isfinite(formula_error) | ~np.isfinite(curve.expected)
        return bool(np.all(is_equal | (np.isfinite(actual) & (is_inconclusive | is_near))))


def estimate_noise(curve: SampledCurve) -> tuple[Floats, Floats]:
    """Return the rounding error to expect at each sample of `curve`: of a stable kernel, and of one that cancels."""
    if not curve.operation.output_format.as_float:
        return (np.full(len(curve), curve.eps / 4),) * 2
    eps = max(curve.eps, FLOAT64_NOISE)
    values = curve.evaluate_formula(curve.x)
    perturbed_values = curve.evaluate_formula(curve.x * (1 + DERIVATIVE_STEP))
    sensitivity = np.nan_to_num(abs(perturbed_values - values) / DERIVATIVE_STEP)
    formula_error = np.nan_to_num(abs(values - curve.expected))
    rounding_error = eps * (np.maximum(abs(curve.expected), abs(curve.actual)) + sensitivity)
    stable_noise = np.maximum(rounding_error, np.maximum(curve.compute_spacing(curve.expected), formula_error))
    return stable_noise, np.maximum(stable_noise, eps * curve.intermediate_magnitude)


class CurveFitter:
    """Fits models to `curve`. If it `is_branch`, a part of one side, only a stable kernel's noise is allowed."""

    def __init__(self, curve: SampledCurve, *, is_branch: bool = False) -> None:
        self.curve = curve
        self._is_branch = is_branch
        stable_noise, loose_noise = estimate_noise(curve)
        if is_branch:
            stable_noise = loose_noise = np.where(curve.expected == 0, loose_noise, stable_noise)
        self._stable_noise = stable_noise
        self._loose_noise = loose_noise
        # A model must fit better than the exact values and the unchanged formula, whose errors the kernel may share.
        errors = curve.error, curve.actual - curve.evaluate_formula(curve.x)
        self._stable_baseline = min(_compute_trimmed_rms(error / stable_noise) for error in errors)
        self._loose_baseline = min(_compute_trimmed_rms(error / loose_noise) for error in errors)

    def find_best_model(self, models: Iterable[FaultModel]) -> FaultModel | None:
        """Return the best fit among `models`, or None. A later model is less simple, so it must halve the residual."""
        best_model = None
        min_ratio = np.inf
        for model in models:
            if (ratio := self._compute_residual_ratio(model)) < min_ratio / 2:
                best_model = model
                min_ratio = ratio
                residuals = self.curve.actual - model.predict(self.curve.x)
                if _compute_trimmed_rms(residuals / self._stable_noise) < 1:  # no model can fit better
                    break
        return best_model

    def fit_unknown(self, family: ModelFamily, initial_values: Iterable[float]) -> float:
        """Return the least-squares value of the one unknown of `family`, starting at the best of `initial_values`."""
        return float(self.fit_unknowns(family, [(value,) for value in initial_values])[0])

    def fit_unknowns(self, family: ModelFamily, initial_values: Iterable[Sequence[float]]) -> Floats:
        """Return the least-squares unknowns of `family`, by Gauss–Newton from the best of `initial_values`."""
        curve = self.curve
        is_used = np.ones(len(curve), bool)
        if quantized_format := curve.operation.output_format.as_quantized:  # a saturated output has no information
            is_used = ~np.isin(curve.actual, quantized_format.value_limits)

        def compute_residuals(unknowns: Floats) -> Floats:
            residuals = (curve.actual - family(*unknowns, curve.x)) / self._loose_noise
            return np.where(abs(residuals) < MAX_RESIDUAL, residuals, MAX_RESIDUAL)[is_used]

        def compute_cost(unknowns: Floats) -> float:
            return float(np.sum(compute_residuals(unknowns) ** 2))

        unknowns = min(map(np.array, initial_values), key=compute_cost).astype(float)
        for _ in range(ITERATIONS_PER_UNKNOWN * len(unknowns)):
            residuals = compute_residuals(unknowns)
            steps = np.diag(JACOBIAN_STEP * np.where(unknowns == 0, 1, abs(unknowns)))
            jacobian = np.stack([residuals - compute_residuals(unknowns + step) for step in steps], axis=1)
            update = steps @ np.linalg.lstsq(jacobian, residuals)[0]
            max_cost = MAX_COST_RATIO * (residuals @ residuals)
            candidates = (unknowns + update * fraction for fraction in LINE_SEARCH_STEPS)
            improved = next((candidate for candidate in candidates if compute_cost(candidate) < max_cost), None)
            if improved is None:
                break
            unknowns = improved
        return unknowns

    def _compute_residual_ratio(self, model: FaultModel) -> float:
        """Return the fraction of the RMS error that `model` leaves unexplained, or infinity if it does not fit."""
        curve = self.curve
        predicted = model.predict(curve.x)
        if quantized_format := curve.operation.output_format.as_quantized:
            predicted = np.clip(predicted, *quantized_format.value_limits)
        residuals = curve.actual - predicted
        stable_rms = _compute_trimmed_rms(residuals / self._stable_noise)
        loose_rms = _compute_trimmed_rms(residuals / self._loose_noise)
        is_exact_fit = any(
            rms <= MAX_ROUNDING_RESIDUAL and rms * MIN_EXACT_FIT_GAIN <= baseline
            for rms, baseline in ((stable_rms, self._stable_baseline), (loose_rms, self._loose_baseline))
        )
        # Where the outputs are far smaller than expected, any small prediction would explain most of the error.
        is_near = (abs(residuals) <= abs(predicted) * ROUGH_FIT_RTOL)[curve.is_wrong & (predicted != 0)]
        is_rough_fit = (
            not (model.is_flexible or self._is_branch)
            and loose_rms * MIN_ROUGH_FIT_GAIN < self._loose_baseline
            and 2 * is_near.sum() >= len(is_near)
        )
        return loose_rms / self._loose_baseline if is_exact_fit or is_rough_fit else np.inf


def _compute_trimmed_rms(errors: Floats) -> float:
    """Return the root mean square of `errors`, without the largest 1%. NaN counts as `MAX_RESIDUAL`."""
    magnitudes = np.sort(np.nan_to_num(abs(errors), nan=MAX_RESIDUAL).clip(max=MAX_RESIDUAL))
    return float(np.sqrt(np.mean(magnitudes[: len(magnitudes) - len(magnitudes) // 100] ** 2))) + MIN_RMS

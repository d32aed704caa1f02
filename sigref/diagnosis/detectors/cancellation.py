"""Catastrophic cancellation, and its special case of a derivative that is computed from a saturated output."""

from itertools import product

import numpy as np

from sigref.diagnosis.sampled_curve import SampledCurve
from sigref.formats.registry import FLOAT32, Floats
from sigref.functions.catalog import Function
from sigref.functions.definitions import Derivation, Trait
from sigref.results.causes import Cause, CauseKind

MIN_SMALL_OUTPUT_FRACTION = 0.95  # of the wrong outputs, which must be smaller than the operands
MAX_ACCURATE_TINY_FRACTION = 0.9  # of the outputs far below the operands' ULP
MIN_CONSTANT_TAIL_FRACTION = 0.9  # of the outputs where the function has saturated
GRID_ATOL = 0.01  # in grid steps
MIN_ON_GRID_FRACTION = 0.95


def detect_cancellation(side: SampledCurve) -> Cause | None:
    """Detect small outputs whose errors are those of rounding much larger operands: of one scale and both signs."""
    wrong = side.select_samples(side.is_wrong & np.isfinite(side.x))
    function = side.operation.function
    if not side.operation.output_format.as_float or np.count_nonzero(wrong.actual) < 3:
        return None
    is_derivative = Trait.DERIVATIVE in (function.gate or function).traits
    factor = np.full(len(wrong), side.factor)
    x_scale = np.maximum(abs(wrong.x), 1)
    operand_scales = [factor, factor * x_scale, factor * abs(wrong.x)]
    if is_derivative:  # the chain rule adds factors
        operand_scales = [factor / x_scale, *operand_scales, factor * x_scale**3]
    epsilons = dict.fromkeys((side.eps, min(side.eps, FLOAT32.eps)))  # 16-bit kernels often compute in float32
    for eps, operand_scale in product(epsilons, operand_scales):
        if not _has_operand_rounding_errors(wrong, operand_scale, eps):
            continue
        # An approximation for a narrow type has errors of the same magnitude, but its outputs are not discrete.
        must_be_discrete = eps > FLOAT32.eps and not is_derivative
        if must_be_discrete and not _has_few_values(wrong.actual / operand_scale / eps):
            continue
        is_saturated = abs(side.expected - side.expected[-1]) < eps / 64 * side.factor
        tail = side.actual[np.isfinite(side.x + side.actual) & is_saturated]
        has_constant_tail = not len(tail) or bool(np.mean(tail == tail[-1]) > MIN_CONSTANT_TAIL_FRACTION)
        return _classify_cancellation(wrong, has_constant_tail=has_constant_tail)
    return None


def _has_operand_rounding_errors(wrong: SampledCurve, operand_scale: Floats, eps: float) -> bool:
    """Return True if the errors of `wrong` are about `eps` · `operand_scale`, even for far smaller outputs."""
    errors = wrong.error / operand_scale / eps
    magnitudes = abs(wrong.expected) / operand_scale
    if np.mean(magnitudes < 1 / 3) <= MIN_SMALL_OUTPUT_FRACTION or not abs(errors).max() < 8:
        return False
    if abs(errors[magnitudes < 1 / 32]).max(initial=0) <= 1 / 32:
        return False
    # After cancellation, an output far below the operands' ULP has no correct digit.
    tiny = wrong.select_samples((magnitudes < eps / 1024) & (wrong.actual != 0))
    if len(tiny) > 8 and np.mean(abs(tiny.error) < abs(tiny.expected) / 1024) > MAX_ACCURATE_TINY_FRACTION:
        return False
    errors = errors[(wrong.actual != 0) | (abs(errors) > 1 / 16)]
    has_both_signs = min(np.sum(errors > 0), np.sum(errors < 0)) > min(len(errors) / 20, 16)
    return has_both_signs or _is_on_grid(wrong, operand_scale * eps)


def _has_few_values(outputs: Floats) -> bool:
    """Return True if those of `outputs`, in ULP of the operands, that are near 0 take few distinct values."""
    smallest = outputs[(abs(outputs) < 4) & (outputs != 0)]
    has_few = len(np.unique(np.rint(smallest * 64))) <= max(4, len(smallest) / 3)
    return bool(has_few and abs(smallest).min(initial=1) > 1 / 20 and abs(outputs).min() <= 1)


def _is_on_grid(wrong: SampledCurve, operand_ulp: Floats) -> bool:
    """Return True if the outputs of `wrong` are differences of numbers whose ULP is about `operand_ulp`."""
    multiples = (wrong.actual / (operand_ulp / 8))[wrong.actual != 0]
    integers = np.rint(multiples)
    return bool(np.mean(abs(multiples - integers) < GRID_ATOL) > MIN_ON_GRID_FRACTION and len(np.unique(integers)) > 3)


def _evaluate_antiderivative(curve: SampledCurve, derivative: Function, x: float) -> float:
    """Return the value at `x` of the function whose first derivative is `derivative`."""
    assert derivative.primal
    antiderivative = derivative.primal
    if derivative.derivation is Derivation.GRAD2:
        antiderivative = antiderivative.derive_function(Derivation.GRAD)
    return float(curve.evaluate_formula(x, antiderivative.expression)[0])


def _classify_cancellation(wrong: SampledCurve, *, has_constant_tail: bool) -> Cause:
    """Return the cause of the outputs `wrong`, which have cancelled.

    A derivative that is computed from a saturated output is off by about that output's ULP, and has a constant tail.
    """
    worst_index = np.nanargmax(np.nan_to_num(abs(wrong.error / wrong.expected)) * (wrong.actual != 0))
    x = wrong.x[worst_index]
    function = wrong.operation.function.gate or wrong.operation.function
    if (
        has_constant_tail
        and abs(wrong.error[worst_index]) > min(wrong.eps, FLOAT32.eps) * wrong.factor / 64
        and abs(wrong.expected[worst_index]) < wrong.factor / 4
        and function.primal
        and Trait.DERIVATIVE in function.traits
        and abs(_evaluate_antiderivative(wrong, function, x)) > 1 / 4
    ):
        evidence = f"near x = {x:.4g} the function has saturated, and its output keeps few digits of the derivative"
        fix = "Compute the derivative from x, as σ(x) σ(−x) does, not from 1 − s."
        return Cause(CauseKind.GRADIENT_FROM_OUTPUT, evidence, fix)
    evidence = f"small outputs, such as at x = {x:.7g}, have the absolute rounding error of larger intermediate values"
    return Cause(CauseKind.CANCELLATION, evidence, "Avoid the subtraction: use exp(−|x|), log1p, expm1 or erfc.")

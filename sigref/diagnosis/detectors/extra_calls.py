"""Causes that no curve over x shows, so that confirming them takes calls of their own."""

import math
from collections.abc import Sequence

import numpy as np

from sigref.diagnosis.detectors import failure_boundaries
from sigref.diagnosis.probe import Probe
from sigref.diagnosis.sampled_curve import SampledCurve
from sigref.formats.bisection import bisect_predicate
from sigref.functions.definitions import Pairing
from sigref.isolation.call_state import CallFailedError
from sigref.results.causes import Cause, CauseKind
from sigref.results.operation_result import Failure

FACTOR_PROBE_X = 0.75  # the x at which a factor is varied
MAX_PROBE_FACTOR = 2.0**13  # twice this is finite in float16
# Multiples of the score at which its exponential overflows or underflows.
SCORE_PROBE_RATIOS = (0.8, 1.1)
MIN_FAILING_SCORE_RATIO = 0.75


def detect_overflow_exception(probe: Probe, hex_inputs: tuple[str, ...]) -> Cause | None:
    """Detect an exception that begins where exp overflows, by bisecting between an ordinary x and `hex_inputs`."""
    input_format = probe.operation.input_format
    x_codes, *other_codes = probe.operation.parse_inputs(hex_inputs)

    def raises_at_index(order_index: int) -> bool:
        try:
            probe.call_kernel((input_format.from_order_indices(np.array([order_index], np.uint64)), *other_codes))
        except CallFailedError:
            return True
        return False

    passing_index = int(input_format.to_order_indices(probe.make_ordinary_inputs(1)[0])[0])
    raising_index = int(input_format.to_order_indices(x_codes)[0])
    boundary_indices = np.array(bisect_predicate(passing_index, raising_index, raises_at_index), np.uint64)
    last_passing, first_raising = input_format.decode(input_format.from_order_indices(boundary_indices)).tolist()
    empty = np.empty(0)
    curve = SampledCurve(
        operation=probe.operation,
        fixed_arguments=tuple(input_format.decode_scalar(codes[0]) for codes in other_codes),
        x=empty,
        actual=empty,
        expected=empty,
        symptoms=empty,
        sampler=None,
    )
    if failure_boundaries.is_at_exp_overflow(curve, (last_passing, first_raising)):
        return failure_boundaries.make_exp_overflow_cause(first_raising)
    return None


def detect_second_argument_fault(probe: Probe, row: Sequence[int], failure: Failure) -> Cause | None:
    """Detect the cause of `failure` at the input codes `row`, whose x passes with an ordinary second argument."""
    operation = probe.operation
    name = operation.function.arguments[1]
    value = operation.input_format.decode_scalar(row[1])
    actual, expected = failure.decode_actual_and_expected(operation)
    if math.isnan(value):
        evidence = f"a NaN in {name} gives {actual:.7g}, as from a comparison or a branch that drops it"
        return Cause(CauseKind.LOST_NAN, evidence, "Propagate NaN.")
    if operation.function.pairing is Pairing.DIFFERENCE:
        return _detect_unshifted_scores(probe, row)
    if operation.function.pairing is not Pairing.FACTOR or abs(value) <= 1:
        return None
    if math.isfinite(expected) and not math.isfinite(actual):
        evidence = f"the same x passes with {name} = 1, and the exact value fits the type with this {name} too"
        return Cause(CauseKind.OVERFLOW, evidence, f"Multiply by {name} last, or in a wider type.")
    return _detect_clamped_factor(probe, math.copysign(1, value), abs(value))


def _detect_clamped_factor(probe: Probe, sign: float, magnitude: float) -> Cause | None:
    """Detect outputs that grow with the factor up to a bound below `magnitude`, and are constant beyond it."""
    operation = probe.operation
    name = operation.function.arguments[1]
    probe_magnitude = min(magnitude, MAX_PROBE_FACTOR)
    factor_codes = operation.input_format.encode(sign * np.array([1, probe_magnitude, 2 * probe_magnitude]))
    inputs = np.repeat(operation.input_format.encode([FACTOR_PROBE_X]), 3), factor_codes
    if not operation.contains_inputs(inputs).all():
        return None
    unit_output, output, doubled_output = operation.output_format.decode(probe.call_in_full_vectors(inputs)).tolist()
    if output != doubled_output or not unit_output or not 1 <= output / unit_output < magnitude:
        return None
    evidence = f"the outputs are constant beyond {name} = {sign * output / unit_output:.3g}"
    return Cause(CauseKind.CLAMP, evidence, f"Remove the clamp on {name}.")


def _detect_unshifted_scores(probe: Probe, row: Sequence[int]) -> Cause | None:
    """Detect a function of a − b that is correct for a = b only until exp(a) overflows or underflows."""
    input_format = probe.operation.input_format
    score = input_format.decode_scalar(row[0])
    for compute_format in failure_boundaries.list_compute_formats(probe.operation):
        threshold = math.log(compute_format.max_finite if score > 0 else compute_format.decode_scalar(1))
        codes = input_format.encode([ratio * threshold for ratio in SCORE_PROBE_RATIOS])
        is_near_threshold = abs(score) > MIN_FAILING_SCORE_RATIO * abs(threshold)
        if is_near_threshold and probe.operation.contains_inputs((codes, codes)).all():
            fails_within, fails_beyond = (probe.is_always_wrong([code, code]) for code in codes)
            if fails_beyond and not fails_within:
                kind = CauseKind.EXP_OVERFLOW if score > 0 else CauseKind.ZERO_OVER_ZERO
                verb = "overflow" if score > 0 else "underflow"
                evidence = f"equal scores fail near {threshold:.4g}, where their exponentials {verb}"
                return Cause(kind, evidence, "Subtract the maximum score from both first.")
    return None

"""Finds which profile parameter decided the status of an output, by checking again with that parameter changed."""

import sys
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from sigref import oracle
from sigref.accuracy.checker import AccuracyChecker
from sigref.formats.registry import Codes, Floats
from sigref.functions.operation import Inputs
from sigref.loops.records import (
    EARLY_ZERO,
    EXEMPT,
    FAILS,
    INFINITELY_OUT_OF_RANGE,
    KIND_MASK,
    OUT_OF_RANGE,
    WRONG_INFINITY,
    WRONG_NAN,
    WRONG_VALUE,
)


class Requirement(StrEnum):
    """What a failing output violates. All but the first three are flags of a profile."""

    TOLERANCE = "tolerance"
    NAN = "nan"  # NaN for NaN, and for nothing else
    FINITE = "finite"  # infinite where the exact value is, and nowhere else
    RANGE = "range"
    EXACT_AT_ZERO = "exact_at_zero"
    EXACT_LIMITS = "exact_limits"
    SIGNED_ZERO = "signed_zero"
    ZERO_KEEPS_SIGN = "zero_keeps_sign"
    LIMIT_KEEPS_SIGN = "limit_keeps_sign"


class Exemption(StrEnum):
    """What lets an output outside the tolerance pass. All but the last are flags of a profile."""

    NAN_AT_INFINITY = "nan_at_infinity"
    SATURATE = "saturate"
    FLUSH_TO_ZERO = "flush_to_zero"
    FLUSH_TO_SUBNORMAL = "flush_to_subnormal"
    FLUSH_TIMES_X = "flush_times_x"
    FLUSH_TIMES_CONSTANT = "flush_times_constant"
    NAN_TAKES_A_STEP = "nan_takes_a_step"
    SUBNORMAL_INPUTS_AS_ZERO = "subnormal_inputs_as_zero"
    SUBNORMAL_INPUTS_AS_NORMAL = "subnormal_inputs_as_normal"
    BESIDE_JOINTS = "beside_joints"
    KINK = "kink"  # at a kink, any value between the one-sided derivatives


class Explanation(NamedTuple):
    """The requirement that one output violates, with its error and its tolerance."""

    requirement: Requirement | None  # None for an output that passes
    error: float  # in ULP or LSB; infinite if the output and the exact value differ, and either is not finite
    tolerance: float  # in the same unit; at least 0.5


_REQUIREMENT_BY_KIND = {
    WRONG_VALUE: Requirement.TOLERANCE,
    EARLY_ZERO: Requirement.TOLERANCE,
    WRONG_NAN: Requirement.NAN,
    WRONG_INFINITY: Requirement.FINITE,
    OUT_OF_RANGE: Requirement.RANGE,
    INFINITELY_OUT_OF_RANGE: Requirement.RANGE,
}
EXACT_REQUIREMENTS = {
    Requirement.EXACT_AT_ZERO: "the exact value at zero",
    Requirement.EXACT_LIMITS: "the limit itself at infinity",
    Requirement.SIGNED_ZERO: "the right sign of a zero",
    Requirement.ZERO_KEEPS_SIGN: "the right sign of a zero",
    Requirement.LIMIT_KEEPS_SIGN: "the right sign of a zero",
}


def explain_outputs(checker: AccuracyChecker, inputs: Inputs, actual: Codes) -> list[Explanation]:
    """Return an explanation of each output in `actual`. It evaluates with mpmath, so pass only a few."""
    operation = checker.operation
    oracle_values = oracle.evaluate_values(operation, inputs)
    y = operation.output_format.to_stored_values(actual)
    kinds = checker.compute_flags(inputs, y, oracle_values)[0] & KIND_MASK
    requirements = [_REQUIREMENT_BY_KIND.get(kind ^ FAILS) for kind in kinds.tolist()]
    for requirement in EXACT_REQUIREMENTS:
        if getattr(checker.error_spec, requirement):
            lenient_checker = AccuracyChecker(operation, checker.profile.without_flags([requirement]))
            for index in np.flatnonzero(lenient_checker.accepts_outputs(inputs, actual, oracle_values)):
                if requirements[index] is Requirement.TOLERANCE:
                    requirements[index] = requirement
    errors = abs(oracle.compute_ulp_errors(operation, inputs, actual, use_mpmath=True))
    tolerances = checker.compute_tolerances(inputs, oracle_values)
    return list(map(Explanation, requirements, errors.tolist(), tolerances.tolist()))


def compute_error_ratios(checker: AccuracyChecker, inputs: Inputs, errors: Floats) -> Floats:
    """Return |`errors`| divided by the tolerance at `inputs`. NaN and inf become half the largest float64."""
    with np.errstate(all="ignore"):
        tolerances = checker.compute_tolerances(inputs, oracle.evaluate_values(checker.operation, inputs))
        return np.fmin(abs(errors) / tolerances, sys.float_info.max / 2)


def find_required_exemptions(checker: AccuracyChecker, inputs: Inputs, actual: Codes) -> dict[Exemption, int]:
    """Return each exemption that the outputs `actual` need in order to pass, with the index of the first that does."""
    operation = checker.operation
    first_indices = dict[Exemption, int]()
    oracle_values = oracle.evaluate_values(operation, inputs)
    y = operation.output_format.to_stored_values(actual)
    is_unexplained = np.ones(len(actual), bool)
    disabled = [flag for flag in Exemption if flag is not Exemption.KINK]
    has_inner_checkers = operation.function.gate or checker.call_tolerance
    for exemption in (Exemption.KINK, *disabled):
        if exemption is Exemption.KINK or has_inner_checkers or getattr(checker.error_spec, exemption):
            disabled = [flag for flag in disabled if flag is not exemption]
            stricter_checker = AccuracyChecker(operation, checker.profile.without_flags(disabled))
            flags = stricter_checker.compute_flags(inputs, y, oracle_values)[0]
            is_required = is_unexplained & (flags & KIND_MASK == EXEMPT)
            if exemption is Exemption.KINK and operation.function.gate:  # the gate may have underflowed instead
                x = operation.input_format.decode(inputs[0])
                has_underflowed = is_required & ~np.isin(x, operation.function.gate.breakpoints)
                if has_underflowed.any():
                    first_indices[Exemption.FLUSH_TO_ZERO] = int(has_underflowed.argmax())
                is_required &= ~has_underflowed
            if is_required.any():
                first_indices[exemption] = int(is_required.argmax())
            is_unexplained &= flags >= FAILS
        if not is_unexplained.any():
            break
    return first_indices

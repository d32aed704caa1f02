"""Adds to a failure the reason why the checker rejected its output."""

import math
import sys

from sigref.accuracy import explanations
from sigref.accuracy.checker import AccuracyChecker
from sigref.results import messages
from sigref.results.failure_groups import WRONG_OUTPUT_KINDS
from sigref.results.operation_result import Failure


def add_failure_details(failure: Failure, checker: AccuracyChecker) -> None:
    """Set the violated requirement, error, tolerance and message of `failure`, if it is a wrong output."""
    if failure.kind not in WRONG_OUTPUT_KINDS or not failure.got:
        return
    operation = checker.operation
    inputs = operation.parse_inputs(failure.input)
    actual = operation.output_format.make_codes(int(failure.got, 16))
    (explanation,) = explanations.explain_outputs(checker, inputs, actual)
    failure.rule = explanation.requirement
    if math.isfinite(explanation.error + explanation.tolerance):
        failure.error = explanation.error
        failure.tolerance = explanation.tolerance
        failure.excess = min(explanation.error / explanation.tolerance, sys.float_info.max)
    failure.message = messages.describe_failure(failure, operation)
    if explanation.requirement in explanations.EXACT_REQUIREMENTS:
        input_text = operation.format_inputs(failure.input)
        expected_text = operation.output_format.format_value(int(failure.expected or "0", 16))
        actual_text = operation.output_format.format_value(actual[0])
        failure.message = (
            f"it returned {actual_text}, but {operation.function.name}({input_text}) must be exactly {expected_text}: "
            f"the profile requires {explanations.EXACT_REQUIREMENTS[explanation.requirement]}"
        )

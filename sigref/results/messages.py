"""The messages that describe one failure."""

import math

from sigref.errors import FailureKind
from sigref.formats.quantities import append_unit
from sigref.functions.operation import Operation
from sigref.results.operation_result import Failure

FAILURE_DESCRIPTIONS: dict[str, str] = {
    FailureKind.VALUE: "outside the profile's tolerance",
    FailureKind.ZERO: "zero, where the exact value is not",
    FailureKind.RANGE: "outside the function's range",
    FailureKind.NAN: "NaN for a number, or a number for NaN",
    FailureKind.ORDER: "the function is monotone, but this result and the one before it violate monotonicity",
    FailureKind.LAYOUT: "the same input gave other bits in another batch",
    FailureKind.CONDITION: "the condition is false",
}


def format_profile_title(name: str, max_ulp: float | None) -> str:
    """Return the profile `name`, followed by the --max-ulp option unless `max_ulp` is None."""
    return name if max_ulp is None else f"{name} with --max-ulp {max_ulp:g}"


def describe_failure(failure: Failure, operation: Operation) -> str:
    """Return a clause that says what is wrong with the output that `failure` shows."""
    if not (failure.got and failure.expected):
        return FAILURE_DESCRIPTIONS[failure.kind]
    codes = int(failure.got, 16), int(failure.expected, 16)
    actual_text, expected_text = map(operation.output_format.format_value, codes)
    actual, expected = map(operation.output_format.decode_scalar, codes)
    match failure.kind:
        case FailureKind.NAN if math.isnan(actual):
            return f"it returned NaN for a number, where the exact value is {expected_text}"
        case FailureKind.NAN:
            return f"it returned {actual_text}, where the result must be NaN"
        case FailureKind.RANGE:
            low, high = operation.function.range
            bound = f"above {high:.7g}" if actual > expected else f"below {low:.7g}"
            return f"it returned {actual_text}, but the function is never {bound}"
        case FailureKind.VALUE | FailureKind.ZERO:
            error_text = _describe_error(failure, operation)
            return error_text or f"it returned {actual_text}, but the exact value is {expected_text}"
    return FAILURE_DESCRIPTIONS[failure.kind]


def _describe_error(failure: Failure, operation: Operation) -> str | None:
    """Describe the error of `failure`. Return None if it has none, or for a float 0, which needs no figure."""
    if not failure.error or (failure.kind == FailureKind.ZERO and operation.output_format.as_float):
        return None
    unit = operation.output_format.error_unit
    if failure.tolerance is None:
        error = append_unit(f"{failure.error:,.10g}", unit)
        return f"the result is {error} off, {FAILURE_DESCRIPTIONS[FailureKind.VALUE]}"
    error, tolerance = _format_distinguishably(failure.error, failure.tolerance)
    text = f"the error is {append_unit(error, unit)} where the profile allows {tolerance}"
    if failure.tolerance:
        text += f", so it is {_format_distinguishably(failure.excess, 1)[0]} times the tolerance"
    return text


def _format_distinguishably(a: float, b: float) -> tuple[str, str]:
    """Format `a` and `b` with the fewest significant digits, at least four, at which they differ."""
    texts = ((f"{a:,.{digits}g}", f"{b:,.{digits}g}") for digits in range(4, 18))
    return next((pair for pair in texts if pair[0] != pair[1]), (f"{a:,.4g}", f"{b:,.4g}"))

"""The builtins that query the number format, the oracle and the profile."""

import numpy as np

from sigref import oracle
from sigref.accuracy.monotonicity import find_monotonicity_violations
from sigref.errors import FailureKind, UsageError
from sigref.formats.registry import Codes, Floats, Format
from sigref.functions.operation import Inputs
from sigref.loops.records import OUT_OF_RANGE, PASS, WRONG_NAN, Array
from sigref.spec.context import Context, Violation
from sigref.spec.values import SAFETY_FACTOR, EncodedArray, ExactArray, Output, get_common_shape, is_all_true


def get_format_constant(name: str, context: Context) -> ExactArray:
    """Return the constant `name`: the input type's `largest`, or both types' maximum `eps` or `smallest_normal`."""
    operation = context.primary_operation
    input_format = operation.input_format.as_float
    if not input_format:
        raise UsageError(f"{name} is for float types, not {operation.input_format.name}. Narrow the scenario's dtypes.")
    if name == "largest":
        return ExactArray(input_format.max_finite)
    output_format = operation.output_format.as_float or input_format
    return ExactArray(max(getattr(input_format, name), getattr(output_format, name)))


def round_to_input_format(context: Context, value: ExactArray) -> ExactArray:
    """Return `value` rounded to the input type."""
    input_format = context.primary_operation.input_format
    return EncodedArray(input_format, value.round_to_codes(input_format).reshape(value.shape))


def compute_expected_outputs(y: Output) -> ExactArray:
    """Return the correctly rounded outputs for the inputs of `y`."""
    return EncodedArray(y.format, oracle.round_correctly(y.operation, y.inputs).reshape(y.shape))


def compute_ulp_errors(y: Output) -> ExactArray:
    """Return the magnitude of the error of each output in `y`, in ULP."""
    return ExactArray(abs(oracle.compute_ulp_errors(y.operation, y.inputs, y.codes)).reshape(y.shape))


def compute_abs_tolerances(context: Context, y: Output) -> ExactArray:
    """Return a bound on the absolute error that the profile allows in `y`, including rounding, FTZ and DAZ."""
    checker = context.accumulators[y.operation.function.name].checker

    def evaluate_bounds(inputs: Inputs) -> tuple[Floats, Floats, Floats]:
        """Return the exact values, the absolute tolerances and the flush thresholds at `inputs`."""
        oracle_values = oracle.evaluate_values(y.operation, inputs)
        scales = oracle_values["scale"]
        tolerances = checker.compute_tolerances(inputs, oracle_values) * oracle_values["ulp"] / scales
        return oracle_values["high"] / scales, tolerances, checker.compute_flush_threshold(inputs, oracle_values)

    exact_values, tolerances, flush_thresholds = evaluate_bounds(y.inputs)
    for indices, substituted_inputs in checker.list_input_substitutions(y.inputs, np.ones(y.size, bool)):
        other_values, other_tolerances, _ = evaluate_bounds(substituted_inputs)
        distances = abs(other_values - exact_values[indices])
        tolerances[indices] = np.maximum(tolerances[indices], distances + other_tolerances)
    tolerances += np.where(abs(exact_values) <= flush_thresholds, abs(exact_values), 0)
    if y.format.as_quantized:
        tolerances = (tolerances + 0.5) * y.format.stored_value_scale
    error_spec = checker.error_spec
    flush_error = error_spec.smallest_normal * (error_spec.flush_to_zero or error_spec.flush_to_subnormal)
    return ExactArray((np.maximum(tolerances * SAFETY_FACTOR, 2.0**-1074) + flush_error).reshape(y.shape))


def is_conforming(y: Output) -> Array:
    """Return where the profile accepts `y`."""
    return np.equal(y.kinds, PASS).reshape(y.shape)


def is_in_range(y: Output) -> Array:
    """Return where `y` is in the function's range. A NaN where a number is expected is out of range."""
    return np.reshape((y.kinds != OUT_OF_RANGE) & (y.kinds != WRONG_NAN), y.shape)


def _match_codes(number_format: Format, a: Codes, b: Codes) -> Array:
    """Return where `a` and `b` have the same bits, or are both NaN."""
    is_equal: Array = a == b
    return is_equal if is_all_true(is_equal) else is_equal | (number_format.is_nan(a) & number_format.is_nan(b))


def are_identical(context: Context, a: ExactArray, b: ExactArray) -> Array:
    """Return where `a` and `b` round to the same bits in the output type. All NaNs match, and −0 differs from 0."""
    output_format = context.primary_operation.output_format
    shape = get_common_shape(a, b)
    return _match_codes(output_format, a.round_to_codes(output_format), b.round_to_codes(output_format)).reshape(shape)


def _record_violation(
    context: Context, requirement: str, kind: FailureKind, y: Output, is_satisfied: Array, other_output: Output
) -> Array:
    """Record that `y` violates `requirement`. Return `is_satisfied`, or all true if the profile does not require it.

    The violation lowers the best profile passed in either case.
    """
    if not context.accumulators[y.operation.function.name].record_violation(requirement):
        return np.ones_like(is_satisfied)
    context.violation = Violation(kind, other_output)
    return is_satisfied


def have_equal_inputs(a: Output, b: Output) -> Array:
    """Return where every input of `a` has the same bits as that of `b`."""
    is_equal: Array = np.all(list(map(np.equal, a.inputs, b.inputs)), axis=0)
    return is_equal


def check_same_bits(context: Context, a: Output, b: Output) -> Array:
    """Return False where `a` and `b` differ for the same checked input, if the profile requires `same_bits`."""
    shape = get_common_shape(a, b)
    is_satisfied = _match_codes(a.format, a.codes, b.codes)
    if is_all_true(is_satisfied):
        return is_satisfied.reshape(shape)
    is_satisfied |= ~have_equal_inputs(a, b)
    if not is_satisfied.all():
        is_satisfied |= ~context.accumulators[a.operation.function.name].checker.get_checked_mask(a.inputs)
    is_satisfied = is_satisfied.reshape(shape)
    if is_satisfied.all():
        return is_satisfied
    return _record_violation(context, "same_bits", FailureKind.LAYOUT, a, is_satisfied, other_output=b)


def check_monotonicity(context: Context, y: Output) -> Array:
    """Return False where `y` violates monotonicity against the next lower input, if the profile requires `monotone`."""
    accumulator = context.accumulators[y.operation.function.name]
    is_satisfied = np.ones(y.size, bool)
    indices, previous_indices = find_monotonicity_violations(accumulator.checker, y.inputs[0], y.codes)
    if not len(indices):
        return is_satisfied.reshape(y.shape)
    accumulator.monotonicity_breaks += len(indices)
    is_satisfied[indices] = False
    other_indices = np.arange(y.size)
    other_indices[indices] = previous_indices
    return _record_violation(
        context, "monotone", FailureKind.ORDER, y, is_satisfied, other_output=y.take(other_indices)
    )

"""Distinguishes a wrong kernel from one that sigref calls with the wrong C signature, or as the wrong function."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from sigref import oracle
from sigref.discovery.first_calls import CallOutcome, call_and_capture_error
from sigref.errors import FailureKind, TargetCallError, UnsupportedError, UsageError
from sigref.formats.registry import ALL_FLOATS, Mask
from sigref.functions.operation import Inputs, Operation
from sigref.isolation.call_state import CallFailedError
from sigref.isolation.invoker import TargetInvoker, TargetRequest, encode_call_label
from sigref.isolation.pool import Pool
from sigref.targets.base import make_first_call_inputs
from sigref.targets.c.library import CKernel
from sigref.targets.c.signatures import LENGTH_PARAMETERS, list_common_signatures

CONFIRMATION_LIMIT = 128  # of |x|: beyond the usual clamps, such as 6, 10 and 100
CONFIRMATION_TOLERANCE = 0.03  # both absolute and relative; hard_mish differs from mish by more than 0.1
RESEMBLANCE_ATOL = 0.06
MIN_RESEMBLING_FRACTION = 0.4
PROBE_TIMEOUT_SECONDS = 2
PROBE_LENGTH = 16  # so short that a length in bytes, read as a count of doubles, stays within the guard regions


def matches_first_call(operation: Operation, outcome: CallOutcome, length: int = 64, rtol: float = 0.1) -> bool:
    """Return True if `outcome`, of a first call of `length`, is within `rtol` or 1 ULP of the exact values."""
    inputs = make_first_call_inputs(operation, length)
    return bool(_find_close_outputs(operation, inputs, outcome, rtol=rtol, atol=0).all())


def sample_probe_inputs(operation: Operation, max_magnitude: float) -> Inputs:
    """Return 64 inputs in the function's domain, with x of both signs and log-spaced up to `max_magnitude`."""
    magnitudes = np.geomspace(1 / 16, max_magnitude, 32)
    values = np.concatenate([-magnitudes, magnitudes])
    low, high = operation.function.domain
    x_codes, *other_codes = make_first_call_inputs(operation)
    x_codes = np.where((low < values) & (values < high), operation.input_format.encode(values), x_codes)
    return operation.confine_inputs((x_codes, *other_codes))


def matches_function(invoker: TargetInvoker, operation: Operation) -> bool:
    """Return True if the kernel's finite outputs are near enough to the exact values to rule out a related function."""
    inputs = sample_probe_inputs(operation, CONFIRMATION_LIMIT)
    outcome = call_and_capture_error(invoker, operation, operation.function.name, inputs)
    if isinstance(outcome, CallFailedError):
        return False
    is_close = _find_close_outputs(operation, inputs, outcome, rtol=CONFIRMATION_TOLERANCE, atol=CONFIRMATION_TOLERANCE)
    actual = operation.output_format.decode(outcome)
    expected = operation.output_format.decode(oracle.round_correctly(operation, inputs))
    return bool(is_close[np.isfinite(actual) & np.isfinite(expected)].all())


def resembles_function(invoker: TargetInvoker, operation: Operation, first_outcome: CallOutcome) -> bool:
    """Return True if the kernel, whose first call gave `first_outcome`, could be a faulty kernel of `operation`."""
    if matches_first_call(operation, first_outcome):
        return True
    inputs = operation.confine_inputs((operation.input_format.encode(np.linspace(-3, 3, 64)),))
    outcome = call_and_capture_error(invoker, operation, operation.function.name, inputs)
    is_close = _find_close_outputs(operation, inputs, outcome, rtol=0, atol=RESEMBLANCE_ATOL)
    return bool(is_close.mean() >= MIN_RESEMBLING_FRACTION)


def _find_close_outputs(
    operation: Operation, inputs: Inputs, outcome: CallOutcome, *, rtol: float, atol: float
) -> Mask:
    """Return the mask of the outputs within the tolerances or 1 ULP. NaN equals NaN; a failed call has none."""
    if isinstance(outcome, CallFailedError):
        return np.zeros(len(inputs[0]), bool)
    output_format = operation.output_format
    expected = oracle.round_correctly(operation, inputs)
    is_close = np.isclose(output_format.decode(outcome), output_format.decode(expected), rtol, atol, equal_nan=True)
    is_close |= abs(output_format.to_ordinals(outcome) - output_format.to_ordinals(expected).astype(float)) <= 1
    return is_close


@dataclass(frozen=True)
class CallSignature:
    """How a C function is called: its parameters as --signature lists them, and its types."""

    signature: str
    operation: Operation
    is_native: bool  # as with --calls native

    @property
    def length_position(self) -> tuple[int, int] | None:
        """The index of the length parameter and the parameter count, or None for a scalar function.

        If one signature with these values crashes, so do the others.
        """
        parameters = [name for name in self.signature.replace(" ", "").split(",") if name != "null"]
        indices = [index for index, name in enumerate(parameters) if name in LENGTH_PARAMETERS]
        return (indices[0], len(parameters)) if indices else None

    def format_options(self, current: "CallSignature") -> str:
        """Return the command-line options that select this signature instead of `current`."""
        input_format = self.operation.input_format
        output_format = self.operation.output_format
        arguments = []
        if self.signature != current.signature:
            arguments += ["--signature", self.signature]
        if input_format != current.operation.input_format:
            arguments += ["--dtype", input_format.name]
        if output_format not in (input_format, current.operation.output_format):
            arguments += ["--output-dtype", output_format.name]
        if self.is_native and not current.is_native:
            arguments += ["--calls", "native"]
        return shlex.join(arguments)


def validate_c_signature(request: TargetRequest, operation: Operation, error: TargetCallError | None) -> None:
    """Raise `UsageError` if the kernel is a C function that computes `operation` under another signature.

    `error` is that of the first call, or None if the call returned wrong outputs. A wrong signature may crash or
    corrupt the process, so the candidates run in a separate pool.
    """
    with Pool(request, PROBE_TIMEOUT_SECONDS) as pool:
        (runner,) = pool.get_runners()
        if not (current := runner.run_task(partial(_get_current_signature, operation))):
            return
        excluded_positions = set()
        if error and error.kind in (FailureKind.CRASH, FailureKind.HANG):
            excluded_positions.add(current.length_position)
        for candidate in _generate_candidate_signatures(current):
            if candidate.length_position in excluded_positions:
                continue
            if not error and candidate.length_position != current.length_position:  # the kernel read its length
                continue
            try:
                is_match = runner.run_task(partial(_matches_signature, operation, candidate))
            except CallFailedError:
                excluded_positions.add(candidate.length_position)
                continue
            if is_match and candidate != current:
                name = operation.function.name
                symptom = error.message if error else f"its outputs do not resemble {name}"
                options = candidate.format_options(current) or "no --calls"
                raise UsageError(
                    f"{request.target} does not seem to be declared as {current.signature} in "
                    f"{operation.input_format.name}: {symptom}. It gives {name} with {options}."
                )


def _generate_candidate_signatures(current: CallSignature) -> Iterator[CallSignature]:
    """Yield each common signature for each pair of input and output types, starting with those of `current`."""
    operation = current.operation
    float_formats = [ALL_FLOATS[name] for name in ("float32", "float64", "float16", "bfloat16")]
    format_pairs = [(operation.input_format, operation.output_format)]
    if operation.input_format.as_float and operation.output_format.as_float:
        format_pairs += [(float_format, float_format) for float_format in float_formats]
        format_pairs += product(float_formats, float_formats)
    for input_format, output_format in dict.fromkeys(format_pairs):
        typed_operation = replace(operation, input_format=input_format, output_format=output_format)
        for signature in dict.fromkeys([current.signature, *list_common_signatures(operation)]):
            candidate = CallSignature(signature, typed_operation, is_native=False)
            yield candidate
            if not candidate.length_position and 16 in (input_format.bits, output_format.bits):
                yield replace(candidate, is_native=True)


def _get_current_signature(operation: Operation, invoker: TargetInvoker) -> CallSignature | None:
    """Return the signature with which the kernel of `operation` is called, or None if it is not a C function."""
    kernel = invoker.get_kernel(operation, operation.function.name)
    return CallSignature(kernel.signature, operation, kernel.uses_native_half) if isinstance(kernel, CKernel) else None


def _matches_signature(operation: Operation, candidate: CallSignature, invoker: TargetInvoker) -> bool:
    """Return True if the C kernel of `operation`, called as `candidate`, returns roughly the exact values."""
    name = operation.function.name
    current_kernel = invoker.get_kernel(operation, name)
    assert isinstance(current_kernel, CKernel)
    try:
        kernel = CKernel(candidate.operation, invoker, current_kernel.address, candidate.signature, candidate.is_native)
        inputs = make_first_call_inputs(candidate.operation, PROBE_LENGTH)
        invoker.call_state.record_call(encode_call_label(candidate.operation, name, "plain"), inputs)
        return matches_first_call(candidate.operation, kernel.call_batch(inputs, "plain"), PROBE_LENGTH)
    except (TargetCallError, UnsupportedError, UsageError):
        return False

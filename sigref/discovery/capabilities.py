"""Determines which operations a target supports, by making a first call with ordinary inputs to each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from sigref.discovery import first_calls, python_signatures, signature_mismatch
from sigref.discovery.first_calls import FirstCall
from sigref.errors import FailureKind, UnsupportedError, UsageError
from sigref.formats.registry import get_base_dtype_name
from sigref.functions.catalog import ALIASES
from sigref.functions.operation import Operation, Quantization
from sigref.isolation.call_state import Call, CallFailedError
from sigref.isolation.invoker import TargetInvoker, TargetRequest
from sigref.isolation.runners import Runner
from sigref.profiles.model import Profile
from sigref.results.provenance import Provenance
from sigref.results.run_report import Omission
from sigref.targets.base import TargetInternalError, make_first_call_inputs
from sigref.targets.c.library import CKernel
from sigref.targets.names import NamedTarget
from sigref.targets.python.gradients import GradientKernel
from sigref.targets.python.kernels import PythonKernel

# In a first call, these mean that sigref cannot call the kernel. Any other kind is the kernel's fault, and fails it.
UNCALLABLE_KINDS = (FailureKind.EXCEPTION, FailureKind.CRASH, FailureKind.HANG, FailureKind.FLOOD, FailureKind.REPLY)
ARGUMENT_ORDER_RTOL = 0.01  # a first call with a greater error is repeated with its arguments exchanged


@dataclass
class TargetCapabilities:
    """The requested operations that a target supports, and the reason for each that it does not."""

    operations: list[Operation] = field(default_factory=list)
    unsupported: dict[tuple[str, str], str] = field(default_factory=dict)  # the reason, by function and dtype
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def omissions(self) -> list[Omission]:
        """The unsupported operations, as a report lists them."""
        return [Omission(f"{function} {dtype}", reason) for (function, dtype), reason in self.unsupported.items()]


@dataclass
class _DiscoveryResult:
    """What the worker returns from the first calls."""

    capabilities: TargetCapabilities = field(default_factory=TargetCapabilities)
    calls: list[FirstCall] = field(default_factory=list)
    suspect_c_calls: list[FirstCall] = field(default_factory=list)  # of C functions that may have another signature
    rejected_guess: Operation | None = None  # a guessed function that the outputs do not resemble


def discover_capabilities(
    runner: Runner, request: TargetRequest, profile: Profile, quantization: Quantization
) -> TargetCapabilities:
    """Make the first calls of each operation of `request` in `runner`, and return what the target supports.

    Raise `UsageError` if the target cannot be loaded or called, or lacks a function or dtype that `request` names.
    """
    try:
        result = runner.run_task(partial(_probe_operations, profile, quantization))
    except CallFailedError as failure:
        raise _make_discovery_error(runner, request, profile, failure) from None
    for call in result.suspect_c_calls:
        error = call.outcome.error if isinstance(call.outcome, CallFailedError) else None
        signature_mismatch.validate_c_signature(request, call.operation, error)
    if result.rejected_guess:
        raise UsageError(
            f"no function is specified for {request.target}, and its outputs do not resemble "
            f"{result.rejected_guess.function.name}. Name it with --function; `sigref list functions` shows the names."
        )
    _require_requested_operations(request, result.capabilities)
    quantization.require_quantized_type(result.capabilities.operations)
    first_calls.repeat_first_calls(runner, result.calls)
    return result.capabilities


def _require_requested_operations(request: TargetRequest, capabilities: TargetCapabilities) -> None:
    """Raise `UsageError` if nothing is supported, or if a function, dtype or pair that `request` names is not."""
    operations = capabilities.operations
    for (function, dtype), reason in capabilities.unsupported.items():
        has_function = any(operation.function.name == function for operation in operations)
        has_dtype = any(operation.input_format.name == dtype for operation in operations)
        is_function_requested = function in request.functions
        is_dtype_requested = dtype in map(get_base_dtype_name, request.dtypes)
        if (
            not operations
            or (is_function_requested and (is_dtype_requested or not has_function))
            or (is_dtype_requested and not has_dtype)
        ):
            message = f"cannot check {function} {dtype} of {request.target}: {reason}."
            raise UsageError("\n".join([message, *capabilities.provenance.assumptions]))


def _make_discovery_error(
    runner: Runner, request: TargetRequest, profile: Profile, failure: CallFailedError
) -> UsageError:
    """Return the error for `failure` during loading or a first call. A C signature mismatch raises its own instead."""
    advice = ""
    if failure.call:
        try:
            advice, is_c_kernel = runner.run_task(partial(_get_call_advice, profile, failure.call, failure.error.kind))
        except CallFailedError:  # the target does not load a second time
            is_c_kernel = False
        if is_c_kernel:
            signature_mismatch.validate_c_signature(request, failure.call.operation, failure.error)
    if failure.error.kind == FailureKind.HANG:
        timeout_advice = "If it is slow to start or to compile, give it longer with --timeout."
        advice = f"{timeout_advice} {advice}" if str(request.target).startswith("exec:") else timeout_advice
    message = f"{_describe_discovery_failure(request, failure)}. {advice}".strip()
    if failure.stderr:
        message += f"\nIts last output:\n{failure.stderr}"
    return UsageError(message)


def _describe_discovery_failure(request: TargetRequest, failure: CallFailedError) -> str:
    detail = failure.error.message
    if not failure.call:
        return f"{request.target} did not load: {detail}"
    operation = failure.call.operation
    if failure.error.kind == FailureKind.SHAPE:
        return f"{request.target} does not fit the signature: in the first call of {operation}, {detail}"
    predicate = detail.removeprefix("it ") if detail.startswith("it ") else f"failed: {detail}"
    return f"cannot check {operation} of {request.target}: the first call {predicate}"


def _get_call_advice(profile: Profile, call: Call, failure_kind: str, invoker: TargetInvoker) -> tuple[str, bool]:
    """Return advice for a first `call` that failed with `failure_kind`, and whether its kernel is a C function."""
    kernel = invoker.get_kernel(call.operation, call.entry)
    if isinstance(kernel, PythonKernel) and failure_kind in (FailureKind.EXCEPTION, FailureKind.SHAPE):
        advice = python_signatures.describe_failed_call(profile, call.operation, call.entry, invoker)
        if failure_kind == FailureKind.SHAPE:
            advice = advice or "sigref expects one output for each input. Check a wrapper that returns that shape."
        return advice, False
    return kernel.first_call_hint, isinstance(kernel, CKernel)


def _probe_operations(profile: Profile, quantization: Quantization, invoker: TargetInvoker) -> _DiscoveryResult:
    """Make one first call to each requested operation that `profile` covers, in the target's process."""
    target = invoker.target
    result = _DiscoveryResult()
    capabilities = result.capabilities
    widened_operations: dict[str, list[str]] = {}  # by widening note
    scaling_errors: dict[str, str] = {}  # by function
    unconfirmed_names = {
        function_name: code_name
        for member in target.iterate_targets()
        if isinstance(member, NamedTarget)
        for function_name, code_name in member.unconfirmed_names.items()
    }
    for operation in _generate_requested_operations(invoker, quantization, capabilities):
        name = operation.function.name
        key = name, operation.input_format.name
        if not profile.covers_operation(operation):
            capabilities.unsupported[key] = f"the profile {profile.name} has no rule for it"
            continue
        try:
            operation = operation.with_bounds(invoker.request.bounds)
            aliases = [alias for alias in ALIASES if ALIASES[alias] == name and target.has_entry(alias)]
            calls = [_make_first_call(invoker, operation, entry) for entry in (name, *aliases)]
        except UnsupportedError as error:
            if target.declares_operation(operation):
                raise UsageError(f"{invoker.request.target} lists {operation}, but {error}.") from None
            capabilities.unsupported[key] = str(error)
            continue
        capabilities.operations.append(operation)
        result.calls += calls
        kernel = invoker.get_kernel(operation, name)
        if kernel.widening_note:
            widened_operations.setdefault(kernel.widening_note, []).append(str(operation))
        if isinstance(kernel, CKernel) and not signature_mismatch.matches_first_call(operation, calls[0].outcome):
            result.suspect_c_calls.append(calls[0])
        if target.guessed_function and not signature_mismatch.resembles_function(invoker, operation, calls[0].outcome):
            result.rejected_guess = operation
        _validate_inferred_function(invoker, operation, unconfirmed_names)
        _validate_argument_order(invoker, profile, calls[0])
        if isinstance(kernel, GradientKernel) and kernel.scaling_error:
            scaling_errors.setdefault(name, f"{operation}: {kernel.scaling_error}")
    assumptions = [assumption for member in target.iterate_targets() for assumption in member.assumptions]
    assumptions += scaling_errors.values()
    if target.guessed_function:
        assumptions.append(f"No function is specified, so it was taken for {target.guessed_function} (--function).")
    widenings = [f"{', '.join(operations)}: {note}" for note, operations in widened_operations.items()]
    capabilities.provenance = Provenance(invoker.compute_fingerprint(), assumptions, widenings)
    return result


def _validate_inferred_function(
    invoker: TargetInvoker, operation: Operation, unconfirmed_names: dict[str, str]
) -> None:
    """Raise `UsageError` if code with an unknown qualifier in its name does not compute `operation`.

    The name is removed from `unconfirmed_names`, so that a wrong gradient or another type still fails as usual.
    """
    function = operation.function
    code_name = unconfirmed_names.pop(function.bare_name, None) or unconfirmed_names.pop(function.base.bare_name, None)
    if code_name and not signature_mismatch.matches_function(invoker, operation):
        raise UsageError(
            f"{invoker.request.target}: the name {code_name} has an unknown qualifier, and its outputs differ from "
            f"{function.name}. Name it as the target, and give its function or formula with --function."
        )


def _validate_argument_order(invoker: TargetInvoker, profile: Profile, call: FirstCall) -> None:
    """Raise `UsageError` if `call` of a Python kernel returned wrong values because its arguments are exchanged."""
    operation = call.operation
    kernel = invoker.get_kernel(operation, call.entry)
    if operation.function.arity != 2 or invoker.target.is_preset or not isinstance(kernel, PythonKernel):
        return
    if isinstance(kernel, GradientKernel):
        return
    if signature_mismatch.matches_first_call(operation, call.outcome, rtol=ARGUMENT_ORDER_RTOL):
        return
    if message := python_signatures.describe_argument_order(profile, operation, call.entry, invoker):
        raise UsageError(f"{invoker.request.target} does not fit the signature: {message}")


def _generate_requested_operations(
    invoker: TargetInvoker, quantization: Quantization, capabilities: TargetCapabilities
) -> Iterator[Operation]:
    """Yield the operations to probe. Those that `quantization` rules out become unsupported in `capabilities`."""
    request = invoker.request
    target = invoker.target
    for name in target.list_functions(request.functions):
        function = request.target.catalog.get_function(name)
        for dtype in request.dtypes or target.get_default_dtypes(name):
            resolved_quantization = target.resolve_quantization(name, dtype, quantization)
            if (
                name in request.functions
                or resolved_quantization.supports_function(function, dtype)
                or len(target.list_functions(())) == 1
            ):
                yield Operation.from_names(function, dtype, resolved_quantization)
            else:
                reason = "it is unbounded, and needs --output-scale" if function.arity == 1 else "it has two arguments"
                capabilities.unsupported[name, get_base_dtype_name(dtype)] = reason


def _make_first_call(invoker: TargetInvoker, operation: Operation, entry: str) -> FirstCall:
    """Call the kernel `entry` once. Raise `UnsupportedError` if it is missing, or `CallFailedError` if uncallable."""
    kernel = invoker.get_kernel(operation, entry)
    outcome = first_calls.call_and_capture_error(invoker, operation, entry, make_first_call_inputs(operation))
    if isinstance(outcome, CallFailedError):
        error = outcome.error
        if error.kind == FailureKind.EXCEPTION and kernel.skip_reason and not isinstance(error, TargetInternalError):
            raise UnsupportedError(kernel.skip_reason)
        has_other_signature = error.kind == FailureKind.SHAPE and isinstance(kernel, PythonKernel)
        if error.kind in UNCALLABLE_KINDS or has_other_signature:
            raise outcome
    if kernel.widening_note and kernel.rejects_wider_output:
        raise UnsupportedError("the library has no kernel for it, and returns a wider type")
    return FirstCall(operation, entry, outcome)

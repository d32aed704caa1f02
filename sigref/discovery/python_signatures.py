"""Distinguishes a wrong Python kernel from one whose signature differs from the one that sigref assumes.

The probes here run only after a first call has failed or returned wrong values.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sigref.accuracy.checker import AccuracyChecker
from sigref.discovery.first_calls import call_and_capture_error
from sigref.discovery.signature_mismatch import sample_probe_inputs
from sigref.errors import UnsupportedError, UsageError
from sigref.functions.catalog import Derivation
from sigref.functions.operation import Inputs, Operation
from sigref.isolation.call_state import CallFailedError
from sigref.isolation.invoker import TargetInvoker
from sigref.profiles.model import Profile
from sigref.targets.backends.factory import create_backend
from sigref.targets.base import make_first_call_inputs
from sigref.targets.python import introspection
from sigref.targets.python.kernels import ListKernel, PythonKernel, ScalarKernel

MAX_PROBE_MAGNITUDE = 3
# Each is the source of an argument that packs x and u, and the function that builds it from two vectors.
PACKINGS: dict[str, Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]] = {
    "concatenate([x, u], -1)": lambda x, u: np.concatenate([x, u]),
    "concatenate([u, x], -1)": lambda x, u: np.concatenate([u, x]),
    "stack([x, u], -1).reshape(*x.shape[:-1], -1)": lambda x, u: np.stack([x, u], -1).ravel(),
}
ARRAY_MODULES = {"numpy": "np", "torch": "torch", "jax": "jnp"}
# A second parameter with one of these names confirms the order of the arguments.
SECOND_ARGUMENT_NAMES = frozenset(("u", "up", "dy", "dout", "grad", "grad_out", "grad_output", "label", "target"))


def describe_argument_order(profile: Profile, operation: Operation, entry: str, invoker: TargetInvoker) -> str | None:
    """Return an error message if the kernel passes `profile` with its two arguments exchanged, and otherwise None."""
    kernel = invoker.get_kernel(operation, entry)
    assert isinstance(kernel, PythonKernel)
    first_name, second_name = operation.function.arguments
    if SECOND_ARGUMENT_NAMES.union([second_name]).intersection(introspection.get_parameter_names(kernel.function)[1:2]):
        return None
    # The exchanged arguments must be valid inputs too, because the outputs of this call are checked like any others.
    if operation.function.takes_label:
        inputs = make_first_call_inputs(operation)
    else:
        inputs = sample_probe_inputs(operation, MAX_PROBE_MAGNITUDE)
    exchanged_inputs = operation.confine_inputs(inputs[::-1])
    output_codes = call_and_capture_error(invoker, operation, entry, exchanged_inputs)
    if isinstance(output_codes, CallFailedError):
        return None
    if not AccuracyChecker(operation, profile).accepts_outputs(exchanged_inputs[::-1], output_codes).all():
        return None
    return (
        f"it takes ({second_name}, {first_name}), but sigref calls {operation.function.name} with "
        f"({first_name}, {second_name}). Check a wrapper instead: "
        f"`lambda {first_name}, {second_name}: kernel({second_name}, {first_name})`."
    )


def describe_failed_call(profile: Profile, operation: Operation, entry: str, invoker: TargetInvoker) -> str:
    """Return advice for a first call that raised or returned another shape, or "" if no advice applies."""
    kernel = invoker.get_kernel(operation, entry)
    assert isinstance(kernel, PythonKernel)
    if isinstance(kernel, ScalarKernel):
        return kernel.first_call_hint or _suggest_calls_option(kernel, invoker)
    if packing_advice := _suggest_packing(profile, kernel):
        return packing_advice
    if kernel.first_call_hint:
        return kernel.first_call_hint
    inputs = make_first_call_inputs(operation)
    try:
        returned = _call_function_directly(kernel, inputs)
    except AttributeError as error:
        if isinstance(error.obj, np.ndarray) and not invoker.request.target.calls:  # as from `x.sigmoid()`
            return "It was given a NumPy array. If it takes tensors, add --calls torch or --calls jax."
        return _suggest_calls_option(kernel, invoker)
    except (Exception, SystemExit):
        return _suggest_calls_option(kernel, invoker)
    if isinstance(returned, tuple) and len(returned) != len(inputs[0]):
        matches = (
            index for index, item in enumerate(returned) if _passes_profile(profile, kernel, operation, inputs, item)
        )
        parameters = ", ".join(operation.function.arguments)
        return (
            f"It returns a tuple of length {len(returned)}, but {operation.function.name} has one output. "
            f"Check a wrapper instead: `lambda {parameters}: kernel({parameters})[{next(matches, 0)}]`."
        )
    return ""


def _call_function_directly(kernel: PythonKernel, inputs: Inputs) -> Any:
    """Return whatever the kernel's function returns for `inputs`, without validating it."""
    arrays = [kernel.operation.input_format.to_native(codes).copy() for codes in inputs]
    with kernel.call_context, kernel.backend.use_call_settings(kernel.operation):
        return kernel.function(*(kernel.backend.wrap_array(array, array) for array in arrays))


def _passes_profile(
    profile: Profile, kernel: PythonKernel, operation: Operation, inputs: Inputs, returned: Any
) -> bool:
    """Return True if `returned` is an array that passes `profile` as the float outputs of `operation` for `inputs`."""
    try:
        values = np.asarray(kernel.backend.unwrap_array(returned), np.float64)
    except Exception:
        return False
    if values.shape != inputs[0].shape:
        return False
    output_codes = operation.output_format.encode(values)
    return bool(AccuracyChecker(operation, profile).accepts_outputs(inputs, output_codes).all())


def _suggest_packing(profile: Profile, kernel: PythonKernel) -> str:
    """Return advice if the kernel computes a gated function from one array that packs both arguments."""
    function = kernel.operation.function
    gated_function = (
        function.derive_function(Derivation.GATED) if function.arity == 1 and not function.primal else function
    )
    if gated_function.derivation is not Derivation.GATED or kernel.operation.quantization:
        return ""
    operation = Operation(
        gated_function, kernel.operation.input_format, kernel.operation.output_format, kernel.operation.bounds
    )
    if not profile.covers_operation(operation):
        return ""
    inputs = sample_probe_inputs(operation, MAX_PROBE_MAGNITUDE)
    for source, pack in PACKINGS.items():
        try:
            returned = _call_function_directly(kernel, (pack(*inputs),))
        except (Exception, SystemExit):
            return ""
        if _passes_profile(profile, kernel, operation, inputs, returned):
            return (
                f"It computes {gated_function.name} from one array that packs x and u along the last axis. "
                f"Check a wrapper instead, with --function '{gated_function.name}': "
                f"`lambda x, u: kernel({ARRAY_MODULES[kernel.backend.packages[0]]}.{source})`."
            )
    return ""


def _suggest_calls_option(kernel: PythonKernel, invoker: TargetInvoker) -> str:
    """Return advice that names a value of --calls with which the first call succeeds, if the current one does not."""
    if not _can_call_kernel(kernel):
        for calls, candidate in _create_candidate_kernels(kernel, invoker):
            if _can_call_kernel(candidate):
                return f"The call succeeds with --calls {calls}."
    return ""


def _create_candidate_kernels(kernel: PythonKernel, invoker: TargetInvoker) -> Iterator[tuple[str, PythonKernel]]:
    """Yield each value of --calls with its kernel. A framework that the target has not imported is skipped."""
    for calls in ARRAY_MODULES:
        if calls in sys.modules:
            try:
                backend = create_backend(calls, None)
                yield calls, PythonKernel(kernel.operation, invoker, kernel.function, backend)
            except (UnsupportedError, UsageError):
                continue
    yield "scalar", ScalarKernel(kernel.operation, invoker, kernel.function, uses_numpy_scalars=False)
    yield "list", ListKernel(kernel.operation, invoker, kernel.function, uses_numpy_scalars=False)


def _can_call_kernel(kernel: PythonKernel) -> bool:
    try:
        kernel.call_batch(make_first_call_inputs(kernel.operation), "plain")
    except Exception:
        return False
    return True

"""Loads the target, and makes every call to it.

Every output is checked. With `is_accumulated`, the caller gives it to an `ErrorAccumulator`. Every other call
is recorded in `TargetInvoker.try_call`, and its record goes to the parent with the task's reply, whatever the caller
does with the outputs.
"""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TypeVar

import numpy as np

from sigref import system, targets
from sigref.errors import FailureKind, TargetCallError, UnsupportedError, UsageError, describe_exception
from sigref.formats.bounds import Bounds
from sigref.formats.registry import Codes
from sigref.functions.operation import Inputs, Operation
from sigref.isolation.call_records import CallRecord
from sigref.isolation.call_state import COMPILING, SEQUENCE_NUMBER, Call, CallFailedError, SharedCallState
from sigref.results.layout_names import Layout
from sigref.results.provenance import Fingerprint
from sigref.system.fenv import FloatEnvironment
from sigref.targets.base import Kernel, Target, TargetSpec, UnsupportedInputError, make_first_call_inputs
from sigref.targets.dependencies import DependencyTracker
from sigref.targets.layouts import OPTIONAL_LAYOUTS, OUTPUT_LAYOUTS
from sigref.targets.repeated_layouts import REPEATED_LAYOUT_CALLS

T = TypeVar("T")
Task = Callable[["TargetInvoker"], T]  # picklable, so that it can run in a worker

UNSUPPORTED_LAYOUT_MESSAGE = "the target does not take this layout"
MIN_LONG_BATCH_LENGTH = 1 << 19  # a worker's memory peaks during such a call
LAYOUT_PROBE_LENGTHS = (64, 120, 4104)  # several rows in every layout: a square, a non-square and a long batch


@dataclass(frozen=True)
class TargetRequest:
    """A target, and the functions and types that the user requested by name."""

    target: TargetSpec
    functions: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    low: str | None = None  # --from
    high: str | None = None  # --to

    @property
    def bounds(self) -> Bounds:
        """The range of x that --from and --to select."""
        return Bounds(self.low, self.high)


class TargetInvoker:
    """Calls the target of `request` in the process that loads it, and records each call in `call_state`.

    It is also the context manager around the target's own code, which runs in `environment`.
    """

    def __init__(
        self, request: TargetRequest, call_state: SharedCallState, environment: FloatEnvironment, *, is_worker: bool
    ) -> None:
        self.request = request
        self.call_state = call_state
        self._environment = environment
        self.is_worker = is_worker  # False in the user's own process
        # Once it has freed a block this large, glibc stops returning smaller ones to the system on every call.
        np.empty(1 << 24, np.uint8)
        self._dependency_tracker = DependencyTracker(is_worker=is_worker)
        self.get_kernel = cache(self._create_kernel)
        self._get_unsupported_reason = cache(self._probe_layout)
        self._created_kernels: list[tuple[str, Kernel]] = []  # each with its entry
        self._call_records: list[CallRecord] = []

    def __enter__(self) -> None:
        self.call_state.header[SEQUENCE_NUMBER] += 1
        self._dependency_tracker.is_watching = True
        self._environment.__enter__()

    def __exit__(self, *_: object) -> None:
        self._environment.__exit__()
        self._dependency_tracker.is_watching = False
        self.call_state.header[SEQUENCE_NUMBER] += 1

    @cached_property
    def target(self) -> Target:
        """The target, which is loaded on first access."""
        return targets.load_target(self.request.target, self.request.functions, self.request.dtypes, self)

    def compute_fingerprint(self) -> Fingerprint:
        """Return the hashes of the files that the target has loaded so far."""
        return self._dependency_tracker.compute_fingerprint(self.target)

    def run_task(self, task: Task[T]) -> T:
        """Return `task(self)`, with NumPy's floating-point errors ignored."""
        with np.errstate(all="ignore"):  # NaN and overflow are expected, whatever the target passed to `np.seterr`
            return task(self)

    def record_call(self, call: Call, outcome: Codes | TargetCallError) -> None:
        """Record the `outcome` of `call` for the parent to check."""
        self._call_records.append(CallRecord.from_call(call, outcome))

    def pop_call_records(self) -> list[CallRecord]:
        """Remove and return the pending call records, including those of calls that kernels made by themselves."""
        for entry, kernel in self._created_kernels:
            while kernel.extra_calls:
                layout, inputs, outcome = kernel.extra_calls.pop()
                self.record_call(Call(kernel.operation, entry, layout, inputs), outcome)
        records = self._call_records
        self._call_records = []
        return records

    def call_kernel(
        self,
        operation: Operation,
        entry: str,
        inputs: Inputs,
        layout: Layout = "plain",
        *,
        is_accumulated: bool = False,
    ) -> Codes:
        """Return the outputs for `inputs` in `layout`, for an `operation` that the target is known to support.

        Raise `UnsupportedError` if it does not support `layout`, and `CallFailedError` if the call fails.
        See `try_call` for `is_accumulated`.
        """
        if layout not in (*self.get_kernel(operation, entry).layouts, "huge"):
            raise UnsupportedError(UNSUPPORTED_LAYOUT_MESSAGE)
        try:
            return self.try_call(operation, entry, inputs, layout, is_accumulated=is_accumulated)
        except UnsupportedError as error:
            if layout != "plain":
                raise
            # The target accepted a first call, perhaps in an earlier worker, so it must support the function.
            call_error = TargetCallError(FailureKind.CRASH, str(error))
            raise CallFailedError(call_error, self.call_state.read_last_call()) from None
        except CallFailedError as failed:
            is_rejection = _rejects_optional_layout(failed, layout)
            if is_rejection and (reason := self._get_unsupported_reason(operation, entry, layout)):
                raise UnsupportedError(reason) from None
            raise

    def make_first_call(self, operation: Operation, entry: str) -> None:
        """Call `entry` on the inputs that test whether the target supports `operation`."""
        self.try_call(operation, entry, make_first_call_inputs(operation))

    def try_call(
        self,
        operation: Operation,
        entry: str,
        inputs: Inputs,
        layout: Layout = "plain",
        *,
        is_accumulated: bool = False,
    ) -> Codes:
        """Return the outputs for `inputs` in `layout`. Raise `UnsupportedError` if the target lacks `operation`.

        Set `is_accumulated` only if the caller accumulates the outputs, and reports any `CallFailedError`.
        """
        kernel = self.get_kernel(operation, entry)
        if len(inputs[0]) >= MIN_LONG_BATCH_LENGTH:
            system.release_memory()
        self.call_state.record_call(encode_call_label(operation, entry, layout), inputs)
        self.call_state.header[COMPILING] = kernel.is_slow_to_compile
        try:
            with self.attribute_errors():
                outputs = (
                    REPEATED_LAYOUT_CALLS[layout](kernel, inputs)
                    if layout in REPEATED_LAYOUT_CALLS
                    else kernel.call_batch(inputs, layout)
                )
        except CallFailedError as failed:
            if not (is_accumulated or _rejects_optional_layout(failed, layout)):
                self.record_call(Call(operation, entry, layout, inputs), failed.error)
            raise
        if not is_accumulated:
            self.record_call(Call(operation, entry, layout, inputs), outputs)
        return outputs

    def _probe_layout(self, operation: Operation, entry: str, layout: Layout) -> str | None:
        """Return why the target does not support `layout`, or None unless it rejects every probe batch.

        If it accepts one batch in `layout`, rejecting another is a failure.
        """
        rejections = []
        for length in LAYOUT_PROBE_LENGTHS:
            try:
                self.try_call(operation, entry, make_first_call_inputs(operation, length), layout)
                return None
            except CallFailedError as failed:
                if not isinstance(failed.error, UnsupportedInputError):
                    return None
                rejections.append(failed.error)
        if layout in OUTPUT_LAYOUTS and not self.get_kernel(operation, entry).declares_out:
            return UNSUPPORTED_LAYOUT_MESSAGE
        return f"{UNSUPPORTED_LAYOUT_MESSAGE}: {rejections[0].message}"

    @contextmanager
    def attribute_errors(self) -> Iterator[None]:
        """Convert an exception in the block to a `CallFailedError` for the last call in `call_state`."""
        try:
            yield
        except (UsageError, UnsupportedError):
            raise
        except TargetCallError as error:
            raise CallFailedError(error, self.call_state.read_last_call()) from None
        except Exception as error:
            message = f"its result could not be read: {describe_exception(error)}"
            call_error = TargetCallError(FailureKind.EXCEPTION, message)
            raise CallFailedError(call_error, self.call_state.read_last_call()) from None

    def _create_kernel(self, operation: Operation, entry: str) -> Kernel:
        """Return the kernel for `entry`, or the one for the function's name if the target has no such entry."""
        self.call_state.clear()
        if entry != operation.function.name and not self.target.has_entry(entry):
            return self.get_kernel(operation, operation.function.name)
        kernel = self.target.get_kernel(operation, entry)
        self._created_kernels.append((entry, kernel))
        return kernel


def _rejects_optional_layout(failed: CallFailedError, layout: Layout) -> bool:
    return isinstance(failed.error, UnsupportedInputError) and layout in OPTIONAL_LAYOUTS


@cache
def encode_call_label(operation: Operation, entry: str, layout: Layout) -> bytes:
    """Return the label that identifies a call in `SharedCallState`."""
    return pickle.dumps((operation, entry, layout))

"""The first calls of a kernel, which come before any scenario. `call_audit.py` checks their outputs.

A kernel may be wrong only while it fills a table or starts its threads. So a short and a long call are each made twice.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from sigref.formats.registry import Codes
from sigref.functions.operation import Inputs, Operation
from sigref.isolation.call_records import CallRecord
from sigref.isolation.call_state import Call, CallFailedError
from sigref.isolation.invoker import TargetInvoker
from sigref.isolation.runners import Runner
from sigref.targets.base import make_first_call_inputs

LONG_CALL_LENGTH = 1 << 16  # libraries start their threads at this length, which scenarios and sweeps reach too
MAX_WORKER_CRASHES = 2  # for one kernel: enough to distinguish a transient crash from a reproducible one

CallOutcome = Codes | CallFailedError


@dataclass
class FirstCall:
    """The outcome of the first call of the kernel that a target has for `operation` under the name `entry`."""

    operation: Operation
    entry: str
    outcome: CallOutcome


def call_and_capture_error(invoker: TargetInvoker, operation: Operation, entry: str, inputs: Inputs) -> CallOutcome:
    """Call the kernel `entry` on `inputs`, and return its output codes or the error with which it failed."""
    try:
        return invoker.try_call(operation, entry, inputs)
    except CallFailedError as failure:
        return failure


def repeat_first_calls(runner: Runner, calls: list[FirstCall]) -> None:
    """Make the remaining first calls of each kernel in `calls`. Their records accumulate in `runner`."""
    for call in calls:
        operation = call.operation
        for _ in range(MAX_WORKER_CRASHES):
            try:
                runner.run_task(partial(_make_remaining_calls, operation, call.entry))
                break
            except CallFailedError as failure:  # the worker ended before it could record the call
                fatal_call = failure.call or Call(operation, call.entry, "plain", make_first_call_inputs(operation))
                runner.call_records.append(CallRecord.from_call(fatal_call, failure.error))


def is_first_call(record: CallRecord) -> bool:
    """Return True if `record` has the layout and the inputs of one of the first calls."""
    short_inputs = make_first_call_inputs(record.operation)
    if record.layout != "plain" or record.length not in (len(short_inputs[0]), LONG_CALL_LENGTH):
        return False
    candidates = (short_inputs, _reverse_rows(short_inputs))
    return any(all(map(np.array_equal, record.inputs, inputs)) for inputs in candidates)


def _make_remaining_calls(operation: Operation, entry: str, invoker: TargetInvoker) -> None:
    for inputs in _generate_remaining_batches(operation, entry, invoker):
        call_and_capture_error(invoker, operation, entry, inputs)


def _generate_remaining_batches(operation: Operation, entry: str, invoker: TargetInvoker) -> Iterator[Inputs]:
    kernel = invoker.get_kernel(operation, entry)
    is_stateless = kernel.compiles_per_shape and invoker.target.is_preset  # a preset's compiled programs keep no state
    if not kernel.is_scalar and not is_stateless:
        long_inputs = make_first_call_inputs(operation, LONG_CALL_LENGTH)
        yield long_inputs
        yield long_inputs
    short_inputs = make_first_call_inputs(operation)
    yield short_inputs
    yield _reverse_rows(short_inputs)  # other outputs at the same length, which show a reused output buffer


def _reverse_rows(inputs: Inputs) -> Inputs:
    return tuple(column[::-1].copy() for column in inputs)

"""Converts a failed call to a `Failure`, with the smallest input found that reproduces it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from sigref.errors import FailureKind, UnsupportedError
from sigref.functions.operation import Operation
from sigref.isolation.call_state import Call, CallFailedError
from sigref.isolation.invoker import TargetInvoker
from sigref.isolation.runners import Runner
from sigref.loops.records import Array
from sigref.results.operation_result import ACCURACY_TIERS, Failure, OperationResult, make_empty_result

CHUNK_SIZE = 256  # a longer batch is first reduced to a chunk of this many distinct inputs
PREFIX_LENGTHS = (*range(1, 130), *(2**power + extra for power in range(8, 23) for extra in (0, 1)))
WORKER_FATAL_KINDS = (FailureKind.CRASH, FailureKind.HANG, FailureKind.FLOOD)  # each attempt needs a new worker
MAX_FATAL_SHRINKS = 3  # for each kernel, layout and kind in `WORKER_FATAL_KINDS`
MAX_SHOWN_INPUTS = 6


class Shrinker:
    """Shrinks failed calls, and caches the results, since one bug tends to stop many tasks."""

    def __init__(self) -> None:
        self._shrunk_calls: list[CallFailedError] = []

    def build_result(
        self, runner: Runner, failed: CallFailedError, scenario: str, default_operation: Operation
    ) -> OperationResult:
        """Return a result that holds only `failed` and fails every tier. Use `default_operation` if it has no call."""
        result = make_empty_result(failed.call.operation if failed.call else default_operation)
        result.add_failures([self._build_failure(runner, failed, scenario)])
        result.lower_best_tier(len(ACCURACY_TIERS))
        return result

    def _build_failure(self, runner: Runner, failed: CallFailedError, scenario: str) -> Failure:
        """Convert `failed` to a `Failure`, using a cached shrunk call or shrinking it.

        Skip shrinking for the "huge" layout, and after `MAX_FATAL_SHRINKS` similar failures that kill the worker.
        """
        kind = failed.error.kind
        if failed.call is None:
            return Failure(scenario, kind, f"{failed.error.message}, between calls", stderr=failed.stderr or None)
        layout = failed.call.layout
        similar = [other for other in self._shrunk_calls if other.error.kind == kind and _is_same_kernel(other, failed)]
        if cached := next((other for other in similar if _contains_input(failed, other)), None):
            failed = cached
        elif layout != "huge" and (len(similar) < MAX_FATAL_SHRINKS or kind not in WORKER_FATAL_KINDS):
            failed = shrink_failing_call(runner, failed)
            self._shrunk_calls.append(failed)
        return _convert_to_failure(failed, scenario)


def shrink_failing_call(runner: Runner, failed: CallFailedError) -> CallFailedError:
    """Return the error of the smallest call found that fails with the same kind as `failed`, or `failed` itself."""
    if _get_length(failed) > CHUNK_SIZE:
        indices = _argsort_distinct_inputs(_get_call(failed))
        chunks = [indices[start : start + CHUNK_SIZE] for start in range(0, len(indices), CHUNK_SIZE)]
        failed = _find_first_failure(runner, failed, chunks) or failed

    length = _get_length(failed)
    if 1 < length <= CHUNK_SIZE:  # try each input alone, and then repeated to fill the batch
        indices = _argsort_distinct_inputs(_get_call(failed))
        repeats = [np.full(repeat_count, index) for repeat_count in (1, length) for index in indices]
        failed = _find_first_failure(runner, failed, repeats) or failed

    prefixes = [slice(prefix_length) for prefix_length in PREFIX_LENGTHS if prefix_length < _get_length(failed)]
    return _find_first_failure(runner, failed, prefixes) or failed


def _find_first_failure(
    runner: Runner, failed: CallFailedError, subsets: Sequence[Array | slice]
) -> CallFailedError | None:
    """Call the target on `subsets` of the inputs of `failed`. Return the first error, if it has the same kind.

    The calls are made in order in one task, so that they cost at most one crash.
    """
    try:
        runner.run_task(partial(_call_on_subsets, _get_call(failed), subsets))
    except CallFailedError as reproduced:
        return reproduced if reproduced.call and reproduced.error.kind == failed.error.kind else None
    except UnsupportedError:  # the target rejected a smaller call, so `failed` is kept
        pass
    return None


def _call_on_subsets(call: Call, subsets: Sequence[Array | slice], invoker: TargetInvoker) -> None:
    for subset in subsets:
        invoker.call_kernel(call.operation, call.entry, tuple(column[subset] for column in call.inputs), call.layout)


def _get_call(failed: CallFailedError) -> Call:
    assert failed.call
    return failed.call


def _get_length(failed: CallFailedError) -> int:
    return len(_get_call(failed).inputs[0])


def _argsort_distinct_inputs(call: Call) -> Array:
    """Return the index of the first occurrence of each distinct input of `call`, in ascending order of |x|."""
    indices = np.unique(np.stack(call.inputs), axis=1, return_index=True)[1]
    magnitudes = abs(call.operation.input_format.decode(call.inputs[0][indices]))
    return indices[np.argsort(magnitudes, kind="stable")]


def _is_same_kernel(a: CallFailedError, b: CallFailedError) -> bool:
    """Return True if the calls of `a` and `b` differ at most in their inputs."""
    return replace(_get_call(a), inputs=()) == replace(_get_call(b), inputs=())


def _contains_input(failed: CallFailedError, shrunk: CallFailedError) -> bool:
    """Return True if the call of `shrunk` has a single input, which the call of `failed` has too."""
    if _get_length(shrunk) != 1:
        return False
    column_pairs = zip(_get_call(failed).inputs, _get_call(shrunk).inputs, strict=True)
    return bool(np.all([column == shrunk_column[0] for column, shrunk_column in column_pairs], axis=0).any())


def _convert_to_failure(failed: CallFailedError, scenario: str) -> Failure:
    call = _get_call(failed)
    length = _get_length(failed)
    input_format = call.operation.input_format
    failure = Failure(scenario, failed.error.kind, failed.error.message, stderr=failed.stderr or None)
    failure.exception_type = failed.error.exception_type
    if length and all((column == column[0]).all() for column in call.inputs):
        failure.input = [input_format.format_hex(column[0]) for column in call.inputs]
    elif length:
        failure.values["inputs"] = ", ".join(map(input_format.format_value, call.inputs[0][:MAX_SHOWN_INPUTS]))
        if length > MAX_SHOWN_INPUTS:
            failure.values["inputs"] += ", …"
    failure.length = length
    failure.layout = None if call.layout == "plain" else call.layout
    return failure

"""The worker process: loads the target, and runs the tasks that its parent sends."""

import os
import pickle
import sys
import traceback
from functools import partial

import sigref.accuracy.accumulator  # noqa: F401  (every task needs it, and the parent is still reading its files)
from sigref import system
from sigref.errors import UnsupportedError, UsageError
from sigref.formats.registry import ALL_FLOATS
from sigref.isolation.call_state import CallFailedError, SharedCallState
from sigref.isolation.invoker import TargetInvoker, Task
from sigref.isolation.spawn import SHARED_MEMORY_BYTES
from sigref.system.fenv import FloatEnvironment


def main() -> None:
    """Reply to each task from the parent with its result, its error and its call records, until killed."""
    channel, memory = system.join_process_tree(sys.argv[1], sys.argv[2], SHARED_MEMORY_BYTES)
    del sys.argv[1:]  # a target may read its arguments when it is imported
    parent_path, default_variables = channel.recv()
    sys.path += [entry for entry in parent_path if entry not in sys.path]
    os.environ.update({name: value for name, value in default_variables.items() if name not in os.environ})
    invoker = TargetInvoker(channel.recv(), SharedCallState(memory), FloatEnvironment(), is_worker=True)
    _, load_error = _try_task(invoker, _load_target)  # before the first task arrives, as it may take seconds
    while True:
        pickled_task = channel.recv_bytes()
        result, error = (None, load_error) if load_error else _try_task(invoker, partial(_run_pickled, pickled_task))
        channel.send((result, error, invoker.pop_call_records()))
        del result, error  # or they would stay in memory during the next task


def _load_target(invoker: TargetInvoker) -> None:
    """Load the target and, for a preset, its NumPy dtypes.

    A preset's second worker would otherwise import ml_dtypes only after the first has made all its first calls.
    """
    if invoker.target.is_preset:
        for float_format in filter(None, map(ALL_FLOATS.get, invoker.request.dtypes or invoker.target.dtypes)):
            float_format.native_dtype  # noqa: B018


def _run_pickled(pickled_task: bytes, invoker: TargetInvoker) -> object:
    return pickle.loads(pickled_task)(invoker)


def _try_task(invoker: TargetInvoker, task: Task[object]) -> tuple[object, Exception | None]:
    """Return the result of `task` and None, or None and a picklable exception."""
    try:
        return invoker.run_task(task), None
    except (UsageError, UnsupportedError, CallFailedError) as error:
        return None, error
    except Exception:
        return None, RuntimeError(f"in sigref's worker:\n{traceback.format_exc()}")

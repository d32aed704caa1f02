"""The layouts that repeat a batch: `huge` (more than 2^31 elements) and `threads` (concurrent calls)."""

import copy
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sigref.errors import UnsupportedError
from sigref.formats.registry import Codes
from sigref.functions.operation import Inputs
from sigref.results.layout_names import Layout
from sigref.system.fenv import use_default_fenv
from sigref.targets.base import Kernel

MIN_HUGE_LENGTH = 1 << 31
THREAD_COUNT = 4
CALLS_PER_THREAD = 24
MAX_DISTINCT_REPEATS = 4096


def call_with_huge_batch(kernel: Kernel, inputs: Inputs) -> Codes:
    """Call `kernel` once on `inputs` tiled past 2^31 elements, and return the most deviant output for each input."""
    size = len(inputs[0])
    if kernel.is_scalar or len(inputs) > 1 or not size:
        raise UnsupportedError("the huge layout is for batches of one argument")
    shape = MIN_HUGE_LENGTH // size + 2, size
    y = np.zeros(shape, kernel.operation.output_format.storage_dtype)
    x, call_kernel = kernel.bind_buffers(np.empty(y.size, inputs[0].dtype), y.ravel())
    x.reshape(shape)[:] = inputs[0]
    call_kernel()
    return _select_farthest_outputs(kernel, "huge", inputs, y)


def call_in_threads(kernel: Kernel, inputs: Inputs) -> Codes:
    """Call `kernel` from several threads at once, and return the most deviant output for each input.

    Each thread rotates `inputs` by a different amount, so that one thread's outputs are wrong for the others.
    """
    barrier = threading.Barrier(THREAD_COUNT)

    def run_thread(thread_index: int) -> list[Codes]:
        shift = thread_index * len(inputs[0]) // THREAD_COUNT
        rotated_inputs = tuple(np.roll(column, shift) for column in inputs)
        with use_default_fenv() as inherited_fenv:  # a thread inherits the floating-point mode of its creator
            thread_kernel = copy.copy(kernel)
            thread_kernel.call_context = inherited_fenv
            barrier.wait()
            return [np.roll(thread_kernel.call_batch(rotated_inputs, "plain"), -shift) for _ in range(CALLS_PER_THREAD)]

    with kernel.call_context, ThreadPoolExecutor(THREAD_COUNT) as executor:
        repeats = [outputs for batches in executor.map(run_thread, range(THREAD_COUNT)) for outputs in batches]
    return _select_farthest_outputs(kernel, "threads", inputs, repeats)


def _select_farthest_outputs(kernel: Kernel, layout: Layout, inputs: Inputs, repeats: Iterable[Codes]) -> Codes:
    """Return, for each input, the output among `repeats` that is farthest from that of a plain call.

    If the outputs differ, each distinct batch of them is also appended to `kernel.extra_calls`.
    """
    to_ordinals = kernel.operation.output_format.to_ordinals
    baseline = kernel.call_batch(inputs, "plain")
    farthest = baseline
    max_distances = np.zeros(len(baseline))
    distinct_repeats: dict[bytes, Codes] = {}
    previous_bytes = baseline.tobytes()
    for repeat in repeats:
        repeat_bytes = repeat.tobytes()
        if repeat_bytes == previous_bytes:
            continue
        previous_bytes = repeat_bytes
        distances = np.maximum(abs(to_ordinals(repeat) - to_ordinals(baseline).astype(float)), repeat != baseline)
        farthest = np.where(distances > max_distances, repeat, farthest)
        max_distances = np.maximum(distances, max_distances)
        if len(distinct_repeats) < MAX_DISTINCT_REPEATS:
            distinct_repeats[repeat_bytes] = repeat
    if distinct_repeats:
        kernel.extra_calls.append(("plain", inputs, baseline))
        kernel.extra_calls += [(layout, inputs, repeat) for repeat in distinct_repeats.values()]
    return farthest


REPEATED_LAYOUT_CALLS: dict[Layout, Callable[[Kernel, Inputs], Codes]] = {
    "huge": call_with_huge_batch,
    "threads": call_in_threads,
}

"""The worker's current call, in memory shared with its parent, which reads it after a crash or a hang."""

import mmap
import pickle
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from sigref.errors import TargetCallError
from sigref.functions.operation import Inputs, Operation
from sigref.isolation.spawn import SHARED_MEMORY_BYTES
from sigref.results.layout_names import Layout

MAX_BATCH = 1 << 22

# Indices into `SharedCallState.header`.
SEQUENCE_NUMBER = 0  # incremented on entry to and exit from the target's code, so it is odd inside
LABEL_SIZE = 1  # 0 if no call is recorded
BATCH_SIZE = 2
RANGE_START = 3  # the first code of a call on consecutive codes, or -1 if the inputs are stored
COMPILING = 4  # nonzero if the call may have to compile

# The memory holds the header, the label, two input arrays and the output buffer.
INPUT_ARRAY_BYTES = 8 * MAX_BATCH
LABEL_OFFSET = 64
INPUTS_OFFSET = 1 << 20
OUTPUT_BUFFER_OFFSET = INPUTS_OFFSET + 2 * INPUT_ARRAY_BYTES
OUTPUT_BUFFER_BYTES = SHARED_MEMORY_BYTES - OUTPUT_BUFFER_OFFSET  # must be a power of two


@dataclass(frozen=True)
class Call:
    """One call of the target's entry point `entry`, with `inputs` arranged in `layout`."""

    operation: Operation
    entry: str
    layout: Layout
    inputs: Inputs


class CallFailedError(Exception):
    """The target failed with `error` during `call`, which is None if it was loading or between calls."""

    def __init__(self, error: TargetCallError, call: Call | None) -> None:
        super().__init__(error, call)
        self.error = error
        self.call = call
        self.stderr = ""


class SharedCallState:
    """A view of the shared `memory`, or of a new private mapping if the target runs in this process."""

    def __init__(self, memory: mmap.mmap | None = None) -> None:
        self._memory = memory or mmap.mmap(-1, SHARED_MEMORY_BYTES)
        self.header = memoryview(self._memory)[:LABEL_OFFSET].cast("q")

    def record_call(self, label: bytes, inputs: Inputs) -> None:
        """Store a copy of `inputs`, and `label`, which is the pickled operation, entry and layout."""
        self.record_code_range(label, len(inputs[0]))
        self.header[RANGE_START] = -1
        for index, codes in enumerate(inputs):
            self._get_input_array(index, codes.dtype)[:] = codes

    def record_code_range(self, label: bytes, length: int) -> None:
        """Store `label` for calls on `length` consecutive codes. The caller sets `header[RANGE_START]` for each."""
        self._memory[LABEL_OFFSET : LABEL_OFFSET + len(label)] = label
        self.header[LABEL_SIZE] = len(label)
        self.header[BATCH_SIZE] = length

    def clear(self) -> None:
        """Discard the recorded call."""
        self.header[LABEL_SIZE] = 0

    def close(self) -> None:
        """Unmap the memory. If an array from `get_output_buffer` is alive, the mapping is freed with that array."""
        with suppress(BufferError):
            self.header.release()
            self._memory.close()

    def read_last_call(self) -> Call | None:
        """Return a copy of the recorded call, or None if there is none."""
        if not self.header[LABEL_SIZE]:
            return None
        operation, entry, layout = pickle.loads(self._memory[LABEL_OFFSET : LABEL_OFFSET + self.header[LABEL_SIZE]])
        dtype = operation.input_format.storage_dtype
        first_code = self.header[RANGE_START]
        if first_code >= 0:
            codes = (first_code + np.arange(self.header[BATCH_SIZE])).astype(dtype)
            return Call(operation, entry, layout, (codes,))
        inputs = tuple(self._get_input_array(index, dtype).copy() for index in range(operation.function.arity))
        return Call(operation, entry, layout, inputs)

    def get_output_buffer(self, dtype: np.dtype, length: int) -> np.ndarray:
        """Return a shared array for `length` outputs, which would be slow to send to the parent through the pipe."""
        return np.frombuffer(self._memory, dtype, length, OUTPUT_BUFFER_OFFSET)

    def _get_input_array(self, index: int, dtype: np.dtype) -> np.ndarray:
        return np.frombuffer(self._memory, dtype, self.header[BATCH_SIZE], INPUTS_OFFSET + INPUT_ARRAY_BYTES * index)

"""Calls the target on preallocated buffers that it reads and writes directly, with guard elements around them."""

import numpy as np

from sigref.errors import FailureKind, TargetCallError
from sigref.formats.buffers import allocate_aligned
from sigref.formats.registry import Codes
from sigref.functions.operation import Inputs, Operation
from sigref.isolation.invoker import TargetInvoker, encode_call_label
from sigref.targets.layouts import GUARD_SIZE, POISON_BYTES, get_poison_value

# It differs from the output's guard byte, so that an out-of-bounds copy is detected.
# In every float type it gives a value that is neither tiny nor a NaN.
INPUT_GUARD_BYTE = 0xC5
INPUT_NAMES = ("x", "x2")


class BoundCall:
    """Calls `operation` on batches of `size`. The caller must pass every output to an `ErrorAccumulator`."""

    def __init__(self, invoker: TargetInvoker, operation: Operation, size: int) -> None:
        self._invoker = invoker
        self._size = size
        self._guards: list[tuple[Codes, bytes, str, int]] = []  # view, expected content, array name, first index
        self.label = encode_call_label(operation, operation.function.name, "plain")
        names = INPUT_NAMES[: operation.function.arity]
        x, *other_arguments = (
            self._allocate_guarded(name, operation.input_format.storage_dtype, INPUT_GUARD_BYTE)[1:] for name in names
        )
        self.padded_output = self._allocate_guarded("y", operation.output_format.storage_dtype, POISON_BYTES[0])
        self.output = self.padded_output[1:]
        with invoker.attribute_errors():
            kernel = invoker.get_kernel(operation, operation.function.name)
            x, self._call = kernel.bind_buffers(x, self.output, *other_arguments)
        self.arguments = x, *other_arguments

    def __call__(self, inputs: Inputs) -> Codes:
        """Return the outputs for `inputs`, in a buffer that the next call overwrites."""
        self._invoker.call_state.record_call(self.label, inputs)
        # Poison the output first, since an in-place kernel has its input in the same buffer.
        self.output[:] = get_poison_value(self.output.dtype)
        for buffer, codes in zip(self.arguments, inputs, strict=True):
            buffer[:] = codes
        overwritable = self.call_kernel()
        for index, codes in enumerate(inputs):
            if index not in overwritable and (self.arguments[index] != codes).any():
                self.raise_input_changed(index)
        return self.output

    def call_kernel(self) -> tuple[int, ...]:
        """Call the kernel on `arguments`, and check the guards. Return the indices of those that it may overwrite."""
        try:
            overwritable = self._call()
            for guard, expected, name, first_index in self._guards:
                if guard.tobytes() != expected:
                    index = first_index + (guard != np.frombuffer(expected, guard.dtype)).argmax()
                    raise TargetCallError(FailureKind.OVERRUN, f"it wrote to {name}[{index}] when n was {self._size}")
        except BaseException:
            with self._invoker.attribute_errors():  # only now, since entering it takes time
                raise
        return overwritable

    def raise_input_changed(self, index: int) -> None:
        """Raise `CallFailedError` for the recorded call, which modified the argument at `index`."""
        with self._invoker.attribute_errors():
            raise TargetCallError(FailureKind.INPUT_CHANGED, f"it changed its input {INPUT_NAMES[index]}")

    def _allocate_guarded(self, name: str, dtype: np.dtype, guard_byte: int) -> Codes:
        """Return a guarded array of the batch size, preceded by the last element of its lower guard."""
        buffer = allocate_aligned(self._size + 2 * GUARD_SIZE, dtype)
        buffer.view(np.uint8)[:] = guard_byte
        for guard, first_index in ((buffer[:GUARD_SIZE], -GUARD_SIZE), (buffer[-GUARD_SIZE:], self._size)):
            self._guards.append((guard, guard.tobytes(), name, first_index))
        return buffer[GUARD_SIZE - 1 : -GUARD_SIZE]

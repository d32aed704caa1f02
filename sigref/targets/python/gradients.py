"""Derivatives by autodiff, checked with more than one incoming gradient.

A backward pass that ignores its incoming gradient dy is correct for dy = 1. So each batch is differentiated twice: with
dy = 1, and with a dy that varies by element. Each dy is a signed power of two, by which a correct backward pass scales
exactly, apart from overflow and underflow. Where the two derivatives disagree, the less accurate one is checked.
"""

import copy
from typing import Any

import numpy as np

from sigref import oracle
from sigref.formats.registry import Codes, Floats
from sigref.functions.catalog import Derivation
from sigref.functions.operation import Inputs, Operation
from sigref.results.layout_names import Layout
from sigref.targets.backends.base import ArrayBackend, ArrayFunction
from sigref.targets.base import BoundFunction, Kernel, TargetCallContext
from sigref.targets.python.kernels import PythonKernel

# No magnitude is below 1: an underflow in an intermediate value cannot be recognized from the result, but overflow can.
INCOMING_GRADIENTS = (-1, 2, -2, 4)
NARROW_INCOMING_GRADIENTS = (-1, 1, -1, -1)  # for types of at most 8 bits, whose intermediate values may saturate
HASH_MULTIPLIER = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio


def create_derivative_kernel(
    operation: Operation,
    call_context: TargetCallContext,
    primal: ArrayFunction,
    derivation: Derivation,
    backend: ArrayBackend,
) -> PythonKernel:
    """Return a kernel for `operation` that applies `derivation` to `primal` with the autodiff of `backend`."""
    function = backend.differentiate_function(primal, derivation)
    if derivation is Derivation.BACKWARD or not (operation.input_format.as_float and operation.output_format.as_float):
        return PythonKernel(operation, call_context, function, backend)
    differentiated = (
        backend.differentiate_function(primal, Derivation.GRAD) if derivation is Derivation.GRAD2 else primal
    )
    return GradientKernel(operation, call_context, function, backend, backend.make_pullback(differentiated))


class GradientKernel(PythonKernel):
    """A derivative that is computed by `function` with dy = 1, and by `pullback` with a varying dy."""

    def __init__(
        self,
        operation: Operation,
        call_context: TargetCallContext,
        function: ArrayFunction,
        backend: ArrayBackend,
        pullback: ArrayFunction,
    ) -> None:
        super().__init__(operation, call_context, function, backend)
        self._pullback = pullback
        is_narrow = min(operation.input_format.bits, operation.output_format.bits) <= 8
        gradients = np.array(NARROW_INCOMING_GRADIENTS if is_narrow else INCOMING_GRADIENTS, np.float64)
        self._gradient_codes = operation.input_format.encode(gradients)
        self.scaling_error: str | None = None  # describes the first output that was not proportional to dy

    def call_batch(self, inputs: Inputs, layout: Layout) -> Codes:
        """Return, for each of `inputs`, the less accurate of the derivatives with dy = 1 and with a varying dy."""
        unit_codes = super().call_batch(inputs, layout)
        dy_codes = self._select_incoming_gradients(inputs[0])
        scaled_kernel = copy.copy(self)
        scaled_kernel.function = self._call_pullback
        scaled_codes = PythonKernel.call_batch(scaled_kernel, (*inputs, dy_codes), layout)
        with np.errstate(all="ignore"):
            return self._merge_outputs(inputs, unit_codes, scaled_codes, self.operation.input_format.decode(dy_codes))

    def bind_buffers(self, x: Codes, y: Codes, x2: Codes | None = None) -> tuple[Codes, BoundFunction]:
        """Return `x`, and a function that runs `call_batch` on the buffers."""
        return Kernel.bind_buffers(self, x, y, x2)  # PythonKernel's version bypasses `call_batch`

    def _call_pullback(self, *arguments: Any) -> Any:
        return self._pullback(arguments[-1], *arguments[:-1])

    def _select_incoming_gradients(self, x_codes: Codes) -> Codes:
        """Return a dy for each input. It is a hash of the bit pattern, so it does not depend on the batch."""
        hashes = x_codes.astype(np.uint64)
        hashes ^= hashes >> 32
        hashes *= np.uint64(HASH_MULTIPLIER)
        hashes ^= hashes >> 29  # a purely multiplicative hash maps some arithmetic progressions to one value
        hashes *= np.uint64(HASH_MULTIPLIER)
        dy_codes: Codes = self._gradient_codes[(hashes >> 62).view(np.int64)]
        return dy_codes

    def _merge_outputs(self, inputs: Inputs, unit_codes: Codes, scaled_codes: Codes, dy: Floats) -> Codes:
        """Return `unit_codes`, with scaled / dy wherever that disagrees and is farther from the exact derivative."""
        output_format = self.operation.output_format.as_float
        assert output_format
        unit = output_format.decode(unit_codes)
        scaled = output_format.decode(scaled_codes)
        indices = np.flatnonzero((unit * dy != scaled) & ~(np.isnan(unit) & np.isnan(scaled)))
        if not len(indices):
            return unit_codes
        unit = unit[indices]
        scaled = scaled[indices]
        dy = dy[indices]
        rescaled = scaled / dy
        may_overflow = ~np.isfinite(scaled) | (abs(unit * dy) > output_format.max_finite)
        may_underflow = abs(rescaled - unit) <= output_format.smallest_normal
        suspects = np.flatnonzero((abs(dy) == 1) | ~(may_overflow | may_underflow))
        if not len(suspects):
            return unit_codes
        suspect_inputs = tuple(column[indices[suspects]] for column in inputs)
        expected = output_format.decode(oracle.round_correctly(self.operation, suspect_inputs))
        worse = suspects[_measure_errors(rescaled[suspects], expected) > _measure_errors(unit[suspects], expected)]
        if len(worse) and not self.scaling_error:
            first = worse[0]
            x_text = self.operation.input_format.format_value(inputs[0][indices[first]])
            self.scaling_error = (
                f"the backward pass is not proportional to its incoming gradient dy. At x = "
                f"{x_text} it returned {unit[first]:.6g} for dy = 1 and "
                f"{scaled[first]:.6g} for dy = {dy[first]:g}. Results are shown divided by dy."
            )
        merged_codes = unit_codes.copy()
        merged_codes[indices[worse]] = output_format.encode(rescaled[worse])
        return merged_codes


def _measure_errors(actual: Floats, expected: Floats) -> Floats:
    """Return |actual − expected|: 0 if they are equal or both NaN, and inf if only one is NaN."""
    is_equal = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(is_equal, 0, np.nan_to_num(abs(actual - expected), nan=np.inf, posinf=np.inf))

"""The numeric values of the spec language.

Arithmetic is exact. It is done in float64 with an error bound, and is repeated in fractions only where that bound
leaves a comparison or a rounding undecided. A scalar has the shape (), and a batch the shape (n,).
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, cast

import numpy as np

from sigref.errors import UsageError
from sigref.formats.literals import Exact, to_exact, to_float
from sigref.formats.registry import Codes, Format
from sigref.functions.operation import Inputs, Operation
from sigref.isolation.call_state import MAX_BATCH
from sigref.loops.records import Array
from sigref.results.layout_names import Layout

ExactThunk = Callable[[Array], list[Exact]]  # computes the exact values at the given indices
MAX_MEMOIZED_SIZE = 64  # batches up to this size memoize their exact values
MAX_THUNK_COST = 100  # chained operations; at this cost a thunk is evaluated and dropped, which bounds recursion
SAFETY_FACTOR = 1 + 2.0**-20  # covers the rounding errors of the error bounds themselves


def is_any_nonzero(values: Any) -> bool:
    """Return `np.any(values)`, without its call overhead, which dominates for small batches."""
    return bool(values if isinstance(values, float) else np.count_nonzero(values))


def is_all_true(mask: Array) -> bool:
    """Return `np.all(mask)`, without its call overhead."""
    return bool(np.count_nonzero(mask) == mask.size)


class ExactArray:
    """A scalar or a batch of exact values, each within `abs_error_bound` of the float64 in `approx`.

    A bound of NaN means that the error is unknown. Without an `exact_thunk`, `approx` is exact.
    """

    last_digit_unit: Fraction | None = None  # of a decimal literal as written: 1/1000 for 0.880

    def __init__(
        self, approx: Any, abs_error_bound: Any = 0.0, exact_thunk: ExactThunk | None = None, thunk_cost: int = 0
    ) -> None:
        self.approx = np.asarray(approx, np.float64)
        self.abs_error_bound = abs_error_bound
        self._exact_thunk = exact_thunk
        self.thunk_cost = thunk_cost
        self.shape: tuple[int, ...] = self.approx.shape

    @staticmethod
    def from_exact(values: Sequence[Exact], shape: tuple[int, ...] = ()) -> "ExactArray":
        """Return an array of `shape` with the exact `values`."""
        approx = [to_float(value) for value in values]
        error_bounds = [
            0 if isinstance(value, float) or value == rounded else math.ulp(rounded)
            for value, rounded in zip(values, approx, strict=True)
        ]
        return ExactArray(
            np.reshape(approx, shape), np.reshape(error_bounds, shape), lambda indices: [values[i] for i in indices]
        )

    @staticmethod
    def from_thunk(approx: Any, abs_error_bound: Any, exact_thunk: ExactThunk, *operands: "ExactArray") -> "ExactArray":
        """Return the result of an operation on `operands`, which keeps `exact_thunk` only if `approx` is inexact."""
        if not is_any_nonzero(abs_error_bound):
            return ExactArray(approx)
        result = ExactArray(approx, abs_error_bound, exact_thunk, 1 + sum(operand.thunk_cost for operand in operands))
        if result.thunk_cost < MAX_THUNK_COST:
            return result
        return ExactArray.from_exact(result.get_all_exact(), result.shape)

    @property
    def size(self) -> int:
        """The number of elements: 1 for a scalar."""
        return self.shape[0] if self.shape else 1

    def get_exact(self, indices: Array) -> list[Exact]:
        """Return the exact values at `indices`. A scalar broadcasts to any index."""
        if self.size <= MAX_MEMOIZED_SIZE:
            return [self._memoized_values[i if self.shape else 0] for i in indices]
        return self._compute_exact(indices)

    def get_all_exact(self) -> list[Exact]:
        """Return the exact value of every element."""
        return self.get_exact(np.arange(self.size))

    @cached_property
    def _memoized_values(self) -> list[Exact]:
        return self._compute_exact(np.arange(self.size))

    def _compute_exact(self, indices: Array) -> list[Exact]:
        if self._exact_thunk:
            return self._exact_thunk(indices)
        return list(map(to_exact, self.approx.ravel()[indices].tolist()))

    def take(self, indices: Array) -> "ExactArray":
        """Return the elements at `indices`, as `np.take` does: a 0-dimensional index gives a scalar."""
        error_bounds = np.broadcast_to(self.abs_error_bound, self.size).ravel()[indices]
        return ExactArray.from_thunk(
            self.approx.ravel()[indices], error_bounds, lambda subset: self.get_exact(indices.ravel()[subset]), self
        )

    def round_to_codes(self, number_format: Format) -> Codes:
        """Round the exact values to `number_format`, with no double rounding. The codes are always 1-dimensional."""
        approx = self.approx.ravel()
        codes = number_format.encode(approx)
        if is_any_nonzero(self.abs_error_bound):
            radius = self.abs_error_bound * SAFETY_FACTOR + (0 if number_format.bits == 64 else abs(np.spacing(approx)))
            is_undecided = number_format.encode(approx - radius) != number_format.encode(approx + radius)
            indices = np.flatnonzero((is_undecided | ~np.isfinite(radius)) & (self.abs_error_bound != 0))
            codes[indices] = [number_format.round_to_code(value) for value in self.get_exact(indices)]
        return codes

    def to_integer(self, description: str, *, minimum: int = 0, maximum: int = MAX_BATCH) -> int:
        """Return this scalar as an int in [`minimum`, `maximum`], or raise a UsageError that names `description`."""
        value = float(self.approx) if not self.shape and not self.abs_error_bound else math.nan
        if not (minimum <= value <= maximum and value.is_integer()):
            raise UsageError(f"{description} must be a single integer from {minimum:,} to the limit of {maximum:,}.")
        return int(value)

    def format_element(self, index: int) -> str:
        """Return the element at `index` as text, rounded to float64."""
        return f"{to_float(self.get_exact(np.array([index]))[0])!r}".removesuffix(".0")


class EncodedArray(ExactArray):
    """Values of a number format, stored as codes so that bit patterns such as signalling NaNs are preserved."""

    abs_error_bound = 0.0
    thunk_cost = 0
    _exact_thunk = None

    def __init__(self, number_format: Format, codes: Codes) -> None:
        self.format = number_format
        self.codes = codes.ravel()
        self.shape = codes.shape

    @cached_property
    def approx(self) -> Array:  # type: ignore[override]
        """The values, decoded to float64."""
        return self.format.decode(self.codes).reshape(self.shape)

    def take(self, indices: Array) -> "EncodedArray":
        """Return the elements at `indices`, with their bit patterns."""
        return EncodedArray(self.format, self.codes[indices])

    def round_to_codes(self, number_format: Format) -> Codes:
        """Round the values to `number_format`. In their own format, return the codes themselves, not a copy."""
        return self.codes if number_format == self.format else super().round_to_codes(number_format)

    def format_element(self, index: int) -> str:
        """Return the element at `index` as its format prints it."""
        return self.format.format_value(self.codes[index if self.shape else 0])


class Output(EncodedArray):
    """The outputs of one call of the target, with the call's inputs and the status of each output.

    `kinds` is either the statuses, or a callback that checks the outputs on demand and calls `set_kinds`.
    """

    def __init__(
        self, operation: Operation, inputs: Inputs, codes: Codes, kinds: Array | Callable[[], None], layout: Layout
    ) -> None:
        super().__init__(operation.output_format, codes)
        self.operation = operation
        self.inputs = inputs
        self._kinds = kinds
        self.layout = layout

    @property
    def kinds(self) -> Array:
        """The status of each output: PASS, or a kind of failure. Reading this runs any deferred check."""
        if callable(self._kinds):
            self._kinds()
        return cast(Array, self._kinds)

    def set_kinds(self, kinds: Array) -> None:
        """Store `kinds`, the statuses from a deferred check."""
        self._kinds = kinds

    def take(self, indices: Array) -> "Output":
        """Return the outputs at `indices`, with their inputs and statuses."""
        flat_indices = indices.ravel()
        inputs = tuple(codes[flat_indices] for codes in self.inputs)
        return Output(self.operation, inputs, self.codes[indices], self.kinds[flat_indices], self.layout)


def get_common_shape(*operands: ExactArray | Array) -> tuple[int, ...]:
    """Return the shape that `operands` broadcast to. Raise UsageError if two batches differ in length."""
    shapes = {operand.shape for operand in operands if operand.shape}
    if len(shapes) > 1:
        sizes = " and ".join(str(size) for (size,) in sorted(shapes))
        raise UsageError(f"batches of lengths {sizes} cannot be combined. Slice them to one length.")
    return shapes.pop() if shapes else ()


def concatenate_values(arrays: Sequence[ExactArray]) -> ExactArray:
    """Return one batch of all the elements of `arrays`. It keeps their codes if they all have one format."""
    starts = np.cumsum([0, *(array.size for array in arrays)])
    if starts[-1] > MAX_BATCH:
        raise UsageError(f"a batch of {starts[-1]:,} exceeds the limit of {MAX_BATCH:,}.")
    encoded = [array for array in arrays if isinstance(array, EncodedArray)]
    if arrays and len(encoded) == len(arrays) and len({array.format for array in encoded}) == 1:
        return EncodedArray(encoded[0].format, np.concatenate([array.codes for array in encoded]))

    def compute_exact(indices: Array) -> list[Exact]:
        array_indices = np.searchsorted(starts, indices, "right") - 1
        return [arrays[k].get_exact(np.array([i - starts[k]]))[0] for i, k in zip(indices, array_indices, strict=True)]

    approx = np.concatenate([np.empty(0), *(array.approx.ravel() for array in arrays)])
    error_bounds = np.concatenate(
        [np.empty(0), *(np.broadcast_to(array.abs_error_bound, array.size) for array in arrays)]
    )
    costliest = sorted(arrays, key=lambda array: array.thunk_cost)[-1:]  # an element depends on only one array
    return ExactArray.from_thunk(approx, error_bounds, compute_exact, *costliest)

"""Layouts: how a batch is arranged in memory, and where the target writes its outputs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sigref.errors import FailureKind, TargetCallError
from sigref.formats.buffers import allocate_aligned
from sigref.formats.quantities import format_count
from sigref.results.layout_names import Layout

RANK_LAYOUTS: tuple[Layout, ...] = ("plain", "rank_0", "matrix", "rank_4")  # contiguous, in several shapes
STRIDE_LAYOUTS: tuple[Layout, ...] = ("offset", "strided", "reversed", "transposed", "gapped", "permuted")
OUTPUT_LAYOUTS: tuple[Layout, ...] = ("in_place", "strided_out")  # the outputs are written to `out=`
LAYOUTS: tuple[Layout, ...] = (*RANK_LAYOUTS, *STRIDE_LAYOUTS, *OUTPUT_LAYOUTS, "threads")
# A Python target need not support these.
OPTIONAL_LAYOUTS: tuple[Layout, ...] = (*RANK_LAYOUTS[1:], *STRIDE_LAYOUTS, *OUTPUT_LAYOUTS)
GUARD_SIZE = 256  # elements on each side of a batch, where out-of-bounds writes are detected and reads are harmless
ROW_GAP = 3  # unused elements after each row of the `gapped` layout
# The bytes that fill an output buffer before a call. If an output equals the first, the call repeats with the second.
POISON_BYTES = (0xDA, 0x25)


def get_poison_value(dtype: np.dtype, poison_index: int = 0) -> int:
    """Return the bit pattern of a `dtype` element whose every byte is `POISONS[poison_index]`."""
    return int.from_bytes(bytes([POISON_BYTES[poison_index]]) * dtype.itemsize)


def require_outputs_written(
    call_kernel: Callable[[int], NDArray[Any]], record_outputs: Callable[[NDArray[Any]], None]
) -> NDArray[Any]:
    """Return the outputs of `call_kernel(poison_index)`, or raise `TargetCallError` if it leaves any unwritten.

    If a second call is needed and its outputs differ, they are passed to `record_outputs`.
    """
    y = call_kernel(0)
    is_poison = y == get_poison_value(y.dtype)
    if not is_poison.any():
        return y
    second_y = call_kernel(1)
    unwritten_indices = np.flatnonzero(is_poison & (second_y == get_poison_value(y.dtype, 1)))
    if len(unwritten_indices):
        raise TargetCallError(
            FailureKind.UNWRITTEN,
            f"it left {len(unwritten_indices):,} of {format_count(len(y), 'output')} unwritten, "
            f"from y[{unwritten_indices[0]}]",
        )
    if not np.array_equal(y, second_y):
        record_outputs(second_y)
    return y


def _factor_into_shape(size: int, rank: int) -> tuple[int, ...]:
    """Return a shape with `rank` dimensions of similar length and `size` elements."""
    if rank == 1:
        return (size,)
    max_length = max(math.floor(size ** (1 / rank)), 1)
    first_length = max(k for k in range(1, max_length + 1) if size % k == 0)
    return first_length, *_factor_into_shape(size // first_length, rank - 1)


def _get_padding_byte(layout: Layout) -> int:
    """Return the byte that surrounds a batch. Zeros would hide an in-place overrun if f(0) is 0."""
    return POISON_BYTES[0] if layout == "in_place" else 0


def is_overrun(buffer: NDArray[Any], view: NDArray[Any], layout: Layout) -> bool:
    """Return True if any byte of `buffer` outside `view` has changed since `arrange_in_layout`."""
    padding_byte = _get_padding_byte(layout)
    buffer_count = np.count_nonzero(buffer.ravel().view(np.uint8) != padding_byte)
    view_count = np.count_nonzero(view.ravel().view(np.uint8) != padding_byte)
    return bool(buffer_count > view_count)


def arrange_in_layout(values: NDArray[Any], layout: Layout, shift: int = 0) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return a padded buffer, and a view of it that holds `values` in `layout`, in row-major order.

    `shift` varies the misalignment of the `offset` layout.
    """
    size = len(values)
    start = GUARD_SIZE
    if layout == "reversed":
        start += size  # space for a target that ignores the negative stride
    elif layout == "offset":
        start += 1 + (size + shift) % 15
    extent = (1 + ROW_GAP) * size if layout in ("strided", "reversed", "gapped") else size
    buffer = allocate_aligned(start + extent + GUARD_SIZE, values.dtype)
    buffer.view(np.uint8)[:] = _get_padding_byte(layout)
    view = buffer[start : start + size]
    match layout:
        case "strided":
            view = buffer[start : start + 3 * size : 3]
        case "reversed":
            view = view[::-1]
        case "transposed":
            view = view.reshape(_factor_into_shape(size, 2)).T
        case "gapped":  # the first columns of a wider matrix
            row_count, column_count = _factor_into_shape(size, 2)
            matrix = buffer[start : start + row_count * (column_count + ROW_GAP)].reshape(row_count, -1)
            view = matrix[:, :column_count]
        case "permuted":  # channels-last images
            view = view.reshape(_factor_into_shape(size, 4)).transpose(0, 3, 1, 2)
        case "matrix" | "rank_4":
            view = view.reshape(_factor_into_shape(size, 2 if layout == "matrix" else 4))
        case "rank_0":
            view = view.reshape(())
    view[...] = values.reshape(view.shape)
    return buffer, view

"""Arrays that are aligned to a cache line, for vector instructions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 64  # bytes


def allocate_aligned(count: int, dtype: Any = np.float64) -> NDArray[Any]:
    """Return an uninitialized array of `count` elements of `dtype`, whose address is a multiple of `ALIGNMENT`."""
    buffer = np.empty(count * np.dtype(dtype).itemsize + ALIGNMENT, np.uint8)
    return np.frombuffer(buffer, dtype, count, -buffer.ctypes.data % ALIGNMENT)

"""Detection of a Python kernel whose later call overwrites an array or a list that an earlier call returned."""

import threading
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sigref.errors import FailureKind, TargetCallError

MAX_RETAINED_OUTPUTS = 4  # enough for a ring of buffers, or one buffer for each of a few lengths
MAX_RETAINED_BYTES = 1 << 20  # of one output
REUSE_MESSAGE = "it returned the same buffer as an earlier call, and overwrote that result"


class OutputReuseDetector:
    """Retains the latest outputs, so that no allocator can reuse their memory.

    A shared array is not an error by itself, since it may be a constant. Contents are saved and compared only after two
    outputs have overlapped, so other kernels pay for no copy.
    """

    def __init__(self) -> None:
        self._retained: deque[tuple[NDArray[Any], bytes | None]] = deque(maxlen=MAX_RETAINED_OUTPUTS)
        self._retained_lists: deque[tuple[list[Any], list[Any]]] = deque(maxlen=MAX_RETAINED_OUTPUTS)
        self._has_overlapped = False
        self._lock = threading.Lock()

    def check_output(self, output: NDArray[Any]) -> None:
        """Raise `TargetCallError` if the call that returned `output` changed an earlier output in the same memory."""
        is_changed = False
        with self._lock:
            for earlier_output, saved_content in self._retained:
                if np.may_share_memory(earlier_output, output):
                    self._has_overlapped = True
                    is_changed |= saved_content is not None and earlier_output.tobytes() != saved_content
            if is_changed:
                self._retained.clear()
            if output.nbytes <= MAX_RETAINED_BYTES:
                self._retained.append((output, output.tobytes() if self._has_overlapped else None))
        if is_changed:
            raise TargetCallError(FailureKind.OUTPUT_REUSED, REUSE_MESSAGE)

    def check_list(self, output: list[Any]) -> None:
        """Raise `TargetCallError` if `output` is a list that an earlier call returned with other elements."""
        with self._lock:
            is_changed = any(earlier is output and saved != output for earlier, saved in self._retained_lists)
            if is_changed:
                self._retained_lists.clear()
            self._retained_lists.append((output, output.copy()))
        if is_changed:
            raise TargetCallError(FailureKind.OUTPUT_REUSED, REUSE_MESSAGE)

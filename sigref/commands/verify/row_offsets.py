"""Detects outputs that belong to other vectors: a log that is early or late, or has lost or gained rows."""

from collections.abc import Iterator

import numpy as np

from sigref import oracle
from sigref.commands.verify.log_model import LogRequest
from sigref.formats.quantities import format_count
from sigref.formats.registry import Codes
from sigref.loops.records import Array

WINDOW_SIZE = 64  # outputs that must agree with an offset for it to be accepted
MAX_OFFSET = 256  # the maximum change of offset that is searched, besides the one that the counts imply
MAX_REPORTED_CHANGES = 3
GROSS_ERROR_THRESHOLD = 2.0**-6  # relative to max(1, |expected|): even a coarse approximation is this close


def describe_offsets(request: LogRequest, codes: Codes, lines: Array | None = None) -> str | None:
    """Return a clause that describes the first offset changes in `codes`, or None if offsets do not explain them.

    `lines` has the line number of each code, for a text log.
    """
    alignment = _Alignment(request, codes)
    changes = list(alignment.iterate_offset_changes())
    if not alignment.is_explained or not len(codes):
        return None
    clauses = [_describe_offset_change(*change, lines) for change in changes[:MAX_REPORTED_CHANGES]]
    if len(changes) > MAX_REPORTED_CHANGES:
        clauses.append(f"shifts {format_count(len(changes) - MAX_REPORTED_CHANGES, 'more time')}")
    extra_count = len(codes) - alignment.offset - request.count
    if extra_count and len(codes) != request.count:
        clauses.append(
            f"stops {-extra_count:,} short of the last vector"
            if extra_count < 0
            else f"has {extra_count:,} after the last vector"
        )
    return f"the log {', and '.join(clauses)}" if clauses else None


def count_gross_errors(request: LogRequest, codes: Codes) -> int:
    """Return how many of `codes` have a larger error, for `request.inputs`, than even a coarse approximation."""
    return len(_Alignment(request, codes).find_gross_errors(0, request.count, 0))


def _describe_offset_change(vector: int, row: int, change: int, lines: Array | None) -> str:
    """Return the clause for an offset that changes by `change` at index `vector`, which is `row` of the log."""
    rows = format_count(abs(change), "result")
    if not vector:
        return f"is {rows} {'late' if change > 0 else 'early'} from its start"
    location = f"result {row + 1:,}" if lines is None else f"line {lines[min(row, len(lines) - 1)]}"
    return f"has {'gained' if change > 0 else 'lost'} {rows} at about vector {vector + 1:,}, on {location}"


class _Alignment:
    """An alignment of logged outputs with vectors, in which output i + `offset` belongs to vector i."""

    def __init__(self, request: LogRequest, codes: Codes) -> None:
        output_format = request.output_format
        self.actual = output_format.decode(codes)
        self.expected = output_format.decode(oracle.round_correctly(request.operation, request.inputs))
        float_format = output_format.as_float
        spacing = float_format.eps * abs(self.expected) if float_format else output_format.stored_value_scale
        threshold = GROSS_ERROR_THRESHOLD * np.maximum(1, abs(self.expected))
        self.tolerances = np.nan_to_num(np.maximum(threshold, spacing), posinf=0)
        self.offset = 0
        self.is_explained = True

    def find_gross_errors(self, start: int, stop: int, offset: int) -> Array:
        """Return the indices of the vectors in [`start`, `stop`) whose outputs at `offset` have gross errors."""
        start = max(start, -offset)
        stop = min(stop, len(self.expected), len(self.actual) - offset)
        t = self.expected[start : max(start, stop)]
        y = self.actual[start + offset : max(start, stop) + offset]
        with np.errstate(all="ignore"):
            is_close = (abs(y - t) <= self.tolerances[start : start + len(t)]) | (y == t) | np.isnan(t)
        return np.flatnonzero(~is_close) + start

    def iterate_offset_changes(self) -> Iterator[tuple[int, int, int]]:
        """Yield (vector, row, change) for each change of offset. Clear `is_explained` if no offset fits."""
        start = 0
        count = len(self.expected)
        for _ in range(WINDOW_SIZE):
            error_indices = self.find_gross_errors(start, count, self.offset)
            end = min(count, len(self.actual) - self.offset)
            window_error_counts = error_indices.searchsorted(error_indices + WINDOW_SIZE) - np.arange(
                len(error_indices)
            )
            dense_errors = error_indices[window_error_counts > np.minimum(end - error_indices, WINDOW_SIZE) / 5]
            if not len(dense_errors):
                return
            if not (change := self._find_next_offset(start, int(dense_errors[0]))):
                break
            start, offset = change
            yield start, start + self.offset, offset - self.offset
            start += max(self.offset - offset, 0)
            self.offset = offset
        self.is_explained = False

    def _find_next_offset(self, aligned_count: int, first_error: int) -> tuple[int, int] | None:
        """Return (first vector, offset) for the offset that fits the outputs after `first_error`, or None."""
        implied_offset = len(self.actual) - len(self.expected)
        for offset in (
            implied_offset,
            *sorted(
                range(self.offset - MAX_OFFSET, self.offset + MAX_OFFSET),
                key=lambda candidate: abs(candidate - self.offset),
            ),
        ):
            lost_count = max(self.offset - offset, 0)
            size = min(
                WINDOW_SIZE,
                len(self.expected) - first_error - lost_count,
                len(self.actual) - first_error - lost_count - offset,
            )
            if offset == self.offset or size < (1 if offset == implied_offset != 0 else WINDOW_SIZE // 2):
                continue
            if (
                len(self.find_gross_errors(first_error + lost_count, first_error + lost_count + size, offset))
                <= size // 16
            ):
                # The offset may begin earlier, among similar outputs. That is detectable only at the log's start.
                from_start = (
                    not aligned_count
                    and first_error < WINDOW_SIZE
                    and not len(self.find_gross_errors(0, first_error + lost_count, offset))
                )
                return 0 if from_start else first_error, offset
        return None

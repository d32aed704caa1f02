"""The inputs for which no table could be fitted. mpmath evaluates each one, so only a sample of them is generated."""

import math
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np

from sigref.errors import UnsupportedError
from sigref.formats.bounds import Bounds
from sigref.formats.quantities import format_count
from sigref.formats.registry import Codes, Format, Mask
from sigref.functions.catalog import Pairing
from sigref.functions.operation import Operation
from sigref.loops.records import Table
from sigref.oracle.evaluator import load_tables

IndexRange = tuple[int, int]  # the first and the last order index of x
MIN_RANGE_SIZE = 4  # fewer inputs than this, as at a pole, need no sampling
MAX_LISTED_RANGES = 3


@lru_cache(maxsize=64)
def find_ranges(operation: Operation) -> tuple[IndexRange, ...]:
    """Return the ascending, disjoint ranges of x, within the bounds of `operation`, that have no table."""
    function = operation.function
    if function.base.is_built_in and not function.explicit_parameters:
        return ()  # built-in functions have complete tables, and fitting them here would delay the workers' start
    intervals = [interval for table in load_tables(operation) for interval in _find_untabulated_intervals(table)]
    if function.pairing is Pairing.DIFFERENCE and any(math.nextafter(low, high) < high for low, high in intervals):
        intervals = [(-sys.float_info.max, sys.float_info.max)]  # the tables are indexed by a − b, so any a is affected
    ranges = []
    for low, high in intervals:
        with suppress(UnsupportedError):  # the input format has no value in the interval
            ranges.append(Bounds(repr(low), repr(high)).get_index_range(operation.input_format))
    lowest, highest = operation.bounds.get_index_range(operation.input_format)
    clipped = ((max(first, lowest), min(last, highest)) for first, last in _merge_ranges(ranges))
    return tuple((first, last) for first, last in clipped if last - first + 1 >= MIN_RANGE_SIZE)


def _find_untabulated_intervals(table: Table) -> list[tuple[float, float]]:
    """Return the closed intervals of finite, nonzero x whose pieces in `table` defer to mpmath."""
    starts = table.starts.view(np.float64)
    is_untabulated = (table.pieces["rel_error_bound"] == np.inf) & np.isfinite(starts[:-1]) & (starts[:-1] != 0)
    runs = np.flatnonzero(np.diff(is_untabulated, prepend=False, append=False)).reshape(-1, 2)
    endpoints = ((first, math.nextafter(following, 0)) for first, following in starts[runs].tolist())
    return [(min(pair), max(pair)) for pair in endpoints]


def _merge_ranges(ranges: Sequence[IndexRange]) -> list[IndexRange]:
    merged: list[IndexRange] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(merged[-1][1], last)
        else:
            merged.append((first, last))
    return merged


def select_excess(ranges: Sequence[IndexRange], indices: Codes, max_count: int) -> Mask:
    """Return a mask of the `indices` to discard so that at most `max_count`, evenly spaced, remain in `ranges`."""
    is_excess = np.zeros(len(indices), bool)
    for first, last in ranges:
        is_excess |= (indices >= first) & (indices <= last)
    excess_indices = np.flatnonzero(is_excess)
    retained = np.linspace(0, len(excess_indices) - 1, min(max_count, len(excess_indices))).round().astype(int)
    is_excess[excess_indices[retained]] = False
    return is_excess


def subsample_inputs(operation: Operation, x: Codes, max_count: int) -> Codes:
    """Return `x` in its order, with at most `max_count` of the inputs that have no table for `operation`."""
    ranges = find_ranges(operation)
    return x[~select_excess(ranges, operation.input_format.to_order_indices(x), max_count)] if ranges else x


def describe_ranges(input_format: Format, ranges: Sequence[IndexRange]) -> str:
    """Return `ranges` as text, such as "x in [2048.0, 3.4028235e+38]"."""
    endpoints = input_format.from_order_indices(np.array(ranges[:MAX_LISTED_RANGES], np.uint64)).tolist()
    text = ", ".join(
        f"[{input_format.format_value(first)}, {input_format.format_value(last)}]" for first, last in endpoints
    )
    unlisted_count = len(ranges) - MAX_LISTED_RANGES
    return f"x in {text} and {format_count(unlisted_count, 'more range')}" if unlisted_count > 0 else f"x in {text}"


def describe_sample(operation: Operation, sample: str) -> str:
    """Return the note for a result of `operation` in which the ranges with no table were checked on `sample`."""
    ranges = describe_ranges(operation.input_format, find_ranges(operation))
    return f"sigref has no table for {ranges}, so it used mpmath there, on a smaller sample: {sample}."

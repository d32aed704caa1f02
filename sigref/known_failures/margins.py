"""Widens the values seen in a sample of failures to bounds that other samples of the same fault stay within."""

import math
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from itertools import pairwise

import numpy as np

from sigref.formats.registry import Floats, Integers
from sigref.loops.records import REGION_CEILING, REGION_FLOOR
from sigref.results.acceptance import Interval

SHARP_MARGIN = 1.01
WIDE_MARGIN = 1.5
TAIL_RANK = 16  # the distance from the extreme value to the one of this rank measures how sparse the sample is there
TAIL_EXPONENT = 4  # the margin, in those distances on a logarithmic scale
HEAVY_TAIL_RATIO = 3  # errors have no maximum, as beside a root, if that distance is a larger factor
MIN_SAMPLE_COUNT = 8
MIN_SEGMENT_SIZE = 256  # sampled errors
SEGMENT_OVERLAP = 32  # errors beyond each end of a segment that its bound includes
MAX_SEGMENT_RATIO = 4  # between the error bounds of binades that share a segment
MAX_SEGMENT_COUNT = 12  # on each side of zero
VECTOR_WIDTHS = (2, 4, 8, 16, 32, 64)
MAX_SHORT_LENGTH = 131  # the built-in scenarios try every length up to this


def round_decimal(value: float, *, up: bool, digits: int = 3) -> float:
    """Round `value` to `digits` significant decimal digits, toward +inf if `up` and otherwise toward -inf."""
    return float(Context(digits, ROUND_CEILING if up else ROUND_FLOOR).create_decimal(repr(float(value))))


def split_by_sign(values: Floats) -> Iterator[tuple[int, Floats]]:
    """Yield each sign that occurs in `values`, with the distinct magnitudes in ascending order. NaN is left out."""
    for sign in (-1, 1):
        magnitudes = np.unique(abs(values[(np.signbit(values) == (sign < 0)) & ~np.isnan(values)]))
        if len(magnitudes):
            yield sign, magnitudes


def join_sides(sides: list[tuple[int, float, float]], values: Floats) -> list[Interval]:
    """Convert (sign, minimum magnitude, maximum magnitude) to intervals. Add NaN if `values` has one."""
    intervals = [(near, far) if sign > 0 else (-far + 0.0, -near + 0.0) for sign, near, far in sides]
    if len(intervals) == 2 and intervals[0][1] == intervals[1][0]:
        intervals = [(intervals[0][0], intervals[1][1])]
    if np.isnan(values).any():
        intervals.append((math.nan, math.nan))
    return intervals


def bound_values(values: Floats, min_margin: float = SHARP_MARGIN) -> list[Interval]:
    """Return intervals around `values`. Each end gets at least the factor `min_margin`, and more if it is sparse."""
    sides = []
    for sign, magnitudes in split_by_sign(values):
        near, far = magnitudes[[0, -1]].tolist()
        if near == far:  # such as a zero or an infinity
            near /= min_margin
            far *= min_margin
        elif len(magnitudes) < MIN_SAMPLE_COUNT:
            near = 0.0
            far = math.inf
        else:
            rank = min(TAIL_RANK, len(magnitudes) - 1)
            with np.errstate(over="ignore"):
                near *= (near / magnitudes[rank]) ** TAIL_EXPONENT / min_margin
                far *= (far / magnitudes[-1 - rank]) ** TAIL_EXPONENT * min_margin
            near = 0.0 if near < REGION_FLOOR < far else near
        sides.append((sign, round_decimal(near, up=False), round_decimal(far, up=True)))
    return join_sides(sides, values)


def bound_magnitude(magnitudes: Floats, margin: float) -> float:
    """Return the maximum of `magnitudes` times `margin`, or infinity if they are a sample with no maximum."""
    distinct = np.unique(magnitudes)
    if not len(distinct):
        return 0.0
    maximum = float(distinct[-1])
    if margin > 1 and len(distinct) > 4 * TAIL_RANK and maximum / HEAVY_TAIL_RATIO > distinct[-TAIL_RANK]:
        return math.inf
    return round_decimal(maximum * margin, up=True, digits=2)


def bound_errors(errors: Floats, margin: float) -> Interval:
    """Return an interval around 0 and the signed `errors`. A sign that does not occur gets the limit 0."""
    low = bound_magnitude(-errors[errors < 0], margin)
    high = bound_magnitude(errors[errors > 0], margin)
    if low and high and margin > 1:  # the sample says less about the rarer sign
        floor = round_decimal(max(low, high) / (2 * MAX_SEGMENT_RATIO), up=True, digits=2)
        low = max(low, floor)
        high = max(high, floor)
    return -low + 0.0, high


def bound_local_errors(
    values: Floats, errors: Floats, margin: float, min_count: int
) -> list[tuple[Interval, Interval]]:
    """Divide the axis of an argument's `values` into segments, and return each with the bound on its finite `errors`.

    A side of zero with fewer than `min_count` errors gets no bound. Both sides include zero.
    """
    segments = []
    for sign in (-1, 1):
        if np.count_nonzero(sign * values > 0) < min_count:
            continue
        selected = np.flatnonzero(sign * values >= 0)
        selected = selected[np.argsort(abs(values[selected]), kind="stable")]
        side = _segment_side(abs(values[selected]), errors[selected], margin)
        if sign < 0:
            side = [((-far, -near + 0.0), limits) for (near, far), limits in reversed(side)]
        segments += side
    return [segment for segment in segments if segment[1] != (-math.inf, math.inf)]


def _segment_side(magnitudes: Floats, errors: Floats, margin: float) -> list[tuple[Interval, Interval]]:
    """Return segments of the ascending `magnitudes`, from 0 to infinity at powers of two, with their error bounds."""
    edges = [0.0]
    start = 0
    for exponent in range(int(math.log2(REGION_FLOOR)), int(math.log2(REGION_CEILING)) + 1):
        edge = round_decimal(2.0**exponent, up=False, digits=4)
        end = int(magnitudes.searchsorted(edge))
        if min(end - start, len(magnitudes) - end) >= (MIN_SEGMENT_SIZE if margin > 1 else SEGMENT_OVERLAP):
            edges.append(edge)
            start = end

    def bound_segment(near: float, far: float) -> Interval:
        first = max(int(magnitudes.searchsorted(near)) - SEGMENT_OVERLAP, 0)
        return bound_errors(errors[first : magnitudes.searchsorted(far, "right") + SEGMENT_OVERLAP], margin)

    cells = [(interval, bound_segment(*interval)) for interval in pairwise([*edges, math.inf])]
    max_ratio = MAX_SEGMENT_RATIO
    while len(segments := _merge_segments(cells, max_ratio)) > MAX_SEGMENT_COUNT and max_ratio < 2**32:
        max_ratio *= 2
    return segments


def _merge_segments(cells: list[tuple[Interval, Interval]], max_ratio: float) -> list[tuple[Interval, Interval]]:
    """Merge adjacent `cells` as long as their error bounds differ by at most the factor `max_ratio`."""
    groups: list[list[tuple[Interval, Interval]]] = []
    for cell in cells:
        magnitudes = abs(np.array([limits for _, limits in (*(groups[-1] if groups else ()), cell)]))
        if groups and (magnitudes.max(axis=0) / max_ratio <= magnitudes.min(axis=0)).all():
            groups[-1].append(cell)
        else:
            groups.append([cell])
    segments = []
    for group in groups:
        intervals, error_bounds = zip(*group, strict=True)
        error_bound = min(low for low, _ in error_bounds), max(high for _, high in error_bounds)
        segments.append(((intervals[0][0], intervals[-1][1]), error_bound))
    return segments


def bound_lengths(lengths: Integers) -> Interval:
    """Return an interval for the `lengths` of calls with wrong outputs. Other samples are cut into other batches."""
    shortest = int(lengths.min())
    longest = int(lengths.max())
    low = shortest // 2 if shortest <= MAX_SHORT_LENGTH else shortest // 4
    return low, 2 * longest if longest < VECTOR_WIDTHS[-1] else math.inf


def bound_call_lengths(lengths: list[int]) -> list[Interval]:
    """Return intervals for the `lengths` of failed calls: exact for short ones, which every run tries."""
    intervals: list[Interval] = []
    for length in sorted({length for length in lengths if length <= MAX_SHORT_LENGTH}):
        is_adjacent = intervals and intervals[-1][1] == length - 1
        intervals.append((intervals.pop()[0] if is_adjacent else length, length))
    if intervals and max(lengths) > VECTOR_WIDTHS[-1] and len(set(lengths)) > 1:  # the pattern may repeat
        intervals.append((MAX_SHORT_LENGTH + 1, math.inf))
    elif max(lengths) > MAX_SHORT_LENGTH:
        intervals.append((max(min(lengths) // 4, MAX_SHORT_LENGTH + 1), math.inf))
    return intervals


def find_lane_pattern(lengths: Integers, indices: Integers) -> tuple[int, list[int], bool]:
    """Return a vector width, the only lanes that fail (or none), and whether only the remainder fails."""
    distinct_lengths = np.unique(lengths)
    if len(distinct_lengths) < 3 or not 0 <= distinct_lengths[0] <= MAX_SHORT_LENGTH:
        return 1, [], False
    location_count = len(np.unique(lengths * (lengths.max() + 1) + indices))
    remainder_widths = [width for width in VECTOR_WIDTHS if (indices >= lengths - lengths % width).all()]
    patterns = []
    for width in remainder_widths or VECTOR_WIDTHS:
        lanes = np.unique(indices % width).tolist()
        # A remainder that fails only for some inputs is seen in only some lanes of a wider vector.
        max_lane_count = 1 if width in remainder_widths[1:] else width // 2
        if len(lanes) <= max_lane_count and 4 * len(lanes) <= location_count:
            patterns.append((len(lanes) / width, width, lanes))
    if patterns:
        _, width, lanes = min(patterns)
        return width, lanes, bool(remainder_widths)
    return (remainder_widths[0], [], True) if remainder_widths else (1, [], False)

"""Defines when a failure is no worse than, and no different from, a recorded one.

Known failures, `--baseline` and `compare` each convert their record to `FailureBounds` and the current failures to
`ObservedFailures`. `find_regressions` is the only code that compares the two.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from sigref.errors import FailureKind
from sigref.formats.registry import Floats, Integers, Mask
from sigref.results.layout_names import Layout

Interval = tuple[float, float]  # closed; (nan, nan) contains NaN
UNBOUNDED: Interval = (-math.inf, math.inf)
INFINITE = "infinite"  # the kind of a wrong output that is infinite
ERROR_RESOLUTION = 2.0**-20  # relative and in ULP: two measurements of one error differ by less


class Regression(Enum):
    """The property in which a failure exceeds its bounds."""

    KIND = auto()
    COUNT = auto()
    INPUT = auto()
    ERROR = auto()
    OUTPUT = auto()
    BATCH = auto()


@dataclass(frozen=True, kw_only=True)
class FailureBounds:
    """The failures that one record accepts. A field with its default value sets no bound."""

    kinds: Collection[str] = ()
    exception_types: Collection[str] = ()  # class names, for failures of the kind `exception`
    max_count: float = math.inf
    arguments: Mapping[str, Sequence[Interval]] = field(default_factory=dict)
    error: Interval = UNBOUNDED  # signed, in ULP or LSB
    # For each argument name: intervals of that argument, each with the error bound that applies in it.
    local_errors: Mapping[str, Sequence[tuple[Interval, Interval]]] = field(default_factory=dict)
    max_absolute_error: float = math.inf
    outputs: Sequence[Interval] | None = None  # for outputs without a finite error; if empty, none is accepted
    layouts: Collection[str] = ()
    lengths: Sequence[Interval] = ()
    vector_width: int = 1
    lanes: Collection[int] = ()  # indices modulo `vector_width`
    remainder_only: bool = False  # only indices after the last full vector


@dataclass(frozen=True, kw_only=True)
class ObservedFailures:
    """Failures of one kind in one layout. Each array has one element for each row, or is None if it is not known."""

    kind: str
    row_count: int
    exception_type: str | None = None
    count: int = 1  # of the failures that the rows represent
    arguments: Mapping[str, Floats] = field(default_factory=dict)
    errors: Floats | None = None  # signed, in ULP or LSB; NaN where the output or the exact value is not finite
    absolute_errors: Floats | None = None  # NaN in the same rows
    outputs: Floats | None = None
    layout: Layout = "plain"
    lengths: Integers | None = None
    indices: Integers | None = None


def find_regressions(observed: ObservedFailures, bounds: FailureBounds) -> dict[Regression, Mask]:
    """Return each property in which `observed` exceeds `bounds`, with the rows that exceed it."""
    accepted: dict[Regression, Mask | bool] = {
        Regression.KIND: _accepts_kind(observed, bounds),
        Regression.COUNT: observed.count <= bounds.max_count,
        Regression.INPUT: _accepts_arguments(observed, bounds),
        Regression.ERROR: _accepts_errors(observed, bounds),
        Regression.OUTPUT: _accepts_outputs(observed, bounds),
        Regression.BATCH: _accepts_batches(observed, bounds),
    }
    rejected = {name: ~np.broadcast_to(mask, observed.row_count) for name, mask in accepted.items()}
    return {name: mask for name, mask in rejected.items() if mask.any()}


def find_accepted_rows(observed: ObservedFailures, bounds: FailureBounds) -> Mask:
    """Return a mask of the rows of `observed` that exceed `bounds` in no property."""
    accepted = np.ones(observed.row_count, bool)
    for rejected in find_regressions(observed, bounds).values():
        accepted &= ~rejected
    return accepted


def contains_values(intervals: Sequence[Interval], values: Floats | Integers) -> Mask:
    """Return a mask of the `values` that lie in one of `intervals`. -0 equals +0."""
    contained = np.zeros(len(values), bool)
    for low, high in intervals:
        contained |= np.isnan(values) if math.isnan(low) else (values >= low) & (values <= high)
    return contained


def pad_error_limit(limit: float) -> float:
    """Return the largest measured error that counts as no larger than the non-negative `limit`."""
    return limit * (1 + ERROR_RESOLUTION) + ERROR_RESOLUTION


def _accepts_kind(observed: ObservedFailures, bounds: FailureBounds) -> bool:
    if bounds.kinds and observed.kind not in bounds.kinds:
        return False
    if observed.kind == FailureKind.EXCEPTION and bounds.exception_types:
        return observed.exception_type in bounds.exception_types
    return True


def _accepts_values(intervals: Sequence[Interval], values: Floats | Integers | None) -> Mask | bool:
    """Reject unknown `values` wherever `intervals` sets a bound."""
    return not intervals or (values is not None and contains_values(intervals, values))


def _accepts_arguments(observed: ObservedFailures, bounds: FailureBounds) -> Mask:
    accepted = np.ones(observed.row_count, bool)
    for name, intervals in bounds.arguments.items():
        accepted &= _accepts_values(intervals, observed.arguments.get(name))
    return accepted


def _exceeds_error(errors: Floats, limits: Interval) -> Mask:
    """Return a mask of the `errors` outside `limits` extended to include 0. NaN exceeds nothing."""
    return (errors < -pad_error_limit(max(-limits[0], 0))) | (errors > pad_error_limit(max(limits[1], 0)))


def _accepts_errors(observed: ObservedFailures, bounds: FailureBounds) -> Mask:
    rejected = np.zeros(observed.row_count, bool)
    if observed.errors is not None:
        rejected |= _exceeds_error(observed.errors, bounds.error)
        for name, rows in bounds.local_errors.items():
            for interval, limits in rows if name in observed.arguments else ():
                is_inside = contains_values([interval], observed.arguments[name])
                rejected |= is_inside & _exceeds_error(observed.errors, limits)
    if observed.absolute_errors is not None:
        rejected |= observed.absolute_errors > bounds.max_absolute_error
    return ~rejected


def _accepts_outputs(observed: ObservedFailures, bounds: FailureBounds) -> Mask | bool:
    if observed.errors is None or observed.outputs is None or bounds.outputs is None:
        return True
    accepted: Mask = ~np.isnan(observed.errors) | contains_values(bounds.outputs, observed.outputs)
    return accepted


def _accepts_batches(observed: ObservedFailures, bounds: FailureBounds) -> Mask:
    accepted = np.full(observed.row_count, not bounds.layouts or observed.layout in bounds.layouts)
    accepted &= _accepts_values(bounds.lengths, observed.lengths)
    if not (bounds.lanes or bounds.remainder_only):
        return accepted
    if observed.indices is None or observed.lengths is None:
        return np.zeros(observed.row_count, bool)
    if bounds.lanes:
        accepted &= np.isin(observed.indices % bounds.vector_width, list(bounds.lanes))
    if bounds.remainder_only:
        accepted &= observed.indices >= observed.lengths - observed.lengths % bounds.vector_width
    return accepted

"""Finds monotonicity violations, for scenarios and for sweeps."""

from typing import NamedTuple

import numpy as np

from sigref.accuracy.checker import AccuracyChecker
from sigref.accuracy.code_ranges import is_code_range
from sigref.formats.registry import FLOAT32, Codes
from sigref.loops.records import Array


class MonotonicityViolations(NamedTuple):
    """Indices into a batch, in ascending order of x."""

    indices: Array  # the output that violates monotonicity
    previous_indices: Array  # the output at the next lower x


def find_monotonicity_violations(
    checker: AccuracyChecker, x: Codes, y: Codes, *, ascending: bool = False
) -> MonotonicityViolations:
    """Return the adjacent inputs in `x` whose outputs `y` violate the function's monotonicity.

    `x` may be in any order, unless `ascending` is set. Equal inputs (such as −0 and +0), NaNs and unchecked inputs
    never count.
    """
    operation = checker.operation
    input_format = operation.input_format
    output_format = operation.output_format
    monotonicity = operation.function.monotonicity
    if not monotonicity or len(x) < 2 or operation.function.arity > 1:
        return MonotonicityViolations(np.empty(0, int), np.empty(0, int))
    # Above 16 bits, the native array is only a view, which saves decoding.
    values = output_format.to_native(y) if output_format.bits > 16 else output_format.to_stored_values(y)
    if ascending:
        previous_indices = _find_reversals(values, monotonicity)
        indices = previous_indices + 1
    elif input_format == FLOAT32 and is_code_range(x) and x[0] >> 31 == x[-1] >> 31:
        sign = -1 if x[0] >> 31 else 1  # consecutive codes of one sign need no sorting
        previous_indices = _find_reversals(values[::sign], monotonicity)
        previous_indices = previous_indices if sign > 0 else len(x) - 1 - previous_indices
        indices = previous_indices + sign
    else:
        order = np.argsort(input_format.decode(x), kind="stable")
        sorted_indices = _find_reversals(values[order], monotonicity)
        indices = order[sorted_indices + 1]
        previous_indices = order[sorted_indices]
    if not len(indices):
        return MonotonicityViolations(indices, previous_indices)
    is_counted = (
        (input_format.decode(x[indices]) > input_format.decode(x[previous_indices]))
        & checker.get_checked_mask((x[indices],))
        & checker.get_checked_mask((x[previous_indices],))
    )
    return MonotonicityViolations(indices[is_counted], previous_indices[is_counted])


def _find_reversals(values: Array, monotonicity: int) -> Array:
    """Return each index i at which `values` moves against `monotonicity` (±1) from i to i + 1."""
    return np.flatnonzero(values[1:] < values[:-1] if monotonicity > 0 else values[1:] > values[:-1])

"""Selects the failing outputs of a call that known failures are matched against."""

import numpy as np

from sigref.loops.records import Array
from sigref.results.observations import measure_errors
from sigref.results.operation_result import FailingOutputs
from sigref.spec.scenario import Scenario
from sigref.spec.values import Output

MAX_UNREDUCED_COUNT = 4096  # failing outputs of one call
CELL_SHIFT = 44  # the remaining bits of a float64 identify 1/256 of a binade
MAX_VECTOR_WIDTH = 64
# The values of these names in a spec depend on --seed or --effort.
SAMPLING_NAMES = ("ordinary", "mixed", "every_value", "binades", "some_of_each_binade", "windows", "long_lengths")


def select_failing_outputs(kind: str, output: Output, indices: Array) -> FailingOutputs:
    """Return the elements of `output` at `indices` or, if they are many, those that bound the others."""
    if len(indices) > MAX_UNREDUCED_COUNT:
        indices = indices[_select_bounding_rows(output, indices)]
    inputs = [codes[indices].tolist() for codes in output.inputs]
    return FailingOutputs(kind, output.layout, output.size, indices.tolist(), inputs, output.codes[indices].tolist())


def has_fixed_inputs(scenario: Scenario) -> bool:
    """Return True if `scenario` sends the same inputs for every seed and effort."""
    bindings = (*scenario.examples, scenario.given, scenario.repeat, scenario.when)
    expressions = [*scenario.then, *(expression for binding in bindings for expression in binding.values())]
    expressions += [expression for sources in scenario.for_each.values() for expression in sources]
    builtin_names = (
        name
        for expression in expressions
        for action in ("word", "constant")
        for name in expression.list_arguments(action)
    )
    return not scenario.for_all and not any(name in SAMPLING_NAMES for name in builtin_names)


def _select_bounding_rows(output: Output, indices: Array) -> Array:
    """Return positions in `indices`: the first in each lane, and the extremes of x and of the error in each cell."""
    operation = output.operation
    inputs = tuple(codes[indices] for codes in output.inputs)
    outputs = output.codes[indices]
    first_in_lane = np.zeros(MAX_VECTOR_WIDTH, np.intp)
    first_in_lane[indices[::-1] % MAX_VECTOR_WIDTH] = np.arange(len(indices))[::-1]
    if operation.function.arity > 1:  # such calls are short, or else repeat their inputs
        distinct_rows = np.unique(np.stack([*inputs, outputs]), axis=1, return_index=True)[1]
        return np.union1d(first_in_lane, distinct_rows)
    x = operation.input_format.decode(inputs[0])
    errors = measure_errors(operation, inputs, outputs)
    is_measurable = ~np.isnan(errors)
    cells = (x.view(np.int64) >> CELL_SHIFT) * 2 + is_measurable
    order = np.argsort(cells, kind="stable")
    starts = np.flatnonzero(np.diff(cells[order], prepend=cells[order[0]] - 1))
    sizes = np.diff(starts, append=len(order))
    selected = [first_in_lane]
    for values in (inputs[0][order], np.where(is_measurable, errors, outputs)[order]):
        for extremum in (np.minimum, np.maximum):
            matches = np.flatnonzero(values == np.repeat(extremum.reduceat(values, starts), sizes))
            selected.append(order[matches[matches.searchsorted(starts)]])
    return np.unique(np.concatenate(selected))

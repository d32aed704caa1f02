"""Bounds both arguments of the calls that fail, for a function of two arguments."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from sigref.diagnosis.probe import Probe, ProbeRunner
from sigref.errors import UnsupportedError
from sigref.formats.registry import Codes, Mask
from sigref.functions.operation import Inputs, Operation
from sigref.inputs import edge_cases, sampling
from sigref.isolation.call_state import CallFailedError
from sigref.known_failures.fault_extent import TIMEOUT_KINDS
from sigref.known_failures.margins import join_sides, round_decimal
from sigref.results.acceptance import UNBOUNDED, Interval, contains_values

GRID_EXPONENTS = (*range(-128, -8, 8), *range(-8, 16), *range(16, 128, 8))
GRID_FACTORS = (1.01, 1.1, 1.5)  # the grid has failing values multiplied and divided by these
MAX_REFINED_VALUE_COUNT = 8  # such failing values, of each argument
VALIDATION_SAMPLE_COUNT = 1 << 13


@dataclass(frozen=True)
class ArgumentBox:
    """The inputs whose first and second argument each lie in one of that argument's intervals."""

    first: list[Interval]
    second: list[Interval]
    example: Inputs | None = None  # one row inside whose call fails

    def contains_inputs(self, operation: Operation, inputs: Inputs) -> Mask:
        """Return a mask of the rows of `inputs` that lie in the box."""
        first, second = map(operation.input_format.decode, inputs)
        return contains_values(self.first, first) & contains_values(self.second, second)


def measure_argument_box(
    probe_runner: ProbeRunner, operation: Operation, kind: str, failing_inputs: Inputs
) -> ArgumentBox | None:
    """Return a box around `failing_inputs` outside which a sample of calls succeeds.

    Return None if `operation` has one argument, or if no box that bounds the second argument has that property.
    """
    if operation.function.arity != 2 or kind in TIMEOUT_KINDS:
        return None
    grid = _build_grid(operation, failing_inputs)
    try:
        second = _measure_argument(probe_runner, operation, grid, argument_index=1)
        if UNBOUNDED in second:
            return None
        first = _measure_argument(probe_runner, operation, grid, argument_index=0)
        box = ArgumentBox(first, second, example=tuple(codes[:1] for codes in failing_inputs))
        probe_runner.run_experiment(operation, partial(_call_outside_box, box))
    except (CallFailedError, UnsupportedError):
        return None
    return box if box.contains_inputs(operation, failing_inputs).all() else None


def _build_grid(operation: Operation, failing_inputs: Inputs) -> Codes:
    """Return the values to try for each argument: special ones, powers of two, and those around `failing_inputs`."""
    input_format = operation.input_format
    values = [sign * np.exp2(GRID_EXPONENTS) for sign in (-1, 1)]
    for codes in failing_inputs:
        distinct = np.unique(input_format.decode(codes))
        selected = distinct[np.linspace(0, len(distinct) - 1, MAX_REFINED_VALUE_COUNT).astype(int)]
        with np.errstate(over="ignore"):
            values += [selected * scale for factor in GRID_FACTORS for scale in (factor, 1 / factor)]
    chunks = [input_format.encode(np.concatenate(values)), edge_cases.get_special_values(input_format), *failing_inputs]
    return np.unique(np.concatenate(chunks))


def _measure_argument(
    probe_runner: ProbeRunner, operation: Operation, grid: Codes, argument_index: int
) -> list[Interval]:
    """Return intervals of one argument, one for each sign and NaN, outside which every call on `grid` succeeds."""
    decode = operation.input_format.decode
    values = decode(grid)

    def count_successes(codes: Codes) -> int:
        """Return how many of `codes`, from the first, can be called with every other argument in `grid`."""
        try:
            probe_runner.run_experiment(operation, partial(_call_with_grid, codes, grid, argument_index))
        except CallFailedError as error:
            return int((codes == error.call.inputs[argument_index][0]).argmax()) if error.call else 0
        return len(codes)

    sides = []
    for sign in (-1, 1):
        codes = grid[(np.signbit(values) == (sign < 0)) & ~np.isnan(values)]
        codes = codes[np.argsort(abs(decode(codes)))]
        inner_count = count_successes(codes)
        if inner_count == len(codes):
            continue
        outer_count = count_successes(codes[inner_count:][::-1])
        magnitudes = abs(decode(codes)).tolist()
        near = magnitudes[inner_count - 1] if inner_count else 0.0
        far = magnitudes[-outer_count] if outer_count else math.inf
        sides.append((sign, round_decimal(near, up=False), round_decimal(far, up=True)))
    nan_codes = grid[np.isnan(values)]
    return join_sides(sides, decode(nan_codes[count_successes(nan_codes) :]))


def _call_with_grid(codes: Codes, grid: Codes, argument_index: int, probe: Probe) -> None:
    """For each of `codes` in turn, call with that value as argument `argument_index` and `grid` as the other."""
    for code in codes:
        fixed = np.full_like(grid, code)
        probe.call_in_full_vectors(probe.filter_inputs((grid, fixed) if argument_index else (fixed, grid)))


def _call_outside_box(box: ArgumentBox, probe: Probe) -> None:
    """Call the rows outside `box` of a sample with the distribution of a run."""
    x = sampling.sample_binades(probe.operation, VALIDATION_SAMPLE_COUNT, np.random.default_rng(0))
    inputs = probe.filter_inputs(sampling.complete_arguments(probe.operation, x, 0))
    is_outside = ~box.contains_inputs(probe.operation, inputs)
    probe.call_in_full_vectors(tuple(codes[is_outside] for codes in inputs))

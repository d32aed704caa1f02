"""Checks outputs at minimum cost: short calls are concatenated, and bitwise repeats are checked once.

Every output still counts in the statistics.
"""

from itertools import accumulate

import numpy as np

from sigref.accuracy.accumulator import ErrorAccumulator
from sigref.formats.registry import Codes
from sigref.functions.operation import Inputs
from sigref.inputs import sampling
from sigref.loops.records import Array
from sigref.spec.values import Output

MIN_DEDUPLICATED_SIZE = 256  # outputs of one call


def check_long_call(accumulator: ErrorAccumulator, inputs: Inputs, actual: Codes) -> Array:
    """Return the status of each output in `actual`. If it and `inputs` are periodic, check only one period."""
    period = sampling.ORDINARY_INPUT_PERIOD
    period_count, remainder = divmod(len(actual), period)
    may_be_periodic = period_count > 1 and inputs[0][0] == inputs[0][period]
    if not (may_be_periodic and all(np.array_equal(codes[period:], codes[:-period]) for codes in (*inputs, actual))):
        return accumulator.check_outputs(inputs, actual)
    accumulator.check_outputs(tuple(codes[:remainder] for codes in inputs), actual[:remainder])
    kinds = accumulator.check_repeated_outputs(tuple(codes[:period] for codes in inputs), actual[:period], period_count)
    return sampling.tile_to_length(kinds, len(actual))


def check_short_calls(accumulator: ErrorAccumulator, outputs: list[Output]) -> None:
    """Check `outputs` together, and set the `kinds` of each."""
    duplicate_groups: dict[object, list[Output]] = {}
    for output in outputs:
        is_deduplicated = output.size >= MIN_DEDUPLICATED_SIZE
        key = tuple(codes.tobytes() for codes in (*output.inputs, output.codes)) if is_deduplicated else output
        duplicate_groups.setdefault(key, []).append(output)
    unique_outputs = []
    for group in duplicate_groups.values():
        if len(group) == 1:
            unique_outputs.append(group[0])
            continue
        kinds = accumulator.check_repeated_outputs(group[0].inputs, group[0].codes, len(group))
        for output in group:
            output.set_kinds(kinds)
    if unique_outputs:
        inputs = tuple(map(np.concatenate, zip(*(output.inputs for output in unique_outputs), strict=True)))
        kinds = accumulator.check_outputs(inputs, np.concatenate([output.codes for output in unique_outputs]))
        for output, end in zip(unique_outputs, accumulate(output.size for output in unique_outputs), strict=True):
            output.set_kinds(kinds[end - output.size : end])

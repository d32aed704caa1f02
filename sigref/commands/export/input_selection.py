"""Selects the inputs that become vectors, and the flags that say what each one tests."""

from collections.abc import Iterator

import numpy as np

from sigref.formats.registry import Codes
from sigref.functions.operation import Inputs, Operation
from sigref.inputs import edge_cases, sampling
from sigref.loops.records import Array
from sigref.oracle import untabulated

FlaggedInputs = tuple[tuple[str, ...], Inputs]  # flags, and the inputs that get them
RANDOM_SAMPLE_SIZE = 1024  # without --count


def select_inputs(operation: Operation, points: list[FlaggedInputs], seed: int) -> Iterator[FlaggedInputs]:
    """Yield the groups of inputs for `operation`, including the scenarios' `points`, in descending priority.

    Each generated group is shuffled, so that a --count which truncates it still covers its range.
    """
    input_format = operation.input_format
    random = np.random.default_rng(seed)

    def shuffle_and_flag(flag: str, x: Codes) -> FlaggedInputs:
        return (flag,), sampling.complete_arguments(operation, random.permutation(x), seed)

    yield shuffle_and_flag("special", edge_cases.get_special_values(input_format))
    yield from points
    if operation.function.arity == 2:
        first, second = np.meshgrid(*[edge_cases.get_extreme_inputs(operation)] * 2)
        yield ("special",), (first.ravel(), second.ravel())
    yield shuffle_and_flag(
        "edge", np.concatenate([edge_cases.get_extreme_inputs(operation), edge_cases.get_boundary_inputs(operation)])
    )
    yield shuffle_and_flag("hard_to_round", edge_cases.get_hard_cases(operation))
    float_format = input_format.as_float
    binade_sample_size = max(1 << (input_format.bits - float_format.precision + 1), 512) if float_format else 512
    yield shuffle_and_flag("binade", sampling.sample_stratified(input_format, binade_sample_size, random))
    yield shuffle_and_flag("sample", sampling.sample_unsaturated_inputs(operation, RANDOM_SAMPLE_SIZE, random))
    if operation.bounds:
        yield ("sample",), sample_within_bounds(operation, seed)
    yield shuffle_and_flag("sample", sampling.sample_near_edge_cases(operation, RANDOM_SAMPLE_SIZE // 4, random))
    yield shuffle_and_flag("threshold", edge_cases.get_threshold_inputs(operation, dense=False))


def sample_within_bounds(operation: Operation, seed: int) -> Inputs:
    """Return the minimum and maximum x within the bounds of `operation`, and a stratified sample between them."""
    input_format = operation.input_format
    bounds = operation.bounds
    random = np.random.default_rng(seed)
    sample = random.permutation(
        sampling.sample_stratified(input_format, RANDOM_SAMPLE_SIZE, random, *bounds.get_index_range(input_format))
    )
    return sampling.complete_arguments(
        operation, np.concatenate([bounds.get_endpoint_codes(input_format), sample]), seed
    )


def sample_extra_inputs(operation: Operation, count: int, random: sampling.Random) -> FlaggedInputs:
    """Return random inputs for `operation`, to fill up to `count` more vectors."""
    input_format = operation.input_format
    samples = (
        sampling.sample_unsaturated_inputs(operation, count // 2, random),
        sampling.sample_stratified(input_format, count, random, *operation.bounds.get_index_range(input_format)),
    )
    x = untabulated.subsample_inputs(operation, random.permutation(np.concatenate(samples)), RANDOM_SAMPLE_SIZE)
    return ("sample",), sampling.complete_arguments(operation, x, int(random.integers(2**32)))


def classify_vectors(operation: Operation, inputs: Inputs, expected: Codes) -> dict[str, Array]:
    """Return, for each flag that follows from a vector's own `inputs` and `expected` output, a mask of its vectors."""
    input_format = operation.input_format
    output_format = operation.output_format
    y = output_format.to_stored_values(expected)
    values = np.stack([input_format.decode(column) for column in inputs])
    is_finite_nonzero = np.isfinite(values).all(axis=0) & (values[0] != 0)
    masks = {"nan": np.isnan(values).any(axis=0), "infinity": np.isinf(values).any(axis=0), "zero": values[0] == 0}
    limits = [limit for limit in operation.output_range if limit or output_format.as_quantized]
    masks["saturation"] = is_finite_nonzero & np.isin(y, limits)
    masks["subnormal"] = input_format.is_subnormal(inputs[0])
    if float_format := output_format.as_float:
        masks["underflow"] = is_finite_nonzero & (abs(y) < float_format.smallest_normal)
        masks["overflow"] = is_finite_nonzero & (
            abs(values[0]) > np.log(float_format.max_finite) * operation.function.x_scale
        )
    return masks

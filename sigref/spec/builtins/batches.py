"""The builtins that make and index batches, and the input sets of `for_each`."""

from collections.abc import Iterable

import numpy as np

from sigref.errors import UsageError
from sigref.formats.registry import FLOAT32, Codes
from sigref.inputs import edge_cases, sampling
from sigref.isolation.call_state import MAX_BATCH
from sigref.oracle import untabulated
from sigref.spec.builtins import arithmetic
from sigref.spec.context import Context
from sigref.spec.input_product import InputSet
from sigref.spec.values import EncodedArray, ExactArray

SLOW_SAMPLE_DIVISOR = 32  # reduces the sample count where `Context.is_slow`
MAX_SCALAR_KERNEL_LENGTH = 5_000  # in `long_lengths`
SHORT_LENGTHS = range(132)  # more than two vectors of 64 lanes
LONG_LENGTHS = (255, 257, 513, 1001, 1025, 2051, 4099, 8197, 16411, 32771, 65537, 100003, 262147, 1048583, 4000037)


def _wrap_input_codes(context: Context, codes: Codes) -> EncodedArray:
    return EncodedArray(context.primary_operation.input_format, codes)


def _to_index(value: ExactArray) -> int:
    return value.to_integer("an index", minimum=-MAX_BATCH)


def get_element(batch: ExactArray, index_value: ExactArray) -> ExactArray:
    """Return `batch[index_value]`. A negative index counts from the end."""
    index = _to_index(index_value)
    if not batch.shape or not -batch.size <= index < batch.size:
        description = f"a batch of {batch.size}" if batch.shape else "a single number"
        raise UsageError(f"there is no element {index} in {description}.")
    return batch.take(np.array(index % batch.size))


def slice_batch(batch: ExactArray, *slice_arguments: ExactArray | None) -> ExactArray:
    """Return `batch[start:stop:step]`, where `slice_arguments` are those three, each None if it is omitted."""
    start, stop, step = (None if argument is None else _to_index(argument) for argument in slice_arguments)
    if step == 0 or not batch.shape:
        raise UsageError("a slice needs a batch, and a step other than 0.")
    return batch.take(np.arange(*slice(start, stop, step).indices(batch.size)))


def make_range(start: ExactArray, stop: ExactArray) -> ExactArray:
    """Return the integers in [`start`, `stop`)."""
    first = start.to_integer("the start of a range", minimum=-(2**53), maximum=2**53)
    end = stop.to_integer("the end of a range", minimum=first, maximum=first + MAX_BATCH)
    return ExactArray(np.arange(first, end))


def make_linspace(first: ExactArray, last: ExactArray, count: ExactArray) -> ExactArray:
    """Return `count` evenly spaced exact values from `first` to `last` inclusive."""
    size = count.to_integer("the count of linspace", minimum=2)
    fractions = arithmetic.divide_values(ExactArray(np.arange(size)), ExactArray(size - 1))
    return arithmetic.add_values(first, arithmetic.multiply_values(arithmetic.subtract_values(last, first), fractions))


def tile_values(values: ExactArray, length: ExactArray) -> ExactArray:
    """Return `values` repeated cyclically to `length` elements."""
    if not values.size:
        raise UsageError("filled needs at least one value.")
    return values.take(np.arange(length.to_integer("a length")) % values.size)


def overwrite_elements(
    context: Context, batch: ExactArray, values: ExactArray, start: ExactArray, step: ExactArray
) -> ExactArray:
    """Return a copy of `batch` in the input type, with `values` repeated cyclically at `[start::step]`."""
    if not values.size:
        raise UsageError("planted needs at least one value.")
    input_format = context.primary_operation.input_format
    codes = batch.round_to_codes(input_format).copy()
    view = codes[start.to_integer("the first index") :: step.to_integer("the step", minimum=1)]
    view[:] = sampling.tile_to_length(values.round_to_codes(input_format), len(view))
    return EncodedArray(input_format, codes)


def sample_ordinary_batch(context: Context, length: ExactArray) -> ExactArray:
    """Return `length` seeded inputs of typical magnitude."""
    size = length.to_integer("a length")
    codes = sampling.sample_ordinary_inputs(context.primary_operation, size, context.options.seed)
    return _wrap_input_codes(context, codes)


def sample_mixed_batch(context: Context, length: ExactArray) -> ExactArray:
    """Return `length` seeded inputs that mix typical values with edge cases."""
    size = length.to_integer("a length")
    codes = sampling.sample_mixed_inputs(context.primary_operation, size, context.options.seed)
    return _wrap_input_codes(context, codes)


def _filter_by_bounds(context: Context, codes: Codes) -> Codes:
    """Return the `codes` that are in bounds. Set `context.lacks_inputs` if any is dropped, or none is left."""
    operation = context.primary_operation
    retained_codes = (
        codes[operation.bounds.contains_codes(operation.input_format, codes)] if operation.bounds else codes
    )
    context.lacks_inputs |= len(retained_codes) < max(len(codes), 1)
    return retained_codes


def get_special_values(context: Context) -> ExactArray:
    """Return the input type's special values, such as ±0, ±inf and NaN, that are in bounds."""
    codes = edge_cases.get_special_values(context.primary_operation.input_format)
    return _wrap_input_codes(context, _filter_by_bounds(context, codes))


def get_extreme_inputs(context: Context) -> ExactArray:
    """Return the operation's extreme inputs, which the bounds may have reduced."""
    context.lacks_inputs |= bool(context.primary_operation.bounds)
    return _wrap_input_codes(context, edge_cases.get_extreme_inputs(context.primary_operation))


def get_hard_cases(context: Context) -> ExactArray:
    """Return the operation's hard-to-round inputs that are in bounds."""
    codes = edge_cases.get_hard_cases(context.primary_operation)
    return _wrap_input_codes(context, _filter_by_bounds(context, codes))


def _make_scalar_set(scalars: Iterable[ExactArray], count: int) -> InputSet:
    return InputSet(scalars, item_count=count, value_count=count)


def _subsample_untabulated(context: Context, codes: Codes, batch_count: int = 1) -> Codes:
    """Return `codes`, one of the `batch_count` batches of an input set, reduced where the function has no table."""
    max_count = max(context.options.effort.max_untabulated_inputs // batch_count, 1)
    retained_codes = untabulated.subsample_inputs(context.primary_operation, codes, max_count)
    context.is_subsampled |= len(retained_codes) < len(codes)
    return retained_codes


def _make_batched_set(context: Context, codes: Codes) -> InputSet:
    """Return the `codes` that are in bounds, split into batches."""
    retained_codes = _subsample_untabulated(context, _filter_by_bounds(context, codes))
    return InputSet.from_items(
        _wrap_input_codes(context, batch) for batch in sampling.split_into_batches(retained_codes)
    )


def split_into_scalars(batch: ExactArray) -> InputSet:
    """Return an input set with each element of `batch` as a scalar."""
    return _make_scalar_set((batch.take(np.array(index)) for index in range(batch.size)), batch.size)


def make_threshold_set(context: Context) -> InputSet:
    """Return the round numbers, overflow thresholds and breakpoints, with their neighbours."""
    operation = context.primary_operation
    return _make_batched_set(context, edge_cases.get_threshold_inputs(operation, dense=operation.function.arity == 1))


def make_binade_set(context: Context, sample_divisor: int = 1) -> InputSet:
    """Return a seeded sample of every binade, with the effort's sample count divided by `sample_divisor`."""
    count = context.options.effort.sample_count // max(sample_divisor, SLOW_SAMPLE_DIVISOR if context.is_slow else 1)
    codes = sampling.get_binade_sample(context.primary_operation, count, context.options.seed)
    return _make_batched_set(context, codes)


def _make_interval_set(context: Context, intervals: Iterable[tuple[int, int]], is_exhaustive: bool) -> InputSet:
    """Return the in-bounds inputs between each pair of codes in `intervals`, sampled where they are too many."""
    effort = context.options.effort
    input_format = context.primary_operation.input_format
    if context.is_slow:
        max_count = effort.sample_count // SLOW_SAMPLE_DIVISOR
    elif is_exhaustive:
        max_count = effort.max_exhaustive_count
    else:
        max_count = effort.sample_count // 4
    min_index, max_index = context.primary_operation.bounds.get_index_range(input_format)
    index_ranges = []
    for interval in intervals:
        first, last = sorted(input_format.to_order_indices(input_format.make_codes(interval)).tolist())
        first = max(first, min_index)
        last = min(last, max_index)
        if first <= last:
            index_ranges.append((first, last))
    context.lacks_inputs |= not index_ranges
    sizes = [min(last - first + 1, max_count) for first, last in index_ranges]
    endpoint_codes = input_format.from_order_indices(np.array(index_ranges, np.uint64)).tolist()
    code_batches = (
        codes
        for first_code, last_code in endpoint_codes
        for codes in sampling.iterate_code_range(input_format, first_code, last_code, max_count, context.make_rng())
    )
    batch_count = sum(-(-size // sampling.BATCH_SIZE) for size in sizes)
    # Batches overlap by one input, so each range may have one more than `batch_count` includes.
    max_batch_count = batch_count + len(sizes)
    batches = (
        _wrap_input_codes(context, _subsample_untabulated(context, codes, max_batch_count)) for codes in code_batches
    )
    return InputSet(batches, item_count=batch_count, value_count=sum(sizes))


def make_saturation_set(context: Context) -> InputSet:
    """Return the inputs in the intervals where the function saturates: all of them in types that are fast to check."""
    operation = context.primary_operation
    is_exhaustive = operation.input_format.bits <= 16 or operation.input_format == operation.output_format == FLOAT32
    intervals = sampling.get_saturation_intervals(operation, context.options.effort.saturation_widening)
    return _make_interval_set(context, intervals, is_exhaustive)


def make_every_value_set(context: Context, low: ExactArray, high: ExactArray) -> InputSet:
    """Return every input from `low` to `high`, or a sample if they exceed the effort's limit."""
    if low.shape or high.shape or not low.approx <= high.approx:
        raise UsageError("every_value needs two numbers, the lower one first.")
    input_format = context.primary_operation.input_format
    endpoints = np.concatenate([low.round_to_codes(input_format), high.round_to_codes(input_format)])
    # In a type without infinities, an endpoint that overflows has become NaN.
    saturated_endpoints = edge_cases.encode_saturating(input_format, [low.approx, high.approx])
    endpoints = np.where(input_format.is_nan(endpoints), saturated_endpoints, endpoints)
    first, last = input_format.to_ordinals(endpoints).tolist()
    is_exhaustive = last - first < context.options.effort.max_exhaustive_count
    return _make_interval_set(context, [tuple(endpoints.tolist())], is_exhaustive)


def make_short_length_set(context: Context) -> InputSet:
    """Return `SHORT_LENGTHS`; if each length costs a compilation, only those below 10 or within 1 of a power of two."""
    lengths = list(SHORT_LENGTHS)
    if context.kernel.compiles_per_shape and not context.options.effort.tests_every_length:
        lengths = [n for n in lengths if n < 10 or any(m & (m - 1) == 0 for m in (n - 1, n, n + 1))]
    return _make_scalar_set(map(ExactArray, lengths), len(lengths))


def make_long_length_set(context: Context) -> InputSet:
    """Return odd lengths just above the sizes at which kernels split their work into blocks and threads."""
    kernel_limit = MAX_SCALAR_KERNEL_LENGTH if context.kernel.is_scalar else MAX_BATCH
    max_length = min(context.options.effort.max_batch_length, kernel_limit)
    if context.primary_operation.function.arity > 1:
        max_length //= 16
    lengths = [length for length in LONG_LENGTHS if length <= max_length]
    return _make_scalar_set(map(ExactArray, lengths), len(lengths))

"""Counts the flags and the errors of a tile, and adds them to the error counters."""

from typing import Any, NamedTuple

import numpy as np

from sigref.loops.counters import get_cell_index, get_region_index, record_failure_errors, record_sample
from sigref.loops.floats import compile_inline, compile_loop, decode_float32, from_bits, select, to_bits
from sigref.loops.records import ERROR_THRESHOLDS, FAILS, KIND_MASK, TILE_SIZE, UNDECIDED, WORST, Array, ErrorCounters

SCAN_BLOCK_SIZE = 64  # a search for rare outputs skips blocks of this size with one vectorised count
EMPTY_BIT_RANGE = np.int64(-(2**63)), np.uint64(0), np.uint64(2**64 - 1)  # the identity of `extend_bit_range`


class Tile(NamedTuple):
    """The outputs for consecutive float32 inputs within one piece of a table, and buffers of the same length."""

    first_code: int  # of the first input
    outputs: Array  # float32 codes
    flags: Array
    errors: Array  # signed, in ULP


@compile_inline
def extend_bit_range(bit_range: tuple[Any, Any, Any], error: float) -> tuple[Any, Any, Any]:
    """Include the bits of `error` in `bit_range`: their signed maximum, unsigned maximum and unsigned minimum.

    These three integer reductions cost less than a floating-point minimum and maximum.
    """
    bits = to_bits(error)
    return max(bit_range[0], bits), max(bit_range[1], np.uint64(bits)), min(bit_range[2], np.uint64(bits))


@compile_inline
def decode_bit_range(bit_range: tuple[Any, Any, Any]) -> tuple[float, float]:
    """Return the minimum and the maximum of the errors in `bit_range`."""
    highest = bit_range[0]
    lowest = np.int64(bit_range[1])
    nearest_zero = np.int64(bit_range[2])
    return from_bits(select(lowest < 0, lowest, nearest_zero)), from_bits(select(highest < 0, nearest_zero, highest))


@compile_loop
def find_error_range(errors: Array) -> tuple[float, float]:
    """Return the minimum and the maximum of `errors`."""
    bit_range = EMPTY_BIT_RANGE
    for i in range(len(errors)):
        bit_range = extend_bit_range(bit_range, errors[i])
    return decode_bit_range(bit_range)


@compile_loop
def record_errors_of_kind(counters: ErrorCounters, cell: int, errors: Array, flags: Array, kind: int) -> None:
    """Extend the error range of the failing `cell` to include the `errors` whose `flags` have `kind`."""
    bit_range = EMPTY_BIT_RANGE
    for i in range(len(flags)):
        bit_range = extend_bit_range(bit_range, select(flags[i] & (KIND_MASK | UNDECIDED) == kind, errors[i], 0.0))
    min_error, max_error = decode_bit_range(bit_range)
    record_failure_errors(counters, cell, min_error, max_error)


@compile_loop
def count_errors_above(errors: Array, min_error: float, max_error: float, threshold: float) -> int:
    """Return the number of `errors`, all in [`min_error`, `max_error`], whose magnitude exceeds `threshold`."""
    if max(-min_error, max_error) <= threshold:
        return 0
    if max(min_error, -max_error) > threshold:
        return len(errors)
    count = 0
    for i in range(len(errors)):
        count += abs(errors[i]) > threshold
    return count


@compile_loop
def count_errors_above_half(errors: Array, error_bound: float) -> tuple[int, int]:
    """Return the number of `errors` that exceed half an ULP by more than `error_bound`, and the number within it."""
    definite_count = 0
    possible_count = 0
    for i in range(len(errors)):
        definite_count += abs(errors[i]) > 0.5 + error_bound
        possible_count += abs(errors[i]) > 0.5 - error_bound
    return definite_count, possible_count - definite_count


@compile_loop
def count_flags(flags: Array, mask: int, expected: int) -> int:
    """Return the number of `flags` whose bits in `mask` equal `expected`. The count must fit in an int16."""
    count = np.int16(0)
    mask_byte = np.uint8(mask)
    expected_byte = np.uint8(expected)
    for i in range(len(flags)):
        count = np.int16(count + np.int16(np.uint8(flags[i] & mask_byte) == expected_byte))
    return int(count)


@compile_loop
def find_kind_endpoints(flags: Array, kind: int) -> tuple[int, int]:
    """Return the first and the last index at which `flags` has `kind`, which must occur."""
    first = np.int16(TILE_SIZE)
    last = np.int16(0)
    mask_byte = np.uint8(KIND_MASK | UNDECIDED)
    kind_byte = np.uint8(kind)
    for i in range(len(flags)):
        matches = np.uint8(flags[i] & mask_byte) == kind_byte
        first = min(first, select(matches, np.int16(i), np.int16(TILE_SIZE)))
        last = max(last, select(matches, np.int16(i), np.int16(0)))
    return int(first), int(last)


@compile_loop
def find_worst_index(errors: Array, flags: Array, kind: int) -> int:
    """Return the index of the largest magnitude among the `errors` whose `flags` have `kind`."""
    max_key = 0
    for i in range(len(flags)):
        # The index replaces the low bits of the error, so that one integer maximum finds both.
        key = (to_bits(abs(errors[i])) | (TILE_SIZE - 1)) - i
        max_key = max(max_key, select(flags[i] & (KIND_MASK | UNDECIDED) == kind, key, 0))
    return TILE_SIZE - 1 - max_key % TILE_SIZE


@compile_loop
def record_tile_sample(counters: ErrorCounters, cell: int, count: int, tile: Tile, index: int) -> None:
    """Add `count` outputs to `cell`, with the output at `index` of `tile` as a candidate sample."""
    code = tile.first_code + index
    output_code = np.uint64(np.uint32(tile.outputs[index]))
    sample = decode_float32(code), tile.errors[index], np.uint64(code), np.uint64(0), output_code
    record_sample(counters, cell, count, sample)


@compile_loop
def record_tile_kind(counters: ErrorCounters, kind: int, count: int, tile: Tile, max_abs_error: float) -> None:
    """Add the `count` outputs of `tile` that have `kind` to their cell, with their samples.

    `max_abs_error` bounds the tile's errors. It is 0 if only those at the endpoints, the extremes, were computed.
    """
    first_code, outputs, flags, errors = tile
    cell = get_cell_index(get_region_index(decode_float32(first_code)), kind)
    first, last = (0, count - 1) if count == len(outputs) else find_kind_endpoints(flags, kind)
    record_tile_sample(counters, cell, count, tile, first)
    record_tile_sample(counters, cell, 0, tile, last)
    if max_abs_error > abs(counters.samples[3 * cell + WORST].error):
        record_tile_sample(counters, cell, 0, tile, find_worst_index(errors, flags, kind))
    if kind & FAILS:
        record_failure_errors(counters, cell, min(errors[first], errors[last]), max(errors[first], errors[last]))
        if max_abs_error > 0:
            record_errors_of_kind(counters, cell, errors, flags, kind)


@compile_loop
def record_error_histogram(
    counters: ErrorCounters, errors: Array, min_error: float, max_error: float, above_half_count: Any
) -> None:
    """Count the `errors`, all in [`min_error`, `max_error`], that exceed each of ERROR_THRESHOLDS.

    `above_half_count` is the count for the first threshold, or −1 if it is not known.
    """
    count = above_half_count
    if count < 0:
        count = count_errors_above(errors, min_error, max_error, ERROR_THRESHOLDS[0])
    min_count = count_errors_above(errors, min_error, max_error, ERROR_THRESHOLDS[-1])
    for k in range(len(ERROR_THRESHOLDS)):
        if k and count > min_count:
            count = count_errors_above(errors, min_error, max_error, ERROR_THRESHOLDS[k])
        counters.totals[0].beyond[k] += count

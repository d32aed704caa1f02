"""Checks consecutive float32 inputs a tile at a time, which is what makes a full sweep fast.

A tile is classified by the cheapest method that proves what `classify_output` would return for each of its inputs:

1. the minimum and the maximum output have the same flags at both endpoints, so every output has them; or all outputs
   are correctly rounded multiples of x;
2. every error is below the minimum tolerance in the tile;
3. most errors are far above the maximum tolerance, and `classify_output` runs on the others;
4. otherwise it runs on each input.
"""

from typing import NamedTuple

import numpy as np

from sigref.loops.counters import get_region_index, record_flags, record_region_errors
from sigref.loops.floats import INFINITY, compile_loop, decode_float32, from_bits, select
from sigref.loops.linear_tiles import compute_negligible_residual, matches_exact_part, measure_linear_errors
from sigref.loops.records import (
    CONSTANT,
    COUNTED_KINDS,
    ERROR_THRESHOLDS,
    FAILS,
    FLUSHED,
    INFINITELY_OUT_OF_RANGE,
    KIND_MASK,
    LONG_TILE_SIZE,
    MISROUNDED,
    OUT_OF_RANGE,
    PASS,
    RANGE_VIOLATION,
    TIER_COUNT,
    TILE_SIZE,
    UNDECIDED,
    WRONG_INFINITY,
    WRONG_NAN,
    WRONG_VALUE,
    Array,
    ErrorCounters,
    ErrorSpec,
    FormatConstants,
    Scratch,
    Table,
)
from sigref.loops.table_lookup import find_piece_index
from sigref.loops.tile_counters import (
    SCAN_BLOCK_SIZE,
    Tile,
    count_flags,
    find_error_range,
    record_error_histogram,
    record_tile_kind,
)
from sigref.loops.tile_summary import (
    MIN_TILE_SIZE,
    MIXED,
    TileSummary,
    classify_corners,
    get_acceptance_hull,
    is_checked_finite_tile,
    summarize_tile,
    tolerates_error,
)
from sigref.loops.tiles import (
    TileOracle,
    classify_single_output,
    classify_tile_outputs,
    compute_single_value,
    count_misrounded,
    is_constant_or_sequential,
    measure_errors,
)
from sigref.loops.tolerance import may_accept_output

PENDING = UNDECIDED | FAILS  # temporary flags of an output that may pass
MAGNITUDE_MASK = 0x7FFFFFFF
INFINITY_CODE = 0x7F800000
# `measure_errors` rounds a value below 2^24 ULP fewer than 16 times, by at most 2^−29 ULP each time.
MEASUREMENT_ERROR_BOUND_ULP = 2.0**-25


class CheckState(NamedTuple):
    """What all tiles of a code range share."""

    specs: Array  # the deciding error spec, and then that of each accuracy tier
    counters: ErrorCounters
    scratch: Scratch


@compile_loop
def classify_gross_errors(spec: ErrorSpec, oracle: TileOracle, tile: Tile, hull: tuple[float, float]) -> int:
    """Fill the flags and the errors of a `tile` whose outputs mostly lie outside the acceptance `hull`.

    Return flags that include UNDECIDED if any output is, or MIXED if more than an eighth of the outputs may pass.
    """
    first_code, outputs, flags, errors = tile
    ys = outputs.view(np.float32)
    hull_min = np.float32(hull[0])
    hull_max = np.float32(hull[1])
    min_normal = np.float32(spec.smallest_normal)
    range_min = np.float32(spec.min_output)
    range_max = np.float32(spec.max_output)
    failure_flags = np.uint8(FAILS | MISROUNDED)
    checks_range = spec.range > 0
    for i in range(len(ys)):
        y = ys[i]
        value_kind = select(abs(y) == INFINITY, np.uint8(WRONG_INFINITY), np.uint8(WRONG_VALUE))
        range_kind = select(abs(y) == INFINITY, np.uint8(INFINITELY_OUT_OF_RANGE), np.uint8(OUT_OF_RANGE))
        range_flags = np.uint8(select(checks_range, range_kind, value_kind) | RANGE_VIOLATION)
        number_flags = select((y < range_min) | (y > range_max), range_flags, value_kind)
        flag = np.uint8(select(y != y, np.uint8(WRONG_NAN), number_flags) | failure_flags)
        flags[i] = select(may_accept_output(y, hull_min, hull_max, min_normal), np.uint8(PENDING), flag)
    pending_count = count_flags(flags, PENDING, PENDING)
    if pending_count > len(ys) // 8:
        return MIXED

    measure_errors(oracle.piece, compute_single_value(oracle, decode_float32(first_code)).ulp, tile)
    for i in range(len(ys)):
        errors[i] = select(abs(errors[i]) < INFINITY, errors[i], 0.0)
    flag_union = FAILS
    for start in range(0, len(ys) if pending_count else 0, SCAN_BLOCK_SIZE):
        if count_flags(flags[start : start + SCAN_BLOCK_SIZE], PENDING, PENDING):
            for i in range(start, min(start + SCAN_BLOCK_SIZE, len(ys))):
                if flags[i] == PENDING:
                    x = decode_float32(first_code + i)
                    exact = compute_single_value(oracle, x)
                    flags[i], errors[i] = classify_single_output(spec, x, np.float64(ys[i]), exact)
                    flag_union |= flags[i]
    return flag_union


@compile_loop
def classify_tile_by_bounds(state: CheckState, oracle: TileOracle, summary: TileSummary, tile: Tile) -> int:
    """Classify and count `tile` by method 1 or 2, and return its kind. Return MIXED, and count nothing, on failure.

    The method must also prove that the tile passes the candidate tier.
    """
    x0, x1, exact0, exact1, is_smooth, min_output, max_output, is_uniform, is_sequential = summary
    if not (is_smooth and is_uniform):
        return MIXED
    specs, counters, _ = state
    first_code, outputs, flags, errors = tile
    piece = oracle.piece
    ulp = exact0.ulp
    size = len(outputs)
    spec = specs[0]
    failed_tier_count = counters.totals[0].failed_tier_count
    candidate_spec = specs[min(failed_tier_count + 1, TIER_COUNT)]

    # Method 1: find the flags that all outputs share.
    shared_flags, first_error, last_error = classify_corners(spec, summary)
    is_exact_part = (
        is_sequential and matches_exact_part(piece, x0, x1, ulp, outputs) and is_checked_finite_tile(spec, summary)
    )
    if is_exact_part:
        shared_flags, first_error = classify_single_output(spec, x0, decode_float32(outputs[0]), exact0)
        last_error = classify_single_output(spec, x1, decode_float32(outputs[-1]), exact1)[1]
        is_exact_part = shared_flags == PASS
        shared_flags = select(is_exact_part, PASS, MIXED)
    candidate_passes = is_exact_part or failed_tier_count == TIER_COUNT
    if shared_flags != MIXED and not candidate_passes:
        is_correctly_rounded = (
            shared_flags & (KIND_MASK | MISROUNDED) == PASS and min_output == max_output == exact0.rounded
        )
        candidate_passes = is_correctly_rounded or classify_corners(candidate_spec, summary)[0] & FAILS == 0

    # The errors at the endpoints suffice if they are the extremes, and no threshold lies between them.
    min_error = min(first_error, last_error)
    max_error = max(first_error, last_error)
    endpoints_suffice = shared_flags != MIXED and (
        is_exact_part or min_output == max_output or (first_error == 0 and last_error == 0)
    )
    for threshold in ERROR_THRESHOLDS:
        endpoints_suffice = endpoints_suffice and (abs(first_error) > threshold) == (abs(last_error) > threshold)
    if endpoints_suffice and candidate_passes:
        errors[0] = first_error
        errors[size - 1] = last_error
        for k in range(len(ERROR_THRESHOLDS)):
            counters.totals[0].beyond[k] += size * (abs(first_error) > ERROR_THRESHOLDS[k])
        record_region_errors(counters, get_region_index(x0), min_error, max_error, ulp)
    elif size > TILE_SIZE:
        return MIXED
    else:
        # Method 2: measure every error, unless the spread of the outputs shows that it cannot succeed.
        unavoidable_error = (max_output - min_output - abs(exact1.high - exact0.high)) / (2 * ulp)
        may_pass = unavoidable_error < 0.5 or tolerates_error(spec, summary, unavoidable_error)
        if not (may_pass if shared_flags == MIXED else first_error != 0 and last_error != 0):
            return MIXED
        error_bound = 2 * max(exact0.abs_error_bound, exact1.abs_error_bound) / ulp + MEASUREMENT_ERROR_BOUND_ULP
        misrounded_count = -1  # not known
        residual = compute_negligible_residual(piece, first_code, x1, ulp)
        if residual == residual:
            min_error, max_error, misrounded_count = measure_linear_errors(piece, ulp, residual, tile)
        else:
            min_error, max_error = measure_errors(piece, ulp, tile)
        worst_error = max(-min_error, max_error) + error_bound
        candidate_passes = candidate_passes or tolerates_error(candidate_spec, summary, worst_error)
        if shared_flags == MIXED:
            # If only ties are undecided, a count of 0 misrounded outputs proves a pass under every profile.
            is_tolerated = candidate_passes and tolerates_error(spec, summary, worst_error)
            if not (is_tolerated or (worst_error <= 0.5 + 2 * error_bound and tolerates_error(spec, summary, 0.0))):
                return MIXED
            if misrounded_count < 0:
                misrounded_count = count_misrounded(spec, oracle, tile, error_bound) if worst_error > 0.5 else 0
                if min(abs(min_error + 0.5), abs(max_error - 0.5)) <= error_bound:  # that error was recomputed
                    min_error, max_error = find_error_range(errors)
            if misrounded_count < 0 or (misrounded_count and not is_tolerated):
                return MIXED
            shared_flags = PASS
            record_flags(counters, MISROUNDED, misrounded_count)
        elif not candidate_passes:
            return MIXED
        # A misrounded output is over half an ULP off, or else on an exact tie, which needs a piece with no residual.
        above_half_count = select(piece.rel_error_bound > 0, misrounded_count, -1)
        record_region_errors(counters, get_region_index(x0), min_error, max_error, ulp)
        record_error_histogram(counters, errors, min_error, max_error, above_half_count)

    kind = shared_flags & KIND_MASK
    flags[:] = kind
    record_flags(counters, shared_flags, size)
    max_abs_error = 0.0 if endpoints_suffice and candidate_passes else max(-min_error, max_error)
    record_tile_kind(counters, kind, size, tile, max_abs_error)
    return int(kind)


@compile_loop
def update_failed_tiers(state: CheckState, oracle: TileOracle, summary: TileSummary, tile: Tile) -> int:
    """Advance `failed_tier_count` past the tiers that the classified `tile` fails.

    Mark an output as UNDECIDED if it is so under the new candidate tier. Return UNDECIDED if any is, otherwise 0.
    """
    specs, counters, scratch = state
    first_code, outputs, flags, errors = tile
    totals = counters.totals[0]
    candidate_flags = scratch.flags[: len(outputs)]
    candidate_tile = Tile(first_code, outputs, candidate_flags, scratch.errors[TILE_SIZE:])
    min_value = min(summary.exact0.high, summary.exact1.high)
    max_value = max(summary.exact0.high, summary.exact1.high)
    max_distance = max(summary.max_output - min_value, max_value - summary.min_output)
    max_abs_error = max_distance / summary.exact0.ulp + 2.0**-16  # a table's error bound is below 2^−21 ULP
    while totals.failed_tier_count < TIER_COUNT:
        candidate_spec = specs[totals.failed_tier_count + 1]
        if totals.failed_tier_count == scratch.profile_tier:
            flag_union = select(count_flags(flags, FAILS, FAILS) > 0, FAILS, PASS)
        elif tolerates_error(candidate_spec, summary, max_abs_error):
            flag_union = PASS
        else:
            flag_union, _ = classify_tile_outputs(candidate_spec, oracle, candidate_tile)
        if flag_union & FAILS == 0:
            if flag_union & UNDECIDED:
                # No conditional store here: for AMD's Zen 5, LLVM 22 compiles one of bytes to zero their neighbours.
                for i in range(len(outputs)):
                    undecided_bit = candidate_flags[i] & UNDECIDED
                    flags[i] = (flags[i] & (np.uint8(undecided_bit == 0) * 255)) | undecided_bit
                    errors[i] *= flags[i] != UNDECIDED
                return UNDECIDED
            break
        totals.failed_tier_count += 1
    return 0


@compile_loop
def classify_tile_elementwise(
    state: CheckState, tables: tuple[Table, Table], oracle: TileOracle, summary: TileSummary, tile: Tile
) -> int:
    """Classify and count `tile` by method 3 or 4. Return flags that include UNDECIDED if any output is."""
    specs, counters, _ = state
    spec = specs[0]
    flag_union = MIXED
    max_absolute_error = 0.0
    ulp = summary.exact0.ulp
    if summary.is_smooth and is_checked_finite_tile(spec, summary):
        hull = get_acceptance_hull(tables, oracle.output_format, spec, summary)
        if hull[1] - hull[0] < INFINITY:
            flag_union = classify_gross_errors(spec, oracle, tile, hull)
    if flag_union == MIXED:
        flag_union, max_absolute_error = classify_tile_outputs(spec, oracle, tile)
        ulp = 0.0  # it may vary over the tile, and the absolute error is known already
    min_error, max_error = find_error_range(tile.errors)
    flag_union |= update_failed_tiers(state, oracle, summary, tile)

    for kind in COUNTED_KINDS:
        count = count_flags(tile.flags, KIND_MASK | UNDECIDED, kind)
        if count:
            record_tile_kind(counters, kind, count, tile, max(-min_error, max_error))
    for flag in (MISROUNDED, FLUSHED, RANGE_VIOLATION):
        record_flags(counters, flag, count_flags(tile.flags, flag, flag))
    if flag_union & UNDECIDED:
        min_error, max_error = find_error_range(tile.errors)
    record_region_errors(counters, get_region_index(summary.x0), min_error, max_error, ulp)
    record_error_histogram(counters, tile.errors, min_error, max_error, np.int64(-1))
    totals = counters.totals[0]
    totals.max_absolute_error = max(totals.max_absolute_error, max_absolute_error)
    return flag_union


@compile_loop
def check_code_range(
    table: Table,
    cancellation_table: Table,
    output_format: FormatConstants,
    specs: Array,
    counters: ErrorCounters,
    first_code: Array,
    outputs: Array,
    flags: Array,
    scratch: Scratch,
) -> int:
    """Fill `flags` for the `outputs` of the codes from `first_code[0]`, and add all decided ones to `counters`.

    Return flags that include UNDECIDED if any output is, and CONSTANT only if all outputs are equal.
    """
    state = CheckState(specs, counters, scratch)
    start = 0
    flag_union = 0
    next_long_start = 0  # a long tile is tried once for each input
    while start < len(outputs):
        code = first_code[0] + start
        x = decode_float32(code)
        index = find_piece_index(table, x)
        cancellation_index = find_piece_index(cancellation_table, x)
        size = min(len(outputs) - start, LONG_TILE_SIZE - code % LONG_TILE_SIZE)
        if code & MAGNITUDE_MASK == INFINITY_CODE:
            size = 1
        elif x == x:
            end_bits = min(
                table.starts[index + np.uint64(1)], cancellation_table.starts[cancellation_index + np.uint64(1)]
            )
            end_code = np.float32(from_bits(end_bits)).view(np.uint32)
            size = min(size, np.int64(end_code) - code)
        is_sequential = (
            start >= next_long_start
            and size > MIN_TILE_SIZE
            and is_constant_or_sequential(outputs[start : start + size])
        )
        next_long_start = max(next_long_start, start + size)
        if not is_sequential:
            size = min(size, TILE_SIZE - code % TILE_SIZE)

        oracle = TileOracle(output_format, table.pieces[index], cancellation_table.pieces[cancellation_index])
        summary = summarize_tile(oracle, code, outputs[start : start + size], is_sequential)
        if size > MIN_TILE_SIZE and summary.exact0.abs_error_bound == INFINITY > summary.exact1.abs_error_bound:
            size = MIN_TILE_SIZE  # the first input is a round number, whose value is likely to lie on a tie
            summary = summarize_tile(oracle, code, outputs[start : start + size], is_sequential)
        tile = Tile(code, outputs[start : start + size], flags[start : start + size], scratch.errors[:size])
        if classify_tile_by_bounds(state, oracle, summary, tile) == MIXED:
            if size > TILE_SIZE:
                continue  # retry with short tiles
            flag_union |= classify_tile_elementwise(state, (table, cancellation_table), oracle, summary, tile)
        flag_union |= select(is_sequential and size == len(outputs) and outputs[0] == outputs[-1], CONSTANT, 0)
        start += size
    return flag_union

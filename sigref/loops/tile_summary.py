"""What the endpoints of a tile, and its minimum and maximum output, prove about all its outputs."""

from typing import Any, NamedTuple

import numpy as np

from sigref.loops.acceptance import is_checked_input
from sigref.loops.floats import INFINITY, compile_loop, decode_float32
from sigref.loops.records import DECIDED, UNDECIDED, Array, ErrorSpec, FormatConstants, OracleValue, Table
from sigref.loops.table_lookup import find_piece_index
from sigref.loops.tiles import (
    TileOracle,
    allows_input_substitution,
    classify_single_output,
    compute_single_value,
    find_output_range,
    is_monotone_piece,
)
from sigref.loops.tolerance import compute_max_tile_tolerance, compute_min_tile_tolerance

MIXED = -1  # in place of flags: the outputs are not proved to share one status
MIN_TILE_SIZE = 16  # shorter tiles hold the special inputs, and gain nothing from bounds


class TileSummary(NamedTuple):
    """A tile's first and last input, the oracle values there, and the range of its outputs."""

    x0: float
    x1: float
    exact0: OracleValue
    exact1: OracleValue
    is_smooth: bool  # the exact value is monotone over the tile, and in one binade
    min_output: float
    max_output: float
    is_uniform: bool  # those two represent all outputs; see `find_output_range`
    is_sequential: bool  # the output codes are constant or consecutive


@compile_loop
def summarize_tile(oracle: TileOracle, first_code: int, outputs: Array, is_sequential: bool) -> TileSummary:
    """Return the summary of the tile with `outputs` for the inputs from `first_code`."""
    x0 = decode_float32(first_code)
    x1 = decode_float32(first_code + len(outputs) - 1)
    exact0 = compute_single_value(oracle, x0)
    exact1 = compute_single_value(oracle, x1)
    is_smooth = (
        len(outputs) >= MIN_TILE_SIZE
        and exact0.ulp == exact1.ulp
        and max(exact0.abs_error_bound, exact1.abs_error_bound) < INFINITY
        and (exact0.high != exact0.high or is_monotone_piece(oracle.piece, x0, x1, with_exact_part=True))
    )
    min_output, max_output, is_uniform = find_output_range(outputs, is_sequential)
    return TileSummary(x0, x1, exact0, exact1, is_smooth, min_output, max_output, is_uniform, is_sequential)


@compile_loop
def classify_corners(spec: ErrorSpec, summary: TileSummary) -> tuple[Any, float, float]:
    """Classify the minimum and the maximum output at both endpoints of a smooth tile.

    Return the flags that all its outputs must then share, or MIXED; the error of the minimum output at x0; and that of
    the maximum output at x1.
    """
    x0, x1, exact0, exact1, _, min_output, max_output, _, _ = summary
    if is_checked_input(spec, x0, exact0.status) != is_checked_input(spec, x1, exact1.status):
        return MIXED, 0.0, 0.0
    if (x0 < spec.or_absolute_from_input) != (x1 < spec.or_absolute_from_input):
        return MIXED, 0.0, 0.0
    overlaps_expected = min_output <= max(exact0.rounded, exact1.rounded) and max_output >= min(
        exact0.rounded, exact1.rounded
    )
    if overlaps_expected and not (min_output == max_output and exact0.rounded == exact1.rounded):
        return MIXED, 0.0, 0.0
    flags, first_error = classify_single_output(spec, x0, min_output, exact0)
    last_flags, last_error = classify_single_output(spec, x1, max_output, exact1)
    corners_agree = flags == last_flags and flags != UNDECIDED
    if corners_agree and min_output < max_output:
        corners_agree = (
            classify_single_output(spec, x0, max_output, exact0)[0]
            == flags
            == classify_single_output(spec, x1, min_output, exact1)[0]
        )
    return flags if corners_agree else MIXED, first_error, last_error


@compile_loop
def is_checked_finite_tile(spec: ErrorSpec, summary: TileSummary) -> bool:
    """Return True if `spec` checks every input of a smooth tile, and no exact value is NaN or overflows."""
    return bool(
        abs(summary.exact0.high) <= spec.max_finite
        and abs(summary.exact1.high) <= spec.max_finite
        and summary.exact0.status == DECIDED
        and is_checked_input(spec, summary.x0, summary.exact0.status)
        and is_checked_input(spec, summary.x1, summary.exact1.status)
    )


@compile_loop
def tolerates_error(spec: ErrorSpec, summary: TileSummary, max_abs_error: float) -> bool:
    """Return True if every output of the tile passes, given that no error exceeds `max_abs_error` ULP."""
    x0, x1, exact0, exact1, is_smooth, min_output, max_output, is_uniform, _ = summary
    min_tolerance = compute_min_tile_tolerance(spec, x0, x1, exact0, exact1)
    is_ordinary = is_smooth and is_uniform and 0 < min_output * max_output < INFINITY
    is_in_range = spec.min_output <= min_output and max_output <= spec.max_output
    return is_ordinary and is_in_range and is_checked_finite_tile(spec, summary) and max_abs_error < min_tolerance


@compile_loop
def get_acceptance_hull(
    tables: tuple[Table, Table], output_format: FormatConstants, spec: ErrorSpec, summary: TileSummary
) -> tuple[float, float]:
    """Return an interval outside which no output of a smooth tile passes, unless it is subnormal or zero.

    `tables` are the function's table and its cancellation table, for the values at substituted inputs.
    """
    table, cancellation_table = tables
    min_value = min(summary.exact0.high, summary.exact1.high)
    max_value = max(summary.exact0.high, summary.exact1.high)
    if allows_input_substitution(spec, summary.x0):
        for x in (np.copysign(0.0, summary.x0), np.copysign(spec.smallest_normal, summary.x0)):
            piece = table.pieces[find_piece_index(table, x)]
            cancellation_piece = cancellation_table.pieces[find_piece_index(cancellation_table, x)]
            exact = compute_single_value(TileOracle(output_format, piece, cancellation_piece), x)
            value = exact.high / exact.scale
            if value != value or exact.abs_error_bound == INFINITY:
                return -INFINITY, INFINITY
            min_value = min(min_value, value)
            max_value = max(max_value, value)
    max_abs_x = max(abs(summary.x0), abs(summary.x1))
    max_magnitude = max(abs(min_value), abs(max_value))
    max_tolerance = compute_max_tile_tolerance(spec, max_abs_x, max_magnitude, summary.exact0, summary.exact1)
    return min_value - max_tolerance, max_value + max_tolerance

"""Tiles over which the exact value is almost linear. Many of their values may lie on a rounding tie, or next to one."""

from typing import Any

import numpy as np

from sigref.loops.floats import compile_inline, compile_loop, decode_float32, invert_power_of_two, select, to_bits
from sigref.loops.intrinsics import fma
from sigref.loops.records import NARROW_COEFFICIENT_COUNT, Array
from sigref.loops.table_lookup import evaluate_polynomial, reduce_argument
from sigref.loops.tile_counters import EMPTY_BIT_RANGE, Tile, decode_bit_range, extend_bit_range
from sigref.loops.tiles import is_monotone_piece

TABLE_ERROR_BOUND_ULP = 2.0**-21
# A line whose numerator changes in multiples of GRID_STEP_ULP is exact in float64. It lies on a tie, or at least
# GRID_STEP_ULP / MAX_DIVISOR from one, so a residual below NEGLIGIBLE_RESIDUAL_ULP can only break a tie.
GRID_STEP_ULP = 2.0**-8
MAX_DIVISOR = 2.0**10
NEGLIGIBLE_RESIDUAL_ULP = 2.0**-20


@compile_loop
def bound_residual(piece: Any, x0: float, x1: float) -> float:
    """Return an upper bound on the magnitude of the residual of `piece` from `x0` to `x1`."""
    bound = 0.0
    max_abs_u = max(abs(reduce_argument(piece, x0)), abs(reduce_argument(piece, x1)))
    for k in range(NARROW_COEFFICIENT_COUNT - 1, -1, -1):
        bound = bound * max_abs_u + abs(piece.coefficients[k])
    return bound


@compile_loop
def matches_exact_part(piece: Any, x0: float, x1: float, ulp: float, outputs: Array) -> bool:
    """Return True if sequential `outputs` equal the exact part, 2^k x, and the extreme errors are at the endpoints.

    A residual below a quarter of an ULP cannot change the rounding. It must also be monotone, or too small to measure.
    """
    max_residual = bound_residual(piece, x0, x1)
    is_scaled_input = (
        piece.constant == 0 and piece.divisor == 1 and piece.times_x == 0 and to_bits(piece.multiple) << 12 == 0
    )
    endpoints_match = (
        decode_float32(outputs[0]) == piece.multiple * x0 and decode_float32(outputs[-1]) == piece.multiple * x1
    )
    is_negligible = max_residual < TABLE_ERROR_BOUND_ULP * ulp or (
        max_residual < ulp / 4 * (1 - 2.0**-10) and is_monotone_piece(piece, x0, x1, with_exact_part=False)
    )
    return bool(is_scaled_input and endpoints_match and outputs[0] != outputs[-1] and is_negligible)


@compile_inline
def is_on_grid(value: float, ulp: float) -> Any:
    """Return True if `value` is a multiple of GRID_STEP_ULP · `ulp`."""
    return value / (GRID_STEP_ULP * ulp) == np.rint(value / (GRID_STEP_ULP * ulp))


@compile_inline
def get_grid_constant(piece: Any, ulp: float) -> Any:
    """Return the constant of `piece` if it is on the grid. Otherwise return 0: at large |x| it joins the residual."""
    return select(is_on_grid(piece.constant, ulp), piece.constant, 0.0)


@compile_loop
def compute_negligible_residual(piece: Any, first_code: int, x1: float, ulp: float) -> float:
    """Return t minus a line on the grid, in ULP, if that is negligible and of one sign over the tile. Otherwise NaN."""
    x0 = decode_float32(first_code)
    increment = piece.multiple * (decode_float32(first_code + 1) - x0)
    offset = (piece.constant - get_grid_constant(piece, ulp)) / piece.divisor
    if not (piece.times_x == 0 and piece.divisor <= MAX_DIVISOR and is_on_grid(increment, ulp)):
        return np.nan
    max_residual = bound_residual(piece, x0, x1)
    if not (
        abs(offset) + max_residual < NEGLIGIBLE_RESIDUAL_ULP * ulp and (offset == 0 or abs(offset) > 2 * max_residual)
    ):
        return np.nan
    residual = evaluate_polynomial(piece.coefficients, NARROW_COEFFICIENT_COUNT, reduce_argument(piece, x0))[0]
    return float(offset + residual) / ulp


@compile_loop
def measure_linear_errors(piece: Any, ulp: float, residual: float, tile: Tile) -> tuple[float, float, int]:
    """Fill the errors of `tile`, given its negligible `residual` in ULP.

    Return their minimum, their maximum, and the exact number of misrounded outputs.
    """
    first_code, outputs, _, errors = tile
    multiple = piece.multiple
    constant = get_grid_constant(piece, ulp)
    divisor = piece.divisor
    inverse_ulp = invert_power_of_two(ulp)
    sign = np.sign(residual)
    bit_range = EMPTY_BIT_RANGE
    misrounded_count = 0
    for i in range(len(outputs)):
        line = fma(multiple, decode_float32(first_code + i), constant) / divisor
        y = decode_float32(outputs[i])
        misrounded_count += np.float32(fma(sign * NEGLIGIBLE_RESIDUAL_ULP, ulp, line)) != y
        difference = (y - line) * inverse_ulp
        # Move the last bit, so that an error just above 2 ULP counts as above 2.
        error = fma(abs(difference), -sign * 2.0**-52, difference - residual)
        errors[i] = error
        bit_range = extend_bit_range(bit_range, error)
    min_error, max_error = decode_bit_range(bit_range)
    return min_error, max_error, misrounded_count

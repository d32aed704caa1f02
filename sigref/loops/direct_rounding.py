"""Rounds exact values, or measures errors, without building `OracleValue`s.

Each loop writes NaN where it cannot decide, and returns the number of those. Inputs come in any order, so each stage
runs separately over a short block, which lets the last stage be vectorised.
"""

from typing import Any

import numpy as np

from sigref.loops.floats import (
    INFINITY,
    compile_inline,
    compile_loop,
    from_bits,
    invert_power_of_two,
    maximum,
    select,
    to_bits,
    two_sum,
)
from sigref.loops.intrinsics import evaluate_degree7_polynomial, fma
from sigref.loops.records import ROUNDING_BLOCK_SIZE, Array, Table
from sigref.loops.table_lookup import (
    FLOAT64_EPS,
    approximate_exact_part,
    evaluate_wide_piece,
    find_piece_index,
    reduce_argument,
)


@compile_inline
def look_up_block(table: Table, xs: Array, scratch: Array) -> tuple[Array, Array, Array]:
    """Return the exact parts, the residuals and the residuals' relative error bounds at `xs`, as views of `scratch`."""
    exact_parts = scratch[:ROUNDING_BLOCK_SIZE]
    residuals = scratch[ROUNDING_BLOCK_SIZE : 2 * ROUNDING_BLOCK_SIZE]
    error_bounds = scratch[2 * ROUNDING_BLOCK_SIZE :]
    indices = error_bounds.view(np.uint64)  # each is read before its error bound overwrites it
    for i in range(len(xs)):
        indices[i] = find_piece_index(table, np.float64(xs[i]))
    for i in range(len(xs)):
        x = np.float64(xs[i])
        piece = table.pieces[indices[i]]
        exact_part = approximate_exact_part(piece, x)
        residual = evaluate_degree7_polynomial(piece.coefficients, reduce_argument(piece, x))
        exact_parts[i] = exact_part
        residuals[i] = residual
        error_bounds[i] = select(to_bits(piece.scale) == to_bits(1.0), piece.rel_error_bound, INFINITY)
    return exact_parts, residuals, error_bounds


@compile_inline
def enclose_sum(exact_part: float, residual: float, rel_error_bound: float) -> tuple[Any, Any]:
    """Return bounds on `exact_part` + `residual`. The residual is below an eighth of a nonzero exact part."""
    error_bound = fma(abs(residual), rel_error_bound, abs(exact_part + residual) * (4 * FLOAT64_EPS))
    return exact_part + residual - error_bound, exact_part + residual + error_bound


@compile_loop
def round_float32(table: Table, xs: Array, outputs: Array, scratch: Array) -> int:
    """Fill `outputs` with the float32 values at `xs`, where both bounds of the enclosure round to the same one."""
    undecided_count = 0
    for start in range(0, len(xs), ROUNDING_BLOCK_SIZE):
        exact_parts, residuals, error_bounds = look_up_block(table, xs[start : start + ROUNDING_BLOCK_SIZE], scratch)
        block = outputs[start:][:ROUNDING_BLOCK_SIZE]
        for i in range(len(block)):
            lower, upper = enclose_sum(exact_parts[i], residuals[i], error_bounds[i])
            is_decided = np.float32(lower) == np.float32(upper)
            block[i] = select(is_decided, exact_parts[i] + residuals[i], np.nan)
            undecided_count += not is_decided
    return undecided_count


@compile_loop
def compute_float32_errors(table: Table, xs: Array, ys: Array, errors: Array, scratch: Array) -> int:
    """Fill `errors` with the signed errors of `ys` in ULP, except near a binade boundary or near overflow."""
    undecided_count = 0
    for start in range(0, len(xs), ROUNDING_BLOCK_SIZE):
        exact_parts, residuals, error_bounds = look_up_block(table, xs[start : start + ROUNDING_BLOCK_SIZE], scratch)
        outputs = ys[start:][:ROUNDING_BLOCK_SIZE]
        block = errors[start:][:ROUNDING_BLOCK_SIZE]
        for i in range(len(block)):
            lower, upper = enclose_sum(exact_parts[i], residuals[i], error_bounds[i])
            exponent = to_bits(maximum(abs(lower), 2.0**-126)) >> 52  # biased
            error = ((outputs[i] - exact_parts[i]) - residuals[i]) * from_bits((2046 + 23 - exponent) << 52)
            is_decided = (exponent == to_bits(maximum(abs(upper), 2.0**-126)) >> 52) & (abs(upper) < 2.0**127)
            is_decided &= abs(error) < INFINITY
            block[i] = select(is_decided, error, np.nan)
            undecided_count += not is_decided
    return undecided_count


@compile_loop
def round_float64(table: Table, xs: Array, outputs: Array, scratch: Array) -> int:
    """Fill `outputs` with the float64 values at `xs`, where both bounds of the enclosure round to the same one."""
    undecided_count = 0
    indices = scratch.view(np.uint64)
    for start in range(0, len(xs), ROUNDING_BLOCK_SIZE):
        inputs = xs[start:][:ROUNDING_BLOCK_SIZE]
        block = outputs[start:][:ROUNDING_BLOCK_SIZE]
        for i in range(len(block)):
            indices[i] = find_piece_index(table, inputs[i])
        for i in range(len(block)):
            piece = table.pieces[indices[i]]
            value = evaluate_wide_piece(piece, inputs[i])
            total, carry = two_sum(value.exact_part, value.residual)
            total_lo = carry + (value.exact_part_lo + value.residual_lo)  # below 2^−50 |total|, with three roundings
            error_bound = fma(abs(total), FLOAT64_EPS**2 * 4, value.error_bound)
            output = (total + total_lo) * invert_power_of_two(piece.scale)
            bounds_agree = total + (total_lo - error_bound) == total + (total_lo + error_bound)
            is_decided = bounds_agree & (abs(output) >= 2.0**-1021)  # a subnormal would have been rounded twice
            block[i] = select(is_decided, output, np.nan)
            undecided_count += not is_decided
    return undecided_count

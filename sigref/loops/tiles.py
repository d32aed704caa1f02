"""Passes over one tile: consecutive float32 inputs within one piece of a table, and their outputs."""

from typing import Any, NamedTuple

import numpy as np

from sigref.loops.acceptance import classify_output
from sigref.loops.floats import (
    compile_inline,
    compile_loop,
    decode_float32,
    from_bits,
    invert_power_of_two,
    select,
    to_bits,
)
from sigref.loops.intrinsics import copy_to_stack, fma
from sigref.loops.records import (
    FAILS,
    MISROUNDED,
    NARROW_COEFFICIENT_COUNT,
    PASS,
    UNDECIDED,
    Array,
    ErrorSpec,
    FormatConstants,
    OracleValue,
)
from sigref.loops.table_lookup import (
    approximate_exact_part,
    compute_narrow_oracle_value,
    differentiate_exact_part,
    evaluate_polynomial,
    reduce_argument,
)
from sigref.loops.tile_counters import (
    EMPTY_BIT_RANGE,
    SCAN_BLOCK_SIZE,
    Tile,
    count_errors_above_half,
    decode_bit_range,
    extend_bit_range,
)

NEGLIGIBLE_CURVATURE = 2.0**-56  # relative to a piece's value


class TileOracle(NamedTuple):
    """What the oracle values of a tile are computed from."""

    output_format: FormatConstants
    piece: Any
    cancellation_piece: Any


@compile_inline
def allows_input_substitution(spec: ErrorSpec, x: float) -> Any:
    """Return True if `spec` lets the target treat `x`, a subnormal or a NaN, as another input."""
    substitutes_subnormals = spec.subnormal_inputs_as_zero + spec.subnormal_inputs_as_normal > 0
    return (substitutes_subnormals & (x != 0) & (abs(x) < spec.smallest_normal)) | (
        (spec.nan_takes_a_step > 0) & (x != x)
    )


@compile_inline
def classify_or_defer(spec: ErrorSpec, x: float, y: float, exact: OracleValue) -> tuple[Any, float]:
    """Return `classify_output`, but UNDECIDED for a failure at an input that `spec` allows to be substituted."""
    flags, error = classify_output(spec, x, y, exact)
    is_deferred = allows_input_substitution(spec, x) & (flags & FAILS != 0)
    return select(is_deferred, UNDECIDED, flags), select(is_deferred, 0.0, error)


@compile_loop
def classify_single_output(spec: ErrorSpec, x: float, y: float, exact: OracleValue) -> tuple[Any, float]:
    """Return `classify_or_defer` without forcing it inline, for scalar code."""
    return classify_or_defer(spec, x, y, exact)


@compile_loop
def compute_single_value(oracle: TileOracle, x: float) -> OracleValue:
    """Return the oracle value at `x` without forcing the evaluation inline, for scalar code."""
    return compute_narrow_oracle_value(oracle.output_format, oracle.piece, oracle.cancellation_piece, x)


@compile_loop
def is_monotone_piece(piece: Any, x0: float, x1: float, with_exact_part: bool) -> bool:
    """Return True if the second derivative of `piece` cannot change the sign of its derivative from `x0` to `x1`.

    Curvature below NEGLIGIBLE_CURVATURE is ignored, since the piece's error bound has that much margin for rounding.
    """
    u0 = reduce_argument(piece, x0)
    u1 = reduce_argument(piece, x1)
    max_abs_u = max(abs(u0), abs(u1))
    max_second_derivative = 0.0
    for k in range(NARROW_COEFFICIENT_COUNT - 1, 1, -1):
        max_second_derivative = max_second_derivative * max_abs_u + k * (k - 1) * abs(piece.coefficients[k])
    linear_change = evaluate_polynomial(piece.coefficients, NARROW_COEFFICIENT_COUNT, u0)[1] * (u1 - u0)
    quadratic_change = max_second_derivative * (u1 - u0) ** 2
    if with_exact_part:
        linear_change += differentiate_exact_part(piece, x0) * (x1 - x0)
        quadratic_change += abs((differentiate_exact_part(piece, x1) - differentiate_exact_part(piece, x0)) * (x1 - x0))
    return bool(max(abs(linear_change), abs(piece.coefficients[0]) * NEGLIGIBLE_CURVATURE) >= quadratic_change)


@compile_loop
def classify_tile_outputs(spec: ErrorSpec, oracle: TileOracle, tile: Tile) -> tuple[int, float]:
    """Fill the flags and the errors of `tile`. Return the union of the flags, and the maximum absolute error."""
    first_code, outputs, flags, errors = tile
    spec = copy_to_stack(spec)
    piece = copy_to_stack(oracle.piece)
    cancellation_piece = copy_to_stack(oracle.cancellation_piece)
    flag_union = 0
    max_error_bits = 0
    for i in range(len(outputs)):
        x = decode_float32(first_code + i)
        exact = compute_narrow_oracle_value(oracle.output_format, piece, cancellation_piece, x)
        flag, error = classify_or_defer(spec, x, decode_float32(outputs[i]), exact)
        flags[i] = flag
        errors[i] = error
        flag_union |= flag
        max_error_bits = max(max_error_bits, to_bits(abs(error) * exact.ulp))
    return flag_union, from_bits(max_error_bits) / piece.scale


@compile_loop
def is_constant_or_sequential(outputs: Array) -> bool:
    """Return True if the codes in `outputs` are all equal, or each is one more than the previous one."""
    first = np.uint32(outputs[0])
    increment = np.uint32(outputs[-1] != outputs[0])
    if outputs[-1] != first + increment * (len(outputs) - 1):
        return False
    mask = np.uint32(0 - increment)
    mismatch_bits = np.uint32(0)
    for i in range(len(outputs)):
        expected = np.uint32(first + np.uint32(np.uint32(i) & mask))
        mismatch_bits = np.uint32(mismatch_bits | np.uint32(outputs[i] ^ expected))
    return bool(mismatch_bits == 0)


@compile_loop
def find_output_range(outputs: Array, is_sequential: bool) -> tuple[float, float, bool]:
    """Return the minimum and the maximum of `outputs`, and whether those two represent all of them.

    They do if all codes are equal, or if all have one sign, none is zero, and either none or all are NaN.
    """
    min_code = np.uint32(min(outputs[0], outputs[-1]))
    max_code = np.uint32(max(outputs[0], outputs[-1]))
    for i in range(0 if is_sequential else len(outputs)):
        code = np.uint32(outputs[i])
        min_code = min(min_code, code)
        max_code = max(max_code, code)
    a = decode_float32(min_code)
    b = decode_float32(max_code)
    if min_code == max_code or ((min_code ^ max_code) >> 31 == 0 and ((a != 0 and b == b) or a != a)):
        return min(a, b), max(a, b), True
    return a, b, False


@compile_loop
def measure_errors(piece: Any, ulp: float, tile: Tile) -> tuple[float, float]:
    """Fill the errors of `tile`, and return their minimum and maximum, which are valid if all outputs are finite."""
    first_code, outputs, _, errors = tile
    x0 = decode_float32(first_code)
    inverse_ulp = invert_power_of_two(ulp)
    dx = decode_float32(first_code + 1) - x0
    u0 = reduce_argument(piece, x0)
    du = reduce_argument(piece, x0 + dx) - u0
    coefficients = copy_to_stack(piece).coefficients
    # The exact part in ULP, as a polynomial in the index.
    constant = approximate_exact_part(piece, x0) * inverse_ulp
    linear = differentiate_exact_part(piece, x0) * dx * inverse_ulp
    quadratic = piece.times_x * piece.multiple * dx * dx / piece.divisor * inverse_ulp
    bit_range = EMPTY_BIT_RANGE
    for i in range(len(outputs)):  # the residuals first, since two short loops are faster than a long one
        errors[i] = evaluate_polynomial(coefficients, NARROW_COEFFICIENT_COUNT, fma(np.float64(np.int32(i)), du, u0))[0]
    for i in range(len(outputs)):
        index = np.float64(np.int32(i))
        difference = fma(decode_float32(outputs[i]), inverse_ulp, -fma(index, fma(index, quadratic, linear), constant))
        error = fma(errors[i], -inverse_ulp, difference)
        errors[i] = error
        bit_range = extend_bit_range(bit_range, error)
    return decode_bit_range(bit_range)


@compile_loop
def count_misrounded(spec: ErrorSpec, oracle: TileOracle, tile: Tile, error_bound: float) -> int:
    """Return the number of misrounded outputs in `tile`, whose errors are measured to within `error_bound`.

    Outputs near a tie are classified individually. Return −1 if there are many, or one is not a plain pass.
    """
    first_code, outputs, _, errors = tile
    count, near_tie_count = count_errors_above_half(errors, error_bound)
    if near_tie_count > len(outputs) // 16:
        return -1
    for start in range(0, len(outputs) if near_tie_count else 0, SCAN_BLOCK_SIZE):
        if not count_errors_above_half(errors[start : start + SCAN_BLOCK_SIZE], error_bound)[1]:
            continue
        for i in range(start, min(start + SCAN_BLOCK_SIZE, len(outputs))):
            if 0.5 - error_bound < abs(errors[i]) <= 0.5 + error_bound:
                x = decode_float32(first_code + i)
                exact = compute_single_value(oracle, x)
                flags, errors[i] = classify_single_output(spec, x, decode_float32(outputs[i]), exact)
                if flags & ~MISROUNDED != PASS:
                    return -1
                count += flags == MISROUNDED
    return int(count)


@compile_loop
def fill_buffers(first_code: Array, xs: Array, ys: Array, poison: int, offsets: Array) -> int:
    """Write the codes from `first_code[0]` to `xs`, and `poison` to `ys`, so that unwritten outputs show.

    Return nonzero unless `xs` still held the preceding block. `offsets` is a short `arange` of uint32, which keeps the
    loop in 32-bit lanes: the index would be vectorised in 64-bit ones.
    """
    size = np.uint32(len(xs))
    changed_bits = np.uint32(0)
    for i in range(len(ys)):
        ys[i] = poison
    for start in range(0, len(xs), len(offsets)):
        chunk = xs[start : start + len(offsets)]
        previous_start = np.uint32(first_code[0] - len(xs) + start)
        for i in range(len(chunk)):
            previous_code = np.uint32(previous_start + offsets[i])
            changed_bits = np.uint32(changed_bits | np.uint32(chunk[i] ^ previous_code))
            chunk[i] = np.uint32(previous_code + size)
    return int(changed_bits)

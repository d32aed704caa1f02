"""Evaluates an operation on arrays of inputs: by table lookup, and with mpmath wherever that is undecided."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache

import numpy as np

from sigref.errors import UsageError
from sigref.expressions import graph
from sigref.formats.literals import Exact
from sigref.formats.registry import FLOAT32, FLOAT64, Codes, FloatFormat, Floats, QuantizedFormat
from sigref.functions import declarations
from sigref.functions.catalog import Function
from sigref.functions.operation import Inputs, Operation
from sigref.jit import entry_points
from sigref.jit.native import CompiledLoop
from sigref.loops.records import DECIDED, ROUNDING_BLOCK_SIZE, UNKNOWN, Array, FormatConstants, OracleValues, Table
from sigref.oracle import mp_oracle, two_arguments
from sigref.oracle.tables.loader import get_table
from sigref.oracle.tables.pieces import APPROXIMATE_NARROW, APPROXIMATE_WIDE, NARROW, WIDE, TableConfig

CHUNK_SIZE = 32_800  # not a power of two, so that the columns of `OracleValues` do not evict each other from the cache
MAX_DIRECT_EVALUATIONS = 8  # mpmath evaluates this many inputs in less time than it takes to load a table
_TERM_CONFIGS = {NARROW: APPROXIMATE_NARROW, WIDE: APPROXIMATE_WIDE}  # for the tables of a function's terms
_LOOKUP_LOOPS = {NARROW: entry_points.LOOK_UP_NARROW_VALUES, WIDE: entry_points.LOOK_UP_WIDE_VALUES}


@cache
def get_format_constants(float_format: FloatFormat) -> FormatConstants:
    """Return the constants of `float_format` that the compiled loops need."""
    return FormatConstants(
        eps=float_format.eps,
        smallest_normal=float_format.smallest_normal,
        max_finite=float_format.max_finite,
        overflow_value=float_format.overflow_value,
        negative_zero=-0.0 if float_format.has_negative_zero else 0.0,
    )


def _select_table_config(operation: Operation) -> TableConfig:
    """Return `NARROW` if both formats of `operation` are floats of at most 32 bits, and otherwise `WIDE`."""
    formats = operation.input_format, operation.output_format
    return NARROW if all(number_format.as_float and number_format.bits <= 32 for number_format in formats) else WIDE


def _has_single_float64_input(operation: Operation) -> bool:
    """Return True if one float64 represents an input. Two arguments, or a wide quantized one, need a pair."""
    return operation.function.arity == 1 and operation.input_format.decodes_exactly


@contextmanager
def _attribute_errors(function: Function) -> Iterator[None]:
    """Prefix a `UsageError` from the block with the name of `function`."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"cannot check {function.name}: {error}") from None


@lru_cache(maxsize=4)
def get_tables(function: Function, config: TableConfig, with_terms: bool = True) -> tuple[Table, Table]:
    """Return the tables of the unary `function` and of the cancellation between its terms (0 unless `with_terms`)."""
    with _attribute_errors(function):
        cancellation = graph.make_cancellation(function.terms if with_terms else [])
        return get_table(function.expression, config), get_table(cancellation, _TERM_CONFIGS[config])


def load_tables(operation: Operation) -> list[Table]:
    """Return every table that `evaluate_values` reads for `operation`."""
    function = operation.function
    config = _select_table_config(operation)
    with_terms = not operation.output_format.as_quantized
    if _has_single_float64_input(operation):
        return list(get_tables(function, config, with_terms))
    term_curves = [curve for term in function.terms if with_terms for curve in function.get_unary_curves(term)]
    with _attribute_errors(function):
        value_tables = [get_table(curve, WIDE) for curve in function.get_unary_curves()]
        return value_tables + [get_table(curve, _TERM_CONFIGS[config]) for curve in term_curves]


def make_empty_tables(config: TableConfig) -> tuple[Table, Table]:
    """Return empty tables with the dtypes that `get_tables` returns for `config`, for precompilation."""
    starts = np.empty(0, np.uint64)
    bucket_index = np.empty(0, np.uint16)
    value_table = Table(np.empty(0, config.piece_dtype), starts, bucket_index)
    return value_table, Table(np.empty(0, _TERM_CONFIGS[config].piece_dtype), starts, bucket_index)


@lru_cache(maxsize=64)
def precompile_loops(operation: Operation) -> None:
    """Start to compile the loops that `evaluate_values` needs for `operation`, to overlap with fitting its tables."""
    floats = np.empty(0)
    oracle_values = OracleValues.allocate_empty(0)
    constants = get_format_constants(FLOAT64)
    if _has_single_float64_input(operation):
        config = _select_table_config(operation)
        _LOOKUP_LOOPS[config].precompile_for(*make_empty_tables(config), floats, oracle_values)
    else:
        table, term_table = make_empty_tables(WIDE)
        entry_points.LOOK_UP_PAIR_VALUES.precompile_for(table, table, constants, 0, floats, floats, oracle_values)
        if operation.function.terms:
            entry_points.LOOK_UP_APPROXIMATE_VALUES.precompile_for(term_table, floats, floats)
    entry_points.ROUND_VALUES.precompile_for(constants, oracle_values)


@lru_cache(maxsize=64)
def validate_declarations(function: Function) -> None:
    """Raise `UsageError` if the user-defined `function` contradicts its declared range or monotonicity.

    The inputs are the starts of its table's pieces. These are dense wherever it varies, so they find what samples miss.
    """
    if function.definitions and function.arity == 1 and (function.definition.range or function.definition.monotone):
        starts = get_tables(function, NARROW, False)[0].starts[:-1].view(np.float64)
        x = np.unique(starts[np.isfinite(starts)])
        oracle_values = evaluate_values(Operation(function, FLOAT32, FLOAT32), (FLOAT32.encode(x),), with_terms=False)
        is_decided = oracle_values["status"] == DECIDED
        y = oracle_values["rounded"][is_decided]
        with _attribute_errors(function):
            for message in declarations.find_contradictions(function, x[is_decided], y, FLOAT32):
                raise UsageError(message)


def evaluate_values(operation: Operation, inputs: Inputs, *, with_terms: bool = True) -> Array:
    """Return the `OracleValues` of `operation` at `inputs`, in which `rounded` and `ulp` are certain.

    `with_terms` adds the cancellation between the function's terms, which only a tolerance needs.
    """
    if quantized_format := operation.output_format.as_quantized:
        return _evaluate_quantized(operation, quantized_format, inputs)
    assert operation.output_format.as_float
    oracle_values, may_be_undecided = _look_up_values(operation, operation.output_format.as_float, inputs, with_terms)
    if may_be_undecided:
        refine_values(operation, inputs, oracle_values, np.flatnonzero(oracle_values["abs_error_bound"] == np.inf))
    return oracle_values


def _look_up_values(
    operation: Operation, output_format: FloatFormat, inputs: Inputs, with_terms: bool
) -> tuple[OracleValues, bool]:
    """Return the tables' values at `inputs`, rounded to `output_format`, and whether any may be undecided."""
    function = operation.function
    oracle_values = OracleValues.allocate_empty(len(inputs[0]))
    x, *other_arguments = (operation.input_format.decode(codes) for codes in inputs)
    config = _select_table_config(operation)
    constants = get_format_constants(output_format)
    precompile_loops(operation)
    if _has_single_float64_input(operation):
        _LOOKUP_LOOPS[config](*get_tables(function, config, with_terms), x, oracle_values)
        return oracle_values, bool(entry_points.ROUND_VALUES(constants, oracle_values))
    second = other_arguments[0] if other_arguments else operation.input_format.decode_residuals(inputs[0])
    with _attribute_errors(function):
        two_arguments.fill_pair_values(oracle_values, function, x, second, constants)
        if with_terms and function.terms:
            two_arguments.add_cancellation_terms(oracle_values, function, x, second, _TERM_CONFIGS[config], constants)
    return oracle_values, True


def _decode_rows(operation: Operation, inputs: Inputs) -> list[tuple[Exact, ...]]:
    """Return one tuple of exact arguments for each row of `inputs`."""
    input_format = operation.input_format
    if input_format.decodes_exactly:
        columns = [input_format.decode(codes).tolist() for codes in inputs]
    else:
        columns = [[input_format.decode_exact(code) for code in codes.tolist()] for codes in inputs]
    return list(zip(*columns, strict=True))


def refine_values(operation: Operation, inputs: Inputs, oracle_values: Array, indices: Array) -> None:
    """Overwrite `oracle_values` at `indices` with mpmath's values for those rows of `inputs`."""
    if len(indices):
        unique_inputs, inverse = np.unique([codes[indices] for codes in inputs], axis=1, return_inverse=True)
        refined = [
            mp_oracle.compute_oracle_value(operation.function, row, operation.output_format)
            for row in _decode_rows(operation, tuple(unique_inputs))
        ]
        oracle_values[indices] = OracleValues.from_rows(refined)[inverse.ravel()]


def evaluate_exact_inputs(operation: Operation, xs: list[Exact]) -> Array:
    """Return mpmath's `OracleValues` of the unary `operation` at `xs`, which need not be in its input format."""
    return OracleValues.from_rows(
        [mp_oracle.compute_oracle_value(operation.function, (x,), operation.output_format) for x in xs]
    )


def _evaluate_quantized(operation: Operation, output_format: QuantizedFormat, inputs: Inputs) -> Array:
    """Return `OracleValues` whose exact value is the correctly rounded integer, from which errors count in LSB."""
    real_values = _look_up_values(operation, FLOAT64, inputs, with_terms=False)[0]
    low, high = output_format.ordinal_limits
    zero_point = output_format.zero_point
    with np.errstate(all="ignore"):
        lsb_counts = np.clip(
            real_values["high"] / real_values["scale"] / output_format.scale, low - zero_point, high - zero_point
        )
        rounded = np.rint(lsb_counts)
        # Below 2^33 LSB, the omitted low part and two roundings total less than 2^−18 LSB.
        near_tie_indices = np.flatnonzero(
            (abs(lsb_counts - rounded) > 0.5 - 2.0**-18) | (real_values["abs_error_bound"] == np.inf)
        )
        ties = np.floor(lsb_counts[near_tie_indices]) + 0.5
        rounded[near_tie_indices], is_decided = _round_near_ties(output_format, ties, real_values[near_tie_indices])
    oracle_values = OracleValues.allocate_empty(len(lsb_counts))
    oracle_values.fill(0)
    oracle_values["status"][np.isnan(lsb_counts)] = UNKNOWN  # no integer represents NaN
    oracle_values["rounded"] = oracle_values["high"] = np.nan_to_num(rounded) + zero_point
    oracle_values["ulp"] = oracle_values["scale"] = 1
    refine_values(operation, inputs, oracle_values, near_tie_indices[~is_decided])
    return oracle_values


def _round_near_ties(output_format: QuantizedFormat, ties: Floats, real_values: Array) -> tuple[Floats, Array]:
    """Round `real_values`, which are close to `ties` (in LSB), and return the integers and a mask of the decided.

    This avoids mpmath, since half of all exact values may lie on a tie.
    """
    tie_high, tie_low = (part * real_values["scale"] for part in output_format.scale_exactly(ties))
    distance_high = real_values["high"] - tie_high  # exact, by Sterbenz's lemma
    distance_low = real_values["low"] - tie_low
    distance = distance_high + distance_low
    error_bound = real_values["abs_error_bound"]
    is_on_tie = (distance_high == 0) & (distance_low == 0) & (error_bound == 0)
    is_off_tie = abs(distance) > error_bound + abs(distance_low) * 2.0**-52
    return np.rint(ties + np.sign(distance) / 2), (is_on_tie | is_off_tie) & (real_values["status"] == DECIDED)


def round_with_mpmath(operation: Operation, inputs: Inputs) -> Codes:
    """Return the codes of the correctly rounded outputs for `inputs`, without using a table."""
    output_format = operation.output_format
    rows = _decode_rows(operation, inputs)
    exact_values = (mp_oracle.evaluate_exact(operation.function, row, output_format) for row in rows)
    return output_format.make_codes([output_format.round_to_code(exact_value) for exact_value in exact_values])


def get_rounded_codes(operation: Operation, oracle_values: Array) -> Codes:
    """Return the `rounded` column of `oracle_values` as codes of the output format of `operation`."""
    return operation.output_format.from_stored_values(oracle_values["rounded"])


def round_correctly(operation: Operation, inputs: Inputs) -> Codes:
    """Return the codes of the correctly rounded outputs for `inputs`. An output is NaN where its value is unknown."""
    input_count = len(inputs[0])
    if input_count <= MAX_DIRECT_EVALUATIONS:
        return round_with_mpmath(operation, inputs)
    output_format = operation.output_format
    outputs = np.empty(input_count, output_format.storage_dtype)
    remaining_indices = None
    if operation.function.arity == 1 and operation.input_format == output_format in (FLOAT32, FLOAT64):
        x = np.ascontiguousarray(inputs[0]).view(output_format.native_dtype)
        loop = entry_points.ROUND_FLOAT32 if output_format == FLOAT32 else entry_points.ROUND_FLOAT64
        remaining_indices = _run_fused_loop(loop, operation, x, outputs.view(output_format.native_dtype))
    for chunk, oracle_values in evaluate_in_chunks(operation, inputs, remaining_indices):
        outputs[chunk] = get_rounded_codes(operation, oracle_values)
    return outputs


def compute_ulp_errors(operation: Operation, inputs: Inputs, actual: Codes, *, use_mpmath: bool = False) -> Floats:
    """Return the signed errors in ULP of the outputs `actual` for `inputs`.

    Where the output or the rounded exact value is not finite, the error is 0 if they agree and inf if not.
    The tables give errors to within 2^−10 ULP, independent of the batch. `use_mpmath` uses mpmath, for full precision.
    """
    if use_mpmath:
        rows = [
            mp_oracle.compute_oracle_value(operation.function, row, operation.output_format, with_terms=False)
            for row in _decode_rows(operation, inputs)
        ]
        return _measure_errors(operation, actual, OracleValues.from_rows(rows))
    errors = np.empty(len(actual))
    remaining_indices = None
    if operation.function.arity == 1 and operation.input_format == operation.output_format == FLOAT32:
        x, y = (np.ascontiguousarray(codes).view(np.float32) for codes in (inputs[0], actual))
        remaining_indices = _run_fused_loop(entry_points.COMPUTE_FLOAT32_ERRORS, operation, x, y, errors)
    for chunk, oracle_values in evaluate_in_chunks(operation, inputs, remaining_indices):
        errors[chunk] = _measure_errors(operation, actual[chunk], oracle_values)
    return errors


def _run_fused_loop(loop: CompiledLoop, operation: Operation, x: Array, *arrays: Array) -> Array:
    """Fill the last of `arrays` with `loop`, which stores no `OracleValues`. Return the indices that it left as NaN."""
    with _attribute_errors(operation.function):
        table = get_table(operation.function.expression, NARROW if operation.input_format == FLOAT32 else WIDE)
    has_undecided = loop(table, x, *arrays, np.empty(3 * ROUNDING_BLOCK_SIZE))
    return np.flatnonzero(np.isnan(arrays[-1]) if has_undecided else ())


def evaluate_in_chunks(
    operation: Operation, inputs: Inputs, indices: Array | None = None
) -> Iterator[tuple[Array | slice, Array]]:
    """Yield chunks of `indices` (by default, slices of all `inputs`), each with its `OracleValues` without terms.

    Chunks bound the memory, since the oracle value of one input takes 88 bytes.
    """
    for start in range(0, len(inputs[0] if indices is None else indices), CHUNK_SIZE):
        chunk = slice(start, start + CHUNK_SIZE) if indices is None else indices[start : start + CHUNK_SIZE]
        yield chunk, evaluate_values(operation, tuple(codes[chunk] for codes in inputs), with_terms=False)


def _measure_errors(operation: Operation, actual: Codes, oracle_values: Array) -> Floats:
    """Return the errors of `actual` against `oracle_values`, as `compute_ulp_errors` defines them."""
    y = operation.output_format.to_stored_values(actual)
    expected = oracle_values["rounded"]
    with np.errstate(all="ignore"):
        errors = ((y * oracle_values["scale"] - oracle_values["high"]) - oracle_values["low"]) / oracle_values["ulp"]
    is_equal = (y == expected) | (np.isnan(y) & np.isnan(expected))
    return np.where(np.isfinite(y) & np.isfinite(expected), errors, np.where(is_equal, 0, np.inf))

"""Pairs logged outputs with vectors: by the inputs or indices beside them, or else by position."""

import re

import numpy as np

from sigref.commands.verify import row_offsets
from sigref.commands.verify.log_model import LogRequest, OutputLog
from sigref.formats.quantities import format_count
from sigref.formats.registry import Codes, Format
from sigref.functions.operation import Inputs
from sigref.loops.records import Array
from sigref.vectors.vector_set import make_input_keys


def describe_count_mismatch(request: LogRequest, codes: Codes, lines: Array | None = None) -> str:
    """Return a sentence that says where `codes`, which are too few or too many, diverge from the vectors."""
    offset_description = row_offsets.describe_offsets(request, codes, lines)
    return f"{offset_description.capitalize()}." if offset_description else "Record one for each, in their order."


def match_by_position(request: LogRequest, codes: Codes, lines: Array, index_text: str | None) -> OutputLog:
    """Pair `codes` with the vectors in order, or by the index column `index_text` if it is a permutation.

    `lines` has the line number of each code. Raise UsageError unless there is one code for each vector.
    """
    count = request.count
    indices = (
        np.array(index_text.split(), np.int64)
        if index_text and re.fullmatch(r"(?:\d{1,9}\n)++", index_text)
        else np.zeros(0, int)
    )
    if len(codes) == count:
        if len(indices) and indices.min() <= 1 and (np.sort(indices) == np.arange(count) + indices.min()).all():
            return OutputLog(tuple(column[indices - indices.min()] for column in request.inputs), codes, lines)
        return OutputLog(request.inputs, codes, lines)
    gaps = np.flatnonzero(np.diff(indices) != 1) + 1
    if 0 < len(gaps) <= len(indices) // 16:
        line = lines[gaps[0]]
        detail = f"Here the index goes from {indices[gaps[0] - 1]} to {indices[gaps[0]]}."
    else:
        line = lines[min(len(codes) - 1, count)]
        detail = describe_count_mismatch(request, codes, lines)
    raise request.make_error(
        line, f"{describe_count(len(codes), 'result')}, but {format_count(count, 'vector')}. {detail}"
    )


def match_by_inputs(request: LogRequest, codes: Codes, lines: Array, logged: list[tuple[Codes, bool]]) -> OutputLog:
    """Pair `codes` with the vectors by their logged inputs. Every row is checked, including repeats.

    `logged` has, for each argument, its codes and whether they were decimals. Raise UsageError if a vector has no row,
    or a row has no vector.
    """
    input_format = request.operation.input_format
    logged_inputs = tuple(column for column, _ in logged)
    is_decimal = any(is_column_decimal for _, is_column_decimal in logged)
    if len(codes) == request.count and all(map(np.array_equal, logged_inputs, request.inputs)):
        return OutputLog(request.inputs, codes, lines)
    mismatch = None
    if len(logged_inputs) == len(request.inputs):
        vector_keys, logged_keys = (
            make_input_keys(_canonicalize_nans(input_format, column)) for column in (request.inputs, logged_inputs)
        )
        distinct_keys, first_rows, key_counts = np.unique(vector_keys, return_index=True, return_counts=True)
        key_indices = distinct_keys.searchsorted(logged_keys) % len(distinct_keys)
        unknown = np.flatnonzero(distinct_keys[key_indices] != logged_keys)
        missing = np.sort(first_rows[np.bincount(key_indices, minlength=len(distinct_keys)) < key_counts])
        if not len(unknown) and not len(missing):
            return OutputLog(tuple(column[first_rows[key_indices]] for column in request.inputs), codes, lines)
        if len(unknown):
            hint = "Print inputs with all their digits." if is_decimal else "Check that the log is from these vectors."
            mismatch = (
                lines[unknown[0]],
                f"the input {_format_inputs(input_format, logged_inputs, unknown[0])} is not among the vectors. {hint}",
            )
        else:
            following_rows = np.flatnonzero(first_rows[key_indices] == missing[0] + 1)
            mismatch = (
                lines[following_rows[0] if len(following_rows) else -1],
                _describe_missing_vectors(request, missing, bool(len(following_rows))),
            )
    # Decimals that lost digits, or one argument of two, can only confirm the order.
    common_count = min(len(codes), request.count)
    is_matching = np.all(
        [
            _are_inputs_close(input_format, a[:common_count], b[:common_count], is_decimal)
            for a, b in zip(request.inputs, logged_inputs, strict=False)
        ],
        axis=0,
    )
    if is_matching.all() and len(codes) == request.count:
        return OutputLog(request.inputs, codes, lines)
    row = common_count - 1 if is_matching.all() else int(is_matching.argmin())
    if mismatch and not (is_decimal and row > lines.searchsorted(mismatch[0])):
        raise request.make_error(*mismatch)
    raise request.make_error(
        lines[row],
        f"{describe_count(len(codes), 'result')} and {format_count(request.count, 'vector')}. "
        f"This row is for {_format_inputs(input_format, logged_inputs, row)}, "
        f"and vector {row + 1:,} for {_format_inputs(input_format, request.inputs, row)}. "
        "Keep their order, or log every argument's bits.",
    )


def _describe_missing_vectors(request: LogRequest, missing: Array, is_next_on_line: bool) -> str:
    """Return the message for the vectors at the indices `missing`, which have no logged output."""
    inputs = _format_inputs(request.operation.input_format, request.inputs, missing[0])
    first_vector = f"vector {missing[0] + 1:,}, with the input {inputs}"
    if len(missing) == 1:
        message = f"{first_vector}, has no result."
    else:
        message = f"{len(missing):,} vectors have no result. The first is {first_vector}."
    return f"{message} The next vector is on this line." if is_next_on_line else message


def describe_count(count: int, noun: str) -> str:
    """Return the clause "there is 1 `noun`" or "there are `count` `noun`s"."""
    return f"there {'is' if count == 1 else 'are'} {format_count(count, noun)}"


def _canonicalize_nans(input_format: Format, inputs: Inputs) -> Inputs:
    """Replace each NaN in `inputs` with one code: a device may quiet a NaN, or print all NaNs alike."""
    return tuple(np.where(input_format.is_nan(column), input_format.encode([np.nan]), column) for column in inputs)


def _are_inputs_close(input_format: Format, expected: Codes, logged: Codes, is_decimal: bool) -> Array:
    """Return a mask of the `logged` inputs that equal `expected`, to about 6 digits if they were decimal floats."""
    rtol, atol = (1e-5, 1e-6) if is_decimal and input_format.as_float else (0.0, 0.0)
    return np.isclose(input_format.decode(expected), input_format.decode(logged), rtol=rtol, atol=atol, equal_nan=True)


def _format_inputs(input_format: Format, inputs: Inputs, row: int) -> str:
    """Return the values and bit patterns of `inputs` at `row`."""
    return ", ".join(
        f"{input_format.format_value(column[row])} ({input_format.format_hex(column[row])})" for column in inputs
    )

"""Reads logged outputs from a text log, a raw binary file or a .npy file, and rejects ambiguous ones.

A text log passes through these modules: `log_text` normalizes it, `line_formats` infers the format of its output lines,
`column_roles` identifies the output column, `log_parser` collects the columns, `column_parser` converts them to codes,
and `row_matcher` pairs the rows with the vectors.
"""

import io
from typing import BinaryIO

import numpy as np

from sigref.commands.verify import log_parser, log_text, row_matcher
from sigref.commands.verify.log_model import LogRequest, OutputLog
from sigref.errors import TargetCallError, UsageError
from sigref.formats.quantities import format_count
from sigref.formats.registry import Codes, Format
from sigref.formats.storage_words import from_storage_words
from sigref.targets.python.kernels import convert_outputs

HEAD_BYTES = 1 << 22  # the prefix of a log from which its line format is inferred
MIN_BINARY_NOISE_FRACTION = 0.2
NPY_HEADER_BYTES = 1 << 16


def read_output_log(request: LogRequest) -> OutputLog:
    """Return the outputs in the log of `request`, paired with their inputs. Raise UsageError if it cannot be read."""
    try:
        with request.path.open("rb") as file:
            return _read_file(file, request)
    except OSError as error:
        raise UsageError(f"cannot read {request.path}: {error.strerror}.") from None
    except TargetCallError as error:
        raise UsageError(
            f"{request.path} does not hold {request.output_format.name} results: {error.message}."
        ) from None


def _read_file(file: BinaryIO, request: LogRequest) -> OutputLog:
    """Detect the kind of `file` and parse it. No more is read than the vectors of `request` can account for."""
    head = file.read(HEAD_BYTES)
    expected_size = request.count * request.output_format.storage_dtype.itemsize
    if head.startswith(b"\x93NUMPY"):
        return _parse_npy(head + file.read(NPY_HEADER_BYTES + 16 * request.count), request)
    head += file.read(max(expected_size + 1 - len(head), 0))
    noise_fraction = 0.0 if request.radix or request.match else log_text.compute_noise_fraction(head)
    if request.is_binary or (noise_fraction and len(head) == expected_size):
        return _parse_binary(head + file.read(expected_size), request)
    try:
        return log_parser.parse_log(log_text.iterate_blocks(head, file, request), request)
    except UsageError:
        if noise_fraction < MIN_BINARY_NOISE_FRACTION:
            raise
    return _parse_binary(head + file.read(expected_size), request)  # raises, with the expected size


def _parse_binary(data: bytes, request: LogRequest) -> OutputLog:
    """Return the outputs in the raw binary `data`, which must have exactly one for each vector."""
    output_format = request.output_format
    expected_size = request.count * output_format.storage_dtype.itemsize
    if len(data) == expected_size:
        return OutputLog(request.inputs, _words_to_codes(np.frombuffer(data, output_format.storage_dtype), request))
    is_complete = len(data) < 2 * expected_size
    codes = np.frombuffer(
        data, output_format.storage_dtype, min(len(data), 2 * expected_size) // output_format.storage_dtype.itemsize
    )
    raise UsageError(
        f"{request.path} is not text, and has {'' if is_complete else 'at least '}{format_count(len(data), 'byte')}, "
        f"but {format_count(request.count, f'raw {output_format.name} result')} "
        f"{'takes' if request.count == 1 else 'take'} {expected_size:,}. "
        f"{row_matcher.describe_count_mismatch(request, codes)}"
    )


def _words_to_codes(words: Codes, request: LogRequest) -> Codes:
    """Return the codes in the storage `words`. Raise UsageError if one is wider than the output's float format."""
    if request.output_format.as_float and int(words.max()) >> request.output_format.bits:
        raise UsageError(
            f"{request.path} holds {int(words.max()):#x}, which is wider than {request.output_format.name}."
        )
    return from_storage_words(request.operation.output_format, words)


def _parse_npy(data: bytes, request: LogRequest) -> OutputLog:
    """Return the outputs in the .npy file `data`, which has values or bit patterns."""
    try:
        array = np.load(io.BytesIO(data), allow_pickle=False).ravel()
    except (ValueError, EOFError, MemoryError) as error:
        raise UsageError(
            f"{request.path} is not a whole .npy file of {format_count(request.count, 'number')}:  {error}"
        ) from None
    array = array.astype(array.dtype.newbyteorder("="))
    note = None
    if _has_bit_patterns(array, request.output_format):
        codes = (
            _words_to_codes(array.view(request.output_format.storage_dtype), request)
            if len(array)
            else request.output_format.make_codes([])
        )
    else:
        codes, note = convert_outputs(array, request.output_format)
    if len(codes) != request.count:
        raise UsageError(
            f"{request.path} has {format_count(len(codes), 'result')}, "
            f"but {row_matcher.describe_count(request.count, 'vector')}. "
            + row_matcher.describe_count_mismatch(request, codes)
        )
    return OutputLog(request.inputs, codes, notes=[note] if note else [])


def _has_bit_patterns(array: Codes, output_format: Format) -> bool:
    """Return True if `array` has bit patterns of the float `output_format`, which is how np.save stores bfloat16."""
    return (
        bool(output_format.as_float)
        and array.dtype.kind in "uiV"
        and array.itemsize == output_format.storage_dtype.itemsize
    )

"""Generates JSON and CSV vector files in chunks, so that their whole text is never in memory."""

import csv
import io
import json
from collections.abc import Iterator
from typing import Any

from sigref.formats.registry import Codes, Format
from sigref.vectors.schema import dump_header
from sigref.vectors.vector_set import Header, Vectors, format_stem

CHUNK_SIZE = 1 << 14


def format_hex_digits(number_format: Format, codes: Codes) -> list[str]:
    """Return each of `codes` in hexadecimal without a prefix, zero-padded to the width of `number_format`."""
    text = codes.astype(codes.dtype.newbyteorder(">")).tobytes().hex()
    width = 2 * codes.itemsize
    padding = width - (number_format.bits + 3) // 4
    return [text[start + padding : start + width] for start in range(0, len(text), width)]


def _iterate_records(vectors: Vectors) -> Iterator[tuple[Any, ...]]:
    """Yield (id, inputs, expected, low, high, also, flag index) for each of `vectors`, with codes in hexadecimal."""
    input_format = vectors.operation.input_format
    output_format = vectors.operation.output_format
    prefix = format_stem(vectors.operation)
    for start in range(0, len(vectors), CHUNK_SIZE):
        chunk = slice(start, start + CHUNK_SIZE)
        inputs = list(zip(*(format_hex_digits(input_format, column[chunk]) for column in vectors.inputs), strict=True))
        ids = [f"{prefix}.{'.'.join(arguments)}" for arguments in inputs]
        outputs = (
            format_hex_digits(output_format, column[chunk]) for column in (vectors.expected, vectors.low, vectors.high)
        )
        also = [
            list(map(output_format.format_hex, vectors.also.get(index, ()))) for index in range(start, start + len(ids))
        ]
        yield from zip(ids, inputs, *outputs, also, vectors.flags[chunk].tolist(), strict=True)


def generate_json(vectors: Vectors) -> Iterator[str]:
    """Yield the text of the JSON file of `vectors`, one vector to a line."""
    yield dump_header(Header.from_vectors(vectors))
    flags = list(map(json.dumps, vectors.flag_sets))
    separator = "\n"
    input_separator = '", "0x'
    for vector_id, inputs, expected, low, high, also, flag_index in _iterate_records(vectors):
        yield (
            f'{separator}{{"id": "{vector_id}", "input": ["0x{input_separator.join(inputs)}"], '
            f'"expected": "0x{expected}", "low": "0x{low}", "high": "0x{high}", '
            f'"also": {json.dumps(also) if also else "[]"}, "flags": {flags[flag_index]}}}'
        )
        separator = ",\n"
    yield "\n]}\n"


def _escape_csv_cell(text: str) -> str:
    """Return `text` as a CSV cell that a spreadsheet does not evaluate as a formula."""
    if text.lstrip().startswith(tuple("=+-@")):
        text = f"'{text}"
    cell = io.StringIO()
    csv.writer(cell).writerow([text])
    return cell.getvalue().removesuffix("\r\n")


def generate_csv(vectors: Vectors) -> Iterator[str]:
    """Yield the lines of the CSV file of `vectors`."""
    columns = ["input", "input2"][: vectors.operation.function.arity]
    yield ",".join(["id", *columns, "expected", "low", "high", "also", "signed_zero", "flags"]) + "\n"
    flags = [_escape_csv_cell(" ".join(flag_set)) for flag_set in vectors.flag_sets]
    for vector_id, inputs, expected, low, high, also, flag_index in _iterate_records(vectors):
        patterns = ",0x".join([*inputs, expected, low, high])
        yield f"{vector_id},0x{patterns},{' '.join(also)},{vectors.signed_zero:d},{flags[flag_index]}\n"

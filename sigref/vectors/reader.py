"""Reads the header and inputs of a JSON vector file, which are all that `verify` needs."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, repeat
from pathlib import Path
from typing import TextIO

import numpy as np

from sigref.errors import UnsupportedError, UsageError
from sigref.formats.bounds import Bounds
from sigref.functions.catalog import Catalog, Function
from sigref.functions.operation import Inputs, Operation
from sigref.loops.records import Array
from sigref.profiles.loader import load_builtin_profile
from sigref.profiles.model import Profile, ProfileRule
from sigref.profiles.schema import RuleText
from sigref.storage.files import MAX_BYTES, parse_json
from sigref.vectors.schema import Header
from sigref.vectors.vector_set import FORMAT

_ARRAY_START = re.compile(r'"vectors"\s*:\s*\[')
_ARRAY_END = re.compile(r"\}\s*(\]\s*[,}])")
_INPUT = re.compile(r'"input"\s*:\s*\[([^]]*+)\]')
CHUNK_LENGTH = 1 << 20  # in characters


def read_vectors(path: Path) -> tuple[Operation, Profile, Inputs]:
    """Return the operation, the profile and the inputs that the JSON vector file `path` stores."""
    if path.suffix in (".csv", ".hex"):
        raise UsageError(
            f"verify needs the JSON vectors, not {path}. Export them with the same options and --format json."
        )
    header, codes = _read_header_and_inputs(path)
    with _report_damaged_file(path):
        function = Catalog.from_stored_definitions(header.definitions).get_function(header.function)
        operation = Operation.from_names(function, header.dtype, header.quantization).with_bounds(
            header.bounds or Bounds()
        )
        input_format = operation.input_format
        arity = function.arity
        if not len(codes) or len(codes) != header.count * arity or int(codes.max()) >> input_format.bits:
            raise ValueError(f"it should have {header.count:,} vectors for {operation}.")
        inputs = tuple(codes[index::arity].astype(input_format.storage_dtype) for index in range(arity))
        return operation, _restore_profile(header, function).with_max_ulp(header.max_ulp), inputs


@contextmanager
def _report_damaged_file(path: Path) -> Iterator[None]:
    """Convert an error in interpreting the contents of `path` to a UsageError."""
    try:
        yield
    except (ValueError, OverflowError, UnsupportedError) as error:
        raise UsageError(f"{path} is damaged: {error}") from None


def _restore_profile(header: Header, function: Function) -> Profile:
    """Return the profile that `header` stores, regardless of the current definition of a profile with that name."""
    terms_by_name = header.call_terms | {function.name: header.terms}
    if function.gate:
        terms_by_name[function.gate.name] = header.gate_terms
    rules = tuple(
        ProfileRule(RuleText.model_validate(terms).model_dump(exclude_unset=True), [name])
        for name, terms in terms_by_name.items()
        if terms
    )
    return Profile(header.profile, "", rules, header.profile) if header.terms else load_builtin_profile(header.profile)


def _read_header_and_inputs(path: Path) -> tuple[Header, Array]:
    """Return the header of `path` and the codes of all its inputs, for any whitespace, key order and encoding."""
    try:
        with path.open("rb") as file, _report_damaged_file(path):
            encoding = json.detect_encoding(file.peek(4)[:4])
            with io.TextIOWrapper(file, encoding, errors="surrogateescape", newline="") as stream:
                header_text, codes = _extract_inputs(stream)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from None
    return parse_json(path, header_text.encode("utf-8", "surrogateescape"), Header, FORMAT), codes


def _extract_inputs(stream: TextIO) -> tuple[str, Array]:
    """Return the JSON text of `stream` without the items of `vectors`, and the codes of their inputs.

    The items are scanned a chunk at a time: a JSON parser would hold the whole text, and an object for each vector.
    """
    text = ""
    while not (start := _ARRAY_START.search(text)):
        if len(text) > MAX_BYTES or not (chunk := stream.read(CHUNK_LENGTH + len(text))):
            return text, _parse_inputs("")
        text += chunk
    header_text = text[: start.end()]
    text = text[start.end() :]
    arrays = []
    while not (end := _find_array_end(text)):
        if len(text) > MAX_BYTES or not (chunk := stream.read(max(CHUNK_LENGTH, len(text)))):
            return header_text + text, _parse_inputs("")  # the array is empty, or the file is truncated
        last_item_start = max(text.rfind("{"), 0)
        arrays.append(_parse_inputs(text[:last_item_start]))
        text = text[last_item_start:] + chunk
    arrays.append(_parse_inputs(text[: end.start()]))
    # In chunks, since read(n) allocates n bytes however few remain.
    trailing_chunks = islice(iter(lambda: stream.read(CHUNK_LENGTH), ""), MAX_BYTES // CHUNK_LENGTH)
    return header_text + text[end.start(1) :] + "".join(trailing_chunks), np.concatenate(arrays)


def _find_array_end(text: str) -> re.Match[str] | None:
    """Find the end of `vectors` in `text`, which starts inside that array. For speed, skip to the last input."""
    last_input = _INPUT.match(text, max(text.rfind('"input"'), 0))
    return _ARRAY_END.search(text, last_input.end() if last_input and '"0x' in last_input[1] else 0)


def _parse_inputs(text: str) -> Array:
    """Return the codes in each `input` list of `text`. Raise ValueError unless each is a hexadecimal string."""
    joined = " ".join(_INPUT.findall(text)).encode()
    words = joined.translate(None, b'",').split()
    if joined.count(b'"') != 2 * len(words):
        raise ValueError('each item of `input` must be a string such as "0x3c00".')
    return np.fromiter(map(int, words, repeat(16)), np.uint64, len(words))

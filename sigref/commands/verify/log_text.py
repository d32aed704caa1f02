"""Decodes the bytes of a log into normalized text, in blocks of whole lines."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

from sigref.commands.verify.log_model import LogRequest
from sigref.storage.files import MAX_BYTES

BLOCK_BYTES = 1 << 20
MAX_LINE_LENGTH = 1 << 20

_NOISE = r"[\x01-\x08\x0b\x0c\x0e-\x1f\x7f\ufeff\ufffd]"
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\([0-9a-z])", re.IGNORECASE)  # colours and cursor movements
_NOISY_START = re.compile(rf"^{_NOISE}\S*{_NOISE}", re.MULTILINE)  # as a serial port gives after a reset
_PRINTABLE_ASCII = bytes(range(32, 127)) + b"\t\n"
_SEPARATOR = re.compile(r"[ \t]*[,;][ \t]*|[ \t]+")


def _detect_encoding(head: bytes) -> str:
    return "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def compute_noise_fraction(head: bytes) -> float:
    """Return the fraction of the characters at the start of `head` that are control characters or invalid UTF-8."""
    text = head[:BLOCK_BYTES].decode("utf-8", "replace")
    return len(re.findall(f"\0|{_NOISE}", text.removeprefix("\ufeff"))) / max(len(text), 1)


def iterate_blocks(head: bytes, file: BinaryIO, request: LogRequest) -> Iterator[str]:
    """Yield the normalized text of `head` and then `file`, in blocks that end with a newline.

    The first block has all the complete lines of `head`. A list of outputs on one line becomes one output to a line.
    """
    decoder = io.IncrementalNewlineDecoder(
        codecs.getincrementaldecoder(_detect_encoding(head))("replace"), translate=True
    )
    pending = ""
    byte_count = 0
    line = 1
    is_list = False
    for data in chain([head], iter(lambda: file.read(BLOCK_BYTES), b""), [b""]):
        text = pending + decoder.decode(data, final=not data)
        if not data:
            text += "\n"
        is_list |= not byte_count and not request.match and _is_single_line_list(text, request.count)
        if is_list:
            text = re.sub("(?:#|//).*", "", text).translate(dict.fromkeys(b",; \t", "\n"))
        complete_lines, newline, pending = text.rpartition("\n")
        if newline:
            yield _normalize_text(complete_lines + newline)
        line += text.count("\n")
        byte_count += len(data)
        if len(pending) > MAX_LINE_LENGTH:
            raise request.make_error(line, f"this line is past the limit of {MAX_LINE_LENGTH >> 20} MB.")
        if byte_count > MAX_BYTES:
            raise request.make_error(line, f"the file is past the limit of {MAX_BYTES >> 20:,} MB.")


def _is_single_line_list(text: str, count: int) -> bool:
    """Return True if `text` has a single line apart from comments, which lists the outputs of `count` vectors."""
    match = re.fullmatch(r"\s*+(?:(?:#|//).*+\s*+)*+(.++)\s*+(?:(?:#|//).*+\s*+)*+", text)
    return bool(match and count > 1 and len(_SEPARATOR.split(match[1], 64)) >= min(count, 64))


def _normalize_text(text: str) -> str:
    """Return `text` in lower case, without terminal escape sequences and control characters."""
    if not text.isascii() or text.encode().translate(None, _PRINTABLE_ASCII):
        text = _NOISY_START.sub("", _ESCAPE.sub("", text.replace("\0", "")))
        # A space, so that noise inside a number does not leave another number.
        text = re.sub(f"{_NOISE}|\xa0", " ", text).replace("−", "-").replace("→", "->")
    return text.lower()

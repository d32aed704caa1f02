"""Parses a column of a log as bit patterns or as numbers. A column is one string, with one token to a line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat

import numpy as np

from sigref.commands.verify.log_model import LogRequest
from sigref.errors import UsageError
from sigref.formats import literals
from sigref.formats.registry import Codes, Format
from sigref.loops.records import Array

PREFIXED = r"(?:0x|\d*'s?h)[0-9a-f][0-9a-f_]*+"
BARE_HEX = r"[0-9a-f][0-9a-f_]*+"
DECIMAL = (
    r"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?|inf(?:inity)?|nan(?:\(\w*\))?"
    r"|0x(?:[0-9a-f]+\.?[0-9a-f]*|\.[0-9a-f]+)p[-+]?\d{1,4})"
)
UNKNOWN_BITS = r"(?:0x|\d*'s?[hb])?[0-9a-f_]*+[xzu][0-9a-fxzu_]*+"  # a simulator's x, z or u
NUMBER = re.compile(f"{PREFIXED}|{BARE_HEX}|{DECIMAL}")
CHUNK_LENGTH = 1 << 17  # characters that are split into tokens at a time
MIN_DISTINCT_DECIMALS = 64  # so many distinct hexadecimal tokens would not all lack the digits a to f


@dataclass
class Column:
    """The tokens of one column of a log, which are values of `number_format`."""

    request: LogRequest
    text: str
    lines: Array  # the line number of each token
    number_format: Format
    is_output: bool = True

    def parse_codes(self) -> tuple[Codes, bool]:
        """Return the codes of the tokens, and whether all were decimals. Raise UsageError if one is invalid."""
        if not self._find_mismatch(pattern=PREFIXED):
            return self._parse_bit_patterns(self.text, np.arange(len(self.lines)), 16), False
        radix = self._infer_radix()
        if mismatch := self._find_mismatch(pattern=f"{PREFIXED}|{DECIMAL if radix == 10 else BARE_HEX}"):
            raise self._make_token_error(*mismatch, radix)
        if "'" not in self.text and not (radix != 16 and "0x" in self.text):
            all_rows = np.arange(len(self.lines))
            if radix == 10:
                return self._parse_decimals(self.text, all_rows), True
            return self._parse_bit_patterns(self.text, all_rows, radix), False
        is_prefixed = np.fromiter((bool(match[1]) for match in re.finditer(f"({PREFIXED}\n)|.*\n", self.text)), bool)
        codes = np.empty(len(is_prefixed), self.number_format.storage_dtype)
        rows = np.flatnonzero(~is_prefixed)
        unprefixed_text = re.sub(f"(?m)^{PREFIXED}\n", "", self.text)
        codes[rows] = (
            self._parse_decimals(unprefixed_text, rows)
            if radix == 10
            else self._parse_bit_patterns(unprefixed_text, rows, radix)
        )
        prefixed_text = "".join(re.findall(f"(?m)^{PREFIXED}\n", self.text))
        codes[is_prefixed] = self._parse_bit_patterns(prefixed_text, np.flatnonzero(is_prefixed), 16)
        return codes, False

    def _find_mismatch(self, pattern: str) -> tuple[int, str] | None:
        """Return the row and text of the first token that does not match `pattern`, or None."""
        prefix = re.match(f"(?:(?:{pattern})\n)*+", self.text)
        start = prefix.end() if prefix else 0
        if start == len(self.text):
            return None
        return self.text.count("\n", 0, start), self.text[start : self.text.index("\n", start)]

    def _make_error(self, row: int, message: str) -> UsageError:
        """Return a UsageError with `message`, located at the log line of `row`."""
        return self.request.make_error(int(self.lines[row]), message)

    def _make_token_error(self, row: int, token: str, radix: int) -> UsageError:
        """Return the error for `token` at `row`, which is not a number in `radix`."""
        if not re.fullmatch(UNKNOWN_BITS, token):
            return self._make_error(
                row, f"{token[:40]!r} is not a {'decimal number' if radix == 10 else 'bit pattern'}."
            )
        first_known = self._find_mismatch(pattern=UNKNOWN_BITS)
        latency_note = (
            f" So do all of the first {first_known[0]:,}, as if the log were that late."
            if first_known and first_known[0] > 1
            else ""
        )
        return self._make_error(
            row, f"{token[:70]!r} has a simulator's unknown bits.{latency_note} Check the reset and the latency."
        )

    def _infer_radix(self) -> int:
        """Return the radix of the tokens without a prefix. Raise UsageError if it is mixed or ambiguous.

        --results-format decides it for outputs, and for inputs only where it is ambiguous.
        """
        if self.is_output and self.request.radix:
            return self.request.radix
        if self.number_format.bits > 5 and not self._find_mismatch(
            pattern=f"[01]{{{self.number_format.bits}}}|{PREFIXED}|{UNKNOWN_BITS}"
        ):
            return 2
        not_decimal = self._find_mismatch(pattern=f"{DECIMAL}|{PREFIXED}|{UNKNOWN_BITS}")
        not_hex = self._find_mismatch(pattern=f"{BARE_HEX}|{PREFIXED}|{UNKNOWN_BITS}")
        only_hex, only_decimal = (
            mismatch if mismatch and NUMBER.fullmatch(mismatch[1]) else None for mismatch in (not_decimal, not_hex)
        )
        if only_hex and only_decimal:
            raise self._make_error(
                max(only_hex, only_decimal)[0],
                f"line {self.lines[only_hex[0]]} is in hex ({only_hex[1]}) and line {self.lines[only_decimal[0]]} in "
                f"decimal ({only_decimal[1]}). Use one, or start hex with 0x.",
            )
        if not_decimal or not_hex or not (ambiguous := self._find_mismatch(pattern=f"0+|{PREFIXED}|{UNKNOWN_BITS}")):
            return 16 if only_hex else 10
        if (
            "e" not in self.text
            and len(set(re.findall(r"(?m)^\d+$", self.text[:CHUNK_LENGTH]))) >= MIN_DISTINCT_DECIMALS
        ):
            return 10
        if self.request.radix:
            return self.request.radix
        raise self._make_error(
            ambiguous[0],
            f"{ambiguous[1]} could be hex or decimal. Say which with --results-format, or start hex with 0x.",
        )

    def _parse_bit_patterns(self, text: str, rows: Array, radix: int) -> Codes:
        """Return the codes of the bit patterns in `text`, which are the tokens at `rows`, in `radix`."""
        number_format = self.number_format
        digits = re.sub(r"(?m)^\d*'s?h", "0x", text).replace("_", "") if "'" in text or "_" in text else text
        try:
            bits = np.fromiter(map(int, _iterate_tokens(digits), repeat(radix)), np.uint64, len(rows))
            fits = bits >> np.uint64(number_format.bits - 1) <= 1
            if number_format.as_quantized and number_format.ordinal_limits[0] < 0:  # it may be sign-extended
                fits |= np.isin(
                    bits | np.uint64(number_format.ordinal_limits[1]),
                    np.array([2**n - 1 for n in (8, 16, 32, 64)], "u8"),
                )
        except OverflowError:
            fits = np.array([int(token, radix) < 2**64 for token in _iterate_tokens(digits)])
        if not fits.all():
            wide_index = int(fits.argmin())
            token = _get_token(text, wide_index)
            raise self._make_error(
                rows[wide_index], f"{token[:70]} is wider than {number_format.name}'s {number_format.bits} bits."
            )
        self._reject_truncated_tokens(digits, rows, bits)
        return (bits & np.uint64(2**number_format.bits - 1)).astype(number_format.storage_dtype)

    def _reject_truncated_tokens(self, text: str, rows: Array, bits: Array) -> None:
        """Raise UsageError if a few tokens are shorter than the zero-padded others: those were truncated."""
        if (text.find("\n") + 1) * len(rows) == len(text):
            return
        widths = np.fromiter(map(len, _iterate_tokens(text)), np.int32, len(rows))
        short_indices = np.flatnonzero((widths < widths.max(initial=0)) & (bits != 0))
        if 0 < len(short_indices) * 50 <= len(rows) and re.search(rf"(?m)^(?=.{{{widths.max()}}})(?:0x)?+0", text):
            raise self._make_error(
                rows[short_indices[0]],
                f"{_get_token(text, short_indices[0])} has fewer digits than the rest. Was it cut off?",
            )

    def _parse_decimals(self, text: str, rows: Array) -> Codes:
        """Return the codes of the decimals in `text`, which are the tokens at `rows`, correctly rounded."""
        number_format = self.number_format
        convert = _parse_float if "p" in text or "(" in text else float
        values = np.fromiter(map(convert, _iterate_tokens(text)), np.float64, len(rows))
        if number_format.as_quantized:
            low, high = number_format.ordinal_limits
            for invalid_index in np.flatnonzero(~((values >= low) & (values <= high) & (values == np.rint(values))))[
                :1
            ]:
                raise self._make_error(
                    rows[invalid_index],
                    f"{_get_token(text, invalid_index)} is not a whole number from {low} to {high}, "
                    f"as a {number_format.name} is.",
                )
            return number_format.from_stored_values(values)
        if not number_format.has_nan:
            for invalid_index in np.flatnonzero(~np.isfinite(values))[:1]:
                raise self._make_error(
                    rows[invalid_index], f"{number_format.name} has no {_get_token(text, invalid_index)}."
                )
        codes = number_format.encode(values)
        if number_format.bits < 64:  # avoid double rounding of a decimal near a tie
            with np.errstate(all="ignore"):
                near_tie = (
                    number_format.encode(values * (1 - 2.0**-52)) != number_format.encode(values * (1 + 2.0**-52))
                ) & np.isfinite(values)
            if near_tie.any():
                tokens = (
                    token for token, is_near in zip(_iterate_tokens(text), near_tie.tolist(), strict=True) if is_near
                )
                codes[near_tie] = [number_format.round_to_code(literals.parse_exact(token)) for token in tokens]
        return codes


def infer_notation(sample: str) -> re.Pattern[str]:
    """Return a pattern for values in the same notation as the tokens of `sample`."""
    digits = [re.sub(r"^(?:0x|\d*'s?h)", "", token) for token in sample.split() if token.strip("0")] or ["0"]
    if len({*map(len, digits)}) == 1 and re.fullmatch(BARE_HEX, digits[0]):
        return re.compile(rf"(?:0x|\d*'s?h)?[0-9a-fxzu_]{{{len(digits[0])}}}")
    if "." in sample:
        return re.compile(r"[-+]?(?:\d*\.\d+(?:e[-+]?\d+)?|\d+e[-+]?\d+|inf(?:inity)?|nan.*|0x[0-9a-f.]+p[-+]?\d+)")
    if re.search(PREFIXED, sample):
        return re.compile(r"(?:0x|\d*'s?h)[0-9a-fxzu_]+")
    return re.compile(r"[-+]?(?:0x)?[0-9a-f]*\d[0-9a-f]*")


def _parse_float(token: str) -> float:
    """Parse a decimal or hexadecimal float, or `nan(payload)`. Overflow gives ±inf."""
    try:
        return float.fromhex(token) if "p" in token else float(token.partition("(")[0])
    except OverflowError:
        return float("-inf" if token.startswith("-") else "inf")


def _iterate_tokens(text: str) -> Iterator[str]:
    """Iterate over the tokens of `text` a chunk at a time: a million strings need far more memory than their text."""

    def split_chunks() -> Iterator[list[str]]:
        start = 0
        while start < len(text):
            end = text.find("\n", start + CHUNK_LENGTH) + 1 or len(text)
            yield text[start:end].split()
            start = end

    return chain.from_iterable(split_chunks())


def _get_token(text: str, position: int) -> str:
    return next(islice(_iterate_tokens(text), position, None))

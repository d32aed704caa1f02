"""Renders the templates of the exported tests."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import numpy as np

from sigref.commands.export.writers import flash_size, project_settings
from sigref.commands.export.writers.data_files import CHUNK_SIZE, format_hex_digits
from sigref.formats.registry import Codes, Format, QuantizedFormat
from sigref.vectors.vector_set import Vectors, format_source_name, format_stem

if TYPE_CHECKING:
    import jinja2

HARDWARE_TEMPLATES = ("hex", "verilog", "cocotb")
Columns = list[tuple[Format, Codes]]


@dataclass(frozen=True)
class StorageType:
    """The type in which a test stores values of `format`: a 12-bit integer has 16 bits in software, 12 in hardware."""

    format: Format
    in_hardware: bool

    @property
    def is_float(self) -> bool:
        """Whether the format is floating-point."""
        return bool(self.format.as_float)

    @property
    def is_native(self) -> bool:
        """Whether languages have the format as a float type. Narrower floats are passed as bit patterns."""
        return self.is_float and self.format.bits >= 32

    @property
    def bits(self) -> int:
        """The storage width in bits."""
        return self.format.bits if self.in_hardware else 8 * self.format.storage_dtype.itemsize

    @property
    def type(self) -> str:
        """The name of the type in Rust and Zig, such as `f32` or `i8`."""
        if self.is_native:
            return f"f{self.bits}"
        return f"i{self.bits}" if self.sign and not self.is_float else f"u{self.bits}"

    @property
    def sign(self) -> int:
        """The mask of the sign bit, or 0 for an unsigned format."""
        width = self.format.bits if self.is_float else self.bits
        return (self.format.ordinal_limits[0] < 0) << (width - 1)

    @property
    def nan_is_sign(self) -> bool:
        """Whether the only NaN has the bit pattern of −0."""
        return self.format.has_nan and not self.format.has_negative_zero

    def convert_column(self, codes: Codes) -> tuple[Format, Codes]:
        """Return the format and bit patterns of `codes` in this storage type. Software sign-extends integers."""
        number_format = self.format
        if self.in_hardware or self.is_float:
            return number_format, codes
        return QuantizedFormat.from_name(number_format.native_dtype.name), number_format.to_native(codes).view(
            number_format.storage_dtype
        )


def to_camel_case(name: str) -> str:
    """Convert the snake_case `name` to CamelCase."""
    return "".join(word[:1].upper() + word[1:] for word in name.split("_"))


def render_template(template: str, vectors: Vectors, path: Path, user_code: str | None) -> Iterator[str]:
    """Yield the text of `template` for `vectors`, to be written to `path`.

    `user_code` is the block preserved from an earlier export, or None for the template's placeholder.
    """
    operation = vectors.operation
    arity = len(vectors.inputs)
    input_type = StorageType(operation.input_format, in_hardware=template in HARDWARE_TEMPLATES)
    output_type = StorageType(operation.output_format, in_hardware=template in HARDWARE_TEMPLATES)
    output_columns = [vectors.low, vectors.high, vectors.expected]
    if template != "c":  # C lists `also` in a separate table, to save flash
        output_columns += _make_also_columns(vectors)
    columns = [*map(input_type.convert_column, vectors.inputs), *map(output_type.convert_column, output_columns)]
    name = format_source_name(operation)
    return (
        _get_environment()
        .get_template(f"{template}.jinja")
        .generate(
            vectors=vectors,
            operation=operation,
            function=operation.function,
            name=name,
            Name=to_camel_case(name),
            stem=format_stem(operation),
            input=input_type,
            output=output_type,
            is_binary=arity == 2,
            low=arity,  # low, high and expected are column indices
            high=arity + 1,
            expected=arity + 2,
            width=len(columns),
            signed_zero=vectors.signed_zero,
            rows=zip(_format_rows(columns), vectors.flags.tolist(), strict=True),
            also=[(index, code) for index in sorted(vectors.also) for code in vectors.also[index]],
            checksum=sum(int(codes.sum(dtype=np.uint64)) for _, codes in columns) % 2**64,
            max_flag_length=flash_size.MAX_FLAG_LENGTH,
            directory=path.parent,
            project_settings=project_settings,
            user_code=user_code,
        )
    )


def _make_also_columns(vectors: Vectors) -> list[Codes]:
    """Return `vectors.also` as columns of equal length, padded with `expected`, which always passes."""
    columns = [vectors.expected.copy() for _ in range(max(map(len, vectors.also.values()), default=0))]
    for index, codes in vectors.also.items():
        for column, code in zip(columns, codes, strict=False):
            column[index] = code
    return columns


def _format_rows(columns: Columns) -> Iterator[tuple[str, ...]]:
    """Yield each row of `columns` as hexadecimal strings."""
    for start in range(0, len(columns[0][1]), CHUNK_SIZE):
        yield from zip(
            *(format_hex_digits(number_format, codes[start : start + CHUNK_SIZE]) for number_format, codes in columns),
            strict=True,
        )


@cache
def _get_environment() -> "jinja2.Environment":
    import jinja2  # imported lazily: the data formats do not need it

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sigref.commands.export"),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    # Percent-encoding leaves nothing that any language reads as code, in a string or in a comment.
    environment.filters["text"] = lambda value: quote(value, safe=" ", errors="backslashreplace")
    environment.filters["comment"] = _escape_comment
    environment.filters["octal"] = lambda value: "".join(
        chr(byte) if chr(byte) in _UNESCAPED_CHARACTERS else f"\\{byte:03o}"
        for byte in value.encode("utf-8", "surrogateescape")
    )
    return environment


_UNESCAPED_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./: ")


def _escape_comment(text: str) -> str:
    """Escape `text` for a line comment. A formula stays legible, and cannot be mistaken for a user code marker."""
    return quote(text, safe=" ()=,+*/<>!", errors="backslashreplace").replace("YOUR CODE", "YOUR%20CODE")

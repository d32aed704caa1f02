"""The supported number formats, and the spellings of their names that users and libraries use.

Values are passed as codes: arrays of unsigned integers that hold their bit patterns.
"""

import re
from typing import Any

from sigref.errors import UsageError, make_unknown_name_error
from sigref.formats.number_format import Codes, FloatFormat, Floats, Format, Integers, Mask, QuantizedFormat

__all__ = [
    "ALL_FLOATS",
    "COMMON_FLOATS",
    "DTYPE_GROUPS",
    "FLOAT32",
    "FLOAT64",
    "INTEGER_DTYPES",
    "Codes",
    "FloatFormat",
    "Floats",
    "Format",
    "Integers",
    "Mask",
    "QuantizedFormat",
    "expand_dtype_group",
    "get_base_dtype_name",
    "normalize_dtype_name",
    "parse_q_notation",
]


_IEEE = {"has_infinity": True, "has_nan": True, "has_negative_zero": True}
_NO_INFINITY = _IEEE | {"has_infinity": False}
_UNSIGNED_ZERO = _NO_INFINITY | {"has_negative_zero": False}
_FINITE_ONLY = _NO_INFINITY | {"has_nan": False}

FLOAT32 = FloatFormat("float32", 32, precision=24, bias=127, **_IEEE)
FLOAT64 = FloatFormat("float64", 64, precision=53, bias=1023, **_IEEE)
_COMMON_FORMATS = (
    FloatFormat("float16", 16, precision=11, bias=15, **_IEEE),
    FloatFormat("bfloat16", 16, precision=8, bias=127, **_IEEE),
    FLOAT32,
    FLOAT64,
    FloatFormat("float8_e5m2", 8, precision=3, bias=15, **_IEEE),
    FloatFormat("float8_e4m3fn", 8, precision=4, bias=7, **_NO_INFINITY),
)
_RARE_FORMATS = (
    FloatFormat("float8_e4m3", 8, precision=4, bias=7, **_IEEE),
    FloatFormat("float8_e3m4", 8, precision=5, bias=3, **_IEEE),
    FloatFormat("float8_e4m3fnuz", 8, precision=4, bias=8, **_UNSIGNED_ZERO),
    FloatFormat("float8_e5m2fnuz", 8, precision=3, bias=16, **_UNSIGNED_ZERO),
    FloatFormat("float6_e2m3fn", 6, precision=4, bias=1, **_FINITE_ONLY),
    FloatFormat("float6_e3m2fn", 6, precision=3, bias=3, **_FINITE_ONLY),
    FloatFormat("float4_e2m1fn", 4, precision=2, bias=1, **_FINITE_ONLY),
)
COMMON_FLOATS = {float_format.name: float_format for float_format in _COMMON_FORMATS}  # the default for a preset
ALL_FLOATS = {float_format.name: float_format for float_format in (*_COMMON_FORMATS, *_RARE_FORMATS)}

INTEGER_WIDTHS = range(2, 33)
INTEGER_DTYPES = tuple(f"{prefix}{bits}" for prefix in ("int", "uint") for bits in INTEGER_WIDTHS)
_WIDE_INTEGER_DTYPES = tuple(f"{prefix}{bits}" for prefix in ("int", "uint") for bits in INTEGER_WIDTHS if bits > 16)

# The group names that a list of dtypes in a spec or a profile may contain.
DTYPE_GROUPS = {
    "all": (*ALL_FLOATS, *INTEGER_DTYPES),
    "float": tuple(ALL_FLOATS),
    "quantized": INTEGER_DTYPES,
    "wide": ("float32", "float64", *_WIDE_INTEGER_DTYPES),
    "16_bit": tuple(name for name, float_format in ALL_FLOATS.items() if float_format.bits == 16),
    "8_bit": tuple(name for name, float_format in ALL_FLOATS.items() if float_format.bits <= 8),
}
_ALIASES = {"half": "float16", "single": "float32", "double": "float64", "bf16": "bfloat16"}
# The Open Compute Project's names, which omit the "fn".
_ALIASES |= {"e4m3": "float8_e4m3fn", "fp8_e4m3": "float8_e4m3fn", "fp8e4m3": "float8_e4m3fn"}
_MINIFLOAT_NAME = re.compile(r"(?:(?:f|fp|float)[468]_?)?(e\dm\d(?:fn|fnuz)?)")
_Q_NOTATION = re.compile(r"(?P<unsigned>u?)q(?:(?P<integer_bits>\d{1,3})\.)?(?P<fraction_bits>\d{1,3})")


def normalize_dtype_name(dtype: Any) -> str:
    """Return the canonical name of `dtype`: a library's dtype, or text such as `FP32`, `e5m2`, `i8` or `Q3.12`."""
    text = str(getattr(dtype, "__name__", dtype))
    name = text.removeprefix("torch.").strip().lower().replace("-", "_")
    name = _ALIASES.get(name, name)
    if match := _MINIFLOAT_NAME.fullmatch(name):
        names_by_layout = {float_name.partition("_")[2]: float_name for float_name in ALL_FLOATS}
        name = names_by_layout.get(match[1]) or names_by_layout.get(f"{match[1]}fn", name)
    for abbreviation, prefix in (("fp?", "float"), ("i", "int"), ("u", "uint")):
        name = re.sub(rf"^{abbreviation}(?=\d)", prefix, name)
    if match := _Q_NOTATION.fullmatch(name):
        name = f"{match['unsigned']}q{int(match['integer_bits'] or 0)}.{int(match['fraction_bits'])}"
    if get_base_dtype_name(name) in DTYPE_GROUPS["all"]:
        return name
    if match := re.fullmatch(r"u?int(\d+)", get_base_dtype_name(name)):
        raise UsageError(
            f"the type {text!r} has {match[1]} bits, "
            f"but integer types have {INTEGER_WIDTHS[0]} to {INTEGER_WIDTHS[-1]}."
        )
    raise make_unknown_name_error(
        "type", text, [*ALL_FLOATS, "int8", "uint8", "int16", "any intN or uintN up to 32 bits", "q3.12"]
    )


def expand_dtype_group(text: str) -> tuple[str, ...]:
    """Return the canonical names of the dtypes in the group `text`, or of the single dtype `text`."""
    return DTYPE_GROUPS.get(text.strip().lower().replace("-", "_")) or (normalize_dtype_name(text),)


def parse_q_notation(dtype: str) -> tuple[str, float] | None:
    """Return the integer type and the scale of `dtype`, or None if it is not in Q notation."""
    if not (match := _Q_NOTATION.fullmatch(dtype)):
        return None
    sign_bits = 0 if match["unsigned"] else 1
    fraction_bits = int(match["fraction_bits"])
    bits = sign_bits + int(match["integer_bits"] or 0) + fraction_bits
    return f"{match['unsigned']}int{bits}", 2.0**-fraction_bits


def get_base_dtype_name(dtype: str) -> str:
    """Return the `Format.name` for the canonical name `dtype`: int16 for q3.12, and otherwise `dtype` itself."""
    fixed_point = parse_q_notation(dtype)
    return fixed_point[0] if fixed_point else dtype

"""Parses numeric literals without rounding, and converts between exact numbers and floats."""

import math
import re
from fractions import Fraction

from sigref.errors import UsageError

# A float represents what Fraction cannot: −0, ±inf and NaN.
Exact = Fraction | float

MAX_EXPONENT = 10_000
MAX_LENGTH = 2_000

DECIMAL = r"(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:e(?P<decimal_exponent>[-+]?\d+))?"
HEX_FLOAT = r"0x(?P<integer_digits>[0-9a-f]*)\.?(?P<fraction_digits>[0-9a-f]*)p(?P<binary_exponent>[-+]?\d+)"
BIT_PATTERN = re.compile(r"0x[0-9a-f]+", re.IGNORECASE)
_NUMBER = re.compile(rf"(?P<sign>[-+]?)(?:\.?(?P<non_finite>inf|infinity|nan)|{HEX_FLOAT}|{DECIMAL})")


def parse_exact(text: str) -> Exact:
    """Return the exact value of `text`, which is a decimal, a hex float, `inf` or `nan`. `-0` gives −0.0."""
    normalized = text.strip().lower().replace("−", "-")
    match = _NUMBER.fullmatch(normalized) if len(normalized) <= MAX_LENGTH else None
    if not match or (match["binary_exponent"] and not match["integer_digits"] + match["fraction_digits"]):
        raise UsageError(f"{text[:40]!r} is not a number. Write it like 2, -0.5, 1e-6, 0x1p-3, inf or nan.")
    if abs(int(match["decimal_exponent"] or match["binary_exponent"] or 0)) > MAX_EXPONENT:
        raise UsageError(f"the exponent of {text[:40]} exceeds the limit of ±{MAX_EXPONENT:,}.")
    if match["non_finite"]:
        return float(match["sign"] + match["non_finite"])
    if match["binary_exponent"]:
        significand = int(match["sign"] + match["integer_digits"] + match["fraction_digits"], 16)
        value = significand * Fraction(2) ** (int(match["binary_exponent"]) - 4 * len(match["fraction_digits"]))
    else:
        value = Fraction(normalized.replace("_", ""))
    return -0.0 if value == 0 and match["sign"] == "-" else value


def parse_float(text: str) -> float:
    """Return the finite float64 nearest to `text`, which is a number or a ratio such as `1/256`."""
    numerator, _, denominator = text.partition("/")
    try:
        value = float(parse_exact(numerator) / parse_exact(denominator or "1"))
    except (ZeroDivisionError, OverflowError):
        value = math.inf
    if not math.isfinite(value):
        raise UsageError(f"{text!r} is not a finite number.")
    return value


def parse_integer(text: str) -> int:
    """Return the integer in `text`, which may have an exponent, as in `1e6`."""
    value = parse_exact(text)
    if value and (isinstance(value, float) or value.denominator != 1):
        raise UsageError(f"{text!r} is not an integer.")
    return int(value)


def split_names(text: str) -> list[str]:
    """Split `text` at its commas, except those inside brackets, as in `softplus(beta=2, threshold=20)`."""
    names = []
    start = 0
    depth = 0
    for delimiter in re.finditer(r"[(\[\]),]", text):
        if delimiter[0] in "([":
            depth += 1
        elif delimiter[0] in ")]":
            depth -= 1
        elif depth <= 0:
            names.append(text[start : delimiter.start()].strip())
            start = delimiter.end()
    return [*names, text[start:].strip()]


def is_negative_zero(value: Exact) -> bool:
    """Return True if `value` is −0."""
    return value == 0 and math.copysign(1, value) < 0


def get_ieee_sign(value: Exact) -> float:
    """Return −1, 0 or 1 for a fraction `value`, and a float `value` unchanged.

    The result can replace `value` in an IEEE 754 operation whose other operand is zero or not finite.
    """
    return value if isinstance(value, float) else float((value > 0) - (value < 0))


def to_exact(value: float) -> Exact:
    """Return `value` as a fraction, or unchanged if it is NaN, ±inf or −0."""
    return Fraction(value) if math.isfinite(value) and not is_negative_zero(value) else value


def to_float(value: Exact) -> float:
    """Round `value` to float64. Overflow gives ±inf."""
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def floor_log2(value: Fraction) -> int:
    """Return ⌊log2 |`value`|⌋ for a nonzero `value`."""
    numerator = abs(value.numerator)
    denominator = value.denominator
    estimate = numerator.bit_length() - denominator.bit_length()
    is_too_high = numerator << max(-estimate, 0) < denominator << max(estimate, 0)
    return estimate - 1 if is_too_high else estimate

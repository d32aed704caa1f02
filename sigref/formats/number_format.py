"""`Format` and its two implementations, `FloatFormat` and `QuantizedFormat`.

The three classes share a module because the hierarchy is closed: `Format.as_float` and `as_quantized` name both.

A value has four representations:

- Its code is its bit pattern, as an unsigned integer.
- Its ordinal is its signed distance from zero in ULP, or the integer of a quantized type.
- Its order index is the position of its code among all codes, sorted by value.
- Its stored value is the quantity whose error is measured: the value of a float, or the integer of a quantized type.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Container
from dataclasses import KW_ONLY, dataclass, fields
from fractions import Fraction
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sigref.errors import UsageError
from sigref.formats import literals

Codes = NDArray[Any]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

_INTERNED_FORMATS: "dict[Format, Format]" = {}


@dataclass(frozen=True)
class Format(ABC):
    """A number format of `bits` bits, with conversions between the representations of its values."""

    name: str
    bits: int
    _: KW_ONLY
    has_infinity: bool = False
    has_nan: bool = False
    has_negative_zero: bool = False

    error_unit: ClassVar[str]  # the unit of errors in reports

    def __post_init__(self) -> None:
        """Intern this format for `_unpickle_format`, unless an equal one is already interned."""
        _INTERNED_FORMATS.setdefault(self, self)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields only. A cached `native_dtype` would make the reader import ml_dtypes, which takes 0.5 s."""
        return _unpickle_format, (type(self), {field.name: getattr(self, field.name) for field in fields(self)})

    @property
    def as_float(self) -> "FloatFormat | None":
        """This format if it is a floating-point format, and otherwise None."""
        return None

    @property
    def as_quantized(self) -> "QuantizedFormat | None":
        """This format if it is a quantized format, and otherwise None."""
        return None

    @cached_property
    def storage_dtype(self) -> np.dtype[Any]:
        """The unsigned integer dtype that holds a code in its low bits."""
        return np.dtype(np.min_scalar_type((1 << self.bits) - 1))

    @cached_property
    def fills_storage(self) -> bool:
        """Whether a code uses every bit of `storage_dtype`."""
        return self.bits == 8 * self.storage_dtype.itemsize

    @property
    @abstractmethod
    def native_dtype(self) -> np.dtype[Any]:
        """The dtype of the arrays that a target receives."""

    @property
    @abstractmethod
    def ordinal_limits(self) -> tuple[int, int]:
        """The ordinals of the minimum and the maximum value, including infinities."""

    @property
    def value_limits(self) -> Floats:
        """The minimum and the maximum value, including infinities."""
        return self.decode(self.from_ordinals(np.array(self.ordinal_limits)))

    @property
    def stored_value_scale(self) -> float:
        """The real value of a difference of 1 between stored values."""
        return 1.0

    @property
    def decodes_exactly(self) -> bool:
        """Whether float64 holds every value. If not, `decode` rounds, and `decode_residuals` returns its error."""
        return True

    @abstractmethod
    def decode(self, codes: Codes) -> Floats:
        """Return the values of `codes` as float64, preserving NaN, ±inf and −0."""

    def decode_residuals(self, codes: Codes) -> Floats:
        """Return the exact values of `codes` minus `decode(codes)`."""
        return np.zeros(codes.shape)

    def decode_exact(self, code: int) -> literals.Exact:
        """Return the unrounded value of `code`: a float for NaN, ±inf and −0, and otherwise a fraction."""
        return literals.to_exact(self.decode_scalar(code))

    def to_stored_values(self, codes: Codes) -> Floats:
        """Return the stored values of `codes` as float64."""
        return self.decode(codes)

    def from_stored_values(self, stored_values: Floats) -> Codes:
        """Return the codes of `stored_values`."""
        return self.encode(stored_values)

    @abstractmethod
    def encode(self, values: ArrayLike) -> Codes:
        """Round the float64 `values` once, to nearest even, and return their codes.

        NaN becomes zero in a format that has no NaN.
        """

    @abstractmethod
    def round_to_code(self, value: literals.Exact) -> int:
        """Round the exact `value` as `encode` does, and return its code."""

    @abstractmethod
    def to_ordinals(self, codes: Codes) -> Integers:
        """Return the ordinals of `codes`. Both zeros have the same ordinal, and NaNs lie outside `ordinal_limits`."""

    @abstractmethod
    def from_ordinals(self, ordinals: Integers) -> Codes:
        """Return the codes of `ordinals`. In a floating-point format, the ordinal 0 gives +0."""

    @abstractmethod
    def to_order_indices(self, codes: Codes) -> Codes:
        """Return the order indices of `codes`. −0 precedes +0, and NaNs lie at the two ends."""

    @abstractmethod
    def from_order_indices(self, indices: Codes) -> Codes:
        """Return the codes at the order indices `indices`."""

    @abstractmethod
    def format_value(self, code: int) -> str:
        """Return the value of `code` as text for a report."""

    def is_nan(self, codes: Codes) -> Mask:
        """Return a mask of the `codes` that are NaNs."""
        return np.zeros(codes.shape, bool)

    def is_subnormal(self, codes: Codes) -> Mask:
        """Return a mask of the `codes` that are subnormal. Zero is not."""
        return np.zeros(codes.shape, bool)

    def matches_dtype_names(self, dtypes: Container[str]) -> bool:
        """Return True if `dtypes`, which holds results of `normalize_dtype_name`, names this format."""
        return self.name in dtypes

    def to_native(self, codes: Codes) -> NDArray[Any]:
        """Return `codes` as an array of `native_dtype`, which is a view where possible."""
        return codes.view(self.native_dtype)

    def to_python(self, codes: Codes) -> Any:
        """Return the stored values of `codes` as a list of floats or, for a quantized format, of ints."""
        return self.decode(codes).tolist()

    def make_codes(self, codes: ArrayLike) -> Codes:
        """Return the integers `codes` as an array of `storage_dtype` with at least one dimension."""
        return np.array(codes, self.storage_dtype, ndmin=1)

    def enumerate_codes(self) -> Codes:
        """Return all 2^bits codes, in ascending order of bit pattern."""
        return np.arange(1 << self.bits).astype(self.storage_dtype)

    def decode_scalar(self, code: int) -> float:
        """Return the value of one `code` as a Python float."""
        return float(self.decode(self.make_codes(code))[0])

    def format_hex(self, code: int) -> str:
        """Return `code` in hexadecimal, zero-padded to the width of the format."""
        return f"0x{int(code):0{(self.bits + 3) // 4}x}"

    def parse_code(self, text: str) -> int:
        """Return the code for `text`: a bit pattern such as `0x3f800000`, or a number, which is rounded once."""
        if not literals.BIT_PATTERN.fullmatch(text.strip()):
            return self.round_to_code(literals.parse_exact(text))
        if int(text, 16) >> self.bits:
            raise UsageError(f"the bit pattern {text} is wider than {self.name}'s {self.bits} bits.")
        return int(text, 16)


def _unpickle_format(format_class: type[Format], field_values: dict[str, Any]) -> Format:
    """Return the interned `format_class` instance with `field_values`, so that its cached properties are reused."""
    return _INTERNED_FORMATS[format_class(**field_values)]


@dataclass(frozen=True)
class FloatFormat(Format):
    """A binary floating-point format: a sign bit, a biased exponent and a fraction, with subnormal numbers.

    A format with infinities encodes NaNs as IEEE 754 does. In one without, NaN is all ones, or has the code of −0.
    """

    precision: int  # significand bits, including the implicit one
    bias: int

    error_unit = "ULP"

    @property
    def as_float(self) -> "FloatFormat":
        """This format."""
        return self

    @cached_property
    def native_dtype(self) -> np.dtype[Any]:
        """The dtype of this name in NumPy, or else in ml_dtypes."""
        if hasattr(np, self.name):
            return np.dtype(self.name)
        import ml_dtypes  # slow to import

        dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, self.name))
        return dtype

    @property
    def sign_bit(self) -> int:
        """The mask of the sign bit in a code."""
        return 1 << (self.bits - 1)

    @property
    def min_exponent(self) -> int:
        """The exponent of the smallest normal number."""
        return 1 - self.bias

    @property
    def smallest_normal(self) -> float:
        """The smallest positive normal number."""
        return math.ldexp(1, self.min_exponent)

    @property
    def eps(self) -> float:
        """The ULP of 1."""
        return math.ldexp(1, 1 - self.precision)

    @cached_property
    def max_finite_code(self) -> int:
        """The code of the largest finite number."""
        if self.has_infinity:  # the maximum exponent is reserved
            return self.sign_bit - 1 - (1 << (self.precision - 1))
        is_all_ones_nan = self.has_nan and self.has_negative_zero
        return self.sign_bit - (2 if is_all_ones_nan else 1)

    @cached_property
    def max_finite(self) -> float:
        """The largest finite number."""
        return self.decode_scalar(self.max_finite_code)

    @cached_property
    def overflow_code(self) -> int:
        """The code of a positive overflow: infinity; NaN if there is none; `max_finite` if there is neither."""
        return self.max_finite_code + self.has_nan

    @cached_property
    def overflow_value(self) -> float:
        """The value of `overflow_code`."""
        return self.decode_scalar(self.overflow_code)

    @property
    def nan_code(self) -> int:
        """The code that NaN rounds to: the default quiet NaN, or zero in a format that has no NaN."""
        if not self.has_nan:
            return 0
        quiet_bit = 1 << (self.precision - 2) if self.has_infinity else 0
        return self.overflow_code | quiet_bit

    @property
    def ordinal_limits(self) -> tuple[int, int]:
        """The ordinals of ±inf, or of ±`max_finite` in a format without infinities."""
        max_ordinal = self.max_finite_code + self.has_infinity
        return -max_ordinal, max_ordinal

    def decode(self, codes: Codes) -> Floats:
        """Return the exact values of `codes` as float64."""
        if self.bits <= 16:
            return _build_decode_table(self).take(codes)
        with np.errstate(invalid="ignore"):  # signalling NaNs
            return codes.view(self.native_dtype).astype(np.float64)

    def encode(self, values: ArrayLike) -> Codes:
        """Round the float64 `values` once, to nearest even. Overflow gives `overflow_code`, and NaN `nan_code`."""
        values = np.asarray(values, np.float64)
        with np.errstate(all="ignore"):
            if self.bits > 16:
                return values.astype(self.native_dtype).view(self.storage_dtype)
            # ml_dtypes and torch would round twice, through float32.
            magnitudes = np.minimum(np.abs(values), 2 * self.max_finite)
            exponents = np.frexp(np.maximum(magnitudes, self.smallest_normal))[1] - 1
            significands = np.rint(np.ldexp(magnitudes, self.precision - 1 - exponents))
            codes = ((exponents - self.min_exponent) << (self.precision - 1)) + significands
            codes = np.minimum(codes, self.overflow_code)
            is_negative = np.signbit(values) if self.has_negative_zero else (values < 0) & (codes % self.sign_bit > 0)
            signed_codes = codes + is_negative * self.sign_bit
            return np.where(np.isnan(values), self.nan_code, signed_codes).astype(self.storage_dtype)

    def compute_ulp_exponent(self, value: Fraction) -> int:
        """Return log2 of the ULP at `value`. Zero has the ULP of the subnormal numbers."""
        exponent = literals.floor_log2(value) if value else self.min_exponent
        return max(exponent, self.min_exponent) - self.precision + 1

    def round_to_code(self, value: literals.Exact) -> int:
        """Round the exact `value` as `encode` does, and return its code."""
        if isinstance(value, float):
            return int(self.encode([value])[0])
        ulp_exponent = self.compute_ulp_exponent(value)
        binade_index = ulp_exponent + self.precision - 1 - self.min_exponent
        code = (binade_index << (self.precision - 1)) + round(abs(value) / Fraction(2) ** ulp_exponent)
        is_negative = value < 0 and (code > 0 or self.has_negative_zero)
        return min(code, self.overflow_code) | (self.sign_bit if is_negative else 0)

    def to_ordinals(self, codes: Codes) -> Integers:
        """Convert `codes` from sign and magnitude to signed integers."""
        magnitudes = (codes & (self.sign_bit - 1)).astype(np.int64)
        if not self.has_negative_zero:
            magnitudes = np.where(codes == self.sign_bit, self.sign_bit, magnitudes)
        return np.where(codes >= self.sign_bit, -magnitudes, magnitudes)

    def from_ordinals(self, ordinals: Integers) -> Codes:
        """Convert the signed integers `ordinals` to codes in sign and magnitude."""
        sign_bits = (ordinals < 0).astype(self.storage_dtype) << (self.bits - 1)
        codes: Codes = np.abs(ordinals).astype(self.storage_dtype) | sign_bits
        return codes

    def to_order_indices(self, codes: Codes) -> Codes:
        """Return the positions of `codes` in the total order of IEEE 754."""
        if not self.has_negative_zero:
            return (self.to_ordinals(codes) + self.sign_bit).astype(self.storage_dtype)
        return self._flip_order_bits(codes, codes >> (self.bits - 1))

    def from_order_indices(self, indices: Codes) -> Codes:
        """Return the codes at the positions `indices` in the total order of IEEE 754."""
        if not self.has_negative_zero:
            return self.from_ordinals(indices.astype(np.int64) - self.sign_bit)
        indices = indices.astype(self.storage_dtype, copy=False)
        return self._flip_order_bits(indices, 1 ^ indices >> (self.bits - 1))

    def _flip_order_bits(self, words: Codes, is_negative: Codes) -> Codes:
        """Return `words` with the sign bit flipped, and with all other bits flipped where `is_negative` is 1."""
        flipped: Codes = words ^ (is_negative * (self.sign_bit - 1) | self.sign_bit)
        return flipped

    def is_nan(self, codes: Codes) -> Mask:
        """Return a mask of the `codes` that are NaNs."""
        if not self.has_negative_zero:
            return np.equal(codes, self.sign_bit)
        return (codes & (self.sign_bit - 1)) > self.ordinal_limits[1]

    def is_subnormal(self, codes: Codes) -> Mask:
        """Return a mask of the `codes` that are subnormal. Zero is not."""
        magnitudes = codes & (self.sign_bit - 1)
        return (magnitudes > 0) & (magnitudes < 1 << (self.precision - 1))

    def format_value(self, code: int) -> str:
        """Return the value of `code` as the shortest decimal that identifies it as a float32, or as a float64."""
        value = self.decode_scalar(code)
        return repr(value) if self.bits == 64 else str(np.float32(value))


@cache
def _build_decode_table(float_format: FloatFormat) -> Floats:
    """Return the values of `float_format`, indexed by storage word. A word with a bit above the format's is NaN."""
    fraction_bits = float_format.precision - 1
    sign_bit = float_format.sign_bit
    codes = np.arange(float_format.max_finite_code + 1)
    binade_indices = np.maximum(codes >> fraction_bits, 1) - 1
    significands = (codes - (binade_indices << fraction_bits)).astype(np.float64)
    magnitudes = np.ldexp(significands, binade_indices + float_format.min_exponent - fraction_bits)
    if float_format.has_infinity:
        magnitudes = np.append(magnitudes, np.inf)
    values = np.full(1 << 8 * float_format.storage_dtype.itemsize, np.nan)
    values[sign_bit:] = -np.nan
    values[: len(magnitudes)] = magnitudes
    values[sign_bit : sign_bit + len(magnitudes)] = -magnitudes
    values[sign_bit] = -0.0 if float_format.has_negative_zero else np.nan
    return values


@dataclass(frozen=True)
class QuantizedFormat(Format):
    """A quantized or fixed-point format, in which an integer represents (integer − zero_point) · scale.

    A code has `bits` bits, in two's complement. Rounding saturates at both ends.
    """

    scale: float
    zero_point: int

    error_unit = "steps"

    @classmethod
    def from_name(cls, name: str, scale: float = 1.0, zero_point: int = 0) -> "QuantizedFormat":
        """Return the format `name`, which is intN or uintN, after validating `scale` and `zero_point`."""
        quantized_format = cls(name, int(name.lstrip("uint")), scale, zero_point)
        low, high = quantized_format.ordinal_limits
        if not 2**-100 <= scale <= 2**100:
            raise UsageError(f"a scale must be positive, from 2^-100 to 2^100, not {scale}.")
        if not low <= zero_point <= high:
            raise UsageError(f"the zero point {zero_point} is outside {name}'s range, {low} to {high}.")
        return quantized_format

    @property
    def as_quantized(self) -> "QuantizedFormat":
        """This format."""
        return self

    @property
    def is_signed(self) -> bool:
        """Whether the integer type is signed."""
        return self.name.startswith("int")

    @cached_property
    def native_dtype(self) -> np.dtype[Any]:
        """The narrowest integer dtype of the same signedness that holds `bits` bits."""
        return np.dtype(f"{'i' if self.is_signed else 'u'}{self.storage_dtype.itemsize}")

    @property
    def ordinal_limits(self) -> tuple[int, int]:
        """The minimum and the maximum integer."""
        low = -(1 << (self.bits - 1)) if self.is_signed else 0
        return low, low + (1 << self.bits) - 1

    @property
    def stored_value_scale(self) -> float:
        """The real value of one LSB."""
        return self.scale

    @cached_property
    def decodes_exactly(self) -> bool:
        """Whether the product of `scale` and any integer of `bits` bits fits the significand of a float64."""
        numerator = Fraction(self.scale).numerator
        odd_part = numerator // (numerator & -numerator)
        return odd_part.bit_length() + self.bits <= 53

    @property
    def q_name(self) -> str | None:
        """The name of this format in Q notation, or None if it has none."""
        significand, exponent = math.frexp(self.scale)
        fraction_bits = 1 - exponent
        integer_bits = self.bits - self.is_signed - fraction_bits
        if significand != 0.5 or self.zero_point or min(fraction_bits, integer_bits) < 0:
            return None
        return f"{'q' if self.is_signed else 'uq'}{integer_bits}.{fraction_bits}"

    def matches_dtype_names(self, dtypes: Container[str]) -> bool:
        """Return True if `dtypes` contains the name of the integer type, or `q_name`."""
        return self.name in dtypes or self.q_name in dtypes

    def decode(self, codes: Codes) -> Floats:
        """Dequantize `codes`, rounding once to float64."""
        values = self.to_stored_values(codes)
        values -= self.zero_point
        values *= self.scale
        return values

    def decode_residuals(self, codes: Codes) -> Floats:
        """Return the exact values of `codes` minus `decode(codes)`."""
        return self.scale_exactly(self.to_stored_values(codes) - self.zero_point)[1]

    def scale_exactly(self, lsb_counts: Floats) -> tuple[Floats, Floats]:
        """Return `lsb_counts` · `scale` exactly, as the float64 product and its rounding error (Dekker's product)."""
        a_high, a_low = _split_veltkamp(lsb_counts)
        b_high, b_low = _split_veltkamp(self.scale)
        product = lsb_counts * self.scale
        return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low

    def decode_exact(self, code: int) -> Fraction:
        """Dequantize `code` without rounding."""
        return (int(self.to_ordinals(self.make_codes(code))[0]) - self.zero_point) * Fraction(self.scale)

    def to_stored_values(self, codes: Codes) -> Floats:
        """Return the integers of `codes` as float64."""
        return self.to_native(codes).astype(np.float64)

    def from_stored_values(self, stored_values: Floats) -> Codes:
        """Return the codes of the integral `stored_values`, saturating at `ordinal_limits`."""
        return self.from_ordinals(np.clip(stored_values, *self.ordinal_limits).astype(np.int64))

    def encode(self, values: ArrayLike) -> Codes:
        """Quantize the float64 `values`, to nearest even and with saturation. NaN gives the zero point."""
        flattened = np.asarray(values, np.float64).ravel()
        limit = 2.0 ** (self.bits + 1) * self.scale
        quotients = np.where(np.isnan(flattened), 0, np.clip(flattened, -limit, limit)) / self.scale
        rounded = np.rint(quotients)
        codes = self.from_stored_values(rounded + self.zero_point)
        if math.frexp(self.scale)[0] != 0.5:  # the division is inexact, so it may round to a spurious tie
            ties = np.flatnonzero(abs(quotients - rounded) == 0.5)
            codes[ties] = [self.round_to_code(Fraction(value)) for value in flattened[ties].tolist()]
        return codes.reshape(np.shape(values))

    def round_to_code(self, value: literals.Exact) -> int:
        """Quantize the exact `value` as `encode` does, and return its code."""
        if isinstance(value, float):
            return int(self.encode([value])[0])
        low, high = self.ordinal_limits
        integer = round(value / Fraction(self.scale)) + self.zero_point
        return min(max(integer, low), high) % (1 << self.bits)

    def to_ordinals(self, codes: Codes) -> Integers:
        """Return the integers of `codes`, sign-extended to int64."""
        if self.fills_storage:
            return codes.view(self.native_dtype).astype(np.int64)
        low = self.ordinal_limits[0]
        return ((codes.astype(np.int64) - low) & ((1 << self.bits) - 1)) + low

    def from_ordinals(self, ordinals: Integers) -> Codes:
        """Return the low `bits` bits of the integers `ordinals`."""
        return (ordinals & ((1 << self.bits) - 1)).astype(self.storage_dtype)

    def to_order_indices(self, codes: Codes) -> Codes:
        """Convert `codes` to offset binary."""
        return codes ^ -self.ordinal_limits[0]

    def from_order_indices(self, indices: Codes) -> Codes:
        """Convert `indices` from offset binary to codes."""
        return self.to_order_indices(indices.astype(self.storage_dtype))

    def to_native(self, codes: Codes) -> NDArray[Any]:
        """Return the integers of `codes`, sign-extended to `native_dtype`."""
        if self.fills_storage:
            return codes.view(self.native_dtype)
        return self.to_ordinals(codes).astype(self.native_dtype)

    def to_python(self, codes: Codes) -> Any:
        """Return the integers of `codes` as a list."""
        return self.to_ordinals(codes).tolist()

    def format_value(self, code: int) -> str:
        """Return the integer of `code`, followed by its real value in parentheses."""
        return f"{self.to_ordinals(self.make_codes(code))[0]} ({self.decode_scalar(code):.7g})"


def _split_veltkamp(value: Any) -> tuple[Any, Any]:
    """Split the float64 `value` into two parts of at most 26 bits each, whose products are exact."""
    scaled = value * (2**27 + 1)
    high = scaled - (scaled - value)
    return high, value - high

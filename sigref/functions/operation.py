"""The operation under test: a function, its input and output formats, and the bounds of its inputs."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sigref.errors import UsageError
from sigref.formats.bounds import Bounds
from sigref.formats.registry import (
    ALL_FLOATS,
    Codes,
    Floats,
    Format,
    Mask,
    QuantizedFormat,
    get_base_dtype_name,
    normalize_dtype_name,
    parse_q_notation,
)
from sigref.functions.catalog import BUILT_IN, Function, Pairing

Inputs = tuple[Codes, ...]  # one array for each argument
_FINITE_BOUNDS = Bounds(repr(-sys.float_info.max), repr(sys.float_info.max))


@dataclass(frozen=True)
class Quantization:
    """The output type, and the scales and zero points of quantized types."""

    input_scale: float | None = None
    input_zero_point: int = 0
    output_dtype: str | None = None
    output_scale: float | None = None
    output_zero_point: int | None = None

    def require_quantized_type(self, operations: Sequence["Operation"]) -> None:
        """Raise `UsageError` if a scale or zero point is set, but none of `operations` has a quantized type for it."""
        message = "scales and zero points apply to quantized types. Add one, such as {} int8."
        is_input_set = self.input_scale is not None or self.input_zero_point
        if is_input_set and not any(operation.input_format.as_quantized for operation in operations):
            raise UsageError(message.format("--dtype"))
        is_output_set = self.output_scale is not None or self.output_zero_point is not None
        if is_output_set and not any(operation.output_format.as_quantized for operation in operations):
            raise UsageError(message.format("--output-dtype"))

    def supports_function(self, function: Function, dtype: str) -> bool:
        """Return True if `function` can be checked with inputs of `dtype`, without further options."""
        output_dtype = self._resolve_output_dtype(normalize_dtype_name(dtype))
        if function.arity > 1:
            return normalize_dtype_name(dtype) in ALL_FLOATS and output_dtype in ALL_FLOATS
        is_scaled = output_dtype in ALL_FLOATS or parse_q_notation(output_dtype) or self.output_scale is not None
        return bool(is_scaled) or all(map(math.isfinite, function.range))

    def resolve_formats(self, function: Function, dtype: str) -> tuple[Format, Format]:
        """Return the input and output formats of `function` for inputs of `dtype`."""
        output_dtype = self._resolve_output_dtype(dtype)
        if function.arity > 1 and not self.supports_function(function, dtype):
            raise UsageError(f"only functions of one argument have quantized types, and {function.name} has two.")
        input_format = ALL_FLOATS.get(dtype) or self._make_input_format(dtype)
        output_format = ALL_FLOATS.get(output_dtype) or self._make_output_format(function, output_dtype)
        return input_format, output_format or self._make_output_format(function, output_dtype)

    def _resolve_output_dtype(self, dtype: str) -> str:
        output_dtype = normalize_dtype_name(self.output_dtype) if self.output_dtype else get_base_dtype_name(dtype)
        # In a run of float and quantized inputs together, a quantized output is meant for the quantized ones.
        return (
            dtype
            if dtype in ALL_FLOATS and output_dtype not in ALL_FLOATS and self.input_scale is not None
            else output_dtype
        )

    def _make_input_format(self, dtype: str) -> QuantizedFormat:
        if fixed_point := _make_fixed_point_format(dtype, "input", self.input_scale, self.input_zero_point):
            return fixed_point
        if self.input_scale is None:
            raise UsageError(f"{dtype} needs --input-scale: the real value of one LSB, such as 1/16.")
        return QuantizedFormat.from_name(dtype, self.input_scale, self.input_zero_point)

    def _make_output_format(self, function: Function, dtype: str) -> QuantizedFormat:
        if fixed_point := _make_fixed_point_format(dtype, "output", self.output_scale, self.output_zero_point):
            return fixed_point
        scale, zero_point = _get_default_output_quantization(function, QuantizedFormat.from_name(dtype))
        scale = scale if self.output_scale is None else self.output_scale
        if scale is None:
            raise UsageError(
                f"{function.name} is unbounded, so {dtype} outputs need --output-scale: the real value of one LSB, "
                "such as 1/16. Or name a fixed-point type, such as --output-dtype q3.12."
            )
        return QuantizedFormat.from_name(
            dtype, scale, zero_point if self.output_zero_point is None else self.output_zero_point
        )


def _make_fixed_point_format(
    dtype: str, side: str, scale: float | None, zero_point: int | None
) -> QuantizedFormat | None:
    """Return the format of a `dtype` in Q notation, or None for any other. `side` is "input" or "output"."""
    if not (fixed_point := parse_q_notation(dtype)):
        return None
    integer_dtype, implied_scale = fixed_point
    if scale not in (None, implied_scale) or zero_point:
        raise UsageError(
            f"{dtype} has its own scale, and no zero point. Drop --{side}-scale and --{side}-zero-point, "
            f"or name the type {integer_dtype}."
        )
    return QuantizedFormat.from_name(integer_dtype, implied_scale)


def _get_default_output_quantization(function: Function, output_format: QuantizedFormat) -> tuple[float | None, int]:
    """Return the scale and zero point that span the range of `function`. The scale is None if that is unbounded.

    For the sigmoid and tanh they are LiteRT's.
    """
    low, high = function.range
    if not math.isfinite(high - low):
        return None, 0
    half_code_count = 1 << (output_format.bits - 1)
    max_magnitude = 2.0 ** math.ceil(math.log2(max(-low, high) or 1))
    if low < 0:
        return max_magnitude / half_code_count, 0 if output_format.is_signed else half_code_count
    if output_format.is_signed and output_format.bits != 8:
        return max_magnitude / half_code_count, 0
    return max_magnitude / (2 * half_code_count), output_format.ordinal_limits[0]


@dataclass(frozen=True)
class Operation:
    """A function from `input_format` to `output_format`, on the inputs within `bounds`."""

    function: Function
    input_format: Format  # of every argument
    output_format: Format
    bounds: Bounds = field(default_factory=Bounds)  # of x; if set, a label or a factor must be finite

    @classmethod
    def from_names(cls, function: Function | str, dtype: str, quantization: Quantization | None = None) -> "Operation":
        """Return the operation of `function` on inputs of `dtype`. A string must name a built-in function."""
        if isinstance(function, str):
            function = BUILT_IN.get_function(function)
        formats = (quantization or Quantization()).resolve_formats(function, normalize_dtype_name(dtype))
        return cls(function, *formats)

    def __hash__(self) -> int:
        """Hash only two names, for speed: each call of a target looks the operation up several times."""
        return hash((self.function.name, self.input_format.name))

    def __str__(self) -> str:
        return f"{self.function.name} {self.input_format.name}"

    @property
    def quantization(self) -> Quantization | None:
        """The argument with which `from_names` recreates these formats, or None if both are one float format."""
        quantized_input = self.input_format.as_quantized
        quantized_output = self.output_format.as_quantized
        if not quantized_input and self.input_format == self.output_format:
            return None
        return Quantization(
            input_scale=quantized_input.scale if quantized_input else None,
            input_zero_point=quantized_input.zero_point if quantized_input else 0,
            output_dtype=self.output_format.name,
            output_scale=quantized_output.scale if quantized_output else None,
            output_zero_point=quantized_output.zero_point if quantized_output else None,
        )

    @property
    def gate(self) -> "Operation | None":
        """The operation of the function's gate in the same formats, or None if it has no gate."""
        return Operation(self.function.gate, self.input_format, self.output_format) if self.function.gate else None

    def with_bounds(self, bounds: Bounds) -> "Operation":
        """Return a copy restricted to `bounds`. Raise `UnsupportedError` if they contain no input."""
        bounds.get_index_range(self.input_format)
        return replace(self, bounds=bounds)

    def contains_inputs(self, inputs: Inputs) -> Mask:
        """Return a mask of the `inputs` that lie within the bounds."""
        is_inside = np.ones(inputs[0].shape, bool)
        for codes, bounds in zip(inputs, self._bounds_by_argument, strict=False):
            is_inside &= bounds.contains_codes(self.input_format, codes)
        return is_inside

    def confine_inputs(self, inputs: Inputs) -> Inputs:
        """Return `inputs` with each out-of-bounds argument replaced by one within the bounds."""
        if not self.bounds:
            return inputs
        pairs = zip(inputs, self._bounds_by_argument, strict=False)
        return tuple(bounds.confine_codes(self.input_format, codes) for codes, bounds in pairs)

    @property
    def _bounds_by_argument(self) -> tuple[Bounds, ...]:
        if not self.bounds:
            return ()
        return self.bounds, self.bounds if self.function.pairing is Pairing.DIFFERENCE else _FINITE_BOUNDS

    def parse_inputs(self, patterns: Sequence[str]) -> Inputs:
        """Return a batch of one input from `patterns`, the hexadecimal bit pattern of each argument."""
        return tuple(self.input_format.make_codes(int(pattern, 16)) for pattern in patterns)

    def format_inputs(self, patterns: Sequence[str]) -> str:
        """Return the hexadecimal bit `patterns` of one input as comma-separated decimal values."""
        return ", ".join(self.input_format.format_value(int(pattern, 16)) for pattern in patterns)

    def get_axis_positions(self, inputs: Inputs) -> Floats:
        """Return the position of each of `inputs` on the x axis of a report: x, or a − b."""
        x = self.input_format.decode(inputs[0])
        if self.function.pairing is not Pairing.DIFFERENCE:
            return x
        with np.errstate(all="ignore"):
            return x - self.input_format.decode(inputs[1])

    @property
    def output_range(self) -> tuple[float, float]:
        """The function's closed range, rounded to the output format, as stored values."""
        endpoints = np.array(self.function.range)
        rounded = self.output_format.to_stored_values(self.output_format.encode(endpoints))
        low, high = np.where(np.isnan(rounded), endpoints, rounded).tolist()
        return low, high

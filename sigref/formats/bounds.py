"""The interval of inputs that --from and --to select."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from sigref.errors import UnsupportedError, UsageError
from sigref.formats import literals
from sigref.formats.registry import Codes, Floats, Format, Mask

MIN_REPLACEMENT_RADIUS = 4.0  # of the interval from which `confine_codes` draws its replacements


@dataclass(frozen=True)
class Bounds:
    """Two numbers or bit patterns, as the user typed them. With neither, it is false and contains NaNs too."""

    low: str | None = None
    high: str | None = None

    def __bool__(self) -> bool:
        return self.low is not None or self.high is not None

    def __str__(self) -> str:
        return f"from {self.low or '-inf'} to {self.high or 'inf'}"

    def get_index_range(self, input_format: Format) -> tuple[int, int]:
        """Return the first and the last order index of `input_format` within the bounds.

        Raise `UnsupportedError` if the format has no value there.
        """
        return _compute_index_range(self, input_format) if self else (0, (1 << input_format.bits) - 1)

    def get_endpoint_codes(self, input_format: Format) -> Codes:
        """Return the first and the last code of `input_format` within the bounds."""
        return input_format.from_order_indices(np.array(self.get_index_range(input_format), np.uint64))

    def contains_codes(self, input_format: Format, codes: Codes) -> Mask:
        """Return a mask of the `codes` that are within the bounds."""
        first, last = self.get_index_range(input_format)
        indices = input_format.to_order_indices(codes)
        return (indices >= first) & (indices <= last)

    def confine_codes(self, input_format: Format, codes: Codes) -> Codes:
        """Return `codes`, with each one outside the bounds replaced by a value of moderate magnitude inside them.

        A replacement depends only on the code that it replaces.
        """
        if not self or (is_inside := self.contains_codes(input_format, codes)).all():
            return codes
        low, high = input_format.decode(self.get_endpoint_codes(input_format)).tolist()
        nearest_to_zero = min(max(0, low), high)
        radius = max(MIN_REPLACEMENT_RADIUS, abs(nearest_to_zero))
        with np.errstate(all="ignore"):
            low = np.fmax(low, nearest_to_zero - radius)
            high = np.fmin(high, nearest_to_zero + radius)
            weights = hash_to_unit_interval(codes)
            indices = input_format.to_order_indices(input_format.encode(low * (1 - weights) + high * weights))
        replacements = input_format.from_order_indices(np.clip(indices, *self.get_index_range(input_format)))
        return np.where(is_inside, codes, replacements)


def hash_to_unit_interval(codes: Codes, seed: int = 0) -> Floats:
    """Return a pseudorandom number in [0, 1) for each of `codes`, which depends only on the code and on `seed`."""
    state = (codes.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)).reshape(-1)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    values: Floats = ((state ^ state >> np.uint64(31)) >> np.uint64(11)) * 2.0**-53
    return values.reshape(codes.shape)


@cache
def _compute_index_range(bounds: Bounds, input_format: Format) -> tuple[int, int]:
    first, low = _resolve_bound(input_format, bounds.low or "-inf", inward_sign=+1)
    last, high = _resolve_bound(input_format, bounds.high or "inf", inward_sign=-1)
    has_nan_bound = low != low or high != high
    if low > high or (first > last and has_nan_bound):
        raise UsageError(f"--from {bounds.low} is above --to {bounds.high}. Swap them.")
    if first > last:
        raise UnsupportedError(f"{input_format.name} has no value {bounds}")
    return first, last


def _resolve_bound(input_format: Format, text: str, inward_sign: int) -> tuple[int, literals.Exact]:
    """Return the outermost order index that satisfies the bound `text`, and the exact value of the bound.

    `inward_sign` is +1 for a lower bound and −1 for an upper bound.
    """
    code = input_format.parse_code(text)
    if literals.BIT_PATTERN.fullmatch(text.strip()):  # this may be a NaN, which is ordered beyond the infinities
        return int(input_format.to_order_indices(input_format.make_codes(code))[0]), input_format.decode_exact(code)
    value = literals.parse_exact(text)
    if value != value:
        raise UsageError(f"--from and --to must be numbers, not {text}. To name a NaN, give its bit pattern.")
    if math.isnan(input_format.decode_scalar(code)):  # overflow in a format without infinities
        code = int(input_format.from_ordinals(np.array(input_format.ordinal_limits))[int(value > 0)])
    index = int(input_format.to_order_indices(input_format.make_codes(code))[0])
    rounded = input_format.decode_exact(code)
    is_outside = rounded < value if inward_sign > 0 else rounded > value
    # A value of the format may be typed as it is printed: 0.1 in float32 means the float32 nearest to 0.1.
    printed = float(input_format.format_value(code) if input_format.as_float else input_format.decode_scalar(code))
    if is_outside and literals.to_float(value) != printed:
        index += inward_sign
    return index, value

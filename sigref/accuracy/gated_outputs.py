"""Inverts a gated output y: finds the values v of the gate for which v · u rounds to y."""

from collections.abc import Iterator

import numpy as np

from sigref.formats.registry import Floats, Format
from sigref.loops.records import Array, ErrorSpec


def list_gate_candidates(
    output_format: Format, error_spec: ErrorSpec, y: Floats, u: Floats, gate_values: Array
) -> Iterator[tuple[Array, Floats]]:
    """Yield indices into `y`, each with a value v of the gate for which v · `u` gives that output.

    `gate_values` are the gate's oracle values. If any such v passes for the gate, then one of those yielded does.
    """
    with np.errstate(all="ignore"):
        exact = gate_values["high"] / gate_values["scale"]
        is_nan = np.isnan(y)
        is_scaled = np.isfinite(u) & (u != 0)
        low, high = np.sort(_get_rounding_interval(output_format, error_spec, y) / u, axis=0)
        nearest = np.clip(exact, low, high)
        for _ in range(2 if output_format.bits == 64 else 0):  # there the exact endpoints are not representable
            nearest = np.where((nearer := np.nextafter(nearest, exact)) * u == y, nearer, nearest)
        signed_exact = np.copysign(np.where(np.signbit(exact) == np.signbit(y * u), exact, 5e-324), y * u)
        candidates = [
            (is_scaled & ~is_nan, nearest),
            (is_scaled & ((y == 0) | np.isinf(y)), y / u),
            (np.isinf(u) & np.isinf(y), signed_exact),
            (is_nan, y),
            (is_nan & np.isinf(u), np.copysign(0, exact)),
            (is_nan & (u == 0), np.copysign(np.inf, exact)),
            ((y == 0) & (u == 0), np.clip(exact, -error_spec.max_finite, error_spec.max_finite)),
        ]
    # A NaN gate gives only NaN.
    usable = ((mask & ~np.isnan(u) & (is_nan | ~np.isnan(values)), values) for mask, values in candidates)
    return ((indices, values[indices]) for mask, values in usable if len(indices := np.flatnonzero(mask)))


def _get_rounding_interval(output_format: Format, error_spec: ErrorSpec, y: Floats) -> Floats:
    """Return the minimum and maximum number that rounds, or is flushed, to each output in `y`."""
    # For rounding, infinity counts as the next value after the largest finite one.
    overflow_magnitude = error_spec.max_finite + np.ldexp(error_spec.eps, np.frexp(error_spec.max_finite)[1] - 1)
    ordinals = output_format.to_ordinals(output_format.encode(np.nan_to_num(y, posinf=np.inf, neginf=-np.inf)))
    clipped_y = np.clip(y, -overflow_magnitude, overflow_magnitude)
    endpoints = []
    for sign in (-1, 1):
        is_outermost = sign * y == output_format.value_limits[1]
        neighbour = np.clip(
            output_format.decode(output_format.from_ordinals(np.clip(ordinals + sign, *output_format.ordinal_limits))),
            -overflow_magnitude,
            overflow_magnitude,
        )
        endpoint = np.where(
            is_outermost, sign * np.inf, clipped_y / 2 + neighbour / 2 if output_format.bits < 64 else y
        )
        endpoints.append(
            np.where((y == 0) & bool(error_spec.flush_to_zero), sign * error_spec.smallest_normal, endpoint)
        )
    return np.stack(endpoints)

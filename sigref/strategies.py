"""Hypothesis strategies for your own property tests. They favour the inputs where sigmoids go wrong."""

import math
from typing import Any

import numpy as np
from hypothesis import strategies as st

from sigref.errors import UsageError
from sigref.formats.registry import ALL_FLOATS, Format, normalize_dtype_name
from sigref.functions.catalog import BUILT_IN
from sigref.functions.operation import Operation
from sigref.inputs import edge_cases, sampling

__all__ = ["batches", "finite", "floats", "inputs", "special_values"]
MAX_UNSATURATED_MAGNITUDE = 128.0


def _make_code_strategy(float_format: Format, low: float, high: float, allow_nan: bool) -> st.SearchStrategy[int]:
    """Return a strategy for the codes of the values in [`low`, `high`]. They shrink toward short decimals near 0."""
    first, last = sampling.get_ordinal_range(float_format, low, high)

    def ordinal_to_code(ordinal: int) -> int:
        return int(float_format.from_ordinals(np.array([ordinal]))[0])

    minimum = float_format.decode_scalar(ordinal_to_code(first))
    maximum = float_format.decode_scalar(ordinal_to_code(last))
    unsaturated = (max(minimum, -MAX_UNSATURATED_MAGNITUDE), min(maximum, MAX_UNSATURATED_MAGNITUDE))
    choices = [st.floats(a, b).map(float_format.round_to_code) for a, b in (unsaturated, (minimum, maximum)) if a <= b]
    choices.append(st.integers(first, last).map(ordinal_to_code))
    edge_codes = np.concatenate(
        [
            edge_cases.get_special_values(float_format),
            edge_cases.get_boundary_inputs(Operation.from_names("sigmoid", float_format.name)),
        ]
    )
    values = float_format.decode(edge_codes)
    edge_codes = edge_codes[((values >= minimum) & (values <= maximum)) | (np.isnan(values) & allow_nan)]
    if len(edge_codes):
        choices.append(st.sampled_from(edge_codes.tolist()))
    return st.one_of(*choices)


def _get_float_format(dtype: Any) -> Format:
    name = normalize_dtype_name(dtype)
    if name not in ALL_FLOATS:
        raise UsageError(f"strategies are for float types, not {name}.")
    return ALL_FLOATS[name]


def floats(
    dtype: Any = "float32", min_value: float | None = None, max_value: float | None = None
) -> st.SearchStrategy[Any]:
    """Return a strategy for NumPy scalars of `dtype` from `min_value` to `max_value`.

    Without bounds, they include ±inf and NaNs.
    """
    float_format = _get_float_format(dtype)
    low = -math.inf if min_value is None else min_value
    high = math.inf if max_value is None else max_value
    codes = _make_code_strategy(float_format, low, high, allow_nan=min_value is None and max_value is None)
    return codes.map(lambda code: float_format.to_native(float_format.make_codes(code))[0])


def finite(dtype: Any = "float32") -> st.SearchStrategy[Any]:
    """Return a strategy for finite NumPy scalars of `dtype`."""
    max_finite = float(np.finfo(float).max)
    return floats(dtype, -max_finite, max_finite)


def special_values(dtype: Any = "float32") -> st.SearchStrategy[Any]:
    """Return a strategy for ±0, ±1, the extreme subnormal and normal numbers, ±inf and NaNs of `dtype`."""
    float_format = _get_float_format(dtype)
    return st.sampled_from(list(float_format.to_native(edge_cases.get_special_values(float_format))))


def inputs(function: str = "sigmoid", dtype: Any = "float32") -> st.SearchStrategy[tuple[Any, ...]]:
    """Return a strategy for tuples of `dtype` arguments in the domain of the built-in `function`."""
    built_in = BUILT_IN.get_function(function)
    intervals = [built_in.domain, built_in.checked_interval][: built_in.arity]
    return st.tuples(*(floats(dtype, *interval) for interval in intervals))


def batches(dtype: Any = "float32", min_size: int = 0, max_size: int = 130) -> st.SearchStrategy[Any]:
    """Return a strategy for arrays of `min_size` to `max_size` values from `floats(dtype)`."""
    native_dtype = _get_float_format(dtype).native_dtype
    return st.lists(floats(dtype), min_size=min_size, max_size=max_size).map(
        lambda values: np.array(values, native_dtype)
    )

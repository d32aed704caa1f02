"""Fixed inputs at which kernels often fail: special values, common thresholds, and hard-to-round cases."""

import csv
import math
from functools import cache, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from sigref.formats.registry import COMMON_FLOATS, Codes, FloatFormat, Floats, Format
from sigref.functions.catalog import Function
from sigref.functions.operation import Operation
from sigref.storage.files import SPECS_DIRECTORY

HARD_CASES_PATH = SPECS_DIRECTORY / "hard-cases.csv"
MAX_EXTREME_BREAKPOINTS = 8  # among the extreme inputs, each of which costs several calls


def sort_unique_codes(number_format: Format, codes: Codes) -> Codes:
    """Return the distinct `codes` in ascending order of value."""
    return codes_from_order_indices(number_format, number_format.to_order_indices(codes))


def codes_from_order_indices(number_format: Format, order_indices: Codes) -> Codes:
    """Return the distinct codes at `order_indices`, in ascending order. The argument is sorted in place."""
    order_indices.sort()
    order_indices = order_indices[np.append(True, order_indices[1:] != order_indices[:-1])[: len(order_indices)]]
    for start in range(0, len(order_indices), 1 << 16):
        chunk = order_indices[start : start + (1 << 16)]
        chunk[:] = number_format.from_order_indices(chunk)
    codes: Codes = order_indices
    return codes


def add_neighbours(number_format: Format, codes: Codes, max_offset: int) -> Codes:
    """Return the sorted, distinct codes within `max_offset` ULP of `codes`. NaNs are dropped."""
    ordinals = number_format.to_ordinals(codes[~number_format.is_nan(codes)])[:, None] + np.arange(
        -max_offset, max_offset + 1
    )
    return sort_unique_codes(
        number_format, number_format.from_ordinals(np.clip(ordinals.ravel(), *number_format.ordinal_limits))
    )


def scale_to_domain(function: Function, scores: Floats) -> Floats:
    """Map `scores`, which are on the scale of a sigmoid's input, to the scale and domain of `function`."""
    low, high = function.domain
    if low == -math.inf and high == math.inf:
        return scores * function.x_scale
    with np.errstate(over="ignore"):
        if math.isfinite(high - low):
            arguments: Floats = low + (high - low) / (1 + np.exp(-scores))
        else:
            endpoint, inward_sign = (low, 1) if math.isfinite(low) else (high, -1)
            scores = inward_sign * scores
            arguments = endpoint + inward_sign * function.x_scale * np.where(scores > 0, 1 + scores, np.exp(scores))
    return arguments


def get_breakpoints(function: Function) -> Floats:
    """Return the finite breakpoints and domain endpoints of `function`, in ascending order."""
    x = np.array([*function.breakpoints, *function.domain])
    return np.unique(x[np.isfinite(x)])


def _with_both_signs(*magnitudes: Floats | list[float]) -> Floats:
    joined = np.concatenate(magnitudes)
    return np.concatenate([joined, -joined])


def encode_saturating(number_format: Format, values: ArrayLike) -> Codes:
    """Round `values` to codes. In a format without infinities, overflow saturates instead of giving NaN."""
    return number_format.encode(np.clip(np.asarray(values, float), *number_format.value_limits))


@cache
def get_special_values(number_format: Format) -> Codes:
    """Return the codes of ±0, ±0.5, ±1, the extreme subnormal and normal numbers, ±inf and each kind of NaN.

    For a quantized format, return its extremes, 0 and ±1, each with its neighbours.
    """
    if not (float_format := number_format.as_float):
        return add_neighbours(number_format, number_format.encode([-math.inf, -1, 0, 1, math.inf]), 1)
    min_normal_code = 1 << (float_format.precision - 1)
    max_positive_code = float_format.sign_bit - 1
    positive_codes = [
        0,
        1,
        min_normal_code // 2,
        min_normal_code - 1,
        min_normal_code,
        *number_format.encode([0.5, 1]).tolist(),
        float_format.nan_code & max_positive_code,
        max_positive_code,
    ]
    positive_codes += [min(float_format.max_finite_code + offset, max_positive_code) for offset in range(3)]
    return sort_unique_codes(
        number_format,
        number_format.make_codes([code | sign for code in positive_codes for sign in (0, float_format.sign_bit)]),
    )


def _get_exp_thresholds(float_format: FloatFormat) -> Floats:
    """Return each |x| at which exp(±x) overflows, becomes subnormal, underflows to 0, or is absorbed by 1.

    Overflow is first, and absorption last.
    """
    exponents = [math.log2(float_format.max_finite), -float_format.min_exponent]
    exponents += [float_format.precision - extra - base for extra in (0, 1) for base in (0, float_format.min_exponent)]
    return np.array([exponent * math.log(2) for exponent in (*exponents, float_format.precision + 1)])


@lru_cache(maxsize=8)
def get_boundary_inputs(operation: Operation) -> Codes:
    """Return codes around the breakpoints of `operation`, and around exp's thresholds in each likely working format."""
    input_format = operation.input_format
    function = operation.function
    formats = [*COMMON_FLOATS.values(), *filter(None, [input_format.as_float, operation.output_format.as_float])]
    thresholds = np.concatenate([_get_exp_thresholds(float_format) for float_format in formats])
    scores = _with_both_signs(thresholds)
    values = np.concatenate([scale_to_domain(function, scores), scores, get_breakpoints(function)])
    return add_neighbours(input_format, input_format.encode(values), 1)


@lru_cache(maxsize=8)
def get_extreme_inputs(operation: Operation) -> Codes:
    """Return one input for each special path of a kernel. The bounds of `operation` replace those outside them."""
    input_format = operation.input_format
    bounds = operation.bounds
    codes = get_special_values(input_format)
    if float_format := input_format.as_float:
        overflow, *_, saturation = _get_exp_thresholds(float_format)
        scores = _with_both_signs([saturation + 3, overflow + 1, 2 * overflow])
        magnitudes = _with_both_signs([0, input_format.decode_scalar(1), 1, float_format.max_finite, math.inf])
        breakpoints = get_breakpoints(operation.function)[:MAX_EXTREME_BREAKPOINTS]
        codes = input_format.encode([*scale_to_domain(operation.function, scores), *breakpoints, *magnitudes, math.nan])
    if bounds:
        codes = np.append(codes[bounds.contains_codes(input_format, codes)], bounds.get_endpoint_codes(input_format))
    return sort_unique_codes(input_format, codes)


@cache
def list_round_numbers(dense: bool) -> Floats:
    """Return common literals of both signs: integers, halves, decimals and powers of 2 and 10. `dense` adds more."""
    decades = np.array([float(f"{digit}e{power}") for digit in (1, 2, 4, 5) for power in range(-40, 39)])
    magnitudes = [
        np.arange(256) / 2,
        2.0 ** np.arange(-64, 65),
        np.arange(130, 1200, 10.0),
        decades[decades > 1e-9][::2],
    ]
    if dense:
        magnitudes += [np.arange(2400) / 2, np.arange(1024) / 8, np.arange(11_000) / 100, np.arange(1000) / 1000]
        magnitudes += [np.arange(7000, 7500) / 10, np.arange(100) * 100.0, 2.0 ** np.arange(-1074, 1024), decades]
        magnitudes += [10.0 ** np.arange(-307, 309), 1 - 10.0 ** np.arange(-16, 0), 1 - 2.0 ** np.arange(-53, 0)]
    return _with_both_signs(*magnitudes)


@lru_cache(maxsize=8)
def get_threshold_inputs(operation: Operation, dense: bool = True) -> Codes:
    """Return round numbers, boundary inputs and the boundaries of exp's range reduction, with their neighbours."""
    input_format = operation.input_format
    function = operation.function
    reduction_boundaries = _with_both_signs(np.arange(2200 if dense else 0) * math.log(2) / 2, np.arange(256) / 2)
    values = np.concatenate([list_round_numbers(dense), scale_to_domain(function, reduction_boundaries)])
    return add_neighbours(
        input_format, np.concatenate([input_format.encode(values), get_boundary_inputs(operation)]), 1
    )


def get_hard_cases(operation: Operation) -> Codes:
    """Return the inputs of `operation` whose exact values are nearest to a tie, from `tools/find_hard_cases.py`."""
    codes = _load_hard_cases().get((operation.function.name, operation.input_format.name), [])
    return sort_unique_codes(operation.input_format, operation.input_format.make_codes(codes))


@cache
def _load_hard_cases() -> dict[tuple[str, str], list[int]]:
    """Return the input codes in `HARD_CASES`, by function name and dtype."""
    codes_by_operation: dict[tuple[str, str], list[int]] = {}
    for row in csv.DictReader(HARD_CASES_PATH.read_text("utf-8").splitlines()):
        codes_by_operation.setdefault((row["function"], row["dtype"]), []).append(int(row["input"], 16))
    return codes_by_operation

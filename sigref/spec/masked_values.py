"""Propagates the mask of unchecked outputs through a scenario's expressions.

An output is unchecked if the profile does not cover its input, or if that input was out of bounds and another was
sent instead. A condition is neither true nor false where it depends on such an output.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from sigref.formats.registry import Mask
from sigref.spec.values import ExactArray, is_any_nonzero


class MaskedValue(NamedTuple):
    """Numbers or a condition, some of whose elements are unchecked. A value with no such element is not wrapped."""

    value: Any
    unchecked: Mask


def apply_mask(value: Any, unchecked: Any) -> Any:
    """Return `value` as a `MaskedValue`, or unchanged if `unchecked` is None or all false."""
    if unchecked is None or not is_any_nonzero(unchecked):
        return value
    return MaskedValue(value, np.broadcast_to(unchecked, value.shape))


def strip_mask(value: Any) -> Any:
    """Return `value` without its mask, if it has one."""
    return value.value if isinstance(value, MaskedValue) else value


def _get_mask(value: Any) -> Mask:
    return value.unchecked if isinstance(value, MaskedValue) else np.zeros(value.shape, bool)


def call_with_masks(name: str, function: Callable[..., Any], operands: list[Any]) -> Any:
    """Call `function`, which implements `name`, on `operands`, and mask what depends on their masked elements."""
    if name == "all":
        ((condition, unchecked),) = operands
        return apply_mask(function(condition | unchecked), unchecked.all())
    result = function(*map(strip_mask, operands))
    unchecked = _get_mask(result)
    result = strip_mask(result)
    if name == "len":
        return result
    if name == "[]":
        return apply_mask(result, np.concatenate([_get_mask(operand).ravel() for operand in operands]))
    if name in ("[i]", "[:]") and not any(isinstance(operand, MaskedValue) for operand in operands[1:]):
        return apply_mask(result, function(ExactArray(operands[0].unchecked), *operands[1:]).approx > 0)
    for operand in operands:
        if isinstance(operand, MaskedValue):
            is_elementwise = operand.unchecked.shape == result.shape
            unchecked = unchecked | (operand.unchecked if is_elementwise else operand.unchecked.any())
    if name in ("and", "or"):  # one checked operand can short-circuit these
        is_decisive = ((strip_mask(operand) == (name == "or")) & ~_get_mask(operand) for operand in operands)
        unchecked = unchecked & ~reduce(np.logical_or, is_decisive)
    return apply_mask(result, unchecked)

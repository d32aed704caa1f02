"""Exact float64 arithmetic, and the decorators that every loop is compiled with."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from sigref.loops.intrinsics import fma

F = TypeVar("F", bound=Callable[..., Any])
INFINITY = np.inf
EXPONENT_BITS = 0x7FF << 52


def _make_decorator(**options: Any) -> Callable[[F], F]:
    # No loop allocates or raises, so the code does not need Numba's runtime.
    common_options = {
        "error_model": "numpy",
        "_nrt": False,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "no_rewrites": True,
    }
    return cast(Callable[[F], F], numba.njit(**common_options, **options))


def compile_loop(function: F) -> F:
    """Compile `function` with Numba when it is first used."""
    return _make_decorator()(function)


def compile_inline(function: F) -> F:
    """Compile `function` for a loop body, which must be inlined and branch-free for the loop to be vectorised."""
    return _make_decorator(forceinline=True)(function)


@compile_inline
def to_bits(value: float) -> Any:
    """Return the bit pattern of the float64 `value`, as an int64."""
    return np.float64(value).view(np.int64)


@compile_inline
def from_bits(bits: Any) -> Any:
    """Return the float64 with bit pattern `bits`."""
    return np.int64(bits).view(np.float64)


@compile_inline
def decode_float32(code: Any) -> Any:
    """Return the float32 with bit pattern `code`, as a float64."""
    return np.float64(np.int32(code).view(np.float32))


@compile_inline
def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` or `if_false` by `condition`. Both are already evaluated, so this compiles to no branch."""
    return if_true if condition else if_false


@compile_inline
def minimum(a: float, b: float) -> float:
    """Return the smaller of `a` and `b`; `b` if they are equal or either is NaN."""
    return a if a < b else b


@compile_inline
def maximum(a: float, b: float) -> float:
    """Return the larger of `a` and `b`; `b` if they are equal or either is NaN."""
    return a if a > b else b


@compile_inline
def two_sum(a: float, b: float) -> tuple[float, float]:
    """Return `a` + `b` rounded, and its exact rounding error (Knuth's TwoSum)."""
    total = a + b
    b_virtual = total - a
    return total, (a - (total - b_virtual)) + (b - b_virtual)


@compile_inline
def invert_power_of_two(power_of_two: float) -> Any:
    """Return 1 / `power_of_two`, which must be positive and normal, without a division."""
    return from_bits((2046 << 52) - to_bits(power_of_two))


@compile_inline
def two_product(a: float, b: float) -> tuple[float, float]:
    """Return `a` · `b` rounded, and its rounding error, which is exact unless it underflows."""
    product = a * b
    return product, fma(a, b, -product)


@compile_inline
def floor_log2(value: float) -> Any:
    """Return floor(log2 |`value`|), for a finite, nonzero `value`."""
    is_tiny = abs(value) < 2.0**-1000
    return ((to_bits(select(is_tiny, value * 2.0**100, value)) >> 52) & 0x7FF) - 1023 - 100 * is_tiny


@compile_inline
def scale_by_power_of_two(value: float, exponent: int) -> Any:
    """Return `value` · 2^`exponent`, with `exponent` clamped to ±2040."""
    exponent = min(max(exponent, -2040), 2040)
    return value * from_bits(((exponent >> 1) + 1023) << 52) * from_bits((exponent - (exponent >> 1) + 1023) << 52)

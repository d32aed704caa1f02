"""Chebyshev series on [−1, 1], with fixed-point integer coefficients so that rounding errors are negligible."""

import math
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np
from mpmath import libmp
from mpmath.libmp.libelefun import mpf_cos_pi
from mpmath.libmp.libmpf import to_fixed

from sigref.loops.records import Array

FRACTION_BITS = 160  # of the nodes and of the interpolation matrix
_BISECTION_MATRIX_SIZE = 48  # smaller matrices are sliced from one of this size


class Series(NamedTuple):
    """A Chebyshev series within `error` of a function. `coefficients` and `error` are in units of 2^exponent."""

    coefficients: Array
    error: int
    exponent: int

    @classmethod
    def from_node_values(cls, values: list[int], value_error: int, exponent: int) -> "Series":
        """Interpolate `values`, which are the function's at `compute_nodes`, each to within `value_error`.

        The error is an estimate. Coefficients that decay geometrically leave a tail below the last two, and
        interpolation at most doubles it. The Lebesgue constant of up to 64 nodes is below 4.
        """
        coefficients = _build_interpolation_matrix(len(values)).dot(np.array(values, object)) >> FRACTION_BITS
        error = 2 * (abs(coefficients[-1]) + abs(coefficients[-2])) + 4 * value_error + len(values)
        return cls(coefficients, error, exponent)

    @property
    def min_magnitude(self) -> int:
        """A lower bound on the function's magnitude, since |T_k| ≤ 1. It is negative if there may be a root."""
        return int(2 * abs(self.coefficients[0]) - sum(abs(self.coefficients)) - self.error)

    def truncate_to(self, count: int) -> "Series":
        """Return the series of the first `count` coefficients, with the others added to the error."""
        error = self.error + sum(abs(self.coefficients[count:]))
        return self._replace(coefficients=self.coefficients[:count], error=error)

    def bisect_domain(self) -> tuple["Series", "Series"]:
        """Return the series of the same function on [−1, 0] and on [0, 1], each mapped to [−1, 1]."""
        count = len(self.coefficients)
        matrix = _build_bisection_matrix(count)
        even, odd = (matrix[:, parity::2].dot(self.coefficients[parity::2]) for parity in (0, 1))
        lower = even - odd  # the upper half of f(−t), which the next line reflects back
        lower[1::2] *= -1
        return self._make_trimmed_series(lower >> count), self._make_trimmed_series((even + odd) >> count)

    def _make_trimmed_series(self, coefficients: Array) -> "Series":
        """Return a series of the rounded `coefficients`, without trailing ones that are negligible next to `error`."""
        count = len(coefficients)
        while count > 2 and abs(coefficients[count - 1]) * 64 < self.error:
            count -= 1
        return Series(coefficients, self.error + len(coefficients), self.exponent).truncate_to(count)

    def to_monomial_basis(self, *, from_zero: bool = False) -> Array:
        """Return the coefficients of 1, u, u², …, with the domain mapped to u in [−1, 1], or [0, 1] if `from_zero`."""
        coefficients: Array = _build_monomial_matrix(len(self.coefficients), from_zero).dot(self.coefficients)
        return coefficients


@cache
def _compute_cosines(count: int) -> list[int]:
    """Return cos(k π / (2 `count`)) in fixed point, for k from 0 to 4 `count` − 1."""
    angles = (libmp.from_rational(k, 2 * count, FRACTION_BITS + 10) for k in range(4 * count))
    return [int(to_fixed(mpf_cos_pi(angle, FRACTION_BITS + 10), FRACTION_BITS)) for angle in angles]


def compute_nodes(count: int, start: Fraction, end: Fraction) -> list[Fraction]:
    """Return `count` Chebyshev nodes between `start` and `end`, which exclude the midpoint if `count` is even."""
    denominator = math.lcm(start.denominator, end.denominator)
    first = int(start * denominator)
    last = int(end * denominator)
    midpoint = (first + last) << FRACTION_BITS
    cosines = _compute_cosines(count)[1 : 2 * count : 2]
    return [Fraction(midpoint + (last - first) * cosine, denominator << (FRACTION_BITS + 1)) for cosine in cosines]


@cache
def _build_interpolation_matrix(count: int) -> Array:
    """Return the fixed-point discrete cosine transform from the values at `count` nodes to coefficients."""
    cosines = _compute_cosines(count)
    rows = [
        [cosines[k * (2 * j + 1) % (4 * count)] * min(k + 1, 2) // count for j in range(count)] for k in range(count)
    ]
    return np.array(rows, object)


def _apply_recurrence(count: int, first_column: Array, times_4v: Array) -> Array:
    """Return a column for each T_k(v), by T_(k+1) = 2v T_k − T_(k−1). The matrix `times_4v` multiplies by 4v."""
    columns = [first_column, times_4v.dot(first_column) // 4]
    while len(columns) < count:
        columns.append(times_4v.dot(columns[-1]) // 2 - columns[-2])
    return np.stack(columns[:count], axis=1)


def _make_diagonal(count: int, offset: int) -> Array:
    return np.eye(count, k=offset, dtype=int).astype(object)


@cache
def _build_bisection_matrix(count: int) -> Array:
    """Return T_k((t + 1) / 2) in the basis T_j(t), times 2^`count`. It is triangular, so it contains smaller ones."""
    if count < _BISECTION_MATRIX_SIZE:
        return _build_bisection_matrix(_BISECTION_MATRIX_SIZE)[:count, :count] >> (_BISECTION_MATRIX_SIZE - count)
    identity = _make_diagonal(count, 0)
    times_2t = _make_diagonal(count, 1) + _make_diagonal(count, -1)  # 2t T_j = T_(j+1) + T_|j−1|
    times_2t[1, 0] = 2
    return _apply_recurrence(count, identity[0] << count, times_2t + 2 * identity)


@cache
def _build_monomial_matrix(count: int, from_zero: bool) -> Array:
    """Return T_k(u), or T_k(2u − 1) if `from_zero`, in the basis 1, u, u², …."""
    times_u = _make_diagonal(count, -1)
    identity = _make_diagonal(count, 0)
    return _apply_recurrence(count, identity[0], 8 * times_u - 4 * identity if from_zero else 4 * times_u)

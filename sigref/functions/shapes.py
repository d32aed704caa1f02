"""The shape of a formula: its domain, its breakpoints and where it saturates.

Apart from the breakpoints, it is estimated from samples. It guides input generation and exposes false declarations.
"""

import math
import pickle
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import mpmath
import numpy as np

from sigref.expressions import segments
from sigref.expressions.evaluation import evaluate_approximately
from sigref.expressions.graph import Formula
from sigref.expressions.segments import Breakpoint, ordinal_to_float64
from sigref.formats.bisection import bisect_predicate
from sigref.formats.literals import to_float
from sigref.formats.registry import FLOAT64, Floats, Mask
from sigref.storage.cache import get_or_build, hash_packages

SIGMOID_SATURATION_POINT = 32.0
POWERS_OF_TWO = 2.0 ** np.arange(-4, 17)
SAMPLE_MAGNITUDES = np.concatenate(
    [POWERS_OF_TWO, 1.5 * POWERS_OF_TWO[:10], 2.0 ** np.array([-149, -40, -12, 30, 127])]
)
NEGLIGIBLE_CURVATURE = 2.0**-30  # a relative deviation from a line below this is lost in float32


class CurveShape(NamedTuple):
    """Samples of a unary formula, and the properties estimated from them."""

    x: Floats  # ascending
    y: Floats  # NaN where the formula is undefined
    breakpoints: list[Breakpoint]
    domain: tuple[float, float]  # the minimum and maximum input at which the formula is defined
    saturation_point: float  # the |x| beyond which it is linear on both sides; the sigmoid's, if there is none

    @property
    def changes_sign(self) -> bool:
        """Whether there are both negative and positive samples."""
        return bool((self.y < 0).any() and (self.y > 0).any())


@cache
def get_cache_key() -> tuple[str, str]:
    """Return a key for all the code that the value of a formula depends on."""
    return mpmath.__version__, hash_packages("functions", "expressions", "formats")


@lru_cache(maxsize=256)
def get_curve_shape(formula: Formula) -> CurveShape:
    """Return the shape of the unary `formula`, from the disk cache if possible."""
    shape: CurveShape = pickle.loads(
        get_or_build("shape", (formula.digest, get_cache_key()), lambda: pickle.dumps(_compute_curve_shape(formula)))
    )
    return shape


def sample_formula(formula: Formula, xs: Sequence[float] | Floats) -> Floats:
    """Return the approximate value of `formula` at each of `xs`, with NaN where it is undefined."""
    return np.array([to_float(evaluate_approximately(formula, (float(x),))) for x in xs])


def _compute_curve_shape(formula: Formula) -> CurveShape:
    breakpoints = segments.find_breakpoints(formula)
    breakpoint_x = np.array([breakpoint.x for breakpoint in breakpoints])
    neighbours = [np.nextafter(breakpoint_x, direction) for direction in (-np.inf, np.inf)]
    x = np.unique(np.concatenate([-SAMPLE_MAGNITUDES, [0], SAMPLE_MAGNITUDES, breakpoint_x, *neighbours]))
    x = np.union1d(x[np.isfinite(x)], breakpoint_x[:-1] / 2 + breakpoint_x[1:] / 2)
    y = sample_formula(formula, x)
    defined_indices = np.flatnonzero(~np.isnan(y))
    if not len(defined_indices):
        return CurveShape(x, y, breakpoints, (math.nan, math.nan), SIGMOID_SATURATION_POINT)
    first = defined_indices[0]
    last = defined_indices[-1]
    low = _find_domain_endpoint(formula, x[first], x[first - 1]) if first else -math.inf
    high = _find_domain_endpoint(formula, x[last], x[last + 1]) if last + 1 < len(x) else math.inf
    return CurveShape(x, y, breakpoints, (low, high), _find_saturation_point(x, y))


def _find_domain_endpoint(formula: Formula, inside: float, outside: float) -> float:
    """Return the last float64 from `inside` toward `outside` at which `formula` is defined."""

    def is_undefined(ordinal: int) -> Mask:
        return np.isnan(sample_formula(formula, [ordinal_to_float64(ordinal)]))

    inside_ordinal, outside_ordinal = FLOAT64.to_ordinals(FLOAT64.encode([inside, outside])).tolist()
    return ordinal_to_float64(bisect_predicate(inside_ordinal, outside_ordinal, is_undefined)[0])


def _find_saturation_point(x: Floats, y: Floats) -> float:
    """Return the power of two beyond which the samples (`x`, `y`) are linear on both sides, or the sigmoid's."""
    sides = np.stack([y[x.searchsorted(sign * POWERS_OF_TWO)] for sign in (-1, 1)])
    with np.errstate(all="ignore"):  # on a line, f(x) = f(2x) − (f(4x) − f(2x)) / 2
        curvatures = abs(sides[:, :-2] - sides[:, 1:-1] + (sides[:, 2:] - sides[:, 1:-1]) / 2)
        is_linear = curvatures < NEGLIGIBLE_CURVATURE * np.maximum(abs(sides[:, :-2]), 1)
    curved_indices = np.flatnonzero(~is_linear.all(axis=0))
    if len(curved_indices) and curved_indices[-1] + 3 < len(POWERS_OF_TWO):
        return float(POWERS_OF_TWO[curved_indices[-1] + 1])
    return SIGMOID_SATURATION_POINT


def find_range_violation(x: Floats, y: Floats, low: float, high: float) -> str | None:
    """Describe the sample (`x`, `y`) outside [`low`, `high`] whose |x| is nearest to 1, or return None."""
    for index in sorted(np.flatnonzero((y < low) | (y > high)), key=lambda index: abs(math.log(abs(x[index]) or 1)))[
        :1
    ]:
        return f"at {x[index]:.17g} it is {y[index]:.17g}"
    return None


def find_monotonicity_violation(x: Floats, y: Floats, monotonicity: int) -> str | None:
    """Describe the largest violation of `monotonicity` (±1) by `y` at ascending `x`, or return None. NaN is skipped."""
    x = x[~np.isnan(y)]
    y = y[~np.isnan(y)]
    with np.errstate(invalid="ignore"):
        differences = np.nan_to_num(np.diff(y) * monotonicity)
    if not (differences < 0).any():
        return None
    index = int(differences.argmin())
    return f"it goes from {y[index]:.17g} at {x[index]:.17g} to {y[index + 1]:.17g} at {x[index + 1]:.17g}"

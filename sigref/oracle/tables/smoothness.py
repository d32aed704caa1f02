"""Decides whether a formula is smooth enough over an interval for a fit to samples to be trusted.

A fit would miss a peak that lies between its samples. A peak requires the argument of some primitive to cross that
primitive's transition region, or the dominant term of a denominator to change. Interval arithmetic excludes both.
"""

import math

from sigref.expressions import intervals
from sigref.expressions.enclosures import Enclosure, Evaluation, SingularityError, UndecidedSignError
from sigref.expressions.graph import Formula, Op, walk_nodes

TRANSITION_OPS = (Op.EXP, Op.TANH, Op.ERF, Op.ATAN)  # each has a transition region of width about 1, around 0
MAX_VARIATION_BITS = 2  # an argument that varies by less than 2^this cannot hide a transition
SATURATION_EXPONENT = 4  # an argument of at least 2^(this − 1) is beyond the transition region
MAX_SMOOTH_POWER = 8  # up to this exponent, a power is as smooth as the fitted polynomial


class SmoothnessCheck:
    """Tests intervals of x for features of `formula` that sampling could miss."""

    def __init__(self, formula: Formula) -> None:
        nodes = [node for node in walk_nodes(formula) if node.free_variables]
        self._formula = formula
        self._transition_arguments = [node.operands[0] for node in nodes if node.op in TRANSITION_OPS]
        self._steep_arguments = [node.operands[-1] for node in nodes if _is_steep_near_zero(node)]

    def is_smooth(self, low: float, high: float) -> bool:
        """Return True if the formula is smooth on [`low`, `high`]. Raise `DomainError` if it is nowhere defined."""
        evaluation = Evaluation([Enclosure.from_endpoints(low, high)], 128)
        try:
            evaluation(self._formula)
        except (UndecidedSignError, SingularityError):
            return False
        if not all(_avoids_transition(evaluation, argument) for argument in self._transition_arguments):
            return False
        return all(_has_stable_dominant_term(evaluation, argument) for argument in self._steep_arguments)


def _is_steep_near_zero(node: Formula) -> bool:
    return node.op in (Op.DIVIDE, Op.LOG, Op.SQRT) or (node.op is Op.POWER and node.number > MAX_SMOOTH_POWER)


def _compute_exponent_range(evaluation: Evaluation, formula: Formula) -> tuple[float, float]:
    """Return the exponent bounds of the minimum and the maximum magnitude of `formula` in `evaluation`."""
    interval = evaluation.to_interval(evaluation(formula))
    has_one_sign = intervals.get_sign(interval) is not None
    min_exponent = min(map(intervals.get_exponent_bound, interval)) if has_one_sign else -math.inf
    return min_exponent, intervals.get_max_exponent(interval)


def _avoids_transition(evaluation: Evaluation, argument: Formula) -> bool:
    """Return True if `argument` varies too little to hide a transition, or stays beyond the transition region."""
    width = intervals.compute_width(evaluation.to_interval(evaluation(argument)))
    if intervals.get_exponent_bound(width) <= MAX_VARIATION_BITS:
        return True
    is_saturated = _compute_exponent_range(evaluation, argument)[0] >= SATURATION_EXPONENT
    return is_saturated and _has_stable_dominant_term(evaluation, argument)


def _has_stable_dominant_term(evaluation: Evaluation, formula: Formula) -> bool:
    """Return True if `formula` varies little, or if the same term dominates each of its sums throughout."""
    min_exponent, max_exponent = _compute_exponent_range(evaluation, formula)
    if max_exponent <= min_exponent + MAX_VARIATION_BITS:
        return True
    if formula.op is Op.ADD:
        a, b = formula.operands
        return any(
            _compute_exponent_range(evaluation, larger)[0] > _compute_exponent_range(evaluation, smaller)[1]
            and _has_stable_dominant_term(evaluation, larger)
            for larger, smaller in ((a, b), (b, a))
        )
    if formula.op in (Op.MULTIPLY, Op.DIVIDE, Op.POWER):
        return all(_has_stable_dominant_term(evaluation, operand) for operand in formula.operands)
    return True  # x itself, or a primitive whose argument is checked separately

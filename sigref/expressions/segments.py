"""Splits the x axis where a formula changes branch. Within a segment, the formula is smooth and has no branch.

The boundaries are proved by interval arithmetic, not found by sampling, so no case is missed however narrow it is.
"""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

from sigref.errors import UsageError
from sigref.expressions import graph
from sigref.expressions.derivatives import differentiate
from sigref.expressions.enclosures import DomainError, Enclosure, Evaluation, SingularityError, UndecidedSignError
from sigref.expressions.evaluation import iterate_precisions
from sigref.expressions.graph import UNDEFINED, Formula, Op
from sigref.formats.registry import FLOAT64

MAX_SIGN_TESTS = 6_000
MAX_DOMAIN_SIGN_TESTS = 1_000  # for a branch that only bounds the domain, which need not be located
MAX_ORDINAL = FLOAT64.max_finite_code
# In place of the sign of a condition:
OUTSIDE_DOMAIN = 2  # the condition is undefined
UNRESOLVED = 3  # the sign at a single input is undecided, so that input keeps the unsimplified formula


class Segment(NamedTuple):
    """The float64 inputs of one sign with ordinals from `first` to `last`, and the formula that applies to them."""

    first: int
    last: int
    formula: Formula  # may contain a branch if the segment is a single input


class Breakpoint(NamedTuple):
    """An input `x` where two branches meet, and the nearest numbers that are certain to lie on each side of it."""

    x: float
    below: Fraction
    above: Fraction


class _SignRange(NamedTuple):
    """The sign of a condition at the ordinals from `first` to `last`."""

    sign: int
    first: int
    last: int


def ordinal_to_float64(ordinal: int) -> float:
    """Return the float64 with the given `ordinal`. The ordinal 0 gives +0."""
    return FLOAT64.decode_scalar(abs(ordinal)) * (-1 if ordinal < 0 else 1)


@lru_cache(maxsize=256)
def split_into_segments(formula: Formula) -> list[Segment]:
    """Return the maximal segments of `formula` in ascending order. They cover all finite inputs except zero."""
    splitter = _Splitter()
    segments = [
        *splitter.split_segment(Segment(-MAX_ORDINAL, -1, formula)),
        *splitter.split_segment(Segment(1, MAX_ORDINAL, formula)),
    ]
    groups = (list(group) for _, group in groupby(segments, lambda segment: (segment.formula, segment.first > 0)))
    return [Segment(group[0].first, group[-1].last, group[0].formula) for group in groups]


def find_breakpoints(formula: Formula) -> list[Breakpoint]:
    """Return the kinks and discontinuities of `formula`, and the endpoints of a declared domain."""
    ordinals = []
    for below, above in pairwise(split_into_segments(formula)):
        if not below.last < 0 < above.first:
            # Of the two adjacent inputs, the one with the shorter significand is the constant in the formula.
            ordinals.append(max(below.last, above.first, key=lambda ordinal: ordinal & -ordinal))
        elif below.formula is not above.formula:
            ordinals.append(0)
    return [_make_breakpoint(formula, ordinal) for ordinal in dict.fromkeys(ordinals)]


def _make_breakpoint(formula: Formula, ordinal: int) -> Breakpoint:
    x = ordinal_to_float64(ordinal)
    conditions = (node.operands[0] for node in graph.walk_nodes(formula) if node.op is Op.BRANCH)
    if any(_compute_sign_at(condition, x) == 0 for condition in conditions):
        return Breakpoint(x, Fraction(x) - Fraction(2) ** -1200, Fraction(x) + Fraction(2) ** -1200)
    return Breakpoint(x, Fraction(ordinal_to_float64(ordinal - 1)), Fraction(ordinal_to_float64(ordinal + 1)))


def _is_domain_assertion(branch: Formula) -> bool:
    """Return True if `branch` has one case, which has a value wherever its condition, a square root, has one."""
    return branch.operands[0].op is Op.SQRT and len(set(branch.operands[1:])) == 1


def _find_next_branch(formula: Formula) -> Formula | None:
    """Return a branch of `formula` that is always evaluated and whose condition has no branch, or None."""
    branches = [node for node in graph.walk_nodes(formula) if node.op is Op.BRANCH and not _is_domain_assertion(node)]
    if not branches:
        return None
    return _find_next_branch(branches[-1].operands[0]) or branches[-1]


class _Splitter:
    """Eliminates the branches of a formula one at a time, within a total of `MAX_SIGN_TESTS`."""

    def __init__(self) -> None:
        self._test_count = 0

    def split_segment(self, segment: Segment) -> Iterator[Segment]:
        """Yield the branch-free segments that partition `segment`, in ascending order."""
        first, last, formula = segment
        if not (branch := _find_next_branch(formula)):
            yield segment
            return
        condition, *cases = branch.operands
        is_domain_check = cases[0] is UNDEFINED and cases[1] is cases[2]  # as in the derivative of a logarithm
        initial_test_count = self._test_count
        sign_ranges = []
        for sign_range in self._partition_by_sign(condition, first, last):
            sign_ranges.append(sign_range)
            if is_domain_check and self._test_count - initial_test_count > MAX_DOMAIN_SIGN_TESTS:
                assertion = graph.make_branch(graph.make_node(Op.SQRT, condition), cases[2], cases[2], cases[2])
                self._test_count = initial_test_count
                simplified = graph.substitute_nodes(formula, {branch: assertion})
                yield from self.split_segment(Segment(first, last, simplified))
                return
        for sign, group in groupby(sign_ranges, lambda sign_range: sign_range.sign):
            ranges = list(group)
            if sign == UNRESOLVED:
                yield Segment(ranges[0].first, ranges[-1].last, formula)
            else:
                selected_case = UNDEFINED if sign == OUTSIDE_DOMAIN else cases[sign + 1]
                simplified = graph.substitute_nodes(formula, {branch: selected_case})
                yield from self.split_segment(Segment(ranges[0].first, ranges[-1].last, simplified))

    def _partition_by_sign(self, condition: Formula, first: int, last: int) -> Iterator[_SignRange]:
        """Bisect the ordinals from `first` to `last` until `condition` has one sign in each range."""
        self._test_count += 1
        low = ordinal_to_float64(first)
        high = ordinal_to_float64(last)
        if self._test_count > MAX_SIGN_TESTS:
            raise UsageError(
                f"sigref cannot determine where its conditions are true, near x = {low:.6g}. "
                "Write each as a comparison of x with a constant."
            )
        sign = _compute_sign_at(condition, low) if first == last else _compute_sign_between(condition, low, high)
        if sign is not None:
            yield _SignRange(sign, first, last)
        else:
            middle = (first + last) // 2
            yield from self._partition_by_sign(condition, first, middle)
            yield from self._partition_by_sign(condition, middle + 1, last)


def _compute_sign_at(condition: Formula, x: float) -> int:
    """Return the sign of `condition` at `x`, or `OUTSIDE_DOMAIN`, or `UNRESOLVED`."""
    try:
        for evaluation in iterate_precisions([Enclosure(Fraction(x))]):
            with suppress(UndecidedSignError):
                return evaluation.get_sign(evaluation(condition))
    except DomainError:
        return OUTSIDE_DOMAIN
    except SingularityError:
        pass
    return UNRESOLVED


def _compute_sign_between(condition: Formula, low: float, high: float) -> int | None:
    """Return the sign of `condition` throughout [`low`, `high`], or `OUTSIDE_DOMAIN`; None if neither is proved."""
    evaluation = Evaluation([Enclosure.from_endpoints(low, high)], 128)
    try:
        value = evaluation(condition)
        with suppress(UndecidedSignError):
            return evaluation.get_sign(value)
        # If the derivative has one sign, the condition is monotonic, and the endpoints decide.
        evaluation.get_sign(evaluation(differentiate(condition)))
    except DomainError:
        return OUTSIDE_DOMAIN
    except (UndecidedSignError, SingularityError):
        return None
    sign = _compute_sign_at(condition, low)
    return sign if sign != UNRESOLVED and sign == _compute_sign_at(condition, high) else None

"""Shares one fit among f(x), −f(x), f(−x) and −f(−x), which are reflections of each other.

Among the built-in functions, softplus shares its fits with log_sigmoid and logistic_loss, and tanh and erf each use
one fit for both signs.
"""

from typing import NamedTuple

import numpy as np

from sigref.expressions import graph
from sigref.expressions.graph import MAX_DEPTH, Formula, Op, X
from sigref.loops.records import Array

_ODD_OPS = (Op.TANH, Op.ATAN, Op.ERF)


class Reflection(NamedTuple):
    """Represents the original formula f, on one side of zero, as f(x) = `y_sign` · `formula`(`x_sign` · x)."""

    formula: Formula
    x_sign: int
    y_sign: int

    def reflect_pieces(self, starts: Array, pieces: Array) -> None:
        """Convert the `starts` and `pieces` of `formula` to those of the original, in place and without rounding."""
        starts *= self.x_sign
        exact_part_signs = self.y_sign * np.where(pieces["times_x"] != 0, self.x_sign, 1)
        signs_by_field = {
            "step": self.x_sign,
            "multiple": exact_part_signs * self.x_sign,
            "constant": exact_part_signs,
            "coefficients": self.y_sign,
            "coefficients_lo": self.y_sign,
        }
        for field, sign in signs_by_field.items():
            pieces[field] = pieces[field] * sign + 0.0  # an exact zero stays +0


def find_canonical_reflection(formula: Formula, input_sign: int) -> Reflection:
    """Return the simplest reflection of `formula` for inputs of `input_sign`. All its reflections give the same."""
    if formula.depth + 2 > MAX_DEPTH:  # each negation may add a level
        return Reflection(formula, 1, 1)
    reflections = [
        Reflection(graph.make_constant(y_sign) * variant, x_sign, y_sign)
        for variant, x_sign in ((formula, 1), (_negate_argument(formula), -1))
        for y_sign in (1, -1)
    ]

    def get_sort_key(reflection: Reflection) -> tuple[int, bytes, int]:
        node_count = len(list(graph.walk_nodes(reflection.formula)))
        return node_count, reflection.formula.digest, -input_sign * reflection.x_sign

    return min(reflections, key=get_sort_key)


def _negate_argument(formula: Formula) -> Formula:
    """Return `formula` at −x, with the negation moved out of each odd primitive of x."""
    odd_nodes = [node for node in graph.walk_nodes(formula) if node.op in _ODD_OPS and node.operands[0] is X]
    return graph.substitute_nodes(formula, {X: -X} | {node: -node for node in odd_nodes})

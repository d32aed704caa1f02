"""Evaluates a formula directly in float64. This is fast, and accurate unless the formula cancels or overflows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sigref.expressions.graph import Formula, Op, walk_nodes
from sigref.formats.literals import to_float
from sigref.formats.registry import Floats

_FUNCTIONS_BY_OP: dict[Op, Callable[..., Any]] = {
    Op.PI: lambda: math.pi,
    Op.UNDEFINED: lambda: math.nan,
    Op.ADD: np.add,
    Op.MULTIPLY: np.multiply,
    Op.DIVIDE: np.divide,
    Op.BRANCH: lambda condition, *cases: np.select([condition < 0, condition == 0, condition > 0], cases, np.nan),
    Op.EXP: np.exp,
    Op.LOG: np.log,
    Op.SQRT: np.sqrt,
    Op.TANH: np.tanh,
    Op.ATAN: np.arctan,
    Op.ERF: np.vectorize(math.erf, [float]),
}


def evaluate_in_float64(formula: Formula, *arguments: ArrayLike) -> Floats:
    """Return `formula` at the broadcast `arguments`, rounding each operation to float64. It is NaN where undefined."""
    columns = np.broadcast_arrays(*(np.asarray(argument, np.float64) for argument in arguments))
    values: dict[Formula, Any] = {}
    with np.errstate(all="ignore"):
        for node in walk_nodes(formula):
            operands = [values[operand] for operand in node.operands]
            if node.op is Op.ARGUMENT:
                values[node] = columns[int(node.number)]
            elif node.op is Op.NUMBER:
                values[node] = np.float64(to_float(node.number))
            elif node.op is Op.POWER:
                values[node] = operands[0] ** int(node.number)
            else:
                values[node] = np.asarray(_FUNCTIONS_BY_OP[node.op](*operands))
    return np.broadcast_to(values[formula], columns[0].shape).copy()

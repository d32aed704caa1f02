"""The outputs that IEEE 754 prescribes for a formula at ±0 and ±inf, where they differ from its limits.

For example, 1 / sqrt(-0) is -inf and pow(-inf, 1.5) is +inf, while the limits are +inf and NaN. Both pass.
"""

import math
from functools import lru_cache

import numpy as np

from sigref.expressions.evaluation import evaluate_constant
from sigref.formats.literals import to_float
from sigref.formats.registry import FLOAT64
from sigref.functions.function import Function
from sigref.functions.operator_graph import OPERATORS, Node, build_graph
from sigref.oracle import mp_oracle

SPECIAL_INPUTS = (0.0, -0.0, math.inf, -math.inf)
_OPERATORS_WITH_DOMAIN = ("sqrt", "log", "log1p", "power")


@lru_cache(maxsize=64)
def find_special_values(function: Function) -> list[tuple[float, float]]:
    """Return the pairs (x, y) for which IEEE 754 arithmetic makes the formula of `function` y, and its limit is not y.

    An indeterminate form, such as 0 / 0 or inf - inf, gives no pair: there only the limit is correct.
    """
    if not (graph := build_graph(function)):
        return []
    domain = [
        to_float(evaluate_constant(function.base.parse_term(endpoint)))
        for endpoint in function.base.definition.domain or ()
    ]
    pairs = {}
    for x in SPECIAL_INPUTS:
        if domain and not domain[0] <= x <= domain[1]:
            continue
        limit = to_float(mp_oracle.evaluate_exact(function, (x,), FLOAT64))
        for is_power_lowered in (False, True):
            try:
                with np.errstate(all="raise", divide="ignore", invalid="ignore"):
                    y = _IeeeEvaluator(x, is_power_lowered, keeps_zero_sign=True).evaluate_node(graph)
                    unsigned_y = _IeeeEvaluator(x, is_power_lowered, keeps_zero_sign=False).evaluate_node(graph)
            except FloatingPointError:
                continue
            # A finite limit yields only to the sign of sqrt(-0). Any other difference from it is a rounding error.
            if y.hex() != limit.hex() and (y.hex() != unsigned_y.hex() or not math.isfinite(limit)):
                pairs[x.hex(), y.hex()] = x, y
    return list(pairs.values())


class _IeeeEvaluator:
    """Evaluates nodes at `x` in float64. With `is_power_lowered`, a**±0.5 uses sqrt, as in NumPy and torch.

    With `keeps_zero_sign`, sqrt(-0) is -0, as IEEE 754 requires. Without, it is +0.
    """

    def __init__(self, x: float, is_power_lowered: bool, *, keeps_zero_sign: bool) -> None:
        self._x = x
        self._is_power_lowered = is_power_lowered
        self._values: dict[Node, float] = {}
        self._keeps_zero_sign = keeps_zero_sign

    def evaluate_node(self, node: Node) -> float:
        """Return the value of `node`. Raise `FloatingPointError` on overflow, underflow or an indeterminate form."""
        if node not in self._values:
            self._values[node] = self._apply_operator(node)
        return self._values[node]

    def _apply_operator(self, node: Node) -> float:
        if not node.operands:
            return self._x if node.operator == "x" else node.value
        if node.operator == "where":
            return self.evaluate_node(node.operands[1 if self.evaluate_node(node.operands[0]) else 2])
        if node.callee and len(node.operands) == 2 and not node.callee.definition.domain:
            return self.evaluate_node(node.operands[1])
        if node.callee:
            return to_float(mp_oracle.evaluate_exact(node.callee, (self.evaluate_node(node.operands[0]),), FLOAT64))
        operands = [self.evaluate_node(operand) for operand in node.operands]
        if node.operator == "sqrt":
            return self._compute_root(operands[0])
        if node.operator == "power":
            base, exponent = operands
            if self._is_power_lowered and abs(exponent) == 0.5:
                root = self._compute_root(base)
                return root if exponent > 0 else float(np.divide(1, root))
            if (exponent == 0 and not 0 < abs(base) < math.inf) or (abs(base) == 1 and math.isinf(exponent)):
                raise FloatingPointError
        value = float(OPERATORS[node.operator](*operands))
        if math.isnan(value) and node.operator not in _OPERATORS_WITH_DOMAIN and not any(map(math.isnan, operands)):
            raise FloatingPointError
        return value

    def _compute_root(self, radicand: float) -> float:
        root = float(np.sqrt(radicand))
        return root if self._keeps_zero_sign else abs(root)

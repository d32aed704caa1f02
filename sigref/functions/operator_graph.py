"""A formula of one argument as the floating-point operations that its text spells out.

A `Formula` keeps only the exact value: it expands calls, and writes `x**1.5` and `sqrt(x)**3` alike. This graph keeps
the calls and the operators, on which the call tolerances and IEEE 754's special values depend.
"""

import ast
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np

from sigref.expressions.evaluation import evaluate_constant
from sigref.expressions.parser import Parser
from sigref.expressions.syntax import Syntax
from sigref.formats.literals import to_float
from sigref.functions.definitions import Derivation
from sigref.functions.function import Function

OPERATORS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "multiply": np.multiply,
    "divide": np.divide,
    "power": np.float_power,  # np.power computes x**0.5 as sqrt(x), which differs at -0 and -inf
    "negative": np.negative,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "where": np.where,
    "sqrt": np.sqrt,
    "log": np.log,
    "log1p": np.log1p,
    "expm1": np.expm1,
    "atan": np.arctan,
    "erfc": np.vectorize(math.erfc, [np.float64]),
    "Lt": np.less,
    "LtE": np.less_equal,
    "Gt": np.greater,
    "GtE": np.greater_equal,
    "Eq": np.equal,
    "NotEq": np.not_equal,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Not": np.logical_not,
}
_BINARY_OPERATORS = {ast.Add: "add", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power"}


@dataclass(frozen=True, eq=False)
class Node:
    """One operation. `operator` is "x", "constant", "call", or a key of `OPERATORS`.

    The first operand of a call is its argument. If the callee is user-defined, the second is its inlined formula.
    """

    operator: str
    operands: tuple["Node", ...] = ()
    value: float = math.nan  # of a constant
    callee: Function | None = None

    @cached_property
    def callees(self) -> frozenset[Function]:
        """The functions that this node and its operands call."""
        return frozenset([self.callee] if self.callee else []).union(*(operand.callees for operand in self.operands))


class _UnsupportedGraphError(Exception):
    """The function has no graph, so only its exact value is checked."""


@lru_cache(maxsize=64)
def build_graph(function: Function) -> Node | None:
    """Return the graph of the user-defined unary `function`, or of its derivative. Return None for any other."""
    if function.arity > 1 or function.base.is_built_in:
        return None
    builder = _GraphBuilder()
    try:
        return builder.inline_function(function, (builder.make_node("x"),))
    except (_UnsupportedGraphError, RecursionError):
        return None


class _Scope:
    """The formula of `function` as it is being read, and the nodes that its arguments stand for."""

    def __init__(self, function: Function, arguments: tuple[Node, ...]) -> None:
        self.catalog = function.catalog
        self.arguments = dict(zip(function.arguments, arguments, strict=True))
        self.syntax = Syntax(function.formula)
        self.parser = Parser(self.syntax, function.bind_names(), function.catalog)


class _GraphBuilder:
    """Builds nodes, sharing equal ones so that nested definitions do not grow exponentially."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self._inlined: dict[tuple[Function, tuple[Node, ...]], Node] = {}
        self._derivatives: dict[Node, Node | None] = {}

    def make_node(
        self, operator: str, *operands: Node, value: float = math.nan, callee: Function | None = None
    ) -> Node:
        """Return the unique node with this `operator`, `operands`, `value` and `callee`."""
        key = operator, operands, value.hex(), callee
        return self._nodes.setdefault(key, Node(operator, operands, value, callee))

    def _make_constant(self, value: float) -> Node:
        return self.make_node("constant", value=float(value))

    def inline_function(self, function: Function, arguments: tuple[Node, ...]) -> Node:
        """Return the formula of `function`, with `arguments` in place of its own."""
        key = function, arguments
        if key not in self._inlined:
            if not function.primal:
                scope = _Scope(function, arguments)
                self._inlined[key] = self._read_expression(scope.syntax.tree, scope)
            elif function.derivation is Derivation.GRAD and arguments == (self.make_node("x"),):
                primal = self.inline_function(function.primal, arguments)
                self._inlined[key] = self._differentiate_node(primal) or self._make_constant(0)
            else:
                raise _UnsupportedGraphError
        return self._inlined[key]

    def _make_call(self, callee: Function, arguments: tuple[Node, ...]) -> Node:
        if callee.primal and callee.gate:
            return self.make_node("multiply", self._make_call(callee.gate, arguments[:1]), arguments[1])
        if callee.arity > 1:
            return self.inline_function(callee, arguments)
        if callee.base.is_built_in or callee.primal:
            return self.make_node("call", *arguments, callee=callee)
        return self.make_node("call", *arguments, self.inline_function(callee, arguments), callee=callee)

    def _read_expression(self, expression: ast.expr, scope: _Scope) -> Node:
        """Return the node for `expression`, which the parser has already validated."""

        def read_operand(operand: ast.expr) -> Node:
            return self._read_expression(operand, scope)

        is_condition = isinstance(expression, ast.Compare | ast.BoolOp) or isinstance(
            getattr(expression, "op", None), ast.Not
        )
        if not is_condition and not _reads_argument(expression, scope):
            return self._make_constant(to_float(evaluate_constant(scope.parser.parse_tree(expression))))
        match expression:
            case ast.Name(name):
                return scope.arguments[name]
            case ast.UnaryOp(ast.UAdd(), operand):
                return read_operand(operand)
            case ast.UnaryOp(operator, operand):
                return self.make_node("Not" if isinstance(operator, ast.Not) else "negative", read_operand(operand))
            case ast.BinOp(left, ast.Sub(), right):
                return self.make_node("add", read_operand(left), self.make_node("negative", read_operand(right)))
            case ast.BinOp(left, operator, right):
                return self.make_node(_BINARY_OPERATORS[type(operator)], read_operand(left), read_operand(right))
            case ast.IfExp(test, if_true, if_false) if not _reads_argument(test, scope):
                return read_operand(
                    if_true if scope.parser.is_true(test) else if_false
                )  # the other case was not validated
            case ast.IfExp(test, if_true, if_false):
                return self.make_node("where", read_operand(test), read_operand(if_true), read_operand(if_false))
            case ast.BoolOp(operator, operands):
                return self._fold_operands(type(operator).__name__, [read_operand(operand) for operand in operands])
            case ast.Compare(first, comparisons, others):
                nodes = [read_operand(operand) for operand in (first, *others)]
                tests = zip(comparisons, nodes, nodes[1:], strict=False)
                return self._fold_operands("And", [self.make_node(type(test).__name__, a, b) for test, a, b in tests])
            case ast.Call(ast.Name("min" | "max" as name), operands):
                return self._fold_operands(name, [read_operand(operand) for operand in operands])
            case ast.Call(ast.Name("abs" | "sqrt" | "log" | "log1p" | "expm1" | "atan" | "erfc" as name), [operand]):
                return self.make_node(name, read_operand(operand))
            case ast.Call(ast.Name(name), operands, keywords):
                parameters = {str(keyword.arg): scope.parser.parse_tree(keyword.value) for keyword in keywords}
                if callee := scope.catalog.find_callee(name, parameters):
                    return self._make_call(callee, tuple(map(read_operand, operands)))
        raise _UnsupportedGraphError

    def _fold_operands(self, operator: str, operands: list[Node]) -> Node:
        return reduce(lambda left, right: self.make_node(operator, left, right), operands)

    def _differentiate_node(self, node: Node) -> Node | None:
        """Return the derivative of `node` by the chain rule, in which F becomes F_grad, or None if it is zero."""
        if node not in self._derivatives:
            self._derivatives[node] = self._apply_chain_rule(node)
        return self._derivatives[node]

    def _apply_chain_rule(self, node: Node) -> Node | None:
        make_node = self.make_node
        if not node.operands:
            return self._make_constant(1) if node.operator == "x" else None
        if node.operator == "call" and len(node.operands) == 2:
            return self._differentiate_node(node.operands[1])
        if node.operator in ("where", "min", "max"):
            *_, if_true, if_false = node.operands
            test = {"min": make_node("LtE", if_true, if_false), "max": make_node("GtE", if_true, if_false)}.get(
                node.operator
            )
            cases = (self._differentiate_node(case) or self._make_constant(0) for case in (if_true, if_false))
            return make_node("where", test or node.operands[0], *cases)
        terms = [
            make_node("multiply", self._get_partial_derivative(node, index), inner_derivative)
            for index, operand in enumerate(node.operands)
            if (inner_derivative := self._differentiate_node(operand))
        ]
        return self._fold_operands("add", terms) if terms else None

    def _get_partial_derivative(self, node: Node, index: int) -> Node:
        """Return the derivative of `node` with respect to its operand at `index`."""
        make_node = self.make_node
        one = self._make_constant(1)
        first = node.operands[0]
        last = node.operands[-1]
        match node.operator, index:
            case "call", _ if node.callee:
                return self._make_call(node.callee.derive_function(Derivation.GRAD), (first,))
            case "add", _:
                return one
            case "negative", _:
                return self._make_constant(-1)
            case "multiply", _:
                return node.operands[1 - index]
            case "abs", _:
                return make_node("where", make_node("Lt", first, self._make_constant(0)), self._make_constant(-1), one)
            case (("divide" | "log"), 0):
                return make_node("divide", one, last)
            case "divide", 1:
                return make_node("negative", make_node("divide", node, last))
            case "power", 0 if last.operator == "constant":
                return make_node("multiply", last, make_node("power", first, self._make_constant(last.value - 1)))
            case "sqrt", _:
                return make_node("divide", self._make_constant(0.5), node)
            case "log1p", _:
                return make_node("divide", one, make_node("add", one, first))
            case "expm1", _:
                return make_node("add", node, one)
            case "atan", _:
                return make_node("divide", one, make_node("add", one, make_node("multiply", first, first)))
        raise _UnsupportedGraphError


def _reads_argument(expression: ast.expr, scope: _Scope) -> bool:
    """Return True if `expression` names an argument of the formula in `scope`."""
    return any(isinstance(part, ast.Name) and part.id in scope.arguments for part in ast.walk(expression))

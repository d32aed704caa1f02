"""Converts the text of a formula to a `Formula`, accepting only an allow-list of constructs."""

import ast
import math
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from functools import reduce
from typing import Protocol

from sigref.errors import UsageError, make_unknown_name_error
from sigref.expressions import graph
from sigref.expressions.evaluation import evaluate_constant
from sigref.expressions.graph import (
    MINUS_ONE,
    ONE,
    PI,
    UNDEFINED,
    ZERO,
    Formula,
    Op,
    make_branch,
    make_constant,
    make_node,
    make_power,
)
from sigref.expressions.syntax import Syntax
from sigref.formats import literals

Term = Formula | float  # a float is ±inf, which may be compared, or be a parameter or an endpoint of a range
Condition = Callable[[Formula, Formula], Formula]  # selects its first argument if true, and its second if false

MAX_INTEGER_EXPONENT = 1_000
MAX_NODE_COUNT = 1_000


def _make_min_or_max(a: Formula, b: Formula, sign: Formula) -> Formula:
    """Return max(`a`, `b`) if `sign` is 1, and min(`a`, `b`) if it is −1."""
    return make_branch(sign * (a - b), b, a, a)


PRIMITIVES: dict[str, Callable[[Formula], Formula]] = {
    "exp": lambda a: make_node(Op.EXP, a),
    "expm1": lambda a: make_node(Op.EXP, a) - ONE,
    "log": lambda a: make_node(Op.LOG, a),
    "log1p": lambda a: make_node(Op.LOG, ONE + a),
    "sqrt": lambda a: make_node(Op.SQRT, a),
    "tanh": lambda a: make_node(Op.TANH, a),
    "atan": lambda a: make_node(Op.ATAN, a),
    "erf": lambda a: make_node(Op.ERF, a),
    "erfc": lambda a: ONE - make_node(Op.ERF, a),
    "abs": lambda a: make_branch(a, -a, a, a),
}
MIN_MAX_SIGNS = {"max": ONE, "min": MINUS_ONE}
_METHODS_BY_OPERATOR = {ast.Add: "__add__", ast.Sub: "__sub__", ast.Mult: "__mul__", ast.Div: "__truediv__"}
# The signs of left − right for which each comparison is true.
_SIGNS_BY_COMPARISON = {
    ast.Lt: (-1,),
    ast.LtE: (-1, 0),
    ast.Gt: (1,),
    ast.GtE: (0, 1),
    ast.Eq: (0,),
    ast.NotEq: (-1, 1),
}
_HINTS = {"e": "exp(1), or exp(x) for e**x", "ln": "log", "arctan": "atan", "pow": "a**b", "relu": "max(x, 0)"}
_HINTS |= dict.fromkeys(("clamp", "clip"), "min(max(x, low), high)") | {"where": "a if condition else b"}


class Library(Protocol):
    """The named functions that a formula may call."""

    def expand_call(self, name: str, arguments: list[Formula], parameters: dict[str, Term]) -> Formula | None:
        """Return the formula of function `name` for `arguments` and `parameters`, or None if `name` is unknown."""

    def list_names(self) -> Iterable[str]:
        """Return the names of the functions."""


def parse_formula(text: str, names: Mapping[str, Term], library: Library) -> Term:
    """Parse `text`, in which `names` defines the arguments and parameters, and `library` the functions."""
    syntax = Syntax(text)
    return Parser(syntax, names, library).parse_tree(syntax.tree)


class Parser:
    """Converts the nodes of `syntax` to formulas. `names` and `library` are as in `parse_formula`."""

    def __init__(self, syntax: Syntax, names: Mapping[str, Term], library: Library) -> None:
        self._syntax = syntax
        self._names = {"pi": PI, **names}
        self._library = library

    def parse_tree(self, tree: ast.expr) -> Term:
        """Return the formula for `tree`. Raise `UsageError` if it is invalid or too large."""
        try:
            term = self._parse_term(tree)
        except RecursionError:
            raise UsageError(f"it exceeds the limit of {graph.MAX_DEPTH} levels. Simplify it.") from None
        if isinstance(term, Formula) and sum(1 for _ in graph.walk_nodes(term)) > MAX_NODE_COUNT:
            raise UsageError(f"with its calls inlined, it exceeds the limit of {MAX_NODE_COUNT:,} nodes. Simplify it.")
        return term

    def is_true(self, condition: ast.expr) -> bool:
        """Return True if `condition`, which depends on none of the arguments, is true."""
        return evaluate_constant(self._parse_condition(condition)(ONE, ZERO)) == 1

    def _make_error(self, node: ast.expr, problem: str) -> UsageError:
        return UsageError(f"{self._syntax.get_source(node)[:60]!r}, at character {node.col_offset + 1}, {problem}")

    def _parse_finite(self, node: ast.expr) -> Formula:
        term = self._parse_term(node)
        if not isinstance(term, Formula):
            raise self._make_error(
                node, "is infinite. Infinity may only be compared; declare a value there under `limits`."
            )
        return term

    def _parse_term(self, node: ast.expr) -> Term:
        match node:
            case ast.Name(name):
                return self._parse_literal(node) if self._syntax.is_number(node) else self._resolve_name(name)
            case ast.UnaryOp(ast.USub(), operand):
                return -self._parse_term(operand)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._parse_term(operand)
            case ast.BinOp(left, ast.Pow(), right):
                return self._parse_power(self._parse_finite(left), right)
            case ast.BinOp(left, operator, right) if type(operator) in _METHODS_BY_OPERATOR:
                result: Formula = getattr(self._parse_finite(left), _METHODS_BY_OPERATOR[type(operator)])(
                    self._parse_finite(right)
                )
                return result
            case ast.BinOp(_, ast.BitXor(), _):
                raise self._make_error(node, "has ^. Write a power with **.")
            case ast.IfExp(test, if_true, if_false):
                select = self._parse_condition(test)
                if (outcome := select(ONE, ZERO)).is_number:
                    return self._parse_term(if_true if outcome is ONE else if_false)
                return select(self._parse_finite(if_true), self._parse_finite(if_false))
            case ast.Call(ast.Name(name), arguments, keywords) if all(keyword.arg for keyword in keywords):
                parameters = {str(keyword.arg): self._parse_term(keyword.value) for keyword in keywords}
                return self._expand_call(
                    node, name, [self._parse_finite(argument) for argument in arguments], parameters
                )
            case ast.Call(ast.Attribute(_, name)) | ast.Attribute(_, name):
                raise self._make_error(node, f"has a dot. Write {name} by itself.")
            case ast.Compare() | ast.BoolOp():
                raise self._make_error(node, "is a condition, not a number. Write `a if condition else b`.")
        raise self._make_error(
            node, "cannot be in a formula, which has numbers, + - * / **, calls and `a if c else b`."
        )

    def _parse_literal(self, node: ast.expr) -> Term:
        value = literals.parse_exact(self._syntax.get_source(node))
        if isinstance(value, Fraction) or value == 0:
            return make_constant(Fraction(value))
        return UNDEFINED if math.isnan(value) else value

    def _resolve_name(self, name: str) -> Term:
        if name in self._names:
            return self._names[name]
        if name in (*PRIMITIVES, *self._library.list_names()):
            raise UsageError(f"{name} is a function. Call it, as in {name}(x).")
        raise _make_name_error("name", name, self._names)

    def _parse_power(self, base: Formula, node: ast.expr) -> Formula:
        """Return `base` to the power `node`. An exponent that is not a multiple of 1/2 uses exp and log."""
        exponent = self._parse_finite(node)
        if not exponent.is_number or exponent.number.denominator > 2:
            return make_node(Op.EXP, exponent * make_node(Op.LOG, base))
        if abs(exponent.number) > MAX_INTEGER_EXPONENT:
            raise self._make_error(node, f"exceeds the limit of ±{MAX_INTEGER_EXPONENT:,} for an exponent.")
        root = base if exponent.number.denominator == 1 else make_node(Op.SQRT, base)
        return make_power(root, exponent.number.numerator)

    def _expand_call(self, node: ast.expr, name: str, arguments: list[Formula], parameters: dict[str, Term]) -> Formula:
        if name in MIN_MAX_SIGNS:
            if len(arguments) < 2 or parameters:
                raise self._make_error(node, "needs two or more arguments, and no keyword.")
            return reduce(lambda a, b: _make_min_or_max(a, b, MIN_MAX_SIGNS[name]), arguments)
        if name in PRIMITIVES:
            if len(arguments) != 1 or parameters:
                raise self._make_error(node, "needs one argument, and no keyword.")
            return PRIMITIVES[name](arguments[0])
        if formula := self._library.expand_call(name, arguments, parameters):
            return formula
        raise _make_name_error("function", name, [*PRIMITIVES, *MIN_MAX_SIGNS, *self._library.list_names()])

    def _parse_condition(self, node: ast.expr) -> Condition:
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                select = self._parse_condition(operand)
                return lambda if_true, if_false: select(if_false, if_true)
            case ast.BoolOp(operator, operands):
                combine = _make_conjunction if isinstance(operator, ast.And) else _make_disjunction
                return reduce(combine, map(self._parse_condition, operands))
            case ast.Compare(first, operators, others) if all(type(op) in _SIGNS_BY_COMPARISON for op in operators):
                terms = [self._parse_term(operand) for operand in (first, *others)]
                signs = (_SIGNS_BY_COMPARISON[type(op)] for op in operators)
                return reduce(_make_conjunction, map(_make_comparison, terms, signs, terms[1:]))
        raise self._make_error(node, "is not a condition. Compare two numbers, as in x > 0.")


def _make_comparison(left: Term, signs: tuple[int, ...], right: Term) -> Condition:
    """Return the condition that the sign of `left` − `right` is one of `signs`."""
    if isinstance(left, Formula) and isinstance(right, Formula):
        difference = left - right
    else:
        a, b = (0 if isinstance(term, Formula) else term for term in (left, right))
        difference = make_constant((a > b) - (a < b))
    return lambda if_true, if_false: make_branch(
        difference, *(if_true if sign in signs else if_false for sign in (-1, 0, 1))
    )


def _make_conjunction(a: Condition, b: Condition) -> Condition:
    return lambda if_true, if_false: a(b(if_true, if_false), if_false)


def _make_disjunction(a: Condition, b: Condition) -> Condition:
    return lambda if_true, if_false: a(if_true, b(if_true, if_false))


def _make_name_error(category: str, name: str, choices: Iterable[str]) -> UsageError:
    if name in _HINTS:
        return UsageError(f"unknown {category} {name!r}. Write {_HINTS[name]}.")
    return make_unknown_name_error(category, name, choices)

"""Formulas as hash-consed expression graphs: equal subexpressions are one object, which is evaluated once."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum, auto
from fractions import Fraction
from functools import reduce
from weakref import WeakValueDictionary

from sigref.errors import UsageError

MAX_DEPTH = 150  # evaluation is recursive
MAX_NUMBER_BITS = 1 << 16


class Op(Enum):
    """The operation of a node."""

    NUMBER = auto()
    ARGUMENT = auto()  # `number` is its index
    PI = auto()
    UNDEFINED = auto()
    ADD = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    POWER = auto()  # `number` is the integer exponent
    BRANCH = auto()  # operands: a condition, then the cases for a negative, a zero and a positive condition
    MINIMUM = auto()  # of two operands; only in generated formulas, which need no breakpoint where the two cross
    EXP = auto()
    LOG = auto()
    SQRT = auto()
    TANH = auto()
    ATAN = auto()
    ERF = auto()

    __hash__ = object.__hash__  # Enum's hash is slow, and evaluation looks up the op of every node


class Formula:
    """A node of an expression graph. Build one with the `make_` functions and + − * /, which fold constants."""

    __slots__ = ("__weakref__", "affine_coefficients", "depth", "digest", "free_variables", "number", "op", "operands")

    def __init__(self, op: Op, operands: tuple["Formula", ...], number: Fraction) -> None:
        self.op = op
        self.operands = operands
        self.number = number
        self.depth: int = 1 + max((operand.depth for operand in operands), default=0)
        variables = frozenset([int(number)] if op is Op.ARGUMENT else [])
        self.free_variables: frozenset[int] = variables.union(*(operand.free_variables for operand in operands))
        self.affine_coefficients: tuple[Fraction, Fraction] | None = _compute_affine_coefficients(self)
        header = f"{op.name} {number.numerator:x}/{number.denominator:x}".encode()
        self.digest: bytes = hashlib.sha256(b"".join([header, *(operand.digest for operand in operands)])).digest()

    @property
    def is_number(self) -> bool:
        """Whether this node is a rational constant."""
        return self.op is Op.NUMBER

    def __neg__(self) -> "Formula":
        return MINUS_ONE * self

    def __add__(self, other: "Formula") -> "Formula":
        if self.is_number and other.is_number:
            return make_constant(self.number + other.number)
        if self is ZERO or other is ZERO:
            return other if self is ZERO else self
        if self.affine_coefficients and other.affine_coefficients and self.free_variables and other.free_variables:
            # Combine the coefficients, since interval arithmetic would not cancel x against x.
            slope = self.affine_coefficients[0] + other.affine_coefficients[0]
            intercept = self.affine_coefficients[1] + other.affine_coefficients[1]
            return make_constant(slope) * X + make_constant(intercept)
        return make_node(Op.ADD, self, other)

    def __sub__(self, other: "Formula") -> "Formula":
        return ZERO if self is other else self + -other

    def __mul__(self, other: "Formula") -> "Formula":
        if self.is_number and other.is_number:
            return make_constant(self.number * other.number)
        if other.is_number:  # a constant factor is always the first operand
            return other * self
        if self is ZERO or self is ONE:
            return ZERO if self is ZERO else other
        if self.is_number and other.op is Op.MULTIPLY and other.operands[0].is_number:
            return self * other.operands[0] * other.operands[1]
        return make_node(Op.MULTIPLY, self, other)

    def __truediv__(self, other: "Formula") -> "Formula":
        if other.is_number:
            return self * make_constant(1 / other.number) if other.number else UNDEFINED
        return ZERO if self is ZERO else make_node(Op.DIVIDE, self, other)


def _compute_affine_coefficients(formula: Formula) -> tuple[Fraction, Fraction] | None:
    """Return a and b if `formula` is syntactically a x + b, and otherwise None."""
    match formula.op, [operand.affine_coefficients for operand in formula.operands]:
        case Op.NUMBER, _:
            return Fraction(0), formula.number
        case Op.ARGUMENT, _ if not formula.number:
            return Fraction(1), Fraction(0)
        case Op.ADD, [(a, b), (c, d)]:
            return a + c, b + d
        case Op.MULTIPLY, [(0, factor), (a, b)]:
            return factor * a, factor * b
    return None


_interned_nodes: WeakValueDictionary[tuple[Op, tuple[Formula, ...], Fraction], Formula] = WeakValueDictionary()


def make_node(op: Op, *operands: Formula, number: Fraction = Fraction(0)) -> Formula:
    """Return the unique node with `op`, `operands` and `number`, without folding constants."""
    key = op, operands, number
    node = _interned_nodes.get(key) or _interned_nodes.setdefault(key, Formula(op, operands, number))
    if node.depth > MAX_DEPTH:
        raise UsageError(f"with its calls inlined, it exceeds the limit of {MAX_DEPTH} levels. Simplify it.")
    return node


def make_constant(value: Fraction | int) -> Formula:
    """Return the node for the rational `value`."""
    value = Fraction(value)
    if value.numerator.bit_length() + value.denominator.bit_length() > MAX_NUMBER_BITS:
        raise UsageError(f"a constant exceeds the limit of {MAX_NUMBER_BITS:,} bits. Use a smaller one.")
    return make_node(Op.NUMBER, number=value)


ZERO = make_constant(0)
ONE = make_constant(1)
TWO = make_constant(2)
MINUS_ONE = make_constant(-1)
PI = make_node(Op.PI)
UNDEFINED = make_node(Op.UNDEFINED)
X = make_node(Op.ARGUMENT, number=Fraction(0))
Y = make_node(Op.ARGUMENT, number=Fraction(1))


def make_power(base: Formula, exponent: int) -> Formula:
    """Return `base` to the power of the integer `exponent`."""
    if exponent < 0:
        return ONE / make_power(base, -exponent)
    if base.is_number:
        return make_constant(base.number**exponent)
    if exponent < 2:
        return base if exponent else ONE
    return make_node(Op.POWER, base, number=Fraction(exponent))


def make_branch(condition: Formula, negative: Formula, zero: Formula, positive: Formula) -> Formula:
    """Return a formula that equals `negative`, `zero` or `positive`, according to the sign of `condition`."""
    if condition is ZERO:
        return zero
    if condition.is_number:
        return positive if condition.number > 0 else negative
    return make_node(Op.BRANCH, condition, negative, zero, positive)


def make_sum(terms: Iterable[Formula]) -> Formula:
    """Return the sum of `terms`, which is `ZERO` if there are none."""
    return reduce(Formula.__add__, terms, ZERO)


def make_cancellation(terms: list[Formula]) -> Formula:
    """Return Σ|g| − |Σg| over the `terms` g, as twice the smaller of the positive sum and the negated negative sum."""
    partial_sums = (make_sum(-make_node(Op.MINIMUM, sign * term, ZERO) for term in terms) for sign in (ONE, MINUS_ONE))
    return TWO * make_node(Op.MINIMUM, *partial_sums) if terms else ZERO


def walk_nodes(formula: Formula) -> Iterator[Formula]:
    """Yield every distinct node of `formula` once, in post-order."""
    visited: set[Formula] = set()

    def visit_node(node: Formula) -> Iterator[Formula]:
        visited.add(node)
        for operand in node.operands:
            if operand not in visited:
                yield from visit_node(operand)
        yield node

    return visit_node(formula)


_BUILDERS_BY_OP: dict[Op, Callable[..., Formula]] = {
    Op.ADD: Formula.__add__,
    Op.MULTIPLY: Formula.__mul__,
    Op.DIVIDE: Formula.__truediv__,
    Op.BRANCH: make_branch,
}


def substitute_nodes(formula: Formula, replacements: Mapping[Formula, Formula]) -> Formula:
    """Return `formula` with the keys of `replacements` replaced by their values, and with constants folded."""
    substituted = dict(replacements)
    for node in walk_nodes(formula):
        if node not in substituted:
            operands = tuple(substituted[operand] for operand in node.operands)
            if operands == node.operands:
                substituted[node] = node
            elif node.op is Op.POWER:
                substituted[node] = make_power(operands[0], int(node.number))
            elif node.op in _BUILDERS_BY_OP:
                substituted[node] = _BUILDERS_BY_OP[node.op](*operands)
            else:
                substituted[node] = make_node(node.op, *operands)
    return substituted[formula]


def list_factors(formula: Formula) -> list[Formula]:
    """Return the factors of the product `formula`, omitting all denominators."""
    if formula.op is Op.MULTIPLY:
        return [factor for operand in formula.operands for factor in list_factors(operand)]
    return list_factors(formula.operands[0]) if formula.op is Op.DIVIDE else [formula]

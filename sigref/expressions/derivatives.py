"""Symbolic differentiation of formulas."""

from functools import lru_cache
from itertools import zip_longest

from sigref.expressions.graph import (
    ONE,
    PI,
    TWO,
    UNDEFINED,
    ZERO,
    Formula,
    Op,
    X,
    make_branch,
    make_constant,
    make_node,
    make_power,
    walk_nodes,
)

MAX_TERMS = 16


@lru_cache(maxsize=256)
def differentiate(formula: Formula, variable: Formula = X) -> Formula:
    """Return the derivative of `formula` with respect to the argument `variable`."""
    derivatives = {variable: ONE}
    for node in walk_nodes(formula):
        if not variable.free_variables <= node.free_variables:
            derivatives[node] = UNDEFINED if node is UNDEFINED else ZERO
        elif node is not variable:
            derivatives[node] = _apply_chain_rule(node, [derivatives[operand] for operand in node.operands])
    return derivatives[formula]


def _apply_chain_rule(node: Formula, derivatives: list[Formula]) -> Formula:
    """Return the derivative of `node`, given the `derivatives` of its operands."""
    a = node.operands[0]
    b = node.operands[-1]
    match node.op:
        case Op.ADD:
            return derivatives[0] + derivatives[1]
        case Op.MULTIPLY:
            return derivatives[0] * b + a * derivatives[1]
        case Op.DIVIDE:
            return derivatives[0] / b - node * (derivatives[1] / b)
        case Op.POWER:
            return make_constant(node.number) * make_power(a, int(node.number) - 1) * derivatives[0]
        case Op.BRANCH:
            negative, zero, positive = derivatives[1:]
            # Where the condition is zero at a single point, the zero case has no derivative: use the positive case's.
            return make_branch(a, negative, make_branch(derivatives[0], positive, zero, positive), positive)
        case Op.EXP:
            return node * derivatives[0]
        case Op.LOG:
            return make_branch(a, UNDEFINED, derivatives[0] / a, derivatives[0] / a)
        case Op.SQRT:
            return derivatives[0] / (TWO * node)
        case Op.TANH:
            return (ONE - make_power(node, 2)) * derivatives[0]
        case Op.ATAN:
            return derivatives[0] / (ONE + make_power(a, 2))
    return TWO / make_node(Op.SQRT, PI) * make_node(Op.EXP, -make_power(a, 2)) * derivatives[0]  # Op.ERF


def list_derivative_terms(formula: Formula) -> list[Formula]:
    """Return the summands that the sum, product and quotient rules give for the derivative of `formula`.

    The derivative of a node with more than `MAX_TERMS` summands counts as a single term.
    """
    terms_by_node: dict[Formula, list[Formula]] = {}

    def get_terms(node: Formula) -> list[Formula]:
        if node not in terms_by_node:
            terms = [term for term in expand_terms(node) if term is not ZERO]
            terms_by_node[node] = terms if len(terms) <= MAX_TERMS else [differentiate(node)]
        return terms_by_node[node]

    def expand_terms(node: Formula) -> list[Formula]:
        match node.op, node.operands:
            case Op.ADD, (a, b):
                return get_terms(a) + get_terms(b)
            case Op.MULTIPLY, (a, b):
                return [term * b for term in get_terms(a)] + [a * term for term in get_terms(b)]
            case Op.DIVIDE, (a, b):
                return [term / b for term in get_terms(a)] + [-node * (term / b) for term in get_terms(b)]
            case Op.BRANCH, (condition, negative, _, positive):
                pairs = zip_longest(get_terms(negative), get_terms(positive), fillvalue=ZERO)
                return [make_branch(condition, below, above, above) for below, above in pairs]
        return [differentiate(node)]

    return get_terms(formula)

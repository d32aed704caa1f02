"""Properties that follow from the structure of a formula's expression graph."""

import math
from collections import defaultdict
from fractions import Fraction
from functools import lru_cache

from sigref.errors import UsageError
from sigref.expressions.derivatives import differentiate
from sigref.expressions.evaluation import evaluate_approximately, evaluate_constant
from sigref.expressions.graph import (
    ONE,
    UNDEFINED,
    ZERO,
    Formula,
    Op,
    X,
    Y,
    list_factors,
    make_node,
    substitute_nodes,
    walk_nodes,
)
from sigref.expressions.segments import Breakpoint
from sigref.formats.literals import to_float
from sigref.functions.definitions import Pairing

LABEL_NAMES = ("y", "label")
_EXPONENTIAL_OPS = (Op.EXP, Op.TANH, Op.ERF)


def is_saturating(formula: Formula) -> bool:
    """Return True if `formula` is tiny beside a large |x|, yet does not decay to zero.

    A flushed gate would then lose a significant output.
    """
    large_x = Fraction(2) ** 100
    return any(2.0**-1000 < abs(to_float(evaluate_approximately(formula, (x,)))) < 2.0**60 for x in (-large_x, large_x))


def multiplies_x(formula: Formula) -> bool:
    """Return True if x is a factor of `formula`, and `formula` is not linear."""
    return X in list_factors(formula) and bool(differentiate(formula).free_variables)


def find_min_x_coefficient(formula: Formula) -> float:
    """Return the minimum |a| among the nodes a·x of `formula`, clamped to [2^−100, 1]."""
    magnitudes = [Fraction(1)]
    for node in walk_nodes(formula):
        if node.affine_coefficients:
            coefficient, offset = node.affine_coefficients
            if coefficient and not offset:
                magnitudes.append(abs(coefficient))
    return max(float(min(magnitudes)), 2.0**-100)


def find_constant_factor(formula: Formula) -> float:
    """Return the magnitude of the constant factor of `formula`: the maximum over its branches, if it has any."""
    if not formula.free_variables:
        return abs(to_float(evaluate_constant(formula)))
    if formula.op is Op.BRANCH:
        return max((find_constant_factor(case) for case in formula.operands[1:] if case.free_variables), default=1.0)
    if formula.op is Op.DIVIDE:
        numerator, denominator = formula.operands
        return find_constant_factor(numerator) / (
            1.0 if denominator.free_variables else find_constant_factor(denominator) or math.inf
        )
    return math.prod(map(find_constant_factor, formula.operands)) if formula.op is Op.MULTIPLY else 1.0


def is_piecewise_constant(formula: Formula) -> bool:
    """Return True if `formula` uses its arguments only to select between constants."""
    operands = formula.operands[1:] if formula.op is Op.BRANCH else formula.operands
    return not formula.free_variables or (bool(operands) and all(map(is_piecewise_constant, operands)))


def has_plain_exponent(formula: Formula) -> bool:
    """Return True if `formula` has exponentials, and each innermost one takes ±x or ±|x| times a power of two."""
    exponents = [
        node.operands[0] for node in walk_nodes(formula) if node.op in _EXPONENTIAL_OPS and node.free_variables
    ]
    innermost = [
        exponent
        for exponent in exponents
        if not any(node.op in _EXPONENTIAL_OPS and node.free_variables for node in walk_nodes(exponent))
    ]
    return bool(innermost) and all(map(_is_exact_multiple, innermost))


def _is_exact_multiple(formula: Formula) -> bool:
    """Return True if each branch of `formula` is ±x times a power of two."""
    if formula.op is Op.BRANCH:
        return all(map(_is_exact_multiple, formula.operands[1:]))
    if formula.op is Op.MULTIPLY and (factor := formula.operands[0]).is_number:
        product = abs(factor.number.numerator) * factor.number.denominator
        return product.bit_count() == 1 and _is_exact_multiple(formula.operands[1])
    return formula is X


def classify_pairing(formula: Formula, arguments: tuple[str, ...], domain: tuple[float, float] | None) -> Pairing:
    """Return the form of `formula` in its two `arguments`. `domain` is that of the second, if it is declared."""
    first, second = arguments
    if substitute_nodes(formula, {X - Y: make_node(Op.ARGUMENT, number=Fraction(2))}).free_variables == {2}:
        return Pairing.DIFFERENCE
    forms = f"F({first}) * {second}, a function of {first} - {second}, or a loss that is linear in a label"
    if not is_linear_in_label(formula):
        raise UsageError(
            f"the formula is not linear in the second argument, {second}. A function of two arguments must be {forms}."
        )
    if domain == (0, 1):
        return Pairing.LABEL
    if _is_identically_zero(substitute_nodes(formula, {Y: ZERO})):
        return Pairing.FACTOR
    if domain is None and second in LABEL_NAMES:
        return Pairing.LABEL
    raise UsageError(
        f"the formula is linear in {second} but not proportional to it. A function of two arguments must be {forms}. "
        f"If {second} is a label, declare `domains: {{{second}: [0, 1]}}`."
    )


def _is_identically_zero(formula: Formula) -> bool:
    """Return True if the terms of `formula` cancel symbolically wherever it is defined."""
    coefficients: dict[Formula, defaultdict[Formula, Fraction]] = {}
    for node in walk_nodes(formula):
        terms = coefficients[node] = defaultdict(Fraction)
        if node.op is Op.ADD:
            for operand in node.operands:
                for term, coefficient in coefficients[operand].items():
                    terms[term] += coefficient
        elif node.op is Op.MULTIPLY and node.operands[0].is_number:
            for term, coefficient in coefficients[node.operands[1]].items():
                terms[term] = node.operands[0].number * coefficient
        elif node.op in (Op.MULTIPLY, Op.DIVIDE):
            multiplicands = node.operands if node.op is Op.MULTIPLY else node.operands[:1]
            terms[node] = Fraction(all(any(coefficients[operand].values()) for operand in multiplicands))
        elif node.op is Op.BRANCH:
            terms[node] = Fraction(any(any(coefficients[case].values()) for case in node.operands[1:]))
        elif node.is_number:
            terms[ONE] = node.number
        elif node is not UNDEFINED:
            terms[node] = Fraction(1)
    return not any(coefficients[formula].values())


def is_exact_breakpoint(formula: Formula, breakpoint: Breakpoint) -> bool:
    """Return True if `formula` changes branch at `breakpoint` by an exact comparison of x with a constant."""
    conditions = (node.operands[0] for node in walk_nodes(formula) if node.op is Op.BRANCH)
    return any(
        evaluate_approximately(condition, (breakpoint.x,)) == 0
        and any(evaluate_approximately(condition, (side,)) != 0 for side in (breakpoint.below, breakpoint.above))
        for condition in conditions
        if _is_exact_comparison(condition)
    )


def _is_exact_comparison(condition: Formula) -> bool:
    """Return True if `condition` is the difference of two operands that floating point computes without rounding."""
    if condition.op is Op.MULTIPLY and condition.operands[0].is_number:  # scaling does not move its root
        return condition.operands[1].op is Op.ADD and _is_exact_comparison(condition.operands[1])
    return condition.op is Op.ADD and all(map(_is_exact_operand, condition.operands))


def _is_exact_operand(formula: Formula) -> bool:
    """Return True if `formula` only selects among constants and x, and scales them by powers of two."""
    if formula.op is Op.BRANCH:
        return all(map(_is_exact_operand, set(formula.operands[1:])))
    if formula.op is Op.MULTIPLY and formula.operands[0].is_number:
        return _is_exact_multiple(formula.operands[0] * X) and _is_exact_operand(formula.operands[1])
    return formula is X or not formula.free_variables


@lru_cache(maxsize=256)
def split_into_curves(formula: Formula, pairing: Pairing | None) -> tuple[Formula, ...]:
    """Return `formula` with its second argument fixed: at 0 and 1 for a label, 1 for a factor, and otherwise 0."""
    second_arguments = {Pairing.LABEL: (ZERO, ONE), Pairing.FACTOR: (ONE,), Pairing.DIFFERENCE: (ZERO,), None: (ZERO,)}
    return tuple(substitute_nodes(formula, {Y: second}) for second in second_arguments[pairing])


def is_linear_in_label(formula: Formula) -> bool:
    """Return True if neither a branch condition of `formula` nor its derivative by the second argument uses that."""
    conditions = (node.operands[0] for node in walk_nodes(formula) if node.op is Op.BRANCH)
    return not any(1 in node.free_variables for node in (differentiate(formula, Y), *conditions))

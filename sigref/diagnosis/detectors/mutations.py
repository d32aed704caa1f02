"""Fault models that mutate the function's own formula: its constants, or one of its nodes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from itertools import combinations, islice, product

import numpy as np

from sigref.diagnosis.curve_fit import INITIAL_FACTORS, CurveFitter, FaultModel, ModelFamily
from sigref.diagnosis.sampled_curve import SampledCurve
from sigref.expressions.graph import ONE, UNDEFINED, ZERO, Formula, Op, make_node, substitute_nodes, walk_nodes
from sigref.formats.registry import Floats
from sigref.results.causes import Cause, CauseKind

MAX_CONSTANTS = 8  # that are fitted in one formula
MAX_MUTATIONS = 120  # of one formula
MAX_EPSILON = 0.002  # an added constant below this was meant to be harmless
CONSTANT_RTOL = 0.01  # a fitted value this near to the specified one is an imprecise copy of it
MAX_SCALE_FACTOR = 300  # a fitted factor must lie between this and its reciprocal
DERIVATION_FIX = "Derive the formula again."
CONSTANT_FIX = "Check each constant of the formula, and write it at full precision."
PARAMETER_FIX = "Apply the parameter wherever the formula has it, or give the kernel's value in --function."


def format_constant(value: float, curve: SampledCurve) -> str:
    """Format `value` with as many digits as the output type of `curve` resolves, from 4 to 14."""
    digit_count = int(np.clip(-math.log10(curve.eps), 4, 14))
    return f"{value:.{digit_count}g}"


def list_initial_values(expected: float) -> list[float]:
    """Return the starting values for fitting a constant whose specified value is `expected`."""
    return [0, -expected, *(expected * factor for factor in INITIAL_FACTORS[::2])]


def generate_constant_models(fitter: CurveFitter) -> Iterator[FaultModel]:
    """Yield a model for each constant of the formula, with that constant fitted to the curve of `fitter`."""
    for constant, expected in _find_constants(fitter.curve).items():
        family = _make_family(fitter.curve, [constant])
        value = fitter.fit_unknown(family, list_initial_values(expected))
        yield _make_constant_model(fitter.curve, family, [value], [expected])


def generate_two_constant_models(fitter: CurveFitter) -> Iterator[FaultModel]:
    """Yield models with two fitted unknowns: a pair of the formula's constants, or an affine map of x or the output."""
    curve = fitter.curve
    f = curve.evaluate_formula
    for (first, a), (second, b) in islice(combinations(_find_constants(curve).items(), 2), 2 * MAX_CONSTANTS):
        family = _make_family(curve, [first, second])
        yield _make_constant_model(curve, family, fitter.fit_unknowns(family, [(a, b), (b, a)]).tolist(), [a, b])

    def transform_gate(k: float, c: float, x: Floats) -> Floats:
        return f(k * x + c) * x / (k * x + c)

    def transform_output(k: float, c: float, x: Floats) -> Floats:
        return k * f(x) + c

    families: dict[str, ModelFamily] = {
        "those for {} x + {}": lambda k, c, x: f(k * x + c),
        "the exact values times {}, plus {}": transform_output,
    }
    if curve.operation.function.times_x:
        families["those with {} x + {} in the gate"] = transform_gate
    for template, family in families.items():
        k, c = fitter.fit_unknowns(family, product(INITIAL_FACTORS[8:17:2], (0, -1, 1))).tolist()
        description = template.format(f"{k:.4g}", f"{c:.4g}")
        cause = Cause(CauseKind.CONSTANT, f"the outputs are {description}", CONSTANT_FIX)
        if family is transform_output and 0 < c < MAX_EPSILON and abs(k - 1) < 3 * c + 4 * curve.eps:
            cause = Cause(CauseKind.EPSILON, f"the outputs are the exact values plus about {c:.2g}", "Remove it.")
        if 1 / MAX_SCALE_FACTOR < abs(k) < MAX_SCALE_FACTOR:
            yield FaultModel(cause, partial(family, k, c), is_flexible=True)


def generate_mutation_models(curve: SampledCurve) -> Iterator[FaultModel]:
    """Yield a model for each mutation of one node of the formula of `curve`, outermost node first."""
    formula = curve.operation.function.expression
    nodes = (node for node in reversed(list(walk_nodes(formula))) if node.free_variables)
    mutations = ((node, *mutation) for node in nodes for mutation in _generate_mutations(node))
    for node, description, replacement in islice(mutations, MAX_MUTATIONS):
        evidence = f"the outputs are those of the formula with {description}"
        cause = Cause(CauseKind.FORMULA_MISMATCH, evidence, DERIVATION_FIX)
        if (bound := _find_clamp_bound(node)) and replacement is not bound:
            value = format_constant(float(curve.evaluate_formula(0, bound)[0]), curve)
            evidence = f"the outputs are those of the formula without its clamp at {value}"
            cause = Cause(CauseKind.MISSING_CLAMP, evidence, "Add the clamp.")
        mutant = substitute_nodes(formula, {node: replacement})
        yield FaultModel(cause, partial(curve.evaluate_formula, expression=mutant), is_flexible=True)


def _find_constants(curve: SampledCurve) -> dict[Formula, float]:
    """Return the maximal subexpressions of the formula that depend on no argument, with their values."""
    nodes = (node for node in walk_nodes(curve.operation.function.expression) if node.free_variables)
    operands = dict.fromkeys(operand for node in nodes for operand in node.operands if not operand.free_variables)
    constants = [operand for operand in operands if operand not in (ZERO, ONE, -ONE, UNDEFINED)][:MAX_CONSTANTS]
    return {constant: float(curve.evaluate_formula(0, constant)[0]) for constant in constants}


def _make_family(curve: SampledCurve, constants: Sequence[Formula]) -> ModelFamily:
    """Return the formula with an unknown for each of `constants`. The unknowns are its arguments from index 2."""
    unknowns = {constant: make_node(Op.ARGUMENT, number=Fraction(index)) for index, constant in enumerate(constants, 2)}
    formula = substitute_nodes(curve.operation.function.expression, unknowns)
    return lambda *values: curve.evaluate_formula(values[-1], formula, *values[:-1])


def _make_constant_model(
    curve: SampledCurve, family: ModelFamily, fitted_values: Sequence[float], expected_values: Sequence[float]
) -> FaultModel:
    """Return `family` at `fitted_values`, as a wrong parameter if constants from parameters are far off."""
    changes = (
        f"{format_constant(fitted, curve)} for {format_constant(expected, curve)}"
        for fitted, expected in zip(fitted_values, expected_values, strict=True)
    )
    evidence = f"the outputs are those of the formula with {' and '.join(changes)}"
    parameters = curve.operation.function.explicit_parameters.values()
    is_near = np.allclose(fitted_values, expected_values, rtol=CONSTANT_RTOL)
    if not is_near and all(_matches_parameter(expected, parameters) for expected in expected_values):
        cause = Cause(CauseKind.PARAMETER, evidence, PARAMETER_FIX)
    else:
        cause = Cause(CauseKind.CONSTANT, evidence, CONSTANT_FIX)
    return FaultModel(cause, partial(family, *fitted_values), is_flexible=len(fitted_values) > 1)


def _matches_parameter(constant: float, parameters: Iterable[float]) -> bool:
    """Return True if `constant` has the magnitude of one of `parameters`, or of its reciprocal."""
    return any(
        math.isclose(abs(constant), abs(parameter)) or math.isclose(abs(constant * parameter), 1)
        for parameter in parameters
    )


def _find_clamp_bound(node: Formula) -> Formula | None:
    """Return the constant if `node` is the minimum or maximum of a constant and another value, or else None."""
    if node.op is not Op.BRANCH:
        return None
    condition, negative_case, _, positive_case = node.operands
    bounds = [case for case in (negative_case, positive_case) if not case.free_variables]
    difference = positive_case - negative_case
    is_clamp = len(bounds) == 1 and condition in (difference, -difference, negative_case - positive_case)
    return bounds[0] if is_clamp else None


def _generate_mutations(node: Formula) -> Iterator[tuple[str, Formula]]:
    """Yield the description and the replacement of each plausible mistake in `node`."""
    if node.op is Op.ADD:
        a, b = node.operands
        yield from (("one term omitted", a), ("one term omitted", b))
        yield from (("one sign changed", a - b), ("one sign changed", b - a))
    elif node.op is Op.MULTIPLY:
        yield from (("one factor omitted", operand) for operand in node.operands)
    elif node.op is Op.DIVIDE:
        yield "one division omitted", node.operands[0]
    elif node.op is Op.POWER:
        for offset in (-1, 1):
            yield "one exponent changed", make_node(Op.POWER, *node.operands, number=node.number + offset)
    elif node.op is Op.BRANCH:
        yield from (("the wrong branch taken", case) for case in dict.fromkeys(node.operands[1:]))

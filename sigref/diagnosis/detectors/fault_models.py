"""The faulty formulas that are fitted to a curve, simplest first."""

import math
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from sigref.diagnosis.curve_fit import INITIAL_FACTORS, CurveFitter, FaultModel, ModelFamily
from sigref.diagnosis.detectors import mutations, quantization
from sigref.diagnosis.detectors.mutations import (
    CONSTANT_FIX,
    CONSTANT_RTOL,
    DERIVATION_FIX,
    MAX_EPSILON,
    MAX_SCALE_FACTOR,
    PARAMETER_FIX,
    format_constant,
)
from sigref.diagnosis.sampled_curve import SampledCurve
from sigref.errors import UsageError
from sigref.expressions.graph import ONE, UNDEFINED, ZERO, Formula, X, Y, make_branch, substitute_nodes
from sigref.formats.registry import Floats
from sigref.functions.catalog import Function
from sigref.functions.definitions import Derivation, Trait
from sigref.results.causes import Cause, CauseKind

# Functions outside the catalog whose names are easily confused with those in it.
CONFUSABLE_FUNCTIONS = {"tan": np.tan, "sinh": np.sinh, "cosh": np.cosh, "atan": np.arctan, "expm1": np.expm1}
SYMMETRY_RTOL = 1e-12
OMITTED_PARAMETER_RTOL = 0.005  # between a fitted factor and a parameter, or its reciprocal
MIN_INTEGER_OFFSET = 0.9
INTEGER_OFFSET_ATOL = 0.01


def generate_global_models(fitter: CurveFitter) -> Iterator[FaultModel]:
    """Yield the models for a curve that is wrong throughout, with their unknowns fitted by `fitter`."""
    curve = fitter.curve
    yield from quantization.generate_quantization_models(fitter)
    yield from _generate_dropped_parameter_models(curve)
    yield from _generate_variant_models(curve)
    yield from _generate_other_function_models(curve)
    yield _make_integer_input_model(curve)
    yield from _generate_wrong_parameter_models(fitter)
    yield from _generate_probability_epsilon_models(fitter)
    yield from _generate_scale_models(fitter)
    yield from mutations.generate_mutation_models(curve)
    yield from mutations.generate_constant_models(fitter)
    yield from _generate_offset_models(fitter)
    yield from mutations.generate_two_constant_models(fitter)


def generate_tail_models(curve: SampledCurve) -> Iterator[FaultModel]:
    """Yield the models that can change the tails of `curve` and leave its central region correct."""
    yield from _generate_dropped_parameter_models(curve)
    yield from quantization.generate_wrapped_argument_models(curve)


def generate_branch_models(fitter: CurveFitter) -> Iterator[FaultModel]:
    """Yield the models for one branch of a kernel, with their unknowns fitted by `fitter`."""
    yield from mutations.generate_mutation_models(fitter.curve)
    yield from _generate_variant_models(fitter.curve)
    yield from _generate_scale_models(fitter)


def _make_integer_input_model(curve: SampledCurve) -> FaultModel:
    cause = Cause(
        CauseKind.LOW_INTERMEDIATE_PRECISION,
        "x is truncated to an integer",
        "Look for an integer conversion or overload.",
    )
    return FaultModel(cause, lambda x: curve.evaluate_formula(np.trunc(x)), is_flexible=True)


def _generate_variant_models(curve: SampledCurve) -> Iterator[FaultModel]:
    """Yield the function itself with a changed sign, argument or argument order, and its reciprocal."""
    function = curve.operation.function
    formula = function.expression
    x, *other_arguments = function.arguments
    format_call = partial(_format_call, function)
    variants = {
        f"−{format_call(x)}": -formula,
        f"1 / {format_call(x)}": ONE / formula,
        format_call(f"−{x}"): substitute_nodes(formula, {X: -X}),
        f"−{format_call(f'−{x}')}": -substitute_nodes(formula, {X: -X}),
        format_call(f"max({x}, 0)"): substitute_nodes(formula, {X: make_branch(X, ZERO, ZERO, X)}),
        format_call(f"|{x}|"): substitute_nodes(formula, {X: make_branch(X, -X, X, X)}),
    }
    if other_arguments:
        variants[f"{function.name}({other_arguments[0]}, {x})"] = substitute_nodes(formula, {X: Y, Y: X})
        variants[f"{function.name}({x}, 1)"] = substitute_nodes(formula, {Y: ONE})
    for description, variant in variants.items():
        yield _make_function_model(curve, description, variant, "Check the signs and the arguments.")


def _generate_other_function_models(curve: SampledCurve) -> Iterator[FaultModel]:
    function = curve.operation.function
    x = function.arguments[0]
    make_model = partial(_make_function_model, curve)
    for candidate in _list_candidate_functions(function):
        fix = f"Change the formula, or check it as --function {candidate.name}."
        yield make_model(_format_call(candidate, x), candidate.expression, fix)
        if function.gate and candidate.arity == 1:
            description = f"{_format_call(candidate, x)} · {function.arguments[1]}"
            yield make_model(description, candidate.get_unary_curves()[0] * Y, "Check the formula.")
    for operator, formula in {"/": function.expression / X, "·": function.expression * X}.items():
        yield make_model(f"{_format_call(function, x)} {operator} {x}", formula, "Check the formula.")
    derivative = function.gate or function
    if derivative.primal and Trait.DERIVATIVE in derivative.traits:
        description = _format_call(function, f"{derivative.primal.name}({x})")
        formula = substitute_nodes(function.expression, {X: derivative.primal.expression})
        yield make_model(description, formula, "Evaluate the derivative at the input, not at the output.")
    if function.arity == 1:
        for name, ufunc in CONFUSABLE_FUNCTIONS.items():
            cause = Cause(CauseKind.OTHER_FUNCTION, f"the outputs are those of {name}({x})", "Check the name called.")
            yield FaultModel(cause, ufunc)
    for description, formula in {x: X, f"max({x}, 0)": make_branch(X, ZERO, ZERO, X)}.items():
        fix = "Check that this kernel is the one called."
        yield make_model(description, formula * Y if function.gate else formula, fix)


def _format_call(function: Function, first_argument: str) -> str:
    return f"{function.name}({', '.join([first_argument, *function.arguments[1:]])})"


def _make_function_model(curve: SampledCurve, description: str, formula: Formula, fix: str) -> FaultModel:
    cause = Cause(CauseKind.OTHER_FUNCTION, f"the outputs are those of {description}", fix)
    return FaultModel(cause, partial(curve.evaluate_formula, expression=formula))


def _list_candidate_functions(function: Function) -> list[Function]:
    """Return the catalog's functions, those derived from the base of `function`, and those derived as it is."""
    listed_functions = function.catalog.listed_functions
    base = function.base
    candidates = list(listed_functions)
    candidates += [
        base.derive_function(derivation) for derivation in Derivation if base.supports_derivation(derivation)
    ]
    if derivation := function.derivation:
        roots = [listed for listed in listed_functions if not listed.primal]
        candidates += [root.derive_function(derivation) for root in roots if root.supports_derivation(derivation)]
    return [other for other in dict.fromkeys(candidates) if other != function and other.arity <= function.arity]


def _bind_parameters(function: Function, values: Mapping[str, float]) -> Formula:
    """Return the formula of `function` with `values` and default parameters, or `UNDEFINED` if they are invalid."""
    assignments = ", ".join(f"{name}={float(value)!r}" for name, value in values.items())
    name = f"{function.bare_name}({assignments})" if assignments else function.bare_name
    try:
        return function.catalog.get_function(name).expression
    except UsageError:
        return UNDEFINED


def _generate_dropped_parameter_models(curve: SampledCurve) -> Iterator[FaultModel]:
    """Yield the function with one or all parameters at their defaults, or with its two parameters swapped."""
    function = curve.operation.function
    explicit = function.explicit_parameters
    parameters = function.parameters
    variants = {
        f"without {dropped}": {name: value for name, value in explicit.items() if name != dropped}
        for dropped in explicit
    }
    if len(explicit) > 1:
        variants["with the default parameters"] = {}
    if len(parameters) == 2 and math.isfinite(sum(parameters.values())):
        swapped = dict(zip(parameters, reversed(parameters.values()), strict=True))
        variants[f"with {' and '.join(parameters)} swapped"] = swapped
    for description, values in variants.items():
        evidence = f"the outputs are those of {function.bare_name} {description}"
        predict = partial(curve.evaluate_formula, expression=_bind_parameters(function, values))
        yield FaultModel(Cause(CauseKind.PARAMETER, evidence, PARAMETER_FIX), predict)


def _generate_wrong_parameter_models(fitter: CurveFitter) -> Iterator[FaultModel]:
    """Yield the function with each finite, nonzero parameter fitted in turn."""
    curve = fitter.curve
    function = curve.operation.function

    def evaluate_with_parameter(name: str, value: float, x: Floats) -> Floats:
        return curve.evaluate_formula(x, _bind_parameters(function, function.explicit_parameters | {name: value}))

    for name, expected in function.parameters.items():
        if not expected or not math.isfinite(expected):
            continue
        family = partial(evaluate_with_parameter, name)
        value = fitter.fit_unknown(family, mutations.list_initial_values(expected))
        if value * expected < 0 and np.allclose(
            family(value, curve.x), family(-value, curve.x), rtol=SYMMETRY_RTOL, atol=0
        ):
            value = -value  # the formula is even in this parameter
        evidence = (
            f"the outputs are those for {name} = {format_constant(value, curve)}, "
            f"not {format_constant(expected, curve)}"
        )
        if abs(value / expected - 1) < CONSTANT_RTOL:
            yield FaultModel(Cause(CauseKind.CONSTANT, evidence, CONSTANT_FIX), partial(family, value))
        else:
            yield FaultModel(Cause(CauseKind.PARAMETER, evidence, PARAMETER_FIX), partial(family, value))


def _generate_probability_epsilon_models(fitter: CurveFitter) -> Iterator[FaultModel]:
    """Yield a function of a probability p with a small fitted constant added to p, to 1 − p, or to both."""
    if Trait.PROBABILITY not in fitter.curve.operation.function.traits:
        return
    f = fitter.curve.evaluate_formula
    families: dict[str, ModelFamily] = {
        "p and to 1 − p": lambda c, p: f((p + c) / (1 + 2 * c)),
        "1 − p": lambda c, p: f(p / (1 + c)),
        "p": lambda c, p: f((p + c) / (1 + c)),
    }
    for operand, family in families.items():
        if 0 < (epsilon := fitter.fit_unknown(family, [0])) < MAX_EPSILON:
            evidence = f"the outputs are those with {epsilon:.3g} added to {operand}"
            yield FaultModel(Cause(CauseKind.EPSILON, evidence, "Remove it."), partial(family, epsilon))


def _generate_scale_models(fitter: CurveFitter) -> Iterator[FaultModel]:
    """Yield the function with a fitted factor on x, on the output, or on both."""
    curve = fitter.curve
    f = curve.evaluate_formula
    families: dict[str, ModelFamily] = {
        "those for x times {}": lambda k, x: f(k * x),
        "the exact values times {}": lambda k, x: k * f(x),
        "those for x times {0}, divided by {0}": lambda k, x: f(k * x) / k,
    }
    for template, family in families.items():
        factor = fitter.fit_unknown(family, INITIAL_FACTORS)
        evidence = f"the outputs are {template.format(format_constant(factor, curve))}"
        cause = Cause(CauseKind.CONSTANT, evidence, CONSTANT_FIX)
        for name, parameter in curve.operation.function.explicit_parameters.items():
            ratios = (factor * parameter, factor / (parameter or 1))
            if abs(parameter - 1) > CONSTANT_RTOL and any(abs(ratio - 1) < OMITTED_PARAMETER_RTOL for ratio in ratios):
                cause = Cause(CauseKind.PARAMETER, f"{evidence}, as if {name} were omitted once", PARAMETER_FIX)
        if 1 / MAX_SCALE_FACTOR < factor < MAX_SCALE_FACTOR or cause.kind is CauseKind.PARAMETER:
            yield FaultModel(cause, partial(family, factor))


def _generate_offset_models(fitter: CurveFitter) -> Iterator[FaultModel]:
    """Yield the function with a fitted constant added to the output, to x, or to a denominator."""
    f = fitter.curve.evaluate_formula

    def offset_output(c: float, x: Floats) -> Floats:
        return f(x) + c

    def offset_denominator(c: float, x: Floats) -> Floats:
        return f(x) / (1 + c * f(x))

    families: dict[str, ModelFamily] = {
        "the output": offset_output,
        "x": lambda c, x: f(x + c),
        "a denominator": offset_denominator,
    }
    for operand, family in families.items():
        offset = fitter.fit_unknown(family, [0, 1, -1])
        evidence = f"the outputs are those with {offset:.3g} added to {operand}"
        predict = partial(family, offset)
        is_integer = abs(offset) > MIN_INTEGER_OFFSET and abs(offset - np.rint(offset)) < INTEGER_OFFSET_ATOL
        if 0 < offset < MAX_EPSILON:
            yield FaultModel(Cause(CauseKind.EPSILON, evidence, "Remove it."), predict)
        elif family is offset_output and (fitter.curve.fixed_arguments or is_integer):
            # An integer is an extra term of the formula. With a second argument, any offset may be one.
            yield FaultModel(Cause(CauseKind.FORMULA_MISMATCH, evidence, DERIVATION_FIX), predict)
        elif family is not offset_denominator:
            yield FaultModel(Cause(CauseKind.CONSTANT, evidence, CONSTANT_FIX), predict)

"""Validates a user's definition against its formula, since a false declaration would give wrong verdicts."""

import keyword
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import numpy as np

from sigref.errors import UsageError
from sigref.expressions.evaluation import RoundingStatus, evaluate_constant, evaluate_formula
from sigref.formats.literals import to_float
from sigref.formats.registry import FLOAT64, Floats, Format
from sigref.functions import shapes
from sigref.functions.definitions import Pairing
from sigref.functions.function import MONOTONICITY_SIGNS, REALS, UNIT_INTERVAL, Function
from sigref.functions.structure import is_linear_in_label

ErrorLocator = Callable[[str], AbstractContextManager[None]]  # adds a key's location to any error raised inside
RELATIVE_TOLERANCE = 2.0**-40


def validate_definition(function: Function, locate_errors: ErrorLocator) -> None:
    """Raise `UsageError`, located by `locate_errors`, for the first invalid or false key in `function`'s definition."""
    for key, check in _CHECKS_BY_KEY.items():
        if key == "formula" or getattr(function.definition, key):
            with locate_errors(key):
                for message in check(function):
                    raise UsageError(message)


def find_contradictions(function: Function, x: Floats, y: Floats, output_format: Format = FLOAT64) -> Iterator[str]:
    """Yield a message if the values `y` at ascending `x` contradict the declared range or monotonicity of `function`.

    `y` is rounded to `output_format`, which never reverses an order. NaN contradicts nothing.
    """
    if violation := shapes.find_range_violation(x, y, *output_format.decode(output_format.encode(function.range))):
        low, high = function.range
        yield f"it is declared to lie from {low:g} to {high:g}, but {violation}. Correct or remove `range`."
    if violation := shapes.find_monotonicity_violation(x, y, function.monotonicity):
        yield f"it is declared to be {function.definition.monotone}, but {violation}. Correct or remove `monotone`."


def _check_arguments(function: Function) -> Iterator[str]:
    names = [*function.definition.arguments, *function.definition.parameters]
    if function.arity > 2 or len(set(names)) < len(names):
        yield "it needs one or two arguments, whose names differ from each other and from its parameters'."
    for name in names:
        if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name) or name in ("pi", "inf", "nan"):
            yield f"{name!r} cannot be the name of an argument or a parameter. Use a name such as x or beta."


def _check_parameters(function: Function) -> Iterator[str]:
    return (f"{name} is not a number." for name, value in function.parameters.items() if math.isnan(value))


def _parse_endpoints(function: Function, key: str) -> tuple[float, float]:
    """Return the interval that the definition of `function` declares under `key`."""
    endpoints = [to_float(evaluate_constant(function.parse_term(text))) for text in getattr(function.definition, key)]
    if len(endpoints) != 2 or not endpoints[0] <= endpoints[1]:
        raise UsageError(f"{key} needs two numbers, the lower one first, as in [0, inf].")
    return endpoints[0], endpoints[1]


def _check_domains(function: Function) -> Iterator[str]:
    """Yield an error message unless `domains` declares the second argument of `function` a label, or unbounded."""
    domains = function.definition.domains
    if list(domains) != list(function.arguments[1:]):
        yield f"`domains` names {', '.join(domains)}, but is only for a second argument. The first has `domain`."
    name = function.arguments[1]
    if len(domains[name]) != 2 or function.second_domain not in (UNIT_INTERVAL, REALS):
        yield f"the domain of {name} is [{', '.join(map(str, domains[name]))}], but must be [0, 1] or [-inf, inf]."


def _check_formula(function: Function) -> Iterator[str]:
    if len(function.expression.free_variables) < function.arity:
        yield f"it must depend on {' and '.join(function.arguments)}."
    if function.pairing is Pairing.DIFFERENCE and function.second_domain == UNIT_INTERVAL:
        yield f"a function of {' - '.join(function.arguments)} has no label. Remove `domains`."
    for key in ("range", "limits", "terms", "soft_terms") if function.pairing is Pairing.FACTOR else ():
        if getattr(function.definition, key):
            first, second = function.arguments
            yield (
                f"the formula is F({first}) * {second}, where {second} takes every value, so `{key}` does not apply. "
                f"Declare it for F alone and name F_gated; or, for a label, declare `domains: {{{second}: [0, 1]}}`."
            )
    if np.isnan(function.curve_shape.y).all():
        yield "it has no value at any input that sigref tried. Correct it, or declare `domain` if that is narrow."


def _check_domain(function: Function) -> Iterator[str]:
    low, high = _parse_endpoints(function, "domain")
    x = function.curve_shape.x
    y = function.curve_shape.y
    for x0 in x[(x > low) & (x < high) & np.isnan(y)]:
        if evaluate_formula(function.get_unary_curves()[0], (float(x0),)).status is not RoundingStatus.UNKNOWN:
            yield f"its domain is declared to contain {x0:.17g}, but the formula has no value there. Narrow `domain`."


def _check_range_and_monotonicity(function: Function) -> Iterator[str]:
    if function.definition.range:
        _parse_endpoints(function, "range")
    if MONOTONICITY_SIGNS[function.definition.monotone] and function.arity > 1:
        yield "only a function of one argument can be declared monotone."
    for shape in map(shapes.get_curve_shape, function.get_unary_curves()):
        yield from find_contradictions(function, shape.x, shape.y)


def _check_limits(function: Function) -> Iterator[str]:
    for x, declared_limit in function.limits.items():
        computed_limit, status = evaluate_formula(function.get_unary_curves()[0], (x,))
        computed = to_float(computed_limit)
        declared = to_float(declared_limit)
        if status is not RoundingStatus.UNKNOWN and not math.isclose(computed, declared, rel_tol=RELATIVE_TOLERANCE):
            yield f"its limit at {x:g} is declared to be {declared:.17g}, but is {computed:.17g}. Correct or remove it."


def _check_terms(function: Function) -> Iterator[str]:
    if function.definition.soft_terms and not function.takes_label:
        yield "soft_terms is for a function with a label. Write `terms`."
    if function.arity > 1 and not (function.takes_label and all(map(is_linear_in_label, function.terms))):
        yield "with two arguments, the function and each of its terms must be linear in a label."
    for curve_index, curve in enumerate(function.get_unary_curves()):
        x, y = shapes.get_curve_shape(curve)[:2]
        terms = np.stack(
            [shapes.sample_formula(function.get_unary_curves(term)[curve_index], x) for term in function.terms]
        )
        with np.errstate(all="ignore"):
            total = terms.sum(axis=0)
            is_mismatch = (
                np.isfinite(y)
                & ~np.isinf(terms).any(axis=0)
                & ~(abs(total - y) <= RELATIVE_TOLERANCE * abs(terms).sum(axis=0))
            )
        for i in np.flatnonzero(is_mismatch & (abs(x) < 100))[-1:]:
            yield f"at {x[i]:.17g} its terms add up to {total[i]:.17g}, but it is {y[i]:.17g}. Correct them."


def _check_x_scale(function: Function) -> Iterator[str]:
    if not 2.0**-60 < function.x_scale < 2.0**60:
        yield "stretch must be a positive number, from 2^-60 to 2^60."


# Each check yields error messages for the value of its key.
_CHECKS_BY_KEY: dict[str, Callable[[Function], Iterator[str]]] = {
    "arguments": _check_arguments,
    "parameters": _check_parameters,
    "domains": _check_domains,
    "formula": _check_formula,
    "domain": _check_domain,
    "range": _check_range_and_monotonicity,
    "monotone": _check_range_and_monotonicity,
    "limits": _check_limits,
    "terms": _check_terms,
    "soft_terms": _check_terms,
    "stretch": _check_x_scale,
}

"""A function: a definition with its parameters bound, and the properties that follow from it."""

import hashlib
import json
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol

from sigref.errors import UsageError
from sigref.expressions import graph
from sigref.expressions.derivatives import differentiate, list_derivative_terms
from sigref.expressions.evaluation import evaluate_constant
from sigref.expressions.graph import ONE, UNDEFINED, Formula, X, Y, make_branch
from sigref.expressions.parser import Library, Term, parse_formula
from sigref.formats.literals import Exact, to_float
from sigref.functions import shapes, structure
from sigref.functions.definitions import Definition, Derivation, Pairing, Text, Trait

UNIT_INTERVAL = (0.0, 1.0)
REALS = (-math.inf, math.inf)
MONOTONICITY_SIGNS = {"rising": 1, "falling": -1, None: 0}
ExplicitParameters = Mapping[str, tuple[str, Term]]  # each parameter's text and value


class FunctionCatalog(Library, Protocol):
    """The part of `catalog.Catalog` that a function needs to resolve the names in its definition."""

    @property
    def listed_functions(self) -> list["Function"]:
        """The built-in, user-defined and requested functions."""

    def get_function(self, text: str) -> "Function":
        """Return the function for the name or formula `text`."""

    def find_callee(self, name: str, parameters: dict[str, Term]) -> "Function | None":
        """Return the function that a formula calls as `name` with `parameters`, or None if it is unknown."""

    def get_declared_properties(self, name: str) -> Definition:
        """Return the formula-less definition of the derived function `name`."""

    def list_dependencies(self, text: str) -> list[Definition]:
        """Return the user definitions on which the name or formula `text` depends."""

    def is_built_in(self, definition: Definition) -> bool:
        """Return True if `definition` ships with sigref."""

    def from_json(self, name: str, definitions: str) -> "Function":
        """Return the function `name`, given its stored `definitions` as JSON text."""


class Function:
    """A definition with its parameters bound. A `Catalog` creates it; parsing and evaluation are lazy.

    A derived function has an `origin`: its primal function and the derivation. `alias` overrides its name.
    """

    def __init__(
        self,
        catalog: FunctionCatalog,
        definition: Definition,
        explicit_parameters: ExplicitParameters,
        origin: tuple["Function", Derivation] | None = None,
        alias: str | None = None,
    ) -> None:
        self.catalog = catalog
        self.definition = definition
        self._explicit_parameters = explicit_parameters
        self.primal: Function | None = origin[0] if origin else None
        self.derivation = origin[1] if origin else None
        self.base: Function = self.primal.base if self.primal else self  # the ancestor that has a formula
        self.bare_name = definition.name
        self.name = alias or self.bare_name
        if names := [name for name in self.base.definition.parameters if name in explicit_parameters]:
            assignments = ", ".join(f"{name}={explicit_parameters[name][0]}" for name in names)
            self.name += f"({assignments})"

    def __repr__(self) -> str:
        return f"Function({self.name!r})"

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Function) and self._identity == other._identity)

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.catalog.from_json, self._identity

    @cached_property
    def _identity(self) -> tuple[str, str]:
        return self.name, json.dumps(self.definitions)

    @cached_property
    def definitions(self) -> list[dict[str, Any]]:
        """The user definitions that this function needs, as JSON data for `Catalog.from_stored_definitions`.

        In this stored form a second argument without `domains` is a label, so only a factor has that key.
        """
        stored = []
        for definition in self.catalog.list_dependencies(self.name):
            is_gated = definition.name == self.base.bare_name and self.base.pairing is Pairing.FACTOR
            domains: dict[str, list[Text]] = {definition.arguments[1]: ["-inf", "inf"]} if is_gated else {}
            stored.append(replace(definition, domains=domains).to_json())
        return stored

    @property
    def is_built_in(self) -> bool:
        """Whether this function is a built-in one, or is derived from one."""
        return self.catalog.is_built_in(self.base.definition)

    # Names

    @cached_property
    def identifier(self) -> str:
        """The name as letters, digits and underscores, for files and source code. Different names stay different."""
        if re.fullmatch(r"[A-Za-z]\w*", self.name, re.ASCII):
            return self.name
        tokens = re.findall(r"[A-Za-z0-9]+", self.name.replace("-", " m").replace(".", "p"))
        if self.base.bare_name.isidentifier() and not re.search(r"[/*+]|\(.*\(", self.name):
            return "_".join(tokens).replace("_m_", "_m")
        stem = "_".join(tokens) if self.base.bare_name.isidentifier() else f"formula_{self.derivation or ''}"
        return f"{stem.rstrip('_')}_{hashlib.sha256(self.name.encode()).hexdigest()[:8]}"

    @property
    def other_names(self) -> list[str]:
        """The names that libraries use for this function, including those derived from its primal's."""
        inherited = [f"{name}_{self.derivation}" for name in self.primal.other_names] if self.primal else []
        return [*self.definition.other_names, *inherited]

    @property
    def formula(self) -> str:
        """The source text of the formula. For a derived function, it is that of `base`."""
        return str(self.base.definition.formula)

    @property
    def description(self) -> str:
        """The formula, or for a derived function its relation to `primal`."""
        if not self.primal:
            return self.formula
        name = self.primal.bare_name
        x = self.arguments[0]
        factor = self.arguments[-1]
        return {
            Derivation.GRAD: f"the derivative of {name}",
            Derivation.GRAD2: f"the second derivative of {name}",
            Derivation.GATED: f"{name}({x}) * {factor}",
            Derivation.BACKWARD: f"{name}_grad({x}) * {factor}",
        }[self.derivation or Derivation.GRAD]

    # Arguments and parameters

    @cached_property
    def arguments(self) -> tuple[str, ...]:
        """The argument names. A gated function adds `u` to its primal's, and a backward function adds `dy`."""
        if not self.primal:
            return tuple(self.definition.arguments)
        second = {Derivation.GATED: ["u"], Derivation.BACKWARD: ["dy"]}.get(self.derivation or Derivation.GRAD, [])
        return *self.primal.arguments, *second

    @property
    def arity(self) -> int:
        """The number of arguments."""
        return len(self.arguments)

    def require_argument_count(self, count: int) -> None:
        """Raise `UsageError` unless this function takes `count` arguments."""
        if count != self.arity:
            noun = "argument" if count == 1 else "arguments"
            raise UsageError(f"{self.name} takes ({', '.join(self.arguments)}), not {count} {noun}.")

    @cached_property
    def parameters(self) -> dict[str, float]:
        """The value of every parameter, explicit or default."""
        return {name: to_float(evaluate_constant(term)) for name, term in self._parameter_terms.items()}

    @property
    def explicit_parameters(self) -> dict[str, float]:
        """The values of the parameters that the function's name sets, as in `softplus(beta=2)`."""
        return {name: self.parameters[name] for name in self._explicit_parameters}

    @cached_property
    def _parameter_terms(self) -> dict[str, Term]:
        defaults = {
            name: parse_formula(str(text), {}, self.catalog) for name, text in self.base.definition.parameters.items()
        }
        return defaults | {name: term for name, (_, term) in self._explicit_parameters.items()}

    # Derived functions

    def supports_derivation(self, derivation: Derivation) -> bool:
        """Return True if `derivation` applies to this function. With two arguments, only `GRAD` does."""
        return self.arity == 1 or derivation is Derivation.GRAD

    def derive_function(self, derivation: Derivation) -> "Function":
        """Return the function that `derivation` makes of this one. Derivatives are with respect to x."""
        if not self.supports_derivation(derivation):
            raise UsageError(f"{self.name} has two arguments, so it has no _{derivation} function.")
        if self.primal and self.derivation is derivation is Derivation.GRAD and self.arity == 1:
            return self.primal.derive_function(Derivation.GRAD2)
        if self.derivation in (Derivation.GATED, Derivation.BACKWARD) and self.gate:
            return self.gate.derive_function(Derivation.BACKWARD)
        stem = self.bare_name if self.base.bare_name.isidentifier() or self.primal else f"({self.bare_name})"
        definition = self.catalog.get_declared_properties(f"{stem}_{derivation}")
        return Function(self.catalog, definition, self._explicit_parameters, origin=(self, derivation))

    @cached_property
    def gate(self) -> "Function | None":
        """The unary function that the second argument multiplies, or None if that is not a factor."""
        if self.primal and self.derivation is Derivation.BACKWARD:
            return self.primal.derive_function(Derivation.GRAD)
        if self.derivation is Derivation.GATED:
            return self.primal
        if self.arity == 1 or self.pairing is not Pairing.FACTOR:
            return None
        if self.primal and self.primal.gate:
            return self.primal.gate.derive_function(Derivation.GRAD)
        parameters = "".join(f", {name}={text}" for name, (text, _) in sorted(self._explicit_parameters.items()))
        return self.catalog.get_function(f"{self.bare_name}(x, 1{parameters})")

    # The formula

    def parse_term(self, text: Text, *, with_arguments: bool = False) -> Term:
        """Parse `text` with this function's parameters bound, and with `with_arguments` its arguments too."""
        return parse_formula(str(text), self.bind_names() if with_arguments else self._parameter_terms, self.catalog)

    def _evaluate_term(self, text: Text) -> float:
        """Return the value of the constant expression `text`, rounded to float64."""
        return to_float(evaluate_constant(self.parse_term(text)))

    def bind_names(self) -> dict[str, Term]:
        """Return the term that each parameter and argument stands for in the formula."""
        return self._parameter_terms | dict(zip(self.arguments, (X, Y), strict=False))

    def _parse_formula(self, text: Text) -> Formula:
        if isinstance(formula := self.parse_term(text, with_arguments=True), Formula):
            return formula
        raise UsageError("it is infinite everywhere.")

    @cached_property
    def expression(self) -> Formula:
        """The expression graph of the function, which is undefined outside its declared domain."""
        if self.derivation in (Derivation.GATED, Derivation.BACKWARD) and self.gate:
            return self.gate.expression * Y
        if self.primal:
            derivative = differentiate(self.primal.expression)
            return differentiate(derivative) if self.derivation is Derivation.GRAD2 else derivative
        formula = self._parse_formula(self.formula)
        for endpoint, sign in zip(map(self.parse_term, self.definition.domain or ()), (ONE, -ONE), strict=False):
            if isinstance(endpoint, Formula):  # an infinite endpoint is a float
                formula = make_branch(sign * (X - endpoint), UNDEFINED, formula, formula)
        return formula

    @cached_property
    def pairing(self) -> Pairing | None:
        """The role of the second argument, or None for a unary function."""
        if self.arity == 1:
            return None
        if self.primal:
            return self.base.pairing or Pairing.FACTOR
        return structure.classify_pairing(self.expression, self.arguments, self.second_domain)

    @property
    def second_domain(self) -> tuple[float, float] | None:
        """The domain that `domains` declares for the second argument, if any."""
        if not (endpoints := self.definition.domains.get(self.arguments[-1])):
            return None
        return self._evaluate_term(endpoints[0]), self._evaluate_term(endpoints[-1])

    @property
    def takes_label(self) -> bool:
        """Whether the second argument is a label from 0 to 1."""
        return self.pairing is Pairing.LABEL

    def get_unary_curves(self, formula: Formula | None = None) -> tuple[Formula, ...]:
        """Return the formulas in x alone that determine `formula`, by default this function's expression.

        There is one for each of the labels 0 and 1, or only one if the function has no label.
        """
        return structure.split_into_curves(formula or self.expression, self.pairing)

    @cached_property
    def curve_shape(self) -> shapes.CurveShape:
        """The sampled shape of the first unary curve."""
        return shapes.get_curve_shape(self.get_unary_curves()[0])

    @cached_property
    def terms(self) -> list[Formula]:
        """The summands between which cancellation is allowed for.

        Unless they are declared, only a derivative that has a root has any: those of the product rule.
        """
        if declared := self.definition.terms or self.definition.soft_terms:
            return [self._parse_formula(text) for text in declared]
        if not self.primal or self.arity > 1:
            return []
        terms = list_derivative_terms(self.primal.expression)
        if self.derivation is Derivation.GRAD2:
            terms = list_derivative_terms(graph.make_sum(terms))
        return terms if len(terms) > 1 and self.curve_shape.changes_sign else []

    @cached_property
    def limits(self) -> dict[float, Exact]:
        """The declared limits, by input."""
        return {
            self._evaluate_term(x): evaluate_constant(self.parse_term(y)) for x, y in self.definition.limits.items()
        }

    # Properties

    @cached_property
    def traits(self) -> frozenset[Trait]:
        """The declared, inherited and inferred traits."""
        traits = set(self.definition.traits)
        if self.primal:
            traits |= self.primal.traits & {Trait.PROBABILITY, Trait.UNJUDGED_OUTSIDE, Trait.MEETS_INFINITY}
        if self.gate:  # it is checked through its gate, which has the other traits
            return frozenset(traits | self.gate.traits & {Trait.PLAIN_EXPONENT})
        if self.primal:
            traits.add(Trait.DERIVATIVE)
        if self.arity == 1 and structure.multiplies_x(self.base.expression):
            traits.add(Trait.MEETS_INFINITY if structure.is_saturating(self.base.expression) else Trait.TIMES_X)
        if structure.has_plain_exponent(self.expression):
            traits.add(Trait.PLAIN_EXPONENT)
        return frozenset(traits)

    @property
    def times_x(self) -> bool:
        """Whether this function, or its gate, has the trait `TIMES_X`."""
        return Trait.TIMES_X in (self.gate or self).traits

    @cached_property
    def inner_scale(self) -> float:
        """The minimum magnitude of a coefficient of x in the formula, or 1 if none is smaller."""
        return 1.0 if self.gate else structure.find_min_x_coefficient(self.expression)

    @cached_property
    def outer_scale(self) -> float:
        """The constant factor of the whole formula if it exceeds 1, and otherwise 0."""
        factor = 0.0 if self.gate else structure.find_constant_factor(self.expression)
        return factor if 1 < factor < math.inf else 0.0

    @cached_property
    def constant_piece_inputs(self) -> list[float]:
        """One input on each piece of a piecewise constant function. Empty for any other function."""
        if (
            self.arity > 1
            or not structure.is_piecewise_constant(self.expression)
            or not (breakpoints := self.breakpoints)
        ):
            return []
        first = breakpoints[0] - max(abs(breakpoints[0]), 1)
        last = breakpoints[-1] + max(abs(breakpoints[-1]), 1)
        return [first, *(a / 2 + b / 2 for a, b in pairwise(breakpoints)), last]

    @cached_property
    def range(self) -> tuple[float, float]:
        """The closed range of the outputs. A declared range is dropped if the explicit parameters contradict it."""
        if self.definition.range:
            low, high = map(self._evaluate_term, self.definition.range)
            if self._explicit_parameters:
                for shape in map(shapes.get_curve_shape, self.get_unary_curves()):
                    if shapes.find_range_violation(shape.x, shape.y, low, high):
                        return REALS
            return low, high
        if self.primal and self.derivation is Derivation.GRAD and self.primal.monotonicity:
            return (0.0, math.inf) if self.primal.monotonicity > 0 else (-math.inf, 0.0)
        return REALS

    @cached_property
    def monotonicity(self) -> int:
        """+1 if declared non-decreasing, −1 if non-increasing; 0 if neither, or if the parameters contradict it."""
        declared = MONOTONICITY_SIGNS[self.definition.monotone]
        if self._explicit_parameters:
            shape = self.curve_shape
            if shapes.find_monotonicity_violation(shape.x, shape.y, declared):
                return 0
        return declared

    @cached_property
    def domain(self) -> tuple[float, float]:
        """The interval in which ordinary values of the first argument lie."""
        return UNIT_INTERVAL if Trait.PROBABILITY in self.traits else self.base.curve_shape.domain

    @property
    def checked_interval(self) -> tuple[float, float]:
        """The interval of the last argument outside which any output passes."""
        if self.takes_label:
            return UNIT_INTERVAL
        if self.arity == 1 and Trait.UNJUDGED_OUTSIDE in self.traits:
            return self.domain
        if self.arity == 1 and self.primal:  # a derivative exists only strictly inside the function's domain
            low, high = self.base.curve_shape.domain
            return _step_inward(low, high), _step_inward(high, low)
        return REALS

    @property
    def breakpoints(self) -> list[float]:
        """The inputs at which the branches of the formula meet."""
        return [breakpoint.x for breakpoint in self.curve_shape.breakpoints]

    @cached_property
    def exact_breakpoints(self) -> list[float]:
        """The nonzero breakpoints at which the formula compares x itself with a constant."""
        curve = self.get_unary_curves()[0]
        return [
            breakpoint.x
            for breakpoint in self.curve_shape.breakpoints
            if breakpoint.x and structure.is_exact_breakpoint(curve, breakpoint)
        ]

    @cached_property
    def x_scale(self) -> float:
        """The change in x that corresponds to a change of 1 in a sigmoid's input."""
        declared = self.base.definition.stretch
        if declared or Trait.PROBABILITY in self.traits:
            return self._evaluate_term(declared or "1")
        return self.base.curve_shape.saturation_point / shapes.SIGMOID_SATURATION_POINT

    @cached_property
    def saturation_interval(self) -> tuple[float, float]:
        """The interval of |x| over which the function saturates in float32."""
        high = min(self.base.curve_shape.saturation_point, max(map(abs, self.domain)))
        return high / 4, high


def _step_inward(endpoint: float, other_endpoint: float) -> float:
    """Return the next float64 from `endpoint` toward `other_endpoint`. An infinite one is unchanged."""
    return endpoint if math.isinf(endpoint) else math.nextafter(endpoint, other_endpoint)

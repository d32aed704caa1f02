"""Profiles: which outputs pass, as coefficients and flags for the acceptance test in `sigref.loops.acceptance`."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from sigref.expressions.graph import Op, walk_nodes
from sigref.formats.registry import FloatFormat
from sigref.functions import structure
from sigref.functions.catalog import Trait
from sigref.functions.function import Function
from sigref.functions.operation import Operation
from sigref.loops.records import ErrorSpec

TOLERANCE_KEYS = (*ErrorSpec._fields[: ErrorSpec._fields.index("range")], "or_range_fraction")
QUANTIZED_KEYS = ("ulp", "or_steps", "range", "same_bits", "monotone", "nan_inputs")
MAX_SATURATING_BITS = 8


@dataclass(frozen=True)
class ProfileRule:
    """Parameters for the operations that its selectors match. A later rule overrides an earlier one, key by key."""

    parameters: dict[str, float]
    functions: list[str] | None = None  # a name without parameters stands for it with any
    dtypes: list[str] | None = None  # of the output
    traits: list[Trait] | None = None  # any of them

    def matches_operation(self, operation: Operation) -> bool:
        """Return True if `operation` matches every selector that is set."""
        function = operation.function
        names = function.name, function.bare_name, *function.other_names
        return (
            (self.functions is None or any(name in self.functions for name in names))
            and (self.dtypes is None or operation.output_format.matches_dtype_names(self.dtypes))
            and (self.traits is None or not function.traits.isdisjoint(self.traits))
        )


@dataclass(frozen=True)
class Profile:
    """A named list of rules that says which outputs pass."""

    name: str
    about: str
    rules: tuple[ProfileRule, ...]
    scenario_profile_name: str  # the built-in profile whose scenarios apply under this one
    max_ulp: float | None = None

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """The hash of `max_ulp` and the rules' parameter values. Names and selectors are omitted."""
        return hash((self.max_ulp, *(tuple(rule.parameters.values()) for rule in self.rules)))

    def covers_operation(self, operation: Operation) -> bool:
        """Return True if any rule matches `operation`."""
        return any(rule.matches_operation(operation) for rule in self.rules)

    def resolve_parameters(self, operation: Operation) -> dict[str, float]:
        """Return the merged parameters of the rules that match `operation`, with `max_ulp` applied."""
        parameters = {"nan_inputs": 1.0}
        for rule in self.rules:
            if rule.matches_operation(operation):
                parameters |= _apply_max_ulp(dict(rule.parameters), rule.parameters.get("max_ulp"))
        return _apply_max_ulp(parameters, self.max_ulp)

    def resolve_error_spec(self, operation: Operation) -> ErrorSpec:
        """Return the error spec of `operation`, as the compiled loops take it."""
        return _build_error_spec(self, operation)

    def without_flags(self, flags: Iterable[str]) -> "Profile":
        """Return a copy with `flags` disabled in every rule."""
        disabled_flags: dict[str, float] = dict.fromkeys(map(str, flags), False)
        return replace(
            self, rules=tuple(replace(rule, parameters=rule.parameters | disabled_flags) for rule in self.rules)
        )

    def with_max_ulp(self, max_ulp: float | None) -> "Profile":
        """Return a copy whose whole tolerance is `max_ulp` ULP, or this profile if that is None."""
        return self if max_ulp is None else replace(self, max_ulp=max_ulp)


def _apply_max_ulp(parameters: dict[str, float], max_ulp: float | None) -> dict[str, float]:
    """Remove the key "max_ulp" from `parameters`, and return them with `max_ulp`, if given, as the whole tolerance.

    It also bounds the error of a gated output itself, so `by_gate` is disabled and only the gate's exemptions remain.
    """
    parameters.pop("max_ulp", None)
    if max_ulp is None:
        return parameters
    return parameters | dict.fromkeys(TOLERANCE_KEYS, 0.0) | {"ulp": max_ulp, "by_gate": False}


@lru_cache(maxsize=512)
def _build_error_spec(profile: Profile, operation: Operation) -> ErrorSpec:
    """Combine the parameters of `profile` with the properties of `operation`. Fields that neither sets are 0."""
    function = operation.function
    parameters = profile.resolve_parameters(operation)
    max_abs_input = parameters.pop("inputs_within", math.inf)
    range_fraction = parameters.pop("or_range_fraction", 0.0)
    low, high = function.checked_interval if function.arity == 1 else (-math.inf, math.inf)
    min_output, max_output = operation.output_range
    properties = {
        "min_input": max(low, -max_abs_input, parameters.pop("inputs_from", -math.inf)),
        "max_input": min(high, max_abs_input, parameters.pop("inputs_to", math.inf)),
        "max_finite_input": parameters.pop("finite_inputs_to", math.inf),
        "ignores_zero_sign": Trait.SIGNED_ZERO not in function.traits,
        "times_x": Trait.TIMES_X in function.traits,
    }
    if parameters.pop("magnitude", False) and not parameters.get("range"):
        max_output = max(abs(min_output), abs(max_output))
        min_output = -max_output
        properties["range"] = True
    properties |= {"min_output": min_output, "max_output": max_output}
    if float_format := operation.output_format.as_float:
        parameters = _resolve_float_parameters(parameters, function, float_format)
    else:
        parameters = _resolve_quantized_parameters(parameters, operation, range_fraction)
    fields = {name: float(value) for name, value in (parameters | properties).items()}
    return ErrorSpec(**dict.fromkeys(ErrorSpec._fields, 0.0) | fields)


def _resolve_float_parameters(
    parameters: dict[str, float], function: Function, output_format: FloatFormat
) -> dict[str, float]:
    """Return `parameters` with the constants of `output_format`, and without flags that do not apply to `function`."""
    # If either limit of `or_absolute` is given, the other selects nothing. With neither, it applies everywhere.
    limit_keys = "or_absolute_up_to_result", "or_absolute_up_to_input"
    default_limit = -math.inf if any(key in parameters for key in limit_keys) else math.inf
    resolved = dict.fromkeys(limit_keys, default_limit) | {"or_absolute_from_input": -math.inf} | parameters
    for name in ("eps", "smallest_normal", "max_finite", "overflow_value", "precision"):
        resolved[name] = getattr(output_format, name)
    if function.inner_scale < 1:
        resolved["underflow_input"] = output_format.smallest_normal / function.inner_scale
    resolved["flush_times_constant"] = function.outer_scale if parameters.get("flush_times_constant") else 0.0
    resolved["nan_takes_a_step"] = bool(
        parameters.get("nan_takes_a_step") and (function.gate or function).constant_piece_inputs
    )
    resolved["saturate"] = bool(parameters.get("saturate") and output_format.bits <= MAX_SATURATING_BITS)
    if parameters.get("exponential_cap"):
        resolved["exponential_cap"] = any(
            node.op is Op.EXP and node.free_variables for node in walk_nodes(function.expression)
        )
        factor = structure.find_constant_factor(function.expression)
        resolved["exponent_offset"] = -math.log2(factor) if 0 < factor < 1 else 0.0
    return resolved


def _resolve_quantized_parameters(
    parameters: dict[str, float], operation: Operation, range_fraction: float
) -> dict[str, float]:
    """Return the `parameters` that apply to a quantized output, with the whole tolerance in `ulp`, as LSB."""
    min_output, max_output = operation.output_range
    min_value, max_value = operation.function.range
    range_width = min((max_value - min_value) / operation.output_format.stored_value_scale, max_output - min_output + 1)
    tolerance = max(parameters.get("ulp", 0.0), parameters.get("or_steps", 0.0), range_fraction * range_width)
    resolved = {name: parameters.get(name, 0.0) for name in QUANTIZED_KEYS}
    return resolved | {"ulp": tolerance, "or_steps": 0.0, "max_finite": math.inf, "overflow_value": math.inf}


@dataclass(frozen=True)
class ProfileSet:
    """The profile that decides the verdict, and the accuracy tiers, of which the best one passed is reported."""

    profile: Profile
    tiers: tuple[Profile, ...]

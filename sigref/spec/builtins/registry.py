"""The table of every builtin that an expression may use, with its parameter types and return type."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import partial, reduce
from typing import Any

import numpy as np

from sigref.errors import UsageError
from sigref.spec.builtins import accuracy, arithmetic, batches, for_all
from sigref.spec.values import ExactArray, concatenate_values, get_common_shape
from sigref.targets.layouts import LAYOUTS


class ValueType(Enum):
    """The static type of an expression. Each value describes its type in error messages."""

    NUMBER = "a number"
    OUTPUT = "an output straight from the target"  # a subtype of NUMBER
    CONDITION = "a condition, such as a comparison"
    LAYOUT = "a layout, such as strided"
    SET = "an input set, which belongs under for_each"
    STRATEGY = "a strategy, which belongs under for_all"

    def require_assignable(self, consumer_name: str, actual_type: "ValueType") -> None:
        """Raise a UsageError that names `consumer_name` unless `actual_type` is this type or its subtype."""
        if actual_type is not self and (self, actual_type) != (ValueType.NUMBER, ValueType.OUTPUT):
            raise UsageError(f"{consumer_name} needs {self.value}, but has {actual_type.value}.")


NUMBER, OUTPUT, CONDITION, LAYOUT, SET, STRATEGY = ValueType


@dataclass(frozen=True)
class Builtin:
    """The implementation and the signature of a function, operator or constant of the spec language."""

    function: Callable[..., Any]
    parameter_types: tuple[ValueType, ...]
    return_type: ValueType
    is_variadic: bool = False  # the last parameter may be repeated
    takes_context: bool = False  # `function` takes the running scenario's `Context` first
    is_operator: bool = False  # it cannot be called by name
    preserves_type: bool = False  # it returns the type of its first argument

    def check_call(self, name: str, argument_types: list[ValueType]) -> ValueType:
        """Return the type of a call of this builtin, `name`. Raise UsageError if `argument_types` do not match."""
        expected_count = len(self.parameter_types)
        actual_count = len(argument_types)
        is_valid_variadic_call = self.is_variadic and (actual_count > expected_count or name == "[]")
        if actual_count != expected_count and not is_valid_variadic_call:
            noun = "argument" if expected_count == 1 else "arguments"
            raise UsageError(f"{name} takes {expected_count} {noun}, not {actual_count}.")
        for index, argument_type in enumerate(argument_types):
            self.parameter_types[min(index, expected_count - 1)].require_assignable(name, argument_type)
        return argument_types[0] if self.preserves_type else self.return_type


COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def _combine_conditions(logical_operator: Any, *conditions: Any) -> Any:
    get_common_shape(*conditions)
    return reduce(logical_operator, conditions)


def _compare_chain(*operands: Any) -> Any:
    """Evaluate a chain such as `a < b <= c`. The last of `operands` is the tuple of comparison symbols."""
    links = zip(operands[-1], operands, operands[1:], strict=False)
    conditions = (arithmetic.compare_values(COMPARISONS[symbol], a, b) for symbol, a, b in links)
    return _combine_conditions(np.logical_and, *conditions)


_make_operator = partial(Builtin, is_operator=True)
_make_contextual = partial(Builtin, takes_context=True)

BUILTIN_FUNCTIONS: dict[str, Builtin] = {
    "+": _make_operator(arithmetic.add_values, (NUMBER, NUMBER), NUMBER),
    "-": _make_operator(arithmetic.subtract_values, (NUMBER, NUMBER), NUMBER),
    "*": _make_operator(arithmetic.multiply_values, (NUMBER, NUMBER), NUMBER),
    "/": _make_operator(arithmetic.divide_values, (NUMBER, NUMBER), NUMBER),
    "**": _make_operator(arithmetic.compute_power, (NUMBER, NUMBER), NUMBER),
    "negate": _make_operator(arithmetic.negate_values, (NUMBER,), NUMBER),
    "unary +": _make_operator(lambda value: value, (NUMBER,), NUMBER),
    **{
        symbol: _make_operator(partial(arithmetic.compare_values, comparison), (NUMBER, NUMBER), CONDITION)
        for symbol, comparison in COMPARISONS.items()
    },
    "chain": _make_operator(_compare_chain, (NUMBER,), CONDITION, is_variadic=True),
    "and": _make_operator(partial(_combine_conditions, np.logical_and), (CONDITION,), CONDITION, is_variadic=True),
    "or": _make_operator(partial(_combine_conditions, np.logical_or), (CONDITION,), CONDITION, is_variadic=True),
    "not": _make_operator(np.logical_not, (CONDITION,), CONDITION),
    "if": _make_operator(arithmetic.select_values, (CONDITION, NUMBER, NUMBER), NUMBER),
    "[]": _make_operator(lambda *items: concatenate_values(items), (NUMBER,), NUMBER, is_variadic=True),
    "[i]": _make_operator(batches.get_element, (NUMBER, NUMBER), NUMBER, preserves_type=True),
    "[:]": _make_operator(batches.slice_batch, (NUMBER, NUMBER, NUMBER, NUMBER), NUMBER, preserves_type=True),
    # Arithmetic
    "abs": Builtin(arithmetic.compute_abs, (NUMBER,), NUMBER),
    "exp": Builtin(partial(arithmetic.apply_transcendental, "exp"), (NUMBER,), NUMBER),
    "log": Builtin(partial(arithmetic.apply_transcendental, "log"), (NUMBER,), NUMBER),
    "sqrt": Builtin(partial(arithmetic.apply_transcendental, "sqrt"), (NUMBER,), NUMBER),
    "min": Builtin(partial(arithmetic.compute_extremum, operator.le), (NUMBER,), NUMBER, is_variadic=True),
    "max": Builtin(partial(arithmetic.compute_extremum, operator.ge), (NUMBER,), NUMBER, is_variadic=True),
    "sum": Builtin(arithmetic.compute_sum, (NUMBER,), NUMBER),
    "mean": Builtin(arithmetic.compute_mean, (NUMBER,), NUMBER),
    "len": Builtin(lambda batch: ExactArray(batch.size), (NUMBER,), NUMBER),
    "all": Builtin(np.all, (CONDITION,), CONDITION),
    "any": Builtin(np.any, (CONDITION,), CONDITION),
    "is_nan": Builtin(arithmetic.is_nan, (NUMBER,), CONDITION),
    "is_finite": Builtin(arithmetic.is_finite, (NUMBER,), CONDITION),
    "agrees": Builtin(arithmetic.agrees_with_literal, (NUMBER, NUMBER), CONDITION),
    # The number format, the oracle and the profile
    "rounded": _make_contextual(accuracy.round_to_input_format, (NUMBER,), NUMBER),
    "identical": _make_contextual(accuracy.are_identical, (NUMBER, NUMBER), CONDITION),
    "expected": Builtin(accuracy.compute_expected_outputs, (OUTPUT,), NUMBER),
    "ulp_error": Builtin(accuracy.compute_ulp_errors, (OUTPUT,), NUMBER),
    "tolerance": _make_contextual(accuracy.compute_abs_tolerances, (OUTPUT,), NUMBER),
    "conforms": Builtin(accuracy.is_conforming, (OUTPUT,), CONDITION),
    "in_range": Builtin(accuracy.is_in_range, (OUTPUT,), CONDITION),
    "monotone": _make_contextual(accuracy.check_monotonicity, (OUTPUT,), CONDITION),
    "same_bits": _make_contextual(accuracy.check_same_bits, (OUTPUT, OUTPUT), CONDITION),
    # Batches and input sets
    "range": Builtin(batches.make_range, (NUMBER, NUMBER), NUMBER),
    "linspace": Builtin(batches.make_linspace, (NUMBER, NUMBER, NUMBER), NUMBER),
    "filled": Builtin(batches.tile_values, (NUMBER, NUMBER), NUMBER),
    "planted": _make_contextual(batches.overwrite_elements, (NUMBER, NUMBER, NUMBER, NUMBER), NUMBER),
    "ordinary": _make_contextual(batches.sample_ordinary_batch, (NUMBER,), NUMBER),
    "mixed": _make_contextual(batches.sample_mixed_batch, (NUMBER,), NUMBER),
    "one_by_one": Builtin(batches.split_into_scalars, (NUMBER,), SET),
    "every_value": _make_contextual(batches.make_every_value_set, (NUMBER, NUMBER), SET),
    # Strategies
    "between": _make_contextual(for_all.make_interval_strategy, (NUMBER, NUMBER), STRATEGY),
    "integers": Builtin(for_all.make_integer_strategy, (NUMBER, NUMBER), STRATEGY),
    "batches": Builtin(for_all.make_batch_strategy, (STRATEGY, NUMBER, NUMBER), STRATEGY),
}

BUILTIN_CONSTANTS: dict[str, Builtin] = {
    **{
        name: _make_contextual(partial(accuracy.get_format_constant, name), (), NUMBER)
        for name in ("eps", "smallest_normal", "largest")
    },
    **{name: Builtin(partial(str, name), (), LAYOUT) for name in (*LAYOUTS, "huge")},
    "specials": _make_contextual(batches.get_special_values, (), NUMBER),
    "extremes": _make_contextual(batches.get_extreme_inputs, (), NUMBER),
    "hard_cases": _make_contextual(batches.get_hard_cases, (), NUMBER),
    "thresholds": _make_contextual(batches.make_threshold_set, (), SET),
    "binades": _make_contextual(batches.make_binade_set, (), SET),
    "some_of_each_binade": _make_contextual(partial(batches.make_binade_set, sample_divisor=16), (), SET),
    "windows": _make_contextual(batches.make_saturation_set, (), SET),
    "lengths": _make_contextual(batches.make_short_length_set, (), SET),
    "long_lengths": _make_contextual(batches.make_long_length_set, (), SET),
    "finite": _make_contextual(for_all.make_finite_strategy, (), STRATEGY),
    "any": _make_contextual(for_all.make_any_strategy, (), STRATEGY),
}

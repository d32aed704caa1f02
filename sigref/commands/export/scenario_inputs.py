"""Collects the inputs that scenarios name, by running the scenarios against the oracle."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from sigref import oracle
from sigref.accuracy.accumulator import ErrorAccumulator
from sigref.commands.export.input_selection import FlaggedInputs
from sigref.errors import UnsupportedError, UsageError
from sigref.functions.operation import Inputs, Operation
from sigref.inputs import sampling
from sigref.isolation.call_state import SharedCallState
from sigref.isolation.invoker import TargetInvoker, TargetRequest
from sigref.profiles.model import ProfileSet
from sigref.results.layout_names import Layout
from sigref.spec.builtins.registry import BUILTIN_CONSTANTS, BUILTIN_FUNCTIONS, ValueType
from sigref.spec.context import EFFORTS, Context, RunOptions
from sigref.spec.interpreter import Interpreter
from sigref.spec.scenario import Expression, Scenario
from sigref.spec.values import ExactArray, Output, get_common_shape
from sigref.system.fenv import FloatEnvironment
from sigref.targets.base import TargetSpec

MAX_DIRECT_EVALUATIONS = 256  # up to this many outputs, mpmath is faster than fitting a table


class _RecordingContext(Context):
    """A context that records the inputs of each call and returns correctly rounded outputs.

    It checks nothing, so it compiles no checking loop.
    """

    exported: Sequence[Operation] = ()

    def __post_init__(self) -> None:
        self.calls: list[tuple[Operation, Inputs]] = []
        self._pending_size = 0

    @cached_property
    def accumulators(self) -> dict[str, ErrorAccumulator]:  # type: ignore[override]
        """An accumulator for each function, for the few builtins that query the profile."""
        return {
            operation.function.name: ErrorAccumulator(operation, self.options.profile_set)
            for operation in self.operations
        }

    def call_target(
        self, entry: str, function: str, arguments: Sequence[ExactArray], layout: Layout
    ) -> tuple[Output, None]:
        operation = next(candidate for candidate in self.operations if candidate.function.name == function)
        shape = get_common_shape(*arguments)
        inputs = tuple(np.resize(argument.round_to_codes(operation.input_format), shape or 1) for argument in arguments)
        if len(inputs) < operation.function.arity:
            inputs = sampling.complete_arguments(operation, inputs[0], self.options.seed)
        self.calls.append((operation, inputs))
        if len(inputs[0]) <= MAX_DIRECT_EVALUATIONS and operation not in self.exported:
            outputs = oracle.round_with_mpmath(operation, inputs)
        else:
            outputs = oracle.get_rounded_codes(operation, oracle.evaluate_values(operation, inputs))
        return Output(operation, inputs, outputs.reshape(shape), np.zeros(len(outputs), np.uint8), layout), None

    def flush_pending(self) -> None:
        pass


def _is_input_set(expression: Expression) -> bool:
    """Return True if `expression` is a built-in dense input set."""
    action, name, _ = expression.instructions[-1]
    builtin = {"word": BUILTIN_FUNCTIONS, "constant": BUILTIN_CONSTANTS}.get(action, {}).get(name)
    return bool(builtin and builtin.return_type is ValueType.SET and name != "one_by_one")


def collect_scenario_inputs(
    scenarios: Sequence[Scenario], operations: Sequence[Operation], profile_set: ProfileSet
) -> dict[Operation, list[FlaggedInputs]]:
    """Return, for each of `operations`, the inputs that `scenarios` name, flagged with the scenario's name and tags.

    Dense input sets and generated examples are left to `input_selection.select_inputs`.
    """
    sources: dict[Operation, list[FlaggedInputs]] = {operation: [] for operation in operations}
    invoker = TargetInvoker(
        TargetRequest(TargetSpec("reference")), SharedCallState(), FloatEnvironment(), is_worker=False
    )
    options = RunOptions(profile_set, EFFORTS["quick"], 0)
    for scenario in scenarios:
        selected = [
            candidate
            for candidate in operations
            if candidate.function.name in scenario.functions and scenario.applies_to(candidate)
        ]
        if not selected or not (reduced := _reduce_scenario(scenario)):
            continue
        for prototype in {candidate.input_format: candidate for candidate in selected}.values():
            calls = _record_calls(reduced, prototype, selected, invoker, options)
            for operation in selected:
                columns = zip(*(inputs for candidate, inputs in calls if candidate == operation), strict=True)
                if inputs := tuple(map(np.concatenate, columns)):
                    sources[operation].append(((scenario.name, *scenario.tags), inputs))
    return sources


def _reduce_scenario(scenario: Scenario) -> Scenario | None:
    """Return `scenario` without its input sets and the conditions that call no target, or None if it names no input."""
    explicit_inputs = {
        name: tuple(expression for expression in expressions if not _is_input_set(expression))
        for name, expressions in scenario.for_each.items()
    }
    is_generic = scenario.is_built_in and scenario.template and "known_fault" not in scenario.tags
    if is_generic or scenario.for_all or not all(explicit_inputs.values()):
        return None
    return replace(
        scenario,
        for_each=explicit_inputs,
        then=tuple(expression for expression in scenario.then if expression.list_arguments("target")),
    )


def _record_calls(
    scenario: Scenario, prototype: Operation, selected: Sequence[Operation], invoker: TargetInvoker, options: RunOptions
) -> list[tuple[Operation, Inputs]]:
    """Run `scenario` in the types of `prototype`, and return the operation and inputs of each call."""
    functions = [prototype.function.catalog.get_function(name) for name in scenario.functions]
    try:
        operations = [
            Operation.from_names(function, prototype.input_format.name, prototype.quantization).with_bounds(
                prototype.bounds
            )
            for function in functions
        ]
    except UsageError:  # another of its functions cannot have these types
        return []
    context = _RecordingContext(invoker, options, operations, scenario.entries[0])
    context.exported = selected
    # UnsupportedError is raised if no condition is left, for example. The calls before it are still valid.
    with np.errstate(all="ignore"), suppress(UnsupportedError):
        Interpreter(scenario, context).run_scenario()
    return context.calls

"""Groups the wrong outputs and false conditions of a scenario into failures: one for each kind and sign of x."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sigref import oracle
from sigref.accuracy import failure_details
from sigref.errors import FailureKind
from sigref.functions.operation import Inputs, Operation
from sigref.loops.records import KIND_NAMES, PASS, Array
from sigref.results import failure_groups, regions
from sigref.results.messages import FAILURE_DESCRIPTIONS
from sigref.results.operation_result import MAX_LISTED_INPUTS, Failure
from sigref.spec.context import Context, GroupKey, Violation
from sigref.spec.failing_outputs import has_fixed_inputs, select_failing_outputs
from sigref.spec.input_product import Variables
from sigref.spec.scenario import Expression, Scenario
from sigref.spec.values import ExactArray, Output
from sigref.storage.files import shorten_path

MAX_EXAMPLE_CANDIDATES = 1024  # outputs of one batch that are searched for the worst error
MIN_BULK_LENGTH = 8192  # in a shorter batch, the length or the index may cause a failure
MAX_TRACKED_INPUTS = 1 << 16  # of one group
MAX_PRINTED_ELEMENTS = 6  # of a variable


class FailedCondition(NamedTuple):
    """A condition that is false for at least one element."""

    expression: Expression
    is_satisfied: Array
    violation: Violation | None  # of the profile, if that made it false


class _DistinctInputCounter:
    """Counts distinct inputs. Sets larger than `MAX_TRACKED_INPUTS` repeat an input only in consecutive batches."""

    def __init__(self) -> None:
        self.count = 0
        self.hex_inputs: list[str] = []  # all of them, or none once they exceed `MAX_LISTED_INPUTS`
        self._tracked_keys = np.empty(0, np.uint64)  # sorted
        self._previous_keys = np.empty(0, np.uint64)  # sorted; those of the previous batch

    def add_inputs(self, operation: Operation, inputs: Inputs) -> None:
        keys = inputs[0].astype(np.uint64)
        for codes in inputs[1:]:
            keys = keys * np.uint64(0x9E3779B97F4A7C15) + codes  # an odd multiplier mixes the bits, and is invertible
        sorted_keys = keys if (keys[1:] > keys[:-1]).all() else np.unique(keys)
        new_keys = sorted_keys
        for seen_keys in (self._tracked_keys, self._previous_keys):
            if len(seen_keys) and len(new_keys) and new_keys[0] <= seen_keys[-1] and new_keys[-1] >= seen_keys[0]:
                indices = np.minimum(seen_keys.searchsorted(new_keys), len(seen_keys) - 1)
                new_keys = new_keys[seen_keys[indices] != new_keys]
        self._previous_keys = sorted_keys
        self.count += len(new_keys)
        if len(new_keys) and len(self._tracked_keys) < MAX_TRACKED_INPUTS:
            self._tracked_keys = np.sort(np.concatenate([self._tracked_keys, new_keys]))
        if self.count > MAX_LISTED_INPUTS:
            self.hex_inputs = []
            return
        for key in new_keys:
            index = (keys == key).argmax()
            self.hex_inputs.append(" ".join(operation.input_format.format_hex(codes[index]) for codes in inputs))


@dataclass
class _Group:
    """A failure that is being accumulated."""

    failure: Failure
    input_counter: _DistinctInputCounter = field(default_factory=_DistinctInputCounter)
    example_priority: float = -np.inf  # of the input that the failure shows
    min_x: float = np.inf
    max_x: float = -np.inf

    def extend_span(self, output: Output, indices: Array, x: Array) -> None:
        """Extend the failure's span to the inputs of `output` at `indices`, whose axis positions are `x`."""
        if np.isnan(x).all():
            return
        min_index = np.nanargmin(x)
        max_index = np.nanargmax(x)
        input_format = output.operation.input_format
        min_hex = input_format.format_hex(output.inputs[0][indices[min_index]])
        max_hex = input_format.format_hex(output.inputs[0][indices[max_index]])
        span = self.failure.span or [min_hex, max_hex]
        if x[min_index] < self.min_x:
            self.min_x = x[min_index]
            span[0] = min_hex
        if x[max_index] > self.max_x:
            self.max_x = x[max_index]
            span[1] = max_hex
        self.failure.span = span


class FailureCollector:
    """Accumulates the failures of one scenario. It is true once it has any."""

    def __init__(self, scenario: Scenario, context: Context) -> None:
        self.scenario = scenario
        self.context = context
        self._groups: dict[GroupKey, _Group] = {}

    def __bool__(self) -> bool:
        return bool(self._groups)

    def add_missing_failures(self, other: "FailureCollector") -> None:
        """Add the failures of `other` whose function, kind, side or condition differs from those collected."""
        for key, group in other._groups.items():
            self._groups.setdefault(key, group)

    def build_failures(self, function: str) -> list[Failure]:
        """Return the failures of `function`, completed with their expected outputs and details. Call this once."""
        failures = [group.failure for key, group in self._groups.items() if key[0] == function]
        for key, calls in self.context.failing_outputs.items():
            # Shrinking keeps the failures of one example, and the first of those takes the outputs of the others.
            if key[0] == function and failures:
                owner = self._groups[key].failure if key in self._groups else failures[0]
                owner.failing_outputs += calls
        for failure in failures:
            if failure.input:
                checker = self.context.accumulators[function].checker
                failure.expected = regions.get_expected_output(checker.operation, failure.input)
                failure_details.add_failure_details(failure, checker)
        return failures

    def add_iteration(self, variables: Variables, failed_conditions: list[FailedCondition]) -> None:
        """Add the wrong outputs in `context.outputs`, and the `failed_conditions` that they do not explain."""
        wrong_outputs = [output for output in self.context.outputs if output.kinds.any()]
        for output in wrong_outputs:
            for kind_code in np.flatnonzero(np.bincount(output.kinds))[::-1]:
                if kind_code == PASS:
                    continue
                is_wrong = output.kinds == kind_code
                related_conditions = (
                    condition
                    for condition, is_satisfied, _ in failed_conditions
                    if is_satisfied.shape != output.shape or (is_wrong & ~is_satisfied).any()
                )
                self._add_elements(
                    KIND_NAMES[kind_code],
                    output,
                    np.flatnonzero(is_wrong),
                    condition=next(related_conditions, None),
                    variables=variables,
                    shape=output.shape,
                )
        for condition, is_satisfied, violation in failed_conditions:
            is_unexplained = ~is_satisfied.ravel()  # by a wrong output, which is reported already
            for output in wrong_outputs:
                is_unexplained &= (output.kinds == PASS) if output.shape == is_satisfied.shape else False
            if is_unexplained.any():
                self._add_elements(
                    violation.kind if violation else FailureKind.CONDITION,
                    self._find_related_output(condition, is_satisfied.shape, variables),
                    np.flatnonzero(is_unexplained),
                    condition=condition,
                    variables=variables,
                    shape=is_satisfied.shape,
                    other_output=violation.other_output if violation else None,
                )

    def _find_related_output(
        self, condition: Expression, shape: tuple[int, ...], variables: Variables
    ) -> Output | None:
        """Return an output of `shape`, or else a scalar one: the first that `condition` names, or else the latest."""
        named_values = [variables[name] for name in condition.list_arguments("name")]
        outputs = [value for value in (*named_values, *reversed(self.context.outputs)) if isinstance(value, Output)]
        return next((output for candidate in (shape, ()) for output in outputs if output.shape == candidate), None)

    def _add_elements(
        self,
        kind: str,
        output: Output | None,
        indices: Array,
        *,
        condition: Expression | None,
        variables: Variables,
        shape: tuple[int, ...],
        other_output: Output | None = None,
    ) -> None:
        """Add the elements at `indices` of a value of `shape`, which fail with `kind`, to their groups.

        `output` has their inputs, if it is known. `other_output` is what a violated requirement compared it with.
        """
        operation = output.operation if output else self.context.primary_operation
        output_indices = indices if output and output.shape else np.zeros_like(indices)
        if output:
            x = operation.get_axis_positions(tuple(codes[output_indices] for codes in output.inputs))
        else:
            x = np.zeros(len(indices))
        if output and kind in KIND_NAMES:
            subsets = _split_by_symptom(kind, output, output_indices, x)
        else:
            subsets = iter([(0, np.arange(len(indices)))])
        condition_index = self.scenario.then.index(condition) if condition and kind not in KIND_NAMES else -1
        for label, subset in subsets:
            key = operation.function.name, kind, label, condition_index
            is_new_group = key not in self._groups
            if is_new_group:
                self._groups[key] = _Group(Failure(self.scenario.name, kind, FAILURE_DESCRIPTIONS[kind], count=0))
            group = self._groups[key]
            failure = group.failure
            subset_indices = output_indices[subset]
            if output:
                group.input_counter.add_inputs(operation, tuple(codes[subset_indices] for codes in output.inputs))
                failure.count = group.input_counter.count
                failure.inputs = group.input_counter.hex_inputs
            else:
                failure.count += len(subset)
            position, priority = self._choose_example(kind, output, subset_indices, x[subset])
            # Where the batch may be the cause, the first failing batch is the simplest, so its example is kept.
            may_replace_example = output and (output.size > MIN_BULK_LENGTH or "batch" not in self.scenario.tags)
            is_better_example = may_replace_example and priority > group.example_priority
            if is_new_group or (condition and not failure.then) or is_better_example:
                group.example_priority = priority
                index = int(indices[subset[position]])
                self._set_example(failure, output, index, condition=condition, variables=variables, shape=shape)
                if other_output:
                    other_code = other_output.inputs[0][index if other_output.shape else 0]
                    text = f"{other_output.format_element(index)} at {operation.input_format.format_value(other_code)}"
                    failure.values["before" if kind == FailureKind.ORDER else "elsewhere"] = text
            if output:
                group.extend_span(output, subset_indices, x[subset])
                if self._collects_outputs(kind):
                    calls = self.context.failing_outputs.setdefault(key, [])
                    calls.append(select_failing_outputs(kind, output, subset_indices))

    def _collects_outputs(self, kind: str) -> bool:
        """Return True if known failures bound the outputs of `kind`. A condition on a sample has no stable bounds."""
        if not self.context.options.collects_failing_outputs:
            return False
        return kind != FailureKind.CONDITION or has_fixed_inputs(self.scenario)

    def _choose_example(self, kind: str, output: Output | None, indices: Array, x: Array) -> tuple[int, float]:
        """Return the position in `indices` of the element to report, and its priority.

        That is the one with the maximum ratio of error to tolerance or, failing that, the one with `x` nearest zero.
        """
        magnitudes = np.nan_to_num(abs(x), nan=np.finfo(float).max)
        nearest_to_zero = int(magnitudes.argmin())
        if kind == FailureKind.VALUE and output:
            stride = 1 + len(indices) // MAX_EXAMPLE_CANDIDATES
            candidates = np.append(nearest_to_zero, np.arange(0, len(indices), stride))
            inputs = tuple(codes[indices[candidates]] for codes in output.inputs)
            checker = self.context.accumulators[output.operation.function.name].checker
            oracle_values = oracle.evaluate_values(output.operation, inputs)
            errors = abs(checker.classify_outputs(inputs, output.codes[indices[candidates]], oracle_values)[1])
            if errors.any():
                error_ratios = np.nan_to_num(errors / checker.compute_tolerances(inputs, oracle_values))
                return int(candidates[error_ratios.argmax()]), float(error_ratios.max())
        return nearest_to_zero, -float(magnitudes[nearest_to_zero])

    def _set_example(
        self,
        failure: Failure,
        output: Output | None,
        index: int,
        *,
        condition: Expression | None,
        variables: Variables,
        shape: tuple[int, ...],
    ) -> None:
        """Make `failure` show element `index` of a value of `shape`: its input, output, variables and source line."""
        scenario = self.scenario
        failure.then = condition.text if condition else None
        failure.where = f"{shorten_path(scenario.path)}:{condition.line if condition else scenario.line}"
        names = [*(scenario.examples[0] if scenario.examples else ()), *scenario.for_each, *scenario.for_all]
        if condition:
            names += condition.list_arguments("name")
        failure.values = {
            name: _format_variable(variables[name], index, shape)
            for name in names
            if isinstance(variables[name], ExactArray)
        }
        if not output:
            return
        input_format = output.operation.input_format
        output_index = index if output.shape else 0
        input_codes = [codes[output_index] for codes in output.inputs]
        failure.set_example(output.operation, input_codes, output.codes[output_index])
        # Omit the variables that repeat the input or the output.
        printed = {input_format.format_value(code) for code in input_codes}
        printed.add(output.format_element(output_index))
        failure.values = {
            name: text for name, text in failure.values.items() if text not in printed and f"{text}.0" not in printed
        }
        may_depend_on_batch = output.shape and (output.size < MIN_BULK_LENGTH or "batch" in scenario.tags)
        failure.length = output.size if may_depend_on_batch else None
        failure.position = output_index if may_depend_on_batch else None
        failure.layout = None if output.layout == "plain" else output.layout


def _format_variable(value: ExactArray, index: int, shape: tuple[int, ...]) -> str:
    """Format element `index` of `value` if it broadcasts to `shape`, or else its first few elements."""
    if value.shape in ((), shape):
        return value.format_element(index)
    elements = [value.format_element(i) for i in range(min(value.size, MAX_PRINTED_ELEMENTS))]
    if value.size > MAX_PRINTED_ELEMENTS:
        elements.append("…")
    return f"[{', '.join(elements)}]"


def _split_by_symptom(kind: str, output: Output, indices: Array, x: Array) -> Iterator[tuple[int, Array]]:
    """Yield a label and positions in `indices` for each sign of `x`. Infinite wrong values get labels of their own."""
    labels = failure_groups.classify_sides(x)
    if kind == FailureKind.VALUE:
        is_infinite = np.isinf(output.operation.output_format.to_stored_values(output.codes[indices]))
        labels += len(failure_groups.SIDES) * is_infinite
    return ((label, np.flatnonzero(labels == label)) for label in np.flatnonzero(np.bincount(labels)).tolist())

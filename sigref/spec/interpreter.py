"""Runs one scenario for one input type, in the target's process. `sigref check` and pytest both call `run_case`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from sigref.errors import FailureKind, UnsupportedError
from sigref.formats.registry import Mask
from sigref.functions.catalog import ALIASES
from sigref.isolation.call_state import CallFailedError
from sigref.isolation.invoker import TargetInvoker
from sigref.oracle import untabulated
from sigref.results.operation_result import ACCURACY_TIERS, OperationResult
from sigref.spec.builtins import for_all
from sigref.spec.context import MIN_LONG_CALL_SIZE, Context, RunOptions, SkippedCallError
from sigref.spec.evaluator import Evaluator
from sigref.spec.failure_collector import FailedCondition, FailureCollector
from sigref.spec.input_product import InputSet, ProductSize, Variables, iterate_product
from sigref.spec.masked_values import MaskedValue, strip_mask
from sigref.spec.scenario import MAX_REPEATS, Case, Expression, Scenario
from sigref.spec.values import ExactArray, Output, concatenate_values, is_all_true, is_any_nonzero

MAX_PENDING_ITERATIONS = 256


def run_case(case: Case, options: RunOptions, invoker: TargetInvoker) -> list[OperationResult]:
    """Run `case`, and return a result for each of its operations. Raise CallFailedError if a call gives no outputs."""
    scenario = case.scenario
    context = Context(invoker, options, case.operations, scenario.entries[0], case.skipped_calls)
    try:
        collector = Interpreter(scenario, context).run_scenario()
    except CallFailedError:
        context.record_wrong_calls()
        raise
    results = [accumulator.build_result() for accumulator in context.accumulators.values()]
    for result in results:
        result.add_failures(collector.build_failures(result.function))
        if any(failure.kind == FailureKind.CONDITION for failure in result.failures):
            # A false condition fails every tier down to the loosest one that the scenario applies to.
            tiers = [name for name in scenario.profiles or ACCURACY_TIERS if name in ACCURACY_TIERS]
            result.lower_best_tier(max((ACCURACY_TIERS.index(name) + 1 for name in tiers), default=0))
        if context.is_subsampled and result.function == context.primary_operation.function.name:
            sample = f"at most {options.effort.max_untabulated_inputs:,} inputs of each input set"
            result.notes.append(untabulated.describe_sample(context.primary_operation, sample))
        widening_notes = (
            invoker.get_kernel(result.operation, entry).widening_note
            for entry in scenario.entries
            if ALIASES.get(entry, entry) == result.function
        )
        result.notes = [note for note in dict.fromkeys([*result.notes, *widening_notes]) if note]
    return results


@dataclass
class _Iteration:
    """One run of a scenario's given and when, whose conditions have not been evaluated yet."""

    variables: Variables
    outputs: list[Output] = field(default_factory=list)
    is_complete: bool = False  # if not, its outputs are checked but its conditions are skipped


class Interpreter:
    """Runs a scenario. Conditions are deferred over iterations, since short calls are faster to check together."""

    def __init__(self, scenario: Scenario, context: Context) -> None:
        self.scenario = scenario
        self.context = context
        self._evaluator = Evaluator(scenario, context)
        self._collector = FailureCollector(scenario, context)
        self._pending_iterations: list[_Iteration] = []
        self._unsupported_error: UnsupportedError | None = None
        self._has_checked_condition = False  # a condition has been evaluated on an output that the profile checks

    def run_scenario(self) -> FailureCollector:
        """Run every iteration, and return the collected failures.

        If there are none, raise UnsupportedError for a scenario that was not covered, and UsageError for a vacuous one.
        """
        scenario = self.scenario
        context = self.context
        rows = scenario.examples or ({},)
        iteration_count = len(rows) * (context.options.effort.example_count if scenario.for_all else 1)
        initial_size = ProductSize(iteration_count, combination_count=iteration_count)
        for row in rows:
            row_iteration = _Iteration(dict.fromkeys([*row, *scenario.for_each, *scenario.for_all]))
            self._pending_iterations.append(row_iteration)
            context.outputs = row_iteration.outputs  # a row may call the target too
            with self._defer_unsupported_error():
                row_values = self._evaluator.bind_variables(row, row_iteration.variables)
                set_names = list(scenario.for_each)
                for variables in iterate_product(self._evaluate_input_sets, set_names, row_values, initial_size):
                    if not scenario.for_all:
                        self._run_iteration(variables)
                    elif self._find_counterexample(variables) and not context.options.continues_after_counterexample:
                        return self._collector
        self._flush_iterations()
        if not self._collector:
            self._require_coverage()
        return self._collector

    @contextmanager
    def _defer_unsupported_error(self) -> Iterator[None]:
        """Continue after an unsupported layout or a skipped call, so that it cannot hide a failure elsewhere."""
        try:
            yield
        except UnsupportedError as error:
            self._unsupported_error = error
        except SkippedCallError:
            pass

    def _require_coverage(self) -> None:
        """Raise unless every call was supported, no expression was vacuous, and a condition had a checked output."""
        context = self.context
        if self._unsupported_error:
            raise self._unsupported_error
        if not context.lacks_inputs:
            self._evaluator.reject_vacuous_expressions()
        if not self._has_checked_condition:
            reason = "it has no inputs"
            if bounds := context.primary_operation.bounds:
                reason += f" {bounds}"
            elif not context.lacks_inputs:
                reason += f" that the profile {context.options.profile_set.profile.name} checks"
            raise UnsupportedError(reason)

    def _evaluate_input_sets(
        self, name: str, variables: Variables, product_size: ProductSize
    ) -> tuple[list[InputSet], ProductSize]:
        """Return the input sets of `name` under `for_each`, and `product_size` multiplied by their size."""
        expressions = self.scenario.for_each[name]
        values = [self._evaluator.evaluate_expression(expression, variables) for expression in expressions]
        with self._evaluator.locate_errors(expressions[0]):
            numbers = concatenate_values([value for value in values if isinstance(value, ExactArray)])
            input_sets = [InputSet.from_items([numbers]), *(value for value in values if isinstance(value, InputSet))]
            self._evaluator.record_value_count(expressions[0], sum(input_set.value_count for input_set in input_sets))
            return input_sets, product_size.multiply_by(input_sets)

    def _run_iteration(self, variables: Variables) -> None:
        """Make the calls of one iteration with `variables`, and queue its conditions."""
        iteration = _Iteration(dict(variables))
        self._pending_iterations.append(iteration)
        self.context.outputs = iteration.outputs
        with self._defer_unsupported_error():
            self._evaluate_bindings(iteration)
            iteration.is_complete = True
        is_large = any(
            getattr(strip_mask(value), "size", 0) >= MIN_LONG_CALL_SIZE for value in iteration.variables.values()
        )
        if is_large or len(self._pending_iterations) >= MAX_PENDING_ITERATIONS or self.context.needs_flush:
            self._flush_iterations()

    def _evaluate_bindings(self, iteration: _Iteration) -> None:
        """Evaluate `given`, `repeat` and `when` into the variables of `iteration`."""
        scenario = self.scenario
        evaluator = self._evaluator
        variables = evaluator.bind_variables(scenario.given, iteration.variables)
        if scenario.times:
            times = strip_mask(evaluator.evaluate_expression(scenario.times, variables))
            with evaluator.locate_errors(scenario.times):
                repeat_count = times.to_integer("times", minimum=1, maximum=MAX_REPEATS)
            for _ in range(repeat_count):
                self._collector.add_iteration(_strip_masks(variables), [])  # so that the outputs need not be kept
                iteration.outputs.clear()
                evaluator.bind_variables(scenario.repeat, variables)
        evaluator.bind_variables(scenario.when, variables)

    def _flush_iterations(self) -> None:
        """Evaluate the conditions of the pending iterations, and collect their failures."""
        context = self.context
        context.flush_pending()
        while self._pending_iterations:
            iteration = self._pending_iterations.pop(0)
            context.outputs = iteration.outputs
            failed_conditions = []
            for condition in self.scenario.then if iteration.is_complete else ():
                with self._defer_unsupported_error():
                    context.violation = None
                    is_satisfied = self._evaluate_condition(condition, iteration.variables)
                    if not is_all_true(is_satisfied):
                        failed_conditions.append(FailedCondition(condition, is_satisfied, context.violation))
            if failed_conditions or any(is_any_nonzero(output.kinds) for output in iteration.outputs):
                self._collector.add_iteration(_strip_masks(iteration.variables), failed_conditions)

    def _evaluate_condition(self, condition: Expression, variables: Variables) -> Mask:
        """Return where `condition` is true, or depends on an unchecked output."""
        value = self._evaluator.evaluate_expression(condition, variables)
        is_true, unchecked = value if isinstance(value, MaskedValue) else (value, None)
        self._evaluator.record_value_count(condition, is_true.size)
        self._has_checked_condition |= is_true.size > 0 and (unchecked is None or not unchecked.all())
        return np.asarray(is_true if unchecked is None else is_true | unchecked)

    def _find_counterexample(self, variables: Variables) -> bool:
        """Return True if an example of `for_all` fails. The collector then has the failures of the shrunk example.

        With `continues_after_counterexample`, it keeps the other examples' failures too, and only the first is shrunk.
        """

        def is_failing(example: Variables) -> bool:
            previous_collector = self._collector
            self._collector = FailureCollector(self.scenario, self.context)
            self._run_iteration(variables | example)
            self._flush_iterations()
            if self._collector:
                return True
            self._collector = previous_collector
            return False

        strategies = {
            name: self._evaluator.evaluate_expression(expression, variables)
            for name, expression in self.scenario.for_all.items()
        }
        examples = for_all.draw_examples(strategies, self.context.options.effort.example_count, self.context.make_rng())
        had_failures = bool(self._collector)
        for example in examples:
            self._run_iteration(variables | example)
        self._flush_iterations()
        if self._collector and not had_failures:
            unshrunk_collector = self._collector
            self.context.record_wrong_calls()  # the shrunk example's failures replace these
            if first_failing := next(filter(is_failing, examples), None):
                for_all.shrink_example(strategies, first_failing, is_failing)
            if self.context.options.continues_after_counterexample:
                self._collector.add_missing_failures(unshrunk_collector)
        return bool(self._collector)


def _strip_masks(variables: Variables) -> Variables:
    return {name: strip_mask(value) for name, value in variables.items()}

"""Checks one work unit of a sweep, in the target's process."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sigref.accuracy.accumulator import ErrorAccumulator
from sigref.accuracy.checker import AccuracyChecker
from sigref.accuracy.monotonicity import find_monotonicity_violations
from sigref.accuracy.pair_prefilter import PairPrefilter
from sigref.accuracy.prefilter import Prefilter, SortedPrefilter
from sigref.commands.sweep.bound_calls import BoundCall
from sigref.commands.sweep.plan import BLOCK_SIZE, WorkUnit
from sigref.commands.sweep.summary import SWEEP_SCENARIO
from sigref.errors import FailureKind, TargetCallError, UnsupportedError
from sigref.formats.buffers import allocate_aligned
from sigref.formats.registry import Codes
from sigref.isolation.call_records import CallRecord
from sigref.isolation.call_state import COMPILING, RANGE_START, CallFailedError
from sigref.isolation.invoker import TargetInvoker
from sigref.isolation.runners import Runner
from sigref.isolation.shrinker import Shrinker
from sigref.jit import entry_points
from sigref.loops.records import REGION_COUNT, REGION_SHIFT
from sigref.profiles.model import ProfileSet
from sigref.results import regions
from sigref.results.messages import FAILURE_DESCRIPTIONS
from sigref.results.operation_result import Failure, OperationResult
from sigref.targets.layouts import get_poison_value

FLOAT32_REGION_SHIFT = REGION_SHIFT - (52 - 23)  # by the fraction bits of float64 and float32
FULL_VECTOR_LENGTH = 64  # a call this long takes the same path through a kernel as a block does
FILL_OFFSETS = np.arange(2048, dtype=np.uint32)  # short enough to stay in the L1 cache


class WorkUnitResult(NamedTuple):
    """The result of one work unit, and how much of the unit it covers."""

    result: OperationResult
    covered_count: int  # the number of inputs with an output: all, or 0 if a call failed
    call_records: Sequence[CallRecord] = ()  # from a cluster, where the parent cannot reach the unit's pool


class MonotonicityCounter:
    """Counts monotonicity violations, in total and by region, and keeps the first as `failure`."""

    def __init__(self, checker: AccuracyChecker) -> None:
        self._checker = checker
        self._input_format = checker.operation.input_format
        self.count = 0
        self.region_counts = np.zeros(REGION_COUNT, np.int64)
        self.failure: Failure | None = None

    def add_block_count(self, first_code: int, count: int) -> None:
        """Add `count` violations in the block that starts at `first_code`, which lies in one region."""
        self.count += count
        first_x = self._input_format.decode(np.array([first_code], np.uint32))
        self.region_counts[regions.find_region_indices(first_x)] += count

    def check_outputs(self, x: Codes, y: Codes) -> None:
        """Count the violations in the outputs `y` for the ascending inputs `x`."""
        violations = find_monotonicity_violations(self._checker, x, y, ascending=True)
        if not len(violations.indices):
            return
        self.count += len(violations.indices)
        region_indices = regions.find_region_indices(self._input_format.decode(x[violations.indices]))
        self.region_counts += np.bincount(region_indices, minlength=REGION_COUNT)
        if not self.failure:
            self.failure = self._build_failure(x, y, violations.indices[0], violations.previous_indices[0])

    def _build_failure(self, x: Codes, y: Codes, index: int, previous_index: int) -> Failure:
        operation = self._checker.operation
        failure = Failure(SWEEP_SCENARIO, FailureKind.ORDER, FAILURE_DESCRIPTIONS[FailureKind.ORDER])
        failure.set_example(operation, [x[index]], y[index])
        failure.expected = regions.get_expected_output(operation, failure.input)
        previous_x = self._input_format.format_value(x[previous_index])
        failure.values["before"] = f"{operation.output_format.format_value(y[previous_index])} at {previous_x}"
        return failure


class WorkUnitChecker:
    """Calls the target on the inputs of `unit`, and checks its outputs.

    With `store_outputs`, it also copies the outputs to the call state's output buffer, in the order of the plan.
    """

    def __init__(self, unit: WorkUnit, profile_set: ProfileSet, invoker: TargetInvoker, *, store_outputs: bool) -> None:
        self._unit = unit
        self._operation = unit.plan.operation
        self._entry = self._operation.function.name
        self._invoker = invoker
        self._accumulator = ErrorAccumulator(self._operation, profile_set)
        self._monotonicity = MonotonicityCounter(self._accumulator.checker)
        self._output_buffer: Codes | None = None
        if store_outputs:
            output_dtype = self._operation.output_format.storage_dtype
            self._output_buffer = invoker.call_state.get_output_buffer(output_dtype, unit.size)

    def compute_result(self) -> OperationResult:
        """Check every input of the unit, and return the result."""
        plan = self._unit.plan
        accumulator = self._accumulator
        monotonicity = self._monotonicity
        if not plan.samples and accumulator.uses_code_ranges:
            first_output = self._check_code_ranges()
        else:
            first_output = self._check_blocks()
        if self._operation.function.monotonicity and not plan.samples and self._unit.start > plan.first_index:
            self._check_unit_boundary(first_output)

        accumulator.monotonicity_breaks = monotonicity.count
        violates_profile = monotonicity.failure and accumulator.record_violation("monotone")
        result = accumulator.build_result()
        if violates_profile and monotonicity.failure:
            counts = monotonicity.region_counts
            result.monotonicity_counts = {str(index): int(counts[index]) for index in np.flatnonzero(counts)}
            monotonicity.failure.count = monotonicity.count
            result.add_failures([monotonicity.failure])
        if note := self._invoker.get_kernel(self._operation, self._entry).widening_note:
            result.notes.append(note)
        return result

    def _check_unit_boundary(self, first_output: int) -> None:
        """Check monotonicity from the previous unit's last input to this unit's first, which gave `first_output`."""
        operation = self._operation
        start = self._unit.start
        x = operation.input_format.from_order_indices(np.array([start - 1, start], np.uint64))
        previous_outputs = self._invoker.call_kernel(operation, self._entry, (np.full(FULL_VECTOR_LENGTH, x[0]),))
        self._monotonicity.check_outputs(x, operation.output_format.make_codes([previous_outputs[0], first_output]))

    def _check_blocks(self) -> int:
        """Check the unit block by block, and return the output for its first input."""
        unit = self._unit
        operation = self._operation
        prefilter = self._create_prefilter()
        bound_call: BoundCall | None = None
        first_output = 0
        previous: tuple[Codes, Codes] | None = None  # the last input and output of the previous block
        for block in unit.split_into_blocks():
            is_first_block = block.start == unit.start
            inputs = block.generate_inputs()
            if not is_first_block and block.size == BLOCK_SIZE and not unit.plan.samples:
                bound_call = bound_call or BoundCall(self._invoker, operation, BLOCK_SIZE)
                outputs = bound_call(inputs)
            else:  # this slower call also detects unwritten outputs, which is worth its time once in a unit
                outputs = self._invoker.call_kernel(operation, self._entry, inputs, is_accumulated=True)
            (prefilter or self._accumulator).check_outputs(inputs, outputs)
            if self._output_buffer is not None:
                self._output_buffer[block.start - unit.start :][: block.size] = outputs
            if operation.function.monotonicity:
                self._monotonicity.check_outputs(inputs[0], outputs)
                if previous:
                    boundary_x = np.append(previous[0], inputs[0][0])
                    self._monotonicity.check_outputs(boundary_x, np.append(previous[1], outputs[0]))
            if is_first_block:
                first_output = int(outputs[0])
            previous = inputs[0][-1], outputs[-1]
        if prefilter:
            prefilter.flush_pending()
        return first_output

    def _create_prefilter(self) -> Prefilter | None:
        """Return a prefilter for an exhaustive unit, if one supports the operation and passes its self-test."""
        if self._unit.plan.samples:
            return None
        accumulator = self._accumulator
        if PairPrefilter.supports_operation(self._operation) and accumulator.passes_self_test(PairPrefilter):
            return PairPrefilter(accumulator, self._unit.enumerate_first_arguments())
        if SortedPrefilter.supports_operation(self._operation) and accumulator.passes_self_test(SortedPrefilter):
            return SortedPrefilter(accumulator)
        return None

    def _check_code_ranges(self) -> int:
        """Check a unit of consecutive float32 codes, and return the output for its minimum x.

        The target reads and writes the buffers directly. The codes ascend, so a negative x descends.
        """
        unit = self._unit
        operation = self._operation
        invoker = self._invoker
        monotonicity = self._monotonicity
        with invoker.attribute_errors():
            kernel = invoker.get_kernel(operation, self._entry)
        endpoints = operation.input_format.from_order_indices(np.array([unit.start, unit.start + unit.size - 1]))
        min_code, max_code = sorted(endpoints.tolist())
        x_sign = -1 if min_code >> 31 else 1  # as a slice step, it converts between code order and the order of x
        output_direction = operation.function.monotonicity * x_sign  # as the code increases; 0 if not monotonic
        header = invoker.call_state.header
        header[COMPILING] = kernel.is_slow_to_compile
        output_buffer = None if self._output_buffer is None else self._output_buffer[::x_sign]
        flags = allocate_aligned(BLOCK_SIZE, np.uint8)
        block_start = np.zeros(1, np.int64)  # the first code of the current block, which the compiled loops read
        min_code_output = 0
        last_output = 0
        is_fully_checked = self._is_range_checked(min_code, max_code)

        remainder_start = min_code + (max_code + 1 - min_code) // BLOCK_SIZE * BLOCK_SIZE
        for start, end in ((min_code, remainder_start), (remainder_start, max_code + 1)):  # full blocks, then the rest
            size = min(end - start, BLOCK_SIZE)
            if not size:
                continue
            bound_call = BoundCall(invoker, operation, size)
            y = bound_call.output
            # Its first element is a guard during a call, and afterwards holds the previous block's last output.
            padded_y = bound_call.padded_output
            guard_code = padded_y[0]
            # Writes the next block's inputs and poisons `y`. Returns nonzero if the kernel changed its inputs.
            fill_buffers = entry_points.FILL_BUFFERS.bind_arguments(
                block_start, bound_call.arguments[0], y, get_poison_value(y.dtype), FILL_OFFSETS
            )
            check_block = self._accumulator.bind_code_range_check(block_start, y, flags[:size])
            count_violations = entry_points.COUNT_MONOTONICITY_VIOLATIONS.bind_arguments(
                padded_y.view(np.float32), output_direction
            )
            invoker.call_state.record_code_range(bound_call.label, size)
            block_start[0] = start
            fill_buffers()
            for code in range(start, end, BLOCK_SIZE):
                header[RANGE_START] = code
                may_overwrite_input = bound_call.call_kernel()
                is_constant = check_block()
                if output_buffer is not None:
                    output_buffer[code - min_code : code - min_code + size] = y
                if code == min_code:
                    min_code_output = y[0]
                    last_output = min_code_output
                padded_y[0] = last_output
                if output_direction and not (is_constant and last_output == y[0]) and (count := count_violations()):
                    if monotonicity.failure and is_fully_checked and _is_in_one_region(code - 1, code + size - 1):
                        monotonicity.add_block_count(code, count)
                    else:
                        padded_x = np.arange(code - 1, code + size).astype(np.uint32)
                        monotonicity.check_outputs(padded_x[::x_sign], padded_y[::x_sign])
                padded_y[0] = guard_code
                last_output = y[-1]
                block_start[0] = code + size
                if fill_buffers() and not may_overwrite_input:
                    bound_call.raise_input_changed(0)
        return int(min_code_output if x_sign > 0 else last_output)

    def _is_range_checked(self, min_code: int, max_code: int) -> bool:
        """Return True if both endpoints, and so all codes between them, are finite inputs that the profile checks."""
        input_format = self._operation.input_format
        endpoints = input_format.make_codes([min_code, max_code])
        is_checked = self._accumulator.checker.get_checked_mask((endpoints,))
        return bool((np.isfinite(input_format.decode(endpoints)) & is_checked).all())


def _is_in_one_region(first_code: int, last_code: int) -> bool:
    """Return True if the float32 codes from `first_code` to `last_code` share a quarter of a binade."""
    return first_code >> FLOAT32_REGION_SHIFT == last_code >> FLOAT32_REGION_SHIFT


def _check_unit(
    unit: WorkUnit, profile_set: ProfileSet, invoker: TargetInvoker, *, store_outputs: bool
) -> OperationResult:
    """Return the result of `unit`, in the target's process. Convert `UnsupportedError` to `CallFailedError`."""
    try:
        return WorkUnitChecker(unit, profile_set, invoker, store_outputs=store_outputs).compute_result()
    except UnsupportedError as error:
        # The target accepted a first call, perhaps in another worker, so it must support the function.
        call_error = TargetCallError(FailureKind.CRASH, str(error))
        raise CallFailedError(call_error, invoker.call_state.read_last_call()) from None


def run_unit(
    runner: Runner, unit: WorkUnit, profile_set: ProfileSet, shrinker: Shrinker, *, store_outputs: bool = False
) -> WorkUnitResult:
    """Check `unit` on `runner`. If a call fails, the result holds only that failure, and covers no inputs."""
    try:
        result = runner.run_task(partial(_check_unit, unit, profile_set, store_outputs=store_outputs))
        covered_count = unit.size
    except CallFailedError as failed:
        result = shrinker.build_result(runner, failed, SWEEP_SCENARIO, unit.plan.operation)
        covered_count = 0
    result.notes += runner.pop_notes()
    return WorkUnitResult(result, covered_count)

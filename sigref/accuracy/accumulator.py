"""Accumulates the result of one operation, using the fast paths that pass their self-test."""

from collections.abc import Callable
from functools import cached_property

from sigref.accuracy import code_ranges, counters, self_test
from sigref.accuracy.code_ranges import CodeRangePath, LoopState, precompile_code_range_loop, supports_code_ranges
from sigref.accuracy.elementwise import CHUNK_SIZE, ElementwiseAccumulator, FastPath, precompile_accumulator_loops
from sigref.formats.registry import Codes
from sigref.functions.operation import Inputs, Operation
from sigref.loops.records import Array
from sigref.profiles.model import ProfileSet
from sigref.results.operation_result import OperationResult

__all__ = [
    "CHUNK_SIZE",
    "MIN_INPUTS_TO_COMPILE",
    "ErrorAccumulator",
    "precompile_accumulator_loops",
    "precompile_code_range_loop",
    "supports_code_ranges",
]

MIN_INPUTS_TO_COMPILE = 1 << 28  # checking this many elementwise takes as long as compiling the code-range loop


class ErrorAccumulator(ElementwiseAccumulator):
    """Checks the outputs of `operation` under `profile_set`, and builds its result.

    Unless `is_long`, it uses the code-range loop only if that is already compiled.
    """

    def __init__(self, operation: Operation, profile_set: ProfileSet, *, is_long: bool = True) -> None:
        super().__init__(operation, profile_set)
        self._is_long = is_long
        self._notes: list[str] = []
        self.monotonicity_breaks = 0

    @cached_property
    def uses_code_ranges(self) -> bool:
        """Whether consecutive inputs take the code-range path."""
        if not (supports_code_ranges(self.operation) and (self._is_long or code_ranges.is_loop_compiled())):
            return False
        precompile_code_range_loop()
        return self.passes_self_test(CodeRangePath)

    @cached_property
    def _loop_state(self) -> LoopState:
        # Caching the path itself would make a reference cycle, and delay freeing these buffers.
        return LoopState.from_accumulator(self)

    def passes_self_test(self, fast_path: type[FastPath]) -> bool:
        """Return True if `fast_path`, and each one tested before it, works on this machine. A failure adds a note."""
        if not self_test.run_self_test(fast_path, self.operation, self.profile_set.tiers):
            self._notes = [self_test.SELF_TEST_FAILED_NOTE]
        return not self._notes

    def _check_batch(self, inputs: Inputs, actual: Codes) -> Array:
        if code_ranges.is_code_range(inputs[0]) and self.uses_code_ranges:
            return CodeRangePath(self, self._loop_state).check_outputs(inputs, actual)
        return super()._check_batch(inputs, actual)

    def check_repeated_outputs(self, inputs: Inputs, actual: Codes, repeat_count: int) -> Array:
        """Check `actual` once, but count it `repeat_count` times. Return the kinds, as `check_outputs` does."""
        totals = [self.counters.counts, *(self.counters.totals[name] for name in counters.ADDITIVE_TOTALS)]
        previous_totals = [total.copy() for total in totals]
        kinds = self.check_outputs(inputs, actual)
        for total, previous_total in zip(totals, previous_totals, strict=True):
            total += (repeat_count - 1) * (total - previous_total)
        return kinds

    def bind_code_range_check(self, first_code: Array, actual: Codes, flags: Array) -> Callable[[], bool]:
        """Return a function that checks `actual` for the consecutive codes from `first_code[0]`, and writes `flags`.

        Each call reads the current contents of the arrays, and returns True only if all outputs are equal.
        """
        return CodeRangePath(self, self._loop_state).bind_check(first_code, actual, flags)

    def record_violation(self, requirement: str) -> bool:
        """Fail each tier that sets the flag `requirement`, such as "monotone". Return True if the profile sets it."""
        requiring_tier_count = sum(bool(getattr(tier.error_spec, requirement)) for tier in self.tier_checkers)
        self.failed_tier_count[0] = max(self.failed_tier_count[0], requiring_tier_count)
        return bool(getattr(self.checker.error_spec, requirement))

    def build_result(self) -> OperationResult:
        """Return the statistics so far. `regions.build_failures` turns the result's violations into failures."""
        result = counters.counters_to_result(self.counters, self.checker)
        result.monotonicity_breaks = self.monotonicity_breaks
        result.notes = list(self._notes)
        result.add_failures([])
        return result

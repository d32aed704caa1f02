"""The fast path for consecutive float32 inputs, which classifies whole tiles of outputs at once."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sigref import oracle
from sigref.accuracy import counters
from sigref.accuracy.elementwise import ElementwiseAccumulator, FastPath, FastPathFactory
from sigref.formats.buffers import allocate_aligned
from sigref.formats.registry import FLOAT32, Codes
from sigref.functions.operation import Inputs, Operation
from sigref.jit import entry_points
from sigref.loops.records import CONSTANT, ERROR_SPEC_DTYPE, FAILS, LONG_TILE_SIZE, TILE_SIZE, UNDECIDED, Array, Scratch
from sigref.oracle.tables.pieces import NARROW


def is_code_range(codes: Codes) -> bool:
    """Return True if `codes` are at least `TILE_SIZE` consecutive, ascending codes."""
    return (
        len(codes) >= TILE_SIZE
        and int(codes[-1]) - int(codes[0]) == len(codes) - 1
        and bool((codes[1:] > codes[:-1]).all())
    )


def supports_code_ranges(operation: Operation) -> bool:
    """Return True if `operation` is a unary function from float32 to float32."""
    return operation.input_format == operation.output_format == FLOAT32 and operation.function.arity == 1


def precompile_code_range_loop() -> None:
    """Start compiling the code-range loop, which takes longer than all the other loops together."""
    entry_points.CHECK_CODE_RANGE.precompile_for(*_make_prototype_arguments())


def is_loop_compiled() -> bool:
    """Return True if the code-range loop is available without waiting for the compiler."""
    return entry_points.CHECK_CODE_RANGE.is_compiled(*_make_prototype_arguments())


def _make_prototype_arguments() -> tuple[Any, ...]:
    """Return empty arguments of the types that the code-range loop takes."""
    error_specs = np.empty(0, ERROR_SPEC_DTYPE)
    first_code = np.empty(0, np.int64)
    actual = np.empty(0, np.uint32)
    flags = np.empty(0, np.uint8)
    scratch = Scratch(np.empty(0), flags, 0)
    state = error_specs, counters.make_empty_counters(), first_code, actual, flags, scratch
    return *oracle.make_empty_tables(NARROW), oracle.get_format_constants(FLOAT32), *state


class LoopState(NamedTuple):
    """The arguments of the code-range loop that can be reused for all the batches of one accumulator."""

    error_specs: Array  # that of the deciding profile, followed by that of each tier
    scratch: Scratch

    @classmethod
    def from_accumulator(cls, accumulator: ElementwiseAccumulator) -> "LoopState":
        """Return new state for the profiles of `accumulator`."""
        deciding_spec = accumulator.checker.error_spec
        tier_specs = [checker.error_spec for checker in accumulator.tier_checkers]
        profile_tier = tier_specs.index(deciding_spec) if deciding_spec in tier_specs else -1
        scratch = Scratch(allocate_aligned(LONG_TILE_SIZE), allocate_aligned(TILE_SIZE, np.uint8), profile_tier)
        return cls(np.ravel([deciding_spec, *tier_specs]).view(ERROR_SPEC_DTYPE), scratch)


class CodeRangePath(FastPath):
    """Checks batches of consecutive float32 inputs. `state` saves allocating it again for the same `accumulator`."""

    supports_operation = staticmethod(supports_code_ranges)

    @classmethod
    def make_self_test_case(cls, operation: Operation, x: Codes) -> tuple[FastPathFactory, Inputs]:
        """Return this class, and one tile of consecutive codes from the single input in `x`."""
        return cls, (x + np.arange(TILE_SIZE, dtype=np.uint32),)

    def __init__(self, accumulator: ElementwiseAccumulator, state: LoopState | None = None) -> None:
        super().__init__(accumulator)
        self._state = state or LoopState.from_accumulator(accumulator)

    def check_outputs(self, inputs: Inputs, actual: Codes) -> Array:
        """Check and count the outputs `actual` for the consecutive codes in `inputs`, and return their status flags."""
        flags = np.empty(len(actual), np.uint8)
        self.bind_check(np.array([inputs[0][0]], np.int64), actual, flags)()
        return flags

    def flush_pending(self) -> None:
        """Do nothing, since this path defers no output."""

    def bind_check(self, first_code: Array, actual: Codes, flags: Array) -> Callable[[], bool]:
        """Return a function that checks and counts `actual`, for the consecutive codes from `first_code[0]`.

        Each call reads the current contents of both arrays and writes the status `flags`. It returns True only if all
        the outputs are equal.
        """
        accumulator = self._accumulator
        tables = oracle.get_tables(accumulator.operation.function, NARROW)
        error_specs, scratch = self._state
        constants = oracle.get_format_constants(FLOAT32)
        loop = entry_points.CHECK_CODE_RANGE.bind_arguments(
            *tables, constants, error_specs, accumulator.counters, first_code, actual, flags, scratch
        )
        if any(checker.call_tolerance for checker in (accumulator.checker, *accumulator.tier_checkers)):
            loop = self._defer_call_errors(loop, first_code, actual, flags)
        excluded_ranges = self._list_excluded_ranges()
        excluded_starts = sorted(first for first, _ in excluded_ranges)
        excluded_ends = sorted(last for _, last in excluded_ranges)

        def check_block(keep_alive: object = tables) -> bool:
            start = int(first_code[0])
            stop = start + len(actual)
            if excluded_ranges and bisect_left(excluded_ends, start - 1) < bisect_right(excluded_starts, stop):
                flags[:] = UNDECIDED
            elif not (combined_flags := loop()) & UNDECIDED:
                return bool(combined_flags & CONSTANT)
            indices = np.flatnonzero(flags == UNDECIDED)
            flags[indices] = accumulator.check_elementwise(((indices + start).astype(np.uint32),), actual[indices])
            return False

        return check_block

    def _list_excluded_ranges(self) -> list[list[int]]:
        """Return the first and last code of each range that the loop cannot check: breakpoints and special values."""
        checker = self._accumulator.checker
        ranges = [
            sorted(FLOAT32.encode([low, high or np.copysign(0, low)]).tolist())
            for low, high in checker.get_breakpoint_intervals()
        ]
        # A range that starts at a zero also excludes the zero of the other sign.
        ranges += [[code ^ FLOAT32.sign_bit] * 2 for code, _ in ranges if not code % FLOAT32.sign_bit]
        ranges += [[int(code[0])] * 2 for code, _ in checker.special_values]
        return ranges

    def _defer_call_errors(
        self, loop: Callable[[], int], first_code: Array, actual: Codes, flags: Array
    ) -> Callable[[], int]:
        """Return `loop`, but leaving a block undecided and uncounted if a call's tolerance may change its status."""
        accumulator = self._accumulator
        checker = accumulator.checker
        counter_bytes = [array.view(np.uint8) for array in accumulator.counters]
        snapshot = [array.copy() for array in counter_bytes]

        def run_loop() -> int:
            for saved, array in zip(snapshot, counter_bytes, strict=True):
                saved[:] = array
            previous_count = int(accumulator.failed_tier_count[0])
            combined_flags = loop()
            failed_tiers = accumulator.tier_checkers[previous_count : int(accumulator.failed_tier_count[0])]
            must_recheck = any(tier.call_tolerance and tier.profile != checker.profile for tier in failed_tiers)
            if not must_recheck and checker.call_tolerance and flags.max() >= FAILS:
                failing_indices = np.flatnonzero(flags >= FAILS)
                codes = (failing_indices + first_code[0]).astype(np.uint32)
                must_recheck = checker.call_tolerance.may_accept_any(codes, FLOAT32.decode(actual[failing_indices]))
            if not must_recheck:
                return combined_flags
            for saved, array in zip(snapshot, counter_bytes, strict=True):
                array[:] = saved
            flags[:] = UNDECIDED
            return UNDECIDED

        return run_loop

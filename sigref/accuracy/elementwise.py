"""The elementwise path, which evaluates the oracle at every input, and the interface of the fast paths."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from sigref import oracle
from sigref.accuracy import counters
from sigref.accuracy.checker import KIND_BY_FLAGS, AccuracyChecker, precompile_acceptance_loops
from sigref.formats.registry import Codes
from sigref.functions.operation import Inputs, Operation
from sigref.jit import entry_points
from sigref.loops.records import FAILS, TIER_COUNT, Array
from sigref.profiles.model import ProfileSet

CHUNK_SIZE = 16_400  # inputs: their oracle values fit in the CPU cache, with each column on different cache lines

_get_checker = lru_cache(maxsize=32)(AccuracyChecker)  # each scenario has its own accumulator, but they share checkers


@cache
def precompile_accumulator_loops() -> None:
    """Start compiling the loops that every accumulator needs."""
    precompile_acceptance_loops()
    codes = np.empty(0, np.uint64)
    floats = np.empty(0)
    flags = np.empty(0, np.uint8)
    entry_points.COUNT_OUTPUTS.precompile_for(
        counters.make_empty_counters(), floats, codes, codes, codes, flags, floats, floats, floats, 1.0
    )


class ElementwiseAccumulator:
    """Counts the outputs of `operation` by region and kind, and tracks the best tier of `profile_set` passed."""

    def __init__(self, operation: Operation, profile_set: ProfileSet) -> None:
        self.operation = operation
        self.profile_set = profile_set
        self.checker = _get_checker(operation, profile_set.profile)
        self.tier_checkers = [_get_checker(operation, profile) for profile in profile_set.tiers]
        self.counters = counters.make_empty_counters()
        self.failed_tier_count = self.counters.totals["failed_tier_count"]  # a one-element view, which loops update
        precompile_accumulator_loops()

    @property
    def candidate_tier(self) -> AccuracyChecker:
        """The checker of the best tier that no output has failed yet, or `checker` if every tier has failed."""
        tier_index = self.failed_tier_count[0]
        return self.tier_checkers[tier_index] if tier_index < TIER_COUNT else self.checker

    def check_outputs(self, inputs: Inputs, actual: Codes) -> Array:
        """Check and count the outputs `actual` for `inputs`. Return the index of each one's kind in `KIND_NAMES`."""
        flags = self._check_batch(inputs, actual)
        return KIND_BY_FLAGS[flags] if flags.max(initial=0) >= FAILS else np.zeros(len(flags), np.uint8)

    def _check_batch(self, inputs: Inputs, actual: Codes) -> Array:
        """Check and count a batch of any length, and return the status flags."""
        flags = np.empty(len(inputs[0]), np.uint8)
        for start in range(0, len(flags), CHUNK_SIZE):
            chunk = slice(start, start + CHUNK_SIZE)
            flags[chunk] = self.check_elementwise(tuple(codes[chunk] for codes in inputs), actual[chunk])
        return flags

    def check_elementwise(self, inputs: Inputs, actual: Codes) -> Array:
        """Check and count the outputs `actual` for `inputs` without any fast path, and return their status flags."""
        operation = self.operation
        output_format = operation.output_format
        oracle_values = oracle.evaluate_values(operation, inputs)
        y = output_format.to_stored_values(actual)
        flags, errors, has_failure = self.checker.compute_flags(inputs, y, oracle_values)
        is_exact = not flags.any()  # then every tier passes
        while self.failed_tier_count[0] < TIER_COUNT and not is_exact:
            tier = self.candidate_tier
            if tier.profile == self.checker.profile:
                fails_tier = has_failure
            else:
                _, _, fails_tier = tier.compute_flags(inputs, y, oracle_values)
            if not fails_tier:
                break
            self.failed_tier_count += 1
        code_columns = (codes.astype(np.uint64) for codes in (inputs[0], inputs[-1], actual))
        units = oracle_values["ulp"], oracle_values["scale"], output_format.stored_value_scale
        positions = operation.get_axis_positions(inputs)
        entry_points.COUNT_OUTPUTS(self.counters, positions, *code_columns, flags, errors, *units)
        if output_format.as_quantized:
            self.counters.totals["error_sum"] += errors.sum()
        return flags


FastPathFactory = Callable[[ElementwiseAccumulator], "FastPath"]


class FastPath(ABC):
    """A compiled loop for one kind of batch. After `flush_pending`, `accumulator` has the elementwise path's counts."""

    def __init__(self, accumulator: ElementwiseAccumulator) -> None:
        self._accumulator = accumulator

    @staticmethod
    @abstractmethod
    def supports_operation(operation: Operation) -> bool:
        """Return True if this path can check the outputs of `operation`."""

    @classmethod
    @abstractmethod
    def make_self_test_case(cls, operation: Operation, x: Codes) -> tuple[FastPathFactory, Inputs]:
        """Return a factory of this path, and a batch that it supports near the single input in `x`."""

    @abstractmethod
    def check_outputs(self, inputs: Inputs, actual: Codes) -> Array | None:
        """Check and count the outputs `actual` for `inputs`. Return their status flags, or None if any are deferred."""

    @abstractmethod
    def flush_pending(self) -> None:
        """Check any deferred outputs, and bring the accumulator's counters up to date."""

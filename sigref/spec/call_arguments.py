"""Converts the arguments in a scenario to the inputs that are sent, and finds which of them the profile checks."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sigref.accuracy.checker import AccuracyChecker
from sigref.formats.registry import Mask
from sigref.functions.operation import Inputs, Operation
from sigref.inputs import edge_cases, sampling
from sigref.profiles.model import Profile

MAX_CACHED_LENGTH = 1 << 13  # scenarios send the same short batches repeatedly
EMPTY_INDEX_RANGE = (1, 0)


class ResolvedArguments(NamedTuple):
    """The inputs to send to the target, and where their outputs count."""

    inputs: Inputs
    checked: Mask | None  # None means all of them


class ArgumentResolver:
    """Resolves the arguments of an operation's calls. Use `get_resolver`, so that its scenarios share one."""

    def __init__(self, operation: Operation, profile: Profile, seed: int) -> None:
        self._checker = AccuracyChecker(operation, profile)
        self._input_format = operation.input_format
        self._seed = seed
        self._checked_ranges = {
            argument_index: index_range
            for argument_index in range(operation.function.arity)
            if (index_range := self._find_checked_range(argument_index))
        }
        self._is_passthrough = not (operation.bounds or self._checked_ranges or operation.function.arity > 1)

    def resolve_arguments(self, arguments: Inputs) -> ResolvedArguments:
        """Replace the out-of-bounds elements of `arguments`, and supply the second argument if it is missing."""
        if self._is_passthrough:
            return ResolvedArguments(arguments, None)
        if len(arguments[0]) > MAX_CACHED_LENGTH:
            return self._resolve_uncached(arguments)
        return _resolve_cached(self, *[codes.tobytes() for codes in arguments])

    def _resolve_uncached(self, arguments: Inputs) -> ResolvedArguments:
        operation = self._checker.operation
        inputs = operation.confine_inputs(arguments)
        if len(inputs) < operation.function.arity:
            inputs = sampling.complete_arguments(operation, inputs[0], self._seed)
        checked = self._get_checked_mask(inputs)
        if operation.bounds:
            checked = operation.contains_inputs(arguments) & (True if checked is None else checked)
        return ResolvedArguments(inputs, checked)

    def _get_checked_mask(self, inputs: Inputs) -> Mask | None:
        """Return where the profile checks `inputs`, or None if they all lie in the ranges known to be checked."""
        for argument_index, (first, last) in self._checked_ranges.items():
            order_indices = self._input_format.to_order_indices(inputs[argument_index])
            if len(order_indices) and not first <= order_indices.min() <= order_indices.max() <= last:
                return self._checker.get_checked_mask(inputs)
        return None

    def _find_checked_range(self, argument_index: int) -> tuple[int, int] | None:
        """Return a range of order indices in which the profile checks this argument, or None if it checks all values.

        An argument's checked values form one interval, so all values between two checked special values are checked.
        """
        operation = self._checker.operation
        special_codes = edge_cases.get_special_values(self._input_format)
        ordinary_codes = sampling.sample_ordinary_inputs(operation, 1, 0).repeat(len(special_codes))
        inputs = list(sampling.complete_arguments(operation, ordinary_codes, 0))
        inputs[argument_index] = special_codes
        checked = self._checker.get_checked_mask(tuple(inputs))
        if checked.all():
            return None
        indices = np.flatnonzero(checked & ~self._input_format.is_nan(special_codes))
        if not len(indices) or indices[-1] - indices[0] >= len(indices):  # they are not contiguous
            return EMPTY_INDEX_RANGE
        first, last = self._input_format.to_order_indices(special_codes[indices[[0, -1]]]).tolist()
        return first, last


get_resolver = lru_cache(maxsize=8)(ArgumentResolver)


@lru_cache(maxsize=32)
def _resolve_cached(resolver: ArgumentResolver, *buffers: bytes) -> ResolvedArguments:
    storage_dtype = resolver._input_format.storage_dtype
    return resolver._resolve_uncached(tuple(np.frombuffer(buffer, storage_dtype).copy() for buffer in buffers))

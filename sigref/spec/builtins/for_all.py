"""The strategies of `for_all`, which draw seeded examples and shrink a failing one.

The examples depend only on the seed and the operation. Hypothesis is not used, because it also draws the constants of
whatever modules are imported, so one seed would give different runs in different installations.
"""

import decimal
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from sigref.errors import UsageError
from sigref.formats import bisection
from sigref.formats.registry import Codes, Format
from sigref.functions.operation import Operation
from sigref.inputs import edge_cases, sampling
from sigref.inputs.sampling import Random
from sigref.spec.context import Context
from sigref.spec.values import EncodedArray, ExactArray, concatenate_values

MAX_DRAWN_LENGTH = 1_000
MAX_SHRINKING_RUNS = 2_000

Example = dict[str, ExactArray]
FailurePredicate = Callable[[ExactArray], bool]


class Strategy(ABC):
    """A generator of random values, which can also shrink them."""

    @abstractmethod
    def draw_values(self, count: int, rng: Random) -> list[ExactArray]:
        """Return `count` values drawn with `rng`."""

    @abstractmethod
    def shrink_value(self, value: ExactArray, is_failing: FailurePredicate) -> ExactArray:
        """Return the simplest value found that satisfies `is_failing`, as `value` does."""


def _find_failure_boundary(simplest: int, failing: int, is_failing: Callable[[int], bool]) -> int:
    """Return `simplest` if it fails; otherwise bisect towards `failing` for a failing integer beside a passing one."""
    if simplest == failing or is_failing(simplest):
        return simplest
    return bisection.bisect_predicate(simplest, failing, is_failing)[1]


@dataclass(frozen=True)
class _InputStrategy(Strategy):
    """Values of the input type in an inclusive range of ordinals. They shrink to short decimals near zero."""

    operation: Operation
    min_ordinal: int
    max_ordinal: int
    allows_nan: bool

    @property
    def _input_format(self) -> Format:
        return self.operation.input_format

    def draw_values(self, count: int, rng: Random) -> list[ExactArray]:
        operation = self.operation
        input_format = self._input_format
        endpoints = input_format.from_ordinals(np.array([self.min_ordinal, self.max_ordinal]))
        low, high = np.nan_to_num(input_format.decode(endpoints))
        fractions = rng.random(count)
        candidate_pools = [
            np.concatenate([endpoints, edge_cases.get_special_values(input_format)]),
            edge_cases.get_boundary_inputs(operation),
            input_format.encode(edge_cases.list_round_numbers(dense=False)),
            sampling.sample_unsaturated_inputs(operation, count, rng),
            sampling.sample_ordinary_inputs(operation, count, int(rng.integers(2**32))),
            input_format.encode(low * (1 - fractions) + high * fractions),
            input_format.from_ordinals(rng.integers(self.min_ordinal, self.max_ordinal, count, endpoint=True)),
        ]
        pools = [pool for codes in candidate_pools if len(pool := self._filter_codes(codes))]
        draws_by_pool = np.stack([rng.choice(pool, count) for pool in pools])
        codes = draws_by_pool[rng.integers(len(pools), size=count), np.arange(count)]
        return [EncodedArray(input_format, codes[index, ...]) for index in range(count)]

    def _filter_codes(self, codes: Codes) -> Codes:
        """Return those of `codes` that this strategy may draw."""
        ordinals = self._input_format.to_ordinals(codes)
        is_in_range = (ordinals >= self.min_ordinal) & (ordinals <= self.max_ordinal)
        return codes[is_in_range | (self._input_format.is_nan(codes) & self.allows_nan)]

    def _make_scalar(self, ordinal: int) -> ExactArray:
        return EncodedArray(self._input_format, self._input_format.from_ordinals(np.array([ordinal])).reshape(()))

    def shrink_value(self, value: ExactArray, is_failing: FailurePredicate) -> ExactArray:
        input_format = self._input_format
        codes = np.append(input_format.encode([0]), value.round_to_codes(input_format))
        zero_ordinal, value_ordinal = input_format.to_ordinals(codes).tolist()
        simplest_ordinal = min(max(zero_ordinal, self.min_ordinal), self.max_ordinal)
        if value_ordinal == simplest_ordinal or math.isnan(value.approx):  # it may be −0, which shares the ordinal of 0
            simplest = self._make_scalar(simplest_ordinal)
            return simplest if is_failing(simplest) else value
        boundary_ordinal = _find_failure_boundary(
            simplest_ordinal, value_ordinal, lambda ordinal: is_failing(self._make_scalar(ordinal))
        )
        boundary = self._make_scalar(boundary_ordinal)
        return next(filter(is_failing, self._iterate_short_decimals(float(boundary.approx))), boundary)

    def _iterate_short_decimals(self, value: float) -> Iterator[ExactArray]:
        """Yield `value` rounded away from zero, to an integer and to 1 to 16 digits, the simplest first."""
        if not math.isfinite(value):
            return
        decimals = [decimal.Context(digits, decimal.ROUND_UP).create_decimal(repr(value)) for digits in range(1, 17)]
        decimals.insert(1 if abs(value) >= 1 else 0, decimals[-1].to_integral_value(decimal.ROUND_UP))
        codes = self._input_format.encode(list(map(float, decimals)))
        for code in dict.fromkeys(self._filter_codes(codes).tolist()):
            yield EncodedArray(self._input_format, np.array(code, self._input_format.storage_dtype))


@dataclass(frozen=True)
class _IntegerStrategy(Strategy):
    """Integers in an inclusive range. They shrink towards zero."""

    minimum: int
    maximum: int

    @property
    def _simplest_value(self) -> int:
        return min(max(0, self.minimum), self.maximum)

    def draw_values(self, count: int, rng: Random) -> list[ExactArray]:
        simplest = self._simplest_value
        uniform = rng.integers(self.minimum, self.maximum, count, endpoint=True)
        small = simplest + ((uniform - simplest) >> rng.integers(0, 8, count))
        endpoints = rng.choice([self.minimum, self.maximum, simplest], count)
        pool_indices = rng.choice(3, count, p=[0.6, 0.2, 0.2])
        return list(map(ExactArray, np.choose(pool_indices, [uniform, small, endpoints])))

    def shrink_value(self, value: ExactArray, is_failing: FailurePredicate) -> ExactArray:
        return ExactArray(
            _find_failure_boundary(self._simplest_value, int(value.approx), lambda n: is_failing(ExactArray(n)))
        )


@dataclass(frozen=True)
class _BatchStrategy(Strategy):
    """Batches of drawn elements. They shrink by deleting elements, and then by shrinking each element."""

    element_strategy: Strategy
    length_strategy: _IntegerStrategy

    def draw_values(self, count: int, rng: Random) -> list[ExactArray]:
        lengths = [int(length.approx) for length in self.length_strategy.draw_values(count, rng)]
        elements = iter(self.element_strategy.draw_values(sum(lengths), rng))
        return [concatenate_values([next(elements) for _ in range(length)]) for length in lengths]

    def shrink_value(self, value: ExactArray, is_failing: FailurePredicate) -> ExactArray:
        elements = [value.take(np.array(index)) for index in range(value.size)]
        chunk_size = value.size
        while chunk_size:
            for start in reversed(range(0, len(elements), chunk_size)):
                remaining = elements[:start] + elements[start + chunk_size :]
                if len(remaining) >= self.length_strategy.minimum and is_failing(concatenate_values(remaining)):
                    elements = remaining
            chunk_size //= 2

        def is_failing_with(index: int, element: ExactArray) -> bool:
            return is_failing(concatenate_values([*elements[:index], element, *elements[index + 1 :]]))

        for index in range(len(elements)):
            elements[index] = self.element_strategy.shrink_value(elements[index], partial(is_failing_with, index))
        return concatenate_values(elements)


def _make_input_strategy(context: Context, low: float, high: float, allows_nan: bool = False) -> Strategy:
    operation = context.primary_operation
    min_ordinal, max_ordinal = sampling.get_ordinal_range(operation.input_format, low, high)
    return _InputStrategy(operation, min_ordinal, max_ordinal, allows_nan)


def make_finite_strategy(context: Context) -> Strategy:
    """Return a strategy for the finite values of the input type."""
    return _make_input_strategy(context, -np.finfo(float).max, np.finfo(float).max)


def make_any_strategy(context: Context) -> Strategy:
    """Return a strategy for all values of the input type, including ±inf and NaN."""
    return _make_input_strategy(context, -np.inf, np.inf, allows_nan=True)


def make_interval_strategy(context: Context, low: ExactArray, high: ExactArray) -> Strategy:
    """Return a strategy for the values of the input type from `low` to `high`."""
    if low.shape or high.shape:
        raise UsageError("between needs two single numbers.")
    return _make_input_strategy(context, float(low.approx), float(high.approx))


def make_integer_strategy(low: ExactArray, high: ExactArray) -> Strategy:
    """Return a strategy for the integers from `low` to `high` inclusive."""
    minimum = low.to_integer("the minimum of integers", minimum=-(2**53), maximum=2**53)
    maximum = high.to_integer("the maximum of integers", minimum=minimum, maximum=2**53)
    return _IntegerStrategy(minimum, maximum)


def make_batch_strategy(element_strategy: Strategy, min_length: ExactArray, max_length: ExactArray) -> Strategy:
    """Return a strategy for batches of `min_length` to `max_length` values from `element_strategy`."""
    if isinstance(element_strategy, _BatchStrategy):
        raise UsageError("a batch cannot contain batches. Draw one longer batch, such as batches(finite, 0, 64).")
    minimum = min_length.to_integer("the minimum length", maximum=MAX_DRAWN_LENGTH)
    maximum = max_length.to_integer("the maximum length", minimum=minimum, maximum=MAX_DRAWN_LENGTH)
    return _BatchStrategy(element_strategy, _IntegerStrategy(minimum, maximum))


def draw_examples(strategies: Mapping[str, Strategy], count: int, rng: Random) -> list[Example]:
    """Return `count` examples, each with a value for every name in `strategies`."""
    columns = [strategy.draw_values(count, rng) for strategy in strategies.values()]
    return [dict(zip(strategies, row, strict=True)) for row in zip(*columns, strict=True)]


def shrink_example(strategies: Mapping[str, Strategy], example: Example, is_failing: Callable[[Example], bool]) -> None:
    """Call `is_failing` on ever simpler variants of `example`. The last one that fails is the simplest found."""
    example = dict(example)
    remaining_runs = iter(range(MAX_SHRINKING_RUNS))

    def is_failing_with(name: str, value: ExactArray) -> bool:
        return next(remaining_runs, None) is not None and is_failing(example | {name: value})

    for name, strategy in strategies.items():
        example[name] = strategy.shrink_value(example[name], partial(is_failing_with, name))

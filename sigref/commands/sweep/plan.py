"""The inputs of a sweep, split into work units that depend neither on the machine nor on the number of jobs."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Literal

import numpy as np

from sigref.errors import UsageError
from sigref.formats.bounds import Bounds
from sigref.formats.registry import Codes, Format
from sigref.functions.operation import Inputs, Operation
from sigref.inputs import edge_cases, sampling
from sigref.loops.records import MAX_CALL_LENGTH
from sigref.oracle import untabulated
from sigref.oracle.untabulated import IndexRange

TARGET_UNIT_COUNT = 128
SMALL_SWEEP_UNIT_COUNT = 16  # a small sweep has fewer units, since each has a fixed cost
MIN_UNIT_SIZE = 1 << 4
PREFERRED_MIN_UNIT_SIZE = 1 << 12  # of an exhaustive sweep, unless that gives fewer than `SMALL_SWEEP_UNIT_COUNT` units
MAX_UNIT_SIZE = 1 << 25
BLOCK_SIZE = MAX_CALL_LENGTH  # inputs in one call of the target
DEFAULT_SAMPLE_COUNTS = {1: 10_000_000, 2: 1_000_000}  # by arity
MAX_UNTABULATED_INPUTS = 1 << 16  # that one operation's sweep evaluates with mpmath, for lack of a table
MIN_REPLACEMENT_INPUTS = 1 << 10  # tabulated values of x that a sample needs to keep its full size
MAX_EXHAUSTIVE_INPUTS = 1 << 40
MAX_EXHAUSTIVE_PAIR_BITS = 16  # the widest type in which all pairs of arguments can be swept


@dataclass(frozen=True)
class SweepPlan:
    """The numbered inputs of one operation. If exhaustive, they ascend by x, and then by the second argument's code."""

    operation: Operation
    first_index: int  # the order index of the minimum x
    last_index: int  # the order index of the maximum x
    samples: int | None  # None for an exhaustive sweep
    seed: int
    untabulated_ranges: tuple[IndexRange, ...] = ()  # of x, which get `MAX_UNTABULATED_INPUTS` inputs in all

    @classmethod
    def from_options(
        cls, operation: Operation, samples: int | Literal["all"] | None, seed: int, *, must_sample: bool = False
    ) -> "SweepPlan":
        """Return the plan for `operation` under --samples and --seed.

        A sample at least as large as the input range is replaced by an exhaustive sweep, unless `must_sample` is set.
        """
        input_format = operation.input_format
        arity = operation.function.arity
        first_index, last_index = operation.bounds.get_index_range(input_format)
        exhaustive = cls(operation, first_index, last_index, samples=None, seed=seed)
        can_be_exhaustive = exhaustive.input_count <= MAX_EXHAUSTIVE_INPUTS and (
            arity == 1 or input_format.bits <= MAX_EXHAUSTIVE_PAIR_BITS
        )
        if samples == "all":
            if not can_be_exhaustive:
                hint = "a type of at most 16 bits" if arity > 1 else "a narrower range with --from and --to"
                raise UsageError(f"{operation} has too many inputs for --samples all. Give a number, or {hint}.")
            if ranges := exhaustive._limit_untabulated().untabulated_ranges:
                raise UsageError(
                    f"--samples all: sigref has no table of {operation} for "
                    f"{untabulated.describe_ranges(input_format, ranges)}, and checks at most "
                    f"{MAX_UNTABULATED_INPUTS:,} such inputs. Omit --samples all, or exclude them with --from and --to."
                )
            return exhaustive
        if samples is None and (input_format.bits > 32 or arity > 1):
            samples = DEFAULT_SAMPLE_COUNTS[arity]
        if samples is None or (can_be_exhaustive and samples >= exhaustive.input_count and not must_sample):
            return exhaustive._limit_untabulated()
        return replace(exhaustive, samples=samples)._limit_untabulated()

    def _limit_untabulated(self) -> "SweepPlan":
        """Return this plan with `untabulated_ranges` set, if it could exceed `MAX_UNTABULATED_INPUTS` otherwise."""
        ranges = untabulated.find_ranges(self.operation)
        max_untabulated_count = self.samples or _count_indices(ranges) * self.row_length
        if not ranges or max_untabulated_count <= MAX_UNTABULATED_INPUTS:
            return self
        plan = replace(self, untabulated_ranges=ranges)
        if self.samples and _count_indices(plan.finite_tabulated_ranges) < MIN_REPLACEMENT_INPUTS:
            return replace(plan, samples=MAX_UNTABULATED_INPUTS)
        return plan

    @property
    def tabulated_ranges(self) -> list[IndexRange]:
        """The ranges of x from `first_index` to `last_index` that are not in `untabulated_ranges`."""
        firsts = [self.first_index, *(last + 1 for _, last in self.untabulated_ranges)]
        lasts = [*(first - 1 for first, _ in self.untabulated_ranges), self.last_index]
        return [(first, last) for first, last in zip(firsts, lasts, strict=True) if first <= last]

    @property
    def finite_tabulated_ranges(self) -> list[IndexRange]:
        """The `tabulated_ranges` without ±inf and NaN."""
        finite_bounds = Bounds(repr(-sys.float_info.max), repr(sys.float_info.max))
        min_index, max_index = finite_bounds.get_index_range(self.operation.input_format)
        clipped = ((max(first, min_index), min(last, max_index)) for first, last in self.tabulated_ranges)
        return [(first, last) for first, last in clipped if first <= last]

    @property
    def notes(self) -> list[str]:
        """The notes that the result of this plan must carry."""
        sample = f"at most {MAX_UNTABULATED_INPUTS:,} inputs"
        return [untabulated.describe_sample(self.operation, sample)] if self.untabulated_ranges else []

    @property
    def row_length(self) -> int:
        """The number of inputs for each x: 1, except in an exhaustive sweep of two arguments."""
        return 1 << self.operation.input_format.bits if self.operation.function.arity > 1 and not self.samples else 1

    @property
    def input_count(self) -> int:
        """The size of the sample, or the number of all inputs in the range."""
        return self.samples or (self.last_index - self.first_index + 1) * self.row_length

    def split_into_units(self, max_size: int = MAX_UNIT_SIZE) -> list["WorkUnit"]:
        """Split the inputs into consecutive work units of at most `max_size` inputs."""
        if self.untabulated_ranges and not self.samples:
            return [unit for plan in self._split_ranges() for unit in plan.split_into_units(max_size)]
        input_count = self.input_count
        preferred_min_size = BLOCK_SIZE if self.samples else PREFERRED_MIN_UNIT_SIZE
        small_sweep_size = min(input_count // SMALL_SWEEP_UNIT_COUNT, preferred_min_size)
        min_size = max(input_count // TARGET_UNIT_COUNT, small_sweep_size, MIN_UNIT_SIZE, self.row_length)
        unit_size = min(1 << (min_size - 1).bit_length(), max_size)  # a power of two
        start = 0 if self.samples else self.first_index * self.row_length
        end = start + input_count
        # Split at multiples of `unit_size`, so that no unit of float32 codes holds both signs.
        boundaries = [start, *range(start - start % unit_size + unit_size, end, unit_size), end]
        return [WorkUnit(self, unit_start, unit_end - unit_start) for unit_start, unit_end in pairwise(boundaries)]

    def _split_ranges(self) -> list["SweepPlan"]:
        """Return an exhaustive plan for each tabulated range and a sampled one for each other range, ascending."""
        plans = [SweepPlan(self.operation, first, last, None, self.seed) for first, last in self.tabulated_ranges]
        sample_count = MAX_UNTABULATED_INPUTS // len(self.untabulated_ranges)
        for first, last in self.untabulated_ranges:
            plan = SweepPlan(self.operation, first, last, None, self.seed)
            plans.append(plan if plan.input_count <= sample_count else replace(plan, samples=sample_count))
        return sorted(plans, key=lambda plan: plan.first_index)


@dataclass(frozen=True)
class WorkUnit:
    """The `size` inputs of `plan` from number `start`, which is an order index in an exhaustive unary sweep."""

    plan: SweepPlan
    start: int
    size: int

    def split_into_blocks(self) -> Iterator["WorkUnit"]:
        """Split this unit into blocks of at most `BLOCK_SIZE` inputs, each of which is one call of the target."""
        end = self.start + self.size
        for start in range(self.start, end, BLOCK_SIZE):
            yield WorkUnit(self.plan, start, min(BLOCK_SIZE, end - start))

    def generate_inputs(self) -> Inputs:
        """Return the inputs of this unit, which must be a block, in ascending order of x."""
        plan = self.plan
        if plan.samples:
            x = _sample_first_arguments(plan, self.start, self.size)
            return sampling.complete_arguments(plan.operation, x, plan.seed + self.start)
        x = self.enumerate_first_arguments()
        if plan.row_length == 1:
            return (x,)
        repeated_x = np.full((len(x), plan.row_length), x[:, None]).ravel()
        return repeated_x, _tile_second_arguments(plan.operation.input_format, len(x))

    def enumerate_first_arguments(self) -> Codes:
        """Return each x of this unit once, in ascending order. The plan must be exhaustive."""
        input_format = self.plan.operation.input_format
        dtype = input_format.storage_dtype
        row_length = self.plan.row_length
        indices = np.arange(self.size // row_length, dtype=dtype) + dtype.type(self.start // row_length)
        return input_format.from_order_indices(indices)


@cache
def _tile_second_arguments(input_format: Format, row_count: int) -> Codes:
    return np.tile(input_format.enumerate_codes(), row_count)


def _sample_first_arguments(plan: SweepPlan, start: int, size: int) -> Codes:
    """Return the `size` ascending values of x for the block at `start`.

    They cover all binades, and are denser at edge cases and where the function is not saturated. A value outside the
    plan's range is replaced by a uniformly drawn code.
    """
    operation = plan.operation
    input_format = operation.input_format
    rng = np.random.default_rng([plan.seed, start])
    all_edge_cases = np.concatenate(
        [
            edge_cases.get_special_values(input_format),
            edge_cases.get_hard_cases(operation),
            edge_cases.get_threshold_inputs(operation, False),
        ]
    )
    block_edge_cases = all_edge_cases[start // 4 : start // 4 + size // 4]  # at most a quarter of each block
    unsaturated = sampling.sample_unsaturated_inputs(operation, size // 3, rng)
    near_edge_cases = sampling.sample_near_edge_cases(operation, size // 8, rng)
    indices = input_format.to_order_indices(np.concatenate([block_edge_cases, unsaturated, near_edge_cases]))
    indices = indices[(indices >= plan.first_index) & (indices <= plan.last_index)]
    uniform_count = size - len(indices)
    uniform = rng.integers(plan.first_index, plan.last_index, uniform_count, input_format.storage_dtype, endpoint=True)
    indices = np.concatenate([indices, uniform])
    if plan.untabulated_ranges:
        # The blocks share `MAX_UNTABULATED_INPUTS` in proportion to their sizes.
        quota_start = MAX_UNTABULATED_INPUTS * start // plan.input_count
        quota_end = MAX_UNTABULATED_INPUTS * (start + size) // plan.input_count
        is_excess = untabulated.select_excess(plan.untabulated_ranges, indices, quota_end - quota_start)
        if excess_count := int(is_excess.sum()):
            indices[is_excess] = _draw_indices(plan.finite_tabulated_ranges, excess_count, rng)
    return input_format.from_order_indices(np.sort(indices))


def _count_indices(ranges: Sequence[IndexRange]) -> int:
    return sum(last - first + 1 for first, last in ranges)


def _draw_indices(ranges: Sequence[IndexRange], count: int, rng: sampling.Random) -> Codes:
    """Return `count` indices drawn uniformly from the union of `ranges`."""
    weights = [(last - first + 1) / _count_indices(ranges) for first, last in ranges]
    firsts, lasts = rng.choice(np.array(ranges, np.uint64), count, p=weights).T
    return np.asarray(rng.integers(firsts, lasts, dtype=np.uint64, endpoint=True))


def parse_shard(text: str | None) -> tuple[int, int]:
    """Return the 1-based shard number and the shard count in `text`, the value of --shard. None means 1/1."""
    match = re.fullmatch(r"(\d{1,9})\s*/\s*(\d{1,9})", ("1/1" if text is None else text).strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"--shard must be I/N with I from 1 to N, such as 2/8; not {text!r}.")
    return int(match[1]), int(match[2])

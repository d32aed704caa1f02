"""The Cartesian product of the input sets in a scenario's `for_each`, in batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sigref.errors import UsageError
from sigref.inputs.sampling import BATCH_SIZE
from sigref.spec.values import ExactArray

MAX_ITERATIONS = 1_000_000
MAX_COMBINATIONS = 1 << 32

Variables = dict[str, Any]  # the value of each name in a scenario


@dataclass(frozen=True)
class InputSet:
    """Lazy batches or scalars. Their counts are known in advance, so an oversized scenario is rejected at once."""

    items: Iterable[ExactArray]
    item_count: int
    value_count: int  # in all the items

    @staticmethod
    def from_items(items: Iterable[ExactArray]) -> "InputSet":
        """Return the set of the non-empty `items`."""
        non_empty = [item for item in items if item.size]
        return InputSet(non_empty, item_count=len(non_empty), value_count=sum(item.size for item in non_empty))


@dataclass(frozen=True)
class ProductSize:
    """The size of the product of the input sets that have been evaluated so far."""

    iteration_count: int  # runs of the scenario's given, when and then
    combination_count: int

    def multiply_by(self, input_sets: Sequence[InputSet]) -> "ProductSize":
        """Return the size of the product with the union of `input_sets`. Raise UsageError if it exceeds a limit."""
        iteration_count = self.iteration_count * sum(input_set.item_count for input_set in input_sets)
        combination_count = self.combination_count * sum(input_set.value_count for input_set in input_sets)
        if iteration_count > MAX_ITERATIONS:
            raise UsageError(
                f"the product of these sets has at least {iteration_count:,} cases, which exceeds the limit of "
                f"{MAX_ITERATIONS:,}. Use smaller sets, or batches instead of one_by_one."
            )
        if combination_count > MAX_COMBINATIONS:
            raise UsageError(
                f"the product of these sets has at least {combination_count:,} combinations, which exceeds the limit "
                f"of {MAX_COMBINATIONS:,}. Use smaller sets."
            )
        return ProductSize(iteration_count, combination_count)


SetEvaluator = Callable[[str, Variables, ProductSize], tuple[list[InputSet], ProductSize]]


def iterate_product(
    evaluate_sets: SetEvaluator,
    unbound_names: Sequence[str],
    variables: Variables,
    product_size: ProductSize,
    batch_names: Sequence[str] = (),
) -> Iterator[Variables]:
    """Yield `variables` extended with each combination of items for `unbound_names`.

    `evaluate_sets` returns the input sets of one name, which may depend on the earlier names. `batch_names` are the
    names that are already bound to batches, which all have one length.
    """
    if not unbound_names:
        yield variables
        return
    name, *later_names = unbound_names
    input_sets, product_size = evaluate_sets(name, variables, product_size)
    for item in (item for input_set in input_sets for item in input_set.items):
        new_batch_names = [*batch_names, name] if item.shape else batch_names
        if not item.shape or not batch_names:
            yield from iterate_product(
                evaluate_sets, later_names, variables | {name: item}, product_size, new_batch_names
            )
            continue
        pair_count = variables[batch_names[0]].size * item.size
        for start in range(0, pair_count, BATCH_SIZE):
            outer_indices, inner_indices = np.divmod(np.arange(start, min(start + BATCH_SIZE, pair_count)), item.size)
            expanded = {batch_name: variables[batch_name].take(outer_indices) for batch_name in batch_names}
            expanded[name] = item.take(inner_indices)
            yield from iterate_product(evaluate_sets, later_names, variables | expanded, product_size, new_batch_names)

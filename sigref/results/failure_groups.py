"""Groups failures by fault. Every report, and the known failures, use this grouping and its order.

One fault fails many scenarios. Failures form one group if the diagnosis gave them the same cause or, where it gave
none, if they have the same symptom or lie in one contiguous interval of inputs.
"""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property
from itertools import product

import numpy as np

from sigref.errors import FailureKind
from sigref.formats.registry import Floats
from sigref.functions.operation import Operation
from sigref.results.causes import Cause
from sigref.results.operation_result import Failure, OperationResult

WRONG_OUTPUT_KINDS = (FailureKind.VALUE, FailureKind.ZERO, FailureKind.RANGE, FailureKind.NAN)
NEGATIVE, POSITIVE, NOT_A_NUMBER = SIDES = range(3)
MAX_RELATIVE_GAP = 2.0**-8  # between two spans of sampled inputs that count as contiguous
MAX_EXHAUSTIVE_BITS = 16  # of all arguments together, up to which a run tries every input


class Symptom(IntEnum):
    """The visible effect of a failure, from the most to the least severe."""

    NO_RESULT = auto()
    NAN = auto()
    INFINITE = auto()
    OUT_OF_RANGE = auto()
    INEXACT = auto()
    CONDITION = auto()
    MONOTONICITY = auto()
    BATCH_DEPENDENT = auto()


_SYMPTOMS: dict[str, Symptom] = {
    FailureKind.NAN: Symptom.NAN,
    FailureKind.RANGE: Symptom.OUT_OF_RANGE,
    FailureKind.VALUE: Symptom.INEXACT,
    FailureKind.ZERO: Symptom.INEXACT,
    FailureKind.CONDITION: Symptom.CONDITION,
    FailureKind.ORDER: Symptom.MONOTONICITY,
    FailureKind.LAYOUT: Symptom.BATCH_DEPENDENT,
}


def classify_symptom(kind: str, actual: str | None, operation: Operation) -> Symptom:
    """Return the symptom of a failure of `kind`. `actual` is its output in hexadecimal, or None if it has none."""
    if kind == FailureKind.VALUE and actual and math.isinf(operation.output_format.decode_scalar(int(actual, 16))):
        return Symptom.INFINITE
    return _SYMPTOMS.get(kind, Symptom.NO_RESULT)


def classify_symptoms(kinds: np.ndarray, values: Floats) -> np.ndarray:
    """Return the `Symptom` for each of the outputs `values` with its failure kind in `kinds`, and 0 where it passes."""
    symptoms = np.select(
        [kinds == kind for kind in WRONG_OUTPUT_KINDS], [_SYMPTOMS[kind] for kind in WRONG_OUTPUT_KINDS]
    )
    return np.where((kinds == FailureKind.VALUE) & np.isinf(values), Symptom.INFINITE, symptoms)


def classify_sides(positions: Floats) -> np.ndarray:
    """Return one of `SIDES` for each of `positions` on the x axis. -0 is `NEGATIVE`."""
    return np.where(np.isnan(positions), NOT_A_NUMBER, ~np.signbit(positions))


def get_failure_side(failure: Failure, operation: Operation) -> int | None:
    """Return which of `SIDES` the input of `failure` lies on, or None if it has no single input."""
    if not failure.input:
        return None
    positions = operation.get_axis_positions(operation.parse_inputs(failure.input))
    return int(classify_sides(positions)[0])


@dataclass(frozen=True)
class FailureGroup:
    """The failures that one fault causes."""

    operation: Operation
    key: Hashable  # identifies the fault in any part of a run
    failures: list[Failure]  # the most severe first

    @property
    def worst_failure(self) -> Failure:
        """The most severe failure, which a report shows for the group."""
        return self.failures[0]

    @property
    def cause(self) -> Cause | None:
        """The diagnosed cause, if there is one."""
        return self.worst_failure.cause

    @property
    def symptom(self) -> Symptom:
        """The symptom of the most severe failure."""
        return classify_symptom(self.worst_failure.kind, self.worst_failure.got, self.operation)

    @property
    def scenarios(self) -> list[str]:
        """The distinct names of the scenarios that fail."""
        return list(dict.fromkeys(failure.scenario for failure in self.failures))

    @cached_property
    def symptom_groups(self) -> list["FailureGroup"]:
        """One subgroup for each symptom, the most severe first."""
        by_symptom: dict[Symptom, list[Failure]] = {}
        for failure in self.failures:
            by_symptom.setdefault(classify_symptom(failure.kind, failure.got, self.operation), []).append(failure)
        return [FailureGroup(self.operation, self.key, failures) for failures in by_symptom.values()]

    @cached_property
    def spans(self) -> list[tuple[int, int]]:
        """The codes of the minimum and the maximum failing x, for each sign that occurs. NaN is left out."""
        decode = self.operation.input_format.decode_scalar
        endpoints = [int(pattern, 16) for failure in self.failures for pattern in failure.span]
        endpoints = sorted((code for code in endpoints if not math.isnan(decode(code))), key=decode)
        sides = ([code for code in endpoints if math.copysign(1, decode(code)) == sign] for sign in (-1, 1))
        return [(side[0], side[-1]) for side in sides if side]


def count_inputs(failures: Iterable[Failure], operation: Operation) -> tuple[int, bool]:
    """Return the number of distinct inputs in `failures`, and whether that number is only a lower bound.

    Scenarios share inputs, and a failure lists its inputs only if they are few. So among the failures of one kind,
    side and symptom whose inputs are not listed, only the largest count is used.
    """
    categories: dict[Hashable, list[Failure]] = {}
    for failure in failures:
        if failure.input:
            symptom = classify_symptom(failure.kind, failure.got, operation)
            categories.setdefault((failure.kind, get_failure_side(failure, operation), symptom), []).append(failure)
    is_exhaustive = operation.input_format.bits * operation.function.arity <= MAX_EXHAUSTIVE_BITS
    all_listed_inputs: set[str] = set()
    unlisted_count = 0
    is_lower_bound = False
    for category in categories.values():
        listed_inputs = {text for failure in category for text in failure.inputs or [" ".join(failure.input)]}
        max_count = max(failure.count for failure in category)
        if max_count <= len(listed_inputs):
            all_listed_inputs |= listed_inputs
        else:
            unlisted_count += max_count
        has_unlisted_inputs = any(failure.count > max(len(failure.inputs), 1) for failure in category)
        is_lower_bound |= has_unlisted_inputs and len(category) > 1 and not is_exhaustive
    return unlisted_count + len(all_listed_inputs), is_lower_bound


def group_failures(result: OperationResult, *, known: bool = False) -> list[FailureGroup]:
    """Group the failures of `result` that fail the run or, if `known`, the known ones. The most severe come first."""
    selected = [failure for failure in result.failures if bool(failure.known) == known]
    if not selected:
        return []
    operation = result.operation
    failures_by_key: dict[Hashable, list[Failure]] = {}
    for failure in sorted(selected, key=lambda failure: _get_sort_key(failure, operation)):
        failures_by_key.setdefault(_get_group_key(failure, operation), []).append(failure)
    groups: list[FailureGroup] = []
    for key, failures in failures_by_key.items():
        group = FailureGroup(operation, key, failures)
        index = next((index for index, worse in enumerate(groups) if _are_contiguous(worse, group)), None)
        if index is None:
            groups.append(group)
        else:
            groups[index] = FailureGroup(operation, groups[index].key, groups[index].failures + failures)
    return groups


def _are_contiguous(a: FailureGroup, b: FailureGroup) -> bool:
    """Return True if `a` and `b` are undiagnosed wrong outputs whose spans of x overlap or nearly touch.

    Return False for a binary function, or if either worst failure depends on the batch or the layout.
    """
    if a.operation.function.arity > 1 or any(
        failure.cause or failure.in_some_batches or failure.layout or failure.kind not in WRONG_OUTPUT_KINDS
        for failure in (a.worst_failure, b.worst_failure)
    ):
        return False
    decode = a.operation.input_format.decode_scalar
    for span_a, span_b in product(a.spans, b.spans):
        start = max(decode(span_a[0]), decode(span_b[0]))
        end = min(decode(span_a[1]), decode(span_b[1]))
        has_finite_endpoint = math.isfinite(start) or math.isfinite(end)
        if has_finite_endpoint and (start <= end or math.isclose(start, end, rel_tol=MAX_RELATIVE_GAP)):
            return True
    return False


def summarize_failures(result: OperationResult) -> None:
    """Set `cause` and `failing_inputs` of `result` from its failures."""
    causes = (str(group.cause) for group in group_failures(result) if group.cause)
    result.cause = " Also ".join(causes) or result.cause
    result.failing_inputs = count_inputs(result.failures, result.operation)[0] if result.failures else 0


def _get_group_key(failure: Failure, operation: Operation) -> Hashable:
    """Return a key from the cause of `failure`, else its condition, its kind if it has no result, or its symptom."""
    if failure.cause:
        return failure.cause.kind
    if failure.kind == FailureKind.CONDITION:
        return failure.scenario, failure.where
    symptom = classify_symptom(failure.kind, failure.got, operation)
    if symptom is Symptom.NO_RESULT:
        return failure.kind
    return symptom, failure.in_some_batches, get_failure_side(failure, operation) == NOT_A_NUMBER


def _get_sort_key(failure: Failure, operation: Operation) -> tuple[Symptom, bool, float, bool, int, int]:
    """Order by symptom, then plain layout first, then descending error ratio, then the simplest to read."""
    symptom = classify_symptom(failure.kind, failure.got, operation)
    error_ratio = failure.excess if symptom is Symptom.INEXACT and not failure.in_some_batches else 0
    needs_batch = failure.length not in (None, 1)
    count = 0 if needs_batch else failure.count
    return symptom, bool(failure.layout), -error_ratio, needs_batch, len(failure.values), -count

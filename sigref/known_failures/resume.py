"""Resumes a scenario that a known crash or exception has stopped, so that its other inputs are still checked."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, replace

from sigref.diagnosis.probe import ProbeRunner
from sigref.errors import UnsupportedError
from sigref.formats.bounds import Bounds
from sigref.formats.registry import Format, Mask
from sigref.functions.definitions import Pairing
from sigref.functions.operation import Inputs, Operation
from sigref.isolation.call_state import Call
from sigref.known_failures import matcher
from sigref.known_failures.argument_box import ArgumentBox, measure_argument_box
from sigref.known_failures.fault_extent import measure_call_failure
from sigref.known_failures.schema import Entry, parse_interval
from sigref.results.acceptance import UNBOUNDED, Interval
from sigref.results.operation_result import Failure, OperationResult
from sigref.spec.scenario import Case

MAX_NARROWING_COUNT = 5  # enough to exclude NaN, each infinity and both tails


@dataclass(frozen=True)
class _NarrowedOperation(Operation):
    """An operation whose second argument has bounds of its own. `bounds` must be set too."""

    second_bounds: Bounds = field(default_factory=Bounds)

    def __hash__(self) -> int:
        return super().__hash__()

    def contains_inputs(self, inputs: Inputs) -> Mask:
        is_inside = super().contains_inputs(inputs)
        if len(inputs) < 2:
            return is_inside
        return is_inside & self.second_bounds.contains_codes(self.input_format, inputs[1])

    def confine_inputs(self, inputs: Inputs) -> Inputs:
        first, *others = super().confine_inputs(inputs)
        return first, *(self.second_bounds.confine_codes(self.input_format, codes) for codes in others)


class KnownCrashResumer:
    """Finds what remains of a case after a failed call that `entries` accept, or any failed call if `is_recording`."""

    def __init__(self, entries: Iterable[Entry], *, is_recording: bool) -> None:
        self._entries = list(entries)
        self._is_recording = is_recording
        # These cache the results of experiments, since each repetition would cost another crash.
        self._fails_at_length_one: dict[Operation, bool] = {}
        self._fails_in_plain_layout: dict[tuple[Operation, tuple[str, ...]], bool] = {}
        self._failing_intervals: dict[tuple[Operation, str], list[Interval]] = {}
        self._measured_boxes: dict[tuple[Operation, str], ArgumentBox | None] = {}

    def list_remaining_cases(
        self, case: Case, stopped: OperationResult, call: Call | None, probe_runner: ProbeRunner
    ) -> list[Case]:
        """Return the cases that cover `case` without the inputs or the length of the failed `call`.

        `stopped` holds that failure, which is updated to what entries must accept. Return no case if the failure is
        neither known nor being recorded.
        """
        failure = stopped.failures[0]
        operation = stopped.operation
        if call and not self._is_caused_by_input(failure, operation, probe_runner):
            failure.length = len(call.inputs[0])  # shrinking may have ended at the length of another, known fault
        entries = [
            entry
            for entry in self._entries
            if entry.scenario in (None, failure.scenario) and entry.matches_failure(failure, operation)
        ]
        if call and (box := self._find_box(entries, failure, operation, call, probe_runner)):
            return _exclude_box(case, stopped.function, box)
        entries = [entry for entry in entries if not _get_entry_box(entry, operation)]
        # An entry without kinds accepts whatever else its scenario might find.
        accepts_any_input = self._is_recording or any(entry.kinds and not entry.inputs for entry in entries)
        intervals = []
        if not case.narrowing_count:
            intervals = [parse_interval(text) for entry in entries for text in entry.inputs]
        if (
            accepts_any_input
            and case.narrowing_count < MAX_NARROWING_COUNT
            and self._is_caused_by_input(failure, operation, probe_runner)
        ):
            key = operation, failure.input[0]
            if key not in self._failing_intervals:
                x = matcher.decode_inputs(operation, failure.input[:1])
                self._failing_intervals[key] = measure_call_failure(probe_runner, operation, failure.kind, x)
            intervals += self._failing_intervals[key]
        if intervals:
            return _exclude_box(case, stopped.function, ArgumentBox(first=intervals, second=[]))
        if not (accepts_any_input and call):
            return []
        return [replace(case, skipped_calls=(*case.skipped_calls, (call.layout, len(call.inputs[0]))))]

    def _find_box(
        self, entries: list[Entry], failure: Failure, operation: Operation, call: Call, probe_runner: ProbeRunner
    ) -> ArgumentBox | None:
        """Return a box, of `entries` or measured, that has a row of the failed `call`."""
        boxes = [_get_entry_box(entry, operation) for entry in entries]
        if self._is_recording:
            key = operation, failure.kind
            if key not in self._measured_boxes and self._is_caused_by_input(failure, operation, probe_runner):
                failing_inputs = operation.parse_inputs(failure.input)
                self._measured_boxes[key] = measure_argument_box(probe_runner, operation, failure.kind, failing_inputs)
            boxes.append(self._measured_boxes.get(key))
        for box in boxes:
            if box and box.contains_inputs(operation, call.inputs).any():
                # After a few crashes, calls are no longer shrunk. If another fault caused this one, it recurs
                # outside the box.
                if not failure.input and box.example:
                    failure.input = [operation.input_format.format_hex(codes[0]) for codes in box.example]
                    failure.length = 1
                    failure.values = {}
                return box
        return None

    def _is_caused_by_input(self, failure: Failure, operation: Operation, probe_runner: ProbeRunner) -> bool:
        """Return True if `failure` depends on its input, not on the batch length or layout."""
        if not failure.input or failure.length != 1:
            return False
        if failure.layout:
            key = operation, tuple(failure.input)
            if key not in self._fails_in_plain_layout:
                self._fails_in_plain_layout[key] = matcher.fails_in_plain_layout(probe_runner, operation, failure.input)
            if not self._fails_in_plain_layout[key]:
                return False
        if operation not in self._fails_at_length_one:
            self._fails_at_length_one[operation] = matcher.fails_at_length_one(probe_runner, operation)
        return not self._fails_at_length_one[operation]


def _get_entry_box(entry: Entry, operation: Operation) -> ArgumentBox | None:
    """Return the inputs that `entry` accepts, or None if it does not bound the second argument of `operation`."""
    if operation.function.arity != 2 or not (second := entry.ranges.get(operation.function.arguments[1])):
        return None
    return ArgumentBox(
        first=list(map(parse_interval, entry.inputs)) or [UNBOUNDED, (math.nan, math.nan)],
        second=list(map(parse_interval, second)),
        example=entry.parse_example(operation) if entry.example else None,
    )


def _exclude_box(case: Case, function: str, box: ArgumentBox) -> list[Case]:
    """Return `case` once for each gap between the intervals of each argument that `box` bounds. No gap has a NaN."""
    operation = next(operation for operation in case.operations if operation.function.name == function)
    input_format = operation.input_format
    narrowed = [operation.with_bounds(gap) for gap in _iterate_gap_bounds(box.first, operation.bounds, input_format)]
    if box.second:
        limits = operation.bounds if operation.function.pairing is Pairing.DIFFERENCE else Bounds()
        if isinstance(operation, _NarrowedOperation):
            limits = operation.second_bounds
        attributes = {attribute.name: getattr(operation, attribute.name) for attribute in fields(Operation)}
        attributes["bounds"] = operation.bounds or Bounds("-inf", "inf")
        gaps = _iterate_gap_bounds(box.second, limits, input_format)
        narrowed += [_NarrowedOperation(**attributes, second_bounds=gap) for gap in gaps]
    return [
        replace(
            case,
            operations=tuple(replacement if other is operation else other for other in case.operations),
            narrowing_count=case.narrowing_count + 1,
        )
        for replacement in narrowed
    ]


def _iterate_gap_bounds(intervals: list[Interval], limits: Bounds, input_format: Format) -> Iterator[Bounds]:
    """Yield the gaps between `intervals`, within `limits`, in which `input_format` has a value."""
    low, high = input_format.decode(limits.get_endpoint_codes(input_format)).tolist() if limits else UNBOUNDED
    for first, last in _iterate_gaps([interval for interval in intervals if not math.isnan(interval[0])], low, high):
        gap = Bounds(first.hex(), last.hex())
        try:
            gap.get_index_range(input_format)
        except UnsupportedError:
            continue
        yield gap


def _iterate_gaps(intervals: list[Interval], low: float, high: float) -> Iterator[Interval]:
    """Yield the closed intervals from `low` to `high` that none of `intervals` overlaps."""
    for first, last in sorted(intervals):
        if low < first:
            yield low, min(math.nextafter(first, -math.inf), high)
        if last >= high:
            return
        low = max(low, math.nextafter(last, math.inf))
    yield low, high

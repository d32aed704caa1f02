"""Builds known-failure entries, with bounds, from the failure groups of a run."""

import math
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from sigref.diagnosis.probe import ProbeRunner
from sigref.errors import FailureKind, UnsupportedError
from sigref.formats.registry import Codes, Floats
from sigref.functions.operation import Inputs
from sigref.isolation.call_state import CallFailedError
from sigref.isolation.shrinker import WORKER_FATAL_KINDS
from sigref.known_failures import fault_extent, margins, matcher
from sigref.known_failures.argument_box import measure_argument_box
from sigref.known_failures.failing_rows import (
    FailingRows,
    collect_failing_rows,
    find_batch_independent_rows,
    merge_rows,
)
from sigref.known_failures.schema import Entry
from sigref.results.acceptance import INFINITE, UNBOUNDED, Interval, ObservedFailures, contains_values
from sigref.results.causes import CauseKind
from sigref.results.failure_groups import MAX_EXHAUSTIVE_BITS, WRONG_OUTPUT_KINDS, FailureGroup, Symptom
from sigref.results.observations import get_failure_kind, list_argument_names, observe_outputs
from sigref.results.operation_result import FIRST_CALL, MAX_LISTED_INPUTS, Failure, OperationResult

Fields = dict[str, Any]  # of an Entry
# One entry covers one of these sets, so that a NaN is accepted only where NaNs occurred.
KIND_SETS = ((FailureKind.NAN,), (INFINITE,), (FailureKind.RANGE, FailureKind.VALUE, FailureKind.ZERO))
SPARSE_MARGIN = 2  # for errors that depend on more than x, and for inputs that a sample seldom hits
ARGUMENT_MARGIN = 1.1  # the minimum, for arguments after the first
MAX_PRECISE_ERROR = 1 / 16  # relative; a batch fault with larger errors returns unrelated values, of any sign


class EntryBuilder:
    """Builds the entries for the failures of `result`, leaving out what `retained_entries` accept."""

    def __init__(self, result: OperationResult, probe_runner: ProbeRunner, retained_entries: Sequence[Entry]) -> None:
        self._result = result
        self._operation = result.operation
        self._probe_runner = probe_runner
        self._retained_entries = list(retained_entries)
        self._entries: list[Entry] = []

    def build_entries(self, groups: Sequence[tuple[FailureGroup, Fields]]) -> list[Entry]:
        """Return the entries for `groups`, each given with the fields that all its entries share."""
        pending = []
        for group, fields in groups:
            shared_fields = fields | {"function": self._result.function, "dtype": self._result.dtype}
            if group.symptom is Symptom.CONDITION or group.scenarios == [FIRST_CALL]:
                self._record_scenario_fault(group, shared_fields)
            elif group.symptom is Symptom.NO_RESULT:
                self._record_call_fault(group, shared_fields)
            else:
                pending.append((group, shared_fields))
        # A failure may hold outputs of two faults. Those that depend on the input alone are recorded first.
        for group, shared_fields in pending:
            if not any(failure.in_some_batches for failure in group.failures):
                self._record_input_fault(group, shared_fields)
        for group, shared_fields in sorted(pending, key=lambda pair: not pair[0].worst_failure.in_some_batches):
            if not _has_state(group):
                self._record_input_fault(group, shared_fields)
            self._record_batch_fault(group, shared_fields)
        for group, shared_fields in pending:
            self._record_inconsistencies(group, shared_fields)
        return self._entries

    def _add_entry(self, fields: Fields, example: Inputs | None = None) -> None:
        """Add an entry, with the one row of `example` if that fails when it is called again."""
        entry = Entry(**fields)
        if example:
            text = " ".join(self._format_code(int(codes[0])) for codes in example)
            with_example = entry.model_copy(update={"example": text})
            entry = (
                with_example if matcher.fails_at_example(with_example, self._operation, self._probe_runner) else entry
            )
        self._entries.append(entry)

    def _format_code(self, code: int) -> str:
        """Format the input `code` as a number or, for a NaN with a payload or a quantized input, as a bit pattern."""
        input_format = self._operation.input_format
        text = input_format.format_value(code)
        return text if " " not in text and input_format.parse_code(text) == code else input_format.format_hex(code)

    def _collect_unaccepted_rows(self, group: FailureGroup, kinds: Sequence[str]) -> list[FailingRows]:
        """Return the outputs of `group` with one of `kinds` that no entry so far accepts."""
        chunks = collect_failing_rows(self._result, group.failures)
        return self._drop_accepted_rows([rows for rows in chunks if rows.kind in kinds])

    def _drop_accepted_rows(self, chunks: Sequence[FailingRows]) -> list[FailingRows]:
        entries = [entry for entry in (*self._retained_entries, *self._entries) if not entry.scenario]
        remaining = (matcher.match_rows(entries, rows, self._operation, self._probe_runner)[1] for rows in chunks)
        return [rows for rows in remaining if rows]

    def _select_by_batch_dependence(self, chunks: list[FailingRows], *, is_dependent: bool) -> list[FailingRows]:
        """Return the rows of `chunks` whose outputs depend on the batch or, unless `is_dependent`, those that do not.

        Raise `CallFailedError` or `UnsupportedError` if the experiment cannot be run.
        """
        masks = (
            self._probe_runner.run_experiment(self._operation, partial(find_batch_independent_rows, rows))
            for rows in chunks
        )
        selected = (rows.select_rows(mask != is_dependent) for rows, mask in zip(chunks, masks, strict=True))
        return [rows for rows in selected if rows]

    def _record_scenario_fault(self, group: FailureGroup, shared_fields: Fields) -> None:
        """Record a false condition of a spec, or a failure of the first call."""
        for scenario in group.scenarios:
            failures = [failure for failure in group.failures if failure.scenario == scenario]
            chunks = collect_failing_rows(self._result, failures)
            kinds = {get_failure_kind(failure, self._operation) for failure in failures} | {
                rows.kind for rows in chunks
            }
            fields = shared_fields | {"scenario": scenario, "kinds": sorted(kinds)} | _bound_exceptions(failures)
            if group.symptom is Symptom.CONDITION:
                fields["conditions"] = sorted({failure.then for failure in failures if failure.then})
            if chunks and (scenario == FIRST_CALL or all(failure.failing_outputs for failure in failures)):
                observed = self._observe_together(chunks)
                if scenario == FIRST_CALL:
                    fields |= self._bound_errors(observed, margins.WIDE_MARGIN, is_local=False)
                else:
                    fields |= self._format_arguments({name: _list_values(x) for name, x in observed.arguments.items()})
            self._add_entry(fields)

    def _record_call_fault(self, group: FailureGroup, shared_fields: Fields) -> None:
        """Record calls that gave nothing to check: by input where one value fails alone, and by length elsewhere."""
        operation = self._operation
        fields = shared_fields | {"kinds": sorted({get_failure_kind(failure, operation) for failure in group.failures})}
        fails_in_plain_layout = cache(partial(matcher.fails_in_plain_layout, self._probe_runner, operation))
        single_values = [
            failure
            for failure in group.failures
            if failure.input
            and failure.length == 1
            and (not failure.layout or fails_in_plain_layout(tuple(failure.input)))
        ]
        if single_values and matcher.fails_at_length_one(self._probe_runner, operation):
            single_values = []
        if single_values:
            example = operation.parse_inputs(single_values[0].input)
            bounds = self._bound_failing_calls(single_values, group.worst_failure.kind)
            self._add_entry(fields | bounds | _bound_exceptions(single_values), example)
        if failures := [failure for failure in group.failures if failure not in single_values]:
            if all(failure.layout for failure in failures):
                fields["layouts"] = sorted({failure.layout or "" for failure in failures})
            lengths = [failure.length for failure in failures if failure.length is not None]
            # After a few crashes, calls are no longer shrunk, so their lengths say nothing about a single value.
            if len(lengths) == len(failures) and not (single_values and group.worst_failure.kind in WORKER_FATAL_KINDS):
                fields["lengths"] = _format_intervals(margins.bound_call_lengths(lengths))
            self._add_entry(fields | _bound_exceptions(failures), operation.parse_inputs(failures[0].input))

    def _bound_failing_calls(self, failures: Sequence[Failure], kind: str) -> Fields:
        """Bound the arguments of the calls that fail with `kind`, around the one input of each of `failures`."""
        operation = self._operation
        rows = [operation.parse_inputs(failure.input) for failure in failures]
        inputs = tuple(map(np.concatenate, zip(*rows, strict=True)))
        if box := measure_argument_box(self._probe_runner, operation, kind, inputs):
            ranges = {operation.function.arguments[1]: _format_intervals(box.second)}
            return {"inputs": _format_intervals(box.first), "ranges": ranges}
        x = operation.input_format.decode(inputs[0])
        return {"inputs": _format_intervals(fault_extent.measure_call_failure(self._probe_runner, operation, kind, x))}

    def _record_input_fault(self, group: FailureGroup, shared_fields: Fields) -> None:
        """Record the wrong outputs of `group` that are the same in any batch."""
        operation = self._operation
        for kind_set in KIND_SETS:
            chunks = self._collect_unaccepted_rows(group, kind_set)
            with suppress(CallFailedError, UnsupportedError):
                chunks = self._select_by_batch_dependence(chunks, is_dependent=False)
            if not chunks:
                continue
            kinds = sorted({rows.kind for rows in chunks})
            inputs, outputs = _concatenate_codes([(rows.inputs, rows.outputs) for rows in chunks])
            example = self._select_example(group, inputs)
            x = operation.input_format.decode(inputs[0])
            is_exhaustive = operation.input_format.bits * operation.function.arity <= MAX_EXHAUSTIVE_BITS
            margin: float = 1
            if not is_exhaustive:
                margin = margins.WIDE_MARGIN if operation.function.arity == 1 else SPARSE_MARGIN
            try:
                intervals, *sample = self._probe_runner.run_experiment(
                    operation, partial(fault_extent.sample_input_fault, kinds, x)
                )
            except (CallFailedError, UnsupportedError):  # another fault stopped the experiment
                intervals = margins.bound_values(x, margins.WIDE_MARGIN)
            else:
                inputs, outputs = _concatenate_codes([(inputs, outputs), tuple(sample)])
            is_inside = contains_values(intervals, operation.input_format.decode(inputs[0]))
            observed = self._observe_distinct(kinds[0], tuple(codes[is_inside] for codes in inputs), outputs[is_inside])
            arguments = {
                name: margins.bound_values(values, ARGUMENT_MARGIN) for name, values in observed.arguments.items()
            }
            arguments[operation.function.arguments[0]] = intervals
            fields = shared_fields | {"kinds": kinds} | self._format_arguments(arguments)
            self._add_entry(fields | self._bound_errors(observed, margin, is_local=True), example)

    def _record_batch_fault(self, group: FailureGroup, shared_fields: Fields) -> None:
        """Record the wrong outputs of `group` that depend on the layout, the length, the lane or earlier calls."""
        chunks = self._collect_unaccepted_rows(group, (*WRONG_OUTPUT_KINDS, INFINITE))
        if not chunks:
            return
        example = self._select_example(group, chunks[0].inputs)
        with suppress(CallFailedError, UnsupportedError):
            sample = self._probe_runner.run_experiment(
                self._operation, partial(fault_extent.sample_batch_fault, chunks)
            )
            sample = self._drop_accepted_rows(sample)
            if not _has_state(group):
                sample = self._select_by_batch_dependence(sample, is_dependent=True)
            chunks = merge_rows([*chunks, *sample], self._operation)
        observed = self._observe_together(chunks)
        fields = (
            shared_fields | {"kinds": sorted({rows.kind for rows in chunks})} | self._bound_batch_arguments(observed)
        )
        fields |= self._bound_errors(observed, SPARSE_MARGIN, is_local=False)
        fields |= _bound_layouts(chunks)
        fields["in_some_batches"] = not _has_state(group) and "layouts" not in fields
        lengths = np.concatenate([rows.lengths for rows in chunks])
        if not _has_state(group) and lengths.min() >= 0:
            if (interval := margins.bound_lengths(lengths)) != (0, math.inf):
                fields["lengths"] = _format_intervals([interval])
            pattern = margins.find_lane_pattern(lengths, np.concatenate([rows.indices for rows in chunks]))
            fields |= dict(zip(("vector_width", "lanes", "remainder_only"), pattern, strict=True))
        self._add_entry(fields, example if "layouts" in fields else None)

    def _record_inconsistencies(self, group: FailureGroup, shared_fields: Fields) -> None:
        """Record accurate outputs that break monotonicity, or that differ between two batches."""
        if chunks := self._collect_unaccepted_rows(group, [FailureKind.ORDER]):
            x = self._operation.input_format.decode(np.concatenate([rows.inputs[0] for rows in chunks]))
            with suppress(CallFailedError, UnsupportedError):
                x = np.append(
                    x, self._probe_runner.run_experiment(self._operation, fault_extent.sample_monotonicity_violations)
                )
            intervals = margins.bound_values(x, SPARSE_MARGIN)
            self._add_entry(shared_fields | {"kinds": [chunks[0].kind], "inputs": _format_intervals(intervals)})
        if chunks := self._collect_unaccepted_rows(group, [FailureKind.LAYOUT]):
            fields = self._bound_batch_arguments(self._observe_together(chunks)) | _bound_layouts(chunks)
            self._add_entry(shared_fields | {"kinds": [chunks[0].kind]} | fields)

    def _select_example(self, group: FailureGroup, inputs: Inputs) -> Inputs:
        """Return the first row of `inputs` that a failure of `group` shows, or else the first row."""
        for failure in (failure for failure in group.failures if failure.input):
            shown = self._operation.parse_inputs(failure.input)
            if np.all([codes == code for codes, code in zip(inputs, shown, strict=True)], axis=0).any():
                return shown
        return tuple(codes[:1] for codes in inputs)

    def _observe_together(self, chunks: Sequence[FailingRows]) -> ObservedFailures:
        """Measure the errors of all `chunks` as one set of rows."""
        kind = FailureKind.VALUE if chunks[0].kind in (*WRONG_OUTPUT_KINDS, INFINITE) else chunks[0].kind
        return self._observe_distinct(kind, *_concatenate_codes([(rows.inputs, rows.outputs) for rows in chunks]))

    def _observe_distinct(self, kind: str, inputs: Inputs, outputs: Codes) -> ObservedFailures:
        """Measure the errors of the distinct rows of `inputs` and `outputs`."""
        columns = np.stack([codes.astype(np.uint64) for codes in (*inputs, outputs)])
        rows = np.unique(columns, axis=1, return_index=True)[1]
        return observe_outputs(self._operation, kind, tuple(codes[rows] for codes in inputs), outputs[rows])

    def _format_arguments(self, arguments: Mapping[str, list[Interval]]) -> Fields:
        """Return the fields `inputs` and `ranges` for the intervals of each argument in `arguments`."""
        first_name, *other_names = list_argument_names(self._operation.function)
        ranges = {name: _format_intervals(arguments[name]) for name in other_names}
        return {"inputs": _format_intervals(arguments[first_name]), "ranges": ranges}

    def _bound_batch_arguments(self, observed: ObservedFailures) -> Fields:
        """Set no bound on an argument that fails at ordinary values of both signs: the batch decides, not the value."""
        arguments = {}
        for name, values in observed.arguments.items():
            scale = self._operation.function.x_scale
            is_ordinary = (abs(values) > scale / 8) & (abs(values) < 4 * scale)
            is_irrelevant = (values[is_ordinary] < 0).any() and (values[is_ordinary] > 0).any()
            arguments[name] = [] if is_irrelevant else margins.bound_values(values, margins.WIDE_MARGIN)
        fields = self._format_arguments(arguments)
        return fields | {"ranges": {name: texts for name, texts in fields["ranges"].items() if texts}}

    def _bound_errors(self, observed: ObservedFailures, margin: float, *, is_local: bool) -> Fields:
        """Bound the errors, by segment of each argument if `is_local`, and the outputs that have no finite error."""
        assert observed.errors is not None
        assert observed.absolute_errors is not None
        assert observed.outputs is not None
        is_measurable = ~np.isnan(observed.errors)
        is_one_curve = is_local and self._operation.function.arity == 1
        fields: Fields = {"outputs": _format_intervals(_bound_outputs(observed.outputs[~is_measurable], is_one_curve))}
        if not is_measurable.any():
            return fields
        errors = observed.errors[is_measurable]
        max_ulp = margins.bound_magnitude(abs(errors), margin)
        max_absolute_error = margins.bound_magnitude(observed.absolute_errors[is_measurable], margin)
        if 0 < max_absolute_error < math.inf:
            fields["max_absolute_error"] = max_absolute_error
        floats = self._operation.output_format.as_float
        if is_local:
            min_count = 1 if is_one_curve else margins.MIN_SEGMENT_SIZE
            segments = {
                name: margins.bound_local_errors(values[is_measurable], errors, margin, min_count)
                for name, values in observed.arguments.items()
            }
        elif max_ulp <= MAX_PRECISE_ERROR * 2 ** (floats.precision if floats else self._operation.output_format.bits):
            segments = {self._operation.function.arguments[0]: [(UNBOUNDED, margins.bound_errors(errors, margin))]}
        else:
            return fields
        if 0 < max_ulp < math.inf:
            fields["max_ulp"] = max_ulp
        fields["errors"] = {name: dict(map(_format_intervals, rows)) for name, rows in segments.items() if rows}
        return fields


def _has_state(group: FailureGroup) -> bool:
    """Return True if any input of `group` may be wrong in any batch."""
    is_stateful = group.cause is not None and group.cause.kind is CauseKind.STATE
    return is_stateful and not all(failure.layout for failure in group.failures)


def _concatenate_codes(chunks: Sequence[tuple[Any, ...]]) -> tuple[Inputs, Codes]:
    """Concatenate pairs of inputs and outputs."""
    inputs, outputs = zip(*chunks, strict=True)
    return tuple(map(np.concatenate, zip(*inputs, strict=True))), np.concatenate(outputs)


def _bound_exceptions(failures: Sequence[Failure]) -> Fields:
    """Return the field `exceptions` for `failures`, or no field if the type of one exception is not known."""
    names = {failure.exception_type or "" for failure in failures if failure.kind == FailureKind.EXCEPTION}
    return {} if "" in names else {"exceptions": sorted(names)}


def _bound_layouts(chunks: Sequence[FailingRows]) -> Fields:
    """Return the field `layouts` for `chunks`, or no field if the plain layout fails too."""
    layouts = sorted({rows.layout for rows in chunks})
    return {} if "plain" in layouts else {"layouts": layouts}


def _bound_outputs(outputs: Floats, is_one_curve: bool) -> list[Interval]:
    """Bound `outputs` that have no finite error. Unless `is_one_curve`, finite ones that vary get no bound."""
    finite = np.unique(outputs[np.isfinite(outputs)])
    intervals = _list_values(outputs[~np.isfinite(outputs)])
    if len(finite) == 1:
        return intervals + _list_values(finite)
    if len(finite):
        bounds = margins.bound_values(finite, margins.WIDE_MARGIN) if is_one_curve else [UNBOUNDED]
        intervals += [(max(low, -sys.float_info.max), min(high, sys.float_info.max)) for low, high in bounds]
    return intervals


def _list_values(values: Floats) -> list[Interval]:
    """Return each distinct one of `values` or, if they are many, the interval that they span on each side of zero."""
    distinct = np.unique(values + 0.0).tolist()
    if len(distinct) <= MAX_LISTED_INPUTS:
        return [(value, value) for value in distinct]
    sides = [(sign, float(magnitudes[0]), float(magnitudes[-1])) for sign, magnitudes in margins.split_by_sign(values)]
    return margins.join_sides(sides, values)


def _format_intervals(intervals: Sequence[Interval]) -> list[str]:
    return [
        f"{_format_number(low)} to {_format_number(high)}" if low < high else _format_number(low)
        for low, high in intervals
    ]


def _format_number(value: float) -> str:
    """Return a short text that reads back as `value`."""
    return f"{value:g}" if float(f"{value:g}") == value else repr(float(value))

"""Decides whether known failures accept a failure, and whether a recorded one still occurs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import numpy as np

from sigref.diagnosis.probe import Probe, ProbeRunner
from sigref.errors import UnsupportedError
from sigref.formats.registry import Floats
from sigref.functions.operation import Inputs, Operation
from sigref.isolation.call_state import CallFailedError
from sigref.known_failures.failing_rows import FailingRows, collect_failing_rows, find_batch_independent_rows
from sigref.known_failures.schema import Entry
from sigref.results.acceptance import find_accepted_rows, find_regressions
from sigref.results.layout_names import Layout
from sigref.results.observations import observe_shown_output
from sigref.results.operation_result import Failure, OperationResult
from sigref.targets.base import make_first_call_inputs


def decode_inputs(operation: Operation, patterns: Sequence[str]) -> Floats:
    """Return the values of the bit `patterns` in the input format of `operation`."""
    input_format = operation.input_format
    return input_format.decode(input_format.make_codes(list(map(input_format.parse_code, patterns))))


def find_accepting_entry(
    entries: Sequence[Entry], result: OperationResult, failure: Failure, probe_runner: ProbeRunner
) -> Entry | None:
    """Return the first of `entries` that accepts outputs of `failure`, or None unless together they accept them all."""
    operation = result.operation
    entries = [entry for entry in entries if entry.matches_operation(operation) and entry.matches_condition(failure)]
    chunks = collect_failing_rows(result, [failure])
    if not chunks:
        observed = observe_shown_output(failure, operation)
        return next((entry for entry in entries if not find_regressions(observed, entry.get_bounds(operation))), None)
    first_entry = None
    for rows in chunks:
        entry, unaccepted = match_rows(entries, rows, operation, probe_runner)
        if unaccepted:
            return None
        first_entry = first_entry or entry
    return first_entry


def match_rows(
    entries: Sequence[Entry], rows: FailingRows, operation: Operation, probe_runner: ProbeRunner
) -> tuple[Entry | None, FailingRows]:
    """Return the first of `entries` that accepts any of `rows`, and the rows that none accepts.

    Try entries with `in_some_batches` last. They accept only rows that `probe_runner` finds to be batch-dependent.
    """
    entries = [entry for entry in entries if entry.matches_operation(operation)]
    if not entries:
        return None, rows
    observed = rows.observe_rows(operation)
    is_unaccepted = np.ones(len(rows), bool)
    first_entry = None
    for entry in sorted(entries, key=lambda entry: entry.in_some_batches):
        is_accepted = is_unaccepted & find_accepted_rows(observed, entry.get_bounds(operation))
        if entry.in_some_batches and is_accepted.any():
            experiment = partial(find_batch_independent_rows, rows.select_rows(is_accepted))
            try:
                is_accepted[is_accepted.copy()] = ~probe_runner.run_experiment(operation, experiment)
            except (CallFailedError, UnsupportedError):
                continue
        if is_accepted.any():
            first_entry = first_entry or entry
            is_unaccepted &= ~is_accepted
    return first_entry, rows.select_rows(is_unaccepted)


def fails_at_example(entry: Entry, operation: Operation, probe_runner: ProbeRunner) -> bool:
    """Return True if the example of `entry` fails in `operation`, or cannot be called."""
    layouts = cast(list[Layout], entry.layouts or ["plain"])  # `call_kernel` rejects an unknown name as unsupported
    experiment = partial(_has_wrong_output, entry.parse_example(operation), layouts)
    return _detects_failure(probe_runner, operation, experiment)


def fails_at_length_one(probe_runner: ProbeRunner, operation: Operation) -> bool:
    """Return True if an input of the first call fails in a batch of length 1, so that the length is the cause."""
    return _detects_failure(probe_runner, operation, _call_at_length_one)


def fails_in_plain_layout(probe_runner: ProbeRunner, operation: Operation, patterns: Sequence[str]) -> bool:
    """Return True if a plain call fails for the one input whose arguments have the bit `patterns`."""
    return _detects_failure(probe_runner, operation, partial(_call_in_plain_layout, operation.parse_inputs(patterns)))


def _detects_failure(probe_runner: ProbeRunner, operation: Operation, experiment: Callable[[Probe], bool]) -> bool:
    """Return True if `experiment` returns True, or if one of its calls fails or is not supported."""
    try:
        return probe_runner.run_experiment(operation, experiment)
    except (CallFailedError, UnsupportedError):
        return True


def _call_in_plain_layout(inputs: Inputs, probe: Probe) -> bool:
    probe.call_kernel(inputs)
    return False


def _call_at_length_one(probe: Probe) -> bool:
    """Call the kernel of `probe` on a batch of length 1, and return False. Only an exception signals a failure."""
    probe.call_kernel(make_first_call_inputs(probe.operation, 1))
    return False


def _has_wrong_output(example: Inputs, layouts: list[Layout], probe: Probe) -> bool:
    """Call `example` alone, in every lane of a batch with a remainder, and after other inputs, in each of `layouts`.

    Return True if any output is wrong, or if `example` is outside the run's bounds.
    """
    if not probe.operation.contains_inputs(example).all():
        return True
    batches = [tuple(np.resize(codes, length) for codes in example) for length in (1, 127)]
    batches.append(tuple(map(np.append, probe.make_ordinary_inputs(119), example)))
    return any(probe.find_wrong_outputs(batch, layout).any() for layout in layouts for batch in batches)

"""Checks the recorded calls: every call of the target whose outputs no error accumulator received.

A failure is *transient* if an identical call was correct or failed in another way, and otherwise *reproducible*. A
reproducible failure of an operation that also fails its scenarios or its sweep counts as the same fault, and is not
reported again.
"""

from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from sigref import oracle
from sigref.accuracy import failure_details
from sigref.accuracy.accumulator import CHUNK_SIZE
from sigref.accuracy.checker import AccuracyChecker
from sigref.discovery.first_calls import is_first_call
from sigref.errors import FailureKind, TargetCallError, UnsupportedError
from sigref.formats.registry import Codes
from sigref.functions.operation import Operation
from sigref.isolation.call_records import CallRecord
from sigref.isolation.call_state import CallFailedError
from sigref.isolation.invoker import TargetInvoker
from sigref.isolation.pool import Pool
from sigref.isolation.shrinker import WORKER_FATAL_KINDS
from sigref.loops.records import KIND_NAMES, PASS, Array
from sigref.profiles.model import ProfileSet
from sigref.results import regions
from sigref.results.layout_names import Layout
from sigref.results.operation_result import (
    ACCURACY_TIERS,
    FIRST_CALL,
    FailingOutputs,
    Failure,
    OperationResult,
    make_empty_result,
)

MAX_LISTED_OUTPUTS = 1 << 17  # of one failure, to match against known failures
MAX_ERROR_RATIO = 2  # between the errors of identical calls that count as the same failure

_CallKey = tuple[int, str, Layout, tuple[bytes, ...]]  # length, entry, layout and inputs


@dataclass
class _CheckedOutputs:
    """The outputs of one call, with each one's index in `KIND_NAMES` and its error in ULP."""

    codes: Codes
    kinds: Array
    errors: Array


@dataclass
class _CallGroup:
    """The distinct outcomes of identical calls."""

    record: CallRecord
    call_errors: list[TargetCallError] = field(default_factory=list)
    outputs: dict[bytes, _CheckedOutputs | None] = field(default_factory=dict)  # by content; None until checked
    was_replayed: bool = False
    was_reported: bool = False

    @cached_property
    def is_first_call(self) -> bool:
        return is_first_call(self.record)

    @property
    def checked_outputs(self) -> list[_CheckedOutputs]:
        return [outputs for outputs in self.outputs.values() if outputs]

    @property
    def has_failure(self) -> bool:
        return bool(self.call_errors) or any(outputs.kinds.any() for outputs in self.checked_outputs)

    @property
    def is_replayable(self) -> bool:
        is_costly = self.record.layout == "huge" or any(error.kind in WORKER_FATAL_KINDS for error in self.call_errors)
        return not (is_costly or self.was_replayed)


class CallAudit:
    """Collects the call records of one target's `operations` from all workers, and checks them under `profile_set`.

    `probed_operations` have known failures, whose probes fail on purpose even where no selected scenario does.
    """

    def __init__(
        self, operations: Iterable[Operation], profile_set: ProfileSet, probed_operations: Container[Operation] = ()
    ) -> None:
        self._probed_operations = probed_operations
        self._profile = profile_set.profile
        self._tiers = profile_set.tiers
        self._groups: dict[Operation, dict[_CallKey, _CallGroup]] = {operation: {} for operation in operations}
        self._operations = {str(operation): operation for operation in self._groups}

    def add_records(self, records: Iterable[CallRecord]) -> None:
        """Group `records` by call. Equal outcomes are stored once, so nothing depends on the number of workers."""
        for record in records:
            operation = self._operations.get(str(record.operation))
            if operation is None:  # its first call showed that the target lacks it
                continue
            key = record.length, record.entry, record.layout, tuple(column.tobytes() for column in record.inputs)
            group = self._groups[operation].setdefault(key, _CallGroup(record))
            if isinstance(record.outcome, TargetCallError):
                group.call_errors.append(record.outcome)
            else:
                group.outputs.setdefault(record.outcome.tobytes(), None)

    def find_failures(
        self, pool: Pool, results: Sequence[OperationResult], *, replay_failing: bool = False, replay: bool = True
    ) -> list[OperationResult]:
        """Return a result, with no inputs counted, for each failed call that `results` do not account for.

        Each call is returned once. Where `replay` is set, a failed call is repeated in `pool`, to see whether the
        failure is transient. For an operation that already fails the run, that also requires `replay_failing`.
        """
        self.add_records(pool.pop_call_records())
        results_by_name = {str(result.operation): result for result in results if result.failures or result.violations}
        audit_results = []
        for operation, groups_by_key in self._groups.items():
            result = results_by_name.get(str(operation))
            is_failing = result is not None and not result.is_all_known
            # Shrinking and diagnosis reproduce a reported fault, and cannot change the verdict.
            groups = [
                group
                for _, group in sorted(groups_by_key.items(), key=lambda item: (not item[1].is_first_call, item[0]))
                if not group.was_reported and (not is_failing or group.is_first_call)
            ]
            self._check_outputs(operation, groups)
            groups = [group for group in groups if group.has_failure]
            if replay and (replay_failing or not is_failing):
                self._replay_calls(pool, [group for group in groups if group.is_replayable])
                self._check_outputs(operation, groups)
            for group in groups:
                is_expected = result is not None or (operation in self._probed_operations and not group.is_first_call)
                failures = list(self._create_failures(operation, group, only_transient=is_expected))
                group.was_reported = bool(failures)
                audit_results += [self._create_result(operation, failure) for failure in failures]
        return audit_results

    def find_suppressed_failures(self, results: Iterable[OperationResult]) -> list[OperationResult]:
        """Return the reproducible failures of first calls that `find_failures` attributed to those of `results`.

        Where the failures of `results` are accepted, the caller must verify that these are accepted too.
        """
        suppressed = []
        for result in results:
            if not any(failure.scenario != FIRST_CALL for failure in result.failures):
                continue
            operation = self._operations[str(result.operation)]
            for _, group in sorted(self._groups[operation].items(), key=lambda item: item[0]):
                if group.is_first_call and group.has_failure:
                    failures = self._create_failures(operation, group, only_transient=False)
                    reproducible = [failure for failure in failures if not failure.in_some_batches]
                    suppressed += [self._create_result(operation, failure) for failure in reproducible]
        return suppressed

    def _check_outputs(self, operation: Operation, groups: Sequence[_CallGroup]) -> None:
        """Check all unchecked outputs of `groups` in one batch. Inputs outside the run's bounds pass."""
        pending = [
            (group, content, np.frombuffer(content, operation.output_format.storage_dtype))
            for group in groups
            for content, outputs in group.outputs.items()
            if content and outputs is None
        ]
        if not pending:
            return
        batches = [group.record.expand_inputs(len(codes)) for group, _, codes in pending]
        inputs = tuple(map(np.concatenate, zip(*batches, strict=True)))
        all_codes = np.concatenate([codes for _, _, codes in pending])
        checker = AccuracyChecker(operation, self._profile)
        kinds = np.empty(len(all_codes), np.uint8)
        errors = np.empty(len(all_codes))
        with np.errstate(all="ignore"):
            for start in range(0, len(all_codes), CHUNK_SIZE):
                chunk = slice(start, start + CHUNK_SIZE)
                chunk_inputs = tuple(column[chunk] for column in inputs)
                # `oracle.evaluate_in_chunks` omits the terms that the tolerance needs.
                oracle_values = oracle.evaluate_values(operation, chunk_inputs)
                kinds[chunk], errors[chunk] = checker.classify_outputs(chunk_inputs, all_codes[chunk], oracle_values)
        kinds[~operation.contains_inputs(inputs)] = PASS
        start = 0
        for group, content, codes in pending:
            end = start + len(codes)
            group.outputs[content] = _CheckedOutputs(codes, kinds[start:end], errors[start:end])
            start = end

    def _replay_calls(self, pool: Pool, groups: Sequence[_CallGroup]) -> None:
        for group in groups:
            group.was_replayed = True
            try:
                pool.get_runners()[0].run_task(partial(_replay_call, group.record))
            except CallFailedError as failure:  # the worker ended before it could record the call
                group.call_errors.append(failure.error)
        self.add_records(pool.pop_call_records())

    def _create_result(self, operation: Operation, failure: Failure) -> OperationResult:
        result = make_empty_result(operation)
        result.add_failures([failure])
        if failure.got and not failure.in_some_batches:
            inputs = operation.parse_inputs(failure.input)
            output = operation.output_format.make_codes(int(failure.got, 16))
            checkers = (AccuracyChecker(operation, tier) for tier in self._tiers)
            result.lower_best_tier(sum(not checker.accepts_outputs(inputs, output).all() for checker in checkers))
        else:
            result.lower_best_tier(len(ACCURACY_TIERS))
        return result

    def _create_failures(self, operation: Operation, group: _CallGroup, *, only_transient: bool) -> Iterator[Failure]:
        """Yield a failure for each kind in `group`. A transient one has `in_some_batches` set."""
        record = group.record
        create_failure = partial(
            Failure, FIRST_CALL, length=record.length, layout=None if record.layout == "plain" else record.layout
        )
        is_transient = bool(group.outputs)
        for error in {error.kind: error for error in group.call_errors}.values():
            message = f"{error.message}, in only some of several identical calls" if is_transient else error.message
            if is_transient or not only_transient:
                yield create_failure(
                    error.kind, message, in_some_batches=is_transient, exception_type=error.exception_type
                )
        if not (all_outputs := group.checked_outputs):
            return
        length = max(len(outputs.codes) for outputs in all_outputs)
        inputs = record.expand_inputs(length)
        codes = np.stack([np.resize(outputs.codes, length) for outputs in all_outputs])
        kinds = np.stack([np.resize(outputs.kinds, length) for outputs in all_outputs])
        errors = np.stack([np.resize(outputs.errors, length) for outputs in all_outputs])
        is_wrong = kinds != PASS
        # An input that is always wrong must also be wrong with the same kind and error,
        # or a known failure would hide another.
        magnitudes = abs(errors)
        is_varying = (kinds != kinds[0]).any(axis=0)
        is_varying |= magnitudes.max(axis=0) / MAX_ERROR_RATIO > magnitudes.min(axis=0)
        is_reported = is_wrong & is_varying if only_transient else is_wrong
        if group.is_first_call:  # stored known failures list a transient one as `value`, whatever the output was
            kinds[is_wrong & ~is_wrong.all(axis=0)] = KIND_NAMES.index(FailureKind.VALUE)
        selections = [(KIND_NAMES[kind], is_reported & (kinds == kind)) for kind in np.unique(kinds[is_reported])]
        for kind, is_selected in selections:
            row, index = np.unravel_index(np.where(is_selected, magnitudes, -1).argmax(), errors.shape)
            failure = create_failure(kind, "", position=int(index))
            failure.set_example(operation, [column[index] for column in inputs], codes[row, index])
            failure.expected = regions.get_expected_output(operation, failure.input)
            failure.count = np.unique(np.stack(inputs)[:, is_selected.any(axis=0)], axis=1).shape[1]
            rows, indices = (positions[:MAX_LISTED_OUTPUTS] for positions in np.nonzero(is_selected))
            failure.failing_outputs = [
                FailingOutputs(
                    kind=kind,
                    layout=record.layout,
                    length=record.length,
                    indices=indices.tolist(),
                    inputs=[column[indices].tolist() for column in inputs],
                    outputs=codes[rows, indices].tolist(),
                )
            ]
            failure_details.add_failure_details(failure, AccuracyChecker(operation, self._profile))
            failure.in_some_batches = bool(is_varying[index])
            if failure.in_some_batches:
                other_rows = np.flatnonzero(codes[:, index] != codes[row, index])
                other_row = other_rows[is_wrong[other_rows, index].argmin()]
                failure.values["in an identical call"] = operation.output_format.format_value(codes[other_row, index])
            yield failure


def select_distinct_results(
    audit_results: Iterable[OperationResult], reported: Iterable[OperationResult]
) -> list[OperationResult]:
    """Return the first of `audit_results` for each operation, kind and layout that `reported` does not have yet.

    A known failure and an unknown one are distinct, so that neither hides the other.
    """

    def get_key(result: OperationResult, failure: Failure) -> Hashable:
        return result.function, result.dtype, failure.scenario, failure.kind, failure.layout, bool(failure.known)

    reported_keys = {get_key(result, failure) for result in reported for failure in result.failures}
    distinct: dict[Hashable, OperationResult] = {}
    for result in audit_results:
        distinct.setdefault(get_key(result, result.failures[0]), result)
    return [result for key, result in distinct.items() if key not in reported_keys]


def _replay_call(record: CallRecord, invoker: TargetInvoker) -> None:
    with suppress(CallFailedError, UnsupportedError):  # `try_call` has recorded the outcome
        invoker.try_call(record.operation, record.entry, record.expand_inputs(record.length), record.layout)

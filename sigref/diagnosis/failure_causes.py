"""Chooses the experiments for each failure of a result, and stores the cause that they confirm.

A failure whose input fails in every batch is diagnosed from the curve of outputs over x (`curve_causes`). Any other is
diagnosed by varying the batch (`detectors.batches`).
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial

import numpy as np

from sigref.accuracy import failure_details
from sigref.accuracy.checker import AccuracyChecker
from sigref.config.settings import Settings
from sigref.diagnosis import second_argument
from sigref.diagnosis.curve_causes import CurveAnalyzer
from sigref.diagnosis.detectors import batches, extra_calls
from sigref.diagnosis.probe import Probe, ProbeRunner
from sigref.diagnosis.sampled_curve import SampledCurve
from sigref.errors import FailureKind, UnsupportedError
from sigref.formats.registry import Codes
from sigref.functions.definitions import Pairing
from sigref.functions.operation import Inputs
from sigref.isolation.call_state import CallFailedError
from sigref.isolation.pool import Pool
from sigref.isolation.runners import Runner
from sigref.results.causes import Cause, CauseKind
from sigref.results.failure_groups import WRONG_OUTPUT_KINDS, Symptom, classify_symptom, summarize_failures
from sigref.results.operation_result import Failure, OperationResult
from sigref.results.run_report import Report

GENERIC_VALUE = 0.7313  # not representable in any narrow type, so that rounding it shows
# The values at which a second argument is fixed in turn, each of which gives one curve over x.
SECOND_ARGUMENT_VALUES = {
    Pairing.LABEL: [0.0, 1.0, GENERIC_VALUE],
    Pairing.FACTOR: [1.0, GENERIC_VALUE],
    Pairing.DIFFERENCE: [0.0],
}
SLOW_FAILURE_KINDS = (FailureKind.HANG, FailureKind.FLOOD)  # too slow to reproduce in an experiment

_Row = tuple[int, ...]  # one code for each argument
_Diagnosis = tuple[bool, Cause | None]  # whether the input fails only in some batches, and the cause


def diagnose_report(pool: Pool, report: Report, settings: Settings) -> None:
    """Diagnose, in the workers of `pool`, each result of `report` that has a failure which is not known."""
    failing_results = [result for result in report.results if not (result.conforms or result.is_all_known)]
    list(pool.map_items(partial(diagnose_result, settings=settings), failing_results, settings.jobs))


def diagnose_result(runner: Runner, result: OperationResult, settings: Settings) -> None:
    """Set the details and the cause of each failure of `result`, by calling the target in `runner`."""
    operation = result.operation
    probe_runner = ProbeRunner(runner, settings)
    checker = AccuracyChecker(operation, settings.profile_set.profile)
    for failure in result.failures:
        if failure.rule is None:
            failure_details.add_failure_details(failure, checker)
    wrong_outputs = [failure for failure in result.failures if failure.kind in WRONG_OUTPUT_KINDS and failure.got]
    failed_calls = [
        failure
        for failure in result.failures
        if classify_symptom(failure.kind, failure.got, operation) is Symptom.NO_RESULT
        and failure.kind not in SLOW_FAILURE_KINDS
    ]
    for failures, experiment in ((wrong_outputs, _diagnose_wrong_outputs), (failed_calls, _diagnose_failed_calls)):
        if not failures:
            continue
        with suppress(CallFailedError, UnsupportedError):
            diagnoses = probe_runner.run_experiment(operation, partial(experiment, failures))
            for failure, diagnosis in zip(failures, diagnoses, strict=True):
                failure.in_some_batches, failure.cause = diagnosis
    summarize_failures(result)


def diagnose_output_log(result: OperationResult, checker: AccuracyChecker, inputs: Inputs, outputs: Codes) -> None:
    """Set the details and the cause of each failure of `result` from logged `inputs` and `outputs`, with no call."""
    input_format = checker.operation.input_format

    @cache
    def get_analyzer(fixed_codes: _Row) -> CurveAnalyzer:
        rows = np.flatnonzero(inputs[1] == fixed_codes[0]) if fixed_codes else slice(None)
        curve_inputs = tuple(column[rows] for column in inputs)
        return CurveAnalyzer(SampledCurve.from_outputs(checker, curve_inputs, outputs[rows], fixed_codes))

    for failure in result.failures:
        failure_details.add_failure_details(failure, checker)
        row = _parse_row(failure)
        failure.cause = get_analyzer(row[1:]).find_cause(input_format.decode_scalar(row[0]))
    summarize_failures(result)


def _parse_row(failure: Failure) -> _Row:
    return tuple(int(code, 16) for code in failure.input)


def _diagnose_wrong_outputs(failures: Sequence[Failure], probe: Probe) -> list[_Diagnosis]:
    if cause := batches.detect_shared_state(probe):
        return [(True, cause)] * len(failures)
    input_analyzer = _InputAnalyzer(probe, failures)
    batch_dependent = [failure for failure in failures if not input_analyzer.is_always_wrong(_parse_row(failure))]
    batch_analyzer = batches.BatchAnalyzer(probe, batch_dependent)
    return [
        (False, input_analyzer.find_cause(failure))
        if input_analyzer.is_always_wrong(_parse_row(failure))
        else (True, batch_analyzer.find_cause(failure))
        for failure in failures
    ]


def _diagnose_failed_calls(failures: Sequence[Failure], probe: Probe) -> list[_Diagnosis]:
    batch_analyzer = batches.BatchAnalyzer(probe, failures)
    detect_overflow_exception = cache(partial(extra_calls.detect_overflow_exception, probe))

    def find_cause(failure: Failure) -> Cause | None:
        if failure.input and failure.length == 1 and not failure.layout:  # the input fails by itself
            if failure.kind == FailureKind.EXCEPTION:
                return detect_overflow_exception(tuple(failure.input))
            if failure.kind == FailureKind.CRASH:
                return None
        return batch_analyzer.find_cause(failure)

    return [(False, find_cause(failure)) for failure in failures]


class _InputAnalyzer:
    """Diagnoses failures that depend only on their input, from one curve for each value of the second argument."""

    def __init__(self, probe: Probe, failures: Sequence[Failure]) -> None:
        self._probe = probe
        self._input_format = probe.operation.input_format
        self._pairing = probe.operation.function.pairing
        self.is_always_wrong = cache(probe.is_always_wrong)
        x_codes = [_parse_row(failure)[0] for failure in failures]
        span_codes = [int(code, 16) for failure in failures for code in failure.span]
        failing_codes = self._input_format.make_codes(x_codes + span_codes)
        self._get_analyzer = cache(lambda fixed_codes: CurveAnalyzer(probe.sample_curve(failing_codes, fixed_codes)))
        self._curve_keys: list[_Row] = [()]  # the codes of the fixed arguments of each curve
        if self._pairing:
            second_codes = self._input_format.encode(SECOND_ARGUMENT_VALUES[self._pairing])
            self._curve_keys = [(int(code),) for code in second_codes]

    def find_cause(self, failure: Failure) -> Cause | None:
        """Return the cause of `failure`, from the first curve on which its x fails too."""
        row = _parse_row(failure)
        decode = self._input_format.decode_scalar
        keys = [key for key in self._curve_keys if self._probe.contains_row((row[0], *key))]
        if (
            self._pairing is Pairing.FACTOR
            and keys == self._curve_keys
            and (cause := second_argument.detect_nonlinear_factor(*map(self._get_analyzer, keys)))
        ):
            return cause
        if self._pairing is Pairing.LABEL:  # the two terms of a loss may have different faults: nearest label first
            keys[:2] = sorted(keys[:2], key=lambda key: abs(decode(key[0]) - decode(row[1])))
        for key in keys:
            if not self.is_always_wrong((row[0], *key)):
                continue
            analyzer = self._get_analyzer(key)
            cause = analyzer.find_cause(decode(row[0]))
            is_fitted = self._pairing is Pairing.LABEL and cause is not None and cause is analyzer.fitted_cause
            if self._pairing is Pairing.LABEL and (is_fitted or key == self._curve_keys[-1]):
                analyzers = [analyzer, *map(self._get_analyzer, keys)]
                soft_label_analyzer = self._get_analyzer(self._curve_keys[-1])
                return second_argument.confirm_across_labels(analyzers, soft_label_analyzer) or cause
            return cause
        return self._find_second_argument_cause(failure, row, keys)

    def _find_second_argument_cause(self, failure: Failure, row: _Row, keys: list[_Row]) -> Cause | None:
        """Return the cause of `failure`, whose x passes on the curves `keys`, but not with its second argument."""
        operation = self._probe.operation
        global_cause = self._get_analyzer(keys[-1]).global_cause if keys else None
        if (
            self._pairing
            and not global_cause
            and (cause := extra_calls.detect_second_argument_fault(self._probe, row, failure))
        ):
            return cause
        if not keys:
            return None
        symptom = classify_symptom(failure.kind, failure.got, operation)
        if global_cause and (symptom is Symptom.INEXACT or global_cause.kind is CauseKind.LOW_INTERMEDIATE_PRECISION):
            return global_cause
        # The failure also represents the outputs with the same symptom on the first curve.
        x = float(operation.get_axis_positions(tuple(map(self._input_format.make_codes, row)))[0])
        actual, expected = failure.decode_actual_and_expected(operation)
        factor = abs(self._input_format.decode_scalar(row[1])) if self._pairing is Pairing.FACTOR else 1.0
        unscaled_error = abs(actual - expected) / factor if factor else 0.0
        return self._get_analyzer(keys[0]).find_similar_cause(symptom, x, unscaled_error)

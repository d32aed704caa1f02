"""Converts failing outputs to the `ObservedFailures` that `sigref.results.acceptance` checks."""

from dataclasses import replace

import numpy as np

from sigref import oracle
from sigref.errors import FailureKind
from sigref.formats.registry import Codes, Floats
from sigref.functions.definitions import Pairing
from sigref.functions.function import Function
from sigref.functions.operation import Inputs, Operation
from sigref.results.acceptance import INFINITE, ObservedFailures
from sigref.results.failure_groups import WRONG_OUTPUT_KINDS, Symptom, classify_symptom
from sigref.results.operation_result import Failure


def get_failure_kind(failure: Failure, operation: Operation) -> str:
    """Return the kind of `failure`, or `INFINITE` if it is a wrong value and the output is infinite."""
    return INFINITE if classify_symptom(failure.kind, failure.got, operation) is Symptom.INFINITE else str(failure.kind)


def list_argument_names(function: Function) -> list[str]:
    """Return the names that a record may bound: the arguments and, if only that matters, their difference."""
    names = list(function.arguments)
    return [*names, " - ".join(names)] if function.pairing is Pairing.DIFFERENCE else names


def measure_errors(operation: Operation, inputs: Inputs, outputs: Codes) -> Floats:
    """Return signed errors in ULP or LSB, and NaN where an output or its exact value is not finite."""
    errors = oracle.compute_ulp_errors(operation, inputs, outputs)
    return np.where(np.isfinite(errors), errors, np.nan)


def observe_outputs(operation: Operation, kind: str, inputs: Inputs, outputs: Codes | None) -> ObservedFailures:
    """Return one row for each of `inputs`. Errors are measured only if `kind` is that of a wrong output."""
    positions = operation.get_axis_positions(inputs)
    values = [*map(operation.input_format.decode, inputs), positions]
    arguments = dict(zip(list_argument_names(operation.function), values, strict=False))
    observed = ObservedFailures(kind=kind, row_count=len(positions), arguments=arguments)
    if outputs is None or kind not in (*WRONG_OUTPUT_KINDS, INFINITE):
        return observed
    errors = measure_errors(operation, inputs, outputs)
    actual = operation.output_format.decode(outputs)
    with np.errstate(all="ignore"):
        absolute_errors = abs(actual - operation.output_format.decode(oracle.round_correctly(operation, inputs)))
    is_measurable = np.isfinite(absolute_errors) & ~np.isnan(errors) & (kind != FailureKind.NAN)
    return replace(
        observed,
        errors=np.where(is_measurable, errors, np.nan),
        absolute_errors=np.where(is_measurable, absolute_errors, np.nan),
        outputs=actual,
    )


def observe_shown_output(failure: Failure, operation: Operation) -> ObservedFailures:
    """Return one row, for the call or the output that `failure` shows."""
    kind = get_failure_kind(failure, operation)
    observed = ObservedFailures(kind=kind, row_count=1)
    if failure.input:
        output = operation.output_format.make_codes([int(failure.got, 16)]) if failure.got else None
        observed = observe_outputs(operation, kind, operation.parse_inputs(failure.input), output)
    lengths = None if failure.length is None else np.array([failure.length])
    return replace(
        observed,
        exception_type=failure.exception_type,
        count=failure.count,
        layout=failure.layout or "plain",
        lengths=lengths,
    )

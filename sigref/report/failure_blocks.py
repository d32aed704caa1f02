"""Renders a block of text for each fault, that is, for each group of failures with one cause or symptom."""

import textwrap
from collections.abc import Iterator

from sigref.errors import FailureKind
from sigref.formats.quantities import format_count
from sigref.functions.operation import Operation
from sigref.report.rerun import build_rerun_command
from sigref.report.text_layout import format_first_names, format_sentence
from sigref.results.failure_groups import (
    NOT_A_NUMBER,
    FailureGroup,
    Symptom,
    count_inputs,
    get_failure_side,
    group_failures,
)
from sigref.results.operation_result import Failure, OperationResult
from sigref.results.run_report import Report

MAX_BLOCK_COUNT = 10  # for one function and type
LINE_WIDTH = 110
SYMPTOM_DESCRIPTIONS = {
    Symptom.NO_RESULT: "no result",
    Symptom.NAN: "NaN for a number, or a number for NaN",
    Symptom.INFINITE: "an infinite result",
    Symptom.OUT_OF_RANGE: "a result outside the function's range",
    Symptom.INEXACT: "a result outside the tolerance",
    Symptom.CONDITION: "a result that makes the condition false",
    Symptom.MONOTONICITY: "a monotonicity violation",
    Symptom.BATCH_DEPENDENT: "a result that depends on the batch",
}


def render_failure_blocks(report: Report, result: OperationResult) -> list[str]:
    """Return a block for each of the worst MAX_BLOCK_COUNT failure groups of `result`, and a count of the others."""
    groups = group_failures(result)
    blocks = [render_failure_block(report, result, group) for group in groups[:MAX_BLOCK_COUNT]]
    if groups and result.unattributed_cause and not any(failure.cause for failure in result.failures):
        blocks.append(textwrap.fill(f"Likely cause for {result.operation}: {result.unattributed_cause}", LINE_WIDTH))
    if len(groups) > MAX_BLOCK_COUNT:
        omitted_text = format_count(len(groups) - MAX_BLOCK_COUNT, "more fault was", "more faults were")
        blocks.append(f"{omitted_text} found in {result.operation}. --json lists them all.")
    return blocks


def render_failure_block(report: Report, result: OperationResult, group: FailureGroup) -> str:
    """Return the block for `group`: its worst failure, its failing inputs, its cause and a command to rerun it."""
    failure = group.worst_failure
    operation = group.operation
    lines = ["   ".join(filter(None, [f"FAIL {failure.scenario}", str(operation), failure.where]))]
    lines += [_format_row(label, text) for label, text in _list_failure_rows(failure, operation)]

    worst_subgroup, *other_subgroups = group.symptom_groups
    paragraphs = [" ".join(filter(None, [format_sentence(failure.message), _describe_failing_inputs(worst_subgroup)]))]
    for subgroup in other_subgroups:
        symptom = SYMPTOM_DESCRIPTIONS[subgroup.symptom]
        example = _format_call(subgroup.worst_failure, operation)
        paragraphs.append(f"The same fault gives {symptom}, as in {example}. {_describe_failing_inputs(subgroup)}")
    if group.cause:
        paragraphs.append(f"Cause: {group.cause}")
    for paragraph in paragraphs:
        lines += textwrap.wrap(
            paragraph, LINE_WIDTH, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
        )

    trailing_rows = {
        "why": failure.why.strip() if failure.why and failure.kind == FailureKind.CONDITION else None,
        "stderr": failure.stderr,
        "also": format_first_names(group.scenarios[1:]),
        "rerun": build_rerun_command(report, result, failure),
    }
    lines += [_format_row(label, text) for label, text in trailing_rows.items() if text]
    return "\n".join(lines)


def _list_failure_rows(failure: Failure, operation: Operation) -> Iterator[tuple[str, str]]:
    """Yield a label and a text for the condition, inputs, outputs, spec variables and batch of `failure`."""
    if failure.then:
        yield "then", failure.then
    inputs = zip(operation.function.arguments, failure.input, strict=False)
    outputs = (("got", failure.got), ("expected", failure.expected))
    rows = [(name, operation.input_format.format_value(int(code, 16)), code) for name, code in inputs]
    rows += [(name, operation.output_format.format_value(int(code, 16)), code) for name, code in outputs if code]
    value_width = max((len(value) for _, value, _ in rows), default=0)
    for name, value, code in rows:
        yield name, f"{value:{value_width}}   {code}"
    yield from failure.values.items()
    if failure.length is not None and (failure.layout or (failure.length != 1 and not _is_batch_independent(failure))):
        position = None if failure.position is None else f"element {failure.position:,}"
        yield "batch", ", ".join(filter(None, [f"length {failure.length:,}", position, failure.layout]))


def _is_batch_independent(failure: Failure) -> bool:
    """Return True if the diagnosis found the output of `failure` to be wrong in any batch."""
    return bool(failure.got and failure.cause and not failure.in_some_batches)


def _format_row(label: str, text: str) -> str:
    return f"  {label:9} " + text.replace("\n", "\n" + " " * 12)


def _format_call(failure: Failure, operation: Operation) -> str:
    """Format `failure` like `sigmoid(89.0) = nan`, omitting the inputs or the output if it has none."""
    text = operation.function.name
    if inputs_text := operation.format_inputs(failure.input):
        text += f"({inputs_text})"
    if failure.got:
        text += f" = {operation.output_format.format_value(int(failure.got, 16))}"
    return text


def format_failure_line(result: OperationResult, failure: Failure) -> str:
    """Return one line with the call, the type and the message of `failure`."""
    return f"{_format_call(failure, result.operation)} in {result.dtype}: {failure.message}."


def format_failure_title(group: FailureGroup) -> str:
    """Return a sentence with the symptom of `group`, and its cause if that is known."""
    title = SYMPTOM_DESCRIPTIONS[group.symptom]
    if group.cause:
        title += f", from {group.cause.label}"
    return format_sentence(title)


def format_input_count(group: FailureGroup) -> str:
    """Return the number of distinct failing inputs of `group`, like "3 inputs" or "at least 100 inputs"."""
    count, is_lower_bound = count_inputs(group.failures, group.operation)
    text = format_count(count, "input")
    return f"at least {text}" if is_lower_bound else text


def _describe_failing_inputs(group: FailureGroup) -> str:
    """Return a sentence with the count and the intervals of the failing inputs of `group`, or "" if it has none."""
    if group.symptom in (Symptom.NO_RESULT, Symptom.CONDITION) or not group.worst_failure.input:
        return ""
    operation = group.operation
    format_value = operation.input_format.format_value
    intervals = [
        f"at {format_value(low)}" if low == high else f"from {format_value(low)} to {format_value(high)}"
        for low, high in group.spans
    ]
    if any(get_failure_side(failure, operation) == NOT_A_NUMBER and not failure.span for failure in group.failures):
        intervals.append("a NaN")
    count, _ = count_inputs(group.failures, operation)
    text = f"{format_input_count(group)} {'fails' if count == 1 else 'fail'} in this way"
    if intervals:
        text += f", with {operation.function.arguments[0]} {' or '.join(intervals)}"
    return format_sentence(text)

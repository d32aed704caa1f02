"""Renders reports for a terminal: a block for each fault, a table of results, and the verdict last."""

from collections.abc import Iterator, Sequence

from sigref.errors import FailureKind
from sigref.formats.quantities import append_unit
from sigref.report import footer, tolerance_summary
from sigref.report.failure_blocks import render_failure_blocks
from sigref.report.text_layout import escape_control_characters, format_first_names, format_table
from sigref.results.failure_groups import Symptom, count_inputs, group_failures
from sigref.results.operation_result import OperationResult
from sigref.results.regions import group_into_bands
from sigref.results.run_report import Report


def render_report(report: Report) -> str:
    """Return the text of `report`: its failure blocks, and then its summary."""
    blocks = [block for result in report.results for block in render_failure_blocks(report, result)]
    return escape_control_characters("\n\n".join([*blocks, "\n".join(list_summary_lines(report))]))


def render_reports(reports: Sequence[Report]) -> str:
    """Return the text of `reports`. If there are several, each has a heading, and all the verdicts are repeated."""
    if len(reports) == 1:
        return render_report(reports[0])
    sections = [f"{escape_control_characters(f'== {report.target} ==')}\n{render_report(report)}" for report in reports]
    sections.append(escape_control_characters("\n".join(["== All targets ==", *map(footer.format_verdict, reports)])))
    return "\n\n".join(sections)


def align_results(reports: Sequence[Report]) -> dict[str, list[OperationResult | None]]:
    """Map the name of each operation to its result in each of `reports`, or None where a report has none."""
    rows: dict[str, list[OperationResult | None]] = {}
    for column, report in enumerate(reports):
        for result in report.results:
            rows.setdefault(str(result.operation), [None] * len(reports))[column] = result
    return rows


def render_side_by_side(reports: Sequence[Report]) -> str:
    """Return a table with a row for each operation and a column for each of `reports`, followed by the verdicts."""
    rows = [["", *(report.target for report in reports)]]
    for operation_name, results in align_results(reports).items():
        cells = (
            f"{get_status_label(result)}, {result.best_profile or 'none'}, {result.max_ulp:.4g}" if result else "-"
            for result in results
        )
        rows.append([operation_name, *cells])
    legend = "Each cell: the verdict, the best profile passed, and the maximum error in ULP (LSB if quantized)."
    return escape_control_characters("\n".join([*format_table(rows), legend, "", *map(footer.format_verdict, reports)]))


def get_status_label(result: OperationResult) -> str:
    """Return "ok", "known" or "FAIL" for `result`, or "open" if it has no verdict."""
    if result.conforms:
        return "open" if result.inputs == result.unjudged else "ok"
    if result.is_all_known:
        return "known"
    return "FAIL" if result.failures else "open"


def format_failing_count(result: OperationResult) -> str:
    """Return the number of distinct failing inputs of `result`, after "≥" if it is a lower bound."""
    count, is_lower_bound = count_inputs(result.failures, result.operation)
    return f"≥ {count:,}" if is_lower_bound else f"{count:,}"


def format_max_error(result: OperationResult) -> str:
    """Return the maximum error of `result`, passing or not, with its input unless the error is 0."""
    text = append_unit(f"{result.max_ulp:.6g}", result.operation.output_format.error_unit)
    if result.max_ulp:
        text += f" at {result.operation.format_inputs(result.worst_input)}"
    return text


def format_worst_output(result: OperationResult) -> str:
    """Return the worst failing output of `result` or its error; the maximum error if no output is inaccurate."""
    operation = result.operation
    groups = [*group_failures(result), *group_failures(result, known=True)]
    failure = next((group.worst_failure for group in groups if group.symptom <= Symptom.INEXACT), None)
    if not failure:
        return format_max_error(result)
    if failure.error and failure.excess > 1 and failure.kind == FailureKind.VALUE:
        text = append_unit(f"{failure.error:.6g}", operation.output_format.error_unit)
    elif failure.got:
        text = operation.output_format.format_value(int(failure.got, 16))
    else:
        text = failure.kind
    if failure.input:
        text += f" at {operation.format_inputs(failure.input)}"
    return text


def list_summary_lines(report: Report) -> Iterator[str]:
    """Yield the lines of `report` that follow its failure blocks: the table of results, the notes and the footer."""
    if report.results:
        rows = [["", "function", "type", "best profile", "results", "failing inputs", "worst result"]]
        for result in report.results:
            labels = [get_status_label(result), result.function, result.dtype, result.best_profile or "none"]
            rows.append([*labels, f"{result.inputs:,}", format_failing_count(result), format_worst_output(result)])
        yield from format_table(rows, numeric=(4, 5))
    if report.command == "sweep" and len(report.results) == 1:
        yield from _list_sweep_details(report.results[0])
    yield from _list_note_lines(report)
    yield from footer.list_footer_lines(report)


def _list_note_lines(report: Report) -> Iterator[str]:
    """Yield the mean errors of quantized results, the tolerance summary, and each distinct note of `report`."""
    operations_by_note: dict[str, list[str]] = {}
    for result in report.results:
        if result.mean_error is not None:
            yield f"{result.operation}: mean error {result.mean_error:+.4f} LSB."
        for note in result.notes:
            operations_by_note.setdefault(note, []).append(str(result.operation))
    yield from tolerance_summary.list_tolerance_lines(report)
    for note, operations in operations_by_note.items():
        yield f"Note: {note} ({format_first_names(operations)})"


def _list_sweep_details(result: OperationResult) -> Iterator[str]:
    """Yield the counters of `result`, and a table of its errors in each band of inputs."""
    yield ""
    yield (
        f"misrounded {result.misrounded:,}, flushed {result.flushed:,}, out of range {result.range_breaks:,}, "
        f"monotonicity violations {result.monotonicity_breaks:,}, "
        f"maximum absolute error {result.max_absolute_error:.6g}"
    )
    yield f"  {'x':20}{'inputs':>14}{'violations':>14}   signed error"
    for band_name, regions in group_into_bands(result):
        input_count = sum(region.inputs for region in regions)
        violation_count = sum(violations.count for region in regions for violations in region.violations.values())
        min_error = min(region.least_ulp for region in regions)
        max_error = max(region.greatest_ulp for region in regions)
        yield f"  {band_name:20}{input_count:>14,}{violation_count:>14,}   {min_error:.4g} to {max_error:.4g}"
    yield ""

"""Output for GitHub Actions: an annotation for each fault, and a step summary."""

import html
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sigref.formats.quantities import format_count
from sigref.report import failure_blocks, footer, terminal
from sigref.report.text_layout import escape_control_characters
from sigref.results.failure_groups import group_failures
from sigref.results.run_report import Report

MAX_ANNOTATION_COUNT = 10  # GitHub discards any further errors of a step
MAX_SUMMARY_LENGTH = 200_000  # in characters. GitHub discards the whole summary of a step if it exceeds 1 MiB.


def publish_annotations(reports: Sequence[Report]) -> list[str]:
    """Append `reports` to the step summary, and return the lines to print. Do nothing outside GitHub Actions."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return []
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        # A summary that cannot be written must not change the verdict.
        with suppress(OSError), Path(path).open("a", encoding="utf-8") as file:
            file.write(render_step_summary(reports))
    return build_annotations(reports)


def build_annotations(reports: Sequence[Report]) -> list[str]:
    """Return at most MAX_ANNOTATION_COUNT workflow commands for `reports`, the last with a count of any omitted.

    The reasons for a missing verdict come first. Faults follow in order of severity, with the worst of every target
    before the second of any.
    """
    keyed_commands: list[tuple[tuple[int, int], str]] = []
    for report in reports:
        for index, problem in enumerate((*report.no_verdict, *report.problems)):
            keyed_commands.append(((min(index, 1), 0), _format_error_command({"title": report.target}, problem)))
        groups = [(result, group) for result in report.results for group in group_failures(result)]
        for index, (result, group) in enumerate(sorted(groups, key=lambda pair: pair[1].symptom)):
            title = f"{report.target}, {result.operation}: {failure_blocks.format_failure_title(group)}"
            properties = _find_source_location(report, group.worst_failure.where) | {"title": title}
            command = _format_error_command(properties, failure_blocks.render_failure_block(report, result, group))
            keyed_commands.append(((min(index, 1), group.symptom), command))
    commands = [command for _, command in sorted(keyed_commands, key=lambda pair: pair[0])]
    if len(commands) <= MAX_ANNOTATION_COUNT:
        return commands
    shown_count = MAX_ANNOTATION_COUNT - 1
    omitted_text = format_count(len(commands) - shown_count, "more error is", "more errors are")
    message = f"{omitted_text} in this step's log and summary."
    return [*commands[:shown_count], _format_error_command({"title": "sigref"}, message)]


def _find_source_location(report: Report, spec_location: str | None) -> dict[str, str]:
    """Return the annotation properties of `spec_location`, or else of the target's source, if in the workspace."""
    spec_path, _, line = (spec_location or "").rpartition(":")
    workspace = Path(os.environ.get("GITHUB_WORKSPACE", "")).resolve()
    candidates: list[tuple[str, dict[str, str]]] = [
        (spec_path, {"line": line}),
        (report.target, {}),
        (report.target.rpartition(":")[0], {}),
    ]
    for path, line_property in candidates:
        with suppress(OSError, ValueError):
            if Path(path).is_file():
                return {"file": Path(path).resolve().relative_to(workspace).as_posix()} | line_property
    return {}


def _format_error_command(properties: dict[str, str], message: str) -> str:
    assignments = (f"{name}={_escape_property(value)}" for name, value in properties.items())
    return f"::error {','.join(assignments)}::{_escape_message(message)}"


def _escape_message(text: str) -> str:
    return escape_control_characters(text).replace("%", "%25").replace("\n", "%0A")


def _escape_property(text: str) -> str:
    return _escape_message(text).replace(":", "%3A").replace(",", "%2C")


def render_step_summary(reports: Sequence[Report]) -> str:
    """Return `reports` as HTML blocks. None has a blank line, so Markdown interprets none of the user's text."""
    blocks = []
    for report in reports:
        blocks.append(f"<h3>{_escape_html(footer.format_verdict(report))}</h3>")
        blocks.append(_wrap_in_pre("\n".join(terminal.list_summary_lines(report))))
        for result in report.results:
            for group in group_failures(result):
                title = _escape_html(failure_blocks.format_failure_line(result, group.worst_failure))
                details = _wrap_in_pre(failure_blocks.render_failure_block(report, result, group))
                blocks.append(f"<details><summary>{title}</summary>{details}</details>")
    total_length = 0
    for index, block in enumerate(blocks):
        total_length += len(block)
        if total_length > MAX_SUMMARY_LENGTH:
            blocks[index:] = ["<p>The rest is in the step's log.</p>"]
            break
    return "\n" + "\n\n".join(blocks) + "\n\n"


def _wrap_in_pre(text: str) -> str:
    return f"<pre>{_escape_html(text)}</pre>"


def _escape_html(text: str) -> str:
    return html.escape(escape_control_characters(text)).replace("\n", "&#10;")

"""Runs the commands that end in a verdict, and prints their reports."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from sigref.commands import batch
from sigref.config.options import Command
from sigref.config.settings import Settings
from sigref.isolation.pool import ProgressCallback
from sigref.report import invalidation, result_files
from sigref.report.text_layout import escape_control_characters
from sigref.results.run_report import CombinedReport, Report

COLOR_BY_STATUS = {"FAIL": "red", "ok": "green", "known": "yellow"}
STATUS_LABEL_PATTERN = r"(?m)^(FAIL|ok|known)(?= )"


def run_on_targets(command: Command, targets: Sequence[str], options: Mapping[str, Any]) -> int:
    """Run `command` on `targets`, print the reports (partial ones, if interrupted), and return the exit status."""
    try:
        with show_progress_bar(command) as progress:
            reports = batch.run_command(command, targets, options, progress)
    except batch.RunInterruptedError as error:
        reports = error.reports
    return _print_reports(reports, side_by_side=False)


def run_on_files(
    command: Command,
    options: Mapping[str, Any],
    paths: Sequence[str],
    make_reports: Callable[[Settings], Sequence[Report]],
) -> int:
    """Write and print the reports of `make_reports`, which reads `paths`, and return the exit status."""
    invalidation.invalidate_results(options, paths, command)
    settings = Settings(command, options)
    input_paths = list(map(Path, paths))
    result_files.validate_output_paths(settings, input_paths)
    reports = make_reports(settings)
    result_files.write_result_files(settings, reports, input_paths)
    return _print_reports(reports, side_by_side=len(reports) > 1)


def merge_result_files(paths: Sequence[str], options: Mapping[str, Any]) -> int:
    """Run `sigref report` on the result files `paths`, and return the exit status."""
    from sigref.commands.sweep.shards import merge_shards

    def load_reports(_: Settings) -> list[Report]:
        return merge_shards([(path, report) for path in map(Path, paths) for report in result_files.read_reports(path)])

    return run_on_files("report", options, paths, load_reports)


def _print_reports(reports: Sequence[Report], *, side_by_side: bool) -> int:
    """Print `reports`, and return their combined exit status."""
    from sigref.report import github, terminal  # slow to import, so the workers start first

    combined = CombinedReport(reports)
    for line in github.publish_annotations(reports):
        click.echo(line)
    if combined.results:
        text = terminal.render_side_by_side(reports) if side_by_side else terminal.render_reports(reports)
        click.echo(re.sub(STATUS_LABEL_PATTERN, _color_status_label, text))
    for reason in combined.no_verdict:
        click.echo(f"sigref: {escape_control_characters(reason)}", err=True)
    return combined.exit_status


def _color_status_label(match: re.Match[str]) -> str:
    return click.style(match[0], COLOR_BY_STATUS[match[0]], bold=True)


@contextmanager
def show_progress_bar(title: str) -> Iterator[ProgressCallback]:
    """Show a progress bar if standard error is a terminal, and yield the callback that updates it."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda completed, total: None
        return
    from rich import console, progress

    with progress.Progress(console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=None)
        yield lambda completed, total: bar.update(task, completed=completed, total=total)

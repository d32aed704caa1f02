"""Reads result files, and writes the files that --json, --junit and --html name."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from sigref.config.settings import Settings
from sigref.errors import UsageError, import_optional
from sigref.report import invalidation, recognition
from sigref.results.run_report import CombinedReport, Report
from sigref.results.schema import dump_reports, load_reports
from sigref.storage.files import is_stream, read_bytes, require_writable, write_text

OUTPUT_DESCRIPTIONS = {
    "json": "a JSON output of this command",
    "junit": "a JUnit report of sigref",
    "html": "an HTML report of sigref",
    "write_known_failures": "a known-failures file",
}


def validate_output_paths(settings: Settings, input_paths: Iterable[Path] = ()) -> None:
    """Raise UsageError, before the run starts, if an output of `settings` cannot be written or is an input."""
    input_paths = [*input_paths, *settings.input_paths]
    output_paths = _get_output_paths(settings)
    for option_name, path in output_paths.items():
        _require_replaceable(settings, option_name, path, input_paths)
    if settings.write_known_failures:
        path = Path(settings.write_known_failures)
        other_inputs = set(input_paths) - {Path(settings.known_failures or "")}  # that file may be updated in place
        _require_replaceable(settings, "write_known_failures", path, other_inputs)
        output_paths["write_known_failures"] = path
    file_paths = [path.resolve() for path in output_paths.values() if not is_stream(path)]
    for path in file_paths:
        if file_paths.count(path) > 1:
            raise UsageError(f"two outputs name {path}, and one would overwrite the other. Give each its own file.")
    if settings.html:
        import_optional("matplotlib")


def write_result_files(settings: Settings, reports: Sequence[Report], input_paths: Iterable[Path] = ()) -> None:
    """Write `reports` to each output path in `settings`, never overwriting `input_paths` or a file of a target."""
    target_paths = [Path(name) for report in reports for name in report.provenance.identity]
    input_paths = [*input_paths, *settings.input_paths, *target_paths]
    output_paths = _get_output_paths(settings)
    try:
        for option_name, path in output_paths.items():
            _require_replaceable(settings, option_name, path, input_paths)
            write_text(path, _render_output(option_name, reports))
    except BaseException:  # the files that are already written must not show a verdict for a run that has none
        invalidation.invalidate_results(output_paths, input_paths, settings.command)
        raise


def write_json(settings: Settings, text: str, input_paths: Iterable[Path] = ()) -> None:
    """Write `text` to the path of --json, for a command whose result is not a report."""
    if path := _get_output_paths(settings).get("json"):
        _require_replaceable(settings, "json", path, [*input_paths, *settings.input_paths])
        write_text(path, text)


def _get_output_paths(settings: Settings) -> dict[str, Path]:
    """Return the path of each output option that is set in `settings`, by option name."""
    return {name: Path(path) for name in invalidation.OUTPUT_OPTIONS if (path := getattr(settings, name))}


def _require_replaceable(settings: Settings, option_name: str, path: Path, input_paths: Iterable[Path]) -> None:
    """Raise UsageError unless `path` is new, empty, a stream, or an earlier output for `option_name`."""
    require_writable(path, input_paths)
    if is_stream(path) or not path.exists() or recognition.is_replaceable(path, option_name, settings.command):
        return
    if read_bytes(path).strip():
        raise UsageError(
            f"--{option_name.replace('_', '-')} {path}: refusing to overwrite a file that is not "
            f"{OUTPUT_DESCRIPTIONS[option_name]}. Name another file, or delete this one."
        )


def _render_output(option_name: str, reports: Sequence[Report]) -> str:
    if option_name == "junit":
        from sigref.report import junit

        return junit.render_junit(reports)
    if option_name == "html":
        from sigref.report import html_page

        return html_page.render_html(reports)
    return dump_reports(reports)


def read_reports(path: Path) -> list[Report]:
    """Return the reports in the result file `path`, with their verdicts recomputed."""
    reports = load_reports(path)
    try:
        if not reports:
            raise ValueError("it contains no report.")
        for result in CombinedReport(reports).results:
            result.operation, result.failed_tier_count  # noqa: B018  (they raise if a name is unknown)
    except ValueError as error:
        raise UsageError(f"{path} is damaged: {error}") from None
    return [report.with_verdict() for report in reports]


def read_target_report(path: Path, target: str) -> Report:
    """Return the only report in the result file `path` or, if it has several, the one for `target`."""
    reports = read_reports(path)
    for report in reports:
        if len(reports) == 1 or report.target == target:
            return report
    raise UsageError(f"{path} has no result for {target}, only for {', '.join(report.target for report in reports)}.")

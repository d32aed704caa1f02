"""Recognizes sigref's own output files by their contents, so that no other file is overwritten."""

import json
import re
from pathlib import Path
from typing import Any

from sigref.config.options import Command
from sigref.storage.files import read_bytes

RESULT_FORMATS = ("sigref-result/1", "sigref-results/1")
COMPARISON_FORMAT = "sigref-comparison/1"
_JUNIT_SUITE_NAME = r' name="sigref (?:check|sweep|verify|report|run)\b'
_JUNIT_START = re.compile(rf"\s*(?:<\?xml[^>]*>\s*)?<testsuites[^>]*>\s*<testsuite{_JUNIT_SUITE_NAME}")
_FOREIGN_JUNIT_SUITE = re.compile(rf"<testsuite\b(?!{_JUNIT_SUITE_NAME})")
# The second alternative is the report page. The first is the page without contents that 0.2.0 wrote for a failed run.
_HTML_START = re.compile(
    r'\s*<!doctype html>\s*<html lang="en">\s*(?:<title>sigref: no verdict</title>'
    r"|<head>\s*(?:<meta [^>]*>\s*)+<title>sigref: [^<]*</title>\s*<style>\s*body \{ font: 15px/1\.45 )"
)


def read_contents(path: Path) -> str:
    """Return the text of `path`. Encoding it with `surrogateescape` restores any bytes that are not UTF-8."""
    return read_bytes(path).decode("utf-8-sig", "surrogateescape")


def is_replaceable(path: Path, option_name: str, command: Command) -> bool:
    """Return True if the existing file `path` is an output of the kind that `command` writes for `option_name`."""
    if option_name == "json":
        return load_json_output(path, command) is not None
    contents = read_contents(path)
    if option_name == "junit":
        return bool(_JUNIT_START.match(contents)) and not _FOREIGN_JUNIT_SUITE.search(contents)
    if option_name == "html":
        return bool(_HTML_START.match(contents))
    # The file is validated in full before it is rewritten. This check saves a run on a file that cannot be valid.
    return bool(re.search(r"""\bknown_failures["']?\s*:""", contents.replace("\0", "")))


def load_json_output(path: Path, command: Command) -> dict[str, Any] | None:
    """Return the contents of `path` if `command` may overwrite it for --json, or else None."""
    try:
        data = json.loads(read_bytes(path))
    except (ValueError, RecursionError):
        return None
    if not isinstance(data, dict):
        return None
    if not data:
        return data
    if command == "compare":
        # 0.2.0 replaced a comparison by an empty result when a run failed.
        is_empty_result = data.get("format") in RESULT_FORMATS and data.get("results") == []
        return data if data.get("format") == COMPARISON_FORMAT or is_empty_result else None
    if data.get("format") not in RESULT_FORMATS:
        return None
    # `report` reads shards and never writes one, so a shard after its --json is a misplaced argument.
    return None if command == "report" and any(map(_is_shard, get_reports(data))) else data


def get_reports(data: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the report on each target in `data`, the contents of a JSON output file."""
    reports = data.get("reports")
    return [report for report in reports if isinstance(report, dict)] if isinstance(reports, list) else [data]


def _is_shard(report: dict[str, Any]) -> bool:
    coverage = report.get("coverage")
    if not isinstance(coverage, dict) or not isinstance(coverage.get("shards"), list):
        return False
    return len(coverage["shards"]) != coverage.get("shard_count")

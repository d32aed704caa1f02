"""Invalidates an earlier run's result files as a new run starts, so that none is mistaken for the new run's verdict.

An invalidated file keeps all of its contents, and gains an error. This runs before anything that can fail, so it reads
the options unparsed and imports nothing slow.
"""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from sigref.config.options import Command
from sigref.errors import UsageError
from sigref.report import recognition
from sigref.storage.files import is_stream, open_output

OUTPUT_OPTIONS = ("json", "junit", "html")
INVALIDATION_NOTICE = "This result is withdrawn: a later run that was to overwrite this file ended without a verdict."
_JUNIT_ERROR_SUITE = (
    '<testsuite name="sigref run" tests="1" failures="0" errors="1" skipped="0" time="0">'
    '<testcase classname="sigref.config" name="run" time="0">'
    f'<error message="{INVALIDATION_NOTICE}"/></testcase></testsuite>'
)
_HTML_TITLE = "<title>sigref: no verdict</title>"


def invalidate_results(options: Mapping[str, Any], arguments: Iterable[Any] = (), command: Command = "check") -> None:
    """Mark the earlier output of `command` at each output path in `options` as having no verdict.

    A file that another option or one of `arguments` names too may be an input, and is not changed.
    """
    values = [*arguments, *(value for name, value in options.items() if name not in OUTPUT_OPTIONS)]
    items = [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]
    input_paths = [Path(item) for item in items if isinstance(item, str | Path)]
    for option_name in OUTPUT_OPTIONS:
        with suppress(OSError, UsageError):  # a path that cannot be written is refused later, with the reason
            path = Path(str(options.get(option_name) or ""))
            if path.is_file() and not is_stream(path) and (text := _render_invalidated(path, option_name, command)):
                with open_output(path, input_paths) as temporary_path:
                    temporary_path.write_bytes(text.encode("utf-8", "surrogateescape"))


def _render_invalidated(path: Path, option_name: str, command: Command) -> str | None:
    """Return the invalidated contents of `path`, or None if it is invalidated already or is not such an output."""
    if option_name == "json":
        data = recognition.load_json_output(path, command)
        return _invalidate_json(data) if data else None
    if not recognition.is_replaceable(path, option_name, command):
        return None
    contents = recognition.read_contents(path)
    return _invalidate_junit(contents) if option_name == "junit" else _invalidate_html(contents)


def _invalidate_json(data: dict[str, Any]) -> str:
    """Add the notice to `gaps` in each report of `data`. Loading recomputes the verdict, so removal restores it."""
    for report in recognition.get_reports(data):
        for key in ("gaps", "no_verdict") if "results" in report else ("gaps",):
            reasons = report.setdefault(key, [])
            if isinstance(reasons, list) and INVALIDATION_NOTICE not in reasons:
                reasons.append(INVALIDATION_NOTICE)
    for report in (data, *recognition.get_reports(data)):
        report["passed"] = False
        if "conforms" in report:
            report["conforms"] = False
    return json.dumps(data, indent=1) + "\n"


def _invalidate_junit(contents: str) -> str | None:
    if '<testsuite name="sigref run"' in contents:
        return None
    return re.sub(r"<testsuites[^>]*>", rf"\g<0>\n  {_JUNIT_ERROR_SUITE}", contents, count=1)


def _invalidate_html(contents: str) -> str | None:
    if _HTML_TITLE in contents:
        return None
    contents = re.sub(r"<title>[^<]*</title>", _HTML_TITLE, contents, count=1)
    banner = f'<h1 class="FAIL">{INVALIDATION_NOTICE}</h1>\n<details><summary>The withdrawn result</summary>'
    return contents.replace("<body>", f"<body>\n{banner}", 1).replace("</body>", "</details>\n</body>", 1)

"""Renders JUnit XML: a test case for each scenario and type or, in a sweep, for each function and type."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from sigref.report import failure_blocks, footer, terminal
from sigref.report.text_layout import escape_control_characters
from sigref.results.failure_groups import group_failures
from sigref.results.operation_result import Failure, OperationResult
from sigref.results.run_report import Report, ScenarioOutcome
from sigref.results.run_scope import ScenarioStatus

TAG_BY_STATUS: dict[ScenarioStatus, str] = {
    "failed": "failure",
    "known": "skipped",
    "not covered": "skipped",
    "not run": "skipped",
}
XPATH_BY_COUNTER = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}


def render_junit(reports: Sequence[Report]) -> str:
    """Return a JUnit XML document with a test suite for each of `reports`."""
    root = Element("testsuites")
    for report in reports:
        _add_suite(root, report)
    indent(root)
    return tostring(root, "unicode", xml_declaration=True) + "\n"


def _add_suite(root: Element, report: Report) -> None:
    suite = _add_element(root, "testsuite", name=f"sigref {report.command} {report.target}")
    properties = SubElement(suite, "properties")
    for name, value in footer.list_provenance_rows(report):
        _add_element(properties, "property", name=name, value=value)
    for outcome, results in _list_test_cases(report):
        name = f"{outcome.scenario}[{outcome.dtype}]" if outcome.dtype else outcome.scenario
        case = _add_element(suite, "testcase", classname=f"sigref.{outcome.function}", name=name)
        if tag := TAG_BY_STATUS.get(outcome.status):
            blocks = [block for result in results for block in failure_blocks.render_failure_blocks(report, result)]
            failure_lines = (
                failure_blocks.format_failure_line(result, group.worst_failure)
                for result in results
                for group in group_failures(result)
            )
            _add_element(case, tag, "\n\n".join(blocks), message=outcome.reason or next(failure_lines, outcome.status))
    for number, reason in enumerate((*report.problems, *report.no_verdict), 1):
        case = _add_element(suite, "testcase", classname="sigref.verdict", name=f"problem_{number}")
        _add_element(case, "error", reason, message=reason)
    _add_element(suite, "system-out", "\n".join(terminal.list_summary_lines(report)))
    suite.attrib |= {counter: str(len(suite.findall(xpath))) for counter, xpath in XPATH_BY_COUNTER.items()}
    if report.durations:  # a stored result has none
        _add_times(suite, report.durations)


def _add_element(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    """Add a child to `parent` and return it. Control characters in `text` and `attributes` are escaped."""
    element = SubElement(parent, tag, {name: escape_control_characters(value) for name, value in attributes.items()})
    element.text = escape_control_characters(text)
    return element


def _add_times(suite: Element, durations: dict[str, float]) -> None:
    """Set the `time` of each test case in `suite` from `durations`, and that of `suite` to their sum."""
    seconds_by_name = {escape_control_characters(name): seconds for name, seconds in durations.items()}
    for case in suite.iter("testcase"):
        case.set("time", f"{seconds_by_name.pop(case.attrib['name'], 0):.3f}")
    suite.set("time", f"{sum(durations.values()):.3f}")


def _list_test_cases(report: Report) -> Iterator[tuple[ScenarioOutcome, list[OperationResult]]]:
    """Yield the outcome of each test case of `report`, with results that contain only that case's failures."""
    results_by_case: dict[tuple[str, str], list[OperationResult]] = {}
    for result in report.results:
        failures_by_scenario: dict[str, list[Failure]] = {}
        for failure in result.failures:
            failures_by_scenario.setdefault(failure.scenario, []).append(failure)
        for scenario, failures in failures_by_scenario.items():
            results_by_case.setdefault((scenario, result.dtype), []).append(replace(result, failures=failures))
    for outcome in report.scenarios:
        yield outcome, results_by_case.pop((outcome.scenario, outcome.dtype), [])

    # A sweep has no scenarios, and a first call belongs to none.
    if report.scenarios:
        remaining_results = [result for results in results_by_case.values() for result in results]
    else:
        remaining_results = report.results
    for result in remaining_results:
        name = result.failures[0].scenario if report.scenarios else f"{report.command}_{result.function}"
        outcome = ScenarioOutcome(name, result.function, result.dtype, "passed")
        if result.failures and result.is_all_known:
            outcome.status = "known"
            outcome.reason = result.failures[0].known
        elif result.failures:
            outcome.status = "failed"
        yield outcome, [result]
    for omission in report.omissions:
        yield ScenarioOutcome(omission.subject, "coverage", "", "not covered", str(omission)), []

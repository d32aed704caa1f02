"""The last lines of a report: what was not covered, what was assumed, and the verdict."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from sigref.formats.quantities import format_count
from sigref.report.text_layout import format_first_names
from sigref.results.messages import format_profile_title
from sigref.results.run_report import Report
from sigref.results.run_scope import ScenarioStatus
from sigref.results.verdict import ExitStatus, list_checked_results

SCENARIO_STATUS_ORDER: tuple[ScenarioStatus, ...] = get_args(ScenarioStatus)


def list_footer_lines(report: Report) -> Iterator[str]:
    """Yield the lines that end the text of `report`. The last is the verdict."""
    yield from list_not_covered(report)
    yield from list_warnings(report)
    yield from report.problems
    yield from report.no_verdict
    yield format_verdict(report)


def list_warnings(report: Report) -> Iterator[str]:
    """Yield a line for each assumption and each widened tolerance on which the verdict of `report` depends."""
    yield from (f"Assumed: {assumption}" for assumption in report.provenance.assumptions)
    yield from (f"Widened: {widening}" for widening in report.provenance.widenings)


def list_provenance_rows(report: Report) -> Iterator[tuple[str, str]]:
    """Yield a name and a value for each checked file of `report`, each package version, and the processor."""
    provenance = report.provenance
    rows = provenance.identity | provenance.versions
    if provenance.cpu:
        rows["processor"] = provenance.cpu
    yield from rows.items()


def list_not_covered(report: Report) -> Iterator[str]:
    """Yield a line for each reason why operations, scenarios or outputs of `report` were not checked."""
    names_by_reason: dict[str, dict[str, None]] = {}  # the inner dicts are ordered sets
    for omission in report.omissions:
        names_by_reason.setdefault(omission.reason, {})[omission.subject] = None
    checked_ids = set(map(id, list_checked_results(report)))
    partly_checked = []
    for result in report.results:
        if result.unjudged and id(result) in checked_ids:
            partly_checked.append(f"{format_count(result.unjudged, 'result')} of {result.operation}")
        elif result.unjudged:
            reason = "the profile has no requirement for the tested inputs"
            names_by_reason.setdefault(reason, {})[str(result.operation)] = None
    for outcome in report.scenarios:
        if outcome.status == "not covered":
            reason = "they need functions that are not in this run" if outcome.needs else str(outcome.reason)
            names_by_reason.setdefault(reason, {})[outcome.scenario] = None
    for reason, names in names_by_reason.items():
        yield f"Not covered ({reason}): {format_first_names(list(names))}."
    if partly_checked:
        reason = "the profile has no requirement there, or the exact value is unknown"
        yield f"Not checked ({reason}): {format_first_names(partly_checked)}."


def format_verdict(report: Report) -> str:
    """Return the line that states whether the target of `report` conforms, and how much was checked."""
    subject = report.target
    if report.coverage and report.coverage.is_shard:
        subject = f"Shard {report.coverage.shard} of {subject}"
    profile = _describe_profile(report)
    if report.conforms:
        verdict = f"conforms to profile {profile}"
        if not report.passed:
            verdict += ", but the known failures are out of date"
    elif report.exit_status is ExitStatus.NO_VERDICT:
        verdict = f"has no verdict under {profile}"
    else:
        verdict = f"does not conform to profile {profile}"
        if report.passed:
            verdict += ", but every failure is known"
    return f"{subject} {verdict}. {_describe_coverage(report)}".strip()


def _describe_profile(report: Report) -> str:
    """Return the name of the profile of `report`, with the values of --max-ulp, --from and --to."""
    title = format_profile_title(report.profile or "any profile", report.max_ulp)
    low = report.asked.low
    high = report.asked.high
    if low and high:
        return f"{title} for inputs from {low} to {high}"
    if low:
        return f"{title} for inputs from {low} up"
    if high:
        return f"{title} for inputs up to {high}"
    return title


def _describe_coverage(report: Report) -> str:
    """Return a sentence that counts the scenarios of `report` by status or, if it has none, the checked inputs."""
    if status_counts := Counter[ScenarioStatus](outcome.status for outcome in report.scenarios):
        counts = (f"{status_counts[status]:,} {status}" for status in SCENARIO_STATUS_ORDER if status in status_counts)
        return f"Scenarios: {', '.join(counts)}."
    if not report.results:
        return ""
    checked_count = sum(result.inputs - result.unjudged for result in report.results)
    text = f"{format_count(checked_count, 'input was', 'inputs were')} checked"
    if report.coverage and report.coverage.is_sampled:
        text += ", in a seeded sample"
    return f"{text}."

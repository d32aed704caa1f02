"""Converts a report that version 0.1 stored to the current model, at load time. No stored value changes."""

from sigref.results.run_report import Report

VERSION_1_PLAN_KEY = "target file"  # no later version writes it


def migrate_report(report: Report) -> None:
    """Set the unstored fields of `report` that describe what version 0.1 stored differently."""
    if report.coverage and VERSION_1_PLAN_KEY in report.coverage.plan:
        # It wrote the tolerance in other terms, and rounded a bound to nearest, not inward.
        report.coverage.has_comparable_terms = False
    for result in report.results:
        if not any(failure.cause for failure in result.failures):
            # It stored one text for each result, and not which failures that text explains.
            result.unattributed_cause = result.cause

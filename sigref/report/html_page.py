"""Renders reports as one self-contained HTML page, with the verdicts first."""

import base64
from collections.abc import Sequence

import jinja2

from sigref.formats.quantities import format_count
from sigref.report import failure_blocks, footer, plots, terminal, tolerance_summary
from sigref.report.text_layout import escape_control_characters
from sigref.results import failure_groups, regions
from sigref.results.run_report import Report

# Every function that the template calls is named here, so that a type checker or a rename finds it.
TEMPLATE_FUNCTIONS = {
    "describe_alternatives": tolerance_summary.describe_alternatives,
    "describe_tolerance": tolerance_summary.describe_tolerance,
    "format_failing_count": terminal.format_failing_count,
    "format_failure_title": failure_blocks.format_failure_title,
    "format_max_error": terminal.format_max_error,
    "format_verdict": footer.format_verdict,
    "format_worst_output": terminal.format_worst_output,
    "get_expected_output": regions.get_expected_output,
    "get_status_label": terminal.get_status_label,
    "group_failures": failure_groups.group_failures,
    "list_exemptions": tolerance_summary.list_exemptions,
    "list_provenance_rows": footer.list_provenance_rows,
    "list_warnings": footer.list_warnings,
    "render_error_histogram": plots.render_error_histogram,
    "render_error_plot": plots.render_error_plot,
    "render_failure_blocks": failure_blocks.render_failure_blocks,
}


def render_html(reports: Sequence[Report]) -> str:
    """Return the HTML page for `reports`, with a column for each and the plots embedded."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sigref.report"),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "format_integer": "{:,}".format,
        "format_count": format_count,
        "to_data_url": _to_data_url,
        "format_value": lambda code, number_format: number_format.format_value(int(code, 16)),
    }
    template = environment.get_template("page.html.jinja")
    page = template.render(TEMPLATE_FUNCTIONS, reports=reports, rows=terminal.align_results(reports))
    return escape_control_characters(page)


def _to_data_url(svg: str) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()

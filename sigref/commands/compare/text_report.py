"""Renders a comparison for a terminal."""

from collections.abc import Iterator

from sigref.commands.compare.comparison import Band, BandErrors, Comparison, OperationComparison
from sigref.formats.quantities import format_count, get_unit_label
from sigref.report.text_layout import escape_control_characters, format_table
from sigref.results.verdict import ExitStatus

MAX_SHOWN_REGRESSIONS = 8  # for each function and type


def render_comparison(comparison: Comparison) -> str:
    """Return the text of `comparison`: a table for each operation, the notes and the verdict."""
    lines = [f"OLD is {comparison.old}", f"NEW is {comparison.new}", ""]
    for change in comparison.changes:
        lines.append(_format_title(change, comparison))
        lines += [f"  {line}" for line in _list_detail_lines(change)]
        lines.append("")
    lines += [*comparison.notes, *comparison.gaps, _format_verdict(comparison)]
    return escape_control_characters("\n".join(lines))


def _format_title(change: OperationComparison, comparison: Comparison) -> str:
    title = f"{'FAIL' if change.regressions else 'ok'} {change.function} {change.dtype}"
    return title if change.new == comparison.new else f"{title}   {change.new}"


def _list_detail_lines(change: OperationComparison) -> Iterator[str]:
    """Yield the table of bands, the bit differences and the regressions of `change`."""
    differences = change.other_bits
    error_headings = (f"{name} error ({get_unit_label(change.unit)})" for name in ("OLD", "NEW"))
    rows = [["x", "inputs", *error_headings, "OLD fails", "NEW fails", "nearer", "bits differ" if differences else ""]]
    rows += [_format_band_row(band, has_differences=differences is not None) for band in change.bands]
    yield from format_table(rows, numeric=(1, 2, 3, 4, 5, 7))
    if differences:
        if differences.first:
            subject = format_count(differences.count, "input gives", "inputs give")
            yield f"{subject} different bits. The first is {differences.first.shown}."
        else:
            yield "No input gives different bits."
        if differences.other_nans:
            yield f"Not counted: {differences.other_nans:,} for which both return NaN, with another sign or payload."
    yield from change.regressions[:MAX_SHOWN_REGRESSIONS]
    if len(change.regressions) > MAX_SHOWN_REGRESSIONS:
        hidden = format_count(len(change.regressions) - MAX_SHOWN_REGRESSIONS, "more interval", "more intervals")
        yield f"{hidden} got worse. --json lists them all."


def _format_band_row(band: Band, *, has_differences: bool) -> list[str]:
    return [
        band.name,
        f"{band.inputs:,}",
        _format_max_error(band.old),
        _format_max_error(band.new),
        f"{band.old.misses:,}",
        f"{band.new.misses:,}",
        "-" if band.nearer == "neither" else band.nearer.upper(),
        f"{band.other_bits:,}" if has_differences else "",
    ]


def _format_max_error(errors: BandErrors) -> str:
    if errors.boundless:
        return "inf"
    return f"{errors.max_ulp:.3f}" if errors.max_ulp < 1e6 else f"{errors.max_ulp:.3e}"


def _format_verdict(comparison: Comparison) -> str:
    old = comparison.old
    new = comparison.new
    if comparison.exit_status is ExitStatus.NO_VERDICT:
        return f"{new} could not be compared with {old} in full, so there is no verdict."
    if comparison.same_bits:
        return f"{new} {'gives' if comparison.passed else 'does not give'} the same bits as {old}."
    return f"{new} is {'no worse' if comparison.passed else 'worse'} than {old}, given --slack {comparison.slack:g}."

"""Draws the plots of the HTML report, as SVG."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from sigref.formats.quantities import get_unit_label
from sigref.functions.definitions import Pairing
from sigref.loops.records import ERROR_THRESHOLDS
from sigref.results.failure_groups import Symptom, classify_symptom
from sigref.results.operation_result import OperationResult
from sigref.results.regions import NAN_REGION, get_region_bounds

BLUE = "#2b6cb0"
RED = "#c53030"
GREY = "#555555"
STYLE: Any = {
    "svg.hashsalt": "sigref",
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
MARKER_BY_SYMPTOM = {
    Symptom.NAN: ("x", "NaN"),
    Symptom.INFINITE: ("*", "infinite"),
    Symptom.OUT_OF_RANGE: ("^", "out of range"),
}
X_LIMIT = 2.0**13  # the outermost regions are clipped to this magnitude
MAX_PLOTTED_ERROR = 1e18
MAX_PLOTTED_TOLERANCE = 1e3  # a larger tolerance extends the y axis only if no region has a smaller one


def render_svg(figure: Figure) -> str:
    """Return `figure` as SVG text that is the same in every run."""
    buffer = io.StringIO()
    with rc_context(STYLE):
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def draw_errors(axes: Any, result: OperationResult) -> None:
    """Draw on `axes` a bar for each region of `result`, from its minimum to its maximum signed error."""
    operation = result.operation
    regions = [region for region in result.regions if region.index != NAN_REGION]
    x = np.clip([get_region_bounds(region.index) for region in regions], -X_LIMIT, X_LIMIT).ravel()
    x_scale = operation.function.x_scale
    axes.set_xscale("symlog", linthresh=x_scale if 1 < x_scale < 1000 else 1, linscale=0.8)

    tolerances = np.array([np.nan if region.limit_ulp is None else region.limit_ulp for region in regions])
    max_error = max([1, *(max(-region.least_ulp, region.greatest_ulp) for region in regions)])
    y_limit = 1.6 * max(
        min(max_error, MAX_PLOTTED_ERROR),
        min(np.nanmin([*tolerances, np.inf]), MAX_PLOTTED_ERROR),
        min(np.nanmax([*tolerances, 0]), MAX_PLOTTED_TOLERANCE),
    )
    axes.set_yscale("symlog", linthresh=1)
    axes.set_ylim(-y_limit, y_limit)

    # `x` has both bounds of each region, so each value of a region is repeated.
    min_errors = np.repeat(np.clip([region.least_ulp for region in regions], -y_limit, y_limit), 2)
    max_errors = np.repeat(np.clip([region.greatest_ulp for region in regions], -y_limit, y_limit), 2)
    is_failing = np.repeat([bool(region.violations) for region in regions], 2)
    for mask, color, label in ((~is_failing, BLUE, "passes"), (is_failing, RED, "has failures")):
        if mask.any():
            axes.fill_between(x, min_errors, max_errors, where=mask, color=color, linewidth=0.8, label=label)
    for sign, label in ((1, "tolerance"), (-1, "")):
        axes.plot(x, sign * np.repeat(tolerances, 2), color=GREY, linestyle="--", linewidth=1, label=label)

    worst_samples = [(kind, violations.worst) for region in regions for kind, violations in region.violations.items()]
    for symptom, (marker, label) in MARKER_BY_SYMPTOM.items():
        positions = [
            result.get_axis_position(sample)
            for kind, sample in worst_samples
            if classify_symptom(kind, sample.got, operation) is symptom
        ]
        if positions:
            heights = [y_limit * 0.8] * len(positions)
            axes.plot(np.clip(positions, -X_LIMIT, X_LIMIT), heights, marker, color=RED, markersize=4, label=label)

    arguments = operation.function.arguments
    axes.set_xlabel(" − ".join(arguments) if operation.function.pairing is Pairing.DIFFERENCE else arguments[0])
    axes.set_ylabel(f"signed error ({get_unit_label(operation.output_format.error_unit)})")
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:g}")
    axes.yaxis.get_major_locator().set_params(numticks=9)
    axes.legend(loc="lower right", fontsize=8, framealpha=0.9)


def render_error_plot(result: OperationResult) -> str:
    """Return an SVG plot of the signed error of `result` against the input."""
    with rc_context(STYLE):
        figure = Figure((7.2, 3.1), layout="constrained")
        draw_errors(figure.subplots(), result)
    return render_svg(figure)


def render_error_histogram(result: OperationResult) -> str:
    """Return an SVG histogram of the error magnitudes of `result`."""
    counts_above_thresholds = [result.errors_beyond.get(f"{threshold:g}", 0) for threshold in ERROR_THRESHOLDS]
    cumulative_counts: Sequence[int] = [result.inputs, *counts_above_thresholds, 0]
    counts = -np.diff(cumulative_counts)
    labels = [*(f"≤ {threshold:g}" for threshold in ERROR_THRESHOLDS), "more"]
    with rc_context(STYLE):
        figure = Figure((3.8, 3.1), layout="constrained")
        axes = figure.subplots()
        bars = axes.barh(labels, counts, color=BLUE)
        axes.bar_label(bars, [f"{count:,}" if count else "" for count in counts], padding=3, fontsize=8)
        axes.set_xscale("symlog")
        axes.set(xlim=(0, max(result.inputs, 10) ** 1.6), xticks=[], xlabel="results (log scale)")
        axes.set_ylabel(f"error magnitude ({get_unit_label(result.operation.output_format.error_unit)})")
        axes.minorticks_off()
        axes.invert_yaxis()
    return render_svg(figure)

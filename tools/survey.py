"""Check real libraries, confirm each failure by calling the library directly, and rewrite docs/survey.md.

python -m tools.survey                                   # every part
python -m tools.survey torch sweeps                      # only these parts
python -m tools.survey jax --function gelu --dry-run     # prints its tables
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np

import sigref
from sigref.formats.registry import COMMON_FLOATS
from sigref.functions.catalog import BUILT_IN
from sigref.report import terminal
from sigref.results.failure_groups import FailureGroup, Symptom, group_failures
from sigref.results.operation_result import Failure, OperationResult
from sigref.results.run_report import Report
from tools import machine
from tools.direct import call_directly, ignores_strided_out

PAGE = "docs/survey.md"
LIBRARIES = ("reference", "torch", "jax", "scipy", "onnxruntime")
PARTS = (*LIBRARIES, "sweeps", "samples", "litert")
PACKAGES = ("numpy", "torch", "jax", "scipy", "onnxruntime", "ai-edge-litert")
VECTOR_BATCH_LENGTH = 64  # a failure may occur only in a full SIMD vector
LONG_BATCH_LENGTH = 1 << 16  # or only in a batch that the library dispatches to another kernel
DTYPE_PRIORITY = ("float32", "float64", "bfloat16", "float16")

Table = tuple[str, Sequence[str], Iterable[Sequence[str]]]  # its marker on the page, its header and its rows


def is_failure_confirmed(library: str, result: OperationResult, failure: Failure) -> bool:
    """Return True if a direct call of `library` reproduces `failure` of `result`, at any of several batch lengths."""
    if not failure.got:
        is_strided_out = (library, failure.layout) == ("torch", "strided_out")
        return is_strided_out and ignores_strided_out(result.function, result.dtype)
    float_format = COMMON_FLOATS[result.dtype]
    reported_output = float_format.decode_scalar(int(failure.got, 16))
    for length in dict.fromkeys((VECTOR_BATCH_LENGTH, failure.length or 1, 1, 127, LONG_BATCH_LENGTH)):
        arrays = (float_format.to_native(float_format.make_codes([int(code, 16)] * length)) for code in failure.input)
        with np.errstate(all="ignore"):
            outputs = call_directly(library, result.function, *arrays)
            if np.isclose(outputs, reported_output, rtol=0, atol=0, equal_nan=True).any():
                return True
    return False


def confirm_failure_groups(library: str, result: OperationResult) -> list[FailureGroup]:
    """Return the groups of wrong outputs in `result`; exit if a group's worst failure cannot be reproduced."""
    groups = [group for group in group_failures(result) if group.symptom <= Symptom.INEXACT]
    for worst_failure in (group.worst_failure for group in groups):
        if not is_failure_confirmed(library, result, worst_failure):
            raise SystemExit(f"Not confirmed by a direct call: {library} {result.operation} {worst_failure}")
    return groups


def generate_failure_rows(library: str, function: str, results: Iterable[OperationResult]) -> Iterator[list[str]]:
    """Confirm the failure groups of all `results`, and yield rows for the first failing dtype in `DTYPE_PRIORITY`."""
    groups_by_dtype = {result.dtype: confirm_failure_groups(library, result) for result in results}
    dtype = next((name for name in (*DTYPE_PRIORITY, *groups_by_dtype) if groups_by_dtype.get(name)), None)
    if dtype is None:
        return

    def format_codes(hex_codes: Iterable[str | None]) -> str:
        return ", ".join(COMMON_FLOATS[dtype].format_value(int(code, 16)) for code in hex_codes if code)

    for group in groups_by_dtype[dtype]:
        failure = group.worst_failure
        actual = format_codes([failure.got]) or f"{failure.kind} ({failure.layout})"
        cause = group.cause.label if group.cause else ""
        yield [function, dtype, format_codes(failure.input), actual, format_codes([failure.expected]), cause]


def format_result_cell(result: OperationResult | None) -> str:
    """Return the best profile and the maximum error of `result`, in bold if it does not conform."""
    if result is None:
        return ""
    text = f"{result.best_profile or 'none'}, {result.max_ulp:.3g}"
    return text if result.conforms else f"**{text}**"


def generate_library_tables(library: str, functions: Sequence[str]) -> Iterator[Table]:
    """Check `functions` (all, if empty) of `library`, and yield its accuracy table and its failure table."""
    report = sigref.check(library, functions or None)
    dtypes = [dtype for dtype in COMMON_FLOATS if any(result.dtype == dtype for result in report.results)]
    results_by_function = {
        name: {result.dtype: result for result in results}
        for name, results in groupby(report.results, lambda result: result.function)
    }
    cells = [
        [name, *map(format_result_cell, map(results.get, dtypes))] for name, results in results_by_function.items()
    ]
    yield library, ["Function", *dtypes], cells
    if library != "reference":
        rows = [
            row
            for name, results in results_by_function.items()
            for row in generate_failure_rows(library, name, results.values())
        ]
        yield f"{library}-faults", ["Function", "Type", "Input", "Got", "Expected", "Cause"], rows
    elif not report.conforms:
        raise SystemExit(terminal.render_report(report))


def build_sweep_table(sweeps: Sequence[Report]) -> Table:
    """Confirm the failures of `sweeps`, and return a table with one row per sweep."""
    rows = []
    for report in sweeps:
        (result,) = report.results
        confirm_failure_groups(report.target, result)
        counts = (result.violations, result.misrounded, result.flushed, result.range_breaks, result.monotonicity_breaks)
        rows.append(
            [
                report.target,
                result.best_profile or "none",
                terminal.format_max_error(result),
                *map("{:,}".format, counts),
            ]
        )
    header = ["Library", "Best profile", "Maximum error", "Violations", "Misrounded", "Flushed"]
    return "sweeps", [*header, "Out of range", "Monotonicity violations"], rows


def build_samples_table(functions: Sequence[str], samples: str) -> Table:
    """Sweep `samples` float32 inputs of the reference's `functions` (default: all unary), and return the table."""
    functions = functions or [function.name for function in BUILT_IN.listed_functions if function.arity == 1]
    report = sigref.sweep("reference", functions, "float32", profile="strict", samples=samples)
    if not report.conforms:
        raise SystemExit(terminal.render_report(report))
    rows = [
        [result.function, f"{result.inputs:,}", terminal.format_max_error(result), f"{result.misrounded:,}"]
        for result in report.results
    ]
    return "samples", ["Function", "Inputs", "Maximum error", "Misrounded"], rows


def build_litert_table() -> Table:
    """Sweep LiteRT's two int8 sigmoid kernels, and return the table."""
    from tools import litert

    rows = []
    for name, kernel in (("Built-in", litert.logistic), ("XNNPACK (the default)", litert.xnnpack_logistic)):
        (result,) = sigref.sweep(kernel, "sigmoid", "int8", input_scale=litert.INPUT_SCALE).results
        rows.append(
            [name, result.best_profile or "none", terminal.format_max_error(result), f"{result.mean_error:+.4f} LSB"]
        )
    return "litert", ["Kernel", "Best profile", "Maximum error", "Mean error"], rows


def write_error_plot(sweeps: Sequence[Report]) -> None:
    """Plot the errors of `sweeps` in docs/survey.svg."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    from sigref.report import plots

    with rc_context(plots.STYLE):
        figure = Figure((12.5, 3.4), layout="constrained")
        for axes, report in zip(figure.subplots(1, len(sweeps)), sweeps, strict=True):
            plots.draw_errors(axes, report.results[0])
            axes.set_title(f"{report.target}: float32 sigmoid, all 2³² inputs")
    (machine.ROOT / "docs/survey.svg").write_text(plots.render_svg(figure), "utf-8")


def generate_tables(part: str, functions: Sequence[str], samples: str, dry_run: bool) -> Iterator[Table]:
    """Run one `part` of the survey, and yield its tables. `dry_run` skips the plot."""
    if part in LIBRARIES:
        yield from generate_library_tables(part, functions)
    elif part == "sweeps":
        sweeps = {library: sigref.sweep(library, "sigmoid", "float32") for library in LIBRARIES}
        yield build_sweep_table(list(sweeps.values()))
        if not dry_run:
            write_error_plot([sweeps["torch"], sweeps["onnxruntime"]])
    else:
        yield build_samples_table(functions, samples) if part == "samples" else build_litert_table()


def main() -> None:
    """Run the parts that the command line selects, and print or publish their tables."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument(
        "--function", action="append", default=[], help="Check only this function. It implies --dry-run."
    )
    parser.add_argument(
        "--samples", default=str(1 << 24), help="The input count for each reference function, or `all`."
    )
    parser.add_argument("--dry-run", action="store_true", help="Print the tables, and leave the page as it is.")
    options = parser.parse_args()
    if unknown_parts := set(options.parts) - set(PARTS):
        parser.error(f"unknown part {unknown_parts.pop()}")
    dry_run = bool(options.dry_run or options.function)
    for part in options.parts or PARTS:  # each is written as it finishes, so a later failure loses nothing
        for name, header, rows in generate_tables(part, options.function, options.samples, dry_run):
            if dry_run:
                print(machine.format_table(header, rows), end="\n\n")
            else:
                machine.publish_section(PAGE, name, machine.format_table(header, rows))
                machine.publish_section(PAGE, "machine", machine.describe_machine(PACKAGES))


if __name__ == "__main__":
    main()

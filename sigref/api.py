"""The Python API. `sigref` exports these names."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from sigref.config.options import Command
from sigref.config.settings import TargetSource
from sigref.errors import UsageError
from sigref.results.run_report import CombinedReport, Report
from sigref.results.verdict import ExitStatus

if TYPE_CHECKING:
    from sigref.commands.compare.comparison import Comparison

Targets = TargetSource | Sequence[TargetSource]


def check(target: Targets = "reference", function: Any = None, dtype: Any = None, **options: Any) -> Report:
    """Run the specs against `target`, as `sigref check` does. `options` are its flags, such as `max_ulp=2`.

    With a list of targets, or a target file with named entries, the returned report's `reports` has one for each.
    Raise `UsageError` if part of the request could not be checked and no failure was found.

    A callable runs in this process, without protection from crashes and hangs.
    """
    return _run_command("check", target, options | {"function": function, "dtype": dtype})


def sweep(target: Targets = "reference", function: Any = None, dtype: Any = None, **options: Any) -> Report:
    """Check `target` on every input, as `sigref sweep` does. The options `low` and `high` are its --from and --to."""
    return _run_command("sweep", target, options | {"function": function, "dtype": dtype})


def compare(
    old: TargetSource | Report, new: TargetSource | Report, function: Any = None, dtype: Any = None, **options: Any
) -> "Comparison":
    """Find where `new` is worse than `old`, as `sigref compare` does. Give two targets, or two results of sweeps."""
    from sigref.commands.compare import entry_point

    comparison = entry_point.run_comparison(old, new, options | {"function": function, "dtype": dtype})
    if comparison.exit_status is ExitStatus.NO_VERDICT:
        raise UsageError("\n".join(comparison.gaps))
    return comparison


def assert_conforms(target: Targets, function: Any = None, dtype: Any = None, **options: Any) -> Report:
    """Run `check` and return its report. Raise AssertionError with the report's text unless `target` passes."""
    __tracebackhide__ = True
    from sigref.report import footer, terminal

    report = check(target, function, dtype, **options)
    if failed_reports := [target_report for target_report in report.reports if not target_report.passed]:
        verdicts = map(footer.format_verdict, failed_reports)
        raise AssertionError("\n\n".join([*verdicts, *map(terminal.render_report, failed_reports)]))
    return report


def _run_command(command: Command, target: Targets, options: dict[str, Any]) -> Report:
    from sigref.commands import batch

    targets = list(target) if isinstance(target, list | tuple) else [cast(TargetSource, target)]
    combined = CombinedReport(batch.run_command(command, targets, options))
    if combined.exit_status is ExitStatus.NO_VERDICT and combined.no_verdict:
        raise UsageError("\n".join(combined.no_verdict))
    return combined if len(combined.reports) > 1 else combined.reports[0]

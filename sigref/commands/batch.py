"""Runs `check` or `sweep` on a list of targets, for both the command line and the Python API."""

import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from sigref.config import report_targets
from sigref.config.options import Command
from sigref.config.settings import Settings, TargetSource
from sigref.errors import UsageError
from sigref.isolation.pool import Pool, ProgressCallback
from sigref.report import invalidation, result_files
from sigref.results.run_report import Report, SweepInterruptedError
from sigref.system import fenv
from sigref.system.fenv import FloatEnvironment
from sigref.targets import PRESETS

PROGRESS_STEPS_PER_TARGET = 1000


class RunInterruptedError(KeyboardInterrupt):
    """A run was interrupted. `reports` describes what it covered."""

    def __init__(self, reports: list[Report]) -> None:
        super().__init__()
        self.reports = reports


def run_command(
    command: Command,
    targets: Sequence[TargetSource],
    options: Mapping[str, Any],
    progress: ProgressCallback = lambda done, total: None,
) -> list[Report]:
    """Run `command`, which is "check" or "sweep", on `targets`, write the result files, and return the reports.

    There is a report for each target, and for each entry of a target file that is checked separately.
    An interrupted sweep writes what it has covered, and raises `RunInterruptedError`.
    """
    invalidation.invalidate_results(options, targets)
    with fenv.use_default_fenv() as caller_fenv:
        settings = Settings(command, options)
        runs = report_targets.expand_targets(settings, targets)
        input_paths = [path for run in runs for path in run.input_paths]
        result_files.validate_output_paths(settings, input_paths)
        reports: list[Report] = []
        try:
            for report in _BatchRunner(runs, caller_fenv, progress).iterate_reports():
                reports.append(report)
        except SweepInterruptedError as interruption:
            reports.append(interruption.report)
            for run in runs[len(reports) :]:
                reports.append(run.make_skipped_report("The run was interrupted before this target."))
            result_files.write_result_files(settings, reports, input_paths)
            raise RunInterruptedError(reports) from None
        reports = report_targets.drop_unselected_entries(runs, reports)
        result_files.write_result_files(settings, reports, input_paths)
        return reports


class _BatchRunner:
    """Executes `runs`, which are the settings of one target each, and combines their progress."""

    def __init__(self, runs: list[Settings], caller_fenv: FloatEnvironment, progress: ProgressCallback) -> None:
        self._runs = runs
        self._caller_fenv = caller_fenv
        self._progress = progress
        self._open_pools = ExitStack()
        self._completed_fractions = [0.0] * len(runs)

    def iterate_reports(self) -> Iterator[Report]:
        """Yield the report of each run, in order.

        A sweep keeps every core busy by itself. A check of one kernel does not, so several run concurrently.
        """
        first_run = self._runs[0]
        indices = range(len(self._runs))
        has_callable = any(callable(run.target) for run in self._runs)
        is_sequential = first_run.command == "sweep" or first_run.write_known_failures or has_callable
        concurrency = 1 if is_sequential else min(first_run.jobs, len(self._runs))
        if concurrency == 1:
            yield from map(self._run_or_skip, indices)
            return
        for run in self._runs:
            run.jobs = math.ceil(run.jobs / concurrency)
        with ThreadPoolExecutor(concurrency) as executor, self._open_pools:
            yield from executor.map(self._run_or_skip, indices)

    def _run_or_skip(self, index: int) -> Report:
        """Return the report of run `index`. A `UsageError` for one of several targets does not stop the others."""
        settings = self._runs[index]
        try:
            return self._run_target(settings, lambda done, total: self._update_progress(index, done / total))
        except UsageError as error:
            if len(self._runs) == 1:
                raise
            return settings.make_skipped_report(str(error))

    def _update_progress(self, index: int, fraction: float) -> None:
        self._completed_fractions[index] = fraction
        completed_steps = round(PROGRESS_STEPS_PER_TARGET * sum(self._completed_fractions))
        self._progress(completed_steps, PROGRESS_STEPS_PER_TARGET * len(self._runs))

    def _run_target(self, settings: Settings, progress: ProgressCallback) -> Report:
        """Check or sweep one target. The workers start first, so that their imports overlap this process's."""
        is_sweep = settings.command == "sweep"
        with Pool(settings.request, settings.timeout, self._caller_fenv, allow_threads=not is_sweep) as pool:
            self._open_pools.callback(pool.close)  # runs in the main thread, which is the one that gets an interrupt
            pool.get_runners(min(settings.jobs, 2) if _needs_second_worker(settings) else 1)
            if is_sweep:
                from sigref.commands.sweep.driver import run_sweep

                return run_sweep(settings, pool, progress)
            from sigref.commands.check.runner import run_check

            return run_check(settings, pool, progress)


def _needs_second_worker(settings: Settings) -> bool:
    """Return True if it is known, before the target loads, that two local workers will have work.

    A check gives each worker whole operations, and only a preset is known to have several.
    """
    if settings.command == "sweep":
        return not settings.scheduler
    is_single_operation = len(settings.functions) == len(settings.dtypes) == 1
    return settings.target in PRESETS and not is_single_operation

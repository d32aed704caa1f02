"""`sigref sweep`: plans the work units, dispatches them, and merges their results into a report."""

import time
from collections import Counter
from collections.abc import Container, Iterator, Sequence

from sigref import oracle
from sigref.accuracy.accumulator import precompile_accumulator_loops, precompile_code_range_loop, supports_code_ranges
from sigref.accuracy.region_tolerances import add_region_tolerances
from sigref.commands.sweep import parameters, work_units
from sigref.commands.sweep.cluster import ClusterLostError, run_on_cluster
from sigref.commands.sweep.plan import SweepPlan, WorkUnit, parse_shard
from sigref.commands.sweep.summary import consolidate_failures
from sigref.commands.sweep.work_units import WorkUnitResult
from sigref.config.settings import Settings
from sigref.discovery.call_audit import CallAudit, select_distinct_results
from sigref.discovery.capabilities import discover_capabilities
from sigref.errors import UsageError
from sigref.formats.quantities import format_count
from sigref.functions.operation import Operation
from sigref.isolation.pinned_build import PinnedBuild
from sigref.isolation.pool import Pool, ProgressCallback
from sigref.isolation.runners import Runner
from sigref.isolation.shrinker import WORKER_FATAL_KINDS, Shrinker
from sigref.results.operation_result import make_empty_result
from sigref.results.run_report import Coverage, PartialReport, Report, SweepInterruptedError

# After this many units end in a crash or a hang, an operation's other units are skipped: its verdict cannot change.
MAX_FATAL_UNITS = 8


class Sweep:
    """One target's sweep: a plan for each operation, and the report so far.

    The operations that `sampled_operations` names are sampled even if the sample is as large as their input range.
    """

    def __init__(self, settings: Settings, pool: Pool, sampled_operations: Container[str] = ()) -> None:
        self.settings = settings
        self.pool = pool
        precompile_accumulator_loops()
        capabilities = discover_capabilities(
            pool.get_runners()[0], settings.request, settings.profile_set.profile, settings.quantization
        )
        operations = capabilities.operations
        self.build = PinnedBuild(capabilities.provenance.identity, tuple(operations))
        pool.pin_build(self.build)
        self.plans = [
            SweepPlan.from_options(
                operation, settings.samples, settings.seed, must_sample=str(operation) in sampled_operations
            )
            for operation in operations
        ]
        if settings.scheduler is None:
            for plan in self.plans:  # while the workers fit their tables
                if supports_code_ranges(plan.operation) and not plan.samples:
                    precompile_code_range_loop()
                oracle.precompile_loops(plan.operation)

        self.report = settings.make_report(capabilities.provenance)
        self.report.omissions = capabilities.omissions
        self.report.results = [make_empty_result(operation) for operation in operations]
        for plan, result in zip(self.plans, self.report.results, strict=True):
            result.notes += plan.notes
        stored_plan = parameters.serialize_parameters(self.plans, settings)
        self.coverage = Coverage(stored_plan, shards=[1], shard_count=1, inputs_done=0, inputs_planned=0)
        self.report.coverage = self.coverage
        self._call_audit = CallAudit(operations, settings.profile_set)
        self._shrinker = Shrinker()
        self._fatal_unit_counts = Counter[Operation]()

    def dispatch_units(self, units: Sequence[WorkUnit]) -> Iterator[WorkUnitResult]:
        """Return an iterator over the results of `units`, which run on the cluster or else in the local pool."""
        if self.settings.scheduler is not None:
            return run_on_cluster(self.settings, self.build, units)
        return self.pool.map_items(self.run_unit, units, self.settings.jobs)

    def run_unit(self, runner: Runner, unit: WorkUnit, *, store_outputs: bool = False) -> WorkUnitResult:
        """Check `unit` on `runner`. With `store_outputs`, leave its outputs in the runner's output buffer."""
        operation = unit.plan.operation
        if self._fatal_unit_counts[operation] >= MAX_FATAL_UNITS:
            return WorkUnitResult(make_empty_result(operation), covered_count=0)
        unit_result = work_units.run_unit(
            runner, unit, self.settings.profile_set, self._shrinker, store_outputs=store_outputs
        )
        if any(failure.kind in WORKER_FATAL_KINDS for failure in unit_result.result.failures):
            self._fatal_unit_counts[operation] += 1
        return unit_result

    def add_unit_result(self, unit_result: WorkUnitResult) -> None:
        """Merge `unit_result` into the report and its coverage."""
        self.report.merge_report(PartialReport(results=[unit_result.result]))
        self.coverage.inputs_done += unit_result.covered_count
        self._call_audit.add_records(unit_result.call_records)

    def add_audit_failures(self) -> None:
        """Add the failures of the calls recorded so far to the report."""
        results = self._call_audit.find_failures(self.pool, self.report.results, replay=not self.coverage.interrupted)
        for known_result in (result for result in self.report.results if result.is_all_known):
            # A baseline accepts only the kinds of failure that the sweep's own inputs show.
            kinds = {failure.kind for failure in known_result.failures}
            suppressed = self._call_audit.find_suppressed_failures([known_result])
            results += [result for result in suppressed if result.failures[0].kind not in kinds]
        if self.coverage.is_shard:  # an input that fails reproducibly is left to the shard that it belongs to
            exhaustive = {str(plan.operation) for plan in self.plans if not plan.samples}
            results = [
                result
                for result in results
                if str(result.operation) not in exhaustive
                or any(failure.in_some_batches or not failure.got for failure in result.failures)
            ]
        self.report.merge_report(PartialReport(results=select_distinct_results(results, self.report.results)))

    def assemble_report(self) -> Report:
        """Return the report on the units added so far, with consolidated failures and no verdict."""
        self.add_audit_failures()
        for result in self.report.results:
            consolidate_failures(result)
        add_region_tolerances(self.report, self.settings.profile_set.profile)
        return self.report

    def assemble_interrupted_report(self, *reasons: str) -> Report:
        """Return the final report of a sweep that stopped early for `reasons`. None of its results conforms."""
        self.coverage.interrupted = True
        self.report.gaps += reasons
        for result in self.assemble_report().results:
            result.conforms = False
        return self.report.with_verdict()


def run_sweep(settings: Settings, pool: Pool, progress: ProgressCallback) -> Report:
    """Sweep the target of `pool`, diagnose any failures, apply the baseline, and return the report.

    On Ctrl-C, raise `SweepInterruptedError` with the report so far.
    """
    shard_number, shard_count = parse_shard(settings.shard)
    baseline = None
    if settings.baseline:
        from sigref.commands.sweep.baseline import Baseline  # slow to import

        baseline = Baseline(settings.baseline, str(settings.request.target))
    sweep = Sweep(settings, pool, baseline.sampled_operations if baseline else ())
    units = [unit for plan in sweep.plans for unit in plan.split_into_units()]
    if shard_count > len(units):
        max_shards = format_count(len(units), "shard")
        raise UsageError(f"this sweep has work for {max_shards} at most, not {shard_count}. Use fewer.")
    units = units[shard_number - 1 :: shard_count]
    coverage = sweep.coverage
    coverage.shards = [shard_number]
    coverage.shard_count = shard_count
    coverage.inputs_planned = sum(unit.size for unit in units)
    if baseline:
        baseline.require_comparable(sweep.report)

    start_time = time.perf_counter()
    try:
        for unit_result in sweep.dispatch_units(units):
            sweep.add_unit_result(unit_result)
            end_time = time.perf_counter()
            result = unit_result.result
            sweep.report.add_duration(f"sweep_{result.function}", result.dtype, end_time - start_time)
            start_time = end_time
            progress(coverage.inputs_done, coverage.inputs_planned)
    except KeyboardInterrupt:
        raise SweepInterruptedError(sweep.assemble_interrupted_report()) from None
    except ClusterLostError as error:
        return sweep.assemble_interrupted_report(str(error))

    report = sweep.assemble_report()
    if any(result.failures for result in report.results):
        from sigref import diagnosis  # slow to import

        diagnosis.diagnose_report(pool, report, settings)
    if baseline:
        baseline.mark_known(report)
    sweep.add_audit_failures()
    return report.with_verdict()

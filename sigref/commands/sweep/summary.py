"""Consolidates the failures of a result that was merged from work units or from shards."""

from sigref.results import regions
from sigref.results.operation_result import OperationResult

SWEEP_SCENARIO = "sweep"  # the `Failure.scenario` of a failure on a sweep's own inputs


def consolidate_failures(result: OperationResult) -> None:
    """Reduce `result.failures` to one for each kind and side of zero, and one for each kind of failed recorded call."""
    recorded_call_failures = {
        (failure.scenario, failure.kind, failure.in_some_batches): failure
        for failure in result.failures
        if failure.scenario != SWEEP_SCENARIO
    }
    result.failures = [failure for failure in result.failures if failure.scenario == SWEEP_SCENARIO]
    regions.rebuild_failures(result, SWEEP_SCENARIO)
    # One shard's recorded call may have hit a reproducible failure that another shard's inputs show too.
    result.add_failures(
        [failure for failure in recorded_call_failures.values() if failure.in_some_batches or not result.failures]
    )

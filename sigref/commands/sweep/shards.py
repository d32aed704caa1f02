"""Merges the reports of a sweep's shards."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sigref.commands.sweep.parameters import describe_difference
from sigref.commands.sweep.summary import consolidate_failures
from sigref.errors import UsageError
from sigref.results.provenance import list_fingerprint_differences
from sigref.results.run_report import Coverage, Report

MAX_LISTED_MISSING_SHARDS = 10


class _Shard(NamedTuple):
    path: Path
    report: Report
    coverage: Coverage


def merge_shards(files: Sequence[tuple[Path, Report]]) -> list[Report]:
    """Return the reports in `files`, in order, with each target's shards merged into one report."""
    shards_by_target: dict[str | int, list[_Shard]] = {}
    reports: dict[str | int, Report] = {}  # by target for shards, and by index for other reports
    for index, (path, report) in enumerate(files):
        if report.coverage and report.coverage.is_shard:
            shards_by_target.setdefault(report.target, []).append(_Shard(path, report, report.coverage))
            reports.setdefault(report.target, report)
        else:
            reports[index] = report
    return [
        _merge_target_shards(shards_by_target[key]) if key in shards_by_target else report
        for key, report in reports.items()
    ]


def _merge_target_shards(shards: list[_Shard]) -> Report:
    _require_complete_sweep(shards)
    shards = sorted(shards, key=lambda shard: shard.coverage.shards)
    first = shards[0]
    coverage = replace(
        first.coverage,
        shards=[number for shard in shards for number in shard.coverage.shards],
        inputs_done=sum(shard.coverage.inputs_done for shard in shards),
        inputs_planned=sum(shard.coverage.inputs_planned for shard in shards),
        interrupted=any(shard.coverage.interrupted for shard in shards),
    )
    cpu_names = ", ".join(dict.fromkeys(shard.report.provenance.cpu for shard in shards))
    provenance = replace(first.report.provenance, cpu=cpu_names)
    merged = replace(first.report, results=[], problems=[], gaps=[], coverage=coverage, provenance=provenance)
    for shard in shards:
        merged.merge_report(shard.report)
    for result in merged.results:
        known_reasons = {failure.known for failure in result.failures}
        consolidate_failures(result)
        if None not in known_reasons:  # each shard's baseline accepted its failures
            for failure in result.failures:
                failure.known = min(map(str, known_reasons))
    return merged.with_verdict()


def _require_complete_sweep(shards: list[_Shard]) -> None:
    """Raise `UsageError` unless `shards` holds each shard of one sweep of one build exactly once."""
    first = shards[0]
    target = first.report.target
    shard_count = first.coverage.shard_count
    for shard in shards:
        if names := list_fingerprint_differences(first.report.provenance.identity, shard.report.provenance.identity):
            raise UsageError(
                f"{first.path} and {shard.path} are from different builds of {target}: they differ in "
                f"{', '.join(names)}. Sweep every shard on one build."
            )
        if difference := describe_difference(_get_parameters(first), _get_parameters(shard)):
            raise UsageError(f"{first.path} and {shard.path} are not shards of one sweep: they differ in {difference}.")
    occurrences = Counter(number for shard in shards for number in shard.coverage.shards)
    if repeated := [number for number, count in occurrences.items() if count > 1]:
        raise UsageError(f"shard {repeated[0]}/{shard_count} of {target} is repeated. Give each once.")
    if len(occurrences) < shard_count:
        max_number = min(shard_count, len(occurrences) + MAX_LISTED_MISSING_SHARDS)
        missing = [str(number) for number in range(1, max_number + 1) if number not in occurrences]
        raise UsageError(f"shards of {target} are missing: {', '.join(missing)} of {shard_count}. Give them all.")


def _get_parameters(shard: _Shard) -> dict[str, object]:
    """Return the values that all shards of one sweep share. The keys appear in error messages."""
    return {
        "shard count": shard.coverage.shard_count,
        "profile": shard.report.profile,
        "the version of sigref": shard.report.provenance.versions.get("sigref"),
        **shard.coverage.plan,
    }

"""A sweep's parameters: everything but the target that determines its figures.

They are stored as `Coverage.plan`. Results can be merged or compared only if their parameters are equal.
"""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import numpy as np

from sigref.commands.sweep.plan import SweepPlan
from sigref.config.settings import Settings
from sigref.errors import UsageError
from sigref.profiles.loader import list_builtin_profiles
from sigref.results.operation_result import OperationResult
from sigref.results.run_report import Coverage, Report

ATOMIC_KEYS = ("tolerance", "definition")  # a difference in one of these is reported without its details
# A user's profile inherits these from a built-in one. Version 0.2.0 stored none of them.
ADDED_PROFILE_KEYS = {
    "exponential_cap",
    "rounded_reference",
    "float64_reference",
    "finite_inputs_to",
    "limit_keeps_sign",
}


def serialize_parameters(plans: Iterable[SweepPlan], settings: Settings) -> dict[str, Any]:
    """Return the parameters of the sweep of `plans` as JSON data. The keys are part of the result file format."""
    operations: dict[str, dict[str, Any]] = {}
    profile = settings.profile_set.profile
    for plan in plans:
        operation = plan.operation
        input_format = operation.input_format
        tolerance = profile.resolve_parameters(operation)
        stored: dict[str, Any] = {
            "range": [input_format.format_hex(code) for code in operation.bounds.get_endpoint_codes(input_format)],
            "samples": plan.samples,
            "seed": plan.seed if plan.samples else None,
            "quantization": operation.quantization and asdict(operation.quantization),
            "definition": {"of": operation.function.definitions} if operation.function.definitions else None,
            "tolerance": {name: repr(float(value)) for name, value in tolerance.items()},
        }
        if plan.untabulated_ranges:
            endpoints = input_format.from_order_indices(np.array(plan.untabulated_ranges, np.uint64)).tolist()
            stored["untabulated"] = [list(map(input_format.format_hex, pair)) for pair in endpoints]
        operations[str(operation)] = stored
    device = settings.device and settings.device.partition(":")[0]  # each shard may use another device index
    return {"--calls": settings.calls, "--signature": settings.signature, "--device": device, "operations": operations}


def describe_difference(a: Any, b: Any, key_path: str = "", *, is_atomic: bool = False) -> str | None:
    """Describe the first difference between the parameters `a` and `b` at `key_path`. Return None if they are equal."""
    if isinstance(a, dict) and isinstance(b, dict) and not is_atomic:
        for key in a | b:
            child_path = f"{key_path} {key}".removeprefix(" operations")
            if difference := describe_difference(a.get(key), b.get(key), child_path, is_atomic=key in ATOMIC_KEYS):
                return difference
        return None
    if a == b:
        return None
    if isinstance(a, dict) or isinstance(b, dict):
        return key_path.strip()
    return f"{key_path.strip()} ({a} and {b})"


def require_finished_sweep(report: Report, name: str) -> Coverage:
    """Return the coverage of `report`. Raise `UsageError`, which mentions `name`, unless it is of a finished sweep."""
    coverage = report.coverage
    if not coverage or coverage.interrupted or not isinstance(coverage.plan.get("operations"), dict):
        raise UsageError(f"{name} is not the result of a finished sweep. Write one with `sigref sweep --json`.")
    return coverage


def pair_results(old: Report, new: Report) -> list[tuple[OperationResult, OperationResult]]:
    """Return the results of `old` and `new` for each function and type that both have, in the order of `new`."""
    old_results = {(result.function, result.dtype): result for result in old.results}
    return [
        (old_results[key], result) for result in new.results if (key := (result.function, result.dtype)) in old_results
    ]


def describe_mismatch(old: Report, new: Report) -> str | None:
    """Describe the first parameter that prevents comparing the operations which both sweeps have, or return None."""
    assert old.coverage and new.coverage
    old_shard = old.coverage.shard if old.coverage.is_shard else "none"
    new_shard = new.coverage.shard if new.coverage.is_shard else "none"
    differences = [describe_difference(old_shard, new_shard, "shard")]
    for _, result in pair_results(old, new):
        name = f"{result.function} {result.dtype}"
        old_parameters = dict(old.coverage.plan["operations"].get(name, {}))
        new_parameters = dict(new.coverage.plan["operations"].get(name, {}))
        if old.coverage.has_comparable_terms != new.coverage.has_comparable_terms:
            # One file stores tolerances and ranges in an earlier form.
            old_parameters["tolerance"] = _format_profile(old)
            new_parameters["tolerance"] = _format_profile(new)
            if _is_within_one_code(old_parameters["range"], new_parameters["range"]):
                old_parameters["range"] = new_parameters["range"]
        elif _format_profile(old) == _format_profile(new) and old.profile in list_builtin_profiles():
            old_parameters["tolerance"] = new_parameters.get("tolerance")  # a release may correct a built-in profile
        elif ADDED_PROFILE_KEYS.isdisjoint(old_parameters.get("tolerance", {})):
            new_parameters["tolerance"] = _drop_added_keys(new_parameters.get("tolerance", {}))
        differences.append(describe_difference(old_parameters, new_parameters, name))
    return next(filter(None, differences), None)


def has_same_inputs(old: Report, new: Report, old_result: OperationResult, new_result: OperationResult) -> bool:
    """Return True if `old_result` of `old` and `new_result` of `new`, with equal parameters, cover the same inputs.

    Two samples with equal parameters can differ if different versions of sigref drew them.
    """
    assert old.coverage and new.coverage
    if not new.coverage.plan["operations"][f"{new_result.function} {new_result.dtype}"]["samples"]:
        return True
    if old.provenance.versions.get("sigref") == new.provenance.versions.get("sigref"):
        return True
    old_counts = [(region.index, region.inputs) for region in old_result.regions]
    new_counts = [(region.index, region.inputs) for region in new_result.regions]
    return new_result.operation.function.arity == 1 and old_counts == new_counts


def _drop_added_keys(tolerance: dict[str, str]) -> dict[str, str]:
    """Return `tolerance` without the keys in `ADDED_PROFILE_KEYS`."""
    return {key: value for key, value in tolerance.items() if key not in ADDED_PROFILE_KEYS}


def _format_profile(report: Report) -> str:
    """Return the profile's name for comparison: unlike `format_profile_title`, with every digit of --max-ulp."""
    return report.profile if report.max_ulp is None else f"{report.profile} with --max-ulp {report.max_ulp}"


def _is_within_one_code(old_range: list[str], new_range: list[str]) -> bool:
    """Return True if the hexadecimal endpoints of the two ranges differ by at most one code."""
    return all(abs(int(a, 16) - int(b, 16)) <= 1 for a, b in zip(old_range, new_range, strict=True))

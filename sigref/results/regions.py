"""Divides the x axis into regions and bands, and builds failures from the violations in each region."""

import math
from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np

from sigref import oracle
from sigref.errors import FailureKind
from sigref.formats.registry import Floats, Integers
from sigref.functions.operation import Operation
from sigref.loops.records import KIND_NAMES, REGION_COUNT, REGION_FLOOR, REGION_SHIFT, REGIONS_PER_SIDE
from sigref.results.failure_groups import Symptom, classify_symptom
from sigref.results.messages import describe_failure
from sigref.results.operation_result import Failure, OperationResult, Region, Violations

NAN_REGION = REGION_COUNT - 1
BAND_EDGES = (-math.inf, -128, -32, -8, -1, -0.125, 0, 0.125, 1, 8, 32, 128, math.inf)
BAND_NAMES = (*(f"{low:g} to {high:g}" for low, high in pairwise(BAND_EDGES)), "NaN")


def get_region_bounds(index: int) -> tuple[float, float]:
    """Return the endpoints of region `index`, ascending. It includes the one nearer to zero, and an infinite one."""
    if index == NAN_REGION:
        return math.nan, math.nan
    if index < REGIONS_PER_SIDE:
        low, high = get_region_bounds(2 * REGIONS_PER_SIDE - 1 - index)
        return -high, -low
    offset = index - REGIONS_PER_SIDE
    bits = np.float64(REGION_FLOOR).view(np.int64) + (np.array([offset - 1, offset]) << REGION_SHIFT)
    low, high = bits.view(np.float64).tolist()
    return low if offset else 0.0, high if offset < REGIONS_PER_SIDE - 1 else math.inf


def find_region_indices(x: Floats) -> Integers:
    """Return the index of the region that contains each `x`. NaN has a region of its own, and -0 is negative."""
    offsets = ((abs(x).view(np.int64) - np.float64(REGION_FLOOR).view(np.int64)) >> REGION_SHIFT) + 1
    offsets = np.clip(offsets, 0, REGIONS_PER_SIDE - 1)
    indices = np.where(np.signbit(x), REGIONS_PER_SIDE - 1 - offsets, REGIONS_PER_SIDE + offsets)
    return np.where(np.isnan(x), NAN_REGION, indices)


def find_band_indices(x: Floats) -> Integers:
    """Return the index in `BAND_NAMES` of each `x`. Like a region, a band includes its endpoint nearer to zero."""
    zero_index = len(BAND_EDGES) // 2
    offsets = np.searchsorted(BAND_EDGES[zero_index:-1], abs(x), "right")
    return np.where(np.isnan(x), len(BAND_NAMES) - 1, zero_index + np.where(np.signbit(x), -offsets, offsets - 1))


def get_region_side(region: Region) -> int:
    """Return which of `failure_groups.SIDES` `region` lies on: 0 for negative x, 1 for positive x, 2 for NaN."""
    return region.index // REGIONS_PER_SIDE


def group_into_bands(result: OperationResult) -> Iterator[tuple[str, list[Region]]]:
    """Yield the name and the regions of each band in which `result` has inputs. Tables have a row for each."""
    inner_endpoints = np.array([min(get_region_bounds(region.index), key=abs) for region in result.regions])
    pairs = zip(find_band_indices(inner_endpoints).tolist(), result.regions, strict=True)
    for band_index, band in groupby(pairs, key=lambda pair: pair[0]):
        yield BAND_NAMES[band_index], [region for _, region in band]


def _group_violations(result: OperationResult) -> Iterator[tuple[str, list[Violations]]]:
    """Yield the violations of each kind on each side of zero. Infinite outputs are kept apart from finite ones."""
    groups: dict[tuple[str, int, Symptom], list[Violations]] = {}
    operation = result.operation
    for kind in reversed(KIND_NAMES[1:]):
        for region in result.regions:
            if violations := region.violations.get(kind):
                symptom = classify_symptom(kind, violations.worst.got, operation)
                groups.setdefault((kind, get_region_side(region), symptom), []).append(violations)
    return ((kind, chunks) for (kind, *_), chunks in groups.items())


def get_expected_output(operation: Operation, inputs: list[str]) -> str:
    """Return the bit pattern of the correctly rounded output for the arguments with the bit patterns `inputs`."""
    return operation.output_format.format_hex(oracle.round_correctly(operation, operation.parse_inputs(inputs))[0])


def build_failures(result: OperationResult, scenario: str) -> list[Failure]:
    """Return a failure of `scenario` for each kind, side and symptom of the violations in `result`.

    Its example is the output with the maximum error ratio or, where that has no meaning, the input nearest to zero.
    """
    failures = []
    operation = result.operation
    for kind, chunks in _group_violations(result):
        total = result.merge_violations(chunks)
        symptom = classify_symptom(kind, total.worst.got, operation)
        samples = sorted(sample for part in chunks for sample in (part.lowest, part.highest, part.worst))
        samples = [sample for sample in samples if classify_symptom(kind, sample.got, operation) is symptom]
        if kind == FailureKind.VALUE and symptom is Symptom.INEXACT:
            example = max(samples, key=lambda sample: (sample.excess, abs(sample.ulp)))
        else:
            example = min(samples, key=lambda sample: abs(result.get_axis_position(sample)))
        failure = Failure(
            scenario=scenario,
            kind=kind,
            message="",
            input=example.input,
            got=example.got,
            expected=get_expected_output(operation, example.input),
            count=total.count,
            span=[total.lowest.input[0], total.highest.input[0]],
            error=abs(example.ulp) or None,
            excess=example.excess,
        )
        failure.message = describe_failure(failure, operation)
        failures.append(failure)
    return failures


def rebuild_failures(result: OperationResult, scenario: str) -> None:
    """Replace the failures of `result`, which was merged from parts, with those of `build_failures`.

    A rebuilt failure keeps the details of an earlier one with the same example. Of each other kind, one is kept.
    """
    previous_failures = {(*failure.input, failure.got, failure.kind): failure for failure in result.failures}
    rebuilt_failures = build_failures(result, scenario)
    for failure in rebuilt_failures:
        if previous := previous_failures.get((*failure.input, failure.got, failure.kind)):
            for name in ("message", "rule", "error", "tolerance", "excess", "in_some_batches", "cause"):
                setattr(failure, name, getattr(previous, name))
    other_failures: dict[str, Failure] = {}
    for failure in sorted(result.failures, key=lambda failure: (not failure.input, failure.input)):
        if failure.kind not in KIND_NAMES:
            retained = other_failures.setdefault(failure.kind, failure)
            if retained is not failure and failure.kind == FailureKind.ORDER:
                retained.count += failure.count
    result.failures = []
    result.add_failures([*rebuilt_failures, *other_failures.values()])

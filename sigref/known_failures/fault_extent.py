"""Calls the target around the failures of a run, so that an entry's bounds hold under any seed or effort.

A run only samples a fault. These experiments sample it densely, in the same batches or around the same inputs.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from sigref import oracle
from sigref.accuracy.monotonicity import find_monotonicity_violations
from sigref.diagnosis.detectors.batches import UNREPEATABLE_LAYOUTS
from sigref.diagnosis.probe import Probe, ProbeRunner
from sigref.errors import FailureKind, UnsupportedError
from sigref.formats.registry import Codes, Floats
from sigref.functions.operation import Inputs, Operation
from sigref.inputs import edge_cases, sampling
from sigref.isolation.call_state import CallFailedError
from sigref.known_failures.failing_rows import FailingRows, find_wrong_rows, merge_rows
from sigref.known_failures.margins import SHARP_MARGIN, WIDE_MARGIN, join_sides, round_decimal, split_by_sign
from sigref.loops.records import KIND_NAMES, PASS, REGION_FLOOR, Array
from sigref.results.acceptance import INFINITE, Interval

SAMPLE_COUNT = 1 << 13  # in each of four intervals
SEARCH_FACTOR = 4  # the sample extends by this factor beyond the minimum and the maximum failing magnitude
NEAR_MISS_RATIO = 0.6  # of error to tolerance: near such an output, a denser sample may find one that fails
SHARP_EDGE_SAMPLE_COUNT = 16  # consecutive samples that all fail just inside a sharp endpoint
MAX_SECOND_ARGUMENT_COUNT = 128  # for one x
MAX_CALL_SHAPE_COUNT = 12  # pairs of a layout and a length
MAX_CALL_COUNT = 48  # with random inputs, for each pair
MAX_FILLED_LENGTH = 1 << 17
TIMEOUT_KINDS = (FailureKind.HANG, FailureKind.FLOOD)  # each such call costs a timeout, so their extent is not measured
OUTWARD_FACTORS = (256, 16, 4, WIDE_MARGIN, SHARP_MARGIN)  # by which a failing call may extend beyond its input


def measure_call_failure(probe_runner: ProbeRunner, operation: Operation, kind: str, x: Floats) -> list[Interval]:
    """Return the intervals around `x` in which calls may fail with `kind`. Outside them, a sample was called."""
    sides = []
    for sign, magnitudes in split_by_sign(x):
        nearest, farthest = magnitudes[[0, -1]].tolist()
        near = nearest / WIDE_MARGIN
        far = math.inf if farthest else 0.0
        if kind not in TIMEOUT_KINDS and 0 < farthest < math.inf:
            if _can_call_interval(probe_runner, operation, sign * near, sign * nearest / SHARP_MARGIN):
                near = nearest / SHARP_MARGIN
            for factor in OUTWARD_FACTORS:
                if not _can_call_interval(probe_runner, operation, sign * farthest * factor, sign * far):
                    break
                far = farthest * factor
        sides.append((sign, round_decimal(near, up=False), round_decimal(far, up=True)))
    return join_sides(sides, x)


def _can_call_interval(probe_runner: ProbeRunner, operation: Operation, first: float, last: float) -> bool:
    """Return True if a sample of x from `first` to `last` can be called without a failure."""
    input_format = operation.input_format
    low, high = sorted((first, last))
    first_index, last_index = input_format.to_order_indices(input_format.encode([low, high])).tolist()
    if first_index > last_index:  # an endpoint was encoded as NaN
        return False
    with suppress(CallFailedError, UnsupportedError):
        chunks = [
            sampling.sample_stratified(input_format, SAMPLE_COUNT, np.random.default_rng(0), first_index, last_index),
            edge_cases.get_special_values(input_format),
            edge_cases.get_threshold_inputs(operation, False),
        ]
        codes = np.concatenate(chunks)
        x = input_format.decode(codes)
        return probe_runner.run_experiment(operation, partial(_call_inputs, codes[(x >= low) & (x <= high)]))
    return False


def _call_inputs(x: Codes, probe: Probe) -> bool:
    probe.call_in_full_vectors(probe.filter_inputs(sampling.complete_arguments(probe.operation, x, 0)))
    return True


def sample_input_fault(kinds: list[str], x: Floats, probe: Probe) -> tuple[list[Interval], Inputs, Codes]:
    """Sample around the failing `x`. Return the intervals of the fault, and the outputs that fail or nearly fail."""
    operation = probe.operation
    sides = []
    empty_inputs = [operation.input_format.make_codes([]) for _ in operation.function.arguments]
    columns = [[*empty_inputs, operation.output_format.make_codes([])]]
    for sign, magnitudes in split_by_sign(x):
        near, far, suspects = _measure_side(probe, kinds, sign, near=float(magnitudes[0]), far=float(magnitudes[-1]))
        sides.append((sign, near, far))
        columns.append(suspects)
    intervals = join_sides(sides, x)
    if operation.function.arity > 1:  # a run pairs each x with one second argument, which the seed selects
        special_x = np.append(
            edge_cases.get_special_values(operation.input_format), edge_cases.get_extreme_inputs(operation)
        )
        failing_x = np.unique(operation.input_format.encode(x))
        batches = [
            sampling.complete_arguments(operation, codes, seed)
            for codes in (special_x, failing_x, edge_cases.get_threshold_inputs(operation, False))
            for seed in range(1, 2 + min(2 * SAMPLE_COUNT // len(codes), MAX_SECOND_ARGUMENT_COUNT))
        ]
        inputs = probe.filter_inputs(tuple(map(np.concatenate, zip(*batches, strict=True))))
        outputs = probe.call_in_full_vectors(inputs)
        is_suspect = _find_suspect_outputs(probe, kinds, inputs, outputs)[1]
        columns.append([codes[is_suspect] for codes in (*inputs, outputs)])
    *arguments, outputs = map(np.concatenate, zip(*columns, strict=True))
    return intervals, tuple(arguments), outputs


def _measure_side(
    probe: Probe, kinds: list[str], sign: int, near: float, far: float
) -> tuple[float, float, list[Codes]]:
    """Widen the range of failing magnitudes, `near` to `far`, of the x with `sign`.

    Return the new range, and the arguments and outputs of the samples that fail with one of `kinds` or nearly do.
    """
    operation = probe.operation
    input_format = operation.input_format
    if input_format.as_float:
        max_magnitude = input_format.as_float.max_finite
    else:
        max_magnitude = float(abs(input_format.decode(input_format.encode([sign * math.inf])))[0])
    codes = _sample_around_range(operation, sign, min(near, max_magnitude), min(far, max_magnitude), max_magnitude)
    inputs = probe.filter_inputs(sampling.complete_arguments(operation, codes, 0))
    outputs = probe.call_in_full_vectors(inputs)
    magnitudes = abs(input_format.decode(inputs[0]))
    is_failing, is_suspect = _find_suspect_outputs(probe, kinds, inputs, outputs)

    def select_margin(endpoint: float, is_edge_failing: Array) -> float:
        """Return `SHARP_MARGIN` if all samples just inside `endpoint` fail, and none near it nearly fails."""
        is_sharp = (
            is_edge_failing.all()
            and len(is_edge_failing)
            and (is_failing == is_suspect)[abs(magnitudes - endpoint) <= endpoint / 2].all()
        )
        return SHARP_MARGIN if is_sharp else WIDE_MARGIN

    near_margin = select_margin(near, is_failing[magnitudes >= near][:SHARP_EDGE_SAMPLE_COUNT])
    far_margin = select_margin(far, is_failing[magnitudes <= far][-SHARP_EDGE_SAMPLE_COUNT:])
    near = float(magnitudes[is_suspect].min(initial=near)) / near_margin
    far = float(magnitudes[is_suspect].max(initial=far)) * far_margin
    if operation.function.arity > 1:  # a rare second argument may fail beyond an endpoint that is not sharp
        if far_margin == WIDE_MARGIN:
            far = math.inf
        if near_margin == WIDE_MARGIN:
            near = 0.0
    near = 0.0 if near < REGION_FLOOR and far > 2 * near else round_decimal(near, up=False)
    far = math.inf if far > max_magnitude else round_decimal(far, up=True)
    return near, far, [column[is_suspect] for column in (*inputs, outputs)]


def _sample_around_range(operation: Operation, sign: int, low: float, high: float, max_magnitude: float) -> Codes:
    """Return distinct x with `sign`, by ascending magnitude, from `low` to `high` and `SEARCH_FACTOR` beyond each."""
    input_format = operation.input_format
    random = np.random.default_rng(0)
    search_low = low / SEARCH_FACTOR
    search_high = high * SEARCH_FACTOR
    endpoints = input_format.encode([sign * search_low, sign * min(search_high, max_magnitude)])
    index_range = sorted(input_format.to_order_indices(endpoints).tolist())
    chunks = [sampling.sample_stratified(input_format, SAMPLE_COUNT, random, *index_range)]
    for first, last in ((search_low, low), (low, min(high, 128 * operation.function.x_scale)), (high, search_high)):
        chunks.append(
            input_format.encode(sign * np.linspace(first, min(max(first, last), max_magnitude), SAMPLE_COUNT))
        )
    # The distribution of a run, so that every binade in which the function changes gets enough samples.
    run_sample = sampling.sample_binades(operation, 4 * SAMPLE_COUNT, random)
    signed_x = sign * input_format.decode(run_sample)
    chunks.append(run_sample[(signed_x >= search_low) & (signed_x <= search_high) & (signed_x > 0)])
    codes = np.unique(np.concatenate(chunks))
    return codes[np.argsort(abs(input_format.decode(codes)))]


def _find_suspect_outputs(probe: Probe, kinds: list[str], inputs: Inputs, outputs: Codes) -> tuple[Array, Array]:
    """Return a mask of the `outputs` that fail with one of `kinds`, and a mask of those that do or nearly do."""
    oracle_values = oracle.evaluate_values(probe.operation, inputs)
    kind_indices, errors = probe.checker.classify_outputs(inputs, outputs, oracle_values)
    output_kinds = np.array(KIND_NAMES, object)[kind_indices]
    is_infinite = np.isinf(probe.operation.output_format.to_stored_values(outputs))
    output_kinds[(output_kinds == FailureKind.VALUE) & is_infinite] = INFINITE
    is_failing = np.isin(output_kinds, kinds)
    if FailureKind.VALUE not in kinds:
        return is_failing, is_failing
    is_failing |= output_kinds == FailureKind.ZERO
    thresholds = np.maximum(NEAR_MISS_RATIO * probe.checker.compute_tolerances(inputs, oracle_values), 0.5)
    is_near_miss = (kind_indices == PASS) & (abs(errors) > thresholds)
    return is_failing, is_failing | is_near_miss


def sample_batch_fault(failing_rows: Sequence[FailingRows], probe: Probe) -> list[FailingRows]:
    """Call other inputs in the layouts and lengths of `failing_rows`, and return the wrong outputs."""
    operation = probe.operation
    shapes = {(length, rows.layout) for rows in failing_rows for length in np.unique(rows.lengths).tolist()}
    ordered = sorted((length, layout) for length, layout in shapes if length > 0 and layout not in UNREPEATABLE_LAYOUTS)
    # Evenly spaced by length, but at least one in each layout.
    selected = {*ordered[:: 1 + len(ordered) // MAX_CALL_SHAPE_COUNT], *{shape[1]: shape for shape in ordered}.values()}
    failing_x = np.unique(np.concatenate([rows.inputs[0] for rows in failing_rows]))
    pool = sampling.sample_binades(operation, SAMPLE_COUNT, np.random.default_rng(0))
    calls = []
    for shape_index, (length, layout) in enumerate(sorted(selected)):
        for seed, x in enumerate(_generate_batches(operation, length, pool, failing_x, has_filled=shape_index < 3)):
            inputs = operation.confine_inputs(sampling.complete_arguments(operation, x, seed))
            outputs = probe.call_kernel(inputs, layout).copy()
            call = FailingRows(
                kind=KIND_NAMES[PASS],
                layout=layout,
                inputs=inputs,
                outputs=outputs,
                lengths=np.full(length, length),
                indices=np.arange(length),
            )
            calls.append(call)
    wrong_rows = (rows for batch in merge_rows(calls, operation) for rows in find_wrong_rows(probe, batch))
    return merge_rows(wrong_rows, operation)


def _generate_batches(
    operation: Operation, length: int, pool: Codes, failing_x: Codes, *, has_filled: bool
) -> Iterator[Codes]:
    """Yield first arguments of `length`: random ones, those of the scenarios and, if `has_filled`, constant ones."""
    random = np.random.default_rng(length)
    call_count = min(max(SAMPLE_COUNT // length, 1), MAX_CALL_COUNT)
    for _ in range(call_count):
        yield random.choice(pool, length)
    yield np.sort(random.choice(pool, length))
    for seed in range(1, 2 + call_count // 8):
        yield random.choice(failing_x, length)
        yield sampling.sample_mixed_inputs(operation, length, seed)
    if has_filled and length <= MAX_FILLED_LENGTH:
        special_codes = edge_cases.get_special_values(operation.input_format)
        for code in np.union1d(special_codes, edge_cases.get_extreme_inputs(operation)):
            yield np.full(length, code)


def sample_monotonicity_violations(probe: Probe) -> Floats:
    """Call pairs of adjacent inputs in every binade, and return each x whose output breaks monotonicity."""
    operation = probe.operation
    sample = sampling.sample_binades(operation, 4 * SAMPLE_COUNT, np.random.default_rng(0))
    adjacent_codes = edge_cases.add_neighbours(operation.input_format, sample, 1)
    inputs = probe.filter_inputs((edge_cases.sort_unique_codes(operation.input_format, adjacent_codes),))
    violations = find_monotonicity_violations(probe.checker, inputs[0], probe.call_in_full_vectors(inputs))
    return operation.input_format.decode(inputs[0][violations.indices])

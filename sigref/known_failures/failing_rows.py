"""Failing outputs as arrays, and the experiment that tells whether they depend on their batch."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sigref import oracle
from sigref.diagnosis.probe import MAX_LANE_COUNT, Probe
from sigref.errors import FailureKind
from sigref.formats.registry import Codes, Format, Integers, Mask
from sigref.functions.operation import Inputs, Operation
from sigref.loops.records import KIND_NAMES, Array
from sigref.results import regions
from sigref.results.acceptance import INFINITE, ObservedFailures
from sigref.results.failure_groups import get_failure_side
from sigref.results.layout_names import Layout
from sigref.results.observations import observe_outputs
from sigref.results.operation_result import Failure, OperationResult

MAX_CONFIRMATION_COUNT = 24  # inputs that are called again with no other input in the batch
LANE_OFFSETS = (0, 3)


@dataclass(frozen=True)
class FailingRows:
    """Failing outputs of one kind in one layout. A length or an index of -1 is not known."""

    kind: str  # a FailureKind, or INFINITE
    layout: Layout
    inputs: Inputs
    outputs: Codes
    lengths: Integers
    indices: Integers

    def __len__(self) -> int:
        return len(self.outputs)

    def select_rows(self, selection: Array) -> "FailingRows":
        """Return the rows that `selection`, a mask or an index array, selects."""
        inputs = tuple(codes[selection] for codes in self.inputs)
        arrays = (self.outputs, self.lengths, self.indices)
        return FailingRows(self.kind, self.layout, inputs, *(array[selection] for array in arrays))

    def observe_rows(self, operation: Operation) -> ObservedFailures:
        """Return the rows with their errors in `operation`, for comparison with `FailureBounds`."""
        observed = replace(observe_outputs(operation, self.kind, self.inputs, self.outputs), layout=self.layout)
        if (self.lengths < 0).any():
            return observed
        return replace(observed, lengths=self.lengths, indices=self.indices)


def collect_failing_rows(result: OperationResult, failures: Iterable[Failure]) -> list[FailingRows]:
    """Return the outputs of `failures`. One whose call returned nothing has none."""
    operation = result.operation
    chunks = []
    for failure in failures:
        for call in failure.failing_outputs:
            inputs = tuple(map(operation.input_format.make_codes, call.inputs))
            outputs = operation.output_format.make_codes(call.outputs)
            lengths = np.full(len(outputs), call.length)
            chunks.append(FailingRows(call.kind, call.layout, inputs, outputs, lengths, np.array(call.indices)))
        if failure.got and not failure.failing_outputs:
            chunks.append(_collect_stored_samples(result, failure))
    return merge_rows(chunks, operation)


def merge_rows(chunks: Iterable[FailingRows], operation: Operation) -> list[FailingRows]:
    """Concatenate `chunks` by kind and layout. A wrong value that is infinite gets the kind `INFINITE`."""
    groups: dict[tuple[str, Layout], list[FailingRows]] = {}
    for part in chunks:
        groups.setdefault((part.kind, part.layout), []).append(part)
    merged = []
    for (kind, layout), group in groups.items():
        inputs = tuple(map(np.concatenate, zip(*(part.inputs for part in group), strict=True)))
        columns = zip(*((part.outputs, part.lengths, part.indices) for part in group), strict=True)
        rows = FailingRows(str(kind), layout, inputs, *map(np.concatenate, columns))
        if layout == "rank_0":  # each element was a call of its own
            rows = replace(rows, lengths=np.ones_like(rows.lengths), indices=np.zeros_like(rows.indices))
        is_infinite = np.isinf(operation.output_format.to_stored_values(rows.outputs)) & (kind == FailureKind.VALUE)
        merged += [rows.select_rows(~is_infinite), replace(rows.select_rows(is_infinite), kind=INFINITE)]
    return [rows for rows in merged if rows]


def find_wrong_rows(probe: Probe, batch: FailingRows) -> Iterator[FailingRows]:
    """Check every output of `batch`, whose `kind` is ignored, and yield the wrong ones by kind."""
    kind_indices = probe.checker.classify_outputs(
        batch.inputs, batch.outputs, oracle.evaluate_values(probe.operation, batch.inputs)
    )[0]
    for kind_index in np.unique(kind_indices[kind_indices > 0]):
        yield replace(batch.select_rows(kind_indices == kind_index), kind=KIND_NAMES[kind_index])


def find_batch_independent_rows(rows: FailingRows, probe: Probe) -> Mask:
    """Return a mask of the `rows` whose input gives the same output in other lanes of a plain batch, and alone."""
    output_format = probe.operation.output_format
    candidates = np.arange(len(rows))
    for offset in LANE_OFFSETS:
        if len(candidates):
            padded = np.append(np.full(offset, candidates[0]), candidates)
            outputs = probe.call_in_full_vectors(tuple(codes[padded] for codes in rows.inputs))[offset:]
            candidates = candidates[_find_equal_outputs(output_format, outputs, rows.outputs[candidates])]
    is_independent = np.zeros(len(rows), bool)
    for row in candidates[:: 1 + len(candidates) // MAX_CONFIRMATION_COUNT]:
        outputs = probe.call_kernel(tuple(np.full(MAX_LANE_COUNT, codes[row]) for codes in rows.inputs))
        if _find_equal_outputs(output_format, outputs, rows.outputs[[row]]).all():
            is_independent[candidates] = True
            break
    return is_independent


def _find_equal_outputs(output_format: Format, first: Codes, second: Codes) -> Mask:
    """Return a mask of where `first` and `second` have the same bits, or are both NaN."""
    is_equal: Mask = (first == second) | (output_format.is_nan(first) & output_format.is_nan(second))
    return is_equal


def _collect_stored_samples(result: OperationResult, failure: Failure) -> FailingRows:
    """Return the output that `failure` shows, and the stored samples of its kind in the regions on its side of zero."""
    operation = result.operation
    side = get_failure_side(failure, operation)
    patterns = {(*failure.input, failure.got or "")}
    for region in result.regions:
        if regions.get_region_side(region) == side and (violations := region.violations.get(failure.kind)):
            samples = violations.lowest, violations.highest, violations.worst
            patterns |= {(*sample.input, sample.got) for sample in samples}
    *arguments, outputs = zip(*sorted(patterns), strict=True)
    inputs = tuple(_parse_codes(operation.input_format, argument) for argument in arguments)
    lengths = np.full(len(outputs), -1 if failure.length is None else failure.length)
    indices = np.full(len(outputs), -1 if failure.position is None else failure.position)
    layout = failure.layout or "plain"
    return FailingRows(failure.kind, layout, inputs, _parse_codes(operation.output_format, outputs), lengths, indices)


def _parse_codes(number_format: Format, patterns: Sequence[str]) -> Codes:
    return number_format.make_codes([int(pattern, 16) for pattern in patterns])

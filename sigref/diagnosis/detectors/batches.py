"""Causes in how a kernel iterates over a batch, or in the state that it keeps between calls."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from sigref import oracle
from sigref.diagnosis.probe import FULL_VECTOR_LENGTH, MAX_LANE_COUNT, Probe
from sigref.errors import FailureKind, UnsupportedError
from sigref.functions.operation import Inputs
from sigref.inputs import edge_cases, sampling
from sigref.isolation.call_state import CallFailedError
from sigref.loops.records import Array
from sigref.results.causes import Cause, CauseKind
from sigref.results.layout_names import Layout
from sigref.results.operation_result import Failure

REMAINDER_CAUSE = Cause(
    CauseKind.REMAINDER,
    "full vectors are correct, but not the remainder elements",
    "Mask the last vector, or finish with a scalar loop.",
)
REMAINDER_FORMULA_CAUSE = Cause(
    CauseKind.REMAINDER,
    "the same input passes in a full vector, and fails among the remainder elements",
    "Use one formula for both.",
)
STRIDES_CAUSE = Cause(
    CauseKind.STRIDES,
    "the same inputs pass in a contiguous array",
    "Follow the strides, or make the arrays contiguous first.",
)
LAYOUT_CAUSES: dict[Layout, Cause] = {
    **dict.fromkeys(("strided", "reversed", "transposed", "gapped", "permuted", "strided_out"), STRIDES_CAUSE),
    "offset": Cause(CauseKind.ALIGNMENT, "the same inputs pass in an aligned array", "Use unaligned loads and stores."),
    "in_place": Cause(
        CauseKind.ALIASING,
        "the same inputs pass when the output does not alias the input",
        "Read each x before its y is written.",
    ),
    "huge": Cause(CauseKind.INDEX_OVERFLOW, "the same inputs pass in a batch shorter than 2^31", "Index with size_t."),
    "threads": Cause(
        CauseKind.STATE, "the same inputs pass when one thread calls at a time", "Give each call its own buffers."
    ),
}
CROSS_TALK_FIX = "Select each lane's path with a mask."
# Layouts whose failures are too costly, or too rare, to reproduce.
UNREPEATABLE_LAYOUTS: tuple[Layout, ...] = ("huge", "threads")
REMAINDER_FAILURE_KINDS = (FailureKind.UNWRITTEN, FailureKind.OVERRUN, FailureKind.CRASH)
MIN_STRIDE_ERROR = 2.0**-6  # relative to a typical output
MAX_NEIGHBOURHOODS = 16
NEIGHBOURHOOD_RATIO = 0.95  # the neighbourhood of x extends to this multiple of it
MAX_PROBED_INPUTS = 8  # of the failures' own
PASSING_INPUT_BATCHES = 16
LANE_COUNTS = (2, 4, 8, 16, 32, 64)
REMAINDER_PROBE_LENGTH = 127  # leaves the longest remainder for every lane count
SPLIT_PROBE_LENGTH = 65537  # long enough for a kernel to split it into blocks or among threads
CROSS_TALK_PERIOD = 5  # coprime to every lane count


def detect_shared_state(probe: Probe) -> Cause | None:
    """Detect identical calls whose outputs differ. A variation within the tolerance explains no failure."""
    inputs = probe.make_ordinary_inputs(FULL_VECTOR_LENGTH)
    probe.call_kernel(_select_rows(inputs, slice(None, None, -1)))
    outputs = np.stack([probe.call_kernel(inputs) for _ in range(4)])
    is_varying = (outputs != outputs[0]).any(axis=0)
    if is_varying.any() and any((is_varying & ~probe.checker.accepts_outputs(inputs, row)).any() for row in outputs):
        return Cause(CauseKind.STATE, "the same call gives different outputs", "Remove the state kept between calls.")
    return None


class BatchAnalyzer:
    """Finds the causes of `failures` that depend on the batch and not only on their input."""

    def __init__(self, probe: Probe, failures: Sequence[Failure]) -> None:
        self._probe = probe
        self._failures = failures

    def find_cause(self, failure: Failure) -> Cause | None:
        """Return the cause of `failure`, one of the analyzer's, or None if no experiment confirms one."""
        length = failure.length
        if length == 0:
            cause = Cause(
                CauseKind.EMPTY_BATCH, "it fails only for a length of 0", "Return early, with an empty output."
            )
            return cause if self._passes_at_length(1) else None
        if failure.layout in LAYOUT_CAUSES and self._depends_on_layout(failure):
            # These two views are unaligned too, so an alignment fault is enough to fail them.
            layouts = {other.layout for other in self._failures}
            is_ambiguous = failure.layout in ("reversed", "gapped") and "offset" in layouts and "strided" not in layouts
            return None if is_ambiguous else LAYOUT_CAUSES[failure.layout]
        if failure.got:
            return self._wrong_output_cause
        if failure.kind not in REMAINDER_FAILURE_KINDS or not length or not length % MAX_LANE_COUNT:
            return None
        padded_length = length + -length % MAX_LANE_COUNT
        if not self._passes_at_length(padded_length, failure):
            return None
        # The same remainder after one more full vector must fail too. A crash is not reproduced.
        if failure.kind == FailureKind.CRASH or not self._passes_at_length(length + MAX_LANE_COUNT, failure):
            return REMAINDER_CAUSE
        return None

    def _depends_on_layout(self, failure: Failure) -> bool:
        """Return True if a batch passes as a contiguous array, and fails in the layout of `failure`."""
        length = failure.length or FULL_VECTOR_LENGTH
        layout = failure.layout or "plain"
        is_strided = LAYOUT_CAUSES[layout] is STRIDES_CAUSE
        if length == 1 and is_strided:  # one element has no stride
            return False
        if not failure.got or layout in UNREPEATABLE_LAYOUTS:
            return self._passes_at_length(length) and self._passes_at_length(length, failure)
        passing_inputs = _resize_batch(self._passing_inputs, length)
        if is_strided:
            return self._has_gross_layout_error(passing_inputs, layout)
        operation = self._probe.operation
        mixed_inputs = sampling.complete_arguments(operation, sampling.sample_mixed_inputs(operation, length, 0), 0)
        return any(self._has_layout_only_failure(inputs, layout) for inputs in (passing_inputs, mixed_inputs))

    def _has_gross_layout_error(self, inputs: Inputs, layout: Layout) -> bool:
        """Return True if `layout` changes a correct output by as much as reading another element would.

        A library may use another formula for strided arrays. That moves its rounding errors, but is no stride fault.
        """
        probe = self._probe
        operation = probe.operation
        inputs = operation.confine_inputs(inputs)
        contiguous_codes = probe.call_kernel(inputs)
        layout_codes = probe.call_kernel(inputs, layout)
        is_changed = probe.checker.accepts_outputs(inputs, contiguous_codes)
        is_changed &= ~probe.checker.accepts_outputs(inputs, layout_codes)
        expected = operation.output_format.decode(contiguous_codes)[is_changed]
        actual = operation.output_format.decode(layout_codes)[is_changed]
        magnitudes = abs(operation.output_format.decode(oracle.round_correctly(operation, self._passing_inputs)))
        scale = np.median(np.nan_to_num(magnitudes, posinf=0))
        with np.errstate(invalid="ignore"):
            return not np.all(abs(actual - expected) <= MIN_STRIDE_ERROR * np.maximum(abs(expected), scale))

    def _has_layout_only_failure(self, inputs: Inputs, layout: Layout) -> bool:
        """Return True if an input fails in `layout`, while it and its neighbours pass in a contiguous array."""
        probe = self._probe
        input_format = probe.operation.input_format
        inputs = probe.operation.confine_inputs(inputs)
        indices = np.flatnonzero(probe.find_wrong_outputs(inputs, layout) & ~probe.find_wrong_outputs(inputs))
        ratios = np.linspace(NEIGHBOURHOOD_RATIO, 1, FULL_VECTOR_LENGTH)
        for index in indices[:MAX_NEIGHBOURHOODS]:
            x_codes, *other_codes = (np.full(FULL_VECTOR_LENGTH, column[index]) for column in inputs)
            neighbours = input_format.encode(input_format.decode(x_codes) * ratios)
            if self._passes_batch((neighbours, *other_codes)):
                return True
        return False

    def _passes_at_length(self, length: int, failure: Failure | None = None) -> bool:
        """Return True if a contiguous batch of `length` passes: of the input of `failure`, or else of ordinary ones."""
        operation = self._probe.operation
        inputs = operation.parse_inputs(failure.input) if failure and failure.input else self._passing_inputs
        try:
            return self._passes_batch(_resize_batch(inputs, length))
        except (CallFailedError, UnsupportedError):
            return False

    def _passes_batch(self, inputs: Inputs) -> bool:
        return not self._probe.find_wrong_outputs(inputs).any()

    def _find_wrong_indices(self, inputs: Inputs) -> Array:
        return np.flatnonzero(self._probe.find_wrong_outputs(inputs))

    @cached_property
    def _passing_inputs(self) -> Inputs:
        """Ordinary inputs that pass in one of two lanes, so that no other fault affects them; all, if none passes."""
        length = PASSING_INPUT_BATCHES * FULL_VECTOR_LENGTH
        inputs = self._probe.make_ordinary_inputs(length)
        is_passing = np.zeros(length, bool)
        for lane_offset in (0, 3):
            for indices in np.split(np.roll(np.arange(length), lane_offset), PASSING_INPUT_BATCHES):
                is_passing[indices] |= ~self._probe.find_wrong_outputs(_select_rows(inputs, indices))
        indices = np.flatnonzero(is_passing | ~is_passing.any())
        odd_count = (len(indices) - 1) | 1  # with an odd period, no two blocks of a tiled batch are equal
        return _select_rows(inputs, indices[:odd_count])

    @cached_property
    def _wrong_output_cause(self) -> Cause | None:
        """The cause that all failures with a wrong output share."""
        passing_batch = _resize_batch(self._passing_inputs, FULL_VECTOR_LENGTH)
        lengths = sorted({failure.length or 1 for failure in self._failures})
        hex_inputs = list(dict.fromkeys(tuple(failure.input) for failure in self._failures if failure.input))
        constant_batches = [
            _resize_batch(self._probe.operation.parse_inputs(row), FULL_VECTOR_LENGTH)
            for row in hex_inputs[:MAX_PROBED_INPUTS]
        ]
        for batch in (passing_batch, *constant_batches):
            if cause := self._detect_index_dependence(batch, lengths):
                return REMAINDER_FORMULA_CAUSE if cause is REMAINDER_CAUSE and batch is not passing_batch else cause
        wrong_count = len(self._find_wrong_indices(passing_batch))
        if not wrong_count and (cause := self._detect_extreme_cross_talk(passing_batch) or self._detect_split(lengths)):
            return cause
        if wrong_count < FULL_VECTOR_LENGTH // 8:
            return self._detect_ordinary_cross_talk(passing_batch, constant_batches)
        return None

    def _detect_index_dependence(self, batch: Inputs, lengths: list[int]) -> Cause | None:
        """Detect that `batch` fails only in the remainder of a shorter length, or only in some lanes of each vector."""
        wrong_indices = self._find_wrong_indices(batch)
        if not len(wrong_indices):
            for length in (REMAINDER_PROBE_LENGTH, *(length for length in lengths if length < FULL_VECTOR_LENGTH)):
                indices = self._find_wrong_indices(_select_rows(batch, slice(length)))
                is_in_remainder = len(indices) and indices[0] >= max(length - length % MAX_LANE_COUNT, 1)
                if is_in_remainder and self._passes_batch(_select_rows(batch, slice(2 * MAX_LANE_COUNT))):
                    return REMAINDER_CAUSE
        for lane_count in LANE_COUNTS:
            lanes = np.unique(wrong_indices % lane_count)
            if 0 < len(lanes) < lane_count and len(wrong_indices) == len(lanes) * FULL_VECTOR_LENGTH // lane_count:
                evidence = f"in vectors of {lane_count}, only lane {', '.join(map(str, lanes))} is wrong"
                return Cause(CauseKind.LANE, evidence, "Check its mask, shuffle and constants.")
        return None

    def _detect_extreme_cross_talk(self, passing_batch: Inputs) -> Cause | None:
        """Detect an extreme input that makes other lanes of `passing_batch` fail."""
        operation = self._probe.operation
        for extreme_code in edge_cases.get_extreme_inputs(operation):
            x_codes = passing_batch[0].copy()
            x_codes[::CROSS_TALK_PERIOD] = extreme_code
            wrong_indices = self._find_wrong_indices((x_codes, *passing_batch[1:]))
            if (wrong_indices % CROSS_TALK_PERIOD).any() and self._passes_batch(passing_batch):
                evidence = f"an input of {operation.input_format.format_value(extreme_code)} corrupts other lanes"
                return Cause(CauseKind.CROSS_TALK, evidence, CROSS_TALK_FIX)
        return None

    def _detect_ordinary_cross_talk(self, passing_batch: Inputs, constant_batches: list[Inputs]) -> Cause | None:
        """Detect an input that passes in one of `constant_batches`, and fails when mixed into `passing_batch`."""
        is_replaced = np.arange(FULL_VECTOR_LENGTH) % CROSS_TALK_PERIOD == 0
        for batch in constant_batches:
            mixed_batch = tuple(np.where(is_replaced, *columns) for columns in zip(batch, passing_batch, strict=True))
            if self._probe.find_wrong_outputs(mixed_batch)[is_replaced].mean() > 1 / 8 and self._passes_batch(batch):
                value = self._probe.operation.input_format.format_value(batch[0][0])
                evidence = f"{value} passes alone, and fails beside other inputs"
                return Cause(CauseKind.CROSS_TALK, evidence, CROSS_TALK_FIX)
        return None

    def _detect_split(self, lengths: list[int]) -> Cause | None:
        """Detect inputs that fail in a long batch, and pass in a short one."""
        for length in (*lengths, SPLIT_PROBE_LENGTH):
            if length <= FULL_VECTOR_LENGTH:
                continue
            batch = _resize_batch(self._passing_inputs, length)
            indices = self._find_wrong_indices(batch)
            if len(indices) and self._passes_batch(_resize_batch(_select_rows(batch, indices), FULL_VECTOR_LENGTH)):
                evidence = f"element {indices[0]:,} of {length:,} fails, but passes in a short batch"
                return Cause(CauseKind.BATCH_SPLIT, evidence, "Check the bounds of each block or thread.")
        return None


def _select_rows(inputs: Inputs, index: Array | slice) -> Inputs:
    return tuple(column[index] for column in inputs)


def _resize_batch(inputs: Inputs, length: int) -> Inputs:
    """Return `inputs` truncated or tiled to `length`."""
    return tuple(np.resize(column, length) for column in inputs)

"""Fast paths for long sweeps: a compiled filter counts the clear cases, and defers the rest to the checker."""

from abc import abstractmethod

import numpy as np

from sigref import oracle
from sigref.accuracy import counters
from sigref.accuracy.elementwise import CHUNK_SIZE, ElementwiseAccumulator, FastPath, FastPathFactory
from sigref.formats.buffers import allocate_aligned
from sigref.formats.registry import Codes
from sigref.functions.operation import Inputs, Operation
from sigref.jit import entry_points
from sigref.loops.records import MAX_CALL_LENGTH, TILE_SIZE, Array, QuantizationConstants, Scratch
from sigref.oracle.tables.pieces import WIDE


class Prefilter(FastPath):
    """A fast path that counts the outputs whose status is clear, and passes the others to `accumulator` in chunks."""

    def __init__(self, accumulator: ElementwiseAccumulator) -> None:
        super().__init__(accumulator)
        self._counters = counters.make_empty_counters()
        self._pending_batches: list[tuple[Codes, ...]] = []  # the arguments and outputs that the filter left undecided
        self._pending_count = 0
        self._error_specs = np.append(
            accumulator.checker.error_spec_record, accumulator.candidate_tier.error_spec_record
        )
        self._undecided_indices = np.empty(MAX_CALL_LENGTH + 1, np.int64)
        scratch = Scratch(allocate_aligned(TILE_SIZE), allocate_aligned(TILE_SIZE, np.uint8), -1)
        self._loop_state = self._error_specs, self._counters, scratch, self._undecided_indices

    @abstractmethod
    def _filter_outputs(self, inputs: Inputs, actual: Codes) -> Array:
        """Count the outputs in `actual` whose status is clear, and return the indices of the others."""

    def check_outputs(self, inputs: Inputs, actual: Codes) -> None:
        """Filter the outputs `actual` for `inputs`, and check the undecided ones once a chunk of them is pending."""
        indices = self._filter_outputs(inputs, actual)
        self._pending_batches.append(tuple(codes.take(indices) for codes in (*inputs, actual)))
        self._pending_count += len(indices)
        if self._pending_count >= CHUNK_SIZE:
            self._check_pending()

    def _check_pending(self) -> None:
        if self._pending_batches:
            *inputs, actual = map(np.concatenate, zip(*self._pending_batches, strict=True))
            self._accumulator.check_outputs(tuple(inputs), actual)
        self._pending_batches = []
        self._pending_count = 0
        self._error_specs[1:] = self._accumulator.candidate_tier.error_spec_record

    def flush_pending(self) -> None:
        """Check the pending outputs, and add the filter's counts to the accumulator. Call this once, at the end."""
        self._check_pending()
        counters.merge_counts(self._accumulator.counters, self._counters)


class SortedPrefilter(Prefilter):
    """The prefilter for batches of ascending inputs."""

    @staticmethod
    def supports_operation(operation: Operation) -> bool:
        """Return True if `operation` is unary, with inputs of over 16 bits and outputs of at most 32.

        A narrower input has too few values to benefit, and a wider output needs more precision than the filter has.
        """
        return operation.function.arity == 1 and operation.input_format.bits > 16 and operation.output_format.bits <= 32

    @classmethod
    def make_self_test_case(cls, operation: Operation, x: Codes) -> tuple[FastPathFactory, Inputs]:
        """Return this class, and one tile of ascending inputs from the single input in `x`."""
        input_format = operation.input_format
        first_index = min(int(input_format.to_order_indices(x)[0]), (1 << input_format.bits) - TILE_SIZE)
        order_indices = first_index + np.arange(TILE_SIZE, dtype=input_format.storage_dtype)
        return cls, (input_format.from_order_indices(order_indices),)

    def __init__(self, accumulator: ElementwiseAccumulator) -> None:
        super().__init__(accumulator)
        operation = accumulator.operation
        input_rel_error_bound = 0.0 if operation.input_format.decodes_exactly else 2.0**-52
        output_constants: tuple[float, ...] = ()
        if output_format := operation.output_format.as_quantized:
            output_constants = (output_format.scale, output_format.zero_point, *output_format.ordinal_limits)
        self._quantization = QuantizationConstants(input_rel_error_bound, *map(float, output_constants))
        self._table = oracle.get_tables(operation.function, WIDE, False)[0]

    def _filter_outputs(self, inputs: Inputs, actual: Codes) -> Array:
        operation = self._accumulator.operation
        x = operation.input_format.decode(inputs[0])
        y = operation.output_format.to_stored_values(actual)
        undecided_count = entry_points.FILTER_SORTED_OUTPUTS(*self._loop_state, self._table, self._quantization, x, y)
        return self._undecided_indices[:undecided_count]

"""The state of a running scenario: the target's invoker, the error accumulators, and the options of the run."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from sigref.accuracy.accumulator import ErrorAccumulator
from sigref.errors import FailureKind
from sigref.formats.registry import Mask
from sigref.functions.operation import Operation
from sigref.isolation.call_state import Call
from sigref.isolation.invoker import TargetInvoker
from sigref.loops.records import Array
from sigref.profiles.model import ProfileSet
from sigref.results.layout_names import Layout
from sigref.results.operation_result import FailingOutputs
from sigref.spec import call_arguments, output_checks
from sigref.spec.values import ExactArray, Output, get_common_shape, is_any_nonzero
from sigref.targets.base import Kernel

MIN_LONG_CALL_SIZE = 1 << 13  # the outputs of a call this long are checked at once, and not deferred
MAX_PENDING_SIZE = 1 << 18  # deferred outputs
MAX_RETAINED_WRONG_OUTPUTS = 1 << 22  # values, in one case

GroupKey = tuple[str, str, int, int]  # of a failure: its function, kind, symptom label, and condition index or -1


@dataclass(frozen=True)
class Effort:
    """The sizes of the input sets at one level of `--effort`."""

    sample_count: int  # over all binades
    max_exhaustive_count: int  # the maximum number of values in an interval that is tested exhaustively
    saturation_widening: float  # the factor by which the saturation intervals are widened
    example_count: int  # drawn for each `for_all`
    max_batch_length: int
    tests_every_length: bool = False  # even if the target compiles for each length

    @property
    def max_untabulated_inputs(self) -> int:
        """The maximum number of inputs of one input set that may lie where the function has no table."""
        return self.sample_count // 128


EFFORTS = {
    "quick": Effort(
        sample_count=1 << 15,
        max_exhaustive_count=1 << 16,
        saturation_widening=1,
        example_count=20,
        max_batch_length=1 << 16,
    ),
    "normal": Effort(
        sample_count=1 << 19,
        max_exhaustive_count=1 << 25,
        saturation_widening=1,
        example_count=60,
        max_batch_length=1 << 21,
    ),
    "thorough": Effort(
        sample_count=1 << 23,
        max_exhaustive_count=1 << 28,
        saturation_widening=8,
        example_count=1000,
        max_batch_length=1 << 22,
        tests_every_length=True,
    ),
}


@dataclass(frozen=True)
class RunOptions:
    """The options that all scenarios of a run share."""

    profile_set: ProfileSet
    effort: Effort
    seed: int
    is_long: bool = False  # the run has enough consecutive float32 inputs to be worth compiling a loop for them
    collects_failing_outputs: bool = False  # known failures are read or written
    continues_after_counterexample: bool = False  # of a `for_all`, since a known one must not hide another

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the options once, and unpickle them once in each worker, although every case sends them."""
        return _unpickle_run_options, (self._pickled_fields,)

    @cached_property
    def _pickled_fields(self) -> bytes:
        return pickle.dumps([getattr(self, option_field.name) for option_field in fields(self)])


@lru_cache(maxsize=1)
def _unpickle_run_options(pickled_fields: bytes) -> RunOptions:
    return RunOptions(*pickle.loads(pickled_fields))


class SkippedCallError(Exception):
    """A call was skipped, because it is known to fail."""


@dataclass
class Violation:
    """A violated requirement of the profile, such as monotonicity."""

    kind: FailureKind
    other_output: Output  # what each output was compared with


@dataclass
class Context:
    """Calls the target for one case, and checks every output against the profile."""

    invoker: TargetInvoker
    options: RunOptions
    operations: Sequence[Operation]
    entry: str  # the name by which the first operation is called
    skipped_calls: Sequence[tuple[Layout, int]] = ()  # the layout and length of each call to skip
    outputs: list[Output] = field(default_factory=list)  # of the current iteration
    failing_outputs: dict[GroupKey, list[FailingOutputs]] = field(default_factory=dict)
    violation: Violation | None = None  # set by the condition that is being evaluated
    is_subsampled: bool = False  # an input set was reduced where the function has no table
    lacks_inputs: bool = False  # a built-in input set was truncated, by the bounds or for this type

    def __post_init__(self) -> None:
        profile_set = self.options.profile_set
        self.accumulators = {
            operation.function.name: ErrorAccumulator(operation, profile_set, is_long=self.options.is_long)
            for operation in self.operations
        }
        self._resolvers = {
            operation.function.name: call_arguments.get_resolver(operation, profile_set.profile, self.options.seed)
            for operation in self.operations
        }
        self._pending_outputs: dict[str, list[Output]] = {name: [] for name in self.accumulators}
        self._pending_size = 0  # the number of outputs since `flush_pending`
        self._pending_calls: list[tuple[str, Output]] = []  # each with its entry
        self._wrong_calls: list[tuple[str, Output]] = []
        self._wrong_output_count = 0

    @property
    def primary_operation(self) -> Operation:
        """The operation that input sets are made for."""
        return self.operations[0]

    @property
    def kernel(self) -> Kernel:
        """The target's kernel for the primary operation."""
        return self.invoker.get_kernel(self.primary_operation, self.entry)

    @property
    def is_slow(self) -> bool:
        """Whether samples are reduced, because the kernel is scalar or the oracle has two arguments."""
        return self.kernel.is_scalar or self.primary_operation.function.arity > 1

    @property
    def needs_flush(self) -> bool:
        """Whether `flush_pending` is due, after a long call or `MAX_PENDING_SIZE` deferred outputs."""
        return self._pending_size >= MAX_PENDING_SIZE

    def make_rng(self) -> np.random.Generator:
        """Return a new generator with the run's seed."""
        return np.random.default_rng(self.options.seed)

    def call_target(
        self, entry: str, function: str, arguments: Sequence[ExactArray], layout: Layout
    ) -> tuple[Output, Mask | None]:
        """Call the target's `entry`, which computes `function`, on `arguments` in `layout`.

        Return the outputs, and the mask of the unchecked ones (None if there are none). Outputs are checked against
        the profile whatever the scenario's conditions are. An out-of-bounds argument is replaced, and never sent.
        """
        accumulator = self.accumulators[function]
        operation = accumulator.operation
        shape = get_common_shape(*arguments)
        columns: list[Array] = [argument.round_to_codes(operation.input_format) for argument in arguments]
        inputs = tuple([np.resize(codes, shape) if shape and codes.shape != shape else codes for codes in columns])
        if (layout, len(inputs[0])) in self.skipped_calls:
            self.lacks_inputs = True
            raise SkippedCallError
        inputs, checked = self._resolvers[function].resolve_arguments(inputs)
        actual = self.invoker.call_kernel(operation, entry, inputs, layout, is_accumulated=True)
        if len(actual) >= MIN_LONG_CALL_SIZE:
            self._pending_size = MAX_PENDING_SIZE  # forces a flush, so that long batches do not accumulate in memory
            kinds = output_checks.check_long_call(accumulator, inputs, actual)
            output = Output(operation, inputs, actual.reshape(shape), kinds, layout)
        else:  # copied, since the target may reuse its array
            output = Output(operation, inputs, actual.reshape(shape).copy(), self.flush_pending, layout)
            self._pending_outputs[function].append(output)
            self._pending_size += len(actual)
        self.outputs.append(output)
        self._pending_calls.append((entry, output))
        return output, None if checked is None else ~checked.reshape(shape)

    def flush_pending(self) -> None:
        """Check the deferred outputs, and retain the calls that had wrong ones for `record_wrong_calls`."""
        self._pending_size = 0
        for function, outputs in self._pending_outputs.items():
            output_checks.check_short_calls(self.accumulators[function], outputs)
            outputs.clear()
        for entry, output in self._pending_calls:
            if self._wrong_output_count < MAX_RETAINED_WRONG_OUTPUTS and is_any_nonzero(output.kinds):
                self._wrong_calls.append((entry, output))
                self._wrong_output_count += output.size
        self._pending_calls.clear()

    def record_wrong_calls(self) -> None:
        """Record the calls that had a wrong output with the invoker, before the caller discards their failures.

        Calls are omitted once the case has retained `MAX_RETAINED_WRONG_OUTPUTS` outputs.
        """
        self.flush_pending()
        for entry, output in self._wrong_calls:
            self.invoker.record_call(Call(output.operation, entry, output.layout, output.inputs), output.codes)
        self._wrong_calls.clear()

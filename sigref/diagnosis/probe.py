"""Calls a target for experiments. No input outside the operation's bounds reaches it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from sigref.accuracy.checker import AccuracyChecker
from sigref.config.settings import Settings
from sigref.diagnosis.sampled_curve import SampledCurve
from sigref.formats.registry import Codes, Floats, Mask
from sigref.functions.operation import Inputs, Operation
from sigref.inputs import edge_cases, sampling
from sigref.isolation.invoker import TargetInvoker
from sigref.isolation.runners import Runner
from sigref.oracle import untabulated
from sigref.profiles.model import Profile
from sigref.results.layout_names import Layout

FULL_VECTOR_LENGTH = 256  # a batch length that leaves no remainder, and that no kernel splits
MAX_LANE_COUNT = 64  # of the widest SIMD vector
CURVE_SAMPLE_SIZE = 1 << 13
MAX_UNTABULATED_INPUTS = 1 << 10  # in one curve
T = TypeVar("T")


class ProbeRunner:
    """Runs experiments in the target's process, within the run's bounds and under its profile."""

    def __init__(self, runner: Runner, settings: Settings) -> None:
        self._runner = runner
        self._profile = settings.profile_set.profile
        self._bounds = settings.bounds

    def run_experiment(self, operation: Operation, experiment: Callable[["Probe"], T]) -> T:
        """Return `experiment` applied to a probe of `operation`. Raise `CallFailedError` if a call has no outputs."""
        bounded_operation = operation.with_bounds(self._bounds)
        return self._runner.run_task(partial(_run_with_probe, experiment, bounded_operation, self._profile))


def _run_with_probe(
    experiment: Callable[["Probe"], T], operation: Operation, profile: Profile, invoker: TargetInvoker
) -> T:
    return experiment(Probe(invoker, operation, profile))


class Probe:
    """Calls the kernel of one operation on chosen inputs, and checks its outputs under one profile."""

    def __init__(self, invoker: TargetInvoker, operation: Operation, profile: Profile) -> None:
        self._invoker = invoker
        self.operation = operation
        self.checker = AccuracyChecker(operation, profile)

    def contains_row(self, row: Sequence[int]) -> bool:
        """Return True if `row`, which has one code for each argument, is within the operation's bounds."""
        return bool(self.operation.contains_inputs(tuple(map(self.operation.input_format.make_codes, row))).all())

    def filter_inputs(self, inputs: Inputs) -> Inputs:
        """Return the rows of `inputs` that are within the operation's bounds."""
        is_inside = self.operation.contains_inputs(inputs)
        return tuple(column[is_inside] for column in inputs)

    def call_kernel(self, inputs: Inputs, layout: Layout = "plain") -> Codes:
        """Return the output codes of one call in `layout`, with `inputs` confined to the operation's bounds."""
        operation = self.operation
        return self._invoker.call_kernel(operation, operation.function.name, operation.confine_inputs(inputs), layout)

    def call_in_full_vectors(self, inputs: Inputs) -> Codes:
        """Return the output codes for `inputs`, computed in batches of `FULL_VECTOR_LENGTH`.

        No element is in a remainder loop, and a target that compiles for each shape compiles only once.
        """
        length = len(inputs[0])
        batch_count = -(-length // FULL_VECTOR_LENGTH)
        batches = zip(*(np.resize(column, (batch_count, FULL_VECTOR_LENGTH)) for column in inputs), strict=True)
        return np.concatenate([self.operation.output_format.make_codes([]), *map(self.call_kernel, batches)])[:length]

    def find_wrong_outputs(self, inputs: Inputs, layout: Layout = "plain") -> Mask:
        """Call the kernel on `inputs` in `layout`, and return the mask of the outputs that the profile rejects."""
        inputs = self.operation.confine_inputs(inputs)
        return ~self.checker.accepts_outputs(inputs, self.call_kernel(inputs, layout))

    def is_always_wrong(self, row: Sequence[int]) -> bool:
        """Return True if the input `row` fails in every lane of a vector that holds no other input."""
        inputs = tuple(np.full(MAX_LANE_COUNT, code, self.operation.input_format.storage_dtype) for code in row)
        return bool(self.find_wrong_outputs(inputs).all())

    def make_ordinary_inputs(self, length: int) -> Inputs:
        """Return a deterministic batch of `length` ordinary inputs, within the operation's bounds."""
        x_codes = sampling.sample_ordinary_inputs(self.operation, length, 0)
        return self.operation.confine_inputs(sampling.complete_arguments(self.operation, x_codes, 0))

    def sample_curve(self, failing_codes: Codes, fixed_codes: Sequence[int]) -> SampledCurve:
        """Sample the kernel over the whole x axis and at `failing_codes`, with any second argument at `fixed_codes`."""
        operation = self.operation
        input_format = operation.input_format

        def sample_codes(x_codes: Codes) -> SampledCurve:
            x_codes = edge_cases.sort_unique_codes(input_format, x_codes)
            fixed_columns = (np.full(len(x_codes), code, input_format.storage_dtype) for code in fixed_codes)
            inputs = self.filter_inputs((x_codes, *fixed_columns))
            outputs = self.call_in_full_vectors(inputs)
            return SampledCurve.from_outputs(self.checker, inputs, outputs, fixed_codes, sample_values)

        def sample_values(x: Floats) -> SampledCurve:
            return sample_codes(input_format.encode(x))

        input_sets = [
            sampling.sample_binades(operation, CURVE_SAMPLE_SIZE, np.random.default_rng(0)),
            edge_cases.get_special_values(input_format),
            failing_codes,
            edge_cases.get_threshold_inputs(operation, dense=False),
            edge_cases.add_neighbours(input_format, failing_codes, 2),
        ]
        x_codes = untabulated.subsample_inputs(operation, np.concatenate(input_sets), MAX_UNTABULATED_INPUTS)
        return sample_codes(np.append(x_codes, failing_codes))

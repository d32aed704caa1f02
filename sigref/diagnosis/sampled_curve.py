"""A kernel's outputs along the x axis, with the correctly rounded values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from sigref import oracle
from sigref.accuracy.checker import AccuracyChecker
from sigref.expressions.graph import Formula
from sigref.formats.registry import Codes, Floats, Mask
from sigref.functions.definitions import Pairing
from sigref.functions.operation import Inputs, Operation
from sigref.inputs import edge_cases
from sigref.loops.records import KIND_NAMES, Array
from sigref.results.failure_groups import Symptom, classify_symptoms

NO_SYMPTOM = 0  # the entry of `symptoms` for an output that passes
MAX_CENTRAL_SAMPLES = 600
MIN_CENTRAL_RADIUS = 7
MAX_CENTRAL_RADIUS = 40
MIN_GROSS_ERROR = 1 / 4  # relative to the expected value, or to the intermediate values if they are larger
MIN_DISTINCT_OUTPUTS = 16  # a curve with fewer has no shape to analyze


@dataclass(frozen=True)
class SampledCurve:
    """Samples of a kernel as a function of x. The arrays are parallel, and hold decoded float64 values.

    A *side* is a curve that holds the samples on one side of the domain's center, in outward order.
    """

    operation: Operation
    fixed_arguments: tuple[float, ...]  # the second argument, if any, which is the same for all samples
    x: Floats
    actual: Floats
    expected: Floats  # correctly rounded
    symptoms: Array  # a `Symptom`, or `NO_SYMPTOM`
    sampler: Callable[[Floats], "SampledCurve"] | None  # calls the kernel at more x; None for an output log

    @classmethod
    def from_outputs(
        cls,
        checker: AccuracyChecker,
        inputs: Inputs,
        outputs: Codes,
        fixed_codes: Sequence[int] = (),
        sampler: Callable[[Floats], "SampledCurve"] | None = None,
    ) -> "SampledCurve":
        """Check `outputs` for `inputs`, and return their curve in ascending order of x, with NaN last."""
        operation = checker.operation
        oracle_values = oracle.evaluate_values(operation, inputs)
        actual = operation.output_format.decode(outputs)
        kind_indices = checker.classify_outputs(inputs, outputs, oracle_values)[0]
        curve = cls(
            operation=operation,
            fixed_arguments=tuple(map(operation.input_format.decode_scalar, fixed_codes)),
            x=operation.input_format.decode(inputs[0]),
            actual=actual,
            expected=operation.output_format.decode(oracle.get_rounded_codes(operation, oracle_values)),
            symptoms=classify_symptoms(np.array(KIND_NAMES)[kind_indices], actual),
            sampler=sampler,
        )
        return curve.select_samples(np.argsort(curve.x, kind="stable"))

    def __len__(self) -> int:
        return len(self.x)

    def select_samples(self, index: Array | slice) -> "SampledCurve":
        """Return the samples at `index`: a mask, an array of indices or a slice."""
        return replace(
            self,
            x=self.x[index],
            actual=self.actual[index],
            expected=self.expected[index],
            symptoms=self.symptoms[index],
        )

    def restrict_failures(self, mask: Mask) -> "SampledCurve":
        """Return a copy in which the samples outside `mask` count as passing."""
        return replace(self, symptoms=np.where(mask, self.symptoms, NO_SYMPTOM))

    def restrict_to_symptom(self, symptom: Symptom) -> "SampledCurve":
        """Return a copy in which only the samples with `symptom` count as wrong."""
        return self.restrict_failures(self.symptoms == symptom)

    def sample_between(self, start: float, end: float, count: int = 512) -> "SampledCurve":
        """Return samples from x = `start` to `end`, in order: `count` new ones if there is a sampler."""
        low, high = sorted((start, end))
        curve = self.sampler(np.linspace(low, high, count)) if self.sampler and np.isfinite(high - low) else self
        indices = np.flatnonzero((curve.x >= low) & (curve.x <= high))
        indices = indices[np.argsort(curve.x[indices], kind="stable")]
        return curve.select_samples(indices if start <= end else indices[::-1])

    def select_central(self, *, keep_nonfinite: bool = False) -> "SampledCurve":
        """Return a subsample of the region where the function has not saturated, except the x nearest to 0.

        Samples whose output is NaN or infinite are dropped, unless `keep_nonfinite` is set.
        """
        function = self.operation.function
        # A function that saturates abruptly has its features nearer to the center.
        radius = np.clip(5 / function.x_scale, MIN_CENTRAL_RADIUS, MAX_CENTRAL_RADIUS)
        low, high = edge_cases.scale_to_domain(function, np.array([-radius, radius]))
        min_magnitude = min(high - low, 2 * MIN_CENTRAL_RADIUS) / 512
        is_central = (self.x > low) & (self.x < high) & (abs(self.x) > min_magnitude) & np.isfinite(self.expected)
        indices = np.flatnonzero(is_central & (keep_nonfinite | np.isfinite(self.actual)))
        return self.select_samples(indices[:: 1 + len(indices) // MAX_CENTRAL_SAMPLES])

    @property
    def last_finite(self) -> "SampledCurve":
        """The last sample whose x is finite, or an empty curve."""
        return self.select_samples(np.flatnonzero(np.isfinite(self.x))[-1:])

    @property
    def is_wrong(self) -> Mask:
        """The mask of the outputs that fail."""
        is_wrong: Mask = self.symptoms != NO_SYMPTOM
        return is_wrong

    @property
    def is_gross(self) -> Mask:
        """The mask of the outputs, for finite x, that are unrelated to the expected value. A NaN error is gross."""
        scale = np.maximum(abs(self.expected), self.intermediate_magnitude)
        return ~(abs(self.error) < scale * MIN_GROSS_ERROR) & np.isfinite(self.x)

    @property
    def error(self) -> Floats:
        """The signed errors, actual − expected. Equal infinities give 0."""
        return np.where(self.actual == self.expected, 0, self.actual - self.expected)

    @property
    def eps(self) -> float:
        """The spacing of a float output type at 1, or the LSB of a quantized one."""
        output_format = self.operation.output_format
        return output_format.as_float.eps if output_format.as_float else output_format.stored_value_scale

    @property
    def factor(self) -> float:
        """The magnitude of the second argument that multiplies a gated or backward function, and otherwise 1."""
        return abs(self.fixed_arguments[0]) if self.operation.function.pairing is Pairing.FACTOR else 1.0

    @property
    def intermediate_magnitude(self) -> Floats:
        """The magnitude of the intermediate values from which a naive formula computes a small output."""
        function = self.operation.function
        magnitude = np.maximum(abs(self.x), 1) if function.times_x or function.takes_label else np.ones(len(self))
        return magnitude * self.factor

    def compute_spacing(self, values: Floats) -> Floats:
        """Return about one ULP of each of `values` in the output type, or one LSB if it is quantized."""
        if float_format := self.operation.output_format.as_float:
            return float_format.eps * np.maximum(abs(values), float_format.smallest_normal)
        return np.full(np.shape(values), self.eps)

    def evaluate_formula(self, x: ArrayLike, expression: Formula | None = None, *unknowns: float) -> Floats:
        """Evaluate `expression`, by default the function's own, at `x` in float64, which may overflow or cancel.

        Its second argument is the curve's fixed one, and `unknowns` are any further ones.
        """
        expression = expression or self.operation.function.expression
        second_argument = self.fixed_arguments[0] if self.fixed_arguments else 0
        return oracle.evaluate_in_float64(expression, np.atleast_1d(x), second_argument, *unknowns)

"""The fast path for all input pairs of a 16-bit gated, backward or loss function.

It checks one row at a time: one x, with every second argument.
"""

from functools import partial

import numpy as np

from sigref import oracle
from sigref.accuracy.elementwise import ElementwiseAccumulator, FastPathFactory
from sigref.accuracy.prefilter import Prefilter
from sigref.formats.registry import FLOAT64, Codes, Floats
from sigref.functions.catalog import Pairing
from sigref.functions.operation import Inputs, Operation
from sigref.jit import entry_points
from sigref.loops.records import DECIDED, TILE_SIZE, Array

MIN_MAGNITUDE = 2.0**-400  # a smaller value times any 16-bit number rounds to zero
MAX_MAGNITUDE = 2.0**800  # a smaller value times any 16-bit number is finite in float64
# A number with this many significant bits, times any 16-bit number, is a tie or at least 2^−24 (relative) from one.
SHORT_SIGNIFICAND_BITS = 13
TIE_PERTURBATION = 2.0**-43  # relative: far less than that distance, yet more than the filter's error bound


class PairPrefilter(Prefilter):
    """The prefilter for batches that are each the row of one of `first_arguments`.

    `stride` is the difference between the codes of consecutive second arguments in a row.
    """

    @staticmethod
    def supports_operation(operation: Operation) -> bool:
        """Return True if `operation` is linear in a second argument, and both its formats are 16-bit floats."""
        input_format = operation.input_format.as_float
        output_format = operation.output_format.as_float
        is_linear = operation.function.pairing in (Pairing.FACTOR, Pairing.LABEL)
        return bool(is_linear and input_format and output_format and input_format.bits == output_format.bits == 16)

    @classmethod
    def make_self_test_case(cls, operation: Operation, x: Codes) -> tuple[FastPathFactory, Inputs]:
        """Return a factory of this class, and the row of the single input in `x`, subsampled to one tile."""
        stride = (1 << 16) // TILE_SIZE
        second_arguments = operation.input_format.enumerate_codes()[::stride].copy()
        return partial(cls, first_arguments=x, stride=stride), (x.repeat(TILE_SIZE), second_arguments)

    def __init__(self, accumulator: ElementwiseAccumulator, first_arguments: Codes, stride: int = 1) -> None:
        super().__init__(accumulator)
        operation = accumulator.operation
        second_arguments = operation.input_format.enumerate_codes()[::stride].copy()
        self._coefficients_by_code = _compute_row_coefficients(operation, first_arguments)
        # The loop is bound to these arrays once, and reads their current contents at each call.
        self._coefficients = np.empty(3)
        self._second_values = operation.input_format.decode(second_arguments)
        self._actual = np.empty_like(second_arguments)
        is_label = int(operation.function.takes_label)
        self._loop = entry_points.FILTER_PAIR_OUTPUTS.bind_arguments(
            *self._loop_state, is_label, self._coefficients, self._second_values, self._actual
        )

    def _filter_outputs(self, inputs: Inputs, actual: Codes) -> Array:
        if (coefficients := self._coefficients_by_code.get(int(inputs[0][0]))) is None:
            return np.arange(len(actual))
        self._coefficients[:] = coefficients
        self._actual[:] = actual
        return self._undecided_indices[: self._loop()]


def _compute_row_coefficients(operation: Operation, codes: Codes) -> dict[int, Array]:
    """Return (x, f, g) for each x in `codes` that the filter can handle. Other rows are checked elementwise.

    g is the exact value at a second argument of 1. For a label, f is that at 0; for a factor, it equals g.
    """
    x = operation.input_format.decode(codes)
    g, is_usable = _evaluate_curve(operation, codes, 1.0)
    f = g
    if operation.function.takes_label:
        f, is_f_usable = _evaluate_curve(operation, codes, 0.0)
        # MIN_MAGNITUDE replaces any smaller value, so it must not cancel against a number of similar magnitude.
        may_cancel = (np.sign(f) != np.sign(g)) & (np.maximum(abs(f), abs(g)) < MIN_MAGNITUDE * 2.0**200)
        is_usable &= is_f_usable & ~may_cancel & ~np.isinf(f) & ~np.isinf(g) & (np.isnan(f) == np.isnan(g))
    is_usable &= (x != 0) & ~np.isinf(x)  # there a profile may require the exact value
    return dict(zip(codes[is_usable].tolist(), np.column_stack([x, f, g])[is_usable], strict=True))


def _evaluate_curve(operation: Operation, codes: Codes, second_argument: float) -> tuple[Floats, Array]:
    """Return the exact values at `codes` and `second_argument` in float64, and a mask of the usable ones."""
    input_format = operation.input_format
    inputs = codes, input_format.encode(np.full(len(codes), second_argument))
    oracle_values = oracle.evaluate_values(Operation(operation.function, input_format, FLOAT64), inputs)
    high = oracle_values["high"]
    rounded = oracle_values["rounded"]
    values = rounded if operation.function.takes_label else _perturb_off_ties(oracle_values)
    values = np.where((high != 0) & (abs(rounded) < MIN_MAGNITUDE), np.copysign(MIN_MAGNITUDE, high), values)
    is_too_large = np.isfinite(high) & (abs(rounded) > MAX_MAGNITUDE)
    return values, (oracle_values["status"] == DECIDED) & ~is_too_large


def _perturb_off_ties(oracle_values: Array) -> Floats:
    """Return the rounded `oracle_values`, with those very near a short number, such as x / 2, moved away from it.

    The filter then sees on which side of a tie each product lies.
    """
    rounded = oracle_values["rounded"]
    high = oracle_values["high"]
    with np.errstate(invalid="ignore"):
        significand, exponent = np.frexp(rounded)
        short = np.ldexp(np.rint(np.ldexp(significand, SHORT_SIGNIFICAND_BITS)), exponent - SHORT_SIGNIFICAND_BITS)
        residual = (high - short * oracle_values["scale"]) + oracle_values["low"]
        is_near = (abs(residual) > oracle_values["abs_error_bound"]) & (abs(residual) < abs(high) * TIE_PERTURBATION)
        return np.where(is_near, short + np.copysign(short * TIE_PERTURBATION, residual), rounded)

"""The data that Python and the compiled loops share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Scales(NamedTuple):
    """Factors by which a value near either end of float64's range is scaled, so that all its bits are representable."""

    up: float = 2.0**600
    up_below: float = 2.0**-400
    down: float = 2.0**-200
    down_above: float = 2.0**900


SCALES = Scales()
STICKY_RESIDUAL = 2.0**-900  # replaces a residual that would underflow, and keeps its sign
# The values of `RoundingStatus`.
DECIDED = 0.0
AMBIGUOUS = 1.0
UNKNOWN = 2.0

BUCKET_SHIFT = 44  # a float64's sign, exponent and next 8 bits are its key in `Table.bucket_index`
NARROW_COEFFICIENT_COUNT = 8
WIDE_COEFFICIENT_COUNT = 16
DOUBLE_DOUBLE_COUNT = 8  # the number of a wide piece's coefficients that are evaluated in double-double


def make_piece_dtype(coefficient_count: int, double_double_count: int) -> np.dtype[Any]:
    """Return the record type of a table piece.

    Over the piece's inputs, f(x) · scale is an exact part, plus a residual that is a polynomial in u, for |u| ≤ 1.
    """
    return np.dtype(
        [
            ("prescale", "f8"),  # u = x · prescale · step − u_offset, with no rounding; 0 if step is 0
            ("step", "f8"),
            ("is_inverse", "f8"),  # if 1, u = step / (x · prescale). Only in tables for float64
            ("u_offset", "f8"),
            ("multiple", "f8"),  # the exact part is (multiple · x + constant) / divisor
            ("constant", "f8"),
            ("divisor", "f8"),
            ("times_x", "f8"),  # if 1, that is multiplied by x. Only in tables for float32
            ("rel_error_bound", "f8"),  # of the residual; infinite where the mpmath oracle is needed
            ("scale", "f8"),
            ("status", "f8"),
            ("exponent_offset", "i8"),  # a further factor of 2^−offset, which matters only times a large argument
            ("coefficients", "f8", coefficient_count),
            ("coefficients_lo", "f8", double_double_count),  # the low halves of the first coefficients
        ]
    )


class Table(NamedTuple):
    """A piecewise polynomial approximation of a function, over every float64 bit pattern."""

    pieces: Array
    starts: Array  # the float64 bits of each piece's first input, ascending
    bucket_index: Array  # the index of the piece that contains the first input with these leading bits


class FormatConstants(NamedTuple):
    """The constants of a float format that rounding needs."""

    eps: float
    smallest_normal: float
    max_finite: float
    overflow_value: float  # what a larger number rounds to: infinity, NaN, or `max_finite`
    negative_zero: float  # what a negative number underflows to


class QuantizationConstants(NamedTuple):
    """The constants of an operation's quantized types, for a prefilter. `step` is 0 if the outputs are floats."""

    input_rel_error_bound: float  # of an input decoded to float64
    step: float = 0.0
    zero_point: float = 0.0
    lowest: float = 0.0
    highest: float = 0.0


class OracleValue(NamedTuple):
    """The exact value at one input. The fields from `high` to `flushable_term` are multiplied by `scale`."""

    rounded: float
    high: float  # the exact value t is high + low
    low: float
    ulp: float
    abs_error_bound: float  # a bound on the error of high + low; infinite if `rounded` is undecided
    sensitivity: float  # x f′(x)
    label_sensitivity: float
    cancellation: float  # the sum of the magnitudes of the function's terms, minus |t|
    flushable_term: float  # the magnitude of the term that may be flushed to zero; 0 if there is none
    scale: float
    status: float


class OracleValues(np.ndarray[Any, np.dtype[np.float64]]):
    """An `OracleValue` for each input, stored by column so that loops are vectorised. `values["ulp"]` is a column."""

    @classmethod
    def allocate_empty(cls, count: int) -> "OracleValues":
        """Return `count` uninitialised rows."""
        return np.empty((count, len(OracleValue._fields)), order="F").view(cls)

    @classmethod
    def from_rows(cls, rows: Sequence[OracleValue]) -> "OracleValues":
        """Return `rows` in column-major storage."""
        return np.array(rows, np.float64, order="F").reshape(-1, len(OracleValue._fields), order="F").view(cls)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return np.asarray(self)[:, OracleValue._fields.index(key)]
        columns = np.asarray(self).T
        is_index_array = isinstance(key, np.ndarray) and key.dtype != bool
        return (columns.take(key, 1) if is_index_array else np.ascontiguousarray(columns[:, key])).T.view(OracleValues)

    def __setitem__(self, key: Any, value: Any) -> None:
        np.asarray(self)[(slice(None), OracleValue._fields.index(key)) if isinstance(key, str) else key] = value


SHIFT, FACTOR, LABEL = range(3)  # the role of a function's second argument


class ErrorSpec(NamedTuple):
    """A profile's parameters for one operation. `sigref.profiles.schema` defines them; flags are 0 or 1."""

    ulp: float
    ulp_per_x: float
    absolute: float
    relative: float
    normal_relative: float
    normal_relative_per_x: float
    input_error: float
    input_error_cap: float
    cancellation: float
    slope_error: float
    or_absolute: float
    or_relative: float
    or_steps: float
    range: float
    or_absolute_up_to_result: float
    or_absolute_up_to_input: float
    or_absolute_from_input: float
    exponential_cap: float
    rounded_reference: float
    float64_reference: float
    exact_labels: float
    exact_limits: float
    exact_at_zero: float
    signed_zero: float
    zero_keeps_sign: float
    limit_keeps_sign: float
    nan_inputs: float
    subnormal_inputs_as_zero: float
    subnormal_inputs_as_normal: float
    flush_to_zero: float
    flush_to_subnormal: float
    flush_keeps_sign: float
    flush_toward_zero: float
    flush_times_x: float
    flush_times_constant: float  # the formula's constant factor, or 0
    flush_terms: float
    beside_joints: float
    by_gate: float
    nan_at_infinity: float
    nan_takes_a_step: float
    saturate: float
    overflow_within_tolerance: float
    same_bits: float
    monotone: float
    # Properties of the function and the output type.
    ignores_zero_sign: float
    times_x: float
    underflow_input: float  # below this magnitude, the formula scales x to a subnormal
    exponent_offset: float  # −log2 of the formula's constant factor, if that is below 1
    min_input: float
    max_input: float
    max_finite_input: float
    min_output: float
    max_output: float
    eps: float
    smallest_normal: float
    max_finite: float
    overflow_value: float
    precision: float


ERROR_SPEC_DTYPE = np.dtype(
    [(name, "f8") for name in ErrorSpec._fields]
)  # the form in which the loops take an `ErrorSpec`

# The status of an output is one byte: a kind, and flags. Result files have only the kinds in KIND_NAMES.
KIND_NAMES = ("pass", "value", "zero", "range", "nan")
PASS, WRONG_VALUE, EARLY_ZERO, OUT_OF_RANGE, WRONG_NAN, WRONG_INFINITY, INFINITELY_OUT_OF_RANGE = range(7)
EXEMPT = 1  # the output passes only by an exemption
UNCHECKED = 2  # any output passes
FAILS = 128  # set in every failing kind, which distinguishes them from those two
KIND_MASK = FAILS | 7
MISROUNDED = 8
FLUSHED = 16
RANGE_VIOLATION = 32
UNDECIDED = 64
# The counters have a cell for each of these in each region.
COUNTED_KINDS = (PASS, EXEMPT, UNCHECKED, *(FAILS | kind for kind in range(WRONG_VALUE, INFINITELY_OUT_OF_RANGE + 1)))
KIND_COUNT = len(COUNTED_KINDS)

# Regions of the x axis: four per binade between these magnitudes, one on each side of them, and one for NaN.
REGION_SHIFT = 50
REGION_FLOOR = 2.0**-28
REGION_CEILING = 2.0**12
REGIONS_PER_SIDE = 4 * 40 + 2
REGION_COUNT = 2 * REGIONS_PER_SIDE + 1

ERROR_THRESHOLDS = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 256.0, 65536.0)
LOWEST, HIGHEST, WORST = range(3)  # the samples kept for each region and kind
SAMPLE_DTYPE = np.dtype([("x", "f8"), ("error", "f8"), ("first", "u8"), ("second", "u8"), ("actual", "u8")])
TOTALS_DTYPE = np.dtype(
    [
        ("misrounded", "i8"),
        ("flushed", "i8"),
        ("range_breaks", "i8"),
        ("failed_tier_count", "i8"),  # the number of accuracy tiers, from `exact` down, that some output has failed
        ("max_absolute_error", "f8"),
        ("error_sum", "f8"),  # of quantized outputs only
        ("beyond", "i8", len(ERROR_THRESHOLDS)),  # the number of errors above each threshold
    ]
)


class ErrorCounters(NamedTuple):
    """The running statistics of checked outputs. A cell is one kind in one region."""

    totals: Array  # one record
    counts: Array  # by region, then kind
    samples: Array  # by region, then kind, then role
    extremes: Array  # the minimum and the maximum signed error of each region, and then of each failing cell


TIER_COUNT = 5
MAX_CALL_LENGTH = 1 << 16  # the maximum number of outputs in one call of a prefilter
ROUNDING_BLOCK_SIZE = 256  # inputs that are rounded together; the scratch buffer has three floats for each
TILE_SIZE = 1 << 12
LONG_TILE_SIZE = 1 << 16  # for outputs whose codes are constant or consecutive
CONSTANT = 256  # set in the union of a code range's flags if all its outputs are equal


class Scratch(NamedTuple):
    """The work buffers of a fast path."""

    errors: Array  # LONG_TILE_SIZE elements for a code range; TILE_SIZE for a prefilter
    flags: Array  # TILE_SIZE elements
    profile_tier: int  # the index of the accuracy tier that has the deciding error spec, or −1

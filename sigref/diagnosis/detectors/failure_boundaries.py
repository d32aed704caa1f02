"""Causes that are recognized by the x at which failures begin. Each detector takes a side, in outward order."""

import math
from collections.abc import Iterator

import numpy as np

from sigref.diagnosis.sampled_curve import SampledCurve
from sigref.expressions.graph import Formula, Op, walk_nodes
from sigref.formats.registry import COMMON_FLOATS, FloatFormat
from sigref.functions.operation import Operation
from sigref.results.causes import Cause, CauseKind

Boundary = tuple[float, float]  # the last x that passes, and the first that fails

LN2 = math.log(2)
OVERFLOW_FIX = "Reorder the products, or return the limit for large x."
ARITHMETIC_OPS = (Op.NUMBER, Op.PI, Op.ARGUMENT, Op.ADD, Op.MULTIPLY, Op.DIVIDE, Op.POWER, Op.SQRT)
MIN_WIDE_MAX_FINITE = 1e30  # of a type with the exponent range of float32, or more
MAX_NARROW_EXP_ARGUMENT = 12  # above the logarithm of float16's maximum
PERSISTENCE_RATIO = 1.002  # failures must continue from a boundary to this multiple of it
# The relative tolerances within which a boundary must match a threshold.
BOUNDARY_RTOL = 0.005
EXPONENT_FIELD_RTOL = 5e-5
FIELD_WRAP_RTOL = 0.02
LAST_BINADE_RTOL = 0.001
# The maximum relative distance of each end of a boundary from the threshold that it brackets.
MAX_EXP_BRACKET = 0.3
MAX_TERM_BRACKET = 0.1
MAX_FIRST_NEGATIVE_MAGNITUDE = 2.0**-10  # NaN must begin below this to count as affecting every negative x
# Range reduction. The first three are arguments of exp.
MIN_REDUCTION_ARGUMENT = 60
MAX_REDUCTION_ARGUMENT = 2.0**66
MIN_INTEGER_OVERFLOW_ARGUMENT = 2.0**14
MIN_REDUCTION_SPAN_RATIO = 1.001  # between the last wrong x and the first


def find_boundary(side: SampledCurve) -> Boundary | None:
    """Return where the failures of `side` begin, or None unless they begin at a finite x and persist beyond it."""
    first = int(side.is_wrong.argmax())
    if not first or not np.isfinite(side.x[first]):
        return None
    last_correct = side.x[first - 1]
    first_wrong = side.x[first]
    dense = side.sample_between(last_correct, first_wrong, 256)
    if len(dense) and (index := int((dense.symptoms == side.symptoms[first]).argmax())):
        last_correct = dense.x[index - 1]
        first_wrong = dense.x[index]
    beyond = side.sample_between(first_wrong, first_wrong * PERSISTENCE_RATIO, 32)
    is_persistent = side.is_wrong[first : first + 4].all() or (len(beyond) > 8 and beyond.is_wrong.all())
    return (float(last_correct), float(first_wrong)) if is_persistent else None


def list_compute_formats(operation: Operation) -> list[FloatFormat]:
    """Return the float types in which a kernel of `operation` may compute, its output type first."""
    formats = [COMMON_FLOATS[name] for name in ("float16", "float32", "float64")]
    if output_format := operation.output_format.as_float:
        formats.insert(0, output_format)
    return list(dict.fromkeys(formats))


def is_at_exp_overflow(side: SampledCurve, boundary: Boundary) -> bool:
    """Return True if an exponential, or a power of one, overflows at `boundary`.

    In a type other than the output's, only the exponential and its square count.
    """
    beyond = side.select_samples(side.is_wrong & (abs(side.x) >= abs(boundary[1])))
    if (float_format := side.operation.output_format.as_float) and len(beyond):
        is_huge = np.minimum(abs(beyond.expected), abs(beyond.actual)) > float_format.max_finite / 2
        if np.all(np.isfinite(beyond.actual) & is_huge):
            return False  # the exact value overflows there, and the kernel saturates
    output_limit, *other_limits = (math.log(dtype.max_finite) for dtype in list_compute_formats(side.operation))
    thresholds = [output_limit / power for power in (1 / 2, 1, 2, 3, 4)] + other_limits
    thresholds += [limit / 2 for limit in other_limits if limit > MAX_NARROW_EXP_ARGUMENT]
    thresholds.append(output_limit + LN2)  # of sinh and cosh
    if output_limit < MAX_NARROW_EXP_ARGUMENT:  # float16 hardware may lack the top binade
        thresholds.append(output_limit - LN2)
    return _is_at_threshold(side, boundary, thresholds)


def make_exp_overflow_cause(x: float) -> Cause:
    """Return the cause for an exponential that overflows from `x` outward."""
    evidence = f"outputs fail from x = {x:.6g}, where an exponential overflows"
    return Cause(CauseKind.EXP_OVERFLOW, evidence, "Split on the sign of x, and take the exponential of −|x| only.")


def detect_exp_overflow(side: SampledCurve) -> Cause | None:
    """Detect failures that begin where an exponential overflows."""
    if (boundary := find_boundary(side)) and _has_degenerate_outputs(side) and is_at_exp_overflow(side, boundary):
        return make_exp_overflow_cause(boundary[1])
    return None


def detect_exponent_field_overflow(side: SampledCurve) -> Cause | None:
    """Detect failures that begin where x / ln 2, rounded or truncated, overflows a wide type's exponent field.

    That is slightly before the exponential overflows.
    """
    if not (boundary := find_boundary(side)) or not _has_exponential(side) or not _has_degenerate_outputs(side):
        return None
    formats = list_compute_formats(side.operation)
    max_exponents = [math.log2(dtype.max_finite) for dtype in formats if dtype.max_finite > MIN_WIDE_MAX_FINITE]
    field_thresholds = [(round(exponent) - offset) * LN2 for exponent in max_exponents for offset in (0.5, 1, 1.5)]
    overflow_thresholds = [exponent * LN2 for exponent in max_exponents]
    is_at_field_limit = _is_at_threshold(side, boundary, field_thresholds, EXPONENT_FIELD_RTOL)
    if is_at_field_limit and not _is_at_threshold(side, boundary, overflow_thresholds, EXPONENT_FIELD_RTOL):
        return _make_range_reduction_cause(boundary[1])
    return None


def detect_intermediate_overflow(side: SampledCurve) -> Cause | None:
    """Detect failures that begin where a small multiple or power of x, or a term of the formula, overflows."""
    if not (boundary := find_boundary(side)) or not _has_degenerate_outputs(side):
        return None
    prefix = f"outputs fail from x = {boundary[1]:.6g}"
    for dtype in list_compute_formats(side.operation):
        for power, name, factors in ((1, "x", range(1, 7)), (2, "x²", (1, 3)), (3, "x³", (1,))):  # (x³)' = 3 x²
            low, high = dtype.max_finite ** (1 / power) / np.abs(boundary[::-1])
            has_simple_factor = any(
                low * (1 - BOUNDARY_RTOL) <= factor ** (1 / power) <= high * (1 + BOUNDARY_RTOL) for factor in factors
            )
            # Near a wide type's maximum no other fault begins. In a narrow type only a simple factor is evidence.
            if has_simple_factor or (dtype.max_finite > MIN_WIDE_MAX_FINITE and 1 / 32 < low < 32):
                evidence = f"{prefix}, where a multiple of {name} overflows {dtype.name}"
                return Cause(CauseKind.OVERFLOW, evidence, OVERFLOW_FIX)
        for node in _find_arithmetic_nodes(side.operation.function.expression):
            low, high = abs(side.evaluate_formula(np.array(boundary), node)) / dtype.max_finite
            if _brackets_value(low, high, 1, BOUNDARY_RTOL, MAX_TERM_BRACKET):
                evidence = f"{prefix}, where a term of the formula overflows {dtype.name}"
                return Cause(CauseKind.OVERFLOW, evidence, OVERFLOW_FIX)
    return None


def detect_negative_argument(side: SampledCurve) -> Cause | None:
    """Detect NaN for every negative normal x. The caller must have established that the positive side has none."""
    float_format = side.operation.input_format.as_float
    if not float_format:
        return None
    negative = side.select_samples(np.isfinite(side.x) & (side.x <= -float_format.smallest_normal))
    if len(negative) and np.isnan(negative.actual).all() and negative.x.max() > -MAX_FIRST_NEGATIVE_MAGNITUDE:
        fix = "Multiply instead of calling pow, or select the branch before evaluating it."
        return Cause(CauseKind.NEGATIVE_ARGUMENT, "every negative input gives NaN, and the positive ones do not", fix)
    return None


def detect_exp_underflow(side: SampledCurve) -> Cause | None:
    """Detect a division by, or a logarithm of, an exponential that underflows or a sigmoid that rounds to 0 or 1."""
    wrong_outputs = side.actual[side.is_wrong]
    if not (boundary := find_boundary(side)) or np.isfinite(wrong_outputs).any() or not _has_degenerate_outputs(side):
        return None
    thresholds = []
    for dtype in list_compute_formats(side.operation):
        subnormal_threshold = -math.log(dtype.decode_scalar(1))
        thresholds += [-math.log(dtype.smallest_normal), subnormal_threshold, subnormal_threshold + LN2]
        thresholds += [dtype.precision * LN2, (dtype.precision + 1) * LN2]  # where the sigmoid rounds to 1
    has_log = any(node.op is Op.LOG for node in walk_nodes(side.operation.function.expression))
    if has_log and np.isinf(wrong_outputs).all() and _is_at_threshold(side, boundary, thresholds):
        evidence = f"outputs are infinite from x = {boundary[1]:.6g}, where the sigmoid rounds to 0 or 1"
        return Cause(CauseKind.LOG_OF_UNDERFLOW, evidence, "Use min(x, 0) − log1p(exp(−|x|)) for its logarithm.")
    if np.isnan(wrong_outputs).all() and _is_at_threshold(side, boundary, thresholds):
        evidence = f"outputs are NaN from x = {boundary[1]:.6g}, where a term rounds to 0 and gives 0 / 0 or 0 · inf"
        return Cause(CauseKind.ZERO_OVER_ZERO, evidence, "Cancel that term algebraically, or return the limit there.")
    return None


def detect_range_reduction_overflow(side: SampledCurve) -> Cause | None:
    """Detect failures that begin long after the function has saturated, where x / ln 2 overflows an integer.

    That may be an exponent field, a conversion to an integer, or rounding by adding 2^23.
    """
    wrong_indices = np.flatnonzero(side.is_wrong)
    if len(wrong_indices) < 4:
        return None
    first, last = wrong_indices[[0, -1]]
    first_wrong = float(side.x[first])
    argument = max(_list_exp_arguments(side, first_wrong))
    if not first or not MIN_REDUCTION_ARGUMENT < argument < MAX_REDUCTION_ARGUMENT:
        return None
    if abs(side.x[last]) < MIN_REDUCTION_SPAN_RATIO * abs(first_wrong):
        return None
    if not _has_exponential(side) or not side.is_gross[side.is_wrong].any():
        return None
    boundary = find_boundary(side) or (float(side.x[first - 1]), first_wrong)
    is_degenerate = _has_degenerate_outputs(side)
    field_thresholds = [
        (2.0**bits + offset) * LN2 / divisor for bits in (7, 8, 10, 11) for offset in (-1, 1) for divisor in (1, 2)
    ]
    integer_thresholds = [2.0**bits * unit for bits in range(14, 66) for unit in (1, LN2)]
    if (
        (not is_degenerate and _is_at_threshold(side, boundary, field_thresholds, FIELD_WRAP_RTOL))
        # The exponent field of float32 is zero one binade before the exponential overflows.
        or _is_at_threshold(side, boundary, [127 * LN2], LAST_BINADE_RTOL)
        or _is_at_threshold(side, boundary, integer_thresholds)
        or (argument > MIN_INTEGER_OVERFLOW_ARGUMENT and not is_degenerate)
    ):
        return _make_range_reduction_cause(boundary[1])
    return None


def _make_range_reduction_cause(x: float) -> Cause:
    evidence = f"outputs fail from x = {x:.6g}, where x / ln 2 overflows the integer that holds it"
    return Cause(CauseKind.RANGE_REDUCTION, evidence, "Clamp the exponential's argument before reducing it.")


def _find_exponential_nodes(side: SampledCurve) -> list[Formula]:
    """Return the nodes of the formula that a kernel computes with an exponential."""
    return [node for node in walk_nodes(side.operation.function.expression) if node.op in (Op.EXP, Op.TANH, Op.ERF)]


def _has_exponential(side: SampledCurve) -> bool:
    return bool(_find_exponential_nodes(side))


def _find_arithmetic_nodes(formula: Formula) -> Iterator[Formula]:
    """Yield the nodes of `formula` that are algebraic functions of an argument."""
    for node in walk_nodes(formula):
        if node.free_variables and all(descendant.op in ARITHMETIC_OPS for descendant in walk_nodes(node)):
            yield node


def _list_exp_arguments(side: SampledCurve, x: float) -> list[float]:
    """Return the magnitudes at `x` of what a kernel may pass to exp: x, and the arguments in the formula."""
    magnitudes = [abs(x)]
    for node in _find_exponential_nodes(side):
        magnitude = abs(float(side.evaluate_formula(x, node.operands[0])[0]))
        magnitudes.append(magnitude * magnitude if node.op is Op.ERF else magnitude)
    if side.operation.function.times_x:  # x e^u overflows sooner than e^u
        log_x = math.log(max(abs(x), 1))
        magnitudes += [magnitude + log_x if magnitude > 4 else magnitude for magnitude in magnitudes]
    return magnitudes


def _is_at_threshold(
    side: SampledCurve, boundary: Boundary, thresholds: list[float], rtol: float = BOUNDARY_RTOL
) -> bool:
    """Return True if an argument of exp crosses one of `thresholds` at `boundary`, to within `rtol`."""
    brackets = zip(_list_exp_arguments(side, boundary[0]), _list_exp_arguments(side, boundary[1]), strict=True)
    return any(
        _brackets_value(low, high, threshold, rtol, MAX_EXP_BRACKET)
        for low, high in brackets
        for threshold in thresholds
    )


def _brackets_value(low: float, high: float, value: float, rtol: float, max_distance: float) -> bool:
    """Return True if [`low`, `high`], widened by `rtol`, contains `value`, within the relative `max_distance`."""
    return (1 - max_distance) * value < low * (1 - rtol) <= value <= high * (1 + rtol) < (1 + max_distance) * value


def _has_degenerate_outputs(side: SampledCurve) -> bool:
    """Return True if all wrong outputs are typical of an overflow: NaN, ±inf, a constant, or a constant times x."""
    beyond = side.select_samples(slice(int(side.is_wrong.argmax()), None))
    is_finite = np.isfinite(beyond.actual) & np.isfinite(beyond.x)
    wrong = beyond.select_samples((beyond.is_wrong | beyond.is_gross) & is_finite)
    if len(np.unique(wrong.actual)) <= 2:
        return True
    may_scale_with_x = side.operation.function.times_x or np.any(abs(wrong.expected) > 1)
    return bool(may_scale_with_x) and len(np.unique(wrong.actual / wrong.x)) <= 2

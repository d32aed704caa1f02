"""Propagates what a profile accepts for each call in a formula to the formula's output, by interval arithmetic.

A call accepts what its callee accepts. Each operation in its argument, and each on its result, may round once. No
operation amplifies a relative error, except near a root of the formula, so a tail that is lost to cancellation, as in
`1 - sigmoid(x)`, still fails.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np

from sigref import oracle
from sigref.formats.registry import FLOAT32, Codes, FloatFormat, Floats, Format, Mask
from sigref.functions.function import Function
from sigref.functions.operation import Inputs, Operation
from sigref.functions.operator_graph import OPERATORS, Node
from sigref.loops.records import EXEMPT, KIND_MASK, PASS, Array, ErrorSpec
from sigref.profiles.model import Profile

BY_TOLERANCE, BY_EXEMPTION = range(2)  # the rows of `low` and `high`; the second contains the first
MAX_EVALUATION_ERROR = 2.0**-30  # relative: where float64 evaluates the graph less accurately, nothing is propagated
MAX_SMOOTH_ERROR = 0.5  # relative: a larger one, such as that of a flush, does not pass through a nonlinear operator
INWARD_STEP = 2.0**-20  # relative: a candidate on the boundary of a tolerance would need mpmath
SAMPLE_COUNT = 65  # odd, so that every second sample lies between two others
_SELECTING_OPERATORS = ("negative", "abs", "min", "max")  # they never round
_RATIONAL_OPERATORS = (*_SELECTING_OPERATORS, "add", "multiply", "divide")


class Checker(Protocol):
    """The part of `AccuracyChecker` that propagation needs, for the formula and for each callee."""

    operation: Operation
    profile: Profile
    error_spec: ErrorSpec

    def compute_flags(self, inputs: Inputs, y: Floats, oracle_values: Array) -> tuple[Array, Floats, bool]:
        """Return the status flags of the outputs `y`, their signed errors in ULP, and whether any fails."""

    def estimate_endpoints(
        self, inputs: Inputs, oracle_values: Array, *, with_tolerance: bool
    ) -> list[tuple[Array, Floats]]:
        """Return indices into `inputs`, each with an output near an endpoint of an interval that may pass."""


class AcceptedInterval(NamedTuple):
    """For each input: the float64 value of a node, and the values that a correct kernel may have for it."""

    value: Floats
    low: Floats
    high: Floats
    accepts_nan: Mask
    overflow: Floats  # the infinity that follows if the argument of a call overflows; otherwise NaN


def make_exact_interval(value: Floats) -> AcceptedInterval:
    """Return the interval that contains only `value`."""
    endpoints = np.broadcast_to(value, (2, len(value)))
    return AcceptedInterval(value, endpoints, endpoints, np.zeros(len(value), bool), np.full(len(value), np.nan))


class CallTolerance:
    """The accepted intervals of the operation of `checker`, whose formula is `graph`."""

    def __init__(self, checker: Checker, graph: Node, make_checker: Callable[[Operation], Checker]) -> None:
        operation = checker.operation
        assert operation.output_format.as_float
        self._checker = checker
        self._graph = graph
        self._make_checker = make_checker
        self.rounded_nodes = _find_rounded_nodes(graph)
        self._callee_checkers: dict[tuple[Function, FloatFormat], Checker] = {}
        # As for a gate, `by_gate` carries tolerances over. Without it, and in 8 bits, only exemptions carry over.
        self.has_tolerance = bool(checker.error_spec.by_gate) and operation.output_format.bits >= 16
        formats = (operation.output_format.as_float, operation.input_format.as_float or FLOAT32)
        working_format = max(formats, key=lambda candidate: candidate.precision)
        is_narrow = working_format.bits < 16 or (working_format.bits == 16 and not self.has_tolerance)
        self._working_format = FLOAT32 if is_narrow else working_format
        # A 16-bit kernel may also compute the argument in float32. The first format gives the call's value.
        self._argument_formats = [FLOAT32] if self._working_format.bits == 16 else []
        self._argument_formats.append(self._working_format)

    def compute_intervals(self, codes: Codes, oracle_values: Array) -> AcceptedInterval:
        """Return the accepted interval at each input in `codes`, whose oracle values are `oracle_values`.

        `low` and `high` are NaN where nothing is propagated, and `overflow` is NaN unless it is an accepted infinity.
        """
        operation = self._checker.operation
        error_spec = self._checker.error_spec
        x = operation.input_format.decode(codes)
        with np.errstate(all="ignore"):
            exact = oracle_values["high"] / oracle_values["scale"]
            scale = abs(exact)
            if operation.function.curve_shape.changes_sign:
                scale = np.fmax(scale, abs(oracle_values["sensitivity"] / oracle_values["scale"]))
            root = _Propagation(self, x, np.fmax(scale / abs(exact), 1)).evaluate_node(self._graph)
            low = root.low
            high = root.high
            if operation.output_format.bits == 64:  # there the graph's own rounding errors are significant
                low, high = (
                    np.where(endpoint == 0, endpoint, endpoint + (exact - root.value)) for endpoint in (low, high)
                )
            elif self.has_tolerance and operation.output_format != self._working_format:
                low, high = _include_rounded(operation.output_format, low, high)
            requires_exact = (np.isinf(x) & bool(error_spec.exact_limits)) | ((x == 0) & bool(error_spec.exact_at_zero))
            requires_exact &= (exact == oracle_values["rounded"]) & (oracle_values["low"] == 0)
            is_usable = (abs(root.value - exact) <= MAX_EVALUATION_ERROR * scale) & ~requires_exact
            low = np.where(is_usable, np.minimum(low, exact), np.nan)
            high = np.where(is_usable, np.maximum(high, exact), np.nan)
        if error_spec.range:
            low = np.maximum(low, error_spec.min_output)
            high = np.minimum(high, error_spec.max_output)
        is_overflow = np.isinf(root.overflow) & np.isfinite(x) & (np.sign(root.overflow) == np.sign(exact))
        if error_spec.range:
            is_overflow &= (error_spec.min_output <= root.overflow) & (root.overflow <= error_spec.max_output)
        return AcceptedInterval(exact, low, high, root.accepts_nan, np.where(is_overflow, root.overflow, np.nan))

    def may_accept_any(self, codes: Codes, y: Floats) -> bool:
        """Return False if each output in `y` is far outside its interval, for many closely spaced, ordered `codes`.

        It computes the intervals of a sample and interpolates between them, which keeps a sweep of a wrong kernel fast.
        """
        if len(codes) <= 4 * SAMPLE_COUNT:
            return True
        operation = self._checker.operation
        sample = codes[np.linspace(0, len(codes) - 1, SAMPLE_COUNT).astype(np.intp)]
        intervals = self.compute_intervals(sample, oracle.evaluate_values(operation, (sample,)))
        if intervals.accepts_nan.any() or np.isinf(intervals.overflow).any():
            return True
        is_usable = np.isfinite(intervals.low[BY_EXEMPTION])
        if not is_usable.all():
            return bool(is_usable.any())
        positions = sample.astype(np.float64)
        exact = intervals.value
        interpolation_error = abs(np.interp(positions[1::2], positions[::2], exact[::2]) - exact[1::2]).max()
        radius = 4 * ((intervals.high - intervals.low).max() + interpolation_error)
        with np.errstate(invalid="ignore"):
            return bool((abs(y - np.interp(codes, positions, exact)) <= radius).any())

    def include_rounding(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Return the interval from `low` to `high`, widened by one rounding to the working format."""
        return _include_rounded(self._working_format, low, high) if self.has_tolerance else (low, high)

    def evaluate_call(self, callee: Function, argument: AcceptedInterval, is_valid: Mask) -> AcceptedInterval:
        """Return what `callee` accepts for the values of `argument`, each of which may be rounded once.

        `is_valid` is False where the argument is infinite only by an intermediate overflow, which is never exempt.
        """
        value = None
        intervals = []
        accepts_nan = argument.accepts_nan
        overflow = np.full(len(accepts_nan), np.nan)
        for argument_format in self._argument_formats:
            checker = self._get_callee_checker(callee, argument_format)
            codes = argument_format.encode(argument.value)
            oracle_values = oracle.evaluate_values(checker.operation, (codes,))
            if value is None:  # to first order, the value at the unrounded argument
                relative_offset = np.nan_to_num(argument.value / argument_format.decode(codes) - 1, posinf=0, neginf=0)
                correction = np.nan_to_num(oracle_values["sensitivity"] * relative_offset, posinf=0, neginf=0)
                value = (oracle_values["high"] + correction) / oracle_values["scale"]
            if not self._checker.profile.covers_operation(checker.operation):
                continue
            low, high, is_nan_accepted = self._find_accepted_outputs(checker, codes, oracle_values)
            accepts_nan = accepts_nan | (is_nan_accepted & is_valid)
            is_infinite = np.isinf(argument_format.decode(codes))
            if self.has_tolerance:
                overflow = np.where(
                    is_infinite & is_valid & np.isinf(oracle_values["high"]), oracle_values["high"], overflow
                )
            is_overflow = is_infinite & np.isfinite(argument.value)
            intervals.append(np.where(is_overflow, np.nan, [low, high]))
            for endpoints, row in product((argument.low, argument.high), (BY_TOLERANCE, BY_EXEMPTION)):
                endpoint_codes = argument_format.encode(endpoints[row])
                is_new = endpoint_codes != (argument_format.encode(endpoints[BY_TOLERANCE]) if row else codes)
                if len(indices := np.flatnonzero(is_new & np.isfinite(argument_format.decode(endpoint_codes)))):
                    shifted = endpoint_codes[indices]
                    interval = np.full((2, 2, len(codes)), np.nan)
                    interval[:, :, indices] = self._find_accepted_outputs(
                        checker, shifted, oracle.evaluate_values(checker.operation, (shifted,)), is_shifted=True
                    )[:2]
                    interval[:, :row] = np.nan
                    intervals.append(interval)
        assert value is not None
        hull = np.stack([np.broadcast_to(value, (2, 2, len(value))), *intervals])
        return AcceptedInterval(value, np.fmin.reduce(hull[:, 0]), np.fmax.reduce(hull[:, 1]), accepts_nan, overflow)

    def _get_callee_checker(self, callee: Function, argument_format: FloatFormat) -> Checker:
        key = callee, argument_format
        if key not in self._callee_checkers:
            self._callee_checkers[key] = self._make_checker(
                Operation(callee, argument_format, self._checker.operation.output_format)
            )
        return self._callee_checkers[key]

    def _find_accepted_outputs(
        self, checker: Checker, codes: Codes, oracle_values: Array, *, is_shifted: bool = False
    ) -> tuple[Floats, Floats, Mask]:
        """Return the minimum and maximum outputs that `checker` accepts at `codes`, and where it accepts NaN.

        `is_shifted` says that `codes` already deviate from the call's argument, so that their exact values count too.
        """
        exact = oracle_values["high"] / oracle_values["scale"]
        low = np.full((2, len(codes)), np.nan)
        if self.has_tolerance or is_shifted:
            low[:] = exact
        high = low.copy()
        for all_indices, all_endpoints in checker.estimate_endpoints(
            (codes,), oracle_values, with_tolerance=self.has_tolerance
        ):
            # The exact value needs no check, and checking it would need mpmath.
            is_distinct = all_endpoints != exact[all_indices]
            indices = all_indices[is_distinct]
            endpoints = all_endpoints[is_distinct]
            target = exact[indices]
            candidates = np.where(
                endpoints == 0, endpoints, np.nextafter(endpoints + (target - endpoints) * INWARD_STEP, target)
            )
            candidates = np.clip(candidates, checker.error_spec.min_output, checker.error_spec.max_output)
            kinds = checker.compute_flags((codes[indices],), candidates, oracle_values[indices])[0] & KIND_MASK
            is_tolerated = (kinds == PASS) & self.has_tolerance
            for row, is_accepted in enumerate((is_tolerated, is_tolerated | (kinds == EXEMPT))):
                accepted = np.where(is_accepted & np.isfinite(candidates), candidates, np.nan)
                low[row, indices] = np.fmin(low[row, indices], accepted)
                high[row, indices] = np.fmax(high[row, indices], accepted)
        accepts_nan = np.isinf(checker.operation.input_format.decode(codes))
        if len(indices := np.flatnonzero(accepts_nan)):
            flags = checker.compute_flags((codes[indices],), np.full(len(indices), np.nan), oracle_values[indices])[0]
            accepts_nan[indices] = flags & KIND_MASK == EXEMPT
        return low, high, accepts_nan


class _Propagation:
    """One pass over a graph at the inputs `x`. An operation may amplify a relative error by `max_amplification`."""

    def __init__(self, tolerance: CallTolerance, x: Floats, max_amplification: Floats) -> None:
        self._tolerance = tolerance
        self._x = x
        self._max_amplification = max_amplification
        self._intervals: dict[Node, AcceptedInterval] = {}

    def evaluate_node(self, node: Node) -> AcceptedInterval:
        """Return the accepted interval of `node`."""
        if node not in self._intervals:
            self._intervals[node] = self._apply_operator(
                node, [self.evaluate_node(operand) for operand in node.operands]
            )
        return self._intervals[node]

    def _apply_operator(self, node: Node, operands: list[AcceptedInterval]) -> AcceptedInterval:
        if not operands:
            return make_exact_interval(self._x if node.operator == "x" else np.full(len(self._x), node.value))
        if node.callee:
            is_valid = np.isfinite(operands[0].value) | np.isinf(self._x) | _is_rational(node.operands[0])
            call = self._tolerance.evaluate_call(node.callee, operands[0], is_valid)
            return _merge_inlined_formula(call, operands[1]) if len(operands) == 2 else call
        apply = OPERATORS[node.operator]
        value = apply(*(operand.value for operand in operands))
        if node not in self._tolerance.rounded_nodes or value.dtype == bool:
            return make_exact_interval(value)
        if node.operator == "where":
            condition, if_true, if_false = operands
            return AcceptedInterval(*(np.where(condition.value, a, b) for a, b in zip(if_true, if_false, strict=True)))
        if node.operator == "add":
            weights = [np.fmin(self._max_amplification * abs(value / operand.value), 1) for operand in operands]
            pairs = list(zip(weights, operands, strict=True))
            low = value + sum(weight * (operand.low - operand.value) for weight, operand in pairs)
            high = value + sum(weight * (operand.high - operand.value) for weight, operand in pairs)
        elif node.operator in ("multiply", *_SELECTING_OPERATORS) or _is_positive_power(node):
            low, high = _apply_to_corners(apply, value, operands)
        else:
            low, high = self._apply_nonlinear(node, value, operands)
        low = np.fmin(low, value)
        high = np.fmax(high, value)
        if node.operator not in _SELECTING_OPERATORS:
            low, high = self._tolerance.include_rounding(low, high)
        accepts_nan = np.any([operand.accepts_nan for operand in operands], axis=0)
        return AcceptedInterval(value, low, high, accepts_nan, _propagate_overflow(node, operands))

    def _apply_nonlinear(self, node: Node, value: Floats, operands: list[AcceptedInterval]) -> tuple[Floats, Floats]:
        """Return the interval of `node`, with a relative error of at most the sum of those of `operands`."""
        total_error = np.zeros((2, len(value)))
        bounded = []
        for index, operand in enumerate(operands):
            error = np.maximum(operand.high - operand.value, operand.value - operand.low) / abs(operand.value)
            is_numerator = node.operator == "divide" and index == 0
            is_propagated = (error < MAX_SMOOTH_ERROR) | is_numerator
            total_error += np.where(is_propagated, np.nan_to_num(error), 0)
            endpoints = []
            for endpoint in (operand.low, operand.high):
                tolerated = np.where(is_propagated[BY_TOLERANCE], endpoint[BY_TOLERANCE], operand.value)
                endpoints.append(np.where(is_propagated, endpoint, tolerated))
            bounded.append(operand._replace(low=endpoints[0], high=endpoints[1]))
        low, high = _apply_to_corners(OPERATORS[node.operator], value, bounded)
        if node.operator == "divide":
            return low, high
        radius = abs(value) * total_error.max(axis=0) * self._max_amplification
        return np.fmax(low, value - radius), np.fmin(high, value + radius)


def _find_rounded_nodes(graph: Node) -> set[Node]:
    """Return the nodes of `graph` that may round: those that depend on a call, and those in the argument of one."""
    visited = set()
    pending = [(graph, False)]
    while pending:
        if (item := pending.pop()) not in visited:
            visited.add(item)
            node, is_in_argument = item
            for index, operand in enumerate(node.operands):
                pending.append((operand, is_in_argument or (node.operator == "call" and index == 0)))
    return {node for node, is_in_argument in visited if is_in_argument or node.callees}


def _propagate_overflow(node: Node, operands: list[AcceptedInterval]) -> Floats:
    """Return the infinity that `node` gives where one of `operands` has overflowed, and NaN elsewhere."""
    has_overflowed = [np.isinf(operand.overflow) for operand in operands]
    if node.operator not in _RATIONAL_OPERATORS or not np.any(has_overflowed):
        return np.full(len(operands[0].value), np.nan)
    values = [
        np.where(mask, operand.overflow, operand.value) for mask, operand in zip(has_overflowed, operands, strict=True)
    ]
    result = OPERATORS[node.operator](*values)
    return np.where(np.any(has_overflowed, axis=0) & np.isinf(result), result, np.nan)


@lru_cache(maxsize=256)
def _is_rational(node: Node) -> bool:
    """Return True if `node` has only the four arithmetic operations and selections."""
    return not node.operands or (node.operator in _RATIONAL_OPERATORS and all(map(_is_rational, node.operands)))


def _is_positive_power(node: Node) -> bool:
    """Return True if `node` is a positive constant power, which is as well conditioned as a product."""
    return node.operator == "power" and node.operands[1].value > 0


def _apply_to_corners(
    apply: Callable[..., Floats], value: Floats, operands: list[AcceptedInterval]
) -> tuple[Floats, Floats]:
    """Return the minimum and maximum of `value` and of `apply` at the endpoints of `operands`, ignoring NaN."""
    low = high = value
    for corner in product(*((operand.low, operand.high) for operand in operands)):
        result = apply(*corner)
        low = np.fmin(low, result)
        high = np.fmax(high, result)
    return low, high


def _merge_inlined_formula(call: AcceptedInterval, formula: AcceptedInterval) -> AcceptedInterval:
    """Return the hull of a user-defined `call` and its inlined `formula`, where float64 evaluates that well."""
    is_accurate = abs(formula.value - call.value) <= MAX_EVALUATION_ERROR * abs(call.value)
    low, high = (
        np.where(is_accurate, np.where(endpoint == 0, endpoint, endpoint + (call.value - formula.value)), np.nan)
        for endpoint in (formula.low, formula.high)
    )
    accepts_nan = call.accepts_nan | formula.accepts_nan
    overflow = np.fmax(call.overflow, formula.overflow)
    return AcceptedInterval(call.value, np.fmin(call.low, low), np.fmax(call.high, high), accepts_nan, overflow)


def _include_rounded(float_format: Format, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Return the interval from `low` to `high`, widened to their roundings in `float_format` unless those overflow."""
    rounded_low, rounded_high = (float_format.decode(float_format.encode(endpoint)) for endpoint in (low, high))
    return (
        np.where(np.isfinite(rounded_low), np.minimum(low, rounded_low), low),
        np.where(np.isfinite(rounded_high), np.maximum(high, rounded_high), high),
    )

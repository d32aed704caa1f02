"""Compares outputs with the exact values under a profile.

The compiled acceptance loop sees only one input and its exact value. An output that it rejects may still pass here: a
subnormal or NaN input may be read as another input, an input near a breakpoint may take the other branch, a gated
output may be a product, and a user's formula accepts IEEE 754's special values and the errors of its calls.
"""

from collections.abc import Iterator
from functools import cache, cached_property, partial
from itertools import chain, product

import numpy as np

from sigref import oracle
from sigref.accuracy import gated_outputs
from sigref.accuracy.call_tolerance import BY_EXEMPTION, BY_TOLERANCE, CallTolerance
from sigref.accuracy.special_values import find_special_values
from sigref.expressions.segments import Breakpoint
from sigref.formats.registry import Codes, Floats, Mask
from sigref.functions.catalog import Pairing, Trait
from sigref.functions.operation import Inputs, Operation
from sigref.functions.operator_graph import build_graph
from sigref.jit import entry_points
from sigref.loops.records import (
    ERROR_SPEC_DTYPE,
    EXEMPT,
    FAILS,
    FLUSHED,
    INFINITELY_OUT_OF_RANGE,
    KIND_MASK,
    MISROUNDED,
    OUT_OF_RANGE,
    PASS,
    RANGE_VIOLATION,
    UNCHECKED,
    UNDECIDED,
    WRONG_INFINITY,
    WRONG_VALUE,
    Array,
    OracleValues,
)
from sigref.profiles.model import Profile

_REPORTED_KINDS = {WRONG_INFINITY: WRONG_VALUE, INFINITELY_OUT_OF_RANGE: OUT_OF_RANGE}
# Maps the status flags of an output to the index of its kind in KIND_NAMES.
KIND_BY_FLAGS = np.array(
    [_REPORTED_KINDS.get(byte & 7, byte & 7) if byte & FAILS else PASS for byte in range(256)], np.uint8
)


@cache
def precompile_acceptance_loops() -> None:
    """Start compiling the loops that every checker needs."""
    error_specs = np.empty(0, ERROR_SPEC_DTYPE)
    floats = np.empty(0)
    flags = np.empty(0, np.uint8)
    oracle_values = OracleValues.allocate_empty(0)
    entry_points.CLASSIFY_OUTPUTS.precompile_for(error_specs, floats, floats, oracle_values, flags, floats)
    entry_points.COMPUTE_TOLERANCES.precompile_for(error_specs, floats, oracle_values, floats, floats)


class AccuracyChecker:
    """Decides which outputs of `operation` pass under `profile`.

    With `follows_calls`, a user's formula also accepts the errors of the functions that it calls. In the methods,
    `actual` holds outputs as codes, and `y` holds them as stored values.
    """

    def __init__(self, operation: Operation, profile: Profile, *, follows_calls: bool = True) -> None:
        self.operation = operation
        self.profile = profile
        self._follows_calls = follows_calls
        oracle.validate_declarations(operation.function)
        self.error_spec = profile.resolve_error_spec(operation)
        self.error_spec_record = np.array(self.error_spec).view(ERROR_SPEC_DTYPE)
        precompile_acceptance_loops()

    def get_checked_mask(self, inputs: Inputs) -> Mask:
        """Return False for the `inputs` at which any output passes: the profile excludes them, or the oracle fails."""
        is_checked = np.empty(len(inputs[0]), bool)
        for chunk, oracle_values in oracle.evaluate_in_chunks(self.operation, inputs):
            chunk_inputs = tuple(codes[chunk] for codes in inputs)
            flags = self._classify_by_error_spec(chunk_inputs, oracle_values["rounded"].copy(), oracle_values)[0]
            is_checked[chunk] = flags != UNCHECKED
        return is_checked

    def accepts_outputs(self, inputs: Inputs, actual: Codes, oracle_values: Array | None = None) -> Mask:
        """Return a mask of the outputs in `actual` that pass. `oracle_values` are evaluated at `inputs` if omitted."""
        if oracle_values is None:
            oracle_values = oracle.evaluate_values(self.operation, inputs)
        flags, _, _ = self.compute_flags(inputs, self.operation.output_format.to_stored_values(actual), oracle_values)
        return np.less(flags, FAILS)

    def classify_outputs(self, inputs: Inputs, actual: Codes, oracle_values: Array) -> tuple[Array, Floats]:
        """Return the index in `KIND_NAMES` of each output in `actual`, and its signed error in ULP."""
        flags, errors, _ = self.compute_flags(
            inputs, self.operation.output_format.to_stored_values(actual), oracle_values
        )
        return KIND_BY_FLAGS[flags], errors

    def compute_flags(self, inputs: Inputs, y: Floats, oracle_values: Array) -> tuple[Array, Floats, bool]:
        """Return the status flags of the outputs `y`, their signed errors in ULP, and whether any fails.

        `oracle_values` are refined in place where they are too imprecise to decide a status.
        """
        flags, errors, has_failure = self._classify_without_substitution(inputs, y, oracle_values)
        if not has_failure:
            return flags, errors, False
        for list_substitutions, extra_flags in (
            (self.list_input_substitutions, MISROUNDED | FLUSHED),
            (self._list_nan_substitutions, MISROUNDED),
        ):
            for indices, substituted_inputs in list_substitutions(inputs, flags >= FAILS):
                substituted_values = oracle.evaluate_values(self.operation, substituted_inputs)
                new_flags = self._classify_without_substitution(substituted_inputs, y[indices], substituted_values)[0]
                _mark_exempt(flags, errors, indices[new_flags < FAILS], extra_flags)
        return flags, errors, bool((flags >= FAILS).any())

    def compute_tolerances(self, inputs: Inputs, oracle_values: Array) -> Floats:
        """Return the tolerance in ULP at each of `inputs`. It is at least 0.5, and leaves out the flush exemptions."""
        tolerances = np.fmax(self._compute_tolerances_and_thresholds(inputs, oracle_values)[0], 0.5)
        if self._gate_checker and self.error_spec.by_gate:
            gate_values = oracle.evaluate_values(self._gate_checker.operation, inputs[:1])
            with np.errstate(all="ignore"):
                gate_ulps = self._gate_checker.compute_tolerances(inputs[:1], gate_values)
                gate_tolerances = gate_ulps * gate_values["ulp"] / gate_values["scale"]
                factor = abs(self.operation.input_format.decode(inputs[1]))
                propagated = gate_tolerances * factor * oracle_values["scale"] / oracle_values["ulp"]
            tolerances = np.fmax(tolerances, np.where(np.isfinite(propagated), propagated + 0.5, 0))
        if self.call_tolerance and self.call_tolerance.has_tolerance:
            exact, low, high, *_ = self.call_tolerance.compute_intervals(inputs[0], oracle_values)
            with np.errstate(all="ignore"):
                radius = np.maximum(high - exact, exact - low)[BY_TOLERANCE]
                tolerances = np.fmax(tolerances, radius * oracle_values["scale"] / oracle_values["ulp"])
        return tolerances

    def compute_flush_threshold(self, inputs: Inputs, oracle_values: Array) -> Floats:
        """Return, for each of `inputs`, the magnitude below which a flushed intermediate may zero the output."""
        thresholds = self._compute_tolerances_and_thresholds(inputs, oracle_values)[1]
        if self.call_tolerance:
            exact, low, high, *_ = self.call_tolerance.compute_intervals(inputs[0], oracle_values)
            may_vanish = (low[BY_EXEMPTION] <= 0) & (high[BY_EXEMPTION] >= 0)
            thresholds = np.where(may_vanish, np.fmax(thresholds, abs(exact)), thresholds)
        return thresholds

    def _compute_tolerances_and_thresholds(self, inputs: Inputs, oracle_values: Array) -> tuple[Floats, Floats]:
        """Return the tolerances and flush thresholds of the error spec alone, without those of gates or calls."""
        tolerances = np.empty(len(oracle_values))
        thresholds = np.empty(len(oracle_values))
        x = self._decode_effective_input(inputs)
        entry_points.COMPUTE_TOLERANCES(self.error_spec_record, x, oracle_values, tolerances, thresholds)
        return tolerances, thresholds

    def _decode_effective_input(self, inputs: Inputs) -> Floats:
        """Return the x that the acceptance loop sees: NaN if either argument is; of a − b, the larger magnitude."""
        x, *others = (self.operation.input_format.decode(codes) for codes in inputs)
        if not others:
            return x
        is_larger = abs(others[0]) > abs(x) if self.operation.function.pairing is Pairing.DIFFERENCE else False
        return np.where(np.isnan(others[0]) | is_larger, others[0], x)

    def _classify_by_error_spec(self, inputs: Inputs, y: Floats, oracle_values: Array) -> tuple[Array, Floats, int]:
        """Run the acceptance loop. Return the status flags, the errors, and the bitwise OR of all the flags."""
        flags = np.empty(len(y), np.uint8)
        errors = np.empty(len(y))
        arguments = self.error_spec_record, self._decode_effective_input(inputs), y, oracle_values, flags, errors
        if (combined_flags := entry_points.CLASSIFY_OUTPUTS(*arguments)) & UNDECIDED:
            oracle.refine_values(self.operation, inputs, oracle_values, np.flatnonzero(flags == UNDECIDED))
            combined_flags = entry_points.CLASSIFY_OUTPUTS(*arguments)
        return flags, errors, combined_flags

    def _classify_without_substitution(
        self, inputs: Inputs, y: Floats, oracle_values: Array
    ) -> tuple[Array, Floats, bool]:
        """Return the status flags and errors of `y` at the unchanged `inputs`, and whether any may still fail."""
        flags, errors, combined_flags = self._classify_by_error_spec(inputs, y, oracle_values)
        if combined_flags & FAILS:
            self._accept_other_branches(inputs, y, flags, errors)
            self._accept_gated_products(inputs, y, flags, errors)
            self._accept_special_values(inputs, y, flags, errors)
            self._accept_call_errors(inputs, y, oracle_values, flags, errors)
        return flags, errors, bool(combined_flags & FAILS)

    # Subnormal inputs

    def list_input_substitutions(self, inputs: Inputs, mask: Mask) -> Iterator[tuple[Array, Inputs]]:
        """Yield the indices and the new inputs for each way in which subnormal `inputs` within `mask` may be read.

        A subnormal argument may become a zero (DAZ) or the smallest normal number, and keeps its sign.
        """
        if not (input_format := self.operation.input_format.as_float):
            return
        substitutes: list[float | None] = [None]  # None leaves an argument unchanged
        if self.error_spec.subnormal_inputs_as_zero:
            substitutes.append(0.0)
        if self.error_spec.subnormal_inputs_as_normal:
            substitutes.append(input_format.smallest_normal)
        for combination in list(product(substitutes, repeat=len(inputs)))[1:]:
            pairs = list(zip(inputs, combination, strict=True))
            subnormal_masks = [
                input_format.is_subnormal(codes) for codes, substitute in pairs if substitute is not None
            ]
            if not len(indices := np.flatnonzero(np.all([mask, *subnormal_masks], axis=0))):
                continue
            substituted_inputs = []
            for codes, substitute in pairs:
                selected = codes[indices]
                if substitute is not None:
                    selected = input_format.encode(np.copysign(substitute, input_format.decode(selected)))
                substituted_inputs.append(selected)
            yield indices, tuple(substituted_inputs)

    # Breakpoints

    def _list_nan_substitutions(self, inputs: Inputs, mask: Mask) -> Iterator[tuple[Array, Inputs]]:
        """Yield the indices within `mask` where x is NaN, with new inputs on each constant piece that NaN may take."""
        input_format = self.operation.input_format
        checker = self._gate_checker if self.operation.function.gate else self
        if not (checker and checker.error_spec.nan_takes_a_step):
            return
        if len(indices := np.flatnonzero(mask & np.isnan(input_format.decode(inputs[0])))):
            piece_codes = input_format.encode(checker.operation.function.constant_piece_inputs)
            for code in piece_codes[checker.get_checked_mask((piece_codes,))]:
                yield indices, (np.full(len(indices), code), *(codes[indices] for codes in inputs[1:]))

    def get_breakpoint_intervals(self) -> list[tuple[float, float]]:
        """Return the interval of inputs around each breakpoint in which a kernel may take the other branch."""
        return list(self._breakpoint_intervals.values())

    @cached_property
    def _breakpoint_intervals(self) -> dict[Breakpoint, tuple[float, float]]:
        """The inputs that a permitted backward error could carry to each breakpoint.

        Comparing x with a constant of its type rounds nothing. There only a derivative has a choice, at the kink.
        """
        function = self.operation.function
        input_format = self.operation.input_format
        perturbation = self.error_spec.input_error * self.error_spec.beside_joints
        is_derivative = Trait.DERIVATIVE in function.traits
        if function.arity > 1 or not (perturbation or is_derivative):
            return {}
        intervals = {}
        for breakpoint in function.curve_shape.breakpoints:
            x = breakpoint.x
            is_representable = input_format.decode(input_format.encode([x]))[0] == x
            if x and not (is_representable and x in function.exact_breakpoints):
                outer = x / (1 - perturbation) if perturbation < 1 else np.copysign(np.inf, x)
                low, high = sorted((x / (1 + perturbation), outer))
                intervals[breakpoint] = low, high
            elif is_derivative:
                intervals[breakpoint] = x, x
        return intervals

    def _list_breakpoint_sides(self, inputs: Inputs, mask: Mask) -> Iterator[tuple[Array, Array]]:
        """Yield the indices within `mask` near each breakpoint, and the oracle values just below and above it."""
        if not self._breakpoint_intervals:
            return
        x = self.operation.input_format.decode(inputs[0])
        for breakpoint, (low, high) in self._breakpoint_intervals.items():
            if (is_near := mask & (low <= x) & (x <= high)).any():
                sides = oracle.evaluate_exact_inputs(self.operation, [breakpoint.below, breakpoint.above])
                yield np.flatnonzero(is_near), sides[~np.isnan(sides["rounded"])]

    def _accept_other_branches(self, inputs: Inputs, y: Floats, flags: Array, errors: Array) -> None:
        """Exempt each failing output near a breakpoint that passes against the exact value on either side of it."""
        for indices, sides in self._list_breakpoint_sides(inputs, flags >= FAILS):
            nearby_inputs = tuple(codes[indices] for codes in inputs)
            for side in range(len(sides)):
                side_values = sides[np.full(len(indices), side)]
                passed = self._classify_by_error_spec(nearby_inputs, y[indices], side_values)[0] < FAILS
                _mark_exempt(flags, errors, indices[passed], MISROUNDED)
            # At a kink there is no derivative, so any value between the one-sided derivatives passes.
            if Trait.DERIVATIVE in self.operation.function.traits and len(sides):
                is_between = (y[indices] >= sides["rounded"].min()) & (y[indices] <= sides["rounded"].max())
                _mark_exempt(flags, errors, indices[is_between], 0)

    # Users' formulas

    @cached_property
    def special_values(self) -> list[tuple[Codes, Floats]]:
        """Each input at which IEEE 754 prescribes another output than the limit, and that output, as arrays of one."""
        input_format = self.operation.input_format
        output_format = self.operation.output_format
        pairs = []
        for x, y in find_special_values(self.operation.function):
            code = input_format.encode([x])
            if input_format.decode(code)[0].hex() == x.hex() and (output_format.has_nan or not np.isnan(y)):
                pairs.append((code, output_format.to_stored_values(output_format.encode([y]))))
        return pairs

    def _match_special_values(self, codes: Codes, y: Floats) -> Mask:
        """Return where `y` is one of `special_values` for the input in `codes`."""
        matches = np.zeros(len(codes), bool)
        for code, output in self.special_values:
            is_equal = y == output
            if self.error_spec.signed_zero and not self.error_spec.ignores_zero_sign:
                is_equal &= np.signbit(y) == np.signbit(output)
            matches |= (codes == code) & (is_equal | (np.isnan(y) & np.isnan(output)))
        return matches

    def _accept_special_values(self, inputs: Inputs, y: Floats, flags: Array, errors: Array) -> None:
        if self.special_values:
            matches = (flags >= FAILS) & self._match_special_values(inputs[0], y)
            flags[matches] = PASS
            errors[matches] = 0

    @cached_property
    def call_tolerance(self) -> CallTolerance | None:
        """The tolerance propagated from the calls in a user's formula, or None if there is none to propagate."""
        error_spec = self.error_spec
        if not (
            self._follows_calls
            and (error_spec.by_gate or error_spec.flush_to_zero)
            and self.operation.output_format.as_float
        ):
            return None
        graph = build_graph(self.operation.function)
        if not (graph and graph.callees):
            return None
        return CallTolerance(self, graph, partial(AccuracyChecker, profile=self.profile, follows_calls=False))

    def _accept_call_errors(self, inputs: Inputs, y: Floats, oracle_values: Array, flags: Array, errors: Array) -> None:
        if not self.call_tolerance or not len(indices := np.flatnonzero(flags >= FAILS)):
            return
        intervals = self.call_tolerance.compute_intervals(inputs[0][indices], oracle_values[indices])
        outputs = y[indices]
        is_inside = (intervals.low <= outputs) & (outputs <= intervals.high) & np.isfinite(outputs)
        if self.error_spec.signed_zero:
            is_inside &= (outputs != 0) | (np.signbit(outputs) == np.signbit(oracle_values["rounded"][indices]))
        _mark_exempt(flags, errors, indices[is_inside[BY_EXEMPTION] & ~is_inside[BY_TOLERANCE]])
        _mark_exempt(flags, errors, indices[intervals.accepts_nan & np.isnan(outputs)], MISROUNDED)
        flags[indices[is_inside[BY_TOLERANCE] | (outputs == intervals.overflow)]] &= RANGE_VIOLATION | MISROUNDED

    # Gates

    @cached_property
    def _gate_checker(self) -> "AccuracyChecker | None":
        gate = self.operation.gate
        return AccuracyChecker(gate, self.profile) if gate and self.profile.covers_operation(gate) else None

    def _accept_gated_products(self, inputs: Inputs, y: Floats, flags: Array, errors: Array) -> None:
        """Accept each failing output that is the rounded product of the factor and an accepted value of the gate.

        Without `by_gate`, only the gate's exemptions carry over, and not its tolerance.
        """
        gate_checker = self._gate_checker
        if not gate_checker or not len(indices := np.flatnonzero(flags >= FAILS)):
            return
        error_spec = self.error_spec
        x = inputs[0][indices]
        factor = self.operation.input_format.decode(inputs[1][indices])
        gate_values = oracle.evaluate_values(gate_checker.operation, (x,))
        is_unchecked = gate_checker._classify_by_error_spec((x,), y[indices], gate_values)[0] == UNCHECKED
        _mark_exempt(flags, errors, indices[is_unchecked])
        for rows, candidates in gated_outputs.list_gate_candidates(
            self.operation.output_format, error_spec, y[indices], factor, gate_values
        ):
            flags[indices[rows[gate_checker._match_special_values(x[rows], candidates)]]] = PASS
            if not error_spec.by_gate:  # the exact value needs no exemption, and checking it would need mpmath
                is_inexact = candidates != gate_values["high"][rows] / gate_values["scale"][rows]
                rows = rows[is_inexact]
                candidates = candidates[is_inexact]
            kinds = gate_checker.compute_flags((x[rows],), candidates, gate_values[rows])[0] & KIND_MASK
            min_magnitude = np.minimum(abs(candidates), abs(y[indices[rows]]))
            has_underflowed = (kinds == PASS) & (min_magnitude < error_spec.smallest_normal * error_spec.by_gate)
            _mark_exempt(flags, errors, indices[rows[(kinds == EXEMPT) | has_underflowed]])
            if error_spec.by_gate:
                flags[indices[rows[(kinds == PASS) & ~has_underflowed]]] &= RANGE_VIOLATION | MISROUNDED | FLUSHED

    def list_alternative_outputs(self, inputs: Inputs) -> Iterator[tuple[Array, Codes]]:
        """Yield `estimate_endpoints` for `inputs` as codes, without the interval around the exact value."""
        with np.errstate(all="ignore"):
            oracle_values = oracle.evaluate_values(self.operation, inputs)
            endpoints = self.estimate_endpoints(inputs, oracle_values, with_tolerance=False)
        return ((indices, self.operation.output_format.from_stored_values(y)) for indices, y in endpoints)

    def estimate_endpoints(
        self, inputs: Inputs, oracle_values: Array, *, with_tolerance: bool
    ) -> list[tuple[Array, Floats]]:
        """Return indices into `inputs`, each with an output near an endpoint of an interval that may pass.

        `with_tolerance` includes the interval around the exact value.
        """
        endpoints = self._iterate_endpoints(
            inputs, np.arange(len(inputs[0])), oracle_values, with_tolerance=with_tolerance
        )
        return [(indices, stored_values) for indices, stored_values in endpoints if len(indices)]

    def _iterate_endpoints(
        self, inputs: Inputs, indices: Array, oracle_values: Array | None = None, *, with_tolerance: bool = True
    ) -> Iterator[tuple[Array, Floats]]:
        """Yield the items of `estimate_endpoints`. `indices` gives the caller's index for each of `inputs`."""

        def iterate_tolerance_endpoints(
            rows: Array, row_inputs: Inputs, values: Array
        ) -> Iterator[tuple[Array, Floats]]:
            radius = self.compute_tolerances(row_inputs, values) * values["ulp"]
            return ((indices[rows], (values["high"] + sign * radius) / values["scale"]) for sign in (-1, 0, 1))

        if oracle_values is None:
            oracle_values = oracle.evaluate_values(self.operation, inputs)
        if with_tolerance:
            yield from iterate_tolerance_endpoints(np.arange(len(indices)), inputs, oracle_values)
        for code, output in self.special_values:
            special_indices = indices[inputs[0] == code]
            yield special_indices, output.repeat(len(special_indices))
        if self.call_tolerance:
            _, low, high, *_ = self.call_tolerance.compute_intervals(inputs[0], oracle_values)
            for endpoints in (low[BY_EXEMPTION], high[BY_EXEMPTION]):
                yield indices[np.isfinite(endpoints)], endpoints[np.isfinite(endpoints)]

        # Outputs that may be flushed
        exact = oracle_values["high"] / oracle_values["scale"]
        smallest_normal = self.error_spec.smallest_normal
        tolerance = self.compute_tolerances(inputs, oracle_values) * oracle_values["ulp"] / oracle_values["scale"]
        flush_threshold = np.fmax(self.compute_flush_threshold(inputs, oracle_values), smallest_normal)
        tiny_rows = np.flatnonzero(abs(exact) - tolerance < 4 * flush_threshold)
        for endpoints in (
            0 * exact,
            2 * exact,
            np.copysign(smallest_normal, exact),
            np.copysign(smallest_normal, -exact),
        ):
            yield indices[tiny_rows], endpoints[tiny_rows]

        # Outputs of other inputs, of other branches, and of the gate
        full_mask = np.ones(len(indices), bool)
        for rows, substituted_inputs in chain(
            self.list_input_substitutions(inputs, full_mask), self._list_nan_substitutions(inputs, full_mask)
        ):
            yield from self._iterate_endpoints(substituted_inputs, indices[rows])
        for rows, sides in self._list_breakpoint_sides(inputs, full_mask):
            nearby_inputs = tuple(codes[rows] for codes in inputs)
            for side in range(len(sides)):
                yield from iterate_tolerance_endpoints(rows, nearby_inputs, sides[np.full(len(rows), side)])
        if self._gate_checker:
            factor = self.operation.input_format.decode(inputs[1])
            for rows, gate_endpoints in self._gate_checker._iterate_endpoints(inputs[:1], np.arange(len(indices))):
                yield indices[rows], gate_endpoints * factor[rows]


def _mark_exempt(flags: Array, errors: Array, indices: Array, extra_flags: int = MISROUNDED | FLUSHED) -> None:
    """Mark the outputs at `indices` as exempt, with `extra_flags` and no error. A range violation stays marked."""
    flags[indices] = flags[indices] & RANGE_VIOLATION | extra_flags | EXEMPT
    errors[indices] = 0

"""The rule by which a profile accepts an output, in plain Python on exact fractions: its readable specification.

The compiled rule, the fast paths of a sweep and the exported intervals are all tested against it. Exact values come
from MPFR. It covers float types, and finite inputs in that oracle's range. docs/profiles.md defines the parameters.
"""

import math
import sys
from collections import defaultdict
from fractions import Fraction
from itertools import product

import gmpy2
import numpy as np

from sigref.functions.catalog import Trait
from sigref.functions.operation import Operation
from tests.support import mpfr_oracle

UNDERFLOWING_TERM_ULP = Fraction(1, 2**600)  # a tolerance's inexact terms below this underflow in float64
STEP = Fraction(1, 2**200)  # of a finite difference
BREAKPOINT_OFFSET = Fraction(1, 2**150)  # from a breakpoint; larger than any finite difference
BREAKPOINTS = {"hard_sigmoid": (-3, 3), "hard_swish": (-3, 3), "hard_swish_grad": (-3, 3), "double_sigmoid": (1,)}
BREAKPOINTS |= {"softplus(beta=2, threshold=20)": (10,), "derivative": (1,)}
EXACT_COMPARISONS = ("double_sigmoid", "softplus(beta=2, threshold=20)", "derivative")
INPUT_SCALES = dict.fromkeys(("hard_sigmoid", "hard_swish", "hard_swish_grad"), Fraction(1, 6))  # of x
INPUT_SCALES |= {"softcap(cap=30)": Fraction(1, 30)}
CONSTANT_FACTORS = {"softcap(cap=30)": 30}  # those above 1
WITHOUT_EXPONENTIAL = {"tanh", "logit", "hard_swish", "hard_swish_grad", "softcap(cap=30)", "hard_sigmoid"}
WITHOUT_EXPONENTIAL |= {"hard_sigmoid_gated", "derivative"}
GATES = {"swiglu": "silu", "silu_backward": "silu_grad", "hard_sigmoid_gated": "hard_sigmoid"}


def round_to_53_bits(value):
    """Round the fraction `value` as float64 arithmetic does, but without underflow or overflow."""
    return Fraction(*map(int, gmpy2.mpfr(gmpy2.mpq(value), 53).as_integer_ratio()))


def find_float64_factor(y, u, exact):
    """Return the float64 v nearest to `exact` for which v · `u` rounds to `y`, or else `y` / `u`."""
    if exact * u == y:
        return exact
    factor = y / u
    while (nearer := math.nextafter(factor, exact)) != factor and nearer * u == y and abs(y) >= sys.float_info.min:
        factor = nearer
    return factor


class PlainRule:
    def __init__(self, profile, operation, rounding=0):
        """Resolve `profile`. sigref computes tolerances in floats: `rounding` is a relative error for inexact terms."""
        self.rounding = rounding
        self.profile = profile
        self.operation = operation
        self.function = operation.function
        self.explicit_parameters = profile.resolve_parameters(operation)
        self.parameters = defaultdict(
            Fraction, {name: Fraction(value) for name, value in self.explicit_parameters.items()}
        )
        self.dtype = operation.output_format.name
        self.precision, min_exponent, self.max_finite = mpfr_oracle.FORMAT_PARAMETERS[self.dtype]
        self.min_normal = Fraction(2) ** min_exponent

    def accepts_output(self, arguments, y):
        """Return True if the output `y` passes for `arguments`. All are floats."""
        if not self.is_checked(arguments):
            return True
        substitutions = product(*map(self.iterate_substitutions, arguments))
        return any(
            not self.is_checked(substituted) or self.accepts_without_substitution(substituted, y)
            for substituted in substitutions
        )

    def is_checked(self, arguments):
        """Return True if the profile checks `arguments`."""
        x = self.get_axis_input(arguments)
        low, high = self.function.checked_interval
        max_abs_input = self.explicit_parameters.get("inputs_within", math.inf)
        min_input = self.explicit_parameters.get("inputs_from", -math.inf)
        max_input = self.explicit_parameters.get("inputs_to", math.inf)
        max_input = min(max_input, self.explicit_parameters.get("finite_inputs_to", math.inf))
        return abs(x) <= max_abs_input and min_input <= x <= max_input and low <= arguments[-1] <= high

    def get_axis_input(self, arguments):
        """Return the argument that the profile's parameters call x."""
        return max(arguments, key=abs) if self.function.name == "softmax2" else arguments[0]

    def iterate_substitutions(self, x):
        """Yield `x` and, for a subnormal, the zero or the smallest normal number that it may be treated as."""
        yield x
        if 0 < abs(x) < self.min_normal:
            if self.parameters["subnormal_inputs_as_zero"]:
                yield math.copysign(0, x)
            if self.parameters["subnormal_inputs_as_normal"]:
                yield math.copysign(self.min_normal, x)

    def accepts_without_substitution(self, arguments, y):
        x = self.get_axis_input(arguments)
        return (
            self.accepts_at_point(x, arguments, y)
            or self.accepts_near_breakpoint(x, y)
            or self.accepts_as_product(arguments, y)
        )

    # One input

    def get_exact_value(self, arguments):
        return mpfr_oracle.compute_exact(self.function.name, *arguments)

    def get_reference(self, arguments):
        """Return the value that the tolerance is computed from and centred on."""
        t = self.get_exact_value(arguments)
        if self.parameters["rounded_reference"] and math.isfinite(self.round_to_output(t)):
            return Fraction(self.round_to_output(t))
        return Fraction(float(t)) if self.parameters["rounded_reference"] or self.parameters["float64_reference"] else t

    def get_input_error_cap(self, magnitude):
        """Return the maximum that `input_error` adds where the reference has this `magnitude`."""
        cap = self.parameters["input_error_cap"] * max(1, magnitude)
        if self.parameters["exponential_cap"] and self.function.name not in WITHOUT_EXPONENTIAL:
            binade_end = mpfr_oracle.compute_ulp(magnitude, self.dtype) * 2**self.precision
            exponent = Fraction(math.log(binade_end.numerator) - math.log(binade_end.denominator))
            cap = max(cap, self.parameters["input_error"] * exponent * magnitude)
        return cap

    def is_within_tolerance(self, arguments, y, tolerance):
        """Compare `y` with the exact value, or in float64 with a rounded reference."""
        reference = self.get_reference(arguments)
        if self.parameters["rounded_reference"]:
            is_finite = math.isfinite(self.round_to_output(self.get_exact_value(arguments))) and math.isfinite(y)
            return is_finite and round_to_53_bits(abs(Fraction(y) - reference)) <= round_to_53_bits(tolerance)
        if self.parameters["float64_reference"]:
            limit = self.max_finite if self.parameters["overflow_within_tolerance"] else math.inf
            bounds = (round_to_53_bits(reference + sign * round_to_53_bits(tolerance)) for sign in (-1, 1))
            lower, upper = ((math.inf if bound > 0 else -math.inf) if abs(bound) > limit else bound for bound in bounds)
            return lower <= y <= upper
        return math.isfinite(y) and abs(reference) < 4 * self.max_finite and abs(Fraction(y) - reference) <= tolerance

    def compute_tolerance(self, x, arguments):
        """Return the maximum absolute error at `arguments`, whose axis input is `x`."""
        t = self.get_reference(arguments)
        parameters = self.parameters
        x = Fraction(x)
        magnitude = abs(t)
        ulp = mpfr_oracle.compute_ulp(t, self.dtype)
        min_normal = self.min_normal
        summands = mpfr_oracle.compute_terms(self.function.name, *arguments)
        cancellation = sum(map(abs, summands)) - abs(sum(summands))

        tolerance = (
            (parameters["ulp"] + parameters["ulp_per_x"] * abs(x)) * ulp
            + parameters["absolute"]
            + parameters["relative"] * magnitude
        )
        tolerance += (parameters["normal_relative"] + parameters["normal_relative_per_x"] * abs(x)) * max(
            magnitude, min_normal
        )
        exact_terms = 0 if parameters["ulp_per_x"] or parameters["normal_relative_per_x"] else tolerance
        for sensitivity in self.list_sensitivities(arguments) if parameters["input_error"] else ():
            tolerance += min(parameters["input_error"] * abs(sensitivity), self.get_input_error_cap(magnitude))
        tolerance += parameters["cancellation"] * cancellation
        tolerance += (
            parameters["slope_error"] * (magnitude + cancellation) * min(abs(x), self.precision * Fraction(math.log(2)))
        )
        subnormal = max((abs(summand) for summand in summands if abs(summand) < min_normal), default=0)
        flushable_term = subnormal if self.function.takes_label else cancellation / 2
        flush_limit = min_normal * (max(1, abs(x)) if Trait.TIMES_X in self.function.traits else 1)
        if parameters["flush_terms"] and 0 < flushable_term < flush_limit:
            tolerance += min(
                flush_limit, flushable_term + (0 if parameters["flush_toward_zero"] else min(min_normal, magnitude))
            )
        if parameters["flush_terms"] and abs(x) * INPUT_SCALES.get(self.function.name, math.inf) < min_normal:
            tolerance += abs(self.list_sensitivities(arguments)[0])
        if self.rounding < 0 and tolerance - exact_terms < ulp * UNDERFLOWING_TERM_ULP:
            tolerance = exact_terms
        tolerance += (tolerance - exact_terms) * self.rounding

        limits = {name: self.explicit_parameters.get(f"or_absolute_up_to_{name}") for name in ("result", "input")}
        values = magnitude, x if x >= self.explicit_parameters.get("or_absolute_from_input", -math.inf) else math.inf
        is_within_limits = [
            value <= limit for value, limit in zip(values, limits.values(), strict=True) if limit is not None
        ]
        return max(
            tolerance,
            parameters["or_relative"] * magnitude,
            parameters["or_absolute"] if any(is_within_limits) or not is_within_limits else 0,
        )

    def list_sensitivities(self, arguments):
        """Return the backward-error terms: x f′(x), and the same for a label other than 0 or 1."""
        a, *b = map(Fraction, arguments)
        perturbed = [(a * (1 - STEP), *(argument * (1 - STEP * (self.function.name == "softmax2")) for argument in b))]
        if self.function.takes_label and 0 < b[0] < 1 and not self.parameters["exact_labels"]:
            perturbed.append((a, b[0] * (1 - STEP)))
        return [(self.get_exact_value(point) - self.get_exact_value(arguments)) / STEP for point in perturbed]

    def round_to_output(self, t):
        nearest = mpfr_oracle.round_to_dtype(t, self.dtype)
        return math.copysign(self.operation.output_format.overflow_value, nearest) if math.isinf(nearest) else nearest

    def accepts_at_point(self, x, arguments, y):
        """Return True if `y` passes against the exact value at `arguments` itself."""
        t = self.get_exact_value(arguments)
        parameters = self.parameters
        nearest = self.round_to_output(t)
        if math.isnan(nearest) and math.isnan(y):
            return True
        may_saturate = parameters["saturate"] and self.operation.output_format.bits <= 8
        if may_saturate and not math.isfinite(nearest) and t == t and y == math.copysign(self.max_finite, nearest):
            return True
        if not self.is_in_range(y) or not self.has_valid_zero_sign(x, y, t):
            return False
        if y == nearest or isinstance(t, float):
            return y == nearest
        tolerance = self.compute_tolerance(x, arguments)
        if parameters["exact_at_zero"] and x == 0 and t == nearest:
            return False
        if self.is_within_tolerance(arguments, y, tolerance):
            return True
        if not math.isfinite(y):  # a value within the tolerance must overflow to it
            overflow_threshold = self.max_finite + mpfr_oracle.compute_ulp(t, self.dtype) / 2
            may_overflow = parameters["overflow_within_tolerance"] and abs(t) + tolerance >= overflow_threshold
            return may_overflow and repr(y) == repr(self.round_to_output(t * 2**2000))
        if abs(t) >= 4 * self.max_finite:
            return False
        is_near = (
            parameters["or_steps"]
            and math.isfinite(nearest)
            and abs(self.to_ordinal(y) - self.to_ordinal(nearest)) <= parameters["or_steps"]
        )
        return is_near or self.is_flushed(x, Fraction(y), t, tolerance)

    def is_in_range(self, y):
        low, high = (
            mpfr_oracle.round_to_dtype(Fraction(bound), self.dtype) if math.isfinite(bound) else bound
            for bound in self.function.range
        )
        if self.parameters["range"]:
            return not (y < low or y > high)
        return not (self.parameters["magnitude"] and abs(y) > max(abs(low), abs(high)))

    def has_valid_zero_sign(self, x, y, t):
        """Return False if `y` is a zero with a sign that the profile rejects."""
        is_required_here = (
            self.parameters["zero_keeps_sign"] if x == 0 else math.isinf(x) and self.parameters["limit_keeps_sign"]
        )
        if y != 0 or not (self.parameters["signed_zero"] or is_required_here):
            return True
        if t == 0 and Trait.SIGNED_ZERO not in self.function.traits:
            return True
        approaches_from_below = (
            t == 0 and repr(x) == "-0.0" and self.function.arity == 1 and self.get_exact_value([-STEP]) < 0
        )
        return (math.copysign(1, y) < 0) == (
            t < 0 or approaches_from_below
        ) or not self.operation.output_format.has_negative_zero

    def to_ordinal(self, y):
        magnitude = abs(Fraction(y))
        ulp = mpfr_oracle.compute_ulp(magnitude, self.dtype)
        binade_count = (ulp / mpfr_oracle.compute_ulp(Fraction(0), self.dtype)).numerator.bit_length() - 1
        return (magnitude / ulp + binade_count * 2 ** (self.precision - 1)) * (-1 if y < 0 else 1)

    def is_flushed(self, x, y, t, tolerance):
        """Return True if an underflow exemption covers `y`."""
        parameters = self.parameters
        oriented_y = -y if t < 0 else y
        constant = parameters["flush_times_constant"] * CONSTANT_FACTORS.get(self.function.name, 0)
        gain = max(parameters["flush_times_x"] * abs(Fraction(x)) * max(constant, 1), constant)
        if abs(t) < self.min_normal * gain and 0 <= oriented_y < 2 * abs(t):
            return True
        if abs(t) - tolerance >= self.min_normal:
            return False
        if y == 0:
            return bool(parameters["flush_to_zero"])
        if (parameters["flush_keeps_sign"] and y * t < 0) or (
            parameters["flush_toward_zero"] and not 0 <= oriented_y <= abs(t)
        ):
            return False
        return bool(parameters["flush_to_subnormal"]) and abs(y) < self.min_normal

    # Breakpoints

    def accepts_near_breakpoint(self, x, y):
        """Return True if `x` is within the backward error of a breakpoint, and `y` passes on either side of it."""
        radius = self.parameters["input_error"] * self.parameters["beside_joints"] * abs(Fraction(x))
        is_derivative = Trait.DERIVATIVE in self.function.traits
        for x_break in BREAKPOINTS.get(self.function.name, ()):
            if self.function.name in EXACT_COMPARISONS:  # of x with a constant that every type holds
                continue
            if abs(Fraction(x) - x_break) <= radius and (radius or is_derivative) and x * x_break >= 0:
                sides = [
                    [x_break + sign * BREAKPOINT_OFFSET]
                    for sign in (-1, 1)
                    if self.is_checked([x_break + sign * BREAKPOINT_OFFSET])
                ]
                bounds = [self.round_to_output(self.get_exact_value(side)) for side in sides]
                if any(self.accepts_at_point(x, side, y) for side in sides) or (
                    is_derivative and min(bounds) <= y <= max(bounds)
                ):
                    return True
        return False

    # Gated and backward functions

    def accepts_as_product(self, arguments, y):
        """Return True if a finite `y` is the second argument times a value that passes for the gate."""
        if (
            self.function.name not in GATES
            or not self.parameters["by_gate"]
            or not arguments[1]
            or not math.isfinite(y)
        ):
            return False
        output_format = self.operation.output_format
        gate = PlainRule(
            self.profile, Operation.from_names(GATES[self.function.name], output_format.name), self.rounding
        )
        x, u = arguments
        if not y and self.parameters["flush_to_zero"]:
            bounds = [-self.min_normal, self.min_normal]
        elif output_format.bits == 64:  # there the midpoints between neighbours are not floats
            return gate.accepts_output([x], find_float64_factor(y, u, float(gate.get_exact_value([x]))))
        else:
            neighbours = output_format.decode(
                output_format.from_ordinals(output_format.to_ordinals(output_format.encode([y, y])) + np.array([-1, 1]))
            ).tolist()
            neighbours = [
                neighbour if neighbour == neighbour else math.copysign(math.inf, y) for neighbour in neighbours
            ]
            bounds = [
                math.copysign(min(abs(y + neighbour) / 2, 2 * self.max_finite), y + neighbour)
                for neighbour in neighbours
            ]
        low, high = sorted(bound / u for bound in bounds)
        nearest = min(max(float(gate.get_exact_value([x])), float(low)), float(high))
        return gate.accepts_output([x], nearest) or (y == 0 and gate.accepts_output([x], y / u))

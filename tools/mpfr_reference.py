"""Evaluate an expression tree and its derivative with MPFR, sharing no code with sigref.

Values are intervals with directed rounding, and derivatives come from forward-mode automatic differentiation.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import gmpy2
from gmpy2 import mpfr, mpq

Tree = tuple[Any, ...]  # an operator's name, then its operands


class DomainError(ArithmeticError):
    """The input is outside the expression's domain."""


class UndecidedError(ArithmeticError):
    """An operation needs the sign of an interval that contains zero."""


class Interval(NamedTuple):
    """A closed interval with MPFR endpoints."""

    low: Any
    high: Any


class Dual(NamedTuple):
    """A dual number: enclosures of a value and of its derivative."""

    value: Interval
    derivative: Interval


ZERO = Interval(mpfr(0), mpfr(0))
ONE = Interval(mpfr(1), mpfr(1))
TWO = Interval(mpfr(2), mpfr(2))


def get_sign(interval: Interval) -> int:
    """Return the sign of every number in `interval`, or raise `UndecidedError` if they differ."""
    if interval.low > 0 or interval.high < 0 or interval == ZERO:
        return int(gmpy2.sign(interval.low))
    raise UndecidedError


class Evaluator:
    """Evaluates trees at `x` with `precision` bits. Without `with_derivative`, every derivative is zero."""

    def __init__(self, x: Fraction, precision: int, *, with_derivative: bool) -> None:
        self._down = gmpy2.context(precision=precision, round=gmpy2.RoundDown)
        self._up = gmpy2.context(precision=precision, round=gmpy2.RoundUp)
        self._with_derivative = with_derivative
        self._x = Dual(self._enclose_rational(x), ONE if with_derivative else ZERO)

    def evaluate_tree(self, tree: Tree) -> Dual:
        """Return the value and the derivative of `tree`. A derivative at a breakpoint raises `UndecidedError`."""
        match tree:
            case ("x",):
                return self._x
            case ("constant", text):
                return Dual(self._enclose_rational(Fraction(text)), ZERO)
            case ("if", left, right, if_less, otherwise):
                is_less = self._compare_values(self.evaluate_tree(left), self.evaluate_tree(right)) < 0
                return self.evaluate_tree(if_less if is_less else otherwise)
            case ("**", base, exponent):
                return self._raise_to_power(self.evaluate_tree(base), Fraction(exponent))
            case (name, left, right):
                return self._apply_binary(name, self.evaluate_tree(left), self.evaluate_tree(right))
        return self._apply_unary(tree[0], self.evaluate_tree(tree[1]))

    def _enclose_rational(self, number: Fraction) -> Interval:
        return Interval(*(mpfr(mpq(number), 0, context) for context in (self._down, self._up)))

    def _add_intervals(self, a: Interval, b: Interval) -> Interval:
        return Interval(self._down.add(a.low, b.low), self._up.add(a.high, b.high))

    def _negate_interval(self, a: Interval) -> Interval:
        return Interval(self._down.minus(a.high), self._up.minus(a.low))

    def _combine_endpoints(self, name: str, a: Interval, b: Interval) -> Interval:
        lows, highs = ([getattr(context, name)(p, q) for p in a for q in b] for context in (self._down, self._up))
        if any(map(gmpy2.is_nan, lows)):  # from an overflow and an underflow
            raise UndecidedError
        return Interval(min(lows), max(highs))

    def _multiply_intervals(self, a: Interval, b: Interval) -> Interval:
        return ZERO if ZERO in (a, b) else self._combine_endpoints("mul", a, b)

    def _divide_intervals(self, a: Interval, b: Interval) -> Interval:
        if not get_sign(b):
            raise UndecidedError
        return self._combine_endpoints("div", a, b)

    def _apply_increasing(self, name: str, a: Interval) -> Interval:
        return Interval(getattr(self._down, name)(a.low), getattr(self._up, name)(a.high))

    def _compare_values(self, a: Dual, b: Dual) -> int:
        sign = get_sign(self._add_intervals(a.value, self._negate_interval(b.value)))
        if self._with_derivative and not sign:
            raise UndecidedError
        return sign

    def _raise_to_power(self, base: Dual, exponent: Fraction) -> Dual:
        if exponent.denominator > 1:
            scaled = self._apply_binary(
                "*", Dual(self._enclose_rational(exponent), ZERO), self._apply_unary("log", base)
            )
            return self._apply_unary("exp", scaled)
        product = base
        for _ in range(abs(exponent.numerator) - 1):
            product = self._apply_binary("*", product, base)
        return product if exponent > 0 else self._apply_binary("/", Dual(ONE, ZERO), product)

    def _apply_binary(self, name: str, a: Dual, b: Dual) -> Dual:
        match name:
            case "+":
                return Dual(self._add_intervals(a.value, b.value), self._add_intervals(a.derivative, b.derivative))
            case "-":
                return self._apply_binary("+", a, self._apply_unary("-", b))
            case "*":
                terms = self._multiply_intervals(a.derivative, b.value), self._multiply_intervals(a.value, b.derivative)
                return Dual(self._multiply_intervals(a.value, b.value), self._add_intervals(*terms))
            case "/":
                quotient = self._divide_intervals(a.value, b.value)
                numerator = self._add_intervals(
                    a.derivative, self._negate_interval(self._multiply_intervals(quotient, b.derivative))
                )
                return Dual(quotient, self._divide_intervals(numerator, b.value))
        return a if (self._compare_values(a, b) < 0) == (name == "min") else b

    def _apply_unary(self, name: str, a: Dual) -> Dual:
        match name:
            case "-":
                return Dual(self._negate_interval(a.value), self._negate_interval(a.derivative))
            case "abs":
                return self._apply_binary("max", a, self._apply_unary("-", a))
            case "sigmoid":
                return self._apply_binary(
                    "/", Dual(ONE, ZERO), self._add_one(self._apply_unary("exp", self._apply_unary("-", a)))
                )
            case "softplus":
                return self._apply_unary("log1p", self._apply_unary("exp", a))
            case "erfc":
                value = Interval(self._down.erfc(a.value.high), self._up.erfc(a.value.low))
            case "log" | "log1p" | "sqrt":
                sign = get_sign(self._add_one(a).value if name == "log1p" else a.value)
                if sign < 0:
                    raise DomainError
                if not sign and name != "sqrt":
                    raise UndecidedError
                value = self._apply_increasing(name, a.value)
            case _:
                value = self._apply_increasing(name, a.value)
        if not self._with_derivative:
            return Dual(value, ZERO)
        return Dual(value, self._multiply_intervals(self._differentiate_primitive(name, a.value, value), a.derivative))

    def _add_one(self, a: Dual) -> Dual:
        return Dual(self._add_intervals(ONE, a.value), a.derivative)

    def _differentiate_primitive(self, name: str, argument: Interval, value: Interval) -> Interval:
        """Return the derivative of the primitive `name` at `argument`, where it has `value`."""
        square = self._multiply_intervals(argument, argument)

        def compute_gaussian() -> Interval:
            root_pi = self._apply_increasing("sqrt", Interval(self._down.const_pi(), self._up.const_pi()))
            return self._multiply_intervals(
                self._divide_intervals(TWO, root_pi), self._apply_increasing("exp", self._negate_interval(square))
            )

        def compute_sech_squared() -> Interval:
            exponentials = (
                self._apply_increasing("exp", power) for power in (argument, self._negate_interval(argument))
            )
            sech = self._divide_intervals(TWO, self._add_intervals(*exponentials))
            return self._multiply_intervals(sech, sech)

        rules: dict[str, Callable[[], Interval]] = {
            "exp": lambda: value,
            "expm1": lambda: self._apply_increasing("exp", argument),
            "log": lambda: self._divide_intervals(ONE, argument),
            "log1p": lambda: self._divide_intervals(ONE, self._add_intervals(ONE, argument)),
            "sqrt": lambda: self._divide_intervals(ONE, self._multiply_intervals(TWO, value)),
            "tanh": compute_sech_squared,
            "atan": lambda: self._divide_intervals(ONE, self._add_intervals(ONE, square)),
            "erf": compute_gaussian,
            "erfc": lambda: self._negate_interval(compute_gaussian()),
        }
        return rules[name]()

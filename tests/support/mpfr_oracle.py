"""An independent oracle on MPFR. It shares no code with sigref, and evaluates textbook formulas at ample precision.

Arithmetic uses exact fractions until it reaches a transcendental function, so that exact ties are preserved.
"""

import math
import re
from fractions import Fraction
from functools import cache

import gmpy2
from gmpy2 import erf, erfc, exp, expm1, log, log1p, mpfr, mpq, tanh


def _sqrt(x):
    if isinstance(x, mpq) and gmpy2.is_square(x.numerator * x.denominator):
        return mpq(gmpy2.isqrt(x.numerator), gmpy2.isqrt(x.denominator))
    return gmpy2.sqrt(x)


def _sigmoid(x):
    return 1 / (1 + exp(-x)) if x else mpq(1, 2)


def _hard_sigmoid(x):
    return min(max(x / 6 + mpq(1, 2), mpq(0)), mpq(1))


def _gelu_tanh(x):
    return x * _sigmoid(2 * gmpy2.sqrt(2 / gmpy2.const_pi()) * (x + mpq("0.044715") * x**3))


def _normal_cdf(x):
    return erfc(-x / gmpy2.sqrt(2)) / 2


def _normal_pdf(x):
    return exp(-x * x / 2) / gmpy2.sqrt(2 * gmpy2.const_pi())


FORMULAS = {
    "sigmoid": _sigmoid,
    "derivative": lambda s: s * (1 - s),
    "sigmoid_grad": lambda x: _sigmoid(x) * _sigmoid(-x),
    "logit": lambda p: log(p / (1 - p)),
    "log_sigmoid": lambda x: -log1p(exp(-x)),
    "softplus": lambda x: log1p(exp(x)),
    "logistic_loss": lambda x: log1p(exp(-x)),
    "logistic_loss_grad": lambda x: -_sigmoid(-x),
    "bce_with_logits": lambda x, y: y * log1p(exp(-x)) + (1 - y) * log1p(exp(x)),
    "bce_with_logits_grad": lambda x, y: _sigmoid(x) - y,
    "softmax2": lambda a, b: _sigmoid(a - b),
    "elo": lambda difference: 1 / (1 + mpfr(10) ** (-difference / 400)),
    "double_sigmoid": lambda x: gmpy2.sign(x - 1) * -expm1(-((x - 1) ** 2)),
    "tanh": tanh,
    "silu": lambda x: x * _sigmoid(x),
    "silu_grad": lambda x: _sigmoid(x) * (1 + x * _sigmoid(-x)),
    "gelu": lambda x: x * _normal_cdf(x),
    "gelu_tanh": _gelu_tanh,
    "quick_gelu": lambda x: x * _sigmoid(mpq("1.702") * x),
    "mish": lambda x: x * tanh(log1p(exp(x))),
    "softsign": lambda x: x / (1 + abs(x)),
    "softcap": tanh,
    "hard_sigmoid": _hard_sigmoid,
    "hard_swish": lambda x: x * _hard_sigmoid(x),
    "elu": lambda x: x if x > 0 else expm1(x),
    "erf": erf,
    "exp": exp,
    # Some with parameters, and some derived ones, whose derivatives are written out explicitly.
    "softplus(beta=2, threshold=20)": lambda x: x if x > 10 else log1p(exp(2 * x)) / 2,
    "softcap(cap=30)": lambda x: 30 * tanh(x / 30),
    "hard_sigmoid(alpha=0.2)": lambda x: min(max(x / 5 + mpq(1, 2), mpq(0)), mpq(1)),
    "elu(alpha=0.1)": lambda x: x if x > 0 else expm1(x) / 10,
    "logit(eps=0.001)": lambda p: FORMULAS["logit"](min(max(p, mpq("0.001")), mpq("0.999"))),
    "bce_with_logits(pos_weight=3)": lambda x, y: 3 * y * log1p(exp(-x)) + (1 - y) * log1p(exp(x)),
    "gelu_grad": lambda x: _normal_cdf(x) + x * _normal_pdf(x),
    "hard_swish_grad": lambda x: mpq(0) if x < -3 else mpq(1) if x > 3 else (2 * x + 3) / 6,
    "log_sigmoid_grad2": lambda x: -_sigmoid(x) * _sigmoid(-x),
    "softsign_grad": lambda x: 1 / (1 + abs(x)) ** 2,
    "swiglu": lambda x, u: x * _sigmoid(x) * u,
    "hard_sigmoid_gated": lambda x, u: _hard_sigmoid(x) * u,
    "silu_backward": lambda x, dy: FORMULAS["silu_grad"](x) * dy,
}
TERMS = {
    "logit": lambda p: [log(p), -log(1 - p)],
    "silu_grad": lambda x: [_sigmoid(x), x * _sigmoid(x) * _sigmoid(-x)],
    "gelu_grad": lambda x: [_normal_cdf(x), x * _normal_pdf(x)],
    "hard_swish_grad": lambda x: [_hard_sigmoid(x), x / 6 * (abs(x) < 3)],
    "bce_with_logits": lambda x, y: [max(x, mpq(0)), -x * y, log1p(exp(-abs(x)))] if 0 < y < 1 else [],
    "bce_with_logits_grad": lambda x, y: [_sigmoid(x), -y],
}
# Precision, minimum normal exponent, and the largest finite number
FORMAT_PARAMETERS = {
    "float16": (11, -14, 65504),
    "bfloat16": (8, -126, 255 * 2**120),
    "float32": (24, -126, (2**24 - 1) * 2**104),
    "float64": (53, -1022, (2**53 - 1) * 2**971),
    "float8_e5m2": (3, -14, 57344),
    "float8_e4m3fn": (4, -6, 448),
    "float8_e4m3": (4, -6, 240),
    "float8_e3m4": (5, -2, 15.5),
    "float8_e4m3fnuz": (4, -7, 240),
    "float8_e5m2fnuz": (3, -15, 57344),
    "float6_e2m3fn": (4, 0, 7.5),
    "float6_e3m2fn": (3, -2, 28),
    "float4_e2m1fn": (2, 0, 6),
}
DEFAULT_X_LIMIT = 800  # up to this |x|, `_choose_precision` resolves e^−x relative to 1
# These decay at a different rate from e^−x, so they have their own limit.
X_LIMITS = {"gelu": 60, "gelu_grad": 60, "erf": 45, "gelu_tanh": 30, "double_sigmoid": 45, "elo": 139_000}
X_LIMITS |= dict.fromkeys(("tanh", "softcap", "quick_gelu", "mish", "softplus(beta=2, threshold=20)"), 700)


@cache
def compile_formula(text):
    """Return the function for `text`: a key of `FORMULAS`, or a formula, which Python itself evaluates."""
    if text in FORMULAS:
        return FORMULAS[text]
    namespace = {name: getattr(gmpy2, name) for name in ("exp", "expm1", "log", "log1p", "tanh", "atan", "erf", "erfc")}
    namespace |= {"sqrt": _sqrt, "mpq": lambda digits: mpq(Fraction(digits)), "pi": gmpy2.const_pi}
    # An exponent stays an int, since gmpy2 rounds any other power.
    source = re.sub(r"(?<![\w.])(?<!\*\*)[\d.]+(?:e-?\d+)?", r"mpq('\g<0>')", text).replace("pi", "pi()")
    return eval(f"lambda x: {source}", FORMULAS | namespace)


def _to_fraction(value):
    if not gmpy2.is_finite(value):
        return float(value)
    if value and not mpfr(2) ** -5000 < abs(value) < mpfr(2) ** 5000:
        value = gmpy2.sign(value) * mpfr(2) ** (5000 if abs(value) > 1 else -5000)
    return Fraction(*map(int, value.as_integer_ratio()))


def _choose_precision(function, arguments):
    """Return a precision that resolves x³ relative to a small x, and the tail at a large x relative to 1."""
    if function not in FORMULAS:
        return 3600
    min_exponent = min(math.frexp(value)[1] for value in arguments)
    return (
        500
        - 2 * min(min_exponent, 0)
        + int(3000 * min(max(map(abs, arguments)) / X_LIMITS.get(function, DEFAULT_X_LIMIT), 1))
    )


@cache
def compute_exact(function, *arguments, bits=None):
    """Return `function` at the finite `arguments` as a fraction, or as a float if it is NaN or infinite."""
    with gmpy2.context(precision=bits or _choose_precision(function, arguments)):
        try:
            value = compile_formula(function)(*map(mpq, arguments))
        except ZeroDivisionError:
            return math.nan
        if abs(value) == 1 and function == "double_sigmoid":  # it only approaches ±1
            value *= 1 - mpfr(2) ** -2000
        return _to_fraction(value)


@cache
def compute_terms(function, *arguments):
    """Return the values of the summands of `function` at `arguments`, or an empty list if it has none."""
    with gmpy2.context(precision=300):
        return [_to_fraction(value) for value in TERMS[function](*map(mpq, arguments))] if function in TERMS else []


@cache
def _get_power_of_two(exponent):
    return Fraction(2) ** exponent


def compute_ulp(t, dtype):
    """Return the ULP of `dtype` at the fraction `t`."""
    precision, min_exponent, _ = FORMAT_PARAMETERS[dtype]
    numerator = abs(t.numerator) << -min_exponent  # of |t| divided by the smallest normal number
    binade_index = max(numerator // t.denominator, 1).bit_length() - 1
    return _get_power_of_two(min_exponent + binade_index - precision + 1)


def round_to_dtype(t, dtype):
    """Round `t` to nearest even in `dtype`. Overflow gives ±inf, even if `dtype` has no infinity."""
    if isinstance(t, float):
        return t
    quantum = mpq(compute_ulp(t, dtype))  # mpq is exact, and much faster than Fraction
    magnitude = round(abs(mpq(t)) / quantum) * quantum
    return math.copysign(
        math.inf if magnitude > FORMAT_PARAMETERS[dtype][2] else magnitude, -1 if t.numerator < 0 else 1
    )


def compute_ulp_error(y, t, dtype):
    """Return |`y` − `t`| in ULP of `dtype` at `t`."""
    return abs(Fraction(float(y)) - t) / compute_ulp(t, dtype)

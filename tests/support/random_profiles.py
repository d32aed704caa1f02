"""Random profiles and inputs, on which outputs are compared with the plain-Python acceptance rule."""

import math
from fractions import Fraction

import numpy as np

from sigref.inputs import edge_cases, sampling
from sigref.profiles.loader import load_builtin_profile
from sigref.profiles.model import Profile, ProfileRule
from sigref.profiles.schema import RuleText
from tests.support import mpfr_oracle
from tests.support.plain_rule import BREAKPOINTS, GATES, PlainRule

FLAGS = [name for name, field in RuleText.model_fields.items() if field.annotation is bool]
FUNCTIONS = ["sigmoid", "tanh", "logit", "softplus", "silu", "silu_grad", "gelu_grad", "exp", "double_sigmoid"]
FUNCTIONS += ["hard_swish", "hard_swish_grad", "softplus(beta=2, threshold=20)", "softcap(cap=30)"]
PAIRS = ["bce_with_logits", "bce_with_logits_grad", "softmax2", *GATES]


def make_random_profile(random, float_format):
    """Return a built-in profile, or one with a random subset of parameters, large enough to affect `float_format`."""
    if random.random() < 0.3:
        return load_builtin_profile(
            str(random.choice(["exact", "strict", "standard", "standard", "absolute", "approx"]))
        )
    eps_scaled_names = (
        "relative",
        "normal_relative",
        "normal_relative_per_x",
        "input_error",
        "input_error_cap",
        "cancellation",
    )
    magnitudes = dict.fromkeys(
        (*eps_scaled_names, "slope_error", "absolute", "or_absolute", "or_relative"), float_format.eps
    )
    magnitudes |= dict.fromkeys(("ulp", "ulp_per_x", "or_steps"), 1) | {"or_absolute_up_to_result": 1 / 64}
    magnitudes |= {"or_absolute_up_to_input": -1, "inputs_within": 16, "inputs_from": -16, "inputs_to": 16}
    magnitudes |= {"or_absolute_from_input": -2, "finite_inputs_to": 16}
    parameters = {
        name: magnitude * float(random.choice([1, 2, 3, 20]))
        for name, magnitude in magnitudes.items()
        if random.random() < 0.3
    }
    parameters |= {name: bool(random.random() < 0.5) for name in FLAGS}
    for name in ("rounded_reference", "float64_reference"):
        parameters[name] &= bool(random.random() < 0.5)
    parameters["by_gate"] |= any(parameters[name] for name in FLAGS if "flush" in name or name == "beside_joints")
    return Profile("random", "", (ProfileRule(parameters),), "random")


def sample_critical_inputs(operation, random, count):
    """Return about `count` inputs, plus some near breakpoints and thresholds, within the MPFR oracle's range."""
    float_format = operation.input_format
    name = operation.function.name
    breakpoint_codes = edge_cases.add_neighbours(
        float_format,
        float_format.encode([*BREAKPOINTS.get(name, ()), 0, 0.5, 1e-37, 1e-3, -1.2785, -88, 88.7, -9.7, 11.09]),
        2,
    )
    x = [
        sampling.sample_unsaturated_inputs(operation, count, random),
        random.choice(breakpoint_codes, count // 2),
        float_format.make_codes([3, 3 | float_format.sign_bit]),
    ]
    inputs = sampling.complete_arguments(operation, np.concatenate(x), int(random.integers(99)))
    values = np.stack([float_format.decode(codes) for codes in inputs])
    is_usable = (abs(values[0]) < mpfr_oracle.X_LIMITS.get(name, 400)) & (abs(values) < 400).all(axis=0)
    is_usable &= (values[0] > 0) & (values[0] < 1) if name == "logit" else True
    return tuple(codes[is_usable] for codes in inputs)


def find_disagreements(profile, operation, inputs, actual, accepted):
    """Return each (arguments, output, status) for which `accepted` contradicts the plain rule, however that rounds."""
    plain_rules = [PlainRule(profile, operation, Fraction(sign, 2**48)) for sign in (0, -1, 1)]
    float_format = operation.input_format
    rows = zip(
        zip(*(float_format.decode(codes).tolist() for codes in inputs), strict=True),
        float_format.decode(actual).tolist(),
        strict=True,
    )
    is_gated = bool(operation.function.gate)  # the plain rule covers only the finite outputs of these
    return [
        (arguments, y, bool(is_accepted))
        for (arguments, y), is_accepted in zip(rows, accepted, strict=True)
        if (math.isfinite(y) or not is_gated)
        and all(is_accepted != rule.accepts_output(arguments, y) for rule in plain_rules)
    ]

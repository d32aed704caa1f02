"""The reference against the oracle, with which it shares no code, and its derivatives against mpmath's."""

import numpy as np
import pytest

from sigref.accuracy.checker import AccuracyChecker
from sigref.functions.catalog import BUILT_IN, FUNCTIONS, Derivation
from sigref.functions.operation import Operation
from sigref.inputs import edge_cases, sampling
from sigref.profiles.loader import load_profile
from sigref.targets.presets.reference_derivatives import DERIVATIVES, get_reference_implementation
from tests.support.mpmath_formulas import FORMULAS, mp

PARAMETRIZED_FUNCTIONS = [
    "silu(beta=1.5)",
    "softplus(beta=2, threshold=20)",
    "logit(eps=1e-6)",
    "logistic_loss_grad(beta=0.1)",
    "bce_with_logits(pos_weight=3)",
    "bce_with_logits_grad(pos_weight=3)",
    "softcap(cap=30)",
    "hard_sigmoid(alpha=0.2)",
    "elu(alpha=1.5)",
]


def list_rejected_inputs(name, dtype, profile):
    operation = Operation.from_names(name, dtype)
    input_format = operation.input_format
    x = [
        edge_cases.get_special_values(input_format),
        edge_cases.get_boundary_inputs(operation),
        sampling.sample_unsaturated_inputs(operation, 3000, np.random.default_rng(0)),
    ]
    inputs = sampling.complete_arguments(operation, np.concatenate(x), 0)
    actual = get_reference_implementation(operation.function)(*map(input_format.to_native, inputs)).view(
        input_format.storage_dtype
    )
    return input_format.decode(
        inputs[0][~AccuracyChecker(operation, load_profile(profile)).accepts_outputs(inputs, actual)]
    ).tolist()


@pytest.mark.parametrize("name", [*FUNCTIONS, *PARAMETRIZED_FUNCTIONS])
def test_reference_conforms_to_strict_in_float32_and_narrower(name):
    for dtype in ("float32", "float16", "bfloat16", "float8_e4m3fn"):
        assert list_rejected_inputs(name, dtype, "strict") == [], dtype


@pytest.mark.parametrize("name", [*FUNCTIONS, "swiglu", "gelu_backward"])
def test_reference_conforms_to_standard_in_float64(name):
    assert list_rejected_inputs(name, "float64", "standard") == []


MORE_FORMULAS = {
    "derivative": lambda s: s * (1 - s),
    "logit": lambda p: mp.log(p / (1 - p)),
    "log_sigmoid": lambda x: -mp.log1p(mp.exp(-x)),
    "logistic_loss": lambda x: mp.log1p(mp.exp(-x)),
    "elo": lambda x: 1 / (1 + 10 ** (-x / 400)),
    "double_sigmoid": lambda x: mp.sign(1 - x) * mp.expm1(-((x - 1) ** 2)),
    "quick_gelu": lambda x: x / (1 + mp.exp(-mp.mpf("1.702") * x)),
    "softcap": mp.tanh,
    "softcap(cap=30)": lambda x: 30 * mp.tanh(x / 30),
    "silu(beta=1.5)": lambda x: x / (1 + mp.exp(-1.5 * x)),
    "softplus(beta=2, threshold=5)": lambda x: x if 2 * x > 5 else mp.log1p(mp.exp(2 * x)) / 2,
}


@pytest.mark.parametrize("name", dict.fromkeys([*DERIVATIVES, *MORE_FORMULAS]))
def test_reference_derivatives_match_mpmath(name):
    function = BUILT_IN.get_function(name)
    xs = np.array([0.01, 0.3, 0.875] if function.domain == (0, 1) else [-9, -2.75, -0.3, 1e-3, 0.5, 2, 7])
    for order, derivation in enumerate((Derivation.GRAD, Derivation.GRAD2), 1):
        expected = [float(mp.diff((FORMULAS | MORE_FORMULAS)[name], x, order)) for x in xs]
        assert get_reference_implementation(function.derive_function(derivation))(xs) == pytest.approx(
            expected, rel=1e-12, abs=1e-100
        )


def test_reference_is_missing_for_formula_and_third_derivative():
    assert not any(get_reference_implementation(BUILT_IN.get_function(text)) for text in ("atan(x)", "tanh_grad2_grad"))

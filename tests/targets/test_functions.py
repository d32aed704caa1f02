"""Parameters and derived functions, in each kind of target."""

from contextlib import nullcontext, suppress

import numpy as np
import pytest

import sigref
from sigref import oracle, reference, targets
from sigref.errors import UnsupportedError, UsageError
from sigref.functions.catalog import BUILT_IN
from sigref.functions.operation import Operation
from sigref.targets.base import TargetSpec
from sigref.targets.names import match_function_name
from tests.conftest import require_installed

QUICK_OPTIONS = ("--effort", "quick", "--jobs", "1", "-k", "empty_batch")


def run_check(target, function=None, dtype="float32", **options):
    return sigref.check(target, function, dtype, effort="quick", keyword="empty_batch", jobs=1, **options)


def get_verdicts(report):
    return {result.function: result.conforms for result in report.results}


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("fastLogSigmoid", "log_sigmoid"),
        ("erff", "erf"),
        ("ggml_vec_silu_backward_f32", "silu_backward"),
        ("ggml_vec_swiglu_f32", "silu_gated"),
        ("ggml_vec_gelu_erf_f32", "gelu"),
        ("ggml_vec_gelu_quick_f32", "quick_gelu"),
        ("xnn_f32_vhswish_ukernel__sse_u8", "hard_swish"),
        ("SiLU", "silu"),
        ("Hardsigmoid", "hard_sigmoid"),
        ("relu", None),
        ("erfcf", None),
    ],
)
def test_read_name_infers_function(name, function):
    match = match_function_name(name, BUILT_IN)
    assert (match and match.function.name) == function


def test_explicit_parameter_is_passed_as_keyword():
    def softplus_without_division(x, beta=1):
        return np.logaddexp(np.float32(0), np.float32(beta) * x)

    assert run_check(softplus_without_division, "softplus").conforms
    assert not run_check(softplus_without_division, "softplus(beta=2)").conforms
    assert run_check(lambda x, beta: reference.softplus(x, beta=beta), "softplus(beta=2)").conforms
    fixed_beta_report = run_check(lambda x: reference.softplus(x, beta=2), "softplus(beta=2)")
    assert fixed_beta_report.conforms
    assert "no keyword beta" in fixed_beta_report.provenance.assumptions[0]
    with pytest.raises(UsageError, match=r"softplus\(beta=…\)"):
        run_check(lambda x, beta: x, "softplus")


def test_c_function_receives_parameter_named_in_signature(kernels, in_process):
    assert run_check(f"{kernels}:softplus", "softplus(beta=2.5)", signature="x,y,n,beta").conforms
    assert run_check(f"{kernels}:softplus", signature="x,y,n,beta").conforms


def test_module_target_checks_definitions_and_skips_helpers(run, write):
    source = """
        from numpy import *
        from sigref import reference
        def safe_exp(x): return exp(clip(x, -9, 9))
        def sigmoid(x): return reference.sigmoid(x) + 0 * safe_exp(x)
        def swiglu(x, u): return reference.silu(x) * u
        def squareplus(x): return x
        """
    write("mine.yaml", "sigref: 1\nfunctions:\n- {name: squareplus, formula: '(x + sqrt(x**2 + 4)) / 2'}")
    run_result = run("check", write("k.py", source), "--define", "mine.yaml", *QUICK_OPTIONS)
    assert {result["function"]: result["conforms"] for result in run_result.json["results"]} == {
        "sigmoid": True,
        "squareplus": False,
        "silu_gated": True,
    }
    assert run("check", "k.py", "--function", "sigmoid_grad", *QUICK_OPTIONS).assert_usage_error("does not define")


def test_autodiff_provides_derived_functions():
    require_installed("torch", "jax")
    import jax
    import torch

    nn = torch.nn.functional
    assert get_verdicts(run_check(nn.elu, "elu(alpha=2)", grad=True)) == {
        "elu(alpha=2)": True,
        "elu_grad(alpha=2)": True,
    }
    assert run_check(torch.nn.Softplus, "softplus(beta=2)").conforms
    assert run_check(nn.softplus, "softplus(beta=2)").conforms
    for exp in (torch.exp, jax.numpy.exp):
        derived = ["exp_grad", "exp_grad2", "exp_backward"]
        assert get_verdicts(run_check(exp, derived, grad=True)) == dict.fromkeys(derived, True)
    assert get_verdicts(run_check(lambda x: torch.exp(2 * x), "exp(2 * x)", calls="torch", grad=True)) == {
        "exp(2 * x)": True,
        "(exp(2 * x))_grad": True,
    }


def assert_computes_function(target, name):
    function = BUILT_IN.get_function(name)
    x = np.float32([-0.75, 0.125, 0.875, 2.5] if function.domain[0] < 0 else [0.125, 0.25, 0.5, 0.875])
    # Use the length of the first call, for which JAX compiles no other shapes.
    arguments = [np.resize(column, 64) for column in (x, np.float32([0.25, 0.5, 0.75, 1]))[: function.arity]]
    kernel = target.get_kernel(Operation.from_names(function, "float32"), function.name)
    actual = kernel.call_batch(tuple(column.view(np.uint32) for column in arguments), "plain").view(np.float32)
    expected = oracle.evaluate_in_float64(function.expression, *(column.astype(float) for column in arguments))
    assert actual == pytest.approx(expected, rel=2e-5, abs=1e-7), name  # tight enough to distinguish the GELU variants


@pytest.mark.parametrize(
    ("library", "extra_functions", "unsupported_function"),
    [
        (
            "torch",
            ["softplus(beta=2, threshold=3)", "logit(eps=0.25)", "bce_with_logits(pos_weight=3)"],
            "silu(beta=2)",
        ),
        ("jax", ["elu(alpha=3)", "silu(beta=1)", "swiglu", "logistic_loss_grad(beta=2)"], "softplus(beta=2)"),
        ("scipy", [], "logit(eps=0.25)"),
        ("onnxruntime", ["hard_sigmoid(alpha=0.2)", "elu(alpha=3)", "silu(beta=2)"], "softplus(beta=2)"),
        ("reference", ["softcap(cap=3)", "mish_grad2", "geglu"], "atan(x)"),
    ],
)
def test_preset_entries_compute_their_listed_functions(library, extra_functions, unsupported_function):
    if library != "reference":
        require_installed(library)
    if library == "onnxruntime":
        require_installed("onnx")
    preset = targets.load_target(TargetSpec(library), (), (), nullcontext())
    listed_functions = preset.list_functions(())
    assert "erf" in listed_functions
    assert not any(name.endswith(("_grad2", "_backward")) for name in listed_functions)
    for name in (*listed_functions, *extra_functions):
        # The ONNX operators of gated functions are newer than most runtimes.
        with suppress(UnsupportedError) if name.endswith("_gated") else nullcontext():
            assert_computes_function(preset, name)
    with pytest.raises(UnsupportedError, match="has no"):
        assert_computes_function(preset, unsupported_function)

"""A kernel with another name or signature gets no verdict, and neither does a kernel that cannot be called."""

import math
import re

import numpy as np
import pytest

import sigref
from sigref import reference
from sigref.errors import UsageError
from sigref.functions.catalog import BUILT_IN
from sigref.targets.names import match_function_name
from tests.conftest import compile_c, require_installed

OPTIONS = ("--effort", "quick", "--jobs", "1", "-k", "every_binade")
CORRECT_MODULE = "import numpy as np\nfrom sigref import reference\ndef sigmoid(x): return reference.sigmoid(x)\n"
OTHER_FUNCTIONS = {
    "hard_mish": "0.5 * x * np.clip(x + 2, 0, 2)",
    "scaled_tanh": "np.float32(1.7159) * np.tanh(x * np.float32(2 / 3))",
    "shifted_softplus": "reference.softplus(x) - np.log(np.float32(2))",
    "clipped_gelu": "np.clip(reference.gelu(x), -10, 10)",
}


def check_kernel(kernel, function=None, **options):
    return sigref.check(kernel, function, effort="quick", keyword="every_binade", **options)


def get_error_message(kernel, function=None, **options):
    with pytest.raises(UsageError) as raised:
        check_kernel(kernel, function, **options)
    return str(raised.value)


def create_suggested_wrapper(message, kernel):
    return eval(re.search("`(lambda .*)`", message)[1], {"kernel": kernel, "np": np})


def compute_silu_product(x, u):
    return (reference.silu(x.astype(np.float64)) * u).astype(x.dtype)


@pytest.mark.parametrize(
    "name",
    [
        *("fast_tanh", "stableSigmoid", "tanh_approx", "silu_ref", "sigmoid_f32_avx2", "mish_v2", "tanhf16"),
        *("ggml_vec_silu_backward_f32", "xnn_f32_vhswish_ukernel__sse_u8", "exp_ps"),
    ],
)
def test_read_name_accepts_implementation_qualifiers(name):
    assert not match_function_name(name, BUILT_IN).has_unknown_qualifier


@pytest.mark.parametrize(
    "name",
    [*OTHER_FUNCTIONS, "HardMish", "swish_hard", "tanh_shrink", "exp2", "exp10f", "gelu_10", "x_tanh", "log_tanh"],
)
def test_read_name_flags_unknown_qualifiers(name):
    assert match_function_name(name, BUILT_IN).has_unknown_qualifier


def test_module_lists_functions_with_unknown_qualifiers(run, write, in_process):
    definitions = "".join(f"def {name}(x): return {body}\n" for name, body in OTHER_FUNCTIONS.items())
    run_result = run("check", write("qualified.py", CORRECT_MODULE + definitions), *OPTIONS)
    assert run_result.status == 0
    assert all(name in run_result.out for name in OTHER_FUNCTIONS)
    assert run("check", "qualified.py", "--function", "mish", *OPTIONS).assert_usage_error(
        "hard_mish", "unknown qualifier"
    )
    for name in OTHER_FUNCTIONS:
        assert run("check", f"qualified.py:{name}", *OPTIONS).assert_usage_error(name, "--function")
    assert run("check", "qualified.py:hard_mish", "--function", "mish", *OPTIONS).status == 1
    assert run("check", write("only_qualified.py", definitions), *OPTIONS).assert_usage_error("hard_mish")


def test_c_symbol_with_unknown_qualifier_needs_matching_outputs(run, write, work_directory, in_process):
    source = """
        #include <math.h>
        float scaled_tanh(float x) { return 1.7159 * tanh(x * 2.0 / 3); }
        float fast_tanh(float x) { return scaled_tanh(x); }
        float acme_tanh(float x) { return tanh(x); }
        float rough_tanh(float x) { return 0.999 * tanh(x); }
        """
    library = compile_c(write("qualified.c", source), work_directory / "qualified.so", "-shared", "-fPIC")
    for symbol, exit_status in {"scaled_tanh": 2, "fast_tanh": 1, "acme_tanh": 0, "rough_tanh": 1}.items():
        assert run("check", f"{library}:{symbol}", "--signature", "x", *OPTIONS).status == exit_status


@pytest.mark.parametrize(
    "definition",
    [
        "def fast_tanh(x): raise ValueError('no table')",
        "class Tanh:\n    def __call__(self, x): raise ValueError('no table')",
        "class Tanh:\n    def __init__(self): raise ValueError('no table')",
    ],
)
def test_module_member_that_always_raises_gives_no_verdict(run, write, definition):
    write("raising.py", CORRECT_MODULE + definition)
    assert run("check", "raising.py", *OPTIONS).assert_usage_error("no table")
    assert run("check", "raising.py", "--function", "sigmoid", *OPTIONS).status == 0


def test_module_layer_with_constructor_arguments_is_not_covered(run, write, in_process):
    write("layers.py", CORRECT_MODULE + "class SwiGLU:\n    def __init__(self, width): pass")
    run_result = run("check", "layers.py", *OPTIONS)
    assert run_result.status == 0
    assert "SwiGLU has required constructor arguments" in run_result.out


@pytest.mark.parametrize("function", ["silu", "swiglu"])
@pytest.mark.parametrize(
    "kernel",
    [
        lambda packed: compute_silu_product(*np.split(packed, 2, -1)),
        lambda packed: compute_silu_product(*np.split(packed, 2, -1)[::-1]),
        lambda packed: compute_silu_product(packed[..., ::2], packed[..., 1::2]),
    ],
)
def test_packed_kernel_gets_a_wrapper_that_passes(kernel, function):
    message = get_error_message(kernel, function)
    assert re.search("--function '(silu_gated|swiglu)'", message)
    assert check_kernel(create_suggested_wrapper(message, kernel), "silu_gated").exit_status == 0


@pytest.mark.parametrize(
    ("kernel", "function"),
    [
        (lambda dy, x: dy * (reference.sigmoid(x) * reference.sigmoid(-x)), "sigmoid_backward"),
        (lambda up, gate: compute_silu_product(gate, up), "swiglu"),
        (lambda x: (x, reference.sigmoid(x)), "sigmoid"),
        (lambda x: (reference.sigmoid(x), None), "sigmoid"),
        (lambda x: (reference.sigmoid(x),), "sigmoid"),
    ],
)
def test_exchanged_arguments_and_tuples_get_a_wrapper_that_passes(kernel, function):
    wrapper = create_suggested_wrapper(get_error_message(kernel, function), kernel)
    assert check_kernel(wrapper, function).exit_status == 0


@pytest.mark.parametrize(
    ("kernel", "function"),
    [
        (lambda gate, up: compute_silu_product(up, gate), "swiglu"),
        (lambda a, b: reference.sigmoid(b - a), "softmax2"),
        (lambda dy, x: dy * reference.sigmoid(x), "sigmoid_backward"),
        (lambda dy, x: dy * (reference.sigmoid(x) * reference.sigmoid(-x)) * np.float32(1.001), "sigmoid_backward"),
    ],
)
def test_wrong_kernel_of_two_arguments_still_fails(kernel, function):
    assert check_kernel(kernel, function).exit_status == 1


@pytest.mark.parametrize("calls", [None, "numpy", "scalar"])
@pytest.mark.parametrize("error_type", [ValueError, TypeError])
def test_first_call_exception_has_no_advice_when_no_calls_option_fits(calls, error_type):
    def sigmoid(x):
        raise error_type("no table")

    message = get_error_message(sigmoid, calls=calls)
    assert f"the first call raised {error_type.__name__}: no table" in message
    assert "--calls" not in message


def test_first_call_exception_suggests_matching_calls_option():
    require_installed("torch")
    import torch

    assert "--calls scalar." in get_error_message(lambda x: math.tanh(x), "tanh")
    assert "--calls torch." in get_error_message(lambda x: torch.tanh(x), "tanh")
    assert "--calls torch" in get_error_message(lambda x: x.tanh(), "tanh")


def test_preset_without_an_entry_reports_the_missing_entry(run, in_process):
    assert run("check", "scipy", "--function", "rectifier = max(x, 0)").assert_usage_error("preset has no entry")


def test_onnx_int4_model_is_refused_for_its_type(run, in_process):
    require_installed("onnx", "onnxruntime")
    import onnx

    text = """<ir_version: 10, opset_import: ["" : 21]> g (int4[n] x) => (float[n] y) <float s = {0.5}>
        { w = DequantizeLinear(x, s) y = Sigmoid(w) }"""
    onnx.save(onnx.parser.parse_model(text), "sigmoid.onnx")
    assert run("check", "sigmoid.onnx").assert_usage_error("int4", "packed")

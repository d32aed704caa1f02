"""Saved models, and ONNX Runtime's own operators."""

import numpy as np
import pytest

from tests.conftest import require_installed

QUICK_OPTIONS = ("--effort", "quick", "--jobs", "1", "-k", "every_length or offset")
SIGMOID_GRAPH = "a = Neg(x) b = Exp(a) c = Add(b, one) y = Reciprocal(c)"


@pytest.fixture
def write_model(work_directory, in_process):
    require_installed("onnx", "onnxruntime")
    import onnx

    def save_model(types, body, constants="", name="sigmoid.onnx"):
        text = f'<ir_version: 10, opset_import: ["" : 21]> g {types} {constants and f"<{constants}>"} {{ {body} }}'
        onnx.save(onnx.parser.parse_model(text), name)
        return name

    return save_model


@pytest.mark.parametrize("shape", ["n", "1, 3, 50", "batch, 7"])
def test_onnx_model_supports_any_shape(run, write_model, shape):
    name = write_model(f"(float[{shape}] x) => (float[{shape}] y)", SIGMOID_GRAPH, "float one = {1}", "my model.onnx")
    run_result = run("check", name, "--device", "cpu", *QUICK_OPTIONS)
    assert (run_result.status, run_result.json["provenance"]["widenings"]) == (0, []), run_result.out


def test_onnx_model_reports_wrong_outputs_and_load_errors(run, write_model, write):
    name = write_model("(float[n] x) => (float[n] y)", "y = Tanh(x)")
    assert run("check", name, *QUICK_OPTIONS).status == 1
    assert run("check", name, "--device", "abacus").assert_usage_error("--device abacus", "cpu")
    assert run("check", write("empty.onnx", "")).assert_usage_error("did not load")


def test_onnx_external_weights_are_fingerprinted(run, work_directory):
    require_installed("onnx", "onnxruntime")
    import onnx

    text = f'<ir_version: 10, opset_import: ["" : 21]> g (float[n] x) => (float[n] y) {{ {SIGMOID_GRAPH} }}'
    onnx_model = onnx.parser.parse_model(text)
    onnx_model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1]), "one"))
    onnx.save(onnx_model, "sigmoid.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    run_result = run("check", "sigmoid.onnx", *QUICK_OPTIONS)
    assert run_result.status == 0, run_result.err
    assert str(work_directory / "weights.bin") in run_result.json["provenance"]["identity"]


def test_onnx_float16_model_reports_widening(run, write_model):
    run_result = run(
        "check", write_model("(float16[n] x) => (float16[n] y)", SIGMOID_GRAPH, "float16 one = {15360}"), *QUICK_OPTIONS
    )
    assert run_result.status == 0
    assert "computed it in float32" in run_result.out


@pytest.mark.parametrize(
    ("onnx_type", "onnx_type_id", "dtype"), [("bfloat16", 16, "bfloat16"), ("float8e5m2", 19, "float8_e5m2")]
)
def test_onnx_model_supports_non_numpy_types(run, write_model, onnx_type, onnx_type_id, dtype):
    inner_graph = SIGMOID_GRAPH.replace("(x)", "(w)").replace("y =", "z =")
    body = f"w = Cast<to = 1>(x) {inner_graph} y = Cast<to = {onnx_type_id}>(z)"
    run_result = run(
        "check", write_model(f"({onnx_type}[n] x) => ({onnx_type}[n] y)", body, "float one = {1}"), *QUICK_OPTIONS
    )
    assert (run_result.status, run_result.result["dtype"]) == (0, dtype), run_result.out + run_result.err


def test_onnx_model_provides_quantization(run, write_model):
    constants = "float s = {0.0625}, int8 z = {5}, float t = {0.0078125}, uint8 u = {3}"
    body = "i = Identity(x) a = DequantizeLinear(i, s, z) b = Sigmoid(a) y = QuantizeLinear(b, t, u)"
    name = write_model("(int8[n] x) => (uint8[n] y)", body, constants)
    run_result = run("sweep", name, "--jobs", "1")
    assert (run_result.status, list(run_result.result["quantization"].values())) == (
        0,
        [0.0625, 5, "uint8", 0.0078125, 3],
    )
    assert run("sweep", name, "--input-scale", "1/8", "--jobs", "1").status == 1


def test_onnxruntime_range_violations_match_direct_call(run, in_process):
    require_installed("onnx", "onnxruntime")
    from tools.direct import call_directly

    inputs = np.arange(0x41800000, 0x41980000, dtype=np.uint32).view(np.float32)
    arguments = "sweep", "onnxruntime", "--function", "sigmoid", "--dtype", "float32", "--jobs", "1"
    run_result = run(*arguments, "--from", "16", "--to", "19")
    assert run_result.result["range_breaks"] == (call_directly("onnxruntime", "sigmoid", inputs) > 1).sum()


@pytest.mark.parametrize("length", [None, 50])
def test_tflite_model_provides_quantization(run, write, in_process, length):
    require_installed("ai_edge_litert")
    from tools import litert

    name = write("logistic.tflite", litert.build_model(length))
    run_result = run("check", name, *QUICK_OPTIONS)
    assert (run_result.status, list(run_result.result["quantization"].values())) == (
        0,
        [1 / 16, 0, "int8", 1 / 256, -128],
    )


def test_invalid_tflite_file_is_rejected(run, write, in_process):
    require_installed("ai_edge_litert")
    assert run("check", write("sigmoid.tflite", "not a model")).assert_usage_error("did not load")

"""Each kind of target, checked through the command line."""

import subprocess
import sys

import pytest

import sigref
from sigref.formats.registry import FLOAT32
from sigref.functions.operation import Operation
from sigref.targets.c.signatures import parse_signature
from tests.conftest import ROOT, compile_c, require_installed

QUICK_OPTIONS = ("--effort", "quick", "--jobs", "1")
ADAPTER_DIRECTORY = ROOT / "examples/adapters"


def get_failure_kinds(run_result):
    return {failure["kind"] for failure in run_result.failures}


def test_module_target_checks_defined_functions(run, write):
    write(
        "pkg/lesson.py",
        """
        import math
        def forward(x):
            return 1 / (1 + math.exp(-x)) if x >= 0 else math.exp(x) / (1 + math.exp(x))
        def forward_batch(xs):
            xs.flat = [forward(float(x)) for x in xs.flat]
            return xs
        def derivative(s):
            return s * (1 - s)
        """,
    )
    run_result = run("check", "pkg.lesson", *QUICK_OPTIONS)
    assert (run_result.status, [result["function"] for result in run_result.json["results"]]) == (
        0,
        ["sigmoid", "derivative"],
    ), run_result.out
    assert run("check", "pkg.lesson", "--function", "tanh").assert_usage_error("does not define")


def test_forward_is_checked_separately_from_sigmoid(run, module):
    assert run("check", module("right(x)", before="forward = lambda x: right(x) * 0.9"), *QUICK_OPTIONS).status == 1


def test_callable_function_is_inferred_from_name(run, in_process):
    assert run("check", "numpy:tanh", *QUICK_OPTIONS).result["function"] == "tanh"
    assert run("check", "math:tanh", "--dtype", "f64", *QUICK_OPTIONS).status == 0


def test_wider_output_is_rounded_once_with_note(run, module):
    run_result = run("check", module("right(x.astype(float))"), *QUICK_OPTIONS)
    assert run_result.status == 0
    assert "rounded once" in run_result.out


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("__import__('math').exp(x)", "--calls"),
        ("None", "None"),
        ("x +", "SyntaxError"),
        ("sys.exit(0)", "the first call raised SystemExit"),
    ],
)
def test_failed_first_call_is_usage_error(run, module, body, message):
    assert run("check", module(body)).assert_usage_error(message)


def test_missing_library_error_has_install_hint(run, write, monkeypatch, work_directory):
    write("hidden/jax.py", "raise ImportError('absent')")
    monkeypatch.setenv("PYTHONPATH", str(work_directory / "hidden"))
    assert run("check", "jax").assert_usage_error("pip install jax")


def test_torch_modules_and_gradients(run, in_process):
    require_installed("torch")
    assert run("check", "torch.nn:Sigmoid", "--device", "cpu", "-k", "batch", *QUICK_OPTIONS).status == 0
    run_result = run("check", "torch:sigmoid", "--grad", *QUICK_OPTIONS)
    assert [(result["function"], result["conforms"]) for result in run_result.json["results"]] == [
        ("sigmoid", True),
        ("sigmoid_grad", False),
    ]
    assert "a gradient from the rounded output" in run_result.out
    assert run("check", ROOT / "tests/corpus/own_gradient.py", "--calls", "torch", "--grad", *QUICK_OPTIONS).status == 0
    assert run("check", "torch:sigmoid", "--device", "cuda:99").assert_usage_error("--device")


def test_jax_gradients(run, in_process):
    require_installed("jax")
    run_result = run("check", "jax.nn:sigmoid", "--grad", "--device", "cpu", "-k", "every_binade", *QUICK_OPTIONS)
    assert [result["conforms"] for result in run_result.json["results"]] == [True, False]
    assert run("check", "numpy:exp", "--grad").assert_usage_error("--calls torch")


@pytest.mark.parametrize(
    "arguments",
    [
        "good",
        "plain",
        "my_tanh",
        "length_first --signature n,y,x",
        "in_place --signature x,n",
        "scalar --signature x",
        "scalar_double --signature x --dtype float64",
        "softmax2",
        "softmax2_scalar --signature a,b",
        "fixed_point --dtype int12 --input-scale 1/256 --output-dtype uint8 --profile exact",
        "counts_bytes --signature bytes,x,y,null",
        "with_constants --signature x,int:3,y,float:0.5,n,double:1/4",
        "scalar_with_constants --signature int:3,x,float:0.5",
        "from_bfloat16 --signature x --dtype bfloat16 --output-dtype float32",
        "from_int8 --dtype int8 --input-scale 1/16 --output-dtype float32",
        "in_q4_27 --signature x --dtype q4.27 --output-dtype q0.31",
        "in_half --signature x --dtype float16 --calls native",
    ],
)
def test_correct_c_function_passes_with_each_signature(run, kernels, in_process, arguments):
    symbol, *options = arguments.split()
    run_result = run(
        "check", f"{kernels}:{symbol}", *options, *QUICK_OPTIONS, "-k", "every_length or offset or in_place"
    )
    assert run_result.status == 0, run_result.out + run_result.err


@pytest.mark.parametrize(
    "arguments", ["in_place --signature x,n", "scalar --signature x", "counts_bytes --signature bytes,x,y,null"]
)
def test_c_function_is_swept_with_each_signature(run, kernels, in_process, arguments):
    symbol, *options = arguments.split()
    run_result = run("sweep", f"{kernels}:{symbol}", *options, "--from", "1", "--to", "1.01", "--jobs", "1")
    assert (run_result.status, run_result.result["inputs"]) == (0, 83887)


@pytest.mark.parametrize(
    ("symbol", "options"),
    [
        ("scalar", "--signature x."),
        ("length_first", "--signature n,y,x."),
        ("in_double", "--dtype float64."),
        ("in_half", "--signature x --dtype float16 --calls native."),
    ],
)
def test_c_signature_mismatch_suggests_options(run, kernels, symbol, options):
    assert run("check", f"{kernels}:{symbol}", "--function", "sigmoid", *QUICK_OPTIONS).assert_usage_error(
        f"with {options}"
    )


@pytest.mark.parametrize(
    ("signature", "message"),
    [("x,y,n,gain", "'gain' is none of"), ("x,y,n,int:x", "int:x"), ("x,y,n,bytes", "not fit")],
)
def test_parse_signature_rejects_invalid_signature(signature, message):
    with pytest.raises(sigref.UsageError, match=message):
        parse_signature(signature, Operation.from_names("sigmoid", "float32"))


def test_target_receives_no_input_outside_bounds(run, kernels):
    assert (
        run("check", f"{kernels}:aborts_outside_two_to_three", "--from", "2", "--to", "3", *QUICK_OPTIONS).status == 0
    )


def test_data_race_is_detected_only_with_opt_in(run, kernels, in_process):
    arguments = "check", f"{kernels}:shares_a_scratch_buffer", *QUICK_OPTIONS
    assert run(*arguments, "-k", "every_length").status == 0
    assert {failure["layout"] for failure in run(*arguments, "-k", "opt_in and threads").failures} == {"threads"}
    assert run("check", f"{kernels}:good", *QUICK_OPTIONS, "-k", "opt_in and threads").status == 0


@pytest.mark.parametrize(
    ("symbol", "kind", "cause"),
    [
        ("skips_the_remainder", "unwritten", "remainder lanes"),
        ("writes_past_the_end", "overrun", "remainder lanes"),
        ("writes_before_the_start", "overrun", None),
        ("changes_its_input", "input changed", None),
        ("assumes_alignment", "crash", "alignment"),
        ("assumes_no_aliasing", "value", "aliasing"),
        ("aborts_when_empty", "crash", "the empty batch"),
    ],
)
def test_c_kernel_fault_is_diagnosed(run, kernels, symbol, kind, cause):
    run_result = run("check", f"{kernels}:{symbol}", *QUICK_OPTIONS)
    assert (run_result.status, get_failure_kinds(run_result) - {"zero"}) == (1, {kind})
    assert (run_result.result["cause"] and run_result.result["cause"].partition(":")[0]) == cause


def test_index_overflow_is_detected_only_with_opt_in(run, kernels):
    arguments = ("check", f"{kernels}:index_of_32_bits", "--dtype", "int8", "--input-scale", "1/16")
    assert run(*arguments).status == 0
    assert "a 32-bit index" in run(*arguments, "-k", "opt_in and billion").result["cause"]


def test_library_load_errors_are_reported(run, kernels):
    assert run("check", "nope.so:f").assert_usage_error("nope.so", "-shared")
    assert run("check", f"{kernels}:nope").assert_usage_error("no symbol")
    assert run("check", kernels).assert_usage_error(":SYMBOL")


def test_fast_math_library_fails_on_nan(run, work_directory):
    compile_c(ROOT / "tests/corpus/kernels.c", work_directory / "fast.so", "-O3", "-ffast-math", "-shared", "-fPIC")
    run_result = run("check", "fast.so:plain")
    assert run_result.status == 1
    assert "nan" in get_failure_kinds(run_result)
    assert any(
        FLOAT32.decode_scalar(int(failure["input"][0], 16)) < -88
        for failure in run_result.failures
        if failure["kind"] == "nan"
    )
    # In the caller's own process too, where the library has turned on flush-to-zero.
    script = (
        "import ctypes, sigref, numpy as np; tiny = np.float32([1e-40] * 9); ctypes.CDLL('./fast.so');"
        "assert not (tiny * 1).any(); assert sigref.correctly_rounded('tanh', tiny).tobytes() == tiny.tobytes();"
        "assert not sigref.check(sigref.reference.sigmoid, profile='strict', effort='quick').conforms"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("language", ["c", "rust", "node"])
def test_example_adapter_passes(run, work_directory, language):
    command = "'./my adapter'"
    if language == "c":
        compile_c(ADAPTER_DIRECTORY / "adapter.c", work_directory / "my adapter", "-O2", "-Wall", "-Wextra", "-Werror")
    elif language == "rust":
        require_installed("rustc")
        subprocess.run(
            ["rustc", "-O", "-D", "warnings", ADAPTER_DIRECTORY / "adapter.rs", "-o", "my adapter"], check=True
        )
    else:
        require_installed("node")
        command = f"node '{ADAPTER_DIRECTORY}/adapter.mjs'"
    assert run("check", f"exec:{command}").status == 0
    assert run("sweep", f"exec:{command}", "--from", "1", "--to", "2").result["inputs"] == 2**23 + 1
    assert run("check", f"exec:{command}", "--function", "tanh").assert_usage_error("status 64")


def test_target_file_combines_targets(run, write, kernels, in_process):
    write("impl/k.py", "from sigref.reference import logit")
    text = (
        f"targets:\n- {{function: sigmoid, target: '{kernels}:good'}}\n- function: logit\n  dtype: "
        "[f16, f32]\n  target: k.py\n"
    )
    run_result = run("check", write("impl/my.target.yaml", text), *QUICK_OPTIONS)
    assert (run_result.status, len(run_result.json["results"])) == (0, 3)
    assert "logit_undoes_the_sigmoid" in {
        outcome["scenario"] for outcome in run_result.json["scenarios"] if outcome["status"] == "passed"
    }
    assert run("sweep", "impl/my.target.yaml", "--dtype", "f16").status == 0
    assert run("check", write("impl/my.target.yaml", text.replace("k.py", "nope.py"))).assert_usage_error(
        "my.target.yaml:5", "nope.py"
    )


def test_reference_preset_is_exact_in_quantized_types(in_process):
    for dtype in ("int8", "int16", "uint3"):
        report = sigref.sweep(
            "reference", ["sigmoid", "tanh"], dtype, input_scale=0.0317, input_zero_point=1, profile="exact", jobs=1
        )
        assert [(result.function, result.conforms, result.mean_error) for result in report.results] == [
            ("sigmoid", True, 0),
            ("tanh", True, 0),
        ]

import ctypes
import json
import signal
import subprocess
import sys
from fractions import Fraction
from itertools import pairwise, product

import numpy as np
import pytest

import sigref
from sigref import oracle, reference
from sigref.accuracy.accumulator import ErrorAccumulator
from sigref.formats.registry import COMMON_FLOATS, FLOAT32
from sigref.functions.operation import Operation
from sigref.profiles.loader import load_profile_set
from tests.conftest import ROOT, compile_c
from tests.support import mpfr_oracle
from tests.support.processes import restore_sigint, wait_until
from tests.support.target_sources import EXITING_PROGRAM, NOISY_SIGMOID

RANGE_OPTIONS = ("--from", "-20", "--to", "-15")


def naive_sigmoid(x):
    return (1 / (1 + np.exp(-x))).astype(x.dtype)


def naive_silu(x):
    return x * naive_sigmoid(x)


@pytest.mark.parametrize(
    ("target", "dtype", "first", "last"),
    [
        (naive_sigmoid, "float16", 0x0001, 0x5A00),
        (naive_sigmoid, "bfloat16", 0x8001, 0xC2A0),
        (naive_sigmoid, "float32", 0x33FFF000, 0x34001000),  # ties near 2^−23
        (naive_sigmoid, "float32", 0x34BFF000, 0x34C01000),
        (naive_sigmoid, "float32", 0xB37FF000, 0xB3801000),  # just under ½
        (naive_sigmoid, "float32", 0x41850000, 0x41852000),  # just under 1
        (naive_sigmoid, "float32", 0x418A9000, 0x418AB000),
        (naive_silu, "float32", 0x00000001, 0x00002000),  # a near-tie at every odd subnormal
        (naive_silu, "float32", 0x807FF000, 0x80801000),
    ],
)
def test_sweep_figures_match_mpfr(target, dtype, first, last):
    float_format = COMMON_FLOATS[dtype]
    function = "silu" if target is naive_silu else "sigmoid"
    x = float_format.to_native(np.arange(first, last + 1).astype(float_format.storage_dtype))
    with np.errstate(all="ignore"):
        pairs = [
            (float(y), mpfr_oracle.compute_exact(function, float(value), bits=500))
            for value, y in zip(x, target(x), strict=True)
        ]
    low, high = sorted([first, last], reverse=bool(x[0] < 0))
    (result,) = sigref.sweep(
        target, function, dtype, low=float_format.format_hex(low), high=float_format.format_hex(high), profile="strict"
    ).results
    errors = [mpfr_oracle.compute_ulp_error(y, t, dtype) for y, t in pairs]
    assert result.inputs == len(x)
    assert result.misrounded == sum(y != mpfr_oracle.round_to_dtype(t, dtype) for y, t in pairs)
    assert result.violations == sum(error > 4 for error in errors)
    assert result.max_ulp == pytest.approx(float(max(errors)), rel=1e-9)
    assert result.max_absolute_error == pytest.approx(
        float(max(abs(y - t) for y, t in ((Fraction(y), t) for y, t in pairs))), rel=1e-6
    )
    ys = [y for y, _ in (pairs if x[0] > 0 else pairs[::-1])]
    assert result.monotonicity_breaks == (sum(b < a for a, b in pairwise(ys)) if target is naive_sigmoid else 0)


@pytest.mark.parametrize(("function", "profile"), [("sigmoid", "standard"), ("silu", "exact")])
def test_code_range_check_matches_elementwise_check(function, profile):
    operation = Operation.from_names(function, "float32")
    profile_set = load_profile_set(profile)
    rng = np.random.default_rng(5)
    assert ErrorAccumulator(operation, profile_set).uses_code_ranges
    centres = [0, 1e-38, 1e-20, 6e-8, 0.01, 0.5, 1, 1.278, 2.4, 17.3, 87.3, 103.9, 3000, 15170, 1e30, np.inf]
    for centre in FLOAT32.encode([*centres, *np.negative(centres)]).tolist():
        x = (np.arange(3 * 4096) + max(centre - 6000, centre & 0x80000000)).astype(np.uint32)
        expected = oracle.round_correctly(operation, (x,))
        noise = rng.integers(-12, 13, len(x)).astype(np.uint32)
        flushed = np.where(FLOAT32.is_subnormal(expected), 0, expected).astype(np.uint32)
        for actual in (
            expected,
            expected + 1,
            expected + noise // 4 % 3,
            expected + noise,
            flushed,
            np.full_like(x, expected[0]),
            expected + 99_999,
            expected ^ 0x80000000,
            expected + rng.integers(-999, 999, len(x)).astype(np.uint32),
            rng.integers(0, 2**32, len(x), np.uint32),
            x,
        ):
            by_ranges = ErrorAccumulator(operation, profile_set)
            elementwise = ErrorAccumulator(operation, profile_set)
            assert np.array_equal(
                by_ranges.check_outputs((x,), actual),
                elementwise.check_outputs((x[::-1].copy(),), actual[::-1].copy())[::-1],
            )
            a = by_ranges.build_result()
            b = elementwise.build_result()
            counts = ("inputs", "violations", "misrounded", "flushed", "range_breaks", "best_profile")
            assert [getattr(a, name) for name in counts] == [getattr(b, name) for name in counts], hex(centre)
            assert (a.max_ulp, a.max_absolute_error) == pytest.approx(
                (b.max_ulp, b.max_absolute_error), rel=1e-6, abs=1e-6
            )


def test_full_float32_sweep_matches_numpy_float64(run, work_directory):
    flags = ("-O3", "-march=native", "-fno-math-errno", "-fno-trapping-math", "-shared", "-fPIC")
    kernel = ctypes.CDLL(compile_c(ROOT / "tools/kernels.c", work_directory / "k.so", *flags)).sigmoid_vector
    completed = run("sweep", "k.so:sigmoid_vector")
    assert (completed.status, completed.result["inputs"], completed.result["best_profile"]) == (0, 2**32, "standard")
    # Below these magnitudes of x the output is ½, and above them 0 or 1, which rounding alone explains.
    max_error = 0
    codes = np.arange(1 << 15, dtype=np.uint32)
    y = np.empty(1 << 15, np.float32)
    for sign, magnitude_code in product(
        (0, FLOAT32.sign_bit), range(*FLOAT32.encode([2.0**-26, 87]).tolist(), len(codes))
    ):
        x = (codes + np.uint32(sign + magnitude_code)).view(np.float32)
        kernel(x.ctypes, y.ctypes, ctypes.c_size_t(len(x)))
        exact = 1 / (1 + np.exp(-x.astype(np.float64)))
        binade = (exact.view(np.int64) & 0x7FF << 52).view(np.float64)
        max_error = max(max_error, (abs(y - exact) / binade).max() * 2**23)
    assert completed.result["max_ulp"] == pytest.approx(max_error, abs=1e-5)


@pytest.mark.parametrize(
    "code",
    [
        0x00000000,
        0x80000000,
        0x00000FFF,
        0x807FFFFF,
        0x2000FFFF,
        0xC0851B2F,
        0x7F7FFFFF,
        0xFF800000,
        0x7F800001,
        0xFFFFFFFF,
    ],
)
def test_sweep_finds_single_wrong_output(run, in_process, kernels, monkeypatch, code):
    monkeypatch.setenv("PLANTED", hex(code))
    order_index = int(FLOAT32.to_order_indices(FLOAT32.make_codes(code))[0])
    low, high = map(
        FLOAT32.format_hex,
        FLOAT32.from_order_indices(np.clip([order_index - 3_000_001, order_index + 3_000_001], 0, 2**32 - 1)),
    )
    completed = run("sweep", f"{kernels}:planted", "--function=sigmoid", "--from", low, "--to", high)
    assert (completed.status, completed.result["violations"], completed.failures[0]["input"]) == (
        1,
        1,
        [FLOAT32.format_hex(code)],
    )


def test_sweep_sends_every_bit_pattern():
    outcome = set()
    assert sigref.sweep(
        lambda x: outcome.update(x.view(np.uint16).tolist()) or reference.sigmoid(x), dtype="bf16"
    ).conforms
    assert len(outcome) == 65536


@pytest.mark.parametrize("violation_x", [2.0**-12, 1.0, -1.0, -(1 + 2.0**-7)])
def test_sweep_finds_monotonicity_violation_across_units_and_blocks(violation_x):
    def sigmoid(x):
        return np.where(x == violation_x, np.nextafter(np.nextafter(reference.sigmoid(x), 0), 0), reference.sigmoid(x))

    low, high = sorted([violation_x / 1.9, violation_x * 1.9])
    (result,) = sigref.sweep(sigmoid, low=low, high=high, profile="strict").results
    assert (result.monotonicity_breaks, [failure.kind for failure in result.failures], result.best_profile) == (
        1,
        ["order"],
        "standard",
    )


@pytest.mark.parametrize("arguments", [RANGE_OPTIONS, ("--dtype", "float64", "--samples", "300000")])
def test_sweep_figures_are_independent_of_jobs_and_shards(run, module, arguments, request, fresh_workers):
    sweep = ("sweep", module(NOISY_SIGMOID.format(size=1e-4)), *arguments)
    unsharded = run(*sweep, "--jobs", "2")
    request.getfixturevalue("in_process")
    assert (unsharded.status, run(*sweep, "--jobs", "1").json["results"]) == (1, unsharded.json["results"])
    for number in (1, 2, 3):
        run(*sweep, "--shard", f"{number}/3", "--json", f"{number}.json")
    merged = run("report", "3.json", "1.json", "2.json", "--json", "all.json")
    assert (merged.status, merged.json["results"]) == (1, unsharded.json["results"])
    assert run("report", "1.json", "3.json").assert_usage_error("missing: 2 of 3")
    assert run("report", "1.json", "2.json", "2.json", "3.json").assert_usage_error("repeated")
    run(*sweep, "--shard", "2/3", "--json", "2.json", "--max-ulp", "3")
    assert run("report", "1.json", "2.json", "3.json").assert_usage_error("not shards of one sweep", "tolerance")


def test_sweep_samples_are_seeded_and_cover_all_binades(run, in_process):
    outcome = []
    report = sigref.sweep(lambda x: outcome.append(x.copy()) or reference.sigmoid(x), dtype="float64", samples=200_000)
    assert report.results[0].inputs == 200_000
    assert len(np.unique(np.concatenate(outcome).view(np.uint64) >> 52)) == 4096
    arguments = ("sweep", "reference", "--function", "softmax2", "--dtype", "f32", "--samples", "1e4")
    assert run(*arguments).result == run(*arguments).result != run(*arguments, "--seed", "1").result


def test_sweep_reports_crash_input_and_continues(run, kernels):
    completed = run("sweep", f"{kernels}:crashes_above_fifty", "--from", "40", "--to", "50.1")
    assert (completed.status, completed.failures[0]["input"]) == (1, ["0x42480001"])
    assert 0 < completed.json["coverage"]["inputs_done"] < completed.json["coverage"]["inputs_planned"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--from", "2", "--to", "1"), "Swap"),
        (("--from", "nan"), "NaN"),
        (("--shard", "0/2"), "I/N"),
        (("--shard", "1/200"), "128 shards"),
        (("--samples", "0"), "--samples"),
        (("--samples", "all", "--dtype", "float64"), "narrower range"),
        (("--samples", "all", "--function", "softmax2"), "16 bits"),
        (("--scheduler", "tcp://"), "dask"),
    ],
)
def test_sweep_rejects_invalid_options(run, in_process, arguments, message):
    assert run(
        "sweep", "reference", "--function=sigmoid", *([] if "--dtype" in arguments else ["--dtype=f32"]), *arguments
    ).assert_usage_error(message)


@pytest.mark.parametrize(
    "arguments",
    [
        ("--function=sigmoid", "--profile=xnnpack", "--from=200", "--to=300"),
        ("--function=derivative", "--from=2", "--to=3"),
    ],
)
def test_sweep_without_checked_inputs_has_no_verdict(run, in_process, write, arguments):
    write("k.py", "import numpy as np\njunk = lambda x: np.full_like(x, 7)")
    assert run("sweep", "k.py:junk", *arguments, "--dtype=bf16").assert_usage_error("Nothing was checked")
    assert run("sweep", "k.py:junk", *arguments).assert_usage_error("Nothing was checked")


def test_sweep_shards_fail_on_wrong_first_call(run, module):
    sweep = (
        "sweep",
        module("right(x) * x.dtype.type(0.9 if calls.append(1) or len(calls) == 1 else 1)", before="calls = []"),
    )
    for number in (1, 2):
        assert run(*sweep, "--dtype=f16", "--jobs=1", f"--shard={number}/2", "--json", f"{number}.json").status == 1
    merged = run("report", "1.json", "2.json", "--json", "all.json")
    assert (merged.status, [failure["scenario"] for failure in merged.failures]) == (1, ["first_call"])


def test_sweep_fails_if_program_reports_unsupported_function_midway(run, write):
    target = f"exec:'{sys.executable}' -S {write('leaves.py', EXITING_PROGRAM)}"
    completed = run("sweep", target, "--from=0.9999", "--to=1.002", "--jobs=1")
    assert (completed.status, completed.failures[0]["kind"], completed.failures[0]["input"]) == (
        1,
        "crash",
        ["0x3f802000"],
    )


SLOW_EXPRESSION = "(open('started', 'a').write('.'), time.sleep(0.03), {})[-1]"


def test_sweep_reports_coverage_after_interrupt(run, module, work_directory):
    command = [
        sys.executable,
        "-m",
        "sigref",
        "sweep",
        module(SLOW_EXPRESSION.format("right(x)")),
        *RANGE_OPTIONS,
        "--json",
        "r.json",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=restore_sigint) as sweep:
        wait_until(lambda: (work_directory / "started").exists() and (work_directory / "started").stat().st_size > 20)
        sweep.send_signal(signal.SIGINT)
        assert "was interrupted, and covered" in sweep.communicate()[0]
    report = json.loads((work_directory / "r.json").read_text())
    assert (sweep.returncode, report["conforms"], report["results"][0]["conforms"]) == (2, False, False)
    assert 0 < report["coverage"]["inputs_done"] < report["coverage"]["inputs_planned"]
    assert run("report", "r.json").status == 2

"""The specs catch every wrong implementation, name no wrong cause, and pass every correct one.

To be quick, a wrong one meets only the scenario that must catch it, and a correct one a small sample.
SEEDS="1 2 3" runs these with other seeds, and EFFORT=normal with the default number of inputs.
CORPUS=all adds the repetitive faults from bug reports.
"""

import os
from functools import partial

import pytest

import sigref
from sigref.functions.catalog import FUNCTIONS
from sigref.report import terminal
from sigref.results.causes import CauseKind
from sigref.results.failure_groups import group_failures
from sigref.spec import loader
from tests.conftest import ROOT, require_installed
from tests.corpus.activations import CORRECT_ACTIVATIONS, FAULTY_ACTIVATIONS
from tests.corpus.correct_kernels import CORRECT
from tests.corpus.default_rule import MUST_FAIL, MUST_PASS, gelu_by_erf
from tests.corpus.faulty import FAULTY
from tests.corpus.mutants import MUTANTS
from tests.corpus.reported import REPORTED

WRONG = FAULTY + FAULTY_ACTIVATIONS + MUST_FAIL + MUTANTS + REPORTED
EFFORT = os.environ.get("EFFORT", "quick")
VALUES = "not batch"  # enough for a formula of NumPy's elementwise operations
every_seed = pytest.mark.parametrize("seed", os.environ.get("SEEDS", "0").split())


@every_seed
@pytest.mark.parametrize("case", CORRECT + CORRECT_ACTIVATIONS + MUST_PASS, ids=str)
def test_correct_kernel_passes(case, seed):
    report = case.check(seed=seed, effort=EFFORT, keyword=None if case.depends_on_batch else VALUES)
    assert report.conforms, terminal.render_report(report)


@every_seed
@pytest.mark.parametrize("case", WRONG, ids=str)
def test_wrong_kernel_fails_its_scenario_with_labelled_cause(case, seed):
    options = {"seed": seed, "effort": "normal" if case.has_sparse_failures else EFFORT, "keyword": case.caught_by}
    report = case.check(profile=case.failing_profile, **options)
    assert case.caught_by
    assert report.exit_status == 1
    named = {fault.cause.kind for result in report.results for fault in group_failures(result) if fault.cause}
    assert named <= {*case.causes, *case.secondary_causes}, terminal.render_report(report)
    assert named & set(case.causes) or not case.causes or not case.is_cause_diagnosed, terminal.render_report(report)
    if case.failing_profile == "strict":
        assert case.check(**options).conforms


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_gelu_by_erf_loses_only_its_tail(dtype):
    assert sigref.check(gelu_by_erf, "gelu", dtype, profile="absolute", effort=EFFORT, keyword=VALUES).conforms


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(
    ("library", "functions"), [("torch", "silu_grad,mish"), ("jax", "silu_grad,logistic_loss_grad")]
)
def test_accurate_library_kernels_pass(library, functions):
    require_installed(library)
    types = "float16,bfloat16,float32,float64"
    report = sigref.check(library, functions, types, effort=EFFORT, keyword="binade or thresholds", jobs=1)
    assert report.conforms, terminal.render_report(report)


@pytest.mark.usefixtures("in_process")
def test_torch_bce_loses_small_losses():
    require_installed("torch")
    report = sigref.check("torch", "bce_with_logits", "float32,float64", keyword="keeps_small_losses", jobs=1)
    assert [fault.cause.kind for result in report.results for fault in group_failures(result)] == [
        CauseKind.CANCELLATION
    ] * 2


def test_every_scenario_fails_some_implementation(run, monkeypatch):
    """By a condition of its own, except where that is about a length, which is checked as the call returns."""
    scenarios = [
        scenario for scenario in loader.load_scenarios() if not scenario.is_generic or scenario.template in FUNCTIONS
    ]
    remaining_names = {scenario.name for scenario in scenarios if not scenario.opt_in}

    def remove_failing_scenarios(dtypes, *arguments):
        options = ("--dtype", dtypes, "--profile", "exact", "--effort", "quick", *arguments)
        failures = run("check", ROOT / "tests/corpus/erratic.py", *options).failures
        remaining_names.difference_update(
            failure["scenario"] for failure in failures if failure["then"] or "preserves" in failure["scenario"]
        )

    remove_failing_scenarios("float32")
    remove_failing_scenarios("float16,bfloat16,float64", "-k", "narrow or saturates_where")
    for noise in range(1, 9):  # a condition on a few inputs may hold by chance
        if remaining_names:
            monkeypatch.setenv("NOISE", str(noise))
            monkeypatch.setenv("AT_ZERO", "yes" * (noise % 2))
            remove_failing_scenarios("float16,float32", "-k", " or ".join(sorted(remaining_names)))
    assert not remaining_names


@pytest.mark.parametrize(
    ("profile", "direction", "dtype"),
    [
        ("standard", "low", "float32"),
        ("standard", "high", "float16"),
        ("absolute", "outward", "bfloat16"),
        ("approx", "inward", "float32"),
    ],
)
def test_no_scenario_asks_for_more_than_the_profile(run, monkeypatch, profile, direction, dtype):
    monkeypatch.setenv("BORDER", f"{profile} {direction}")
    arguments = ("--dtype", dtype, "--effort", "quick", "-k", "not (batch or accuracy or range or special)")
    outcome = run("check", ROOT / "tests/corpus/borderline.py", "--profile", profile, *arguments)
    assert outcome.status == 0, outcome.out


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "float8_e5m2", "float8_e4m3fn"])
def test_correct_rounding_passes_every_scenario(run, dtype):
    arguments = ("--dtype", dtype, "--effort", "quick", *([] if dtype == "float32" else ["-k", VALUES]))
    outcome = run("check", ROOT / "tests/corpus/correctly_rounded.py", "--profile", "exact", *arguments)
    assert outcome.status == 0, outcome.out


@pytest.mark.parametrize(
    "profile", ["strict", "standard", "absolute", "approx", "tosa", "webnn", "onnx", "pytorch", "xla", "xnnpack"]
)
def test_correct_rounding_passes_every_profile(profile):
    correct = partial(sigref.correctly_rounded, "sigmoid")
    assert sigref.check(correct, dtype=["float16", "float32"], profile=profile, effort="quick").conforms

"""The diagnosis stays within the bounds, separates concurrent faults, and names no cause that it has not confirmed."""

from itertools import product

import numpy as np
import pytest
from scipy import special

import sigref
from sigref.accuracy.checker import AccuracyChecker
from sigref.diagnosis.curve_causes import CurveAnalyzer
from sigref.diagnosis.sampled_curve import SampledCurve
from sigref.functions.operation import Operation, Quantization
from sigref.inputs import sampling
from sigref.profiles.loader import load_builtin_profile
from sigref.results.causes import CauseKind
from sigref.results.failure_groups import group_failures
from tests.corpus import faulty
from tests.corpus.lookalikes import LOOKALIKES


@pytest.mark.parametrize("kernel", [faulty.built_on_tanh, faulty.remainder_skipped, faulty.short_log2_e])
def test_diagnosis_stays_within_bounds(work_directory, kernel):
    batches = []

    def record_and_compute(x):
        batches.append(x.ravel().copy())
        return kernel(x)

    options = {"effort": "quick", "keyword": "binade or every_length", "write_known_failures": "known.yaml"}
    report = sigref.check(record_and_compute, "sigmoid", low="-12", high="-2", **options)
    assert report.results[0].cause
    assert (np.concatenate(batches).min(), np.concatenate(batches).max()) == (-12, -2)


def test_diagnosis_survives_merging_of_sweep_shards(run, module):
    target = module("np.exp(x) / (1 + np.exp(x))")
    for shard in (1, 2):
        run("sweep", target, "--from", 80, "--to", 400, "--shard", f"{shard}/2", "--json", f"{shard}.json", "--jobs", 1)
    assert "Cause: overflow of exp" in run("report", "1.json", "2.json").out


@pytest.mark.parametrize("dtype", ["float8_e5m2", "float16"])
@pytest.mark.parametrize("name", ["sigmoid", "logit", "softplus", "silu_grad", "gelu", "hard_swish", "exp"])
def test_curve_analyzer_finds_no_cause_in_constant_or_random_outputs(name, dtype):
    operation = Operation.from_names(name, dtype)
    rng = np.random.default_rng(0)
    checker = AccuracyChecker(operation, load_builtin_profile("standard"))
    x_codes = sampling.sample_stratified(operation.input_format, 2048, rng)
    for values in (0, 7, np.nan, np.inf, rng.normal(0, 3, len(x_codes))):
        with np.errstate(all="ignore"):
            outputs = operation.output_format.encode(np.resize(values, len(x_codes)))
            curve = SampledCurve.from_outputs(checker, (x_codes,), outputs)
            analyzer = CurveAnalyzer(curve)
            wrong_x = curve.x[curve.is_wrong & np.isfinite(curve.x + curve.expected)]
            kinds = {cause.kind for x in wrong_x[:: 1 + len(wrong_x) // 6] if (cause := analyzer.run_detectors(x))}
        assert not kinds, values


@pytest.mark.parametrize(
    ("name", "dtype"), [("sigmoid", "float32"), ("logit", "float16"), ("silu_grad", "float16"), ("sigmoid", "int8")]
)
def test_curve_analyzer_does_not_raise_on_short_curves(name, dtype):
    """An output log or narrow bounds may leave a side, the central region or the finite samples empty."""
    quantization = Quantization(input_scale=0.1) if dtype == "int8" else Quantization()
    operation = Operation.from_names(name, dtype, quantization)
    checker = AccuracyChecker(operation, load_builtin_profile("standard"))
    input_sets = ([0.75], [-0.0], [np.inf], [np.nan], [-np.inf, 0.25], [-90, -3, 0, 0.5, 90], np.linspace(20, 99, 40))
    for x_values, value in product(input_sets, (0, 0.3, -7, np.nan, np.inf)):
        with np.errstate(all="ignore"):
            inputs = (operation.input_format.encode(np.array(x_values, float)),)
            outputs = operation.output_format.encode(np.full(len(x_values), value, float))
            curve = SampledCurve.from_outputs(checker, inputs, outputs)
        analyzer = CurveAnalyzer(curve)
        for x in curve.x[:: 1 + len(curve) // 6]:
            analyzer.find_cause(x)


def test_curve_analyzer_propagates_index_error(monkeypatch):
    operation = Operation.from_names("sigmoid", "float16")
    checker = AccuracyChecker(operation, load_builtin_profile("standard"))
    codes = operation.input_format.encode([np.nan])
    curve = SampledCurve.from_outputs(checker, (codes,), operation.output_format.encode([0.5]))
    monkeypatch.setattr("sigref.diagnosis.detectors.special_inputs.detect_dropped_nan", lambda curve: curve.x[1])
    with pytest.raises(IndexError):
        CurveAnalyzer(curve).find_cause(np.nan)


def test_diagnosis_separates_formula_fault_from_stride_fault():
    def compute_with_two_faults(x):
        return np.where(x > 50, np.nan, faulty.strides_ignored(x)) + (x - x)

    report = sigref.check(compute_with_two_faults, "sigmoid", effort="quick", keyword="binade or follows_strides")
    groups = group_failures(report.results[0])
    layouts_by_cause = {group.cause and group.cause.kind: group.worst_failure.layout for group in groups}
    assert (layouts_by_cause[None], layouts_by_cause[CauseKind.STRIDES]) == (None, "strided")


@pytest.mark.parametrize("case", LOOKALIKES, ids=str)
def test_diagnosis_gives_each_failure_group_its_own_cause(case):
    (result,) = case.check(effort="quick", keyword=case.caught_by).results
    assert tuple(group.cause and group.cause.kind for group in group_failures(result)) == case.causes


def test_diagnosis_does_not_report_cancellation_for_accurate_tail():
    report = sigref.check(special.erfc, "erfc(x)", "float64", profile="strict", effort="quick", keyword="binade")
    assert not report.conforms
    assert "cancellation" not in str(report.results[0].cause)

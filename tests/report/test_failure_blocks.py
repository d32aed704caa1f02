"""The description of a fault in each report format."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import sigref
from sigref import reference
from sigref.reference import sigmoid
from sigref.report import github, junit, terminal
from sigref.results.causes import CauseKind
from sigref.results.failure_groups import Symptom, count_inputs, group_failures
from tests.corpus import activations, faulty
from tests.support.sample_reports import QUICK_OPTIONS, get_two_fault_report


def render_unwrapped(report):
    """Return the text of `report` with its wrapped lines joined."""
    return re.sub(r"\s+", " ", terminal.render_report(report))


def compute_naive_sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_failure_blocks_put_worst_symptom_first_with_own_cause():
    infinite, inexact = group_failures(get_two_fault_report().results[0])
    assert (infinite.symptom, infinite.cause.kind) == (Symptom.INFINITE, CauseKind.EXP_OVERFLOW)
    assert (inexact.symptom, inexact.cause.kind) == (Symptom.INEXACT, CauseKind.CANCELLATION)
    first, second, _ = terminal.render_report(get_two_fault_report()).split("\n\n")
    assert "It returned inf, but the exact value is 88.72284" in first
    assert "cancellation" not in first
    assert "overflow" not in second


def test_failure_location_omits_installation_path():
    assert {failure.where.partition(":")[0] for failure in get_two_fault_report().results[0].failures} == {
        "sigref/accuracy.sigref.yaml"
    }


def test_failure_block_states_error_tolerance_and_worst_input():
    def add_errors(x):  # 200 ULP is the maximum error, but 40 ULP at x = 2 has the larger ratio to its tolerance
        return (sigmoid(x).view(np.int32) + 200 * (x == -30) + 40 * (x == 2)).astype(np.int32).view(np.float32)

    report = sigref.check(add_errors, "sigmoid", **QUICK_OPTIONS)
    worst_failure = group_failures(report.results[0])[0].worst_failure
    assert (report.results[0].worst_input, worst_failure.input) == (["0xc1f00000"], ["0x40000000"])
    assert worst_failure.error == pytest.approx(40, abs=0.5)
    assert worst_failure.excess == pytest.approx(worst_failure.error / worst_failure.tolerance)
    assert re.search(
        r"The error is [\d.]+ ULP where the profile allows 8.\d+, so it is 4.\d+ times", render_unwrapped(report)
    )
    assert re.search(r"FAIL sigmoid float32 \w+ [\d,]+ 2 [\d.]+ ULP at 2.0 ", render_unwrapped(report))


def test_failure_block_distinguishes_error_from_tolerance():
    def round_up(x):  # tanh x is x³/3 below x, so the float after x has an error just above 1 ULP
        return np.where(x == 1.5 * 2**-20, np.nextafter(x, np.float32(1)), reference.tanh(x))

    report = sigref.sweep(round_up, "tanh", "float32", max_ulp=1, low="0x1.8p-20", high="0x1.8p-20")
    assert re.search(r"error is 1\.0000\d*[1-9] ULP where the profile allows 1,", render_unwrapped(report)), (
        render_unwrapped(report)
    )


def test_failure_block_names_violated_requirement_without_cause():
    def miss_exact_half(x):
        return np.where(
            compute_naive_sigmoid(x) == 0.5,
            np.nextafter(compute_naive_sigmoid(x), np.float32(0)),
            compute_naive_sigmoid(x),
        )

    report = sigref.check(miss_exact_half, "sigmoid", **QUICK_OPTIONS)
    assert re.search(r"sigmoid\(-?0.0\) must be exactly 0.5", render_unwrapped(report))
    assert report.results[0].cause is None


def test_cause_of_clamped_kernel_is_clamp():
    report = sigref.check(lambda x: compute_naive_sigmoid(np.maximum(x, -88)), "sigmoid", **QUICK_OPTIONS)
    assert [fault.cause.kind for fault in group_failures(report.results[0])] == [CauseKind.CLAMP]


def test_cause_of_nan_at_zero_is_zero_over_zero():
    report = sigref.check(activations.silu_grad_by_division, "silu_grad", **QUICK_OPTIONS)
    (fault,) = group_failures(report.results[0])
    assert (fault.cause.kind, fault.worst_failure.input[0][3:]) == (CauseKind.ZERO_OVER_ZERO, "0000000")


def test_failure_block_states_wrong_zero_point_in_lsb():
    report = sigref.check(activations.wrong_input_zero_point, "sigmoid", "int8", input_scale=1 / 16, effort="quick")
    codes = np.arange(-128, 128).astype(np.int8)
    is_wrong = abs(activations.wrong_input_zero_point(codes).astype(int) - faulty.int8_sigmoid(codes)) > 1
    assert f"{is_wrong.sum()} inputs fail in this way" in render_unwrapped(report)
    assert "an input zero point of 5, not 0" in render_unwrapped(report)
    assert "The error is 20 LSB where the profile allows 1" in render_unwrapped(report)


def test_summary_counts_inputs_once_and_names_passing_profile():
    overshooting_inputs = np.float32([17.5, 18, 20, 34])

    def overshoot_range(x):
        return np.where(np.isin(x, overshooting_inputs), np.float32(1 + 2**-23), 0.5 * np.tanh(0.5 * x) + 0.5)

    report = sigref.check(overshoot_range, "sigmoid", effort="quick")
    range_failures = [failure for failure in report.results[0].failures if failure.kind == "range"]
    assert sum(failure.count for failure in range_failures) > 4
    assert count_inputs(range_failures, report.results[0].operation) == (4, False)
    assert "passes absolute, except for 4 inputs with a result above 1." in render_unwrapped(report)


@pytest.mark.parametrize("kernel", [faulty.built_on_tanh, faulty.short_log2_e])
def test_summary_suggests_only_options_that_pass(kernel):
    suggestions = re.findall(
        r"\(--(profile|max-ulp) ([\w.]+)\)", render_unwrapped(sigref.check(kernel, "sigmoid", effort="quick"))
    )
    assert suggestions
    for option, value in suggestions:
        assert sigref.check(kernel, "sigmoid", effort="quick", **{option.replace("-", "_"): value}).conforms


def test_summary_lists_used_exemptions():
    assert "Allowed" not in render_unwrapped(sigref.check(reference.silu, "silu", **QUICK_OPTIONS))
    text = render_unwrapped(sigref.check(lambda x: x / (1 + np.exp(-x)), "silu", **QUICK_OPTIONS))
    assert "an infinite argument gives NaN, as in silu(-inf) = nan in float32" in text
    assert "conforms to profile standard" in text


def test_summary_states_inherited_tolerance_terms(write):
    profile = write("mine.profile.yaml", "extends: standard\nrules: [{ulp: 2}]")
    assert "Tolerance: 2 ULP + a backward error of 2 eps." in render_unwrapped(
        sigref.check(sigmoid, profile=profile, **QUICK_OPTIONS)
    )
    assert "Tolerance: 2 ULP." in render_unwrapped(sigref.check(sigmoid, max_ulp=2, **QUICK_OPTIONS))


def test_stored_result_renders_same_report(run, work_directory):
    formula = "bump = x * exp(-x**2)"
    report = sigref.check(lambda x: x * np.exp(-x * x) * np.float32(1.001), formula, json="r.json", **QUICK_OPTIONS)
    assert run("report", "r.json").out.strip() == terminal.render_report(report)
    causes = [
        failure["cause"] for failure in json.loads((work_directory / "r.json").read_bytes())["results"][0]["failures"]
    ]
    assert "a wrong constant" in [cause["kind"] for cause in causes if cause]


def test_junit_has_worst_symptom_provenance_and_summary():
    suite = ElementTree.fromstring(junit.render_junit([get_two_fault_report()]))[0]
    messages = [element.get("message") for element in suite.iter("failure")]
    assert len(messages) == int(suite.get("failures")) == 3
    assert all("= inf in float32" in message for message in messages)
    assert "sigref" in [element.get("name") for element in suite.iter("property")]
    assert "does not conform" in suite.find("system-out").text


def test_github_has_annotation_per_fault_and_step_summary(work_directory, monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    assert github.publish_annotations([get_two_fault_report()]) == []
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := work_directory / "summary.md"))
    summary.write_text("earlier\n")
    assert [line.split(": ")[0][:14] for line in github.publish_annotations([get_two_fault_report()])] == [
        "::error title="
    ] * 2
    assert summary.read_text("utf-8").startswith("earlier\n")
    assert summary.read_text("utf-8").count("<details>") == 2


def test_reports_escape_ci_commands_and_markup(work_directory, monkeypatch):
    def raise_with_markup(x):
        if (x < -5).any():
            raise ValueError("</pre><b>100%\n\n::stop-commands::now\n##[error]x\n[a](b)")
        return sigmoid(x)

    raise_with_markup.__name__ = "a,b::c <i>"
    report = sigref.check(raise_with_markup, "sigmoid", **QUICK_OPTIONS)
    (line,) = github.build_annotations([report])
    assert line.count("::") == line.partition("::")[2].count("::") + 1
    assert "\n" not in line
    assert "100%25" in line
    assert line.startswith("::error title=a%2Cb%3A%3Ac <i>")
    assert not re.search(r"(?m)^\s*::|##\[", terminal.render_report(report))
    blocks = github.render_step_summary([report]).strip().split("\n\n")
    assert all(re.fullmatch(r"<(h3|pre|details)>.*</\1>", block) for block in blocks)
    assert not re.search("<[bi]>", github.render_step_summary([report]))

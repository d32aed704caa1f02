"""A call that is known to fail does not hide what else its scenario would find."""

from pathlib import Path

import numpy as np
import pytest
import yaml

import sigref
from sigref.commands.check import runner
from sigref.reference import sigmoid

QUICK_OPTIONS = {"function": "sigmoid", "dtype": "float32", "effort": "quick"}
KNOWN_EXCEPTION = {"function": "sigmoid", "dtype": "float32", "kinds": "exception", "reason": "It will be fixed."}


def make_sigmoid(raises, is_wrong=lambda x: False, exception_type=ValueError):
    """Return a sigmoid that raises if `raises` holds for any x, and returns 0.75 where `is_wrong` holds."""

    def compute_sigmoid(x):
        if np.any(raises(x)):
            raise exception_type
        return np.where(is_wrong(x), np.float32(0.75), sigmoid(x))

    return compute_sigmoid


def check_with_entry(target, keyword, **entry):
    """Check `target` against one known exception with the additional keys `entry`."""
    Path("known.yaml").write_text(yaml.safe_dump({"sigref": 1, "known_failures": [KNOWN_EXCEPTION | entry]}))
    return sigref.check(target, **QUICK_OPTIONS, keyword=keyword, known_failures="known.yaml")


CASES = {
    "an empty batch": (lambda x: x.size == 0, lambda x: x.size == 77, "every_length", {"length": 0}),
    "a remainder": (lambda x: x.size % 8 == 3, lambda x: x.size == 130, "every_length", {}),
    "most lengths": (lambda x: x.size % 4 > 0, lambda x: x.size == 128, "every_length", {}),
    "short batches": (lambda x: 0 < x.size < 8, lambda x: (x.size == 130) & (abs(x) > 1), "every_length", {}),
    "a tail": (lambda x: x < -1000, lambda x: (x > 3) & (x < 4), "in_every_binade", {}),
    "a layout": (lambda x: x.ndim == 2 and x.size == 6, lambda x: x.size == 120, "matrix", {"layouts": "matrix"}),
}


@pytest.mark.parametrize("case", CASES)
def test_entry_without_inputs_hides_no_other_fault(work_directory, case):
    raises, is_wrong, keyword, entry = CASES[case]
    assert check_with_entry(make_sigmoid(raises), keyword, **entry).passed
    report = check_with_entry(make_sigmoid(raises, is_wrong), keyword, **entry)
    assert not report.passed
    assert "value" in {failure.kind for failure in report.results[0].failures if not failure.known}


@pytest.mark.parametrize("case", CASES)
def test_written_file_includes_the_faults_after_a_failed_call(work_directory, case):
    raises, is_wrong, keyword, _ = CASES[case]
    options = QUICK_OPTIONS | {"keyword": keyword}
    sigref.check(make_sigmoid(raises, is_wrong), **options, write_known_failures="known.yaml")
    assert sigref.check(make_sigmoid(raises, is_wrong), **options, known_failures="known.yaml").passed


def test_resume_gives_no_verdict_if_too_many_lengths_fail(work_directory, monkeypatch):
    monkeypatch.setattr(runner, "MAX_SKIPPED_LENGTHS", 5)
    with pytest.raises(sigref.UsageError, match=r"more than 5 lengths .* the rest was not checked"):
        check_with_entry(make_sigmoid(lambda x: 64 < x.size < 200), "every_length")


def test_written_entry_for_a_narrow_exception_rejects_a_wrong_value_nearby(work_directory):
    def raises(x):
        return (x > 1.9) & (x < 1.91)

    options = QUICK_OPTIONS | {"keyword": "thresholds or saturates or in_every_binade"}
    assert sigref.check(make_sigmoid(raises), **options, write_known_failures="known.yaml").exit_status == 1
    assert sigref.check(make_sigmoid(raises), **options, seed=3, known_failures="known.yaml").passed
    report = sigref.check(make_sigmoid(raises, lambda x: x == 1.5), **options, known_failures="known.yaml")
    assert {failure.kind for failure in report.results[0].failures if not failure.known} == {"value"}


@pytest.mark.parametrize(
    ("raises", "keyword"),
    [(lambda x: x < -1000, "in_every_binade"), (lambda x: x.size == 33, "every_length")],
    ids=["input", "length"],
)
def test_written_entry_for_an_exception_rejects_another_type(work_directory, raises, keyword):
    options = QUICK_OPTIONS | {"keyword": keyword}
    sigref.check(make_sigmoid(raises), **options, write_known_failures="known.yaml")
    assert sigref.check(make_sigmoid(raises), **options, seed=3, known_failures="known.yaml").passed
    changed_kernel = make_sigmoid(raises, exception_type=IndexError)
    assert sigref.check(changed_kernel, **options, known_failures="known.yaml").exit_status == 1
    assert check_with_entry(changed_kernel, keyword).passed  # an entry without `exceptions` accepts any type


SWIGLU_SOURCE = """
import os
import numpy as np
from sigref.reference import silu

def swiglu(x, u):
    if np.any({fails}):
        {action}
    return np.where({is_wrong}, np.float32(0.75), (silu(x.astype("f8")) * u).astype("f4"))
"""


@pytest.mark.parametrize("action", ["raise ValueError", "os._exit(3)"], ids=["exception", "crash"])
def test_written_entry_for_a_failed_call_bounds_the_second_argument(write, action):
    options = QUICK_OPTIONS | {"function": "swiglu", "keyword": "binade or special"}

    def get_exit_status(fails, is_wrong="False", **more_options):
        write("kernel.py", SWIGLU_SOURCE.format(fails=fails, action=action, is_wrong=is_wrong))
        return sigref.check("kernel.py:swiglu", **options, **more_options).exit_status

    assert get_exit_status("u > 1000", write_known_failures="known.yaml") == 1
    options["known_failures"] = "known.yaml"
    assert get_exit_status("u > 1000", seed=3) == 0
    assert get_exit_status("abs(u) > 1000") == 1
    assert get_exit_status("u > 100") == 1
    assert get_exit_status("u > 1000", is_wrong="(x > 3) & (x < 4) & (abs(u) < 2)") == 1

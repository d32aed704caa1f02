"""A recorded fault of a corpus kernel stays accepted, and a second fault never is.

SIGREF_ACCEPTANCE_EXAMPLES sets the number of kernels, and SIGREF_ACCEPTANCE_SEED the first seed.
"""

import os
import random
from dataclasses import dataclass

import numpy as np
import pytest

import sigref
from sigref import reference
from sigref.results.causes import CauseKind
from tests.corpus import faulty

EXAMPLE_COUNT = int(os.environ.get("SIGREF_ACCEPTANCE_EXAMPLES", "2"))
FIRST_SEED = int(os.environ.get("SIGREF_ACCEPTANCE_SEED", "0"))
SECOND_FAULT_COUNT = 3  # for each kernel
ERROR_GROWTH = 32  # beyond every margin of a known failure
MIN_ERROR_ULP = 64  # beyond the tolerance of `standard` for |x| < 16
# A baseline never accepts a failed call, and a kernel with state gives other outputs in each sweep.
EXCLUDED_CAUSES = {CauseKind.STATE, CauseKind.ALIASING, CauseKind.EMPTY_BATCH}
EXCLUDED_KERNELS = (faulty.overwrites_its_input, faulty.drops_the_last_element, faulty.returns_float16)
CORPUS = [
    case
    for case in faulty.FAULTY
    if case.failing_profile == "standard"
    and case.dtype in ("float32", "float64")
    and not (case.options or EXCLUDED_CAUSES & set(case.causes) or case.call in EXCLUDED_KERNELS)
    and case.function not in ("logit", "derivative")  # their domains hold few of the binades that are drawn
]


def compute_errors(function, inputs, outputs):
    """Return the reference outputs, and the signed errors of `outputs` in ULP."""
    expected = getattr(reference, function)(*inputs)
    return expected, (outputs.astype("f8") - expected) / np.spacing(abs(expected))


@dataclass
class SecondFault:
    """Changes the outputs for x from `low` to twice that: all of them, or only those that are wrong already."""

    change: str
    low: float
    only_wrong_outputs: bool
    error: float = 0
    changed_count: int = 0

    def contains_inputs(self, x):
        return (x / self.low >= 1) & (x / self.low < 2)

    def apply_to_kernel(self, case):
        def compute_outputs(*inputs):
            outputs = np.array(case.call(*inputs), inputs[0].dtype)
            expected, errors = compute_errors(case.function, inputs, outputs)
            selected = self.contains_inputs(inputs[0]) & np.isfinite(expected) & (abs(expected) > 1e-30)
            if self.only_wrong_outputs:
                selected &= ~(abs(errors) < MIN_ERROR_ULP)
            scaled = expected + self.error * np.spacing(abs(expected)).astype("f8")
            replacement = scaled if self.change == "error" else float(self.change)
            self.changed_count += np.count_nonzero(selected)
            return np.where(selected, replacement, outputs).astype(outputs.dtype)

        return compute_outputs


class RecordingKernel:
    """Calls the kernel of `case`, and keeps each x, output and error."""

    def __init__(self, case):
        self.case = case
        self.rows = []

    def __call__(self, *inputs):
        outputs = np.array(self.case.call(*inputs), inputs[0].dtype)
        errors = compute_errors(self.case.function, inputs, outputs)[1]
        self.rows.append(np.reshape([inputs[0], outputs, errors], (3, -1)).astype("f8"))
        return outputs

    def draw_second_fault(self, source):
        """Return a fault that differs from the kernel's own in kind, range or size; or None if this draw does not."""
        change = source.choice(["nan", "inf", "-inf", "0", "error", "error"])
        fault = SecondFault(change, source.choice([-1, 1]) * 2.0 ** source.randrange(-3, 4), source.random() < 0.5)
        x, outputs, errors = np.concatenate(self.rows, axis=1)
        # The bounds on a fault that depends on the batch are the same for every x.
        is_near = np.isfinite(x) if self.case.depends_on_batch else fault.contains_inputs(x)
        max_error = np.nanmax(abs(errors[is_near]), initial=0, where=np.isfinite(errors[is_near]))
        is_gross = max_error * ERROR_GROWTH > 1 / np.finfo(self.case.dtype).eps
        if change == "error":
            fault.error = source.choice([-1, 1]) * max(ERROR_GROWTH * max_error, 16 * MIN_ERROR_ULP)
            return None if is_gross else fault
        is_same = np.isnan(outputs) if change == "nan" else outputs == float(change)
        return None if (is_same & is_near).any() or (change == "0" and is_gross) else fault


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + EXAMPLE_COUNT))
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_acceptance_keeps_the_recorded_fault_and_rejects_a_second_one(work_directory, record_property, seed):
    source = random.Random(seed)
    case = source.choice(CORPUS)
    check_options = {"function": case.function, "dtype": case.dtype, "effort": "quick"}
    sweep_options = {"function": case.function, "dtype": case.dtype, "samples": 8192, "seed": seed, "jobs": 1}
    kernel = RecordingKernel(case)

    def get_statuses(target):
        """Return the statuses against the known failures, the baseline and OLD; None where no output changed."""
        statuses = []
        for run_command in (
            lambda call: sigref.check(call, **check_options, seed=seed + 1, known_failures="known.yaml"),
            lambda call: sigref.sweep(call, **sweep_options, baseline="baseline.json"),
            lambda call: sigref.compare(old_report, sigref.sweep(call, **sweep_options)),
        ):
            if target is None:
                statuses.append(run_command(lambda *inputs: kernel(*inputs)).exit_status)
            else:
                target.changed_count = 0
                status = run_command(target.apply_to_kernel(case)).exit_status
                statuses.append(status if target.changed_count else None)
        return statuses

    sigref.check(lambda *inputs: kernel(*inputs), **check_options, seed=seed, write_known_failures="known.yaml")
    old_report = sigref.sweep(lambda *inputs: kernel(*inputs), **sweep_options, json="baseline.json")
    assert get_statuses(None) == [0, 0, 0], case

    drawn = filter(None, (kernel.draw_second_fault(source) for _ in range(20)))
    rejection_count = 0
    for fault, _ in zip(drawn, range(SECOND_FAULT_COUNT), strict=False):
        statuses = get_statuses(fault)
        if statuses == [None] * 3:  # the kernel has no wrong output there
            fault.only_wrong_outputs = False
            statuses = get_statuses(fault)
        assert set(statuses) <= {1, None}, (str(case), fault, statuses)
        rejection_count += statuses.count(1)
    record_property("rejection_count", rejection_count)
    assert rejection_count

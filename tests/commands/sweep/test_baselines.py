import json

import pytest

from tests.conftest import ROOT
from tests.support.target_sources import NOISY_SIGMOID

OLD_BASELINE_DIRECTORY = ROOT / "tests/data/baselines-1"
RANGE_OPTIONS = ("--from", "-16.5", "--to", "-15.25")
ABOVE_ONE = "np.full_like(x, 1.0000001)"
SATURATED_RANGE_OPTIONS = ("--from", "20", "--to", "21")

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def sweep_against_baseline(run, module):
    """Return a function that sweeps `new` against a baseline of `old`, in two files since Python caches modules."""

    def sweep_against_baseline(old, new, arguments=RANGE_OPTIONS):
        run("sweep", module(old, "old/target.py"), *arguments, "--json", "base.json")
        return run("sweep", module(new, "new.py"), *arguments, "--baseline", "base.json")

    return sweep_against_baseline


@pytest.mark.parametrize(
    ("expression", "status"),
    [
        (NOISY_SIGMOID.format(size=1e-4), 0),
        (NOISY_SIGMOID.format(size=1e-5), 0),
        ("right(x)", 0),
        (NOISY_SIGMOID.format(size=2e-4), 1),
        ("np.where(x == -15.5, 0, right(x))", 1),
    ],
)
def test_baseline_fails_only_regressions(sweep_against_baseline, expression, status):
    assert sweep_against_baseline(NOISY_SIGMOID.format(size=1e-4), expression).status == status


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        (ABOVE_ONE, "np.full_like(x, np.inf)", 1),
        (ABOVE_ONE, f"np.where(x == 20.5, np.inf, {ABOVE_ONE})", 1),
        (ABOVE_ONE, f"np.where(x == 20.5, np.nan, {ABOVE_ONE})", 1),
        (f"np.where(x == 20.5, np.inf, {ABOVE_ONE})", f"np.where(x == 20.5, np.inf, {ABOVE_ONE} * 2)", 1),
        (f"np.where(x == 20.5, np.inf, {ABOVE_ONE})", "np.full_like(x, np.inf)", 1),
        ("np.full_like(x, np.inf)", "np.full_like(x, np.inf)", 0),
        ("np.full_like(x, np.inf)", ABOVE_ONE, 1),
    ],
)
def test_baseline_keeps_infinite_and_finite_failures_apart(sweep_against_baseline, old, new, status):
    completed = sweep_against_baseline(old, new, SATURATED_RANGE_OPTIONS)
    assert (completed.status, "is worse than" in completed.out) == (status, bool(status))


def test_baseline_is_not_overwritten_by_json_output(sweep_against_baseline, run, work_directory):
    sweep_against_baseline(ABOVE_ONE, f"{ABOVE_ONE} * 2", SATURATED_RANGE_OPTIONS)
    before = (work_directory / "base.json").read_bytes()
    for _ in range(2):
        assert (
            run("sweep", "new.py", *SATURATED_RANGE_OPTIONS, "--baseline", "base.json", "--json", "base.json").status
            == 2
        )
    assert (work_directory / "base.json").read_bytes() == before


def test_baseline_notes_allowed_error_growth(sweep_against_baseline):
    completed = sweep_against_baseline("right(x)", "right(x) * np.float32(1 + 2**-21)")
    assert (completed.status, "sigref compare" in completed.out) == (0, True)


def test_baseline_requires_same_parameters(sweep_against_baseline, run, work_directory):
    sweep_against_baseline("right(x)", "right(x)")
    sweep = ("sweep", "new.py", "--baseline", "base.json")
    assert run(*sweep, *RANGE_OPTIONS[:-1], "-15").assert_usage_error("range")
    assert run(*sweep, *RANGE_OPTIONS, "--max-ulp=3").assert_usage_error("tolerance")
    assert run(*sweep, *RANGE_OPTIONS, "--shard=1/2").assert_usage_error("shard")
    assert run(*sweep, *RANGE_OPTIONS, "--dtype=f16").assert_usage_error("none of this sweep's")
    assert run("sweep", "new.py", *RANGE_OPTIONS, "--baseline", "new.py").assert_usage_error("JSON")
    interrupted = json.loads((work_directory / "base.json").read_text())
    interrupted["coverage"]["interrupted"] = True
    (work_directory / "base.json").write_text(json.dumps(interrupted))
    assert run(*sweep, *RANGE_OPTIONS).assert_usage_error("finished sweep")


@pytest.mark.parametrize("dtype", ["float32", "float8_e5m2"])
def test_baseline_with_version_1_sample_detects_regression(run, write, dtype):
    """Its labels were sampled differently, and it has a sample where the current version would sweep all pairs."""
    loss = (
        "def bce_with_logits(x, y): return (np.logaddexp(0, x.astype('f8')) - x * y.astype('f8') + {}).astype(x.dtype)"
    )
    arguments = (
        "--dtype",
        dtype,
        "--from=-4",
        "--to=-2",
        "--samples=5000",
        "--baseline",
        OLD_BASELINE_DIRECTORY / f"bce-{dtype}.json",
    )
    for name, shift, status in (("same.py", 2, 0), ("worse.py", 9, 1)):
        completed = run("sweep", write(name, f"import numpy as np\n{loss.format(shift)}"), *arguments)
        assert (completed.status, "new baseline" in completed.out) == (status, True)


def test_baseline_of_version_1_requires_identical_max_ulp(run, write):
    old = json.loads((OLD_BASELINE_DIRECTORY / "bce-float32.json").read_text()) | {"max_ulp": 2.5}
    arguments = ("--function=bce_with_logits", "--dtype=float32", "--from=-4", "--to=-2", "--samples=5000")
    arguments += ("--baseline", write("old.json", json.dumps(old)))
    assert run("sweep", "reference", *arguments, "--max-ulp=2.5").status == 0
    assert run("sweep", "reference", *arguments, "--max-ulp=2.5000001").assert_usage_error("2.5000001")

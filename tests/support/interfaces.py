"""Run one check through the CLI, pytest or the API, to test that all three give the same verdict."""

import json
import sys

import pytest

import sigref
from sigref import cli
from sigref.config.options import OPTIONS

KERNELS = """\
import numpy as np

def good(x):
    return (1 / (1 + np.exp(-x.astype(np.float64)))).astype(x.dtype)

def junk(x):
    return np.full_like(x, 7)
"""
CORRECT_TARGET = (
    "from sigref import reference\nsigmoid = lambda x: reference.sigmoid(x)\ntanh = lambda x: reference.tanh(x)\n"
)
FAULTY_TARGET = "import numpy as np\nsigmoid = lambda x: np.full_like(x, 7)\ntanh = lambda x: np.full_like(x, 7)\n"
FAULTY_TANH_TARGET = CORRECT_TARGET + "tanh = lambda x: x * 0 + 7\n"
SPEC = """\
sigref: 1
scenarios:
  - {name: sigmoid_in_the_middle, for_each: {x: [-2, 0.25, 1]}, then: sigmoid(x) > -1}
  - {name: sigmoid_far_out, tags: tail, for_each: {x: [200, 300]}, then: sigmoid(x) > -1}
"""
TANH_SCENARIO = "  - {name: tanh_in_the_middle, for_each: {x: [-2, 0.25, 1]}, then: tanh(x) > -2}\n"
FLAGS = {option.name: option.flag for option in OPTIONS}


def format_flags(options, prefix="--"):
    """Yield the command-line flags for `options`, whose values are strings or lists of strings."""
    for name, values in options.items():
        for value in values if isinstance(values, list) else [values]:
            yield from ["-k", value] if name == "keyword" else [f"{prefix}{FLAGS[name][2:]}={value}"]


class Gate:
    """Runs sigref in pytester's directory. Each run returns the exit status, and stores the output in `output_text`."""

    def __init__(self, pytester, capsys):
        self.pytester = pytester
        self._capsys = capsys
        self.output_text = ""

    def write(self, name, text):
        (self.pytester.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.pytester.path / name).write_text(text, "utf-8")
        return name

    def read(self, name):
        return json.loads((self.pytester.path / name).read_text("utf-8"))

    def command(self, *arguments):
        self._capsys.readouterr()
        status = cli.run_cli(list(arguments))
        self.output_text = "".join(self._capsys.readouterr())
        assert "Traceback" not in self.output_text
        return status

    def cli(self, *targets, **options):
        return self.command("check", *targets, *format_flags(options), "--jobs=1")

    def pytest(self, *targets, more=(), **options):
        """Check `targets` through the plugin, and return the exit status, with pytest's usage error mapped to 2."""
        arguments = [*(f"--sigref={target}" for target in targets), *format_flags(options, "--sigref-"), *more]
        self.ran = self.pytester.runpytest("-q", "-p", "no:hypothesispytest", "--assert=plain", *arguments)
        self.output_text = self.ran.stdout.str() + self.ran.stderr.str()
        assert "INTERNALERROR" not in self.output_text
        return 2 if self.ran.ret == pytest.ExitCode.USAGE_ERROR else self.ran.ret

    def api(self, *targets, **options):
        try:
            report = sigref.check(list(targets), jobs=1, **options)
        except sigref.UsageError as error:
            self.output_text = str(error)
            return 2
        self.output_text = "\n".join(
            f"{target_report.target} {target_report.passed}" for target_report in report.reports
        )
        assert report.passed == (report.exit_status == 0)
        return report.exit_status


@pytest.fixture
def gate(pytester, capsys):
    gate = Gate(pytester, capsys)
    for name, text in {
        "k.py": KERNELS,
        "right.py": CORRECT_TARGET,
        "wrong.py": FAULTY_TARGET,
        "half.py": FAULTY_TANH_TARGET,
    }.items():
        gate.write(name, text)
    # Not named *.sigref.yaml, so that pytest runs them only when a test selects them.
    gate.write("sigmoid.yaml", SPEC)
    gate.write("both.yaml", SPEC + TANH_SCENARIO)
    return gate


@pytest.fixture(params=["cli", "pytest", "api"])
def check(request, gate):
    return getattr(gate, request.param)


@pytest.fixture
def in_process(monkeypatch, tmp_path):
    """Load targets in this process, not in workers. For tests that need many runs of targets that cannot crash."""
    from sigref.isolation import pool, runners
    from sigref.system.fenv import FloatEnvironment

    monkeypatch.setattr(pool, "Worker", lambda request, *_, **__: runners.InProcessRunner(request, FloatEnvironment()))
    yield
    sys.path[:] = [entry for entry in sys.path if not entry.startswith(str(tmp_path))]  # drop target directories

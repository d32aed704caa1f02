import gc
import json
import os
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

from sigref import cli
from sigref.isolation import spawn
from tests.support import forking
from tests.support.interfaces import check, gate, in_process  # noqa: F401  (fixtures)

ROOT = Path(__file__).parent.parent
os.environ.pop("GITHUB_ACTIONS", None)  # or the faults that the tests inject would become GitHub annotations
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or hundreds of processes would each byte-compile sigref
# Targets that run in this process get a worker's environment.
os.environ.update(spawn.WORKER_ENVIRONMENT | dict(os.environ))
os.environ |= {"MALLOC_TRIM_THRESHOLD_": "100000000", "MALLOC_MMAP_THRESHOLD_": "33554432"}  # avoids page faults
gc.set_threshold(100_000)  # each full collection traverses all of torch, JAX and thousands of tests
settings.register_profile("tests", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("tests")

# Long tests go first, to balance the load of the xdist workers. They fit tables that no other test waits for.
LONG_TEST_PATTERNS = (
    "test_formulas",
    "test_runner",
    "test_hardware",
    "test_docs",
    "test_every_scenario_fails",
    "test_check.py",
    "test_plugin",
)


def pytest_collection_modifyitems(items):
    def get_priority(item):
        matches = (index for index, pattern in enumerate(LONG_TEST_PATTERNS) if pattern in item.nodeid)
        return next(matches, len(LONG_TEST_PATTERNS))

    items.sort(key=get_priority)


@pytest.hookimpl(tryfirst=True)
def pytest_unconfigure():
    """Freeze the heap, which pytest's final garbage collections would otherwise traverse ten times."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def fork_server():
    return forking.start_server()


@pytest.fixture(autouse=True)
def forked_workers(request, monkeypatch):
    if sys.platform == "linux" and "fresh_workers" not in request.fixturenames:
        monkeypatch.setattr("sigref.system.posix.subprocess", request.getfixturevalue("fork_server"))


@pytest.fixture
def fresh_workers():
    """Start workers as new interpreters, as for users. For tests of worker startup and of hash-seed dependence."""


@pytest.fixture
def pytester(pytester, monkeypatch):
    """Unload only the test's own modules after an in-process run: extension modules cannot be imported twice."""

    def restore_modules(_):
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(pytester.path)):
                del sys.modules[name]

    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", restore_modules)
    return pytester


def require_installed(*names):
    """Skip the test if any program or library in `names` is missing. In CI, fail it instead."""
    for name in names:
        if not (shutil.which(name) or find_spec(name)):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def compile_c(source, output, *flags):
    """Compile the C file `source` with `flags`, and return the path `output`."""
    require_installed("cc")
    subprocess.run(["cc", *flags, str(source), "-o", str(output), "-lm"], check=True)
    return output


@pytest.fixture(scope="session")
def kernels(tmp_path_factory):
    """Return the path of the shared library built from tests/corpus/kernels.c."""
    directory = tmp_path_factory.mktemp("a folder with spaces")
    return compile_c(ROOT / "tests/corpus/kernels.c", directory / "kernels.so", "-O2", "-shared", "-fPIC")


@dataclass
class Run:
    status: int
    out: str
    err: str
    json: dict | None

    @property
    def result(self):
        return self.json["results"][0]

    @property
    def failures(self):
        return [failure for result in self.json["results"] for failure in result["failures"]]

    def assert_usage_error(self, *fragments):
        """Assert exit status 2, with all of `fragments` and no traceback in stderr, and return True."""
        assert self.status == 2, self.out
        assert "Traceback" not in self.err
        assert all(fragment in self.err for fragment in fragments), self.err
        return True


@pytest.fixture
def work_directory(tmp_path, monkeypatch):
    """Change to a temporary directory, and return it."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def write(work_directory):
    """Return a function that writes bytes or dedented text to a file in that directory, and returns its name."""

    def write_file(name, text):
        (work_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (work_directory / name).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return name

    return write_file


@pytest.fixture
def run(work_directory, capsys):
    """Return a function that runs the CLI in a temporary directory. check, sweep and verify also write JSON."""

    def run_command(*arguments):
        arguments = list(map(str, arguments))
        json_path = work_directory / "last.json"
        if "--json" in arguments:
            json_path = work_directory / arguments[arguments.index("--json") + 1]
        elif arguments[0] in ("check", "sweep", "verify"):
            json_path.unlink(missing_ok=True)
            arguments += ["--json", str(json_path)]
        status = cli.run_cli(arguments)
        out, err = capsys.readouterr()
        assert "internal error" not in err, err
        return Run(status, out, err, json.loads(json_path.read_text()) if json_path.is_file() else None)

    return run_command


@pytest.fixture
def module(write):
    """Return a function that writes a Python target whose sigmoid is `expression`; `right` is the reference."""

    def write_module(expression, name="target.py", before=""):
        header = "import os, sys, time\nimport numpy as np\nfrom sigref.reference import sigmoid as right\n"
        return write(name, f"{header}{textwrap.dedent(before)}\ndef sigmoid(x):\n    return {expression}\n")

    return write_module

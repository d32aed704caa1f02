"""Time sigref and its baselines in one run. Commands are timed as whole processes, with warm caches.

python -m tools.benchmark [SECTION...] [--publish]      --publish rewrites the tables in docs/performance.md
python -m tools.benchmark --against PYTHON              compares with the sigref installed in that interpreter
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from sigref.formats.registry import COMMON_FLOATS
from sigref.functions.catalog import FUNCTIONS
from sigref.targets import PRESETS
from tools import machine

TOOLS = machine.ROOT / "tools"
OPTIMIZATION_FLAGS = "-O3 -march=native -fno-math-errno -fno-trapping-math"
PYTHON = shlex.quote(sys.executable)
SIGREF = f"{PYTHON} -m sigref"
FORMULAS = {"formula": "sigmoid(x) * atan(x)", "lisht": "x * tanh(x)", "squared_relu": "max(x, 0)**2"}
FORMULAS |= {"scaled_tanh": "1.5 * tanh(x)"}
SYMBOLS = {"sigmoid": "sigmoid_vector", "tanh": "tanh_kernel", "erf": "erf_kernel", "exp": "exp_kernel"}
Rows = Iterator[list[str]]

FILES = {
    "numpy_kernel.py": "import numpy as np\ndef sigmoid(x):\n    return 1 / (1 + np.exp(-x))\n",
    "wrong_kernel.py": "import numpy as np\ndef sigmoid(x):\n    return 0.5 + 0.5 * np.tanh(x / 2)\n",
    "scalar_kernel.py": (
        "import math\ndef sigmoid(x):\n    e = math.exp(-abs(x))\n    return (1 if x >= 0 else e) / (1 + e)\n"
    ),
    "k.target.yaml": (
        "targets:\n- {function: sigmoid, target: 'k.so:sigmoid_vector'}\n- {function: silu, target: 'k.so:silu'}\n"
    ),
    "unrelated/test_nothing.py": "def test_nothing():\n    pass\n",
    "empty/pytest.ini": "",
}
ONNX_MODEL_SCRIPT = """
import onnx
graph = "g (float[n] x) => (float[n] y) <float one = {1}> {a = Neg(x) b = Exp(a) c = Add(b, one) y = Reciprocal(c)}"
onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + graph), "model.onnx")
"""
ROUNDING_SCRIPT = """
import sys, timeit, gmpy2, numpy as np, sigref
x = np.random.default_rng(1).normal(0, 12, 10**6).astype(sys.argv[1])
gmpy2.get_context().precision = 113
loop = lambda: np.array([float(1 / (1 + gmpy2.exp(-gmpy2.mpfr(value)))) for value in x.tolist()], x.dtype)
y = sigref.correctly_rounded("sigmoid", x)
calls = (loop, 1), (lambda: sigref.correctly_rounded("sigmoid", x), 20)
calls += (lambda: sigref.ulp_error("sigmoid", x, got=y), 5), (lambda: sigref.correctly_rounded("sigmoid", x[0]), 200)
print([min(timeit.repeat(call, number=1, repeat=count)) for call, count in calls])
"""


class Timing(NamedTuple):
    """The wall time and the peak memory of one command."""

    seconds: float
    megabytes: float  # peak resident memory of the largest process

    def format_cells(self) -> list[str]:
        """Return the time and the memory as two table cells."""
        return [f"{self.seconds:.2f} s", f"{self.megabytes:.0f} MB"]


def time_command(command: str, expected_status: int = 0) -> Timing:
    """Run `command` once and return its timing; exit unless its exit status is `expected_status`."""
    start = time.perf_counter()
    process = subprocess.Popen(shlex.split(command), stdout=subprocess.DEVNULL)
    _, wait_status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    if process.returncode != expected_status:
        raise SystemExit(f"{command} exited with {process.returncode}, not {expected_status}")
    return Timing(time.perf_counter() - start, usage.ru_maxrss / 1024)


def time_fastest_run(command: str, expected_status: int = 0, run_count: int = 3) -> Timing:
    """Return the fastest of `run_count` runs of `command`, so that the first run can fill the caches."""
    return min(time_command(command, expected_status) for _ in range(run_count))


def time_cold_run(command: str, expected_status: int = 0) -> Timing:
    """Return the timing of `command` with an empty cache directory."""
    return time_command(f"env SIGREF_CACHE_DIR={tempfile.mkdtemp(dir='.')} {command}", expected_status)


def compile_package(python: str) -> None:
    """Byte-compile the sigref package of the interpreter `python`, as an installer does."""
    source = "import compileall, sigref; compileall.compile_dir(sigref.__path__[0], quiet=1)"
    time_command(f"{python} -c {shlex.quote(source)}")


def prepare_targets() -> None:
    """Write and compile the targets and the C checker in the current directory."""
    compile_package(PYTHON)
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    adapter = (
        (machine.ROOT / "examples/adapters/adapter.c")
        .read_text()
        .replace("sigmoid(x, x + n", "sigmoid_vector(x, x + n")
    )
    Path("adapter.c").write_text(f'#include "{TOOLS}/kernels.c"\n{adapter}')
    time_command(f"cc {OPTIMIZATION_FLAGS} -shared -fPIC '{TOOLS}/kernels.c' -o k.so -lm")
    time_command(f"cc {OPTIMIZATION_FLAGS} adapter.c -o adapter -lm")
    time_command(f"cc -O3 -march=native -fopenmp '{TOOLS}/c_checker.c' -o checker -lm -ldl")


def measure_goals() -> Rows:
    """Yield the table that compares the main workloads with their baselines."""
    yield ["Work", "sigref", "Memory", "Baseline", "Ratio"]
    checker = time_fastest_run("./checker ./k.so sigmoid_vector", run_count=2)
    correct = time_fastest_run(f"{SIGREF} sweep k.so:sigmoid_vector")
    yield [
        "Sweep of all float32 inputs",
        *correct.format_cells(),
        f"C checker: {checker.seconds:.1f} s",
        f"{checker.seconds / correct.seconds:.1f}× faster",
    ]
    yield [
        "The same, with an empty cache",
        *time_cold_run(f"{SIGREF} sweep k.so:sigmoid_vector").format_cells(),
        "",
        "",
    ]
    for fault in ("biased", "noisy", "garbage"):
        command = f"{SIGREF} sweep k.so:sigmoid_{fault} --function sigmoid"
        wrong = time_fastest_run(command, expected_status=1, run_count=2)
        yield [
            f"The sweep of a {fault} kernel",
            *wrong.format_cells(),
            "a correct kernel's sweep",
            f"{wrong.seconds / correct.seconds:.1f}× as long",
        ]
    for dtype in ("float32", "float64"):
        gmpy2_seconds, rounding_seconds, ulp_error_seconds, scalar_seconds = json.loads(
            subprocess.check_output([sys.executable, "-c", ROUNDING_SCRIPT, dtype])
        )
        yield [
            f"`correctly_rounded`, 10⁶ unsorted {dtype}",
            f"{rounding_seconds * 1e3:.1f} ms",
            "",
            f"gmpy2 loop: {gmpy2_seconds:.2f} s",
            f"{gmpy2_seconds / rounding_seconds:.0f}× faster",
        ]
        yield [
            "`ulp_error`, the same",
            f"{ulp_error_seconds * 1e3:.1f} ms",
            "",
            "the same loop",
            f"{gmpy2_seconds / ulp_error_seconds:.0f}× faster",
        ]
        yield ["`correctly_rounded`, one value", f"{scalar_seconds * 1e3:.2f} ms", "", "", ""]
    check = f"{SIGREF} check numpy_kernel.py"
    yield ["`check` of a NumPy sigmoid", *time_fastest_run(check).format_cells(), "", ""]
    yield ["The same, with an empty cache", *time_cold_run(check).format_cells(), "", ""]
    time_command(f"env SIGREF_CACHE_DIR=new {check}")
    formula = f"env SIGREF_CACHE_DIR=new {SIGREF} check k.so:formula --function '{FORMULAS['formula']}'"
    first = time_command(formula)
    second = time_command(formula)
    yield ["A new formula's first `check`", *first.format_cells(), f"its second: {second.seconds:.2f} s", ""]
    yield [
        "`export` of the sigmoid, with an empty cache",
        *time_cold_run(f"{SIGREF} export --out v --function sigmoid").format_cells(),
        "",
        "",
    ]
    piped = time_fastest_run(f"{SIGREF} sweep exec:./adapter", run_count=2)
    yield [
        "Sweep through `exec:`",
        *piped.format_cells(),
        "",
        f"{2**32 / piped.seconds / 1e6:.0f} million values a second",
    ]
    library = time_fastest_run(f"{SIGREF} check k.so:sigmoid_vector")
    program = time_fastest_run(f"{SIGREF} check exec:./adapter")
    yield [
        "`check` through `exec:`",
        *program.format_cells(),
        f"as a library: {library.seconds:.2f} s",
        f"{program.seconds / library.seconds:.2f}× as long",
    ]
    yield ["`export` of all functions", *time_fastest_run(f"{SIGREF} export --out v").format_cells(), "", ""]
    yield [
        "`export` of 10⁶ vectors as JSON",
        *time_fastest_run(f"{SIGREF} export --out v --function sigmoid --count 1e6", run_count=2).format_cells(),
        "",
        "",
    ]
    pytest = f"{PYTHON} -m pytest -q unrelated"
    pairs = [(time_command(pytest), time_command(f"{pytest} -p no:sigref")) for _ in range(20)]
    with_plugin, without_plugin = (min(timings) for timings in zip(*pairs, strict=True))
    yield [
        "An unrelated pytest run",
        *with_plugin.format_cells(),
        f"without the plugin: {without_plugin.seconds:.2f} s",
        f"{(with_plugin.seconds - without_plugin.seconds) * 1e3:+.0f} ms",
    ]


def measure_functions() -> Rows:
    """Yield the table of exhaustive sweeps, with sigref's overhead over each kernel's own time."""
    yield ["Function", "Sweep", "Memory", "Kernel only", "sigref's overhead", "Relative to sigmoid"]
    overheads = []
    unary_names = (name for name, function in FUNCTIONS.items() if function.arity == 1)
    jobs = {name: (SYMBOLS.get(name, name), f"--function {name}", "kernel-only") for name in unary_names}
    jobs |= {
        f"The formula `{text}`": (symbol, f"--function '{text}'", "kernel-only") for symbol, text in FORMULAS.items()
    }
    for name in ("swiglu", "silu_backward", "bce_with_logits"):
        jobs[f"{name}, all pairs of bfloat16"] = name, f"--function {name} --dtype bfloat16 --samples all", "pairs"
    for symbol, input_dtype, output_dtype in (
        ("sigmoid_fixed", "q4.27", "q11.20"),
        ("sigmoid_narrowing", "float32", "bfloat16"),
    ):
        jobs[f"sigmoid, from {input_dtype} to {output_dtype}"] = (
            symbol,
            f"--dtype {input_dtype} --output-dtype {output_dtype}",
            "kernel-only",
        )
    for name, (symbol, arguments, mode) in jobs.items():
        time_command(f"{SIGREF} sweep k.so:{symbol} {arguments} --from 1 --to 1.01")  # fills the cache
        sweep = time_fastest_run(f"{SIGREF} sweep k.so:{symbol} {arguments}", run_count=2)
        kernel_only = time_fastest_run(f"./checker ./k.so {symbol} {mode}", run_count=2)
        overheads.append(sweep.seconds - kernel_only.seconds)
        yield [
            name,
            *sweep.format_cells(),
            f"{kernel_only.seconds:.2f} s",
            f"{overheads[-1]:.2f} s",
            f"{overheads[-1] / overheads[0]:.2f}×",
        ]


def measure_targets() -> Rows:
    """Yield the table of check and sweep times for each kind of target."""
    yield ["Target (a float32 sigmoid)", "`check`", "Memory", "Sweep of one binade", "Sweep of 2²⁸ inputs", "Memory"]
    time_command(f"{PYTHON} -c {shlex.quote(ONNX_MODEL_SCRIPT)}")
    node = shlex.quote(f"exec:node '{machine.ROOT}/examples/adapters/adapter.mjs'")
    targets = {"C, vectorised": "k.so:sigmoid_vector", "C program": "exec:./adapter", "Node.js program": node}
    targets |= {
        "NumPy": "numpy_kernel.py",
        "NumPy, faulty": "wrong_kernel.py",
        "Python, scalar": "scalar_kernel.py --calls scalar",
    }
    targets |= {
        "torch": "torch",
        "JAX": "jax",
        "SciPy": "scipy",
        "ONNX model": "model.onnx",
        "Target file": "k.target.yaml",
    }
    for name, target in targets.items():
        arguments = f"{target} --function sigmoid --dtype float32"
        expected_status = 1 if target == "wrong_kernel.py" else 0
        check = time_fastest_run(f"{SIGREF} check {arguments}", expected_status, run_count=2)
        binade_sweep = time_fastest_run(f"{SIGREF} sweep {arguments} --from -8 --to -4", expected_status, run_count=2)
        large_sweep_cells = ["", ""]
        if "--calls scalar" not in target:
            large_sweep_cells = time_command(
                f"{SIGREF} sweep {arguments} --from -0x1p10 --to -0x1p-22", expected_status
            ).format_cells()
        yield [name, *check.format_cells(), binade_sweep.format_cells()[0], *large_sweep_cells]


def measure_presets() -> Rows:
    """Yield the table of check times for each preset, with a cold and a warm cache."""
    yield ["Preset", "Functions and types", "`check`, empty cache", "Memory", "`check`, warm", "Memory"]
    for name in PRESETS:
        command = f"env SIGREF_CACHE_DIR={name}-cache {SIGREF} check {name} --json {name}.json"
        expected_status = 0 if name in ("reference", "scipy") else 1
        first = time_command(command, expected_status)
        second = time_command(command, expected_status)
        count = len(json.loads(Path(f"{name}.json").read_bytes())["results"])
        yield [f"`{name}`", str(count), *first.format_cells(), *second.format_cells()]


def measure_commands() -> Rows:
    """Yield the table of times for common command lines."""
    yield ["Command", "Time", "Memory"]
    api = shlex.quote("import sigref, numpy_kernel; sigref.assert_conforms(numpy_kernel.sigmoid)")
    lines = ["sigref --help", "sigref list", "sigref truth sigmoid -100", "sigref check reference --dtype float32"]
    lines += [
        f"sigref check numpy_kernel.py {arguments}"
        for arguments in ("--effort quick", "--effort thorough", "--dtype float64", "--json r.json")
    ]
    lines += [
        "sigref sweep numpy_kernel.py",
        "sigref sweep numpy_kernel.py --dtype float16",
        "sigref sweep numpy_kernel.py --dtype float64",
    ]
    lines += [
        "sigref sweep reference --function softmax2 --dtype float32",
        "sigref sweep reference --dtype int16 --input-scale 0x1p-12",
    ]
    lines += ["sigref report r.json", "sigref report r.json --html r.html", "sigref export --out v --dtype float64"]
    lines += [
        "sigref export --out v --format c --format rust --format verilog",
        "pytest -q empty --sigref=numpy_kernel.py",
    ]
    for line in lines:
        yield [f"`{line}`", *time_fastest_run(f"{PYTHON} -m {line}", run_count=2).format_cells()]
    yield ["`sigref.assert_conforms`, in a new Python", *time_fastest_run(f"{PYTHON} -c {api}").format_cells()]


def _write_spec(scenario_count: int, example_count: int) -> str:
    """Write a spec of `scenario_count` scenarios with `example_count` examples each, and return its file name."""
    rows = "".join(f"      - {{x: {index / 997}}}\n" for index in range(example_count))
    scenarios = (
        f"  - name: s{n}\n    examples:\n{rows}    then: 0.5 <= forward(x) <= 1\n" for n in range(scenario_count)
    )
    name = f"{scenario_count}-{example_count}.sigref.yaml"
    Path(name).write_text("sigref: 1\nscenarios:\n" + "".join(scenarios))
    return name


def _prepare_verify_command(count: int, python: str = PYTHON) -> str:
    """Export `count` vectors, write their expected outputs to a file, and return the command that verifies it."""
    time_command(f"{python} -m sigref export --function sigmoid --count {count} --out {count}")
    with Path(f"{count}/sigmoid.float32.json").open() as vectors, Path(f"{count}/results").open("w") as results:
        results.writelines(line.split('"expected": "')[1][:10] + "\n" for line in vectors if '"expected"' in line)
    return f"sigref verify {count}/sigmoid.float32.json {count}/results"


def measure_scaling() -> Rows:
    """Yield the table of each workload's time at a base size and at ten times that size."""
    yield ["Work", "Size", "Time", "Memory", "At ten times the size", "Memory"]
    jobs: dict[str, tuple[int, Callable[[int], str]]] = {
        "Scenarios in `check`": (300, lambda size: f"sigref check numpy_kernel.py --specs {_write_spec(size, 1)}"),
        "Scenarios in pytest": (300, lambda size: f"pytest -q --sigref-dtype=float32 {_write_spec(size, 1)}"),
        "Examples": (2_000, lambda size: f"sigref check numpy_kernel.py --specs {_write_spec(1, size)}"),
        "Vectors exported": (10**5, lambda size: f"sigref export --function sigmoid --count {size} --out v"),
        "Vectors verified": (10**5, _prepare_verify_command),
        "float64 samples": (10**7, lambda size: f"sigref sweep numpy_kernel.py --dtype float64 --samples {size}"),
    }
    for name, (size, command) in jobs.items():
        base_timing = time_fastest_run(f"{PYTHON} -m {command(size)}", run_count=2)
        scaled_timing = time_fastest_run(f"{PYTHON} -m {command(10 * size)}", run_count=2)
        yield [name, f"{size:,}", *base_timing.format_cells(), *scaled_timing.format_cells()]


def compare_versions(python: str) -> Rows:
    """Yield the table that compares this sigref with that of `python`, on the operations that both support."""
    yield ["Work", "Other version", "This version", "Memory", "Ratio"]
    compile_package(python)
    names = (
        "sigmoid derivative sigmoid_grad logit log_sigmoid softplus logistic_loss logistic_loss_grad bce_with_logits"
    )
    names += " bce_with_logits_grad softmax2 elo double_sigmoid tanh silu silu_grad"
    not_in_jax = ("derivative", "bce_with_logits", "bce_with_logits_grad", "elo", "double_sigmoid")
    dtype_flags = "".join(f" --dtype {name}" for name in COMMON_FLOATS)
    common_flags = " ".join(f"--function {name}" for name in names.split()) + dtype_flags
    jax_arguments = (
        "check jax " + " ".join(f"--function {name}" for name in names.split() if name not in not_in_jax) + dtype_flags
    )
    jobs = {
        "First `check` of a NumPy sigmoid": ("check numpy_kernel.py", "a"),
        "First `export`": ("export --out {0} --function sigmoid", "b"),
        "`check reference`, empty cache": (f"check reference {common_flags}", "c"),
        "`check reference`, warm": (f"check reference {common_flags}", "c"),
        "`check jax`, empty cache": (jax_arguments, "e"),
        "`check jax`, warm": (jax_arguments, "e"),
        "`verify` of 10⁶ results": (_prepare_verify_command(10**6, python).removeprefix("sigref "), "c"),
        "`check reference` of all that each has, empty cache": ("check reference", "d"),
    }
    for name, (arguments, cache) in jobs.items():
        other, current = (
            time_command(
                f"env SIGREF_CACHE_DIR={version}-{cache} {interpreter} -m sigref {arguments.format(version)}",
                expected_status=1 if arguments == jax_arguments else 0,
            )
            for version, interpreter in (("other", python), ("own", PYTHON))
        )
        yield [
            name,
            other.format_cells()[0],
            *current.format_cells(),
            f"{other.seconds / current.seconds:.1f}× as fast",
        ]


def _print_rows(rows: Rows) -> list[list[str]]:
    """Print each of `rows` as it is produced, since a section takes minutes, and return them all."""
    printed_rows = []
    for row in rows:
        print(" | ".join(row), flush=True)
        printed_rows.append(row)
    return printed_rows


def main() -> None:
    """Run the sections that the command line selects, and print or publish their tables."""
    sections = {
        "goals": measure_goals,
        "functions": measure_functions,
        "targets": measure_targets,
        "presets": measure_presets,
        "commands": measure_commands,
        "scaling": measure_scaling,
    }
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sections", nargs="*")
    parser.add_argument("--publish", action="store_true")
    parser.add_argument("--against")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        prepare_targets()
        if options.against:
            _print_rows(compare_versions(shlex.quote(options.against)))
            return
        for name in options.sections or sections:
            header, *rows = _print_rows(sections[name]())
            if options.publish:
                machine.publish_section("docs/performance.md", name, machine.format_table(header, rows))
                machine.publish_section("docs/performance.md", "machine", machine.describe_machine(["numpy", "numba"]))


if __name__ == "__main__":
    main()

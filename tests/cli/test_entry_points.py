"""The start of the command line, shell completion, and pytest's configuration files."""

import os
import subprocess
import sys

import pytest

from sigref.config.options import ValueKind
from sigref.plugin import configuration

INTERRUPTING_PROGRAM = """
import signal, sys

class Finalizer:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

class InterruptingFinder:
    def find_spec(self, name, *_):
        if name == sys.argv[1]:
            sys.meta_path.remove(self)
            if sys.argv[2] == "finalizer":
                Finalizer()
                return
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                if sys.argv[2] == "direct":
                    raise
                raise ImportError(name) from None

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, InterruptingFinder())
from sigref.cli import main
main(["check", "k.py:good", "--function=sigmoid", "--specs=sigmoid.yaml", "--json=r.json"])
"""
needs_native_toml = pytest.mark.skipif(pytest.version_tuple < (9,), reason="[tool.pytest] is new in pytest 9")


@pytest.mark.parametrize(
    ("module_name", "delivery"),
    [("sigref.cli.interrupts", "direct"), ("click", "direct"), ("click", "converted"), ("click", "finalizer")],
)
def test_interrupt_during_imports_exits_cleanly(gate, module_name, delivery):
    gate.write("r.json", '{"format": "sigref-result/1", "passed": true, "results": []}')
    command = [sys.executable, "-c", INTERRUPTING_PROGRAM, module_name, delivery]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stderr.strip()) == (2, "sigref: interrupted, with no verdict.")
    assert not gate.read("r.json")["passed"]


def test_completion_prints_script():
    environment = os.environ | {"_SIGREF_COMPLETE": "zsh_source"}
    process = subprocess.run([sys.executable, "-m", "sigref"], env=environment, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    assert "_sigref_completion" in process.stdout


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("sw", "plain,sweep"),
        ("check --max", "plain,--max-ulp"),
        ("check onnx", "plain,onnxruntime"),
        ("check k.", "file,k."),
        ("check --json r", "file,r"),
        ("check --dtype bf", "plain,bfloat16"),
        ("check --function softp", "plain,softplus"),
        ("check --profile stri", "plain,strict"),
        ("check --effort q", "plain,quick"),
    ],
)
def test_completion_offers_values(gate, monkeypatch, line, expected):
    monkeypatch.setenv("_SIGREF_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"sigref {line}")
    monkeypatch.setenv("COMP_CWORD", str(len(line.split())))
    assert gate.command() == 0
    assert expected in gate.output_text.split()


def test_completion_rejects_unknown_instruction(gate, monkeypatch):
    monkeypatch.setenv("_SIGREF_COMPLETE", "unknown")
    assert gate.command("check", "k.py:good") == 2


@needs_native_toml
@pytest.mark.parametrize(("name", "table"), [("pyproject.toml", "tool.pytest"), ("pytest.toml", "pytest")])
@pytest.mark.parametrize("target", ['["k.py:good"]', '"k.py:good"'])
def test_native_toml_configures_run(gate, in_process, name, table, target):
    keys = 'sigref_max_ulp = 4\nsigref_dtype = "float32"\nsigref_function = "sigmoid"\nsigref_from = -0.5\n'
    gate.write(name, f'[{table}]\nsigref = {target}\n{keys}sigref_specs = "sigmoid.yaml"\nsigref_json = "r.json"\n')
    assert gate.pytest() == 0, gate.output_text
    result = gate.read("r.json")
    assert (result["target"], result["max_ulp"], result["asked"]["low"]) == ("k.py:good", 4, "-0.5")
    assert result["asked"]["dtypes"] == ["float32"]


@needs_native_toml
@pytest.mark.parametrize("is_list", [False, True])
def test_native_toml_equals_ini_for_every_key(pytester, is_list):
    values = {
        ValueKind.FLAG: "true",
        ValueKind.INTEGER: "0",
        ValueKind.REAL: "0.1",
        ValueKind.TEXT: '"a.b"',
        ValueKind.TEXTS: '"a"',
    }
    ini_lines = ["[pytest]"]
    toml_lines = ["[tool.pytest]"]
    for option in configuration.OPTIONS:
        key = f"sigref_{option.flag[2:].replace('-', '_')}"
        value = values[option.value_kind]
        ini_lines.append(f"{key} = " + value.strip('"'))
        toml_lines.append(
            f"{key} = [{value}]" if is_list and option.value_kind is ValueKind.TEXTS else f"{key} = {value}"
        )
    parsed_options = []
    for name, lines in (("a.ini", ini_lines), ("a.toml", toml_lines)):
        (pytester.path / name).write_text("\n".join(lines))
        config = pytester.parseconfig("-c", name)
        parsed_options.append(configuration.Configuration(config, config.option).options)
    assert parsed_options[0] == parsed_options[1]
    assert None not in parsed_options[1].values()


@needs_native_toml
@pytest.mark.parametrize("line", ["sigref_max_ulp = [4]", "sigref_seed = true", "sigref_grad = 1", "sigref = {a = 1}"])
def test_native_toml_rejects_wrong_type(gate, line):
    gate.write("r.json", '{"format": "sigref-result/1", "passed": true, "results": []}')
    gate.write("pyproject.toml", f'[tool.pytest]\nsigref_json = "r.json"\n{line}\n')
    assert gate.pytest() == 2
    assert line.split()[0] in gate.output_text
    assert not gate.read("r.json")["passed"]

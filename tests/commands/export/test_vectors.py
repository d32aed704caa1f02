"""`sigref export`: the choice of inputs, the data formats, and the protection of users' files."""

import csv
import inspect
import json
import re

import jsonschema
import numpy as np
import pytest

from sigref.commands.export import exporter, writers
from sigref.commands.export.scenario_inputs import collect_scenario_inputs
from sigref.formats.registry import COMMON_FLOATS, FLOAT32
from sigref.functions.operation import Operation
from sigref.profiles.loader import load_profile_set
from sigref.spec import loader
from sigref.storage.files import SPECS_DIRECTORY
from tests.conftest import require_installed
from tests.corpus.activations import CORRECT_ACTIVATIONS, FAULTY_ACTIVATIONS
from tests.corpus.correct_kernels import CORRECT
from tests.corpus.default_rule import MUST_FAIL, MUST_PASS
from tests.corpus.faulty import FAULTY
from tests.corpus.mutants import MUTANTS
from tests.support.vector_helpers import VERSION_1_DIRECTORY, apply_consumer_rule, load_json, read_column, run_shell

SIGMOID = ("--function", "sigmoid", "--out", ".")


KERNEL_CASES = [
    case
    for case in FAULTY + MUTANTS + FAULTY_ACTIVATIONS + MUST_FAIL + CORRECT + CORRECT_ACTIVATIONS + MUST_PASS
    if case.dtype == "float32" and not (case.has_sparse_failures or case.depends_on_batch or case.options)
]


def test_vectors_reject_faulty_kernels_and_accept_correct_ones():
    """Faults are detected within 2,000 vectors, the minimum count that the manual or the flash hint recommends."""
    operations = {case.function: Operation.from_names(case.function, "float32") for case in KERNEL_CASES}
    profile_set = load_profile_set("standard")
    misclassified = []
    points = collect_scenario_inputs(loader.load_scenarios(), list(operations.values()), profile_set)
    for function, operation in operations.items():
        vectors = exporter.build_vectors(operation, profile_set.profile, points[operation], 0)
        vector_file = json.loads("".join(writers.DATA_FORMATS["json"](vectors)))
        cases = [case for case in KERNEL_CASES if case.function == function]
        outputs = []
        for case in cases:
            accepted_parameters = (
                inspect.signature(case.call).parameters if operation.function.explicit_parameters else ()
            )
            parameters = {
                name: value
                for name, value in operation.function.explicit_parameters.items()
                if name in accepted_parameters
            }
            with np.errstate(all="ignore"):
                outputs.append(
                    FLOAT32.encode(case.call(*(x.view(np.float32).copy() for x in vectors.inputs), **parameters))
                )
        for case, passes in zip(cases, apply_consumer_rule(vector_file, FLOAT32, np.array(outputs)), strict=True):
            if not passes.all() if case.failing_profile != "standard" else passes[vectors.priority < 2000].all():
                misclassified.append(case.name)
    assert len(KERNEL_CASES) > 100
    assert misclassified == []


def test_count_keeps_highest_priority_vectors():
    operation = Operation.from_names("sigmoid", "float32")
    profile = load_profile_set("standard").profile
    full_set, subset = (exporter.build_vectors(operation, profile, [], 0, count) for count in (None, 2000))
    assert set(full_set.inputs[0][full_set.priority < 2000]) == set(subset.inputs[0])


def test_data_files_are_deterministic_and_consistent(run, work_directory):
    for out in "ab":
        assert (
            run(
                "export", "--function", "logit", "--out", out, "--format", "json", "--format", "csv", "--format", "hex"
            ).status
            == 0
        )
    assert all(
        path.read_bytes() == (work_directory / "b" / path.name).read_bytes()
        for path in (work_directory / "a").iterdir()
    )
    vector_file = json.loads((work_directory / "a/logit.float32.json").read_text())
    schema = json.loads((SPECS_DIRECTORY / "schemas/vectors.schema.json").read_text())
    assert schema == json.loads(run("schema", "vectors").out)
    jsonschema.validate(vector_file | {"vectors": vector_file["vectors"][::20]}, schema)
    rows = list(csv.DictReader((work_directory / "a/logit.float32.csv").read_text().splitlines()))
    hex_rows = [
        line.split() for line in (work_directory / "a/logit.float32.hex").read_text().splitlines() if line[0] != "/"
    ]
    assert (
        len({vector["id"] for vector in vector_file["vectors"]}) == vector_file["count"] == len(rows) == len(hex_rows)
    )
    assert (
        [vector["low"] for vector in vector_file["vectors"]]
        == [row["low"] for row in rows]
        == [f"0x{row[1]}" for row in hex_rows]
    )
    by_input = {vector["input"][0]: vector for vector in vector_file["vectors"]}
    assert by_input["0x00000001"]["also"] == ["0xff800000"]
    assert {"hard_to_round", "binade", "known_fault", "four_to_one_is_a_logit_of_1_39"} <= {
        flag for vector in vector_file["vectors"] for flag in vector["flags"]
    }


def test_export_honours_count_and_all(run):
    for arguments, count in (
        (("--count", "40"), "40"),
        (("--count", "1e5"), "100,000"),
        (("--all", "--dtype", "bf16"), "65,536"),
        (("--count", "999", "--dtype", "e5m2"), "256"),
        (("--all", "--dtype", "int12", "--input-scale", "1/256"), "4,096"),
    ):
        assert f": {count} vectors" in run("export", *SIGMOID, *arguments).out
    assert run("export", *SIGMOID, "--all").assert_usage_error("16 bits")
    assert run("export", *SIGMOID, "--count", "1e12").assert_usage_error("limit")


def test_export_failure_preserves_existing_file(run, work_directory, monkeypatch):
    run("export", *SIGMOID, "--count", "9")
    original = {path: path.read_bytes() for path in work_directory.iterdir()}

    def raise_disk_full(_):
        yield "{"
        raise OSError(28, "No space left on device")

    monkeypatch.setitem(writers.DATA_FORMATS, "json", raise_disk_full)
    assert run("export", *SIGMOID).assert_usage_error("No space")
    assert {path: path.read_bytes() for path in work_directory.iterdir()} == original


INJECTION_TEXT = r'=1+"\" */ `${x}` \u000a %s%n ??/ {{7*7}}, BEGIN YOUR CODE'
INT12 = ("--dtype", "int12", "--input-scale", "1/16", "--output-dtype", "uint8", "--all")


def test_hex_files_load_with_readmemh(run, write):
    require_installed("iverilog")
    run("export", *SIGMOID, "--format", "hex", *INT12)
    statements = '$readmemh("sigmoid.int12.hex", m);'
    statements += 'for (i = 0; i < 16384; i = i + 4) if (m[i] == 0) $display("%0d", m[i + 3]);'
    write("t.v", f"module t; reg [11:0] m [0:16383]; integer i; initial begin {statements} end endmodule")
    assert run_shell("iverilog t.v && vvp a.out") == (0, "128\n")


def test_csv_escapes_scenario_names(run, write, work_directory):
    write(
        "s.sigref.yaml",
        json.dumps({"sigref": 1, "scenarios": [{"name": INJECTION_TEXT, "then": "forward(0.123456) > 0"}]}),
    )
    run("export", *SIGMOID, "--format", "csv", "--specs", "s.sigref.yaml")
    with (work_directory / "sigmoid.float32.csv").open(newline="") as vector_file:
        assert [row["flags"] for row in csv.DictReader(vector_file) if "BEGIN" in row["flags"]] == [
            f"'{INJECTION_TEXT}"
        ]


def test_export_shuffles_vectors_by_seed(run):
    orders = []
    for seed in (0, 1):
        run("export", *SIGMOID, *INT12, "--seed", seed)
        orders.append([int(vector["input"][0], 16) for vector in load_json("sigmoid.int12.json")["vectors"]])
        assert sorted(orders[-1]) == list(range(4096))
        assert np.median(abs(np.diff(orders[-1]))) > 1000
    assert orders[0] != orders[1]


def test_export_honours_input_bounds(run):
    for arguments in ((), ("--count", "9000"), ("--all", "--dtype", "f16")):
        run("export", *SIGMOID, "--from", "2.25", "--to", "2.5", *arguments)
        number_format = COMMON_FLOATS["float16" if "--all" in arguments else "float32"]
        x = number_format.decode(read_column(load_json(f"sigmoid.{number_format.name}.json"), "input", number_format))
        assert (x.min(), x.max()) == (2.25, 2.5)
        assert len(x) == (129 if "--all" in arguments else 9000) if arguments else len(x) > 1000
    assert run("export", *SIGMOID, "--profile", "xnnpack", "--from", "200", "--to", "300").assert_usage_error(
        "checks no input"
    )
    assert run("export", *SIGMOID, "--from", "3", "--to", "2").assert_usage_error("Swap")


def test_header_comment_states_max_ulp_and_bounds(run, work_directory):
    run("export", *SIGMOID, "--count", "9", "--format", "c", "--max-ulp", "50", "--from", "1")
    assert re.match(
        ".* standard with --max-ulp 50.\n.* from 1 to inf", (work_directory / "sigmoid_float32.c").read_text()
    )


DAMAGED_MARKERS = {
    "no lines": lambda text: text.replace("YOUR CODE", "").encode(),
    "but has BEGIN on line": lambda text: text.replace("END YOUR CODE", "").encode(),
    "END on line 2,": lambda text: f"// BEGIN YOUR CODE\n// END YOUR CODE\n{text}".encode(),
    "but has END": lambda text: re.sub("BEGIN|END", lambda m: "END" if m[0] == "BEGIN" else "BEGIN", text).encode(),
    "UTF-8": lambda text: text.encode("utf-16"),
}


@pytest.mark.parametrize("cause", DAMAGED_MARKERS)
def test_export_rejects_damaged_user_code_markers(run, write, work_directory, cause):
    write(
        "sigmoid_float32.c", original := DAMAGED_MARKERS[cause]((VERSION_1_DIRECTORY / "sigmoid_float32.c").read_text())
    )
    assert run("export", "--function", "tanh", *SIGMOID, "--format", "json", "--format", "c").assert_usage_error(cause)
    assert {path.name: path.read_bytes() for path in work_directory.iterdir()} == {"sigmoid_float32.c": original}


@pytest.mark.parametrize(
    ("export_format", "name", "text"),
    [
        ("verilog", "sigmoid.float32.hex", "00\n01\n"),
        ("csv", "sigmoid.float32.csv", "id,input,expected,low,high,also,signed_zero,flags,got\n"),
        ("json", "sigmoid.float32.json", "[0.5]"),
        ("js", "sigmoid_float32.test.mjs", "// mine"),
        ("java", "SigmoidFloat32Test.java", "class Mine {}"),
    ],
)
def test_export_refuses_to_overwrite_user_files(run, write, work_directory, export_format, name, text):
    assert run("export", *SIGMOID, "--format", export_format, "--count", "9").status == 0
    assert run("export", *SIGMOID, "--format", export_format, "--count", "8").status == 0
    write(name, text)
    assert run("export", *SIGMOID, "--format", export_format).assert_usage_error(name)
    assert (work_directory / name).read_text() == text


def test_export_preserves_user_code_bytes_and_file_mode(run, write, work_directory):
    text = (VERSION_1_DIRECTORY / "sigmoid_float32.js").read_text().replace("return 1 /", "/* caf\xe9 */ return 1 /")
    path = work_directory / write("sigmoid_float32.js", b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode("latin-1"))
    path.chmod(0o751)
    mode = path.stat().st_mode
    assert run("export", *SIGMOID, "--format", "js", "--count", "9").status == 0
    assert re.search("(?s)// BEGIN.*END YOUR CODE", text)[0].encode("latin-1") in path.read_bytes()
    assert path.stat().st_mode == mode

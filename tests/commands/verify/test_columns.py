"""`verify` checks the target's column of a log, never the reference beside it, and names the column."""

import json

import mpmath
import numpy as np
import pytest

from sigref import cli

# x is the input, r the reference and y the target's output. Each entry has the header, the row, and the checked name.
UNAMBIGUOUS_LOGS = [
    ("", "x: {x}, y: {y}, expected output: {r}", "`y`"),
    ("", "x={x} reference result={r} y={y}", "`y`"),
    ("", "in={x} exp={r} act={y}", "`act`"),
    ("", "input {x} golden-output {r} dut {y}", "`dut`"),
    ("", "2024-01-05 12:00:01 INFO x={x} expected {r} but got {y}", "got`"),
    ("", "x={x} ref.out={r} dut.out={y} out_valid=1", "`dut.out`"),
    ("", '{{"input": "{x}", "expectedOutput": "{r}", "y": "{y}"}}', "`y`"),
    ("", "{x} -> {y} (expected: {r})", "value 2 of 3"),
    ("", "input value: {x} output value: {y} true value: {r}", "`output value`"),
    ("input,Expected Output,Output", "{x},{r},{y}", "`output`"),
    ("in_hex;dut_out;ref_out;error (ulp)", "{x};{y};{r};3", "`dut_out`"),
    ("x,expected,got,result", "{x},{r},{y},PASS", "`got`"),
    ("x,expected,fpga", "{x},{r},{y}", "`fpga`"),
]
AMBIGUOUS_LOGS = [
    ("input,output,dut", "{x},{r},{y}"),
    ("input,output,fpga", "{x},{r},{y}"),
    ("x,actual,predicted", "{x},{r},{y}"),
    ("x,got,got_simd", "{x},{r},{y}"),
    ("x,sigmoid,y", "{x},{r},{y}"),
    ("x,output,approx(x)", "{x},{r},{y}"),
    ("x,output,fast_exp", "{x},{r},{y}"),
    ("", "x={x} result={r} // dut={y}"),
    ("x,result", "{x},{r},{y}"),
    ("", "x={x} model output={r} y={y}"),
    ("", "x={x} result={r} (npu: {y})"),
    ("", "x={x} result={r} [{y}]"),
    ("", "sigmoid({x}) = {r} vs {y}"),
    ("", "x={x} got/expected: {y} {r}"),
    ("", "x={x} output={r} kernel=tensor({y})"),
    ("", "mine={y} x={x} output={r}"),
    ("", '{{"x": "{x}", "output": "{r}", "candidate": "{y}"}}'),
]
NOTATIONS = {"hex": lambda value: f"0x{int(value.view(np.uint32)):08x}", "decimal": lambda value: f"{value:.9g}"}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Return the path of a vector file, its inputs, and their sigmoids from mpmath."""
    directory = tmp_path_factory.mktemp("vectors")
    assert (
        cli.run_cli(["export", "--function=sigmoid", f"--out={directory}", "--count=200", "--from=-9", "--to=9"]) == 0
    )
    path = directory / "sigmoid.float32.json"
    codes = [int(vector["input"][0], 16) for vector in json.loads(path.read_text())["vectors"]]
    inputs = np.array(codes, np.uint32).view(np.float32)
    return path, inputs, np.array([float(mpmath.sigmoid(x)) for x in inputs.tolist()], np.float32)


@pytest.fixture(params=NOTATIONS)
def verify_log(request, run, write, exported):
    path, inputs, expected = exported
    format_value = NOTATIONS[request.param]

    def verify_log(header, row, outputs):
        rows = [
            row.format(x=format_value(x), r=format_value(r), y=format_value(y))
            for x, r, y in zip(inputs, expected, outputs, strict=True)
        ]
        return run("verify", path, write("log.txt", "\n".join([header, *rows])))

    return verify_log


def make_wrong_outputs(inputs, expected):
    """Return outputs that are 1% low, stuck at 0, NaN, equal to the input, or wrong in the last row only."""
    last_wrong = np.append(expected[:-1], np.float32(2))
    return [expected * np.float32(0.99), expected * 0, expected * np.nan, inputs, last_wrong]


@pytest.mark.parametrize(("header", "row", "name"), UNAMBIGUOUS_LOGS)
def test_verify_checks_and_names_output_column(verify_log, exported, header, row, name):
    _, inputs, expected = exported
    passing_run = verify_log(header, row, expected)
    assert passing_run.status == 0, passing_run.err
    assert name in passing_run.out
    failing_run = verify_log(header, row, make_wrong_outputs(inputs, expected)[-1])
    assert failing_run.status == 1, failing_run.err
    assert name in failing_run.out


@pytest.mark.parametrize(("header", "row"), AMBIGUOUS_LOGS)
def test_verify_refuses_two_possible_outputs(verify_log, exported, header, row):
    for outputs in make_wrong_outputs(*exported[1:]):
        assert verify_log(header, row, outputs).assert_usage_error("which column")


def test_verify_accepts_equal_output_columns(verify_log, exported):
    assert verify_log("input,output,dut", "{x},{r},{y}", exported[2]).status == 0


def test_verify_refuses_reference_alone(verify_log, exported):
    assert verify_log("", "x: {x}, expected output: {r}", exported[2]).assert_usage_error("which column")


@pytest.mark.parametrize("first_value", ["", "n/a"])
def test_verify_keeps_column_without_first_value(run, write, exported, first_value):
    path, inputs, expected = exported
    rows = [f"{x:.9g},{r:.9g}," for x, r in zip(inputs, expected, strict=True)]
    text = "\n".join(["x,output,fpga", rows[0] + first_value, *(f"{row}0.25" for row in rows[1:])])
    assert run("verify", path, write("log.csv", text)).assert_usage_error("log.csv:")


@pytest.mark.parametrize(("suffix", "status"), [(" ({:g})", 0), (" (0.25)", 2), (" dut=0.25f", 2), (" dut=8'd3", 2)])
def test_verify_compares_other_notation(run, write, exported, suffix, status):
    path, inputs, expected = exported
    format_value = NOTATIONS["hex"]
    rows = [
        f"x={format_value(x)} ({x:g}) y={format_value(r)}{suffix.format(r)}"
        for x, r in zip(inputs, expected, strict=True)
    ]
    assert run("verify", path, write("log.txt", "\n".join(rows))).status == status


def test_verify_recognizes_lookup_table(run, write):
    run("export", "--function=tanh", "--dtype=int8", "--input-scale=1/32", "--all", "--out=.")
    table = {value: min(int(mpmath.nint(128 * mpmath.tanh(value / 32))), 127) & 255 for value in range(-128, 128)}

    def verify_table(values, row="0x{1:02x}"):
        rows = [row.format(value & 255, table[value]) for value in values]
        return run("verify", "tanh.int8.json", write("table.txt", "\n".join(rows)))

    addresses = [*range(128), *range(-128, 0)]
    assert verify_table(addresses).assert_usage_error("address order", " 0 of 256")
    assert verify_table(sorted(addresses)).assert_usage_error("ascending order", " 0 of 256")
    assert verify_table(addresses, "x=0x{0:02x} got=0x{1:02x}").status == 0
    assert verify_table(np.random.default_rng(0).permutation(addresses).tolist()).status == 1
    table[5] += 3
    assert verify_table(addresses).assert_usage_error("address order", " 1 of 256")

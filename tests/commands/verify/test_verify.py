"""`sigref verify`: log formats, the matching of outputs with vectors, and the errors for ambiguous logs."""

import io
import json
import re
import shutil
import tracemalloc

import mpmath as mp
import numpy as np
import pytest

import sigref
from sigref import cli, reference
from sigref.formats.registry import COMMON_FLOATS, FLOAT32
from sigref.vectors.reader import read_vectors
from tests.support.vector_helpers import load_json, read_column

VECTORS = "sigmoid.float32.json"
DEVICE_LOG = """boot: ok
I (312) act: x=0x00000000 y=0x3f000000
I (313) act: x=0x3f800000 y=0x3f3b26a8
0xbf800000 -> 0x3e89b2b1
I (315) act: x=0x7f800000 y=0x3f800000
"""


@pytest.fixture
def export_inputs(run, work_directory):
    def export_inputs(dtype, *arguments):
        run("export", "--function", "sigmoid", "--out", ".", "--count", "1500", "--dtype", dtype, *arguments)
        vectors = json.loads((work_directory / f"sigmoid.{dtype}.json").read_text())["vectors"]
        return np.array([int(vector["input"][0], 16) for vector in vectors])

    return export_inputs


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    directory = tmp_path_factory.mktemp("exported")
    assert cli.run_cli(["export", "--function", "sigmoid", "--out", str(directory), "--count", "1500"]) == 0
    return directory / VECTORS


@pytest.fixture
def x(exported, work_directory):
    return read_column(load_json(shutil.copy(exported, work_directory)), "input", FLOAT32).view(np.float32)


def to_npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def format_lines(row_format, values, end="\n"):
    return "".join(row_format.format(value) + end for value in values.tolist())


def format_table(header, row_format, x, y):
    return header + "".join(row_format.format(*pair) for pair in zip(x.tolist(), y.tolist(), strict=True))


def to_bits(values):
    return values.view(np.uint32)


LOG_FORMATS = {
    "hex": lambda x, y: format_lines("0x{:08x}", to_bits(y)),
    "bare upper-case hex": lambda x, y: format_lines("{:08X}", to_bits(y)),
    "printf's %#x": lambda x, y: format_lines("{:#x}", to_bits(y)).replace("0x0\n", "0\n"),
    "verilog": lambda x, y: "// log\n" + format_lines("32'h{:08x}  // ok", to_bits(y)),
    "binary digits": lambda x, y: format_lines("{:032b}", to_bits(y)),
    "decimal": lambda x, y: format_lines("{:.9g}", y),
    "hex floats": lambda x, y: "\n".join(value.hex() for value in y.tolist()),
    "windows": lambda x, y: ("Result\r\n\r\n# run 3\r\n" + format_lines(" 0X{:X} ", to_bits(y), "\r\n\r\n")).encode(
        "utf-8-sig"
    ),
    "utf-16": lambda x, y: format_lines("{!r}", y, "\r\n").encode("utf-16"),
    "one line": lambda x, y: format_lines("{:.9e}", y, ", "),
    "pairs": lambda x, y: format_table("", "{:08x} {:08x}\n", to_bits(x), to_bits(y)),
    "csv": lambda x, y: format_table("My results\ngot,x\n", '"{1:.9g}",{0:.9g}\n', x, y),
    "csv with ids": lambda x, y: format_table(
        "id,result\n", "sigmoid.float32.{:08x},0x{:08x}\n", to_bits(x), to_bits(y)
    ),
    "decimal commas": lambda x, y: format_table("x;y\n", "{:.9g};{:.9g}\n", x, y).replace(".", ","),
    "a table with the exported columns": lambda x, y: format_table(
        "id,input,expected,also,flags,got\n",
        'sigmoid.float32.{0:08x},0x{0:08x},0x0,,"a, b",0x{1:08x}\n',
        to_bits(x),
        to_bits(y),
    ),
    "decimal commas alone": lambda x, y: format_table("", "{:.9g}\t{:.9g}\n", x, y).replace(".", ","),
    "inputs with few digits": lambda x, y: format_table("", "{:g}, {:.9g}\n", x, y),
    "an index": lambda x, y: format_table(",prob\n", "{},{:.9g}\n", np.arange(len(x)), y),
    "an esp32": lambda x, y: (
        "rst:0x1 (POWERON_RESET),boot:0x13\r\nentry 0x40080680\r\nboot: ok\r\n"
        + "".join(
            f"\x1b[0;32mI ({312 + i // 3}) act: x=0x{a:08x} y=0x{b:08x}\x1b[0m\r\n"
            for i, (a, b) in enumerate(zip(to_bits(x), to_bits(y), strict=True))
        )
        + "I (900) main_task: Returned from app_main()\r\n"
    ),
    "clock and index": lambda x, y: (
        "".join(f"[12:00:{i // 99:02}.{i % 99:03}] {i}: 0x{b:08x}\n" for i, b in enumerate(to_bits(y))) + "DONE\n"
    ),
    "a kernel's log": lambda x, y: format_table(
        "[    0.000000] Linux version 6.1.0\n", "[{:12.6f}] npu0: {:08x}\n", np.arange(len(x)) / 7, to_bits(y)
    ),
    "questa": lambda x, y: (
        "# Loading work.tb\n# run -all\n"
        + format_lines("# 0x{:08x}", to_bits(y))
        + "# ** Note: $finish : tb.v(40)\n#    Time: 4866 ns\n"
    ),
    "icarus": lambda x, y: (
        format_table("VCD info: dumpfile a.vcd\n", "{:20} {:08x}\n", np.arange(len(x)) * 10 + 5, to_bits(y))
        + "tb.v:1640: $finish called at 4866 (1s)\n"
    ),
    "arrows, in another order": lambda x, y: format_table(
        "", "0x{:08x} -> 0x{:08x}\n", to_bits(x)[::-1], to_bits(y)[::-1]
    ),
    "calls, in another order": lambda x, y: format_table(
        "", "sigmoid({:.9g}) = {:.9g} (12 cycles)\n", x[::-1], y[::-1]
    ),
    "ids, in another order": lambda x, y: format_table(
        "", "sigmoid.float32.{:08x}: {:.9g}\n", to_bits(x)[::-1], y[::-1]
    ),
    "indices, in another order": lambda x, y: format_table(
        "", "y[{}] = 0x{:08x};\n", np.arange(len(x))[::-1], to_bits(y)[::-1]
    ),
    "json lines": lambda x, y: format_table(
        "", '{{"got": {1:.9g}, "x": "0x{0:08x}", "expected": 0.5}}\n', to_bits(x), y
    ),
    "noise after a reset": lambda x, y: (
        b"\0\0\xff\xfe~k\x80\n\xf8l\xff" + format_lines("{:08x}", to_bits(y)).encode() + b"\xff\0"
    ),
    "other columns": lambda x, y: format_table("x,y,abs_error,lane\n", "{:.9g},{:.9g},1.5e-9,3\n", x, y),
    "a title": lambda x, y: format_table("", "top.u0.add [ERROR] sigmoid: 0x{:08x} 0x{:08x}\n", to_bits(x), to_bits(y)),
    "a level": lambda x, y: format_table("", "I (312) 0x{:08x} 0x{:08x}\n", to_bits(x), to_bits(y)),
    "raw": lambda x, y: y.tobytes(),
    "npy": lambda x, y: to_npy(y),
    "npy of bits": lambda x, y: to_npy(to_bits(y)),
    "wide big-endian npy": lambda x, y: to_npy(y.astype(">f8")),
}


@pytest.mark.parametrize("log_format", LOG_FORMATS)
def test_verify_gives_same_verdict_for_each_log_format(run, write, x, log_format):
    expected = sigref.correctly_rounded("sigmoid", x)
    passed = run("verify", VECTORS, write("right", LOG_FORMATS[log_format](x, expected)))
    assert (passed.status, passed.result["misrounded"]) == (0, 0), passed.err
    failed = run("verify", VECTORS, write("wrong", LOG_FORMATS[log_format](x, np.where(x > 88.73, np.nan, expected))))
    assert (failed.status, failed.result["violations"]) == (1, (x > 88.73).sum())


def test_verify_rejects_ambiguous_log_with_line_number(run, write, x):
    correct_rows = format_lines("{:08x}", to_bits(reference.sigmoid(x))).splitlines()

    def verify(rows, *arguments):
        return run("verify", VECTORS, write("r.txt", "\n".join(rows)), *arguments)

    assert verify(correct_rows[:-1]).assert_usage_error("1,499 results", "1,500 vectors")
    assert verify([*correct_rows, correct_rows[0]]).assert_usage_error("r.txt:1501", "1,501 results")
    assert verify([]).assert_usage_error("no results")
    assert verify(["xxxxxxxx", *correct_rows[1:]]).assert_usage_error("r.txt:1:", "simulator")
    assert verify([*correct_rows[:9], "3f0x0z00", *correct_rows[10:]]).assert_usage_error("r.txt:10:", "simulator")
    assert verify([*correct_rows[:9], "0.5", *correct_rows[10:]]).assert_usage_error("r.txt:10:", "hex", "decimal")
    assert verify([*correct_rows[:9], "13f000000", *correct_rows[10:]]).assert_usage_error("r.txt:10:", "wider")
    assert verify(["10"] * 1500).assert_usage_error("r.txt:1:", "could be hex or decimal")
    assert verify(["10"] * 1500, "--results-format", "hex").status == 1
    assert verify(format_lines("{:f}", reference.sigmoid(x)).splitlines()).assert_usage_error("too few digits")
    assert verify([*correct_rows[:-1], "3f3"]).assert_usage_error("r.txt:1500:", "cut off")
    assert verify(["xxxxxxxx"] * 3 + correct_rows).assert_usage_error("r.txt:1:", "first 3")
    assert verify([*correct_rows[:9], "retry: 3f000001", *correct_rows[9:]]).assert_usage_error("r.txt:10:", "--match")
    assert verify([*correct_rows[:9], f"# {correct_rows[9]}", *correct_rows[10:]]).assert_usage_error(
        "r.txt:10:", "--match"
    )
    assert verify([*(f"scalar {row}" for row in correct_rows), *["simd 7fc00000"] * 1500]).assert_usage_error("--match")
    assert verify([f"0 {row}" for row in correct_rows]).assert_usage_error("which column")  # perhaps got, and expected
    assert verify(["got,got", *(f"{row},0" for row in correct_rows)]).assert_usage_error("r.txt:1:", "which column")
    assert verify([f"got={row} actual=0" for row in correct_rows]).assert_usage_error("which column")
    assert verify([f"y={row} hardware=7fc00000" for row in correct_rows]).assert_usage_error("`y` or", "`hardware`")
    assert verify([f"# {row}" for row in (*correct_rows[:9], "retry: 3f000001", *correct_rows[9:])]).assert_usage_error(
        "r.txt:10:", "--match"
    )
    assert verify(DEVICE_LOG.splitlines()).assert_usage_error("r.txt:4:", "one line format")
    assert run("verify", VECTORS, write("r.bin", x[1:].tobytes())).assert_usage_error("bytes")
    assert run("verify", VECTORS, write("r.npy", to_npy(np.zeros(1500, np.float16)))).assert_usage_error("float16")
    assert run("verify", "r.txt", VECTORS).assert_usage_error("JSON")
    run("export", "--function", "sigmoid", "--out", ".", "--count", "1500", "--format", "csv")
    assert run("verify", VECTORS, "sigmoid.float32.csv").assert_usage_error("which column")


def test_verify_pluralizes_single_vector(run, write):
    run("export", "--function", "sigmoid", "--out", ".", "--count", "1")
    assert run("verify", VECTORS, write("r.txt", "no output\n")).assert_usage_error("but 1 vector.")
    assert run("verify", VECTORS, write("r.npy", to_npy(np.zeros(2, np.float32)))).assert_usage_error(
        "there is 1 vector."
    )
    assert run("verify", VECTORS, write("r.bin", b"\0" * 5), "--results-format", "binary").assert_usage_error(
        "result takes 4"
    )


def test_verify_uses_profile_stored_in_vector_file(run, write, export_inputs):
    write("loose.yaml", "extends: standard\nrules: {relative: 1e-3}")
    x = export_inputs("float32", "--profile", "loose.yaml").astype(np.uint32).view(np.float32)
    write("loose.yaml", "gone")
    for factor, status in ((0.9995, 0), (0.998, 1)):
        y = reference.sigmoid(x) * np.where((x > 1) & (x < 5), np.float32(factor), np.float32(1))
        assert run("verify", VECTORS, write("r.npy", to_npy(y))).status == status
        assert run("verify", VECTORS, "r.npy", "--profile", "standard").status == 1


def test_verify_reads_narrow_and_quantized_types(run, write, export_inputs):
    x = COMMON_FLOATS["bfloat16"].to_native(export_inputs("bfloat16").astype(np.uint16))
    assert run("verify", "sigmoid.bfloat16.json", write("r.npy", to_npy(reference.sigmoid(x)))).status == 0
    codes = export_inputs("int8", "--input-scale", "1/16").astype(np.uint8).view(np.int8)
    y = reference.quantized(
        reference.sigmoid,
        codes,
        input_scale=1 / 16,
        input_zero_point=0,
        output_scale=1 / 256,
        output_zero_point=-128,
        output_limits=(-128, 127),
    )
    for results in (
        format_lines("{}", y),
        format_lines("{:x}", y.astype(np.uint32)),
        y.astype(np.int8).tobytes(),
        to_npy(y),
    ):
        outcome = run("verify", "sigmoid.int8.json", write("r", results))
        assert (outcome.err, outcome.json and outcome.result["misrounded"]) == ("", 0)
    outcome = run("verify", "sigmoid.int8.json", write("r", format_lines("{}", np.maximum(y - 2, -128))))
    assert (outcome.status, outcome.result["mean_error"] < -1.5) == (1, True)


def test_verify_reports_missing_outputs_and_checks_repeats(run, write, x):
    rows = format_table("", "x=0x{:08x} y=0x{:08x}\n", to_bits(x), to_bits(reference.sigmoid(x))).splitlines()
    index = next(index for index in range(700, 999) if np.isfinite(x[index : index + 2]).all())

    def verify(rows):
        return run("verify", VECTORS, write("r.txt", "\n".join(rows)))

    assert verify(rows[:index] + rows[index + 1 :]).assert_usage_error(
        f"r.txt:{index + 1}:", f"vector {index + 1},", rows[index][2:12]
    )
    assert verify([*rows, "x=0x3f812345 y=0x3f000000"]).assert_usage_error("r.txt:1501:", "not among")
    restarted = verify([*rows[:index], "x=0x3f", "clk_drv:0x00,q_drv:0x00", "paddr=0x00010020 vaddr=0x3f400020", *rows])
    assert (restarted.status, restarted.result["inputs"]) == (0, 1500 + index)
    assert verify([rows[0], f"again: {rows[index]}", *rows[1:]]).assert_usage_error("r.txt:2:", "one line format")
    assert verify([*rows, rows[index][:15] + "0xc2000000"]).status == 1


def test_verify_notes_skipped_line_with_number(run, write, x):
    outcome = run(
        "verify",
        VECTORS,
        write("r.txt", "entry 0x40080680\n" + format_lines("0x{:08x}", to_bits(reference.sigmoid(x)))),
    )
    assert (outcome.status, "Line 1 held a number" in outcome.out) == (0, True)


def test_verify_match_resolves_ambiguous_log(run, write, x):
    expected = to_bits(reference.sigmoid(x))
    write("r.txt", format_table("", "scalar {0:08x} {1:08x}\nSIMD {0:08x} 7fc00000\n", to_bits(x), expected))
    assert run("verify", VECTORS, "r.txt").assert_usage_error("--match")
    for pattern, status in ((r"scalar \w+ (\w+)", 0), (r"SIMD (\w+) (\w+)", 1), (r"r (?P<x>\w+) (?P<got>\w+)", 0)):
        assert run("verify", VECTORS, "r.txt", "--match", pattern).status == status
    for pattern, cause in (
        ("(", "regular expression"),
        ("(a)(b)(c)", "3 groups"),
        ("(?P<q>a)", "named q"),
        ("no(.)", "no results"),
        ("(scalar .*)", "r.txt:1:"),
        ("scalar(q)?", "r.txt:1:"),
    ):
        assert run("verify", VECTORS, "r.txt", "--match", pattern).assert_usage_error(cause)
    write("r.txt", "".join(" ".join(f"0x{value:08x}" for value in row) + "\n" for row in expected.reshape(-1, 4)))
    assert run("verify", VECTORS, "r.txt", "--match", r"0x\w+").status == 0


@pytest.mark.parametrize("dtype", ["float32", "q4.11"])
def test_verify_reports_size_and_location_of_row_offsets(run, write, dtype):
    run("export", "--function", "sigmoid", "--out", ".", "--dtype", dtype, "--count", "3000")
    name = "sigmoid.float32.json" if dtype == "float32" else "sigmoid.int16.json"
    correct_rows = [vector["expected"] for vector in load_json(name)["vectors"]]

    def get_verify_output(rows, status):
        outcome = run("verify", name, write("r.txt", "\n".join(rows)))
        assert outcome.status == status
        return " ".join((outcome.out + outcome.err).split())

    assert "3 results late from its start" in get_verify_output([correct_rows[-1]] * 3 + correct_rows[:-3], 1)
    assert "1 result early from its start" in get_verify_output(correct_rows[1:] + correct_rows[:1], 1)
    assert "2 results late from its start" in get_verify_output(correct_rows[-2:] + correct_rows, 2)
    assert "stops 5 short" in get_verify_output(correct_rows[:-5], 2)
    for rows, status, expected_changes in (
        (correct_rows[:1000] + correct_rows[1001:], 2, [("lost 1", 1001)]),
        (correct_rows[:500] + correct_rows[502:2000] + correct_rows[1999:], 2, [("lost 2", 501), ("gained 1", 2001)]),
        (correct_rows[:1000] + correct_rows[1001:] + correct_rows[:1], 1, [("lost 1", 1001)]),
    ):
        changes = re.findall(r"(\w+ \d) results? at about vector ([\d,]+),", get_verify_output(rows, status))[
            : len(expected_changes)
        ]
        assert [change for change, _ in changes] == [change for change, _ in expected_changes]
        assert all(
            0 <= int(reported.replace(",", "")) - actual_row <= 5
            for (_, reported), (_, actual_row) in zip(changes, expected_changes, strict=True)
        )
    assert not re.search("[Tt]he log (is|has)", get_verify_output(sorted(correct_rows), 1))


def test_verify_distinguishes_label_argument_from_output(run, write):
    run("export", "--function", "bce_with_logits", "--out", ".", "--count", "900")
    vector_file = load_json(name := "bce_with_logits.float32.json")
    x, y = (read_column(vector_file, "input", FLOAT32, index).view(np.float32) for index in (0, 1))
    loss = sigref.correctly_rounded("bce_with_logits", x, y)
    for header, row_format in (
        ("x,y,loss\n", "{:.9g},{:.9g},{:.9g}\n"),
        ("x,y,bce\n", "{:.9g},{:.9g},{:.9g}\n"),
        ("", "{:.9g} {:.9g} {:.9g}\n"),
        ("", "x={:.9g} x2={:.9g} y={:.9g}\n"),
        ("x,got\n", "{0:.9g},{2:.9g}\n"),
    ):
        for outputs, status in ((loss, 0), (loss + 1, 1)):
            rows = "".join(
                row_format.format(*row) for row in zip(x.tolist(), y.tolist(), outputs.tolist(), strict=True)
            )
            assert run("verify", name, write("r.csv", header + rows)).status == status, row_format
    assert run("verify", name, write("r.csv", format_table("x,y\n", "{:.9g},{:.9g}\n", x, y))).assert_usage_error(
        "which column"
    )


def test_verify_requires_heading_for_ascending_codes(run, write):
    run("export", "--function", "sigmoid", "--out", ".", "--dtype", "uq3.5", "--all")
    vectors = load_json("sigmoid.uint8.json")["vectors"]
    ascending = sorted(vectors, key=lambda vector: vector["input"])
    for header, order, status in (("", ascending, 2), ("x got\n", ascending, 0), ("index got\n", vectors, 0)):
        rows = "".join(f"{index} {vector['expected']}\n" for index, vector in enumerate(order))
        assert run("verify", "sigmoid.uint8.json", write("r.txt", header + rows)).status == status


@pytest.mark.parametrize("unit", [b"0\n", b"0,", b"0", b"\0", b"x=0 y=0\n"])
def test_verify_memory_is_bounded_by_vector_count(run, write, x, unit):
    write("r.txt", unit * (40_000_000 // len(unit)))
    tracemalloc.start()
    try:
        assert run("verify", VECTORS, "r.txt").assert_usage_error("r.txt")
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()


def test_verify_reads_any_json_layout_and_rejects_damage(run, write, work_directory, x):
    write("r.npy", to_npy(reference.sigmoid(x)))
    text = (work_directory / VECTORS).read_text()
    for saved in (json.dumps(json.loads(text), indent=2, sort_keys=True), text.replace("\n", "\r\n").encode("utf-16")):
        assert run("verify", write("v.json", saved), "r.npy").status == 0
    rows = text.splitlines(keepends=True)
    assert run("verify", write("v.json", text[:-9]), "r.npy").assert_usage_error("not valid JSON")
    assert run("verify", write("v.json", "".join(rows[:5] + rows[6:])), "r.npy").assert_usage_error("damaged", "1,500")
    assert run("verify", write("v.json", text.replace('["0x0', '["0xq')), "r.npy").assert_usage_error("damaged")


DEFINED = "sigref: 1\nfunctions: [{name: Bent, formula: (x + sqrt(x**2 + b)) / 2, parameters: {b: 4}}]"


@pytest.mark.parametrize(
    ("function", "types", "name", "exact"),
    [
        ("Bent(b=1)", "f16", "Bent_b_1.float16", lambda x: (x + mp.sqrt(x * x + 1)) / 2),
        (
            "Bent_grad",
            "bf16 --output-dtype f32",
            "Bent_grad.bfloat16_to_float32",
            lambda x: (1 + x / mp.sqrt(x * x + 4)) / 2,
        ),
        ("x / (2 + abs(x))", "e4m3fnuz", "formula_*.float8_e4m3fnuz", lambda x: x / (2 + abs(x))),
        ("swiglu", "f32", "swiglu.float32", lambda x, u: x * u / (1 + mp.exp(-x))),
        ("sigmoid", "q5.26 --output-dtype q0.31", "sigmoid.int32", lambda x: 1 / (1 + mp.exp(-x))),
        ("tanh", "float6_e2m3fn --output-dtype q0.7", "tanh.float6_e2m3fn_to_int8", mp.tanh),
    ],
)
def test_vector_file_is_self_contained_for_any_function_and_type(
    run, write, work_directory, function, types, name, exact
):
    arguments = ("--define", write("d.yaml", DEFINED), "--function", function, "--dtype", *types.split())
    assert run("export", *arguments, "--from", "-6", "--to", "6", "--count", "200", "--out", "v").status == 0
    (work_directory / "d.yaml").unlink()
    (path,) = (work_directory / "v").glob(f"{name}.json")
    operation, _, inputs = read_vectors(path)
    input_format = operation.input_format
    output_format = operation.output_format
    ids = [vector["id"] for vector in load_json(path)["vectors"]]
    with mp.workdps(60):
        values = np.array(
            [float(exact(*map(mp.mpf, row))) for row in zip(*map(input_format.decode, inputs), strict=True)]
        )
    for factor, status in ((1, 0), (0.4, 1)):
        rows = sorted(
            f"{vector_id} {output_format.format_hex(code)}\n"
            for vector_id, code in zip(ids, output_format.encode(values * factor), strict=True)
        )
        assert run("verify", path, write("r.txt", "".join(rows)), "--json", "r.json").status == status
        assert run("report", "r.json").status == status

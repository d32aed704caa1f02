"""Runs exported tests with each language's test runner, in a project with a library, its own test and 3 exports."""

import json
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from sigref.formats.registry import ALL_FLOATS
from tests.conftest import require_installed
from tests.support.vector_helpers import VERSION_1_DIRECTORY, load_json, replace_in_file, replace_placeholder, run_shell

INJECTION_TEXT = r'=1+"\" */ `${x}` \u000a %s%n ??/ {{7*7}}, // BEGIN YOUR CODE'
ZIG = f"{sys.executable} -m ziglang"
JARS = ":".join(map(str, Path("/usr/share/java").glob("junit-*[a-z].jar"))) + ":/usr/share/java/*"
JUNIT = "org.junit.platform.console.ConsoleLauncher --scan-classpath classes --disable-ansi-colors -e junit-jupiter"
EXPORTS = {
    "softmax2_float64": ("--function", "softmax2", "--dtype", "f64", "--count", "400"),
    "sigmoid_int12": ("--function", "sigmoid", "--dtype", "q7.4", "--output-dtype", "uint8", "--count", "300"),
    "sigmoid_int32_to_float32": ("--function", "sigmoid", "--dtype", "q5.26", "--output-dtype", "f32", "--count", "99"),
}


@dataclass
class Project:
    required_tool: str
    files: dict[str, str]  # one of them holds the library's sigmoid of a double, which starts with `1.0 /`
    export_directory: str
    suffix: str
    runner: str
    standalone_command: str  # as documented
    plug_in_lines: tuple[str, str, str]  # to plug into EXPORTS
    preamble: str = ""  # for the top of each block


PROJECTS = {
    "c": Project(
        "cmake",
        {
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(act C)\nenable_testing()\n"
            "add_compile_options(-std=c99 -pedantic -Wall -Wextra -Wconversion -Werror)\n"
            "add_library(act act.c)\nadd_test(NAME own_test COMMAND true)\ninclude(v/sigmoid_float32.cmake)\n"
            + "".join(
                f"include(v/{name}.cmake)\ntarget_link_libraries(sigref_{name} PRIVATE act m)\n" for name in EXPORTS
            ),
            "act.c": "#include <math.h>\ndouble act(double x) { return 1.0 / (1 + exp(-x)); }\n",
        },
        "v",
        ".c",
        "cmake -B build . && cmake --build build && ctest --test-dir build --output-on-failure",
        "cc sigmoid_float32.c -lm && ./a.out"
        " && c++ -x c++ -pedantic -Wall -Wextra -Werror sigmoid_float32.c && ./a.out",
        (
            "return act(x - x2);",
            "return (uint8_t)fmin(255, 256 * act(x / 16.0) + 0.5);",
            "return (float)act(x / 67108864.0);",
        ),
        "double act(double x);",
    ),
    "rust": Project(
        "cargo",
        {
            "Cargo.toml": '[package]\nname = "act"\nversion = "0.1.0"\nedition = "2021"\n',
            "src/lib.rs": "pub fn act(x: f64) -> f64 { 1.0 / (1.0 + (-x).exp()) }\n#[test]\nfn own_test() {}\n",
        },
        "tests",
        ".rs",
        "RUSTFLAGS='-D warnings' cargo test --offline --no-fail-fast --tests",
        "rustc -O sigmoid_float32.rs && ./sigmoid_float32",
        (
            "act::act(x - x2)",
            "(256.0 * act::act(x as f64 / 16.0) + 0.5) as u8",
            "act::act(x as f64 / 67108864.0) as f32",
        ),
    ),
    "go": Project(
        "go",
        {
            "go.mod": "module example.test/act\n\ngo 1.19\n",
            "act.go": 'package act\n\nimport "math"\n\n'
            "func Act(x float64) float64 { return 1.0 / (1 + math.Exp(-x)) }\n",
            "v/own_test.go": 'package checks\n\nimport "testing"\n\nfunc Test_own_test(t *testing.T) {}\n',
        },
        "v",
        ".go",
        "go vet ./... && go test -v ./...",
        'test -z "$(gofmt -l sigmoid_float32*.go)" && go vet sigmoid_float32.go && go run sigmoid_float32.go',
        (
            "return act.Act(x - x2)",
            "return uint8(math.Min(255, 256*act.Act(float64(x)/16)+0.5))",
            "return float32(act.Act(float64(x) / 67108864))",
        ),
        'import "example.test/act"',
    ),
    "gotest": Project(
        "go",
        {
            "go.mod": "module example.test/act\n\ngo 1.19\n",
            "act.go": '// Package act.\npackage act\n\nimport "math"\n\n'
            "func act(x float64) float64 { return 1.0 / (1 + math.Exp(-x)) }\n",
            "own_test.go": 'package act_test\n\nimport "testing"\n\nfunc Test_own_test(t *testing.T) {}\n',
        },
        ".",
        "_test.go",
        "go vet ./... && go test -v ./...",
        "",
        (
            "return act(x - x2)",
            "return uint8(math.Min(255, 256*act(float64(x)/16)+0.5))",
            "return float32(act(float64(x) / 67108864))",
        ),
    ),
    "js": Project(
        "node",
        {
            "package.json": '{"type": "module"}',
            "act.js": "export const act = (x) => 1.0 / (1 + Math.exp(-x));\n",
            "own.test.js": 'import test from "node:test";\ntest("own_test", () => {});\n',
        },
        "v",
        ".js",
        "node --test",
        "node sigmoid_float32.js && cp sigmoid_float32.js common.cjs && node common.cjs",
        ("return act(x - x2);", "return Math.min(255, 256 * act(x / 16) + 0.5);", "return act(x / 67108864);"),
        'import { act } from "../act.js";',
    ),
    "java": Project(
        "javac",
        {
            "src/main/java/com/acme/Act.java": "package com.acme;\n"
            "class Act { static double act(double x) { return 1.0 / (1 + Math.exp(-x)); } }\n",
            "src/test/java/com/acme/ZedTest.java": "package com.acme;\n"
            "class ZedTest { @org.junit.jupiter.api.Test void own_test() {} }\n",
        },
        "src/test/java/com/acme",
        ".java",
        f"javac -Xlint:all,-path -Werror -proc:none -cp '{JARS}' -d classes src/*/java/com/acme/*.java"
        f" && java -cp 'classes:{JARS}' {JUNIT}",
        "java sigmoid_float32.java",
        (
            "return Act.act(x - x2);",
            "return (byte) (int) Math.min(255, 256 * Act.act(x / 16.0) + 0.5);",
            "return (float) Act.act(x / 67108864.0);",
        ),
    ),
    "zig": Project(
        "ziglang",
        {
            "act.zig": "pub fn act(x: f64) f64 { return 1.0 / (1 + @exp(-x)); }\n"
            'test "own_test" { @import("std").debug.print("own_test\\n", .{}); }\ntest {\n'
            + "".join(f'_ = @import("v/{name}.zig");\n' for name in ("sigmoid_float32", *EXPORTS))
            + "}\n"
        },
        "v",
        ".zig",
        f"{ZIG} test act.zig",
        f"{ZIG} run sigmoid_float32.zig",
        (
            "return act(x - x2);",
            "return std.math.lossyCast(u8, 256 * act(@as(f64, @floatFromInt(x)) / 16) + 0.5);",
            "return @floatCast(act(@as(f64, @floatFromInt(x)) / 67108864));",
        ),
        'const act = @import("../act.zig").act;',
    ),
}


@pytest.mark.parametrize("language", PROJECTS)
def test_runner_passes_correct_function_and_fails_faulty_one(run, write, work_directory, monkeypatch, language):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")  # for runs of a second
    project = PROJECTS[language]
    require_installed(project.required_tool)
    if language == "java" and not Path("/usr/share/java/junit-platform-console.jar").exists():
        require_installed("junit5")
    for name, text in project.files.items():
        write(name, text)
    scenario = {"name": INJECTION_TEXT, "dtypes": "all", "then": "forward(3) > 0"}
    write("s.sigref.yaml", json.dumps({"sigref": 1, "scenarios": [scenario]}))
    export = ("export", "--format", language, "--out", project.export_directory, "--specs", "s.sigref.yaml")
    for (name, arguments), line in zip(EXPORTS.items(), project.plug_in_lines, strict=True):
        assert run(*export, *arguments).status == 0
        replace_placeholder(path := work_directory / project.export_directory / f"{name}{project.suffix}", line)
        replace_in_file(path, r"(?m)BEGIN YOUR CODE \(.*$", f"BEGIN YOUR CODE\n{project.preamble}")
        assert run(*export, *arguments).status == 0  # must preserve the block
    if project.standalone_command:
        shutil.copy(VERSION_1_DIRECTORY / f"sigmoid_float32{project.suffix}", project.export_directory)
        assert run(*export, "--function", "sigmoid", "--count", "500").status == 0
        status, text = run_shell(f"cd {project.export_directory} && {project.standalone_command}")
        assert (status, "PASS sigmoid_float32: 500 vectors" in text) == (0, True), text
    status, text = run_shell(project.runner)
    assert (status, "own_test" in text) == (0, True), text
    replace_in_file(next(name for name, text in project.files.items() if "1.0 /" in text), r"1\.0 /", "0.98 /")
    status, text = run_shell(project.runner)
    assert (status != 0, "own_test" in text) == (True, True), text
    assert re.search("input .*0x.* got .*0x.* expected .*0x", text), text
    failure_pattern = r"test\.{}\b.*FAIL" if language == "zig" else "FAIL {}:"
    assert [name for name in EXPORTS if not re.search(failure_pattern.format(name), text)] == [], text


def test_java_export_detects_package_and_junit_version(run, write, work_directory):
    export = ("export", "--function", "sigmoid", "--count", "9", "--format", "java", "--out")
    write("old/MineTest.java", "/* package not.this; */\npackage a.b;\nimport org.junit.Test;")
    for out, expected in (
        ("old", "package a.b;.*import org.junit.Test;"),
        ("src/test/java/c/d", "package c.d;.*jupiter"),
    ):
        run(*export, out)
        assert re.search(expected, (work_directory / out / "SigmoidFloat32Test.java").read_text(), re.DOTALL)


@pytest.mark.parametrize("dtype", ["float8_e4m3fnuz", "float6_e3m2fn", "float8_e5m2"])
def test_c_test_checks_and_prints_narrow_floats_like_verify(run, write, dtype):
    require_installed("cc")
    run("export", "--function", "logit", "--dtype", dtype, "--all", "--format", "c", "--format", "json", "--out", ".")
    number_format = ALL_FLOATS[dtype]
    vectors = load_json(f"logit.{dtype}.json")["vectors"]
    source = f"logit_{dtype}.c"
    expected_codes = [int(vector["expected"], 16) for vector in sorted(vectors, key=lambda vector: vector["input"])]
    replace_placeholder(
        source, f"static const uint8_t t[] = {{{str(expected_codes)[1:-1]}}}; return TRY < 0 ? t[x] : (uint8_t)TRY;"
    )
    write(
        "mine.c",
        f'#include <stdlib.h>\nint TRY;\n#define SIGREF_NO_MAIN\n#include "{source}"\n'
        "static void print_line(const char *line) { fputs(line, stdout); }\n"
        f"int main(int argc, char **argv) {{ TRY = atoi(argv[1]); return sigref_logit_{dtype}(print_line) != 0; }}",
    )
    assert run_shell("cc -DSIGREF_LOG mine.c") == (0, "")
    assert run_shell("./a.out -1")[0] == 0
    for code in (0, 1, number_format.sign_bit, number_format.max_finite_code, 2 * number_format.sign_bit - 1):
        text = run_shell(f"./a.out {code}")[1]
        scalar_log = "".join(re.findall("(?m)^input=.*\n", text)[: len(vectors)])
        violations = run("verify", f"logit.{dtype}.json", write("log", scalar_log)).result["violations"]
        assert f" vectors, {3 * violations} failures" in text
        for printed, bits in re.findall(r"(\S+) \(0x(\w+)\)", text):
            np.testing.assert_allclose(
                float(printed),
                number_format.make_codes(int(bits, 16)).view(number_format.native_dtype).astype(float)[0],
                1e-8,
            )

"""The exported testbenches on a three-stage design, and the C test on a microcontroller."""

import re
import shutil
import sys
from pathlib import Path

import mpmath
import numpy as np
import pytest

from sigref import reference
from tests.conftest import require_installed
from tests.support.vector_helpers import (
    DATA_DIRECTORY,
    VERSION_1_DIRECTORY,
    replace_in_file,
    replace_placeholder,
    run_shell,
)

TANH = ("export", "--function", "tanh", "--dtype", "int8", "--input-scale", "1/32", "--out", ".")
WRONG_STAGE, SHORT_PIPELINE, DROPPED_VALID, IGNORES_STALLS, ALWAYS_VALID = range(1, 6)
TESTBENCH = "tanh_int8_tb.v"
DUT_INSTANCE = """
    `define SIGREF_VALID
    `define SIGREF_STALLS
    staged dut(.clk(clk), .rst(tb_reset), .enable(tb_out_ready), .in_valid(tb_in_valid), .x(x),
               .out_valid(tb_out_valid), .y(y));
"""
COCOTB_RUNNER = """
import sys
from cocotb_tools.runner import get_results, get_runner

runner = get_runner("icarus")
runner.build(sources=["staged.v"], hdl_toplevel="staged")
results = runner.test("tanh_int8_cocotb", "staged", test_dir=".", plusargs=sys.argv[1:])
sys.exit(get_results(results) != (1, 0))
"""


@pytest.fixture
def design(work_directory, write):
    shutil.copy(DATA_DIRECTORY / "staged.v", work_directory)
    write(
        "table.txt", "".join(f"{int(mpmath.nint(128 * mpmath.tanh(magnitude / 32))):02x}\n" for magnitude in range(129))
    )


def assert_only_correct_design_passes(simulate, faults=range(1, 6)):
    status, text = simulate(0)
    assert (status, "PASS tanh_int8: 256 vectors" in text, bool(re.search("WARNING:|Warning", text))) == (
        0,
        True,
        False,
    ), text
    for fault in faults:
        status, text = simulate(fault)
        assert (status != 0, "FAIL tanh_int8" in text) == (True, True), (fault, text)
        assert re.search("input 0x.* got .* expected 0x" if fault in (1, 4) else "valid is [01] on clock|got", text)


def run_icarus(*arguments, sources="staged.v"):
    status, text = run_shell(f"iverilog -Wall -Wno-timescale *_tb.v {sources}")
    assert (status, text) == (0, "")
    return run_shell(f"vvp -n a.out {' '.join(arguments)}")


@pytest.mark.parametrize("simulator", ["iverilog", "verilator"])
def test_verilog_testbench_detects_pipeline_faults(run, design, simulator):
    require_installed(simulator)
    run(*TANH, "--all", "--format", "verilog", "--format", "json")
    replace_placeholder(TESTBENCH, DUT_INSTANCE)
    replace_in_file(TESTBENCH, "LATENCY = 0", "LATENCY = 3")
    if simulator == "iverilog":
        return assert_only_correct_design_passes(lambda fault: run_icarus(f"+fault={fault}"))
    fast_build_flags = "-MAKEFLAGS 'OPT_FAST=-O0 OPT_GLOBAL=-O0'"
    status, text = run_shell(f"verilator --binary {fast_build_flags} --top-module tanh_int8_tb staged.v {TESTBENCH}")
    assert (status, "%Warning" in text) == (0, False), text
    assert_only_correct_design_passes(lambda fault: run_shell(f"obj_dir/Vtanh_int8_tb +fault={fault}"))
    for fault, status in ((0, 0), (WRONG_STAGE, 1)):
        run_shell(f"obj_dir/Vtanh_int8_tb +fault={fault} +log > log.txt 2>&1")
        assert run("verify", "tanh.int8.json", "log.txt").status == status
    return None


def test_cocotb_testbench_detects_pipeline_faults(run, write, design):
    require_installed("cocotb", "iverilog")
    run(*TANH, "--all", "--format", "cocotb")
    ports = {"RESET": "rst", "IN_VALID": "in_valid", "OUT_VALID": "out_valid", "OUT_READY": "enable", "LATENCY": 3}
    for name, value in ports.items():
        replace_in_file("tanh_int8_cocotb.py", f"(?m)^{name} = .*", f"{name} = {value!r}")
    write("simulate.py", COCOTB_RUNNER)
    assert_only_correct_design_passes(
        lambda fault: run_shell(f"{sys.executable} simulate.py +fault={fault}"), range(1, 5)
    )


def test_verilog_testbench_streams_with_version_1_user_code(run, design):
    require_installed("iverilog")
    shutil.copy(VERSION_1_DIRECTORY / TESTBENCH, TESTBENCH)
    assert run_icarus(f"+fault={WRONG_STAGE}")[0] == 0
    run(*TANH, "--all", "--format", "verilog")
    assert_only_correct_design_passes(lambda fault: run_icarus(f"+fault={fault}"), [WRONG_STAGE, SHORT_PIPELINE])
    for wrong_latency in (2, 4):
        replace_in_file(TESTBENCH, r"LATENCY = \d;", f"LATENCY = {wrong_latency};")
        status, text = run_icarus()
        assert (status, "would pass with LATENCY = 3" in text) == (1, True)


def test_verilog_testbench_supports_intervals_and_handshakes(run, design):
    require_installed("iverilog")
    run(*TANH, "--all", "--format", "verilog")
    exported_text = Path(TESTBENCH).read_text()

    def simulate(latency, block, fault=0):
        Path(TESTBENCH).write_text(exported_text.replace("LATENCY = 0", f"LATENCY = {latency}"))
        replace_placeholder(TESTBENCH, block)
        return run_icarus(f"+fault={fault}")

    # The design with its operand from the wrong stage is correct if its input is held.
    assert (
        simulate(
            3,
            f"`define SIGREF_INTERVAL 3\n{DUT_INSTANCE}".replace("`define SIGREF_VALID", "").replace(
                "tb_out_valid", ""
            ),
            WRONG_STAGE,
        )[0]
        == 0
    )
    handshake = "`define SIGREF_READY\nassign tb_in_ready = go;" + DUT_INSTANCE.replace("(tb_out_ready)", "(go)")
    handshake = f"wire go = tb_out_ready || !tb_out_valid;\n{handshake}"
    assert [simulate(*case)[0] for case in ((3, handshake), (-1, handshake), (4, handshake))] == [0, 0, 1]
    assert [simulate(-1, handshake, fault)[0] for fault in (DROPPED_VALID, IGNORES_STALLS, ALWAYS_VALID)] == [1, 1, 1]
    assert "stopped" in simulate(-1, handshake.replace("= go;", "= 0;"))[1]
    assert "needs `define SIGREF_VALID" in simulate(3, DUT_INSTANCE.replace("`define SIGREF_VALID", ""))[1]
    assert simulate(3, "")[0] == 1  # y is not driven


def test_verilog_testbench_requires_matching_hex_file(run, design, work_directory):
    require_installed("iverilog")
    run(*TANH[:-1], 'in "a" \\ folder', "--all", "--format", "verilog")
    shutil.move(work_directory / 'in "a" \\ folder' / TESTBENCH, TESTBENCH)
    replace_placeholder(TESTBENCH, DUT_INSTANCE)
    replace_in_file(TESTBENCH, "LATENCY = 0", "LATENCY = 3")
    assert run_icarus()[0] == 0
    run(*TANH[:-1], "other", "--all", "--format", "hex", "--max-ulp", "50")
    for path in ("other/tanh.int8.hex", "missing.hex"):
        status, text = run_icarus(f"+vectors={path}")
        assert (status, "missing, or from another export" in text) == (1, True)


def test_verilog_float_testbenches_share_simulation(run, write):
    require_installed("iverilog")
    strict_options = ("--format", "verilog", "--out", ".", "--profile", "strict")
    run("export", "--function", "silu", "--dtype", "f16", "--count", "200", *strict_options)
    x = np.arange(65536, dtype=np.uint16).view(np.float16)
    write("silu.txt", "\n".join(f"{code:04x}" for code in reference.silu(x).view(np.uint16)))
    replace_placeholder(
        "silu_float16_tb.v", 'reg [15:0] rom [0:65535]; initial $readmemh("silu.txt", rom); assign y = rom[x];'
    )
    assert run_icarus(sources="")[0] == 0
    run("export", "--function", "softmax2", "--dtype", "f64", "--count", "900", *strict_options)  # which takes longer
    status, text = run_icarus(sources="")
    assert (status, "PASS silu_float16" in text, "FAIL softmax2_float64" in text) == (1, True, True)


def test_c_test_fits_cortex_m3_and_its_log_verifies(run):
    require_installed("arm-none-eabi-gcc", "qemu-system-arm")
    export = ("export", "--function", "sigmoid", "--format", "c", "--format", "json", "--out", ".")
    count = re.search(r"For 64 KB of flash, use --count (\d+)", run(*export).out)[1]
    assert "flash" not in run(*export, "--count", count).out
    replace_placeholder("sigmoid_float32.c", "return SIGMOID;")
    build = (
        "arm-none-eabi-gcc -mcpu=cortex-m3 -mthumb -Os --specs=nano.specs --specs=nosys.specs -nostartfiles "
        f"-Wl,--gc-sections -T {DATA_DIRECTORY}/cortex-m3.ld {DATA_DIRECTORY}/cortex-m3.c "
        "sigmoid_float32.c -DSIGREF_LOG -o test.elf"
    )
    assert run_shell(f"{build} -DSIGMOID=x")[0] == 0  # with no libm
    for formula, status in (("1 / (1 + expf(-x))", 0), ("expf(x) / (1 + expf(x))", 1)):
        assert run_shell(f"{build} '-DSIGMOID={formula}' -lm")[0] == 0
        run_shell("qemu-system-arm -M lm3s6965evb -display none -no-reboot -serial file:board.log -kernel test.elf")
        log = Path("board.log").read_text(errors="replace")
        assert f"{['PASS', 'FAIL'][status]} sigmoid_float32: {count} vectors" in log
        assert run("verify", "sigmoid.float32.json", "board.log").status == status
    failures = re.findall(r"input (\S+) \(0x(\w{8})\) got nan \(0x\w{8}\) expected 1.00000000e\+00 \(0x3f800000\)", log)
    assert len(failures) == 30
    assert all(np.float32(printed).view(np.uint32) == int(bits, 16) for printed, bits in failures)

"""A count of 1 takes a singular noun in reports."""

import re

import pytest

from sigref.formats.quantities import append_unit, format_count

WRONG_PLURAL = re.compile(r"(?<![\w.,])1 (more )?(steps|inputs|results|vectors|scenarios)\b")


def test_format_count_agrees_with_count():
    assert [format_count(count, "input") for count in (0, 1, 1001)] == ["0 inputs", "1 input", "1,001 inputs"]
    assert format_count(2, "input was", "inputs were") == "2 inputs were"


@pytest.mark.parametrize(
    ("number", "unit", "expected"),
    [("1", "steps", "1 LSB"), ("-1", "steps", "-1 LSB"), ("1.5", "steps", "1.5 LSB"), ("1", "ULP", "1 ULP")],
)
def test_append_unit_prints_unit_label(number, unit, expected):
    assert append_unit(number, unit) == expected


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(("profile", "expected"), [("standard", "Tolerance: 1 LSB."), ("exact", "error is 1 LSB ")])
def test_sweep_of_one_quantized_input_uses_singular(run, module, tmp_path, profile, expected):
    options = "--dtype", "uint8", "--input-scale", "0.0625", "--from", "0", "--to", "0", "--profile", profile
    output = run("sweep", module("np.full_like(x, 129)"), *options, "--html", "report.html").out
    assert expected in " ".join(output.split())
    assert "1 input was checked" in output
    assert not WRONG_PLURAL.search(output + (tmp_path / "report.html").read_text("utf-8"))

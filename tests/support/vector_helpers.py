"""Helpers for the tests of exported vector files."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np

from tests.conftest import ROOT

DATA_DIRECTORY = ROOT / "tests/data"
VERSION_1_DIRECTORY = DATA_DIRECTORY / "vectors-1"  # written by version 0.1.0, with user code filled in


def run_shell(command):
    """Run `command` in a shell, and return its exit status and combined stdout and stderr."""
    process = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=600)
    return process.returncode, process.stdout.decode(errors="replace")


def replace_in_file(path, pattern, replacement):
    """Replace each match of `pattern` in the file `path` with the literal `replacement`. There must be one."""
    text, match_count = re.subn(pattern, lambda _: replacement, Path(path).read_text())
    assert match_count, (path, pattern)
    Path(path).write_text(text)


def replace_placeholder(path, line):
    """Replace the PLUG IN line of the exported test at `path` with `line`."""
    replace_in_file(path, r"(?m)^.*// PLUG IN.*$", line)


def load_json(path):
    return json.loads(Path(path).read_text())


def read_column(vector_file, key, number_format, argument=0):
    """Return the codes under `key` in each vector of `vector_file`. For "input", `argument` selects the argument."""
    return number_format.make_codes(
        [int(vector[key][argument] if key == "input" else vector[key], 16) for vector in vector_file["vectors"]]
    )


def apply_consumer_rule(vector_file, number_format, outputs):
    """Return a mask of the `outputs` that pass by the documented rule for consumers of `vector_file`.

    `outputs` has one code for each vector, or several rows of them.
    """
    y, low, high, expected = map(
        number_format.to_stored_values,
        (outputs, *(read_column(vector_file, key, number_format) for key in ("low", "high", "expected"))),
    )
    passes = (
        (low <= y) & (y <= high) & ~(vector_file["signed_zero"] & (y == 0) & (np.signbit(y) != np.signbit(expected)))
    )
    passes |= (outputs == read_column(vector_file, "expected", number_format)) | (np.isnan(y) & np.isnan(expected))
    for index, vector in enumerate(vector_file["vectors"]):
        for code in (int(pattern, 16) for pattern in vector["also"]):
            passes[..., index] |= (
                np.isnan(y[..., index]) if np.isnan(number_format.decode_scalar(code)) else outputs[..., index] == code
            )
    return passes

"""The import finder that loads a user's modules from source."""

import subprocess
import sys

PROGRAM = """
import contextlib, pathlib, sys, traceback
from sigref.targets.python import importer

def print_nested_import(event, arguments):
    if event == "import" and any(frame.f_code.co_name == "is_user_file" for frame, _ in traceback.walk_stack(None)):
        print(arguments[0])

sys.addaudithook(print_nested_import)
importer.import_target("kernel.py", pathlib.Path(), contextlib.nullcontext())
"""


def test_find_spec_triggers_no_import(write):
    """A nested import re-enters the finder, and from Python 3.13 that fails inside `sysconfig`."""
    write("kernel.py", "import colorsys\n")
    process = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")

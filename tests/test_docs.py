"""Runs the examples in the docs.

A block such as ```python mine.py is saved under that name. In a console block, each line after a command must
appear in its output, with … for anything. A command exits with 0, unless its comment says otherwise.
The README's commands all go through a shell. On other pages, those that need none are run in this process.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from sigref import cli
from sigref.spec import loader
from sigref.spec.builtins.registry import BUILTIN_CONSTANTS, BUILTIN_FUNCTIONS
from tests.conftest import ROOT, require_installed

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DEPENDENCIES_BY_PAGE = {
    "README.md": ["matplotlib"],
    "c-project.md": ["cc"],
    "targets.md": ["torch", "scipy"],
    "sweeps.md": ["matplotlib", "scipy"],
    "vectors.md": ["cc"],
}
SIMPLE_COMMAND = re.compile(r'sigref( [\w./:=,-]+| "[^"$`\\]*")*( +#.*)?')  # a shell would only split it into words


def run_in_shell(command):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    process = subprocess.run(command, shell=True, capture_output=True, text=True, env=environment)
    return process.returncode, process.stdout, process.stderr


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```console" in page.read_text()], ids=lambda page: page.name
)
def test_docs_examples_give_shown_output(page, work_directory, capsys):
    require_installed(*DEPENDENCIES_BY_PAGE.get(page.name, ()))
    for kind, name, body in re.findall(r"(?ms)^```(\w+) ?(\S*)\n(.*?)^```", page.read_text()):
        if name:
            (work_directory / name).write_text(body)
        for session in re.split(r"(?m)^\$ ", body)[1:] if kind == "console" else ():
            command, *expected = session.splitlines()
            if SIMPLE_COMMAND.fullmatch(command) and page.name != "README.md":
                status = cli.run_cli(shlex.split(command, comments=True)[1:])
                out, err = capsys.readouterr()
            else:
                status, out, err = run_in_shell(command)
            assert status == int(command.partition("# exit ")[2] or 0), out + err
            for line in expected:
                assert re.search(".*".join(map(re.escape, line.split("…"))), out), out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_docs_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / file if file else page
        assert path.exists(), file
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
        ]


def test_docs_name_every_builtin_and_only_existing_scenarios():
    manual = (ROOT / "docs/specs.md").read_text()
    words = [*BUILTIN_CONSTANTS, *(name for name, word in BUILTIN_FUNCTIONS.items() if not word.is_operator)]
    assert [word for word in words if f"`{word}" not in manual and word != "plain"] == []
    scenarios = " ".join(f"{scenario.name} " for scenario in loader.load_scenarios())
    rows = [line.split(" | ") for line in (ROOT / "docs/faults.md").read_text().splitlines()]
    cells = [row[2] for row in rows if len(row) == 4]
    assert [name for name in re.findall(r"`(\w+)`", " ".join(cells)) if f"{name} " not in scenarios] == []

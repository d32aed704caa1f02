"""An output option overwrites only sigref's own output, and a failed run keeps the contents of stored results."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.conftest import ROOT, require_installed

OPTIONS = {"function": "sigmoid", "dtype": "float32", "specs": "sigmoid.yaml"}
SWEEP = ["sweep", "k.py:good", "--function=sigmoid", "--dtype=float16", "--jobs=1"]
SUFFIXES = {"json": "json", "junit": "xml", "html": "html"}
DATA_DIRECTORY = ROOT / "tests/data"
pytestmark = pytest.mark.usefixtures("in_process")


def copy_outputs(version, stem="result"):
    """Copy the files that release `version` wrote, and return the options that name them."""
    for suffix in SUFFIXES.values():
        shutil.copy(DATA_DIRECTORY / f"outputs-{version}/{stem}.{suffix}", f"r.{suffix}")
    return {option_name: f"r.{suffix}" for option_name, suffix in SUFFIXES.items()}


def list_case_names(path):
    return [case.get("name") for case in ElementTree.parse(path).iter("testcase")]


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_invalidation_keeps_contents(check, gate, version):
    outputs = copy_outputs(version)
    result = gate.read("r.json")
    case_names = list_case_names("r.xml")
    page_body = Path("r.html").read_text("utf-8").partition("<body>")[2].partition("</body>")[0]
    for _ in range(2):
        assert check("k.py:good", seed="x", **outputs) == 2
    invalidated = gate.read("r.json")
    assert (invalidated["passed"], invalidated["conforms"], len(invalidated["no_verdict"])) == (False, False, 1)
    assert all(invalidated[key] == result[key] for key in result.keys() - {"passed", "conforms", "gaps", "no_verdict"})
    assert gate.command("report", "r.json") == 2
    assert "withdrawn" in gate.output_text and "float32" in gate.output_text
    assert list_case_names("r.xml") == ["run", *case_names]
    assert len(ElementTree.parse("r.xml").findall(".//error")) == 1
    page = Path("r.html").read_text("utf-8")
    assert page_body in page and page.count("is withdrawn") == 1
    assert page.index("is withdrawn") < page.index("<details>") < page.index(page_body)


def test_invalidation_covers_every_target(gate):
    assert gate.cli("k.py:good", "right.py", json="r.json", **OPTIONS) == 0
    assert gate.command("report", "--json", "r.json") == 2
    invalidated = gate.read("r.json")
    assert not any(report["passed"] for report in (invalidated, *invalidated["reports"]))
    assert all(report["results"] for report in invalidated["reports"])
    assert gate.command("report", "r.json") == 2


def test_invalidated_sweep_is_reference_but_not_candidate(gate):
    assert gate.command(*SWEEP, "--json=a.json") == 0
    shutil.copy("a.json", "b.json")
    assert gate.command("report", "--json", "a.json") == 2
    assert gate.command(*SWEEP, "--baseline=a.json") == 0
    assert gate.command("compare", "a.json", "b.json", "--json=c.json") == 0
    assert gate.command("compare", "b.json", "a.json") == 2
    assert gate.command("compare", "a.json", "--json=c.json") == 2
    assert not gate.read("c.json")["passed"] and gate.read("c.json")["changes"]


def test_misplaced_argument_is_unchanged(gate):
    for shard in (1, 2):
        arguments = ["--function=sigmoid,tanh", "--dtype=float16", f"--shard={shard}/2", f"--json={shard}.json"]
        assert gate.command("sweep", "right.py", "--jobs=1", *arguments) == 0
    contents = Path("1.json").read_bytes()
    assert gate.command("report", "--json", "1.json", "2.json") == 2
    assert gate.command("compare", "--json", "1.json", "2.json") == 2
    assert Path("1.json").read_bytes() == contents
    assert gate.command("report", "1.json", "2.json") == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_write_error_invalidates_other_outputs(check, gate):
    assert check("k.py:good", json="r.json", junit="/dev/full", **OPTIONS) == 2
    assert not gate.read("r.json")["passed"]


@pytest.mark.parametrize(
    ("option_name", "name", "contents"),
    [
        ("json", "package.json", '{"name": "app", "config": {"format": "sigref-result/1"}}'),
        ("json", "vectors.json", '{"format": "sigref-vectors/1", "vectors": []}'),
        ("json", "list.json", "[1, 2]"),
        ("junit", "pom.xml", '<?xml version="1.0"?><project/>'),
        ("junit", "all.xml", '<testsuites><testsuite name="sigref check a"/><testsuite name="pytest"/></testsuites>'),
        ("html", "index.html", '<!doctype html><html lang="en"><head><title>sigref: notes</title></head></html>'),
        ("write_known_failures", "ci.yaml", "jobs: {}"),
    ],
)
def test_foreign_file_is_refused(check, gate, option_name, name, contents):
    assert check("k.py:junk", **{option_name: gate.write(name, contents)}, **OPTIONS) == 2
    assert f"{name}: refusing to overwrite" in gate.output_text
    assert Path(name).read_text() == contents


@pytest.mark.parametrize(("version", "stem"), [("0.1.0", "result"), ("0.2.0", "result"), ("0.2.0", "empty")])
def test_earlier_release_output_is_replaced(gate, version, stem):
    require_installed("matplotlib")
    assert gate.cli("k.py:good", **copy_outputs(version, stem), **OPTIONS) == 0
    assert gate.read("r.json")["passed"]
    assert all("k.py:good conforms" in Path(name).read_text("utf-8") for name in ("r.xml", "r.html"))


def test_empty_file_and_current_page_are_replaced(gate):
    require_installed("matplotlib")
    outputs = {option_name: gate.write(f"tmp.{option_name}0", "") for option_name in SUFFIXES}
    for _ in range(2):
        assert gate.cli("k.py:good", **outputs, **OPTIONS) == 0


@pytest.mark.parametrize("suffix", ["json", "csv", "hex"])
def test_export_replaces_only_earlier_export(gate, suffix):
    arguments = ["export", "--function=sigmoid", "--dtype=float16", "--count=20", f"--format={suffix}", "--out=."]
    for _ in range(2):
        assert gate.command(*arguments) == 0
    path = Path(f"sigmoid.float16.{suffix}")
    path.write_text(contents := f"got,{path.read_text()}")
    assert gate.command(*arguments) == 2
    assert path.read_text() == contents

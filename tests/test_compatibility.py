"""Files that released versions wrote are read and written again without loss, and new files match their schemas."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import jsonschema
import pytest
import yaml

from sigref.commands.compare.schema import Comparison, dump_comparison
from sigref.known_failures import KnownFailuresFile
from sigref.report.result_files import read_reports
from sigref.results.causes import CAUSE_LABELS, Cause, CauseKind
from sigref.results.schema import dump_reports, load_reports
from sigref.storage.files import read_json, validate_json_data
from sigref.storage.schema import declare_record, dump_json
from sigref.vectors import reader as vector_reader
from sigref.vectors.schema import VectorFile

DATA_DIRECTORY = Path(__file__).parent / "data"
RELEASE_DIRECTORY = DATA_DIRECTORY / "files-0.2.0"
SCHEMA_DIRECTORY = Path(__file__).parent.parent / "specs" / "schemas"


def load_json(path):
    return json.loads(path.read_bytes())


def parametrize_by_format(*formats):
    """Run a test for the `path` of each stored JSON file in one of `formats`."""
    paths = [path for path in sorted(DATA_DIRECTORY.glob("*/*.json")) if load_json(path).get("format") in formats]
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.name}")


def assert_preserved(stored, written, location="$"):
    """Assert that `written` has every key and value of `stored`. It may have additional keys."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert key in written, location
            assert_preserved(value, written[key], f"{location}.{key}")
    elif isinstance(stored, list):
        for index, pair in enumerate(zip(stored, written, strict=True)):
            assert_preserved(*pair, f"{location}[{index}]")
    else:
        assert written == stored, location
        assert isinstance(written, bool) == isinstance(stored, bool), location


def validate_document(document, kind):
    jsonschema.validate(document, load_json(SCHEMA_DIRECTORY / f"{kind}.schema.json"))


@parametrize_by_format("sigref-result/1", "sigref-results/1")
def test_result_round_trip_preserves_keys_and_values(path):
    assert_preserved(load_json(path), json.loads(dump_reports(load_reports(path))))
    validate_document(load_json(path), "result")


@pytest.mark.parametrize(
    "name", ["check", "sweep", "shard", "targets", "verify", "interrupted", "withdrawn", "quantized", "defined"]
)
def test_result_keeps_its_recomputed_verdict(name):
    path = RELEASE_DIRECTORY / f"{name}.json"
    stored = load_json(path)
    expected = [(report["conforms"], report["passed"]) for report in stored.get("reports", [stored])]
    assert [(report.conforms, report.passed) for report in read_reports(path)] == expected


@parametrize_by_format("sigref-comparison/1")
def test_comparison_round_trip_preserves_keys_and_values(path):
    comparison = read_json(path, Comparison, "sigref-comparison/1")
    assert_preserved(load_json(path), json.loads(dump_comparison(comparison)))


@parametrize_by_format("sigref-vectors/1")
def test_vectors_round_trip_preserves_keys_and_values(path):
    assert_preserved(load_json(path), json.loads(dump_json(read_json(path, VectorFile, "sigref-vectors/1"))))


def test_known_failures_round_trip_preserves_keys_and_values():
    contents = (RELEASE_DIRECTORY / "known.yaml").read_bytes()
    entries = KnownFailuresFile.model_validate(yaml.load(contents, yaml.BaseLoader)).known_failures
    written = yaml.safe_dump([entry.model_dump(exclude_defaults=True) for entry in entries])
    assert entries
    assert_preserved(yaml.safe_load(contents)["known_failures"], yaml.safe_load(written))


@pytest.mark.parametrize("chunk_length", [1, 37, 1 << 20])
@pytest.mark.parametrize("indent", [None, 2])
def test_read_vectors_accepts_any_key_order_and_chunk_boundary(tmp_path, monkeypatch, chunk_length, indent):
    stored = load_json(DATA_DIRECTORY / "vectors-1" / "bce_with_logits.float16.json")
    path = tmp_path / "vectors.json"
    path.write_text(json.dumps(dict(reversed(stored.items())), indent=indent), encoding="utf-8-sig")
    monkeypatch.setattr(vector_reader, "CHUNK_LENGTH", chunk_length)
    _, _, inputs = vector_reader.read_vectors(path)
    expected = [tuple(int(code, 16) for code in vector["input"]) for vector in stored["vectors"]]
    assert list(zip(*inputs, strict=True)) == expected


def test_report_exits_2_for_stored_gaps(run, write):
    stored = load_json(RELEASE_DIRECTORY / "quantized.json")
    assert run("report", write("complete.json", json.dumps(stored))).status == 0
    assert run("report", write("partial.json", json.dumps(stored | {"gaps": ["A worker was lost."]}))).status == 2


@pytest.mark.parametrize("kind", ["result", "comparison"])
def test_stored_schema_is_current(run, kind):
    assert json.loads(run("schema", kind).out) == load_json(SCHEMA_DIRECTORY / f"{kind}.schema.json")


def test_new_files_match_their_schemas(run):
    shutil.copy(RELEASE_DIRECTORY / "kernels.py", ".")
    options = ("--function", "sigmoid", "--dtype", "float16", "--from", "11", "--to", "12", "--jobs", "1")
    sweep = run("sweep", "kernels.py:sigmoid", *options, "--json", "sweep.json")
    assert sweep.failures[0]["cause"]["kind"] == "overflow of exp"
    validate_document(sweep.json, "result")
    targets = ("reference", "kernels.py:sigmoid")
    validate_document(run("check", *targets, *options, "--effort", "quick").json, "result")
    validate_document(run("compare", *targets, *options, "--json", "comparison.json").json, "comparison")
    withdrawn = run("sweep", "missing.py", "--json", "sweep.json")
    assert withdrawn.json["gaps"]
    validate_document(withdrawn.json, "result")
    sweep.result["inputs"] = "many"
    with pytest.raises(jsonschema.ValidationError):
        validate_document(sweep.json, "result")


def test_declare_record_rejects_or_maps_a_renamed_field():
    @dataclass
    class Renamed:
        input_count: int = 0

    with pytest.raises(TypeError, match="no file schema"):
        dump_json(Renamed())
    with pytest.raises(TypeError, match="input_count"):
        declare_record(Renamed, "inputs")
    declare_record(Renamed, "inputs=input_count")
    assert dump_json(Renamed(3)) == '{"inputs": 3}'
    assert validate_json_data(Path("file.json"), Renamed, {"inputs": 3}) == Renamed(3)


def test_cause_label_is_independent_of_its_id(monkeypatch):
    assert set(CAUSE_LABELS) == set(CauseKind)
    monkeypatch.setitem(CAUSE_LABELS, CauseKind.EXP_OVERFLOW, "reworded")
    cause = Cause(CauseKind.EXP_OVERFLOW, "evidence", "Fix.")
    assert str(cause) == "reworded: evidence. Fix."
    assert json.loads(dump_json(cause))["kind"] == "overflow of exp"


def test_report_prints_the_cause_that_version_1_stored(run):
    shard_paths = [DATA_DIRECTORY / "version-1" / f"shard-{number}.json" for number in (1, 2)]
    assert "Likely cause for sigmoid float32: overflow of exp" in run("report", *shard_paths).out

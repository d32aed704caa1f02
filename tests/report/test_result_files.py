"""The HTML page, and the loading of data_directory results."""

import json
import re

from tests.conftest import ROOT, require_installed


def test_html_is_self_contained_with_verdict_first(run, module, work_directory):
    require_installed("matplotlib")
    bad = module("0.5 + 0.5 * np.tanh(x / 2)", "<b>bad&.py")
    assert run("sweep", bad, "--dtype", "f16", "--json", "bad.json", "--html", "bad.html").status == 1
    assert run("check", module("right(x)"), "--dtype", "f16", "--json", "good.json").status == 0
    compared = run("report", "good.json", "bad.json", "--html", "both.html")
    assert compared.status == 1
    assert re.search(r"sigmoid float16 +ok, exact, 0.5 +FAIL, absolute", compared.out)
    for name, plot_count in (("bad.html", 2), ("both.html", 4)):
        page = (work_directory / name).read_text()
        assert page.index("&lt;b&gt;bad&amp;.py does not conform") < page.index("<table")
        assert "<b>bad" not in page
        assert [source[:18] for source in re.findall(r'src="([^"]*)', page)] == ["data:image/svg+xml"] * plot_count


def test_report_rejects_damaged_or_newer_result(run, module, write):
    result = run("check", module("right(x)"), "-k", "core").json
    assert run("report", write("r.json", json.dumps(result).encode("utf-8-sig"))).status == 0
    assert run("report", write("r.json", json.dumps(result)[:99])).assert_usage_error("not valid JSON")
    assert run("report", write("r.json", json.dumps(result | {"format": "sigref-result/9"}))).assert_usage_error(
        "upgrade"
    )
    assert run("report", write("r.json", json.dumps(result | {"results": [{"function": 3}]}))).assert_usage_error(
        "damaged"
    )


def test_version_1_files_load(run):
    data_directory = ROOT / "tests/data/version-1"
    assert run("report", data_directory / "result.json").status == 1
    assert run("verify", data_directory / "sigmoid.float16.json", data_directory / "results.txt").status == 0
    files = (
        "--specs",
        data_directory / "my.sigref.yaml",
        "--profile",
        data_directory / "my.profile.yaml",
        "--known-failures",
        data_directory / "known.yaml",
    )
    outcome = run("check", data_directory / "my.target.yaml", *files)
    assert (outcome.status, [scenario["status"] for scenario in outcome.json["scenarios"]]) == (0, ["passed", "known"])

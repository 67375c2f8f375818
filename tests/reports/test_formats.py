"""Every form of the report says the same, and users' text stays text in each."""

import html
import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from accel_harness.coverage.cobertura import Totals
from support.browser import Page
from support.records import write_record
from support.red_run import harness, write_red_run

NASTY = "<script>alert(1)</script>|%0A`*x*[a](b)\n::error::x ##[error]y\x00\x1b[31m\x07\ud800]]></pre>\n\n# z"


def as_html(path):
    return MarkdownIt("commonmark").enable("table").render(path.read_text(encoding="utf-8"))


def test_all_forms_give_the_same_counts_percentages_and_notices(tmp_path, browser, monkeypatch):
    write_red_run(tmp_path)

    write_record(tmp_path / "out", {"a.py::test": "failed"}, job="older", commit="a" * 40)
    write_record(tmp_path / "out", {}, job="newer", commit="b" * 40, named=[], started=2.0)
    # One line in 100,000 is missed, which plain rounding would call 100.00%.
    monkeypatch.setattr(Totals, "percent", 99.999)
    files = ("--markdown=report.md", "--html=page.html", "--junit=junit.xml")
    terminal = harness(tmp_path, "report", "out", "--commit", "b" * 40, *files).passed()
    found = harness(tmp_path, "report", "out", "--commit", "b" * 40, "--json").json
    markdown = html.unescape(re.sub("<[^>]+>", "", as_html(tmp_path / "report.md")))
    page = Page(browser, tmp_path / "page.html")
    on_page = page["body"].text

    counts = {name: count for name, count in found["counts"].items() if count}
    assert counts == {"passed": 128, "failed": 62, "errors": 1, "xfailed": 1, "suppressed": 3}
    totals = ["128 passed", "62 failed", "1 error", "1 xfailed", "3 suppressed", "1 known failure"]
    totals += ["1 allowed failure", "1 ran nowhere (fails the gate)", "1 did not run: no runner for rocm"]
    totals += ["1 allowed not to run"]
    assert page.texts("#chips a") == totals
    assert found["verdict"] == f"FAILED: {', '.join(totals[:5])}; {'; '.join(totals[5:])}; 1 record left out"
    assert terminal.out.splitlines()[-1] == found["verdict"]
    assert found["verdict"] in markdown

    assert [
        (each["error"], each["location"], each["count"], each["backends"]) for each in found["causes"]
    ] == [
        ("RuntimeError", "lib/mask.py:5", 60, ["sim"]),
        ("AssertionError", "tests/test_norm.py:9", 2, ["cuda"]),
        ("ModuleNotFoundError", "tests/test_export.py:1", 1, []),
    ]
    assert found["coverage"] == {"total": 99.99, "cpu": 99.99, "cuda": 99.99}
    for words in (
        "left out 1 record(s) of another commit",
        "matches no unrun case",
        "left out the coverage of what is allowed to fail: nightly",
    ):
        assert any(words in notice for notice in found["notices"])
    shared = [
        "63 failures from 3 causes",
        "Coverage: total 99.99%, cpu 99.99%, cuda 99.99%",
        *found["notices"],
    ]
    for cause in (*found["causes"], *found["known_failures"], *found["allowed_failures"]):
        shared += [f"{cause['error']} at {cause['location']}", f"{cause['count']} case"]
    for cause in found["causes"]:
        shared += [cause["message"], cause["command"], *cause["passes"]]
    shared += [group["reason"] for group in found["reasons"]]
    for text in (terminal.text, markdown, on_page):
        assert [words for words in shared if words not in text] == []
    junit = [each.get("message") for each in ElementTree.parse(tmp_path / "junit.xml").iterfind("*/*/*")]
    assert {*totals[-3:], *(f"notice: {notice}" for notice in found["notices"])} <= set(junit)

    assert harness(tmp_path, "coverage", "out", "--commit", "b" * 40).out.count("99.99%") == 9
    page["#tab-source"].click()
    assert page["#files"].text.count("99.99%") == 9
    for number, total in enumerate(totals, start=1):
        page[f"#chips a:nth-child({number})"].click()
        assert re.search(r"(\d+) cases?$", page.range)[1] == total.split()[0]


def test_junit_is_red_whenever_the_gate_is(red_run, tmp_path):
    harness(red_run, "report", "out", "--junit", tmp_path / "junit.xml")
    cases, gate = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert [cases.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["195", "62", "1", "4"]
    assert "known failure: NotImplementedError: no kernel for bfloat16" in [
        each.get("message") for each in cases.iter("skipped")
    ]
    assert [each.get("message") for each in gate.iter("error")] == ["1 ran nowhere (fails the gate)"]


def test_annotations_mark_each_cause_on_its_line(red_run):
    ran = harness(red_run, "report", "out", "--json", GITHUB_ACTIONS="true")
    assert ran.json["ok"] is False
    commands = [line.split("::")[1] for line in ran.err.splitlines() if line.startswith("::")]
    assert commands[0] == (
        "error file=lib/mask.py,line=5,title=RuntimeError%2C 60 cases on sim; passes on cpu and cuda"
    )
    assert [re.sub(r"%2C.*", "", command) for command in commands[3:]] == [
        "error title=1 ran nowhere (fails the gate)",
        "warning file=lib/norm.py,line=1,title=Allowed failure%3A AttributeError",
        *["warning title=Notice"] * 3,
        "notice file=lib/norm.py,line=1,title=Known failure%3A NotImplementedError",
    ]


@pytest.fixture
def nasty(tmp_path):
    outcomes = ("failed", "suppressed", "passed")
    results = {f"::a|{NASTY}.py::test[{NASTY}{outcome}]": outcome for outcome in outcomes}
    write_record(tmp_path / "out", results, job=NASTY, text=f"E   {NASTY}")
    return tmp_path


@pytest.mark.parametrize("options", [[], ["-v"]])
def test_the_terminal_holds_no_workflow_command_and_no_control_character(nasty, options):
    text = harness(nasty, "report", "out", *options).passed().text
    assert not re.search(r"(?m)^\s*::|##\[|[\x00-\x09\x0b-\x1f]", text)
    assert "alert(1)" in text


def test_an_annotation_is_one_command(nasty):
    text = harness(nasty, "report", "out", GITHUB_ACTIONS="true").text
    assert len(re.findall(r"(?m)^\s*::", text)) == 3
    assert "##[" not in text


def test_markdown_gains_no_markup(nasty):
    harness(nasty, "report", "out", "--markdown=out/deep/report.md").passed()
    page = as_html(nasty / "out/deep/report.md")
    ours = {"h2", "h3", "p", "strong", "code", "pre", "ul", "li", "details", "summary"}
    assert set(re.findall(r"<(\w+)", page)) <= ours | {"table", "thead", "tbody", "tr", "th", "td"}
    assert page.count("<td>") == 5
    assert "&lt;script&gt;alert(1)&lt;/script&gt;|%0A`*x*[a](b)" in page


def test_junit_is_well_formed(nasty):
    harness(nasty, "report", "out", "--junit=junit.xml").passed()
    suite = ElementTree.parse(nasty / "junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["3", "1", "0", "1"]
    assert "<script>alert(1)</script>" in suite.find("*/failure").text
    assert suite.find("*/skipped").get("message").startswith("suppressed: cpu (unmet)")


def test_the_step_summary_is_written_by_itself_and_fits(tmp_path):
    write_record(tmp_path / "out", {f"a.py::test_{'é' * 100}[{n}]": "suppressed" for n in range(8000)})
    summary = tmp_path / "summary.md"
    summary.write_text("earlier\n" * 1000)
    harness(tmp_path, "report", "out", "--json", GITHUB_STEP_SUMMARY=str(summary)).passed()
    assert 2**20 - 3000 < summary.stat().st_size <= 2**20
    text = summary.read_text(encoding="utf-8")
    assert re.fullmatch(r"(earlier\n)+## .*8000 ran nowhere.*Cut here.*", text, re.DOTALL)


def test_bad_input(nasty):
    (nasty / "plan.json").write_text("[]")
    harness(nasty, "report", "out", "--plan=plan.json").refused(2, "plan.json is not a plan")
    ran = harness(nasty, "report", "out", "--junit=plan.json/x")
    ran.refused(2, "cannot write plan.json/x", "FAILED: 1 passed")

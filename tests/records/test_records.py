"""Reading records: stored ones, damaged ones, and many in any order."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from accel_harness.errors import HarnessError
from accel_harness.records.lines import Selection, Shard
from accel_harness.records.load import find_records
from accel_harness.records.record import LARGEST_FILE, LONGEST_LINE
from support.records import write_record

STORED = Path(__file__).parents[1] / "data" / "format-1"


def test_a_stored_record_of_format_1_opens_whole(project):
    shutil.copytree(STORED, project.path, dirs_exist_ok=True)
    report = project.harness("report", "records", "--json", "--html=page.html").json
    counts = {
        "passed": 2,
        "failed": 1,
        "errors": 1,
        "xfailed": 1,
        "skipped": 2,
        "suppressed": 3,
        "unfinished": 0,
    }
    assert report["counts"] == counts
    assert report["no_runner"] == [
        "test_it.py::test_a[cuda-eager]",
        "test_it.py::test_fails[cuda]",
        "test_it.py::test_two",
    ]
    coverage = project.harness("coverage", "records", "--json").passed().json
    assert (coverage["total"]["missing"], coverage["unmeasured"]) == (
        {"lib/__init__.py": [6]},
        {"lib/__init__.py": [2, 3]},
    )


def test_stored_records_of_a_simulated_job_open_whole(project):
    report = project.harness(
        "report", STORED.with_name("format-1-simcuda"), "--json", "--html=page.html"
    ).json
    assert report["counts"] == dict.fromkeys(report["counts"], 0) | {
        "passed": 3,
        "failed": 1,
        "xfailed": 1,
        "skipped": 2,
    }
    assert report["backends"]["simcuda"] == {"executed": 4, "used_device": 2, "at_limit": 1}
    assert (report["at_limit"], report["problems"]) == (["test_it.py::test_limit"], [])
    assert report["causes"][0]["command"] == "pytest test_it.py::test_fails --harness-backends simcuda"


def test_the_coverage_in_a_record_holds_no_path_of_its_machine():
    [data] = STORED.glob("records/*.coverage")
    with closing(sqlite3.connect(f"file:{data}?mode=ro", uri=True)) as database:
        assert database.execute("select path from file").fetchall() == [("lib/__init__.py",)]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "the file is empty"),
        (lambda text: text[:30], "not a harness record"),
        (lambda text: text[:-5], "line 4 is cut off"),
        (lambda text: text.rsplit("\n", 2)[0], "did not finish"),
        (lambda text: '{"hello": 1}\n', "not a harness record"),
        (lambda text: "[" * 100_000, "not a harness record"),
        (
            lambda text: text.replace('"format": 1', '"format": 2'),
            "record format 2, and this harness reads 1",
        ),
        (lambda text: text.replace('"passed"', '"fine"'), "line 3 is cut off or malformed"),
        (lambda text: text.replace('"duration": 0.0', '"duration": "x"'), "line 3 is cut off or malformed"),
        (lambda text: text + text, "line 5 is cut off or malformed"),
        (lambda text: text + "x" * (LONGEST_LINE + 1), "longer than the limit of 16 MiB"),
    ],
)
def test_a_damaged_record_never_passes_and_the_others_are_still_reported(project, damage, message):
    write_record(project.path / "out", {"good.py::test": "passed"})
    path = write_record(project.path / "out", {"bad.py::test": "passed"})
    path.write_text(damage(path.read_text()))
    ran = project.harness("report", "out", "--json")
    ran.refused(0 if message == "did not finish" else 1, message)
    assert (ran.json["ok"], ran.json["counts"]["passed"] > 0) == (False, True)


def test_a_huge_file_is_refused_unread(project):
    path = write_record(project.path / "out", {})
    os.truncate(path, LARGEST_FILE + 1)
    project.harness("report", "out").refused(2, "a record may have 512 MiB")


def test_nothing_is_no_pass(project):
    (project.path / "out").mkdir()
    project.harness("report", "out", "--check").refused(2, "no records in out")
    write_record(project.path / "out", {})
    project.harness("report", "out", "--check").refused(1, "no record holds a single case")


def test_a_copy_counts_once_and_crlf_and_later_additions_are_fine(project):
    path = write_record(project.path / "out", {"a.py::test": "failed"})
    text = path.read_text().replace('{"type": "exit"', '{"type": "new"}\n\n{"more": 1, "type": "exit"')
    project.write("out/deep/copy.jsonl", text.replace("\n", "\r\n"))
    found = project.harness("report", "out", "out/deep", "--json").passed().json
    assert (found["counts"]["failed"], len(found["failures"]), found["problems"]) == (1, 1, [])


@pytest.mark.parametrize("kept", [0, 30, -5])
def test_a_damaged_record_counts_until_its_job_has_run_again_in_full(runs, kept):
    path = runs.run("cpu", "a=passed")
    path.write_bytes(path.read_bytes()[:kept])
    runs.run("cpu", "a=passed", job="cpu-other")
    runs.run("cpu", "a=passed", selection=Selection(("t.py",)))
    runs.run("cpu", "a=passed", selection=Selection((".",), ("-k a",)))
    assert [path.name in each for each in runs.gate().problems] == [True]
    runs.run("cpu", "a=passed")
    assert runs.gate().ok
    runs.run("cpu", "a=passed").write_bytes(path.read_bytes()[:30])
    assert not runs.gate().ok


def test_or_has_been_asked_for_the_same_again(runs):
    suite = {"selection": Selection(("tests/unit",), ("-m not slow",)), "shard": Shard(1, 2, "none")}
    runs.run("cpu", "a=passed", **suite).write_text("")
    runs.run("cpu", "a=passed", **suite | {"shard": Shard(2, 2, "none")})
    runs.run("cpu", "a=passed", **suite, end="crashed")
    assert (len(runs.load().unreadable), runs.load().ok) == (1, False)
    runs.run("cpu", "a=passed", **suite | {"shard": Shard(1, 2, "1234")})
    assert runs.load().ok


def test_or_for_more(runs):
    runs.run("cpu", "a=passed", selection=Selection(("t.py",))).write_text("")
    with runs.run("cpu", "a=passed").open("a") as damaged_after_its_end:
        damaged_after_its_end.write("{")
    assert len(runs.load().unreadable) == 2
    runs.run("cpu", "a=passed")
    assert runs.gate().ok


def test_a_second_attempt_makes_up_for_the_first(runs):
    runs.run("cpu", "a=passed", folder="one").write_text("")
    runs.run("cpu", "a=passed", folder="two", attempt=2, end="crashed")
    assert runs.load().unreadable
    runs.run("cpu", "a=passed", folder="three", attempt=2)
    assert runs.gate().ok


def test_files_can_be_named_one_by_one(runs):
    path = runs.run("cpu", "a=passed")
    runs.run("sim", "a[sim]=passed")
    assert find_records([path]) == [path]
    with pytest.raises(HarnessError, match="no such folder"):
        find_records([path, runs.folder / "typo"])


@pytest.mark.parametrize(
    ("later", "ok"),
    [
        ({"attempt": 3}, True),
        ({"attempt": 2}, False),
        ({"attempt": 3, "job": "other"}, False),
        ({"attempt": 3, "job": None}, False),
    ],
)
def test_or_until_a_later_attempt_has_run_it(runs, later, ok):
    runs.run("cpu", "a=passed", job="run", attempt=2, folder="one").write_text("")
    runs.run("cpu", "a=passed", folder="two", selection=Selection(("suite",)), **{"job": "run"} | later)
    assert runs.gate().ok == ok


@pytest.mark.parametrize("name", ["a-cut-copy.jsonl", "z-cut-copy.jsonl"])
def test_of_two_copies_the_whole_one_counts(runs, name):
    path = runs.run("cpu", "a=passed")
    path.with_name(name).write_bytes(path.read_bytes()[:-5])
    assert runs.gate().ok


def test_only_a_backend_that_executed_a_case_ran(runs):
    runs.run("cpu", "a[cpu]=passed a[sim]=skipped")
    assert runs.load().records[0].backends_that_ran() == {"cpu"}


def test_only_a_line_is_held_to_the_limit_for_lines(runs, monkeypatch):
    monkeypatch.setattr("accel_harness.records.record.LONGEST_LINE", 1000)
    runs.run("cpu", " ".join(f"a{number}=passed" for number in range(100)))
    assert runs.gate().ok


def test_a_line_of_an_unknown_type_is_passed_over(runs):
    path = runs.run("cpu", "a=passed")
    path.write_text(path.read_text().replace('{"type":"exit"', '{"type":"new"}\n{"type":"exit"'))
    assert runs.gate().ok


def test_a_file_and_its_last_line_may_reach_their_limits(runs, monkeypatch):
    path = runs.run("cpu", f"{'a' * 1000}=passed")
    *lines, last = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[:-1]) + last + lines[-1])
    monkeypatch.setattr("accel_harness.records.record.LARGEST_FILE", path.stat().st_size)
    monkeypatch.setattr("accel_harness.records.record.LONGEST_LINE", len(lines[-1].strip()))
    assert runs.gate().ok

"""Tests that executed in the baseline, and no longer do. support/records.py explains the notation."""

import pytest

from accel_harness.records.lines import Selection
from accel_harness.records.load import find_records, read_records
from support.records import Runs, listed

SOURCE = """
import unittest
def a(): pass
def b(): ">>> 1"
if False:
    def hidden(): pass
class Derived(Base): pass
@unittest.skip("broken")
def off(): pass
@unittest.skipIf(True, "no GPU")
def maybe(): pass
"""


@pytest.fixture
def lost(runs, tmp_path):
    (tmp_path / "t.py").write_text(SOURCE)
    (tmp_path / "u.py").write_text(SOURCE)

    def find(before, now, job="simcuda", **options):
        earlier = Runs(tmp_path / "base")
        earlier.run("simcuda", f"a=used {before}", job=job)
        runs.run("simcuda", f"a=used {now}", selection=Selection(("t.py",)))
        verdict = runs.gate(baseline=read_records(find_records([earlier.folder])).records, **options)
        assert not (verdict.lost and verdict.ok)
        return listed(verdict).get("lost")

    return find


@pytest.mark.parametrize(
    ("before", "now", "names"),
    [
        ("b=passed", "b=passed", None),
        ("b=skipped", "b=skipped", None),
        ("b=passed", "b=skipped", "b"),
        ("b=xfailed", "b=limit", "b"),
        ("b=passed", "b=user", "b"),
        ("b=passed", "b=shard", "b"),
        ("b=passed", "b=error", None),
        ("b=passed", "b=known-in-setup", None),
        ("b=passed", "b=skipped+skip-mark", None),
        ("off=passed maybe=passed", "off=skipped maybe=skipped", "maybe"),
        ("b[simcuda]=passed", "b[simcuda]=no:declared", None),
        ("b[simcuda]=passed", "b[simcuda]=no:unmet", "b[simcuda]"),
        ("b=passed", "b{cuda}=harness", None),
        ("deleted=passed gone.py::a=passed u.py::deleted=passed", "", None),
        ("hidden=passed", "", "hidden"),
        ("t.py::Derived::inherited=passed", "", "Derived::inherited"),
        ("t.py::Derived::inherited=passed", "t.py::Derived::other=passed", None),
        ("u.py::u.a=passed u.py::u.deleted=passed u.py::u.b=passed", "", "u.py::u.b"),
        ("u.py::a=passed u.py::Derived::inherited=passed", "", "u.py::Derived::inherited u.py::a"),
        ("u.py::a=passed", "u.py=skipped", "u.py::a"),
        ("u.py::a=passed", "u.py=error", None),
        ("b[x]=passed b[y]=passed", "b[x]=passed", None),
        ("b[x]=passed", "b[NOTSET]=skipped+no-parameters", "b[x]"),
        ("b[c0]=passed b[c1]=skipped", "b[c0]=skipped b[c1]=passed b[c2]=passed", None),
        ("b[1]=passed b[2]=passed", "b[1]=passed b[2]=skipped b[3]=passed", "b[2]"),
    ],
)
def test_what_is_lost(lost, before, now, names):
    assert lost(before, now) == names


def test_another_backend_does_not_make_up_for_it(runs, lost):
    runs.run("cpu", "b=passed")
    assert lost("b=passed", "b=skipped") == "b"


def test_another_job_of_its_backend_does(runs, lost):
    runs.run("simcuda", "b=passed", job="other")
    assert lost("b=passed", "b=skipped") is None


@pytest.mark.parametrize(
    "options",
    [
        {"allow_unrun": ["*::b"]},
        {"allow_unrun": [{"backend": "simcuda"}]},
        {"job": "nightly", "may_fail": {"nightly"}},
        {"job": "slow", "plan": ["simcuda"], "deferred": ["slow:simcuda"]},
        {"plan": ["simcuda", "missing:simcuda"]},
    ],
)
def test_excuses(lost, options):
    assert lost("b=passed", "b=user", **options) is None


def test_through_the_command(ci):
    conftest = """
        import os, pytest
        def pytest_collection_modifyitems(items):
            if "BROKEN" in os.environ: items[-1].add_marker(pytest.mark.skip(reason="needs --runslow"))
    """
    ci.project.write("conftest.py", conftest)
    ci.project.tests("def test_old_bug(): raise KeyError\ndef test_a(): pass\ndef test_b(): pass")
    ci.project.commit()
    ci.job("cpu")
    (ci.project.path / "out").rename(ci.project.path / "out-base")
    ci.project.tests("""
        def test_old_bug(): raise KeyError
        def test_new_bug(): raise ValueError
        @pytest.mark.skip
        def test_a(): pass
        def test_b(): pass
    """)
    ci.project.commit()
    ci.job("cpu", env={"BROKEN": "1"})
    found = ci.gate("--baseline=out-base")
    assert found["lost"] == ["test_it.py::test_b"]
    assert {"list": "lost", "reason": "needs --runslow"}.items() < found["reasons"][0].items()
    assert {cause["error"]: cause["new"] for cause in found["causes"]} == {
        "KeyError": False,
        "ValueError": True,
    }
    assert [cause["new"] for cause in ci.gate()["causes"]] == [None, None]

    [record] = ci.project.path.glob("out-base/*.jsonl")
    record.write_bytes(record.read_bytes()[:-5])
    ci.project.harness("report", "out", "--baseline=out-base").refused(2, "--baseline", "cut off")

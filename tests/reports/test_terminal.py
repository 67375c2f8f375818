"""The terminal shows totals and trouble on one screen, and the rest on request."""

from decimal import Decimal

import pytest

from accel_harness.coverage.patch import Patch, Tally
from accel_harness.records.lines import Raised
from accel_harness.reports import patch as patch_report
from support.red_run import NO_AMD, TOO_SMALL, Job, harness


def test_a_large_red_run_fits_a_screen(tmp_path):
    job = Job("cuda", "cuda")
    for n in range(300):
        job.add(f"test_{n}.py::test_passes")
        job.add(f"test_{n}.py::test_fails", "failed", raised=Raised("KeyError", "x", f"lib.py:{n % 30}"))
        job.add(f"test_{n}.py::test_skips", "skipped", text=f"reason {n}")
        job.add(f"test_{n}.py::test_big", "suppressed", reason=TOO_SMALL._replace(detail=f"needs {n} GiB"))
    job.write(tmp_path)
    lines = harness(tmp_path, "report", "out").out.splitlines()
    assert len(lines) <= 36
    assert lines[0] == "300 failures from 30 causes:"
    assert "and 24 more causes, of 240 cases" in lines
    assert "  and 297 more, for 297 other reasons" in lines
    everything = harness(tmp_path, "report", "out", "-v").out
    for name in ("test_fails", "test_skips", "test_big"):
        assert everything.count(f"::{name}[cuda-eager]") >= 300
    assert everything.count("1 failed, 1 passed, 1 skipped, 1 suppressed") == 300


@pytest.mark.parametrize(
    ("more", "options", "verdict"),
    [
        ({}, [], "PASSED: 1 passed"),
        (
            {"outcome": "suppressed", "backend": "rocm", "reason": NO_AMD},
            [],
            "PASSED: 1 passed, 1 suppressed; 1 did not run: no runner for rocm",
        ),
        (
            {"outcome": "suppressed", "backend": "rocm", "reason": NO_AMD},
            ["--require=rocm"],
            "FAILED: 1 passed, 1 suppressed; 1 ran nowhere (fails the gate)",
        ),
        ({"outcome": "skipped"}, [], "PASSED: 1 passed, 1 skipped; 1 skipped everywhere"),
        (
            {"outcome": "skipped"},
            ["--strict"],
            "FAILED: 1 passed, 1 skipped; 1 skipped everywhere (fails the gate)",
        ),
        ({"backend": "simcuda"}, [], "PASSED: 2 passed; 1 ran only in simulation, on simcuda"),
        (
            {"outcome": "skipped", "backend": "simcuda", "at_limit": True},
            [],
            "PASSED: 1 passed, 1 skipped; 1 skipped at a limit of simcuda",
        ),
        (
            {"backend": "cuda", "allocated": False},
            ["--check"],
            "FAILED: 2 passed; 1 passed on cuda without using the device; no case used the device on cuda; 1 problem",
        ),
    ],
)
def test_the_verdict_says_what_did_not_run_and_has_no_zeros(tmp_path, more, options, verdict):
    job = Job("cpu", "cpu")
    job.add("a.py::test_a")
    if more:
        job.add("a.py::test_b", **more)
    job.write(tmp_path)
    ran = harness(tmp_path, "report", "out", *options)
    assert (ran.out.splitlines()[-1], ran.status) == (verdict, int(verdict.startswith("FAILED")))


def test_of_many_files_coverage_shows_those_that_miss_most(tmp_path):
    for n in range(30):
        (tmp_path / f"m{n:02}.py").write_text("A = 1\n" * (n + 1))
    job = Job("cpu", "cpu")
    job.add("a.py::test_a")
    job.write(tmp_path, {f"m{n:02}.py": [1] for n in range(30)})
    lines = harness(tmp_path, "coverage", "out").passed().out.splitlines()
    assert [line.split()[0] for line in lines[2:-1]] == [*(f"m{n}.py" for n in range(29, 19, -1)), "all"]
    assert lines[-1] == "20 files with fewer missed lines not shown; add -v for all"


def test_a_patch_names_what_only_a_simulator_ran_and_fits_a_screen():
    total = Tally(hit={"a.py": [1]}, missed={"a.py": list(range(10, 70, 2))})
    patch = Patch(total, {"cpu": total}, {}, {}, Decimal(50), {"simcuda": {"a.py": [2, 3]}})
    assert patch_report.as_lines(patch)[-1] == "and 11 more findings; add -v for all"
    assert patch_report.as_lines(patch, everything=True)[-1] == (
        "a.py:2: Added lines #L2 - L3 ran only on simcuda, which is a simulation"
    )
    assert patch_report.as_json(patch)["simulated_only_lines"] == {"simcuda": {"a.py": [2, 3]}}

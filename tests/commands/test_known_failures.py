import pytest

from accel_harness.records.lines import CaseLine, Raised
from accel_harness.triage.known_failures import FIXED
from accel_harness.triage.known_failures_writer import WORKER_CRASH
from support.red_run import Job, harness

MASK = Raised("RuntimeError", "two devices", "lib.py:2")
NORM = Raised("KeyError", "'eps'", "lib.py:7")
HEADER = """\
## These cases are expected to fail on sim. Remove a line once its case passes.
## `harness known-failures DIR --backend sim` rewrites this file and its ## comments.
"""


@pytest.fixture
def root(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.harness.backend.sim]\nknown-failures = "ci/known.txt"\n')
    for name in ("a.py", "b.py"):
        (tmp_path / name).touch()
    return tmp_path


def rewrite(root, *jobs, old=None):
    for job in jobs:
        job.write(root)
    path = root / "ci/known.txt"
    if old is not None:
        path.parent.mkdir(exist_ok=True)
        path.write_text(old)
    ran = harness(root, "known-failures", "out", "--backend=sim", "--json").passed()
    return ran, path.read_text().removeprefix(HEADER)


def test_the_file_is_grouped_by_cause_and_holds_only_this_backend(root):
    sim, cpu = Job("sim", "sim"), Job("cpu", "cpu")
    sim.add("a.py::test_norm", "error", raised=NORM)
    sim.add("a.py::test_mask[# 1]", "failed", raised=MASK)
    sim.add("a.py::test_mask[2]", "xfailed", raised=MASK, known_failure=True)
    sim.add("a.py::test_own_xfail", "xfailed")
    cpu.add("a.py::test_cpu", "failed", raised=NORM)
    ran, text = rewrite(root, sim, cpu)
    assert text.splitlines() == [
        "",
        "## RuntimeError at lib.py:2",
        "## two devices",
        "a.py::test_mask[# 1-sim-eager]",
        "a.py::test_mask[2-sim-eager]",
        "",
        "## KeyError at lib.py:7",
        "## 'eps'",
        "a.py::test_norm[sim-eager]",
    ]
    assert [cause["count"] for cause in ran.json["causes"]] == [2, 1]
    assert rewrite(root)[1] == text


def test_a_line_goes_only_on_evidence_and_comments_stay(root):
    sim = Job("sim", "sim", paths=("a.py",))
    sim.add("a.py::test_mask", "xfailed", raised=MASK, known_failure=True)
    sim.add("a.py::test_fixed", "failed", raised=Raised(FIXED, "passed", None), known_failure=True)
    sim.add("a.py::test_skipped", "skipped")
    old = """\
# Ask before adding to this.

# see the tracker
a.py::test_mask[sim-eager]  # since 2.9
a.py::test_fixed[sim-eager]
a.py::test_skipped[sim-eager]
a.py::test_renamed[sim-eager]
b.py::test_other_suite[sim-eager]
gone.py::test_a[sim-eager]
"""
    ran, text = rewrite(root, sim, old=old)
    assert text.splitlines() == [
        "# Ask before adding to this.",
        "",
        "## RuntimeError at lib.py:2",
        "## two devices",
        "# see the tracker",
        "a.py::test_mask[sim-eager]  # since 2.9",
        "",
        "## Listed earlier, and has not failed in these runs",
        "a.py::test_skipped[sim-eager]",
        "b.py::test_other_suite[sim-eager]",
    ]
    assert (ran.json["added"], len(ran.json["removed"])) == ([], 3)
    assert rewrite(root)[1] == text


def test_it_warns_of_what_will_keep_the_run_red(root):
    old, new = Job("old", "sim", "2.10.0"), Job("new", "sim")
    old.add("a.py::test_a", "failed", raised=MASK)
    new.add("a.py::test_a")
    new.lines.append(CaseLine("a.py::test_crashes[sim]", ("sim",)))
    old.add("a.py::test_kills_worker", "failed", raised=Raised(WORKER_CRASH, "it crashed", None))
    old.add("a.py::test_teardown", "error", raised=NORM, executed=True)
    ran, text = rewrite(root, old, new, old="a.py::test_teardown[sim-eager]\n")
    assert [line for line in text.splitlines() if "a.py::" in line] == ["? a.py::test_a[sim-eager]"]
    assert ran.json["warnings"] == [
        "1 listed case also passed on sim, and got a `?`, which allows both; the first is a.py::test_a[sim-eager]",
        "2 cases did not finish, and cannot be listed; the first is a.py::test_crashes[sim]",
        "1 case failed in teardown alone, and cannot be listed; the first is a.py::test_teardown[sim-eager]",
    ]
    assert ran.err.splitlines()[1:] == [f"harness: warning: {each}" for each in ran.json["warnings"]]


def test_bad_input_leaves_the_file_alone(root):
    cpu = Job("cpu", "cpu")
    cpu.add("a.py::test_a", "failed", raised=MASK)
    cpu.write(root)
    harness(root, "known-failures", "out", "--backend=sim").refused(2, "no result on sim, only on cpu")
    harness(root, "known-failures", "out", "--backend=smi").refused(2, "unknown backend 'smi'")
    harness(root, "known-failures", "out", "--backend=cpu").refused(2, "under [tool.harness.backend.cpu]")
    assert not (root / "ci").exists()

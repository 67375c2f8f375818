"""What a job must show. support/records.py explains the notation."""

import pytest

from accel_harness.gate.job_rules import missing_jobs
from accel_harness.records.lines import Selection, Shard
from support.plans import planned
from support.records import listed

ONE_FILE = Selection(("t.py",))
NOTHING_EXECUTED = "no test executed: every case was skipped, suppressed or deselected"
FILTERED = Selection((".",), ("-k a",))


def test_a_planned_job_with_no_record(runs):
    runs.run("cpu", "a=passed")
    verdict = runs.gate(plan=["cpu", "old:cpu"])
    assert (verdict.ok, verdict.missing_jobs) == (False, ["old"])
    assert missing_jobs([planned("nightly", "cpu", None, allow_failure=True)], []) == []


@pytest.mark.parametrize(
    ("backend", "cases", "options", "problem"),
    [
        ("cuda", "g[cuda]=skipped a=skipped", {}, "skipped every case on cuda"),
        ("cuda", "g[cuda]=skipped a=unused", {}, "skipped every case that needs cuda"),
        ("cuda", "g[cuda]=used-and-skipped a=unused", {}, "skipped every case that needs cuda"),
        ("cuda", "g[cuda]=unused h[cuda]=skipped", {}, "never used its cuda device"),
        ("cpu", "a=passed", {"hardware": {"cuda": None}}, "is a cuda job, but ran cpu"),
        ("cuda", "by_hand=skipped a=passed", {}, "skipped every case that needs cuda"),
        (
            "cuda",
            "g[cuda]=unused a=passed",
            {},
            "never used its cuda device",
        ),
        ("cpu", "a=passed g[cuda]=harness", {}, "is a cuda job, but ran cpu"),
        ("simcuda", "a=used by_hand=used g[simcuda]=used", {}, "is a cuda job, but ran simcuda"),
        (None, "a=passed g[cuda]=no:hidden", {"hardware": {"cuda": "hidden"}}, "is a cuda job, but ran cpu"),
        (None, "a=passed", {}, "is a cuda job, but ran cpu"),
        ("cuda", "a=user g[cuda]=user", {"end": 5}, "executed no case on cuda"),
        ("cuda", "u.py=skipped a[cpu]=harness", {}, "executed no case on cuda"),
        ("cuda", "", {}, "executed no case on cuda"),
        ("cuda", "g[cuda]=skipped a=used", {}, None),
        ("cuda", "g[cuda]=unused by_hand=passed", {}, None),
        ("cuda", "a=unused always=skipped", {}, None),
        ("cuda", "b=skipped a=unused", {}, None),
        ("cuda", "a[cpu]=harness", {}, None),
        ("cuda", "g[cuda]=no:unmet", {}, None),
        ("cuda", "g[cuda]=shard u.py=skipped", {"shard": Shard(2, 2, "none")}, None),
        (None, "g[cuda]=no:unmet", {"hardware": {"cuda": None}}, None),
    ],
)
def test_each_of_two_planned_gpu_jobs_must_use_its_gpu(runs, backend, cases, options, problem):
    runs.run("cpu", "a=passed b=passed by_hand=skipped always=skipped")
    runs.run("cuda", "a=passed b=passed by_hand=passed g[cuda]=used")
    runs.run(backend, cases, job="second", **options)
    verdict = runs.gate(plan=["cpu", "cuda", "second:cuda"])
    assert verdict.ok == (problem is None)
    assert [each.startswith(f"second {problem}") for each in verdict.problems] == ([True] if problem else [])


@pytest.mark.parametrize(
    ("backend", "ok"), [("cuda", False), ("sim", False), ("simcuda", False), ("cpu", True)]
)
@pytest.mark.parametrize("job", ["named", None])
def test_with_no_plan_a_named_accelerator_must_execute_something(runs, backend, ok, job):
    runs.run("cpu", "b=passed", job="busy")
    runs.run(backend, f"a[{backend}]=skipped", job=job)
    assert runs.gate().ok == ok


def test_one_run_with_no_name_does_not_answer_for_another(runs):
    runs.run("sim", "a[sim]=passed", job=None)
    runs.run("sim", "a[sim]=skipped", job=None)
    assert not runs.gate().ok


def test_a_planned_cpu_job_must_too(runs):
    runs.run(None, "a=skipped", job="cpu")
    assert runs.gate(plan=["cpu"]).problems == ["cpu skipped every case on cpu"]


def test_a_cpu_shard_that_names_no_backend_may_be_empty(runs):
    runs.run(None, "a=passed", job="one")
    runs.run(None, "a=shard", job="two")
    assert runs.gate(plan=["one:cpu", "two:cpu"]).ok


def test_a_rerun_mends_an_idle_job_and_a_narrower_one_does_not_undo_a_busy_one(runs):
    runs.run("cuda", "g[cuda]=skipped h[cuda]=skipped")
    runs.run("cuda", "g[cuda]=used h[cuda]=skipped")
    runs.run("cuda", "g[cuda]=user h[cuda]=skipped", selection=FILTERED)
    assert runs.gate(plan=["cuda"]).ok


def test_a_job_that_failed_is_not_called_idle_too(runs):
    runs.run("cuda", "g[cuda]=error")
    runs.run("sim", "u.py=error", end=2)
    assert runs.gate().problems == []


@pytest.mark.parametrize(
    ("on_cpu", "on_cuda", "ok"),
    [
        ("a=passed", "a=passed", False),
        ("a=passed", "a=used", True),
        ("a=skipped b=passed", "a=passed", True),
        ("a=skipped b=passed", "a=skipped b=passed", False),
        ("a{cpu,cuda}=passed", "a{cpu,cuda}=passed", False),
        ("a{cpu,cuda}=passed", "a{cpu,cuda}=used", True),
        ("a=passed", "g[cuda]=passed", True),
    ],
)
def test_a_planned_gpu_must_execute_something_that_needs_it(runs, on_cpu, on_cuda, ok):
    runs.run("cpu", on_cpu)
    runs.run("cuda", on_cuda)
    problems = runs.gate(plan=["cpu", "cuda"]).problems
    assert problems == ([] if ok else ["cuda is planned, but executed no case that needs it"])


def test_simcuda_never_satisfies_a_planned_gpu_job(runs):
    runs.run("simcuda", "g=used h[simcuda]=used h[cuda]=harness")
    verdict = runs.gate(plan=["simcuda", "cuda"])
    assert (verdict.ok, verdict.missing_jobs) == (False, ["cuda"])
    runs.run("simcuda", "g=used h[simcuda]=used h[cuda]=harness", job="cuda")
    assert runs.gate(plan=["simcuda", "cuda"]).problems == [
        "cuda is a cuda job, but ran simcuda",
    ]


@pytest.mark.parametrize("backend", ["cuda", "simcuda"])
@pytest.mark.parametrize(
    ("cases", "head", "options", "said"),
    [
        ("a=unused b=used", {}, {}, None),
        ("a=unused b=unused", {}, {}, "problems"),
        ("a=unused b=limit", {}, {}, "problems"),
        ("a=unused b=used-and-skipped", {}, {}, "problems"),
        ("a=harness b=harness", {}, {}, "problems"),
        ("a=unused b=user", {"narrowed": True}, {}, "warnings"),
        ("a=unused b=user", {"selection": FILTERED}, {}, "warnings"),
        ("a=unused b=user", {"selection": FILTERED, "narrowed": False}, {}, "problems"),
        ("a=unused b=user", {"narrowed": True}, {"plan": True}, "problems"),
        ("a=unused b=user", {"narrowed": True}, {"require": True}, "problems"),
        ("a=passed b=passed", {}, {}, None),
    ],
)
def test_some_case_must_use_the_device_of_a_real_or_simulated_gpu(runs, backend, cases, head, options, said):
    runs.run("cpu", "a=passed b=passed")
    runs.run(backend, cases, **head)
    verdict = runs.gate(**{name: [backend] for name in options})
    for kind in ("problems", "warnings"):
        is_said = any(f"no case used the device on {backend}" in each for each in getattr(verdict, kind))
        assert is_said == (kind == said)
    assert verdict.ok == (said != "problems")


def test_a_job_whose_every_case_met_a_limit(runs):
    runs.run("cpu", "a=passed")
    runs.run("simcuda", "a=limit", narrowed=True)
    [problem] = runs.gate().problems
    assert problem.startswith("simcuda executed no case on simcuda: each met a limit")


def test_a_job_does_not_use_the_device_for_tests_that_use_it_in_another(runs):
    runs.run("simcuda", "a=used")
    runs.run("simcuda", "a=unused", job="hidden")
    assert runs.gate().problems == ["hidden never used its simcuda device: no case allocated anything there"]


@pytest.mark.parametrize(
    ("settings", "head", "problem"),
    [
        ({"python": "3.11", "torch": "2.13"}, {}, None),
        ({"python": "3.11t", "torch": "latest"}, {}, None),
        ({"torch": "2.13.0"}, {"torch": "2.13.0+cpu"}, None),
        ({"torch": "nightly"}, {"torch": "2.17.0.dev20261230"}, None),
        ({"package": "lib"}, {"package": "lib"}, None),
        ({"python": "3.1"}, {}, "for Python 3.1, but ran 3.11.7"),
        ({"torch": "2.1"}, {}, "for torch 2.1, but ran 2.13.0"),
        ({"torch": "nightly"}, {}, "for torch nightly, but ran 2.13.0"),
        ({"torch": "latest"}, {"torch": None}, "for torch latest, but ran none"),
        ({"package": "lib"}, {"package": "other"}, "for the package lib, but ran other"),
    ],
)
def test_a_job_must_run_what_its_plan_says(runs, settings, head, problem):
    runs.run("cpu", "a=passed", **head)
    problems = runs.gate(plan=[planned("cpu", "cpu", **settings)]).problems
    assert [str(problem) in each for each in problems] == ([True] if problem else [])


@pytest.mark.parametrize(
    ("cases", "end", "problem"),
    [
        ("a=passed", "killed", "cpu did not finish"),
        ("a=unfinished", "killed", "cpu did not finish"),
        ("a=user", 1, "cpu failed (pytest's exit 1)"),
        ("a=passed", "crashed", "cpu crashed or was killed after its last test"),
        ("a=passed", 1, "cpu failed (pytest's exit 1)"),
        ("a=passed u.py=skipped", 2, "cpu was interrupted"),
        ("a=passed", 3, "cpu ended in an internal error"),
        ("a=passed", 4, "cpu stopped at a usage error"),
        ("a=passed", 6, "cpu failed (pytest's exit 6)"),
        ("a=failed", 3, "cpu ended in an internal error"),
    ],
)
def test_a_run_that_broke_stands_until_it_is_repeated_in_full(runs, cases, end, problem):
    runs.run("cpu", cases, end=end)
    assert [each.startswith(problem) for each in runs.gate().problems] == [True]
    runs.run("cpu", "a=passed", selection=ONE_FILE)
    runs.run("cpu", "a=passed", selection=FILTERED)
    assert [each.endswith("has not been run in full since") for each in runs.gate().problems] == [True]
    runs.run("cpu", "a=passed")
    assert runs.gate().ok


def test_a_gpu_job_without_its_gpu(runs):
    runs.run("cpu", "a=passed")
    runs.run("cuda", "", end=4, hardware={"cpu": "no-torch", "cuda": "hidden"})
    assert runs.gate().problems == ["cuda stopped at a usage error (pytest's exit 4); cuda: hidden"]
    runs.run("cuda", "g[cuda]=used", selection=ONE_FILE)
    assert runs.gate().ok


def test_shards_must_be_cut_from_the_same_durations(runs):
    runs.run("cpu", "a=passed b=shard", job="one", shard=Shard(1, 2, "none"))
    runs.run("cpu", "a=shard b=passed", job="two", shard=Shard(2, 2, "1234"))
    runs.run("sim", "a[sim]=passed", shard=Shard(1, 2, "5678"))
    assert [each[:55] for each in runs.gate().problems] == [
        "the shards one and two were cut from different duration"
    ]
    runs.run("cpu", "a=shard b=passed", job="two", shard=Shard(2, 2, "none"))
    assert runs.gate().ok


@pytest.mark.parametrize(
    ("cases", "problems"),
    [
        ("", ["no record holds a single case"]),
        ("u.py=skipped", [NOTHING_EXECUTED]),
        ("a=skipped", [NOTHING_EXECUTED]),
        ("u.py=error", []),
    ],
)
def test_nothing_is_no_pass(runs, cases, problems):
    runs.run("cpu", cases)
    assert runs.gate().problems == problems


def test_one_package_may_have_no_case(runs):
    runs.run("cpu", "a=passed")
    runs.run("cpu", "", package="empty", end=5)
    assert runs.gate().ok


class TestAJobThatMayFail:
    @pytest.fixture
    def gate(self, runs):
        runs.run("cpu", "a=passed g[cuda]=harness")
        return lambda **options: runs.gate(plan=["cpu", "nightly:cuda"], may_fail={"nightly"}, **options)

    def test_its_failure_is_reported_and_fails_nothing(self, runs, gate):
        runs.run("cuda", "a=failed g[cuda]=unfinished u.py=error", job="nightly", end="killed")
        verdict = gate(strict=True)
        apart = verdict.allowed_to_fail
        assert (verdict.ok, verdict.counts["failed"], apart.jobs) == (True, 0, ("nightly",))
        assert (
            len(apart.verdict.bad_cases),
            apart.verdict.counts["errors"],
            len(apart.verdict.problems),
        ) == (2, 1, 1)

    @pytest.mark.parametrize("kept", [0, None])
    def test_it_is_shown_with_no_plan_too(self, runs, gate, kept):
        path = runs.run("cpu", "a=failed", job="nightly")
        path.write_bytes(path.read_bytes()[:kept])
        verdict = runs.gate(may_fail={"nightly"})
        assert (verdict.ok, verdict.allowed_to_fail.verdict.ok) == (True, False)

    def test_it_may_leave_no_record(self, gate):
        verdict = gate()
        assert (verdict.ok, verdict.allowed_to_fail.verdict.missing_jobs) == (True, ["nightly"])

    @pytest.mark.parametrize("kept", [0, -5])
    def test_its_record_may_be_damaged(self, runs, gate, kept):
        path = runs.run("cuda", "g[cuda]=used", job="nightly")
        path.write_bytes(path.read_bytes()[:kept])
        verdict = gate()
        assert (verdict.ok, len(verdict.allowed_to_fail.verdict.unreadable)) == (True, 1)

    def test_a_damaged_file_that_could_be_another_jobs_is_not_excused(self, runs, gate):
        runs.run("cpu", "a=passed", job="nightly!")
        runs.run("cuda", "g[cuda]=used", job="nightly").write_text("")
        assert not gate().ok

    def test_it_stands_in_for_no_case_and_is_no_runner(self, runs, gate):
        runs.run("cpu", "b=skipped", job="other")
        runs.run("cuda", "b=passed g[cuda]=used", job="nightly")
        assert listed(gate()) == {"skipped_everywhere": "b", "no_runner": "g[cuda]"}
        assert not gate(require=["cuda"]).ok

    def test_nor_a_deferred_one(self, runs, gate):
        verdict = runs.gate(plan=["cpu"], deferred=["nightly:cuda"], may_fail={"nightly"})
        assert (listed(verdict), verdict.allowed_to_fail) == ({"no_runner": "g[cuda]"}, None)

"""Ordinary use that must not give a false green or a false red, with real pytest runs and real git."""

import cProfile
import json
import re
import shlex

import pytest

PLAIN_TESTS = "def test_a(): pass\ndef test_b(): pass"
SKIPS_ON_REQUEST = """
    import os
    @pytest.fixture(autouse=True)
    def skip():
        if "SKIP" in os.environ: pytest.skip("asked to")
"""


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        (["--harness-shard=1/2"], "ran_nowhere"),
        (["-k", "typo"], "deselected_everywhere"),
        (["test_base.py"], "deselected_everywhere"),
        (["--ignore=test_it.py"], "deselected_everywhere"),
    ],
    ids=["shard", "keyword", "path", "ignore"],
)
def test_plain_tests_that_a_run_left_out_are_not_excused(ci, options, kind):
    ci.project.write("test_base.py", PLAIN_TESTS)
    ci.project.write("test_it.py", PLAIN_TESTS)
    ci.job(None, *options, name="plain")
    found = ci.gate("--strict")
    assert (found["ok"], bool(found[kind]), found["no_runner"]) == (False, True, [])


def test_rerunning_only_the_last_failure_does_not_vouch_for_the_rest(ci):
    ci.project.tests("def test_a(): assert False")
    ci.project.commit()
    ci.job("cpu")
    ci.project.tests("def test_a(): pass")
    ci.job("cpu", "--lf")
    found = ci.gate("--strict")
    assert (found["ok"], found["deselected_everywhere"]) == (False, ["test_base.py", "test_it.py"])
    assert found["reasons"][0]["reason"] == "no job was asked to collect the whole file"


@pytest.mark.parametrize(
    "leave_out", ["items[-1].add_marker('skip')", "items.pop()"], ids=["skips it", "drops it"]
)
def test_a_rerun_without_the_projects_own_option_hides_no_failure(ci, leave_out):
    conftest = f"""
        def pytest_addoption(parser): parser.addoption("--runslow", action="store_true")
        def pytest_collection_modifyitems(config, items):
            if not config.option.runslow: {leave_out}
    """
    ci.project.write("conftest.py", conftest)
    ci.project.tests("def test_slow(): assert False")
    ci.project.commit()
    ci.job("cpu", "--runslow")
    ci.job("cpu").passed()
    assert [failure["name"] for failure in ci.gate()["failures"]] == ["test_it.py::test_slow"]


def test_python_files_in_pytest_ini_hides_no_file_from_the_suites(ci):
    ci.project.declare(ci.DECLARED + 'ci.suites = { base = "test_base.py" }')
    ci.project.write("pytest.ini", "[pytest]\npython_files = test_*.py check_*.py")
    ci.project.write("more/check_it.py", PLAIN_TESTS)
    ci.job("cuda", "test_base.py")
    found = ci.gate("--strict")
    assert (found["ok"], found["deselected_everywhere"]) == (False, ["more/check_it.py"])
    assert found["reasons"][0]["reason"] == "the file is in no declared suite or package"


@pytest.mark.parametrize(
    ("backend", "env", "problem"),
    [("cuda", {"SKIP": "1"}, "skipped every case on cuda"), ("cpu", {}, "is a cuda job, but ran cpu")],
    ids=["skips", "ran cpu"],
)
def test_one_of_two_planned_gpu_jobs_is_idle(ci, backend, env, problem):
    ci.project.tests(SKIPS_ON_REQUEST, "conftest.py")
    ci.job("cuda", name="busy")
    ci.job(backend, name="idle", env=env)
    assert ci.gate(plan=["busy:cuda", "idle:cuda"])["problems"] == [f"idle {problem}"]


def test_with_no_plan_a_named_gpu_run_skips_everything(ci):
    ci.project.tests(SKIPS_ON_REQUEST, "conftest.py")
    ci.job("cuda", env={"SKIP": "1"}).passed()
    assert ci.gate()["problems"] == ["cuda skipped every case on cuda"]


def test_and_so_does_a_named_sim_run(project):
    project.tests("def test_a(device): pytest.skip('later')")
    project.pytest("--harness-backends=sim", "--harness-out=out", "--harness-job=sim").passed()
    project.harness("report", "out", "--check").refused(1, "sim skipped every case on sim")


def test_but_a_shard_that_the_harness_left_empty_is_fine(ci):
    for number in "123":
        ci.job("cuda", f"--harness-shard={number}/3", name=number).passed()
    assert ci.gate("--strict", plan=["1:cuda", "2:cuda", "3:cuda"])["ok"]


def test_a_gpu_case_that_allocates_nothing_is_no_evidence(ci):
    ci.project.tests("@requires_gpu\ndef test_idle(device): pass")
    ci.job("cuda", "test_it.py")
    assert "never used its cuda device" in "".join(ci.gate(plan=["cuda"])["problems"])
    ci.job("cuda")
    found = ci.gate("--strict", plan=["cuda"])
    assert (found["ok"], found["unused_device"]) == (True, ["test_it.py::test_idle[cuda]"])


def test_the_verdict_says_what_did_not_run_and_require_fails_on_it(ci):
    ci.project.machine.nvidia()
    ci.project.tests("@requires_cuda\ndef test_a(): assert False", "test_base.py")
    ci.project.tests("def test_a(): pass")
    ci.job(None, name="cpu")
    assert ci.gate()["verdict"] == "PASSED: 1 passed, 1 suppressed; 1 did not run: no runner for cuda"
    found = ci.gate("--require", "cpu,cuda")
    assert (found["ok"], found["ran_nowhere"]) == (False, ["test_base.py::test_a"])


@pytest.mark.parametrize(
    ("name", "text"), [("test_it.py", "def test_a(): assert False"), ("conftest.py", "import missing")]
)
def test_an_older_commits_records_do_not_pass_for_this_one(ci, name, text):
    older = ci.project.commit()
    ci.job("cpu")
    ci.project.write(name, text)
    ci.project.commit()
    if name == "conftest.py":
        ci.job("cpu")  # which stops before it can write a record
    assert f"{name} differs" in "".join(ci.gate()["problems"])
    assert ci.gate("--commit", older)["ok"]


def test_running_and_then_committing_passes(ci):
    ci.project.commit()
    ci.project.write("test_it.py", PLAIN_TESTS)
    ci.job("cpu")
    ci.project.commit()
    assert ci.gate("--strict")["ok"]


def test_a_record_stamped_ahead_hides_nothing_and_is_named_in_every_form(ci):
    ci.project.commit()
    ci.job("cpu", name="ahead")
    [path] = ci.project.path.glob("out/*.jsonl")
    head, *body = ci.project.record()
    head |= {"started": head["started"] + 300, "order": head["started"] + 300}
    path.write_text("".join(json.dumps(line) + "\n" for line in (head, *body)))
    ci.project.tests("def test_a(): assert False")
    ci.project.commit()
    ci.job("cpu")
    found = ci.gate()
    assert (found["ok"], found["counts"]["failed"]) == (False, 1)
    shown = ci.project.harness("report", "out", "--html=page", "--markdown=markdown", "--junit=junit").text
    files = [(ci.project.path / name).read_text() for name in ("page", "markdown", "junit")]
    for text in (found["notices"][0], shown, *files):
        assert "of another commit: ahead ran" in text


def test_a_checkout_that_git_refuses_for_its_owner_keeps_its_failures(ci):
    ci.project.tests("import os\ndef test_a(): assert 'GITHUB_SHA' not in os.environ")
    ci.project.commit()
    ci.job("cpu", name="container", env={"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1", "GITHUB_SHA": "f" * 40})
    ci.job("cpu")
    assert [failure["job"] for failure in ci.gate()["failures"]] == ["container"]


@pytest.mark.parametrize("kept", [0, -5], ids=["emptied", "cut"])
def test_a_damaged_record_stops_counting_once_its_job_has_run_in_full(ci, kept):
    ci.project.write("more/test_it.py", PLAIN_TESTS)
    ci.job("cpu")
    [path] = ci.project.path.glob("out/*.jsonl")
    path.write_bytes(path.read_bytes()[:kept])
    ci.project.pytest("--harness-out=../out", "--harness-job=cpu", "--harness-backends=cpu", cwd="more")
    assert not ci.gate()["ok"]
    ci.job("cpu")
    assert ci.gate()["ok"]


def test_strict_accepts_a_limit_of_sim_if_cpu_passed(project):
    project.declare('backends = ["cpu", "sim"]\nmodes = "eager"')
    project.tests("""
        import torch
        def test_limit(device): torch.eye(2, device=device).to_sparse()
        def test_fine(device): torch.eye(2, device=device)
    """)
    assert project.pytest("--harness-out=out").passed().cases("skipped") == ["test_limit[sim]"]
    found = project.harness("report", "out", "--strict", "--json").passed().json
    assert found["at_limit"] == ["test_it.py::test_limit[sim]"]


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ('def f():\n    """\n    >>> 1\n    2\n    """', ["--doctest-modules"]),
        ("import pytest\n@pytest.mark.parametrize('a', ['##[error]'])\ndef test_a(a): assert False", []),
    ],
    ids=["doctest", "workflow command"],
)
def test_the_printed_command_runs_the_failure_again(ci, source, options):
    ci.project.write("test_it.py", source)
    ci.job("cpu", *options)
    [command] = re.findall(r"pytest \S*test_it.*", ci.project.harness("report", "out").out)
    pytest_alone = f'pytest() {{ {shlex.join(ci.project.pytest_command())} "$@"; }}'
    assert "1 failed" in ci.project.run("bash", "-c", f"{pytest_alone}; {command}").out


@pytest.mark.parametrize(
    ("command", "text", "cause"),
    [
        (["report", "out", "--plan"], "[" * 100_000, "nested too deeply"),
        (["matrix", "--event"], "[" * 100_000, "nested too deeply"),
        (["report", "out", "--plan"], "{}", "is not a plan: the key 'include' is missing"),
    ],
    ids=["deep plan", "deep event", "no plan"],
)
def test_a_bad_plan_or_event_names_its_cause(ci, command, text, cause):
    write_jobs(ci.project, "out", 1)
    ci.project.harness(*command, ci.project.write("file.json", text)).refused(2, cause)


def write_jobs(project, folder, jobs):
    """Records in which 20 tests pass, and 20 modules skip themselves."""
    for job in range(jobs):
        head = {"type": "accel-harness-record", "format": 1, "id": str(job), "job": str(job), "attempt": 1}
        head |= {"started": 0, "commit": None, "package": ".", "python": "3.11", "platform": "linux"}
        lines = [head | {"torch": None, "home": "cuda", "named": ["cuda"], "named_modes": [], "takeover": []}]
        passed = {"outcome": "passed", "backend": "cuda", "executed": True, "start": 0, "duration": 0}
        for number in range(20):
            lines.append({"type": "collect", "id": f"skips_{number}.py", "outcome": "skipped", "text": ""})
            lines.append({"type": "case", "id": f"a.py::test_{number}"})
            lines.append({"type": "result", "id": f"a.py::test_{number}", **passed})
        lines.append({"type": "exit", "status": 0})
        project.write(f"{folder}/{job}.jsonl", "".join(json.dumps(line) + "\n" for line in lines))


def test_the_work_of_a_report_grows_only_in_step_with_its_jobs(project):
    """Counted in calls, which a busy machine does not change."""

    def calls(jobs):
        write_jobs(project, f"out{jobs}", jobs)
        with cProfile.Profile() as profile:
            project.harness("report", f"out{jobs}", "--check").passed()
        return sum(entry.callcount for entry in profile.getstats())

    calls(1)  # for the imports
    few, some, many = calls(10), calls(20), calls(40)
    assert many - some < 2.2 * (some - few)

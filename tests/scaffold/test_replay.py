"""The generated workflow, replayed here with a stand-in torch. Nothing in this file has run on GitHub."""

import re
import shlex
import shutil
import sys
import textwrap

import pytest

from accel_harness.config.declaration import load_config
from accel_harness.scaffold import workflow
from support.actions import WORKFLOW, Replay
from support.codecov import CLI
from support.declaration import entries
from support.events import REPO, SCHEDULE, merge_group, pull_request, push
from support.project import Project

PYPROJECT = """
[project]
name = "lib"
version = "1"

[tool.coverage.report]
fail_under = 75

"""
HARNESS = '[tool.harness]\nbackends = ["cpu", "cuda"]\ninstall = "git+https://example.com/harness@v1"\n'
LIBRARY = "def one():\n    return 1\n\n\ndef two():\n    return 2\n"
# Steps of Verdict, to leave out where a test is about something else.
MERGE, PATCH, UPLOAD = "Merge coverage", "Annotate the patch", "Upload to Codecov"


@pytest.fixture
def origin(faked, tool, codecov):
    """A project that has not converted a test."""
    faked.env["PATH"] += f":{tool(CLI)}"
    faked.env |= {"NOX_DEFAULT_VENV_BACKEND": "none", "CODECOV_URL": codecov.url}
    faked.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-pharness -ppytest_cov"}
    faked.write("pyproject.toml", PYPROJECT)
    faked.write("lib/__init__.py", LIBRARY)
    faked.write("tests/test_lib.py", "import lib\ndef test_one(): assert lib.one() == 1")
    faked.commit()
    return faked


def adopt(origin, declaration):
    """Write the declaration, a noxfile and the workflow, and return their commit."""
    origin.write("pyproject.toml", PYPROJECT + declaration)
    origin.write("noxfile.py", "import accel_harness.nox\n\naccel_harness.nox.register()\n")
    origin.write(WORKFLOW, workflow.workflow_text(load_config(origin.path)))
    return origin.commit()


def run_all(replay):
    plan = replay.plan()
    assert plan is not None, replay.log
    return {entry["name"]: replay.test(index, entry) for index, entry in enumerate(plan)}


def test_a_push_and_then_a_pull_request(origin, tmp_path, codecov):
    base = adopt(origin, HARNESS)
    pushed = Replay(origin, tmp_path / "push", "push", push())
    assert run_all(pushed) == {"py3.11-ubuntu-latest-cpu": True}, pushed.log
    assert pushed.verdict(), pushed.log
    assert list(codecov.reports) == ["cpu"]
    assert [post["commitid"] for post in codecov.posts] == [base]
    assert (pushed.artifacts / "explorer-1" / "index.html").exists()

    # A converted test, untested code, and a cuda runner that has lost its GPU.
    origin.write("tests/test_new.py", "import lib\ndef test_two(device): assert lib.two() == 2")
    origin.write("lib/__init__.py", LIBRARY + "\n\ndef three():\n    return 3\n")
    head = adopt(origin, HARNESS + 'backend.cuda = { runs-on = "gpu", when = "label:gpu" }\nci.shards = 2')
    pull = Replay(origin, tmp_path / "pull", "pull_request", pull_request(head=head, base=base))
    plan = pull.plan()
    assert [pull.test(*each) for each in enumerate(plan)] == [True, True], pull.log
    assert "--harness-durations" in pull.log

    shutil.rmtree(pull.artifacts / "records-0-1")
    sent = len(codecov.posts)
    assert not pull.verdict(without=[MERGE, PATCH])
    assert f"{plan[0]['name']} left no record" in pull.log
    assert codecov.posts[sent:] == []

    pull.context["github"]["run_attempt"] = 2
    assert pull.test(0, plan[0])
    assert pull.verdict(without=[MERGE, UPLOAD]), pull.log
    assert "1 did not run: this plan defers cuda" in pull.log
    assert "50.00% of diff hit (target 75.00%)" in pull.log
    assert "::warning file=lib/__init__.py,line=10" in pull.log

    # A label that adds no job runs none again, and the gate passes on the records that passed before.
    event = pull_request("docs", head=head, base=base, action="labeled")
    other_label = Replay(origin, tmp_path / "other-label", "pull_request", event)
    assert other_label.plan() == []
    assert other_label.verdict(without=[MERGE, PATCH, UPLOAD]), other_label.log
    assert "1 did not run: this plan defers cuda" in other_label.log

    event = pull_request("docs", "gpu", head=head, base=base, action="labeled")
    labelled = Replay(origin, tmp_path / "labelled", "pull_request", event)
    for artifact in pull.artifacts.glob("records-*"):
        shutil.copytree(artifact, labelled.artifacts / artifact.name)
    *_, (index, cuda) = enumerate(labelled.plan())
    assert not labelled.test(index, cuda)
    assert "no NVIDIA GPU found" in labelled.log
    assert not labelled.verdict(without=[MERGE, PATCH, UPLOAD])


MATRIX = """
[tool.harness.ci]
torch = ["2.13", "latest"]
env = { WHO = "every job" }

[[tool.harness.ci.override]]
match = { torch = "latest" }
env = { WHO = "${{ secrets.NAME }}\\nin two lines" }
steps = [{ uses = "someone/action@v1" }]
setup = 'echo "set up for $WHO"'

[[tool.harness.ci.include]]
name = "nightly"
torch = "nightly"
env = { WHO = "nightly" }
when = ["merge-queue"]
allow-failure = true
"""
DEPENDS_ON_THE_JOB = """
    import os, lib

    def test_job(capsys):
        with capsys.disabled():
            print(f"<{os.environ['WHO']}>")
        if os.environ["WHO"] == "nightly":
            assert lib.two() == 3
"""


def test_a_merge_queue_with_a_torch_axis_and_a_job_that_may_fail(origin, tmp_path, codecov):
    origin.write("tests/test_job.py", DEPENDS_ON_THE_JOB)
    base = origin.git("rev-parse", "HEAD")
    head = adopt(origin, HARNESS + MATRIX)
    queue = Replay(origin, tmp_path / "queue", "merge_group", merge_group(head=head, base=base))
    queue.context["secrets"]["NAME"] = "it's $(me)"
    assert run_all(queue) == {
        "py3.11-ubuntu-latest-cpu-torch2.13": True,
        "py3.11-ubuntu-latest-cpu-torch-latest": True,
        "nightly": False,
    }, queue.log
    assert "<every job>" in queue.log
    assert "<it's $(me)\nin two lines>" in queue.log
    assert queue.log.count("set up for") == queue.log.count("set up for it's $(me)") == 1
    assert queue.used.count("someone/action") == 1

    assert queue.verdict(), queue.log
    assert "nightly" in queue.log
    [report] = codecov.reports["cpu"]
    assert '<line number="6" hits="0"' in report  # only the job that may fail reached it
    [post] = codecov.posts
    assert (post["commitid"], post["branch"]) == (head, f"gh-readonly-queue/main/pr-7-{base}")
    assert not queue.caches.exists()

    queue.context["github"]["run_attempt"] = 2
    shutil.rmtree(queue.artifacts / "records-1-1")
    assert not queue.verdict(without=[MERGE, UPLOAD])
    assert "py3.11-ubuntu-latest-cpu-torch-latest left no record" in queue.log


REPORTING = [MERGE, PATCH, UPLOAD]


def passes(replay):
    run_all(replay)
    return replay.verdict(without=REPORTING)


def test_a_lost_test_stays_red_until_it_runs_again(origin, tmp_path):
    skipping = "import pytest\ndef test_optional(): pytest.importorskip('absent')"
    origin.write("tests/test_optional.py", skipping)
    older = adopt(origin, HARNESS)
    first = Replay(origin, tmp_path / "first", "push", push())
    assert passes(first), first.log
    assert "There is no baseline" in first.log

    origin.write("tests/test_optional.py", "def test_optional(): pass")
    before = origin.commit()
    assert passes(Replay(origin, tmp_path / "runs", "push", push() | {"before": older}))

    # The red run does not become the baseline, so the next one is red too.
    origin.write("tests/test_optional.py", skipping)
    for name in ("loses", "next"):
        after = origin.commit()
        replay = Replay(origin, tmp_path / name, "push", push() | {"before": before})
        assert not passes(replay)
        assert "test_optional" in replay.log
        before = after

    # A pull request from before the test first ran has lost nothing.
    origin.git("checkout", "-qb", "old", older)
    pull = Replay(origin, tmp_path / "pull", "pull_request", pull_request(head=origin.commit(), base=before))
    assert passes(pull), pull.log


def test_a_scheduled_run_is_compared_with_the_last_of_its_kind(origin, tmp_path):
    """Pushes never run this job, so their records cannot show what it has lost."""
    night = 'ci.include = { name = "night", when = "schedule", env.NIGHT = "1" }'
    test = "import os, pytest\n@pytest.mark.skipif({!r} not in os.environ, reason='')\ndef test_slow(): pass"
    origin.write("tests/test_slow.py", test.format("NIGHT"))
    adopt(origin, HARNESS + night)
    assert passes(Replay(origin, tmp_path / "first", "schedule", SCHEDULE))
    origin.write("tests/test_slow.py", test.format("MISSPELT"))
    origin.commit()
    assert passes(Replay(origin, tmp_path / "push", "push", push()))
    second = Replay(origin, tmp_path / "second", "schedule", SCHEDULE)
    assert not passes(second)
    assert "test_slow" in second.log


def test_another_label_does_not_hide_the_failure_of_a_forks_labelled_job(origin, tmp_path):
    origin.write("tests/test_big.py", "import os\ndef test_big(): assert 'BIG' not in os.environ")
    big = 'ci.include = { name = "big", runs-on = "big", when = "label:big", env.BIG = "1" }'
    head = adopt(origin, HARNESS + f"backend.cpu.forks = true\n{big}")
    for labels in (["big"], ["big", "docs"]):
        event = pull_request(*labels, source="fork/repo", head=head, base=head, action="labeled")
        replay = Replay(origin, tmp_path / labels[-1], "pull_request", event)
        assert ("big" in run_all(replay)) == (labels == ["big"])
        assert not replay.verdict(without=REPORTING)
        assert "test_big" in replay.log


def test_a_pull_request_that_no_filter_matches_passes_and_says_that_nothing_ran(origin, tmp_path):
    base = adopt(origin, HARNESS + 'ci.if-changed = "!docs/**"')
    origin.write("docs/index.md", "")
    pull = Replay(origin, tmp_path / "docs", "pull_request", pull_request(head=origin.commit(), base=base))
    assert pull.plan() == []
    assert pull.verdict(), pull.log
    assert "No test ran" in pull.log

    origin.write("lib/__init__.py", "")
    pull = Replay(origin, tmp_path / "code", "pull_request", pull_request(head=origin.commit(), base=base))
    assert not passes(pull)
    assert "test_one" in pull.log


def test_a_pull_request_runs_only_what_its_change_can_reach(origin, tmp_path):
    origin.write("tests/test_two.py", "import lib\ndef test_two(): assert lib.two() == 2")
    base = adopt(origin, HARNESS + 'backend.cpu.select = "changed"')
    pushed = Replay(origin, tmp_path / "push", "push", push())
    assert passes(pushed), pushed.log

    # With nothing to run, no job starts, and one that did would not get as far as pytest.
    origin.write("README.md", "Read me.")
    head = origin.commit()
    event = pull_request(head=head, base=base)
    prose = Replay(origin, tmp_path / "prose", "pull_request", event)
    assert prose.plan() == [], prose.log
    assert prose.verdict(without=REPORTING), prose.log
    assert "2 unaffected" in prose.log
    [entry] = entries(load_config(origin.path), event)
    assert prose.test(0, entry)
    assert "nothing is installed or run" in prose.log
    event = pull_request("full-tests", head=head, base=base, action="labeled")
    [entry] = Replay(origin, tmp_path / "full", "pull_request", event).plan()
    assert not entry["selects"]

    origin.write("lib/__init__.py", LIBRARY.replace("return 2", "return 1 + 1"))
    pull = Replay(origin, tmp_path / "pull", "pull_request", pull_request(head=origin.commit(), base=base))
    [entry] = pull.plan()
    shutil.rmtree(pull.caches)  # a later attempt still has the baseline that Plan chose
    pull.context["github"]["run_attempt"] = 2
    assert pull.test(0, entry), pull.log
    assert "1 passed, 1 deselected" in pull.log
    assert pull.verdict(without=[PATCH, UPLOAD]), pull.log
    assert "1 unaffected" in pull.log


def test_verdict_waits_for_a_job_that_runs_outside(origin, tmp_path):
    python = "{}.{}".format(*sys.version_info)
    outside = 'ci.include = { name = "desk", runs-on = "outside" }\nbackend.cpu.forks = true'
    head = adopt(origin, HARNESS + f'{outside}\nci.python = "{python}"')
    for name in ("bare", "fork"):
        origin.git("clone", "-q", "--bare", ".", tmp_path / name)
    event = pull_request(source="fork/repo", head=head, base=head)
    pull = Replay(origin, tmp_path / "pull", "pull_request", event, url=tmp_path / "bare")
    assert run_all(pull) == {f"py{python}-ubuntu-latest-cpu": True}

    # What a fork pushes to itself does not count, nor what one of its jobs uploads.
    desk = Project(tmp_path / "desk", origin.machine)
    desk.env = origin.env
    desk.git("clone", "-q", tmp_path / "fork", ".")
    desk.nox("-s", "tests-cpu", "push").passed()
    shutil.copytree(desk.path / "harness-results", pull.artifacts / "records-9-1")
    assert not pull.verdict(without=REPORTING)
    assert f"gh run rerun {pull.context['github']['run_id']} --failed" in pull.log

    desk.git("remote", "set-url", "origin", tmp_path / "bare")
    shutil.rmtree(desk.path / "harness-results")
    desk.run(*shlex.split(re.search(r"`(nox .*?)`", pull.log)[1])).passed()
    pull.context["github"]["run_attempt"] = 2
    assert pull.verdict(without=REPORTING), pull.log
    assert "desk ran elsewhere, pushed by test <test@example.com>" in pull.log


def test_a_pull_request_from_before_the_harness_is_told_to_rebase(origin, tmp_path):
    head = origin.git("rev-parse", "HEAD")
    base = adopt(origin, HARNESS)
    pull = Replay(origin, tmp_path / "pull", "pull_request", pull_request(head=head, base=base))
    assert pull.plan() is None
    assert "rebase it" in pull.log


def run_step(origin, tmp_path, name, entry, command, **options):
    """Replay one test job, with another command in place of its own. Returns its log."""
    replay = Replay(origin, tmp_path / name, "push", {"repository": REPO}, **options)
    job = {"backend": "cuda", "python": sys.executable, "command": command, "job-timeout-minutes": 1}
    assert replay.test(0, job | entry), replay.log
    return replay.log


def test_only_a_job_with_a_cache_in_actions_leaves_the_runners_own(origin, tmp_path):
    adopt(origin, HARNESS)
    origin.env["PIP_CACHE_DIR"] = "/on/the/runner"
    show = 'echo "<$PIP_CACHE_DIR>"'
    assert "</on/the/runner>" in run_step(origin, tmp_path, "gpu", {"cache-key": ""}, show)
    assert "/.nox/pip-cache>" in run_step(origin, tmp_path, "cpu", {"cache-key": "pip"}, show)


def test_what_a_backend_compiles_is_kept_and_saved_again_only_when_it_has_grown(origin, tmp_path):
    adopt(origin, HARNESS.replace('"cuda"', '"simcuda"'))
    entry = {"build-cache-key": "built", "save-build-cache": True}
    build = 'cd "$HARNESS_CACHE_DIR" 2>/dev/null && echo "<$(ls)>"; mkdir -p "$HARNESS_CACHE_DIR/{}"'
    assert "<" not in run_step(origin, tmp_path, "first", entry, build.format("torch-a"))
    assert "<torch-a>" in run_step(origin, tmp_path, "same", entry, build.format("torch-a"))
    assert len(list((tmp_path / "caches").iterdir())) == 1
    run_step(origin, tmp_path, "newer", entry, build.format("torch-b"))
    assert "<torch-a\ntorch-b>" in run_step(origin, tmp_path, "last", entry, build.format("torch-b"))


def test_a_gpu_job_keeps_its_kernels_and_in_a_container_its_downloads(origin, tmp_path):
    adopt(origin, HARNESS + 'backend.cuda.runs-on = "gpu"\nci.container = "image"')
    folders = '"$PIP_CACHE_DIR" "$TRITON_CACHE_DIR" "$TORCHINDUCTOR_CACHE_DIR"'
    use = f'for each in {folders}; do echo -n "<$(ls "$each" 2>/dev/null)>"; mkdir -p "$each/kept"; done'
    entry = {"container": {"image": "image"}}
    origin.env.pop("PIP_CACHE_DIR", None)
    assert "<><><>" in run_step(origin, tmp_path, "first", entry, use)
    assert "<kept><kept><kept>" in run_step(origin, tmp_path, "same-machine", entry, use)

    entry |= {"kernel-cache-key": "kernels", "save-kernel-cache": True}
    run_step(origin, tmp_path, "saves", entry, use)
    shutil.rmtree(tmp_path / "tools")
    assert "<><kept><kept>" in run_step(origin, tmp_path, "new-machine", entry, use)


def test_the_download_cache_does_not_change_the_key_of_what_was_compiled(origin, tmp_path):
    adopt(origin, HARNESS.replace('"cuda"', '"simcuda"'))
    entry = {"cache-key": "uv", "save-cache": True, "build-cache-key": "built", "save-build-cache": True}
    fill = 'mkdir -p "$UV_CACHE_DIR" "$HARNESS_CACHE_DIR/shim" && touch "$UV_CACHE_DIR/.lock"'
    run_step(origin, tmp_path, "miss", entry, fill)
    assert "<shim>" in run_step(origin, tmp_path, "hit", entry, 'echo "<$(ls "$HARNESS_CACHE_DIR")>"')


def test_steps_after_the_tests_and_a_variable_that_only_a_step_can_fill_in(origin, tmp_path):
    declaration = """
        [tool.harness.ci]
        env.WHERE = "${{ runner.environment }}"
        steps-after = [{ run = 'echo "<passed>"' }, { run = 'echo "<on $WHERE>"', if = "always()" }]
    """
    adopt(origin, HARNESS + textwrap.dedent(declaration))
    replay = Replay(origin, tmp_path / "push", "push", push())
    [entry] = replay.plan()
    for index, command in enumerate(["true", "false"]):
        replay.log = ""
        replay.test(index, entry | {"command": command})
        assert "<on github-hosted>" in replay.log
        assert ("<passed>" in replay.log) == (command == "true")


def test_a_self_hosted_runner_installs_into_a_new_environment_for_each_job(origin, tmp_path):
    adopt(origin, HARNESS + 'backend.cuda.runs-on = "gpu"')
    # A stand-in for uv, whose environment's Python says what it is asked to do.
    make_environment = """
        for folder; do :; done
        mkdir -p "$folder/bin"
        printf '#!/bin/sh\\necho "$0 $*"\\n' > "$folder/bin/python"
        chmod +x "$folder/bin/python"
    """
    origin.machine.tool("uv", script=make_environment)
    for job in ("first", "second"):
        log = run_step(origin, tmp_path, job, {}, "true", installs=True, self_hosted=True)
        assert f"{job}/temp-1/harness/bin/python -m pip install pytest-accel-harness[nox] @ git+" in log


def test_pip_finds_the_harness_at_a_path_in_the_repository(origin, tmp_path, wheel):
    (origin.path / "vendor").mkdir()
    shutil.copy(wheel, origin.path / "vendor")
    adopt(origin, f'[tool.harness]\ninstall = "vendor/{wheel.name}"')
    origin.env |= {"PIP_DRY_RUN": "1", "PIP_NO_DEPS": "1", "PIP_IGNORE_INSTALLED": "1", "PIP_QUIET": "0"}
    assert "Would install pytest" in run_step(origin, tmp_path, "job", {}, "true", installs=True)

"""Codecov's real CLI, against a stand-in server on loopback."""

import json
import os
from dataclasses import replace
from types import SimpleNamespace

import pytest

from accel_harness.ci.codecov_cli import Destination, Uploader
from support.codecov import CLI, OIDC_TOKEN
from support.machine import T4
from support.plans import plan_text
from support.project import Project

TOKEN = "0f0f0f0f-secret-token"
HEAD = "a" * 40


@pytest.fixture(scope="module")
def measured(tmp_path_factory, tool):
    """A project with one record, of cpu and cuda. Its CLI logs each call."""
    folder = tmp_path_factory.mktemp("upload")
    project = Project(folder / "project", folder / "machine")
    project.machine.nvidia(T4)
    project.write("lib/__init__.py", "def f(kind):\n    if kind == 'cuda':\n        return 1\n")
    project.write("coverage.xml", "<coverage>a stray report</coverage>")
    project.tests("import lib\ndef test_a(device): lib.f(device.type)")
    project.sha = project.commit()
    project.pytest("--cov=lib", "--harness-out=out", "--harness-job=ran").passed()
    project.calls = folder / "calls.log"
    project.machine.tool(
        "codecovcli", script=f'echo "$@" >> {project.calls}\nexec {tool(CLI)}/codecovcli "$@"\n'
    )
    return project


@pytest.fixture
def uploader(measured, codecov):
    """For the tests that need only one command of the CLI."""
    destination = Destination(measured.sha, "own/repo", codecov.url, service="github")
    program = str(measured.machine.bin / "codecovcli")
    return Uploader(program, destination, measured.path, measured.env, timeout=60, say=print)


def plan(project, *jobs):
    text = plan_text(*(f"{name}:cpu" for name in jobs))
    return f"--plan={project.write('../plan.json', text)}"


def upload(project, codecov, *options, **env):
    ran = project.harness(
        "upload", "out", "--url", codecov.url, "--slug", "own/repo", "--json", *options, env=env
    )
    assert TOKEN not in ran.text
    return ran


def actions(project, fork):
    head = {
        "sha": HEAD,
        "ref": "fix",
        "label": "them:fix",
        "repo": {"full_name": "them/repo" if fork else "own/repo"},
    }
    event = project.write("../event.json", json.dumps({"pull_request": {"number": 7, "head": head}}))
    names = {
        "ACTIONS": "true",
        "EVENT_PATH": str(event),
        "REPOSITORY": "own/repo",
        "REF": "refs/pull/7/merge",
    }
    return {f"GITHUB_{name}": value for name, value in names.items()}


def test_one_upload_for_each_backend(measured, codecov):
    ran = upload(measured, codecov, CODECOV_TOKEN=TOKEN).passed()
    assert [(each["flag"], each["ok"]) for each in ran.json["uploads"]] == [("cpu", True), ("cuda", True)]
    sent = [(post["path"], post["flags"], post["commitid"], post["authorization"]) for post in codecov.posts]
    path = "/upload/github/own::::repo/upload-coverage"
    assert sent == [(path, [flag], measured.sha, f"token {TOKEN}") for flag in ("cpu", "cuda")]
    for flag, hit in (("cpu", 0), ("cuda", 1)):
        [report] = codecov.reports[flag]
        assert 'filename="lib/__init__.py"' in report
        assert f'<line number="3" hits="{hit}"' in report
    calls = measured.calls.read_text()
    assert TOKEN not in calls
    assert calls.count("--disable-telem") == calls.count("\n") >= 2


def test_a_refusal_exits_1_keeps_the_files_and_spares_the_other_uploads(measured, codecov):
    codecov.refusals = [401]
    ran = upload(measured, codecov, CODECOV_TOKEN=TOKEN)
    ran.refused(1, "the upload of cpu failed: HTTP 401", "refused token ***")
    assert [each["ok"] for each in ran.json["uploads"]] == [False, True]
    assert (measured.path / ran.json["uploads"][0]["file"]).is_file()


def test_it_backs_off_on_429(uploader, codecov, monkeypatch, capsys):
    monkeypatch.setattr("accel_harness.ci.codecov_cli.time", SimpleNamespace(sleep=lambda _: None))
    codecov.refusals = [429]
    assert uploader.send(uploader.upload_command("cpu", uploader.root / "coverage.xml"), TOKEN) is None
    assert "trying again in 2 s" in capsys.readouterr().out
    assert [post["flags"] for post in codecov.posts] == [["cpu"], ["cpu"]]


def test_a_silent_server_times_out(uploader, codecov):
    codecov.refusals = ["hang"]
    failure = replace(uploader, timeout=2).send(
        uploader.upload_command("cpu", uploader.root / "coverage.xml"), TOKEN
    )
    assert str(failure) == "no answer within 2 s"


def test_nothing_is_sent_while_a_planned_job_has_no_record(measured, codecov):
    ran = upload(measured, codecov, plan(measured, "ran", "lost"))
    ran.refused(1, "lost left no record, so nothing was sent")
    assert codecov.posts == []
    assert all((measured.path / each["file"]).is_file() for each in ran.json["uploads"])


@pytest.mark.parametrize(
    ("fork", "branch", "authorization"), [(True, "them:fix", None), (False, "fix", f"token {OIDC_TOKEN}")]
)
def test_pull_requests_use_oidc_unless_from_a_fork(measured, codecov, fork, branch, authorization):
    oidc = {
        "ACTIONS_ID_TOKEN_REQUEST_URL": f"{codecov.url}/id?v=2",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "bearer",
    }
    ran = upload(measured, codecov, CODECOV_TOKEN="", **actions(measured, fork), **oidc).passed()
    post = codecov.posts[0]
    assert (post["commitid"], post["branch"], post["pullid"], post["authorization"]) == (
        HEAD,
        branch,
        "7",
        authorization,
    )
    audience = codecov.url.replace(":", "%3A").replace("/", "%2F")
    assert codecov.token_requests == ([] if fork else [(f"/id?v=2&audience={audience}", "Bearer bearer")])
    assert OIDC_TOKEN not in ran.text + measured.calls.read_text()


def test_the_repository_can_come_from_the_remote(measured, codecov, request):
    measured.git("remote", "add", "origin", "git@github.com:own/other.git")
    request.addfinalizer(lambda: measured.git("remote", "remove", "origin"))
    measured.harness("upload", "out", "--url", codecov.url).passed()
    assert codecov.posts[0]["path"] == "/upload/github/own::::other/upload-coverage"


def test_a_dry_run_and_bad_input_send_nothing(measured, codecov):
    assert "--flag=cuda" in upload(measured, codecov, "--dry-run", CODECOV_TOKEN=TOKEN).passed().err
    upload(measured, codecov, "--sha=abc").refused(2, "40 hexadecimal digits")
    upload(measured, codecov, CODECOV_TOKEN=f"{TOKEN}\nmore").refused(2, "CODECOV_TOKEN holds")
    upload(measured, codecov, PATH=os.defpath).refused(2, "codecovcli is not on PATH")
    measured.harness("upload", "out", "--url", codecov.url).refused(2, "give --slug")
    assert codecov.posts == []


def test_a_simulated_backend_is_not_uploaded(project, codecov):
    project.write("lib/__init__.py", "A = 1")
    project.tests("import lib\ndef test_a(device): pass")
    project.commit()
    project.pytest("--cov=lib", "--harness-out=out", "--harness-backends=sim").passed()
    upload(project, codecov, "--dry-run").refused(2, "only sim ran")
    project.machine.install_torch()
    project.pytest("--cov=lib", "--harness-out=out", "--harness-backends=cpu").passed()
    assert [each["flag"] for each in upload(project, codecov, "--dry-run").passed().json["uploads"]] == [
        "cpu"
    ]

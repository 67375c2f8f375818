import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from accel_harness.ci.github.event import read_event
from accel_harness.ci.plan import read_plan
from accel_harness.config.declaration import load_config
from accel_harness.errors import HarnessError
from support.declaration import declared, entries
from support.events import MANUAL, SCHEDULE, merge_group, pull_request, push
from support.plans import plan_text, planned
from support.project import REPOSITORY

MONOREPO = REPOSITORY / "examples/monorepo"
NAMES = [f"n{number}" for number in range(300)]
PYTHONS = [f"3.11.{number}" for number in range(300)]
EVENTS = {
    "pull": pull_request("docs"),
    "labelled": pull_request("docs", "GPU"),
    "fork": pull_request("gpu", source="fork/repo"),
    "approved": pull_request("GPU", source="fork/repo", action="labeled"),
    "relabelled": pull_request("gpu", "docs", source="fork/repo", action="labeled"),
    "closed": pull_request("gpu", action="labeled", state="closed"),
    "queue": merge_group(),
    "default": push("trunk", default_branch="trunk"),
    "other": push("main", default_branch="trunk"),
    "schedule": SCHEDULE,
    "manual": MANUAL,
}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ('when = "label:Gpu"', "labelled fork approved relabelled closed manual"),
        ('when = "label:gpu", runs-on = "gpu"', "labelled manual"),
        ('when = "label:gpu", backend = "cuda"', "labelled approved manual"),
        ('when = "manual"', "manual"),
        ('when = "default-branch"', "default manual"),
        ('when = "push"', "default other manual"),
        ('when = ["schedule", "merge-queue"]', "queue schedule manual"),
        ('when = "pull-request", os = "macOS-14"', "pull labelled fork approved relabelled closed manual"),
        (
            'when = "pull-request", runs-on = { group = "a", labels = "ubuntu-latest" }',
            "pull labelled manual",
        ),
        ('when = "pull-request", backend = "cuda"', "pull labelled fork approved relabelled manual"),
    ],
)
def test_when_and_forks(settings, expected):
    config = declared(f"""
        backends = ["cpu", "cuda"]
        backend.cuda = {{ runs-on = "gpu", forks = true }}
        ci.include = {{ name = "it", {settings} }}
    """)
    running = [name for name, payload in EVENTS.items() if entries(config, payload)[-1]["name"] == "it"]
    assert running == expected.split()
    assert entries(config)[-1]["name"] == "it"


@pytest.mark.parametrize(
    ("label", "is_free", "has_simcuda"),
    [
        ("ubuntu-24.04-arm", True, True),
        ("windows-2025-vs2026", True, False),
        ("windows-11-vs2026-arm", True, False),
        ("xcode-27", True, False),
        ("macos-15-intel", True, False),
        ("macos-15-xlarge", False, False),
        ("macos-latest-large", False, False),
        ("ubuntu-22.04-gpu", False, True),
    ],
)
def test_what_a_hosted_label_says(label, is_free, has_simcuda):
    config = declared(f'backends = ["cpu", "simcuda"]\nci.os = ["ubuntu-latest", "{label}"]')
    assert any(job["runs-on"] == label for job in entries(config, EVENTS["fork"])) == is_free
    assert (
        any(job["runs-on"] == label and job["backend"] == "simcuda" for job in entries(config)) == has_simcuda
    )


def test_a_run_that_another_workflow_starts_has_every_job():
    config = declared('backends = "cpu"\nci.include = { name = "it", when = "schedule" }')
    assert len(entries(config, {"workflow": {"id": 1}, "workflow_run": {}})) == 2


def test_the_example_has_one_writer_for_each_cache_key():
    config = load_config(MONOREPO)
    plan = entries(config, EVENTS["default"])
    assert Counter(job["backend"] for job in plan) == {None: 2, "cpu": 12, "rocm": 4}
    assert "server / py3.12-ubuntu-latest-cpu-unit" in [job["name"] for job in plan]
    writers = Counter(job["cache-key"] for job in plan if job["save-cache"])
    assert writers == {job["cache-key"]: 1 for job in plan if job["backend"] == "cpu"}
    assert len(writers) == 6
    assert {job["cache-key"] for job in plan if job["backend"] == "rocm"} == {""}
    for name in EVENTS.keys() - {"default"}:
        assert not any(job["save-cache"] for job in entries(config, EVENTS[name]))


def test_jobs_share_a_cache_only_if_they_install_the_same():
    config = declared("""
        backends = "cpu"
        ci.torch = ["2.6", "latest"]
        ci.include = [{ name = "a", args = "-x" }, { name = "b", extras = "all" }, { torch = "nightly" }]
    """)
    old, latest, same, other, nightly = entries(config)
    assert len({job["cache-key"] for job in (old, latest, other)}) == 3
    assert (same["cache-key"], same["save-cache"]) == (old["cache-key"], False)
    assert nightly["cache-key"] == ""


def test_runners_shards_and_torch_builds():
    plan = entries(
        declared("""
            backends = ["cpu", "sim", "cuda", "mps", "xpu"]
            backend.mps.runs-on = "macos-latest"
            backend.xpu.runs-on = ["self-hosted", "windows"]
            backend.sim.torch-index = ""
            ci = { os = ["ubuntu-latest", "windows-2025"], shards = 2, exclude = { backend = "sim", os = "windows-2025" } }
        """)
    )
    assert [job["name"] for job in plan[:2]] == [f"py3.11-ubuntu-latest-cpu-{n}of2" for n in (1, 2)]
    assert "--harness-shard=2/2" in plan[1]["command"]
    assert [(job["runs-on"], job["cache-key"] != "") for job in plan[::2]] == [
        ("ubuntu-latest", True),
        ("windows-2025", True),
        ("ubuntu-latest", False),  # the default index's build, which is CUDA's
        ("macos-15", True),
        (["self-hosted", "windows"], False),
    ]


def test_simcuda_runs_on_linux_with_a_recent_cpu_build_and_gives_cuda_no_job():
    config = declared("""
        backends = ["simcuda", "cuda"]
        ci = { os = ["ubuntu-latest", "macos-15", "windows-2025"], torch = ["2.6", "latest"], shards = 2 }
    """)
    first, second = entries(config)
    assert first["name"] == "py3.11-ubuntu-latest-simcuda-torch-latest-1of2"
    assert first["cache-key"] != ""
    assert first["build-cache-key"] == second["build-cache-key"] != ""
    assert (first["save-build-cache"], second["save-build-cache"]) == (True, False)
    assert [job["save-build-cache"] for job in entries(config, EVENTS["fork"])] == [False, False]


def test_an_entry_holds_what_actions_needs_and_the_gate_reads_it_back(tmp_path):
    config = declared("""
        backends = "cpu"
        ci.lint = "ruff check"
        [[tool.harness.ci.include]]
        name = "it"
        torch = "2.6"
        runs-on = { group = "big", labels = "gpu" }
        container = { image = "cuda:12", options = "--gpus all" }
        env = { TOKEN = "${{ secrets.TOKEN }}" }
        timeout-minutes = 5
        allow-failure = true
    """)
    _, plain, included = plan = entries(config)
    keys = ("torch", "runs-on", "container", "timeout-minutes", "allow-failure")
    assert [plain[key] for key in keys] == [None, "ubuntu-latest", None, 60, False]
    assert [included[key] for key in keys] == [
        "2.6",
        {"group": "big", "labels": ["gpu"]},
        {"image": "cuda:12", "options": "--gpus all"},
        5,
        True,
    ]
    text = json.dumps({"include": plan})
    assert "secrets" not in text
    (tmp_path / "plan.json").write_text(text)
    assert read_plan(tmp_path / "plan.json") == [
        planned("py3.11-ubuntu-latest-cpu", "cpu", ".", "3.11"),
        planned("it", "cpu", ".", "3.11", "2.6", allow_failure=True),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ci.shards = 257", "GitHub allows 256"),
        ("ci.shards = 27_000_000", "more than 4096 combinations"),
        pytest.param(
            f"ci = {{ os = {NAMES}, packages = {NAMES}, python = {PYTHONS} }}", "more than 4096", id="axes"
        ),
        pytest.param(f"ci.include = {{ os = {NAMES}, python = {PYTHONS} }}", "more than 4096", id="include"),
        ('backends = "cuda"', "no test job; declare cpu"),
        ("ci.allow-failure = true", "no test job that must pass; take `allow-failure` off one"),
        ('ci.runs-on = "mine"', "its runner is kept from forks' pull requests"),
    ],
)
def test_too_many_jobs_or_none(text, message):
    with pytest.raises(HarnessError, match=message):
        entries(declared(text), EVENTS["fork"])


DEEP = "[" * 200_000


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (read_event, "", "not an Actions event payload: it is not valid JSON"),
        (read_event, "[]", "wrong type: expected an object, found a list"),
        (read_event, '{"pull_request": {"labels": [{}]}}', "'name' is missing"),
        (read_event, '{"pull_request": {"head": {"sha": 1}}}', "'sha' is of the wrong type"),
        (read_event, DEEP, "nested too deeply"),
        (read_plan, "{", "not a plan: it is not valid JSON"),
        (read_plan, "{}", "not a plan: the key 'include' is missing"),
        (read_plan, '{"include": [1]}', "expected an object, found a whole number"),
        (read_plan, '{"include": [{"name": "a"}]}', "the key 'backend' is missing"),
        (read_plan, '{"include": [{"name": [], "backend": "cpu"}]}', "'name' is of the wrong type"),
        (read_plan, '{"include": [{"name": "a", "backend": "cpu"}]}', "the key 'package' is missing"),
        (read_plan, plan_text("cpu").replace("false", '"no"'), "true or false"),
        (read_plan, DEEP, "not a plan: its values are nested too deeply"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_a_bad_event_or_plan(tmp_path, read, text, cause):
    (tmp_path / "file.json").write_text(text)
    with pytest.raises(HarnessError, match=cause):
        read(tmp_path / "file.json")


@pytest.mark.parametrize("read", [read_event, read_plan])
def test_an_endless_file_is_refused(read):
    with pytest.raises(HarnessError, match="larger than the limit of 32 MiB"):
        read(Path("/dev/zero"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_plan_that_powershell_has_saved(tmp_path, encoding):
    (tmp_path / "plan.json").write_text(plan_text("a:cpu") + "\r\n", encoding)
    assert [(job.name, job.backend) for job in read_plan(tmp_path / "plan.json")] == [("a", "cpu")]


def test_the_command_prints_one_line_in_which_users_text_stays_one_argument(project):
    project.declare("backends = ['cpu', 'cuda']\nci.suites = { \"it's $(a)\" = 'my tests; b' }")
    project.machine.tool("nox", script='printf "%s\\n" "$@"')
    ran = project.harness("matrix").passed()
    assert (list(ran.json), ran.out.count("\n")) == (["include"], 1)
    assert "cuda has no runner" in ran.err
    [job] = ran.json["include"]
    printed = project.run("sh", "-c", job["command"]).out.splitlines()
    assert printed[-2:] == ["--harness-job=py3.11-ubuntu-latest-cpu-it's $(a)", "my tests; b"]
    project.harness("matrix", "--event", project.write("event.json", DEEP)).refused(2, "not an Actions event")


def test_the_commands_run_each_package_apart_and_one_report_covers_all(project):
    shutil.copytree(
        MONOREPO, project.path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "harness-*")
    )
    project.commit()
    project.env |= {"NOX_DEFAULT_VENV_BACKEND": "none"}
    project.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-pharness -ppytest_cov"}
    project.env["PYTHONPATH"] += "".join(f":{path}" for path in project.path.glob("libs/*/src"))
    every = entries(load_config(project.path), pull_request())
    plan = [job for job in every if job["python"] == "3.11" and job["suite"] == "unit"]
    for job in plan:
        assert "1 passed" in project.run("sh", "-c", job["command"]).passed().out
    path = project.write("../plan.json", json.dumps({"include": plan}))
    report = project.harness("report", "harness-results", "--check", "--json", "--plan", path).passed().json
    assert report["deferred"] == ["libs/server/tests/unit/test_embed.py::test_unit_length[rocm]"]
    assert report["no_runner"] == ["libs/client/tests/unit/test_nearest.py::test_nearest[rocm]"]
    assert project.harness("coverage", "harness-results", "--json").json["total"]["missing"] == {
        "libs/client/src/embed_client/__init__.py": [13],
        "libs/server/src/embed_server/__init__.py": [11],
    }

"""The text of the generated workflow. test_replay.py runs it."""

import re
from pathlib import Path

import pytest
import yaml

from accel_harness.ci.remarks import remarks
from accel_harness.config.declaration import parse_config
from accel_harness.errors import HarnessError
from accel_harness.scaffold import codecov, workflow
from support.actions import evaluate, fill
from support.declaration import declared, entries
from support.events import MANUAL, SCHEDULE, pull_request
from support.project import REPOSITORY

PLAIN = 'install = "git+https://example.com/harness@v1"\n'
FULL = """
install = "git+https://example.com/harness@v1"
backends = ["cpu", "sim", "simcuda", "cuda", "rocm"]
backend.cuda = { runs-on = ["self-hosted", "gpu"], when = ["label:gpu", "schedule"], paths = "lib/cuda/**", forks = true }
backend.rocm.runs-on = { group = "amd" }

[tool.harness.ci]
branches = ["main", "release/*"]
shards = 2
schedule = ["41 16 * * MON-fri", "*/30 0,12 1 jan *"]
if-changed = "!docs/**"
steps-after = [{ run = "df -h", if = "always()" }]
lint = "ruff check"
setup = ["echo 'a: b' # c", "true"]
env = { HF_TOKEN = "${{ secrets.HF_TOKEN }}", N = 1, HF_HOME = "${{ runner.temp }}/hf" }

[[tool.harness.ci.override]]
match = { backend = "cuda" }
container = { image = "nvidia/cuda:12.8.1-base-ubuntu24.04", options = "--gpus all" }
env = { N = 2, KEY = "${{ secrets.KEY }}" }
setup = []
steps = [{ uses = "actions/data@3d3c42e5aac5ba805825da76410c181273ba90b1", with = { size = 2 }, if = "${{ !github.event.before || true }}" }]

[[tool.harness.ci.include]]
torch = "nightly"
allow-failure = true
"""
ELSEWHERE = """
backend.cpu = { runs-on = "outside", select = "changed" }
backend.xpu = { runs-on = "gpu--${{ github.run_id }}", launcher = "srun" }
"""
# The test jobs of three public libraries' workflows, said as declarations.
LIBRARIES = {path.stem: path.read_text() for path in Path(__file__).with_name("declarations").iterdir()}
COOKBOOK = re.findall(r"```toml\n(.*?)```", (REPOSITORY / "docs/cookbook.md").read_text(), re.DOTALL)


def generated(text):
    return yaml.safe_load(workflow.workflow_text(declared(text)))


def test_the_rules_that_the_workflow_keeps():
    found = generated(FULL)
    triggers = found[True]  # YAML 1.1 reads the key `on` as true
    assert set(triggers) == {"push", "pull_request", "merge_group", "schedule", "workflow_dispatch"}
    assert "labeled" in triggers["pull_request"]["types"]
    assert triggers["push"]["branches"] == ["main", "release/*"]
    assert triggers["schedule"] == [{"cron": "41 16 * * MON-fri"}, {"cron": "*/30 0,12 1 jan *"}]
    jobs = found["jobs"]
    steps = [step for job in jobs.values() for step in job["steps"]]
    assert all("timeout-minutes" in job for job in jobs.values())
    assert not any("${{" in step.get("run", "") for step in steps)
    assert all(step["continue-on-error"] for step in steps if "actions/cache" in step.get("uses", ""))
    uploads = [step for step in steps if "upload-" in step.get("uses", "")]
    assert all("github.run_attempt" in step["with"]["name"] for step in uploads)
    assert [name for name, job in jobs.items() if "CODECOV_TOKEN" in str(job)] == ["verdict"]
    assert (jobs["verdict"]["name"], jobs["verdict"]["if"]) == ("Verdict", "always()")


def test_a_plain_declaration_needs_only_githubs_own_actions():
    found = generated(PLAIN + 'ci.default-branch = "trunk"')
    assert found[True] == {
        "push": {"branches": ["trunk"]},
        "pull_request": None,
        "merge_group": None,
        "workflow_dispatch": None,
    }
    actions = [step["uses"] for job in found["jobs"].values() for step in job["steps"] if "uses" in step]
    assert all(action.startswith("actions/") for action in actions)


@pytest.mark.parametrize(
    ("backend", "environment", "expected"),
    [
        (None, "github-hosted", {"setup-python"}),
        ("cpu", "github-hosted", {"setup-python", "echo 'a: b' # c"}),
        ("rocm", "self-hosted", {"setup-uv", "echo 'a: b' # c"}),
        ("cuda", "github-hosted", {"setup-uv", "secrets.KEY", "safe.directory", "actions/data"}),
    ],
)
def test_each_job_runs_only_its_own_steps(backend, environment, expected):
    entry = next(entry for entry in entries(declared(FULL)) if entry["backend"] == backend)
    context = {"matrix": entry, "runner": {"environment": environment}}
    steps = generated(FULL)["jobs"]["test"]["steps"]
    text = "\n".join(
        str(value) for step in steps if evaluate(step.get("if", "true"), context) for value in step.values()
    )
    signs = {"setup-python", "setup-uv", "echo 'a: b' # c", "secrets.KEY", "safe.directory", "actions/data"}
    assert {sign for sign in signs if sign in text} == expected


def test_only_a_pull_requests_new_commit_cancels_a_run():
    def concurrency(name, run, **event):
        context = {"github": {"event_name": name, "run_id": run, "event": event}}
        return [fill(value, context) for value in generated(FULL)["concurrency"].values()]

    group, cancels = concurrency("pull_request", 1, action="synchronize", pull_request={"number": 7})
    assert cancels == "true"
    assert concurrency("pull_request", 2, action="labeled", pull_request={"number": 7}) == [group, "false"]
    # A run that waits in a group is cancelled by the next, so no two pushes share one.
    assert concurrency("push", 3)[0] != concurrency("push", 4)[0]


@pytest.mark.parametrize(
    ("install", "requirement"),
    [
        ("git+https://example.com/h@v1", "pytest-accel-harness[nox] @ git+https://example.com/h@v1"),
        (".", ".[nox]"),
        ("harness", "./harness[nox]"),
    ],
)
def test_the_harness_is_never_installed_by_a_bare_name(install, requirement):
    assert generated(f'install = "{install}"')["env"]["HARNESS_REQUIREMENT"] == requirement


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('ci.setup = "echo ${{ github.head_ref }}"', "ci.setup: Actions would paste"),
        (
            'ci.include = { name = "a", env.codecov_token = "x" }',
            "ci.include[0].env: test runners must not see",
        ),
        ('ci.override = { match = {}, env."A;B" = "x" }', "ci.override[0].env: 'A;B' is not the name of"),
        ("ci.env.A = \"${{ hashFiles('a') }}\"", "ci.env: 'A': variables are set before the checkout"),
        ('ci.steps-after = { id = "built", run = "true" }', "two steps with the id 'built'"),
        ('ci.steps = { id = "cache", run = "true" }', "two steps with the id 'cache'"),
    ],
)
def test_text_that_the_workflow_cannot_hold(text, message):
    with pytest.raises(HarnessError, match=re.escape(message)):
        generated(text)


@pytest.mark.parametrize(
    ("value", "is_in_job"),
    [
        ("${{ secrets.runner }}", True),
        ("${{ vars.A || 'runner.temp' }} runner.temp", True),
        ("${{ runner.temp }}/hf", False),
        ("${{ format('{0}}}', RUNNER['temp']) }}", False),
        ("${{ github.sha }} ${{ env.HOME }}", False),
    ],
)
def test_a_jobs_env_holds_only_what_github_can_fill_in_there(value, is_in_job):
    job = generated(f'ci.env.A = "{value}"')["jobs"]["test"]
    holder = job if is_in_job else job["steps"][0]
    assert holder["env"] == {"A": value}
    assert ("env" in job) == is_in_job


def test_a_lint_job_does_not_make_one_backends_variable_everyones():
    config = declared("""
        backends = ["cpu", "sim"]
        ci = { lint = "true", env.A = "${{ runner.temp }}", override = { match.backend = "sim", env.A = "b" } }
    """)
    steps = yaml.safe_load(workflow.workflow_text(config))["jobs"]["test"]["steps"][:2]
    for entry in entries(config):
        [step] = [step for step in steps if evaluate(step["if"], {"matrix": entry})]
        assert (step["env"]["A"] == "b") == (entry["backend"] == "sim")


@pytest.mark.parametrize("code", [0x7F, 0x85, 0x9F, 0xA0, 0x2028, 0x2029, 0xFEFF, 0xFFFF, 0x1F600])
def test_a_variable_reads_back_as_it_was_written(code):
    found = generated(f'ci.env.A = "a \\U{code:08x} b"')
    assert found["jobs"]["test"]["env"]["A"] == f"a {chr(code)} b"


def test_a_job_that_may_fail_is_not_cancelled_before_its_own_limit():
    text = 'backends = "cpu"\nci.include = { os = "mine", allow-failure = true, timeout-minutes = 480 }'
    limit = generated(text)["jobs"]["test"]["timeout-minutes"]
    required, optional = (evaluate(limit, {"matrix": entry}) for entry in entries(declared(text)))
    assert (required, optional > 480) == (60, True)


@pytest.mark.parametrize(
    ("written", "filled", "in_name"),
    [
        ('"cirun-gpu--${{ github.run_id }}"', "cirun-gpu--7", "cirun-gpu"),
        ('["runs-on=${{github.run_id}}/runner={a}"]', "runs-on=7/runner={a}", "runs-on/runner={a}"),
        (
            '{ group = "g", labels = ["codebuild-p-${{ github.run_id }}-${{ github.run_attempt }}", "big"] }',
            {"group": "g", "labels": ["codebuild-p-7-2", "big"]},
            "g-codebuild-p-big",
        ),
    ],
)
def test_each_job_fills_in_the_run_that_its_label_names(written, filled, in_name):
    text = f'backends = ["cpu", "cuda"]\nbackend.cuda.runs-on = {written}\nci.python = ["3.11", "3.12"]'
    runs_on = generated(text)["jobs"]["test"]["runs-on"]
    cpu, cuda, _, second = entries(declared(text))
    github = {"run_id": 7, "run_attempt": 2}
    found = [evaluate(runs_on, {"matrix": entry, "github": github}) for entry in (cpu, cuda)]
    assert found == ["ubuntu-latest", filled]
    assert cuda["name"] == f"py3.11-{in_name}-cuda"
    assert "run_id" not in cuda["cache-key"] + cuda["kernel-cache-key"]
    assert (bool(cuda["cache-key"]), bool(second["cache-key"])) == (True, False)  # room for one CUDA build


def test_only_an_unedited_workflow_counts_as_drifted(tmp_path):
    config, changed = declared(PLAIN, tmp_path), declared(PLAIN + 'ci.container = "a"', tmp_path)
    assert not workflow.has_drifted(config)
    path = tmp_path / workflow.PATH
    path.parent.mkdir(parents=True)
    path.write_text(workflow.change(config).content)
    assert (workflow.has_drifted(config), workflow.has_drifted(changed)) == (False, True)
    path.write_text(path.read_text() + "# mine\n")
    assert not workflow.has_drifted(changed)


@pytest.mark.parametrize("recipe", COOKBOOK, ids=range(len(COOKBOOK)))
def test_every_table_in_the_cookbook_does_something(tmp_path, recipe):
    config = parse_config(tmp_path / "pyproject.toml", recipe)
    for suite in config.ci.suites:
        for path in config.ci.suite_paths(suite):
            (tmp_path / path).mkdir(parents=True)
    assert len(entries(config)) > 1
    assert not [remark for remark in remarks(config) if remark.startswith("warning")]


@pytest.mark.parametrize(
    ("library", "counts"), [("botorch", [6, 6, 16]), ("torchjd", [11, 11, 11]), ("curvlinops", [1, 1, 1])]
)
def test_a_librarys_jobs_take_at_most_25_lines(tmp_path, library, counts):
    assert len(LIBRARIES[library].splitlines()) <= 25
    config = parse_config(tmp_path / "pyproject.toml", LIBRARIES[library])
    assert [len(entries(config, event)) for event in (pull_request(), SCHEDULE, MANUAL)] == counts
    assert remarks(config) == []


def test_outside_checkers_accept_the_generated_files(project, tool, actionlint):
    checkers = tool("zizmor==1.33.1", "check-jsonschema==0.40.0")
    configs = [declared(text, project.path) for text in (PLAIN, FULL, PLAIN + ELSEWHERE)]
    configs.append(declared(FULL.replace('"rocm"]', '"rocm", "xpu"]' + ELSEWHERE), project.path))
    configs += [
        parse_config(project.path / "pyproject.toml", recipe) for recipe in (*COOKBOOK, *LIBRARIES.values())
    ]
    workflows, settings = [], []
    for index, config in enumerate(configs):
        workflows.append(project.write(f".github/workflows/{index}.yml", workflow.change(config).content))
        settings.append(project.write(f"codecov-{index}.yml", codecov.change(config).content))
    project.run(actionlint, *workflows).passed()
    project.run(checkers / "zizmor", "--offline", *workflows).passed()
    for schema, paths in (("github-workflows", workflows), ("codecov", settings)):
        project.run(checkers / "check-jsonschema", "--builtin-schema", f"vendor.{schema}", *paths).passed()

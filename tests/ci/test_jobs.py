import shlex

import pytest

from accel_harness.ci.axes import MatrixPoint, settings_for
from accel_harness.ci.jobs import every_job, find_job, jobs_that_may_fail
from accel_harness.config.job_settings import Container, Runner
from accel_harness.errors import HarnessError
from support.declaration import declared

TWO_SUITES = 'ci.suites = { unit = "tests/unit", slow = "tests/slow" }\n'


def names(text):
    return [job.name for job in every_job(declared(text))]


def test_a_declaration_without_the_new_keys_keeps_its_names_and_commands():
    config = declared("""
        backends = "cpu"
        ci = { packages = ["libs/a", "libs/b"], suites.unit = "tests/unit", shards = 2, lint = "ruff check" }
    """)
    lint, first, *_ = every_job(config)
    assert (lint.name, lint.command) == ("a / lint", "nox -s 'lint(a)'")
    assert (first.name, first.torch) == ("a / py3.11-ubuntu-latest-cpu-unit-1of2", None)
    assert first.command == (
        "nox -s 'tests-cpu(a)' --force-python 3.11 -- "
        "'--harness-job=a / py3.11-ubuntu-latest-cpu-unit-1of2' --harness-shard=1/2 tests/unit"
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            'ci = { python = "3.10", torch = ["2.6", "2.6.0", "Latest", "latest"] }',
            [f"py3.10-ubuntu-latest-cpu-{torch}" for torch in ("torch2.6", "torch2.6.0", "torch-latest")],
        ),
        (
            'ci = { torch = ["2.6", "2.7", "2.8"], exclude = { torch = ["2.6", "2.8"] } }',
            ["py3.11-ubuntu-latest-cpu-torch2.7"],
        ),
        (
            'ci = { os = ["macOS-14", "macos-15", "windows-2025"], exclude = { os = "macos-*" } }',
            ["py3.11-windows-2025-cpu"],
        ),
        ('ci.runs-on = { group = "big" }', ["py3.11-big-cpu"]),
        (
            'ci.override = { match.backend = "cuda", runs-on = "t4" }',
            ["py3.11-ubuntu-latest-cpu", "py3.11-t4-cuda"],
        ),
        (
            TWO_SUITES + 'ci.override = { match.suite = "slow", runs-on = "big" }',
            ["py3.11-ubuntu-latest-cpu-unit", "py3.11-big-cpu-slow"],
        ),
        (
            'ci.override = { match.backend = "cuda", runs-on = "t4" }\nci.exclude.os = "t4"',
            ["py3.11-ubuntu-latest-cpu"],
        ),
    ],
)
def test_the_matrix(text, expected):
    assert names(f'backends = ["cpu", "cuda"]\n{text}') == expected


@pytest.mark.parametrize(
    ("include", "expected"),
    [
        ('name = "nightly", torch = "nightly"', ["nightly"]),
        ('python = "3.13"', ["py3.13-a-cpu-torch2.6-unit"]),
        ('os = "c", suite = "Slow"', ["py3.10-c-cpu-torch2.6-slow"]),
        ('backend = "cuda", runs-on = ["self-hosted", "t4"]', ["py3.10-self-hosted-t4-cuda-torch2.6-unit"]),
        ('name = "x", os = "c", suite = ["unit", "slow"]', ["x-unit", "x-slow"]),
        ('name = "x", shards = 2', ["x-1of2", "x-2of2"]),
    ],
)
def test_include_adds_jobs_that_exclude_does_not_take_out(include, expected):
    text = f"""
backends = ["cpu", "cuda"]
{TWO_SUITES}
ci.python = ["3.10", "3.12"]
ci.os = ["a", "b"]
ci.torch = ["2.6", "latest"]
ci.shards = 3
ci.exclude = {{}}
ci.include = [{{ {include} }}]
"""
    assert names(text) == expected


LAYERED = """
    backends = ["cpu", "cuda"]
    backend.cuda = { runs-on = "gpu", when = "label:gpu" }

    [tool.harness.ci]
    torch = ["2.6", "latest"]
    extras = ["test"]
    args = ["-x"]
    env = { A = "top", B = "top" }
    when = "pull-request"
    lint = "ruff check"
    setup = "make data"

    [[tool.harness.ci.override]]
    match = { backend = "cuda" }
    container = "cuda:12"
    env = { B = "cuda", C = "cuda" }
    args = ["-m", "gpu"]

    [[tool.harness.ci.override]]
    match = { backend = "cuda", torch = "latest" }
    env = { C = "latest" }
    args = []
    extras = []
    container = ""

    [[tool.harness.ci.override]]
    match = { os = "gpu" }
    timeout-minutes = 5

    [[tool.harness.ci.include]]
    name = "nightly"
    backend = "cuda"
    torch = "nightly"
    env = { A = "nightly" }
    when = []
    allow-failure = true
"""


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("lint", {"env": {"A": "top", "B": "top"}, "when": (), "setup": ()}),
        (
            "py3.11-ubuntu-latest-cpu-torch2.6",
            {"args": ("-x",), "when": ("pull-request",), "container": None, "timeout_minutes": 60},
        ),
        (
            "py3.11-gpu-cuda-torch2.6",
            {"args": ("-m", "gpu"), "when": ("label:gpu",), "extras": ("test",), "timeout_minutes": 5},
        ),
        (
            "py3.11-gpu-cuda-torch-latest",
            {"args": (), "extras": (), "container": None, "env": {"A": "top", "B": "cuda", "C": "latest"}},
        ),
        (
            "nightly",
            {
                "container": Container("cuda:12"),
                "when": (),
                "env": {"A": "nightly", "B": "cuda", "C": "cuda"},
            },
        ),
    ],
)
def test_a_later_value_replaces_an_earlier_one_and_env_merges(name, expected):
    settings = find_job(declared(LAYERED), name).settings
    assert {field: getattr(settings, field) for field in expected} == expected


def test_a_run_that_is_no_planned_job_gets_the_overrides_of_the_axes_that_it_has():
    config = declared(LAYERED)
    assert find_job(config, "tests-cuda") is None
    settings = settings_for(config, MatrixPoint("cuda"))
    assert (settings.args, settings.env["C"], settings.timeout_minutes) == (("-m", "gpu"), "cuda", 60)
    assert jobs_that_may_fail(config) == {"nightly"}


def test_a_selector_names_the_image_that_mps_really_runs_on():
    text = 'backends = "mps"\nbackend.mps.runs-on = "macos-latest"\nci.exclude.os = '
    assert names(text + '"macos-latest"') == ["py3.11-macos-15-mps"]
    assert names(text + '"macos-15"') == []


def test_no_override_moves_an_include_that_says_where_it_runs():
    config = declared("""
        backends = "cpu"
        ci.override = { match.backend = "cpu", runs-on = "big" }
        ci.include = [{ name = "moved" }, { name = "mac", os = "macos-15" }]
    """)
    assert [job.runner for job in every_job(config)] == [Runner(("big",))] * 2 + [Runner(("macos-15",))]


def test_a_suite_is_written_from_the_package_wherever_pytest_runs():
    config = declared("""
        backends = "cpu"
        ci = { working-directory = "tests", suites.all = ["tests", "tests/a.py::T::t[x/../y]", "src/lib", "-m", "a"] }
    """)
    [job] = every_job(config)
    assert shlex.split(job.command)[-5:] == [".", "a.py::T::t[x/../y]", "../src/lib", "-m", "a"]


def test_a_backend_has_no_job_with_a_torch_that_is_too_old_for_it():
    text = 'backends = "xpu"\nbackend.xpu.runs-on = "arc"\nci.torch = ["2.4", "2.10", "latest"]'
    assert names(text) == ["py3.11-arc-xpu-torch2.10", "py3.11-arc-xpu-torch-latest"]


@pytest.mark.parametrize(
    ("include", "message"),
    [
        ('backend = "rocm"', "ci.include[0]: the backend 'rocm' has no session; add it to `backends`"),
        ('backend = "xpu"', "ci.include[0]: xpu has no runner; give this job `runs-on`"),
        (
            'backend = "xpu", os = "arc", torch = "2.4"',
            "xpu cannot run this job: it needs torch 2.6 or newer",
        ),
        ('suite = "untit"', "ci.include[0]: unknown suite 'untit'; did you mean 'unit'?"),
        ('package = "server"', "ci.include[0]: unknown package 'server'"),
        (
            'args = "-x"',
            "ci: 2 jobs would be named 'py3.11-ubuntu-latest-cpu-unit'; give an `include` a `name`",
        ),
    ],
)
def test_an_include_that_cannot_work(include, message):
    with pytest.raises(HarnessError, match=r"pyproject\.toml: tool\.harness\.") as caught:
        names(f'backends = ["cpu", "xpu"]\n{TWO_SUITES}ci.include = [{{ {include} }}]')
    assert message in str(caught.value)

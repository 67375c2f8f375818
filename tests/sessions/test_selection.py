import pytest

from accel_harness.ci.axes import MatrixPoint
from accel_harness.config.declaration import load_config
from accel_harness.errors import HarnessError
from accel_harness.sessions.selection import as_outside_jobs, select, variables
from support.declaration import declared

DECLARATION = """
    backends = ["cpu", "sim"]
    [tool.harness.ci]
    python = ["3.10", "3.13"]
    torch = ["2.2", "2.6", "latest"]
    env = { DEVICE = "any", MINE = "declared", TOKEN = "${{ secrets.TOKEN }}" }
    exclude = [{ python = "3.13", torch = "2.2" }]
    [[tool.harness.ci.override]]
    match = { torch = "2.6" }
    args = ["-x"]
    env.DEVICE = "cpu"
    [[tool.harness.ci.include]]
    name = "nightly"
    torch = "nightly"
    args = ["-q"]
"""


@pytest.fixture
def config(project):
    project.declare(DECLARATION)
    return load_config(project.path)


@pytest.mark.parametrize(
    ("python", "arguments", "expected"),
    [
        ("3.10", ["-k", "a"], ("2.2", (), ("-k", "a"))),
        ("3.13", [], ("2.6", ("-x",), ())),
        ("3.10", ["--harness-torch", "2.6", "-v"], ("2.6", ("-x",), ("-v",))),
        ("3.10", ["--harness-job=mine"], ("2.2", (), ("--harness-job=mine",))),
        ("3.10", ["--harness-job=nightly"], ("nightly", ("-q",), ("--harness-job=nightly",))),
    ],
)
def test_the_arguments_select_the_job(config, python, arguments, expected):
    selected = select(config, MatrixPoint("cpu", python=python), arguments)
    assert (selected.torch, selected.settings.args, selected.arguments) == expected


@pytest.mark.parametrize(
    ("backend", "arguments", "message"),
    [
        ("cpu", ["--harness-torch=newest"], "expected a release"),
        ("sim", ["--harness-job=nightly"], "its command is: nox -s tests-cpu"),
        ("cpu", ["--harness-job=nightly", "--harness-torch=2.6"], "another run"),
    ],
)
def test_a_record_never_stands_for_another_job(config, backend, arguments, message):
    with pytest.raises(HarnessError, match=message):
        select(config, MatrixPoint(backend, python="3.10"), arguments)


@pytest.mark.parametrize(
    ("backend", "python", "arguments", "will_push", "expected"),
    [
        ("cuda", "3.11", [], False, ["py3.11.4-outside-cuda-1of2", "py3.11.4-outside-cuda-2of2"]),
        ("cuda", "3.12", [], True, []),
        ("cuda", "3.11", ["-k", "a"], True, []),
        ("cpu", "3.11", [], False, []),
        ("cpu", "3.11", ["--harness-baseline=base"], True, ["desk"]),
    ],
)
def test_a_bare_session_stands_for_its_outside_jobs(backend, python, arguments, will_push, expected):
    config = declared("""
        backend.cuda.runs-on = "outside"
        ci = { python = "3.11.4", shards = 2, include = { name = "desk", runs-on = "outside" } }
    """)
    axes = MatrixPoint(backend, python=python)
    found = as_outside_jobs(config, axes, select(config, axes, arguments), will_push=will_push)
    assert [each.job.name for each in found] == expected


def test_a_variable_that_is_set_stays(config):
    settings = select(config, MatrixPoint("cpu", python="3.13"), []).settings
    assert variables(settings, {}) == {"DEVICE": "cpu", "MINE": "declared"}
    assert variables(settings, {"DEVICE": "any", "MINE": "set"}) == {"DEVICE": "any", "MINE": "set"}

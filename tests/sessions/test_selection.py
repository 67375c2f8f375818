import pytest

from accel_harness.ci.axes import MatrixPoint
from accel_harness.config.declaration import load_config
from accel_harness.errors import HarnessError
from accel_harness.sessions.selection import select, variables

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


def test_a_variable_that_is_set_stays(config):
    settings = select(config, MatrixPoint("cpu", python="3.13"), []).settings
    assert variables(settings, {}) == {"DEVICE": "cpu", "MINE": "declared"}
    assert variables(settings, {"DEVICE": "any", "MINE": "set"}) == {"DEVICE": "any", "MINE": "set"}

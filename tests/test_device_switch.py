import pytest

from accel_harness.config.declaration import load_config
from accel_harness.device_switch import advice, find_switches, sure_switch
from support.machine import T4

OPTION = """
    import os

    def pytest_addoption(parser):
        parser.addoption("--device", default=os.environ.get("PKG_TEST_DEVICE", "cpu"))
        parser.addoption("--dtype", default="float32")
"""
VARIABLE = """
    import os

    ALLOWED = {"cpu", "cuda:0"}
    try:
        DEVICE = os.environ["TEST_DEVICE"]
    except KeyError:
        DEVICE = "cpu"
    IS_CUDA = DEVICE.startswith("cuda")
"""
ATTRIBUTE = """
    import unittest

    class BaseTest(unittest.TestCase):
        device = "cpu"
"""


def addoption(arguments):
    return f"def pytest_addoption(parser):\n    parser.addoption({arguments})\n"


def lines_to_add(text):
    """What stands between the advice's first and last blank line."""
    return text.partition("\n\n")[2].rpartition("\n\n")[0] + "\n"


@pytest.mark.parametrize(
    ("path", "source", "expected"),
    [
        ("conftest.py", OPTION, [("--device", "cuda", True)]),
        ("tests/conftest.py", OPTION, [("--device", "cuda", True)]),
        ("tests/unit/conftest.py", OPTION, [("--device", "cuda", False)]),
        ("conftest.py", addoption("'--device', default=None"), [("--device", "cuda", False)]),
        (
            "conftest.py",
            addoption("'--accelerator', default='cpu', choices=['cpu', 'gpu']"),
            [("--accelerator", "gpu", True)],
        ),
        ("conftest.py", addoption("'--runcuda', action='store_true'"), [("--runcuda", "cuda", True)]),
        ("conftest.py", addoption("'--no-cuda', action='store_true'"), []),
        ("conftest.py", addoption("'--device-id', default=0"), []),
        ("tests/settings.py", VARIABLE, [("TEST_DEVICE", "cuda:0", True)]),
        ("src/pkg/testing.py", "D = getenv(\n'PKG_DEVICE', 'cpu')", [("PKG_DEVICE", "cuda", True)]),
        ("tests/test_one.py", "D = os.getenv('DEVICE', 'cpu')", [("DEVICE", "cuda", False)]),
        ("tests/util.py", "D = os.getenv('CUDA_VISIBLE_DEVICES') or 'cpu'", []),
        ("tests/util.py", "D = os.getenv('TEST_DEVICE_COUNT', '1')", []),
        ("tests/util.py", "os.environ['TEST_DEVICE'] = 'cpu'", []),
        ("pkg/utils/testing.py", ATTRIBUTE, [("BaseTest.device", "cuda", False)]),
        ("tests/test_one.py", ATTRIBUTE, []),
        ("pkg/train.py", VARIABLE, []),
        ("benchmarks/conftest.py", OPTION, []),
        (".venv/lib/conftest.py", OPTION, []),
        ("conftest.py", OPTION + "    def broken(:\n", []),
    ],
)
def test_what_counts_as_a_switch(project, path, source, expected):
    project.write(path, source)
    found = find_switches(project.path)
    assert [(switch.name, switch.value_for("cuda"), switch.sure) for switch in found] == expected


def test_two_switches_leave_a_doubt_and_both_are_named(project):
    project.write("conftest.py", OPTION)
    project.write("tests/settings.py", VARIABLE)
    assert sure_switch(find_switches(project.path)) is None
    text = advice(load_config(project.path), "cuda")
    assert "the option --device (conftest.py:4)" in text
    assert "the environment variable TEST_DEVICE (tests/settings.py:5)" in text


def test_sim_is_reached_only_through_the_fixture(project):
    project.write("conftest.py", OPTION)
    text = advice(load_config(project.path), "sim")
    assert "--device" not in text
    assert "take sim out of `backends`" in text


def test_a_switch_that_cannot_name_the_device_is_not_offered(project):
    project.write("tests/settings.py", VARIABLE)
    assert advice(load_config(project.path), "mps").startswith("No switch")


@pytest.mark.parametrize(
    "overrides",
    [
        "",
        'override = [\n{ match = { backend = "cpu" }, timeout-minutes = 5 },\n]',
        '[[tool.harness.ci.override]]\nmatch = { backend = "cpu" }\ntimeout-minutes = 5',
    ],
)
def test_the_lines_set_the_switch_for_gpu_jobs_alone_and_keep_other_arguments(project, overrides):
    project.write("conftest.py", OPTION)
    path = project.declare(
        f'backends = ["cpu", "simcuda", "cuda"]\n[tool.harness.ci]\nargs = "-x"\n{overrides}\n'
    )
    text = advice(load_config(project.path), "simcuda")
    assert "pytest --harness-backends simcuda --device=cuda\n" in text
    if "the list `override`" in text:
        path.write_text(path.read_text().replace("},\n]", "},\n" + lines_to_add(text) + "]"))
    else:
        path.write_text(path.read_text() + lines_to_add(text))

    config = load_config(project.path)
    added = config.ci.override[-1]
    assert (added.match.backend, added.settings.args) == (("simcuda", "cuda"), ("-x", "--device=cuda"))
    assert "The declaration sets it" in advice(config, "simcuda")


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_the_recipe_for_a_class_attribute_acts_only_on_its_backend(faked, backend):
    project = faked
    project.machine.nvidia(T4)
    project.write("tests/base.py", ATTRIBUTE)
    conftest = project.write(
        "tests/conftest.py", "def pytest_configure(config):\n    config.was_configured = 1\n"
    )
    project.write(
        "tests/test_it.py",
        f"""
        from base import BaseTest

        def test_it(pytestconfig, device):
            assert pytestconfig.was_configured
            assert BaseTest.device == {backend!r}
        """,
    )
    text = advice(load_config(project.path), "cuda")
    assert "add this to tests/conftest.py" in text
    conftest.write_text(conftest.read_text() + lines_to_add(text))
    assert "1 passed" in project.pytest("--harness-backends", backend).passed().closing_line

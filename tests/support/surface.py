"""The public surface as a list of facts, one a line, read from the outside as a user's program would."""

import inspect
import re

import accel_harness
import accel_harness.nox

COMMANDS = ("doctor", "report", "coverage", "patch", "upload", "matrix", "known-failures", "init")
DECLARATION = """
    backends = ["cpu", "cuda"]
    source = "lib"
    backend.cuda = { runs-on = "gpu", known-failures = "known.txt" }
"""
SUITE = """
    import lib, pytest
    def test_a(device): lib.f(device.type == "cuda")
    def test_fails(): assert False
    def test_skips(): pytest.skip("not here")
"""


def python_facts():
    """Each name, each public attribute of a class, and each parameter with its kind and position."""
    owners = {name: getattr(accel_harness, name) for name in accel_harness.__all__}
    owners["nox.register"] = accel_harness.nox.register
    for name, value in owners.items():
        yield f"name {name}"
        if inspect.isfunction(value):
            yield from _parameters(name, value)
        elif inspect.isclass(value):
            yield from _class_facts(name, value)


def _class_facts(name, cls):
    if name in ("DeviceInfo", "Reason"):  # those that a backend constructs
        yield from _parameters(name, cls)
    attributes = {}
    for owner in reversed(cls.__mro__):
        if owner.__module__.startswith("accel_harness"):
            attributes |= {**dict.fromkeys(inspect.get_annotations(owner)), **vars(owner)}
    for attribute, value in attributes.items():
        if attribute.startswith("_"):
            continue
        yield f"name {name}.{attribute}"
        if inspect.isfunction(value):
            yield from _parameters(f"{name}.{attribute}", value)


def _parameters(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    required = []
    for position, parameter in enumerate(parameters):
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"parameter {name} {position} {parameter.name}"
            yield f"keyword {name} {parameter.name}"
        elif parameter.kind is parameter.KEYWORD_ONLY:
            yield f"keyword {name} {parameter.name}"
        else:
            continue
        if parameter.default is parameter.empty:
            required.append(parameter.name)
    yield f"requires {name} ({', '.join(required)})"


def pytest_facts(project):
    """The options, the marks and the fixtures."""
    project.declare()
    for option in re.findall(r"--harness-[\w-]+", project.pytest("--help").out):
        yield f"option pytest {option}"
    for mark in re.findall(r"@pytest\.mark\.((?:harness|requires)_\w+)", project.pytest("--markers").out):
        yield f"mark {mark}"
    for fixture in re.findall(
        r"^(\w+) .*-- .*plugin.fixtures", project.pytest("--fixtures").out, re.MULTILINE
    ):
        yield f"fixture {fixture}"


def command_facts(project):
    """Each command's options, and the path to each key of its JSON. The project must have a faked GPU."""
    project.declare(DECLARATION)
    project.write("known.txt", "")
    project.write("lib/__init__.py", "")
    base = project.commit()
    project.write("lib/__init__.py", "def f(gpu):\n    if gpu:\n        return 1\n    return 2\n")
    project.write("test_it.py", SUITE)
    project.commit()
    project.pytest("--cov=lib", "--cov-branch", "--harness-out=out")
    arguments = {
        "report": ["out"],
        "known-failures": ["out", "--backend=cuda"],
        "coverage": ["out"],
        "patch": ["out", "--base", base],
        "upload": ["out", "--dry-run", "--slug=owner/name"],
    }
    for command in COMMANDS:
        for option in re.findall(r"(?<![\w-])--[\w-]+", project.harness(command, "--help").out):
            yield f"option {command} {option}"
        for path in _key_paths(project.harness(command, *arguments.get(command, []), "--json").json):
            yield f"json {command} {path}"


def _key_paths(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from _key_paths(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from _key_paths(inner, f"{path}[]")


def job_and_session_names(project):
    """Branch rules and scripts refer to these."""
    project.write("noxfile.py", "import accel_harness.nox; accel_harness.nox.register()")
    for package in ("server", "client"):
        for suite in ("unit", "e2e"):
            project.write(f"libs/{package}/tests/{suite}/test_it.py", "")
    for job in project.harness("matrix", "--json").passed().json["include"]:
        yield f"job {job['name']}"
    for session in project.nox("--list", "--json").passed().json:
        yield f"session {session['session']}"

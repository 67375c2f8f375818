"""Fixtures with which real pip and uv fill real environments, from local indexes of stand-in wheels."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from accel_harness.errors import HarnessError
from accel_harness.hardware.registry import load_backend
from accel_harness.sessions.dependencies import Dependencies
from accel_harness.sessions.environment import SharedEnvironment
from accel_harness.sessions.indexes import TorchIndexes
from accel_harness.sessions.interpreter import Interpreter
from accel_harness.sessions.project import Project
from accel_harness.sessions.recipe import Recipe
from support.wheels import Index, write_package

# For each index: the local tag of its builds, and its releases of torch.
RELEASES = {
    "default": ("", ["2.6.0", "2.6.1", "2.7.0", "2.8.0", "2.9.0"]),
    "cpu": ("+cpu", ["2.6.0", "2.6.1", "2.8.0"]),
    "new": ("+cu130", ["2.7.0", "2.8.0"]),
    "old": ("+cu126", ["2.6.0", "2.7.0", "2.8.0", "2.9.0"]),
    "nightly": ("+cpu", ["2.10.0.dev1", "2.10.0.dev2"]),
}


@pytest.fixture(scope="module")
def indexes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("indexes")
    made = {name: Index(folder / name) for name in (*RELEASES, "bare", "empty")}
    for name, (tag, releases) in RELEASES.items():
        for release in releases:
            made[name].add_torch(release + tag, cuda=None if tag == "+cpu" else "12.6")
            made[name].add("torchvision", f"0{release[1:]}{tag}", f"torch=={release}")
    made["bare"].add_torch("2.8.0+cpu")
    default = made["default"]
    default.add("timm", "1", "torchvision")
    default.add("holds-back", "1", "torch<2.6.1")
    for version in ("1", "2"):
        default.add("helper", version)
        default.add("coverage", version)
    made["cpu"].add("helper", "1")
    return made


@pytest.fixture(scope="module")
def base():
    return Interpreter.ask(Path(sys.executable))


class Sessions:
    """Prepares environments as a test session does, and keeps what was said and run."""

    def __init__(self, folder, indexes, base):
        self.project = folder / "my project"
        self.nox_folder = folder / ".nox"
        self.nox_folder.mkdir()
        self.indexes = indexes
        self.base = base
        self.name = "tests"
        self.env = {}
        self.options = SimpleNamespace(reuse_venv="no", no_install=False)
        self._runner = SimpleNamespace(global_config=self.options)

    def prepare(self, *index_names, backend="cpu", optional=False, **changes):
        self.said, self.commands = [], []
        urls = tuple(self.indexes[name].url for name in index_names)
        usual = Recipe(
            Project.at(self.project),
            (),
            Dependencies(),
            None,
            TorchIndexes(urls, optional),
            "uv",
            None,
            {},
            None,
        )
        environment = SharedEnvironment(self, self.nox_folder, self.base, replace(usual, **changes))
        self.python = environment.prepare(load_backend(backend))
        return self.python.versions()

    def write(self, tables, *requires, installable=False):
        """The project's pyproject.toml, with these dependencies and then these lines."""
        text = f'[project]\nname = "lib"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = {list(requires)}\n'
        write_package(self.project, "lib", *requires, pyproject=text + tables)
        if not installable:
            (self.project / "pyproject.toml").write_text(text + tables)

    def log(self, message):
        self.said.append(message)

    warn = log

    def run(self, command, env, silent):
        self.commands.append(command)
        env = {name: value for name, value in env.items() if value is not None}
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        if done.returncode:
            raise HarnessError(done.stdout + done.stderr)


@pytest.fixture
def sessions(tmp_path, indexes, base, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_", "PYTHON")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("VIRTUALENV_SYMLINK_APP_DATA", "1")  # Every pip is then one, compiled once.
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    monkeypatch.setenv("PIP_INDEX_URL", indexes["default"].url)
    monkeypatch.setenv("UV_DEFAULT_INDEX", indexes["default"].url)
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    made = Sessions(tmp_path, indexes, base)
    monkeypatch.setattr("nox.command.run", made.run)
    write_package(made.project, "lib")
    monkeypatch.chdir(made.project)
    return made

"""The few operations that building an environment takes, which pip and uv each provide."""

from __future__ import annotations

import abc
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import nox
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from accel_harness.errors import HarnessError
from accel_harness.sessions import dependencies
from accel_harness.sessions.activation import activated, python_in, run_command
from accel_harness.sessions.dependencies import Dependencies
from accel_harness.sessions.project import Project


class ResolutionError(HarnessError):
    """The installer found no set of versions that meets the request. The message is its own."""


@dataclass(frozen=True)
class InstallRequest:
    """What to resolve or install."""

    arguments: tuple[str, ...]
    constraints: tuple[str, ...] = ()
    torch_index: str | None = None
    pins: Mapping[str, Version] = field(default_factory=dict)  # exact builds, from `torch_index` if it is set
    ignored_sources: tuple[str, ...] = ()  # packages to which the project's own sources do not apply
    resolution: str | None = None
    isolated: bool = True  # False: build with the packages of the environment itself

    @property
    def pin_lines(self) -> list[str]:
        """The pins as requirements. `==2.8.0` would also match 2.8.0+cu126."""
        return [f"{name}==={version}" for name, version in self.pins.items()]


class Installer(abc.ABC):
    """Fills the virtual environment in one folder, for one project. Made for one build, and then dropped."""

    def __init__(
        self, session: nox.Session, folder: Path, project: Project, variables: Mapping[str, str]
    ) -> None:
        self.session = session
        self.folder = folder
        self.project = project
        self.variables = activated(folder, variables)

    @property
    def python(self) -> Path:
        """The environment's Python."""
        return python_in(self.folder)

    @abc.abstractmethod
    def create(self, python: Path) -> None:
        """Make an empty environment from this Python."""

    @abc.abstractmethod
    def newest(
        self, index: str | None, name: str, versions: SpecifierSet, python: str | None = None
    ) -> Version | None:
        """The newest of these versions that this very index has, whatever the project allows.

        None is the installer's own index. `python`, such as "3.12", stands in for the environment's.
        """

    @abc.abstractmethod
    def resolve(self, request: InstallRequest) -> dict[str, Version]:
        """The version of each package that `install` would leave. Raises `ResolutionError`."""

    @abc.abstractmethod
    def install(self, request: InstallRequest) -> None:
        """Install, or end the session with the installer's output."""

    @abc.abstractmethod
    def reinstall(self, name: str, *arguments: str) -> None:
        """Build and install a package anew, though its version is the same."""

    def project_arguments(self, extras: Sequence[str]) -> list[str]:
        """The arguments that install the project with these extras."""
        return dependencies.project_arguments(self.project, extras)

    def group_arguments(self, group: str) -> list[str]:
        """The arguments that install one of the project's dependency groups."""
        arguments = []
        for line in dependencies.group_requirements(self.project, group):
            arguments += dependencies.line_arguments(line)
        return arguments

    def locked_versions(self, needed: Dependencies, *, with_torch: bool) -> list[str]:
        """The constraints of the project's lock file, if this installer reads one."""
        return []

    def _run(self, *command: str | Path, **variables: str | None) -> None:
        run_command(self.session, command, {**self.variables, **variables}, silent=True)

    def _capture(self, *command: str | Path, **variables: str | None) -> subprocess.CompletedProcess[str]:
        """Run a command for its output. A variable whose value is None is unset."""
        env = {**os.environ, **self.variables, **variables}
        return subprocess.run(
            command,
            env={name: value for name, value in env.items() if value is not None},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )

    def _write(self, name: str, lines: Sequence[str]) -> str:
        """Write a requirements file in the environment, and return its URL."""
        path = self.folder / name
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return path.as_uri()  # uv splits a path at its spaces.

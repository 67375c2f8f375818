"""Install with pip."""

from __future__ import annotations

import json
import re
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import nox
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from accel_harness.sessions.installers import Installer, InstallRequest, ResolutionError
from accel_harness.sessions.interpreter import Interpreter
from accel_harness.sessions.project import Project


class Pip(Installer):
    """pip, as virtualenv puts it in the environment."""

    def __init__(
        self, session: nox.Session, folder: Path, project: Project, variables: Mapping[str, str]
    ) -> None:
        super().__init__(session, folder, project, variables)
        self._listings: dict[tuple[str | None, str, str | None], list[Version]] = {}

    def create(self, python: Path) -> None:
        self._run(sys.executable, "-m", "virtualenv", "--no-periodic-update", "--python", python, self.folder)

    def newest(
        self, index: str | None, name: str, versions: SpecifierSet, python: str | None = None
    ) -> Version | None:
        key = (index, name, python)
        if key not in self._listings:
            self._listings[key] = self._list(*key)
        return max(versions.filter(self._listings[key]), default=None)

    def resolve(self, request: InstallRequest) -> dict[str, Version]:
        report = self.folder / "resolution.json"
        done = self._capture(
            *self._install_command(request), "--dry-run", "--ignore-installed", "--report", report
        )
        if done.returncode:
            # pip explains a conflict on stdout, after its progress.
            _, heading, conflict = done.stdout.partition("The conflict is caused by:")
            raise ResolutionError(f"{done.stderr.strip()}\n{heading}{conflict}".strip())
        versions: dict[str, Version] = {}
        for item in json.loads(report.read_bytes())["install"]:
            versions[canonicalize_name(item["metadata"]["name"])] = Version(item["metadata"]["version"])
        return versions

    def install(self, request: InstallRequest) -> None:
        self._run(*self._install_command(request))

    def reinstall(self, name: str, *arguments: str) -> None:
        if name in Interpreter.ask(self.python).distributions():
            self._run(self.python, "-m", "pip", "uninstall", "--yes", name)
        self.install(InstallRequest(arguments))

    def _install_command(self, request: InstallRequest) -> list[str | Path]:
        command: list[str | Path] = [self.python, "-m", "pip", "install", *request.arguments, "--no-compile"]
        if constraints := [*request.constraints, *request.pin_lines]:
            command += ["-c", self._write("constraints.txt", constraints)]
        if request.torch_index:
            # In the last file, since `--index-url` in a file drops every index that was given before it.
            command += ["-r", self._write("torch-index.txt", [f'--extra-index-url "{request.torch_index}"'])]
        if not request.isolated:
            command.append("--no-build-isolation")
        return command

    def _list(self, index: str | None, name: str, python: str | None) -> list[Version]:
        command = [str(self.python), "-m", "pip", "index", "versions", name, "--pre", "--retries", "2"]
        if python:
            command += ["--python-version", python]
        with tempfile.TemporaryDirectory() as empty:
            variables = {"PIP_QUIET": "0"}
            if index:
                # These replace any other sources in pip's configuration. Empty ones would not.
                variables.update(
                    PIP_INDEX_URL=index, PIP_EXTRA_INDEX_URL=index, PIP_FIND_LINKS=Path(empty).as_uri()
                )
            done = self._capture(*command, **variables)
        listed = re.search(r"^Available versions: (.+)$", done.stdout, re.MULTILINE)
        if listed is None:
            return []
        return [Version(word) for word in listed[1].split(",")]

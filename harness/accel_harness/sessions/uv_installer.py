"""Install with uv."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import nox
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from accel_harness.config.locate import read_toml
from accel_harness.errors import HarnessError
from accel_harness.sessions import package_sources, poetry, uv_settings
from accel_harness.sessions.dependencies import Dependencies
from accel_harness.sessions.installers import Installer, InstallRequest, ResolutionError
from accel_harness.sessions.interpreter import Interpreter
from accel_harness.sessions.project import Project
from accel_harness.sessions.torch_packages import TORCH_ADD_ONS, TORCH_FAMILY, without_build_tag

_SUPPORTED_UV = SpecifierSet(">=0.10")
_VARIABLES_THAT_LIMIT_VERSIONS = ("UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE", "UV_TORCH_BACKEND")
_VARIABLES_THAT_ADD_INDEXES = ("UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")


class Uv(Installer):
    """uv: the one on PATH if its version will do, or else one installed for this build.

    uv takes a package only from the first index that has it, which keeps a stranger's package from
    replacing a private one. PyTorch's indexes also hold old copies of common packages, so they can be
    neither first nor last. Hence torch is installed by itself, and the project then goes over it with
    only its own indexes. `--torch-backend` would do that too, but not for a nightly index or a mirror.
    """

    def __init__(
        self, session: nox.Session, folder: Path, project: Project, variables: Mapping[str, str]
    ) -> None:
        super().__init__(session, folder, project, {**variables, "UV_PYTHON": str(folder)})
        self._settings = uv_settings.read(project)
        self._program = self._find_program()

    def create(self, python: Path) -> None:
        self._run(self._program, "venv", "--no-project", "--python", python, self.folder)

    def newest(
        self, index: str | None, name: str, versions: SpecifierSet, python: str | None = None
    ) -> Version | None:
        options = ["--no-deps", "--resolution=highest", f"--exclude-newer-package={name}=false"]
        options += ["--project", uv_settings.write(self._settings.for_queries(index), self.folder / "query")]
        unset = list(_VARIABLES_THAT_LIMIT_VERSIONS)
        if index:
            options += ["--index", index, "--default-index", index, "--index-strategy=first-index"]
            unset += _VARIABLES_THAT_ADD_INDEXES
        if python:
            # Without `--python`, uv would download that Python.
            options += ["--python-version", python, "--python", str(self.python)]
        query = self._write("query.txt", [f"{name}{versions}"])
        done = self._capture(
            self._program, "pip", "compile", query, *options, "--color=never", **dict.fromkeys(unset)
        )
        return _versions_in(done.stdout).get(name)

    def resolve(self, request: InstallRequest) -> dict[str, Version]:
        # uv lists only what would change, and there may be a torch for the project's build already.
        again = [f"--reinstall-package={name}" for name in TORCH_FAMILY if not request.isolated]
        done = self._capture(
            *self._install_command(request), *again, "--dry-run", "--color=never", **self._variables(request)
        )
        if done.returncode:
            raise ResolutionError(done.stderr.strip())
        return _versions_in(done.stderr)

    def install(self, request: InstallRequest) -> None:
        if request.torch_index:
            # What torch has brought from its index is chosen again, by the project's own rules.
            sourced = package_sources.names_with_source(self.project)
            again = []
            for name in self._install_pins(request):
                again.append(
                    f"--reinstall-package={name}" if name in sourced else f"--upgrade-package={name}"
                )
            request = replace(request, arguments=(*request.arguments, *again), torch_index=None)
        self._run(*self._install_command(request), **self._variables(request))

    def reinstall(self, name: str, *arguments: str) -> None:
        self.install(InstallRequest((*arguments, "--reinstall-package", name)))

    def project_arguments(self, extras: Sequence[str]) -> list[str]:
        project = self.project
        arguments = super().project_arguments(extras)
        if not project.is_installable and package_sources.uv_sources(project) and project.table("project"):
            # Sources apply only to the requirements that uv reads from pyproject.toml itself.
            arguments = ["-r", str(project.folder / "pyproject.toml")]
            arguments += [f"--extra={name}" for name in extras]
        return [*arguments, *self._poetry_sources(poetry.MAIN_GROUP, extras)]

    def group_arguments(self, group: str) -> list[str]:
        requirements = super().group_arguments(group)  # It also refuses an unknown group.
        if package_sources.uv_sources(self.project):
            return ["--group", f"{self.project.folder / 'pyproject.toml'}:{group}"]
        return [*requirements, *self._poetry_sources(group)]

    def locked_versions(self, needed: Dependencies, *, with_torch: bool) -> list[str]:
        lock = self.project.uv_lock
        if lock is None:
            return []
        # torch's own dependencies differ from build to build, so they are left to the resolver.
        constraints = []
        for line in self._export(needed, *(f"--prune={name}" for name in TORCH_FAMILY)):
            is_add_on = line.partition("==")[0] in TORCH_ADD_ONS
            constraints.append(without_build_tag(line) if is_add_on else line)
        if with_torch:
            exported = self._export(needed)
            for name in TORCH_FAMILY:
                pins = [without_build_tag(line) for line in exported if line.startswith(f"{name}==")]
                constraints += pins or _locked_range(lock, name)
        return constraints

    def _poetry_sources(self, group: str, extras: Sequence[str] = ()) -> list[str]:
        """The arguments that take a group's packages from the sources that Poetry's table gives them."""
        translated = package_sources.poetry_sources_for_uv(self.project, group, extras)
        if translated is None:
            return []
        folder = uv_settings.write(translated, self.folder / translated["project"]["name"])
        return ["-r", str(Path(folder, "pyproject.toml"))]

    def _export(self, needed: Dependencies, *options: str) -> list[str]:
        done = self._capture(
            *(self._program, "export", "--project", self.project.folder, "--frozen", "--no-default-groups"),
            *("--no-emit-local", "--no-hashes", "--no-header", "--no-annotate", "--color=never"),
            *(f"--extra={name}" for name in needed.extras),
            *(f"--group={name}" for name in needed.groups),
            *options,
        )
        if done.returncode:
            raise HarnessError(f"cannot use {self.project.uv_lock}:\n{done.stderr.strip()}")
        return done.stdout.splitlines()

    def _install_pins(self, request: InstallRequest) -> list[str]:
        """Install torch and its companions alone. Return the names of the packages that came with them."""
        python = Interpreter.ask(self.python)
        before = python.versions()
        alone = replace(request, arguments=tuple(request.pin_lines), resolution=None, isolated=True)
        self._run(*self._install_command(alone), **self._variables(alone))
        return sorted(python.versions().keys() - before.keys() - request.pins.keys())

    def _install_command(self, request: InstallRequest) -> list[str | Path]:
        command: list[str | Path] = [self._program, "pip", "install", *request.arguments]
        if request.resolution:
            command += ["--resolution", request.resolution]
        if not request.isolated:
            command.append("--no-build-isolation")
        if request.torch_index:
            command.append("--index-strategy=unsafe-first-match")
            # A mirror may have no upload dates. The release was chosen under `exclude-newer` all the same.
            command += [f"--exclude-newer-package={name}=false" for name in request.pins]
        if "torch" in request.ignored_sources and self._settings.has_torch_backend:
            settings = self._settings.without_torch_backend()
            command += ["--project", uv_settings.write(settings, self.folder / "settings")]
        return command

    def _variables(self, request: InstallRequest) -> dict[str, str | None]:
        """Add to the lists in uv's variables. The option for the same list would replace the user's."""
        lists = {
            "UV_INDEX": [request.torch_index, *package_sources.priority_indexes(self.project)],
            "UV_NO_SOURCES_PACKAGE": request.ignored_sources,
            "UV_CONSTRAINT": [self._write("constraints.txt", [*request.constraints, *request.pin_lines])],
        }
        if overrides := package_sources.poetry_torch_overrides(self.project, request.ignored_sources):
            lists["UV_OVERRIDE"] = [self._write("overrides.txt", overrides)]
        environ = {**os.environ, **self.variables}
        variables: dict[str, str | None] = {}
        for name, words in lists.items():
            variables[name] = _joined([*words, environ.get(name)])
        if "torch" in request.ignored_sources:
            variables["UV_TORCH_BACKEND"] = None
        return variables

    def _find_program(self) -> str:
        wanted = _SUPPORTED_UV & self._settings.required_version
        if found := shutil.which("uv"):
            done = subprocess.run([found, "--version"], capture_output=True, text=True, check=False)
            words = done.stdout.split()
            if len(words) > 1 and Version(words[1]) in wanted:
                return found
        self.session.install(f"uv{wanted}")
        return shutil.which("uv", path=self.session.bin) or "uv"


def _joined(words: Sequence[str | None]) -> str | None:
    return " ".join(filter(None, words)) or None


def _locked_range(lock: Path, name: str) -> list[str]:
    """A constraint for a package that the lock has only in extras or groups that were not selected."""
    releases = []
    for package in read_toml(lock).get("package", ()):
        if package["name"] == name and "version" in package:
            releases.append(Version(Version(package["version"]).public))
    if not releases:
        return []
    return [f"{name}>={min(releases)},<={max(releases)}"]


def _versions_in(output: str) -> dict[str, Version]:
    """Read `name==version` from each line that uv lists, with or without a plus before it."""
    pins = re.findall(r"^(?: \+ )?([\w.-]+)==(\S+)", output, re.MULTILINE)
    return {name: Version(version) for name, version in pins}

"""The test environments, which sessions share and which last from one call of nox to the next."""

from __future__ import annotations

import json
import os
import shutil
from dataclasses import asdict, dataclass, replace
from datetime import date
from pathlib import Path

import filelock
import nox

from accel_harness.hardware.backend import Backend
from accel_harness.sessions import fingerprints, nox_compat, verification
from accel_harness.sessions.activation import python_in
from accel_harness.sessions.bytecode import write_bytecode
from accel_harness.sessions.indexes import NIGHTLY
from accel_harness.sessions.installers import Installer
from accel_harness.sessions.interpreter import Interpreter
from accel_harness.sessions.package_sources import why_pip_cannot_install
from accel_harness.sessions.pip_installer import Pip
from accel_harness.sessions.recipe import Recipe, install_harness, install_project, rebuild_in_place
from accel_harness.sessions.uv_installer import Uv

_STAMP = "harness-stamp.json"

_built_by_this_process: set[Path] = set()


@dataclass(frozen=True)
class Stamp:
    """The fingerprints of what an environment was built from."""

    requirements: str
    harness: str | None


class SharedEnvironment:
    """The environment for one recipe and one Python, in a folder of .nox/ that is named after both.

    A session makes this object and calls `prepare`, which holds a lock while it works. The folder is
    built anew if it has no stamp, or if the project's requirements have changed. If only the harness or
    the sources of an extension module have, that one package is installed again. The stamp is written
    last, so a build that fails or is interrupted is never used.
    """

    def __init__(self, session: nox.Session, nox_folder: Path, base: Interpreter, recipe: Recipe) -> None:
        self._session = session
        self._base = base
        self._recipe = _choose_installer(session, recipe)
        inputs = replace(
            self._recipe,
            project=replace(recipe.project, pyproject={}),
            siblings=(),
            harness=None,
            variables=fingerprints.build_variables([recipe.project, *recipe.siblings], recipe.variables),
        )
        self.folder = (
            nox_folder / f"harness-py{base.version}-{fingerprints.digest(base.installation, asdict(inputs))}"
        )
        # An editable build leaves its extension modules in the checkout, where every environment sees them.
        self._last_build = nox_folder / f"harness-build-{fingerprints.digest(recipe.project.folder)}"

    def prepare(self, backend: Backend) -> Interpreter:
        """Bring the environment up to date, and return its Python."""
        with filelock.FileLock(f"{self.folder}.lock"):
            if nox_compat.wants_no_install(self._session) and self._read_stamp():
                self._session.log(f"Using {self.folder} as it is")
            else:
                self._update(backend)
        python = Interpreter.ask(python_in(self.folder))
        self._session.log(f"It has Python {python.version} and {python.torch or 'no torch'}")
        return python

    def _update(self, backend: Backend) -> None:
        old, new = self._read_stamp(), self._current_stamp()
        is_forced = (
            nox_compat.wants_new_environments(self._session) and self.folder not in _built_by_this_process
        )
        if is_forced or old is None or old.requirements != new.requirements:
            self._session.log(f"Building {self.folder}")
            self._build(backend)
            _built_by_this_process.add(self.folder)
        else:
            self._session.log(f"Reusing {self.folder}")
            self._refresh(harness_changed=old.harness != new.harness)
        if build := self._extension_build():
            self._last_build.write_text(build, encoding="utf-8")
        (self.folder / _STAMP).write_text(json.dumps(asdict(new)), encoding="utf-8")

    def _build(self, backend: Backend) -> None:
        self._last_build.unlink(missing_ok=True)
        if self.folder.exists():
            (self.folder / _STAMP).unlink(missing_ok=True)
            shutil.rmtree(self.folder)
        installer = self._installer()
        installer.create(self._base.path)
        python = Interpreter.ask(installer.python)
        install_project(self._session, installer, python, self._recipe)
        if self._recipe.harness:
            install_harness(self._session, installer, python, self._recipe.harness)
        verification.check_builds(self._session, Interpreter.ask(installer.python), backend)
        write_bytecode(python, self._recipe.installer)

    def _refresh(self, *, harness_changed: bool) -> None:
        build = self._extension_build()
        is_stale = build and not (self._last_build.is_file() and self._last_build.read_text("utf-8") == build)
        if not (harness_changed or is_stale):
            return
        (self.folder / _STAMP).unlink()
        installer = self._installer()
        python = Interpreter.ask(installer.python)
        if is_stale:
            rebuild_in_place(installer, python, self._recipe.project)
        if harness_changed and self._recipe.harness:
            install_harness(self._session, installer, python, self._recipe.harness)
        write_bytecode(python, self._recipe.installer)

    def _installer(self) -> Installer:
        kind = Uv if self._recipe.installer == "uv" else Pip
        return kind(self._session, self.folder, self._recipe.project, self._recipe.variables)

    def _current_stamp(self) -> Stamp:
        recipe = self._recipe
        lines = recipe.declared.requirements if recipe.declared else ()
        variables = {**os.environ, **recipe.variables}
        requirements = fingerprints.of_requirements([recipe.project, *recipe.siblings], lines, variables)
        if recipe.torch == NIGHTLY:
            requirements += f" {date.today()}"
        return Stamp(requirements, recipe.harness and fingerprints.of_harness(recipe.harness))

    def _read_stamp(self) -> Stamp | None:
        try:
            stamp = Stamp(**json.loads((self.folder / _STAMP).read_bytes()))
        except (OSError, TypeError, ValueError):
            return None
        if not python_in(self.folder).exists():
            return None
        return stamp

    def _extension_build(self) -> str | None:
        """What the extension modules in the checkout must have been built from, if there are any."""
        sources = fingerprints.of_compiled_sources(self._recipe.project)
        return sources and f"{self.folder.name} {sources}"


def _choose_installer(session: nox.Session, recipe: Recipe) -> Recipe:
    if recipe.installer == "pip":
        for project in (recipe.project, *recipe.siblings):
            if why := why_pip_cannot_install(project):
                session.log(f"Installing with uv, since {why}, which pip would not follow.")
                return replace(recipe, installer="uv")
    return recipe

"""The `lint` session."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path

import nox

from accel_harness.config.declaration import Config
from accel_harness.sessions.dependencies import group_names, group_requirements
from accel_harness.sessions.installers import InstallRequest
from accel_harness.sessions.package_sources import why_pip_cannot_install
from accel_harness.sessions.project import Project
from accel_harness.sessions.session_names import WORKFLOW_VARIABLE
from accel_harness.sessions.uv_installer import Uv

_LINTERS = frozenset(("black", "flake8", "isort", "mypy", "pre-commit", "pylint", "pyright", "ruff"))


def run_lint(session: nox.Session, config: Config, folder: Path, arguments: list[str]) -> None:
    """Run the declared command in a shell, in the package's folder."""
    command = " ".join([config.ci.lint or "", *map(shlex.quote, arguments)])
    projects = [Project.at(folder), Project.at(config.root)]
    session.chdir(folder)
    if session.venv_backend != "none":
        _install_tools(session, projects, command)
    shell = ("cmd", "/c") if sys.platform == "win32" else ("sh", "-c")
    # Without the variable, `lint = "nox -s lint"` reaches the project's own session, and not this one again.
    session.run(*shell, command, env={WORKFLOW_VARIABLE: None}, external=True)


def _install_tools(session: nox.Session, projects: list[Project], command: str) -> None:
    with_group = [project for project in projects if "lint" in group_names(project)]
    project = (with_group or projects)[0]
    if with_group:
        tools = group_requirements(project, "lint")
    else:
        # Any other word in the command could be the name of a stranger's package.
        tools = sorted(_LINTERS.intersection(command.split()))
    if not tools:
        return
    if why_pip_cannot_install(project) is None:
        session.install(*tools)
        return
    uv = Uv(session, Path(session.virtualenv.location), project, {})
    if with_group:
        tools = uv.group_arguments("lint")
    uv.install(InstallRequest(tuple(tools)))

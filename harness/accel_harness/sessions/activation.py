"""Run commands in a shared environment. `session.run` would put its own, empty one first on PATH."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import nox
import nox.command


def python_in(environment: Path) -> Path:
    """The Python of the virtual environment in this folder."""
    if os.name == "nt":
        return environment / "Scripts" / "python.exe"
    return environment / "bin" / "python"


def activated(environment: Path, variables: Mapping[str, str]) -> dict[str, str]:
    """Add the variables that make `python`, and the programs that a build or a test starts, its own."""
    scripts = python_in(environment).parent
    path = os.pathsep.join([str(scripts), variables.get("PATH") or os.environ.get("PATH", "")])
    return {**variables, "PATH": path, "VIRTUAL_ENV": str(environment)}


def run_command(
    session: nox.Session,
    command: Sequence[str | Path],
    variables: Mapping[str, str | None],
    *,
    silent: bool = False,
) -> None:
    """Log and run the command, and end the session if it fails. A variable whose value is None is unset."""
    nox.command.run(command, env=environment_for(session, variables), silent=silent)


def environment_for(session: nox.Session, variables: Mapping[str, str | None]) -> dict[str, str | None]:
    """Every variable of a command that the session runs. None stands for one that is to be unset."""
    unset = {name: None for name, value in session.env.items() if value is None}
    return {**os.environ, **unset, "NOX_CURRENT_SESSION": session.name, **variables}

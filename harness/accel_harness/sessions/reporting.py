"""The `report`, `upload` and `push` sessions, which run the `harness` command on the records."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from pathlib import Path

import nox

from accel_harness.sessions import nox_compat
from accel_harness.sessions.missing_records import why_records_are_missing

_CODECOV_CLI = "codecov-cli>=11.3,<12"
# Runs the copy that registered the sessions, installed or not, and imports nothing from the working folder.
_START = (
    "import sys; sys.path = [*filter(None, sys.path), {folder!r}]; "
    "from accel_harness.cli import main; sys.exit(main())"
)


def run_report(session: nox.Session, results: Path, arguments: list[str]) -> None:
    """Show coverage and then the verdict, which a low total must not keep back."""
    if nox_compat.wants_install_only(session):
        return
    missing = why_records_are_missing(results)
    if not any(results.rglob("*.jsonl")) and not arguments:
        session.error(missing or f"there is no record in {results}; run a tests session first")
    outputs = ("--coverage", str(results / "coverage"), "--html", str(results / "index.html"))
    has_passed = _harness(session, "report", str(results), "--check", *outputs, *arguments)
    if missing:
        session.error(f"the report is incomplete: {missing}")
    if not has_passed:
        session.error("`harness report` failed; see above")


def run_upload(session: nox.Session, results: Path, arguments: list[str]) -> None:
    """Upload to Codecov. Its CLI holds click to an old release, so it has this environment to itself."""
    if session.venv_backend != "none":
        session.install(_CODECOV_CLI)
    if not _harness(session, "upload", str(results), *arguments):
        session.error("`harness upload` failed; see above")


def run_push(session: nox.Session, results: Path, arguments: list[str]) -> None:
    """Hand in the records, also after a failure, so that Verdict shows it."""
    if not _harness(session, "push", str(results), *arguments):
        session.error("`harness push` failed; see above")


def _harness(session: nox.Session, *arguments: str) -> bool:
    """Whether the command succeeded. `session.run` would print the line that starts it if it failed."""
    if nox_compat.wants_install_only(session):
        return True
    session.log(f"harness {shlex.join(arguments)}")
    start = _START.format(folder=str(Path(__file__).parents[2]))
    path = os.pathsep.join([*(session.bin_paths or ()), *os.get_exec_path()])
    done = subprocess.run(
        [sys.executable, "-c", start, *arguments], env={**os.environ, "PATH": path}, check=False
    )
    return done.returncode == 0

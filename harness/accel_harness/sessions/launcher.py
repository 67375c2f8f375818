"""Run pytest through a job's `launcher`, such as srun, and cancel it if the session is cancelled."""

from __future__ import annotations

import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import nox
import nox.command

from accel_harness.config.job_settings import JobSettings
from accel_harness.errors import HarnessError
from accel_harness.sessions.activation import environment_for
from accel_harness.watchdog import kill_group

VARIABLE = "HARNESS_LAUNCHER"

_SECONDS_TO_CANCEL = 60
# Reads a process group's id, and sends it SIGTERM when stdin closes, which happens however nox ends.
_CANCELLER = """
import os, signal, sys
getattr(os, "killpg", os.kill)(int(sys.stdin.read()), signal.SIGTERM)
"""


def launcher_for(settings: JobSettings, environ: Mapping[str, str]) -> Sequence[str]:
    """The declared launcher, unless the variable gives another. Empty means that the tests run here."""
    if VARIABLE not in environ:
        return settings.launcher
    try:
        return shlex.split(environ[VARIABLE])
    except ValueError as error:
        raise HarnessError(f"{VARIABLE}: {error}") from None


def is_installed(launcher: Sequence[str], folder: Path, variables: Mapping[str, str]) -> bool:
    """Whether this machine has the program. A path to one starts at `folder`, where pytest runs."""
    program = launcher[0]
    if Path(program).name != program:
        program = str(folder / program)
    return shutil.which(program, path=variables.get("PATH")) is not None


def launch(session: nox.Session, command: Sequence[str], variables: Mapping[str, str], results: Path) -> None:
    """Run the command, and end the session if it fails or adds no record to `results`.

    It gets SIGTERM in place of the terminal's Ctrl-C, which srun takes as a request for the job's status.
    """
    session.log(shlex.join(command))
    before = set(results.glob("*.jsonl"))
    env = {name: value for name, value in environment_for(session, variables).items() if value is not None}
    if status := _run_or_cancel(session, command, env):
        session.warn(f"{command[0]} ended with status {status}")
        raise nox.command.CommandFailed(f"Returned code {status}")
    if not set(results.glob("*.jsonl")) - before:
        advice = "it must wait for the tests, and run them where this folder has the same path"
        raise HarnessError(f"the launcher {command[0]} has ended, and {results} has no new record; {advice}")


def _run_or_cancel(session: nox.Session, command: Sequence[str], env: Mapping[str, str]) -> int:
    with subprocess.Popen(
        [sys.executable, "-ISc", _CANCELLER],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,  # out of reach of a signal to nox's process group
    ) as canceller:
        assert canceller.stdin is not None
        try:
            process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, start_new_session=True)
        except OSError as error:
            raise HarnessError(f"cannot run the launcher {command[0]}: {error.strerror}") from None
        try:
            canceller.stdin.write(b"%d" % process.pid)
            process.wait()
        except KeyboardInterrupt:
            canceller.stdin.close()
            try:
                process.wait(_SECONDS_TO_CANCEL)
            except subprocess.TimeoutExpired:
                kill_group(process.pid)
                session.warn("The launcher ignored SIGTERM and was killed. Its job may still be running.")
            raise
        canceller.kill()
    return process.returncode

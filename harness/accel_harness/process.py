"""Run a program that may never return."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from accel_harness.watchdog import kill_group


class Finished(NamedTuple):
    status: int
    output: str  # stdout and stderr together

    @property
    def last_line(self) -> str:
        lines = self.output.strip().splitlines()
        return lines[-1].strip()[:300] if lines else "no output"


def run(
    command: Sequence[str], *, timeout: float, env: Mapping[str, str], cwd: Path | None = None
) -> Finished:
    """Like `subprocess.run`, which waits for ever on a process that a driver has made unkillable.

    Output goes to a file, because a grandchild could hold a pipe open.
    """
    with tempfile.TemporaryFile() as output:
        process = start(command, output, env=env, cwd=cwd)
        try:
            status = process.wait(timeout)
        except BaseException:
            abandon(process)
            raise
        output.seek(0)
        return Finished(status, output.read().decode(errors="replace"))


def start(
    command: Sequence[str], output: IO[bytes], *, env: Mapping[str, str], cwd: Path | None = None
) -> subprocess.Popen[bytes]:
    """Start a program in a session of its own, for `abandon`, with stdout and stderr going to one file."""
    return subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.STDOUT,
        env=env,
        cwd=cwd,
        start_new_session=True,
    )


def abandon(process: subprocess.Popen[bytes]) -> None:
    """Kill a process that has its own session, with all that it started, and wait only briefly."""
    kill_group(process.pid)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(2)

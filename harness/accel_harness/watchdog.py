"""Clean up after a process that is killed, and so cannot do it itself.

The watchdog is this file, run as a program. It waits for its stdin to close, which happens however its
parent ends. No thread or signal handler would do: neither runs while native code holds the GIL.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

# A watched process writes its stack when it gets this, if it has asked faulthandler to. Windows has none.
STACK_SIGNAL: int | None = getattr(signal, "SIGUSR2", None)
_TIME_TO_WRITE_A_STACK = 0.3


class StackCopy(NamedTuple):
    """Where a watched process writes its stack, and where that is to be kept, under which first line."""

    source: str
    destination: str
    heading: str


class Watchdog:
    """Deletes a temporary file or folder if this process dies before `close`.

    First it asks `leader` for its stack, kills it with its process group, and keeps the stack.
    """

    def __init__(self, path: Path, leader: int | None = None, stack: StackCopy | None = None) -> None:
        orders = json.dumps([str(path), leader, stack])
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, orders],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # out of reach of a signal to our process group
        )

    def trigger(self) -> None:
        """Have it act now, as if this process had died."""
        self._process.communicate()

    def close(self) -> None:
        """End the watchdog, which then does nothing."""
        with self._process:
            self._process.kill()


def ask_for_stack(process: int) -> None:
    """Signal a process to write its stack, and give it a moment."""
    if STACK_SIGNAL is not None:
        with contextlib.suppress(OSError):
            os.kill(process, STACK_SIGNAL)
            time.sleep(_TIME_TO_WRITE_A_STACK)


def kill_group(leader: int) -> None:
    """Kill a process that has its own session, with all that it started."""
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            os.kill(leader, signal.SIGTERM)
        else:
            os.killpg(leader, signal.SIGKILL)


def _watch(path: str, leader: int | None, stack: list[str] | None) -> None:
    sys.stdin.read()
    if leader:
        ask_for_stack(leader)
        kill_group(leader)
    if stack:
        source, destination, heading = stack
        with contextlib.suppress(OSError):
            Path(destination).write_bytes(f"{heading}\n".encode() + Path(source).read_bytes())
    if Path(path).is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        Path(path).unlink(missing_ok=True)


if __name__ == "__main__":
    _watch(*json.loads(sys.argv[1]))

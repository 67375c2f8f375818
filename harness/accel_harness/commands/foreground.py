"""Run a command so that its caller cannot tell it from this process: same streams, signals and status."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence

from accel_harness.commands.output import say

_PR_SET_PDEATHSIG = 1
# Answers each signal's number with whether that signal is pending, and clears it.
_WITNESS = """
import os, signal
while asked := os.read(0, 1):
    os.write(1, b"y" if signal.sigtimedwait(asked, 0) else b"n")
"""


def become(command: Sequence[str]) -> int:
    """Replace this process with the command. Returns a status only if it cannot, as on Windows."""
    try:
        if sys.platform == "win32":
            return subprocess.call(command)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would too
            signal.signal(number, signal.SIG_DFL)
        os.execvp(command[0], list(command))
    except OSError as error:
        return _could_not_start(command, error)


def run(command: Sequence[str]) -> int:
    """Run the command as a child, pass signals on to it, and return its `returncode`. Needs Linux.

    It stays in this process group, so a shell's job control and a terminal's keys reach it directly.
    """
    passed_on = {signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}
    awaited = {*passed_on, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if the caller ignores it, none would be sent
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)

    def prepare_child() -> None:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # which this process cannot pass on
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    try:
        child = subprocess.Popen(command, close_fds=False, preexec_fn=prepare_child)
    except OSError as error:
        return _could_not_start(command, error)
    # The signals stay blocked afterwards, so that a late one cannot take the place of the child's status.
    with contextlib.closing(_GroupWitness()) as witness:
        while child.poll() is None:
            number = signal.sigwait(awaited)
            if number == signal.SIGCHLD:
                continue
            child_has_it = witness.received(number) and os.getpgid(child.pid) == os.getpgrp()
            if not child_has_it:
                child.send_signal(number)
    return child.returncode


class _GroupWitness:
    """An idle process in this group, by which to tell a signal to the group from one to this process alone.

    A terminal and Jupyter interrupt the whole group. Passing that on would interrupt the command twice, the
    second time inside its `finally` blocks. The witness inherits blocked signals, so they stay pending in it.
    """

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-ISc", _WITNESS]
            self._process = subprocess.Popen(command, stdin=theirs.fileno(), stdout=theirs.fileno())

    def received(self, number: int) -> bool:
        """Whether it has received this signal since it was last asked."""
        try:
            self._socket.send(bytes([number]))
            return self._socket.recv(1) == b"y"
        except OSError:  # somebody has killed it
            return False

    def close(self) -> None:
        """End the process."""
        self._process.kill()
        self._process.wait()
        self._socket.close()


def end_like(returncode: int) -> int:
    """Return a child's exit status, or die of the signal that killed it. A shell acts on the difference."""
    if returncode >= 0:
        return returncode
    import resource  # Windows has none

    number = -returncode
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # our core would replace the child's
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    signal.raise_signal(number)
    return 128 + number  # a container's first process survives it


def _could_not_start(command: Sequence[str], error: OSError) -> int:
    """Say why, and return the status that a shell would."""
    advice = ""
    if command[0].endswith(".py"):
        advice = f"; for a script, write `harness run -- python {command[0]}`"
    say(f"error: cannot run {command[0]!r}: {error.strerror}{advice}")
    return 127 if isinstance(error, FileNotFoundError) else 126

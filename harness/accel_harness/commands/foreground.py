"""Run a command so that its caller cannot tell it from this process: same streams, signals and status."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Sequence

from accel_harness.commands.output import say

_SI_KERNEL = 0x80  # the `si_code` of a signal that no process sent, such as a terminal's Ctrl-C
_PR_SET_PDEATHSIG = 1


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
    from_keys = {signal.SIGINT, signal.SIGQUIT}
    awaited = {*from_keys, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
    awaited.add(signal.SIGCHLD)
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
    while child.poll() is None:
        received = signal.sigwaitinfo(awaited)
        child_has_it = received.si_signo in from_keys and received.si_code == _SI_KERNEL
        if received.si_signo != signal.SIGCHLD and not child_has_it:
            child.send_signal(received.si_signo)
    return child.returncode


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

"""Record how the process really ends. GPU runtimes are known to crash after pytest has said its last word."""

from __future__ import annotations

import ctypes
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from accel_harness.records.lines import ExitLine


def record_clean_exit(record: Path, status: int) -> bool:
    """Have this status added to the record if the process exits normally. False if that is not possible.

    No Python code runs late enough to know that. So the line goes into a C stream and is not flushed:
    the C library does it last of all, after Python's shutdown and every library's destructors.
    """
    if sys.platform == "win32":
        return False
    libc = ctypes.CDLL(None)
    libc.fopen.restype = ctypes.c_void_p
    stream = libc.fopen(os.fsencode(record), b"a")
    if stream is None:
        return False
    libc.fputs(_encoded(status), ctypes.c_void_p(stream))
    return True


def before_abrupt_exit(action: Callable[[int], object]) -> Callable[[], None]:
    """Have `os._exit` call this first, with its status. Returns the way to undo that.

    Some suites end that way on purpose, and so does pytest-timeout when a test hangs.
    """
    real_exit = os._exit
    own_pid = os.getpid()

    def exit_after_action(status: int) -> NoReturn:
        try:
            if os.getpid() == own_pid:  # and not a fork of it
                action(status)
        finally:
            real_exit(status)

    def undo() -> None:
        if os._exit is exit_after_action:
            os._exit = real_exit

    os._exit = exit_after_action
    return undo


def append_status(record: Path, status: int) -> None:
    """Add the final status to a record, which may have been closed."""
    with record.open("ab") as file:
        file.write(_encoded(status))


def _encoded(status: int) -> bytes:
    return json.dumps(ExitLine(status).to_json(), separators=(",", ":")).encode() + b"\n"

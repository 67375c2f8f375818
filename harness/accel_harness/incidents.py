"""What a simulator notes as it happens, so that the code under test cannot hide it by catching an error.

Whoever judges a run opens a `Journal`. From then on, this process and its children append to that file,
which they find through an environment variable. With no journal open, recording does nothing.
"""

from __future__ import annotations

import contextlib
import enum
import json
import os
import sys
import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path

JOURNAL_VARIABLE = "HARNESS_INCIDENTS"

_USUALLY_HANDLED = (
    *(AttributeError, ImportError, LookupError, NotImplementedError, OSError),
    *(GeneratorExit, StopIteration),
)

# Read once, since a test may clear the environment.
_journal_path = os.environ.get(JOURNAL_VARIABLE)


class Kind(enum.Enum):
    """What happened."""

    LIMIT = "limit"  # the code did something that a GPU can do and the simulator cannot
    FINDING = "finding"  # the simulator saw a bug for which a GPU raises nothing, such as a race
    DEVICE_USE = "device-use"  # a process allocated on a simulated device for the first time


@dataclass(frozen=True)
class Incident:
    """One line of the journal."""

    kind: Kind
    message: str
    process: int  # the id of the process in which it happened
    stack: traceback.StackSummary  # outermost frame first
    after_failure: bool  # the code under test was already failing, as it may be in a `finally` block


def record(kind: Kind, message: str = "") -> None:
    """Note an incident, with the caller's stack."""
    if _journal_path is None:
        return
    stack = []
    for frame, line in traceback.walk_stack(sys._getframe(1)):
        stack.append((frame.f_code.co_filename, line, frame.f_code.co_name))
    entry = {
        "kind": kind.value,
        "message": message,
        "process": os.getpid(),
        "stack": stack[::-1],
        "after_failure": is_failure(sys.exc_info()[1]),
    }
    with contextlib.suppress(FileNotFoundError):  # a child has outlived the run
        descriptor = os.open(_journal_path, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(descriptor, json.dumps(entry).encode() + b"\n")  # one write, so that lines never mix
        finally:
            os.close(descriptor)


def is_failure(error: BaseException | None) -> bool:
    """Whether a pending error has come up into the code under test, and is of a kind that fails a test.

    Python does not tell `finally` from `except`, so the kinds that programs handle as a rule are left out.
    """
    if error is None or error.__traceback__ is None or isinstance(error, _USUALLY_HANDLED):
        return False
    if type(error).__name__ in ("Unsupported", "Skipped", "SkipTest", "XFailed"):
        return False
    module = error.__traceback__.tb_frame.f_globals.get("__name__", "")
    return module.partition(".")[0] not in ("torch", "accel_harness")


class Journal:
    """Collects the incidents of this process, and of the children that it starts, until it is closed."""

    def __init__(self) -> None:
        descriptor, self.path = tempfile.mkstemp(prefix="harness-incidents-")
        self._file = os.fdopen(descriptor, "rb")
        self._partial_line = b""
        self._outer_path = _journal_path
        _direct_to(self.path)

    def take(self) -> list[Incident]:
        """The incidents since the last call."""
        *lines, self._partial_line = (self._partial_line + self._file.read()).split(b"\n")
        return [_parse(line) for line in lines]

    def close(self) -> None:
        """Delete the file. Later incidents go where they went before it was opened."""
        _direct_to(self._outer_path)
        self._file.close()
        Path(self.path).unlink(missing_ok=True)


def _direct_to(path: str | None) -> None:
    global _journal_path
    _journal_path = path
    if path is None:
        os.environ.pop(JOURNAL_VARIABLE, None)
    else:
        os.environ[JOURNAL_VARIABLE] = path


def _parse(line: bytes) -> Incident:
    entry = json.loads(line)
    frames = [traceback.FrameSummary(*frame, lookup_line=False) for frame in entry["stack"]]
    stack = traceback.StackSummary.from_list(frames)
    return Incident(Kind(entry["kind"]), entry["message"], entry["process"], stack, entry["after_failure"])

"""Finding the line of the user's own code that led to an op."""

import sys
import warnings
from types import FrameType
from typing import NamedTuple

_NOT_THE_USERS = sys.stdlib_module_names | {"accel_harness", "numpy", "torch", "triton"}


class SourceLine(NamedTuple):
    """A line of source."""

    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


class Caller(NamedTuple):
    """A thread that waits while others work for it, and the frame in which it waits."""

    thread: int
    frame: FrameType


# The calls of backward that are under way, with the latest last. A device's thread has no stack of its own.
backward_callers: list[Caller] = []


def current_line() -> SourceLine:
    """The innermost line of the user's."""
    frame = _innermost_frame(sys._getframe(1))
    return SourceLine(frame.f_code.co_filename, frame.f_lineno)


def warn(message: str) -> None:
    """Give a UserWarning, as from that line."""
    frame = _innermost_frame(sys._getframe())
    warnings.warn_explicit(
        message,
        UserWarning,
        frame.f_code.co_filename,
        frame.f_lineno,
        module=frame.f_globals.get("__name__", "<string>"),
        registry=frame.f_globals.setdefault("__warningregistry__", {}),
    )


def is_the_users(frame: FrameType) -> bool:
    """Whether a frame runs code that is not Python's, the harness's, NumPy's, torch's or Triton's."""
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in _NOT_THE_USERS


def _innermost_frame(start: FrameType) -> FrameType:
    frame = _first_of_the_users(start)
    if not is_the_users(frame):
        for caller in backward_callers[::-1]:
            frame = _first_of_the_users(caller.frame)
            if is_the_users(frame):
                break
    return frame


def _first_of_the_users(frame: FrameType) -> FrameType:
    """Or the outermost frame, if none is the user's."""
    while frame.f_back is not None and not is_the_users(frame):
        frame = frame.f_back
    return frame

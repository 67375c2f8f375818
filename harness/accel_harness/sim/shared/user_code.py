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


def current_line() -> SourceLine:
    """The innermost line of the user's."""
    frame, _ = _innermost_frame(sys._getframe(1))
    return SourceLine(frame.f_code.co_filename, frame.f_lineno)


def warn(message: str) -> None:
    """Give a UserWarning, as from that line."""
    _, depth = _innermost_frame(sys._getframe())
    warnings.warn(message, UserWarning, stacklevel=depth + 1)


def is_the_users(frame: FrameType) -> bool:
    """Whether a frame runs code that is not Python's, the harness's, NumPy's, torch's or Triton's."""
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in _NOT_THE_USERS


def _innermost_frame(frame: FrameType) -> tuple[FrameType, int]:
    depth = 0
    while frame.f_back is not None and not is_the_users(frame):
        frame = frame.f_back
        depth += 1
    return frame, depth

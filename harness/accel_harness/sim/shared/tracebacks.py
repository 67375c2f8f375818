"""Keeping a simulator out of tracebacks, so that they and the debuggers end where they would on a GPU."""

import os
from types import TracebackType

from accel_harness.sim.exceptions import Unsupported
from accel_harness.sim.shared import user_code

# What torch's C++ raises. Any other error is a fault of the simulator's own, and keeps its frames.
_TORCHS_ERRORS = (RuntimeError, IndexError, TypeError, ValueError, Unsupported)


def drop_own_frames(error: Exception) -> None:
    """Cut the traceback of an error that the caller has caught, down to the user's code that ran inside.

    A bare `raise` then passes it on without the caller's frame, from Python 3.11. The simulator stands for
    torch's C++, so torch's own switch for C++ frames, TORCH_SHOW_CPP_STACKTRACES=1, keeps them all.
    """
    if not isinstance(error, _TORCHS_ERRORS) or os.environ.get("TORCH_SHOW_CPP_STACKTRACES") == "1":
        return
    caught_at = error.__traceback__
    assert caught_at is not None
    inner: TracebackType | None = caught_at.tb_next
    while inner is not None and not user_code.is_the_users(inner.tb_frame):
        inner = inner.tb_next
    caught_at.tb_next = inner  # Python 3.10 raises this one again, whatever the error holds
    error.__traceback__ = inner

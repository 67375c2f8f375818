"""A child's stacks, as faulthandler wrote them, in the form that a failure shows."""

from __future__ import annotations

import re

_PLUMBING = re.compile(r'File ".*([/\\](_pytest|pluggy|accel_harness)[/\\]|<string>)|^Timeout \(')


def without_plumbing(dump: str) -> str:
    """Leave out the frames of pytest and of the harness, and put the main thread first."""
    lines = [line for line in dump.splitlines() if not _PLUMBING.search(line)]
    threads = "\n".join(lines).strip().split("\n\n")
    return "\n\n".join(reversed(threads))

"""Start the probe's child and wait for its verdict, which a hung driver may never let it give.

The child writes to a file, because a grandchild could hold a pipe open. It marks its steps there:

    TAKING_OVER      only for a `whole_process` backend, which may have to compile something first;
    ...              what it prints meanwhile is shown to the user, and it is given much longer
    TOOK_OVER
    TRYING_DEVICE    before each of several devices, with what to tell the user if no more comes
    ANSWER_FOLLOWS   and then a `Detection` as JSON
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from accel_harness import process
from accel_harness.hardware.backend import Backend
from accel_harness.hardware.facts import Detection, Reason, ReasonCode
from accel_harness.hardware.machine import Machine
from accel_harness.hardware.tool_output import find_json

_MARKER = "accel-harness probe:"
TAKING_OVER = f"{_MARKER} taking over"
TOOK_OVER = f"{_MARKER} took over"
TRYING_DEVICE = f"{_MARKER} trying "
ANSWER_FOLLOWS = f"{_MARKER} answer"

_TAKE_OVER_PATIENCE = 10  # times HARNESS_PROBE_TIMEOUT
_POLL_SECONDS = 0.2
# The child must find the same torch and the same plugins as this process. It imports nothing before
# it has this process's path, since `-c` puts the current folder first.
_CHILD_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from accel_harness.hardware.probe_child import main; main(sys.argv[1], sys.argv[2])"
)


def probe(
    backend: Backend, options: Mapping[str, object], machine: Machine, show_progress: Callable[[str], None]
) -> Detection:
    """List the backend's devices and compute on each, in a child process."""
    command = [sys.executable, "-c", _CHILD_PROGRAM, backend.name, json.dumps(dict(options))]
    command += [str(entry) for entry in sys.path]
    env = {key: value for key, value in machine.env.items() if not key.startswith("COVERAGE_PROCESS_")}
    with tempfile.TemporaryDirectory(prefix="harness-probe-", ignore_cleanup_errors=True) as folder:
        log = Path(folder, "output")
        with log.open("wb") as output:
            child = process.start(command, output, env=env)
        try:
            timeout = _wait(child, log, backend, machine.timeout, show_progress)
        finally:
            if child.poll() is None:
                process.abandon(child)
        printed = _read_log(log)
    _, _, after_marker = printed.partition(ANSWER_FOLLOWS)
    answer = find_json(after_marker)
    if isinstance(answer, dict):
        return Detection.from_json(answer)
    reason = timeout or _explain_crash(child.returncode, printed)
    if suspects := re.findall(rf"^{TRYING_DEVICE}(.+)$", printed, re.MULTILINE):
        reason = Reason(reason.code, f"{reason.detail}. {suspects[-1]}")
    return Detection(reason=reason)


def timed_out(what: str, seconds: float, *, has_driver: bool = True) -> Reason:
    """The reason to give when a vendor's tool or the probe did not finish."""
    advice = "if the machine is only slow, raise HARNESS_PROBE_TIMEOUT"
    if has_driver:
        advice = f"the driver may be hung; {advice}"
    return Reason(ReasonCode.PROBE_TIMEOUT, f"{what} did not finish within {seconds:g} s; {advice}")


def _wait(
    child: subprocess.Popen[bytes],
    log: Path,
    backend: Backend,
    timeout: float,
    show_progress: Callable[[str], None],
) -> Reason | None:
    """Wait until the child ends, or say which step took too long. Each step has a clock of its own."""
    taking_over = False
    step_began = time.monotonic()
    lines_seen = 0
    while True:
        has_ended = _ends_within(child, _POLL_SECONDS)
        whole_lines = _read_log(log).split("\n")[:-1]
        for line in whole_lines[lines_seen:]:
            if line in (TAKING_OVER, TOOK_OVER):
                taking_over = line == TAKING_OVER
                step_began = time.monotonic()
            elif taking_over and line:
                show_progress(line)
        lines_seen = len(whole_lines)
        if has_ended:
            return None
        elapsed = time.monotonic() - step_began
        if taking_over and elapsed > timeout * _TAKE_OVER_PATIENCE:
            return timed_out(f"setting up {backend.name}", timeout * _TAKE_OVER_PATIENCE, has_driver=False)
        if not taking_over and elapsed > timeout:
            return timed_out(f"a small computation on {backend.name}", timeout, has_driver=backend.real)


def _ends_within(child: subprocess.Popen[bytes], seconds: float) -> bool:
    try:
        child.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True


def _read_log(log: Path) -> str:
    return log.read_text(encoding="utf-8", errors="replace")


def _explain_crash(status: int, printed: str) -> Reason:
    ending = f"exited with {status}"
    if status < 0:
        ending = f"was killed by signal {-status}"
    own_lines = [line for line in printed.splitlines() if not line.startswith(_MARKER)]
    last_line = process.Finished(status, "\n".join(own_lines)).last_line
    detail = f"the probe {ending}: {last_line!r}; check the driver and the torch build"
    return Reason(ReasonCode.PROBE_FAILED, detail)

"""The parent's handle on one child process. `child.py` is the other end."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from accel_harness import process, watchdog
from accel_harness.plugin import pytest_compat
from accel_harness.plugin.isolation import child_messages as messages
from accel_harness.plugin.isolation.child_messages import ChildRequest, ItemKey
from accel_harness.plugin.isolation.stacks import without_plumbing
from accel_harness.plugin.wire import Message
from accel_harness.records.checkout import Checkout
from accel_harness.records.stacks import RECORD_VARIABLE, stack_file

# The child must import from the same places as its parent. Until then, a module in the project's folder
# must not stand in for the standard library's.
_PROGRAM = (
    "import sys; sys.path[:] = filter(None, sys.path); import json; sys.path[:] = json.loads(sys.argv[1]); "
    "from accel_harness.plugin.isolation.child import main; main(sys.argv[2])"
)
_OUTPUT_FILE = "output"
_TIME_TO_FINISH = 60  # seconds, to tear down scoped fixtures and save coverage


@dataclass
class Progress:
    """What a child has told of its present case."""

    reports: list[pytest.TestReport] = field(default_factory=list)
    reruns: list[pytest.TestReport] = field(default_factory=list)  # failures that were tried again
    warnings: list[messages.Warned] = field(default_factory=list)
    ready_at: float | None = None  # when all ranks had joined
    done: bool = False
    lost: str | None = None  # how it ended without finishing the case
    error: str = "Crash"  # the name under which reports list that


def notes_of(report: pytest.TestReport) -> dict[str, object]:
    """All that `report_notes` has put on a report."""
    return {name: value for name, value in vars(report).items() if name.startswith("harness_")}


class ChildProcess:
    """One pytest process, with a temporary folder for its files.

    Making it starts the process. For each item, call `order`, and then `poll` until the progress is done
    or lost. Then `ask_to_finish` and `wait_for_exit` let it end by itself. Always call `close`.
    If the parent is killed first, a watchdog ends the child and deletes the folder.
    """

    def __init__(self, config: pytest.Config, request: ChildRequest, variables: Mapping[str, str]) -> None:
        self._config = config
        self._folder = Path(tempfile.mkdtemp(prefix="harness-"))
        (self._folder / messages.REQUEST_FILE).write_bytes(messages.to_line(request))
        (self._folder / messages.EVENTS_FILE).touch()
        env = {**os.environ, **variables}
        env["COVERAGE_FILE"] = str(self._folder / ".coverage")
        env["PYTHONIOENCODING"] = "utf-8"
        import_path = json.dumps(list(map(str, sys.path)))
        with (self._folder / _OUTPUT_FILE).open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-c", _PROGRAM, import_path, str(self._folder)],
                cwd=config.invocation_params.dir,
                env=env,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._watchdog = watchdog.Watchdog(self._folder, self._process.pid, self._stack_copy())
        self._events = (self._folder / messages.EVENTS_FILE).open("rb")
        self._output = (self._folder / _OUTPUT_FILE).open("rb")
        self._partial_line = b""
        self.progress = Progress()

    def order(self, item: ItemKey, following: ItemKey | None = None) -> None:
        """Have it run an item."""
        self.progress = Progress()
        self._send(messages.RunItem(item, following))

    def poll(self) -> Progress:
        """Take in what it has said since the last call."""
        status = self._process.poll()  # first, so that everything it wrote before it ended is read below
        *lines, self._partial_line = (self._partial_line + self._events.read()).split(b"\n")
        for line in lines:
            self._take(messages.from_line(line, messages.EVENTS))
        progress = self.progress
        if status is not None and not progress.done and not progress.lost:
            progress.lost = _describe_exit(status)
            if not progress.reports:
                progress.lost += f" before it ran the case:\n{self._read(messages.PYTEST_LOG)[-3000:]}"
        return progress

    def new_output(self) -> str:
        """What it has printed since the last call."""
        return self._output.read().decode(errors="replace")

    def stacks(self) -> str:
        """Where each of its threads is stuck. Empty if that cannot be had."""
        dump = self._read(messages.STACKS_FILE)  # a rank writes it at its deadline
        if not dump and self._process.poll() is None:
            watchdog.ask_for_stack(self._process.pid)
            dump = self._read(messages.STACKS_FILE)
        return without_plumbing(dump)

    def ask_to_finish(self) -> None:
        """Tell it that there are no more items."""
        self._send(messages.Finish())

    def wait_for_exit(self) -> str | None:
        """Wait for a child that was asked to finish. Says what went wrong, unless it exited with 0."""
        try:
            status = self._process.wait(_TIME_TO_FINISH)
        except subprocess.TimeoutExpired:
            return f"did not exit within {_TIME_TO_FINISH} s"
        if status == 0:
            return None
        return _describe_exit(status)

    def interrupt(self) -> None:
        """End it as the run is cancelled, and leave its stack beside the record."""
        self._watchdog.trigger()

    def close(self) -> None:
        """End it and whatever it started, and hand its coverage to the parent's measurement."""
        process.abandon(self._process)
        assert self._process.stdin is not None
        for stream in (self._process.stdin, self._events, self._output):
            with contextlib.suppress(OSError):
                stream.close()
        if pytest_compat.has_pytest_cov(self._config):
            from accel_harness.records import coverage_compat

            if parents_file := coverage_compat.data_file(self._config):
                for data in self._folder.glob(".coverage*"):
                    shutil.move(data, f"{parents_file}.{uuid.uuid4().hex}")
        shutil.rmtree(self._folder, ignore_errors=True)
        self._watchdog.close()

    def _stack_copy(self) -> watchdog.StackCopy | None:
        """A report on a run that was stopped looks for the stack beside its record."""
        record = os.environ.get(RECORD_VARIABLE)
        if record is None:
            return None
        return watchdog.StackCopy(
            source=str(self._folder / messages.STACKS_FILE),
            destination=str(stack_file(Path(record), f"child-{self._process.pid}")),
            heading=Checkout.around(self._config.rootpath).root.as_posix(),
        )

    def _send(self, order: Message) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):  # `poll` tells of a child that has died
            self._process.stdin.write(messages.to_line(order))
            self._process.stdin.flush()

    def _take(self, event: Message) -> None:
        match event:
            case messages.Reported():
                self._take_report(event)
            case messages.Warned():
                self.progress.warnings.append(event)
            case messages.Noticed():
                self._config.hook.pytest_harness_notice(text=event.text)
            case messages.RankReady():
                self.progress.ready_at = time.monotonic()
            case messages.ItemDone():
                self.progress.done = True
            case messages.ItemMissing():
                self.progress.lost = "did not collect this case, whose id must be the same in every process"

    def _take_report(self, event: messages.Reported) -> None:
        report = self._config.hook.pytest_report_from_serializable(config=self._config, data=event.report)
        if isinstance(report.longrepr, list):  # a skip's, which JSON has changed
            report.longrepr = tuple(report.longrepr)
        if report.outcome == "rerun":  # pytest-rerunfailures starts over
            self.progress.reports.clear()
            self.progress.reruns.append(report)
        else:
            self.progress.reports.append(report)

    def _read(self, name: str) -> str:
        path = self._folder / name
        if not path.exists():
            return ""
        return path.read_text(encoding="utf-8", errors="replace")


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name}"
    except ValueError:
        return f"was killed by signal {-status}"

"""Leave the stack of a test that is stopped from outside, so that a report can show where it hung."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import signal
import sys
import traceback
from pathlib import Path
from types import TracebackType

import pytest

from accel_harness.records.checkout import Checkout
from accel_harness.records.stacks import RECORD_VARIABLE, stack_file


class StackDump:
    """One process's file. It is deleted when the run ends, unless a stack was written to it."""

    def __init__(self, record: Path, process: str, checkout: Checkout) -> None:
        self._path = stack_file(record, process)
        self._file = self._path.open("w", encoding="utf-8", errors="replace")
        print(checkout.root.as_posix(), file=self._file, flush=True)
        self._is_needed = False
        if sys.platform != "win32":
            faulthandler.register(signal.SIGTERM, self._file, chain=True)
            os.register_at_fork(after_in_child=self._stop_listening)

    def write_now(self) -> None:
        """Write every thread's stack, as the process is about to end."""
        if not self._file.closed:
            faulthandler.dump_traceback(self._file)

    def write_interrupted(self, trace: TracebackType | None) -> None:
        """Write the stack that Ctrl-C unwound, as faulthandler would have."""
        self._is_needed = True
        for frame in reversed(traceback.extract_tb(trace)):
            print(f'  File "{frame.filename}", line {frame.lineno} in {frame.name}', file=self._file)
        self._file.flush()

    def close(self) -> None:
        """The run has ended by itself."""
        self._stop_listening()
        self._file.close()
        if not self._is_needed:
            self._path.unlink(missing_ok=True)

    def _stop_listening(self) -> None:
        if sys.platform != "win32" and not self._file.closed:
            faulthandler.unregister(signal.SIGTERM)


class WorkerStackDump:
    """The same for an xdist worker on the controller's machine."""

    def __init__(self, config: pytest.Config) -> None:
        self._dump = None
        if record := os.environ.get(RECORD_VARIABLE):
            worker = os.environ.get("PYTEST_XDIST_WORKER", "worker")
            with contextlib.suppress(OSError):
                self._dump = StackDump(Path(record), worker, Checkout.around(config.rootpath))
                config.add_cleanup(self._dump.close)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        """Keep the stack of the test that was interrupted."""
        if self._dump and excinfo.type is KeyboardInterrupt:
            self._dump.write_interrupted(excinfo.tb)

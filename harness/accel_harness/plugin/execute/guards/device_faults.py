"""Land an asynchronous device error on the case that caused it, and notice a device that stays broken."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Generator, Iterator

import pytest

from accel_harness.plugin import pytest_compat, report_notes
from accel_harness.plugin.execute.running_case import RunningCase
from accel_harness.runtime import health

# xdist's other modes promise which tests share a process.
_MAY_MOVE_TO_A_FRESH_PROCESS = ("no", "load", "worksteal")
_MOST_FAULTS_IN_A_ROW = 8


class DeviceFaultGuard:
    """Synchronizes after a test's call, and again after its teardown.

    An error that comes twice in a row has broken the device. The guard then ends every scope and
    announces it, and `SubprocessRunner` takes the remaining tests to a fresh process. If case after
    case breaks the device there too, the guard stops the run.
    """

    def __init__(self, dist: str) -> None:
        self._dist = dist
        self._running: RunningCase | None = None
        self._session: pytest.Session | None = None  # stays None in an xdist controller: each worker counts
        self._has_failed = self._has_passed = False  # of the test whose reports are coming in
        self._faults_in_a_row: Counter[str | None] = Counter()  # by backend, which is None for plain tests

    def applies_to(self, running: RunningCase) -> bool:
        return not running.is_on_cpu

    @contextlib.contextmanager
    def around(self, running: RunningCase) -> Iterator[None]:
        """Report a device's error once: not again from each fixture that meets it as it is torn down."""
        __tracebackhide__ = True
        self._running = running
        try:
            yield
        except Exception:
            self._examine(running)
            if not (running.broken_device and running.failed):
                raise
        else:
            error = self._examine(running)
            if error and not running.failed:
                raise error
        finally:
            self._running = None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        __tracebackhide__ = True
        yield
        if self._running:
            health.synchronize(self._running.backend.device_type, _devices_in_use(self._running))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Count by the reports, which also come for the tests that ran in another process."""
        if report.when == "setup":
            self._has_failed = self._has_passed = False
        self._has_failed |= report.failed
        self._has_passed |= report.passed and report.when == "call"
        if report.when != "teardown" or self._session is None:
            return
        backend = report_notes.backend_of(report)
        if not report_notes.broken_device_of(report):
            is_cpu_only = backend is None and report_notes.allocated_of(report) is False
            if self._has_passed and not is_cpu_only:
                self._faults_in_a_row[backend] = 0
        elif self._has_failed:  # a fault that is expected must not turn a run red
            self._faults_in_a_row[backend] += 1
            if self._faults_in_a_row[backend] == _MOST_FAULTS_IN_A_ROW:
                self._session.shouldstop = (
                    f"{_MOST_FAULTS_IN_A_ROW} cases in a row left the device broken, each in a fresh "
                    "process: the card or its driver is faulty, or else a kernel that all of them use"
                )

    def _examine(self, running: RunningCase) -> Exception | None:
        device_type = running.backend.device_type
        error = health.find_fault(device_type, _devices_in_use(running))
        if error and health.find_fault(device_type, _devices_in_use(running)):
            self._abandon_process(running)
        return error

    def _abandon_process(self, running: RunningCase) -> None:
        item = running.item
        running.broken_device = f"{item.nodeid} left {running.backend.device_type} broken"
        # Later, what the scoped fixtures raise on the broken device would be blamed on another test.
        with contextlib.suppress(Exception, pytest.fail.Exception):
            pytest_compat.tear_down_for(item.session, None)
        item.config.hook.pytest_harness_device_broken()
        if self._dist not in _MAY_MOVE_TO_A_FRESH_PROCESS:
            advice = "with --dist load or worksteal the rest would go on in a fresh process"
            item.session.shouldstop = f"{running.broken_device}; {advice}"


def _devices_in_use(running: RunningCase) -> tuple[int, ...]:
    """Waiting for a device that the case never asked for would start a context on it."""
    if running.case is None:
        return ()
    spec = running.case.spec
    if spec.world or not spec.devices:
        return (running.index,)
    return running.indices

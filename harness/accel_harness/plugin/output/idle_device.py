"""Say in pytest's summary that no case used the device of a named backend, and how to change that."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pytest

from accel_harness.plugin import report_notes
from accel_harness.plugin.state import RunState
from accel_harness.text import one_line

if TYPE_CHECKING:
    from pytest import TerminalReporter  # noqa: PT013


class IdleDeviceSummary:
    """Counts each backend's executed cases as they are reported. The exit status is left to the gate."""

    def __init__(self, config: pytest.Config, state: RunState, accelerators: Sequence[str]) -> None:
        self._config = config
        self._state = state
        self._accelerators = accelerators  # the named ones
        self._has_selected = False
        self._called: set[str] = set()  # the ids of those that have executed, and are not yet torn down
        self._executed: Counter[str] = Counter()
        self._at_limit: set[str] = set()
        self._may_have_used: set[str] = set()  # the backends

    def pytest_harness_selected(self) -> None:
        """A run that stops before this has said why."""
        self._has_selected = True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Count a case at its teardown, when it is known whether it allocated."""
        backend = report_notes.backend_of(report) or self._state.grid.plain_test_backend
        if report_notes.is_at_limit(report):
            self._at_limit.add(report.nodeid)
        if report.when == "call" and not report_notes.is_skip(report):
            self._called.add(report.nodeid)
        elif report.when == "teardown" and report.nodeid in self._called:
            self._called.remove(report.nodeid)
            if report.nodeid not in self._at_limit:
                self._executed[backend] += 1
                if report_notes.allocated_of(report) is not False:
                    self._may_have_used.add(backend)

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: TerminalReporter, exitstatus: int) -> None:
        """Write a section for each idle device."""
        has_finished = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        is_listing = self._config.option.collectonly or self._config.getoption("setuponly", False)
        if not self._has_selected or not has_finished or is_listing:
            return
        for name in self._accelerators:
            if name not in self._may_have_used:
                terminalreporter.section(f"no case used the device on {name}", yellow=True)
                for line in self._explain(name):
                    terminalreporter.line(one_line(line))

    def _explain(self, backend: str) -> list[str]:
        from accel_harness import device_switch  # few runs come here, and these are slow to load
        from accel_harness.plugin.output.narrowing import is_narrowed

        declaration = self._state.grid.config
        executed = self._executed[backend]
        summary = f"{executed} executed, and none allocated there." if executed else "None executed."
        if self._at_limit:
            summary += f" {len(self._at_limit)} met a limit of the simulator; -rs lists them."
        if self._state.options.shard or is_narrowed(self._config, declaration):
            summary += " If that holds for the whole suite, the gate fails."
        else:
            summary += " The gate fails for that."
        if self._at_limit and not executed:
            return [summary]
        package = os.path.relpath(self._config.rootpath, declaration.root)
        return [summary, *device_switch.advice(declaration, backend, package).splitlines()]

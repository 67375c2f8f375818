"""Expect the cases in a backend's file of known failures to fail, and fail those that no longer do."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from accel_harness.plugin import report_notes
from accel_harness.plugin.state import RunState
from accel_harness.records.lines import Raised
from accel_harness.triage.known_failures import FIXED, Entry, KnownFailures, read_known_failures


class ExpectedFailures:
    """Changes the outcome on a listed case's reports, after every other plugin has had its say.

    A strict xfail mark would not do: pytest applies one to each subtest, and would fail those that pass.
    """

    def __init__(self, config: pytest.Config, state: RunState) -> None:
        self._config = config
        self._state = state
        self._files: dict[str, KnownFailures] = {}
        declaration = state.grid.config
        for backend in (*state.grid.selected, state.grid.plain_test_backend):
            if name := declaration.of(backend).known_failures:
                self._files[backend] = read_known_failures(declaration.root, name)
        self._entries: dict[pytest.Item, tuple[KnownFailures, Entry]] = {}
        self._is_in_test = False  # so that a report made meanwhile is a subtest's
        self._has_failed = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for backend, known in self._files.items():
            folder = known.folder_of(self._config.rootpath)
            items = [item for item in session.items if self._state.backend_of(item) == backend]
            for item in items:
                if entry := known.find(item.nodeid, folder):
                    self._entries[item] = (known, entry)
            if items:
                collected = [item.nodeid for item in self._state.collected]
                for text in known.warnings(collected, folder, self._partly_collected()):
                    self._config.hook.pytest_harness_notice(text=text)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        self._has_failed = False
        return (yield from self._in_test())

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        return (yield from self._in_test())

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        return (yield from self._in_test())

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if item not in self._entries:
            return report
        known, entry = self._entries[item]
        has_passed = report.passed and report.when == "call" and not self._is_in_test and not self._has_failed
        # A failure in teardown alone comes too late: the call has been reported as one that passes now.
        if report.failed and (report.when != "teardown" or self._has_failed or entry.is_flaky):
            raised = report_notes.raised_of(report)
            if not self._has_failed and (difference := entry.why_unlike(raised)):
                report_notes.note_notice(report, difference)
            self._has_failed = True
            report_notes.note_raised(report, raised)
            report_notes.note_known_failure(report)
            report.outcome = "skipped"
            report.wasxfail = "a known failure"
        elif has_passed and not entry.is_flaky:
            message = known.fixed_message(entry)
            report_notes.note_raised(report, Raised(FIXED, message, None))
            report_notes.note_known_failure(report)
            vars(report).pop("wasxfail", None)
            report.outcome = "failed"
            report.longrepr = message
        return report

    def _in_test(self) -> Generator[None, None, None]:
        __tracebackhide__ = True
        self._is_in_test = True
        try:
            return (yield)
        finally:
            self._is_in_test = False

    def _partly_collected(self) -> set[str]:
        """The files, as in node ids, of which pytest may have collected only some tests."""
        if self._config.getoption("lf", False):
            return {item.nodeid.partition("::")[0] for item in self._state.collected}
        here = self._config.invocation_params.dir
        paths = {(here / each.partition("::")[0]).resolve() for each in self._config.args if "::" in each}
        files = {item.path: item.nodeid.partition("::")[0] for item in self._state.collected}
        return {name for path, name in files.items() if path.resolve() in paths}

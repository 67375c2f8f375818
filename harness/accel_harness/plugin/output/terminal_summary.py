"""What the harness adds to pytest's terminal output."""

from __future__ import annotations

import functools
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from accel_harness.plugin import report_notes
from accel_harness.plugin.header import header_lines
from accel_harness.plugin.output.command_line import CommandLine
from accel_harness.plugin.report_notes import Report
from accel_harness.plugin.state import RunState
from accel_harness.records.checkout import Checkout
from accel_harness.reports import cause_lines, pytest_lines
from accel_harness.text import one_line
from accel_harness.triage.causes import Cause, Failure, Trial, find_causes
from accel_harness.triage.rerun import Rerun

if TYPE_CHECKING:
    from pytest import TerminalReporter  # noqa: PT013

_SUPPRESSED = ("suppressed", "-", ("SUPPRESSED", {"yellow": True}))


class TerminalSummary:
    """Prints the hardware after collection, and counts suppressed cases apart as they are reported.

    At the end it says why they were suppressed. The causes of the failures come last of all, where
    pytest's own list of them cannot bury them.
    """

    def __init__(self, config: pytest.Config, state: RunState, command_line: CommandLine) -> None:
        self._config = config
        self._state = state
        self._command_line = command_line
        self._rerun = functools.cache(self._make_rerun)
        self._notices: dict[str, None] = {}  # in order, and each once however many workers say it

    @pytest.hookimpl(optionalhook=True)
    def pytest_report_collectionfinish(self) -> list[str]:
        # pytest's usual header comes before it is known whether to probe.
        return header_lines(self._config, self._state.grid, self._state.hardware)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: Report) -> object:
        return _SUPPRESSED if report_notes.plain_reasons_of(report) else None

    def pytest_harness_notice(self, text: str) -> None:
        self._notices[text] = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: TerminalReporter) -> Generator[None, None, None]:
        yield
        self._write_suppressed(terminalreporter)
        self._write_causes(terminalreporter)
        for notice in _broken_devices(terminalreporter):
            terminalreporter.line(one_line(f"harness: {notice}, so its process ran no more tests"), red=True)
        flaky = self._flaky(terminalreporter)
        for notice in (*_notices_of_cases(terminalreporter), *flaky, *self._notices):
            terminalreporter.line(one_line(f"harness: {notice}"), yellow=True)

    def _write_suppressed(self, terminal: TerminalReporter) -> None:
        if reports := terminal.stats.get("suppressed"):
            terminal.section("suppressed", yellow=True)
            reasons = [report_notes.plain_reasons_of(report) or [] for report in reports]
            for line in pytest_lines.suppressed(reasons):
                terminal.line(line)

    def _write_causes(self, terminal: TerminalReporter) -> None:
        stats = terminal.stats
        passed = stats.get("passed", [])
        known = self._causes(filter(report_notes.is_known_failure, stats.get("xfailed", [])), passed)
        if known:
            terminal.section(cause_lines.heading(known, "known failure"), yellow=True)
            for line in cause_lines.describe_briefly(known):
                terminal.line(line)
        if causes := self._causes([*stats.get("failed", []), *stats.get("error", [])], passed):
            terminal.section(cause_lines.heading(causes), red=True)
            for line in cause_lines.describe(causes):
                terminal.line(line)

    def _flaky(self, terminal: TerminalReporter) -> list[str]:
        """A line for each cause of a failure after which pytest-rerunfailures got a pass."""
        if not terminal.stats.get("rerun"):
            return []
        passed = {report.nodeid for report in terminal.stats.get("passed", [])}
        causes = self._causes((report for report in terminal.stats["rerun"] if report.nodeid in passed), ())
        return [
            f"flaky: {pytest_lines.first_and_rest(each.cases)}: {cause_lines.title(each)}" for each in causes
        ]

    def _causes(self, failed: Iterable[Report], passed: Iterable[Report]) -> list[Cause]:
        failures: dict[str, Failure] = {}
        for report in failed:
            if report.nodeid not in failures:  # its first failure counts, as in the record
                failures[report.nodeid] = self._failure(report)
        passes = (self._trial(report) for report in passed if report.nodeid not in failures)
        return list(find_causes(list(failures.values()), passes))

    def _failure(self, report: Report) -> Failure:
        raised = report_notes.raised_of(report)
        trial = self._trial(report)
        options = self._state.options
        backend = report_notes.backend_of(report)
        if isinstance(report, pytest.CollectReport):
            backend = ",".join(options.backends)
        elif backend is None and trial.backend in options.backends:  # a plain test
            backend = trial.backend
        command = self._rerun().command(
            self._command_line.redactor.mask_id(report.nodeid),
            backend=backend,
            mode=trial.mode if trial.mode in options.modes else None,
            error=raised.type,
        )
        return Failure(trial, raised.type, raised.message, raised.location, command)

    def _make_rerun(self) -> Rerun:
        checkout = Checkout.around(self._config.rootpath)
        start = self._config.invocation_params.dir
        if checkout.relative(start) is None:
            checkout = Checkout(Path(start.resolve().anchor))  # so that the command works from here
        invocation = self._command_line.invocation(checkout)
        package = checkout.relative(self._config.rootpath) or "."
        return Rerun(invocation, package, self._state.options.takeover, reader_is_in=invocation.folder)

    def _trial(self, report: Report) -> Trial:
        if isinstance(report, pytest.CollectReport):
            return Trial(report.nodeid)
        if backend := report_notes.backend_of(report):
            return Trial(report.nodeid, backend, report_notes.mode_of(report) or "")
        return Trial(report.nodeid, self._state.grid.plain_test_backend, is_plain=True)


def _notices_of_cases(terminal: TerminalReporter) -> list[str]:
    cases: dict[str, list[str]] = {}
    for report in terminal.stats.get("xfailed", []):
        if text := report_notes.notice_of(report):
            cases.setdefault(text, []).append(report.nodeid)
    return [f"{pytest_lines.first_and_rest(names)}: {text}" for text, names in cases.items()]


def _broken_devices(terminal: TerminalReporter) -> list[str]:
    notices: list[str] = []
    for reports in terminal.stats.values():
        notices += filter(None, map(report_notes.broken_device_of, reports))
    return notices

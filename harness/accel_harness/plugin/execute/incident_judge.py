"""Judge a case by what its simulator recorded, whatever the test did with the errors.

A finding, such as a race, fails the case. A case that met a limit is skipped, since from there on it did
not run as it would on a GPU.
"""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from traceback import StackSummary

import pytest

from accel_harness.hardware.backend import Backend
from accel_harness.incidents import Incident, Journal, Kind, is_failure
from accel_harness.plugin import pytest_compat, report_notes
from accel_harness.plugin.execute.error_sites import ErrorSites
from accel_harness.plugin.execute.running_case import RunningCase
from accel_harness.plugin.report_notes import Report
from accel_harness.records.lines import Raised

_UNITTEST_CLEANUP = ("_callTearDown", "_callCleanup")  # which pytest runs inside a test's call phase


@dataclass
class _Progress:
    """What is known of the case that is running."""

    incidents: list[Incident] = field(default_factory=list)
    is_skipped: bool = False  # at a limit, in an earlier report
    has_failed: bool = False

    def first(self, kind: Kind) -> Incident | None:
        return next((each for each in self.incidents if each.kind is kind), None)


class IncidentJudge:
    """Reads the journal after each collector, each shared fixture and each phase of a test.

    What a module's import or a shared fixture met counts for every case that depends on it.
    `CaseRunner` hands it each report. With no simulator in the run there is no journal.
    """

    def __init__(self, config: pytest.Config, journal: Journal | None, error_sites: ErrorSites) -> None:
        self._config = config
        self._journal = journal
        self._error_sites = error_sites
        self._case = _Progress()
        self._of_modules: dict[Path, list[Incident]] = {}
        self._of_fixtures: dict[pytest_compat.Fixture, list[Incident]] = {}

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """Skip a module whose import ends at a limit, and fail one that hides a finding."""
        self._mention(self._take())
        report = yield
        met = _Progress(self._take())
        if finding := met.first(Kind.FINDING):
            self._fail(report, finding)
        elif (limit := met.first(Kind.LIMIT)) and not report.passed:
            if report.skipped or not limit.after_failure:
                _skip_at_limit(report, limit.message, (str(collector.path), 1))
        else:
            limits = [each for each in met.incidents if each.kind is Kind.LIMIT]
            own = [each for each in limits if _importing_file(each) == collector.path]
            self._of_modules.setdefault(collector.path, []).extend(own)
            self._mention(each for each in limits if each not in own)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest_compat.Fixture) -> Generator[None, object, object]:
        """Remember the limits of a fixture that later cases share. pytest keeps its error for them too."""
        __tracebackhide__ = True
        if self._journal is None or fixturedef.scope == "function":
            return (yield)
        self._case.incidents += self._take()
        try:
            return (yield)
        finally:
            met = self._take()
            self._case.incidents += met
            self._of_fixtures[fixturedef] = [each for each in met if each.kind is Kind.LIMIT]

    def pytest_fixture_post_finalizer(self, fixturedef: pytest_compat.Fixture) -> None:
        """Forget them once the fixture is torn down."""
        self._of_fixtures.pop(fixturedef, None)

    def pytest_sessionfinish(self) -> None:
        """Say what came too late for any case."""
        self._mention(self._take())

    def judge(
        self,
        item: pytest.Item,
        running: RunningCase | None,
        report: pytest.TestReport,
        error: BaseException | None,
    ) -> None:
        """Change the report of one phase or subtest, if the case has had an incident so far."""
        case = self._case
        if report.when == "setup" and running:
            case.incidents += self._inherited_by(item)
        case.incidents += self._take()

        raised = _limit_behind(error, running.backend) if running else None
        if raised:
            case.incidents.append(raised)
        if case.incidents:
            self._change(report, error, is_limit_raised=raised is not None)
        case.has_failed |= report.failed

        if report.when == "teardown":
            if running and any(map(_is_device_use_by_a_child, case.incidents)):
                running.allocated = True
            self._case = _Progress()

    def _change(self, report: pytest.TestReport, error: BaseException | None, is_limit_raised: bool) -> None:
        case = self._case
        finding, limit = case.first(Kind.FINDING), case.first(Kind.LIMIT)
        is_between_phases = report.when == "setup" and report.passed
        if finding and not case.has_failed and not is_between_phases:
            self._fail(report, finding)
        elif limit and not is_between_phases:
            # unittest reports the test's own error, though its clean-up met the limit later.
            came_later = limit.after_failure or (_is_in_unittest_cleanup(limit) and not is_limit_raised)
            if report.failed and came_later and not case.has_failed:
                report_notes.add_section(report, "afterwards", limit.message)
                if is_limit_raised and error and error.__context__:
                    report_notes.note_raised(report, self._error_sites.describe(error.__context__))
            else:
                self._end_at_limit(report, limit.message, None if is_limit_raised else error)
        if finding and hasattr(report, "wasxfail"):
            case.has_failed = True

    def _end_at_limit(self, report: pytest.TestReport, limit: str, later_error: BaseException | None) -> None:
        case = self._case
        if report.when == "teardown" and (case.is_skipped or case.has_failed):
            report.outcome = "passed"  # the case has its outcome already
            report.longrepr = None
            return
        if report.failed and later_error:
            raised = self._error_sites.describe(later_error)
            limit += f" (the test then failed with {raised.type}: {raised.message})"
        path, line, _ = report.location
        _skip_at_limit(report, limit, (path, (line or 0) + 1))
        case.is_skipped = True

    def _fail(self, report: Report, finding: Incident) -> None:
        is_expected = hasattr(report, "wasxfail") or pytest_compat.is_unexpected_pass(report)
        if is_expected and isinstance(report, pytest.TestReport):
            report.outcome = "skipped"  # which is how pytest reports an expected failure
            report.wasxfail = getattr(report, "wasxfail", finding.message)
            return
        first_line = finding.message.partition("\n")[0]
        places = [(frame.filename, frame.lineno or 0) for frame in finding.stack]
        location = self._error_sites.deepest_own(places)
        text = f"{finding.message}\n\nThe error for this was caught, but a GPU would raise none"
        if location:
            text += f". It happened at {location}"
        if not report.failed:
            report.outcome = "failed"
            report.longrepr = text
            report_notes.note_raised(report, Raised("SimulatorFinding", first_line, location))
        elif first_line not in report.longreprtext:
            report_notes.add_section(report, "before that", text)

    def _inherited_by(self, item: pytest.Item) -> list[Incident]:
        inherited = list(self._of_modules.get(item.path, ()))
        if any(self._of_fixtures.values()):
            for chain in pytest_compat.chains(item).values():
                for fixture in chain:
                    inherited += self._of_fixtures.get(fixture, ())
        return inherited

    def _mention(self, incidents: Iterable[Incident]) -> None:
        """For what belongs to no case, such as a library's probe of the GPU as it is first imported."""
        for incident in incidents:
            if incident.kind is not Kind.DEVICE_USE:
                self._config.hook.pytest_harness_notice(text=f"outside any test: {incident.message}")

    def _take(self) -> list[Incident]:
        return self._journal.take() if self._journal else []


def _limit_behind(error: BaseException | None, backend: Backend) -> Incident | None:
    """For a backend that has no journal, and knows its limits only by their errors. Those may be wrapped."""
    seen = []
    while error is not None and error not in seen:
        if message := backend.explain_limit(error):
            return Incident(Kind.LIMIT, message, os.getpid(), StackSummary(), is_failure(error.__context__))
        seen.append(error)
        error = error.__cause__
    return None


def _is_in_unittest_cleanup(incident: Incident) -> bool:
    return any(frame.name in _UNITTEST_CLEANUP for frame in incident.stack)


def _importing_file(incident: Incident) -> Path | None:
    """The module whose top-level code led to it."""
    for frame in reversed(incident.stack):
        if frame.name == "<module>":
            return Path(frame.filename)
    return None


def _is_device_use_by_a_child(incident: Incident) -> bool:
    return incident.kind is Kind.DEVICE_USE and incident.process != os.getpid()


def _skip_at_limit(report: Report, limit: str, place: tuple[str, int]) -> None:
    vars(report).pop("wasxfail", None)
    report.outcome = "skipped"
    report.longrepr = (*place, f"Skipped: {limit}")
    report_notes.note_at_limit(report)

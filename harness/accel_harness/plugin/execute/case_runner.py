"""Hold the guards around each test that runs in this process."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Sequence

import pytest

from accel_harness.cases.decision import Decision
from accel_harness.errors import HarnessError
from accel_harness.hardware.backend import UnavailableError
from accel_harness.hardware.facts import Reason, ReasonCode
from accel_harness.hardware.registry import load_backend
from accel_harness.plugin import report_notes
from accel_harness.plugin.execute.error_sites import ErrorSites
from accel_harness.plugin.execute.incident_judge import IncidentJudge
from accel_harness.plugin.execute.running_case import Guard, RunningCase
from accel_harness.plugin.execute.suppressor import suppress
from accel_harness.plugin.rank import Rank
from accel_harness.plugin.state import RunState


class CaseRunner:
    """Takes one test at a time through pytest's three phases.

    At set-up it offers the test to another process. If none takes it, it makes a `RunningCase` and enters
    the guards in order. Each phase's report updates the `RunningCase`. After teardown it leaves the guards
    in reverse, and puts what they found on the last report.
    """

    def __init__(
        self,
        config: pytest.Config,
        state: RunState,
        guards: Sequence[Guard],
        error_sites: ErrorSites,
        judge: IncidentJudge,
        rank: Rank | None,
    ) -> None:
        self._config = config
        self._state = state
        self._guards = guards
        self._error_sites = error_sites
        self._judge = judge
        self._rank = rank
        name = state.grid.plain_test_backend
        self._plain_test_backend = state.grid.backends.get(name) or load_backend(name)
        self._entered = contextlib.ExitStack()
        self._running: RunningCase | None = None

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """Runs after the skip marks are evaluated, and before the fixtures are set up."""
        if item in self._state.mistakes:
            pytest.fail(self._state.mistakes[item], pytrace=False)
        if self._config.hook.pytest_harness_run_elsewhere(item=item):
            return
        running = self._running = self._describe(item)
        try:
            for guard in self._guards:
                if guard.applies_to(running):
                    self._entered.enter_context(guard.around(running))
        except UnavailableError as error:
            self._give_up(running, str(error))
        except HarnessError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        __tracebackhide__ = True
        with self._entered:
            yield

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        decision = self._state.decisions.get(item)
        if decision and decision.backend:
            report_notes.note_case(report, decision.backend, self._state.cases[item].mode)
        error = call.excinfo.value if call.excinfo else None
        if error and report.failed:
            report_notes.note_raised(report, self._error_sites.describe(error))
        self._judge.judge(item, self._running, report, error)
        if self._running:
            self._follow(self._running, report, error)
        return report

    def pytest_sessionfinish(self) -> None:
        # An interrupted test had no teardown, and has no report left for a guard's complaint.
        with contextlib.suppress(Exception, pytest.fail.Exception):
            self._entered.close()

    def _describe(self, item: pytest.Item) -> RunningCase:
        decision = self._state.decisions.get(item)
        if decision is None:
            return RunningCase(item, None, self._plain_test_backend)
        assert decision.backend is not None  # or `Suppressor` would have skipped it
        position = self._rank.number % len(decision.indices) if self._rank else 0
        backend = self._state.grid.backends[decision.backend]
        return RunningCase(
            item, self._state.cases[item], backend, decision.indices, decision.indices[position]
        )

    def _follow(self, running: RunningCase, report: pytest.TestReport, error: BaseException | None) -> None:
        if report.when == "teardown":
            self._running = None
            if running.allocated is not None:
                report_notes.note_allocated(report, running.allocated)
            if running.broken_device:
                report_notes.note_broken_device(report, running.broken_device)
            return
        if report.failed and running.backend.failure_note:
            report_notes.add_section(report, running.backend.name, running.backend.failure_note)
        running.passed = report.passed and report.when == "call"
        running.failed |= report.failed or hasattr(report, "wasxfail")
        running.error = error

    def _give_up(self, running: RunningCase, why: str) -> None:
        """The probe's child could host the backend, but what this process has loaded since prevents it."""
        name = running.backend.name
        if name in self._state.grid.required:
            message = f"the backend {name} was named, but is not usable ({ReasonCode.PROBE_FAILED}): {why}"
            if self._state.role.is_main:
                pytest.exit(message, returncode=pytest.ExitCode.USAGE_ERROR)
            raise pytest.fail.Exception(message, pytrace=False) from None
        decision = Decision(None, reasons=((name, Reason(ReasonCode.PROBE_FAILED, why)),))
        self._state.decisions[running.item] = decision
        suppress(decision)

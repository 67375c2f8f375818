"""Report a case as suppressed.

To pytest it is a skip, since JUnit writes any outcome that it does not know as a pass. A note on the
report tells it apart.
"""

from __future__ import annotations

import functools
import operator
import time
from collections.abc import Generator
from typing import Any, NoReturn

import pytest

from accel_harness.cases.decision import Decision
from accel_harness.hardware.facts import describe_reasons
from accel_harness.plugin import pytest_compat, report_notes
from accel_harness.plugin.execute.listeners import others_listen_to
from accel_harness.plugin.state import RunState
from accel_harness.text import one_line


def suppress(decision: Decision) -> NoReturn:
    """Stop a case's set-up, as one that is suppressed."""
    raise pytest.skip.Exception(_message(decision)) from None


class Suppressor:
    """Keeps the cases that have no backend from running.

    Most are reported directly, at a fraction of the cost of a skip. That leaves out teardown, so it is safe
    only where no scope ends. The others skip at the very start of their set-up.
    """

    def __init__(self, config: pytest.Config, state: RunState) -> None:
        self._config = config
        self._decisions = state.decisions
        self._hooks_of = functools.cache(operator.attrgetter("ihook"))
        self._last_located: pytest.Item | None = None
        self._may_report_directly = False

    def pytest_collection_finish(self) -> None:
        self._may_report_directly = not others_listen_to(self._config, "pytest_runtest_makereport")

    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        """Loop as pytest does, but spare a directly reported case the hooks that pytest wraps a test in."""
        if not self._may_run_the_loop(session):
            return None
        for position, item in enumerate(session.items, start=1):
            nextitem = session.items[position] if position < len(session.items) else None
            if not self.pytest_runtest_protocol(item, nextitem):
                self._config.hook.pytest_runtest_protocol(item=item, nextitem=nextitem)
            if session.shouldfail:
                raise session.Failed(session.shouldfail)
            if session.shouldstop:
                raise session.Interrupted(session.shouldstop)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        decision = self._decisions.get(item)
        ends_a_scope = nextitem is None or nextitem.parent is not item.parent
        if decision is None or decision.backend or ends_a_scope or not self._may_report_directly:
            self._last_located = item  # pytest is about to locate it
            return None
        self._report_directly(item, decision)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        # First, so that no scoped fixture is built for an absent device.
        decision = self._decisions.get(item)
        if decision and decision.backend is None:
            suppress(decision)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.skipped and (decision := self._decisions.get(item)) and decision.backend is None:
            _mark_suppressed(report, item, decision)
        return report

    def _may_run_the_loop(self, session: pytest.Session) -> bool:
        if session.testsfailed:
            return False  # pytest decides what follows an error in collection
        if others_listen_to(self._config, "pytest_runtestloop", "pytest_runtest_protocol"):
            return False
        return any(decision.backend is None for decision in self._decisions.values())

    def _report_directly(self, item: pytest.Item, decision: Decision) -> None:
        nodeid = item.nodeid
        report_id = pytest_compat.id_for_reports(item)
        location = self._locate(item)
        keywords: dict[str, Any] = dict.fromkeys(item.keywords, 1)
        now = time.time()
        shared: dict[str, Any] = {"user_properties": item.user_properties, "start": now, "stop": now}
        setup = pytest.TestReport(report_id, location, keywords, "skipped", None, "setup", **shared)
        teardown = pytest.TestReport(report_id, location, keywords, "passed", None, "teardown", **shared)
        _mark_suppressed(setup, item, decision)

        hook = self._hooks_of(item.parent)
        hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
        hook.pytest_runtest_logreport(report=setup)
        hook.pytest_runtest_logreport(report=teardown)
        hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)

    def _locate(self, item: pytest.Item) -> tuple[str, int | None, str]:
        """`item.location`, which costs a quarter of the report, found once for all of a function's cases."""
        last = self._last_located
        if (
            type(item) is pytest.Function
            and type(last) is pytest.Function
            and (last.parent, last.originalname) == (item.parent, item.originalname)
        ):
            path, line, name = last.location
            return path, line, name.removesuffix(last.name) + item.name
        self._last_located = item
        return item.location


def _mark_suppressed(report: pytest.TestReport, item: pytest.Item, decision: Decision) -> None:
    line = (report.location[1] or 0) + 1
    report.longrepr = (str(item.path), line, _message(decision))
    report_notes.note_suppressed(report, decision.reasons)


@functools.cache
def _message(decision: Decision) -> str:
    return "suppressed: " + one_line(describe_reasons(decision.reasons))

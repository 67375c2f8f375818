"""Report a case as suppressed.

To pytest it is a skip, since JUnit writes any outcome that it does not know as a pass. A note on the
report tells it apart.
"""

from __future__ import annotations

import functools
from collections.abc import Generator
from typing import NoReturn

import pytest

from accel_harness.cases.decision import Decision
from accel_harness.hardware.facts import describe_reasons
from accel_harness.plugin import report_notes
from accel_harness.plugin.state import RunState
from accel_harness.text import one_line


def suppress(decision: Decision) -> NoReturn:
    """Stop a case's set-up, as one that is suppressed."""
    raise pytest.skip.Exception(_message(decision)) from None


class Suppressor:
    """Keeps the cases that have no backend from running, by skipping at the very start of their set-up."""

    def __init__(self, state: RunState) -> None:
        self._decisions = state.decisions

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
            line = (report.location[1] or 0) + 1
            report.longrepr = (str(item.path), line, _message(decision))
            report_notes.note_suppressed(report, decision.reasons)
        return report


@functools.cache
def _message(decision: Decision) -> str:
    return "suppressed: " + one_line(describe_reasons(decision.reasons))

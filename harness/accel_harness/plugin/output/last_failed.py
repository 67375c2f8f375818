"""Keep a failure in pytest's cache for `--lf`, through a run that suppresses its case."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from accel_harness.plugin import pytest_compat, report_notes


class LastFailed:
    """pytest forgets a failure once the test is skipped, but a suppressed case has not been tried again."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._suppressed: set[str] = set()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report_notes.plain_reasons_of(report):
            self._suppressed.add(report.nodeid)

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self) -> Generator[None, None, None]:
        untried = self._suppressed & pytest_compat.last_failed(self._config)
        yield
        if untried:
            pytest_compat.add_to_last_failed(self._config, untried)

"""Keep a case's changes to torch's settings from reaching the next one."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import contextmanager

import pytest

from accel_harness.plugin.execute.guards.scoped_fixtures import outlives_the_case, watch_fixture
from accel_harness.plugin.execute.running_case import RunningCase
from accel_harness.plugin.pytest_compat import Fixture
from accel_harness.runtime import torch_settings


class SettingsGuard:
    """Notes the settings as a case starts, and goes back to that baseline as it ends.

    What a scoped fixture sets lasts for its scope. So the baseline is taken anew whenever one is set up or
    torn down, and what the fixture changed is undone after its teardown.
    """

    def __init__(self) -> None:
        self._device_type: str | None = None  # of the running case
        self._baseline: torch_settings.Snapshot | None = None

    def applies_to(self, running: RunningCase) -> bool:
        return running.case is not None

    @contextmanager
    def around(self, running: RunningCase) -> Iterator[None]:
        __tracebackhide__ = True
        self._device_type = running.backend.device_type
        self._take_baseline()
        try:
            yield
        finally:
            self._go_back()
            self._device_type = None

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: Fixture, request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        if not outlives_the_case(fixturedef, request):
            return (yield)
        device_type = self._device_type
        before = torch_settings.snapshot(device_type) if device_type else None
        changed: torch_settings.Snapshot = {}

        def after_setup() -> None:
            self._take_baseline()
            if before is not None and self._baseline is not None:
                for name, value in before.items():
                    if self._baseline.get(name) != value:
                        changed[name] = value

        def after_teardown() -> None:
            if device_type and changed:
                torch_settings.restore(device_type, changed)
            self._take_baseline()

        return (yield from watch_fixture(fixturedef, after_setup, self._go_back, after_teardown))

    def _take_baseline(self) -> None:
        self._baseline = None
        if self._device_type:
            self._baseline = torch_settings.snapshot(self._device_type)

    def _go_back(self) -> None:
        if self._device_type and self._baseline is not None:
            torch_settings.restore(self._device_type, self._baseline)

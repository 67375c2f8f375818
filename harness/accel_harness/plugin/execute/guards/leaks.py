"""Fail a test that passes but keeps device memory, under `--harness-leaks`."""

from __future__ import annotations

import sys
import unittest
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager

import pytest

from accel_harness.hardware.facts import Detection
from accel_harness.plugin import pytest_compat
from accel_harness.plugin.execute.guards.scoped_fixtures import outlives_the_case, watch_fixture
from accel_harness.plugin.execute.running_case import RunningCase
from accel_harness.runtime import health


class LeakGuard:
    """Compares the memory in use before and after a case.

    What scoped fixtures allocate does not count. So the baseline is taken anew after each is set up, and
    the comparison is made once the case's own fixtures are gone, before any scoped one follows.
    """

    def __init__(self, hardware: Mapping[str, Detection]) -> None:
        self._hardware = hardware
        self._running: RunningCase | None = None
        self._baseline: int | None = None  # None once the comparison is made
        self._leaked = 0

    def applies_to(self, running: RunningCase) -> bool:
        return not running.is_on_cpu

    @contextmanager
    def around(self, running: RunningCase) -> Iterator[None]:
        __tracebackhide__ = True
        self._running = running
        self._leaked = 0
        self._take_baseline()
        try:
            yield
            self._compare()
        finally:
            self._running = None
        if self._leaked > 0:
            problem = f"{running.item.nodeid} kept {self._leaked} bytes of device memory"
            advice = "look for a global, a cache or a scoped fixture that it stores a tensor in"
            pytest.fail(f"{problem}; {advice}", pytrace=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest_compat.Fixture, request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        if not outlives_the_case(fixturedef, request):
            return (yield)
        return (yield from watch_fixture(fixturedef, self._take_baseline, self._compare, self._take_baseline))

    def _take_baseline(self) -> None:
        if self._running and not self._running.passed:
            self._baseline = self._memory_in_use(self._running)

    def _compare(self) -> None:
        if self._running is None or not self._running.passed or self._baseline is None:
            return
        pytest_compat.drop_fixture_values(self._running.item)
        _drop_attributes_of_self(self._running.item)
        if "torch._dynamo" in sys.modules:  # compiled code holds its constants
            sys.modules["torch"].compiler.reset()
        self._leaked = self._memory_in_use(self._running) - self._baseline
        self._baseline = None

    def _memory_in_use(self, running: RunningCase) -> int:
        backend = running.backend
        return health.memory_in_use(backend.device_type, len(self._hardware[backend.name].devices))


def _drop_attributes_of_self(item: pytest.Item) -> None:
    """pytest keeps each test's own instance of its class until the run ends, unless that is a TestCase."""
    if isinstance(item, pytest.Function) and item.cls and not issubclass(item.cls, unittest.TestCase):
        getattr(item.instance, "__dict__", {}).clear()

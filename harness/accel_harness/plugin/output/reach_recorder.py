"""Record what each test reaches, in a run of a backend that has `select = "changed"`."""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Generator
from pathlib import Path

import pytest

from accel_harness.plugin import pytest_compat
from accel_harness.plugin.pytest_compat import Fixture
from accel_harness.plugin.state import RunState
from accel_harness.records.checkout import Checkout
from accel_harness.records.stacks import RECORD_VARIABLE
from accel_harness.selection.call_log import CallLog
from accel_harness.selection.reach import installed_versions

_MODES_THAT_RUN_PYTHON = (None, "eager", "autocast", "inference")


class ReachRecorder:
    """Cuts the log of calls at each test file, each shared fixture and each test, and saves it at the end."""

    def __init__(self, config: pytest.Config, state: RunState, log: CallLog) -> None:
        self._config = config
        self._state = state
        self._log = log
        self._groups: dict[frozenset[int], int] = {}
        self._of_fixtures: dict[str, set[int]] = {}  # by name, which is all that a test tells of them
        self._fixtures_with_children: set[str] = set()
        self._unknown_fixtures: set[str] = set()
        self._used_fixtures: list[str] = []
        self._reached: set[int] | None = set()  # by the running test, so far

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """What runs as a test file is collected, such as making its parameters, counts for its tests."""
        file = self._log.name_of(str(collector.path))
        holds_functions = isinstance(collector, pytest.Class) or type(collector) is pytest.Module
        if file is None or not holds_functions:
            return (yield)
        self._log.take_for_all()
        try:
            return (yield)
        finally:
            by_file = self._log.reach.by_file
            by_file[file] = sorted({*by_file.get(file, ()), *(self._log.take(file) or ())})

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        """End the stretch of start-up and collection."""
        self._log.take_for_all()
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Note what a test reached, with the shared fixtures that it used."""
        self._reached = set()
        self._used_fixtures = []
        children_before = self._log.children_started
        ran = yield
        self._add_to_test(self._log.take())
        has_children = self._log.children_started != children_before or bool(
            multiprocessing.active_children()
        )
        for name in self._used_fixtures:
            self._add_to_test(None if name in self._unknown_fixtures else self._of_fixtures.get(name, set()))
            has_children |= name in self._fixtures_with_children
        if self._reached is not None:
            self._save_test(item, frozenset(self._reached), has_children)
        return ran

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        """By now this includes those that it asked for as it ran."""
        self._used_fixtures = pytest_compat.used_fixtures(item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Fixture) -> Generator[None, object, object]:
        """Keep apart what a fixture reaches that later tests share."""
        __tracebackhide__ = True
        if fixturedef.scope == "function":
            return (yield)
        name = fixturedef.argname
        self._add_to_test(self._log.take())
        children_before = self._log.children_started
        try:
            return (yield)
        finally:
            reached = self._log.take()
            self._add_to_test(reached)
            self._of_fixtures.setdefault(name, set()).update(reached or ())
            if reached is None:
                self._unknown_fixtures.add(name)
            if self._log.children_started != children_before:
                self._fixtures_with_children.add(name)

    def pytest_sessionfinish(self) -> None:
        """Save it, unless this process ran no test, as an xdist controller does not."""
        record = os.environ.get(RECORD_VARIABLE)
        if record is None or not self._log.reach.tests:
            return
        try:
            reach = self._log.finish()
            reach.groups = [sorted(group) for group in self._groups]
            reach.dependencies = installed_versions(Checkout.around(self._config.rootpath))
            reach.save(Path(record), os.environ.get("PYTEST_XDIST_WORKER", "main"))
        except OSError as error:
            self._config.hook.pytest_harness_notice(text=f"could not save what the tests reached: {error}")

    def _add_to_test(self, reached: set[int] | None) -> None:
        if reached is None or self._reached is None:
            self._reached = None
        else:
            self._reached |= reached

    def _save_test(self, item: pytest.Item, reached: frozenset[int], has_children: bool) -> None:
        reach = self._log.reach
        case = self._state.cases.get(item)
        reach.tests[item.nodeid] = self._groups.setdefault(reached, len(self._groups))
        if has_children or (case and case.spec.needs_own_process):
            reach.with_children.append(item.nodeid)
        if case and case.mode not in _MODES_THAT_RUN_PYTHON:
            reach.compiled.append(item.nodeid)

"""Record what each test reaches, in a run of a backend that has `select = "changed"`."""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Generator
from pathlib import Path
from types import ModuleType

import pytest

from accel_harness.plugin import pytest_compat
from accel_harness.plugin.pytest_compat import Fixture
from accel_harness.plugin.state import RunState
from accel_harness.records.checkout import Checkout
from accel_harness.records.redaction import Redactor
from accel_harness.records.stacks import RECORD_VARIABLE
from accel_harness.selection.call_log import CallLog, Reached
from accel_harness.selection.reach import installed_versions

_MODES_THAT_RUN_PYTHON = (None, "eager", "autocast", "inference")


class ReachRecorder:
    """Cuts the log of calls at each test file, shared fixture and test, and saves it at the end."""

    def __init__(self, config: pytest.Config, state: RunState, log: CallLog, redactor: Redactor) -> None:
        self._config = config
        self._state = state
        self._log = log
        self._redactor = redactor
        self._groups: dict[frozenset[int], int] = {}
        self._of_fixtures: dict[str, Reached] = {}  # by name, which is all that a test tells of them
        self._used_fixtures: list[str] = []
        self._open: list[Reached] = []  # the running test, and the shared fixtures that are being set up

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
            by_file[file] = sorted({*by_file.get(file, ()), *self._log.take(file).functions})

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        """End the stretch of start-up and collection."""
        self._log.take_for_all()
        self._redactor.learn_variables(os.environ)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Note what a test reached, with the shared fixtures that it used."""
        reached = Reached()
        self._open = [reached]
        self._used_fixtures = []
        ran = yield
        self._end_stretch()
        for name in self._used_fixtures:
            reached.add(self._of_fixtures.get(name, Reached()))
        # An id that holds a secret is not kept, and so its test always runs.
        if reached.is_known and self._redactor.mask_id(item.nodeid) == item.nodeid:
            self._save_test(item, reached)
        return ran

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        """By now its fixtures include those that it asked for as it ran."""
        self._used_fixtures = pytest_compat.used_fixtures(item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Fixture) -> Generator[None, object, object]:
        """Keep apart what a fixture reaches that later tests share. It may set up others on the way."""
        __tracebackhide__ = True
        if fixturedef.scope == "function":
            return (yield)
        self._end_stretch()
        self._open.append(self._of_fixtures.setdefault(fixturedef.argname, Reached()))
        try:
            return (yield)
        finally:
            self._end_stretch()
            self._open.pop()

    def pytest_sessionfinish(self) -> None:
        """Save it, unless this process ran no test, as an xdist controller does not."""
        record = os.environ.get(RECORD_VARIABLE)
        if record is None or not self._log.reach.tests:
            return
        try:
            reach = self._log.finish()
            reach.groups = [sorted(group) for group in self._groups]
            reach.dependencies = installed_versions(Checkout.around(self._config.rootpath))
            for plugin in self._config.pluginmanager.get_plugins():
                if isinstance(plugin, ModuleType) and (file := self._log.name_of(plugin.__file__ or "")):
                    reach.preloaded.append(file)
            reach.save(Path(record), os.environ.get("PYTEST_XDIST_WORKER", "main"))
        except OSError as error:
            self._config.hook.pytest_harness_notice(text=f"could not save what the tests reached: {error}")

    def _end_stretch(self) -> None:
        stretch = self._log.take()
        for reached in self._open:
            reached.add(stretch)

    def _save_test(self, item: pytest.Item, reached: Reached) -> None:
        reach = self._log.reach
        case = self._state.cases.get(item)
        reach.tests[item.nodeid] = self._groups.setdefault(frozenset(reached.functions), len(self._groups))
        has_pool = bool(multiprocessing.active_children())  # which an earlier test may have started
        if reached.has_children or has_pool or (case and case.spec.needs_own_process):
            reach.with_children.append(item.nodeid)
        if reached.has_compiled or (case and case.mode not in _MODES_THAT_RUN_PYTHON):
            reach.compiled.append(item.nodeid)

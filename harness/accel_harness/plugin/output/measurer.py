"""Tell pytest-cov's measurement which backend is running."""

from __future__ import annotations

import functools
import sys
from collections.abc import Generator
from contextlib import ExitStack

import pytest

from accel_harness.plugin import fixture_graph, pytest_compat
from accel_harness.plugin.pytest_compat import Fixture
from accel_harness.plugin.state import RunState
from accel_harness.records import coverage_compat
from accel_harness.records.snapshot import tag
from accel_harness.runtime.devices import backward_on_this_thread


class Measurer:
    """Switches coverage's context to a test's backend before its set-up.

    A scoped fixture that several backends use is built only once. While it is set up and torn down,
    the context names them all.
    """

    def __init__(self, config: pytest.Config, state: RunState) -> None:
        self._config = config
        self._state = state
        self._contexts = coverage_compat.ContextPrefix()
        config.add_cleanup(self._contexts.close)
        self._backends_using: dict[Fixture, set[str]] = {}  # for each scoped fixture
        self._item: pytest.Item | None = None
        self._items_context = ""
        self._held_for_item = ExitStack()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            backend = self._state.backend_of(item)
            if backend is None:
                continue
            for chain in pytest_compat.chains(item).values():
                for fixture in chain:
                    if fixture.scope != "function":
                        self._backends_using.setdefault(fixture, set()).add(backend)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        if backend := self._state.backend_of(item):
            self._item = item
            self._items_context = tag([backend])
            self._switch_to_item()
            if self._would_miss_backward(item, backend):
                self._held_for_item.enter_context(backward_on_this_thread())
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        with self._held_for_item:
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Fixture) -> Generator[None, object, object]:
        backends = self._backends_using.get(fixturedef, ())
        if len(backends) < 2 or self._is_built_for_each_backend(fixturedef):
            return (yield)
        switch_to_all = functools.partial(self._switch, tag(backends))
        # Finalizers run last in, first out, so these two enclose the fixture's own teardown.
        fixturedef.addfinalizer(self._switch_to_item)
        switch_to_all()
        try:
            return (yield)
        finally:
            self._switch_to_item()
            fixturedef.addfinalizer(switch_to_all)

    def _would_miss_backward(self, item: pytest.Item, name: str) -> bool:
        grid = self._state.grid
        backend = grid.backends.get(name)
        if not grid.config.measure_backward or backend is None:
            return False
        if backend.simulates:
            return False  # its device threads are traced, so it can keep them as a GPU would
        if backend.device_type == "cpu" and not backend.gpu:
            return False
        # A plain test is not made to import torch for this: one that calls backward has it loaded.
        return item in self._state.cases or "torch" in sys.modules

    def _is_built_for_each_backend(self, fixture: Fixture) -> bool:
        chains = pytest_compat.chains(self._item) if self._item else {}
        for request in fixture_graph.walk([fixture.argname], chains):
            if request.fixture and fixture_graph.is_ours(request.fixture) and request.name != "mode":
                return True
        return False

    def _switch_to_item(self) -> None:
        self._switch(self._items_context)

    def _switch(self, context: str) -> None:
        if coverage := coverage_compat.pytest_cov_coverage(self._config):
            self._contexts.set(coverage, context)

"""Run a case in its mode, and give it `mode`."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from accel_harness.plugin import pytest_compat
from accel_harness.plugin.execute.running_case import RunningCase
from accel_harness.plugin.fixtures import ModeName
from accel_harness.plugin.mode_pool import ModePool
from accel_harness.plugin.testcase import VARIANT
from accel_harness.runtime.mode import CaseMode, Mode, Target


class HarnessWarning(pytest.PytestWarning):
    """A case passed, but may have proved nothing."""


class ModeGuard:
    """Holds the mode's `around_case` for the whole case, and its `around_call` for the call within it."""

    def __init__(self, modes: ModePool) -> None:
        self._modes = modes
        self._case_mode = functools.cache(self._make_case_mode)
        self._mode: Mode | None = None  # of the running case
        self._target: Target  # of the running case, or of the last one

    def applies_to(self, running: RunningCase) -> bool:
        return running.case is not None and running.case.mode is not None

    @contextmanager
    def around(self, running: RunningCase) -> Iterator[None]:
        __tracebackhide__ = True
        assert running.case is not None
        name = running.case.mode
        self._target = self._modes.target(running.backend.name, running.index)
        self._supply(running.item, self._case_mode(name))
        self._mode = self._modes.mode(name)
        try:
            with self._mode.around_case(self._target):
                yield
        finally:
            self._mode = None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        if self._mode is None:
            return (yield)
        with self._mode.around_call(self._target):
            yield
        doubt = self._mode.why_pass_is_doubtful()
        if doubt and not pytest_compat.unittest_had_problem(item):
            path, line, _ = item.reportinfo()
            warnings.warn_explicit(HarnessWarning(doubt), None, str(path), (line or 0) + 1)
        return None

    def _supply(self, item: pytest.Item, case_mode: CaseMode) -> None:
        cls = getattr(item, "cls", None)
        if cls and hasattr(cls, VARIANT):
            cls.mode = case_mode
        elif type(parameter := pytest_compat.parameters(item).get("mode")) is ModeName:
            parameter.case_mode = case_mode

    def _make_case_mode(self, name: str) -> CaseMode:
        def wrap(function: Callable[..., Any]) -> Callable[..., Any]:
            # The target is looked up on each use, because a scoped `mode` can outlive its case.
            return self._modes.mode(name).wrap(function, self._target)

        return CaseMode(name, wrap)

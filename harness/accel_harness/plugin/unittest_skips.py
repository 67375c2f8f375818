"""Make the marks skip under `python -m unittest`, where no plugin reads them.

unittest skips a test, before `setUp` or `setUpClass`, if it has the attribute that `unittest.skip` sets.
Ours is an object that looks at the hardware only when unittest asks whether it is true, so merely
importing a test module probes nothing.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from accel_harness.cases.decision import Decision, decide
from accel_harness.cases.grid import Case, Grid
from accel_harness.cases.mark_arguments import read_spec
from accel_harness.cases.rules import has_case
from accel_harness.cases.spec import Spec
from accel_harness.config.declaration import load_config
from accel_harness.hardware.detect import detect
from accel_harness.hardware.facts import Detection, Reason, describe_reasons
from accel_harness.plugin import mark_names, pytest_compat

ONLY_CPU = "_harness_only_cpu_under_unittest"  # true on a class whose `device` is then always the CPU


def also_for_unittest(decorator: pytest.MarkDecorator) -> pytest.MarkDecorator:
    """The same mark, which also tells unittest when to skip what it is put on."""
    return pytest_compat.as_subclass(decorator, _UnittestMark)


class _UnittestMark(pytest.MarkDecorator):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        marked = super().__call__(*args, **kwargs)
        if isinstance(marked, pytest.MarkDecorator):  # as in `@requires_gpu()`
            return also_for_unittest(marked)
        skip_where_unmet(marked)
        return marked


def skip_where_unmet(test: Any) -> None:
    """Have unittest skip this method or class where its marks, and those around it, are not met."""
    # A class may have been skipped already, by another decorator or through a base class.
    was_skipped = getattr(test, "__unittest_skip__", False)
    was_expected_to_fail = getattr(test, "__unittest_expecting_failure__", False)
    test.__unittest_skip__ = _Lazy(lambda: bool(was_skipped) or _should_skip(test))
    test.__unittest_expecting_failure__ = _Lazy(lambda: bool(was_expected_to_fail) or _should_fail(test))
    # unittest prefers a class's reason to its method's, so a class has none until it is skipped itself.
    if not inspect.isclass(test) and not hasattr(test, "__unittest_skip_why__"):
        test.__unittest_skip_why__ = "suppressed: this machine does not meet the test's marks"


class _Lazy:
    """True or false, worked out each time that it is tested."""

    def __init__(self, work_out: Callable[[], bool]) -> None:
        self._work_out = work_out

    def __bool__(self) -> bool:
        return self._work_out()


def _should_skip(test: Any) -> bool:
    spec = _spec_of(test)
    if spec.world or spec.dtypes:
        why = "only pytest can give it its ranks or its dtypes"
    elif (decision := _decide(test, spec)).backend:
        return False
    else:
        why = describe_reasons(decision.reasons) or "no backend that unittest can run meets its marks"
    test.__unittest_skip_why__ = f"suppressed: {why}"
    return True


def _should_fail(test: Any) -> bool:
    spec = _spec_of(test)
    name, indices, _ = _decide(test, spec)
    if name is None:
        return False
    device = _detect(name).devices[indices[0]]
    return any(xfail.matches(_grid().backends[name], None, device) for xfail in spec.xfails)


def _decide(test: Any, spec: Spec) -> Decision:
    grid = _grid()
    only_cpu = getattr(_class_of(test), ONLY_CPU, False)
    reasons: list[tuple[str | None, Reason]] = []
    for name, backend in grid.backends.items():  # one by one, so that a test which runs on cpu probes no GPU
        if not backend.real or not has_case(spec, backend, None) or (only_cpu and name != "cpu"):
            continue
        case = Case(spec, (name,), mode=None, dtype=None)
        decision = decide(case, grid, {name: _detect(name)}, why_mode_unavailable=lambda *_: None)
        if decision.backend:
            return decision
        reasons += decision.reasons
    return Decision(None, reasons=tuple(reasons))


def _spec_of(test: Any) -> Spec:
    owners = [test, *getattr(_class_of(test), "__mro__", ()), sys.modules.get(test.__module__)]
    marks = []
    for owner in dict.fromkeys(owners):
        marks += mark_names.stored_on(owner)
    return read_spec(map(mark_names.meaning, mark_names.ours(marks, None)))


def _class_of(test: Any) -> type | None:
    """The test itself if it is a class, or else the class whose body defines it."""
    if inspect.isclass(test):
        return test
    owner: object = sys.modules.get(test.__module__)
    for name in test.__qualname__.split(".")[:-1]:
        owner = getattr(owner, name, None)
    return owner if inspect.isclass(owner) else None


@functools.cache
def _grid() -> Grid:
    """The declared backends, and cpu even if it is not declared, since that is where unittest runs."""
    config = load_config(Path.cwd())
    return Grid.build(dataclasses.replace(config, backends=("cpu", *config.backends)))


@functools.cache
def _detect(name: str) -> Detection:
    return detect([name], _grid().config)[name]

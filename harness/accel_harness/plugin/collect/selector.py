"""Bind items to their cases, and deselect what this run is not to take."""

from __future__ import annotations

import functools
from collections.abc import Container, Iterable

import pytest

from accel_harness.cases.grid import Case, Variant, is_added_device
from accel_harness.cases.shard import assign
from accel_harness.config.locate import find_declaration
from accel_harness.errors import HarnessError
from accel_harness.plugin import mark_names, pytest_compat
from accel_harness.plugin.collect.spec_cache import SpecCache
from accel_harness.plugin.fixtures import BackendName, DtypeName, ModeName
from accel_harness.plugin.hookspecs import Selected
from accel_harness.plugin.state import RunState
from accel_harness.plugin.testcase import VARIANT
from accel_harness.records.lines import CaseLine, Deselection, NeverRuns

_NO_PARAMETERS = "got empty parameter set"  # how the reason starts in the mark of pytest's placeholder


class Selector:
    """Fills `collected`, `cases` and `mistakes` in the run's state.

    `label` runs before the other `pytest_collection_modifyitems` hooks, so that `-m harness_cuda` works.
    `select` runs after them, since they may add marks. When collection finishes, it announces the result.
    """

    def __init__(
        self,
        config: pytest.Config,
        state: RunState,
        specs: SpecCache,
        tests_with_device: Container[tuple[object, str]],
    ) -> None:
        self._config = config
        self._state = state
        self._specs = specs
        self._tests_with_device = tests_with_device
        self._case = functools.cache(state.grid.case)
        self._backend_mark = functools.cache(mark_names.of_backend)
        self._marks_when_labelled: dict[pytest.Item, int] = {}
        self._left_out: dict[pytest.Item, Deselection] = {}
        self._never_runs: dict[pytest.Item, NeverRuns] = {}
        self._emptied_by_harness = False

    def label(self, items: list[pytest.Item]) -> None:
        """Give each case the mark of its backend."""
        for item in items:
            marks = list(item.iter_markers())
            self._bind(item, marks)
            # A skip mark that a hook adds after this depends on something, such as an option.
            if why := _why_it_never_runs(marks):
                self._never_runs[item] = why
            if case := self._state.cases.get(item):
                for name in case.backends:
                    item.add_marker(self._backend_mark(name))
            self._marks_when_labelled[item] = len(item.own_markers)

    def select(self, items: list[pytest.Item], collected: list[pytest.Item]) -> None:
        """Narrow and order `items`, which is what the user's own selection has left of `collected`."""
        for item in items:
            if self._marks_when_labelled.get(item) != len(item.own_markers):
                self._bind(item, item.iter_markers())
        self._marks_when_labelled.clear()
        self._state.collected = list(dict.fromkeys((*collected, *items)))

        chosen_by_user = set(items)
        for item in self._state.collected:
            if not self._is_asked_for(item):
                self._left_out[item] = Deselection.HARNESS
            elif item not in chosen_by_user:
                self._left_out[item] = Deselection.USER
        remaining = [item for item in items if item not in self._left_out]
        for item in self._config.hook.pytest_harness_find_unaffected(items=remaining) or ():
            self._left_out[item] = Deselection.UNAFFECTED
        for item in self._in_other_shards(items):
            self._left_out[item] = Deselection.SHARD

        if unwanted := [item for item in items if item in self._left_out]:
            self._config.hook.pytest_deselected(items=unwanted)
            items[:] = [item for item in items if item not in self._left_out]
            self._emptied_by_harness = not items
        items.sort(key=self._needs_added_device)  # adding the device changes the process, so they go last
        self._point_out_unread_declarations(items)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        lines = []
        if self._state.options.out:
            lines = [self._line_for(item) for item in self._state.collected]
        selected = Selected(lines, self._emptied_by_harness, session.items)
        self._config.hook.pytest_harness_selected(selected=selected)

    def _bind(self, item: pytest.Item, marks: Iterable[pytest.Mark]) -> None:
        try:
            spec = self._specs.read(marks)
        except HarnessError as error:
            self._state.mistakes[item] = str(error)
            return
        variant = getattr(getattr(item, "cls", None), VARIANT, None)
        if variant is not None:
            takes_device = True
        else:
            takes_device = (item.parent, getattr(item, "originalname", "")) in self._tests_with_device
            variant = _variant_in_parameters(item)
        if takes_device or any(variant) or spec.is_marked:
            self._state.cases[item] = self._case(spec, variant, takes_device)

    def _is_asked_for(self, item: pytest.Item) -> bool:
        if case := self._state.cases.get(item):
            return self._state.grid.selects(case)
        return self._state.grid.runs_plain_tests

    def _in_other_shards(self, items: list[pytest.Item]) -> list[pytest.Item]:
        if self._state.options.shard is None:
            return []
        number, total = self._state.options.shard
        selected = [item for item in items if item not in self._left_out]
        shards = assign((item.nodeid for item in selected), total, self._state.durations)
        return [item for item in selected if shards[item.nodeid] != number]

    def _needs_added_device(self, item: pytest.Item) -> bool:
        case: Case | None = self._state.cases.get(item)
        if case is None or not case.backends:
            return False
        return is_added_device(self._state.grid.backends[case.backends[0]])

    def _line_for(self, item: pytest.Item) -> CaseLine:
        deselected = self._left_out.get(item)
        never_runs = self._never_runs.get(item)
        if case := self._state.cases.get(item):
            return CaseLine(item.nodeid, case.backends, case.mode, deselected, never_runs)
        return CaseLine(item.nodeid, deselected=deselected, never_runs=never_runs)

    def _point_out_unread_declarations(self, items: list[pytest.Item]) -> None:
        """A run has one declaration. Say so if some of its cases lie beside another."""
        files = {item.path for item in items if item in self._state.cases}
        for folder in sorted({file.parent for file in files}):
            try:
                found = find_declaration(folder)
            except HarnessError:
                continue
            if found and found[0].parent != self._state.options.declared_in:
                text = f"[tool.harness] in {found[0]} was not used; run pytest on that folder alone"
                self._config.hook.pytest_harness_notice(text=text)


class EmptySelection:
    """Makes a run that the harness left empty a success: a backend or a shard may simply have no cases."""

    def __init__(self) -> None:
        self._emptied_by_harness = False

    def pytest_harness_selected(self, selected: Selected) -> None:
        self._emptied_by_harness = selected.emptied_by_harness

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._emptied_by_harness and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK


def _why_it_never_runs(marks: Iterable[pytest.Mark]) -> NeverRuns | None:
    why = None
    for mark in marks:
        if mark.name in ("skip", "xfail") and str(mark.kwargs.get("reason")).startswith(_NO_PARAMETERS):
            return NeverRuns.NO_PARAMETERS
        if mark.name == "skip":
            why = NeverRuns.SKIP_MARK
    return why


def _variant_in_parameters(item: pytest.Item) -> Variant:
    dtype = backend = mode = None
    for value in pytest_compat.parameters(item).values():
        if type(value) is BackendName:
            backend = str(value)
        elif type(value) is ModeName:
            mode = str(value)
        elif type(value) is DtypeName:
            dtype = str(value)
    return Variant(dtype, backend, mode)

"""Look at the hardware once, and decide for each case whether it runs."""

from __future__ import annotations

import functools
from collections.abc import Generator, Iterable, Sequence

import pytest

from accel_harness.cases.decision import Decision, conflict, decide
from accel_harness.cases.grid import Case, is_added_device
from accel_harness.cases.rules import is_real_gpu
from accel_harness.errors import HarnessError
from accel_harness.hardware.detect import detect
from accel_harness.hardware.facts import Detection
from accel_harness.plugin import options
from accel_harness.plugin.mode_pool import ModePool
from accel_harness.plugin.state import RunState


class Decider:
    """Fills `hardware` and `decisions` in the run's state.

    The named backends are examined as the session starts, so that a run without them stops at once.
    The others are examined after collection, and only if a selected case needs them.
    """

    def __init__(self, config: pytest.Config, state: RunState, modes: ModePool) -> None:
        self._config = config
        self._state = state
        self._modes = modes

    def pytest_sessionstart(self) -> None:
        # With workers on other machines, it is enough that one of those has the backend.
        if not options.has_unlike_workers(self._config) and not hasattr(self._config, "workerinput"):
            self._examine(self._state.grid.required)
            self._require_named_backends()

    @pytest.hookimpl(trylast=True)
    def pytest_harness_workers_collected(self) -> None:
        self._require_named_backends()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None, None, None]:
        if not self._config.option.collectonly:
            self._decide_for(session.items)
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_harness_detect(self, names: Sequence[str]) -> dict[str, Detection]:
        return detect(names, self._state.grid.config)

    def _require_named_backends(self) -> None:
        """A named backend must work, whatever is collected."""
        for name in self._state.grid.required:
            detection = self._state.hardware.get(name)  # missing only if no worker got as far as a probe
            if detection and (reason := detection.reason):
                raise pytest.UsageError(
                    f"the backend {name} was named, but is not usable ({reason.code}): {reason.detail}"
                )

    def _decide_for(self, items: list[pytest.Item]) -> None:
        state = self._state
        cases = {item: state.cases[item] for item in items if item in state.cases}
        needed = set(state.grid.required)
        for case in set(cases.values()):
            needed.update(case.backends)
        self._examine([name for name in state.grid.selected if name in needed])

        decide_once = functools.cache(self._decide)
        for item, case in cases.items():
            decision = state.decisions[item] = decide_once(case)
            if decision.backend and case.spec.xfails:
                self._expect_failure(item, case, decision.backend, decision.indices[0])

    def _decide(self, case: Case) -> Decision:
        state = self._state
        try:
            return decide(
                case, state.grid, state.hardware, self._modes.why_unavailable, state.role.first_device
            )
        except HarnessError as error:
            raise pytest.UsageError(str(error)) from None

    def _expect_failure(self, item: pytest.Item, case: Case, name: str, index: int) -> None:
        backend = self._state.grid.backends[name]
        device = self._state.hardware[name].devices[index]
        for xfail in case.spec.xfails:
            if xfail.matches(backend, case.mode, device):
                # A simulator need not reproduce what goes wrong on the hardware.
                item.add_marker(pytest.mark.xfail(reason=xfail.reason, strict=xfail.names(backend)))

    def _examine(self, names: Sequence[str]) -> None:
        """Real backends come first, since whether a simulated one may run can depend on them."""
        grid, hardware = self._state.grid, self._state.hardware
        real = [name for name in names if grid.backends[name].real]
        simulated = [name for name in names if name not in real]
        if any(is_added_device(grid.backends[name]) for name in simulated):
            real += [name for name in grid.selected if is_real_gpu(grid.backends[name])]
        self._detect_once(real)
        for name in simulated:
            if reason := conflict(name, grid, hardware):
                hardware[name] = Detection(reason=reason)
        self._detect_once(simulated)

    def _detect_once(self, names: Iterable[str]) -> None:
        missing = [name for name in dict.fromkeys(names) if name not in self._state.hardware]
        if not missing:
            return
        try:
            self._state.hardware.update(self._config.hook.pytest_harness_detect(names=missing))
        except HarnessError as error:
            raise pytest.UsageError(str(error)) from None

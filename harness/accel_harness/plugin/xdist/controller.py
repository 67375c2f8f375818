"""The xdist controller's side: give the workers their devices, and send each case where it can run."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pytest

from accel_harness.hardware.detect import visibility
from accel_harness.hardware.facts import Detection
from accel_harness.hardware.rotation import rotated, rotation_variables
from accel_harness.plugin.header import header_lines
from accel_harness.plugin.hookspecs import Selected
from accel_harness.plugin.state import RunState
from accel_harness.plugin.xdist import worker_messages as messages
from accel_harness.plugin.xdist import xdist_compat
from accel_harness.plugin.xdist.machines import Machines, WorkerMachine

if TYPE_CHECKING:
    from execnet import XSpec

_FORWARDED = ("HARNESS_BACKENDS", "HARNESS_MODES", "HARNESS_PROBE_TIMEOUT")  # ssh passes on no variables


class Controller:
    """Stands in for the collection that a controller does not do.

    Before the workers start, it sets their variables and their input. When all have collected, it takes
    their hardware and their selection for this process's own. In a suite with no declaration and no option,
    it is made only at that point, and the workers get no `WorkerInput`.
    """

    def __init__(self, config: pytest.Config, state: RunState, machines: Machines) -> None:
        self._config = config
        self._state = state
        self._machines = machines
        self._worker_inputs: dict[int, messages.WorkerInput] = {}  # by the id of the worker's spec
        self._chooses_workers = False

    def pytest_xdist_setupnodes(self, specs: Sequence[XSpec]) -> None:
        if self._state.options.in_use:
            xdist_compat.use_remote_checkouts(self._config)
        for spec in specs:
            for name in _FORWARDED:
                if name in os.environ:
                    spec.env.setdefault(name, os.environ[name])
            self._worker_inputs[id(spec)] = self._assign_devices(spec)

    def pytest_configure_node(self, node: Any) -> None:
        if worker_input := self._worker_inputs.get(id(node.gateway.spec)):
            node.workerinput[messages.INPUT_KEY] = worker_input.encode()

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: object) -> object:
        # Nothing is collected yet, so this may still be a suite that does not use the harness.
        replaceable = ("load", "worksteal") if self._state.options.in_use else ("load",)
        if len(self._machines.all) == 1 or config.option.dist not in replaceable:
            return None
        self._chooses_workers = True
        return xdist_compat.DeviceAwareScheduling(config, log, self._machines.runnable_items)

    def pytest_harness_workers_collected(self) -> None:
        collected = None
        for machine in self._machines.all:
            if machine.collected:
                collected = machine.collected
                self._take_hardware(machine, collected)
        if collected:
            selected = Selected(collected.lines, collected.emptied_by_harness)
            self._config.hook.pytest_harness_selected(selected=selected)
        if self._machines.differ() and not self._chooses_workers and self._config.option.dist != "each":
            raise pytest.UsageError("the workers' machines cannot all run the same cases; use --dist load")

    @pytest.hookimpl(trylast=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if digests := getattr(node, "workeroutput", {}).get(messages.REMOTE_SOURCES_KEY):
            self._config.hook.pytest_harness_remote_sources(digests=digests)

    def pytest_sessionfinish(self) -> None:
        for text in self._machines.notices:
            self._config.hook.pytest_harness_notice(text=text)

    def _assign_devices(self, spec: XSpec) -> messages.WorkerInput:
        """Put another device first for each worker, where this process has probed.

        It has done so only for a named backend, and only if every worker is on this machine.
        """
        _, slot = self._machines.place_of(spec)
        hardware = {}
        is_rotated = False
        for name, detection in self._state.hardware.items():
            backend = self._state.grid.backends[name]
            if variables := rotation_variables(backend, os.environ, len(detection.devices), slot):
                spec.env.update(variables)
                detection = Detection(tuple(rotated(detection.devices, slot)))
                is_rotated = True
            workers_env = {**os.environ, **{key: str(value) for key, value in spec.env.items()}}
            hardware[messages.probe_key(name, visibility(backend, workers_env))] = detection
        return messages.WorkerInput(self._state.durations, is_rotated, hardware)

    def _take_hardware(self, machine: WorkerMachine, collected: messages.Collected) -> None:
        """Of several machines, keep one where the backend is usable."""
        known = self._state.hardware
        for name, detection in collected.hardware.items():
            if name not in known or (detection.usable and not known[name].usable):
                known[name] = detection

        where = ""
        if len(self._machines.all) > 1:
            where = f" [{','.join(str(spec.id) for spec in machine.specs)}]"
        if reporter := self._config.pluginmanager.getplugin("terminalreporter"):
            for line in header_lines(self._config, self._state.grid, collected.hardware):
                reporter.write_line(line + where)

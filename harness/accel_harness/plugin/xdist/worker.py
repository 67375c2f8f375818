"""An xdist worker's side: get its machine's hardware through the controller, and tell what it collected."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pytest

from accel_harness.hardware.detect import detect, visibility
from accel_harness.hardware.facts import Detection
from accel_harness.hardware.threads import threads_for_each
from accel_harness.plugin import wire
from accel_harness.plugin.hookspecs import Selected
from accel_harness.plugin.startup import set_variable
from accel_harness.plugin.state import Role, RunState
from accel_harness.plugin.xdist import memory
from accel_harness.plugin.xdist import worker_messages as messages
from accel_harness.plugin.xdist.worker_messages import Ability, WorkerInput

if TYPE_CHECKING:
    from execnet import Channel


def read_worker_input(config: pytest.Config) -> WorkerInput:
    """What the controller sent along, or empty values if it had not started the harness yet."""
    data = getattr(config, "workerinput", {}).get(messages.INPUT_KEY)
    if data is None:
        return WorkerInput(durations={}, is_rotated=False, hardware={})
    return wire.decode(data, [WorkerInput])


def request_role(config: pytest.Config, channel: Channel, worker_input: WorkerInput) -> Role:
    """Tell the controller that the harness is in use, and take this worker's share of devices and cores."""
    channel.send(messages.Hello().encode())
    place = wire.decode(channel.receive(), [messages.WorkerSlot])
    shares_cores_among = None
    # Otherwise each worker starts a thread for every core.
    if place.workers_on_machine > 1 and "OMP_NUM_THREADS" not in os.environ:
        shares_cores_among = place.workers_on_machine
        threads = threads_for_each(place.workers_on_machine)
        set_variable(config, "OMP_NUM_THREADS", str(threads))
        if set_num_threads := getattr(sys.modules.get("torch"), "set_num_threads", None):
            set_num_threads(threads)
    first_device = 0 if worker_input.is_rotated else place.slot
    return Role(False, place.dist, first_device, shares_cores_among)


class Worker:
    """Answers the run's questions about hardware, and passes its events on to the controller.

    After collection it asks for the backends that its cases need, and probes those that no neighbour has.
    Then it tells what it selected, and how well it can run each item.
    """

    def __init__(self, state: RunState, channel: Channel, worker_input: WorkerInput) -> None:
        self._state = state
        self._channel = channel
        self._known = dict(worker_input.hardware)

    def pytest_harness_detect(self, names: Sequence[str]) -> dict[str, Detection]:
        backends = self._state.grid.backends
        keys = {name: messages.probe_key(name, visibility(backends[name], os.environ)) for name in names}
        if unknown := [key for key in keys.values() if key not in self._known]:
            self._channel.send(messages.AskHardware(unknown).encode())
            self._known = dict(wire.decode(self._channel.receive(), [messages.Probed]).hardware) | self._known
        if unprobed := [name for name in names if keys[name] not in self._known]:
            probed = {keys[name]: found for name, found in detect(unprobed, self._state.grid.config).items()}
            self._channel.send(messages.Probed(probed).encode())
            self._known |= probed
        return {name: self._known[keys[name]] for name in names}

    def pytest_harness_selected(self, selected: Selected) -> None:
        abilities = bytes(map(self._ability, selected.items))
        message = messages.Collected(
            selected.emptied_by_harness, abilities, self._state.hardware, selected.lines
        )
        self._channel.send(message.encode())
        self._reserve_memory_for(selected.items)

    def pytest_harness_notice(self, text: str) -> None:
        self._channel.send(messages.Notice(text).encode())

    def _reserve_memory_for(self, items: Sequence[pytest.Item]) -> None:
        """The hook that does so costs every test time, and so is there only if some case needs it."""
        requests = {}
        for item in items:
            if request := memory.request_for(item, self._state):
                requests[item] = request
        if requests:
            reservations = memory.MemoryReservations(self._state, self._channel, requests)
            items[0].config.pluginmanager.register(reservations, "harness-memory")

    def _ability(self, item: pytest.Item) -> Ability:
        hardware = self._state.hardware
        decision = self._state.decisions.get(item)
        if decision is None:
            detection = hardware.get(self._state.grid.plain_test_backend)
            if detection and not detection.usable:
                return Ability.CANNOT_RUN
            return Ability.CAN_RUN
        if decision.backend:
            return Ability.CAN_RUN
        if any(name and hardware[name].usable for name, _ in decision.reasons):
            return Ability.HAS_THE_BACKEND
        return Ability.CANNOT_RUN

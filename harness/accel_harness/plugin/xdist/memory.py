"""Keep cases on different workers from running together where their declared `memory` would not fit."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Generator, Mapping
from typing import TYPE_CHECKING

import pytest

from accel_harness.plugin.state import RunState
from accel_harness.plugin.xdist import worker_messages as messages
from accel_harness.runtime import health

if TYPE_CHECKING:
    from execnet import Channel


class MemoryQueue:
    """The controller's account of one host's devices.

    A worker has at most one request, which is granted for all of its devices at once, so none can deadlock.
    Requests for a device are granted in order, so small cases cannot starve a large one.
    """

    def __init__(self) -> None:
        self._granted: dict[Channel, messages.ReserveMemory] = {}
        self._waiting: dict[Channel, messages.ReserveMemory] = {}

    def reserve(self, channel: Channel, request: messages.ReserveMemory) -> None:
        """Answer the worker as soon as its case fits."""
        self._waiting[channel] = request
        self._grant()

    def release(self, channel: Channel) -> None:
        """The worker's case has ended, or the worker has died."""
        self._granted.pop(channel, None)
        self._waiting.pop(channel, None)
        self._grant()

    def _grant(self) -> None:
        used: Counter[str] = Counter()
        for request in self._granted.values():
            used.update(dict.fromkeys(request.capacities, request.size))
        awaited: set[str] = set()
        for channel, request in list(self._waiting.items()):
            fits = all(used[name] + request.size <= total for name, total in request.capacities.items())
            if fits and awaited.isdisjoint(request.capacities):
                used.update(dict.fromkeys(request.capacities, request.size))
                self._granted[channel] = self._waiting.pop(channel)
                with contextlib.suppress(OSError):  # it has died, and is about to be released
                    channel.send(messages.MemoryReserved().encode())
            else:
                awaited.update(request.capacities)


class MemoryReservations:
    """In a worker: holds a reservation around each case that declares `memory`."""

    def __init__(
        self, state: RunState, channel: Channel, requests: Mapping[pytest.Item, messages.ReserveMemory]
    ) -> None:
        self._state = state
        self._channel = channel
        self._requests = requests

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # outermost, so that pytest-timeout does not count the wait
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if item not in self._requests:
            return (yield)
        backend = self._state.grid.backends[str(self._state.backend_of(item))]
        self._channel.send(self._requests[item].encode())
        self._channel.receive()
        try:
            return (yield)
        finally:
            # torch's allocator would keep the memory from the other workers.
            with contextlib.suppress(Exception):  # a broken device has been reported already
                health.empty_cache(backend.device_type)
            self._channel.send(messages.ReleaseMemory().encode())


def request_for(item: pytest.Item, state: RunState) -> messages.ReserveMemory | None:
    """What a case needs on each of its devices. None if it declares no `memory`, or will not run."""
    decision = state.decisions.get(item)
    if decision is None or decision.backend is None:
        return None
    size = max((each.memory or 0 for each in state.cases[item].spec.requirements), default=0)
    if not size:
        return None
    backend = state.grid.backends[decision.backend]
    devices = state.hardware[decision.backend].devices
    capacities = {}
    for index in decision.indices if state.cases[item].spec.devices else decision.indices[:1]:
        # Workers number the devices differently. The variable that would select one names it for all.
        name = dict(backend.select_devices(os.environ, len(devices), [index])) or index
        capacities[f"{decision.backend} {name}"] = max(devices[index].memory or 0, size)
    return messages.ReserveMemory(size, capacities)

"""The machines behind the workers, and the controller's answers to what the workers ask."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from accel_harness.hardware.facts import Detection
from accel_harness.plugin import wire
from accel_harness.plugin.xdist import worker_messages as messages
from accel_harness.plugin.xdist.memory import MemoryQueue

if TYPE_CHECKING:
    from execnet import Channel, XSpec


@dataclass(eq=False)
class WorkerMachine:
    """The workers that share a host, a Python and an environment, and so one probe.

    Those that ask for hardware queue up. The first is told what is known, and probes what is not. When it
    reports back, or dies, the next one's turn comes.
    """

    specs: list[XSpec] = field(default_factory=list)
    collected: messages.Collected | None = None
    _probed: dict[str, Detection] = field(default_factory=dict)
    _waiting: list[tuple[Channel, Sequence[str]]] = field(default_factory=list)

    def ask(self, channel: Channel, keys: Sequence[str]) -> None:
        """Queue a worker's question."""
        self._waiting.append((channel, keys))
        if len(self._waiting) == 1:
            self._answer_in_turn()

    def release(self, channel: Channel, probed: Mapping[str, Detection]) -> None:
        """This worker has finished its probe, or has died."""
        self._probed.update(probed)
        was_probing = bool(self._waiting) and self._waiting[0][0] is channel
        self._waiting = [question for question in self._waiting if question[0] is not channel]
        if was_probing:
            self._answer_in_turn()

    def _answer_in_turn(self) -> None:
        while self._waiting:
            channel, keys = self._waiting[0]
            channel.send(messages.Probed(self._probed).encode())
            if any(key not in self._probed for key in keys):
                return  # it is probing now
            del self._waiting[0]


class Machines:
    """All the machines of a run.

    `arrange` groups the workers before any starts. Their receiver threads then call `receive` and `forget`.
    The main thread reads the rest once every worker has collected.
    """

    def __init__(self, dist: str) -> None:
        self._dist = dist
        self._lock = threading.Lock()
        self._memory: dict[object, MemoryQueue] = defaultdict(MemoryQueue)  # by host
        self.all: list[WorkerMachine] = []
        self.notices: list[str] = []

    def arrange(self, specs: Sequence[XSpec]) -> None:
        """Group the workers by machine."""
        machines: dict[object, WorkerMachine] = {}
        for spec in specs:
            key = (_host(spec), spec.python, tuple(sorted(spec.env.items())))
            machines.setdefault(key, WorkerMachine()).specs.append(spec)
        self.all = list(machines.values())

    def place_of(self, spec: XSpec) -> tuple[WorkerMachine, int]:
        """A worker's machine and its slot there. Specs are told apart by identity, since many are equal."""
        for machine in self.all:
            for slot, other in enumerate(machine.specs):
                if other is spec:
                    return machine, slot
        raise LookupError(spec)

    def receive(self, spec: XSpec, channel: Channel, data: Mapping[str, Any]) -> None:
        """Act on a worker's message."""
        machine, slot = self.place_of(spec)
        message = wire.decode(data, messages.FROM_WORKER)
        with self._lock:
            match message:
                case messages.Hello():
                    channel.send(messages.WorkerSlot(slot, len(machine.specs), self._dist).encode())
                case messages.AskHardware():
                    machine.ask(channel, message.keys)
                case messages.Probed():
                    machine.release(channel, message.hardware)
                case messages.Notice():
                    self.notices.append(message.text)
                case messages.Collected():
                    machine.collected = message
                case messages.ReserveMemory():
                    self._memory[_host(spec)].reserve(channel, message)
                case messages.ReleaseMemory():
                    self._memory[_host(spec)].release(channel)

    def forget(self, spec: XSpec, channel: Channel) -> None:
        """A worker's channel has closed."""
        machine, _ = self.place_of(spec)
        with self._lock:
            machine.release(channel, {})
            self._memory[_host(spec)].release(channel)

    def differ(self) -> bool:
        """Whether some machine can run an item that another cannot."""
        return len(set(map(_abilities, self.all))) > 1

    def runnable_items(self, spec: XSpec) -> list[bool] | None:
        """For each item, whether no machine is better for it than this worker's. None: all are alike."""
        if not self.differ():
            return None
        own = _abilities(self.place_of(spec)[0])
        best = map(max, zip(*map(_abilities, self.all), strict=False))
        return [ability == wanted for ability, wanted in zip(own, best, strict=False)]


def _host(spec: XSpec) -> object:
    return spec.ssh, spec.socket, spec.via


def _abilities(machine: WorkerMachine) -> bytes:
    return machine.collected.abilities if machine.collected else b""

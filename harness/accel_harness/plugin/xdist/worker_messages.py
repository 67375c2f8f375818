"""What an xdist worker and its controller say to each other."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from accel_harness.hardware.facts import Detection
from accel_harness.plugin.wire import Message
from accel_harness.records.lines import CaseLine

INPUT_KEY = "harness"  # in `workerinput`
REMOTE_SOURCES_KEY = "harness_sources"  # in `workeroutput`


class Ability(enum.IntEnum):
    """How well a worker can run an item. The item goes to a worker that no other one beats."""

    CANNOT_RUN = 0
    HAS_THE_BACKEND = 1  # if no machine can run it, this one gives the most telling reason
    CAN_RUN = 2


@dataclass(frozen=True)
class WorkerInput(Message):
    """From a controller that knew, before it started the worker, that the harness is in use."""

    durations: Mapping[str, float]
    is_rotated: bool  # a variable has put the worker's own device first
    # What the controller has found, as this worker sees it. `probe_key` makes the keys.
    hardware: Mapping[str, Detection]


@dataclass(frozen=True)
class Hello(Message):
    """From a worker that has started the harness. The answer is its `WorkerSlot`."""


@dataclass(frozen=True)
class WorkerSlot(Message):
    """A worker's place on its machine. The replacement of a worker that crashed gets the same."""

    slot: int
    workers_on_machine: int
    dist: str


@dataclass(frozen=True)
class AskHardware(Message):
    """From a worker that needs these probes. The answer is `Probed`, and waits while a neighbour probes."""

    keys: Sequence[str]


@dataclass(frozen=True)
class Probed(Message):
    """To a worker: all that its machine has found so far. From a worker: what it then had to probe itself."""

    hardware: Mapping[str, Detection]


@dataclass(frozen=True)
class Notice(Message):
    """From a worker: a line for the closing summary."""

    text: str


@dataclass(frozen=True)
class Collected(Message):
    """From a worker that has collected and decided."""

    emptied_by_harness: bool
    abilities: bytes  # an `Ability` for each selected item
    hardware: Mapping[str, Detection]  # by the backend's name
    lines: Sequence[CaseLine]


@dataclass(frozen=True)
class ReserveMemory(Message):
    """From a worker whose next case needs `size` bytes on each of these devices. It waits for the answer."""

    size: int
    capacities: Mapping[str, int]  # all the memory of each device, by a name that the host's workers share


@dataclass(frozen=True)
class MemoryReserved(Message):
    """To that worker: the case may start."""


@dataclass(frozen=True)
class ReleaseMemory(Message):
    """From that worker: the case has ended."""


FROM_WORKER = (Hello, AskHardware, Probed, Notice, Collected, ReserveMemory, ReleaseMemory)


def probe_key(backend: str, visibility: Mapping[str, str]) -> str:
    """Workers share a probe only if they see the same devices: a conftest may pin each to its own."""
    return f"{backend} {sorted(visibility.items())}"

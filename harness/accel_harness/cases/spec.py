"""What a test's marks ask for, as data."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

from accel_harness.hardware.backend import Backend
from accel_harness.hardware.facts import DeviceInfo

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet


@dataclass(frozen=True)
class Requirement:
    """The arguments of one `requires(...)`."""

    backend: tuple[str, ...] | None = None
    gpu: bool = False
    real: bool = False
    devices: int | None = None
    memory: int | None = None
    capability: tuple[int, int] | None = None
    arch: tuple[str, ...] | None = None
    dtype: tuple[str, ...] = ()


@dataclass(frozen=True)
class Condition:
    """The cases that a `suppress_on` or an `xfail_on` applies to."""

    reason: str
    backend: tuple[str, ...] | None = None
    mode: tuple[str, ...] | None = None
    capability: SpecifierSet | None = None

    def matches(self, backend: Backend, mode: str | None, device: DeviceInfo | None = None) -> bool:
        """Whether it applies to a case. A test that takes no mode runs eagerly."""
        if not covers(self.backend, backend):
            return False
        if self.mode is not None and (mode or "eager") not in self.mode:
            return False
        if self.capability is None:
            return True
        if device is None or device.capability is None:
            return False
        return "{}.{}".format(*device.capability) in self.capability

    def names(self, backend: Backend) -> bool:
        """Whether it is about this backend itself, and not only about the hardware that it simulates."""
        if self.backend is None:
            return self.capability is None or backend.real
        return backend.name in self.backend


@dataclass(frozen=True)
class World:
    """The ranks of a distributed test, and its deadline in seconds."""

    size: int
    timeout: float = 300


@dataclass(frozen=True, eq=False)  # compared by identity, which keeps the caches that it keys cheap
class Spec:
    """All that the harness's marks say about one test."""

    requirements: tuple[Requirement, ...] = ()
    modes: tuple[str, ...] | None = None
    dtypes: tuple[str, ...] | None = None
    suppressions: tuple[Condition, ...] = ()
    xfails: tuple[Condition, ...] = ()
    isolated: bool = False
    world: World | None = None

    @functools.cached_property
    def is_marked(self) -> bool:
        """Whether a test that takes nothing from the harness is one of its cases all the same."""
        return bool(self.requirements or self.suppressions or self.xfails or self.isolated or self.world)

    @property
    def needs_own_process(self) -> bool:
        """Whether its cases run in a child, or in one for each rank."""
        return self.isolated or self.world is not None

    @functools.cached_property
    def devices(self) -> int | None:
        """How many devices the test needs, or None if no mark says."""
        counts = [requirement.devices for requirement in self.requirements if requirement.devices]
        if self.world:
            counts.append(self.world.size)
        return max(counts, default=None)


def covers(names: tuple[str, ...] | None, backend: Backend) -> bool:
    """Whether a mark's `backend=` includes this backend, by its own name or by the one that it simulates."""
    return names is None or backend.name in names or backend.simulates in names

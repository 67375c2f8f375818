"""From a backend's name to its object."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from accel_harness.config.declaration import Config
from accel_harness.config.names import BACKENDS
from accel_harness.hardware.backend import Backend
from accel_harness.hardware.facts import DeviceInfo


def load_backend(name: str, options: Mapping[str, Any] | None = None) -> Backend:
    """Create the backend of this name, with the options that its table in the declaration gives."""
    backend: Backend = BACKENDS.create(name, options)
    backend.name = name
    return backend


def lookup_backend(name: str, config: Config | None = None) -> Backend:
    """Like `load_backend`, but a name whose plugin is not installed gives a placeholder: a real GPU."""
    if name not in BACKENDS.built_in and name not in BACKENDS.all():
        return _NotInstalled(name)
    return load_backend(name, config.of(name).options if config else None)


class _NotInstalled(Backend):
    """Stands for a backend whose plugin was installed where a record was made, and is not here."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.device_type = name

    def describe(self) -> Sequence[DeviceInfo]:
        return ()

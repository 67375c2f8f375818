"""Turn the names that collection left in a case's parameters into the devices and the dtype it receives."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

from accel_harness.hardware.facts import Detection
from accel_harness.plugin import pytest_compat
from accel_harness.plugin.execute.running_case import RunningCase
from accel_harness.plugin.fixtures import BackendName, Placement, Spelling
from accel_harness.plugin.testcase import VARIANT
from accel_harness.runtime.devices import torch_dtype


class DeviceValuesGuard:
    """It has nothing to undo. It is a guard because it must follow activation, and precede the others."""

    def __init__(self, hardware: Mapping[str, Detection]) -> None:
        self._hardware = hardware
        self._placement = functools.cache(self._make_placement)  # before 8.3, pytest compares by identity

    def applies_to(self, running: RunningCase) -> bool:
        return running.case is not None

    def around(self, running: RunningCase) -> AbstractContextManager[object]:
        assert running.case is not None
        dtype = torch_dtype(running.case.dtype) if running.case.dtype else None
        cls = getattr(running.item, "cls", None)
        if cls and hasattr(cls, VARIANT):
            own = self._own_device(running, "object")
            cls.device = own.device()
            cls.device_info = own.device_info
            cls.devices = self._all_devices(running).devices()
            cls.dtype = dtype
        else:
            self._fill_parameters(running)
            if dtype:
                pytest_compat.parameters(running.item)["dtype"] = dtype
        return nullcontext()

    def _fill_parameters(self, running: RunningCase) -> None:
        parameters = pytest_compat.parameters(running.item)
        for name, value in parameters.items():
            if type(value) is not BackendName:
                continue
            if name == "devices":
                placement = self._all_devices(running)
            else:
                placement = self._own_device(running, value.spelling)
            if name != "device_info":
                placement.devices()  # loads torch, so that its settings are known before the test's
            parameters[name] = placement

    def _own_device(self, running: RunningCase, spelling: Spelling) -> Placement:
        backend = running.backend
        return self._placement(backend.name, backend.device_type, (running.index,), spelling)

    def _all_devices(self, running: RunningCase) -> Placement:
        return self._placement(running.backend.name, running.backend.device_type, running.indices, "object")

    def _make_placement(
        self, backend: str, device_type: str, indices: tuple[int, ...], spelling: Spelling
    ) -> Placement:
        return Placement(backend, device_type, indices, self._hardware[backend].devices[indices[0]], spelling)

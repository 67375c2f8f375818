"""The host's processor."""

from __future__ import annotations

import os
import platform
import re
from pathlib import Path

from accel_harness.hardware import dtypes
from accel_harness.hardware.backend import Backend
from accel_harness.hardware.facts import DeviceInfo
from accel_harness.hardware.machine import read_system_file

_CGROUP_LIMITS = ("sys/fs/cgroup/memory.max", "sys/fs/cgroup/memory/memory.limit_in_bytes")  # v2 and v1


class Cpu(Backend):
    """Always there. All of its cores together are one device."""

    name = "cpu"
    device_type = "cpu"
    gpu = False
    needs_runner = False
    max_devices = 1
    collectives = "gloo"

    def describe(self) -> list[DeviceInfo]:
        """Describe the processor and the host's memory, without importing torch."""
        return [DeviceInfo(self.name, _processor_name(), memory=host_memory(), dtypes=dtypes.ALL)]


def _processor_name() -> str:
    cpuinfo = read_system_file(Path("/proc/cpuinfo"))
    if model := re.search(r"^model name\s*:\s*(.+)$", cpuinfo, re.MULTILINE):
        return model[1]
    return platform.processor() or platform.machine()


def host_memory(root: Path = Path("/")) -> int | None:
    """The machine's physical memory in bytes, or its container's limit if that is less. None if unknown."""
    try:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, OSError, ValueError):  # Windows has no sysconf
        return None
    for name in _CGROUP_LIMITS:
        limit = read_system_file(root / name).strip()
        if limit.isdecimal():  # "max" where there is none
            memory = min(memory, int(limit))
    return memory

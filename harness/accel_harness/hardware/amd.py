"""AMD GPUs: the backend `rocm`, whose devices torch calls `cuda`."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from accel_harness.hardware import dtypes
from accel_harness.hardware.backend import Backend, hidden_by, wrong_build
from accel_harness.hardware.build import TorchBuild, installed_build
from accel_harness.hardware.device_lists import select_entries
from accel_harness.hardware.facts import DeviceInfo, Reason, ReasonCode
from accel_harness.hardware.machine import Machine, read_system_file
from accel_harness.hardware.tool_output import find_json
from accel_harness.hardware.wheels import Release, WheelIndex, no_build_error

_PCI_VENDOR = "0x1002"
_NO_HARDWARE = Reason(ReasonCode.NO_HARDWARE, "no AMD GPU found; run on a machine that has one")
_UNCOUNTED = sys.maxsize  # so many cards that no index is out of range
# ROCR_VISIBLE_DEVICES filters first. The first of these that has a value then indexes what is left.
_HIP_VARIABLES = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_NATIVE_ON_FAMILIES = {
    dtypes.BFLOAT: ("gfx908", "gfx90a", "gfx94", "gfx95", "gfx11", "gfx12"),
    dtypes.FLOAT8_FNUZ: ("gfx94",),
    dtypes.FLOAT8: ("gfx95", "gfx12"),
    dtypes.MICROSCALED: ("gfx95",),
}
# For each release of torch, the newest ROCm that it was built with.
_INDEXES = (
    WheelIndex("rocm10.0", (2, 15), None),
    WheelIndex("rocm7.14", (2, 14), (2, 14)),
    WheelIndex("rocm7.2", (2, 11), (2, 13)),
    WheelIndex("rocm7.1", (2, 10), (2, 10)),
    WheelIndex("rocm6.4", (2, 8), (2, 9)),
    WheelIndex("rocm6.3", (2, 7), (2, 7)),
    WheelIndex("rocm6.2.4", (2, 6), (2, 6)),
    WheelIndex("rocm6.2", (2, 5), (2, 5)),
    WheelIndex("rocm6.1", (2, 4), (2, 4)),
    WheelIndex("rocm6.0", (2, 3), (2, 3)),
    WheelIndex("rocm5.7", (2, 2), (2, 2)),
)


class Rocm(Backend):
    """Found through the kernel's driver (KFD), Windows' driver, or else amd-smi."""

    name = "rocm"
    device_type = "cuda"
    collectives = "nccl"
    hide = MappingProxyType({"HIP_VISIBLE_DEVICES": "-1"})
    visibility_variables = ("ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")

    def survey(self, machine: Machine) -> Reason | None:
        """Look for a card, a driver that answers, and variables that leave a device."""
        count = _count_cards(machine)
        if isinstance(count, Reason):
            return count
        if variable := _find_hiding_variable(machine, count):
            return hidden_by(variable, machine)
        return None

    def torch_indexes(self, machine: Machine, release: Release | None) -> list[str]:
        """Choose by the release of torch, which brings its ROCm: from 7.14 as separate, large wheels."""
        if machine.system != "linux":
            raise no_build_error(self.name, release, "they are for Linux, and AMD has its own for Windows")
        urls = [index.url for index in _INDEXES if index.holds(release)]
        if not urls:
            raise no_build_error(self.name, release, "the harness knows torch from 2.2")
        return urls

    def check_build(self, build: TorchBuild) -> Reason | None:
        """Accept a ROCm build."""
        if build.hip:
            return None
        return wrong_build(build, "ROCm", self.name)

    def select_devices(self, env: Mapping[str, str], count: int, indices: Sequence[int]) -> dict[str, str]:
        """Rewrite HIP's variables. ROCR_VISIBLE_DEVICES stays as it is, since they index what it leaves."""
        variables = [variable for variable in _HIP_VARIABLES if env.get(variable)] or ["HIP_VISIBLE_DEVICES"]
        value = select_entries(env.get(variables[0]) or None, count, indices)
        if not value:
            return {}
        return dict.fromkeys(variables, value)

    def describe(self) -> list[DeviceInfo]:
        """List each card with its memory and its architecture."""
        import torch

        torch.cuda.init()  # type: ignore[no-untyped-call]
        devices = []
        for index in range(torch.cuda.device_count()):
            card = torch.cuda.get_device_properties(index)
            # No capability: ROCm reports one, but it says nothing of NVIDIA's features.
            arch, _, _features = card.gcnArchName.partition(":")
            native = native_dtypes(arch)
            devices.append(DeviceInfo(self.name, card.name, card.total_memory, arch=arch, dtypes=native))
        return devices


def native_dtypes(arch: str) -> tuple[str, ...]:
    """The dtypes that a card of this architecture computes without emulation."""
    native: tuple[str, ...] = dtypes.COMMON + dtypes.DOUBLE
    for names, families in _NATIVE_ON_FAMILIES.items():
        if arch.startswith(families):
            native += names
    return native


def _find_hiding_variable(machine: Machine, count: int) -> str | None:
    """The variable that certainly leaves no device, if any."""
    if "ROCR_VISIBLE_DEVICES" in machine.env and machine.system != "win32":  # Windows has no ROCR
        count = _count_listed(machine.env["ROCR_VISIBLE_DEVICES"].replace(" ", ""), count)
        if count == 0:
            return "ROCR_VISIBLE_DEVICES"
    # What an empty value means here differs between ROCm releases, so the probe decides that.
    for variable in _HIP_VARIABLES:
        if value := machine.env.get(variable):
            if _count_listed(value, count) == 0:
                return variable
            break
    return None


def _count_listed(value: str, available: int) -> int:
    listed = set()
    for entry in value.split(","):
        is_uuid = entry.upper().startswith("GPU-")
        is_index = entry.isdecimal() and int(entry) < available
        if not is_uuid and not is_index:
            break
        listed.add(entry)
    return len(listed)


def _count_cards(machine: Machine) -> int | Reason:
    if machine.uses_windows_drivers:
        return _count_under_windows(machine)
    count = _count_in_kfd(machine)
    if count == 0:
        return _count_by_tool(machine)
    if not machine.has("dev/kfd"):
        advice = "in a container, pass in /dev/kfd and /dev/dri"
        detail = f"the kernel lists an AMD GPU, but /dev/kfd is missing; {advice}"
        return Reason(ReasonCode.BROKEN_DRIVER, detail)
    return count


def _count_under_windows(machine: Machine) -> int | Reason:
    """There is no KFD, and amd-smi is absent or fails while HIP works. So any sign leads to the probe."""
    has_driver = machine.has_windows_file("amdhip64*.dll") or machine.has_match(
        "usr/lib/wsl/drivers/u*/B*/amdxc64.so"
    )
    build = installed_build()
    if has_driver or machine.has("opt/rocm") or (build and build.hip):
        return _UNCOUNTED
    count = _count_by_tool(machine)
    if isinstance(count, Reason):
        return _NO_HARDWARE
    return count


def _count_in_kfd(machine: Machine) -> int:
    count = 0
    for node in machine.root.glob("sys/class/kfd/kfd/topology/nodes/*/properties"):
        # A CPU's node has version 0, and a node that the cgroup denies cannot be read.
        if re.search(r"^gfx_target_version [1-9]", read_system_file(node), re.MULTILINE):
            count += 1
    return count


def _count_by_tool(machine: Machine) -> int | Reason:
    listing = machine.tool("amd-smi", "static", "--json")
    if listing is None:
        return _NO_HARDWARE
    cards = find_json(listing.output)
    if isinstance(cards, dict):  # a bare list before amd-smi 26
        cards = cards.get("gpu_data")
    if listing.status == 0 and isinstance(cards, list):
        return len(cards) or _NO_HARDWARE
    if not machine.pci_gpus(_PCI_VENDOR):
        return _NO_HARDWARE  # with no card the driver is not loaded, and amd-smi complains of that
    advice = "load or reinstall the amdgpu driver"
    detail = f"amd-smi exited with {listing.status}: {listing.last_line!r}; {advice}"
    return Reason(ReasonCode.BROKEN_DRIVER, detail)

"""The figures of the devices' memory and of pinned memory."""

from collections.abc import Iterator
from ctypes import c_int
from typing import Any

from accel_harness.sim.cuda.api.stubs import patch_bindings
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared.torch_compat import RELEASE, C

_PINNED_STATS = ("allocations", "allocated_bytes", "active_requests", "active_bytes")


class Figures:
    """Reads them from the shim."""

    def __init__(self, cuda: SimulatedCuda) -> None:
        self._list_pools = cuda.shim.declare_table("list_pools", c_int)
        self._read_pinned = cuda.shim.declare_table("pinned_stats")

    def of_device(self, device: int) -> dict[str, Any]:
        """What `torch.cuda.memory_stats_as_nested_dict` gives: torch.accelerator's figures, and two more."""
        statistics: dict[str, Any] = C._accelerator_getDeviceStats(device)
        if RELEASE >= (2, 12):
            statistics["num_oom_rejections"] = 0
        if RELEASE >= (2, 13):
            by_pool = statistics["reserved_bytes_by_private_pools"] = {}
            numbers = iter(self._list_pools(device))
            for first in numbers:
                pool = (first, next(numbers))
                by_pool[pool] = {kind: read_figures(numbers) for kind in ("all", "small_pool", "large_pool")}
        return statistics

    def of_pinned_memory(self) -> dict[str, Any]:
        """What `torch.cuda.host_memory_stats_as_nested_dict` gives. No time is spent in a driver."""
        numbers = iter(self._read_pinned())
        statistics: dict[str, Any] = {name: read_figures(numbers) for name in _PINNED_STATS}
        for action, figure in (("alloc", "allocated"), ("free", "freed")):
            count = statistics["allocations"][figure]
            statistics[f"num_host_{action}"] = count
            statistics[f"host_{action}_time"] = {"total": 0, "max": 0, "min": 0, "count": count, "avg": 0}
        return statistics


def read_figures(numbers: Iterator[int]) -> dict[str, int]:
    """Take the four figures of one statistic."""
    return {figure: next(numbers) for figure in ("current", "peak", "allocated", "freed")}


def install(cuda: SimulatedCuda) -> None:
    """Patch in the functions. Those of torch.accelerator lead to the shim's allocator already."""
    figures = Figures(cuda)
    patch_bindings(
        _cuda_memoryStats=figures.of_device,
        _cuda_resetPeakMemoryStats=C._accelerator_resetPeakStats,
        _cuda_resetAccumulatedMemoryStats=C._accelerator_resetAccumulatedStats,
        _cuda_hostMemoryStats=figures.of_pinned_memory,
        _cuda_resetPeakHostMemoryStats=cuda.shim.declare("reset_pinned_peaks", None),
        _cuda_resetAccumulatedHostMemoryStats=cuda.shim.declare("reset_pinned_totals", None),
    )

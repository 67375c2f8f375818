"""The figures of pinned memory, its cache, and pinning memory that is already there."""

from ctypes import c_bool, c_uint64, c_void_p
from typing import Any

from accel_harness.sim.cuda.api.stubs import patch_bindings
from accel_harness.sim.cuda.seams import SimulatedCuda

# Error codes of CUDA's runtime
ALREADY_REGISTERED = 712
NOT_REGISTERED = 713

_PINNED_STATS = ("allocations", "allocated_bytes", "active_requests", "active_bytes")
_FIGURES = ("current", "peak", "allocated", "freed")


class PinnedMemory:
    """The shim's allocator of pinned memory."""

    def __init__(self, cuda: SimulatedCuda) -> None:
        self._read_stats = cuda.shim.declare_table("pinned_stats")
        self._pin = cuda.shim.declare("pin", c_bool, c_void_p, c_uint64)
        self._unpin = cuda.shim.declare("unpin", c_bool, c_void_p)

    def statistics(self) -> dict[str, Any]:
        """What `torch.cuda.host_memory_stats_as_nested_dict` gives. No time is spent in a driver."""
        numbers = iter(self._read_stats())
        statistics: dict[str, Any] = {}
        for name in _PINNED_STATS:
            statistics[name] = {figure: next(numbers) for figure in _FIGURES}
        for action, figure in (("alloc", "allocated"), ("free", "freed")):
            count = statistics["allocations"][figure]
            statistics[f"num_host_{action}"] = count
            statistics[f"host_{action}_time"] = {"total": 0, "max": 0, "min": 0, "count": count, "avg": 0}
        return statistics

    def register(self, address: int, size: int, flags: int) -> int:
        """cudaHostRegister."""
        return 0 if self._pin(address, size) else ALREADY_REGISTERED

    def unregister(self, address: int) -> int:
        """cudaHostUnregister."""
        return 0 if self._unpin(address) else NOT_REGISTERED


def install(cuda: SimulatedCuda) -> PinnedMemory:
    """Patch in the functions of `torch._C`."""
    pinned = PinnedMemory(cuda)
    patch_bindings(
        _cuda_hostMemoryStats=pinned.statistics,
        _cuda_resetPeakHostMemoryStats=cuda.shim.declare("reset_pinned_peaks", None),
        _cuda_resetAccumulatedHostMemoryStats=cuda.shim.declare("reset_pinned_totals", None),
        _host_emptyCache=cuda.shim.declare("empty_pinned_cache", None),
    )
    return pinned

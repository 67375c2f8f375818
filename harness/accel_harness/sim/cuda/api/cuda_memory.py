"""The memory figures. Nothing is cached, so what is reserved is what is allocated."""

from types import SimpleNamespace
from typing import Any

from accel_harness.sim.cuda.api.stubs import patch_bindings, returning, unsupported
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared.patch_torch import patch

__tracebackhide__ = True

_BYTES = ("allocated_bytes", "reserved_bytes", "active_bytes", "requested_bytes")
_COUNTS = ("allocation", "segment", "active")
_SPLITS = ("inactive_split", "inactive_split_bytes")
_EVENTS = ("num_alloc_retries", "num_sync_all_streams", "num_device_alloc", "num_device_free")
_DO_NOTHING = """
    _cuda_emptyCache _host_emptyCache _cuda_clearCublasWorkspaces _cuda_resetAccumulatedMemoryStats
    _cuda_resetAccumulatedHostMemoryStats _cuda_resetPeakHostMemoryStats _cuda_cudaCachingAllocator_enable
    _cuda_record_memory_history _cuda_record_memory_history_legacy _cuda_attach_out_of_memory_observer
"""
_ERRORS = {0: "no error", 1: "invalid argument", 2: "out of memory"}
_RUNTIME_ONLY = "cudaHostRegister cudaHostUnregister cudaStreamCreate cudaStreamDestroy"


class _CudaError(int):
    """What the runtime's functions return."""

    success = 0


class Memory:
    """Reads the shim's ledgers, and sets their limits."""

    def __init__(self, cuda: SimulatedCuda) -> None:
        self._shim = cuda.shim
        self._capacity = cuda.options.memory
        self._fractions: dict[int, float] = {}

    def statistics(self, index: int) -> dict[str, Any]:
        """What `torch.cuda.memory_stats_as_nested_dict` gives."""
        ledger = self._shim.memory_stats(index)
        sizes = _figures(ledger.bytes, ledger.peak_bytes, ledger.total_bytes)
        counts = _figures(ledger.allocations, ledger.peak_allocations, ledger.total_allocations)
        statistics: dict[str, Any] = dict.fromkeys(_EVENTS, 0)
        for names, figures in ((_BYTES, sizes), (_COUNTS, counts), (_SPLITS, _figures())):
            for name in names:
                statistics[name] = {"all": figures, "large_pool": figures, "small_pool": _figures()}
        statistics["num_ooms"] = ledger.refusals
        statistics["max_split_size"] = -1
        statistics["oversize_allocations"] = _figures()
        statistics["oversize_segments"] = _figures()
        return statistics

    def reset_peaks(self, index: int) -> None:
        """Start the peaks again from what is held now."""
        self._shim.reset_peaks(index)

    def free_and_total(self, index: int) -> tuple[int, int]:
        """What `torch.cuda.mem_get_info` gives."""
        return max(self._capacity - self._shim.memory_stats(index).bytes, 0), self._capacity

    def set_fraction(self, fraction: float, index: int) -> None:
        """Allow a device only this part of its memory."""
        self._shim.set_memory_limit(index, int(self._capacity * fraction))
        self._fractions[index] = fraction

    def fraction(self, index: int) -> float:
        """The part of its memory that a device is allowed."""
        return self._fractions.get(index, 1.0)


def install(cuda: SimulatedCuda) -> None:
    """Limit each device to the declared memory, and give the figures to `torch.cuda` and its peers."""
    memory = Memory(cuda)
    for index in range(cuda.options.devices):
        memory.set_fraction(1.0, index)
    patch_bindings(**{name: returning() for name in _DO_NOTHING.split()})
    patch_bindings(
        _cuda_memoryStats=memory.statistics,
        _cuda_resetPeakMemoryStats=memory.reset_peaks,
        _cuda_setMemoryFraction=memory.set_fraction,
        _cuda_getMemoryFraction=memory.fraction,
        _cuda_getAllocatorBackend=returning("native"),
        _cuda_cudaCachingAllocator_is_enabled=returning(True),
        _cuda_hostMemoryStats=dict,
        _accelerator_getDeviceStats=memory.statistics,
        _accelerator_resetPeakStats=memory.reset_peaks,
        _accelerator_getMemoryInfo=memory.free_and_total,
    )
    success = _CudaError.success
    runtime = SimpleNamespace(
        cudaError=_CudaError,
        cudaGetErrorString=_describe_error,
        cudaMemGetInfo=memory.free_and_total,
        cudaProfilerStart=returning(success),
        cudaProfilerStop=returning(success),
        **{name: unsupported(f"call {name}") for name in _RUNTIME_ONLY.split()},
    )
    patch("torch.cuda", _cudart=runtime)


def _describe_error(code: int) -> str:
    return _ERRORS.get(code, "unrecognized error code")


def _figures(current: int = 0, peak: int = 0, total: int = 0) -> dict[str, int]:
    return {"current": current, "peak": peak, "allocated": total, "freed": total - current}

"""The functions of `torch.cuda.memory`, over the shim's caching allocator."""

import enum
import os
import re
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_double, c_int, c_int64, c_uint64, c_void_p

import torch
from torch import Tensor, UntypedStorage

from accel_harness.sim.cuda.api import cudart, memory_figures, memory_pools, memory_snapshots
from accel_harness.sim.cuda.api.stubs import patch_bindings, returning, unsupported
from accel_harness.sim.cuda.binding import SHIM_NAMESPACE
from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared import op_table
from accel_harness.sim.shared.patch_torch import patch
from accel_harness.sim.shared.torch_compat import C, called_by_torch, define_op, torch_cuda

__tracebackhide__ = True


class _OpTrait(enum.IntEnum):
    """Keep in step with `OpTrait` in shim/placement.h."""

    ONLY_ALLOCATES = 1
    USES_CUBLAS = 2


class Memory:
    """What the allocator keeps in Python: the memory that is no tensor's, and the observers."""

    def __init__(self, cuda: SimulatedCuda) -> None:
        self._cuda = cuda
        self._raw: dict[int, UntypedStorage] = {}  # by address
        self._workspaces: list[UntypedStorage] = []
        self._observers: list[Callable[..., object]] = []
        self._forget_workspaces = cuda.shim.declare("forget_cublas_workspaces", None)
        self._record_stream = cuda.shim.declare("record_stream", None, c_void_p, c_int, c_int64)
        define_op(SHIM_NAMESPACE, "out_of_memory(int[] figures) -> ()", self._notify_observers)
        define_op(SHIM_NAMESPACE, "take_cublas_workspace(int device) -> ()", self._take_workspace)

    def allocate_raw(self, size: int, stream: int) -> int:
        """What `torch.cuda.caching_allocator_alloc` calls."""
        with torch.cuda.stream(torch_cuda.ExternalStream(stream)):
            storage = _allocate(size, torch.cuda.current_device())
        if size:
            self._raw[storage.data_ptr()] = storage
        return storage.data_ptr()

    def delete_raw(self, address: int) -> None:
        """What `torch.cuda.caching_allocator_delete` calls."""
        if address and self._raw.pop(address, None) is None:
            raise RuntimeError(f"invalid device pointer: {address:#x}")

    def record_stream(self, call: Call, proceed: Proceed) -> None:
        """The handler of `Tensor.record_stream`."""
        tensor: Tensor = call.argument("self")
        stream = call.argument("s")
        self._record_stream(tensor._cdata, stream.device_index, stream.stream_id)

    def observe(self, observer: Callable[..., object]) -> None:
        """Call a function before each `torch.OutOfMemoryError`."""
        self._observers.append(observer)

    def clear_workspaces(self) -> None:
        """Free cuBLAS's workspaces."""
        self._forget_workspaces()
        self._workspaces.clear()

    @called_by_torch
    def _notify_observers(self, figures: list[int]) -> None:
        for observer in self._observers:
            observer(*figures)

    @called_by_torch
    def _take_workspace(self, device: int) -> None:
        size = _workspace_size(self._cuda.options.capability)
        self._workspaces.append(_allocate(size, device))


def install(cuda: SimulatedCuda) -> None:
    """Give each device the declared memory, and patch in the functions."""
    declare = cuda.shim.declare
    declare("set_capacity", None, c_uint64, c_double)(cuda.options.memory, _fraction_from_environment())
    set_caching = declare("set_caching", None, c_bool)
    set_caching(os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING") != "1")
    _send_op_traits(cuda)
    memory = Memory(cuda)
    cuda.intercept(["aten::record_stream"], memory.record_stream)
    patch_bindings(
        _cuda_emptyCache=C._accelerator_emptyCache,
        _host_emptyCache=declare("empty_pinned_cache", None),
        _cuda_setMemoryFraction=declare("set_memory_fraction", None, c_double, c_int),
        _cuda_getMemoryFraction=declare("memory_fraction", c_double, c_int),
        _cuda_getAllocatorBackend=returning("native"),
        _cuda_cudaCachingAllocator_enable=set_caching,
        _cuda_cudaCachingAllocator_is_enabled=declare("is_caching", c_bool),
        _cuda_cudaCachingAllocator_raw_alloc=memory.allocate_raw,
        _cuda_cudaCachingAllocator_raw_delete=memory.delete_raw,
        _cuda_attach_out_of_memory_observer=memory.observe,
        _cuda_clearCublasWorkspaces=memory.clear_workspaces,
    )
    memory_pools.install(cuda)
    memory_snapshots.install(cuda)
    memory_figures.install(cuda)
    cudart.install(cuda)
    patch("torch.cuda.HostMemPool", __new__=unsupported("keep pinned memory in a private pool"))
    list_processes = unsupported("list a GPU's processes")
    patch("torch.cuda.memory", list_gpu_processes=list_processes)
    patch("torch.cuda", list_gpu_processes=list_processes)


def _allocate(size: int, device: int) -> UntypedStorage:
    return UntypedStorage(size, device=torch.device("cuda", device))  # type: ignore[no-untyped-call]


def _send_op_traits(cuda: SimulatedCuda) -> None:
    table = op_table.for_this_torch()
    traits = {row.op: _OpTrait.USES_CUBLAS for row in table.rows("uses_cublas")}
    for row in table.rows("memory_use"):
        if row.value is op_table.MemoryUse.ALLOCATES:
            traits[row.op] = _OpTrait.ONLY_ALLOCATES
    set_trait = cuda.shim.declare("set_op_trait", None, c_char_p, c_char_p, c_int)
    for op, trait in traits.items():
        name, _, overload = op.partition(".")
        set_trait(name.encode(), overload.encode(), trait)


def _workspace_size(capability: tuple[int, int]) -> int:
    """As in cuda/CublasHandlePool.cpp. The variable has pairs of a size in KiB and a count."""
    default = ":4096:8" if capability >= (9, 0) else ":4096:2:16:8"
    pair = re.compile(r":([0-9]+):([0-9]+)")
    pairs = pair.findall(os.environ.get("CUBLAS_WORKSPACE_CONFIG", "")) or pair.findall(default)
    return sum(int(size) * 1024 * int(count) for size, count in pairs)


def _fraction_from_environment() -> float:
    """torch reads the other settings itself, but this one only for a real GPU."""
    settings = os.environ.get("PYTORCH_CUDA_ALLOC_CONF") or os.environ.get("PYTORCH_ALLOC_CONF", "")
    found = re.search(r"per_process_memory_fraction\s*:\s*([01]?\.?[0-9]+)", settings)
    return min(float(found[1]), 1.0) if found else 1.0

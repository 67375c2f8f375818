"""The entry points of shim/shim.cpp, declared to ctypes."""

import ctypes
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_int, c_int64, c_uint64, c_void_p, py_object
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, UntypedStorage

from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.exceptions import tensor_limit

__tracebackhide__ = True

SHIM_NAMESPACE = "harness_simcuda"  # of the ops through which the shim calls Python


class MemoryStats(NamedTuple):
    """What one device holds now, has held at most, and has ever been asked for."""

    bytes: int
    peak_bytes: int
    total_bytes: int
    allocations: int
    peak_allocations: int
    total_allocations: int
    refusals: int


class LastUse(ctypes.Structure):
    """The last op on a default stream that used some bytes of a storage. Its tick is 0 if none did."""

    _fields_ = (
        ("tick", c_int64),
        ("op", c_char_p),
        ("line", c_int64),
        ("offset", c_int64),
        ("size", c_int64),
    )


class History(ctypes.Structure):
    """What the shim knows of a storage. Keep in step with `History` in shim/history.h."""

    _fields_ = (("identity", c_int64), ("writes", LastUse * 2), ("reads", LastUse * 2))


class Shim:
    """The loaded shim. Its calls keep the GIL, and raise what C++ throws as torch would."""

    def __init__(self, library: Path) -> None:
        self._library = ctypes.PyDLL(str(library))
        declare = self.declare
        self.install = declare("install", None)
        self.watch_for_forks = declare("watch_for_forks", None)
        self.is_in_bad_fork = declare("is_in_bad_fork", c_bool)

        self.set_device_count = declare("set_device_count", None, c_int)
        self.is_on_side_stream = declare("is_on_side_stream", c_bool)
        self.set_capturing = declare("set_capturing", None, c_bool)
        self.set_seed_salt = declare("set_seed_salt", None, c_uint64)
        self.default_generator = declare("default_generator", py_object, c_int)
        self.reset_peaks = declare("reset_peaks", None, c_int)
        self.set_memory_limit = declare("set_memory_limit", None, c_int, c_int64)

        self.register_native_kernel = declare("register_native_kernel", None, c_char_p)
        self.register_view_kernel = declare("register_view_kernel", None, c_char_p)
        self.force_python_kernel = declare("force_python_kernel", None, c_bool)
        self.force_python_on_side_streams = declare("force_python_on_side_streams", None, c_bool)
        self.python_fallbacks = declare("python_fallbacks", c_int64)

        self.advance_clock = declare("advance_clock", c_int64)
        self.host_waited_at = declare("host_waited_at", c_int64, c_int)
        self.report_waits = declare("report_waits", None, c_bool)
        self.allow_lines = declare("allow_lines", None, c_int64, c_int64)

        self._read_history = declare("read_history", None, c_void_p, c_void_p)
        self._resolve = declare("resolve", c_int, c_int)
        self._read_memory_stats = declare("read_memory_stats", None, c_int, c_void_p)
        self._dtype_bit = declare("dtype_bit", c_uint64, c_void_p)
        self._twin_of = declare("twin_of", py_object, c_void_p)
        self._lift = declare("lift", py_object, c_void_p, c_int)
        self._follow = declare("follow", None, c_void_p, c_void_p)
        self._storage_over = declare("storage_over", py_object, c_void_p, c_int)
        self._host_storage = declare("host_storage", py_object, c_void_p)
        self._repoint = declare("repoint", None, c_void_p)
        self._resize_storage = declare("resize_storage", None, c_void_p, c_int64)
        self._prepare_for_lazy_clone = declare("prepare_for_lazy_clone", None, c_void_p)

    def declare(self, name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
        """The entry point `simcuda_NAME`, with the ctypes of its result and its arguments."""
        function: Callable[..., Any] = ctypes.PYFUNCTYPE(result, *arguments)(
            (f"simcuda_{name}", self._library)
        )
        return function

    def resolve(self, index: int | None) -> int:
        """The device that an index names; None names the current one. Raises if there is no such device."""
        return int(self._resolve(-1 if index is None else index))

    def memory_stats(self, index: int) -> MemoryStats:
        """A device's memory figures."""
        figures = (c_int64 * len(MemoryStats._fields))()
        self._read_memory_stats(index, figures)
        return MemoryStats(*figures)

    def history(self, tensor: Tensor) -> History:
        """What the default stream has done to a dense cuda tensor's storage."""
        history = History()
        self._read_history(tensor._cdata, ctypes.byref(history))
        return history

    def dtype_bit(self, dtype: torch.dtype) -> int:
        """The bit that stands for a dtype in a plan."""
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            example = torch.empty(0, dtype=torch.uint8, device="cpu").view(dtype)
        return int(self._dtype_bit(example._cdata))

    def twin_of(self, tensor: Tensor) -> Tensor:
        """A new CPU tensor over a dense or nested cuda tensor's bytes."""
        twin: Tensor = self._twin_of(tensor._cdata)
        return twin

    def lift(self, twin: Tensor, index: int) -> Tensor:
        """A tensor on `cuda:index` over a dense or nested CPU tensor's bytes."""
        if twin.is_quantized:
            raise tensor_limit(NAME, "quantized")
        if twin.is_mkldnn:
            raise tensor_limit(NAME, "mkldnn")
        tensor: Tensor = self._lift(twin._cdata, index)
        return tensor

    def follow(self, tensor: Tensor, twin: Tensor) -> None:
        """Repeat on a cuda tensor what a kernel did to its twin's shape and memory."""
        self._follow(tensor._cdata, twin._cdata)

    def storage_over(self, host: UntypedStorage, index: int) -> UntypedStorage:
        """A storage on `cuda:index` over a CPU storage."""
        storage: UntypedStorage = self._storage_over(host._cdata, index)
        return storage

    def host_storage(self, storage: UntypedStorage) -> UntypedStorage:
        """The CPU storage behind a cuda one."""
        host: UntypedStorage = self._host_storage(storage._cdata)
        return host

    def repoint(self, storage: UntypedStorage) -> None:
        """Make a cuda storage follow its CPU storage, which has moved."""
        self._repoint(storage._cdata)

    def resize_storage(self, storage: UntypedStorage, size: int) -> None:
        """Resize a cuda storage in place, so that every tensor over it follows."""
        self._resize_storage(storage._cdata, size)

    def prepare_for_lazy_clone(self, storage: UntypedStorage) -> None:
        """Give a cuda storage the kind of pointer that torch's copy-on-write can share."""
        self._prepare_for_lazy_clone(storage._cdata)

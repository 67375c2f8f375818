"""The entry points of shim/shim.cpp, declared to ctypes."""

import ctypes
import enum
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_int, c_int64, c_uint64, c_void_p, py_object
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, UntypedStorage

from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.exceptions import tensor_limit

__tracebackhide__ = True

SHIM_NAMESPACE = "harness_simcuda"  # of the ops through which the shim calls Python


PoolId = tuple[int, int]  # of a pool of memory. That of the ordinary one is (0, 0).


class Route(enum.IntEnum):
    """Whose allocations go to a private pool. Keep in step with `Route` in shim/memory_api.h."""

    ALL = 0
    THIS_THREAD = 1
    THIS_STREAM = 2
    CAPTURING_STREAMS = 3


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
    """What the shim knows of a storage. Keep in step with `History` in shim/clock.h."""

    _fields_ = (
        ("identity", c_int64),
        ("writes", LastUse * 2),
        ("reads", LastUse * 2),
        ("position", c_int64),
        ("size", c_int64),
        ("device", c_int64),
        ("stream", c_int64),
        ("recorded_streams", c_uint64),
    )


class Shim:
    """The loaded shim. Its calls keep the GIL, and raise what C++ throws as torch would."""

    def __init__(self, library: Path) -> None:
        self._library = ctypes.PyDLL(str(library))
        declare = self.declare
        self.install = declare("install", None)
        self.watch_for_forks = declare("watch_for_forks", None)
        self.is_in_bad_fork = declare("is_in_bad_fork", c_bool)

        self.set_device_count = declare("set_device_count", None, c_int)
        self.exchange_computing_device = declare("exchange_computing_device", c_int, c_int)
        self.is_on_side_stream = declare("is_on_side_stream", c_bool)
        self.default_generator = declare("default_generator", py_object, c_int)
        self.set_uncounted = declare("set_uncounted", c_bool, c_bool)  # returns what it was, on this thread
        self.place_temporaries = declare("place_temporaries", None)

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
        self._take_freed = declare("take_freed", c_bool, c_void_p)
        self._begin_route = declare("begin_route", None, c_int, c_uint64, c_uint64, c_int)
        self._borrow = declare("borrow", py_object, c_void_p)
        self._dtype_bit = declare("dtype_bit", c_uint64, c_void_p)
        self._twin_of = declare("twin_of", py_object, c_void_p)
        self._lift = declare("lift", py_object, c_void_p, c_int)
        self._follow = declare("follow", None, c_void_p, c_void_p)
        self._storage_over = declare("storage_over", py_object, c_void_p, c_int)
        self._host_storage = declare("host_storage", py_object, c_void_p)
        self._use_shared_memory = declare("use_shared_memory", None, c_void_p, c_void_p)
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

    def declare_table(self, name: str, *arguments: Any) -> Callable[..., list[int]]:
        """An entry point that returns numbers, with their count in front."""
        function = self.declare(name, ctypes.POINTER(c_int64), *arguments)

        def read(*values: object) -> list[int]:
            table = function(*values)
            return list(table[1 : 1 + table[0]])

        return read

    def begin_route(self, index: int, pool: PoolId, route: Route) -> None:
        """Send some allocations to a private pool, and take a reference to it."""
        self._begin_route(index, *pool, route)

    def begin_capture_to_pool(self, index: int, pool: PoolId) -> None:
        """The same for all streams that are being captured."""
        self.begin_route(index, pool, Route.CAPTURING_STREAMS)

    def borrow(self, storage: UntypedStorage) -> UntypedStorage:
        """A cuda storage over the same bytes that does not keep them allocated. It is always safe to use."""
        borrowed: UntypedStorage = self._borrow(storage._cdata)
        return borrowed

    def take_freed(self) -> History | None:
        """The history of the next storage that has been freed and that two streams may have used."""
        history = History()
        return history if self._take_freed(ctypes.byref(history)) else None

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
        """A tensor on `cuda:index` that takes over a dense or nested CPU tensor. The two then share bytes."""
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
        """A storage on `cuda:index` that takes over a CPU storage."""
        storage: UntypedStorage = self._storage_over(host._cdata, index)
        return storage

    def host_storage(self, storage: UntypedStorage) -> UntypedStorage:
        """The CPU storage behind a cuda one."""
        host: UntypedStorage = self._host_storage(storage._cdata)
        return host

    def use_shared_memory(self, storage: UntypedStorage, host: UntypedStorage) -> None:
        """Put a CPU storage that processes share behind a cuda one. No figure changes."""
        self._use_shared_memory(storage._cdata, host._cdata)

    def resize_storage(self, storage: UntypedStorage, size: int) -> None:
        """Resize a cuda storage in place, so that every tensor over it follows."""
        self._resize_storage(storage._cdata, size)

    def prepare_for_lazy_clone(self, storage: UntypedStorage) -> None:
        """Give a cuda storage the kind of pointer that torch's copy-on-write can share."""
        self._prepare_for_lazy_clone(storage._cdata)

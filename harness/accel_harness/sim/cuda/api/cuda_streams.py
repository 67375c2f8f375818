"""`torch.cuda.Stream` and `torch.cuda.Event`, over the generic classes that the shim's guard serves."""

import time
from typing import Any

import torch

from accel_harness.sim.cuda.api.stubs import patch_bindings, reload_submodule, unsupported
from accel_harness.sim.shared.patch_torch import patch
from accel_harness.sim.shared.torch_compat import C, torch_cuda

__tracebackhide__ = True

_CUDA = C._autograd.DeviceType.CUDA.value
_LOWEST_PRIORITY = 0
_HIGHEST_PRIORITY = -3
_priorities: dict[int, int] = {}  # by stream id, of the streams that do not have the default one


class StreamBase(C.Stream):  # type: ignore[misc]
    """The base of `torch.cuda.Stream`."""

    def __new__(cls, priority: int = 0, stream_ptr: int | None = None, **identity: int) -> Any:
        """A new stream, or the one that `stream_ptr` or an id, a device index and a device type name."""
        torch_cuda._lazy_init()
        if stream_ptr is not None:
            identity = {"stream_id": stream_ptr, "device_index": C._cuda_getDevice(), "device_type": _CUDA}
        if identity:
            return super().__new__(cls, **identity)
        stream = super().__new__(cls, torch.device("cuda", C._cuda_getDevice()))
        if priority < _LOWEST_PRIORITY:
            _priorities[stream.stream_id] = max(priority, _HIGHEST_PRIORITY)
        return stream

    @property
    def cuda_stream(self) -> int:
        """What stands for the driver's handle."""
        return int(self.stream_id)

    @property
    def priority(self) -> int:
        """As it was given, within the range. It changes nothing."""
        return _priorities.get(self.stream_id, _LOWEST_PRIORITY)

    @staticmethod
    def priority_range() -> tuple[int, int]:
        """The lowest priority and the highest."""
        return _LOWEST_PRIORITY, _HIGHEST_PRIORITY


class EventBase(C.Event):  # type: ignore[misc]
    """The base of `torch.cuda.Event`. It keeps its own time, since `torch.Event` refuses a subclass's."""

    _timed: bool
    _recorded_at: float | None

    def __new__(cls, enable_timing: bool = False, external: bool = False, **flags: bool) -> Any:
        """An event that has not been recorded."""
        event = super().__new__(cls, "cuda", enable_timing=enable_timing)
        event._timed = enable_timing
        event._recorded_at = None
        return event

    @property
    def device(self) -> Any:
        """The device on which it was recorded, or None before that."""
        return None if self._recorded_at is None else super().device

    @property
    def cuda_event(self) -> int:
        """What stands for the driver's handle."""
        return int(self.event_id)

    def record(self, stream: torch.Stream | None = None) -> None:
        """Mark the stream's work so far."""
        super().record(stream)
        self._recorded_at = time.perf_counter()

    def elapsed_time(self, end: "EventBase") -> float:
        """The host's milliseconds between the two records."""
        if not (self._timed and end._timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._recorded_at is None or end._recorded_at is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        if self.device != end.device:
            raise RuntimeError("CUDA error: invalid resource handle. The events are on different devices.")
        return (end._recorded_at - self._recorded_at) * 1000

    ipc_handle = unsupported("share an event between processes")
    from_ipc_handle = unsupported("share an event between processes")


def install() -> None:
    """Patch in the two bases, and have torch build its classes on them anew."""
    patch("torch._C", _CudaStreamBase=StreamBase, _CudaEventBase=EventBase)
    patch_bindings(
        _cuda_getCurrentStream=_current_stream,
        _cuda_getCurrentRawStream=lambda index: _current_stream(index)[0],
        _cuda_getDefaultStream=lambda index: (0, index, _CUDA),
        _cuda_getStreamFromExternal=lambda handle, index: (handle, index, _CUDA),
        _cuda_setStream=_set_stream,
    )
    reload_submodule("streams")


def _current_stream(index: int) -> tuple[int, int, int]:
    stream = C._accelerator_getStream(index)
    return stream.stream_id, stream.device_index, stream.device_type


def _set_stream(stream_id: int, device_index: int, device_type: int) -> None:
    C._accelerator_setStream(
        C.Stream(stream_id=stream_id, device_index=device_index, device_type=device_type)
    )

"""Streams, events and waits, as the shim reports them."""

import enum
from typing import NamedTuple

import torch

from accel_harness.sim.cuda.binding import SHIM_NAMESPACE
from accel_harness.sim.cuda.calls import Call
from accel_harness.sim.shared.op_table import Wait
from accel_harness.sim.shared.torch_compat import called_by_torch, define_op

__tracebackhide__ = True


class StreamId(NamedTuple):
    """One stream. The default stream of each device has the number 0."""

    device: int
    number: int


class SyncEvent(enum.IntEnum):
    """Keep in step with `SyncEvent` in shim/python.h."""

    STREAM_CREATED = 0
    EVENT_RECORDED = 1
    EVENT_AWAITED = 2
    EVENT_SYNCHRONIZED = 3
    STREAM_SYNCHRONIZED = 4
    DEVICE_SYNCHRONIZED = 5
    EVENT_QUERIED = 6
    STREAM_QUERIED = 7


class Observer:
    """Is told of each of these, whether Python asked for it or torch's C++ did. A method may raise.

    An event is a number that is never reused. A query always answers that the work is done.
    """

    def stream_created(self, stream: StreamId) -> None:
        """A new side stream."""

    def event_recorded(self, event: int, stream: StreamId) -> None:
        """The event now stands for the work that the stream has been given so far."""

    def event_awaited(self, event: int, stream: StreamId) -> None:
        """The stream's later work comes after the event."""

    def event_synchronized(self, event: int) -> None:
        """The host has waited for the event."""

    def stream_synchronized(self, stream: StreamId) -> None:
        """The host has waited for the stream."""

    def device_synchronized(self, device: int) -> None:
        """The host has waited for all of the device's streams."""

    def event_queried(self, event: int) -> None:
        """The host has been told that the event is past."""

    def stream_queried(self, stream: StreamId) -> None:
        """The host has been told that the stream is idle."""


class SyncNotifier:
    """Passes what the shim reports on to the observers."""

    def __init__(self) -> None:
        self.observers: list[Observer] = []
        schema = "notify(int what, int device, int stream, int event) -> ()"
        define_op(SHIM_NAMESPACE, schema, self._notify)

    @called_by_torch
    def _notify(self, what: int, device: int, number: int, event: int) -> None:
        stream = StreamId(device, number)
        for observer in tuple(self.observers):
            match SyncEvent(what):
                case SyncEvent.STREAM_CREATED:
                    observer.stream_created(stream)
                case SyncEvent.EVENT_RECORDED:
                    observer.event_recorded(event, stream)
                case SyncEvent.EVENT_AWAITED:
                    observer.event_awaited(event, stream)
                case SyncEvent.EVENT_SYNCHRONIZED:
                    observer.event_synchronized(event)
                case SyncEvent.STREAM_SYNCHRONIZED:
                    observer.stream_synchronized(stream)
                case SyncEvent.DEVICE_SYNCHRONIZED:
                    observer.device_synchronized(device)
                case SyncEvent.EVENT_QUERIED:
                    observer.event_queried(event)
                case SyncEvent.STREAM_QUERIED:
                    observer.stream_queried(stream)


def makes_the_host_wait(call: Call) -> bool:
    """Whether CUDA would wait for the stream: for a result that the host must read, or a blocking copy."""
    match call.op.waits:
        case Wait.FOR_INDICES:
            return any(map(_index_makes_the_host_wait, call.argument("indices")))
        case Wait.FOR_INDICES_UNLESS_FILL:
            return _index_put_makes_the_host_wait(call)
        case Wait.FOR_BLOCKING_COPY:
            return _is_blocking_copy(call)
        case Wait.WITHOUT_OUTPUT_SIZE:
            return call.argument("output_size") is None
    return call.op.waits is Wait.ALWAYS


def _is_mask(index: torch.Tensor) -> bool:
    return index.dtype in (torch.bool, torch.uint8)


def _index_makes_the_host_wait(index: torch.Tensor | None) -> bool:
    """A mask on the GPU has to be counted, and positions on the host are sent with a blocking copy."""
    return index is not None and _is_mask(index) == index.is_cuda


def _index_put_makes_the_host_wait(call: Call) -> bool:
    indices = [index for index in call.argument("indices") if index is not None]
    values = call.argument("values")
    is_a_fill = values.is_cpu and values.numel() == 1 and not call.argument("accumulate")
    if is_a_fill and len(indices) == 1 and _is_mask(indices[0]):
        return False  # torch makes it a masked_fill_
    return any(map(_index_makes_the_host_wait, indices))


def _is_blocking_copy(call: Call) -> bool:
    if call.has("src"):
        source = call.argument("src")
        target = call.argument("self").device
    else:
        source = call.argument("self")
        target = call.optional_argument("device") or source.device
    if not isinstance(source, torch.Tensor):
        return False  # a number
    crosses = {source.device.type, target.type} == {"cpu", "cuda"}
    return crosses and source.numel() > 0 and not call.argument("non_blocking")

"""`torch.cuda._sleep`, with which tests keep a stream busy.

CUDA's allocators use memory again once the streams that used it have got that far. How soon that is depends
on timing, so here it is at once. Only a stream that sleeps is busy, until the host has waited for it.
"""

from ctypes import c_int, c_uint64

import torch

from accel_harness.sim.cuda.api.cuda_graphs import Capture
from accel_harness.sim.cuda.api.stubs import patch_bindings
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.cuda.synchronization import StreamId
from accel_harness.sim.races.ordering import Moment, Ordering, pooled


class Sleeps:
    """Knows which streams sleep, and tells the caching allocator."""

    def __init__(self, cuda: SimulatedCuda, ordering: Ordering) -> None:
        self._cuda = cuda
        self._ordering = ordering
        self._sleeping: dict[StreamId, Moment] = {}
        self._kept: dict[StreamId, list[torch.UntypedStorage]] = {}
        self._set_sleeping_streams = cuda.shim.declare("set_sleeping_streams", None, c_int, c_uint64)
        patch_bindings(_cuda_sleep=self._sleep)

    def is_empty(self) -> bool:
        """Whether no stream sleeps."""
        return not self._sleeping

    def keep_while_asleep(self, stream: StreamId, pinned: torch.UntypedStorage) -> None:
        """Keep pinned memory from being used again, if the stream that copies it sleeps."""
        with self._ordering.lock:
            if pooled(stream) in self._sleeping:
                self._kept.setdefault(pooled(stream), []).append(pinned)

    def wake_finished(self) -> None:
        """End the sleeps that the host has waited for. Hold the ordering's lock."""
        for stream, moment in list(self._sleeping.items()):
            if self._ordering.is_over_for_the_host(moment):
                del self._sleeping[stream]
                self._kept.pop(stream, None)
                self._tell_allocator(stream.device)

    def _sleep(self, cycles: int) -> None:
        if Capture.current is not None:
            return
        stream = self._cuda.current_stream(torch.cuda.current_device())
        with self._ordering.lock:
            self._sleeping[pooled(stream)] = self._ordering.now(stream)
            self._tell_allocator(stream.device)
            self._cuda.shim.report_waits(True)

    def _tell_allocator(self, device: int) -> None:
        bits = [1 << stream.number for stream in self._sleeping if stream.device == device]
        self._set_sleeping_streams(device, sum(bits))

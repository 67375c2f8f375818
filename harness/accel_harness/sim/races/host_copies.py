"""A `non_blocking` copy between a GPU and pinned memory, which goes on after its call has returned."""

import weakref
from collections import deque
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from accel_harness.sim.cuda.api.cuda_graphs import Capture
from accel_harness.sim.cuda.binding import SHIM_NAMESPACE
from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.cuda.synchronization import StreamId
from accel_harness.sim.cuda_rules import rules
from accel_harness.sim.exceptions import finding
from accel_harness.sim.races.in_flight import InFlight
from accel_harness.sim.races.ordering import Moment, Ordering, Pending
from accel_harness.sim.races.pinned_sources import PinnedSources
from accel_harness.sim.races.regions import Region
from accel_harness.sim.races.sleeps import Sleeps
from accel_harness.sim.shared import user_code
from accel_harness.sim.shared.operators import has_bytes
from accel_harness.sim.shared.torch_compat import C, called_by_torch, define_op

__tracebackhide__ = True

_MOST_COPIES = 64  # that are kept for one storage


@dataclass(frozen=True)
class Copy:
    """One copy, as its pinned end sees it."""

    line: user_code.SourceLine
    moment: Moment
    region: Region
    fills: bool  # whether it writes to the pinned tensor, or reads from it


class HostCopies:
    """Remembers each such copy until the host has waited for it, and checks the uses of its pinned end."""

    def __init__(
        self, cuda: SimulatedCuda, ordering: Ordering, sources: PinnedSources, sleeps: Sleeps
    ) -> None:
        self._cuda = cuda
        self._ordering = ordering
        self._sources = sources
        self._sleeps = sleeps
        # By the pinned storage. A storage keeps its Python object for as long as it lives.
        self._copies: weakref.WeakKeyDictionary[Any, deque[Copy]] = weakref.WeakKeyDictionary()
        self._pending: Pending[weakref.ref[Any]] = Pending()  # the storage of each
        self._in_flight = InFlight(cuda, self.is_in_flight, self.check_use, ordering.lock)
        ordering.after_waits.append(self._release_landed)
        define_op(SHIM_NAMESPACE, "after_wait() -> ()", self._release_landed)

    def start(self, call: Call, proceed: Proceed) -> Any:
        """The handler of `non_blocking` copies."""
        result = proceed(call)
        source = call.argument("src" if call.has("src") else "self")
        is_between = has_bytes(source) and {source.device.type, result.device.type} == {"cpu", "cuda"}
        if not is_between or not has_bytes(result) or Capture.current is not None:
            return result

        host, device = (source, result) if source.is_cpu else (result, source)
        stream = self._cuda.current_stream(device.get_device())
        if _goes_straight(host, device):
            copy = Copy(user_code.current_line(), self._ordering.now(stream), Region.of(host), host is result)
            with self._ordering.lock:
                self._copies.setdefault(host.untyped_storage(), deque(maxlen=_MOST_COPIES)).append(copy)
                self._pending.add(copy.moment, weakref.ref(host.untyped_storage()))
            self._in_flight.hold(host)
            self._sleeps.keep_while_asleep(stream, host.untyped_storage())
            self._cuda.shim.report_waits(True)
            if copy.fills:
                self._sources.forget(host)
            else:
                self._sources.add(host, copy.moment, copy.line)
        elif host is result:
            self._ordering.stream_synchronized(stream)  # a copy to pageable memory returns when it is done
        return result

    def is_in_flight(self, tensor: Tensor) -> bool:
        """Whether a copy may still be using the tensor's storage."""
        return bool(self._unfinished(tensor))

    def check_use(self, tensor: Tensor, writes: bool, stream: StreamId | None) -> None:
        """Raise if a copy clashes with this use: by the host, or by another copy on a stream."""
        for copy in self._unfinished(tensor):
            if stream is not None and self._ordering.is_over_for(stream, copy.moment):
                continue
            if (copy.fills or writes) and copy.region.overlaps(Region.of(tensor)):
                self._ordering.settle()  # one race is one error
                rule = rules.READ_BEFORE_COPY_ENDS if copy.fills else rules.PINNED_SOURCE_REUSED
                raise finding(rule.message(rules.HOST_RACE, first=copy.line, second=user_code.current_line()))

    @called_by_torch
    def _release_landed(self) -> None:
        with self._ordering.lock:
            for reference in self._pending.pop_while(self._ordering.is_over_for_the_host):
                self._in_flight.release_landed(self._in_flight.held_over(reference()))
            self._sleeps.wake_finished()
            self._sources.verify_finished()
            if not self._pending and self._sources.is_empty() and self._sleeps.is_empty():
                self._cuda.shim.report_waits(False)

    def _unfinished(self, tensor: Tensor) -> list[Copy]:
        with self._ordering.lock, C.DisableTorchFunction():
            if not tensor.is_cpu or not has_bytes(tensor):
                return []
            copies = self._copies.get(tensor.untyped_storage(), ())
            return [copy for copy in copies if not self._ordering.is_over_for_the_host(copy.moment)]


def _goes_straight(host: Tensor, device: Tensor) -> bool:
    """Whether the GPU uses the host tensor's own memory. Otherwise the copy goes through a temporary."""
    same_layout = host.is_contiguous() or host.stride() == device.stride()
    return host.is_pinned() and same_layout and host.numel() == device.numel()

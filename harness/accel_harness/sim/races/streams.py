"""Two streams that use the same bytes, one of them to write, with no wait between them."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from accel_harness.sim.cuda.api.cuda_graphs import Capture
from accel_harness.sim.cuda.binding import History, LastUse
from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.seams import SimulatedCuda, TritonLaunch
from accel_harness.sim.cuda.synchronization import StreamId
from accel_harness.sim.cuda_rules import rules
from accel_harness.sim.exceptions import finding
from accel_harness.sim.races.accesses import Access
from accel_harness.sim.races.ordering import Moment, Ordering, pooled
from accel_harness.sim.races.regions import Region
from accel_harness.sim.races.reuse import FreedMemory
from accel_harness.sim.shared import user_code
from accel_harness.sim.shared.operators import has_bytes
from accel_harness.sim.shared.torch_compat import C

__tracebackhide__ = True

# After a side stream's last op, this many on the default streams are checked. By then a GPU would be done.
_OPS_CHECKED_AFTER = 5000
_MOST_STORAGES = 20_000
_MOST_ACCESSES = 64  # to one storage


class StreamRaces:
    """Checks each op of a side stream against earlier ones, as torch's CUDA sanitizer does.

    The default streams' ops are checked too, but only while a side stream's work may be running. For the rest
    of the time they stay native, and the shim's history stands in for them.
    """

    def __init__(self, cuda: SimulatedCuda, ordering: Ordering) -> None:
        self._cuda = cuda
        self._ordering = ordering
        # By the identity of the storage, with the one that was used longest ago first.
        self._accesses: OrderedDict[int, list[Access]] = OrderedDict()
        self._running: dict[StreamId, Moment] = {}  # each side stream's last op
        self._ops_left = 0
        self._freed = FreedMemory(ordering)

    def check(self, call: Call, proceed: Proceed) -> Any:
        """The watcher."""
        tensors = [tensor for tensor in call.tensors() if tensor.is_cuda and has_bytes(tensor)]
        if Capture.current is not None or not call.op.writes_values:
            return proceed(call)  # a capture runs nothing
        devices = {tensor.get_device() for tensor in tensors} | self._target_of(call)
        streams = {device: self._cuda.current_stream(device) for device in devices}
        checked_devices = self._checked_devices(streams.values())
        written = set(map(id, call.written()))
        sources = {tensor.get_device() for tensor in tensors if id(tensor) not in written}
        line = user_code.current_line()

        with self._ordering.lock:
            self._take_in_freed()
            self._ordering.join(streams.values())
            moments = {device: self._ordering.now(stream) for device, stream in streams.items()}

            def use(tensor: Tensor, writes: bool) -> None:
                if tensor.get_device() in checked_devices:
                    # A copy between devices runs on its source's stream (native/cuda/Copy.cu).
                    device = min(sources) if len(sources) == 1 else tensor.get_device()
                    self._use(tensor, Access(call.name, line, moments[device], writes, Region.of(tensor)))

            for tensor in tensors:
                if id(tensor) in written or call.op.reads_values:
                    use(tensor, id(tensor) in written)

        result = proceed(call)
        self._cuda.shim.place_temporaries()

        with self._ordering.lock:
            self._take_in_freed()
            for value in tree_leaves(result):
                if has_bytes(value) and not any(value is tensor for tensor in tensors):
                    use(value, True)
            self._ordering.join(streams.values())
            if self._ordering.may_wait(call):
                for stream in streams.values():
                    self._ordering.stream_synchronized(stream)
            self._decide_on_watching(list(moments.values()))
        return result

    def check_launch(self, launch: TritonLaunch) -> None:
        """Check a Triton kernel as an op that reads all of its tensors. Which it writes is not known."""
        if Capture.current is not None or not self._cuda.kernel.is_watched():
            return
        line = user_code.current_line()
        with self._ordering.lock:
            moment = self._ordering.now(self._cuda.current_stream(torch.cuda.current_device()))
            for tensor in launch.tensors.values():
                if tensor.is_cuda and has_bytes(tensor):
                    self._use(tensor, Access(launch.kernel, line, moment, False, Region.of(tensor)))

    def _checked_devices(self, streams: Iterable[StreamId]) -> set[int]:
        """All but those whose default stream backward is using from another device's side stream.

        Autograd does not order that stream with the others of its device, and no user can mend the race.
        """
        is_side_node = C._current_autograd_node() is not None and self._cuda.shim.is_on_side_stream()
        return {stream.device for stream in streams if stream.number or not is_side_node}

    def _target_of(self, call: Call) -> set[int]:
        device = call.optional_argument("device")
        if isinstance(device, torch.device) and device.type == "cuda":
            return {self._cuda.shim.resolve(device.index)}
        return set()

    def _use(self, tensor: Tensor, access: Access) -> None:
        history = self._cuda.shim.history(tensor)
        stream = access.moment.stream
        earlier = self._accesses.pop(history.identity, [])
        is_on_default = stream == StreamId(tensor.get_device(), 0)
        native = [] if is_on_default else self._native_accesses(history, tensor.get_device())
        if access.writes:
            self._freed.check_write(history, access, tensor.data_ptr())
        for other in [*earlier, *native]:
            may_clash = (other.writes or access.writes) and not self._ordering.is_over_for(
                stream, other.moment
            )
            if may_clash and other.region.overlaps(access.region):
                self._ordering.settle()  # one race is one error
                cuda_says = (
                    f"CSAN detected a possible data race on tensor with data pointer {tensor.data_ptr()}"
                )
                raise finding(rules.STREAM_RACE.message(cuda_says, first=other, second=access))

        kept = [other for other in earlier if not _replaces(access, other)]
        self._accesses[history.identity] = [*kept[-_MOST_ACCESSES:], access]
        if len(self._accesses) > _MOST_STORAGES:
            self._accesses.popitem(last=False)

    def _take_in_freed(self) -> None:
        while history := self._cuda.shim.take_freed():
            accesses = self._accesses.pop(history.identity, [])
            self._freed.add(history, [*accesses, *self._native_accesses(history, history.device)])

    def _native_accesses(self, history: History, device: int) -> list[Access]:
        """The default stream's last writes and reads of the storage."""
        default = StreamId(device, 0)
        found = []
        for use in history.writes:
            if use.tick:
                found.append(self._native_access(use, default, writes=True))
        for use in history.reads:
            if use.tick:
                found.append(self._native_access(use, default, writes=False))
        return found

    def _native_access(self, use: LastUse, stream: StreamId, writes: bool) -> Access:
        region = Region(use.offset, (use.size,), (1,))
        return Access(
            use.op.decode(), self._cuda.lines.line(use.line), Moment(stream, use.tick), writes, region
        )

    def _decide_on_watching(self, moments: list[Moment]) -> None:
        """Watch the default streams from a side stream's op until they have all waited for it."""
        on_side_streams = [moment for moment in moments if moment.stream.number]
        if on_side_streams:
            self._running.update((pooled(moment.stream), moment) for moment in on_side_streams)
            self._ops_left = _OPS_CHECKED_AFTER
            self._cuda.watch(self.check)
            return
        self._ops_left -= 1
        for stream, moment in list(self._running.items()):
            if self._ops_left <= 0 or self._ordering.is_over_for(StreamId(stream.device, 0), moment):
                del self._running[stream]
        if not self._running:
            self._cuda.unwatch(self.check)


def _replaces(later: Access, earlier: Access) -> bool:
    """Whether the earlier access can be forgotten: any new race with it is a race with the later one too."""
    if later.region != earlier.region:
        return False
    return later.writes or (not earlier.writes and later.moment.stream == earlier.moment.stream)

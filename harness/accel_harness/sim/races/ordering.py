"""Which work is known to be over, for each stream and for the host."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import permutations
from typing import Any, Generic, NamedTuple, TypeVar

from accel_harness.sim.cuda.calls import Call
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.cuda.synchronization import Observer, StreamId, makes_the_host_wait

_POOL_SIZE = 32  # torch hands out each device's side streams in turn, from this many
_MOST_EVENTS = 4096
_OWN_EVENT = -1

Item = TypeVar("Item")


class Moment(NamedTuple):
    """A point in one stream's work."""

    stream: StreamId
    tick: int


class Pending(Generic[Item]):
    """Items that are kept until their moments are over.

    A stream's moments end in order, so a wait costs only as much as the items that it ends.
    """

    def __init__(self) -> None:
        self._queues: dict[StreamId, deque[tuple[Moment, Item]]] = {}

    def __bool__(self) -> bool:
        return any(self._queues.values())

    def add(self, moment: Moment, item: Item) -> None:
        """Keep an item. Its moment must be the latest of its stream's."""
        self._queues.setdefault(pooled(moment.stream), deque()).append((moment, item))

    def pop_while(self, is_over: Callable[[Moment], bool]) -> Iterator[Item]:
        """Take out the items whose moments are over."""
        for queue in list(self._queues.values()):
            while queue and is_over(queue[0][0]):
                yield queue.popleft()[1]


class Ordering(Observer):
    """The vector clocks of torch's CUDA sanitizer, with the shim's clock for their sequence numbers.

    It is told of events and of explicit waits. The shim notes when a native call, such as `item()`, makes
    the host wait for a default stream, and `_catch_up` takes that in before anything else is done.
    """

    def __init__(self, cuda: SimulatedCuda) -> None:
        self.lock = threading.RLock()
        self.after_waits: list[Callable[[], None]] = []  # called when the host has waited for something
        self._shim = cuda.shim
        self._settled = 0  # all work up to this tick is over
        self._native_waits: dict[int, int] = {}  # the last that has been taken in, by device
        self._forgotten_events: dict[StreamId, int] = {}  # a clock that is past all of theirs

    @cached_property
    def _clocks(self) -> Any:
        from torch.cuda._sanitizer import StreamSynchronizations

        return StreamSynchronizations()

    def now(self, stream: StreamId) -> Moment:
        """The moment of all that the stream has been given so far."""
        with self.lock:
            self._catch_up(stream.device)
            tick = self._shim.advance_clock()
            self._clocks.update_seq_num(pooled(stream), tick)
            return Moment(stream, tick)

    def is_over_for(self, stream: StreamId, moment: Moment) -> bool:
        """Whether a stream's next op is sure to come after a moment."""
        if pooled(stream) == pooled(moment.stream) or self.is_over_for_the_host(moment):
            return True
        with self.lock:
            return bool(self._clocks.is_ordered_after(pooled(stream), moment.tick, pooled(moment.stream)))

    def is_over_for_the_host(self, moment: Moment) -> bool:
        """Whether the host has waited for a moment."""
        with self.lock:
            self._catch_up(moment.stream.device)
            waited_until = self._clocks.host_sync_state.get(pooled(moment.stream), 0)
            return bool(moment.tick <= max(self._settled, waited_until))

    def is_settled(self, moment: Moment) -> bool:
        """Whether a moment came before the last race that was reported."""
        return moment.tick <= self._settled

    def may_wait(self, call: Call) -> bool:
        """Whether a call may make the host wait for its stream."""
        return call.op.may_wait or makes_the_host_wait(call)

    def join(self, streams: Iterable[StreamId]) -> None:
        """Make each of some streams wait for the others, as a copy between two devices does."""
        with self.lock:
            for earlier, later in permutations(streams, 2):
                self.event_recorded(_OWN_EVENT, earlier)
                self.event_awaited(_OWN_EVENT, later)

    def settle(self) -> None:
        """Take all work so far to be over, and forget it."""
        with self.lock:
            self._settled = self._shim.advance_clock()
            del self._clocks
        self._host_has_waited()

    def event_recorded(self, event: int, stream: StreamId) -> None:
        """The event takes a copy of the stream's clock."""
        with self.lock:
            self.now(stream)
            events = self._clocks.recorded_sync_states
            events.pop(event, None)  # so that they are in the order of their last use
            self._clocks.record_state(event, pooled(stream))
            if len(events) > _MOST_EVENTS:
                self._clocks._state_wait_for_other(self._forgotten_events, events.pop(next(iter(events))))

    def event_awaited(self, event: int, stream: StreamId) -> None:
        """The stream's clock takes in the event's."""
        with self.lock:
            self._catch_up(stream.device)
            self._clocks.stream_wait_for_event(pooled(stream), self._known(event))

    def event_synchronized(self, event: int) -> None:
        """Every clock takes in the event's."""
        with self.lock:
            self._clocks.all_streams_wait_for_event(self._known(event))
        self._host_has_waited()

    def stream_synchronized(self, stream: StreamId) -> None:
        """Every clock takes in the stream's."""
        with self.lock:
            self.now(stream)
            self._clocks.all_streams_wait_for_stream(pooled(stream))
        self._host_has_waited()

    def device_synchronized(self, device: int) -> None:
        """The same for all of one device's streams. The other devices are not waited for."""
        with self.lock:
            self.now(StreamId(device, 0))
            for stream in self._streams():
                if stream.device == device:
                    self._clocks.all_streams_wait_for_stream(stream)
        self._host_has_waited()

    event_queried = event_synchronized
    stream_queried = stream_synchronized

    def _known(self, event: int) -> int:
        """A forgotten event is taken to be as late as it can be, which raises no false alarm."""
        if event in self._clocks.recorded_sync_states:
            return event
        self._clocks.recorded_sync_states[_OWN_EVENT] = dict(self._forgotten_events)
        return _OWN_EVENT

    def _streams(self) -> list[StreamId]:
        return [stream for stream in self._clocks.current_sync_states if isinstance(stream, StreamId)]

    def _catch_up(self, device: int) -> None:
        tick = self._shim.host_waited_at(device)
        if tick > self._native_waits.get(device, 0):
            self._native_waits[device] = tick
            self._clocks.update_seq_num(StreamId(device, 0), tick)
            self._clocks.all_streams_wait_for_stream(StreamId(device, 0))

    def _host_has_waited(self) -> None:
        for callback in self.after_waits:
            callback()


def pooled(stream: StreamId) -> StreamId:
    """The stream of torch's pool that a side stream would be on a GPU."""
    if stream.number <= _POOL_SIZE:
        return stream
    return StreamId(stream.device, (stream.number - 1) % _POOL_SIZE + 1)

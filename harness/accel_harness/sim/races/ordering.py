"""Which work is known to be over, for each stream and for the host."""

import threading
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import permutations
from typing import Generic, NamedTuple, TypeVar

from accel_harness.sim.cuda.calls import Call
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.cuda.synchronization import Observer, StreamId, makes_the_host_wait

POOL_SIZE = 32  # torch hands out each device's side streams in turn, from this many
_MOST_EVENTS = 4096

Item = TypeVar("Item")
Clock = dict[StreamId, int]  # for each stream, the last tick of its work that is known to be over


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
    """Vector clocks, as in torch's CUDA sanitizer, with the shim's clock for their sequence numbers.

    Each stream and each event has one, and so has the host. What the host has waited for is over for every
    stream, so it is kept only in the host's clock.

    It is told of events and of explicit waits. The shim notes when a native call, such as `item()`, makes
    the host wait for a default stream, and `_catch_up` takes that in before anything else is done.
    """

    def __init__(self, cuda: SimulatedCuda) -> None:
        self.lock = threading.RLock()
        self.after_waits: list[Callable[[], None]] = []  # called when the host has waited for something
        self._shim = cuda.shim
        self._settled = 0  # all work up to this tick is over
        self._native_waits: dict[int, int] = {}  # the last that has been taken in, by device
        self._host: Clock = {}
        self._streams: defaultdict[StreamId, Clock] = defaultdict(dict)
        self._events: OrderedDict[int, Clock] = OrderedDict()  # in the order of their last records
        # The oldest events are merged into this. Taking them to be later than they are raises no false alarm.
        self._forgotten_events: Clock = {}

    def now(self, stream: StreamId) -> Moment:
        """The moment of all that the stream has been given so far."""
        with self.lock:
            self._catch_up(stream.device)
            tick = self._shim.advance_clock()
            self._streams[pooled(stream)][pooled(stream)] = tick
            return Moment(stream, tick)

    def is_over_for(self, stream: StreamId, moment: Moment) -> bool:
        """Whether a stream's next op is sure to come after a moment."""
        if pooled(stream) == pooled(moment.stream) or self.is_over_for_the_host(moment):
            return True
        with self.lock:
            return moment.tick <= self._streams[pooled(stream)].get(pooled(moment.stream), 0)

    def is_over_for_the_host(self, moment: Moment) -> bool:
        """Whether the host has waited for a moment."""
        with self.lock:
            self._catch_up(moment.stream.device)
            return moment.tick <= max(self._settled, self._host.get(pooled(moment.stream), 0))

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
                self.now(earlier)
                self._catch_up(later.device)
                _merge(self._streams[pooled(later)], self._streams[pooled(earlier)])

    def settle(self) -> None:
        """Take all work so far to be over."""
        with self.lock:
            self._settled = self._shim.advance_clock()
        self._host_waits_for({})

    def event_recorded(self, event: int, stream: StreamId) -> None:
        """The event takes a copy of the stream's clock."""
        with self.lock:
            self.now(stream)
            self._events[event] = dict(self._streams[pooled(stream)])
            self._events.move_to_end(event)
            if len(self._events) > _MOST_EVENTS:
                _merge(self._forgotten_events, self._events.popitem(last=False)[1])

    def event_awaited(self, event: int, stream: StreamId) -> None:
        """The stream's clock takes in the event's."""
        with self.lock:
            self._catch_up(stream.device)
            _merge(self._streams[pooled(stream)], self._events.get(event, self._forgotten_events))

    def event_synchronized(self, event: int) -> None:
        """The host's clock takes in the event's."""
        self._host_waits_for(self._events.get(event, self._forgotten_events))

    def stream_synchronized(self, stream: StreamId) -> None:
        """The host's clock takes in the stream's."""
        self.now(stream)
        self._host_waits_for(self._streams[pooled(stream)])

    def device_synchronized(self, device: int) -> None:
        """The same for all of one device's streams. The other devices are not waited for."""
        with self.lock:
            self.now(StreamId(device, 0))
            clocks = [clock for stream, clock in self._streams.items() if stream.device == device]
        self._host_waits_for(*clocks)

    event_queried = event_synchronized
    stream_queried = stream_synchronized

    def _catch_up(self, device: int) -> None:
        tick = self._shim.host_waited_at(device)
        if tick > self._native_waits.get(device, 0):
            self._native_waits[device] = tick
            default = StreamId(device, 0)
            _merge(self._streams[default], {default: tick})
            _merge(self._host, self._streams[default])

    def _host_waits_for(self, *clocks: Clock) -> None:
        with self.lock:
            for clock in clocks:
                _merge(self._host, clock)
        for callback in self.after_waits:
            callback()


def _merge(clock: Clock, other: Clock) -> None:
    for stream, tick in other.items():
        if tick > clock.get(stream, 0):
            clock[stream] = tick


def pooled(stream: StreamId) -> StreamId:
    """The stream of torch's pool that a side stream would be on a GPU."""
    if stream.number <= POOL_SIZE:
        return stream
    return StreamId(stream.device, (stream.number - 1) % POOL_SIZE + 1)

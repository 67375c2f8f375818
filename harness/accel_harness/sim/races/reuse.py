"""A missing `record_stream`.

The caching allocator gives freed memory straight back to the stream that it was allocated on. If another
stream has been using it, the next tensor there can be written while that stream is still at work.
"""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from operator import attrgetter

from accel_harness.sim.cuda.binding import History
from accel_harness.sim.cuda.synchronization import StreamId
from accel_harness.sim.cuda_rules import rules
from accel_harness.sim.exceptions import finding
from accel_harness.sim.races.accesses import Access
from accel_harness.sim.races.ordering import POOL_SIZE, Ordering
from accel_harness.sim.races.regions import Region

__tracebackhide__ = True

_MOST_FREED = 4096


@dataclass(frozen=True)
class _Freed:
    """The range of a freed storage, with the uses of it that its own stream has not waited for."""

    start: int
    end: int
    accesses: list[Access]


class FreedMemory:
    """Remembers such uses, and checks each write to the same memory. Hold the ordering's lock."""

    def __init__(self, ordering: Ordering) -> None:
        self._ordering = ordering
        self._freed: list[_Freed] = []  # in the order of their ranges, which do not overlap

    def add(self, history: History, accesses: list[Access]) -> None:
        """Take in a storage that has been freed."""
        numbers = [history.stream]
        if history.recorded_streams:  # the allocator waits for these
            numbers += [number for number in range(POOL_SIZE + 1) if history.recorded_streams >> number & 1]
        for number in numbers:
            stream = StreamId(history.device, number)
            accesses = [each for each in accesses if not self._ordering.is_over_for(stream, each.moment)]
        if not accesses:
            return
        if len(self._freed) >= _MOST_FREED:
            del self._freed[: _MOST_FREED // 2]
        freed = _Freed(history.position, history.position + history.size, accesses)
        self._freed[self._overlapping(history)] = [freed]

    def check_write(self, history: History, write: Access, address: int) -> None:
        """Raise if a write to a storage may come before a use of an earlier one in the same memory."""
        if not self._freed or not history.position:
            return
        overlapping = self._overlapping(history)
        kept = []
        for freed in self._freed[overlapping]:
            owner = StreamId(history.device, history.stream)
            running = [each for each in freed.accesses if not self._ordering.is_over_for(owner, each.moment)]
            if running:
                kept.append(_Freed(freed.start, freed.end, running))
            for earlier in running:
                if self._ordering.is_over_for(write.moment.stream, earlier.moment):
                    continue
                if _overlap(earlier.region, write.region, history.position - freed.start):
                    self._ordering.settle()  # one race is one error
                    cuda_says = f"CSAN detected a possible data race on tensor with data pointer {address}"
                    raise finding(rules.MEMORY_REUSED.message(cuda_says, first=earlier, second=write))
        self._freed[overlapping] = kept

    def _overlapping(self, history: History) -> slice:
        first = bisect_right(self._freed, history.position, key=attrgetter("end"))
        last = bisect_left(self._freed, history.position + history.size, key=attrgetter("start"))
        return slice(first, last)


def _overlap(first: Region, second: Region, distance: int) -> bool:
    """For regions of two storages, of which the second starts some bytes after the first."""
    if distance < 0:
        return _overlap(second, first, -distance)
    return first.overlaps(second._replace(offset=second.offset + distance))

"""The pinned source of a `non_blocking` copy, changed through a NumPy array or a view from before the copy.

Nothing sees such a write. So the source's checksum is kept, and compared before the host next waits.
"""

import ctypes
import weakref
import zlib
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from accel_harness.sim.cuda.dispatch import SHIM_NAMESPACE
from accel_harness.sim.cuda.synchronization import Observer
from accel_harness.sim.cuda_rules import rules, user_code
from accel_harness.sim.cuda_rules.races.ordering import Moment, Ordering
from accel_harness.sim.cuda_rules.races.regions import Region
from accel_harness.sim.exceptions import finding
from accel_harness.sim.shared.private import define_op, untraced

__tracebackhide__ = True


@dataclass(frozen=True)
class Source:
    """What a copy was given."""

    line: user_code.Line
    moment: Moment
    checksum: int


class PinnedSources(Observer):
    """Keeps each source from its copy until the host has waited for that."""

    def __init__(self, ordering: Ordering) -> None:
        self._ordering = ordering
        self._by_storage: weakref.WeakKeyDictionary[Any, dict[Region, Source]] = weakref.WeakKeyDictionary()
        define_op(SHIM_NAMESPACE, "before_wait() -> ()", self._verify_all)

    def add(self, source: Tensor, moment: Moment, line: user_code.Line) -> None:
        """Keep the source of a new copy, after comparing it with the last copy of the same bytes."""
        storage = source.untyped_storage()
        region = Region.of(source)
        if not region.is_dense:
            return
        with self._ordering.lock:
            sources = self._by_storage.setdefault(storage, {})
            if region in sources:
                self._verify(storage, region)
            sources[region] = Source(line, moment, _checksum(storage, region))

    def is_empty(self) -> bool:
        """Whether there is none to compare."""
        return not self._by_storage

    def forget(self, target: Tensor) -> None:
        """For a tensor that a stream writes to. That write has its place in the stream's order."""
        with self._ordering.lock:
            self._by_storage.pop(target.untyped_storage(), None)

    @untraced
    def _verify_all(self, *awaited: object) -> None:
        with self._ordering.lock:
            for storage, sources in list(self._by_storage.items()):
                for region in list(sources):
                    self._verify(storage, region)
                if not sources:
                    del self._by_storage[storage]

    event_synchronized = stream_synchronized = device_synchronized = _verify_all  # type: ignore[assignment]
    event_queried = stream_queried = _verify_all  # type: ignore[assignment]

    def _verify(self, storage: Any, region: Region) -> None:
        source = self._by_storage[storage][region]
        if self._ordering.is_over_for_the_host(source.moment) or region.end > storage.nbytes():
            del self._by_storage[storage][region]
        elif _checksum(storage, region) != source.checksum:
            self._ordering.settle()  # one race is one error
            second = user_code.current_line()
            raise finding(
                rules.PINNED_SOURCE_CHANGED.message(rules.HOST_RACE, first=source.line, second=second)
            )


def _checksum(storage: Any, region: Region) -> int:
    bytes_type = ctypes.c_char * (region.end - region.offset)
    return zlib.crc32(bytes_type.from_address(storage.data_ptr() + region.offset))

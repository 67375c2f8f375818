"""The pinned source of a `non_blocking` copy, changed through a NumPy array or a view from before the copy.

Nothing sees such a write. So the source's checksum is kept, and compared at the wait that ends the copy.
"""

import ctypes
import weakref
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor

from accel_harness.sim.cuda.binding import SHIM_NAMESPACE
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.cuda_rules import rules
from accel_harness.sim.exceptions import finding
from accel_harness.sim.races.ordering import Moment, Ordering, Pending
from accel_harness.sim.races.regions import Region
from accel_harness.sim.shared import user_code
from accel_harness.sim.shared.torch_compat import called_by_torch, define_op

__tracebackhide__ = True


@dataclass(frozen=True)
class Source:
    """What a copy was given."""

    storage: weakref.ref[Any]
    region: Region
    line: user_code.SourceLine
    moment: Moment
    checksum: int


class PinnedSources:
    """Keeps each source from its copy until the host has waited for that."""

    def __init__(self, cuda: SimulatedCuda, ordering: Ordering) -> None:
        self._cuda = cuda
        self._ordering = ordering
        self._pending: Pending[Source] = Pending()
        self._latest: weakref.WeakKeyDictionary[Any, dict[Region, Source]] = weakref.WeakKeyDictionary()
        define_op(SHIM_NAMESPACE, "before_wait(int device) -> ()", self._verify_before_wait)

    def add(self, source: Tensor, moment: Moment, line: user_code.SourceLine) -> None:
        """Keep the source of a new copy, after comparing it with the last copy of the same bytes."""
        storage = source.untyped_storage()
        region = Region.of(source)
        if not region.is_dense:
            return
        with self._ordering.lock:
            sources = self._latest.setdefault(storage, {})
            if region in sources:
                self._verify(sources[region])
            sources[region] = Source(weakref.ref(storage), region, line, moment, _checksum(storage, region))
            self._pending.add(moment, sources[region])

    def is_empty(self) -> bool:
        """Whether there is none to compare."""
        return not self._pending

    def forget(self, target: Tensor) -> None:
        """For a tensor that a stream writes to. That write has its place in the stream's order."""
        with self._ordering.lock:
            self._latest.pop(target.untyped_storage(), None)

    def verify_finished(self) -> None:
        """Compare the sources of the copies that the host has just waited for."""
        self._verify_while(self._ordering.is_over_for_the_host)

    @called_by_torch
    def _verify_before_wait(self, device: int) -> None:
        """An op that is about to wait, such as a blocking copy, may then rightly write to a source."""
        self._verify_while(partial(self._ordering.is_over_for, self._cuda.current_stream(device)))

    def _verify_while(self, is_over: Callable[[Moment], bool]) -> None:
        with self._ordering.lock:
            for source in self._pending.pop_while(is_over):
                self._verify(source)

    def _verify(self, source: Source) -> None:
        storage = source.storage()
        if storage is None or self._latest.get(storage, {}).get(source.region) is not source:
            return
        del self._latest[storage][source.region]
        if self._ordering.is_settled(source.moment) or source.region.end > storage.nbytes():
            return
        if _checksum(storage, source.region) != source.checksum:
            self._ordering.settle()  # one race is one error
            second = user_code.current_line()
            raise finding(
                rules.PINNED_SOURCE_CHANGED.message(rules.HOST_RACE, first=source.line, second=second)
            )


def _checksum(storage: Any, region: Region) -> int:
    bytes_type = ctypes.c_char * (region.end - region.offset)
    return zlib.crc32(bytes_type.from_address(storage.data_ptr() + region.offset))

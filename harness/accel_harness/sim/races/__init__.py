"""Programs whose result on CUDA depends on timing. Here every op has finished when it returns, so a race
cannot happen; it is found instead, from what has waited for what.

    ordering        which work is known to be over, for each stream and for the host
    regions         which bytes a tensor covers
    accesses        what an op has done to a tensor
    streams         two streams that share a tensor
    reuse           a new tensor in the memory of a freed one, which another stream still uses
    sleeps          the streams whose work is certainly not over, so that their memory is not used again
    host_copies     a non_blocking copy, and the pinned tensor at its end
    pinned_sources  the same copy's source, when it is changed unseen
    in_flight       how the host's uses of such a tensor are seen
"""

from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.races.host_copies import HostCopies
from accel_harness.sim.races.ordering import Ordering
from accel_harness.sim.races.pinned_sources import PinnedSources
from accel_harness.sim.races.sleeps import Sleeps
from accel_harness.sim.races.streams import StreamRaces


def install(cuda: SimulatedCuda) -> None:
    """Start to follow streams and copies. A program with neither stays on the native path."""
    ordering = Ordering(cuda)
    sources = PinnedSources(cuda, ordering)
    copies = HostCopies(cuda, ordering, sources, Sleeps(cuda, ordering))
    streams = StreamRaces(cuda, ordering)
    cuda.observe(ordering)
    cuda.watch_side_streams(streams.check)
    cuda.triton_checks.append(streams.check_launch)
    cuda.intercept(["aten::_to_copy", "aten::copy_"], copies.start, flag="non_blocking")

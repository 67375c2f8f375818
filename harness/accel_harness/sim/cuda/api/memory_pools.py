"""Private pools of memory, which CUDA graphs and `torch.cuda.MemPool` allocate from."""

import itertools
import weakref
from ctypes import c_int, c_uint64
from functools import partial

import torch

from accel_harness.sim.cuda.api.stubs import patch_bindings, reload_submodule
from accel_harness.sim.cuda.binding import PoolId, Route, Shim
from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.exceptions import limit
from accel_harness.sim.shared.patch_torch import patch
from accel_harness.sim.shared.torch_compat import called_by_torch

__tracebackhide__ = True

_numbers_for_users = itertools.count(1)
_numbers_for_graphs = itertools.count(1)


def new_pool_id(*, by_user: bool) -> PoolId:
    """An id for a pool that the user has asked for, or for a graph's own."""
    if by_user:
        return 0, next(_numbers_for_users)
    return next(_numbers_for_graphs), 0


class Pools:
    """The shim's pools. Each counts its users, and its memory can be released once it has none."""

    def __init__(self, shim: Shim) -> None:
        self._shim = shim
        self._end_route = shim.declare("end_route", None, c_int, c_uint64, c_uint64)
        self._add_users = shim.declare("add_pool_users", c_int, c_int, c_uint64, c_uint64, c_int)
        self._empty = shim.declare("empty_pool", None, c_int, c_uint64, c_uint64)

    def begin(self, route: Route, device: int, pool: PoolId) -> None:
        """Send some allocations to a pool, as one more of its users."""
        self._shim.begin_route(device, pool, route)

    def end(self, device: int, pool: PoolId) -> None:
        """Stop sending allocations to it."""
        self._end_route(device, *pool)

    def add_users(self, device: int, pool: PoolId, change: int) -> int:
        """Returns how many it then has."""
        return int(self._add_users(device, *pool, change))

    def release(self, device: int, pool: PoolId) -> None:
        """Stop being one of its users."""
        self.add_users(device, pool, -1)

    def release_and_empty(self, device: int, pool: PoolId) -> None:
        """The same, and release its cached memory if that was the last."""
        self.release(device, pool)
        self._empty(device, *pool)


class MemPoolBase:
    """The base of `torch.cuda.MemPool`."""

    pools: Pools
    allocator_device = None

    @called_by_torch
    def __init__(self, allocator: object, by_user: bool, use_on_oom: bool, no_split: bool) -> None:
        if allocator is not None or use_on_oom or no_split:
            raise limit(NAME, "give a memory pool an allocator, `use_on_oom` or `no_split`")
        self._device = torch.cuda.current_device()
        self._id = new_pool_id(by_user=by_user)
        self.pools.add_users(self._device, self._id, 1)
        weakref.finalize(self, self.pools.release_and_empty, self._device, self._id).atexit = False

    @property
    def id(self) -> PoolId:
        """What the allocator knows it by."""
        return self._id

    def use_count(self) -> int:
        """How many users it has, of which this object is one."""
        return self.pools.add_users(self._device, self._id, 0)


def install(cuda: SimulatedCuda) -> None:
    """Patch in the functions, and have torch build `MemPool` on the new base."""
    pools = MemPoolBase.pools = Pools(cuda.shim)
    patch_bindings(
        _cuda_beginAllocateToPool=partial(pools.begin, Route.ALL),
        _cuda_beginAllocateCurrentThreadToPool=partial(pools.begin, Route.THIS_THREAD),
        _cuda_beginAllocateCurrentStreamToPool=partial(pools.begin, Route.THIS_STREAM),
        _cuda_endAllocateToPool=pools.end,
        _cuda_releasePool=pools.release,
    )
    patch("torch._C", _MemPool=MemPoolBase)
    reload_submodule("memory")

"""An op in a capture: it is checked and its results are allocated, but it reads and writes nothing.

To learn the results' layouts, and to meet the errors that the host raises at a launch, the op is run on
stand-ins for its arguments. They are in no figure of memory.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from accel_harness.sim.cuda.binding import Shim
from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.cuda.plans import Interception
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.exceptions import limit

__tracebackhide__ = True


class _Thread(threading.local):
    has_stand_ins = False


_thread = _Thread()


class _InCapture(Interception):
    """Applies to each call in a capture. Those are watched, so the shim need not send any call on."""

    def applies_to(self, call: Call) -> bool:
        return torch.cuda.is_current_stream_capturing()


def install(cuda: SimulatedCuda) -> None:
    """Put the handler inside the rules, which are installed later."""
    cuda.kernel.intercept_every_op(_InCapture(_forgive_values, dtypes=frozenset()))


@contextmanager
def uncounted(shim: Shim) -> Iterator[None]:
    """Meanwhile this thread's tensors take nothing from the device's allocator."""
    before = shim.set_uncounted(True)
    try:
        yield
    finally:
        shim.set_uncounted(before)


def dry_run(shim: Shim, call: Call, proceed: Proceed) -> Any:
    """What the call would return, with whatever its new tensors' memory happens to hold."""
    written = set(map(id, call.written()))
    pairs: list[tuple[Tensor, Tensor]] = []

    def replace(tensor: Tensor) -> Tensor:
        _require_dense(tensor)
        if not tensor.is_cuda and id(tensor) not in written:
            return tensor
        pairs.append((tensor, _stand_in_for(tensor)))
        return pairs[-1][1]

    with uncounted(shim):
        args, kwargs = tree_map_only(Tensor, replace, (call.args, call.kwargs))
        _thread.has_stand_ins = True
        try:
            result = proceed(Call(call.op, args, kwargs))
        finally:
            _thread.has_stand_ins = False

    for tensor, stand_in in pairs:
        if tensor.shape != stand_in.shape:  # an `out=` that was resized
            tensor.resize_(stand_in.shape).as_strided_(stand_in.shape, stand_in.stride())
    return tree_map_only(Tensor, lambda tensor: _real_result(tensor, pairs), result)


def _require_dense(tensor: Tensor) -> None:
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise limit(NAME, "capture sparse or nested tensors in a graph")


def _allocate_like(tensor: Tensor, device: torch.device | str | None = None) -> Tensor:
    is_pinned = device is None and tensor.is_cpu and tensor.is_pinned()
    return torch.empty_strided(
        tensor.shape,
        tensor.stride(),
        dtype=tensor.dtype,
        device=device or tensor.device,
        pin_memory=is_pinned,
    )


def _stand_in_for(tensor: Tensor) -> Tensor:
    """Few ops refuse these values: zero is an index and an offset, and one is a probability and a weight."""
    stand_in = _allocate_like(tensor)
    if tensor.dtype in (torch.bool, torch.float16, torch.bfloat16, torch.float32, torch.float64):
        return stand_in.fill_(1)
    stand_in.untyped_storage().fill_(0)  # type: ignore[attr-defined]
    return stand_in


def _real_result(result: Tensor, pairs: list[tuple[Tensor, Tensor]]) -> Tensor:
    _require_dense(result)
    for tensor, stand_in in pairs:
        if result is stand_in:
            return tensor
        if result.untyped_storage() is stand_in.untyped_storage():
            offset = tensor.storage_offset() + result.storage_offset()
            return tensor.as_strided(result.shape, result.stride(), offset)
    if result.is_cuda or result.is_pinned():
        return _allocate_like(result)
    return result  # the host works it out at the launch


def _forgive_values(call: Call, proceed: Proceed) -> Any:
    """An error that the op's meta kernel does not share is about the stand-ins' values."""
    if not _thread.has_stand_ins:
        return proceed(call)
    try:
        return proceed(call)
    except (NotImplementedError, torch.OutOfMemoryError):
        raise
    except (RuntimeError, IndexError, ValueError) as error:
        try:
            return _shapes_only(call)
        except Exception:
            raise error from None


def _shapes_only(call: Call) -> Any:
    (device,) = {tensor.device for tensor in call.tensors() if tensor.is_cuda}
    originals: dict[Tensor, Tensor] = {}

    def lower(tensor: Tensor) -> Tensor:
        if not tensor.is_cuda:
            return tensor
        on_meta = _allocate_like(tensor, "meta")
        originals[on_meta] = tensor
        return on_meta

    def lift(result: Tensor) -> Tensor:
        if result in originals:
            return originals[result].resize_(result.shape)
        return _allocate_like(result, device).zero_()

    args, kwargs = tree_map_only(Tensor, lower, (call.args, call.kwargs))
    return tree_map_only(Tensor, lift, call.op.overload(*args, **kwargs))

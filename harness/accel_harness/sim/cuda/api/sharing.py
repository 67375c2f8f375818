"""Sending a cuda tensor to another process. Both then use the same memory, as with CUDA's own handles."""

from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing import reductions

from accel_harness.sim.cuda.binding import Shim
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared import forks
from accel_harness.sim.shared.torch_compat import torch_cuda

__tracebackhide__ = True


class _Process:
    shim: Shim  # for `_rebuild`, which is pickled by its name


def install(cuda: SimulatedCuda) -> None:
    """Teach multiprocessing's pickler about simulated tensors."""
    _Process.shim = cuda.shim
    for kind in (Tensor, torch.nn.Parameter):
        ForkingPickler.register(kind, _reduce)


def _reduce(tensor: Tensor) -> Any:
    shim = _Process.shim
    if tensor.is_cuda and shim.is_in_bad_fork():
        return forks.as_error(tensor)
    if not tensor.is_cuda or tensor.layout is not torch.strided or not tensor.is_leaf:
        return reductions.reduce_tensor(tensor)  # type: ignore[no-untyped-call]  # which refuses the last
    storage = tensor.untyped_storage()
    host = shim.host_storage(storage)
    if host.nbytes() and not host.is_shared():
        shared = torch.UntypedStorage._new_shared(host.nbytes())  # type: ignore[no-untyped-call]
        shim.use_shared_memory(storage, shared.copy_(host))
    is_parameter = isinstance(tensor, torch.nn.Parameter)
    return _rebuild, (shim.twin_of(tensor), tensor.get_device(), is_parameter, tensor.requires_grad)


def _rebuild(twin: Tensor, index: int, is_parameter: bool, requires_grad: bool) -> Tensor:
    torch_cuda._lazy_init()
    # This makes it the device's memory, so `lift` leaves it in place. As with a handle, it is in no figure.
    placeholder = torch.UntypedStorage(device=torch.device("cuda", index))  # type: ignore[no-untyped-call]
    _Process.shim.use_shared_memory(placeholder, twin.untyped_storage())
    tensor = _Process.shim.lift(twin, index)
    if is_parameter:
        return torch.nn.Parameter(tensor, requires_grad)
    return tensor.requires_grad_(requires_grad)

"""The process group "nccl": gloo, registered for cuda alone, so that torch itself refuses CPU tensors."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.exceptions import limit
from accel_harness.sim.shared.patch_torch import patch
from accel_harness.sim.shared.torch_compat import (
    C,
    called_by_torch,
    has_kernel,
    op_names,
    overload,
    register_kernel,
)

__tracebackhide__ = True

# DistributedDataParallel and its hooks read the value of these ops' futures, which must not be the twins.
_READ_THROUGH_A_FUTURE = ("c10d::allreduce_", "c10d::_allgather_base_", "c10d::_reduce_scatter_base_")
# NCCL only counts the elements of these ops' tensors, where gloo compares their shapes.
_TAKE_ANY_SHAPE = (
    "c10d::_allgather_base_",
    "c10d::_reduce_scatter_base_",
    "c10d::allgather_into_tensor_coalesced_",
    "c10d::reduce_scatter_tensor_coalesced_",
)
_GLOO_METHODS = """
    _allgather_base _reduce_scatter_base allgather allgather_coalesced allreduce allreduce_coalesced alltoall
    alltoall_base broadcast gather recv recv_anysource reduce reduce_scatter scatter send
"""


def install(cuda: SimulatedCuda) -> None:
    """Make "nccl" available, and have every collective give gloo the twins of its cuda tensors."""
    if not torch.distributed.is_available():
        return
    for name in op_names("c10d"):
        if has_kernel(name, "CUDA") or has_kernel(name, "SparseCUDA"):
            # Not at the key CUDA: from there torch's kernel could only be called with the GIL held, which
            # gloo's threads need.
            register_kernel(name, "BackendSelect", partial(_run, cuda, name), with_keys=True)

    gloo = C._distributed_c10d.ProcessGroupGloo
    methods = {}
    for name in _GLOO_METHODS.split():
        methods[name] = _taking_twins(cuda, getattr(gloo, name))
    patch("torch._C._distributed_c10d.ProcessGroupGloo", **methods)

    timeout = torch.distributed.constants.default_pg_timeout
    patch("torch.distributed.distributed_c10d", _NCCL_AVAILABLE=True, default_pg_nccl_timeout=timeout)
    group = _group_class(timeout)
    for module in ("torch.distributed", "torch.distributed.distributed_c10d", "torch._C._distributed_c10d"):
        patch(module, ProcessGroupNCCL=group)
    patch("torch.distributed.distributed_c10d", ProcessGroupNCCL2=group)


def _wait_for_stream(device: torch.device) -> None:
    """gloo's wait is the host's, so all that comes after the collective comes after this stream's work."""
    if torch.cuda.is_current_stream_capturing():
        raise limit(NAME, "capture a collective in a graph")
    torch.cuda.current_stream(device).query()


def _taking_twins(cuda: SimulatedCuda, method: Callable[..., Any]) -> Callable[..., Any]:
    """For code that calls a group's backend itself, past the ops. gloo would crash on a cuda tensor."""

    def lower(tensor: Tensor) -> Tensor:
        if not tensor.is_cuda:
            return tensor
        _wait_for_stream(tensor.device)
        return cuda.twin_of(tensor)

    def call(backend: object, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = tree_map_only(Tensor, lower, (args, kwargs))
        return method(backend, *args, **kwargs)

    return call


def _group_class(default_timeout: timedelta) -> type:
    class ProcessGroupNCCL(C._distributed_c10d.ProcessGroupGloo):  # type: ignore[misc]
        class Options:
            def __init__(self, is_high_priority_stream: bool = False) -> None:
                self.is_high_priority_stream = is_high_priority_stream
                self.config = SimpleNamespace()
                self._timeout = default_timeout

        def __init__(
            self, store: object, rank: int, size: int, options: Options | None = None, device: object = None
        ) -> None:
            super().__init__(store, rank, size, options._timeout if options else default_timeout)

    return ProcessGroupNCCL


def _run_on_host(redispatch: Callable[..., Any], name: str, args: Any, kwargs: Any) -> Any:
    try:
        return redispatch(*args, **kwargs)
    except RuntimeError as error:
        if "No backend type associated with device type cpu" not in str(error):
            raise
    raise RuntimeError(
        f"No backend type associated with device type cpu. {name} was given a CPU tensor, and nccl takes "
        "only tensors on cuda.\nLikely fix: move the tensor to this rank's GPU, or make the group with "
        'backend="cpu:gloo,cuda:nccl".'
    )


@called_by_torch
def _run(cuda: SimulatedCuda, name: str, keys: Any, /, *args: Any, **kwargs: Any) -> Any:
    redispatch = partial(overload(name)._handle.redispatch_boxed, keys.remove(C.DispatchKey.BackendSelect))
    if keys.has(C.DispatchKey.SparseCUDA):
        raise limit(NAME, "run collectives on sparse tensors")  # gloo would crash
    if not keys.has(C.DispatchKey.CUDA):
        return _run_on_host(redispatch, name, args, kwargs)
    for device in {leaf.device for leaf in tree_leaves(args) if isinstance(leaf, Tensor) and leaf.is_cuda}:
        _wait_for_stream(device)

    originals: dict[int, Tensor] = {}  # by the identity of the twin, which `host_args` keeps alive

    def lower(tensor: Tensor) -> Tensor:
        twin = cuda.twin_of(tensor) if tensor.is_cuda else tensor
        if name in _TAKE_ANY_SHAPE and twin.is_contiguous():
            twin = twin.view(-1)
        originals[id(twin)] = tensor
        return twin

    with C.DisableTorchFunction():
        host_args = tree_map_only(Tensor, lower, args)
        result = redispatch(*host_args, **kwargs)
    result = tree_map_only(Tensor, lambda twin: originals[id(twin)], result)
    if name not in _READ_THROUGH_A_FUTURE:
        return result

    outputs, work = result
    C._distributed_c10d.Work.unbox(work).wait()
    future: torch.futures.Future[Any] = torch.futures.Future()
    future.set_result(outputs if isinstance(outputs, list) else [outputs])
    return outputs, C._distributed_c10d._create_work_from_future(future).boxed()

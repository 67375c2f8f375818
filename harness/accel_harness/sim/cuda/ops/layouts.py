"""Sparse and nested tensors: torch's own, over dense simulated memory."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from accel_harness.sim.cuda.binding import Shim
from accel_harness.sim.cuda.calls import Call, Handler, Proceed, run_through
from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.cuda.ops import sparse_sums
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.exceptions import limit
from accel_harness.sim.shared import placement
from accel_harness.sim.shared.operators import argument, tensors_in
from accel_harness.sim.shared.torch_compat import (
    HOST,
    C,
    aten_names,
    called_by_torch,
    has_kernel,
    overload,
    register_kernel,
    require_ops,
)

__tracebackhide__ = True

aten = torch.ops.aten
_make_coo: Callable[..., Tensor] = aten._sparse_coo_tensor_with_dims_and_tensors
_make_compressed: Callable[..., Tensor] = aten._sparse_compressed_tensor_unsafe
_FROM_PARTS = "aten::_sparse_coo_tensor_with_dims_and_tensors"

# These do not depend on the device in torch, so the CPU's kernel is given the cuda tensor itself.
_SPARSE_ANY_DEVICE = aten_names("""
    _indices _values indices values _nnz sparse_dim dense_dim _dimI _dimV is_coalesced _coalesced_
    crow_indices col_indices ccol_indices row_indices
    _sparse_coo_tensor_with_dims empty.memory_format empty_like
    sparse_resize_ sparse_resize_and_clear_ resize_as_sparse_ copy_sparse_to_sparse_
    copy_ clone zero_ resize_ permute unsqueeze select.int _sparse_broadcast_to
""")
_NESTED_ANY_DEVICE = aten_names("""
    _nested_tensor_size _nested_tensor_strides _nested_tensor_storage_offsets is_same_size values alias detach
    chunk narrow select.int split_with_sizes squeeze squeeze.dim squeeze.dims transpose.int unbind.int
    unsqueeze view _to_copy copy_ clone empty_like native_dropout normal_
""")
# With a dense tensor for the second operand, which only CUDA takes.
_NESTED_WITH_DENSE = aten_names("add.Tensor sub.Tensor mul.Tensor div.Tensor")
# By the start of the names of their dispatch keys.
_ANY_DEVICE = {
    "Sparse": _SPARSE_ANY_DEVICE,
    "SparseCsr": _SPARSE_ANY_DEVICE,
    "NestedTensor": _NESTED_ANY_DEVICE,
}
# CUDA has no kernel for these, by native_functions.yaml.
_CPU_ONLY = {
    ("aten::_sparse_mm_reduce_impl", "SparseCsr"),
    ("aten::_sparse_mm_reduce_impl_backward", "SparseCsr"),
    ("aten::sum.dim_IntList", "NestedTensor"),
    ("aten::_nested_sum_backward", "NestedTensor"),
}


def install(cuda: SimulatedCuda, names: Iterable[str]) -> None:
    """Give cuda every sparse and nested kernel that the CPU has, and cover those that only a real GPU has."""
    require_ops(_SPARSE_ANY_DEVICE | _NESTED_ANY_DEVICE)
    for prefix, any_device in _ANY_DEVICE.items():
        host_key = f"{prefix}CPU"
        device_key = f"{prefix}CUDA"
        host_keys = _keys(host_key)
        for name in names:
            if name in any_device and has_kernel(name, host_key):
                register_kernel(name, device_key, partial(_run_view_kernel, name, host_keys))
            elif has_kernel(name, host_key) and (name, prefix) not in _CPU_ONLY:
                register_kernel(name, device_key, partial(_run, cuda, name, _cuda_forms(name, prefix)))
            elif has_kernel(name, device_key):
                register_kernel(name, device_key, partial(_refuse, name))
    register_kernel(_FROM_PARTS, "SparseCUDA", partial(_make_from_parts, cuda))


def lift(shim: Shim, twin: Tensor, index: int) -> Tensor:
    """A tensor on `cuda:index` that takes over a kernel's result, of any layout."""
    if twin.layout is torch.strided or twin.is_mkldnn:
        return shim.lift(twin, index)
    return _rebuild(twin, lambda part: shim.lift(part.clone(), index))


def _cuda_forms(name: str, prefix: str) -> list[Handler]:
    """The handlers for where CUDA's kernel differs from the CPU's."""
    if prefix == "Sparse" and name in sparse_sums.OPS:
        return [sparse_sums.add]
    if prefix == "NestedTensor" and name in _NESTED_WITH_DENSE:
        return [_broadcast_dense]
    return []


def _broadcast_dense(call: Call, proceed: Proceed) -> Any:
    """torch's kernel does so only for cuda tensors, with the help of shim/dispatch_stubs.h."""
    other = call.argument("other")
    if not isinstance(other, Tensor) or other.is_nested or other.dim() == 0:
        return proceed(call)
    placement.device_for(call.op, call.args, call.kwargs)
    return _run_view_kernel(call.name, _keys("NestedTensorCPU"), *call.args, **call.kwargs)


def _keys(name: str) -> object:
    return C.DispatchKeySet(C._dispatch_key_parse(name))


def _lower(shim: Shim, tensor: Tensor) -> Tensor:
    if not tensor.is_cuda:
        return tensor
    if tensor.layout is torch.strided:
        return shim.twin_of(tensor)
    return _rebuild(tensor, shim.twin_of)


def _rebuild(tensor: Tensor, move: Callable[[Tensor], Tensor]) -> Tensor:
    """The same sparse tensor, from parts that have been moved."""
    kind = {"dtype": tensor.dtype, "layout": tensor.layout}
    if tensor.layout is torch.sparse_coo:
        indices = move(tensor._indices())
        values = move(tensor._values())
        dims = (tensor.sparse_dim(), tensor.dense_dim(), tensor.shape)
        return _make_coo(
            *dims, indices, values, **kind, device=values.device, is_coalesced=tensor.is_coalesced()
        )
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        compressed = move(tensor.crow_indices())
        plain = move(tensor.col_indices())
    else:
        compressed = move(tensor.ccol_indices())
        plain = move(tensor.row_indices())
    values = move(tensor.values())
    return _make_compressed(compressed, plain, values, tensor.shape, **kind, device=values.device)


@called_by_torch
def _run_view_kernel(name: str, host_keys: object, /, *args: Any, **kwargs: Any) -> Any:
    """A new sparse tensor is on the current device, so that must be the one of the arguments."""
    devices = [kwargs.get("device"), *(tensor.device for tensor in tensors_in(args))]
    on_cuda = [device for device in devices if device is not None and device.type == "cuda"]
    with torch.cuda.device(on_cuda[0] if on_cuda else -1):
        return overload(name)._handle.redispatch_boxed(host_keys, *args, **kwargs)


@called_by_torch
def _make_from_parts(cuda: SimulatedCuda, /, *args: Any, **kwargs: Any) -> Any:
    placement.device_for(cuda.kernel.operator(_FROM_PARTS), args, kwargs)
    return _run_view_kernel(_FROM_PARTS, _keys("SparseCPU"), *args, **kwargs)


@called_by_torch
def _refuse(name: str, /, *args: Any, **kwargs: Any) -> Any:
    raise limit(NAME, f"run {name} on sparse or nested tensors, for which it has no CPU kernel")


@called_by_torch
def _run(cuda: SimulatedCuda, name: str, forms: list[Handler], /, *args: Any, **kwargs: Any) -> Any:
    compute = partial(run_through, forms, partial(_compute, cuda))
    with (
        C.DisableTorchFunction(),
        C._AutoDispatchBelowADInplaceOrView(),
        C._ExcludeDispatchKeyGuard(C.DispatchKeySet(C.DispatchKey.AutocastCPU)),
    ):
        return cuda.kernel.handle(Call(cuda.kernel.operator(name), args, kwargs), compute)


def _compute(cuda: SimulatedCuda, call: Call) -> Any:
    op = call.op
    index = placement.device_for(op, call.args, call.kwargs)
    host_args, host_kwargs = tree_map_only(Tensor, partial(_lower, cuda.shim), (call.args, call.kwargs))
    if call.kwargs.get("device") is not None:
        index = cuda.kernel.resolve_target(host_kwargs)
    has_numbers = any(isinstance(call.argument(name), int | float | complex) for name in op.tensors.values())
    result = (op.with_numbers if has_numbers else op.dispatched)(*host_args, **host_kwargs)

    twins = Call(op, host_args, host_kwargs).written()
    for tensor, twin in zip(call.written(), twins, strict=True):
        _follow(cuda.shim, tensor, twin)
    if op.returns and op.returns[0] is not None:
        return argument(op.returns[0], call.args, call.kwargs)
    if index == HOST:
        return result
    return tree_map_only(Tensor, lambda twin: lift(cuda.shim, twin, index), result)


def _follow(shim: Shim, tensor: Tensor, twin: Tensor) -> None:
    if tensor is twin or tensor.is_nested:  # no kernel resizes a nested tensor
        return
    if tensor.layout is torch.strided:
        shim.follow(tensor, twin)
        return
    written = lift(shim, twin, tensor.get_device())
    if tensor.layout is torch.sparse_coo:
        aten.sparse_resize_and_clear_(tensor, written.shape, written.sparse_dim(), written.dense_dim())
    else:
        aten.resize_as_sparse_(tensor, written)
    tensor.copy_(written)

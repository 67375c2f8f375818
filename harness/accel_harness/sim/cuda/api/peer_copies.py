"""The C functions behind `torch.cuda.comm`, and so behind DataParallel. The errors are comm.cpp's."""

from collections.abc import Sequence

import torch
from torch import Tensor

from accel_harness.sim.cuda.api.stubs import patch_bindings

__tracebackhide__ = True


def install() -> None:
    """Patch them in."""
    patch_bindings(
        _broadcast=_broadcast,
        _broadcast_out=_broadcast_out,
        _broadcast_coalesced=_broadcast_coalesced,
        _scatter=_scatter,
        _scatter_out=_scatter_out,
        _gather=_gather,
        _gather_out=_gather_out,
    )


def _device(index: int | None) -> torch.device:
    if index == -1:
        return torch.device("cpu")
    if index is None:
        return torch.device("cuda")
    return torch.device("cuda", index)


def _broadcast(tensor: Tensor, devices: Sequence[int]) -> list[Tensor]:
    return [tensor.to(_device(index)) for index in devices]


def _broadcast_out(tensor: Tensor, targets: Sequence[Tensor]) -> list[Tensor]:
    _require_cuda(targets, "output")
    for position, target in enumerate(targets):
        if target.shape != tensor.shape:
            raise RuntimeError(
                f"Expected all output tensors to have same shape as the source tensor {list(tensor.shape)}, "
                f"but output tensor at index {position} has shape {list(target.shape)}"
            )
    return [target.copy_(tensor) for target in targets]


def _broadcast_coalesced(tensors: Sequence[Tensor], devices: Sequence[int], size: int) -> list[list[Tensor]]:
    if any(tensor.get_device() != devices[0] for tensor in tensors):
        raise RuntimeError(f"All tensors must be on devices[0]: {devices[0]}")
    return [[tensor.to(_device(index)) for tensor in tensors] for index in devices]


def _scatter(
    tensor: Tensor, devices: Sequence[int], sizes: Sequence[int] | None, dim: int, streams: object
) -> list[Tensor]:
    if not devices:
        raise RuntimeError("Expected at least one device to scatter to")
    if sizes is not None and len(sizes) != len(devices):
        raise RuntimeError("Expected devices and chunk_sizes to be of same length")
    parts = torch.split(tensor, list(sizes), dim) if sizes else tensor.chunk(len(devices), dim)
    return [part.to(_device(index)) for part, index in zip(parts, devices, strict=False)]


def _scatter_out(tensor: Tensor, targets: Sequence[Tensor], dim: int, streams: object) -> list[Tensor]:
    if not targets:
        raise RuntimeError("Expected at least one output tensor to scatter to")
    _require_cuda(targets, "output")
    for position, target in enumerate(targets):
        if not _same_shape_but_for(dim, target, tensor):
            raise RuntimeError(f"Output tensor at index {position} has incorrect shape: {list(target.shape)}")
    sizes = [target.size(dim) for target in targets]
    if sum(sizes) != tensor.size(dim):
        raise RuntimeError(
            f"Total size for output tensors along scatter dim {dim % tensor.dim()} does not match"
        )
    parts = torch.split(tensor, sizes, dim)
    return [target.copy_(part) for target, part in zip(targets, parts, strict=True)]


def _gather(tensors: Sequence[Tensor], dim: int, destination: int | None) -> Tensor:
    if not tensors:
        raise RuntimeError("Expected at least one tensor to gather from")
    _require_cuda(tensors, "input")
    for position, tensor in enumerate(tensors):
        if tensor.dim() != tensors[0].dim():
            raise RuntimeError("Expected all input tensors to have the same number of dimensions")
        if not _same_shape_but_for(dim, tensor, tensors[0]):
            raise RuntimeError(f"Input tensor at index {position} has invalid shape {list(tensor.shape)}")
    return torch.cat([tensor.to(_device(destination)) for tensor in tensors], dim)


def _gather_out(tensors: Sequence[Tensor], target: Tensor, dim: int) -> Tensor:
    return target.copy_(_gather(tensors, dim, target.get_device()))


def _require_cuda(tensors: Sequence[Tensor], role: str) -> None:
    for position, tensor in enumerate(tensors):
        if not tensor.is_cuda:
            label = "output tensor" if role == "output" else "tensor"
            raise RuntimeError(
                f"Expected all {role} tensors to be CUDA tensors, "
                f"but {label} at index {position} has device '{tensor.device}'"
            )


def _same_shape_but_for(dim: int, first: Tensor, second: Tensor) -> bool:
    return first.dim() == second.dim() and first.narrow(dim, 0, 0).shape == second.narrow(dim, 0, 0).shape

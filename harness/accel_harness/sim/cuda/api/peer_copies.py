"""The C functions behind `torch.cuda.comm`, and so behind DataParallel."""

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
    return [target.copy_(tensor) for target in targets]


def _broadcast_coalesced(tensors: Sequence[Tensor], devices: Sequence[int], size: int) -> list[list[Tensor]]:
    if any(tensor.get_device() != devices[0] for tensor in tensors):
        raise RuntimeError(f"All tensors must be on devices[0]: {devices[0]}")
    return [[tensor.to(_device(index)) for tensor in tensors] for index in devices]


def _scatter(
    tensor: Tensor, devices: Sequence[int], sizes: Sequence[int] | None, dim: int, streams: object
) -> list[Tensor]:
    parts = torch.split(tensor, list(sizes), dim) if sizes else tensor.chunk(len(devices), dim)
    return [part.to(_device(index)) for part, index in zip(parts, devices, strict=False)]


def _scatter_out(tensor: Tensor, targets: Sequence[Tensor], dim: int, streams: object) -> list[Tensor]:
    parts = torch.split(tensor, [target.size(dim) for target in targets], dim)
    return [target.copy_(part) for target, part in zip(targets, parts, strict=True)]


def _gather(tensors: Sequence[Tensor], dim: int, destination: int | None) -> Tensor:
    for position, tensor in enumerate(tensors):
        if not tensor.is_cuda:
            raise RuntimeError(
                "Expected all input tensors to be CUDA tensors, "
                f"but tensor at index {position} has device '{tensor.device}'"
            )
    return torch.cat([tensor.to(_device(destination)) for tensor in tensors], dim)


def _gather_out(tensors: Sequence[Tensor], target: Tensor, dim: int) -> Tensor:
    return target.copy_(_gather(tensors, dim, target.get_device()))

"""What torch does itself for a GPU, and not for a device that is written in Python."""

import torch
from torch import Tensor

from accel_harness.sim.privateuse.device_state import NAME, process
from accel_harness.sim.shared.torch_compat import C, called_by_torch, overload

__tracebackhide__ = True


@called_by_torch
def can_share_type(tensor: Tensor, other: Tensor) -> bool:
    """Lets `Module.to` move a parameter in place, as for a GPU; replacing it would untie shared weights."""
    if _is_dense(tensor) and _is_dense(other):
        return True
    return bool(overload("aten::_has_compatible_shallow_copy_type").decompose(tensor, other))


def _is_dense(tensor: Tensor) -> bool:
    keys = C._dispatch_keys(tensor)
    return bool(keys.has(C.DispatchKey.CPU) or keys.has(C.DispatchKey.PrivateUse1))


@called_by_torch
def pin_memory(tensor: Tensor, device: torch.device | None = None) -> Tensor:
    """A copy that is marked as pinned."""
    if not process.depth:
        raise RuntimeError("Cannot access accelerator device when none is available.")
    pinned = tensor.clone()
    pinned.untyped_storage()._pinned_for_sim = True  # type: ignore[attr-defined]
    return pinned


@called_by_torch
def is_pinned(tensor: Tensor, device: torch.device | None = None) -> bool:
    """Whether `pin_memory` made the tensor's storage."""
    return hasattr(tensor.untyped_storage(), "_pinned_for_sim") and (device is None or device.type == NAME)

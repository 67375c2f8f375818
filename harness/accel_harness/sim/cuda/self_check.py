"""A first use of the parts of torch that the shim leans on, so that a change there is found at once."""

import copy

import torch

from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.cuda.ops import compiled_kernels
from accel_harness.sim.shared import patch_torch


def run() -> None:
    """Raise unless simulated CUDA works in this process."""
    _expect("cuda is available", torch.cuda.is_available() and torch.cuda.device_count() == 2)
    device = torch.device("cuda", 1)
    x = torch.tensor([1.0, 2.0], device=device, requires_grad=True)
    _expect("a tensor keeps its device", x.device == device)
    (x * x)[1].backward()  # type: ignore[no-untyped-call]
    _expect("backward", x.grad is not None and x.grad.tolist() == [0.0, 4.0])
    x = x.detach()
    _expect("copying a storage", copy.deepcopy(x).tolist() == [1.0, 2.0])
    _expect("resizing an output", torch.add(x, x, out=x.new_empty(0)).tolist() == [2.0, 4.0])
    _expect("counting memory", torch.cuda.memory_allocated(device) > 0)
    _expect("pinning", torch.ones(2).pin_memory().is_pinned())
    generator = torch.Generator(device)
    _expect("drawing numbers", torch.rand(2, device=device, generator=generator).device == device)
    torch.cuda.current_stream().record_event().synchronize()
    patch_torch.check_all_applied()
    # These two depend on text that torch prints.
    _expect("reading the dispatcher's table", compiled_kernels.origins("aten::abs.out")["CUDA"] == NAME)
    _expect("a dtype that only CUDA has", x.bool().abs().all().item() is True)
    try:
        x.add(x.cpu())
    except RuntimeError as error:
        _expect("the error for mixed devices", "same device" in str(error))
    else:
        _expect("mixed devices are refused", False)


def _expect(what: str, holds: bool) -> None:
    if not holds:
        raise RuntimeError(f"wrong result: {what}")

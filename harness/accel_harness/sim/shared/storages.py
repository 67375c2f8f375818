"""Making and resizing simulated storages. torch would look for a real allocator, or call through none."""

from typing import Any

import torch
from torch import UntypedStorage

from accel_harness.sim.shared.patch_torch import patch
from accel_harness.sim.shared.simulator import Simulator
from accel_harness.sim.shared.torch_compat import C

__tracebackhide__ = True


def install(simulator: Simulator) -> None:
    """Replace three methods of torch's storages, for good. Other devices get what they got before."""
    torch_construct = C.StorageBase.__new__
    torch_new = C.StorageBase.new
    torch_resize = C.StorageBase.resize_

    def construct(cls: type, *args: Any, **kwargs: Any) -> Any:
        device = kwargs.get("device")
        if device is None or torch.device(device).type != simulator.device_type:
            return torch_construct(cls, *args, **kwargs)
        index = simulator.resolve(torch.device(device).index)
        kwargs["device"] = "cpu"
        is_size = len(args) == 1 and type(args[0]) is int and args[0] > 0
        if is_size and simulator.device_type == "cuda":  # its `storage_over` copies, and there is no need
            storage = simulator.storage_over(torch_construct(UntypedStorage, **kwargs), index)
            simulator.resize_storage(storage, args[0])
            return storage
        return simulator.storage_over(torch_construct(UntypedStorage, *args, **kwargs), index)

    def new(self: UntypedStorage) -> Any:
        if self.device.type != simulator.device_type:
            return torch_new(self)
        return construct(UntypedStorage, device=self.device)

    def resize_(self: UntypedStorage, size: int) -> Any:
        if self.device.type != simulator.device_type:
            return torch_resize(self, size)
        simulator.resize_storage(self, size)
        return self

    patch("torch._C.StorageBase", __new__=staticmethod(construct), new=new, resize_=resize_)
    # Calling the class goes through a slot, which only an assignment updates.
    patch("torch.UntypedStorage", __new__=staticmethod(construct))

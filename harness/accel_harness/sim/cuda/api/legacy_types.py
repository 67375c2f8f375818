"""`torch.cuda.FloatTensor` and its like, which a CPU build of torch refuses to call."""

from typing import Any

import torch

from accel_harness.sim.cuda.api.stubs import patch_bindings
from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.exceptions import limit
from accel_harness.sim.shared.patch_torch import patch
from accel_harness.sim.shared.torch_compat import C, torch_cuda

__tracebackhide__ = True

_KINDS = ("Float", "Double", "Half", "BFloat16", "Byte", "Char", "Short", "Int", "Long", "Bool")


class LegacyType(type):
    """The class of a stand-in for one of torch's own. `Tensor.type()` reads only a class's name."""

    original: Any

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.original)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.original, name)

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        """Make a tensor, from sizes, data or a storage."""
        if device is None:
            device = "cuda"
        model = torch.empty(0, dtype=cls.original.dtype, layout=cls.original.layout, device=device)
        return model.new(*args)

    def __repr__(cls) -> str:
        return repr(cls.original)


def install() -> None:
    """Put the stand-ins in place."""
    for module in (torch_cuda, torch_cuda.sparse):
        for kind in _KINDS:
            name = f"{kind}Tensor"
            if original := getattr(module, name, None):  # there is no sparse BoolTensor
                stand_in = LegacyType(f"{module.__name__}.{name}", (), {"original": original})
                patch(module.__name__, **{name: stand_in})

    set_default = C._set_default_tensor_type

    def set_default_tensor_type(kind: object) -> None:
        if isinstance(kind, LegacyType):
            raise limit(NAME, "make a cuda type the default on a CPU build of torch")
        set_default(kind)

    patch_bindings(_set_default_tensor_type=set_default_tensor_type)

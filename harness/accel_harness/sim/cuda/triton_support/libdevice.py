"""NVIDIA's library of mathematical functions, which the interpreter lacks. torch's CPU kernels stand in."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from accel_harness.sim.cuda.api.stubs import unsupported
from accel_harness.sim.cuda.triton_support.triton_modules import interpreter, language, libdevices

__tracebackhide__ = True

_SAME_NAME = """
    abs acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc erfinv exp exp2 expm1 floor
    fmod hypot isinf isnan lgamma log log10 log1p log2 nextafter pow rsqrt signbit sin sinh sqrt tan tanh
    trunc
"""
_OTHER_NAME: dict[str, Callable[..., torch.Tensor]] = {
    "div_rn": torch.div,
    "fast_cosf": torch.cos,
    "fast_dividef": torch.div,
    "fast_expf": torch.exp,
    "fast_log2f": torch.log2,
    "fast_logf": torch.log,
    "fast_powf": torch.pow,
    "fast_sinf": torch.sin,
    "fast_tanhf": torch.tanh,
    "finitef": torch.isfinite,
    "llrint": lambda x: torch.round(x).long(),
    "nearbyint": torch.round,
    "rint": torch.round,
    "round": lambda x: torch.trunc(x + torch.copysign(torch.full_like(x, 0.5), x)),
    "sqrt_rn": torch.sqrt,
}


def install() -> None:
    """Replace each of the library's functions with a stand-in, or with a limit."""
    stand_ins = {name: getattr(torch, name) for name in _SAME_NAME.split()} | _OTHER_NAME
    for module in libdevices:
        for name, member in list(vars(module).items()):
            if name in stand_ins:
                setattr(module, name, _elementwise(stand_ins[name]))
            elif inspect.isfunction(member) and not name.startswith("_"):
                setattr(module, name, unsupported(f"run libdevice.{name} in Triton's interpreter"))


def _elementwise(function: Callable[..., torch.Tensor]) -> Callable[..., Any]:
    def apply(*arguments: Any) -> Any:
        operands = [_as_tensor(argument) for argument in arguments]
        data = function(*(torch.from_numpy(np.array(each.handle.data)) for each in operands)).numpy()
        scalar = language.dtype(_type_name(data.dtype))
        kind = scalar
        if any(operand.type.is_block() for operand in operands):
            kind = language.block_type(scalar, list(data.shape))
        return language.tensor(interpreter.TensorHandle(data, scalar), kind)

    return apply


def _as_tensor(argument: Any) -> Any:
    tensor = interpreter.interpreter_semantic.to_tensor(argument)
    if tensor.dtype == language.bfloat16:
        return tensor.to(language.float32)
    return tensor


def _type_name(dtype: np.dtype[Any]) -> str:
    return dtype.name.replace("float", "fp").replace("bool", "int1")

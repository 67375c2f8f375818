"""TF32: from compute capability 8.0, products may keep only 10 of the 23 bits of a float32's mantissa.

torch's flags only allow it, and cuBLAS and cuDNN choose the kernel. They take the tensor cores for large,
aligned operands, so those are rounded by default. With `perturb`, so is all else that the flags allow.
"""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.cuda.seams import Call, Proceed, SimulatedCuda
from accel_harness.sim.shared.op_selection import overloads_of, rows_to_intercept
from accel_harness.sim.shared.operators import has_bytes

__tracebackhide__ = True

backends: Any = torch.backends

_DROPPED_BITS = 13
# Assumed, until a recording of a GPU says better: the least that fills a tile of a tensor-core kernel.
_LEAST_SIDE = 64
_ALIGNMENT = 8


def install(cuda: SimulatedCuda) -> None:
    """torch's flags allow it in convolutions and recurrent layers, and on request in products."""
    if cuda.options.capability < (8, 0):
        return
    always = cuda.options.perturb
    for row in rows_to_intercept("tf32_factors"):
        cuda.intercept([row.op], partial(_product, always, row.value), dtypes=[torch.float32], tf32=True)
    cuda.intercept(
        overloads_of("_convolution", "convolution_backward"),
        partial(_convolution, always),
        dtypes=[torch.float32],
        least_elements=0 if always else _LEAST_SIDE**2,
    )
    if always:
        cuda.intercept(
            ["aten::_cudnn_rnn", "aten::_cudnn_rnn_backward"], _recurrent_layer, dtypes=[torch.float32]
        )


def rounded(tensor: Tensor) -> Tensor:
    """The nearest TF32 values, if it is a dense float32 tensor."""
    if tensor.dtype is not torch.float32 or tensor.layout is not torch.strided:
        return tensor
    bits = tensor.resolve_neg().view(torch.int32)
    nearest = (bits + (1 << _DROPPED_BITS - 1) & -(1 << _DROPPED_BITS)).view(torch.float32)
    return torch.where(nearest.isfinite() & tensor.isfinite(), nearest, tensor)


def _with_rounded(call: Call, *names: str) -> Call:
    return call.replacing(**{name: rounded(call.argument(name)) for name in names if call.has(name)})


def _fills_tiles(*sides: int) -> bool:
    return all(side >= _LEAST_SIDE and side % _ALIGNMENT == 0 for side in sides)


def _product(always: bool, factors: tuple[str, str], call: Call, proceed: Proceed) -> Any:
    if not all(map(has_bytes, call.tensors())):
        return proceed(call)
    first, second = map(call.argument, factors)
    if always or _fills_tiles(*first.shape[-2:], *second.shape[-2:]):
        return proceed(_with_rounded(call, *factors))
    return proceed(call)


def _convolution(always: bool, call: Call, proceed: Proceed) -> Any:
    batch, weight, groups = map(call.argument, ("input", "weight", "groups"))
    allowed = backends.cudnn.enabled and backends.cudnn.conv.fp32_precision == "tf32"
    if not allowed or min(batch.dim(), weight.dim()) < 3 or groups < 1:
        return proceed(call)
    if groups > 1 and weight.size(1) == 1:
        return proceed(call)  # torch has a kernel of its own for a depthwise convolution
    positions = batch.size(0) * math.prod(batch.shape[2:])
    if always or (
        _fills_tiles(weight.size(0) // groups, weight.size(1)) and positions >= _LEAST_SIDE * _ALIGNMENT
    ):
        return proceed(_with_rounded(call, "grad_output", "input", "weight"))
    return proceed(call)


def _recurrent_layer(call: Call, proceed: Proceed) -> Any:
    if backends.cudnn.rnn.fp32_precision != "tf32":
        return proceed(call)
    weights = [rounded(weight) if weight.dim() == 2 else weight for weight in call.argument("weight")]
    return proceed(call.replacing(weight=weights))

"""TF32: from compute capability 8.0, products may keep only 10 of the 23 bits of a float32's mantissa."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.cuda.seams import RECURRENT_OPS, Call, Proceed, SimulatedCuda
from accel_harness.sim.cuda_rules import derivatives
from accel_harness.sim.shared.op_selection import overloads_of, rows_to_intercept

__tracebackhide__ = True

backends: Any = torch.backends

_DROPPED_BITS = 13


def install(cuda: SimulatedCuda) -> None:
    """Round the factors wherever torch's flags allow it: by default, in convolutions and recurrent layers."""
    if cuda.options.capability < (8, 0):
        return
    for row in rows_to_intercept("tf32_factors"):
        cuda.intercept([row.op], partial(_product, row.value), dtypes=[torch.float32])
    cuda.intercept(overloads_of("_convolution", "convolution_backward"), _convolution, dtypes=[torch.float32])
    cuda.intercept_composite(RECURRENT_OPS, _recurrent_layer)


def rounded(tensor: Tensor) -> Tensor:
    """The nearest TF32 values, if it is a dense float32 tensor."""
    if tensor.dtype is not torch.float32 or tensor.layout is not torch.strided:
        return tensor
    bits = tensor.resolve_neg().view(torch.int32)
    nearest = (bits + (1 << _DROPPED_BITS - 1) & -(1 << _DROPPED_BITS)).view(torch.float32)
    return torch.where(nearest.isfinite() & tensor.isfinite(), nearest, tensor)


def _with_rounded(call: Call, *names: str) -> Call:
    return call.replacing(**{name: rounded(call.argument(name)) for name in names if call.has(name)})


def _product(factors: tuple[str, ...], call: Call, proceed: Proceed) -> Any:
    is_dense = all(tensor.layout is torch.strided for tensor in call.tensors())
    if backends.cuda.matmul.fp32_precision == "tf32" and is_dense:
        return proceed(_with_rounded(call, *factors))
    return proceed(call)


def _convolution(call: Call, proceed: Proceed) -> Any:
    # torch has a kernel of its own for a depthwise convolution, which does not use TF32.
    is_depthwise = call.argument("groups") > 1 and call.argument("weight").size(1) == 1
    if backends.cudnn.enabled and backends.cudnn.conv.fp32_precision == "tf32" and not is_depthwise:
        return proceed(_with_rounded(call, "grad_output", "input", "weight"))
    return proceed(call)


def _recurrent_layer(call: Call, proceed: Proceed) -> Any:
    allowed = backends.cudnn.enabled and backends.cudnn.rnn.fp32_precision == "tf32"
    if not allowed or not derivatives.is_eager(call.argument("params")):
        return proceed(call)
    weights = []
    for weight in call.argument("params"):
        if weight.dim() == 2:  # this is above autograd, so the rounding is added as a constant
            weight = weight + (rounded(weight.detach()) - weight.detach())
        weights.append(weight)
    return proceed(call.replacing(params=weights))

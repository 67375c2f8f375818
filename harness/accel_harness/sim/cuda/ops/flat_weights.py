"""cuDNN takes all the weights of a recurrent layer in one buffer, of which the parameters are views."""

import sys
import warnings
from collections.abc import Sequence
from types import FrameType

from torch import Tensor

from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared.patch_torch import patch

__tracebackhide__ = True

_NOT_FLAT = (
    "RNN module weights are not part of single contiguous chunk of memory. This means they need to be "
    "compacted at every call, possibly greatly increasing memory usage. To compact weights again call "
    "flatten_parameters()."
)


def install(cuda: SimulatedCuda) -> None:
    """Make `flatten_parameters` work, which a layer also calls whenever it is moved."""
    patch("torch", _use_cudnn_rnn_flatten_weight=lambda: True)
    cuda.intercept(["aten::_cudnn_rnn_flatten_weight"], _flatten)


def buffer_of(weights: Sequence[Tensor], per_layer: int) -> Tensor | None:
    """The buffer that the weights are in, or None if any is out of its place."""
    offsets, size = _layout(weights, per_layer)
    first = weights[0]
    storage = first.untyped_storage()
    if storage.nbytes() < size * first.itemsize:
        return None
    start = storage.data_ptr()
    for weight, offset in zip(weights, offsets, strict=True):
        if weight.data_ptr() != start + offset * first.itemsize:
            return None
    return first.detach().as_strided([size], [1])


def warn_of_compacting() -> None:
    """Give torch's warning from the line that called the op, as torch does, so that filters match it."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("accel_harness."):
        frame = frame.f_back
        level += 1
    warnings.warn(_NOT_FLAT, UserWarning, stacklevel=level)


def _flatten(call: Call, proceed: Proceed) -> Tensor:
    weights: list[Tensor] = call.argument("weight_arr")
    offsets, size = _layout(weights, call.argument("weight_stride0"))
    buffer = weights[0].new_zeros(size)
    for weight, offset in zip(weights, offsets, strict=True):
        place = buffer.narrow(0, offset, weight.numel()).view(weight.shape)
        weight.set_(place.copy_(weight))  # type: ignore[call-overload]
    return buffer


def _layout(weights: Sequence[Tensor], per_layer: int) -> tuple[list[int], int]:
    """Each weight's offset, and the buffer's size. The matrices come first, and then room for the biases."""
    offsets = []
    next_matrix = 0
    next_bias = sum(weight.numel() for weight in weights if weight.dim() > 1)
    biases = 2 * len(weights) // per_layer  # even for a layer that has none
    size = next_bias + biases * weights[0].size(0)
    for weight in weights:
        if weight.dim() > 1:
            offsets.append(next_matrix)
            next_matrix += weight.numel()
        else:
            offsets.append(next_bias)
            next_bias += weight.numel()
    return offsets, max(size, next_bias)

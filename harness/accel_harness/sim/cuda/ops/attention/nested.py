"""The fused kernels on strided nested tensors, which pack their sequences for the dense ops.

After native/nested/cuda/NestedTensorTransformerFunctions.cpp. Jagged tensors do the same in torch's Python.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor

from accel_harness.sim.cuda.calls import Call
from accel_harness.sim.cuda.ops.attention import by_parts
from accel_harness.sim.cuda.seams import SimulatedCuda

__tracebackhide__ = True

aten: Any = torch.ops.aten
Results = tuple[Any, ...]


class Packed(NamedTuple):
    """Sequences end to end, by position, head and channel."""

    values: Tensor
    lengths: list[int]

    def starts(self) -> Tensor:
        """Where each starts, and the last ends."""
        starts = list(accumulate(self.lengths, initial=0))
        return torch.tensor(starts, dtype=torch.int32, device="cpu").to(self.values.device)

    def unpack(self, values: Tensor) -> Tensor:
        """A nested tensor over other values of these sequences, with its heads before its positions."""
        _, heads, channels = values.shape
        sizes = torch.tensor([[length, heads, channels] for length in self.lengths], device="cpu")
        strides, offsets = aten._nested_compute_contiguous_strides_offsets(sizes)
        return torch._nested_view_from_buffer(values.view(-1), sizes, strides, offsets).transpose(1, 2)


def install(cuda: SimulatedCuda) -> None:
    """Give the ops their kernels for nested tensors."""
    kernels: dict[str, Callable[[Call], object]] = {
        "_scaled_dot_product_flash_attention": _flash_forward,
        "_scaled_dot_product_flash_attention_backward": _flash_backward,
        "_scaled_dot_product_efficient_attention": _efficient_forward,
    }
    by_parts.register(cuda, "NestedTensorCUDA", kernels)


def _flash_forward(call: Call) -> Results:
    queries, keys, values = _pack(*call.args[:3])
    extents = queries.starts(), keys.starts(), max(queries.lengths), max(keys.lengths)
    options = map(call.argument, ("dropout_p", "is_causal", "return_debug_mask"))
    output, logsumexp, *others = aten._flash_attention_forward.default(
        queries.values, keys.values, values.values, *extents, *options, **call.kwargs
    )
    return queries.unpack(output), logsumexp, *extents, *others


def _flash_backward(call: Call) -> Results:
    packed = _pack(*call.args[:5])  # the output's gradient, the query, the key, the value and the output
    gradients = aten._flash_attention_backward(
        *(each.values for each in packed), *call.args[5:], **call.kwargs
    )
    return tuple(map(Packed.unpack, packed[1:4], gradients))


def _efficient_forward(call: Call) -> Results:
    queries, keys, values = _pack(*call.args[:3])
    operands = (each.values.unsqueeze(0) for each in (queries, keys, values))
    extents = queries.starts(), keys.starts(), max(queries.lengths), max(keys.lengths)
    options = call.argument("dropout_p"), int(call.argument("is_causal")), call.argument("compute_log_sumexp")
    output, logsumexp, seed, offset, _, _ = aten._efficient_attention_forward(
        *operands, None, *extents, *options, **call.kwargs
    )
    return queries.unpack(output[0]), logsumexp, seed, offset


def _pack(*tensors: Tensor) -> list[Packed]:
    """One sequence, or one head, stands for as many as the other tensors have."""
    sequences = max(tensor.size(0) for tensor in tensors)
    heads = max(tensor.size(1) for tensor in tensors)
    packed = []
    for tensor in tensors:
        parts = [part.expand(heads, -1, -1).transpose(0, 1) for part in tensor.unbind()]
        parts *= sequences // len(parts)
        packed.append(Packed(torch.cat(parts).contiguous(), [len(part) for part in parts]))
    return packed

"""The ops that `scaled_dot_product_attention` calls, whose heads come before their positions.

As on CUDA, they transpose their tensors for the ops in `fused`.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.cuda.calls import Call
from accel_harness.sim.cuda.ops.attention import by_parts
from accel_harness.sim.cuda.ops.attention.launches import rounded
from accel_harness.sim.cuda.seams import SimulatedCuda

__tracebackhide__ = True

aten: Any = torch.ops.aten
Results = tuple[Any, ...]


def install(cuda: SimulatedCuda) -> None:
    """Give each its kernel."""
    kernels: dict[str, Callable[[Call], object]] = {
        "_scaled_dot_product_flash_attention": _flash_forward,
        "_scaled_dot_product_flash_attention_backward": _flash_backward,
        "_scaled_dot_product_efficient_attention": _efficient_forward,
        "_scaled_dot_product_efficient_attention_backward": _efficient_backward,
    }
    by_parts.register(cuda, "CUDA", kernels)


def _flash_forward(call: Call) -> Results:
    query, key, value = _transposed(*call.args[:3])
    lengths = query.size(1), key.size(1)
    options = map(call.argument, ("dropout_p", "is_causal", "return_debug_mask"))
    output, logsumexp, *others = aten._flash_attention_forward.default(
        query, key, value, None, None, *lengths, *options, **call.kwargs
    )
    return output.transpose(1, 2), logsumexp, None, None, *lengths, *others


def _flash_backward(call: Call) -> Results:
    """The copies, and the buffer in which CUDA sums the query's gradient, are for the peak of memory."""
    grad_output, query, key, value, output = _transposed(*call.args[:5])
    batches, queries, heads, channels = query.shape
    buffer = query.new_empty(
        batches, rounded(queries, 128), heads, rounded(channels, 32), dtype=torch.float32
    )
    gradients = aten._flash_attention_backward.default(
        grad_output.contiguous(), query, key, value, output.contiguous(), *call.args[5:], **call.kwargs
    )
    del buffer
    return tuple(_transposed(*gradients))


def _efficient_forward(call: Call) -> Results:
    query, key, value, bias, compute_logsumexp = call.args[:5]
    not_packed = (None, None, None, None)
    options = call.argument("dropout_p"), int(call.argument("is_causal")), compute_logsumexp
    output, logsumexp, seed, offset, _, _ = aten._efficient_attention_forward.default(
        *_transposed(query, key, value), bias, *not_packed, *options, **call.kwargs
    )
    return output.transpose(1, 2), logsumexp, seed, offset


def _efficient_backward(call: Call) -> Results:
    grad_output, query, key, value, bias, output, logsumexp, seed, offset, dropout, is_needed = call.args[:11]
    tensors = *_transposed(grad_output, query, key, value), bias, output.transpose(1, 2)
    not_packed = None, None, query.size(2), key.size(2)
    options = dropout, seed, offset, int(call.argument("is_causal")), is_needed[3]
    *of_operands, of_bias = aten._efficient_attention_backward.default(
        *tensors, *not_packed, logsumexp, *options, **call.kwargs
    )
    return *_transposed(*of_operands), of_bias


def _transposed(*tensors: Tensor) -> list[Tensor]:
    return [tensor.transpose(1, 2) for tensor in tensors]

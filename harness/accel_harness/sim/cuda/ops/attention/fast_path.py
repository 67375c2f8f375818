"""The fast path of nn.MultiheadAttention and nn.TransformerEncoderLayer.

torch's CPU kernels for it only call other ops, so they are given the cuda tensors themselves. The rest is
where native/transformers/cuda/attention.cu differs.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend

from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.ops.attention import by_parts
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared import placement
from accel_harness.sim.shared.torch_compat import on_cpu

__tracebackhide__ = True


def install(cuda: SimulatedCuda) -> None:
    """Give the ops their kernels, for dense and nested tensors alike."""
    for key in ("CUDA", "NestedTensorCUDA"):
        by_parts.register(
            cuda,
            key,
            {"_transformer_encoder_layer_fwd": _as_on_the_cpu, "_native_multi_head_attention": _attend},
        )
    cuda.intercept(["aten::_transform_bias_rescale_qkv"], _split_into_heads)


def _as_on_the_cpu(call: Call) -> Any:
    placement.device_for(call.op, call.args, call.kwargs)
    return on_cpu(call.name)(*call.args, **call.kwargs)


def _attend(call: Call) -> Any:
    if not _has_a_fused_kernel(call):
        return _as_on_the_cpu(call)
    query = call.argument("query")
    projected = functional.linear(query, call.argument("qkv_weight"), call.argument("qkv_bias"))
    queries, keys, values = (_by_heads(part, call.argument("num_head")) for part in projected.chunk(3, -1))
    attended = functional.scaled_dot_product_attention(queries, keys, values)
    merged = attended.transpose(1, 2).reshape(query.size(0), -1, call.argument("embed_dim"))
    return functional.linear(merged, call.argument("proj_weight"), call.argument("proj_bias")), None


def _has_a_fused_kernel(call: Call) -> bool:
    query, heads, channels = map(call.argument, ("query", "num_head", "embed_dim"))
    if call.argument("need_weights") or call.argument("mask") is not None:
        return False
    if not (query is call.argument("key") is call.argument("value")):
        return False
    if query.dim() != 3 or query.numel() == 0 or query.size(2) != channels or channels % (8 * heads):
        return False
    if query.is_nested and min(_lengths(query)) <= 1:
        return False
    operand = _by_heads(query, heads)
    return bool(torch._fused_sdp_choice(operand, operand, operand) != SDPBackend.MATH.value)


def _by_heads(tensor: Tensor, heads: int) -> Tensor:
    return tensor.view(tensor.size(0), -1, heads, tensor.size(2) // heads).transpose(1, 2)


def _split_into_heads(call: Call, proceed: Proceed) -> Any:
    """CUDA pads nested sequences to a multiple of 8 for its tensor cores, and adds no bias to the padding."""
    results = proceed(call)
    if not call.argument("qkv").is_nested:
        return results
    lengths = _lengths(call.argument("qkv"))
    padded = functional.pad(torch.stack(results), (0, 0, 0, -max(lengths) % 8))
    for sequence, length in enumerate(lengths):
        padded[:, sequence, :, length:].zero_()
    return padded.unbind()


def _lengths(nested: Tensor) -> list[int]:
    return nested._nested_tensor_size()[:, 0].tolist()

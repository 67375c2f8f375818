"""What the fused attention kernels refuse as they are launched.

Most of it concerns code that calls one by name. But CUDA's choice of a kernel does not look at everything,
such as a mask's dtype, so `scaled_dot_product_attention` can meet these too.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from accel_harness.sim.cuda.seams import Call, Proceed, SimulatedCuda
from accel_harness.sim.cuda_rules import attention_kernels, rules
from accel_harness.sim.shared import user_code
from accel_harness.sim.shared.torch_compat import RELEASE

__tracebackhide__ = True

Capability = tuple[int, int]
Refusals = Iterator[str]


_OPERANDS = ("query", "key", "value")
_EFFICIENT_DROPS_OUT_OF_ANY_BATCH = RELEASE >= (2, 15)  # by the messages in libtorch_cuda
_NONDETERMINISTIC = {
    "aten::_flash_attention_backward": "Flash Attention",
    "aten::_efficient_attention_backward": "Memory Efficient attention",
    "aten::_cudnn_attention_backward": "cuDNN Attention",
    "aten::_scaled_dot_product_cudnn_attention_backward": "cuDNN Attention",
}


def install(cuda: SimulatedCuda) -> None:
    """Put the checks before the ops that launch a kernel, which the others call."""
    flash = ["aten::_flash_attention_forward"]
    if RELEASE >= (2, 12):
        flash.append("aten::_flash_attention_forward_no_dropout_inplace")
    cudnn = ["aten::_cudnn_attention_forward", "aten::_scaled_dot_product_cudnn_attention"]
    check = partial(partial, _check, cuda.options.capability)
    cuda.intercept(flash, check(_by_flash))
    cuda.intercept(cudnn, check(_by_cudnn))
    cuda.intercept(["aten::_efficient_attention_forward"], check(_by_efficient))
    cuda.intercept(["aten::_efficient_attention_backward"], check(_by_efficient_backward))
    cuda.intercept(_NONDETERMINISTIC, _warn_of_nondeterminism, deterministic=True)


def _check(
    capability: Capability, refusals: Callable[[Call, Capability], Refusals], call: Call, proceed: Proceed
) -> Any:
    for cuda_says in refusals(call, capability):
        raise RuntimeError(rules.ATTENTION_ARGUMENTS.message(cuda_says, op=call.name))
    return proceed(call)


def _warn_of_nondeterminism(call: Call, proceed: Proceed) -> Any:
    if torch.is_deterministic_algorithms_warn_only_enabled():
        user_code.warn(f"{_NONDETERMINISTIC[call.name]} defaults to a non-deterministic algorithm.")
    return proceed(call)


def _by_flash(call: Call, capability: Capability) -> Refusals:
    query, key, value = map(call.argument, _OPERANDS)
    if capability < (8, 0):
        yield "FlashAttention only supports Ampere GPUs or newer"
    if query.dtype not in attention_kernels.LOW_PRECISION:
        yield "FlashAttention only support fp16 and bf16 data type"
    yield from _by_all(call, "cum_seq_q", "cum_seq_k")
    if query.size(-1) % 8:
        yield "head_size must be a multiple of 8, this is ensured by padding!"
    if query.size(-1) > 256:
        yield "FlashAttention forward only supports head dimension at most 256"
    if query.size(-2) % key.size(-2):
        yield "Number of heads in key/value must divide number of heads in query"
    if key.shape != value.shape:
        yield "v must have shape (batch_size, seqlen_k, num_heads_k, head_size)"
    if call.argument("return_debug_mask") and not call.argument("dropout_p"):
        yield "return_softmax is only supported when p_dropout > 0.0"
    batches = query.size(0) if call.argument("cum_seq_q") is None else 1
    if max(batches, key.size(-2)) > attention_kernels.LARGEST_GRID:
        yield "CUDA error: invalid configuration argument"


def _by_cudnn(call: Call, capability: Capability) -> Refusals:
    if capability < (8, 0):
        yield "cudnn SDPA operation requires Ampere and above"
    if call.argument("query").dtype not in attention_kernels.LOW_PRECISION:
        yield "cuDNN attention only supports float16 and bfloat16"


def _by_efficient(call: Call, capability: Capability) -> Refusals:
    query, key, value = map(call.argument, _OPERANDS)
    bias = call.argument("bias")
    yield from _by_all(call, "cu_seqlens_q", "cu_seqlens_k")
    if key.size(1) != value.size(1):
        yield "Expected key.size(1) == value.size(1) to be true, but got false"
    if query.size(2) != key.size(2) and not attention_kernels.EFFICIENT_TAKES_GROUPED_HEADS:
        yield "Expected query.size(2) == key.size(2) to be true, but got false"
    if query.dtype not in attention_kernels.efficient_dtypes(capability):
        yield "cutlassF: no kernel found to launch!"
    if query.size(2) > attention_kernels.LARGEST_GRID:  # torch splits a large batch, but not the heads
        yield "CUDA error: invalid configuration argument"
    is_too_wide = query.size(0) > attention_kernels.LARGEST_GRID and not _EFFICIENT_DROPS_OUT_OF_ANY_BATCH
    if is_too_wide and call.argument("dropout_p"):
        yield (
            "Efficient attention cannot produce valid seed and offset outputs when the batch size exceeds "
            "(65535)"
        )
    if bias is not None and bias.dtype != query.dtype:
        yield "invalid dtype for bias - should match query's dtype"
    if bias is not None and bias.shape != (query.size(0), query.size(2), query.size(1), key.size(1)):
        yield "attn_bias: wrong shape"
    if capability >= (8, 0):  # older GPUs have kernels for any alignment
        yield from _misalignments(call, attention_kernels.alignment(query.dtype, capability))


def _misalignments(call: Call, multiple: int) -> Refusals:
    for name in _OPERANDS:
        operand = call.argument(name)
        if operand.size(2) > 1 and operand.stride(2) % multiple:
            yield "cutlassF: no kernel found to launch!"
        if operand.numel() and operand.storage_offset() % multiple:
            yield f"p.{name}_ptr is not correctly aligned"
        if operand.size(1) > 1 and operand.stride(1) % multiple:
            yield f"{name} is not correctly aligned (strideM)"
    bias = call.argument("bias")
    for dim, letter in enumerate("BHM"):
        if bias is not None and bias.size(dim) > 1 and bias.stride(dim) % multiple:
            yield f"attn_bias is not correctly aligned (stride{letter})"


def _by_efficient_backward(call: Call, capability: Capability) -> Refusals:
    """Forward keeps no logsumexp unless the query, the key or the value needs a gradient."""
    if call.argument("logsumexp").size(-1) == 0 and call.argument("query").size(1) > 0:
        yield "LSE is not correctly aligned (strideH)"


def _by_all(call: Call, *starts: str) -> Refusals:
    query, key, value = map(call.argument, _OPERANDS)
    if not query.dtype == key.dtype == value.dtype:
        yield "query, key and value must have the same dtype"
    if any(operand.stride(-1) != 1 for operand in (query, key, value)):
        yield "Input tensor must have contiguous last dimension"
    if query.size(-1) != key.size(-1):
        yield "query and key must have the same last dimension"
    given = [call.argument(name) for name in starts if call.argument(name) is not None]
    if not given and not query.size(0) == key.size(0) == value.size(0):
        yield "query, key and value must have the same batch size"
    if any(tensor.dtype != torch.int32 for tensor in given):
        yield "cu_seqlens_q and cu_seqlens_k must have dtype int32"

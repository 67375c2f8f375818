"""The ops of the flash, memory-efficient and cuDNN kernels, with CUDA's shapes, strides and devices.

After attention.cu and attention_backward.cu in native/transformers/cuda, and torch/_meta_registrations.py.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.cuda.binding import Shim
from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.dispatch import require_memory
from accel_harness.sim.cuda.ops.attention import by_parts
from accel_harness.sim.cuda.ops.attention.blocks import Gradients, Window
from accel_harness.sim.cuda.ops.attention.dropout import Dropout, reserve
from accel_harness.sim.cuda.ops.attention.launches import Launch
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared import placement
from accel_harness.sim.shared.torch_compat import RELEASE

__tracebackhide__ = True

aten: Any = torch.ops.aten
Results = tuple[Any, ...]

_OPERANDS = ("query", "key", "value")
_CAUSAL_FROM_BOTTOM_RIGHT = 2  # a `custom_mask_type`. 1 is from the top left, and 0 is no mask


def install(cuda: SimulatedCuda) -> None:
    """Give each op its kernel. The wrappers have their heads before their positions."""
    kernels: dict[str, Callable[[Shim, Call], object]] = {
        "_flash_attention_forward": _flash_forward,
        "_flash_attention_backward": _flash_backward,
        "_efficient_attention_forward": _efficient_forward,
        "_efficient_attention_backward": _efficient_backward,
        "_cudnn_attention_forward": _cudnn_forward,
        "_cudnn_attention_backward": _cudnn_backward,
        "_scaled_dot_product_cudnn_attention": _cudnn_forward,
        "_scaled_dot_product_cudnn_attention_backward": _cudnn_backward,
        "_fill_mem_eff_dropout_mask_": _fill_with_efficient_dropout,
    }
    if RELEASE >= (2, 12):
        kernels["_flash_attention_forward_no_dropout_inplace"] = _flash_forward
    if RELEASE >= (2, 15):
        kernels["_cudnn_attention_forward_no_dropout_inplace"] = _cudnn_forward
    for name, kernel in kernels.items():
        cuda.intercept([f"aten::{name}"], partial(_run, cuda.shim, kernel))
    wrappers: dict[str, Callable[[Call], object]] = {
        "_scaled_dot_product_flash_attention": _flash_forward_by_heads,
        "_scaled_dot_product_flash_attention_backward": _flash_backward_by_heads,
        "_scaled_dot_product_efficient_attention": _efficient_forward_by_heads,
        "_scaled_dot_product_efficient_attention_backward": _efficient_backward_by_heads,
    }
    by_parts.register(cuda, "CUDA", wrappers)


def _run(shim: Shim, kernel: Callable[[Shim, Call], object], call: Call, proceed: Proceed) -> object:
    seeds = filter(call.has, ("philox_seed", "philox_offset", "rng_state", "unused"))  # may be on the CPU
    placed = call.replacing(**dict.fromkeys(seeds))
    placement.device_for(placed.op, placed.args, placed.kwargs)
    require_memory(call)
    return kernel(shim, call)


# Flash attention


def _flash_forward(shim: Shim, call: Call) -> Results | Tensor:
    query, key = call.argument("query"), call.argument("key")
    starts = call.argument("cum_seq_q")
    heads = query.size(-2)
    if starts is None:
        sequences, most_queries, most_keys = query.size(0), query.size(1), key.size(1)
        logsumexp_shape = [sequences, heads, most_queries]
    else:
        sequences, most_queries, most_keys = len(starts) - 1, call.argument("max_q"), call.argument("max_k")
        logsumexp_shape = [heads, query.size(0)]

    output = call.argument("out") if call.has("out") else torch.empty_like(query)
    logsumexp = query.new_empty(logsumexp_shape, dtype=torch.float32)
    debug = None
    if call.argument("return_debug_mask"):
        debug = query.new_zeros(sequences, heads, _rounded(most_queries, 128), _rounded(most_keys, 128))
    rng_state = _holding(shim, _reserve(shim, call, sequences * heads * 32), query).view(torch.uint64)
    _flash_launch(shim, call, rng_state).forward(output, logsumexp, math.inf, debug)
    if call.has("out"):
        return logsumexp
    unused = rng_state.new_empty(())
    return output, logsumexp, rng_state, unused, query.new_empty(0) if debug is None else debug


def _flash_backward(shim: Shim, call: Call) -> Results:
    launch = _flash_launch(shim, call, call.argument("rng_state"))
    gradients = Gradients(*(torch.empty_like(call.argument(name)) for name in _OPERANDS))
    output, logsumexp, grad_output = map(call.argument, ("out", "logsumexp", "grad_out"))
    launch.backward(output, logsumexp, grad_output, gradients, call.optional_argument("grad_logsumexp"))
    return gradients[:3]


def _flash_launch(shim: Shim, call: Call, rng_state: Tensor) -> Launch:
    before, after = (_unless_negative(call.argument(f"window_size_{side}")) for side in ("left", "right"))
    dropout = None
    if call.argument("dropout_p") > 0:
        # CUDA's mask depends on the kernel's tiles. This one is another, from a subsequence of its own.
        seed, offset = _integers(shim, rng_state)
        dropout = Dropout(shim, call.argument("dropout_p"), seed, subsequence=offset // 4 + 1, offset=0)
    return Launch(
        shim,
        query=call.argument("query"),
        key=call.argument("key"),
        value=call.argument("value"),
        scale=call.argument("scale"),
        window=Window(before, 0 if call.argument("is_causal") else after, from_the_end=True),
        dropout=dropout,
        query_starts=call.argument("cum_seq_q"),
        key_starts=call.argument("cum_seq_k"),
        key_lengths=call.optional_argument("seqused_k"),
        page_table=call.optional_argument("block_table"),
        alibi_slopes=call.optional_argument("alibi_slopes"),
    )


def _flash_forward_by_heads(call: Call) -> Results:
    lengths = call.argument("query").size(2), call.argument("key").size(2)
    options = _named(call, "dropout_p is_causal return_debug_mask scale")
    output, logsumexp, *others = aten._flash_attention_forward.default(
        *_transposed(call, *_OPERANDS), None, None, *lengths, **options
    )
    return output.transpose(1, 2), logsumexp, None, None, *lengths, *others


def _flash_backward_by_heads(call: Call) -> Results:
    """The copies and the buffer, in which CUDA sums the query's gradient, are for the peak of memory."""
    grad_output, query, key, value, output = _transposed(call, "grad_out", *_OPERANDS, "out")
    batches, queries, heads, channels = query.shape
    buffer = query.new_empty(
        batches, _rounded(queries, 128), heads, _rounded(channels, 32), dtype=torch.float32
    )
    gradients = aten._flash_attention_backward(
        *(grad_output.contiguous(), query, key, value, output.contiguous()),
        **_named(call, "logsumexp cum_seq_q cum_seq_k max_q max_k dropout_p is_causal scale"),
        rng_state=call.argument("philox_seed"),
        unused=call.argument("philox_offset"),
    )
    del buffer
    return tuple(gradient.transpose(1, 2) for gradient in gradients)


# Memory-efficient attention


def _efficient_forward(shim: Shim, call: Call) -> Results:
    query, key, value = map(call.argument, _OPERANDS)
    batches, queries, heads, _ = query.shape
    state = _reserve(shim, call, batches * heads * queries * key.size(1))
    if torch.cuda.is_current_stream_capturing():
        seed, offset = (_holding(shim, number, query) for number in state)
    else:
        seed, offset = (torch.tensor(number, device="cpu") for number in state)
    launch = _efficient_launch(shim, call, seed, offset)
    most_queries, most_keys = queries, key.size(1)
    if launch.query_starts is not None:
        most_queries, most_keys = call.argument("max_seqlen_q"), call.argument("max_seqlen_k") or 0

    output = query.new_empty(batches, queries, heads, value.size(3))
    padded = (launch.sequences, heads, _rounded(most_queries, 32))
    logsumexp = query.new_full(padded, math.inf, dtype=torch.float32)
    launch.forward(output, logsumexp, if_all_masked=0)
    if not call.argument("compute_log_sumexp"):
        logsumexp = logsumexp.new_empty(launch.sequences, heads, 0)
    return output, logsumexp, seed, offset, most_queries, most_keys


def _efficient_backward(shim: Shim, call: Call) -> Results:
    launch = _efficient_launch(shim, call, call.argument("philox_seed"), call.argument("philox_offset"))
    operands = list(map(call.argument, _OPERANDS))
    if call.argument("shared_storage_dqdkdv"):
        batches, queries, heads, channels = launch.query.shape
        of_operands = list(launch.query.new_empty(batches, queries, 3, heads, channels).unbind(2))
    else:
        of_operands = [operand.new_empty(operand.shape) for operand in operands]
    of_bias = None
    if launch.bias is not None and call.argument("bias_requires_grad"):
        *rows, keys = launch.bias.shape
        of_bias = launch.bias.new_empty(*rows, _rounded(keys, 16))[..., :keys]
    gradients = Gradients(*of_operands, of_bias)  # type: ignore[call-arg]
    launch.backward(call.argument("out"), call.argument("logsumexp"), call.argument("grad_out_"), gradients)
    return tuple(gradients)


def _efficient_launch(shim: Shim, call: Call, seed: Tensor, offset: Tensor) -> Launch:
    mask_type, size = call.argument("custom_mask_type"), call.argument("window_size")
    before = size - 1 if size else None
    return Launch(
        shim,
        query=call.argument("query"),
        key=call.argument("key"),
        value=call.argument("value"),
        scale=call.argument("scale"),
        window=Window(before, 0 if mask_type else None, mask_type == _CAUSAL_FROM_BOTTOM_RIGHT),
        dropout=_dropout_at(shim, call, seed, offset),
        query_starts=call.argument("cu_seqlens_q"),
        key_starts=call.argument("cu_seqlens_k"),
        key_lengths=call.optional_argument("seqlen_k"),
        bias=call.argument("bias"),
    )


def _efficient_forward_by_heads(call: Call) -> Results:
    output, logsumexp, seed, offset, _, _ = aten._efficient_attention_forward(
        *_transposed(call, *_OPERANDS),
        **_named(call, "dropout_p compute_log_sumexp scale"),
        **dict.fromkeys(["cu_seqlens_q", "cu_seqlens_k", "max_seqlen_q", "max_seqlen_k"]),
        bias=call.argument("attn_bias"),
        custom_mask_type=int(call.argument("is_causal")),
    )
    return output.transpose(1, 2), logsumexp, seed, offset


def _efficient_backward_by_heads(call: Call) -> Results:
    grad_output, query, key, value, output = _transposed(call, "grad_out_", *_OPERANDS, "out")
    *of_operands, of_bias = aten._efficient_attention_backward(
        *(grad_output, query, key, value, call.argument("attn_bias"), output),
        *(None, None, query.size(1), key.size(1)),
        **_named(call, "logsumexp dropout_p philox_seed philox_offset scale"),
        custom_mask_type=int(call.argument("is_causal")),
        bias_requires_grad=call.argument("grad_input_mask")[3],
    )
    return *(gradient.transpose(1, 2) for gradient in of_operands), of_bias


def _fill_with_efficient_dropout(shim: Shim, call: Call) -> Tensor:
    """The numbers that decide the efficient kernel's dropout, for tests of it."""
    mask, probability, seed, offset = call.args
    shim.twin_of(mask).copy_(Dropout(shim, probability, seed, 0, offset).uniform(mask.shape))
    return mask  # type: ignore[no-any-return]


# cuDNN's attention. Its heads come before its positions, unless the sequences are packed.


def _cudnn_forward(shim: Shim, call: Call) -> Results | Tensor:
    query, key, value = map(call.argument, _OPERANDS)
    starts = call.optional_argument("cum_seq_q"), call.optional_argument("cum_seq_k")
    if starts[0] is None:
        lengths = query.size(2), key.size(2)
        logsumexp_shape = [*query.shape[:3], 1]
    else:
        lengths = call.argument("max_q"), call.argument("max_k")
        logsumexp_shape = [query.size(1), query.size(0)]

    output = call.argument("out") if call.has("out") else _laid_out_like(query, value.size(-1))
    logsumexp = query.new_empty(logsumexp_shape, dtype=torch.float32)
    state = _reserve(shim, call, logsumexp.numel() * lengths[1])
    seed, offset = (_holding(shim, number, query) for number in state)
    _cudnn_launch(shim, call, seed, offset).forward(_by_positions(output), logsumexp, -math.inf)
    if call.has("out"):
        return logsumexp
    return output, logsumexp, *starts, *lengths, seed, offset, None


def _cudnn_backward(shim: Shim, call: Call) -> Results:
    launch = _cudnn_launch(shim, call, call.argument("philox_seed"), call.argument("philox_offset"))
    gradients = tuple(torch.empty_like(call.argument(name)) for name in _OPERANDS)
    output, grad_output = _by_positions(call.argument("out")), _by_positions(call.argument("grad_out"))
    launch.backward(
        output, call.argument("logsumexp"), grad_output, Gradients(*map(_by_positions, gradients))
    )
    return gradients


def _cudnn_launch(shim: Shim, call: Call, seed: Tensor, offset: Tensor) -> Launch:
    query, key, value = map(call.argument, _OPERANDS)
    if call.optional_argument("cum_seq_q") is None:
        query, key, value = _transposed(call, *_OPERANDS)
    return Launch(
        shim,
        query=query,
        key=key,
        value=value,
        scale=call.argument("scale"),
        window=Window(after=0 if call.argument("is_causal") else None),
        dropout=_dropout_at(shim, call, seed, offset),
        query_starts=call.optional_argument("cum_seq_q"),
        key_starts=call.optional_argument("cum_seq_k"),
        key_lengths=call.optional_argument("seqused_k"),
        page_table=call.optional_argument("block_table"),
        bias=call.optional_argument("attn_bias"),
    )


def _by_positions(tensor: Tensor) -> Tensor:
    return tensor.transpose(1, 2) if tensor.dim() == 4 else tensor


def _laid_out_like(query: Tensor, channels: int) -> Tensor:
    """As `alloc_with_matching_layout`."""
    order = sorted(range(query.dim() - 1), key=lambda dim: -(query.stride(dim) or math.inf))
    shape = (*query.shape[:-1], channels)
    return torch.empty_permuted(shape, [*order, query.dim() - 1], dtype=query.dtype, device=query.device)


# What they share


def _reserve(shim: Shim, call: Call, numbers: int) -> tuple[int, int]:
    if not call.optional_argument("dropout_p"):
        return 0, 0
    return reserve(shim, call.argument("query").get_device(), numbers)


def _dropout_at(shim: Shim, call: Call, seed: Tensor, offset: Tensor) -> Dropout | None:
    if not call.optional_argument("dropout_p"):
        return None
    return Dropout(shim, call.argument("dropout_p"), _integers(shim, seed), 0, _integers(shim, offset))


def _holding(shim: Shim, integers: int | tuple[int, ...], beside: Tensor) -> Tensor:
    """A kernel writes these itself, so the host does not wait as it would for a copy."""
    on_host = torch.tensor(integers, dtype=torch.int64, device="cpu")
    tensor = beside.new_empty(on_host.shape, dtype=torch.int64)
    shim.twin_of(tensor).copy_(on_host)
    return tensor


def _integers(shim: Shim, tensor: Tensor) -> Any:
    return (shim.twin_of(tensor) if tensor.is_cuda else tensor).tolist()


def _transposed(call: Call, *names: str) -> list[Tensor]:
    return [call.argument(name).transpose(1, 2) for name in names]


def _named(call: Call, names: str) -> dict[str, Any]:
    return {name: call.argument(name) for name in names.split()}


def _unless_negative(size: int | None) -> int | None:
    return None if size is None or size < 0 else size


def _rounded(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple

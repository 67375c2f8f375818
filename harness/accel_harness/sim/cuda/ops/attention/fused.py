"""The ops of the flash, memory-efficient and cuDNN kernels, with CUDA's shapes, strides and devices.

After attention.cu and attention_backward.cu in native/transformers/cuda, and torch/_meta_registrations.py.
"""

import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.cuda.binding import Shim
from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.dispatch import require_memory
from accel_harness.sim.cuda.ops.attention.blocks import Gradients, Window
from accel_harness.sim.cuda.ops.attention.dropout import Dropout, reserve
from accel_harness.sim.cuda.ops.attention.launches import Launch, rounded
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared import placement
from accel_harness.sim.shared.torch_compat import RELEASE

__tracebackhide__ = True

Results = tuple[Any, ...]
Kernel = Callable[[Shim, SimpleNamespace], object]

_CAUSAL_FROM_BOTTOM_RIGHT = 2  # a `custom_mask_type`. 1 is from the top left, and 0 is no mask
_SEEDS = ("philox_seed", "philox_offset", "rng_state", "unused")  # these may be on the CPU
# Arguments that only some of a kernel's ops have, or only some releases.
_OPTIONAL = dict.fromkeys(
    [
        *("out", "cum_seq_q", "cum_seq_k", "attn_bias", "dropout_p"),
        *("seqused_k", "seqlen_k", "block_table", "alibi_slopes", "grad_logsumexp"),
    ]
)


def install(cuda: SimulatedCuda) -> None:
    """Give each op a handler that computes it."""
    kernels: dict[str, Kernel] = {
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


def _run(shim: Shim, kernel: Kernel, call: Call, proceed: Proceed) -> object:
    """A kernel is given the arguments by their names in the schema."""
    named = _OPTIONAL | call.op.defaults | dict(zip(call.op.slots, call.args, strict=False)) | call.kwargs
    tensors = [named[name] for name in call.op.tensors.values() if name not in _SEEDS]
    storages = [tensor.untyped_storage() for tensor in tensors if tensor is not None]
    if len({storage.device for storage in storages}) > 1 or not all(storage.nbytes() for storage in storages):
        placed = call.replacing(**dict.fromkeys(filter(call.has, _SEEDS)))
        placement.device_for(placed.op, placed.args, placed.kwargs)
        require_memory(call)
    return kernel(shim, SimpleNamespace(**named))


# Flash attention


def _flash_forward(shim: Shim, args: SimpleNamespace) -> Results | Tensor:
    query = args.query
    heads = query.size(-2)
    if args.cum_seq_q is None:
        sequences, most_queries, most_keys = query.size(0), query.size(1), args.key.size(1)
        logsumexp_shape = [sequences, heads, most_queries]
    else:
        sequences, most_queries, most_keys = len(args.cum_seq_q) - 1, args.max_q, args.max_k
        logsumexp_shape = [heads, query.size(0)]

    output = torch.empty_like(query) if args.out is None else args.out
    logsumexp: Tensor = query.new_empty(logsumexp_shape, dtype=torch.float32)
    debug = None
    if args.return_debug_mask:
        debug = query.new_zeros(sequences, heads, rounded(most_queries, 128), rounded(most_keys, 128))
    state = _reserve(shim, args, sequences * heads * 32)
    _flash_launch(shim, args, *state).forward(output, logsumexp, math.inf, debug)
    if args.out is not None:
        return logsumexp
    rng_state = _holding(shim, state, query).view(torch.uint64)
    unused = rng_state.new_empty(())
    return output, logsumexp, rng_state, unused, query.new_empty(0) if debug is None else debug


def _flash_backward(shim: Shim, args: SimpleNamespace) -> Results:
    seed, offset = _integers(shim, args.rng_state) if args.dropout_p else (0, 0)
    gradients = _empty_like_the_operands(args)
    launch = _flash_launch(shim, args, seed, offset)
    launch.backward(args.out, args.logsumexp, args.grad_out, gradients, args.grad_logsumexp)
    return gradients[:3]


def _flash_launch(shim: Shim, args: SimpleNamespace, seed: int, offset: int) -> Launch:
    before = _unless_negative(args.window_size_left)
    after = 0 if args.is_causal else _unless_negative(args.window_size_right)
    return Launch(
        shim,
        args.query,
        args.key,
        args.value,
        args.scale,
        Window(before, after, from_the_end=True),
        # CUDA's mask depends on the kernel's tiles. This one is another, from a subsequence of its own.
        _dropout(shim, args, seed, subsequence=offset // 4 + 1, offset=0),
        args.cum_seq_q,
        args.cum_seq_k,
        key_lengths=args.seqused_k,
        page_table=args.block_table,
        alibi_slopes=args.alibi_slopes,
    )


# Memory-efficient attention


def _efficient_forward(shim: Shim, args: SimpleNamespace) -> Results:
    query = args.query
    batches, queries, heads, _ = query.shape
    most_queries, most_keys = queries, args.key.size(1)
    state = _reserve(shim, args, batches * heads * queries * most_keys)
    launch = _efficient_launch(shim, args, *state)
    if args.cu_seqlens_q is not None:
        most_queries, most_keys = args.max_seqlen_q, args.max_seqlen_k or 0

    output = query.new_empty(batches, queries, heads, args.value.size(3))
    padded = (launch.sequences, heads, rounded(most_queries, 32))
    logsumexp = query.new_full(padded, math.inf, dtype=torch.float32)
    launch.forward(output, logsumexp, if_all_masked=0)
    if not args.compute_log_sumexp:
        logsumexp = logsumexp.new_empty(launch.sequences, heads, 0)
    if torch.cuda.is_current_stream_capturing():
        seed, offset = (_holding(shim, number, query) for number in state)
    else:
        seed, offset = (torch.full((), number, device="cpu") for number in state)
    return output, logsumexp, seed, offset, most_queries, most_keys


def _efficient_backward(shim: Shim, args: SimpleNamespace) -> Results:
    if args.shared_storage_dqdkdv:
        batches, queries, heads, channels = args.query.shape
        of_query, of_key, of_value = args.query.new_empty(batches, queries, 3, heads, channels).unbind(2)
    else:
        of_query, of_key, of_value = (
            each.new_empty(each.shape) for each in (args.query, args.key, args.value)
        )
    of_bias = None
    if args.bias is not None and args.bias_requires_grad:
        *rows, keys = args.bias.shape
        of_bias = args.bias.new_empty(*rows, rounded(keys, 16))[..., :keys]
    gradients = Gradients(of_query, of_key, of_value, of_bias)
    launch = _efficient_launch(shim, args, *_saved_state(shim, args))
    launch.backward(args.out, args.logsumexp, args.grad_out_, gradients)
    return tuple(gradients)


def _efficient_launch(shim: Shim, args: SimpleNamespace, seed: int, offset: int) -> Launch:
    before = args.window_size - 1 if args.window_size else None
    after = 0 if args.custom_mask_type else None
    return Launch(
        shim,
        args.query,
        args.key,
        args.value,
        args.scale,
        Window(before, after, from_the_end=args.custom_mask_type == _CAUSAL_FROM_BOTTOM_RIGHT),
        _dropout(shim, args, seed, subsequence=0, offset=offset),
        args.cu_seqlens_q,
        args.cu_seqlens_k,
        key_lengths=args.seqlen_k,
        bias=args.bias,
    )


def _fill_with_efficient_dropout(shim: Shim, args: SimpleNamespace) -> object:
    """The numbers that decide the efficient kernel's dropout, for tests of it."""
    numbers = Dropout(shim, args.dropout_p, args.seed, 0, args.offset).uniform(args.self.shape)
    shim.twin_of(args.self).copy_(numbers)
    return args.self


# cuDNN's attention. Its heads come before its positions, unless the sequences are packed.


def _cudnn_forward(shim: Shim, args: SimpleNamespace) -> Results | Tensor:
    query = args.query
    if args.cum_seq_q is None:
        lengths = query.size(2), args.key.size(2)
        logsumexp_shape = [*query.shape[:3], 1]
    else:
        lengths = args.max_q, args.max_k
        logsumexp_shape = [query.size(1), query.size(0)]

    output = _laid_out_like(query, args.value.size(-1)) if args.out is None else args.out
    logsumexp: Tensor = query.new_empty(logsumexp_shape, dtype=torch.float32)
    state = _reserve(shim, args, logsumexp.numel() * lengths[1])
    _cudnn_launch(shim, args, *state).forward(_by_positions(args, output), logsumexp, -math.inf)
    if args.out is not None:
        return logsumexp
    seed, offset = (_holding(shim, number, query) for number in state)
    return output, logsumexp, args.cum_seq_q, args.cum_seq_k, *lengths, seed, offset, None


def _cudnn_backward(shim: Shim, args: SimpleNamespace) -> Results:
    gradients = _empty_like_the_operands(args)[:3]
    into = Gradients(*(_by_positions(args, gradient) for gradient in gradients))
    launch = _cudnn_launch(shim, args, *_saved_state(shim, args))
    launch.backward(_by_positions(args, args.out), args.logsumexp, _by_positions(args, args.grad_out), into)
    return gradients


def _cudnn_launch(shim: Shim, args: SimpleNamespace, seed: int, offset: int) -> Launch:
    return Launch(
        shim,
        _by_positions(args, args.query),
        _by_positions(args, args.key),
        _by_positions(args, args.value),
        args.scale,
        Window(after=0 if args.is_causal else None),
        _dropout(shim, args, seed, subsequence=0, offset=offset),
        args.cum_seq_q,
        args.cum_seq_k,
        key_lengths=args.seqused_k,
        page_table=args.block_table,
        bias=args.attn_bias,
    )


def _by_positions(args: SimpleNamespace, tensor: Tensor) -> Tensor:
    return tensor.transpose(1, 2) if args.cum_seq_q is None else tensor


def _laid_out_like(query: Tensor, channels: int) -> Tensor:
    """As `alloc_with_matching_layout`."""
    strides = query.stride()
    order = sorted(range(query.dim() - 1), key=lambda dim: -(strides[dim] or math.inf))
    shape = (*query.shape[:-1], channels)
    return torch.empty_permuted(shape, [*order, query.dim() - 1], dtype=query.dtype, device=query.device)


# What they share


def _empty_like_the_operands(args: SimpleNamespace) -> Gradients:
    return Gradients(torch.empty_like(args.query), torch.empty_like(args.key), torch.empty_like(args.value))


def _reserve(shim: Shim, args: SimpleNamespace, numbers: int) -> tuple[int, int]:
    if not args.dropout_p:
        return 0, 0
    return reserve(shim, args.query.get_device(), numbers)


def _saved_state(shim: Shim, args: SimpleNamespace) -> tuple[int, int]:
    if not args.dropout_p:
        return 0, 0
    return _integers(shim, args.philox_seed), _integers(shim, args.philox_offset)


def _dropout(shim: Shim, args: SimpleNamespace, seed: int, subsequence: int, offset: int) -> Dropout | None:
    if not args.dropout_p:
        return None
    return Dropout(shim, args.dropout_p, seed, subsequence, offset)


def _holding(shim: Shim, integers: int | tuple[int, ...], beside: Tensor) -> Tensor:
    """A kernel writes these itself, so the host does not wait as it would for a copy."""
    on_host = torch.tensor(integers, dtype=torch.int64, device="cpu")
    tensor = beside.new_empty(on_host.shape, dtype=torch.int64)
    shim.twin_of(tensor).copy_(on_host)
    return tensor


def _integers(shim: Shim, tensor: Tensor) -> Any:
    return (shim.twin_of(tensor) if tensor.is_cuda else tensor).tolist()


def _unless_negative(size: int | None) -> int | None:
    return None if size is None or size < 0 else size

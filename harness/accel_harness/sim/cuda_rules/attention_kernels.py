"""Which of CUDA's fused kernels can take a call of `scaled_dot_product_attention`, after sdp_utils.cpp.

An obstacle is in the words of CUDA's warning, which tests may match.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from accel_harness.sim.shared.torch_compat import scalar_type_name

_LOW_PRECISION = (torch.float16, torch.bfloat16)
_ERROR = 2  # deterministic mode, without warn_only


@dataclass(frozen=True)
class Attention:
    """The arguments that decide, and the GPU."""

    query: Tensor
    key: Tensor
    value: Tensor
    mask: Tensor | None
    is_causal: bool
    capability: tuple[int, int]

    @property
    def operands(self) -> tuple[Tensor, Tensor, Tensor]:
        """The query, the key and the value."""
        return self.query, self.key, self.value

    @property
    def is_nested(self) -> bool:
        """Whether any of them is a nested tensor."""
        return any(operand.is_nested for operand in self.operands)

    def sizes(self, dim: int) -> set[int]:
        """Their sizes in one dimension."""
        return {operand.size(dim) for operand in self.operands}


def obstacle(kernel: str, attention: Attention) -> str | None:
    """Why the kernel "flash", "efficient" or "cudnn" certainly cannot take the call."""
    if any(operand.dim() != 4 for operand in attention.operands):
        return "All fused kernels requires query, key and value to be 4 dimensional"
    found = _obstacle_in_nested(kernel, attention) if attention.is_nested else _obstacle_in_dense(attention)
    if found is not None:
        return found
    if kernel == "efficient":
        return _obstacle_to_efficient(attention)
    if attention.capability < (8, 0):
        return "Flash attention and cuDNN's only support gpu architectures from sm80"
    if attention.query.dtype not in _LOW_PRECISION:
        return _wrong_dtype(attention, _LOW_PRECISION)
    if kernel == "flash":
        return _obstacle_to_flash(attention)
    return _obstacle_to_cudnn(attention)


def certainly_takes(kernel: str, attention: Attention) -> bool:
    """Whether it takes the call on every release and GPU. Some calls are neither this nor ruled out."""
    if kernel == "cudnn" or obstacle(kernel, attention) is not None:
        return False
    if attention.is_nested:
        return attention.mask is None
    if len(attention.sizes(1)) > 1:
        return kernel == "flash" and attention.key.size(1) == attention.value.size(1) > 1
    if kernel == "flash":
        return attention.query.size(3) <= 192  # above that, training depends on the exact GPU
    if attention.mask is not None and attention.mask.dim() and attention.mask.stride(-1) != 1:
        return False
    alignment = _alignment(attention)
    return all(operand.storage_offset() % alignment == 0 for operand in attention.operands)


def _obstacle_in_dense(attention: Attention) -> str | None:
    if attention.query.size(2) == 0 or attention.key.size(2) == 0:
        return "All fused kernels do not support zero seq_len_q or seq_len_kv"
    if attention.query.size(3) > 1 and any(operand.stride(3) != 1 for operand in attention.operands):
        return "All fused kernels require the last dimension of the input to have stride 1"
    if len(attention.sizes(0)) > 1:
        return "For dense inputs, both fused kernels require query, key and value to have the same batch_size"
    return None


def _obstacle_in_nested(kernel: str, attention: Attention) -> str | None:
    for operand in attention.operands:
        if not operand.is_nested:
            continue
        heads, lengths, _ = operand._nested_tensor_size().unbind(1)
        if len(set(heads.tolist())) > 1:
            return "Fused kernels do not support ragged num_head_dims"
        if not lengths.all():
            return "Fused kernels do not support seq_len == 0"

    is_broadcast = len(attention.sizes(0)) > 1 or len(attention.sizes(1)) > 1
    if is_broadcast and torch.is_grad_enabled() and any(each.requires_grad for each in attention.operands):
        return "Both fused kernels do not support training with broadcasted NT inputs"
    if len(attention.sizes(0) - {1}) > 1 or len(attention.sizes(1) - {1}) > 1:
        return "Both fused kernels require query, key and value to have broadcastable sizes"
    if attention.key.size(0) != attention.value.size(0):
        whole = max(attention.key, attention.value, key=lambda operand: operand.size(0))
        if len({part.size(1) for part in whole.unbind()}) > 1:
            return "For both fused kernels, the key or value that is not broadcast must have one seq_len"
    if kernel == "flash" and attention.query.size(3) % 8:
        return "For NestedTensor inputs, Flash attention requires a last dimension that is a multiple of 8"
    return None


def _obstacle_to_flash(attention: Attention) -> str | None:
    if attention.mask is not None:
        return "Flash Attention does not support non-null attn_mask"
    if len(attention.sizes(3)) > 1 or attention.query.size(3) > 256:
        return "Flash attention requires q,k,v to have the same last dimension, of at most 256"
    if attention.is_causal and not attention.is_nested and attention.query.size(2) != attention.key.size(2):
        return "Flash attention does not support the is_causal flag when seqlen_q != seqlen_k"
    return None


def _obstacle_to_cudnn(attention: Attention) -> str | None:
    if any(size > 256 or size % 8 for size in attention.sizes(3)):
        return "head_dim should be a multiple of 8, and no more than 256"
    if torch.get_deterministic_debug_mode() == _ERROR:
        return "cuDNN SDPA is not deterministic"
    return None


def _obstacle_to_efficient(attention: Attention) -> str | None:
    dtypes = [torch.float16, torch.float32]
    if attention.capability >= (8, 0):
        dtypes.append(torch.bfloat16)
    if attention.query.dtype not in dtypes:
        return _wrong_dtype(attention, tuple(dtypes))
    alignment = _alignment(attention)
    if any(size == 0 or size % alignment for size in attention.sizes(3)):
        return f"Mem efficient attention requires last dimension of inputs to be divisible by {alignment}"
    return None


def _wrong_dtype(attention: Attention, allowed: tuple[torch.dtype, ...]) -> str:
    names = ", ".join(map(scalar_type_name, allowed))
    return f"Expected query, key and value to all be of dtype: {{{names}}}. Got {attention.query.dtype}"


def _alignment(attention: Attention) -> int:
    """In elements, as `minimum_gemm_alignment`."""
    if attention.query.dtype in _LOW_PRECISION:
        return 8 if attention.capability >= (7, 0) else 1
    return 4 if attention.capability >= (8, 0) else 1

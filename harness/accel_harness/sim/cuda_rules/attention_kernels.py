"""Which of CUDA's fused kernels can take a call of `scaled_dot_product_attention`.

After native/transformers/cuda/sdp_utils.cpp. An obstacle is in the words of CUDA's warning, which tests may
match. The tensors may be fake, with symbolic sizes, so these are compared only where CUDA compares them.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from accel_harness.sim.shared.torch_compat import RELEASE, C

Obstacles = Iterator[str]

LOW_PRECISION = (torch.float16, torch.bfloat16)
LARGEST_GRID = 65535
_ERROR = 2  # deterministic mode, without warn_only
_DTYPE_NAMES = {torch.float16: "Half", torch.bfloat16: "BFloat16", torch.float32: "Float"}
_LAST_STRIDE = "All fused kernels require the last dimension of the input to have stride 1"

# What has changed, by each release's sdp_utils_cpp.h and the messages in its libtorch_cuda.
_CUDNN_DROPS_SIXTEENTHS = RELEASE >= (2, 12)
_EFFICIENT_ASKS_FOR_ALIGNED_OFFSETS = RELEASE >= (2, 13)
EFFICIENT_TAKES_GROUPED_HEADS = _ONE_HEAD_IS_BROADCAST = TAKES_UNBATCHED_INPUTS = RELEASE >= (2, 14)
_FLASH_ASKS_FOR_ITS_GRID = RELEASE >= (2, 15)
_EFFICIENT_ASKS_FOR_ALIGNED_STRIDES = RELEASE >= (2, 16)


class Attention(NamedTuple):
    """The arguments that decide, as in `SDPAParams`, and the GPU."""

    query: Tensor
    key: Tensor
    value: Tensor
    mask: Tensor | None
    dropout: float
    is_causal: bool
    enable_gqa: bool
    capability: tuple[int, int]

    @property
    def operands(self) -> tuple[Tensor, Tensor, Tensor]:
        """The query, the key and the value."""
        return self.query, self.key, self.value

    @property
    def dims(self) -> tuple[int, int, int]:
        """How many dimensions each has."""
        return self.query.dim(), self.key.dim(), self.value.dim()

    @property
    def is_dense(self) -> bool:
        """Whether none of them is a nested tensor."""
        return not (self.query.is_nested or self.key.is_nested or self.value.is_nested)

    @property
    def is_strided_nested(self) -> bool:
        """Whether any is a nested tensor that is not jagged. torch's Python checks the jagged ones."""
        return any(operand.is_nested and operand.layout is torch.strided for operand in self.operands)

    @property
    def is_training(self) -> bool:
        """Whether backward may be run."""
        return torch.is_grad_enabled() and any(operand.requires_grad for operand in self.operands)

    def sizes(self, dim: int) -> list[int]:
        """Their sizes in one dimension."""
        return [self.query.size(dim), self.key.size(dim), self.value.size(dim)]

    def differ_in(self, dim: int) -> bool:
        """Whether those are not all the same."""
        query, key, value = self.sizes(dim)
        return bool(query != key or query != value)

    def got(self, dim: int) -> str:
        """Those sizes, for the end of an obstacle."""
        query, key, value = self.sizes(dim)
        return f"Got Query.size({dim}): {query}, Key.size({dim}): {key}, Value.size({dim}): {value} instead"


def obstacle(kernel: str, attention: Attention) -> str | None:
    """The first reason why the kernel "flash", "efficient" or "cudnn" cannot take the call."""
    try:
        return next(_OBSTACLES[kernel](attention), None)
    except RuntimeError as error:
        from torch.fx.experimental import symbolic_shapes  # slow to import

        if not isinstance(error, symbolic_shapes.GuardOnDataDependentSymNode):
            raise
        return "A size depends on data that is not known while tracing"


def alignment(dtype: torch.dtype, capability: tuple[int, int]) -> int:
    """What the efficient kernel needs, in elements, as `minimum_gemm_alignment`."""
    if dtype in LOW_PRECISION:
        return 8 if capability >= (7, 0) else 1
    return 4 if capability >= (8, 0) else 1


def efficient_dtypes(capability: tuple[int, int]) -> tuple[torch.dtype, ...]:
    """Those that the efficient kernel is compiled for."""
    if capability >= (8, 0):
        return torch.float16, torch.float32, torch.bfloat16
    return torch.float16, torch.float32


def _to_flash(attention: Attention) -> Obstacles:
    if not C._get_flash_sdp_enabled():
        yield "Flash attention has been runtime disabled"
    yield from _to_all(attention)
    if attention.mask is not None:
        yield "Flash Attention does not support non-null attn_mask"
    channels = attention.query.size(-1)
    if attention.differ_in(-1) or channels > 256:
        yield (
            "Flash attention requires q,k,v to have the same last dimension and to be less than or equal to "
            f"256. {attention.got(-1)}"
        )
    yield from _before_ampere("Flash attention", attention)
    has_little_shared_memory = (8, 6) <= attention.capability <= (8, 9) or attention.capability >= (12, 0)
    is_tight = has_little_shared_memory and attention.is_training
    if is_tight and channels > 192 and (channels <= 224 or attention.dropout > 0):
        yield (
            "Flash attention currently doesn't support training with head_dim ∈ (192, 224] or (head_dim ∈ "
            "(224, 256] and dropout > 0.0) on gpu architectures in the range[sm86, sm89]"
        )
    if attention.is_causal and attention.is_dense and attention.query.size(2) != attention.key.size(2):
        yield "Flash attention does not support the is_causal flag when seqlen_q != seqlen_k"
    yield from _in_dtypes(attention, LOW_PRECISION)

    if attention.is_strided_nested:
        if channels % 8:
            yield (
                "For NestedTensor inputs, Flash attention requires q,k,v to have the same last dimension and "
                f"to be a multiple of 8 and less than or equal to 256. {attention.got(-1)}"
            )
        yield from _in_nested(attention)
    if attention.is_dense:
        yield from _in_dense(attention, takes_grouped_heads=True)
        if _FLASH_ASKS_FOR_ITS_GRID:
            yield from _in_grid("Flash attention", attention)


def _to_efficient(attention: Attention) -> Obstacles:
    if not C._get_mem_efficient_sdp_enabled():
        yield "Memory Efficient attention has been runtime disabled"
    yield from _to_all(attention)
    multiple = alignment(attention.query.dtype, attention.capability)
    query, key, value = attention.sizes(-1)
    if query != key or query == 0 or value == 0 or query % multiple != 0 or value % multiple != 0:
        yield (
            f"Mem efficient attention requires last dimension of inputs to be divisible by {multiple}. "
            f"{attention.got(-1)}"
        )
    if attention.is_dense:
        yield from _in_alignment(attention, multiple)
        yield from _in_dense(attention, takes_grouped_heads=EFFICIENT_TAKES_GROUPED_HEADS)
        if any(operand.stride(3) != 1 for operand in attention.operands):
            yield _LAST_STRIDE
    elif attention.is_strided_nested:
        if attention.is_training:
            yield "Memory efficient attention currently doesn't support training with NT inputs"
        yield from _in_nested(attention)
    yield from _in_dtypes(attention, efficient_dtypes(attention.capability))


def _to_cudnn(attention: Attention) -> Obstacles:
    if not C._get_cudnn_sdp_enabled():
        yield "cuDNN attention has been runtime disabled"
    if attention.is_strided_nested:
        yield "Experimental cuDNN SDPA nested tensor support is not enabled"
    yield from _to_all(attention)
    if torch.get_deterministic_debug_mode() == _ERROR:
        yield "cuDNN SDPA is not deterministic"
    yield from _in_dtypes(attention, LOW_PRECISION)
    if attention.mask is not None and (attention.mask.requires_grad or attention.mask.dim() not in (2, 4)):
        yield "Please use the following attn mask shapes: 2d or 4d, and with no gradient"
    yield from _before_ampere("cuDNN MHA", attention)
    if _CUDNN_DROPS_SIXTEENTHS and attention.dropout * 16 % 1:
        yield "cuDNN dropout probability resolution is limited to 1/16"
    if attention.is_dense:
        yield from _in_dense(attention, takes_grouped_heads=True, in_pairs=False)
        yield from _in_cudnn_sizes(attention)


def _in_cudnn_sizes(attention: Attention) -> Obstacles:
    yield from _in_grid("cuDNN SDPA", attention)
    most_channels = 256 if attention.capability[0] in (9, 10) else 128
    if any(size > most_channels for size in attention.sizes(3)):
        yield f"head_dim should be no more than {most_channels}"
    if any(size % 8 != 0 for size in attention.sizes(3)):
        yield "head_dim should be a multiple of 8"
    if attention.key.size(2) == 1:
        yield "cudnn SDPA does not support key/value sequence length 1"
    if attention.dropout and attention.query.size(2) == 1:
        yield "cudnn SDPA does not support query sequence length 1 with dropout"


_OBSTACLES: dict[str, Callable[[Attention], Obstacles]] = {
    "flash": _to_flash,
    "efficient": _to_efficient,
    "cudnn": _to_cudnn,
}


def _to_all(attention: Attention) -> Obstacles:
    if not attention.query.is_cuda:
        yield f"All tensors need to be on cuda device. Got query on device: {attention.query.device}"
    query, key, value = attention.dims
    if not query == key == value == 4:
        yield (
            "All fused kernels requires query, key and value to be 4 dimensional, but got "
            f"Query dim: {query}, Key dim: {key}, Value dim: {value} instead"
        )


def _before_ampere(title: str, attention: Attention) -> Obstacles:
    if attention.capability < (8, 0):
        major, minor = attention.capability
        yield (
            f"{title} only supports gpu architectures in the range [sm80, sm121]. "
            f"Attempting to run on a sm {major}.{minor} gpu"
        )


def _in_dtypes(attention: Attention, allowed: tuple[torch.dtype, ...]) -> Obstacles:
    query, key, value = attention.query.dtype, attention.key.dtype, attention.value.dtype
    if not query == key == value or query not in allowed:
        names = ", ".join(_DTYPE_NAMES[dtype] for dtype in allowed)
        yield (
            f"Expected query, key and value to all be of dtype: {{{names}}}. "
            f"Got Query dtype: {query}, Key dtype: {key}, and Value dtype: {value} instead"
        )


def _in_grid(title: str, attention: Attention) -> Obstacles:
    if any(isinstance(size, int) and size > LARGEST_GRID for size in attention.query.shape[:2]):
        yield f"{title} does not support batch size or num_heads greater than {LARGEST_GRID}"


def _in_alignment(attention: Attention, multiple: int) -> Obstacles:
    if not _EFFICIENT_ASKS_FOR_ALIGNED_OFFSETS or attention.capability < (8, 0):
        return
    for operand in attention.operands:
        steps = [operand.storage_offset()]
        if _EFFICIENT_ASKS_FOR_ALIGNED_STRIDES:
            steps += [operand.stride(dim) for dim in range(3) if operand.size(dim) > 1]
        if any(isinstance(step, int) and step % multiple for step in steps):
            yield (
                "Mem efficient attention on sm80 or newer requires q, k, and v storage offsets and strides "
                f"* element_size to be aligned to {multiple * operand.element_size()} bytes"
            )


def _in_dense(attention: Attention, takes_grouped_heads: bool, in_pairs: bool = True) -> Obstacles:
    if attention.differ_in(0):
        yield (
            "For dense inputs, both fused kernels require query, key and value to have the same batch_size. "
            f"{attention.got(0)}"
        )
    heads, key_heads, value_heads = attention.sizes(1)
    if attention.enable_gqa and takes_grouped_heads:
        if in_pairs and key_heads != value_heads:
            yield f"Both fused kernels require key and value to have the same num_heads. {attention.got(1)}"
        if any(size == 0 or heads % size != 0 for size in (key_heads, value_heads)):
            yield f"The number of heads in key/value must divide number of heads in query. {attention.got(1)}"
    elif attention.differ_in(1) and not (_ONE_HEAD_IS_BROADCAST and key_heads == 1 and value_heads == 1):
        yield (
            "For dense input, both fused kernels require query, key and value to have the same num_heads. "
            f"{attention.got(1)}"
        )
    if attention.query.size(2) == 0 or attention.key.size(2) == 0:
        yield "All fused kernels do not support zero seq_len_q or seq_len_kv"
    if any(operand.stride(3) != 1 for operand in attention.operands) and attention.query.size(3) != 1:
        yield _LAST_STRIDE
    if attention.mask is not None and attention.mask.dim() and attention.mask.stride(-1) != 1:
        yield _LAST_STRIDE


def _in_nested(attention: Attention) -> Obstacles:
    for operand in attention.operands:
        if operand.is_nested:
            heads, lengths, _ = zip(*operand._nested_tensor_size().tolist(), strict=True)
            if len(set(heads)) > 1:
                yield "Fused kernels do not support ragged num_head_dims"
            if 0 in lengths:
                yield "Fused kernels do not support seq_len == 0"

    if attention.is_training and (attention.differ_in(0) or attention.differ_in(1)):
        yield "Both fused kernels do not support training with broadcasted NT inputs"
    if any(len(set(attention.sizes(dim)) - {1}) > 1 for dim in (0, 1)):
        yield "Both fused kernels require query, key and value to have broadcastable sizes"
    if attention.key.size(0) != attention.value.size(0):
        whole = max(attention.key, attention.value, key=lambda operand: operand.size(0))
        if len({part.size(1) for part in whole.unbind()}) > 1:
            yield (
                "For both fused kernels, if one of key/value batch_size requires broadcasting and the other "
                "does not, then the other must have a consistent seq_len dim"
            )

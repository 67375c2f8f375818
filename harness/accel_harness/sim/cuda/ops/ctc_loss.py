"""cuDNN's CTC loss, which CUDA chooses where it can. Unlike torch's own kernel, it is deterministic."""

from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.shared.torch_compat import C, called_by_torch, register_kernel

__tracebackhide__ = True

Lengths = Tensor | list[int]

_LONGEST_TARGET = 255


def install() -> None:
    """Register the question and the kernel, each with lists of lengths and with tensors."""
    for overload in ("", ".Tensor"):
        register_kernel(f"aten::_use_cudnn_ctc_loss{overload}", "CUDA", _can_use_cudnn)
        register_kernel(f"aten::_cudnn_ctc_loss{overload}", "CUDA", _loss_and_gradient)


def _as_list(lengths: Lengths) -> list[int]:
    return lengths.flatten().tolist() if isinstance(lengths, Tensor) else lengths


@called_by_torch
def _can_use_cudnn(
    scores: Tensor, targets: Tensor, input_lengths: Lengths, target_lengths: Lengths, blank: int
) -> bool:
    """As in native/cudnn/LossCTC.cpp."""
    if not C._get_cudnn_enabled() or blank != 0 or scores.dim() != 3 or not scores.is_cuda:
        return False
    if (scores.dtype, targets.dtype, targets.dim()) != (torch.float32, torch.int32, 1):
        return False
    if isinstance(input_lengths, Tensor):
        if input_lengths.dtype is not torch.int32:
            return False
    elif set(input_lengths) != {scores.size(0)}:
        return False
    pairs = zip(_as_list(target_lengths), _as_list(input_lengths), strict=False)
    return all(target <= min(steps, _LONGEST_TARGET) for target, steps in pairs)


@called_by_torch
def _loss_and_gradient(
    scores: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int,
    deterministic: bool,
    zero_infinity: bool,
) -> Any:
    arguments = (scores.cpu(), targets.cpu(), _as_list(input_lengths), _as_list(target_lengths))
    loss, log_alpha = torch.ops.aten._ctc_loss(*arguments, blank, zero_infinity)
    gradient = torch.ops.aten._ctc_loss_backward(
        torch.ones_like(loss), *arguments, loss, log_alpha, blank, zero_infinity
    )
    if zero_infinity:
        loss = loss.masked_fill(loss.isinf(), 0)
    return loss.to(scores.device), gradient.to(scores.device)

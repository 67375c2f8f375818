"""The kernels behind SyncBatchNorm, which torch has only for GPUs."""

from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.shared.torch_compat import called_by_torch, register_kernel

__tracebackhide__ = True


def install() -> None:
    """Register them."""
    register_kernel("aten::batch_norm_stats", "CUDA", _statistics)
    register_kernel("aten::batch_norm_gather_stats", "CUDA", _gather_equal_statistics)
    register_kernel("aten::batch_norm_gather_stats_with_counts", "CUDA", _gather_statistics)
    register_kernel("aten::batch_norm_elemt", "CUDA", _normalize)
    register_kernel("aten::batch_norm_backward_reduce", "CUDA", _sum_gradients)
    register_kernel("aten::batch_norm_backward_elemt", "CUDA", _input_gradient)


def _widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _all_but_channels(batch: Tensor) -> list[int]:
    return [0, *range(2, batch.dim())]


def _along_channels(values: Tensor, batch: Tensor) -> Tensor:
    """One value for each channel, shaped to broadcast over the batch."""
    return values.reshape(-1, *[1] * (batch.dim() - 2))


@called_by_torch
def _statistics(batch: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(_widened(batch), _all_but_channels(batch), correction=0)
    return mean, (variance + eps).rsqrt()


@called_by_torch
def _gather_statistics(
    batch: Tensor,
    means: Tensor,
    inverse_deviations: Tensor,
    running_mean: Tensor | None,
    running_variance: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    """Combine the statistics of all ranks, which have one row each."""
    total = counts.sum()
    shares = (counts / total).unsqueeze(1)
    mean = (means * shares).sum(0)
    variances = inverse_deviations.pow(-2) - eps
    variance = ((variances + (means - mean).square()) * shares).sum(0)
    if running_mean is not None:
        running_mean.lerp_(mean.to(running_mean.dtype), momentum)
    if running_variance is not None:
        unbiased = variance * total / (total - 1)
        running_variance.lerp_(unbiased.to(running_variance.dtype), momentum)
    return mean, (variance + eps).rsqrt()


@called_by_torch
def _gather_equal_statistics(batch: Tensor, means: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    """The same for ranks with batches of one size, which is the last argument."""
    *others, count = arguments
    counts = means.new_full(means.shape[:1], count)
    return _gather_statistics(batch, means, *others, counts)  # type: ignore[call-arg]


@called_by_torch
def _normalize(
    batch: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    inverse_deviation: Tensor,
    eps: float,
) -> Tensor:
    result = (batch - _along_channels(mean, batch)) * _along_channels(inverse_deviation, batch)
    if weight is not None:
        result = result * _along_channels(weight, batch)
    if bias is not None:
        result = result + _along_channels(bias, batch)
    return result.to(batch.dtype)


@called_by_torch
def _sum_gradients(
    gradient: Tensor,
    batch: Tensor,
    mean: Tensor,
    inverse_deviation: Tensor,
    weight: Tensor | None,
    *wanted: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The two sums that the ranks share, and the gradients of the weight and of the bias."""
    dims = _all_but_channels(batch)
    plain_sum = _widened(gradient).sum(dims)
    centered_sum = (gradient * (batch - _along_channels(mean, batch))).sum(dims)
    dtype = mean.dtype if weight is None else weight.dtype
    return (
        plain_sum,
        centered_sum,
        (centered_sum * inverse_deviation).to(dtype),
        plain_sum.to(dtype, copy=True),
    )


@called_by_torch
def _input_gradient(
    gradient: Tensor,
    batch: Tensor,
    mean: Tensor,
    inverse_deviation: Tensor,
    weight: Tensor | None,
    plain_sum: Tensor,
    centered_sum: Tensor,
    counts: Tensor,
) -> Tensor:
    total = counts.sum()
    slope = _along_channels(centered_sum / total * inverse_deviation.square(), batch)
    projected = gradient - _along_channels(plain_sum / total, batch)
    projected = projected - (batch - _along_channels(mean, batch)) * slope
    scale = inverse_deviation if weight is None else inverse_deviation * weight
    return (projected * _along_channels(scale, batch)).to(batch.dtype)

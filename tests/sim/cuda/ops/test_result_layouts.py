"""Results have the strides that CUDA's kernels give them, and the CPU's values."""

import pytest
import torch
from torch.nn import functional as F  # noqa: N812

from accel_harness import requires

pytestmark = requires(backend="cuda")


def channels_last(*shape, **options):
    return torch.randn(shape[0], *shape[2:], shape[1], **options).movedim(-1, 1)


def on_both(function, x):
    result = function(x.cuda())
    torch.testing.assert_close(result.cpu(), function(x))
    return result


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.pad(x, (1, 1, 1, 1), "reflect"),
        lambda x: F.pad(x, (1, 1, 1, 1), "replicate"),
        lambda x: F.pixel_shuffle(x, 2),
        lambda x: F.pixel_unshuffle(x, 2),
        lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2),
        lambda x: x.roll(1, 2),
        lambda x: F.conv2d(x.double(), x.double()),
    ],
    ids=["reflect", "replicate", "shuffle", "unshuffle", "unpool", "roll", "float64 convolution"],
)
def test_these_lose_channels_last(function):
    x = channels_last(2, 8, 4, 4)
    assert on_both(function, x).is_contiguous()


@pytest.mark.parametrize("dims", [2, 3])
def test_a_convolution_keeps_it_only_with_cudnn(dims):
    layout = {2: torch.channels_last, 3: torch.channels_last_3d}[dims]
    convolve = getattr(F, f"conv{dims}d")
    x = channels_last(1, 4, *[4] * dims, device="cuda").requires_grad_()
    weight = torch.ones(4, 4, *[2] * dims, device="cuda", requires_grad=True)
    result = convolve(x, weight)
    for each in (result, *torch.autograd.grad(result.sum(), [x, weight])):
        assert each.is_contiguous(memory_format=layout)
    with torch.backends.cudnn.flags(enabled=False):
        assert convolve(x, weight).is_contiguous()


@pytest.mark.parametrize(
    "function", [F.logsigmoid, lambda x: F.batch_norm(x, None, None, training=True)], ids=["sigmoid", "norm"]
)
def test_these_keep_a_transposed_input(function):
    x = torch.randn(2, 5, 3).transpose(1, 2)
    assert on_both(function, x).stride() == x.stride()


def test_cudnns_batch_norm_does_not():
    assert torch.nn.BatchNorm1d(3).cuda()(torch.randn(2, 5, 3).cuda().transpose(1, 2)).is_contiguous()


def test_the_right_singular_vectors_are_row_major():
    x = torch.randn(3, 4, device="cuda")
    left, values, right = torch.linalg.svd(x, full_matrices=False)
    assert (left.stride(), right.stride()) == ((1, 3), (4, 1))
    torch.testing.assert_close(left * values @ right, x, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("shape", "dims", "strides"),
    [((4, 8), (0, 1), (1, 4)), ((2, 4, 8), (0, 1, 2), (4, 1, 8)), ((2, 4, 8), (1, 2), (20, 5, 1))],
)
def test_a_real_transform_with_no_batch_has_its_last_dimension_outermost(shape, dims, strides):
    assert on_both(lambda x: torch.fft.rfftn(x, dim=dims), torch.randn(shape)).stride() == strides

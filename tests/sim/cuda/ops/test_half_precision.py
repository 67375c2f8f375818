"""Ops that simcuda computes in float32 when they are given 16-bit floats."""

import pytest
import torch
import torch.nn.functional as F  # noqa: N812

from accel_harness import requires

pytestmark = requires(backend="simcuda")

HALF_PRECISION = [torch.float16, torch.bfloat16]


def result_and_gradients(convolve, *operands):
    leaves = [operand.detach().requires_grad_() for operand in operands]
    result = convolve(*leaves)
    return [result, *torch.autograd.grad(result.sum(), leaves)]


@pytest.mark.parametrize("dtype", HALF_PRECISION, ids=str)
@pytest.mark.parametrize("convolve", [F.conv2d, F.conv_transpose2d])
def test_it_is_the_float32_result_rounded_once(convolve, dtype):
    operands = [torch.randn(shape).to(dtype) for shape in [(2, 4, 9, 9), (4, 4, 3, 3), (4,)]]

    found = result_and_gradients(convolve, *(operand.cuda() for operand in operands))

    exact = result_and_gradients(convolve, *(operand.float() for operand in operands))
    torch.testing.assert_close(found, [tensor.to("cuda", dtype) for tensor in exact], rtol=0, atol=0)


def test_the_input_is_not_unfolded():
    """Unfolded for this filter, the image would take 210 MB, and the device is left 64."""
    image = torch.ones(1, 1, 512, 512, device="cuda", dtype=torch.float16)
    window = torch.ones(1, 1, 21, 21, device="cuda", dtype=torch.float16)
    allowed = torch.cuda.memory_allocated() + 64e6
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.get_device_properties().total_memory)
    try:
        assert F.conv2d(image, window).unique().tolist() == [21 * 21]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_channels_last_is_kept():
    image = torch.ones(2, 4, 9, 9, device="cuda", dtype=torch.float16).to(memory_format=torch.channels_last)
    result = F.conv2d(image, image.new_ones(4, 4, 3, 3))
    assert result.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("dtype", HALF_PRECISION, ids=str)
def test_mixed_dtypes_are_still_refused(dtype):
    image = torch.ones(1, 1, 4, 4, device="cuda", dtype=dtype)
    with pytest.raises(RuntimeError, match=r"should be the same|expected scalar type"):
        F.conv2d(image, torch.ones(1, 1, 3, 3, device="cuda"))


def sample_at_random_places(x):
    grid = torch.linspace(-1, 1, 128).view(1, 8, 8, 2).half()
    return torch.nn.functional.grid_sample(x, grid.to(x), align_corners=False)


def normalize(x):
    return torch.nn.functional.batch_norm(x, None, None, torch.full((1,), 3).to(x), training=True)


@pytest.mark.parametrize("call", [sample_at_random_places, normalize, torch.nn.functional.mish])
def test_a_result_and_its_gradient_are_rounded_once(call):
    values = torch.randn(1, 1, 90, 90, generator=torch.Generator().manual_seed(0)).half()
    results = []
    for x in (values.cuda().requires_grad_(), values.double().requires_grad_()):
        y = call(x)
        weights = torch.linspace(-1, 1, y.numel()).half().view_as(y).to(y)
        results.append([each.cpu().half() for each in (y, *torch.autograd.grad(y, x, weights))])
    torch.testing.assert_close(*results)

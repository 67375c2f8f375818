"""Dtypes that CUDA has a kernel for, and the CPU has not. Both simulators compute them."""

import pytest
import torch
import torch.nn.functional as F  # noqa: N812

from accel_harness import requires

pytestmark = [requires(backend=["sim", "cuda"]), pytest.mark.filterwarnings("ignore:ComplexHalf")]

# Each is given a 4 by 4 matrix.
ONLY_ON_CUDA = {
    "rfft": (torch.float16, lambda x: torch.fft.rfft(x)),
    "fft2": (torch.float16, lambda x: torch.fft.fft2(x)),
    "padded to a power of two": (torch.float16, lambda x: torch.fft.fft(x[:, :3], n=8)),
    "there and back": (torch.float16, lambda x: torch.fft.irfft(torch.fft.rfft(x) * 2)),
    "ifftn": (torch.complex32, lambda x: torch.fft.ifftn(x)),
    "complex exp": (torch.complex32, lambda x: x.exp()),
    "in place": (torch.complex32, lambda x: x.clone().sin_()),
    "out": (torch.complex32, lambda x: torch.cos(x, out=x.new_empty(0))),
    "complex sum": (torch.complex32, lambda x: x.sum(0)),
    "avg_pool3d": (torch.bfloat16, lambda x: F.avg_pool3d(x.view(1, 2, 2, 4), 2)),
    "antialiased": (
        torch.float16,
        lambda x: F.interpolate(x[None, None], 2, mode="bilinear", antialias=True),
    ),
    "margin loss": (torch.float16, lambda x: F.multi_margin_loss(x, x.new_zeros(4, dtype=torch.int64))),
    "histc": (torch.int64, lambda x: torch.histc(x, 2)),
}


@pytest.mark.parametrize(("dtype", "call"), ONLY_ON_CUDA.values(), ids=ONLY_ON_CUDA)
def test_it_agrees_with_a_wider_dtype(device, dtype, call):
    wide = torch.complex64 if dtype.is_complex else torch.float32
    x = torch.linspace(0, 2, 16).view(4, 4).to(dtype)
    result = call(x.to(device))
    expected = call(x.to(wide))
    assert result.device == device
    assert result.dtype in (dtype, torch.complex32)
    torch.testing.assert_close(result.cpu().to(expected.dtype), expected, atol=0.02, rtol=0.02)


@requires(backend="cuda")
def test_a_half_product_may_be_written_to_float32(device):
    x, out = torch.ones(2, 2, device=device, dtype=torch.float16), torch.zeros(2, 2, device=device)
    torch.mm(x, x, out_dtype=torch.float32, out=out)
    assert out.tolist() == [[2, 2]] * 2


def test_a_half_transform_has_a_gradient(device):
    x = torch.ones(8, device=device, dtype=torch.float16, requires_grad=True)
    torch.view_as_real(torch.fft.rfft(x))[0, 0].backward()
    assert x.grad.tolist() == [1] * 8


@pytest.mark.parametrize(
    "call",
    [torch.fft.rfft, torch.fft.fft2, lambda x: torch.fft.irfft(x[:, :4])],
    ids=["rfft", "fft2", "irfft"],
)
def test_a_half_transform_needs_a_power_of_two(device, call):
    x = torch.ones(4, 6, device=device, dtype=torch.float16)
    with pytest.raises(RuntimeError, match="cuFFT only supports dimensions whose sizes are powers of two"):
        call(x)
    assert call(x.float()).shape[0] == 4


@pytest.mark.parametrize(
    ("dtype", "call"),
    [
        (torch.float16, torch.linalg.inv),
        (torch.int64, lambda x: x.softmax(0)),
    ],
    ids=["half inverse", "integer softmax"],
)
def test_what_neither_has_stays_refused(device, dtype, call):
    with pytest.raises(RuntimeError, match=r"not supported|not implemented"):
        call(torch.eye(4, device=device, dtype=dtype))

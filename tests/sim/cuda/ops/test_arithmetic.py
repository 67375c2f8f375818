"""Results that are CUDA's and not the CPU's."""

from math import inf, nan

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


def pool_with_overlap(x):
    return F.max_pool2d(x, 21, stride=1)


def average_a_volume(x):
    return F.adaptive_avg_pool3d(x.view(1, 9, 30, 30).abs(), 2)


@pytest.mark.parametrize(
    "call", [sample_at_random_places, normalize, F.mish, pool_with_overlap, average_a_volume]
)
def test_a_result_and_its_gradient_are_rounded_once(call):
    values = torch.randn(1, 1, 90, 90, generator=torch.Generator().manual_seed(0)).half()
    results = []
    for x in (values.cuda().requires_grad_(), values.double().requires_grad_()):
        y = call(x)
        weights = torch.linspace(-1, 1, y.numel()).half().view_as(y).to(y)
        results.append([each.cpu().half() for each in (y, *torch.autograd.grad(y, x, weights))])
    torch.testing.assert_close(*results)


@pytest.fixture(params=["native", "through Python"])
def either_path(request):
    """On a side stream, every op goes through the Python kernel."""
    stream = torch.cuda.Stream() if request.param == "through Python" else None
    with torch.cuda.stream(stream):
        yield


@pytest.mark.parametrize("dtype", HALF_PRECISION, ids=str)
def test_a_product_is_rounded_once(dtype, either_path):
    x = torch.randn(3, 40, 40, generator=torch.Generator().manual_seed(0)).to(dtype)
    exact = torch.addbmm(x[0].float(), x.float(), x.float()).to(dtype)
    x = x.cuda()
    assert torch.equal(torch.addbmm(x[0], x, x).cpu(), exact)
    assert torch.equal(torch.addbmm(x[0], x, x, out=x.new_empty(0)).cpu(), exact)
    assert torch.equal(x[0].clone().addbmm_(x, x).cpu(), exact)


def test_long_sums_and_products_accumulate_in_float32():
    x = torch.full((70_000, 1), 1 + 2**-10, dtype=torch.float16, device="cuda")
    assert F.nll_loss(x, torch.zeros(70_000, dtype=torch.int64, device="cuda")) == -x[0, 0]
    assert x[:1000].prod().item() == pytest.approx((1 + 2**-10) ** 1000, rel=1e-3)
    assert x[:1000].prod(dtype=torch.float32).dtype is torch.float32


def test_group_norms_gradient_is_not_summed_in_order():
    x = torch.randn(1, 2, 2**17, device="cuda")
    bias = x.new_zeros(2, requires_grad=True)
    F.group_norm(x, 1, x.new_ones(2), bias).backward(torch.full_like(x, 0.1))
    assert bias.grad.tolist() == pytest.approx([2**17 * 0.1] * 2, rel=1e-6)


def test_a_scalar_is_not_rounded_to_16_bits(either_path):
    x = torch.tensor([60000.0], dtype=torch.float16, device="cuda")
    assert (x - 70000.0).item() == x.clone().add_(-70000.0).item() == -10000
    assert x.sub(x, alpha=2).item() == -60000
    moments = [torch.full((1,), 255.0, dtype=torch.bfloat16, device="cuda")]
    torch._foreach_mul_(moments, 1.0035)  # which bfloat16 would round to 1
    assert moments[0].item() == 256


def test_division_by_a_scalar_multiplies_by_its_reciprocal(either_path):
    """41 / 41 is then just below 1: pytorch/pytorch#186618."""
    x = torch.tensor([41.0], device="cuda")
    quotients = [x / 41, x.long() / 41, x / torch.tensor(41), x.clone().div_(41), torch.div(x, 41, out=x * 0)]
    assert [quotient.item() for quotient in quotients] == [1 - 2**-24] * 5
    assert x.div(41, rounding_mode="trunc").item() == 0
    assert (x / x).item() == (x / x[0]).item() == (x // 41).item() == 1
    assert (torch.tensor(41.0) / x[0]).item() == 1


# What GPUs printed in pytorch/pytorch#154724, #154726 and #180159, for inf, -inf and nan.
@pytest.mark.parametrize(
    ("source", "target", "published"),
    [
        (torch.float32, torch.int64, [2**63 - 1, -(2**63), -(2**63)]),
        (torch.float64, torch.int32, [2**31 - 1, -(2**31), -(2**31)]),
        (torch.float32, torch.int32, [2**31 - 1, -(2**31), 0]),
    ],
)
def test_casts_saturate(source, target, published, either_path):
    x = torch.tensor([inf, -inf, nan, -2.7], dtype=source)
    assert x.cuda().to(target).tolist() == [*published, -2]
    # A blocking copy converts on the host.
    assert x.to("cuda", target).tolist() == x.cuda().to("cpu", target).tolist() == x.to(target).tolist()


def test_narrow_integers_wrap_around():
    x = torch.tensor([-1.0, 300.0], device="cuda")
    assert (x.byte().tolist(), x.char().tolist()) == ([255, 44], [-1, 44])


def test_a_scan_accumulates_in_its_own_dtype(either_path):
    """Above 2048, float16 has no odd numbers."""
    x = torch.ones(3000, 2, dtype=torch.float16, device="cuda")
    assert x.cumsum(0)[-1].tolist() == x.clone().cumsum_(0)[-1].tolist() == [2048, 2048]
    assert x.cumsum(0, dtype=torch.float32)[-1].tolist() == [3000, 3000]


@pytest.mark.parametrize("scan", [torch.cumsum, torch.cumprod])
@pytest.mark.parametrize(("shape", "dim"), [((7,), 0), ((1000,), 0), ((5, 300), -1), ((4, 70, 3), 1)])
def test_a_scan_is_right_up_to_rounding(scan, shape, dim):
    x = 1 + torch.randn(shape, generator=torch.Generator().manual_seed(0)) / 100
    torch.testing.assert_close(scan(x.cuda(), dim).cpu(), scan(x, dim), rtol=1e-5, atol=0)


# What GPUs printed in pytorch/pytorch#103909, #120874 and #28871.
@pytest.mark.parametrize(
    ("keys", "published"),
    [
        ([1, 2, 3, 3, 2, 1], [5, 0, 1, 4, 2, 3]),
        ([3, 1, 4, 1, 5, 9, 2, 6, 5], [1, 3, 6, 0, 2, 8, 4, 7, 5]),
        ([1, 2, 5, 4, 5], [0, 1, 3, 4, 2]),
    ],
)
def test_a_short_sort_is_not_stable(keys, published, either_path):
    x = torch.tensor(keys, device="cuda")
    assert x.argsort().tolist() == published
    assert x[:, None].expand(-1, 2).argsort(dim=0).T.tolist() == [published] * 2
    assert x.argsort(stable=True).tolist() == x.cpu().argsort(stable=True).tolist()


@pytest.mark.parametrize("descending", [False, True])
def test_a_short_sort_still_sorts(descending):
    x = torch.randint(5, (20, 32), generator=torch.Generator().manual_seed(0)).float()
    x[x == 0] = nan
    values, indices = x.cuda().sort(descending=descending)
    torch.testing.assert_close(x.gather(1, indices.cpu()), values.cpu(), equal_nan=True)
    assert indices.sort().values.tolist() == [list(range(32))] * 20


def test_an_integer_divided_by_zero_is_no_error():
    x = torch.tensor([7, -7, 7], device="cuda")
    divisor = torch.tensor([0, 0, 2], device="cuda")
    assert (x % divisor).tolist() == [2**32 - 1, -1, 1]
    assert x.int().fmod_(0).tolist() == [-1, -1, -1]
    assert (x // divisor)[2] == 3

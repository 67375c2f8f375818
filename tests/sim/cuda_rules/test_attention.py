"""The limits of the fused kernel that CUDA picks for attention."""

import pytest
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as attend

from accel_harness import requires
from support.cuda_rules import ones, refused

pytestmark = requires(backend="cuda")


def multi_head(x, **options):
    return nn.MultiheadAttention(16, 2).cuda()(x[0], x[0], x[0], **options)[0]


# Each is given a tensor of shape (2, 2, 8, 16).
FUSED = {
    "plain": lambda x: attend(x, x, x),
    "half": lambda x: attend(x.half(), x.half(), x.half(), is_causal=True),
    "dropout": lambda x: attend(x, x, x, dropout_p=0.1),
    "mask": lambda x: attend(x, x, x, ones(8, 8, dtype=torch.bool).tril()),
    "only the values": lambda x: attend(x.detach(), x.detach(), x),
    "MultiheadAttention": lambda x: multi_head(x, need_weights=False),
    "decoder layer": lambda x: nn.TransformerDecoderLayer(16, 2, 16).cuda()(x[0], x[1]),
}
NOT_FUSED = {
    "float64": lambda x: attend(x.double(), x.double(), x.double()),
    "three dimensions": lambda x: attend(x[0], x[0], x[0]),
    "odd head size": lambda x: attend(x[..., :3], x[..., :3], x[..., :3]),
    "with its weights": multi_head,
}


@pytest.fixture
def x():
    return torch.rand(2, 2, 8, 16, device="cuda", requires_grad=True)


def slope_of(call, x):
    return torch.autograd.grad(call(x).pow(3).sum(), x, create_graph=True)[0]


@pytest.mark.parametrize("call", FUSED.values(), ids=FUSED)
def test_a_second_derivative_is_refused(call, x):
    slope = slope_of(call, x)
    with refused(r"derivative for aten::_scaled_dot_product_\w+_attention_backward is not implemented"):
        slope.square().sum().backward()


@pytest.mark.parametrize("call", FUSED.values(), ids=FUSED)
def test_the_fix_is_the_math_kernel(call, x):
    with sdpa_kernel(SDPBackend.MATH):
        slope = slope_of(call, x)
    slope.square().sum().backward()
    assert x.grad.any()


@pytest.mark.parametrize("call", NOT_FUSED.values(), ids=NOT_FUSED)
def test_a_call_that_no_fused_kernel_takes_has_one(call, x):
    slope_of(call, x).square().sum().backward()
    assert x.grad.any()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # torch's own, as torch.func is loaded
def test_torch_func_has_the_first_derivative_and_not_the_second(x):
    slope = torch.func.grad(lambda x: attend(x, x, x).pow(3).sum())
    curvature = torch.func.grad(lambda x: slope(x).square().sum())
    assert slope(x).any()
    with refused("attention_backward is not implemented"):
        curvature(x)
    with sdpa_kernel(SDPBackend.MATH):
        assert curvature(x).any()


def test_a_second_derivative_that_does_not_pass_through_it_is_fine(x):
    head = ones(16, requires_grad=True)
    (slope,) = torch.autograd.grad((attend(x, x, x) @ head).square().sum(), head, create_graph=True)
    slope.sum().backward()
    assert x.grad.any()


@pytest.mark.filterwarnings("ignore::UserWarning")  # CUDA gives its reasons in warnings
@pytest.mark.parametrize(
    ("kernel", "dtype", "masked"),
    [
        (SDPBackend.FLASH_ATTENTION, torch.float32, False),
        (SDPBackend.FLASH_ATTENTION, torch.float16, True),
        (SDPBackend.EFFICIENT_ATTENTION, torch.float64, False),
    ],
    ids=["flash in float32", "flash with a mask", "efficient in float64"],
)
def test_a_kernel_that_is_asked_for_must_take_the_call(kernel, dtype, masked):
    x = ones(2, 2, 8, 16, dtype=dtype)
    mask = ones(8, 8, dtype=torch.bool) if masked else None
    with (
        sdpa_kernel(kernel),
        pytest.warns(UserWarning, match=r"dtype|attn_mask"),
        refused("No available kernel"),
    ):
        attend(x, x, x, mask)
    with sdpa_kernel([kernel, SDPBackend.MATH]):
        torch.testing.assert_close(attend(x, x, x, mask), x)


@requires(capability="8.0")
@pytest.mark.parametrize("kernel", [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION], ids=str)
def test_a_kernel_that_takes_the_call_runs_alone(kernel):
    x = ones(2, 2, 8, 16, dtype=torch.float16)
    with sdpa_kernel(kernel):
        torch.testing.assert_close(attend(x, x, x), x)


def test_the_efficient_kernel_puts_the_heads_inside_the_sequence():
    x = ones(2, 4, 16, 8)
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        assert torch._fused_sdp_choice(x, x, x) == SDPBackend.EFFICIENT_ATTENTION.value
        result = attend(x, x, x)
    assert result.transpose(1, 2).is_contiguous()


def test_a_kernel_that_is_refused_says_why_in_a_warning():
    x = ones(2, 16, 8)
    with (
        sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION),
        pytest.warns(UserWarning, match="to be 4 dimensional"),
        refused("No available kernel"),
    ):
        attend(x, x, x)

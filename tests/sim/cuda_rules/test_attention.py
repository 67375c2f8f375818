"""The fused kernel that CUDA picks for attention, and its limits."""

import pytest
import torch
from torch import nn
from torch.backends import cuda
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
    "two dimensions": lambda x: attend(x[0, 0], x[0, 0], x[0, 0]),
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


@pytest.mark.filterwarnings("ignore::UserWarning")  # about the other kernels
def test_a_kernel_that_is_refused_says_why_in_a_warning():
    x = ones(16, 8)
    with (
        sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION),
        pytest.warns(UserWarning, match="to be 4 dimensional"),
        refused("No available kernel"),
    ):
        attend(x, x, x)


def usable(query, key=None, mask=None, dropout=0.0, is_causal=False, enable_gqa=False):
    key = query if key is None else key
    params = cuda.SDPAParams(query, key, key, mask, dropout, is_causal, enable_gqa)
    return {
        name for name in ("flash", "efficient", "cudnn") if getattr(cuda, f"can_use_{name}_attention")(params)
    }


def half(*shape):
    return ones(*shape, dtype=torch.float16)


ALL = {"flash", "efficient", "cudnn"}
QUESTIONS = {
    "float16": (lambda: usable(half(2, 2, 8, 16)), ALL),
    "float32": (lambda: usable(ones(2, 2, 8, 16)), {"efficient"}),
    "on the CPU": (lambda: usable(half(2, 2, 8, 16).cpu()), set()),
    "a mask": (lambda: usable(half(2, 2, 8, 16), mask=half(8, 8)), {"efficient", "cudnn"}),
    "a transposed mask": (lambda: usable(half(2, 2, 8, 16), mask=half(8, 8).T), set()),
    "an odd head size": (lambda: usable(half(2, 2, 8, 5)), {"flash"}),
    "a large head size": (lambda: usable(half(2, 2, 8, 264)), {"efficient"}),
    "one key": (lambda: usable(half(2, 2, 1, 16)), {"flash", "efficient"}),
    "causal, not square": (
        lambda: usable(half(2, 2, 4, 8), half(2, 2, 8, 8), is_causal=True),
        ALL - {"flash"},
    ),
    "fewer heads": (lambda: usable(half(2, 4, 8, 8), half(2, 2, 8, 8)), set()),
    "grouped heads": (
        lambda: usable(half(2, 4, 8, 8), half(2, 2, 8, 8), enable_gqa=True),
        ALL if torch.__version__ >= "2.14" else ALL - {"efficient"},
    ),
}


@requires(capability="8.0")
@pytest.mark.parametrize(("ask", "expected"), QUESTIONS.values(), ids=QUESTIONS)
def test_which_kernels_can_be_used(ask, expected):
    assert cuda.is_flash_attention_available()
    assert ask() == expected


def test_a_question_gives_its_reason_only_when_debugging():
    x = half(2, 2, 8, 16)
    params = cuda.SDPAParams(x, x, x, None, 0.0, False, False)
    with sdpa_kernel(SDPBackend.MATH):
        assert not cuda.can_use_efficient_attention(params)
        with pytest.warns(UserWarning, match="Memory Efficient attention has been runtime disabled"):
            assert not cuda.can_use_efficient_attention(params, debug=True)


def test_the_kernel_depends_on_the_card():
    x = half(2, 2, 8, 16).requires_grad_()
    major, _ = torch.cuda.get_device_capability()
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]):
        node = attend(x, x, x).grad_fn
    assert node.name() == f"ScaledDotProduct{'Flash' if major >= 8 else 'Efficient'}AttentionBackward0"


def test_a_float32_mask_does_not_suit_16_bit_operands():
    x = half(2, 2, 8, 16)
    with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        with refused("invalid dtype for bias"):
            attend(x, x, x, ones(8, 8))
        torch.testing.assert_close(attend(x, x, x, half(8, 8)), x)


@requires(capability="8.0")
def test_a_kernel_that_is_called_by_name_checks_its_arguments():
    aten = torch.ops.aten
    with refused("FlashAttention only support fp16 and bf16"):
        aten._scaled_dot_product_flash_attention(*[ones(1, 1, 8, 8)] * 3)
    with refused("must be a multiple of 8"):
        aten._scaled_dot_product_flash_attention(*[half(1, 1, 8, 5)] * 3)
    with refused(r"attn_bias is not correctly aligned \(strideM\)"):
        aten._scaled_dot_product_efficient_attention(*[half(1, 1, 5, 8)] * 3, half(1, 1, 5, 5), False)


def test_the_heads_must_fit_in_a_grid_and_the_fix_is_to_move_some_to_the_batch():
    x = ones(1, 65_536, 1, 8)
    with refused("invalid configuration argument"):
        attend(x, x, x)
    x = x.view(2, -1, 1, 8)
    assert attend(x, x, x).all()

"""With no tolerance given, `assert_matches_cpu` finds a device's bugs, and passes its other ways to round."""

import math

import pytest
import torch
import torch.nn.functional as F  # noqa: N812

from accel_harness import assert_matches_cpu, requires

pytestmark = requires(backend=["sim", "cuda"])


def randn(*shape, dtype=torch.float32, scale=1):
    return (torch.randn(shape) * scale).to(dtype)


def branching(on_cpu, on_device):
    """A function with a path of its own for the device, as a library with a kernel has."""

    def function(x, *others):
        return (on_cpu if x.device.type == "cpu" else on_device)(x, *others)

    return function


def with_gradient(forward, backward):
    """`forward`, with `backward(input, gradient)` for its derivative."""

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return forward(x)

        @staticmethod
        def backward(context, gradient):
            return backward(*context.saved_tensors, gradient)

    return Function.apply


def attention(q, k, v, mask=None):
    scores = q @ k.T / math.sqrt(q.size(-1))
    if mask is not None:
        scores = scores.masked_fill(mask, torch.finfo(scores.dtype).min)
    return scores.softmax(-1) @ v


def rms_norm(x, eps=1e-6, inside=None):
    wide = x.to(inside or torch.promote_types(x.dtype, torch.float32))
    return (wide * torch.rsqrt((wide * wide).mean(-1, keepdim=True) + eps)).to(x.dtype)


def sequential_sum(x):
    total = x[0]
    for row in x[1:]:
        total = total + row
    return total


def without_the_last(x):
    result = x.exp().flatten().clone()
    result[-1] = 0
    return result.view_as(x)


def clamped_log(x):
    return x.clamp_min(torch.finfo(x.dtype).tiny).log()


def masked(x):
    return x.masked_fill(torch.ones_like(x, dtype=torch.bool).triu(), -1e9)


def ignoring_strides(x):
    return x.as_strided(x.shape, (x.size(1), 1)) * 2


HALF, BFLOAT = torch.float16, torch.bfloat16
CAUSAL = torch.ones(16, 16, dtype=torch.bool, device="cpu").triu(1)

# Each as (the CPU's path, the device's, a maker of the inputs, how the failure starts).
FAULTS = {
    "1% too large": (torch.tanh, lambda x: x.tanh() * 1.01, lambda: [randn(64)], "output"),
    "1% too large in float16": (
        torch.mm,
        lambda a, b: a @ b * 1.01,
        lambda: [randn(32, 32, dtype=HALF), randn(32, 32, dtype=HALF)],
        "output",
    ),
    "1% too large in bfloat16": (
        torch.mm,
        lambda a, b: (a.float() @ b.float() * 1.01).to(BFLOAT),
        lambda: [randn(32, 32, dtype=BFLOAT), randn(32, 32, dtype=BFLOAT)],
        "output",
    ),
    "1% too large where TF32 is allowed": (
        F.conv2d,
        lambda x, w: F.conv2d(x, w) * 1.01,
        lambda: [randn(2, 8, 10, 10), randn(4, 8, 3, 3)],
        "output",
    ),
    "1% too large, in tiny values": (torch.sin, lambda x: x.sin() * 1.01, lambda: [randn(64, scale=1e-9)], "output"),
    "1% too large, beside huge masked values": (masked, lambda x: masked(x * 1.01), lambda: [randn(8, 8)], "output"),
    "1% too large, in code that depends on finfo": (
        clamped_log,
        lambda x: clamped_log(x * 1.01),
        lambda: [randn(64) + 1],
        "output",
    ),
    "a dropped mask": (
        attention,
        lambda q, k, v, mask: attention(q, k, v),
        lambda: [*randn(3, 16, 8, dtype=BFLOAT), CAUSAL],
        "output",
    ),
    "a mask that is off by one": (
        attention,
        lambda q, k, v, mask: attention(q, k, v, mask.triu(2)),
        lambda: [*randn(3, 16, 8, dtype=HALF), CAUSAL],
        "output",
    ),
    "an overflow in float16": (
        rms_norm,
        lambda x: rms_norm(x, inside=HALF),
        lambda: [randn(4, 64, dtype=HALF, scale=200)],
        "output",
    ),
    "a softmax that overflows": (
        lambda x: x.softmax(-1),
        lambda x: x.exp() / x.exp().sum(-1, keepdim=True),
        lambda: [randn(4, 16, scale=100)],
        "output",
    ),
    "a sum that accumulates in bfloat16": (
        lambda x: x.sum(0),
        sequential_sum,
        lambda: [randn(400, 4).abs().to(BFLOAT)],
        "output",
    ),
    "float32 that passes through float16": (torch.exp, lambda x: x.half().exp().float(), lambda: [randn(64)], "output"),
    "another epsilon": (rms_norm, lambda x: rms_norm(x, eps=1e-5), lambda: [randn(4, 64, scale=0.1)], "output"),
    "a biased variance": (lambda x: x.var(), lambda x: x.var(correction=0), lambda: [randn(1000)], "output"),
    "an approximate gelu": (F.gelu, lambda x: F.gelu(x, approximate="tanh"), lambda: [randn(64)], "output"),
    "the last element left out": (torch.exp, without_the_last, lambda: [randn(100, 100, dtype=HALF)], "output"),
    "strides ignored": (lambda x: x * 2, ignoring_strides, lambda: [randn(8, 8)[:, ::2]], "output"),
    "an index that is off by one": (torch.argmax, lambda x: x.argmax() + 1, lambda: [randn(64)], "output"),
    "a wrong gradient": (
        torch.square,
        with_gradient(torch.square, lambda x, gradient: x * gradient),
        lambda: [randn(64)],
        "the gradient of args[0]",
    ),
    "a softmax with no gradient": (
        lambda x: x.softmax(-1),
        with_gradient(lambda x: x.softmax(-1), lambda x, gradient: torch.zeros_like(x)),
        lambda: [randn(4, 16)],
        "the gradient of args[0]",
    ),
    "a detached input": (torch.mul, lambda a, b: a * b.detach(), lambda: [*randn(2, 64)], "the gradient of args[1]"),
    "an overwritten input": (torch.relu, lambda x: x.relu_(), lambda: [randn(64)], "args[0] after the call"),
}  # fmt: skip

# Each as (the CPU's path, the device's, a maker of the inputs).
OTHER_WAYS_TO_ROUND = {
    "a sum in another order": (
        lambda x: x.sum(),
        lambda x: sequential_sum(x.view(20, -1).sum(1)),
        lambda: [randn(1000)],
    ),
    "a product split along its inner size": (
        torch.mm,
        lambda a, b: a[:, :100] @ b[:100] + a[:, 100:] @ b[100:],
        lambda: [randn(8, 256, dtype=HALF), randn(256, 8, dtype=HALF)],
    ),
    "a reciprocal in place of a division": (lambda x: x / 3, lambda x: x * (1 / 3), lambda: [torch.arange(64.0) * 3]),
    "a fused attention": (
        attention,
        lambda q, k, v, mask: attention(q.float(), k.float(), v.float(), mask).to(BFLOAT),
        lambda: [*randn(3, 16, 8, dtype=BFLOAT), CAUSAL],
    ),
    "an unfused activation": (F.silu, lambda x: x * x.sigmoid(), lambda: [randn(256, dtype=BFLOAT)]),
    "a gradient that is exactly zero": (
        lambda x, bias: F.layer_norm(x + bias, (16,)),
        lambda x, bias: F.layer_norm((x + bias).flip(1), (16,)).flip(1),
        lambda: [randn(4, 16), randn(4, 1)],
    ),
    "a Python number": (lambda x: x.mean().item(), lambda x: (x / 64).flip(0).sum().item(), lambda: [randn(64)]),
    "float64": (lambda x: x.sum(), sequential_sum, lambda: [randn(50, dtype=torch.float64) / 3]),
}  # fmt: skip


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found(device, name):
    on_cpu, on_device, make_inputs, start = FAULTS[name]
    inputs = make_inputs()
    assert_matches_cpu(on_cpu, inputs, device=device)
    with pytest.raises(AssertionError) as failure:
        assert_matches_cpu(branching(on_cpu, on_device), inputs, device=device)
    assert str(failure.value).startswith(f"{start} on {device} does not match")


@pytest.mark.parametrize("name", OTHER_WAYS_TO_ROUND)
def test_another_way_to_round_passes(device, name):
    on_cpu, on_device, make_inputs = OTHER_WAYS_TO_ROUND[name]
    differed = False
    for _ in range(5):
        inputs = make_inputs()
        assert_matches_cpu(branching(on_cpu, on_device), inputs, device=device)
        try:
            assert_matches_cpu(branching(on_cpu, on_device), inputs, device=device, rtol=0, atol=0)
        except AssertionError:
            differed = True
    assert differed


def with_10_bits(x):
    return x + (x.half().float() - x).detach()


@requires(backend="cuda", capability="8.0")
@pytest.mark.parametrize(
    ("op", "shapes", "flags"),
    [
        (F.conv2d, [(2, 8, 10, 10), (4, 8, 3, 3)], torch.backends.cudnn),
        (torch.mm, [(16, 64), (64, 16)], torch.backends.cuda.matmul),
    ],
    ids=["convolution", "product"],
)
def test_tf32_passes_only_where_the_flags_allow_it(device, op, shapes, flags):
    function = branching(op, lambda *factors: op(*map(with_10_bits, factors)))
    inputs = [randn(*shape) for shape in shapes]
    flags.allow_tf32 = True
    assert_matches_cpu(function, inputs, device=device)
    flags.allow_tf32 = False
    with pytest.raises(AssertionError):
        assert_matches_cpu(function, inputs, device=device)

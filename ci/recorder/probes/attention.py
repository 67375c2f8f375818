"""Which attention kernel runs, what each refuses, and the transformer layers' fast path."""

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from recorder.observe import describe
from recorder.probes.helpers import (
    attempt,
    cap_memory,
    cases,
    close,
    cuda,
    node,
    ones,
    outcome,
    rand,
)

attend = F.scaled_dot_product_attention
KERNELS = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "math": SDPBackend.MATH,
}


def inputs(dtype=torch.half, batch=(2, 4), keys=16, size=32, value_size=None, key_heads=None, grad=True):
    key_batch = (batch[0], key_heads) if key_heads else batch
    shapes = [(*batch, 16, size), (*key_batch, keys, size), (*key_batch, keys, value_size or size)]
    return [rand(*shape, dtype=dtype, seed=seed, grad=grad) for seed, shape in enumerate(shapes)]


def under(kernel, function):
    with sdpa_kernel(KERNELS[kernel]):
        return attempt(function)


@cases(
    half=lambda: (inputs(), {}),
    bfloat16=lambda: (inputs(torch.bfloat16), {}),
    float32=lambda: (inputs(torch.float32), {}),
    float64=lambda: (inputs(torch.float64), {}),
    three_dimensions=lambda: (inputs(batch=(2,)), {}),
    head_of_7=lambda: (inputs(size=7), {}),
    float32_head_of_6=lambda: (inputs(torch.float32, size=6), {}),
    head_of_256=lambda: (inputs(size=256), {}),
    head_of_264=lambda: (inputs(size=264), {}),
    other_value_size=lambda: (inputs(value_size=64), {}),
    one_key=lambda: (inputs(keys=1), {}),
    causal_not_square=lambda: (inputs(keys=24), {"is_causal": True}),
    dropout=lambda: (inputs(), {"dropout_p": 0.5}),
    grouped=lambda: (inputs(key_heads=2), {"enable_gqa": True}),
    broadcast_heads=lambda: (inputs(key_heads=1), {}),
    boolean_mask=lambda: (inputs(), {"attn_mask": ones(16, 16).bool()}),
    unaligned_mask=lambda: (inputs(keys=13), {"attn_mask": ones(2, 4, 16, 13, dtype=torch.half)}),
    learned_mask=lambda: (inputs(), {"attn_mask": ones(2, 4, 16, 16, dtype=torch.half, grad=True)}),
    float32_mask=lambda: (inputs(), {"attn_mask": ones(16, 16)}),
    mask_and_causal=lambda: (inputs(), {"attn_mask": ones(16, 16).bool(), "is_causal": True}),
    last_stride_of_2=lambda: ([x[..., ::2] for x in inputs()], {}),
)
def probe_kernels(make):
    """The kernel that runs by default, and what each does when it is the only one allowed."""
    tensors, options = make()
    seen = {kernel: under(kernel, lambda: attend(*tensors, **options).stride()) for kernel in KERNELS}
    return seen | {"chosen": attempt(lambda: node(attend(*tensors, **options)))}


def probe_strides_follow_the_query():
    tensors = [rand(2, 16, 4, 32, dtype=torch.half, grad=True).transpose(1, 2) for _ in range(3)]

    def strides():
        result = attend(*tensors)
        return [result.stride(), torch.autograd.grad(result, tensors[0], torch.ones_like(result))[0].stride()]

    return {kernel: under(kernel, strides) for kernel in KERNELS} | {"default": strides()}


@cases(
    boolean=lambda allowed: allowed,
    minus_infinity=lambda allowed: allowed.half().log(),
    lowest=lambda allowed: (~allowed).half() * -65504,
)
def probe_fully_masked_row(convert):
    allowed = ones(16, 16).bool()
    allowed[0] = False

    def row():
        values = attend(*inputs(), attn_mask=convert(allowed))[0, 0, 0]
        return "nan" if values.isnan().any() else "zero" if not values.any() else "finite"

    return {kernel: under(kernel, row) for kernel in KERNELS} | {"default": row()}


@cases(half=torch.half, float32=torch.float32)
def probe_batch_over_65535(dtype):
    cap_memory()
    x = ones(65_540, 1, 2, 8, dtype=dtype, grad=True)

    def run():
        y = attend(x, x, x)
        return [close(y, x), outcome(lambda: torch.autograd.grad(y.sum(), x)[0].cpu())]

    return {kernel: under(kernel, run) for kernel in ("flash", "efficient")} | {"default": attempt(run)}


def probe_second_derivative():
    def differentiate_twice():
        tensors = inputs()
        torch.autograd.grad(attend(*tensors).square().sum(), tensors[0], create_graph=True)[
            0
        ].sum().backward()
        return "ok"

    return {kernel: under(kernel, differentiate_twice) for kernel in KERNELS}


def probe_choice_in_deterministic_mode():
    torch.use_deterministic_algorithms(True)
    results = [attend(*inputs(dtype)) for dtype in (torch.half, torch.float32)]
    return [[node(result), outcome(result.sum().backward)] for result in results]


def probe_can_use_queries():
    backend = torch.backends.cuda
    parameters = backend.SDPAParams(*inputs(), None, 0.0, False, False)
    return [
        attempt(ask, parameters)
        for ask in (
            backend.can_use_flash_attention,
            backend.can_use_efficient_attention,
            backend.can_use_cudnn_attention,
        )
    ]


def probe_lower_right_causal_bias():
    from torch.nn.attention.bias import causal_lower_right

    tensors = inputs(keys=24)
    return close(attend(*tensors, causal_lower_right(16, 24)), attend(*tensors, ones(16, 24).tril(8).bool()))


def probe_jagged():
    x = torch.nested.nested_tensor(
        [rand(n, 2, 16, dtype=torch.half) for n in (3, 5)], layout=torch.jagged
    ).transpose(1, 2)
    return [part.shape for part in attend(x, x, x).unbind()]


def probe_flex_attention_eager():
    from torch.nn.attention.flex_attention import flex_attention

    tensors = inputs(torch.float32)
    result = flex_attention(*tensors, score_mod=lambda score, b, h, q, k: score)
    return [describe(result), close(result, attend(*tensors)), outcome(result.sum().backward)]


@cases(training=True, fast_path=False)
def probe_multihead(training):
    layer = torch.nn.MultiheadAttention(32, 4, batch_first=True).cuda().train(training)
    x, padding = rand(2, 5, 32), cuda([[False] * 5, [True] * 5])
    with torch.set_grad_enabled(training):
        results = {
            weights: layer(x, x, x, key_padding_mask=padding, need_weights=weights)[0]
            for weights in (True, False)
        }
    return {weights: [describe(result), result.isnan().any()] for weights, result in results.items()}


def probe_encoder_fast_path_zeroes_padding():
    encoder = (
        torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(32, 4, 32, batch_first=True), 1)
        .cuda()
        .eval()
    )
    with torch.no_grad():
        result = encoder(rand(2, 4, 32), src_key_padding_mask=cuda([[False] * 4, [False, False, True, True]]))
    return [describe(result), result[1, 2:].any()]

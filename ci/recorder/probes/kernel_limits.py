"""Limits of the real kernels that only show at some size or shape."""

import torch
import torch.nn.functional as F

from recorder.probes.helpers import (
    attempt,
    cap_memory,
    cases,
    close,
    cpu_rand,
    cuda,
    ones,
    rand,
)

BIG = 65_540  # more than the second and third dimensions of a grid can hold


def like_cpu(function, shape, channels_last=False):
    """Whether the result and the gradient are the CPU's. An error in the forward pass is the probe's."""
    cap_memory()
    x = cpu_rand(*shape)
    if channels_last:
        x = x.contiguous(memory_format=torch.channels_last)
    inputs = [x.cuda().requires_grad_(), x.requires_grad_()]
    results = [function(tensor) for tensor in inputs]
    seen = {"forward": close(*results)}
    if results[0].requires_grad:
        pairs = list(zip(results, inputs, strict=True))
        weights = cpu_rand(*results[1].shape, seed=1)
        seen["backward"] = attempt(
            lambda: close(*(torch.autograd.grad(y, x, weights.to(y))[0] for y, x in pairs))
        )
    return seen


def beside(x, *shape):
    return cpu_rand(*shape, seed=2).to(x.device)


def spread(x):
    """Without ties, which pooling may break either way."""
    return x + torch.arange(x.shape[-1] * x.shape[-2], device=x.device).view(x.shape[-2:]) / 2048


def batch_norm(x, training=True):
    size = x.shape[1]
    return F.batch_norm(x, x.new_zeros(size), x.new_ones(size), x.new_ones(size), x.new_zeros(size), training)


IMAGES, PLANES, VOLUMES = (BIG, 2, 4, 4), (1, BIG, 4, 4), (BIG, 1, 2, 2, 2)


@cases(
    conv2d=(lambda x: F.conv2d(x, beside(x, 2, 2, 3, 3)), IMAGES),
    conv_transpose2d=(lambda x: F.conv_transpose2d(x, beside(x, 2, 2, 2, 2)), IMAGES),
    depthwise_channels=(lambda x: F.conv2d(x, beside(x, BIG, 1, 3, 3), groups=BIG), PLANES),
    max_pool2d=(lambda x: F.max_pool2d(spread(x), 2), IMAGES),
    max_pool2d_channels_last=(lambda x: F.max_pool2d(spread(x), 2), IMAGES, True),
    avg_pool2d_channels_last=(lambda x: F.avg_pool2d(x, 2), IMAGES, True),
    avg_pool3d=(lambda x: F.avg_pool3d(x, 2), VOLUMES),
    adaptive_avg_pool2d=(lambda x: F.adaptive_avg_pool2d(x, 3), PLANES),
    adaptive_avg_pool2d_channels_last=(lambda x: F.adaptive_avg_pool2d(x, 3), IMAGES, True),
    adaptive_max_pool2d=(lambda x: F.adaptive_max_pool2d(spread(x), 2), IMAGES),
    fractional_max_pool2d=(
        lambda x: F.fractional_max_pool2d(spread(x), 2, 2, _random_samples=x.new_zeros(BIG, 2, 2)),
        IMAGES,
    ),
    nearest=(lambda x: F.interpolate(x, scale_factor=2), IMAGES),
    bilinear=(lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), IMAGES),
    bicubic=(lambda x: F.interpolate(x, scale_factor=2, mode="bicubic"), IMAGES),
    antialias=(lambda x: F.interpolate(x, size=2, mode="bilinear", antialias=True), IMAGES),
    antialias_by_a_large_factor=(
        lambda x: F.interpolate(x, size=2, mode="bicubic", antialias=True),
        (1, 1, 2048, 2048),
    ),
    grid_sample=(lambda x: F.grid_sample(x, beside(x, BIG, 2, 2, 2), align_corners=True), IMAGES),
    affine_grid=(lambda x: F.affine_grid(x, (BIG, 1, 2, 2), align_corners=True), (BIG, 2, 3)),
    reflection_pad1d=(lambda x: F.pad(x, (1, 1), "reflect"), (BIG, 2, 4)),
    reflection_pad1d_channels=(lambda x: F.pad(x, (1, 1), "reflect"), (2, BIG, 4)),
    reflection_pad2d=(lambda x: F.pad(x, (1, 1, 1, 1), "reflect"), IMAGES),
    replication_pad1d=(lambda x: F.pad(x, (1, 1), "replicate"), (BIG, 2, 4)),
    replication_pad2d=(lambda x: F.pad(x, (1, 1, 1, 1), "replicate"), PLANES),
    batch_norm=(batch_norm, (900_000, 2)),
    batch_norm_eval=(lambda x: batch_norm(x, False), (BIG, 2, 4)),
    instance_norm=(F.instance_norm, PLANES),
    group_norm=(lambda x: F.group_norm(x, 2, x.new_ones(2)), IMAGES),
    layer_norm=(lambda x: F.layer_norm(x, (8,), x.new_ones(8)), (BIG * 4, 8)),
    softmax=(lambda x: x.softmax(1), (BIG, 3, 2)),
    nll_loss2d=(lambda x: F.nll_loss(x, x.new_zeros(BIG, 4, 4).long(), reduction="sum"), IMAGES),
    bmm=(lambda x: x @ x, (BIG, 3, 3)),
    cdist_batch=(lambda x: torch.cdist(x, beside(x, BIG, 2, 3) + 3, p=1), (BIG, 2, 3)),
    cdist_rows=(lambda x: torch.cdist(x, beside(x, 2, 2) + 3, p=3), (BIG * 9, 2)),
    pdist=(lambda x: F.pdist(x), (3000, 8)),
    cumsum=(lambda x: x.cumsum(1), (BIG, 2, 3)),
    sort=(lambda x: x.sort(stable=True).values, (BIG, 40)),
    inverse=(lambda x: torch.linalg.inv(x + 4 * torch.eye(3, device=x.device)), (BIG, 3, 3)),
    cholesky_solve=(
        lambda x: torch.cholesky_solve(x, torch.eye(3, device=x.device).expand(BIG, 3, 3)),
        (BIG, 3, 1),
    ),
    eigvalsh=(lambda x: torch.linalg.eigvalsh(x.detach()), (BIG, 2, 2)),
    svdvals=(lambda x: torch.linalg.svdvals(x.detach()), (BIG, 2, 2)),
    fft_of_prime_size=(lambda x: torch.fft.rfft(x).real, (2, 65_537)),
)
def probe_large(case):
    return like_cpu(*case)


@cases(
    add_26_mergeable=lambda: ones(*[1] * 24, 2, 2) + 1,
    add_65=lambda: ones(*[1] * 65) + 1,
    sum_65=lambda: ones(*[1] * 65).sum(0),
    sort_26=lambda: ones(*[1] * 25, 4).sort().values,
    topk_26=lambda: ones(*[1] * 25, 4).topk(2).values,
    index_select_26=lambda: ones(4, *[1] * 25).index_select(0, cuda([0])),
    nonzero_26=lambda: ones(*[1] * 26).nonzero(),
    index_add_26=lambda: ones(4, *[1] * 25).index_add(0, cuda([0]), ones(*[1] * 26)),
    tril_26=lambda: ones(*[1] * 24, 2, 2).tril(),
    dropout_26=lambda: F.dropout(ones(*[1] * 24, 3, 6)[..., ::2]),
    fft_4=lambda: torch.fft.fftn(ones(2, 2, 2, 2)),
)
def probe_many_dimensions(compute):
    return compute().numel()


@cases(at_limit=2**24, over_limit=2**24 + 1)
def probe_multinomial_categories(count):
    return torch.multinomial(ones(1).expand(count), 2, replacement=True).shape


@cases(
    long=(torch.long, "cuda", 10),
    cudnn=(torch.int32, "cpu", 10),
    int32_on_gpu=(torch.int32, "cuda", 10),
    cudnn_long_target=(torch.int32, "cpu", 300),
    long_on_cpu=(torch.long, "cpu", 1100),
)
def probe_ctc_loss(case):
    dtype, device, length = case
    steps = 2 * length + 2
    scores = rand(steps, 2, 5, grad=True).log_softmax(2)
    targets = (torch.arange(2 * length) % 4 + 1).to(device, dtype)
    lengths = [torch.full((2,), n, dtype=dtype, device=device) for n in (steps, length)]
    loss = F.ctc_loss(scores, targets, *lengths, reduction="none")
    loss.sum().backward()
    return [type(loss.grad_fn).__name__, loss.isfinite()]


@cases(
    conv2d=lambda x: F.conv2d(x, ones(2, 2, 3, 3)),
    batch_norm=batch_norm,
    group_norm=lambda x: F.group_norm(x, 2),
    grid_sample=lambda x: F.grid_sample(x, ones(0, 2, 2, 2), align_corners=True),
    fft=lambda x: torch.fft.fft2(x).real,
    attention=lambda x: F.scaled_dot_product_attention(x, x, x),
)
def probe_empty_batch(function):
    x = ones(0, 2, 8, 8, grad=True)
    y = function(x)
    return [y.shape, attempt(lambda: torch.autograd.grad(y.sum(), x)[0].shape)]


def misaligned(*shape):
    return rand(torch.Size(shape).numel() + 1, dtype=torch.half)[1:].view(shape)


def probe_product_of_misaligned_halves():
    x = misaligned(16, 16)
    return close(F.linear(x, x, misaligned(16)), F.linear(x.clone(), x.clone(), misaligned(16).clone()))


def probe_cudnn_with_strange_strides():
    x = rand(2, 1, 8, 16).expand(2, 4, 8, 16)[..., ::2].transpose(2, 3)
    functions = [
        lambda x: F.conv2d(x, beside(x, 2, 4, 3, 3)),
        batch_norm,
        lambda x: F.grid_sample(x, beside(x, 2, 3, 3, 2), align_corners=True),
    ]
    return [attempt(lambda: close(function(x), function(x.cpu()))) for function in functions]


def probe_histogram_with_many_bins():
    return [
        torch.histc(ones(10), bins=200_000, min=0, max=2).argmax(),
        torch.bincount(cuda([3_000_000])).numel(),
    ]


def probe_randperm_too_long_for_dtype():
    return [attempt(lambda: torch.randperm(n, dtype=torch.half, device="cuda").numel()) for n in (2049, 2050)]

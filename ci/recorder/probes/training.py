"""Autocast, loss scaling, autograd's threads and deterministic mode."""

import contextvars
import os
import threading

import torch
import torch.nn.functional as F
from torch import nn

from recorder.probes.helpers import (
    attempt,
    cases,
    cuda,
    isolated,
    ones,
    outcome,
    rand,
    warned,
)


class Watched(torch.autograd.Function):
    """Calls a function during the backward pass."""

    @staticmethod
    def forward(ctx, x, watch):
        ctx.watch = watch
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        ctx.watch()
        return gradient, None


def during_backward(observe):
    seen = []
    Watched.apply(ones(1, grad=True), lambda: seen.append(observe())).sum().backward()
    return seen[0]


AUTOCAST = {
    "matmul": lambda x: x @ x,
    "einsum": lambda x: torch.einsum("ij,jk", x, x),
    "softmax": lambda x: x.softmax(0),
    "sum": torch.sum,
    "mean": torch.mean,
    "cumsum": lambda x: x.cumsum(0),
    "pow": lambda x: x**2,
    "exp": torch.exp,
    "norm": torch.norm,
    "vector_norm": torch.linalg.vector_norm,
    "layer_norm": lambda x: F.layer_norm(x, (4,)),
    "rms_norm": lambda x: F.rms_norm(x, (4,)),
    "cat": lambda x: torch.cat([x, x.float()]),
    "cdist": lambda x: torch.cdist(x, x),
    "inv": lambda x: torch.linalg.inv(x),
    "fft": torch.fft.rfft,
    "dot": lambda x: x[0] @ x[1],
    "interpolate": lambda x: F.interpolate(x[None], 8),
    "bce": lambda x: F.binary_cross_entropy(x.sigmoid(), x.sigmoid()),
    "cross_entropy": lambda x: F.cross_entropy(x, cuda([0] * 4)),
    "lstm": lambda x: nn.LSTM(4, 4).cuda()(x)[0],
    "cell": lambda x: nn.GRUCell(4, 4).cuda()(x),
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x),
    "index_put": lambda x: x.index_put((cuda([0]),), ones(4)),
    "in_place": lambda x: x.clone().addmm_(x, ones(4, 4)),
    "grid_sample": lambda x: F.grid_sample(x[None, None], ones(1, 1, 1, 2), align_corners=True),
}


@cases(
    half_of_float32=(torch.half, torch.float32),
    half_of_half=(torch.half, torch.half),
    bfloat16_of_float32=(torch.bfloat16, torch.float32),
    bfloat16_of_bfloat16=(torch.bfloat16, torch.bfloat16),
    bfloat16_of_half=(torch.bfloat16, torch.half),
)
def probe_autocast(dtypes):
    x = rand(4, 4, dtype=dtypes[1])
    with torch.autocast("cuda", dtypes[0]):
        return {name: attempt(lambda: function(x).dtype) for name, function in AUTOCAST.items()}


def probe_autocast_scope():
    x = rand(4, 4)
    with torch.autocast("cpu"):
        under_cpu = (x @ x).dtype
    with torch.autocast("cuda"):
        return [
            under_cpu,
            (x.cpu() @ x.cpu()).dtype,
            during_backward(lambda: torch.is_autocast_enabled("cuda")),
        ]


def probe_autocast_cache_after_no_grad():
    layer = nn.Linear(4, 4).cuda()
    with torch.autocast("cuda"):
        with torch.no_grad():
            layer(ones(4))
        return layer(ones(4)).requires_grad


@cases(plain={}, fused={"fused": True})
def probe_scaler_steps(options):
    weight, scaler, seen = ones(2, grad=True), torch.amp.GradScaler(init_scale=4.0, growth_interval=2), []
    optimizer = torch.optim.SGD([weight], lr=0.25, **options)
    for factor in (1.0, float("inf"), 1.0, 1.0):
        optimizer.zero_grad()
        scaler.scale((weight * factor).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        seen.append([scaler.get_scale(), weight[0].item()])
    return [seen, scaler.state_dict()]


def probe_scaler_gradient_kinds():
    def unscale(weight):
        scaler = torch.amp.GradScaler(init_scale=2.0)
        scaler.scale(weight.cuda().abs().sum().float()).backward()
        scaler.unscale_(torch.optim.SGD([weight]))

    dtypes = (torch.half, torch.bfloat16, torch.float64, torch.complex64)
    return {str(dtype): outcome(unscale, ones(2, dtype=dtype, grad=True)) for dtype in dtypes} | {
        "cpu": outcome(unscale, torch.ones(2, requires_grad=True))
    }


def probe_backward_thread():
    local, variable = threading.local(), contextvars.ContextVar("variable", default=None)
    local.value = 1
    variable.set(1)

    def observe():
        return {
            "main": threading.current_thread() is threading.main_thread(),
            "type": type(threading.current_thread()).__name__,
            "local": getattr(local, "value", None),
            "context": variable.get(),
        }

    seen = {"default": during_backward(observe)}
    with torch.autograd.set_multithreading_enabled(False):
        return seen | {"single_threaded": during_backward(observe)}


def probe_backward_runs_on_the_forward_stream():
    side, seen = torch.cuda.Stream(), []
    with torch.cuda.stream(side):
        loss = Watched.apply(
            ones(1, grad=True), lambda: seen.append(torch.cuda.current_stream() == side)
        ).sum()
    torch.cuda.current_stream().wait_stream(side)
    loss.backward()
    return seen


def probe_backward_sees_default_device():
    with torch.device("cuda"):
        return during_backward(lambda: torch.ones(1).device)


def probe_errors_and_warnings_in_backward():
    with torch.autograd.set_detect_anomaly(True):
        anomaly = outcome((cuda([0.0]).requires_grad_().sqrt() * 0).sum().backward)
    return [attempt(during_backward, lambda: {}[0]), anomaly]


def probe_gradient_on_wrong_device():
    x = ones(2, grad=True)
    hooked = x * 2
    hooked.register_hook(lambda gradient: gradient.cpu())
    return [
        outcome((x * 2).backward, torch.ones(2)),
        outcome(x.sum().backward, torch.tensor(1.0)),
        outcome(hooked.sum().backward),
    ]


def probe_gradient_accumulated_on_another_stream():
    x, side = ones(2, grad=True), torch.cuda.Stream()
    keep = x * 2
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        return [warned((x * 3).sum().backward), keep.numel()]


def probe_checkpoint_repeats_dropout():
    from torch.utils.checkpoint import checkpoint

    seen = []
    for reentrant in (True, False):
        x = ones(64, grad=True)
        y = checkpoint(F.dropout, x, use_reentrant=reentrant)
        y.sum().backward()
        seen.append(torch.equal(x.grad, y))
    return seen


def probe_saved_for_backward():
    def saved(function):
        seen = []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x: seen.append(f"{x.dtype} {list(x.shape)}") or x, lambda x: x
        ):
            function(rand(2, 8, dtype=torch.half, grad=True))
        return seen

    return {
        "dropout": saved(F.dropout),
        "layer_norm": saved(lambda x: F.layer_norm(x, (8,))),
        "log_sigmoid": saved(F.logsigmoid),
        "rms_norm": saved(lambda x: F.rms_norm(x, (8,))),
    }


def probe_deterministic_forward():
    x, index = rand(4), cuda([0, 0, 1, 2])
    torch.use_deterministic_algorithms(True)
    return {
        "cumsum": outcome(x.cumsum, 0),
        "histc": outcome(x.histc),
        "bincount": outcome(index.bincount),
        "weighted_bincount": outcome(index.bincount, x),
        "median": outcome(x.median, 0),
        "kthvalue": outcome(x.kthvalue, 1),
        "put": outcome(x.put, index, x),
        "index_add": outcome(x.index_add, 0, index, x),
        "scatter_prod": outcome(x.scatter_reduce, 0, index, x, "prod"),
        "scatter_max": outcome(x.scatter_reduce, 0, index, x, "amax"),
        "index_reduce": outcome(x.index_reduce, 0, index, x, "mean"),
        "nll_loss2d": outcome(F.nll_loss, x.view(1, 1, 2, 2), index.view(1, 2, 2) * 0),
        "empty": torch.empty(1, device="cuda"),
        "last_write": x.index_put((index,), index.float() + x)[0],
    }


@cases(strict=False, warn_only=True)
def probe_deterministic_backward(warn_only):
    layers = {
        "adaptive_avg": nn.AdaptiveAvgPool2d(3),
        "global_avg": nn.AdaptiveAvgPool2d(1),
        "adaptive_max": nn.AdaptiveMaxPool2d(3),
        "avg_pool3d": nn.AvgPool3d(2),
        "max_pool3d": nn.MaxPool3d(2),
        "reflect": nn.ReflectionPad2d(1),
        "replicate": nn.ReplicationPad2d(1),
        "nearest": nn.Upsample(8),
        "bilinear": nn.Upsample(8, mode="bilinear"),
        "bicubic": nn.Upsample(8, mode="bicubic"),
        "antialias": lambda x: F.interpolate(x, 2, mode="bilinear", antialias=True),
        "grid_sample": lambda x: F.grid_sample(x, ones(2, 1, 1, 2), align_corners=False),
        "cudnn_grid_sample": lambda x: F.grid_sample(x, ones(2, 1, 1, 2), align_corners=True),
    }
    torch.use_deterministic_algorithms(True, warn_only=warn_only)
    return {
        name: attempt(warned, lambda: layer(rand(2, 2, 4, 4, grad=True)).sum().backward())
        for name, layer in layers.items()
    }


@cases(unset=None, valid=":4096:8")
@isolated
def probe_cublas_workspace_config(value):
    if value:
        os.environ["CUBLAS_WORKSPACE_CONFIG"] = value
    torch.use_deterministic_algorithms(True)
    return ones(2, 2) @ ones(2, 2)

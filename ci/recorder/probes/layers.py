"""cuDNN's layers, memory formats and torchvision's ops."""

import copy

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import rnn as packing

from recorder.observe import describe
from recorder.probes.helpers import (
    attempt,
    cases,
    close,
    cuda,
    node,
    ones,
    outcome,
    rand,
    warned,
)


def storages(module):
    return len({parameter.untyped_storage().data_ptr() for parameter in module.parameters()})


@cases(
    lstm=lambda: nn.LSTM(4, 6, 2),
    gru_batch_first=lambda: nn.GRU(4, 6, batch_first=True, bidirectional=True),
    projected=lambda: nn.LSTM(4, 6, proj_size=2),
    without_bias=lambda: nn.RNN(4, 6, bias=False),
    bfloat16=lambda: nn.LSTM(4, 6).bfloat16(),
)
def probe_rnn(make):
    layer = make().cuda()
    result = layer(rand(3, 5, 4, dtype=layer.weight_ih_l0.dtype))[0]
    result.sum().backward()
    return {
        "result": describe(result),
        "node": node(result),
        "storages": storages(layer),
        "offsets": [parameter.storage_offset() for parameter in layer.parameters()],
        "view": outcome(result.view, 15, -1),
    }


def probe_rnn_weights_scattered():
    layer, x = nn.LSTM(4, 6).cuda(), rand(3, 2, 4)
    twin = copy.deepcopy(layer)
    seen = {"deepcopy": [storages(twin), warned(lambda: twin(x))]}
    layer.weight_hh_l0.data = layer.weight_hh_l0.data.clone()
    seen["replaced"] = [storages(layer), warned(lambda: layer(x))]
    layer.flatten_parameters()
    return seen | {"flattened": [storages(layer), warned(lambda: layer(x))], "half": storages(layer.half())}


def probe_rnn_packed():
    x, lengths = rand(5, 3, 4), torch.tensor([2, 5, 3])
    packed = nn.LSTM(4, 6).cuda()(packing.pack_padded_sequence(x, lengths, enforce_sorted=False))[0]
    padded, returned = packing.pad_packed_sequence(packed)
    return [
        [part.device for part in packed],
        describe(padded),
        returned.device,
        outcome(packing.pack_padded_sequence, x, lengths.cuda(), enforce_sorted=False),
    ]


def probe_rnn_backward():
    def backward(layer, twice=False, second_order=False):
        x = rand(3, 2, 4, grad=True)
        loss = layer.cuda()(x)[0].sum()
        gradient = torch.autograd.grad(loss, x, retain_graph=True, create_graph=second_order)[0]
        if twice or second_order:
            (gradient.sum() if second_order else loss).backward()

    seen = {
        "eval": outcome(backward, nn.GRU(4, 6).eval()),
        "twice": outcome(backward, nn.GRU(4, 6), twice=True),
        "second_order": outcome(backward, nn.GRU(4, 6), second_order=True),
    }
    with torch.backends.cudnn.flags(enabled=False):
        return seen | {"without_cudnn": outcome(backward, nn.GRU(4, 6).eval(), second_order=True)}


def probe_rnn_odd_inputs():
    layer = nn.GRU(4, 6).cuda()
    return {
        "empty_batch": attempt(lambda: layer(ones(3, 0, 4))[0].shape),
        "state_on_cpu": outcome(layer, ones(3, 2, 4), torch.ones(1, 2, 6)),
        "expanded_state": outcome(layer, ones(3, 2, 4), ones(1, 1, 6).expand(1, 2, 6)),
        "half_state": outcome(layer, ones(3, 2, 4), ones(1, 2, 6).half()),
        "vmap": outcome(torch.vmap(lambda x: layer(x)[0]), ones(2, 3, 2, 4)),
        "large_batch": attempt(lambda: layer(ones(1, 65_540, 4))[0].shape),
    }


def probe_rnn_dropout_follows_the_seed():
    layer, x, results = nn.LSTM(4, 6, 2, dropout=0.5).cuda(), rand(3, 2, 4), []
    for _ in range(2):
        torch.manual_seed(1)
        results.append(layer(x)[0])
    state = torch.cuda.get_rng_state()
    first = layer(x)[0]
    torch.cuda.set_rng_state(state)
    return {"seed": torch.equal(*results), "state": torch.equal(first, layer(x)[0])}


def probe_autograd_nodes():
    x, row = rand(2, 4, 4, 4, grad=True), rand(2, 4, grad=True)
    return {
        "batch_norm": node(nn.BatchNorm2d(4).cuda()(x)),
        "batch_norm1d": node(nn.BatchNorm1d(4).cuda()(row)),
        "dropout": node(F.dropout(x)),
        "lstm_cell": node(nn.LSTMCell(4, 4).cuda()(row)[0]),
        "gru_cell": node(nn.GRUCell(4, 4).cuda()(row)),
        "rms_norm": node(F.rms_norm(x, (4,))),
        "grid_sample": node(F.grid_sample(x, rand(2, 2, 2, 2), align_corners=True)),
        "softmax": node(x.half().softmax(1, dtype=torch.float32)),
    }


def probe_cell_second_derivative():
    x = rand(2, 4, grad=True)
    cells = {"lstm": lambda x: nn.LSTMCell(4, 4).cuda()(x)[0], "gru": lambda x: nn.GRUCell(4, 4).cuda()(x)}
    return {
        name: [
            outcome(lambda: torch.autograd.grad(cell(x).sum(), x, create_graph=True)[0].sum().backward()),
            outcome(torch.func.jvp, cell, (x,), (x,)),
        ]
        for name, cell in cells.items()
    }


def probe_norms_with_mixed_dtypes():
    layers = {
        "batch": nn.BatchNorm1d(4),
        "layer": nn.LayerNorm(4),
        "group": nn.GroupNorm(2, 4),
        "rms": nn.RMSNorm(4),
        "instance": nn.InstanceNorm1d(4, affine=True),
    }
    return {
        name: [
            attempt(lambda: layer.to("cuda", own)(rand(2, 4, 4, dtype=given)).dtype)
            for own, given in (
                (torch.float32, torch.half),
                (torch.float32, torch.bfloat16),
                (torch.half, torch.float32),
            )
        ]
        for name, layer in layers.items()
    }


@cases(float32=torch.float32, half=torch.half, float64=torch.float64)
def probe_channels_last(dtype):
    x = rand(2, 8, 6, 6, dtype=dtype).contiguous(memory_format=torch.channels_last).requires_grad_()
    layers = {
        "conv": nn.Conv2d(8, 8, 3),
        "depthwise": nn.Conv2d(8, 8, 3, groups=8),
        "transposed": nn.ConvTranspose2d(8, 8, 3),
        "batch_norm": nn.BatchNorm2d(8),
        "group_norm": nn.GroupNorm(2, 8),
        "instance_norm": nn.InstanceNorm2d(8),
        "max_pool": nn.MaxPool2d(2),
        "adaptive_max": nn.AdaptiveMaxPool2d(2),
        "adaptive_avg": nn.AdaptiveAvgPool2d(2),
        "nearest": nn.Upsample(8),
        "bilinear": nn.Upsample(8, mode="bilinear"),
        "bicubic": nn.Upsample(8, mode="bicubic"),
        "reflect": nn.ReflectionPad2d(1),
        "replicate": nn.ReplicationPad2d(1),
        "pixel_shuffle": nn.PixelShuffle(2),
        "channel_shuffle": nn.ChannelShuffle(2),
        "softmax": nn.Softmax(1),
        "dropout": nn.Dropout(),
        "prelu": nn.PReLU(8),
    }

    def formats(layer):
        y = layer.to("cuda", dtype)(x)
        gradient = torch.autograd.grad(y, x, torch.ones_like(y))[0]
        return ["last" if tensor.stride(1) == 1 else "first" for tensor in (y, gradient)]

    return {name: attempt(formats, layer) for name, layer in layers.items()}


def probe_convolution_formats():
    volume = rand(2, 8, 4, 4, 4).contiguous(memory_format=torch.channels_last_3d)
    last = rand(8, 8, 3, 3).contiguous(memory_format=torch.channels_last)
    seen = {
        "3d": F.conv3d(volume, rand(8, 8, 3, 3, 3)).stride(),
        "weight_only": F.conv2d(rand(2, 8, 6, 6), last).stride(),
        "1d_transposed": F.conv1d(rand(2, 6, 8).transpose(1, 2), rand(8, 8, 3)).stride(),
    }
    with torch.backends.cudnn.flags(enabled=False):
        return seen | {"without_cudnn": F.conv2d(last, last, padding=1).stride()}


def probe_fused_convolution():
    x, weight = rand(2, 8, 6, 6), rand(8, 8, 3, 3)
    return close(
        torch.cudnn_convolution_relu(x, weight, None, (1, 1), (0, 0), (1, 1), 1), F.conv2d(x, weight).relu()
    )


def boxes(dtype=torch.float32):
    return cuda([[0, 0, 4, 4], [0, 0, 4, 4], [1, 1, 5, 5], [6, 6, 7, 7]], dtype)


@cases(
    nms=lambda ops, dtype: ops.nms(boxes(dtype), ones(4, dtype=dtype), 0.5),
    roi_align=lambda ops, dtype: ops.roi_align(ones(1, 1, 8, 8, dtype=dtype), [boxes(dtype)], 2).sum(),
    roi_pool=lambda ops, dtype: ops.roi_pool(ones(1, 1, 8, 8, dtype=dtype), [boxes(dtype)], 2).sum(),
    deform_conv=lambda ops, dtype: ops.deform_conv2d(
        ones(1, 1, 4, 4, dtype=dtype), ones(1, 18, 2, 2, dtype=dtype), ones(1, 1, 3, 3, dtype=dtype)
    ).sum(),
)
def probe_vision_dtypes(compute):
    from torchvision import ops

    return {
        str(dtype): attempt(compute, ops, dtype)
        for dtype in (torch.half, torch.bfloat16, torch.float32, torch.float64)
    }


def probe_vision_rules():
    from torchvision import ops

    x = ones(1, 1, 8, 8, grad=True)
    seen = {
        "boxes_on_cpu": outcome(ops.roi_align, x, [boxes().cpu()], 2),
        "scores_on_cpu": outcome(ops.nms, boxes(), torch.ones(4), 0.5),
        "mixed_dtypes": outcome(ops.nms, boxes(), ones(4).double(), 0.5),
        "no_boxes": describe(ops.nms(ones(0, 4), ones(0), 0.5)),
    }
    with torch.autocast("cuda"):
        seen["autocast"] = attempt(lambda: ops.roi_align(x.half(), [boxes()], 2).dtype)
    torch.use_deterministic_algorithms(True)
    return seen | {"deterministic": outcome(lambda: ops.roi_pool(x, [boxes()], 2).sum().backward())}

"""Where cuDNN really takes TF32, and how far other kernels are from the CPU, at the sizes that tests use."""

from itertools import product

import torch
import torch.nn.functional as F
from torch import nn

from recorder.observe import distance, observe_function
from recorder.probes.helpers import cases


def randn(*shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator).to(dtype).requires_grad_()


def each_combination(**axes):
    """Cases with keys such as "width=2 batch=4", whose arguments are dicts."""
    found = {}
    for values in product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        found[" ".join(f"{name}={value}" for name, value in chosen.items())] = chosen
    return found


CONVOLUTIONS = each_combination(
    inputs=(1, 3, 4, 8, 16, 32, 64), outputs=(1, 4, 32), kernel=(1, 3), side=(8, 20), batch=(1, 4)
)


def convolve(function, rank, inputs, outputs, kernel, side, batch):
    channels = (inputs, outputs) if function is F.conv_transpose2d else (outputs, inputs)
    arguments = (randn(batch, inputs, *[side] * rank), randn(*channels, *[kernel] * rank))
    return observe_function(function, arguments, {})


@cases(CONVOLUTIONS)
def probe_conv1d(case):
    return convolve(F.conv1d, 1, **case)


@cases(CONVOLUTIONS)
def probe_conv2d(case):
    return convolve(F.conv2d, 2, **case)


@cases(CONVOLUTIONS)
def probe_conv3d(case):
    return convolve(F.conv3d, 3, **case)


@cases(CONVOLUTIONS)
def probe_conv_transpose2d(case):
    return convolve(F.conv_transpose2d, 2, **case)


@cases(each_combination(channels=(1, 3, 32), kernel=(3, 5)))
def probe_depthwise(case):
    channels, kernel = case["channels"], case["kernel"]
    arguments = (randn(2, channels, 16, 16), randn(channels, 1, kernel, kernel))
    return observe_function(F.conv2d, arguments, {"groups": channels})


@cases(each_combination(layer=("LSTM", "GRU", "RNN"), width=(2, 3, 8, 32, 128), batch=(1, 4, 32)))
def probe_recurrent(case):
    width = case["width"]
    layer, x = getattr(nn, case["layer"])(width, width), randn(5, case["batch"], width)
    reference = layer(x)[0]
    return distance([layer.cuda()(x.cuda())[0]], [reference])


KERNELS = {
    "matmul": lambda x: x @ x.T,
    "sum": lambda x: x.sum(1),
    "cumsum": lambda x: x.cumsum(1),
    "var": lambda x: x.var(1),
    "softmax": lambda x: x.softmax(1),
    "divide": lambda x: x / 3.3,
    "cdist": lambda x: torch.cdist(x, x),
    "layer_norm": lambda x: F.layer_norm(x, x.shape[1:]),
    "fft": torch.fft.rfft,
    "index_add": lambda x: x.new_zeros(2, 32).index_add(
        0, torch.arange(x.shape[1], device=x.device) % 2, x.T
    ),
    "attention": lambda x: F.scaled_dot_product_attention(*[x.view(1, 1, -1, 32)[:, :, :256]] * 3),
}


@cases(each_combination(kernel=KERNELS, dtype=("float32", "float16", "bfloat16"), length=(8, 128, 4096)))
def probe_other_kernels(case):
    x = randn(32, case["length"], dtype=getattr(torch, case["dtype"]))
    return observe_function(KERNELS[case["kernel"]], (x,), {})

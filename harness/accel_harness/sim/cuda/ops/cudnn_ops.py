"""cuDNN's ops, for code that calls them by name. Each is computed by the op that would have chosen it."""

from typing import Any

import torch

from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared.torch_compat import aten_names

__tracebackhide__ = True

aten = torch.ops.aten

_CONVOLUTIONS = aten_names("""
    cudnn_convolution cudnn_convolution_transpose cudnn_convolution_relu cudnn_convolution_add_relu
""")
_SAMPLING = (0, 0, True)  # cuDNN's only way: bilinear, padded with zeros, with the corners aligned


def install(cuda: SimulatedCuda) -> None:
    """Take the place of their kernels."""
    cuda.intercept(_CONVOLUTIONS, _convolution)
    cuda.intercept(["aten::cudnn_grid_sampler"], _sample)
    cuda.intercept(["aten::cudnn_grid_sampler_backward"], _sample_backward)
    cuda.intercept(["aten::cudnn_batch_norm"], _batch_norm)
    cuda.intercept(["aten::cudnn_batch_norm_backward"], _batch_norm_backward)


def _convolution(call: Call, proceed: Proceed) -> Any:
    result = torch.convolution(
        call.argument("self"),
        call.argument("weight"),
        call.optional_argument("bias"),
        call.argument("stride"),
        call.argument("padding"),
        call.argument("dilation"),
        call.has("output_padding"),
        call.optional_argument("output_padding") or [0],
        call.argument("groups"),
    )
    if call.has("z"):
        alpha = call.argument("alpha")
        result.add_(call.argument("z"), alpha=1 if alpha is None else alpha)
    if call.op.base_name.endswith("_relu"):
        result.relu_()
    return result


def _sample(call: Call, proceed: Proceed) -> Any:
    return torch.grid_sampler_2d(call.argument("self"), call.argument("grid"), *_SAMPLING)


def _sample_backward(call: Call, proceed: Proceed) -> Any:
    tensors = map(call.argument, ("grad_output", "self", "grid"))
    return aten.grid_sampler_2d_backward(*tensors, *_SAMPLING, [True, True])


def _batch_norm(call: Call, proceed: Proceed) -> Any:
    """The last result is what cuDNN keeps for its backward pass."""
    return *torch.native_batch_norm(*call.args), call.argument("input").new_empty(0, dtype=torch.uint8)


def _batch_norm_backward(call: Call, proceed: Proceed) -> Any:
    names = ("grad_output", "input", "weight", "running_mean", "running_var", "save_mean", "save_var")
    tensors = map(call.argument, names)
    return aten.native_batch_norm_backward(*tensors, True, call.argument("epsilon"), [True] * 3)

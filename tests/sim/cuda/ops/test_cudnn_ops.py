"""cuDNN's ops, called by name, give the values and gradients of the ops that choose them."""

import pytest
import torch
from torch.nn import functional as F  # noqa: N812

from accel_harness import requires

pytestmark = requires(backend="cuda")

FLAGS = (False, True, False)  # benchmark, deterministic, allow_tf32
CASES = {
    "convolution": (
        lambda x, weight: torch.cudnn_convolution(x, weight, (1, 0), (2, 1), (1, 1), 1, *FLAGS),
        lambda x, weight: F.conv2d(x, weight, stride=(2, 1), padding=(1, 0)),
        (3, 2, 2, 2),
    ),
    "transposed convolution": (
        lambda x, weight: torch.cudnn_convolution_transpose(
            x, weight, (0, 0), (1, 0), (2, 1), (1, 1), 1, *FLAGS
        ),
        lambda x, weight: F.conv_transpose2d(x, weight, stride=(2, 1), output_padding=(1, 0)),
        (2, 3, 2, 2),
    ),
    "grid sampler": (
        torch.cudnn_grid_sampler,
        lambda x, grid: F.grid_sample(x, grid, align_corners=True),
        (2, 3, 3, 2),
    ),
    "batch norm": (
        lambda x, weight: torch.cudnn_batch_norm(x, weight, weight, None, None, True, 0.1, 1e-5)[0],
        lambda x, weight: F.batch_norm(x, None, None, weight, weight, training=True),
        (2,),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_it_gives_what_the_cpu_gives(name):
    def run(function, device):
        moved = [operand.to(device, copy=True).requires_grad_() for operand in operands]
        result = function(*moved)
        return result, *torch.autograd.grad(result.sin().sum(), moved)

    by_name, usual, shape = CASES[name]
    operands = [torch.rand(2, 2, 4, 4, dtype=torch.float64), torch.rand(shape, dtype=torch.float64)]
    torch.testing.assert_close(run(by_name, "cuda"), run(usual, "cpu"), check_device=False)

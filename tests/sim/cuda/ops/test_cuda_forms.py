"""Ops, and forms of ops, that only CUDA has."""

import torch
import torch.nn.functional as F  # noqa: N812

from accel_harness import requires
from support.cuda_rules import ones

pytestmark = requires(backend="cuda")


def test_a_fused_gelu_is_the_approximation():
    x = torch.linspace(-3, 3, 16, dtype=torch.float64, device="cuda").view(4, 4)
    result = torch._addmm_activation(x[0], x, x, use_gelu=True)
    torch.testing.assert_close(result, F.gelu(x @ x + x[0], approximate="tanh"))


def test_cudnn_can_add_to_a_convolution_before_its_relu():
    x = torch.tensor([-4.0, 1.0], device="cuda").view(1, 1, 1, 2)
    options = ([1, 1], [0, 0], [1, 1], 1)
    result = torch.cudnn_convolution_add_relu(x, ones(1, 1, 1, 1), torch.ones_like(x), 2, None, *options)
    assert result.flatten().tolist() == [0, 3]

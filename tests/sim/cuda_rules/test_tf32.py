"""TF32, where a GPU certainly takes it. test_perturb.py has the rest."""

import pytest
import torch
import torch.nn.functional as F  # noqa: N812

from accel_harness import requires
from support.cuda_rules import float32_error

pytestmark = requires(backend="cuda", capability="8.0")


def test_convolutions_round_to_tf32_unless_told_not_to():
    shapes = (8, 64, 16, 16), (64, 64, 3, 3)
    assert 5e-5 < float32_error(F.conv2d, *shapes) < 5e-3
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert float32_error(F.conv2d, *shapes) < 1e-5


@pytest.mark.new_process  # torch refuses to mix these switches
@pytest.mark.parametrize("switch", ["precision", "allow_tf32", "fp32_precision"])
def test_products_round_to_tf32_when_told_to(switch):
    products = [torch.matmul, lambda x, y: F.linear(x[0], y[0], y[0, 0])]
    for product in products:
        assert float32_error(product, (2, 256, 256), (2, 256, 256)) < 1e-5
    if switch == "precision":
        torch.set_float32_matmul_precision("high")
    elif switch == "allow_tf32":
        torch.backends.cuda.matmul.allow_tf32 = True
    else:
        torch.backends.fp32_precision = "tf32"
    for product in products:
        assert 5e-5 < float32_error(product, (2, 256, 256), (2, 256, 256)) < 5e-3


@requires(backend="simcuda")
def test_a_convolution_that_a_gpu_may_compute_exactly_is_exact():
    assert float32_error(F.conv2d, (8, 3, 32, 32), (64, 3, 3, 3)) < 1e-6

"""Scaled float8 products."""

import pytest
import torch

from accel_harness import requires
from support.cuda_rules import ones, refused

pytestmark = [requires(backend="cuda"), pytest.mark.new_process(capability=(9, 0))]


def operands(depth=32, columns=16):
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("needs compute capability 9.0")
    left = torch.arange(16 * depth).view(16, depth) % 4
    right = torch.arange(columns * depth).view(columns, depth) % 3
    return left.cuda().to(torch.float8_e4m3fn), right.cuda().to(torch.float8_e4m3fn).t()


def test_each_row_and_column_may_have_its_own_scale():
    left, right = operands()
    rows = 2.0 ** torch.arange(-8, 8, device="cuda").view(16, 1)
    result = torch._scaled_mm(left, right, rows, rows.t().contiguous(), out_dtype=torch.bfloat16)
    torch.testing.assert_close(result, ((left.float() * rows) @ (right.float() * rows.t())).bfloat16())


def test_a_float8_result_saturates():
    result = torch._scaled_mm(*operands(), 100 * ones(1), ones(1))
    assert result.float().unique().tolist() == [448]


def test_sizes_layouts_and_scales_are_checked():
    left, right = operands()
    with refused("trailing dimension of mat1 to be divisible by 16"):
        torch._scaled_mm(*operands(depth=24), ones(1), ones(1))
    with refused(r"mat2 shape \(32x8\) must be divisible by 16"):
        torch._scaled_mm(*operands(columns=8), ones(1), ones(1))
    with refused("row-major and column-major"):
        torch._scaled_mm(left, right.contiguous(), ones(1), ones(1))
    with refused("CUBLAS_STATUS_NOT_SUPPORTED"):
        torch._scaled_mm(left, right, ones(1), ones(1), out_dtype=torch.float8_e5m2)
    with pytest.raises((RuntimeError, ValueError), match="Invalid scaling configuration"):
        torch._scaled_mm(left, right, ones(16), ones(1))

"""The declared memory and compute capability. A real GPU is held to its own."""

import contextlib

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from torch.nn.attention import SDPBackend, sdpa_kernel

from accel_harness import requires
from support.cuda_rules import ones, refused

pytestmark = requires(backend="cuda")

small_and_old = pytest.mark.new_process(capability=(7, 5), memory=64 * 2**20)


def refused_below(capability, cuda_says):
    if torch.cuda.get_device_capability() < capability:
        return refused(cuda_says)
    return contextlib.nullcontext()


@small_and_old
def test_memory_runs_out_and_the_fix_is_to_free_some():
    free, _ = torch.cuda.mem_get_info()
    size = free * 3 // 5
    first = torch.empty(size, dtype=torch.uint8, device="cuda")
    for allocate in (torch.empty_like, torch.clone, lambda x: x + 1):
        with pytest.raises(torch.OutOfMemoryError, match=r"CUDA out of memory\. Tried to allocate"):
            allocate(first)
    del first
    assert ones(size, dtype=torch.uint8)[-1] == 1


@small_and_old
def test_bfloat16_is_emulated_below_8_0():
    assert torch.cuda.is_bf16_supported()
    assert torch.cuda.is_bf16_supported(including_emulation=False) == (
        torch.cuda.get_device_capability() >= (8, 0)
    )
    x = ones(1, 2, 2)
    with torch.autocast("cuda", torch.bfloat16):
        for product in (torch.matmul, F.conv1d):
            assert product(x, x).dtype is torch.bfloat16


@small_and_old
def test_flash_attention_needs_8_0():
    x = ones(1, 1, 8, 8, dtype=torch.float16)
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION), refused_below((8, 0), "No available kernel"):
        F.scaled_dot_product_attention(x, x, x)
    torch.testing.assert_close(F.scaled_dot_product_attention(x, x, x), x)


def float8_product(first, second):
    x, scale = ones(16, 16), ones(())
    return torch._scaled_mm(x.to(first), x.to(second).T, scale, scale, out_dtype=torch.float32)


def test_float8_products_need_8_9():
    with refused_below((8, 9), "only supported on CUDA devices with compute capability"):
        float8_product(torch.float8_e4m3fn, torch.float8_e4m3fn)


@pytest.mark.new_process(capability=(9, 0))
def test_one_float8_operand_must_be_e4m3():
    with refused("two Float8_e5m2 matrices is not supported|only supported on CUDA devices"):
        float8_product(torch.float8_e5m2, torch.float8_e5m2)
    with refused_below((8, 9), "only supported on CUDA devices"):
        assert float8_product(torch.float8_e4m3fn, torch.float8_e5m2)[0, 0] == 16

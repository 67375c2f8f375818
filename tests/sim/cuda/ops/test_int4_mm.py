"""Products with int4 weights."""

import pytest
import torch

from accel_harness import requires

pytestmark = requires(backend="cuda", capability="8.0")


def pack(values, tiles):
    return torch._convert_weight_to_int4pack((values[:, ::2] << 4 | values[:, 1::2]).byte().cuda(), tiles)


@pytest.mark.parametrize("tiles", [2, 4, 8])
def test_a_product_takes_each_groups_scale_and_zero(tiles):
    values = torch.randint(16, (16, 256))
    scales_and_zeros = torch.randint(-2, 3, (4, 16, 2))
    scales, zeros = scales_and_zeros.repeat_interleave(64, 0).unbind(-1)
    identity = torch.eye(256, dtype=torch.bfloat16, device="cuda")
    product = torch._weight_int4pack_mm(identity, pack(values, tiles), 64, scales_and_zeros.bfloat16().cuda())
    assert torch.equal(product.cpu(), ((values.T - 8) * scales + zeros).bfloat16())


def test_a_word_is_laid_out_as_on_a_gpu():
    values = torch.zeros(3, 32, dtype=torch.int64)
    values[2, [2, 10, 18, 26, 3, 11, 19, 27]] = torch.arange(8)
    words = pack(values, 2)
    assert words.shape == (1, 1, 32, 1)
    assert words.flatten().tolist() == [0] * 9 + [0x76543210] + [0] * 22


def test_only_bfloat16_is_multiplied():
    words = pack(torch.zeros(8, 32, dtype=torch.int64), 2)
    with pytest.raises(RuntimeError, match="kBFloat16"):
        torch._weight_int4pack_mm(torch.ones(1, 32).cuda(), words, 32, torch.ones(1, 8, 2).bfloat16().cuda())

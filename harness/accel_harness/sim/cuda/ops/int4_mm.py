"""Products with int4 weights, packed bit for bit as native/cuda/int4mm.cu packs them for the tensor cores.

A word holds eight values of one row, out of a run of 32: the pair at each of four places, 8 values apart.
Its low half has the first of each pair, and its high half the second.
"""

from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared import placement

__tracebackhide__ = True

_ROWS = 8  # in a tile
_DEPTH = 16  # of a tile
_LANES = 4  # the threads that share a row
_GROUP_SIZES = (32, 64, 128, 256)


def install(cuda: SimulatedCuda) -> None:
    """Take the place of both kernels, on a card that has them."""
    if cuda.options.capability >= (8, 0):
        cuda.intercept(["aten::_convert_weight_to_int4pack"], _pack)
        cuda.intercept(["aten::_weight_int4pack_mm"], _multiply)


def _expect(condition: bool, text: str) -> None:
    if not condition:
        raise RuntimeError(f"Expected {text} to be true, but got false.")


def _shifts(like: Tensor) -> Tensor:
    """Where a word has each value, by its place and by its half of the pair."""
    return torch.arange(0, 32, 4, dtype=torch.int32, device=like.device).view(2, 4).T


def _pack(call: Call, proceed: Proceed) -> Any:
    pairs, tiles = call.argument("self"), call.argument("innerKTiles")
    _expect(pairs.dim() == 2, "in.dim() == 2")
    _expect(pairs.dtype is torch.uint8, "in.dtype() == at::kByte")
    _expect(pairs.is_contiguous(), "in.is_contiguous()")
    _expect(tiles in (2, 4, 8), "innerKTiles == 2 || innerKTiles == 4 || innerKTiles == 8")
    outer, rest = divmod(pairs.size(1) * 2, tiles * _DEPTH)
    _expect(rest == 0, "isEvenDivisor(in.size(1) * 2, innerKTiles * kKTileSize)")

    pairs = torch.nn.functional.pad(pairs, (0, 0, 0, -pairs.size(0) % _ROWS))
    pairs = pairs.view(-1, _ROWS, outer, tiles // 2, 4, _LANES).permute(0, 2, 1, 5, 3, 4)
    values = torch.stack([pairs >> 4, pairs & 15], -1).int()
    words = (values << _shifts(pairs)).sum((-2, -1), dtype=torch.int32)
    return words.flatten(2, 3).contiguous()


def _unpack(words: Tensor) -> Tensor:
    values = (torch.unflatten(words, 2, (_ROWS, _LANES))[..., None, None] >> _shifts(words)) & 15
    return values.permute(0, 2, 1, 4, 5, 3, 6).reshape(words.size(0) * _ROWS, -1)


def _multiply(call: Call, proceed: Proceed) -> Any:
    placement.device_for(call.op, call.args, call.kwargs)
    batch, words, group_size, scales_and_zeros = call.args
    _expect(batch.dtype is torch.bfloat16, "A.dtype() == at::kBFloat16")
    _expect(batch.is_contiguous(), "A.is_contiguous()")
    _expect(batch.dim() == 2, "A.dim() == 2")
    _expect(words.dtype is torch.int32, "B.dtype() == at::kInt")
    _expect(words.dim() == 4, "B.dim() == 4")
    depth = words.size(1) * words.size(3) * 2 * _DEPTH
    _expect(depth == batch.size(1), "B.size(1) == k / (B_innerKTiles * kKTileSize)")
    _expect(group_size in _GROUP_SIZES, " || ".join(f"qGroupSize == {size}" for size in _GROUP_SIZES))
    _expect(depth % group_size == 0, "isEvenDivisor(kTiles * kKTileSize, qGroupSize)")
    _expect(scales_and_zeros.size(1) == words.size(0) * _ROWS, "qScaleAndZeros.size(1) == n")

    scales, zeros = scales_and_zeros.float().transpose(0, 1).split(1, -1)
    groups = torch.unflatten(_unpack(words) - 8, 1, (-1, group_size))
    weight = (groups * scales + zeros).flatten(1).bfloat16()
    return batch @ weight.T

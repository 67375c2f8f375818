"""The dropout inside a fused kernel, which backward draws again from the same seed and offset."""

from collections.abc import Callable, Sequence
from ctypes import c_int, c_int64, c_uint32, c_uint64, c_void_p
from functools import cache, lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from accel_harness.sim.cuda.binding import Shim


class Dropout(NamedTuple):
    """A place in Philox's numbers, from which each score takes one, in the order of the whole matrix."""

    shim: Shim
    probability: float
    seed: int
    subsequence: int
    offset: int

    def after(self, scores: int) -> "Dropout":
        """The place for what follows this many scores."""
        return self._replace(offset=self.offset + scores)

    def uniform(self, shape: Sequence[int], first_score: int = 0) -> Tensor:
        """The numbers of some adjacent scores, on the CPU."""
        numbers = torch.empty(shape, dtype=torch.float32, device="cpu")
        place = (self.seed, self.subsequence, self.offset + first_score)
        _draw(self.shim)(numbers.data_ptr(), numbers.numel(), *place)
        return numbers


@lru_cache(maxsize=8)  # backward asks for the same again
def factors(dropout: Dropout, shape: torch.Size, first_score: int) -> Tensor:
    """What some adjacent weights are multiplied by. The caller must not write to it."""
    kept = dropout.uniform(shape, first_score).gt_(dropout.probability)
    if dropout.probability < 1:
        kept *= 1 / (1 - dropout.probability)
    return kept


def reserve(shim: Shim, device: int, numbers: int) -> tuple[int, int]:
    """Move a device's generator past some numbers. Returns its seed and its earlier offset, as int64."""
    state = (c_int64 * 2)()
    _reserve(shim)(device, numbers, state)
    return state[0], state[1]


@cache
def _reserve(shim: Shim) -> Callable[..., None]:
    return shim.declare("reserve_for_attention", None, c_int, c_uint64, c_void_p)


@cache
def _draw(shim: Shim) -> Callable[..., None]:
    return shim.declare("draw_for_attention", None, c_void_p, c_int64, c_uint64, c_uint32, c_uint64)

"""Which bytes of its storage a tensor covers."""

from math import prod
from typing import NamedTuple

import torch
from torch import Tensor

from accel_harness.sim.shared.torch_compat import C


class Region(NamedTuple):
    """A tensor's layout, in bytes. The last dimension runs over the bytes of one element."""

    offset: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, tensor: Tensor) -> "Region":
        """The region of a dense tensor that is not empty."""
        width = tensor.element_size()
        strides = [stride * width for stride in C.TensorBase.stride(tensor)]
        return cls(int(tensor.storage_offset()) * width, (*C.TensorBase.size(tensor), width), (*strides, 1))

    @property
    def end(self) -> int:
        """Just past its last byte."""
        return (
            self.offset
            + 1
            + sum((size - 1) * step for size, step in zip(self.sizes, self.strides, strict=True))
        )

    @property
    def is_dense(self) -> bool:
        """Whether it covers each byte from its first to its last, once."""
        return 0 not in self.strides and prod(self.sizes) == self.end - self.offset

    def overlaps(self, other: "Region") -> bool:
        """Whether the two share a byte. Two columns of a matrix do not, though each spans the other."""
        if self == other:
            return True
        if self.end <= other.offset or other.end <= self.offset:
            return False
        if self.is_dense and other.is_dense:
            return True
        with C._DisableTorchDispatch(), C.DisableTorchFunction():
            covered = torch.zeros(max(self.end, other.end), dtype=torch.bool, device="cpu")
            covered.as_strided(self.sizes, self.strides, self.offset).fill_(True)
            return bool(covered.as_strided(other.sizes, other.strides, other.offset).any())

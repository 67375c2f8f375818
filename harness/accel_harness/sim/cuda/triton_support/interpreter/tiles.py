"""Tensor descriptors and block pointers: a block at some offsets in a strided tensor."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np

from accel_harness.sim.cuda.triton_support.interpreter.values import BOOL, Shape, Value


@dataclass(frozen=True)
class Tiles:
    """A tensor that is read and written in blocks. Only a block pointer carries its `offsets`."""

    base: Value
    sizes: Sequence[Value]
    strides: Sequence[Value]
    block: Shape
    offsets: Sequence[Value] = ()
    is_signed: bool = True
    pads_with_nan: bool = False
    rounds_to_tf32: bool = False

    def at(self, offsets: Sequence[Value], checked: Container[int] = range(8)) -> tuple[Value, Value]:
        """The pointers of a block, and the mask of those that are inside along the `checked` axes."""
        per_program = (-1,) + (1,) * len(self.block)
        addresses = self.base.data.reshape(per_program)
        inside = np.ones((1,) * len(per_program), bool)
        for axis, length in enumerate(self.block):
            if offsets[axis].shape:  # the rows of a gather or a scatter
                indices = offsets[axis].data[:, :, None].astype(np.int64)
            else:
                steps = np.arange(length).reshape((-1,) + (1,) * (len(self.block) - axis - 1))
                indices = offsets[axis].data.reshape(per_program) + steps
            stride = self.strides[axis].data.reshape(per_program) * self.base.scalar.target.size
            addresses = addresses + indices * stride
            if axis in checked:
                inside = inside & (indices >= 0) & (indices < self.sizes[axis].data.reshape(per_program))
        return Value(addresses, self.base.scalar, self.block), Value(inside, BOOL, self.block)

    def padding(self, is_nan: bool) -> Value | None:
        """What a load gives outside of the tensor."""
        if not is_nan:
            return None
        target = self.base.scalar.target
        return Value(np.full((1,) * (len(self.block) + 1), np.nan, target.dtype), target, self.block)

"""Types and values as Triton's IR has them. Integers have no sign there: each operation chooses one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch

from accel_harness.sim.shared.torch_compat import C

Array = Any  # a NumPy array, of a dtype that is known only at run time
Shape = tuple[int, ...]


class Scalar:
    """The type of an element, for the types that NumPy has."""

    def __init__(self, dtype: Any, stored_as: Any = None) -> None:
        self.dtype = np.dtype(dtype)
        self.stored_as = np.dtype(stored_as or dtype)
        self.size: int = self.stored_as.itemsize
        self.scalar = self
        self.shape: Shape = ()

    def round(self, data: Array) -> Array:
        """The nearest values of this type."""
        return data.astype(self.dtype, copy=False)

    def encode(self, data: Array) -> Array:
        """Values as memory holds them."""
        return data

    def decode(self, stored: Array) -> Array:
        """The values in memory."""
        return stored


class Pointer(Scalar):
    """An address, in bytes."""

    def __init__(self, target: Scalar) -> None:
        super().__init__(np.int64)
        self.target = target


class _BFloat16(Scalar):
    """Its values are held in float32, whose upper half it is."""

    def round(self, data: Array) -> Array:
        values = data.astype(np.float32, copy=False)
        bits = values.view(np.uint32)
        rounded = bits >> 16
        rounded &= 1  # a tie goes to the even neighbour
        rounded += 0x7FFF
        rounded += bits
        rounded &= 0xFFFF0000
        result = rounded.view(np.float32)
        result[np.isnan(values)] = np.nan
        return result

    def encode(self, data: Array) -> Array:
        return (data.view(np.uint32) >> 16).astype(np.uint16)

    def decode(self, stored: Array) -> Array:
        return (stored.astype(np.uint32) << 16).view(np.float32)


class _Float8(Scalar):
    """Its values are held in float32. A conversion saturates, as PTX's `cvt.satfinite` does."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__(np.float32, np.uint8)
        self._torch_dtype = dtype

    def round(self, data: Array) -> Array:
        largest = torch.finfo(self._torch_dtype).max
        return self.decode(self.encode(data.clip(-largest, largest)))

    def encode(self, data: Array) -> Array:
        return with_torch(lambda values: values.to(self._torch_dtype).view(torch.uint8), data)

    def decode(self, stored: Array) -> Array:
        return with_torch(lambda bits: bits.view(self._torch_dtype).float(), stored)


BOOL = Scalar(np.bool_)
INT8 = Scalar(np.int8)
INT16 = Scalar(np.int16)
INT32 = Scalar(np.int32)
INT64 = Scalar(np.int64)
FLOAT8_E4M3 = _Float8(torch.float8_e4m3fn)
FLOAT8_E5M2 = _Float8(torch.float8_e5m2)
BFLOAT16 = _BFloat16(np.float32, np.uint16)
FLOAT16 = Scalar(np.float16)
FLOAT32 = Scalar(np.float32)
FLOAT64 = Scalar(np.float64)
pointer_to = cache(Pointer)


class Block(NamedTuple):
    """The type of a tensor that is not a scalar."""

    scalar: Scalar
    shape: Shape


@dataclass(slots=True, eq=False)
class Value:
    """A scalar or a block, in each program of a batch.

    `data` has an axis for the programs, and then one for each of `shape`. Any of them has length 1 if the
    value does not vary along it. It is never changed in place.
    """

    data: Array
    scalar: Any
    shape: Shape = ()

    def whole(self) -> Array:
        """The data, with each axis of the block at its full length."""
        return spread(self.data, (len(self.data), *self.shape))


class Diverged(BaseException):
    """The programs of a batch cannot go on together. Those with equal `keys` can.

    It is no `Exception`, so that none of Triton's handlers takes it for an error.
    """

    def __init__(self, keys: Array) -> None:
        self.keys = keys


def positions_by_key(keys: Array) -> list[Array]:
    """For each distinct key, from the lowest, the positions that have it."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    return np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1)


def common_value(data: Array) -> Any:
    """The number that all programs have, on which control flow depends. Raises `Diverged`."""
    keys = data.reshape(-1)
    if len(keys) > 1 and (keys != keys[0]).any():
        raise Diverged(keys)
    return keys[0].item()


def spread(data: Array, shape: Shape) -> Array:
    """`np.broadcast_to`, which is slow even where it has nothing to do."""
    if data.shape == shape:
        return data
    return np.broadcast_to(data, shape)


def unsigned(data: Array) -> Array:
    """The same bits as unsigned integers."""
    return data.view(f"u{data.itemsize}")


def with_torch(function: Callable[..., torch.Tensor], *arrays: Array) -> Array:
    """Compute on the CPU what NumPy lacks, unseen by any mode of the code under test."""
    with C.DisableTorchFunction(), C._DisableTorchDispatch(), C._DisableFuncTorch():
        return function(*(torch.from_numpy(np.array(array)) for array in arrays)).numpy()

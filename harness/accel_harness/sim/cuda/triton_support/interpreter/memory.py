"""A kernel's loads, stores and atomics. A stray access would corrupt or crash the process, so it raises."""

from collections.abc import Callable, Iterable
from types import SimpleNamespace

import numpy as np
from torch import Tensor

from accel_harness import incidents
from accel_harness.sim.cuda.triton_support.interpreter.values import (
    BOOL,
    Array,
    Scalar,
    Shape,
    Value,
    positions_by_key,
    spread,
)

__tracebackhide__ = True

# CUDA's allocator takes memory in segments of this size, so a read this close to a tensor rarely faults.
_NEARBY = 2 * 2**20


class KernelError(RuntimeError):
    """A fault of the kernel, and not of the interpreter."""


class Memory:
    """The storages of one launch's tensors. It can take back what a batch of programs has written."""

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        storages = [tensor.untyped_storage() for tensor in tensors]
        self._spans = [(each.data_ptr(), each.data_ptr() + each.nbytes()) for each in storages]
        self._overwritten: list[tuple[Array, Array, Array]] | None = None

    def allow_any_address(self) -> None:
        """Stop checking: the kernel has a pointer from a number, which may be the address of any tensor."""
        self._spans = [(4096, 2**56)]

    def begin(self, may_undo: bool) -> None:
        """Start a batch."""
        self._overwritten = [] if may_undo else None

    def undo(self) -> None:
        """Restore what the batch has overwritten."""
        while self._overwritten:
            window, indices, old = self._overwritten.pop()
            window[indices] = old

    def load(self, pointers: Value, mask: Value | None = None, other: Value | None = None) -> Value:
        """Read. A lane that is masked, or just outside of its tensor, gives `other` or else zero."""
        target = pointers.scalar.target
        shape = _common_shape(pointers, mask, other)
        active = _active_lanes(mask, shape)
        addresses = _select(pointers.data, shape, active)
        found = self._find(addresses, target)
        if found is None:
            if self._strays(addresses, _NEARBY).any():
                raise _illegal_access("read")
            inside = ~self._strays(spread(pointers.data, shape), 0)
            if active is not None:
                inside &= active
            return self.load(pointers, Value(inside, BOOL, pointers.shape), other)
        window, indices = found
        values = target.decode(window.take(indices))
        if active is None:
            return Value(values, target, pointers.shape)
        data = np.zeros(shape, target.dtype)
        if other is not None:
            data[...] = other.data
        data[active] = values
        return Value(data, target, pointers.shape)

    def store(self, pointers: Value, value: Value, mask: Value | None = None) -> None:
        """Write."""
        target = pointers.scalar.target
        shape = _common_shape(pointers, value, mask)
        active = _active_lanes(mask, shape)
        window, indices = self._find_to_write(_select(pointers.data, shape, active), target)
        window[indices] = target.encode(_select(value.data, shape, active))

    def update(
        self,
        programs: int,
        pointers: Value,
        mask: Value | None,
        combine: Callable[..., Array],
        *operands: Value,
    ) -> Value:
        """An atomic: each lane in turn stores `combine(old, *operands)`, and gets the old value."""
        target = pointers.scalar.target
        shape = (programs, *pointers.shape)
        active = np.ones(shape, bool) if mask is None else spread(mask.data, shape)
        window, indices = self._find_to_write(_select(pointers.data, shape, active), target)
        given = [_select(operand.data, shape, active) for operand in operands]
        old = np.empty(len(indices), target.dtype)
        for lanes in _turns(indices):
            old[lanes] = target.decode(window[indices[lanes]])
            new = combine(old[lanes], *(operand[lanes] for operand in given))
            window[indices[lanes]] = target.encode(target.round(new))
        data = np.zeros(shape, target.dtype)
        data[active] = old
        return Value(data, target, pointers.shape)

    def _find(self, addresses: Array, target: Scalar) -> tuple[Array, Array] | None:
        """An array over the memory and the addresses' indices in it, or None if one is out of bounds."""
        if not addresses.size:
            return np.empty(0, target.stored_as), addresses
        lowest = int(addresses.min())
        highest = int(addresses.max())
        is_within_one = any(start <= lowest and highest < end for start, end in self._spans)
        if not is_within_one and self._strays(addresses, 0).any():
            return None
        if np.bitwise_or.reduce(addresses, axis=None) % target.size:
            raise KernelError(
                f"CUDA error: misaligned address. A Triton kernel used an element of {target.size} bytes at "
                "an address that is no multiple of that.\n"
                "Likely fix: check the offset of a pointer that you cast."
            )
        interface = {
            "version": 3,
            "data": (lowest, False),
            "shape": ((highest - lowest) // target.size + 1,),
            "typestr": target.stored_as.str,
        }
        indices = addresses - lowest
        indices >>= target.size.bit_length() - 1
        return np.asarray(SimpleNamespace(__array_interface__=interface)), indices

    def _find_to_write(self, addresses: Array, target: Scalar) -> tuple[Array, Array]:
        found = self._find(addresses, target)
        if found is None:
            error = _illegal_access("wrote")
            incidents.record(incidents.Kind.FINDING, str(error))  # a GPU may let it pass
            raise error
        window, indices = found
        if self._overwritten is not None:
            self._overwritten.append((window, indices, window.take(indices)))
        return found

    def _strays(self, addresses: Array, slack: int) -> Array:
        strays = np.ones(addresses.shape, dtype=bool)
        for start, end in self._spans:
            if start:  # an empty tensor has a null pointer, and nothing is near that
                strays &= (addresses < start - slack) | (addresses >= end + slack)
        return strays


def _common_shape(*values: Value | None) -> Shape:
    shapes = [value.data.shape for value in values if value is not None]
    return tuple(map(max, zip(*shapes, strict=True)))


def _active_lanes(mask: Value | None, shape: Shape) -> Array | None:
    """None stands for all of them."""
    if mask is None or mask.data.all():
        return None
    return spread(mask.data, shape)


def _select(data: Array, shape: Shape, active: Array | None) -> Array:
    data = spread(data, shape)
    return data if active is None else data[active]


def _turns(indices: Array) -> list[Array]:
    """Lanes in groups, within which no index repeats. Lanes with one index come in their order."""
    order = np.argsort(indices, kind="stable")
    ordered = indices[order]
    turn = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    return [order[positions] for positions in positions_by_key(turn)]


def _illegal_access(verb: str) -> KernelError:
    return KernelError(
        f"CUDA error: an illegal memory access was encountered. A Triton kernel {verb} outside all of its "
        "tensors.\nLikely fix: check the mask and the strides of that load or store."
    )

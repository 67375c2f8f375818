"""Reductions, scans and `tl.map_elementwise`, which apply a kernel's function of scalars to a block.

The function is given all of the elements at once, in the place of a batch's programs.
"""

from collections.abc import Callable, Sequence

import numpy as np

from accel_harness.sim.cuda.triton_support.interpreter.values import Diverged, Value, positions_by_key

__tracebackhide__ = True

ScalarFunction = Callable[[Sequence[Value]], list[Value]]


def reduce_natively(ufunc: np.ufunc, value: Value, axis: int) -> Value:
    """A sum, a minimum or a maximum."""
    dtype = np.float32 if value.data.dtype == np.float16 else value.data.dtype
    data = ufunc.reduce(value.whole(), axis + 1, dtype=dtype)
    return Value(value.scalar.round(data), value.scalar, data.shape[1:])


def reduce(combine: ScalarFunction, values: Sequence[Value], axis: int) -> list[Value]:
    """Combine neighbours until one element is left. A block's length is a power of two."""
    values = [_move_axis(value, axis, -1) for value in values]
    while values[0].shape[-1] > 1:
        values = apply(combine, _each(values, slice(0, None, 2)) + _each(values, slice(1, None, 2)))
    return _each(values, 0)


def scan(combine: ScalarFunction, values: Sequence[Value], axis: int, reverse: bool) -> list[Value]:
    """Combine each element with the one at a distance before it, which doubles at each step."""
    direction = slice(None, None, -1 if reverse else 1)
    values = _each([_move_axis(value, axis, -1) for value in values], direction)
    distance = 1
    while distance < values[0].shape[-1]:
        tails = apply(combine, _each(values, slice(-distance)) + _each(values, slice(distance, None)))
        heads = _each(values, slice(distance))
        values = [_concatenate(head, tail) for head, tail in zip(heads, tails, strict=True)]
        distance *= 2
    return [_move_axis(value, -1, axis) for value in _each(values, direction)]


def apply(function: ScalarFunction, values: Sequence[Value]) -> list[Value]:
    """The function's results for each element of some blocks of one shape."""
    arrays = np.broadcast_arrays(*(value.whole() for value in values))
    lanes = [Value(array.reshape(-1), value.scalar) for array, value in zip(arrays, values, strict=True)]
    shape = arrays[0].shape
    return [Value(each.data.reshape(shape), each.scalar, shape[1:]) for each in _on_lanes(function, lanes)]


def _on_lanes(function: ScalarFunction, lanes: list[Value]) -> list[Value]:
    count = len(lanes[0].data)
    try:
        return [Value(np.broadcast_to(result.data, count), result.scalar) for result in function(lanes)]
    except Diverged as diverged:
        if len(diverged.keys) != count:  # it is the programs that differ, and not the elements
            raise
        groups = positions_by_key(diverged.keys)
    parts = [
        _on_lanes(function, [Value(lane.data[group], lane.scalar) for lane in lanes]) for group in groups
    ]
    order = np.argsort(np.concatenate(groups))
    results = []
    for pieces in zip(*parts, strict=True):
        results.append(Value(np.concatenate([piece.data for piece in pieces])[order], pieces[0].scalar))
    return results


def _move_axis(value: Value, source: int, destination: int) -> Value:
    """Axes are the block's, and -1 is its last."""
    source, destination = (axis % len(value.shape) + 1 for axis in (source, destination))
    data = np.moveaxis(value.whole(), source, destination)
    return Value(data, value.scalar, data.shape[1:])


def _each(values: Sequence[Value], index: slice | int) -> list[Value]:
    """Index the last axis of each."""
    parts = []
    for value in values:
        data = value.data[..., index]
        parts.append(Value(data, value.scalar, data.shape[1:]))
    return parts


def _concatenate(head: Value, tail: Value) -> Value:
    start = np.broadcast_to(head.data, (len(tail.data), *head.shape))
    data = np.concatenate([start, tail.data], axis=-1)
    return Value(data, head.scalar, data.shape[1:])

"""The operations of Triton's IR builder (`python/src/ir.cc`), computed for a batch of programs at once.

Arguments that only tune a GPU, such as cache policies and memory orders, come last and are dropped.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from accel_harness.sim.cuda.triton_support.interpreter import libdevice, products, values
from accel_harness.sim.cuda.triton_support.interpreter.memory import KernelError, Memory
from accel_harness.sim.cuda.triton_support.interpreter.tiles import Tiles
from accel_harness.sim.cuda.triton_support.interpreter.values import (
    BOOL,
    INT32,
    INT64,
    Array,
    Block,
    Diverged,
    Scalar,
    Shape,
    Value,
    spread,
    unsigned,
)

__tracebackhide__ = True

# The most elements in one value of a batch. Fewer cost more Python, and more fall out of the CPU's caches.
_LANES = 2**18


def _constant(scalar: Scalar, number: Any) -> Value:
    if scalar.dtype.kind == "i":
        return Value(np.array([int(number) % 2**64], np.uint64).astype(scalar.dtype), scalar)
    return Value(scalar.round(np.array([number])), scalar)


def _elementwise(function: Callable[..., Array], *operands: Value) -> Value:
    first = operands[0]
    arrays = [operand.data for operand in operands]
    if first.scalar is BOOL:  # an integer of one bit, which wraps around
        return Value((function(*map(unsigned, arrays)) & 1).astype(bool), BOOL, first.shape)
    return Value(first.scalar.round(function(*arrays)), first.scalar, first.shape)


def _comparison(function: Callable[..., Array], left: Value, right: Value) -> Value:
    return Value(function(left.data, right.data), BOOL, left.shape)


def _without_sign(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda *arrays: function(*map(unsigned, arrays))


def _divide_toward_zero(left: Array, right: Array) -> Array:
    return (left - np.fmod(left, right)) // right


def _high_half_of_product(left: Array, right: Array) -> Array:
    wider = object if left.itemsize == 8 else np.uint64
    return ((left.astype(wider) * right.astype(wider)) >> (8 * left.itemsize)).astype(left.dtype)


def _ignore(*arguments: object) -> None:
    pass


_TYPES = {
    "int1": BOOL,
    "int8": values.INT8,
    "int16": values.INT16,
    "int32": INT32,
    "int64": INT64,
    "fp8e4nv": values.FLOAT8_E4M3,
    "fp8e5": values.FLOAT8_E5M2,
    "bf16": values.BFLOAT16,
    "half": values.FLOAT16,
    "float": values.FLOAT32,
    "double": values.FLOAT64,
}
_CONSTANTS = {
    **_TYPES,
    **{f"uint{bits}": _TYPES[f"int{bits}"] for bits in (8, 16, 32, 64)},
    "fp16": values.FLOAT16,
    "fp32": values.FLOAT32,
    "fp64": values.FLOAT64,
}
_ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "add fadd": np.add,
    "sub fsub": np.subtract,
    "mul fmul": np.multiply,
    "fdiv precise_divf approx_divf": np.divide,
    "sdiv": _divide_toward_zero,
    "udiv": _without_sign(np.floor_divide),
    "srem frem": np.fmod,
    "urem": _without_sign(np.fmod),
    "umulhi": _without_sign(_high_half_of_product),
    "fma": libdevice.fma,
    "fneg": np.negative,
    "iabs fabs": np.abs,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "ashr": np.right_shift,
    "lshr": _without_sign(np.right_shift),
    "minsi minimumf": np.minimum,
    "maxsi maximumf": np.maximum,
    "minui": _without_sign(np.minimum),
    "maxui": _without_sign(np.maximum),
    "minnumf": np.fmin,
    "maxnumf": np.fmax,
    "precise_sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    **{
        name: libdevice.find(name)
        for name in ["ceil", "cos", "erf", "exp", "exp2", "floor", "log", "log2", "sin", "sqrt"]
    },
}
_COMPARISONS: dict[str, Callable[..., Array]] = {
    "icmpEQ fcmpOEQ": np.equal,
    "icmpNE fcmpUNE": np.not_equal,
    "icmpSLT fcmpOLT": np.less,
    "icmpSLE fcmpOLE": np.less_equal,
    "icmpSGT fcmpOGT": np.greater,
    "icmpSGE fcmpOGE": np.greater_equal,
    "icmpULT": _without_sign(np.less),
    "icmpULE": _without_sign(np.less_equal),
    "icmpUGT": _without_sign(np.greater),
    "icmpUGE": _without_sign(np.greater_equal),
}
_ATOMICS: dict[str, Callable[[Array, Array], Array]] = {
    "ADD": np.add,
    "FADD": np.add,
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "MIN": np.minimum,
    "MAX": np.maximum,
    "UMIN": _without_sign(np.minimum),
    "UMAX": _without_sign(np.maximum),
    "XCHG": lambda old, new: new,
}


class Builder:
    """Computes for the programs with these numbers, in which the grid's first axis counts fastest."""

    def __init__(self, options: Any, codegen_fns: Any, memory: Memory, grid: Shape, programs: Array) -> None:
        self.options = options
        self.codegen_fns = codegen_fns
        self.programs = programs
        self.printed: list[str] = []
        self._memory = memory
        self._grid = grid

    def __getattr__(self, name: str) -> NoReturn:
        raise NotImplementedError(name.removeprefix("create_"))

    get_cache_policy = create_assume = create_barrier = _ignore
    create_grid_dependency_wait = create_grid_dependency_launch_dependents = _ignore

    # Types and constants

    def get_ptr_ty(self, target: Scalar, address_space: object) -> Scalar:
        return values.pointer_to(target)

    def get_block_ty(self, scalar: Scalar, shape: Sequence[int]) -> Block:
        return Block(scalar, self._fit(shape))

    def get_null_value(self, scalar: Scalar) -> Value:
        return _constant(scalar, 0)

    def get_all_ones_value(self, scalar: Scalar) -> Value:
        return _constant(scalar, -1)

    def create_get_program_id(self, axis: int) -> Value:
        numbers = self.programs // math.prod(self._grid[:axis]) % self._grid[axis]
        return Value(numbers.astype(np.int32), INT32)

    def create_get_num_programs(self, axis: int) -> Value:
        return _constant(INT32, self._grid[axis])

    def create_make_range(self, block: Block, start: int, end: int) -> Value:
        return Value(np.arange(start, end, dtype=np.int32)[None], INT32, block.shape)

    def _fit(self, shape: Sequence[int]) -> Shape:
        """The shape of a new block. If the batch is too large for it, that is split."""
        lengths = tuple(map(int, shape))
        most_programs = max(1, _LANES // math.prod(lengths))
        if len(self.programs) > most_programs:
            raise Diverged(np.arange(len(self.programs)) // most_programs)
        return lengths

    # Conversions

    def create_fp_to_fp(self, value: Value, to: Block, rounding: Any = None) -> Value:
        data = to.scalar.round(value.data)
        if rounding is not None and rounding.name == "RTZ":
            stored = to.scalar.encode(data)
            went_up = np.abs(data) > np.abs(value.data)
            data = to.scalar.decode((unsigned(stored) - went_up).view(stored.dtype))
        return Value(data, to.scalar, value.shape)

    create_fp_ext = create_fp_trunc = create_si_to_fp = create_ptr_to_int = create_fp_to_fp

    def create_int_cast(self, value: Value, to: Block, is_signed: bool = False) -> Value:
        data = value.data if is_signed else unsigned(value.data)
        return Value(to.scalar.round(data), to.scalar, value.shape)

    create_ui_to_fp = create_int_cast

    def create_fp_to_si(self, value: Value, to: Block) -> Value:
        return _saturate(value, to.scalar, "i")

    def create_fp_to_ui(self, value: Value, to: Block) -> Value:
        return _saturate(value, to.scalar, "u")

    def create_bitcast(self, value: Value, to: Block) -> Value:
        stored = value.scalar.encode(value.data).view(to.scalar.stored_as)
        return Value(to.scalar.decode(stored), to.scalar, value.shape)

    def create_int_to_ptr(self, value: Value, to: Block) -> Value:
        self._memory.allow_any_address()
        return self.create_int_cast(value, to)

    # Arithmetic that the tables above do not cover

    def create_select(self, condition: Value, chosen: Value, other: Value) -> Value:
        return Value(np.where(condition.data, chosen.data, other.data), chosen.scalar, chosen.shape)

    def create_clampf(self, value: Value, lowest: Value, highest: Value, propagate_nan: Any) -> Value:
        if propagate_nan.name == "NONE":
            return _elementwise(np.fmin, _elementwise(np.fmax, value, lowest), highest)
        return _elementwise(np.clip, value, lowest, highest)

    def create_extern_elementwise(
        self, library: str, path: str, symbol: str, operands: list[Value], to: Block, is_pure: bool
    ) -> Value:
        data = libdevice.find(symbol)(*(operand.data for operand in operands))
        return Value(to.scalar.round(data), to.scalar, to.shape)

    def create_dot(self, left: Value, right: Value, total: Value, precision: Any, *tuning: object) -> Value:
        return products.dot(left, right, total, tf32=precision.name == "TF32" and self.options.has_tf32)

    def create_dot_scaled(self, *arguments: Any) -> Value:
        left, left_scale, _, right, right_scale, _, _, left_along_k, right_along_k, total = arguments
        rows = products.scaled(left.whole(), left_scale, left_along_k)
        columns = products.scaled(right.whole().swapaxes(-1, -2), right_scale, right_along_k)
        return products.multiply_add(rows, columns.swapaxes(-1, -2), total)

    def create_histogram(self, value: Value, bins: int, mask: Value | None) -> Value:
        shape = self._fit([bins])
        data = value.whole()
        if mask is not None:
            data = np.where(mask.data, data, -1)
        counts = [np.bincount(row[(row >= 0) & (row < bins)], minlength=bins) for row in data]
        return Value(np.array(counts, np.int32), INT32, shape)

    # Shapes

    def create_splat(self, block: Block, value: Value) -> Value:
        return Value(value.data.reshape((-1,) + (1,) * len(block.shape)), value.scalar, block.shape)

    def create_unsplat(self, value: Value) -> Value:
        return Value(value.data.reshape(-1), value.scalar)

    def create_broadcast(self, value: Value, shape: Sequence[int]) -> Value:
        return Value(value.data, value.scalar, self._fit(shape))

    def create_expand_dims(self, value: Value, axis: int) -> Value:
        data = value.data[(slice(None),) * (axis + 1) + (None,)]
        return Value(data, value.scalar, (*value.shape[:axis], 1, *value.shape[axis:]))

    def create_reshape(self, value: Value, shape: Sequence[int], may_reorder: bool) -> Value:
        return _like(value, value.whole().reshape(-1, *shape))

    def create_trans(self, value: Value, order: Sequence[int]) -> Value:
        data = value.data.transpose(0, *(axis + 1 for axis in order))
        return Value(data, value.scalar, tuple(value.shape[axis] for axis in order))

    def create_cat(self, left: Value, right: Value) -> Value:
        return _like(left, np.concatenate(np.broadcast_arrays(left.whole(), right.whole()), axis=1))

    def create_join(self, left: Value, right: Value) -> Value:
        return _like(left, np.stack(np.broadcast_arrays(left.whole(), right.whole()), axis=-1))

    def create_split(self, value: Value) -> tuple[Value, Value]:
        data = value.whole()
        return _like(value, data[..., 0]), _like(value, data[..., 1])

    def create_gather(self, source: Value, indices: Value, axis: int) -> Value:
        within = indices.whole() % source.shape[axis]  # a GPU gives some value for an index out of range
        return _like(source, np.take_along_axis(source.whole(), within, axis + 1))

    # Memory

    def create_addptr(self, pointers: Value, offsets: Value) -> Value:
        steps = np.multiply(offsets.data, pointers.scalar.target.size, dtype=np.int64)
        return Value(pointers.data + steps, pointers.scalar, pointers.shape)

    def create_load(self, pointers: Value, *tuning: object) -> Value:
        return self._memory.load(pointers)

    def create_masked_load(self, pointers: Value, mask: Value, other: Value | None, *tuning: object) -> Value:
        return self._memory.load(pointers, mask, other)

    def create_atomic_load(self, pointers: Value, mask: Value, *tuning: object) -> Value:
        return self._memory.load(pointers, mask)

    def create_store(self, pointers: Value, value: Value, *tuning: object) -> None:
        self._memory.store(pointers, value)

    def create_masked_store(self, pointers: Value, value: Value, mask: Value, *tuning: object) -> None:
        self._memory.store(pointers, value, mask)

    create_atomic_store = create_masked_store

    def create_atomic_rmw(
        self, kind: Any, pointers: Value, value: Value, mask: Value, *tuning: object
    ) -> Value:
        return self._memory.update(len(self.programs), pointers, mask, _ATOMICS[kind.name], value)

    def create_atomic_cas(self, pointers: Value, expected: Value, value: Value, *tuning: object) -> Value:
        def swap(old: Array, wanted: Array, new: Array) -> Array:
            return np.where(unsigned(old) == unsigned(wanted), new, old)

        return self._memory.update(len(self.programs), pointers, None, swap, expected, value)

    def create_make_tensor_descriptor(
        self,
        base: Value,
        sizes: list[Value],
        strides: list[Value],
        block: list[int],
        signed: bool,
        padding: Any,
    ) -> Tiles:
        pads_with_nan = padding.name == "PAD_NAN"
        return Tiles(base, sizes, strides, self._fit(block), pads_with_nan=pads_with_nan, is_signed=signed)

    def create_descriptor_load(self, tiles: Tiles, offsets: list[Value], *tuning: object) -> Value:
        value = self._memory.load(*tiles.at(offsets), tiles.padding(tiles.pads_with_nan))
        if tiles.rounds_to_tf32:
            return _elementwise(products.round_to_tf32, value)
        return value

    def create_descriptor_store(self, tiles: Tiles, value: Value, offsets: list[Value]) -> None:
        pointers, mask = tiles.at(offsets)
        self._memory.store(pointers, value, mask)

    def create_descriptor_reduce(self, kind: Any, tiles: Tiles, value: Value, offsets: list[Value]) -> None:
        combine = _ATOMICS[kind.name]
        if value.scalar.dtype.kind == "i" and not tiles.is_signed:
            combine = _without_sign(combine)
        self._memory.update(len(self.programs), *tiles.at(offsets), combine, value)

    def create_descriptor_gather(self, tiles: Tiles, rows: Value, column: Value, block: Block) -> Value:
        return self.create_descriptor_load(replace(tiles, block=block.shape), [rows, column])

    def create_descriptor_scatter(self, tiles: Tiles, value: Value, rows: Value, column: Value) -> None:
        self.create_descriptor_store(replace(tiles, block=value.shape), value, [rows, column])

    # Block pointers, which from Triton 3.8 are made of the operations above

    def create_make_block_ptr(
        self, base: Value, sizes: list[Value], strides: list[Value], offsets: list[Value], *layout: list[int]
    ) -> Tiles:
        return Tiles(base, sizes, strides, self._fit(layout[0]), offsets)

    def create_advance(self, tiles: Tiles, steps: list[Value]) -> Tiles:
        return replace(tiles, offsets=list(map(self.create_add, tiles.offsets, steps)))

    def create_tensor_pointer_load(
        self, tiles: Tiles, checked: list[int], padding: Any, *tuning: object
    ) -> Value:
        is_nan = padding is not None and padding.name == "PAD_NAN"
        return self._memory.load(*tiles.at(tiles.offsets, checked), tiles.padding(is_nan))

    def create_tensor_pointer_store(
        self, tiles: Tiles, value: Value, checked: list[int], *tuning: object
    ) -> None:
        pointers, mask = tiles.at(tiles.offsets, checked)
        self._memory.store(pointers, value, mask)

    # Debugging

    def create_assert(self, condition: Value, message: str) -> None:
        if not condition.data.all():
            raise KernelError(f"CUDA error: device-side assert triggered. A Triton kernel says: {message}")

    def create_print(self, prefix: str, in_hex: bool, operands: list[Value], signed: list[bool]) -> None:
        ids = np.stack([self.create_get_program_id(axis).data for axis in range(3)], axis=1).tolist()
        for position, program in enumerate(ids):
            texts = []
            for operand, is_signed in zip(operands, signed, strict=True):
                data = spread(operand.data, (len(ids), *operand.shape))[position, ...]
                if in_hex:
                    data = np.vectorize(hex)(unsigned(operand.scalar.encode(data)))
                elif data.dtype.kind == "i" and not is_signed:
                    data = unsigned(data)
                texts.append(str(data))
            self.printed.append(f"pid {tuple(program)}{prefix}{' '.join(texts)}")


def _like(value: Value, data: Array) -> Value:
    return Value(data, value.scalar, data.shape[1:])


def _saturate(value: Value, to: Scalar, kind: str) -> Value:
    """PTX's conversion of a float: clamped to an integer of at least 16 bits, with 0 for NaN."""
    integer = np.iinfo(f"{kind}{max(to.size, 2)}")
    data = np.nan_to_num(value.data.astype(np.float64)).clip(min=integer.min)
    result = np.where(data >= integer.max, integer.dtype.type(integer.max), data.astype(integer.dtype))
    return Value(to.round(result), to, value.shape)


def _add_methods_from_the_tables() -> None:
    methods: dict[str, Callable[..., Any]] = {}
    for name, scalar in _TYPES.items():
        methods[f"get_{name}_ty"] = partial(getattr, scalar, "scalar")
    for name, scalar in _CONSTANTS.items():
        methods[f"get_{name}"] = partial(_constant, scalar)
    for apply, table in ((_elementwise, _ELEMENTWISE), (_comparison, _COMPARISONS)):
        for names, function in table.items():
            for name in names.split():
                methods[f"create_{name}"] = partial(apply, function)
    for name, method in methods.items():
        setattr(Builder, name, staticmethod(method))


_add_methods_from_the_tables()

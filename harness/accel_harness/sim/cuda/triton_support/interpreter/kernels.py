"""Running a grid of programs.

Python's share of the time is the same for one program as for many, so they run in batches, in lockstep. If
the programs of a batch take different paths, what it has written is undone, and it is split by path. A GPU
promises no order among programs, so each of these schedules is one that it could take.
"""

import heapq
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor

from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.cuda.triton_support.interpreter.builder import Builder
from accel_harness.sim.cuda.triton_support.interpreter.frontend import Frontend, as_python, normalize
from accel_harness.sim.cuda.triton_support.interpreter.memory import KernelError, Memory
from accel_harness.sim.cuda.triton_support.interpreter.values import (
    Array,
    Diverged,
    Shape,
    Value,
    positions_by_key,
)
from accel_harness.sim.cuda.triton_support.triton_modules import compiler, language, str_to_ty
from accel_harness.sim.exceptions import limit

__tracebackhide__ = True


class Kernel:
    """One specialization of a kernel, as the compiler saw it."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self.name: str = source.fn.__name__
        self._source = source
        self._has_unknown_bounds = False  # whether a pointer came from something other than a tensor
        self._options = SimpleNamespace(**metadata._asdict())
        self._options.sanitize_overflow &= metadata.debug  # it adds asserts, which only debug mode keeps
        self._options.has_tf32 = metadata.target.arch >= 80
        self._codegen_fns = compiler.make_backend(metadata.target).get_codegen_implementation(self._options)

    @np.errstate(all="ignore")
    def bind(self, arguments: Sequence[Any]) -> list[Any]:
        """A launch's arguments as Triton's values. They hold addresses, and no tensor."""
        frontend = Frontend(self._builder(Memory([]), (1, 1, 1), np.zeros(1)))
        values = []
        for position, (name, argument) in enumerate(zip(self._source.fn.arg_names, arguments, strict=True)):
            kind = self._source.signature.get(name, "constexpr")
            values.append(self._convert(frontend.semantic, (position,), kind, argument))
        return values

    @np.errstate(all="ignore")  # a GPU overflows and divides by zero in silence
    def run(self, grid: Shape, values: list[Any], tensors: list[Tensor]) -> None:
        """Run every program, on the memory of these tensors."""
        memory = Memory(tensors)
        if self._has_unknown_bounds:
            memory.allow_any_address()
        batches: list[tuple[int, Array]] = [(0, np.arange(math.prod(grid)))]  # a heap, by the first program
        while batches:
            _, programs = heapq.heappop(batches)
            memory.begin(may_undo=len(programs) > 1)
            try:
                self._run_batch(self._builder(memory, grid, programs), values)
            except Diverged as diverged:
                memory.undo()
                for positions in positions_by_key(diverged.keys):
                    heapq.heappush(batches, (programs[positions[0]], programs[positions]))

    def _builder(self, memory: Memory, grid: Shape, programs: Array) -> Builder:
        return Builder(self._options, self._codegen_fns, memory, grid, programs)

    def _run_batch(self, builder: Builder, values: list[Any]) -> None:
        try:
            as_python(self._source.fn)(Frontend(builder), *values)
        except (KernelError, MemoryError, Warning):
            _print(builder.printed)
            raise
        except Exception as error:  # the compiler found no fault, so it is ours
            raise limit(NAME, f"interpret the Triton kernel {self.name} ({error!r})") from error
        _print(builder.printed)

    def _convert(self, semantic: Any, path: tuple[int, ...], kind: Any, argument: Any) -> Any:
        """`kind` is the argument's part of the signature, such as "*fp32", or a tuple of such."""
        if path in self._source.constants:
            return normalize(self._source.constants[path])
        if isinstance(kind, tuple):
            items = []
            for index, item in enumerate(argument):
                items.append(self._convert(semantic, (*path, index), kind[index], item))
            fields = getattr(argument, "_fields", None)
            return language.tuple(items, language.tuple_type([item.type for item in items], fields))
        dtype = _parse_type(kind)
        if kind.startswith("tensordesc"):
            return self._descriptor(semantic, dtype.block_type.element_ty, argument)
        if dtype.is_ptr():
            return self._pointer(semantic, dtype, argument)
        return semantic.scalar_constant(argument, dtype)

    def _pointer(self, semantic: Any, dtype: Any, argument: Any) -> Any:
        if not isinstance(getattr(argument, "base", argument), Tensor):
            self._has_unknown_bounds = True
        address = argument.data_ptr() if hasattr(argument, "data_ptr") else argument or 0
        return language.tensor(Value(np.array([address], np.int64), dtype.to_ir(semantic.builder)), dtype)

    def _descriptor(self, semantic: Any, element: Any, argument: Any) -> Any:
        base = self._pointer(semantic, language.pointer_type(element), argument.base)
        descriptor = semantic.make_tensor_descriptor(
            base, list(argument.shape), list(argument.strides), list(argument.block_shape), argument.padding
        )
        if getattr(argument, "round_f32_to_tf32", False):
            descriptor.handle = replace(descriptor.handle, rounds_to_tf32=True)
        return descriptor


@cache
def _parse_type(kind: str) -> Any:
    return str_to_ty(kind, None)


def _print(lines: list[str]) -> None:
    for line in lines:
        print(line)

"""A launch of a compiled kernel: what Triton's launcher and CUDA's driver check, and then the run."""

import math
import operator
from functools import partial
from importlib.util import find_spec
from typing import Any

from torch import Tensor

from accel_harness.sim.cuda.api import cuda_graphs
from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.cuda.seams import SimulatedCuda, TritonLaunch
from accel_harness.sim.cuda.triton_support.triton_modules import allocation, compiler
from accel_harness.sim.exceptions import limit
from accel_harness.sim.shared.torch_compat import called_by_torch

__tracebackhide__ = True

_LARGEST_GRID = (2**31 - 1, 65535, 65535)  # CUDA's programming guide, "Technical Specifications"


class Launcher:
    """Stands for Triton's `CudaLauncher`. There is one for each specialization of a kernel."""

    def __init__(self, cuda: SimulatedCuda, source: Any, metadata: Any) -> None:
        if not isinstance(source, compiler.ASTSource) or source.fn.is_gluon():
            raise limit(NAME, "run a Triton kernel that is written in Gluon or in IR")
        if find_spec("numpy") is None:
            raise limit(NAME, "run a Triton kernel without numpy")
        from accel_harness.sim.cuda.triton_support.interpreter.kernels import Kernel

        self._cuda = cuda
        self._metadata = metadata
        self._kernel = Kernel(source, metadata)

    @called_by_torch
    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: int,
        function: int,
        packed_metadata: object,
        launch_metadata: object,
        enter_hook: Any,
        exit_hook: Any,
        *arguments: Any,
    ) -> None:
        """Launch a grid of programs, or record the launch in a capture."""
        grid = (operator.index(x), operator.index(y), operator.index(z))
        self._allocate_scratch(grid, stream)
        if enter_hook is not None:
            enter_hook(launch_metadata)
        tensors = self._checked_tensors(arguments)
        if min(grid) > 0:
            if any(size > largest for size, largest in zip(grid, _LARGEST_GRID, strict=True)):
                raise RuntimeError(
                    f"Triton Error [CUDA]: invalid argument. The grid is {grid}, and the largest is "
                    f"{_LARGEST_GRID}.\nLikely fix: put the largest dimension first."
                )
            run = partial(self._kernel.run, grid, self._kernel.bind(arguments))
            cuda_graphs.run_or_record(run, tensors)
        if exit_hook is not None:
            exit_hook(launch_metadata)

    def _allocate_scratch(self, grid: tuple[int, ...], stream: int) -> None:
        """The memory is not used here, but this raises unless `triton.set_allocator` was called."""
        metadata = self._metadata
        if metadata.global_scratch_size:
            size = math.prod(grid) * metadata.num_ctas * metadata.global_scratch_size
            allocation._allocator.get()(size, metadata.global_scratch_align, stream)

    def _checked_tensors(self, arguments: tuple[Any, ...]) -> list[Tensor]:
        by_position = {}
        tensors = []
        for position, value in enumerate(arguments):
            for tensor in _tensors_behind(value):
                if tensor.untyped_storage().device.type == "meta":
                    raise limit(NAME, "trace a launch of a Triton kernel with tensors that have no data")
                if tensor.is_cpu and tensor.numel() and not tensor.is_pinned():
                    raise ValueError(
                        f"Pointer argument (at {position}) cannot be accessed from Triton (cpu tensor?)"
                    )
                by_position[position] = tensor
                tensors.append(tensor)
        for check in self._cuda.triton_checks:
            check(TritonLaunch(self._kernel.name, by_position))
        return tensors


def _tensors_behind(value: object) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, tuple):
        return [tensor for item in value for tensor in _tensors_behind(item)]
    base = getattr(value, "base", None)  # a TensorDescriptor or a TensorWrapper, or one over the other
    return [] if base is None else _tensors_behind(base)

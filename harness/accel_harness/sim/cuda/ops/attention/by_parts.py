"""Kernels that, as on CUDA, only call other ops. So each part counts in memory, in captures and in races."""

from collections.abc import Callable
from typing import Any

from accel_harness.sim.cuda.calls import Call
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared.torch_compat import C, called_by_torch, register_kernel

__tracebackhide__ = True


def register(cuda: SimulatedCuda, key: str, kernels: dict[str, Callable[[Call], object]]) -> None:
    """Give some of aten's ops, by their short names, such a kernel for a dispatch key."""
    for name, kernel in kernels.items():
        register_kernel(f"aten::{name}", key, _given_a_call(cuda, f"aten::{name}", kernel))


def _given_a_call(cuda: SimulatedCuda, name: str, kernel: Callable[[Call], object]) -> Callable[..., Any]:
    @called_by_torch
    def run(*args: Any, **kwargs: Any) -> object:
        with C.DisableTorchFunction():
            return kernel(Call(cuda.kernel.operator(name), args, kwargs))

    return run

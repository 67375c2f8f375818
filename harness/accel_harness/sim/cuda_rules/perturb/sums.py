"""Sums by atomics. CUDA adds in whatever order its threads finish, so each call rounds in its own way."""

from functools import partial
from typing import Any

import torch

from accel_harness.sim.cuda.seams import Call, Proceed, SimulatedCuda
from accel_harness.sim.shared.op_selection import rows_to_intercept
from accel_harness.sim.shared.op_table import Unspecified

__tracebackhide__ = True

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128)


def install(cuda: SimulatedCuda) -> None:
    """Put a handler before each op that adds through an index."""
    adding = [row.op for row in rows_to_intercept("unspecified") if row.value is Unspecified.ORDER_OF_SUMS]
    cuda.intercept(adding, partial(_add_shuffled, cuda, torch.Generator().manual_seed(0)), dtypes=_FLOATS)


def _add_shuffled(cuda: SimulatedCuda, generator: torch.Generator, call: Call, proceed: Proceed) -> Any:
    name = "src" if call.has("src") else "source"
    index, values, dim = call.argument("index"), call.argument(name), call.argument("dim")
    is_ordinary = (
        index.is_cuda and values.is_cuda and index.numel() > 1 and -values.dim() <= dim < values.dim()
    )
    if torch.are_deterministic_algorithms_enabled() or not is_ordinary:
        return proceed(call)
    index_dim = 0 if name == "source" else dim
    if index.dim() != (1 if name == "source" else values.dim()):
        return proceed(call)  # which raises
    count = index.size(index_dim)
    if count > values.size(dim) or (name == "source" and count < values.size(dim)):
        return proceed(call)  # likewise

    order = torch.randperm(count, generator=generator, device="cpu")

    def shuffled(tensor: torch.Tensor, along: int) -> torch.Tensor:
        return cuda.shim.lift(cuda.twin_of(tensor).index_select(along, order), tensor.get_device())

    return proceed(call.replacing(index=shuffled(index, index_dim), **{name: shuffled(values, dim)}))

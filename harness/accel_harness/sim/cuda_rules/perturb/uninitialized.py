"""`torch.empty`. It holds whatever was last freed, which may happen to be zeros or the right answer."""

import math
from functools import partial
from typing import Any

import torch

from accel_harness.sim.cuda.seams import Call, Proceed, SimulatedCuda
from accel_harness.sim.shared.op_selection import rows_to_intercept
from accel_harness.sim.shared.op_table import MemoryUse
from accel_harness.sim.shared.operators import has_bytes

__tracebackhide__ = True

_MOST_BYTES = 2**30  # of one tensor. Memory that is never touched costs the host nothing.


def install(cuda: SimulatedCuda) -> None:
    """Put a handler before each op that allocates without writing."""
    allocating = [row.op for row in rows_to_intercept("memory_use") if row.value is MemoryUse.ALLOCATES]
    cuda.intercept(allocating, partial(_allocate, cuda))
    cuda.intercept(["aten::resize_"], partial(_resize, cuda))


def _allocate(cuda: SimulatedCuda, call: Call, proceed: Proceed) -> Any:
    result = proceed(call)
    if result.is_cuda and has_bytes(result) and not call.op.written:
        _fill(cuda.twin_of(result), start=0)
    return result


def _resize(cuda: SimulatedCuda, call: Call, proceed: Proceed) -> Any:
    tensor = call.argument("self")
    kept = tensor.untyped_storage().nbytes()
    result = proceed(call)
    if tensor.untyped_storage().nbytes() > kept:
        _fill(cuda.twin_of(tensor), start=math.ceil(kept / tensor.itemsize))
    return result


def _fill(twin: torch.Tensor, start: int) -> None:
    """Fill its storage from an element on with NaN, or the largest integer, as deterministic mode does."""
    elements = min(twin.untyped_storage().nbytes(), _MOST_BYTES) // twin.itemsize
    memory = twin.as_strided([elements], [1], 0)[start:]
    if twin.dtype is torch.bool:
        memory.fill_(True)
    elif twin.dtype in (torch.int8, torch.int16, torch.int32, torch.int64):
        memory.fill_(torch.iinfo(twin.dtype).max)
    else:
        memory.view(torch.uint8).fill_(0xFF)  # NaN in each floating dtype, and the largest of an unsigned one

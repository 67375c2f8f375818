"""Which of several equal values an op picks, or puts first. Here it is the next one after the CPU's.

`max`, `min` and their `arg` forms are left alone, since their docstrings promise the first.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.cuda.seams import Call, Proceed, SimulatedCuda
from accel_harness.sim.shared.op_selection import rows_to_intercept
from accel_harness.sim.shared.op_table import Unspecified
from accel_harness.sim.shared.operators import has_bytes

__tracebackhide__ = True


def install(cuda: SimulatedCuda) -> None:
    """Put a handler before each op that returns values and their indices."""
    picking = [row.op for row in rows_to_intercept("unspecified") if row.value is Unspecified.TIES]
    cuda.intercept(picking, partial(_pick_others, cuda))


def _pick_others(cuda: SimulatedCuda, call: Call, proceed: Proceed) -> Any:
    source, dim = call.argument("self"), call.optional_argument("dim")
    if dim is None or call.optional_argument("stable") or not has_bytes(source) or source.dim() == 0:
        return proceed(call)
    original = cuda.twin_of(source).clone()  # the op may sort it in place
    results = proceed(call)
    values, indices = map(cuda.twin_of, results)
    if indices.dim() < source.dim():
        indices = indices.unsqueeze(dim)
    indices.copy_(_next_equal(original.transpose(dim, -1)).transpose(dim, -1).gather(dim, indices))
    if call.optional_argument("sorted") is False:  # the CPU's `topk` often sorts all the same
        values.copy_(values.flip(dim))
        indices.copy_(indices.flip(dim))
    return results


def _next_equal(rows: Tensor) -> Tensor:
    """For each element, the position of the next equal one in its row. After the last comes the first."""
    ordered, positions = rows.sort(stable=True)
    starts_a_run = ordered != ordered.roll(1, -1)
    starts_a_run[..., 0] = True
    ranks = torch.arange(rows.size(-1), device="cpu")
    start_of_run = (ranks * starts_a_run).cummax(-1).values
    next_rank = torch.where(starts_a_run.roll(-1, -1), start_of_run, ranks + 1)
    return torch.empty_like(positions).scatter_(-1, positions, positions.gather(-1, next_rank))

"""Several writes to one element. On the CPU the last one stays, on CUDA any may, and here the first does.

The op runs as it is, which checks its arguments, and the elements that it wrote twice are then put right.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from accel_harness.sim.cuda.seams import Call, Proceed, SimulatedCuda
from accel_harness.sim.shared.op_selection import rows_to_intercept
from accel_harness.sim.shared.op_table import Unspecified, family_of

__tracebackhide__ = True


def install(cuda: SimulatedCuda) -> None:
    """Put a handler before each op that writes through an index."""
    for row in rows_to_intercept("unspecified"):
        if row.value is Unspecified.DUPLICATE_WRITES:
            cuda.intercept([row.op], partial(_first_write_stays, cuda))


def _first_write_stays(cuda: SimulatedCuda, call: Call, proceed: Proceed) -> Any:
    result = proceed(call)
    combines = call.optional_argument("accumulate") or call.optional_argument("reduce")
    # In deterministic mode CUDA sorts the writes, and the last one stays.
    if combines or torch.are_deterministic_algorithms_enabled() or result.dim() == 0 or not result.is_cuda:
        return result

    def on_host(tensor: Tensor) -> Tensor:
        return cuda.twin_of(tensor) if tensor.is_cuda else tensor

    twins = Call(call.op, *tree_map_only(Tensor, on_host, (call.args, call.kwargs)))
    target = on_host(result)
    places, values = _writes_of(twins, torch.arange(target.numel(), device="cpu").view(target.shape))
    if values.numel() > 1:
        _write_first_values(target, places.flatten(), values.expand(places.shape).flatten())
    return result


def _write_first_values(target: Tensor, places: Tensor, values: Tensor) -> None:
    distinct, groups = torch.unique(places, return_inverse=True)
    if len(distinct) < len(places):
        order = torch.arange(len(places), device="cpu")
        first = torch.empty_like(distinct).scatter_reduce_(0, groups, order, "amin", include_self=False)
        target.put_(distinct, values[first])


def _writes_of(call: Call, numbered: Tensor) -> tuple[Tensor, Tensor]:
    """The numbers of the elements that a call writes to, and the values, which broadcast to them."""
    family = family_of(call.name)
    if call.has("indices"):
        return torch.ops.aten.index(numbered, call.argument("indices")), call.argument("values")
    index = call.argument("index")
    if index.numel() < 2 or call.has("value"):
        return index, index.new_empty(0)
    if family == "put":
        return numbered.take(index), call.argument("source").reshape(index.shape)
    if family == "index_copy":
        return numbered.index_select(call.argument("dim"), index), call.argument("source")
    return numbered.gather(call.argument("dim"), index), call.argument("src")[tuple(map(slice, index.shape))]

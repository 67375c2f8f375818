"""Several writes to one element. On the CPU the last one stays, and on CUDA any may.

Here one of the others stays, chosen anew at each call. The op runs as it is, which checks its arguments, and
the elements that it wrote twice are then written again.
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
    generator = torch.Generator().manual_seed(0)
    for row in rows_to_intercept("unspecified"):
        if row.value is Unspecified.DUPLICATE_WRITES:
            cuda.intercept([row.op], partial(_another_write_stays, cuda, generator))


def _another_write_stays(
    cuda: SimulatedCuda, generator: torch.Generator, call: Call, proceed: Proceed
) -> Any:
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
        _write_again(generator, target, places.flatten(), values.expand(places.shape).flatten())
    return result


def _write_again(generator: torch.Generator, target: Tensor, places: Tensor, values: Tensor) -> None:
    distinct, counts = torch.unique(places, return_counts=True)
    if len(distinct) < len(places):
        by_place = places.argsort(stable=True)
        starts = counts.cumsum(0) - counts
        fractions = torch.rand(len(counts), generator=generator, dtype=torch.float64, device="cpu")
        all_but_the_last = counts - 1
        target.put_(distinct, values[by_place[starts + (fractions * all_but_the_last).long()]])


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

"""CUDA's sum of sparse COO tensors, after `add_out_sparse_cuda` in native/sparse/cuda.

The CPU merges the entries. CUDA puts them end to end, so `indices()` and `values()` refuse its result.
"""

from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.shared.torch_compat import aten_names

__tracebackhide__ = True

OPS = aten_names("add.Tensor add_.Tensor add.out sub.Tensor sub_.Tensor sub.out")


def add(call: Call, proceed: Proceed) -> Any:
    """The handler of those ops. The CPU's kernel still checks the arguments, and makes the result."""
    first, second = call.argument("self"), call.argument("other")
    if first.is_cpu and not first.is_sparse and first.dim() > 0:
        raise RuntimeError(
            "add: expected 'self' to be a CUDA tensor, but got a CPU tensor.\n"
            "Likely fix: move it with .to(x.device)."
        )
    if not (_has_entries(first) and _has_entries(second)):
        return proceed(call)

    # An op that works in place gives an operand other parts, and leaves these as they are.
    indices = first._indices(), second._indices()
    values = first._values(), second._values()
    dtype = torch.result_type(first, second)
    result = proceed(call)

    alpha = call.argument("alpha")
    if call.op.base_name.startswith("sub"):
        alpha = -alpha
    joined = torch.cat([values[0].to(dtype), (values[1].to(dtype) * alpha).to(dtype)])
    total = torch.ops.aten._sparse_coo_tensor_unsafe(
        torch.cat(indices, 1),
        joined,
        result.shape,
        dtype=dtype,
        layout=torch.sparse_coo,
        device=result.device,
    )
    if dtype != result.dtype or len(joined) > result.numel():
        total = total.coalesce()
    return result.copy_(total)._coalesced_(False)


def _has_entries(operand: object) -> bool:
    return isinstance(operand, Tensor) and operand.is_sparse and operand._nnz() > 0

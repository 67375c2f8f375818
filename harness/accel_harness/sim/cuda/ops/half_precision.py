"""Ops that CUDA computes in float32 and rounds once, when they are given float16 or bfloat16."""

from typing import Any

import torch

from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared.op_selection import rows_to_intercept
from accel_harness.sim.shared.torch_compat import aten_names
from accel_harness.sim.shared.wider_dtypes import LOW_PRECISION, compute_wider

__tracebackhide__ = True

_BATCH_NORMS = aten_names("""
    native_batch_norm _native_batch_norm_legit _native_batch_norm_legit.no_stats native_batch_norm_backward
""")


def install(cuda: SimulatedCuda) -> None:
    """Put the handler before each op that the table lists, and before batch norm."""
    for row in rows_to_intercept("computes_in_float32"):
        cuda.intercept([row.op], _compute_in_float32, dtypes=LOW_PRECISION, when=row.when)
    cuda.intercept(_BATCH_NORMS, _batch_norm, dtypes=LOW_PRECISION)


def _compute_in_float32(call: Call, proceed: Proceed) -> Any:
    dtypes = {dtype for dtype in call.dtypes() if dtype.is_floating_point}
    if len(dtypes) > 1:
        return proceed(call)  # mixed dtypes may be an error, which widening would hide

    def compute(*args: Any, **kwargs: Any) -> Any:
        return proceed(Call(call.op, args, kwargs))

    return compute_wider(compute, dtypes.pop(), call.op.written, call.args, call.kwargs)


def _batch_norm(call: Call, proceed: Proceed) -> Any:
    """CUDA keeps the statistics in float32 too, as the CPU does only if the parameters are float32."""
    batch = call.argument("input")
    if batch.dtype not in LOW_PRECISION or call.dtypes() - {batch.dtype, torch.float32}:
        return proceed(call)
    parameters = {}
    for name in ("weight", "bias", "running_mean", "running_var"):
        if call.optional_argument(name) is not None:
            parameters[name] = call.argument(name)
    widened = {name: parameter.float() for name, parameter in parameters.items()}
    if not widened and batch.dim() > 1:
        widened["weight"] = batch.new_ones(batch.size(1), dtype=torch.float32)
    results = proceed(call.replacing(**widened))

    if call.has("grad_out"):
        dtype = parameters.get("weight", batch).dtype
        return results[0], *(None if gradient is None else gradient.to(dtype) for gradient in results[1:])
    for name in ("running_mean", "running_var"):
        if name in parameters and parameters[name] is not widened[name] and call.argument("training"):
            parameters[name].copy_(widened[name])
    return results

"""Ops that CUDA computes in float32 and rounds once, when they are given float16 or bfloat16."""

from typing import Any

from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared.op_selection import rows_to_intercept
from accel_harness.sim.shared.wider_dtypes import LOW_PRECISION, compute_wider

__tracebackhide__ = True


def install(cuda: SimulatedCuda) -> None:
    """Put the handler before each op that the table lists."""
    for row in rows_to_intercept("computes_in_float32"):
        cuda.intercept([row.op], _compute_in_float32, dtypes=LOW_PRECISION, when=row.when)


def _compute_in_float32(call: Call, proceed: Proceed) -> Any:
    dtypes = {dtype for dtype in call.dtypes() if dtype.is_floating_point}
    if len(dtypes) > 1:
        return proceed(call)  # mixed dtypes may be an error, which widening would hide

    def compute(*args: Any, **kwargs: Any) -> Any:
        return proceed(Call(call.op, args, kwargs))

    return compute_wider(compute, dtypes.pop(), call.op.written, call.args, call.kwargs)

"""Convolutions in float16 and bfloat16, computed in float32 and rounded once.

Most CPUs have no instructions for these dtypes. torch then unfolds the input into a matrix with a copy of
it for each element of the filter, which is slow and can take gigabytes where a GPU takes none.
"""

from typing import Any

import torch

from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared.wider_dtypes import compute_wider

__tracebackhide__ = True

_CONVOLUTIONS = ("aten::_convolution", "aten::convolution_backward")


def install(cuda: SimulatedCuda) -> None:
    """Put the handler before the forward and the backward op."""
    cuda.intercept(_CONVOLUTIONS, _convolve_in_float32, dtypes=[torch.float16, torch.bfloat16])


def _convolve_in_float32(call: Call, proceed: Proceed) -> Any:
    dtypes = call.dtypes()
    if len(dtypes) > 1:
        return proceed(call)  # mixed dtypes are an error, which widening would hide

    def convolve(*args: Any, **kwargs: Any) -> Any:
        return proceed(Call(call.op, args, kwargs))

    return compute_wider(convolve, dtypes.pop(), (), call.args, call.kwargs)

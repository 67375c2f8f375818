"""Checks that the CPU makes with an exception, and that CUDA makes inside a kernel, with an assert.

A real assert is reported at some later call. This one is raised at once, as with CUDA_LAUNCH_BLOCKING=1.
"""

import re
from functools import partial
from typing import Any

import torch

from accel_harness.sim.cuda.seams import Call, Proceed, SimulatedCuda
from accel_harness.sim.cuda_rules import rules
from accel_harness.sim.shared import user_code
from accel_harness.sim.shared.op_selection import rows_to_intercept

__tracebackhide__ = True


def install(cuda: SimulatedCuda) -> None:
    """Turn the errors that the table lists into asserts. A call that succeeds stays on the native path."""
    for row in rows_to_intercept("device_assert"):
        cuda.intercept([row.op], partial(_run, cuda, row.value), failing=True, when=row.when)


def _run(cuda: SimulatedCuda, pattern: str, call: Call, proceed: Proceed) -> Any:
    try:
        return proceed(call)
    except (IndexError, RuntimeError) as error:
        cause = str(error).partition("\n")[0].removesuffix(".")
        if not re.search(pattern, cause) or not _runs_on_the_gpu(call):
            raise
    message = rules.DEVICE_ASSERT.message(
        "CUDA error: device-side assert triggered", op=call.name, place=user_code.current_line(), cause=cause
    )
    cuda.poison(partial(torch.AcceleratorError, message))
    raise torch.AcceleratorError(message)


def _runs_on_the_gpu(call: Call) -> bool:
    """A CPU tensor may be written through indices that are on cuda, and the CPU then does the work."""
    return call.tensors()[0].is_cuda

"""What a stream may not do while it is captured, besides the waits that `cuda_graphs.py` cannot record."""

from typing import Any

import torch

from accel_harness.sim.cuda.seams import Call, Observer, Proceed, SimulatedCuda, not_while_capturing
from accel_harness.sim.cuda_rules import rules

__tracebackhide__ = True


def install(cuda: SimulatedCuda) -> None:
    """Check copies that do not block, and questions about events and streams."""
    cuda.intercept(["aten::_to_copy", "aten::copy_"], _check_copy, flag="non_blocking")
    cuda.observe(_NoQuestions())


def _is_capturing() -> bool:
    return torch.cuda.is_current_stream_capturing()


def _check_copy(call: Call, proceed: Proceed) -> Any:
    if _is_capturing():
        for tensor in call.tensors():
            if tensor.is_cpu and tensor.numel() and not tensor.is_pinned():
                cuda_says = (
                    "Cannot copy between CPU and CUDA tensors during CUDA graph capture "
                    "unless the CPU tensor is pinned"
                )
                raise RuntimeError(rules.PAGEABLE_COPY_IN_CAPTURE.message(cuda_says))
    return proceed(call)


class _NoQuestions(Observer):
    def event_synchronized(self, event: int) -> None:
        if _is_capturing():
            raise not_while_capturing("Event.synchronize")

    def event_queried(self, event: int) -> None:
        if _is_capturing():
            raise not_while_capturing("Event.query")

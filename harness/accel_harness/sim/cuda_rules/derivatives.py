"""Taking derivatives away from an op that simcuda computes by parts, and that CUDA computes in one kernel.

Everything is done with hooks on autograd's nodes, so the results stay ordinary tensors.
"""

from collections.abc import Callable, Iterable
from functools import partial

import torch
from torch import Tensor

from accel_harness.sim.shared.torch_compat import C

__tracebackhide__ = True

MakeError = Callable[[], Exception]
Gradients = tuple[Tensor | None, ...]


def is_eager(tensors: Iterable[Tensor]) -> bool:
    """Whether these are real tensors, and no tracer is at work."""
    if C._is_tracing() or torch.compiler.is_compiling():
        return False
    return all(type(tensor) in (Tensor, torch.nn.Parameter) and tensor.is_cuda for tensor in tensors)


def refuse_backward(result: Tensor, make_error: MakeError) -> None:
    """Raise when a gradient reaches this result."""
    if result.grad_fn is not None:
        result.grad_fn.register_prehook(partial(_refuse, make_error))


def _refuse(make_error: MakeError, gradients: Gradients) -> None:
    if any(gradient is not None for gradient in gradients):
        raise make_error()

"""Taking derivatives away from an op that simcuda computes by parts, and that CUDA computes in one kernel.

Everything is done with hooks on autograd's nodes, so the results stay ordinary tensors.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from accel_harness.sim.shared.torch_compat import C

__tracebackhide__ = True

MakeError = Callable[[], Exception]
Gradients = tuple[Tensor | None, ...]


def is_eager(tensors: Iterable[Tensor]) -> bool:
    """Whether these are real tensors, and no tracer is at work."""
    if C._is_tracing() or torch.compiler.is_compiling():
        return False
    return all(type(tensor) in (Tensor, torch.nn.Parameter) and tensor.is_cuda for tensor in tensors)


def has_tangent(tensors: Iterable[Tensor]) -> bool:
    """Whether forward-mode differentiation is passing through any of them."""
    if forward_ad._current_level < 0:
        return False
    duals = map(forward_ad.unpack_dual, tensors)
    return any(dual.tangent is not None for dual in duals)


def refuse_backward(result: Tensor, make_error: MakeError) -> None:
    """Raise when a gradient reaches this result."""
    if result.grad_fn is not None:
        result.grad_fn.register_prehook(partial(_refuse, make_error))


def first_order_only(operand: Tensor, make_error: MakeError) -> Tensor:
    """An alias to give the op in the operand's place. Differentiating the gradient through it raises."""
    if not (operand.requires_grad and torch.is_grad_enabled()):
        return operand
    alias: Any = operand.view_as(operand)
    alias.grad_fn.register_hook(partial(_mark_gradient, make_error))
    return alias  # type: ignore[no-any-return]


def _refuse(make_error: MakeError, gradients: Gradients) -> None:
    if any(gradient is not None for gradient in gradients):
        raise make_error()


def _mark_gradient(make_error: MakeError, outgoing: Gradients, incoming: Gradients) -> Gradients | None:
    (gradient,) = outgoing
    if gradient is None or not gradient.requires_grad:  # it does only with create_graph=True
        return None
    marked = gradient.clone()
    level = marked
    refuse_backward(level, make_error)
    while C._functorch.is_functorch_wrapped_tensor(level):  # each of `torch.func`'s levels has its own graph
        level = C._functorch.get_unwrapped(level)
        refuse_backward(level, make_error)
    return (marked,)

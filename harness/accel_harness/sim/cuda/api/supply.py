"""Putting Python functions where torch looks for C ones."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch

from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.exceptions import unsupported_function
from accel_harness.sim.shared.private import C

__tracebackhide__ = True

# `torch.cuda` without its type stubs, which know nothing of the private names that are assigned here.
torch_cuda: Any = torch.cuda


def supply(**functions: Callable[..., Any]) -> None:
    """Assign to `torch._C`. Dynamo keeps these in tables, so each must be hashable, and no other's alias."""
    for name, function in functions.items():
        setattr(C, name, function)


def answering(value: object = None) -> Callable[..., Any]:
    """A new function that takes any arguments, does nothing and returns the value."""

    def answer(*args: object, **kwargs: object) -> object:
        return value

    return answer


def refusing(action: str) -> Callable[..., NoReturn]:
    """A new function that raises the limit of simcuda: that it cannot do this action."""
    return unsupported_function(NAME, action)

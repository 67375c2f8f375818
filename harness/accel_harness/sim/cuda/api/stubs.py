"""Putting Python functions where torch looks for C ones."""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.exceptions import unsupported_function
from accel_harness.sim.shared.patch_torch import patch
from accel_harness.sim.shared.torch_compat import called_by_torch, torch_cuda

__tracebackhide__ = True


def patch_bindings(**functions: Callable[..., Any]) -> None:
    """Replace functions of `torch._C`. Each gets a wrapper of its own, as dynamo's tables need."""
    patch("torch._C", **{name: called_by_torch(function) for name, function in functions.items()})


def reload_submodule(name: str) -> None:
    """Run a module of `torch.cuda` again, so that its classes derive from the bases that were patched in."""
    module: ModuleType = importlib.reload(getattr(torch_cuda, name))
    patch("torch.cuda", **{name: module})
    for member, value in vars(module).items():
        if getattr(value, "__module__", None) == module.__name__ and hasattr(torch_cuda, member):
            setattr(torch_cuda, member, value)


def returning(value: object = None) -> Callable[..., Any]:
    """A new function that takes any arguments, does nothing and returns the value."""

    def constant(*args: object, **kwargs: object) -> object:
        return value

    return constant


def unsupported(action: str) -> Callable[..., NoReturn]:
    """A new function that raises the limit of simcuda: that it cannot do this action."""
    return called_by_torch(unsupported_function(NAME, action))

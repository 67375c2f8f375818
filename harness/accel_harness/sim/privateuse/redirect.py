"""Rewriting device arguments: a bare "sim" to the current device and, on request, "cuda" to sim.

torch resolves a bare device in C++, where a Python backend's current device is always 0. The mode that puts
this right slows every call down, so it is on the stack only while it has something to do.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device as default_device

from accel_harness.sim.privateuse.device_state import NAME, options, process, thread
from accel_harness.sim.shared.torch_compat import C

__tracebackhide__ = True

_TAKE_A_POSITIONAL_DEVICE = (torch.Tensor.to, C._nn._parse_to)


def translate(device: Any, current: int, cuda: bool) -> Any:
    """The sim device that an argument stands for; anything else comes back as it was."""
    if not isinstance(device, (str, torch.device)):
        return device
    kind, _, index = str(device).partition(":")
    if kind == NAME or (cuda and kind == "cuda"):
        return f"{NAME}:{index or current}"
    return device


class _Redirect(TorchFunctionMode):
    current = 0
    cuda = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func is torch.Tensor.cuda and self.cuda:
            return self._cuda(*args, **kwargs)
        if func in _TAKE_A_POSITIONAL_DEVICE:
            args = [translate(value, self.current, self.cuda) for value in args]
        device = kwargs.get("device")
        if device is None and func in default_device._device_constructors():
            device = default_device.CURRENT_DEVICE
        if device is not None:
            kwargs["device"] = translate(device, self.current, self.cuda)
        return func(*args, **kwargs)

    def _cuda(
        self, tensor: torch.Tensor, device: Any = None, non_blocking: bool = False, **kwargs: Any
    ) -> Any:
        if device is None:
            device = NAME
        elif isinstance(device, int):
            device = f"{NAME}:{device}"
        return tensor.to(translate(device, self.current, True), non_blocking=non_blocking, **kwargs)


class _Thread(threading.local):
    mode: _Redirect | None = None


_thread = _Thread()


def refresh() -> None:
    """Bring this thread's mode into line with the current device and the options."""
    cuda = options.redirect_cuda and process.depth > 0
    wanted = cuda or thread.index != 0
    if wanted and _thread.mode is None:
        _thread.mode = _Redirect()
        _insert(_thread.mode)
    if _thread.mode is not None:
        _thread.mode.current = thread.index
        _thread.mode.cuda = cuda
        if not wanted and _remove(_thread.mode):
            _thread.mode = None


@contextmanager
def restored() -> Iterator[None]:
    """Put the mode back inside a call that it is handling, for which torch has taken it off the stack."""
    mode = _thread.mode
    if mode is None or mode in _stack():
        yield
        return
    _insert(mode)
    try:
        yield
    finally:
        _remove(mode)
        _thread.mode = mode


# torch has these two methods follow their tensor by making its device the current one, in C++.


def new_tensor(self: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    """Stands in for `Tensor.new_tensor`."""
    if kwargs.get("device") is None and self.device.type == NAME:
        kwargs["device"] = self.device
    if torch.compiler.is_dynamo_compiling():  # which knows the method only by its name, so this is no loop
        return self.new_tensor(*args, **kwargs)
    return C.TensorBase.new_tensor(self, *args, **kwargs)


def new(self: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    """Stands in for `Tensor.new`."""
    if torch.compiler.is_dynamo_compiling():
        return self.new(*args, **kwargs)
    if kwargs.get("device") is not None or self.device.type != NAME:
        return C.TensorBase.new(self, *args, **kwargs)
    current = thread.index
    thread.index = self.device.index
    try:
        return C.TensorBase.new(self, *args, **kwargs).to(self.device)
    finally:
        thread.index = current


def restore_storage(storage: Any, location: str) -> Any:
    """Lets torch.load put a checkpoint from, or mapped to, cuda on sim."""
    if options.redirect_cuda and process.depth and location.startswith("cuda"):
        return storage.to(device=torch.device(translate(location, thread.index, True)))
    return None


def _stack() -> list[Any]:
    return [C._get_function_stack_at(i) for i in range(C._len_torch_function_stack())]


def _replace_stack(modes: list[Any]) -> None:
    while C._len_torch_function_stack():
        C._pop_torch_function_stack()
    for mode in modes:
        C._push_on_torch_function_stack(mode)


def _insert(mode: _Redirect) -> None:
    """Below the modes of `with` blocks, which pop the top; above set_default_device's, which must be last."""
    modes = _stack()
    if default_device.CURRENT_DEVICE is None:
        modes.insert(0, mode)
    else:
        modes.insert(1, mode)
    _replace_stack(modes)


def _remove(mode: _Redirect) -> bool:
    """Take the mode off the stack, and say whether it was there."""
    modes = _stack()
    _replace_stack([other for other in modes if other is not mode])
    return mode in modes

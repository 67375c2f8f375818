"""The device guard, and running backward without aborting the interpreter.

C++ asks the guard for its device type from destructors, where an exception ends the process. Two things
would raise one in a Python method: an exception that is already pending, as when a backward hook has failed,
and a signal handler (Ctrl-C, a test's time-out). So outside backward a C function answers, which runs no
handlers. Inside, both kinds of exception are held back and raised again when the engine returns.
"""

import _signal  # type: ignore[import-not-found]  # `signal` adds enum conversions that cost more than a small op
import ctypes
import sys
import threading
from collections.abc import Callable
from functools import partial
from itertools import repeat
from types import FrameType
from typing import Any

import torch

from accel_harness.sim.privateuse import redirect
from accel_harness.sim.shared.torch_compat import C, untraced

__tracebackhide__ = True

SIM_TYPE = C._autograd.DeviceType.PrivateUse1
_SIGNALS = [getattr(_signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(_signal, name)]
_device_type = repeat(SIM_TYPE).__next__
_running: set[object] = set()  # a token for each backward in progress, on any thread
_lock = threading.RLock()


class _Thread(threading.local):
    held: BaseException | None = None


_thread = _Thread()


class DeviceGuard(C._acc.DeviceGuard):  # type: ignore[misc]
    """Tells C++ the type of the device: plainly, or carefully while any backward is running."""

    type_: Any = _device_type


# Coverage and debuggers run their own code as a Python function starts, and it trips over the exception.
if sys.version_info >= (3, 12):
    _release = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("Py_DecRef", ctypes.pythonapi))

    @untraced
    def _stash_error(address: int | None, *call: Any) -> Any:
        if address is not None:
            _thread.held = _thread.held or ctypes.cast(address, ctypes.py_object).value
            _release(address)
        return SIM_TYPE

    # So C takes the exception first. ctypes passes it to _stash_error, whose result becomes the call's.
    _device_type_stashing_errors: Any = ctypes.PYFUNCTYPE(ctypes.c_void_p)(
        ("PyErr_GetRaisedException", ctypes.pythonapi)
    )
    _device_type_stashing_errors.errcheck = _stash_error
else:
    # ctypes raises the pending exception, if there is one, after any call through PYFUNCTYPE.
    _raise_pending = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyErr_Occurred", ctypes.pythonapi))

    @untraced
    def _device_type_stashing_errors(guard: DeviceGuard) -> Any:
        # Here only a line event trips, so the first line has to be inside the `try` already.
        # fmt: off
        try: _raise_pending()  # noqa: E701
        except BaseException as error:
            original = error.__cause__ if isinstance(error, SystemError) else None
            _thread.held = _thread.held or original or error
        # fmt: on
        return SIM_TYPE


class Engine(C._ImperativeEngine):  # type: ignore[misc]
    """torch's engine, run on the calling thread, with exceptions held back until it returns."""

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        """What `Tensor.backward` and `torch.autograd.grad` call."""
        token = object()
        handlers = _shield_signals()
        try:
            _update_running(_running.add, token)
            # The engine has no thread for sim:1, and coverage would not see Python code on its threads.
            with torch.autograd.set_multithreading_enabled(False), redirect.restored():
                return super().run_backward(*args, **kwargs)
        finally:
            _update_running(_running.discard, token)
            for number, handler in handlers.items():
                _signal.signal(number, handler)
            held = _thread.held
            _thread.held = None
            if held is not None:
                raise held from held.__cause__  # in place of the engine's complaint that it has gone


def _update_running(change: Callable[[object], None], token: object) -> None:
    with _lock:
        change(token)
        DeviceGuard.type_ = _device_type_stashing_errors if _running else _device_type


def _shield_signals() -> dict[int, Any]:
    """Wrap the signal handlers that are written in Python, and return them to be put back."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    handlers = {}
    for number in _SIGNALS:
        handler = _signal.getsignal(number)
        if callable(handler):
            handlers[number] = handler
            _signal.signal(number, partial(_handle, handler))
    return handlers


@untraced
def _handle(handler: Callable[..., Any], number: int, frame: FrameType | None) -> None:
    try:
        handler(number, frame)
    except BaseException as error:
        if frame is None or frame.f_globals is not globals():
            raise
        _thread.held = error


def start_engine() -> None:
    """The first backward starts a thread for each device then known, and such threads make fork unsafe."""
    with torch.inference_mode(False), torch.enable_grad():
        torch.ones((), device="cpu", requires_grad=True).backward()  # type: ignore[no-untyped-call]

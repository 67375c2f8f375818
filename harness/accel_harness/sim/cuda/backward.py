"""Backward on torch's own device threads, as on a GPU, but in sight of coverage, debuggers and profilers.

Python does not know of those threads, so it never gives them the hooks of `threading.settrace` and
`threading.setprofile`. Here each takes on the caller's before it runs a node.
"""

import os
import sys
import threading
import time
from typing import Any, NamedTuple

import torch

from accel_harness.sim.cuda.binding import SHIM_NAMESPACE
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared import user_code
from accel_harness.sim.shared.patch_torch import patch
from accel_harness.sim.shared.torch_compat import C, called_by_torch, define_op, untraced

__tracebackhide__ = True

_MOST_SECONDS_TO_WAIT = 1


class _Settings(NamedTuple):
    """What a device's thread takes over from the thread that calls backward."""

    trace: Any = None
    profile: Any = None
    host_threads: int = 0  # that a kernel computes with


class _Thread(threading.local):
    settings = _Settings()


class Engine(C._ImperativeEngine):  # type: ignore[misc]
    """torch's engine, which also tells the device threads about their caller."""

    def prepare(self, cuda: SimulatedCuda) -> None:
        """Connect to the shim. torch's base class takes no arguments."""
        self._settings = _Settings()
        self._thread = _Thread()
        self._device_threads: set[int] = set()  # those that have had work, by their native ids
        self._prepare_device_threads = cuda.shim.declare("prepare_device_threads", None)
        define_op(SHIM_NAMESPACE, "prepare_device_thread() -> ()", self._prepare_device_thread)

    @called_by_torch
    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        """What `Tensor.backward` and `torch.autograd.grad` call."""
        if threading.get_native_id() not in self._device_threads:
            self._publish(_Settings(_trace_function(), _profile_function(), torch.get_num_threads()))
        user_code.backward_callers.append(user_code.Caller(threading.get_ident(), sys._getframe(1)))
        try:
            return super().run_backward(*args, **kwargs)
        finally:
            user_code.backward_callers.remove(user_code.Caller(threading.get_ident(), sys._getframe(1)))
            if not user_code.backward_callers:
                self._wait_for_device_threads()

    def _wait_for_device_threads(self) -> None:
        """A device's thread wakes the caller, and then lets go of the gradients and of Python's objects.

        On a busy host that can come much later. Figures of memory would then vary from run to run, and a
        process that is exiting by then aborts.
        """
        deadline = time.monotonic() + _MOST_SECONDS_TO_WAIT
        while any(map(_is_running, list(self._device_threads))) and time.monotonic() < deadline:
            os.sched_yield()

    def _publish(self, settings: _Settings) -> None:
        # A trace function may have taken itself off a device's thread, so that is looked at every time.
        if settings.trace is not None or settings != self._settings:
            self._settings = settings
            self._prepare_device_threads()

    @untraced
    def _prepare_device_thread(self) -> None:
        before, wanted = self._thread.settings, self._settings
        self._device_threads.add(threading.get_native_id())
        self._thread.settings = wanted
        torch.init_num_threads()
        if wanted.profile is not before.profile:
            sys.setprofile(wanted.profile)
        # coverage.py's hook makes a new tracer each time that it is set.
        if wanted.trace is not before.trace or sys.gettrace() is None:
            sys.settrace(wanted.trace)


def _trace_function() -> Any:
    """This thread's, unless the tool that set it has a hook for new threads, as coverage.py has."""
    own, for_new_threads = sys.gettrace(), threading.gettrace()
    if own is not None and _package_of(own) == _package_of(for_new_threads):
        return for_new_threads
    return own


def _profile_function() -> Any:
    """The hook for new threads, or else this thread's function. cProfile's object cannot be called."""
    own = sys.getprofile()
    return threading.getprofile() or (own if callable(own) else None)


def _package_of(function: object) -> str:
    return str(getattr(function, "__module__", type(function).__module__)).partition(".")[0]


def _is_running(thread: int) -> bool:
    """Whether a thread is running or ready to. One that waits for the GIL is, since reading frees it."""
    try:
        file = os.open(f"/proc/self/task/{thread}/stat", os.O_RDONLY)
    except FileNotFoundError:
        return False  # this is a forked child
    try:
        return b") R " in os.read(file, 64)
    finally:
        os.close(file)


def install(cuda: SimulatedCuda) -> None:
    """Replace autograd's engine."""
    engine = Engine()
    engine.prepare(cuda)
    patch("torch.autograd.Variable", _execution_engine=engine)

"""`torch.cuda.set_sync_debug_mode`."""

import warnings
from typing import Any

from accel_harness.sim.cuda.api.stubs import patch_bindings
from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.cuda.synchronization import Observer, StreamId, makes_the_host_wait

__tracebackhide__ = True

_OFF, _WARN, _ERROR = range(3)


class SyncDebug(Observer):
    """Watches every op while the mode is on, and is out of the way otherwise."""

    def __init__(self, cuda: SimulatedCuda) -> None:
        self._cuda = cuda
        self._mode = _OFF

    def get_mode(self) -> int:
        """0 for off, 1 to warn and 2 to raise."""
        return self._mode

    def set_mode(self, mode: int) -> None:
        """Change the mode."""
        if mode not in (_OFF, _WARN, _ERROR):
            raise RuntimeError("invalid value of debug_mode, expected one of 0,1,2")
        self._mode = mode
        if mode == _OFF:
            self._cuda.unwatch(self._check)
        else:
            self._cuda.watch(self._check)

    def stream_synchronized(self, stream: StreamId) -> None:
        """Waiting for a stream by hand counts too."""
        self._complain("Stream.synchronize")

    def _check(self, call: Call, proceed: Proceed) -> Any:
        if makes_the_host_wait(call):
            self._complain(call.name)
        return proceed(call)

    def _complain(self, what: str) -> None:
        message = f"called a synchronizing CUDA operation ({what})"
        if self._mode == _ERROR:
            raise RuntimeError(message)
        if self._mode == _WARN:
            warnings.warn(message, stacklevel=1)


def install(cuda: SimulatedCuda) -> None:
    """Patch in the mode, which starts off."""
    debug = SyncDebug(cuda)
    cuda.observe(debug)
    patch_bindings(_cuda_get_sync_debug_mode=debug.get_mode, _cuda_set_sync_debug_mode=debug.set_mode)

"""`torch.accelerator`: sim inside a case, and whatever it was before outside one.

In C++ a registered PrivateUse1 device is always the accelerator, and a Python one has no memory statistics
and a fixed index. So the functions of `torch._C` that `torch.accelerator` calls are replaced.
"""

from collections.abc import Callable
from typing import Any

import torch

from accel_harness.sim.exceptions import unsupported_function
from accel_harness.sim.privateuse import api
from accel_harness.sim.privateuse.device_state import NAME
from accel_harness.sim.shared.torch_compat import C

__tracebackhide__ = True


def _exchange_device(index: int) -> int:
    previous = api.current_device()
    api.set_device(index)
    return previous


def _statistics(index: int) -> dict[str, Any]:
    sizes = {"all": {"current": api.memory_allocated(index), "peak": api.max_memory_allocated(index)}}
    return {"allocated_bytes": sizes, "reserved_bytes": sizes}


_ONLY_IN_A_CASE: dict[str, Callable[..., Any]] = {
    "_accelerator_emptyCache": api.empty_cache,
    "_accelerator_emptyHostCache": api.empty_cache,
    "_accelerator_exchangeDevice": _exchange_device,
    "_accelerator_getDeviceCapability": unsupported_function(NAME, "report a device's capabilities"),
    "_accelerator_getMemoryInfo": unsupported_function(NAME, "report a device's total memory"),
    "_accelerator_getDeviceIndex": api.current_device,
    "_accelerator_getDeviceStats": _statistics,
    "_accelerator_getStream": C._accelerator_getStream,
    "_accelerator_maybeExchangeDevice": _exchange_device,
    "_accelerator_resetAccumulatedStats": api.synchronize,  # nothing accumulates, so this too only checks
    "_accelerator_resetPeakStats": api.reset_peak_memory_stats,
    "_accelerator_setDeviceIndex": api.set_device,
    "_accelerator_synchronizeDevice": api.synchronize,
}


def take_over() -> None:
    """Call before the device is registered, while torch still gives the machine's own answers."""
    C._accelerator_getAccelerator = _sim_or(C._accelerator_getAccelerator())
    C._get_accelerator = _sim_or(C._get_accelerator())
    C._accelerator_isAllocatorInitialized = api.is_available
    activities = torch.autograd._supported_activities()  # type: ignore[attr-defined]
    torch.autograd._supported_activities = activities.copy  # type: ignore[attr-defined]
    for name, function in _ONLY_IN_A_CASE.items():
        setattr(C, name, _only_in_a_case(function))


def _sim_or(original: torch.device | None) -> Callable[..., torch.device | None]:
    def accelerator(check: bool = False) -> torch.device | None:
        if api.is_available():
            return torch.device(NAME)
        return original

    return accelerator


def _only_in_a_case(function: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(*args: Any) -> Any:
        if not api.is_available():
            raise RuntimeError("Cannot access accelerator device when none is available.")
        return function(*args)

    return guarded

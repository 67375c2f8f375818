"""Find out whether a test allocated on its GPU, which is the gate's evidence that a job used one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from accel_harness.plugin.execute.running_case import RunningCase
from accel_harness.runtime.allocations import allocated_since, allocation_count, has_other_gpu_library


class DeviceUseGuard:
    """Counts allocations from before the test's fixtures are set up until they are torn down."""

    def applies_to(self, running: RunningCase) -> bool:
        return running.backend.gpu or running.backend.simulates is not None

    @contextmanager
    def around(self, running: RunningCase) -> Iterator[None]:
        __tracebackhide__ = True
        device_type = running.backend.device_type
        count_before = allocation_count(device_type)
        try:
            yield
        finally:
            running.allocated = allocated_since(device_type, count_before)
            # Only torch can reach a simulated device.
            if running.allocated is False and running.backend.real and has_other_gpu_library():
                running.allocated = None

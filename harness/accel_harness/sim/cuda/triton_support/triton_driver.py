"""What libraries ask Triton's driver and autotuner. The real ones would load NVIDIA's driver."""

from typing import Any

import torch

from accel_harness.sim.cuda.api.stubs import unsupported
from accel_harness.sim.cuda.triton_support.triton_modules import autotuner, nvidia_driver


class _Utilities:
    def get_device_properties(self, index: int) -> dict[str, int]:
        properties: Any = torch.cuda.get_device_properties(index)
        return {
            "max_shared_mem": properties.shared_memory_per_block_optin,
            "max_num_regs": properties.regs_per_multiprocessor,
            "multiprocessor_count": properties.multi_processor_count,
            "warpSize": properties.warp_size,
            "sm_clock_rate": properties.clock_rate,
            "mem_clock_rate": properties.memory_clock_rate,
            "mem_bus_width": properties.memory_bus_width,
        }


def install() -> None:
    """Make NVIDIA's the active driver, and have autotuning take the first configuration."""
    nvidia_driver.CudaUtils = _Utilities
    nvidia_driver.libcuda_dirs = unsupported("launch a compiled Triton kernel")
    nvidia_driver.CudaDriver.is_active = staticmethod(torch.cuda.is_available)
    autotuner.Autotuner._bench = _equally_fast
    autotuner.Autotuner.check_disk_cache = _tune_without_a_cache


def _equally_fast(*args: object, **kwargs: object) -> list[float]:
    return [0.0, 0.0, 0.0]


def _tune_without_a_cache(tuner: object, key: object, configurations: object, tune: Any) -> bool:
    """The cache's key needs a compiled kernel, and a real GPU must never read these timings from it."""
    tune()
    return False

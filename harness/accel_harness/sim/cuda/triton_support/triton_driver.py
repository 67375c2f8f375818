"""The part of Triton's NVIDIA backend that would call CUDA's driver."""

import re
from functools import partial
from typing import Any

import torch

from accel_harness.sim.cuda.api.stubs import unsupported
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.cuda.triton_support.launches import Launcher
from accel_harness.sim.cuda.triton_support.triton_modules import nvidia_driver

# The attribute EIATTR_REGCOUNT of a cubin: its header, the index of a function, and the count.
_REGISTER_COUNT = re.compile(rb"\x04\x2f\x08\x00....(.)\x00\x00\x00", re.DOTALL)
_THREADS_IN_A_BLOCK = 1024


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

    def load_binary(self, name: str, cubin: bytes, shared: int, device: int) -> tuple[int, ...]:
        """Handles of a module and a function, the registers and spills of a thread, and the most threads."""
        registers = max(map(ord, _REGISTER_COUNT.findall(cubin)), default=1)
        return 0, 0, registers, 0, _THREADS_IN_A_BLOCK

    def unload_module(self, module: int) -> None:
        """Nothing was loaded."""

    def set_printf_fifo_size(self, size: int) -> None:
        """What a kernel prints is not limited."""


def install(cuda: SimulatedCuda) -> None:
    """Make NVIDIA's the active driver, with our launcher."""
    nvidia_driver.CudaUtils = _Utilities
    nvidia_driver.CudaLauncher = partial(Launcher, cuda)
    nvidia_driver.libcuda_dirs = unsupported("link against CUDA's driver")
    nvidia_driver.CudaDriver.is_active = staticmethod(torch.cuda.is_available)

"""Keeping real GPUs out of reach. A CUDA build of torch would hand them pointers to host memory."""

import ctypes
from pathlib import Path

from accel_harness.sim.exceptions import Unavailable

SONAME = "libcuda.so.1"
NAMES = (SONAME, "libcuda.so")  # by which programs ask the loader for the driver


def hide(no_driver: Path) -> None:
    """Load a library that has the driver's name and no device, so that the real driver never loads."""
    ctypes.CDLL(str(no_driver))
    if not hasattr(ctypes.CDLL(SONAME), "simcuda_no_driver"):
        raise Unavailable(
            "NVIDIA's driver was loaded before simcuda could hide it, most likely by a pytest plugin that "
            "imports torch. Turn that plugin off with `-p no:NAME`, or run the tests on cuda itself."
        )

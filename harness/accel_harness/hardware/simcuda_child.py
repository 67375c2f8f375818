"""How a Python child of a simcuda run gets the simulated GPUs. The files in sim/cuda/boot/ call this.

Every child runs it as it starts, so it loads nothing of the simulator until torch is imported.
"""

import functools
import os

from accel_harness import import_watch


@functools.cache  # both of those files may run
def join_parent() -> None:
    """Install simcuda, with the options in the environment, as soon as torch is imported."""
    os.environ["HARNESS_WHOLE_PROCESS"] = "simcuda"  # so that no backend takes its GPUs for real ones
    import_watch.around_import("torch", before=_before_torch, after=_after_torch)


def _before_torch() -> None:
    from accel_harness.sim import cuda_startup

    cuda_startup.hide_real_gpus()


def _after_torch() -> None:
    from accel_harness.sim import cuda_startup

    cuda_startup.install()

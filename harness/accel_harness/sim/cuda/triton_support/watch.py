"""Patching Triton when it is imported, if it ever is."""

from functools import partial

from accel_harness import import_watch
from accel_harness.sim.cuda.seams import SimulatedCuda


def install(cuda: SimulatedCuda) -> None:
    """Wait for `import triton`."""
    import_watch.around_import("triton", after=partial(_patch, cuda))


def _patch(cuda: SimulatedCuda) -> None:
    from accel_harness.sim.cuda.triton_support import autotuning, cache_key, triton_driver

    triton_driver.install(cuda)
    autotuning.install(cuda)
    cache_key.install()

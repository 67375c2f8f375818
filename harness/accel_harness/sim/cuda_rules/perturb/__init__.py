"""With `perturb = true`: another outcome than the CPU's wherever CUDA promises none.

A process always makes the same choices in the same order, so a failure repeats. TF32 is in ../tf32.py.
"""

from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.cuda_rules.perturb import duplicate_writes, signs, sums, ties, uninitialized


def install(cuda: SimulatedCuda) -> None:
    """Turn on all of it."""
    signs.install(cuda)
    sums.install(cuda)
    ties.install(cuda)
    duplicate_writes.install(cuda)
    uninitialized.install(cuda)

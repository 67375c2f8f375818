"""CUDA's fused attention kernels. Which of them takes a call is a rule, in cuda_rules/attention.py.

`blocks` has the arithmetic, once for all of them. `launches` cuts a call into sequences for it, `fused` gives
each op CUDA's arguments and results, and `by_heads`, `nested` and `fast_path` are made of those ops.
"""

from accel_harness.sim.cuda.ops.attention import by_heads, fast_path, fused, nested
from accel_harness.sim.cuda.seams import SimulatedCuda


def install(cuda: SimulatedCuda) -> None:
    """Give the ops their kernels."""
    fused.install(cuda)
    by_heads.install(cuda)
    nested.install(cuda)
    fast_path.install(cuda)

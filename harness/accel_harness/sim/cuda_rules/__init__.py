"""What CUDA refuses besides misplaced tensors, and with `perturb`, what it leaves unspecified.

Which ops a rule concerns is in `sim/facts`, and `rules.py` has the rules' words. Each of the other modules
enforces one kind, through `sim/cuda/seams.py`. They ask only for the calls that they may refuse, so the rest
stay on the native path.
"""

from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.cuda_rules import (
    attention,
    capability,
    cudnn_rnn,
    determinism,
    device_asserts,
    graph_capture,
    linear_algebra,
    missing_kernels,
    perturb,
    tf32,
    triton_devices,
)


def install(cuda: SimulatedCuda) -> None:
    """Put the rules in place. Called once in each process, as `import torch` finishes."""
    if cuda.options.perturb:
        perturb.install(cuda)  # first, so that the rules see a call before it is changed
    tf32.install(cuda)
    device_asserts.install(cuda)
    missing_kernels.install(cuda)
    capability.install(cuda)
    determinism.install(cuda)
    linear_algebra.install(cuda)
    cudnn_rnn.install(cuda)
    attention.install(cuda)
    triton_devices.install(cuda)
    graph_capture.install(cuda)

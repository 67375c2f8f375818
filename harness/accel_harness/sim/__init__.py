"""Two simulated devices that compute on the CPU and enforce a GPU's rules.

    facts/            what ops do on CUDA, and what is patched in torch, as data
    shared/           the kernel, the placement rules and whatever else both use
    privateuse/       `sim`: a device of its own, in pure Python
    cuda/             `simcuda`: torch's real CUDA dispatch key, over a C++ shim
    cuda_rules/       what CUDA refuses besides misplaced tensors
    races/            finding races between streams, and with the host
    cuda_startup.py   puts simcuda in place for a process and its children

The names below are those of `sim`. Importing this package neither imports torch nor registers anything.
"""

from accel_harness.sim.exceptions import Unavailable, Unsupported
from accel_harness.sim.privateuse.lifecycle import active, explain_limit, install

__all__ = ["Unavailable", "Unsupported", "active", "explain_limit", "install"]

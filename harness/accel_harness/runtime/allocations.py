"""Evidence that a case used its device: whether anything was allocated there while it ran."""

from __future__ import annotations

import os
import sys
from types import ModuleType

# With one of these set, torch goes round the allocator that keeps the count.
_UNCOUNTED = ("PYTORCH_NO_CUDA_MEMORY_CACHING", "PYTORCH_NO_HIP_MEMORY_CACHING")
# These allocate on a GPU by themselves, where torch does not see it.
_OTHER_GPU_LIBRARIES = (
    *("cuda.core", "cudf", "cupy", "jax", "mlx.core", "numba.cuda", "onnxruntime", "paddle"),
    *("pycuda", "pyopencl", "taichi", "tensorflow", "tensorrt", "warp"),
)


def has_other_gpu_library() -> bool:
    """Whether a library is loaded that may have used a real GPU without torch."""
    return any(name in sys.modules for name in _OTHER_GPU_LIBRARIES)


def allocation_count(device_type: str) -> int | None:
    """A number that grows with each allocation on any device of this type. None if torch keeps none.

    It imports nothing and starts no runtime: one that has not started has allocated nothing.
    """
    if device_type == "cpu":
        return None
    torch = sys.modules.get("torch")
    if torch is None:
        return 0
    module = getattr(torch, device_type, None)
    if module is None:
        return None
    try:
        return _ask_allocator(module)
    except (AttributeError, LookupError, RuntimeError):  # no statistics, as on mps; or a broken device
        return None


def allocated_since(device_type: str, count_before: int | None) -> bool | None:
    """Whether anything was allocated since `allocation_count` gave this number. None if that is unknown."""
    count_now = allocation_count(device_type)
    if count_before is None or count_now is None:
        return None
    if count_now < count_before:  # the case reset torch's statistics
        return True if count_now else None
    return count_now > count_before


def _ask_allocator(module: ModuleType) -> int | None:
    read_statistics = module.memory_stats_as_nested_dict
    if not module.is_initialized():
        return 0
    if hasattr(module, "get_allocator_backend") and module.get_allocator_backend() != "native":
        return None  # cudaMallocAsync reports zero for every running total
    if any(os.environ.get(variable, "0") != "0" for variable in _UNCOUNTED):
        return None
    total = 0
    for index in range(module.device_count()):
        statistics = read_statistics(index)
        counter = statistics.get("allocation") or statistics["allocated_bytes"]  # xpu counts only bytes
        total += counter["all"]["allocated"]
    return total

"""The ways into NVIDIA's own libraries. Each is a limit, on a CPU build of torch and on a CUDA one."""

import ctypes
import sys
from typing import Any

import torch

from accel_harness.import_watch import around_import
from accel_harness.sim.cuda import real_driver
from accel_harness.sim.cuda.api.supply import refusing, supply, torch_cuda
from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.exceptions import limit
from accel_harness.sim.facts import torch_names
from accel_harness.sim.facts.releases import release_of
from accel_harness.sim.shared.private import C

__tracebackhide__ = True

_CALL_NVIDIA = "call NVIDIA's own libraries"
_NO_GPU_CODES = (35, 100)  # cudaErrorInsufficientDriver and cudaErrorNoDevice
# What some of the functions of a CUDA build are for. The limit of any other gives its name.
_ACTIONS = {
    "allocate memory outside a tensor": "_cuda_cudaCachingAllocator_raw_alloc",
    "change the allocator": "_cuda_changeCurrentAllocator _cuda_customAllocator _cuda_getAllocator",
    "use a private memory pool": "_cuda_beginAllocateCurrentThreadToPool _cuda_beginAllocateToPool",
    "take a snapshot of the allocator": "_cuda_memorySnapshot",
    "give out a handle of cuBLAS or cuSOLVER": "_cuda_getCurrentBlasHandle _cuda_getCurrentSolverHandle",
    "compile CUDA code": "_cuda_jiterator_compile_and_launch_kernel",
    "call NCCL directly": """_nccl_all_gather _nccl_all_reduce _nccl_broadcast _nccl_init_rank _nccl_reduce
        _nccl_reduce_scatter _nccl_unique_id""",
}


def install() -> None:
    """Make each a limit. The other modules of this package then patch in what simcuda does implement."""
    _replace_cuda_functions()
    torch_cuda.MemPool.__new__ = refusing("use a private memory pool")
    torch_cuda._get_pynvml_handler = refusing("read a GPU's sensors")
    torch_cuda.memory.list_gpu_processes = torch_cuda.list_gpu_processes = refusing("list a GPU's processes")
    torch_cuda._compile_kernel = refusing("compile CUDA code")
    torch.UntypedStorage._share_cuda_ = refusing("export a handle to a tensor's memory")  # type: ignore[method-assign]
    if hasattr(torch.accelerator, "Graph"):
        torch.accelerator.Graph.__new__ = refusing("capture a torch.accelerator.Graph")  # type: ignore[method-assign]

    # These three keep their own errors, which their callers know how to handle.
    torch.AcceleratorError.__setattr__ = _set_attribute_of_error  # type: ignore[assignment]
    ctypes.CDLL(real_driver.SONAME).simcuda_call_on_init(_driver_was_started)
    around_import("pynvml", after=_watch_pynvml)


def _replace_cuda_functions() -> None:
    actions = {}
    for action, names in _ACTIONS.items():
        actions.update(dict.fromkeys(names.split(), action))
    for name in torch_names.cuda_functions(release_of(torch.__version__)):
        function = refusing(actions.get(name, f"call torch._C.{name}"))
        placeholder = getattr(C, name, None)
        if isinstance(placeholder, type):  # a CPU build has these, and torch's modules have imported them
            placeholder.__new__ = function  # type: ignore[method-assign]
        supply(**{name: function})


def _set_attribute_of_error(error: BaseException, name: str, value: Any) -> None:
    """torch sets `error_code` on each error of the CUDA runtime, also one from an extension's C++."""
    if name == "error_code" and value in _NO_GPU_CODES:
        limit(NAME, _CALL_NVIDIA)
    BaseException.__setattr__(error, name, value)


@ctypes.CFUNCTYPE(None)
def _driver_was_started() -> None:
    limit(NAME, _CALL_NVIDIA)


def _watch_pynvml() -> None:
    pynvml: Any = sys.modules["pynvml"]
    initialize = pynvml.NVMLError_LibraryNotFound.__init__

    def note_limit(error: Exception, *args: object) -> None:
        limit(NAME, "answer what pynvml asks of NVIDIA's management library")
        initialize(error, *args)

    pynvml.NVMLError_LibraryNotFound.__init__ = note_limit

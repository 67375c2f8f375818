"""The ways into NVIDIA's own libraries. Each is a limit, on a CPU build of torch and on a CUDA one."""

import ctypes
import sys
from types import BuiltinFunctionType
from typing import Any, NoReturn

import torch

from accel_harness.import_watch import around_import
from accel_harness.sim.cuda import real_driver
from accel_harness.sim.cuda.api.stubs import unsupported
from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.exceptions import limit
from accel_harness.sim.facts import rows
from accel_harness.sim.shared.patch_torch import patch
from accel_harness.sim.shared.torch_compat import RELEASE, C, called_by_torch

__tracebackhide__ = True

_CALL_NVIDIA = "call NVIDIA's own libraries"
_NO_GPU_CODES = (35, 100)  # cudaErrorInsufficientDriver and cudaErrorNoDevice
# What some of the functions of a CUDA build are for. The limit of any other gives its name.
_ACTIONS = {
    "change the allocator": "_cuda_changeCurrentAllocator _cuda_customAllocator _cuda_getAllocator",
    "save or restore the state of a memory pool": "_cuda_getCheckpointState _cuda_setCheckpointPoolState",
    "give out a handle of cuBLAS or cuSOLVER": "_cuda_getCurrentBlasHandle _cuda_getCurrentSolverHandle",
    "compile CUDA code": "_cuda_jiterator_compile_and_launch_kernel",
    "call NCCL directly": """_nccl_all_gather _nccl_all_reduce _nccl_broadcast _nccl_init_rank _nccl_reduce
        _nccl_reduce_scatter _nccl_unique_id""",
}


def install() -> None:
    """Make each a limit. The other modules of this package then patch in what simcuda does implement."""
    _replace_cuda_functions()
    patch(
        "torch.cuda",
        _get_pynvml_handler=unsupported("read a GPU's sensors"),
        _compile_kernel=unsupported("compile CUDA code"),
    )
    patch("torch.UntypedStorage", _share_cuda_=_share_cuda)
    patch("torch.accelerator.Graph", __new__=unsupported("capture a torch.accelerator.Graph"))

    # These three keep their own errors, which their callers know how to handle.
    patch("torch.AcceleratorError", __setattr__=_set_attribute_of_error)
    ctypes.CDLL(real_driver.SONAME).simcuda_call_on_init(_driver_was_started)
    around_import("pynvml", after=_watch_pynvml)


def cuda_functions() -> set[str]:
    """The functions of `torch._C` that only a CUDA build of this release has."""
    names = set()
    for row in rows.read_rows(rows.FOLDER / "cuda_functions.toml", RELEASE)["cuda_functions"]:
        names.update(row["names"].split())
    # A CUDA build of a newer release may have more.
    for name, value in vars(C).items():
        if name.startswith("_cuda_") and isinstance(value, BuiltinFunctionType):
            names.add(name)
    return names


def _replace_cuda_functions() -> None:
    actions = {}
    for action, names in _ACTIONS.items():
        actions.update(dict.fromkeys(names.split(), action))
    for name in cuda_functions():
        setattr(C, name, unsupported(actions.get(name, f"call torch._C.{name}")))


@called_by_torch
def _share_cuda(storage: torch.UntypedStorage) -> NoReturn:
    if storage.device.type != "cuda":
        raise RuntimeError("_share_cuda_: only available on CUDA")
    raise limit(NAME, "export a handle to a tensor's memory")


def _set_attribute_of_error(error: BaseException, name: str, value: Any) -> None:
    """torch sets `error_code` on each error of the CUDA runtime, also one from an extension's C++."""
    if name == "error_code" and value in _NO_GPU_CODES:
        limit(NAME, _CALL_NVIDIA)
    BaseException.__setattr__(error, name, value)


def _note_use_of_the_driver() -> None:
    limit(NAME, _CALL_NVIDIA)


_driver_was_started = ctypes.CFUNCTYPE(None)(_note_use_of_the_driver)  # the library holds no reference to it


def _watch_pynvml() -> None:
    pynvml: Any = sys.modules["pynvml"]
    initialize = pynvml.NVMLError_LibraryNotFound.__init__

    def note_limit(error: Exception, *args: object) -> None:
        limit(NAME, "answer what pynvml asks of NVIDIA's management library")
        initialize(error, *args)

    pynvml.NVMLError_LibraryNotFound.__init__ = note_limit

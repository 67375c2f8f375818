"""`torch.cuda.cudart()`: the few functions of CUDA's runtime that torch binds."""

import ctypes
from ctypes import c_bool, c_uint64, c_void_p
from types import SimpleNamespace

import torch

from accel_harness.sim.cuda.api.stubs import returning
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared.patch_torch import patch
from accel_harness.sim.shared.torch_compat import C

_ALREADY_REGISTERED = 712
_NOT_REGISTERED = 713
_ERRORS = {
    0: "no error",
    1: "invalid argument",
    2: "out of memory",
    _ALREADY_REGISTERED: "part or all of the requested memory range is already mapped",
    _NOT_REGISTERED: "pointer does not correspond to a registered memory region",
}


class _CudaError(int):
    """What the runtime's functions return."""

    success = 0


def install(cuda: SimulatedCuda) -> None:
    """Patch them in."""
    pin = cuda.shim.declare("pin", c_bool, c_void_p, c_uint64)
    unpin = cuda.shim.declare("unpin", c_bool, c_void_p)

    def register(address: int, size: int, flags: int) -> int:
        return _CudaError.success if pin(address, size) else _ALREADY_REGISTERED

    def unregister(address: int) -> int:
        return _CudaError.success if unpin(address) else _NOT_REGISTERED

    runtime = SimpleNamespace(
        cudaError=_CudaError,
        cudaGetErrorString=_describe_error,
        cudaMemGetInfo=C._accelerator_getMemoryInfo,
        cudaHostRegister=register,
        cudaHostUnregister=unregister,
        cudaStreamCreate=_create_stream,
        cudaStreamDestroy=returning(_CudaError.success),
        cudaProfilerStart=returning(_CudaError.success),
        cudaProfilerStop=returning(_CudaError.success),
    )
    patch("torch.cuda", _cudart=runtime)


def _describe_error(code: int) -> str:
    return _ERRORS.get(code, "unrecognized error code")


def _create_stream(address_of_handle: int) -> int:
    handle = ctypes.cast(address_of_handle, ctypes.POINTER(c_void_p))
    handle[0] = torch.Stream("cuda").stream_id  # ctypes raises for a null pointer
    return _CudaError.success

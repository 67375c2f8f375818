"""What a GPU of the declared compute capability cannot do. Attention's kernels are in attention.py."""

from functools import partial
from typing import Any, NoReturn

import torch

from accel_harness.sim.cuda.seams import Call, Proceed, SimulatedCuda, TritonLaunch
from accel_harness.sim.cuda_rules import rules
from accel_harness.sim.shared.torch_compat import aten_names

__tracebackhide__ = True

Capability = tuple[int, int]

_BFLOAT16 = (8, 0)
_FLOAT8 = (8, 9)
_SCALED_PRODUCTS = aten_names("_scaled_mm _scaled_mm.out _scaled_mm_v2 _scaled_mm_v2.out")
_FLOAT8_PAIRS = ({torch.float8_e4m3fn}, {torch.float8_e4m3fn, torch.float8_e5m2})
# For each dtype, the capability that Triton needs, and what it says below that.
_TRITON_DTYPES = {
    torch.bfloat16: (_BFLOAT16, "Feature '.bf16' requires .target sm_80 or higher"),
    torch.float8_e4m3fn: (_FLOAT8, "type fp8e4nv not supported in this architecture"),
}


def install(cuda: SimulatedCuda) -> None:
    """Refuse what the declared capability is too low for."""
    capability = cuda.options.capability
    cuda.triton_checks.append(partial(_check_triton_dtypes, capability))
    cuda.intercept(_SCALED_PRODUCTS, _check_float8_pair)
    if capability < _FLOAT8:
        cuda.intercept(_SCALED_PRODUCTS, partial(_refuse_float8, capability))


def _dotted(capability: Capability) -> str:
    major, minor = capability
    return f"{major}.{minor}"


def _message(cuda_says: str, what: str, needed: Capability, capability: Capability) -> str:
    return rules.BELOW_CAPABILITY.message(
        cuda_says, what=what, needed=_dotted(needed), capability=_dotted(capability)
    )


def _refuse_float8(capability: Capability, call: Call, proceed: Proceed) -> NoReturn:
    cuda_says = (
        "torch._scaled_mm is only supported on CUDA devices with compute capability >= 9.0 or 8.9, "
        "or ROCm MI300+"
    )
    raise RuntimeError(_message(cuda_says, "A float8 product", _FLOAT8, capability))


def _check_float8_pair(call: Call, proceed: Proceed) -> Any:
    dtypes = {call.argument("self").dtype, call.argument("mat2").dtype}
    if dtypes == {torch.float8_e5m2}:
        cuda_says = "Multiplication of two Float8_e5m2 matrices is not supported"
        raise ValueError(rules.FLOAT8_PAIR.message(cuda_says))
    if dtypes not in _FLOAT8_PAIRS and all("float8" in str(dtype) for dtype in dtypes):
        raise RuntimeError(rules.FLOAT8_PAIR.message("CUDA error: CUBLAS_STATUS_NOT_SUPPORTED"))
    return proceed(call)


def _check_triton_dtypes(capability: Capability, launch: TritonLaunch) -> None:
    for tensor in launch.tensors.values():
        needed, triton_says = _TRITON_DTYPES.get(tensor.dtype, (capability, ""))
        if capability < needed:
            raise RuntimeError(_message(triton_says, f"Triton's {tensor.dtype}", needed, capability))

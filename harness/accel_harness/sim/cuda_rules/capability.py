"""What a GPU of the declared compute capability cannot do. Attention's kernels are in attention.py."""

from functools import partial
from typing import Any, NoReturn

import torch

from accel_harness.sim.cuda.seams import Call, Proceed, SimulatedCuda
from accel_harness.sim.cuda_rules import rules
from accel_harness.sim.facts.cards import Capability
from accel_harness.sim.shared.torch_compat import aten_names

__tracebackhide__ = True

_FLOAT8 = (8, 9)
_SCALED_PRODUCTS = aten_names("_scaled_mm _scaled_mm.out _scaled_mm_v2 _scaled_mm_v2.out")
_FLOAT8_PAIRS = ({torch.float8_e4m3fn}, {torch.float8_e4m3fn, torch.float8_e5m2})


def install(cuda: SimulatedCuda) -> None:
    """Refuse what the declared capability is too low for."""
    capability = cuda.options.capability
    cuda.intercept(_SCALED_PRODUCTS, _check_float8_pair)
    if capability < _FLOAT8:
        cuda.intercept(_SCALED_PRODUCTS, partial(_refuse_float8, capability))


def _refuse_float8(capability: Capability, call: Call, proceed: Proceed) -> NoReturn:
    cuda_says = (
        "torch._scaled_mm is only supported on CUDA devices with compute capability >= 9.0 or 8.9, "
        "or ROCm MI300+"
    )
    raise RuntimeError(rules.BELOW_CAPABILITY.message(cuda_says, capability="{}.{}".format(*capability)))


def _check_float8_pair(call: Call, proceed: Proceed) -> Any:
    dtypes = {call.argument("self").dtype, call.argument("mat2").dtype}
    if dtypes == {torch.float8_e5m2}:
        cuda_says = "Multiplication of two Float8_e5m2 matrices is not supported"
        raise ValueError(rules.FLOAT8_PAIR.message(cuda_says))
    if dtypes not in _FLOAT8_PAIRS and all("float8" in str(dtype) for dtype in dtypes):
        raise RuntimeError(rules.FLOAT8_PAIR.message("CUDA error: CUBLAS_STATUS_NOT_SUPPORTED"))
    return proceed(call)

"""Results that are CUDA's and not the CPU's. Most come from the device kernels in shim/arithmetic.h."""

from ctypes import c_char_p
from typing import Any

import torch

from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared.op_selection import rows_to_intercept
from accel_harness.sim.shared.torch_compat import aten_names
from accel_harness.sim.shared.wider_dtypes import LOW_PRECISION, compute_wider

__tracebackhide__ = True

_LONG_SUM = 2**16
_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_BATCH_NORMS = aten_names("""
    native_batch_norm _native_batch_norm_legit _native_batch_norm_legit.no_stats native_batch_norm_backward
""")


def install(cuda: SimulatedCuda) -> None:
    """Give each op what the table says."""
    register = cuda.shim.declare("register_arithmetic", None, c_char_p, c_char_p)
    for row in rows_to_intercept("computed_as"):
        register(row.op.encode(), row.value.encode())
    summing = [row.op for row in rows_to_intercept("sums_in_a_tree")]
    cuda.intercept(summing, _compute_in_float64, least_elements=_LONG_SUM)
    dividing = [row.op for row in rows_to_intercept("divides_by_zero")]
    cuda.intercept(dividing, _divide_by_zero, dtypes=_INTEGERS, failing=True)
    cuda.intercept(_BATCH_NORMS, _batch_norm, dtypes=LOW_PRECISION)


def _compute_in_float64(call: Call, proceed: Proceed) -> Any:
    if call.dtypes() != {torch.float32}:
        return proceed(call)

    def compute(*args: Any, **kwargs: Any) -> Any:
        return proceed(Call(call.op, args, kwargs))

    return compute_wider(compute, torch.float32, call.op.written, call.args, call.kwargs)


def _divide_by_zero(call: Call, proceed: Proceed) -> Any:
    """A GPU has no trap. It sets every bit, but divides a small int64 as 32 bits without a sign."""
    if not _divides_integers(call):
        return proceed(call)
    divisor = call.argument("other")
    is_zero = divisor == 0
    is_negative = call.argument("self") < 0  # read first, since the op may be in place
    result = proceed(call.replacing(other=divisor + is_zero))
    undefined = torch.zeros_like(result, dtype=torch.bool) | is_zero
    result.masked_fill_(undefined, 255 if result.dtype is torch.uint8 else -1)
    if result.dtype is torch.int64:
        result.masked_fill_(undefined ^ (undefined & is_negative), 2**32 - 1)
    return result


def _divides_integers(call: Call) -> bool:
    if call.op.base_name.startswith("div") and not call.optional_argument("rounding_mode"):
        return False
    is_dense = all(tensor.layout is torch.strided and not tensor.is_nested for tensor in call.tensors())
    return is_dense and torch.result_type(call.argument("self"), call.argument("other")) in _INTEGERS


def _batch_norm(call: Call, proceed: Proceed) -> Any:
    """CUDA keeps the statistics in float32 too, as the CPU does only if the parameters are float32."""
    batch = call.argument("input")
    if batch.dtype not in LOW_PRECISION or call.dtypes() - {batch.dtype, torch.float32}:
        return proceed(call)
    parameters = {}
    for name in ("weight", "bias", "running_mean", "running_var"):
        if call.optional_argument(name) is not None:
            parameters[name] = call.argument(name)
    widened = {name: parameter.float() for name, parameter in parameters.items()}
    if not widened and batch.dim() > 1:
        widened["weight"] = batch.new_ones(batch.size(1), dtype=torch.float32)
    results = proceed(call.replacing(**widened))

    if call.has("grad_out"):
        dtype = parameters.get("weight", batch).dtype
        return results[0], *(None if gradient is None else gradient.to(dtype) for gradient in results[1:])
    for name in ("running_mean", "running_var"):
        if name in parameters and parameters[name] is not widened[name] and call.argument("training"):
            parameters[name].copy_(widened[name])
    return results

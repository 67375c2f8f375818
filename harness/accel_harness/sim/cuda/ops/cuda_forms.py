"""Ops, and forms of ops, that only tensors on cuda meet, and that the CPU's kernels refuse."""

from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared.torch_compat import aten_names

__tracebackhide__ = True

_WIDENING_PRODUCTS = aten_names("""
    mm.dtype mm.dtype_out bmm.dtype bmm.dtype_out addmm.dtype addmm.dtype_out baddbmm.dtype baddbmm.dtype_out
""")


def install(cuda: SimulatedCuda) -> None:
    """Put a handler before each."""
    cuda.intercept(["aten::_softmax", "aten::_log_softmax"], _softmax_to_float, flag="half_to_float")
    backward = ["aten::_softmax_backward_data", "aten::_log_softmax_backward_data"]
    cuda.intercept(backward, _softmax_backward_to_half, dtypes=[torch.float16])
    cuda.intercept(["aten::_to_copy"], _pinned_copy, flag="non_blocking")
    cuda.intercept(["aten::_addmm_activation", "aten::_addmm_activation.out"], _gelu_by_tanh, flag="use_gelu")
    cuda.intercept(["aten::_use_miopen_ctc_loss", "aten::_use_miopen_ctc_loss.Tensor"], _answer_no)
    cuda.intercept(_WIDENING_PRODUCTS, _product_in_another_dtype)


def _softmax_to_float(call: Call, proceed: Proceed) -> Any:
    return proceed(call.replacing(self=call.argument("self").float(), half_to_float=False))


def _softmax_backward_to_half(call: Call, proceed: Proceed) -> Any:
    gradient = proceed(call.replacing(input_dtype=call.argument("grad_output").dtype))
    return gradient.to(call.argument("input_dtype"))


def _gelu_by_tanh(call: Call, proceed: Proceed) -> Any:
    """cuBLAS has only the approximation."""
    product = torch.addmm(
        *call.args, **{name: call.kwargs[name] for name in call.kwargs if name != "use_gelu"}
    )
    return torch.ops.aten.gelu_(product, approximate="tanh")


def _pinned_copy(call: Call, proceed: Proceed) -> Any:
    """A `non_blocking` copy to the host lands in pinned memory, which can grow, unlike `pin_memory()`'s."""
    result = proceed(call)
    if result.is_cpu and result.layout is torch.strided and not result.is_nested:
        return torch.empty_like(result, pin_memory=True).copy_(result)
    return result


def _answer_no(call: Call, proceed: Proceed) -> bool:
    return False


def _product_in_another_dtype(call: Call, proceed: Proceed) -> Any:
    """`torch.mm(a, b, out_dtype=torch.float32)` and its like."""
    dtype = call.argument("out_dtype")
    operands = [value.to(dtype) for value in call.args if isinstance(value, Tensor)]
    return getattr(torch, call.op.base_name)(*operands, **call.kwargs)

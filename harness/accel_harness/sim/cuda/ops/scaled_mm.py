"""Scaled float8 products, computed here since the CPU's kernel takes only one scale for each operand."""

from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.exceptions import limit
from accel_harness.sim.shared import placement
from accel_harness.sim.shared.operators import tensors_in
from accel_harness.sim.shared.torch_compat import aten_names

__tracebackhide__ = True

_OPS = aten_names("_scaled_mm _scaled_mm.out _scaled_mm_v2 _scaled_mm_v2.out")
_BLOCK = 128
_WHOLE_TENSOR_OR_ROWS = ([0], [1])  # the values of torch.nn.functional.ScalingType


def install(cuda: SimulatedCuda) -> None:
    """Take the place of both versions' kernels."""
    cuda.intercept(_OPS, _multiply)


def _multiply(call: Call, proceed: Proceed) -> Any:
    """The checks and their words are those of native/cuda/ScaledBlas.cpp."""
    placement.device_for(call.op, call.args, call.kwargs)
    left, right, bias = map(call.argument, ("self", "mat2", "bias"))
    out = call.optional_argument("out")
    dtype = call.argument("out_dtype") or (left if out is None else out).dtype
    _check_operands(left, right)
    left_scale, right_scale = _scales(call)
    _check_layouts(left, right)
    if dtype is torch.float8_e5m2 and dtype not in (left.dtype, right.dtype):
        raise RuntimeError(
            "CUDA error: CUBLAS_STATUS_NOT_SUPPORTED. cuBLAS gives float8_e5m2 only if an operand has it.\n"
            "Likely fix: ask for another out_dtype, and convert the result."
        )

    product = _scaled(left, left_scale) @ _scaled(right.t(), right_scale.t()).t()
    if bias is not None:
        _check_bias(bias, right, dtype)
        product += bias.flatten()
    if dtype.itemsize == 1:
        result_scale = call.optional_argument("scale_result")
        if result_scale is not None:
            product *= result_scale
        product.clamp_(torch.finfo(dtype).min, torch.finfo(dtype).max)  # cuBLAS saturates
    if out is None:
        return product.to(dtype)
    return out.resize_(product.shape).copy_(product)


def _check_operands(left: Tensor, right: Tensor) -> None:
    for name, operand in (("mat1", left), ("mat2", right)):
        if operand.dim() != 2:
            raise RuntimeError(f"{name} must be a matrix")
        if operand.dtype is torch.float4_e2m1fn_x2:
            raise limit(NAME, "multiply float4 matrices")
        if not (operand.is_floating_point() and operand.itemsize == 1):
            raise RuntimeError(f"Expected {name} to be Float8 or Float4_x2 matrix got {operand.dtype}")
    if left.size(1) != right.size(0):
        shapes = " and ".join("x".join(map(str, operand.shape)) for operand in (left, right))
        raise RuntimeError(f"mat1 and mat2 shapes cannot be multiplied ({shapes})")


def _check_layouts(left: Tensor, right: Tensor) -> None:
    # torch copies an operand that has gaps in both dimensions into row-major order.
    is_column_major = left.stride(0) == 1 and left.stride(1) > 1 and left.size(0) > 1
    is_row_major = right.stride(0) != 1 and right.size(1) > 1
    if left.numel() and right.numel() and (is_column_major or is_row_major):
        raise RuntimeError(
            "Only multiplication of row-major and column-major matrices is supported by cuBLASLt.\n"
            "Likely fix: pass mat1.contiguous() and mat2.t().contiguous().t()."
        )


def _check_bias(bias: Tensor, right: Tensor, dtype: torch.dtype) -> None:
    if bias.numel() != right.size(1):
        raise RuntimeError(f"Bias must be size {right.size(1)} but got {bias.numel()}")
    if dtype is torch.float32:
        raise RuntimeError("Bias is not supported when out_dtype is set to Float32")
    if bias.dtype not in (torch.bfloat16, torch.float16):
        raise RuntimeError(f"Bias must be BFloat16 or Half, but got {bias.dtype}")


def _scales(call: Call) -> tuple[Tensor, Tensor]:
    """Two matrices, each with a scale for every tile of its operand."""
    for name in ("recipe_a", "recipe_b"):
        if call.has(name) and call.argument(name) not in _WHOLE_TENSOR_OR_ROWS:
            raise limit(NAME, "compute _scaled_mm_v2 with block-wise scales")
    left, right = (tensors_in(call.argument(name))[0] for name in ("scale_a", "scale_b"))
    if left.itemsize == 1 and right.itemsize == 1:
        raise limit(NAME, "compute a product with microscaling")

    rows, depth = call.argument("self").shape
    columns = call.argument("mat2").size(1)
    if left.dtype is right.dtype is torch.float32:
        if left.numel() == right.numel() == 1:
            return left.reshape(1, 1), right.reshape(1, 1)
        by_rows = ((rows, 1), (1, columns))
        if (left.shape, right.shape) == by_rows and left.is_contiguous() and right.is_contiguous():
            return left, right
        blocks = _blocks(depth)
        left_fits = left.shape in ((rows, blocks), (_blocks(rows), blocks))
        if left_fits and right.shape in ((blocks, columns), (blocks, _blocks(columns))) and blocks > 1:
            return left, right
    raise RuntimeError(
        "Invalid scaling configuration. The scales must be float32: one each for TensorWise scaling, or "
        f"contiguous and of shapes ({rows}, 1) and (1, {columns}) for RowWise scaling, or one for each block "
        f"of {_BLOCK}. Got {left.dtype} {list(left.shape)} and {right.dtype} {list(right.shape)}."
    )


def _blocks(size: int) -> int:
    return -(-size // _BLOCK)


def _scaled(operand: Tensor, scales: Tensor) -> Tensor:
    for dim, size in enumerate(operand.shape):
        if scales.size(dim) not in (1, size):
            scales = scales.repeat_interleave(_BLOCK, dim).narrow(dim, 0, size)
    return operand.float() * scales

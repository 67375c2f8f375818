"""Giving results the strides that CUDA's kernels give them. facts/result_layouts.toml says which."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.exceptions import UnknownNameError
from accel_harness.sim.shared.op_selection import rows_to_intercept
from accel_harness.sim.shared.operators import has_bytes
from accel_harness.sim.shared.torch_compat import C

__tracebackhide__ = True

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def install(cuda: SimulatedCuda) -> None:
    """Put a handler before each op. Most differ only for inputs that are not contiguous."""
    for row in rows_to_intercept("result_layouts"):
        if unknown := set(row.value) - {"", *LAYOUTS}:
            raise UnknownNameError(f"a result of {row.op} has the unknown layout {min(unknown)!r}")
        permuted = _EVEN_FOR_CONTIGUOUS_INPUTS.isdisjoint(row.value)
        cuda.intercept([row.op], partial(_restride, row.value), permuted=permuted, when=row.when)


def _restride(layouts: tuple[str, ...], call: Call, proceed: Proceed) -> Any:
    computed = proceed(call)
    results = [computed] if len(layouts) == 1 else list(computed)
    for position, layout in enumerate(layouts):
        if layout and has_bytes(results[position]):
            results[position] = LAYOUTS[layout](call, results[position])
    return results[0] if len(layouts) == 1 else tuple(results)


def _contiguous(call: Call, result: Tensor) -> Tensor:
    return result.contiguous()


def _like_input(call: Call, result: Tensor) -> Tensor:
    """As `empty_like` lays it out."""
    return torch.empty_like(call.args[0], dtype=result.dtype).copy_(result)


def _convolution(call: Call, result: Tensor) -> Tensor:
    """channels_last if the input or the weight is; but only cuDNN has it, and not in float64."""
    operands = (call.argument("input"), call.argument("weight"))
    channels_last = _CHANNELS_LAST.get(result.dim())
    if channels_last is None:
        return result
    if C._get_cudnn_enabled() and result.dtype is not torch.float64:
        for operand in operands:
            if torch.ops.aten.is_strides_like_format(operand, channels_last):
                return result.contiguous(memory_format=channels_last)
    return result.contiguous()


def _batch_norm(call: Call, result: Tensor) -> Tensor:
    """cuDNN's layout is the CPU's, and torch's own kernel keeps the input's."""
    is_affine = call.argument("weight") is not None and call.argument("bias") is not None
    if C._get_cudnn_enabled() and is_affine and result.dim() > 2:
        return result
    return _like_input(call, result)


def _real_fft(call: Call, result: Tensor) -> Tensor:
    """With no batch, torch transforms the last dimension first, and then takes it for the batch."""
    if result.dim() != len(call.argument("dim")) or not call.argument("self").is_contiguous():
        return result
    return result.movedim(-1, 0).contiguous().movedim(0, -1)


LAYOUTS: dict[str, Callable[[Call, Tensor], Tensor]] = {
    "contiguous": _contiguous,
    "row_major": _contiguous,  # where LAPACK's matrix is column-major
    "like_input": _like_input,
    "convolution": _convolution,
    "batch_norm": _batch_norm,
    "real_fft": _real_fft,
}
_EVEN_FOR_CONTIGUOUS_INPUTS = {"row_major", "real_fft"}

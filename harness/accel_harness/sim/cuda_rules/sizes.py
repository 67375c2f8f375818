"""Sizes and shapes that the CPU's kernels take and CUDA's do not: the rows of facts/size_limits.toml."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.cuda.seams import Call, Proceed, SimulatedCuda
from accel_harness.sim.cuda_rules import rules
from accel_harness.sim.exceptions import UnknownNameError
from accel_harness.sim.shared import op_table, placement
from accel_harness.sim.shared.op_selection import can_be_intercepted
from accel_harness.sim.shared.operators import tensors_in
from accel_harness.sim.shared.size_limits import RESULT, SizeLimit
from accel_harness.sim.shared.torch_compat import C

__tracebackhide__ = True


_WARP = 32


def install(cuda: SimulatedCuda) -> None:
    """Put a handler before each op for each of its limits."""
    table = op_table.for_this_torch()
    for row in table.rows("size_limits"):
        if not (can_be_intercepted(row.op) or table.value("cuda_only", row.op)):
            continue
        for limit in reversed(row.value):  # so that the first is outermost
            if not limit.dims and limit.measure not in _MEASURES:
                raise UnknownNameError(f"a size limit of {row.op} has the unknown measure {limit.measure!r}")
            if cuda.options.perturb or not limit.perturb:
                cuda.intercept(
                    [row.op],
                    partial(_check_result if limit.argument == RESULT else _check_argument, limit),
                    least_elements=limit.least_elements,
                    least_dims=limit.least_dims,
                    when=row.when,
                )


def _check_argument(limit: SizeLimit, call: Call, proceed: Proceed) -> Any:
    _check(limit, call, call.argument(limit.argument))
    return proceed(call)


def _check_result(limit: SizeLimit, call: Call, proceed: Proceed) -> Any:
    results = proceed(call)
    _check(limit, call, tensors_in(results)[0])
    return results


def _check(limit: SizeLimit, call: Call, tensor: Tensor) -> None:
    if tensor.layout is not torch.strided or tensor.is_nested:
        return
    if limit.dims:
        sizes = [tensor.size(dim) for dim in limit.dims if -tensor.dim() <= dim < tensor.dim()]
        if not sizes:
            return  # the kernel reports the wrong number of dimensions
        size = max(sizes)
    else:
        size = _MEASURES[limit.measure](call, tensor)
    if limit.allows(size):
        return

    placement.device_for(call.op, call.args, call.kwargs)  # a misplaced tensor is reported first
    shape = list(tensor.shape)
    cuda_says = limit.cuda_says.format(size=size, shape="x".join(map(str, shape)), sizes=shape)
    message = rules.SIZE_LIMIT.message(
        cuda_says, op=call.name, takes=limit.takes, argument=limit.argument, sizes=shape, fix=limit.fix
    )
    if cuda_says.startswith("CUDA error"):
        raise torch.AcceleratorError(message)
    raise RuntimeError(message)


def _divide_up(count: int, part: int) -> int:
    return -(-count // part)


def _is_channels_last(tensor: Tensor) -> bool:
    return not tensor.is_contiguous() and tensor.is_contiguous(memory_format=torch.channels_last)


def _size_along_dim(call: Call, tensor: Tensor) -> int:
    dim: int = call.argument("dim")
    return tensor.size(dim)


def _time_steps(call: Call, sequence: Tensor) -> int:
    return len(call.argument("batch_sizes")) or sequence.size(1 if call.argument("batch_first") else 0)


def _dims_after_merging(call: Call, result: Tensor) -> int:
    """TensorIterator orders the dimensions as the result's are, and merges those that every operand can."""
    operands = [result, *call.tensors()]
    if not all(operand.is_cuda and operand.layout is torch.strided for operand in operands):
        return 0
    strides = [operand.expand(result.shape).stride() for operand in operands]
    dims = sorted((dim for dim in range(result.dim()) if result.size(dim) > 1), key=result.stride)
    count = 1
    for inner, outer in pairwise(dims):
        if any(stride[inner] * result.size(inner) != stride[outer] for stride in strides):
            count += 1
    return count if result.numel() else 0


def _channels_last_elements(call: Call, tensor: Tensor) -> int:
    """Bilinear upsampling has a kernel of its own for 16 channels or more."""
    is_copy = call.argument("self").shape == tensor.shape
    return tensor.numel() if _is_channels_last(tensor) and tensor.size(1) >= 16 and not is_copy else 0


def _nearest_blocks(call: Call, result: Tensor) -> int:
    """A block has 512 threads, one for a pixel. It is as wide as the result allows, in powers of two."""
    _, channels, height, width = result.shape
    has_another_kernel = channels >= 4 and result.is_contiguous(memory_format=torch.channels_last)
    if has_another_kernel or result.numel() == 0 or call.argument("self").shape == result.shape:
        return 0
    columns = min(1 << (width.bit_length() - 1), 512)
    return _divide_up(height, 512 // columns)


def _antialias_shared_memory(call: Call, result: Tensor) -> int:
    """The bytes for the smallest block, which is one warp: the filter's weights, and a buffer."""
    taps = []
    for dim, scale_name in ((2, "scales_h"), (3, "scales_w")):
        before = call.argument("self").size(dim)
        after = result.size(dim)
        if call.argument("align_corners"):
            shrinkage = (before - 1) / (after - 1) if after > 1 else 0
        elif call.argument(scale_name):
            shrinkage = 1 / call.argument(scale_name)
        else:
            shrinkage = before / after
        radius = 2 if "bicubic" in call.name else 1
        # Less a little, since CUDA's float32 may round down to a whole number.
        taps.append(1 + 2 * math.ceil(radius * max(shrinkage, 1) * (1 - 1e-6)))
    rows, columns = taps
    return (columns * _WARP + rows * (_WARP + 1)) * result.itemsize if result.numel() else 0


def _sampler_blocks(call: Call, images: Tensor) -> int:
    """cuDNN gives a block 64 groups of threads: first to the channels, then the points, then the batch."""
    grid = call.argument("grid")
    # As `cond_cudnn_grid_sampler` in native/GridSamplerUtils.h.
    if not C._get_cudnn_enabled() or images.dtype is torch.bfloat16 or (images.dim(), grid.dim()) != (4, 4):
        return 0
    if images.size(1) > 1024 or not all(0 < each.numel() < 2**31 - 1 for each in (images, grid)):
        return 0
    room = 64
    for count in (images.size(1), grid.size(1) * grid.size(2)):
        groups = _divide_up(count, 4)
        room //= _divide_up(groups, _divide_up(groups, room))  # they are spread evenly over the fewest blocks
    return _divide_up(images.size(0), room)


# Each gives 0 for a call that does not reach the kernel with the limit.
_MEASURES: dict[str, Callable[[Call, Tensor], int]] = {
    "elements": lambda call, tensor: tensor.numel(),
    "dims": lambda call, tensor: tensor.dim() if tensor.numel() else 0,
    "matrices": lambda call, tensor: math.prod(tensor.shape[:-2]) if tensor.numel() else 0,
    "size_along_dim": _size_along_dim,
    "time_steps": _time_steps,
    "dims_after_merging": _dims_after_merging,
    "channels_last_elements": _channels_last_elements,
    "nearest_blocks": _nearest_blocks,
    "antialias_shared_memory": _antialias_shared_memory,
    "sampler_blocks": _sampler_blocks,
}

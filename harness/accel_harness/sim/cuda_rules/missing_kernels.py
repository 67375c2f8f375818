"""Ops and dtypes for which the CPU has a kernel and CUDA has none, and the other way round."""

import re
from functools import cache, partial, reduce
from typing import Any, NoReturn

import torch

from accel_harness.sim.cuda.seams import Call, Proceed, SimulatedCuda
from accel_harness.sim.cuda_rules import rules, sizes
from accel_harness.sim.shared import half_fft, op_table
from accel_harness.sim.shared.op_selection import overloads_of, rows_to_intercept
from accel_harness.sim.shared.torch_compat import C, has_kernel, scalar_type_name
from accel_harness.sim.shared.wider_dtypes import LOW_PRECISION

__tracebackhide__ = True

_CPU_KERNEL_FROM_PYTHON = re.compile(r"^CPU: .*(\.py|>|/dev/null):\d+ :: ", re.MULTILINE)
# torch's own ops from outside aten that take ordinary tensors, and that no build has for CUDA.
_TORCHS_CPU_OPS = re.compile(r"(mkldnn|mkl|onednn)::|_?quantized::\w+_dynamic")


def install(cuda: SimulatedCuda) -> None:
    """Apply this torch's table, and the few rules that OpInfo does not show."""
    table = op_table.for_this_torch()
    for row in table.rows("cpu_only"):
        cuda.intercept([row.op], _refuse_op, when=row.when)
    for row in rows_to_intercept("missing_dtypes"):
        cuda.intercept([row.op], partial(_check_dtype, row.value), dtypes=row.value, when=row.when)
    only_on_cuda = frozenset[torch.dtype]().union(*(row.value for row in table.rows("extra_dtypes")))
    cuda.intercept(None, _leave_to_python, dtypes=only_on_cuda, failing=True)

    cuda.intercept_extensions(_check_custom_op)
    cuda.intercept(overloads_of("native_layer_norm", "native_group_norm"), _check_norm, dtypes=LOW_PRECISION)
    transforms = overloads_of("_fft_r2c", "_fft_c2r", "_fft_c2c")
    cuda.intercept(transforms, _check_half_fft, dtypes=[torch.float16, torch.complex32])
    sizes.install(cuda)


def _cannot_run(name: str) -> str:
    return f"Could not run '{name}' with arguments from the 'CUDA' backend"


def _refuse_op(call: Call, proceed: Proceed) -> NoReturn:
    raise NotImplementedError(rules.MISSING_OP.message(_cannot_run(call.name)))


def _check_dtype(lacking: frozenset[torch.dtype], call: Call, proceed: Proceed) -> Any:
    # A misplaced tensor or a wrong shape is reported first, on CUDA too.
    result = proceed(call) if not call.op.written else None
    dtype = _computed_in(call)
    if dtype in lacking and not _launches_nothing(call):
        usual_name = f"{op_table.family_of(call.name)}_cuda"
        kernel = op_table.for_this_torch().value("kernel_name", call.name, usual_name)
        cuda_says = f"\"{kernel}\" not implemented for '{scalar_type_name(dtype)}'"
        raise NotImplementedError(rules.MISSING_DTYPE.message(cuda_says, dtype=dtype, op=call.name))
    return proceed(call) if call.op.written else result


def _computed_in(call: Call) -> torch.dtype:
    """The first tensor's dtype; but an elementwise op promotes its operands, and a reduction may be told."""
    asked: torch.dtype | None = call.optional_argument("dtype")
    operands = [tensor for tensor in call.args if isinstance(tensor, torch.Tensor)]
    if asked is not None:
        return asked
    if torch.Tag.pointwise not in call.op.overload.tags:
        return operands[0].dtype
    return reduce(torch.promote_types, [tensor.dtype for tensor in operands])


def _launches_nothing(call: Call) -> bool:
    """With an empty operand, CUDA returns before it looks at the dtype."""
    operands = [tensor for tensor in call.args if isinstance(tensor, torch.Tensor)]
    return any(tensor.numel() == 0 for tensor in operands[:3])


def _leave_to_python(call: Call, proceed: Proceed) -> Any:
    """Python's kernel computes in a wider dtype where the CPU's fails, and the native one does not."""
    return proceed(call)


def _check_custom_op(call: Call, proceed: Proceed) -> Any:
    if not has_kernel(call.name, "CUDA"):
        if _TORCHS_CPU_OPS.match(call.name):
            _refuse_op(call, proceed)
        if _is_for_the_cpu_alone(call.op.overload):
            raise NotImplementedError(rules.CPU_ONLY_CUSTOM_OP.message(_cannot_run(call.name)))
    return proceed(call)


@cache
def _is_for_the_cpu_alone(op: Any) -> bool:
    """Whether an op with no CUDA kernel here would lack one on a machine with a GPU too.

    A compiled extension with no CUDA kernel at all is let through, since it may be a CPU build of one.
    """
    if _CPU_KERNEL_FROM_PYTHON.search(C._dispatch_dump(op.name())):
        return True
    with_cuda_kernels = C._dispatch_get_registrations_for_dispatch_key("CUDA")
    is_a_cuda_build = any(name.startswith(f"{op.namespace}::") for name in with_cuda_kernels)
    return is_a_cuda_build and has_kernel(op.name(), "CPU")


def _check_norm(call: Call, proceed: Proceed) -> Any:
    result = proceed(call)
    values = call.argument("input")
    for parameter in (call.argument("weight"), call.argument("bias")):
        if parameter is not None and parameter.dtype != values.dtype and values.numel():
            wanted = scalar_type_name(values.dtype)
            cuda_says = f"expected scalar type {wanted} but found {scalar_type_name(parameter.dtype)}"
            raise RuntimeError(rules.MIXED_NORM_DTYPES.message(cuda_says, op=call.name, dtype=values.dtype))
    return result


def _check_half_fft(call: Call, proceed: Proceed) -> Any:
    lengths = [call.argument("self").size(dim) for dim in call.argument("dim")]
    if call.has("last_dim_size"):
        lengths[-1] = call.argument("last_dim_size")
    half_fft.require_powers_of_two(lengths)
    return proceed(call)

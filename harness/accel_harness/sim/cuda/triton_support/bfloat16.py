"""bfloat16 in the interpreter, which keeps it as 16-bit integers and would compute with those.

Each operation is done in float32 instead, and its result is rounded back.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.cuda.triton_support.triton_modules import interpreter, language
from accel_harness.sim.exceptions import limit

__tracebackhide__ = True

_ARITHMETIC = ("binary_op", "unary_op", "ternary_op", "create_fma", "create_erf", "create_rsqrt")
_NAN = 0x7FC0


def install() -> None:
    """Wrap the interpreter's arithmetic, casts, products, reductions and scans."""
    builder = interpreter.InterpreterBuilder
    for name in _ARITHMETIC:
        setattr(builder, name, _in_float32(getattr(builder, name)))
    builder.cast_impl = _cast(builder.cast_impl)
    builder.create_fp_to_fp = _cast(builder.create_fp_to_fp)
    builder.create_dot = _product(builder.create_dot)
    builder.create_atomic_rmw = _atomic(builder.create_atomic_rmw)
    builder.get_bf16 = lambda self, value: _narrow(self.get_fp32(value))
    interpreter.ReduceScanOpInterface.apply = _reduction(interpreter.ReduceScanOpInterface.apply)


def _is_bfloat16(value: Any) -> bool:
    # The result of a comparison has the type of its operands, and holds booleans.
    is_handle = isinstance(value, interpreter.TensorHandle)
    return is_handle and value.data.dtype == np.uint16 and value.dtype.scalar == language.bfloat16


def _widen(value: Any) -> Any:
    if not _is_bfloat16(value):
        return value
    bits = np.asarray(value.data.astype(np.uint32) << 16)
    return interpreter.TensorHandle(bits.view(np.float32), language.float32)


def _narrow(handle: Any) -> Any:
    """Round to the nearest bfloat16, and to the even one of two."""
    values = np.asarray(handle.data, dtype=np.float32)
    bits = values.view(np.uint32)
    rounded = (bits + (0x7FFF + ((bits >> 16) & 1))) >> 16
    data = np.where(np.isnan(values), _NAN, rounded).astype(np.uint16)
    return interpreter.TensorHandle(data, language.bfloat16)


def _in_float32(operation: Callable[..., Any]) -> Callable[..., Any]:
    def compute(builder: Any, *operands: Any) -> Any:
        if not any(map(_is_bfloat16, operands)):
            return operation(builder, *operands)
        result = operation(builder, *map(_widen, operands))
        if result.data.dtype == np.float32:
            return _narrow(result)
        return result

    return compute


def _cast(cast: Callable[..., Any]) -> Callable[..., Any]:
    def convert(builder: Any, source: Any, target: Any, *rounding: Any) -> Any:
        source = _widen(source)
        to_bfloat16 = target.scalar == language.bfloat16
        if to_bfloat16:
            target = language.float32
        if source.dtype.scalar == target.scalar == language.float32 and source.data.dtype == np.float32:
            result = source
        else:
            result = cast(builder, source, target, *rounding)
        if to_bfloat16:
            return _narrow(result)
        return result

    return convert


def _product(dot: Callable[..., Any]) -> Callable[..., Any]:
    def multiply(builder: Any, left: Any, right: Any, *rest: Any) -> Any:
        return dot(builder, _widen(left), _widen(right), *rest)

    return multiply


def _atomic(modify: Callable[..., Any]) -> Callable[..., Any]:
    def modify_unless_bfloat16(builder: Any, operation: Any, pointers: Any, value: Any, *rest: Any) -> Any:
        if _is_bfloat16(value):
            raise limit(NAME, "run Triton's atomic operations on bfloat16")
        return modify(builder, operation, pointers, value, *rest)

    return modify_unless_bfloat16


def _reduction(apply: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(operation: Any, given: Any) -> Any:
        inputs = given if isinstance(given, tuple) else (given,)
        if not any(_is_bfloat16(tensor.handle) for tensor in inputs):
            return apply(operation, given)
        widened = tuple(_with_handle(tensor, _widen(tensor.handle)) for tensor in inputs)
        results = apply(operation, widened)
        results = list(results) if isinstance(results, tuple | list) else [results]
        for position, (tensor, result) in enumerate(zip(inputs, results, strict=False)):
            if _is_bfloat16(tensor.handle) and result.dtype == language.float32:  # and not an index
                results[position] = _with_handle(result, _narrow(result.handle))
        return tuple(results) if isinstance(given, tuple) else results[0]

    return reduce


def _with_handle(tensor: Any, handle: Any) -> Any:
    if handle is tensor.handle:
        return tensor
    kind = handle.dtype
    if tensor.type.is_block():
        kind = language.block_type(kind, tensor.type.shape)
    return language.tensor(handle, kind)

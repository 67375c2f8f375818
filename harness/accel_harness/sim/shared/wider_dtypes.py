"""Dtypes for which CUDA has a kernel and the CPU has none. They are computed in a wider one."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from accel_harness.sim.shared import op_table
from accel_harness.sim.shared.torch_compat import scalar_type_name

__tracebackhide__ = True

Function = Callable[..., Any]
Slots = Sequence[int | str]  # arguments, by position or by keyword

LOW_PRECISION = frozenset([torch.float16, torch.bfloat16])  # nearly every kernel of CUDA's takes them
# These two are widened together, since an op may take the one and give the other.
_HALF_PRECISION = {torch.float16: torch.float32, torch.complex32: torch.complex64}
_FFT_LIBRARY_REFUSES = re.compile(r"MKL FFT doesn't support|expected scalar type (Complex)?Double but found")


def extend(name: str, kernel: Function, written: Slots) -> Function:
    """An op's CPU kernel, made to take the dtypes that only CUDA's takes. It writes to `written`."""
    lacking = op_table.for_this_torch().value("extra_dtypes", name)
    if not name.startswith("aten::"):
        lacking = LOW_PRECISION
    if lacking is None:
        return kernel
    if op_table.family_of(name) == "nansum":
        return partial(_nansum, kernel)
    return partial(_retry_wider, kernel, lacking, written)


def _retry_wider(
    kernel: Function, lacking: frozenset[torch.dtype], written: Slots, /, *args: Any, **kwargs: Any
) -> Any:
    try:
        return kernel(*args, **kwargs)
    except RuntimeError as error:
        missing = missing_dtype(error, (args, kwargs))
        if missing not in lacking:
            raise
    return compute_wider(kernel, missing, written, args, kwargs)


def missing_dtype(error: RuntimeError, arguments: object) -> Any:
    """The dtype among a call's arguments for which an error says that the CPU has no kernel, or None."""
    message = str(error)
    for value in tree_leaves(arguments):
        dtype = value.dtype if isinstance(value, Tensor) else value
        if not isinstance(dtype, torch.dtype):
            continue
        if f"not implemented for '{scalar_type_name(dtype)}'" in message:
            return dtype
        if dtype.itemsize <= 4 and _FFT_LIBRARY_REFUSES.search(message):
            return dtype
    return None


def compute_wider(
    function: Function, dtype: torch.dtype, written: Slots, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """Call a function with a wider dtype in the place of this one, and narrow what it returns or writes."""
    wider = _widening(dtype)
    narrower = {wide: narrow for narrow, wide in wider.items()}

    def widen(value: object) -> object:
        if isinstance(value, torch.dtype):
            return wider.get(value, value)
        if isinstance(value, Tensor):
            return value.to(wider.get(value.dtype, value.dtype))
        return value

    given = dict(enumerate(args)) | kwargs
    widened = tree_map(widen, given)
    results = function(*(widened[slot] for slot in range(len(args))), **{key: widened[key] for key in kwargs})

    originals = {}  # by the identity of the wider copy
    for slot in written:
        for original, copy in zip(tree_leaves(given.get(slot)), tree_leaves(widened.get(slot)), strict=True):
            if copy is not original:
                if original.layout is torch.strided:
                    original.resize_(copy.shape)
                original.copy_(copy)
            originals[id(copy)] = original

    def narrow(result: Tensor) -> Any:
        if id(result) in originals:
            return originals[id(result)]
        return result.to(narrower.get(result.dtype, result.dtype))

    return tree_map_only(Tensor, narrow, results)


def _widening(dtype: torch.dtype) -> dict[torch.dtype, torch.dtype]:
    if dtype in _HALF_PRECISION:
        return _HALF_PRECISION
    if dtype is torch.bfloat16:
        return {dtype: torch.float32}
    if dtype is torch.bool:
        return {dtype: torch.uint8}
    return {dtype: torch.float64}


def _nansum(kernel: Function, values: Tensor, /, *args: Any, **kwargs: Any) -> Any:
    """The CPU's takes no complex dtype at all, so there is no wider one to turn to."""
    if not values.is_complex():
        return kernel(values, *args, **kwargs)
    wide = values.to(torch.complex128)
    total = wide.masked_fill(wide.isnan(), 0).sum(*args)
    if "out" in kwargs:
        return kwargs["out"].resize_(total.shape).copy_(total)
    return total.to(kwargs.get("dtype") or values.dtype)

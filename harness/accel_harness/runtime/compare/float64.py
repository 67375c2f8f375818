"""Compute a call in float64, whatever dtypes its code asks for, and with or without TF32's rounding."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from accel_harness.runtime import torch_compat
from accel_harness.runtime.compare.calls import is_inexact, widest

TF32_EPSILON = 2.0**-10
_BITS_THAT_TF32_DROPS = 42  # of a float64's 52

_CONVOLUTIONS = ("convolution", "convolution_backward")
_PRODUCTS = (
    *("mm", "bmm", "addmm", "addbmm", "baddbmm", "_trilinear", "_euclidean_dist"),
    *("_scaled_dot_product_flash_attention_for_cpu", "_scaled_dot_product_flash_attention_for_cpu_backward"),
)
_RECURRENT_LAYERS = (torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu)


class InFloat64:
    """Widens the operands and the `dtype` of every op, so that a `.float()` or a constant loses nothing.

    With `as_tf32`, it rounds the factors of each op for which torch's flags allow TF32 on a GPU.
    Afterwards, its attributes say what the call did.
    """

    def __init__(self, *, as_tf32: bool = False) -> None:
        self._as_tf32 = as_tf32
        self.dtypes: set[torch.dtype] = set()  # those that the code asked for
        self.may_use_tf32 = False
        self.used_a_generator = False
        self.has_recurrent_layer = False

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Run the call inside this."""
        default = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            with _RecurrentLayerWatch(self), torch_compat.intercepting_ops(self._compute):
                yield
        finally:
            torch.set_default_dtype(default)

    def _compute(self, op: Any, args: Any, kwargs: Any) -> Any:
        self.used_a_generator |= kwargs.get("generator") is not None
        name = op.overloadpacket.__name__
        if name == "lift_fresh":  # what `torch.tensor` has made
            return self._widen(op(*args, **kwargs))
        if name == "view" and isinstance(args[1], torch.dtype):
            raise NotImplementedError("it reads a tensor's bits as another dtype")
        if op.is_view:
            return op(*args, **kwargs)

        wide_args, wide_kwargs = torch_compat.map_leaves(self._widen, (args, kwargs))
        if "out" in kwargs:
            wide_kwargs["out"] = kwargs["out"]
        elif torch_compat.writes_to_an_argument(op):
            wide_args = (*args[:1], *wide_args[1:])
        if self._allows_tf32(name):
            self.may_use_tf32 = True
            if self._as_tf32:
                wide_args = torch_compat.map_leaves(_round_factor, wide_args)
        return op(*wide_args, **wide_kwargs)

    def _widen(self, value: Any) -> Any:
        if isinstance(value, torch.dtype) and widest(value) != value:
            self.dtypes.add(value)
            return widest(value)
        if isinstance(value, Tensor) and widest(value.dtype) != value.dtype:
            self.dtypes.add(value.dtype)
            return value.to(widest(value.dtype))
        return value

    def _allows_tf32(self, name: str) -> bool:
        if name in _CONVOLUTIONS:
            return _flag_allows_tf32("conv")
        if name in _PRODUCTS:
            return _flag_allows_tf32("matmul") or (self.has_recurrent_layer and _flag_allows_tf32("rnn"))
        return False


class _RecurrentLayerWatch(TorchFunctionMode):
    """cuDNN has a flag for these layers. On the CPU they reach a dispatch mode as plain products."""

    def __init__(self, mode: InFloat64) -> None:
        self._mode = mode

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._mode.has_recurrent_layer |= function in _RECURRENT_LAYERS
        return function(*args, **(kwargs or {}))


def has_tf32(device: torch.device) -> bool:
    """Whether the device can compute in TF32."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)


def _flag_allows_tf32(kind: str) -> bool:
    backends: Any = torch.backends
    has_flag_for_each_kind = hasattr(backends.cudnn, "conv")  # from torch 2.9
    if kind == "matmul" and has_flag_for_each_kind:
        return bool(backends.cuda.matmul.fp32_precision == "tf32")
    if kind == "matmul":
        return bool(backends.cuda.matmul.allow_tf32)
    if has_flag_for_each_kind:
        return bool(backends.cudnn.enabled and getattr(backends.cudnn, kind).fp32_precision == "tf32")
    return bool(backends.cudnn.enabled and backends.cudnn.allow_tf32)


def _round_factor(value: Any) -> Any:
    """Round a matrix to TF32. A bias, which has one dimension, is added in float32."""
    if not isinstance(value, Tensor) or value.layout is not torch.strided:
        return value
    if value.dim() < 2 or not is_inexact(value):
        return value
    if value.is_complex():
        return torch.complex(_round_factor(value.real), _round_factor(value.imag))
    half_step = 1 << (_BITS_THAT_TF32_DROPS - 1)
    bits = (value.resolve_neg().view(torch.int64) + half_step) & -(1 << _BITS_THAT_TF32_DROPS)
    return torch.where(value.isfinite(), bits.view(torch.float64), value)

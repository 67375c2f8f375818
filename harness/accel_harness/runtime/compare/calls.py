"""A call with its inputs: finding the tensors in it, and copying it to another device or dtype."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

__tracebackhide__ = True


class BoundCall(NamedTuple):
    """A function or a module, and its arguments."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def module(self) -> nn.Module | None:
        """The module that is called, or whose method is."""
        function = self.function
        while isinstance(function, functools.partial):
            function = function.func
        owner = getattr(function, "__self__", function)
        return owner if isinstance(owner, nn.Module) else None

    def tensors(self) -> dict[str, Tensor]:
        """Every input, parameter and buffer, once each, by its name for the user."""
        found = [*leaves(self.args, "args"), *leaves(self.kwargs, "kwargs")]
        if isinstance(self.function, functools.partial):
            found += leaves(self.function.args, "function.args")
            found += leaves(self.function.keywords, "function.keywords")
        if (module := self.module()) is not None:
            found += leaves(module, "module")
        names: dict[Tensor, str] = {}
        for name, value in found:
            if isinstance(value, Tensor):
                names.setdefault(value, name)
        return {name: tensor for tensor, name in names.items()}


def leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """What is in nested containers, each with the expression that reaches it, such as `output[0].loss`."""
    if isinstance(value, PackedSequence):  # its batch sizes stay on the CPU
        yield f"{name}.data", value.data
        yield from leaves(value.batch_sizes.tolist(), f"{name}.batch_sizes")
        yield f"{name}.sorted_indices", value.sorted_indices
    elif isinstance(value, nn.Module):
        for path, tensor in (*value.named_parameters(), *value.named_buffers()):
            yield f"{name}.{path}", tensor
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from leaves(item, f"{name}[{key!r}]")
    elif fields := _field_names(value):
        for field in fields:
            yield from leaves(getattr(value, field), f"{name}.{field}")
    elif isinstance(value, list | tuple):
        for position, item in enumerate(value):
            yield from leaves(item, f"{name}[{position}]")
    else:
        yield name, value


def is_inexact(tensor: Tensor) -> bool:
    """Whether it holds floating-point or complex numbers."""
    return tensor.is_floating_point() or tensor.is_complex()


def widest(dtype: torch.dtype) -> torch.dtype:
    """float64 for a floating-point dtype, and complex128 for a complex one. Any other stays."""
    if dtype.is_floating_point:
        return torch.float64
    if dtype.is_complex:
        return torch.complex128
    return dtype


class Copier:
    """Copies one call to a device. An object that stands in the call twice is still one object in the copy.

    A module moves with its own `to`, so a tensor that it has not registered stays behind, as it would in use.
    """

    def __init__(
        self, device: torch.device, *, in_float64: bool = False, with_gradients: bool = False
    ) -> None:
        self._device = device
        self._in_float64 = in_float64
        self._with_gradients = with_gradients  # every floating-point input is to require one
        self._copies: dict[int, Any] = {}
        self._leaves: dict[Tensor, Tensor] = {}

    def copy(self, value: Any) -> Any:
        """The copy of a call, or of anything in it."""
        if id(value) not in self._copies:
            self._copies[id(value)] = (self._make_copy(value), value)  # the original keeps its id from reuse
        return self._copies[id(value)][0]

    def leaf_of(self, copied: Tensor) -> Tensor:
        """The tensor that gets the gradient of a copied input, even after that was changed in place."""
        return self._leaves.get(copied, copied)

    def _make_copy(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self._copy_tensor(value)
        if isinstance(value, nn.Module):
            return self._copy_module(value)
        if isinstance(value, functools.partial):
            keywords = self.copy(value.keywords)
            return functools.partial(self.copy(value.func), *self.copy(value.args), **keywords)
        if inspect.ismethod(value) and isinstance(value.__self__, nn.Module):
            return value.__func__.__get__(self.copy(value.__self__))
        if isinstance(value, PackedSequence):
            indices = self.copy(value.sorted_indices), self.copy(value.unsorted_indices)
            return PackedSequence(self.copy(value.data), value.batch_sizes, *indices)
        if isinstance(value, Mapping | list | tuple) or _field_names(value):
            return self._copy_container(value)
        if callable(getattr(value, "to", None)) and not inspect.isclass(value):
            return copy.deepcopy(value).to(self._device)
        if callable(value):
            return value
        try:
            return copy.deepcopy(value)
        except TypeError:  # such as a file or a lock
            return value

    def _copy_container(self, value: Any) -> Any:
        if isinstance(value, tuple) and hasattr(value, "_make"):
            return value._make(map(self.copy, value))
        if isinstance(value, list | tuple):
            return type(value)([self.copy(item) for item in value])
        if isinstance(value, Mapping):
            result: Any = copy.copy(value) if hasattr(value, "__setitem__") else {}
            for key, item in value.items():
                result[key] = self.copy(item)
            return result
        result = copy.copy(value)
        for field in _field_names(value):
            object.__setattr__(result, field, self.copy(getattr(value, field)))  # it may be frozen
        return result

    def _copy_module(self, module: nn.Module) -> nn.Module:
        # `deepcopy` refuses a tensor that has a history, such as the weight that `weight_norm` computes.
        detached = {}
        for submodule in module.modules():
            for value in (*vars(submodule).values(), *submodule.buffers(recurse=False)):
                if isinstance(value, Tensor) and not value.is_leaf:
                    detached[id(value)] = value.detach().clone()
        with torch.no_grad():  # or the copy of a TorchScript module would lead back to the original
            result = copy.deepcopy(module, detached).to(self._device)
        if self._in_float64:
            result.double()
        for original, copied in zip(module.parameters(), result.parameters(), strict=False):
            copied.requires_grad_(original.requires_grad)
            self._copies.setdefault(id(original), (copied, original))  # the arguments may hold it too
        return result

    def _copy_tensor(self, original: Tensor) -> Tensor:
        tensor = original.detach()
        dtype = widest(tensor.dtype) if self._in_float64 else tensor.dtype
        if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_contiguous():
            result = tensor.to(self._device, dtype, copy=True)
        else:  # `to` would close the gaps, and hide a kernel that ignores strides
            span = 1 + sum(
                (size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True)
            )
            memory = tensor.as_strided((span,), (1,)).to(self._device, dtype, copy=True)
            result = memory.as_strided(tensor.shape, tensor.stride()).detach()
        if isinstance(original, nn.Parameter):
            return nn.Parameter(result, original.requires_grad)
        if not (original.requires_grad or (self._with_gradients and is_inexact(result))):
            return result
        leaf = result.requires_grad_()
        if leaf.layout is not torch.strided or leaf.is_nested:
            return leaf
        clone = leaf.clone()  # unlike a leaf, it may be changed in place
        if clone.stride() != leaf.stride():
            return leaf
        self._leaves[clone] = leaf
        return clone


def _field_names(value: Any) -> tuple[str, ...]:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return tuple(field.name for field in dataclasses.fields(value))
    if isinstance(value, tuple):
        return getattr(value, "_fields", ())
    return ()

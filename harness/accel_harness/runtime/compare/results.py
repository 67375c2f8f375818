"""Make a call, and keep everything that is to be compared."""

from __future__ import annotations

import contextlib
import functools
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from accel_harness.runtime.compare.calls import BoundCall, Copier, is_inexact, leaves

__tracebackhide__ = True

Results = dict[str, Any]  # by their names for the user. Each is `Numbers`, or a value to compare with `==`


class Numbers(NamedTuple):
    """A tensor as it was at some moment, or a number of Python's or NumPy's."""

    values: Tensor  # a dense copy on the CPU
    device: torch.device | None  # where it was. None if it was no tensor


class Capture(NamedTuple):
    """What to keep of a call."""

    gradients: bool
    submodules: bool = False  # in place of the rest, what each submodule gives out and passes back


def run(
    call: BoundCall, capture: Capture, copier: Copier, around: AbstractContextManager[object] | None = None
) -> Results:
    """Make a copy of the call, and keep its outputs, its inputs as it leaves them, and their gradients."""
    call = copier.copy(call)
    inputs = call.tensors()
    module = call.module()
    trace = _Trace(module) if capture.submodules and module is not None else None

    results: Results = {}
    with around or contextlib.nullcontext():
        outputs = dict(leaves(call.function(*call.args, **call.kwargs), "output"))
        for name, value in outputs.items():
            _keep(results, name, value)
        for name, tensor in inputs.items():
            _keep(results, f"{name} after the call", tensor)
        if capture.gradients:
            differentiable = {name: copier.leaf_of(tensor) for name, tensor in inputs.items()}
            for name, gradient in _gradients(outputs, differentiable):
                _keep(results, f"the gradient of {name}", gradient)
    return trace.results if trace else results


def _keep(results: Results, name: str, value: Any) -> None:
    if isinstance(value, Tensor) and value.is_nested:
        for position, part in enumerate(value.detach().unbind()):
            _keep(results, f"{name}[{position}]", part)
    elif isinstance(value, Tensor):
        dense = value.dequantize() if value.is_quantized else value.detach().to_dense()
        results[name] = Numbers(dense.to("cpu", copy=True).resolve_conj(), value.device)
    elif isinstance(value, float | complex):
        dtype = torch.float64 if isinstance(value, float) else torch.complex128
        results[name] = Numbers(torch.tensor(value, dtype=dtype, device="cpu"), None)
    elif hasattr(value, "__array__"):
        results[name] = Numbers(torch.tensor(value, device="cpu"), None)
    else:
        results[name] = value


def _gradients(outputs: dict[str, Any], inputs: dict[str, Tensor]) -> Iterator[tuple[str, Tensor]]:
    """The gradients of a random weighting of the outputs. Their plain sum would give 0 for a softmax."""
    inputs = {name: tensor for name, tensor in inputs.items() if tensor.requires_grad}
    roots, weights = [], []
    for name, output in outputs.items():
        if isinstance(output, Tensor) and output.requires_grad:
            for part in output.unbind() if output.is_nested else [output.to_dense()]:
                roots.append(part)
                weights.append(_weights_for(name, part))
    gradients: tuple[Tensor | None, ...] = (None,) * len(inputs)
    if roots and inputs:
        gradients = torch.autograd.grad(roots, list(inputs.values()), weights, allow_unused=True)
    for (name, tensor), gradient in zip(inputs.items(), gradients, strict=True):
        yield name, torch.zeros_like(tensor) if gradient is None else gradient


def _weights_for(name: str, output: Tensor) -> Tensor:
    """Multiples of 1/64, which every dtype holds exactly, and the same in every run."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(zlib.crc32(name.encode()))
        steps = torch.randint(1, 129, (2, *output.shape), device="cpu")
        signs = torch.randint(0, 2, steps.shape, device="cpu") * 2 - 1
    real, imaginary = steps * signs / 64
    weights: Tensor = real + 1j * imaginary if output.is_complex() else real
    return weights.to(output.dtype).to(output.device)


class _Trace:
    """What a module's submodules give out and pass back, in that order. Each comes before its parent."""

    def __init__(self, module: nn.Module) -> None:
        self.results: Results = {}
        self._counts: Counter[str] = Counter()
        for path, submodule in module.named_modules():
            if path and not isinstance(submodule, torch.jit.ScriptModule):  # which takes no hooks
                label = f"{path} ({type(submodule).__name__})"
                submodule.register_forward_pre_hook(functools.partial(self._before_forward, label))
                submodule.register_forward_hook(functools.partial(self._after_forward, label))

    def _before_forward(self, label: str, _module: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
        # A clone's gradient is only what this submodule passes back, whoever else uses the tensor.
        clones: dict[int, Any] = {}
        for position, value in enumerate(args):
            if isinstance(value, Tensor) and value.requires_grad and id(value) not in clones:
                name = f"{label}, in the gradient of its input {position}"
                clones[id(value)] = value.clone()
                clones[id(value)].register_hook(functools.partial(self._add, name))
        return tuple(clones.get(id(value), value) for value in args)

    def _after_forward(self, label: str, _module: nn.Module, _args: Any, output: Any) -> None:
        for name, value in leaves(output, "output"):
            if isinstance(value, Tensor) and is_inexact(value):
                self._add(f"{label}, in its {name}", value)

    def _add(self, name: str, value: Any) -> None:
        self._counts[name] += 1
        if self._counts[name] > 1:
            name += f" in call {self._counts[name]}"
        _keep(self.results, name, value)

"""What is noted about one call on "cuda", beside the same call on the CPU.

Whatever is under a key "notes" is for the reader. A replay does not compare it.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves, tree_map

SYNC_WARNING = "called a synchronizing"
_MOST_TENSORS = 6  # that are described, of a call's results


class Call(NamedTuple):
    """A function with its arguments bound, and the tensors to differentiate it by."""

    run: Callable[[], object]
    inputs: Sequence[torch.Tensor]


def tensors_in(tree: object) -> list[torch.Tensor]:
    """The tensors in nested containers."""
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def copied_to(device: str, tree: Any) -> Any:
    """Copy the arguments of a call on the CPU, with the same strides and need of a gradient."""

    def copy(value: object) -> object:
        if isinstance(value, torch.device | str) and str(value) == "cpu":
            return device
        if not isinstance(value, torch.Tensor):
            return value
        source = value.detach()
        if source.layout is not torch.strided or source.is_conj() or source.is_neg() or not source.numel():
            return source.to(device, copy=True).requires_grad_(value.requires_grad)
        # `to` would close the gaps between the elements.
        span = 1 + sum((size - 1) * step for size, step in zip(source.shape, source.stride(), strict=True))
        memory = source.as_strided((span,), (1,)).to(device, copy=True)
        return memory.as_strided(source.shape, source.stride()).requires_grad_(value.requires_grad)

    return tree_map(copy, tree)


def describe(tensor: torch.Tensor) -> str:
    """Such as "cuda float32 [2, 3] [3, 1]". A stride that means nothing is given as 0."""
    kind = f"{tensor.device.type} {str(tensor.dtype).removeprefix('torch.')}"
    if tensor.is_nested or tensor.layout is not torch.strided:
        return f"{kind} {tensor.layout}"
    strides = [0] * tensor.dim()
    for axis, size in enumerate(tensor.shape):
        if size > 1 and tensor.numel():
            strides[axis] = tensor.stride(axis)
    return f"{kind} {list(tensor.shape)} {strides}"


def error_facts(error: Exception) -> dict[str, Any]:
    """An error's type is compared, and its words are not."""
    return {"error": type(error).__name__, "notes": {"message": " ".join(str(error).split())[:300]}}


def distance(results: Sequence[torch.Tensor], references: Sequence[torch.Tensor]) -> dict[str, Any]:
    """Whether they are close by `assert_close`'s defaults, and the largest error over the largest value."""
    results = [tensor.detach().cpu().to_dense() for tensor in results]
    references = [tensor.detach().cpu().to_dense() for tensor in references]
    if [(each.shape, each.dtype) for each in results] != [(each.shape, each.dtype) for each in references]:
        return {"close": False}
    close, worst = True, 0.0
    for result, reference in zip(results, references, strict=True):
        try:
            torch.testing.assert_close(result, reference, equal_nan=True)
        except AssertionError:
            close = False
        if result.numel():
            result, reference = result.to(torch.complex128), reference.to(torch.complex128)
            gap = (result - reference).abs().nan_to_num(0, 0, 0).max()
            worst = max(worst, float(gap / reference.abs().nan_to_num(0, 0, 0).max().clamp_min(1e-30)))
    return {"close": close, "notes": {"error": float(f"{worst:.2g}")}}


def watch(run: Callable[[], object]) -> tuple[Any, dict[str, Any]]:
    """The function's result, and whether it raised or made the host wait."""
    result, facts = None, {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            result = run()
        except Exception as error:
            facts = error_facts(error)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    if "error" not in facts:
        facts["waits"] = any(SYNC_WARNING in str(warning.message) for warning in caught)
    return result, facts


def gradients(result: object, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Run backward, if the result has one."""
    outputs = [each for each in tensors_in(result) if each.requires_grad and each.layout is torch.strided]
    inputs = [each for each in inputs if each.requires_grad]
    if not outputs or not inputs:
        return []
    weights = [each.detach().clone() for each in outputs]
    return tensors_in(torch.autograd.grad(outputs, inputs, weights, allow_unused=True))


def observe(on_cpu: Call, on_cuda: Call, compares_values: bool = True) -> dict[str, Any]:
    """Run forward and backward on both devices. What the CPU refuses is not compared with it."""
    reference = reference_gradients = None
    if compares_values:
        try:
            reference = on_cpu.run()
            reference_gradients = gradients(reference, on_cpu.inputs)
        except Exception:
            pass

    result, forward = watch(on_cuda.run)
    if "error" in forward:
        return {"forward": forward}
    forward |= _outputs(tensors_in(result), tensors_in(reference))
    found, backward = watch(lambda: gradients(result, on_cuda.inputs))
    if found == []:
        return {"forward": forward}
    if found:
        backward |= _outputs(found, reference_gradients)
    return {"forward": forward, "backward": backward}


def _outputs(results: list[torch.Tensor], references: list[torch.Tensor] | None) -> dict[str, Any]:
    facts: dict[str, Any] = {"out": [describe(each) for each in results[:_MOST_TENSORS]]}
    if references:
        facts["against_cpu"] = distance(results, references)
    return facts


def bind(device: str, function: Callable[..., object], args: Sequence[object], kwargs: object) -> Call:
    """The call with copies of these arguments on the device."""
    args, kwargs = copied_to(device, (args, kwargs))
    return Call(lambda: function(*args, **kwargs), tensors_in((args, kwargs)))


def observe_function(
    function: Callable[..., object], args: Sequence[object], kwargs: object, compares_values: bool = True
) -> dict[str, Any]:
    """`observe`, for a function whose arguments are on the CPU."""
    return observe(bind("cpu", function, args, kwargs), bind("cuda", function, args, kwargs), compares_values)

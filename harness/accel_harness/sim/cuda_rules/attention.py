"""simcuda always computes attention with the math kernel. These are the limits of the one that CUDA picks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend

from accel_harness.sim.cuda.seams import Call, Proceed, SimulatedCuda
from accel_harness.sim.cuda_rules import attention_kernels, derivatives, rules
from accel_harness.sim.cuda_rules.attention_kernels import Attention
from accel_harness.sim.shared import user_code
from accel_harness.sim.shared.torch_compat import C

__tracebackhide__ = True

# By torch's number for each kernel: its name, and the function that says whether it is turned on.
_KERNELS: dict[object, tuple[str, Callable[[], bool]]] = {
    SDPBackend.FLASH_ATTENTION.value: ("flash", torch.backends.cuda.flash_sdp_enabled),
    SDPBackend.EFFICIENT_ATTENTION.value: ("efficient", torch.backends.cuda.mem_efficient_sdp_enabled),
    SDPBackend.CUDNN_ATTENTION.value: ("cudnn", torch.backends.cuda.cudnn_sdp_enabled),
    SDPBackend.MATH.value: ("math", torch.backends.cuda.math_sdp_enabled),
}
_TITLES = {"flash": "Flash Attention", "efficient": "Memory Efficient attention", "cudnn": "cuDNN Attention"}


def install(cuda: SimulatedCuda) -> None:
    """Put the rules before `scaled_dot_product_attention`, which the attention modules call too."""
    capability = cuda.options.capability
    cuda.intercept_composite(["aten::scaled_dot_product_attention"], partial(_run, capability), nested=True)
    cuda.intercept(["aten::_fused_sdp_choice"], partial(_choice, capability))


def _attention_of(call: Call, capability: tuple[int, int]) -> Attention:
    query, key, value, mask, is_causal = map(
        call.argument, ("query", "key", "value", "attn_mask", "is_causal")
    )
    return Attention(query, key, value, mask, is_causal, capability)


def _choice(capability: tuple[int, int], call: Call, proceed: Proceed) -> object:
    numbers = {name: number for number, (name, _) in _KERNELS.items()}
    return numbers[_fused_kernel(_attention_of(call, capability)) or "math"]


def _run(capability: tuple[int, int], call: Call, proceed: Proceed) -> Any:
    tensors = call.tensors()
    if not derivatives.is_eager(tensors):
        return proceed(call)
    attention = _attention_of(call, capability)
    kernel = _fused_kernel(attention)
    if kernel is None:
        return proceed(call)
    if attention.is_nested:
        return _by_sequences(attention, call, proceed)

    op = f"_scaled_dot_product_{kernel}_attention"
    place = user_code.current_line()
    if derivatives.has_tangent(tensors):
        cuda_says = f"Trying to use forward AD with {op} that does not support it"
        raise NotImplementedError(rules.ATTENTION_SECOND_ORDER.message(cuda_says, place=place))
    guard = partial(derivatives.first_order_only, make_error=partial(_second_order_error, op, place))
    query, key, value = map(guard, attention.operands)
    result = proceed(call.replacing(query=query, key=key, value=value))
    if result.grad_fn is not None and torch.is_deterministic_algorithms_warn_only_enabled():
        result.grad_fn.register_prehook(partial(_warn_of_nondeterminism, kernel))
    return _laid_out_as_by(kernel, attention.query, result)


def _warn_of_nondeterminism(kernel: str, gradients: object) -> None:
    if torch.are_deterministic_algorithms_enabled():
        user_code.warn(f"{_TITLES[kernel]} defaults to a non-deterministic algorithm.")


def _laid_out_as_by(kernel: str, query: Tensor, result: Tensor) -> Tensor:
    """The efficient kernel's result has the heads inside the sequence. The others' follows the query."""
    order = [0, 2, 1, 3]
    if kernel != "efficient":
        order = [*sorted(range(3), key=query.stride().__getitem__, reverse=True), 3]
    if order == sorted(order):
        return result
    return result.permute(order).contiguous().permute([order.index(dim) for dim in range(4)])


def _by_sequences(attention: Attention, call: Call, proceed: Proceed) -> Tensor:
    """The math kernel takes only contiguous nested tensors, and broadcasts none. The fused ones do."""
    count = max(attention.sizes(0))
    parts = [operand.unbind() * (count // operand.size(0)) for operand in attention.operands]
    results = []
    for query, key, value in zip(*parts, strict=True):
        results.append(proceed(call.replacing(query=query, key=key, value=value)).transpose(0, 1))
    return torch.nested.as_nested_tensor(results).transpose(1, 2)


def _fused_kernel(attention: Attention) -> str | None:
    """The fused kernel that CUDA would pick, or None if it may pick math. Raises if it has none to pick."""
    kernels = _enabled_kernels()
    if not kernels:
        cuda_says = "No viable backend for scaled_dot_product_attention was found"
        raise RuntimeError(rules.NO_ATTENTION_KERNEL.message(cuda_says, obstacles="So are all the others"))
    for kernel in kernels:
        if kernel == "math":
            return None
        if attention_kernels.certainly_takes(kernel, attention):
            return kernel

    obstacles = []
    for kernel in kernels:
        obstacle = attention_kernels.obstacle(kernel, attention)
        if obstacle is None:
            return kernel
        obstacles.append(obstacle)
    for obstacle in obstacles:
        user_code.warn(f"{obstacle}.")
    reasons = ". ".join(dict.fromkeys(obstacles))
    raise RuntimeError(
        rules.NO_ATTENTION_KERNEL.message("No available kernel. Aborting execution", obstacles=reasons)
    )


def _enabled_kernels() -> list[str]:
    """In the order in which they are tried."""
    in_order = [_KERNELS[number] for number in C._get_sdp_priority_order() if number in _KERNELS]
    return [name for name, is_enabled in in_order if is_enabled()]


def _second_order_error(op: str, place: user_code.SourceLine) -> Exception:
    cuda_says = f"derivative for aten::{op}_backward is not implemented"
    return RuntimeError(rules.ATTENTION_SECOND_ORDER.message(cuda_says, place=place))

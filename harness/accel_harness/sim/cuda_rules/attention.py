"""simcuda always computes attention with the math kernel. These are the limits of the one that CUDA picks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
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


def install(cuda: SimulatedCuda) -> None:
    """Put the rules before `scaled_dot_product_attention`, which the attention modules call too."""
    cuda.intercept_composite(["aten::scaled_dot_product_attention"], partial(_run, cuda.options.capability))


def _run(capability: tuple[int, int], call: Call, proceed: Proceed) -> Any:
    tensors = call.tensors()
    if not derivatives.is_eager(tensors):
        return proceed(call)
    query, key, value = tensors[:3]
    attention = Attention(
        query, key, value, call.argument("attn_mask"), call.argument("is_causal"), capability
    )
    kernel = _fused_kernel(attention)
    if kernel is None:
        return proceed(call)

    op = f"_scaled_dot_product_{kernel}_attention"
    place = user_code.current_line()
    if derivatives.has_tangent(tensors):
        cuda_says = f"Trying to use forward AD with {op} that does not support it"
        raise NotImplementedError(rules.ATTENTION_SECOND_ORDER.message(cuda_says, place=place))
    guard = partial(derivatives.first_order_only, make_error=partial(_second_order_error, op, place))
    return proceed(call.replacing(query=guard(query), key=guard(key), value=guard(value)))


def _fused_kernel(attention: Attention) -> str | None:
    """The fused kernel that CUDA would pick, or None if it may pick math. Raises if it has none to pick."""
    kernels = _enabled_kernels()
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
        obstacles.append(f"the {kernel} kernel {obstacle}")
    reasons = "; ".join(obstacles) or "so are all the others"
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

"""The kernel that CUDA picks for attention, and the derivatives that a fused one lacks."""

import os
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend

from accel_harness.sim.cuda.seams import Call, Proceed, SimulatedCuda
from accel_harness.sim.cuda_rules import attention_arguments, attention_kernels, derivatives, rules
from accel_harness.sim.cuda_rules.attention_kernels import Attention
from accel_harness.sim.shared import user_code
from accel_harness.sim.shared.patch_torch import patch
from accel_harness.sim.shared.torch_compat import C, called_by_torch, define_op

__tracebackhide__ = True

Capability = tuple[int, int]

_NUMBERS: dict[str, Any] = {
    "flash": SDPBackend.FLASH_ATTENTION.value,
    "efficient": SDPBackend.EFFICIENT_ATTENTION.value,
    "cudnn": SDPBackend.CUDNN_ATTENTION.value,
    "math": SDPBackend.MATH.value,
}
_NAMES = {number: name for name, number in _NUMBERS.items()}
_TITLES = {"efficient": "Memory efficient", "flash": "Flash attention", "cudnn": "cuDNN attention"}
_PARAMETERS = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal", "enable_gqa")
# What shim/dispatch_stubs.h calls, from inside `scaled_dot_product_attention`.
_STUB = "choose_attention(Tensor q, Tensor k, Tensor v, Tensor? mask, float p, bool causal, bool gqa) -> int"


def install(cuda: SimulatedCuda) -> None:
    """Answer torch's questions about the kernels, and put the rules before them."""
    capability = cuda.options.capability
    define_op("harness_simcuda", _STUB, called_by_torch(partial(_answer_stub, capability)))
    cuda.intercept(["aten::_fused_sdp_choice"], partial(_answer_op, capability))
    patch(
        "torch._C",
        _is_flash_attention_available=called_by_torch(lambda: True),
        _can_use_flash_attention=_question_about("flash", capability),
        _can_use_mem_efficient_attention=_question_about("efficient", capability),
        _can_use_cudnn_attention=_question_about("cudnn", capability),
    )
    if cuda.options.perturb:
        _prefer_cudnn(capability)
    cuda.intercept_composite(
        ["aten::scaled_dot_product_attention"], partial(_explain_derivatives, capability)
    )
    attention_arguments.install(cuda)


def _prefer_cudnn(capability: Capability) -> None:
    """As `check_prefer_cudnn_attention` does where cuDNN is newer than 9.15, which depends on the wheel."""
    if capability[0] in (9, 10) and os.environ.get("TORCH_CUDNN_SDPA_DEPRIORITIZED") != "1":
        others = [number for number in C._get_sdp_priority_order() if number != _NUMBERS["cudnn"]]
        C._set_sdp_priority_order([_NUMBERS["cudnn"], *others])


def _question_about(kernel: str, capability: Capability) -> object:
    @called_by_torch
    def can_use(params: Any, debug: bool) -> bool:
        operands = (params.query, params.key, params.value, params.attn_mask)
        attention = Attention(*operands, params.dropout, params.is_causal, params.enable_gqa, capability)
        obstacle = attention_kernels.obstacle(kernel, attention)
        if obstacle is not None and debug:
            user_code.warn(f"{obstacle}.")
        return obstacle is None

    return can_use


def _answer_stub(capability: Capability, *arguments: Any) -> object:
    with C.DisableTorchFunction():
        return _NUMBERS[_choose(_attention_of(arguments, capability))]


def _answer_op(capability: Capability, call: Call, proceed: Proceed) -> object:
    return _answer_stub(capability, *map(call.argument, _PARAMETERS))


def _attention_of(arguments: Any, capability: Capability) -> Attention:
    attention = Attention(*arguments, capability=capability)  # type: ignore[misc]
    is_unbatched = attention.is_dense and all(operand.dim() == 3 for operand in attention.operands)
    if not (is_unbatched and attention_kernels.TAKES_UNBATCHED_INPUTS):
        return attention
    query, key, value = (operand.unsqueeze(0) for operand in attention.operands)
    mask = attention.mask
    while mask is not None and mask.dim() < 4:
        mask = mask.unsqueeze(0)
    return replace(attention, query=query, key=key, value=value, mask=mask)


def _first_usable(attention: Attention) -> str | None:
    for number in C._get_sdp_priority_order():
        kernel = _NAMES.get(number)
        if kernel == "math" and torch.backends.cuda.math_sdp_enabled():
            return kernel
        if kernel in _TITLES and attention_kernels.obstacle(kernel, attention) is None:
            return kernel
    return None


def _choose(attention: Attention) -> str:
    kernel = _first_usable(attention)
    if kernel is not None:
        return kernel
    switches = torch.backends.cuda
    if not (
        switches.flash_sdp_enabled() or switches.mem_efficient_sdp_enabled() or switches.cudnn_sdp_enabled()
    ):
        cuda_says = "No viable backend for scaled_dot_product_attention was found"
        raise RuntimeError(rules.NO_ATTENTION_KERNEL.message(cuda_says, obstacles="So are all the others"))

    obstacles = {kernel: str(attention_kernels.obstacle(kernel, attention)) for kernel in _TITLES}
    for kernel, obstacle in obstacles.items():
        user_code.warn(f"{_TITLES[kernel]} kernel not used because:")
        user_code.warn(f"{obstacle}.")
    reasons = ". ".join(dict.fromkeys(obstacles.values()))
    raise RuntimeError(
        rules.NO_ATTENTION_KERNEL.message("No available kernel. Aborting execution", obstacles=reasons)
    )


def _explain_derivatives(capability: Capability, call: Call, proceed: Proceed) -> Any:
    """torch would refuse these too, but with neither the line of the attention nor the fix."""
    tensors = call.tensors()
    if not derivatives.is_eager(tensors):
        return proceed(call)
    has_tangent = derivatives.has_tangent(tensors)
    if not has_tangent and not (torch.is_grad_enabled() and any(each.requires_grad for each in tensors)):
        return proceed(call)
    attention = _attention_of(map(call.argument, _PARAMETERS), capability)
    kernel = _first_usable(attention)
    if kernel in (None, "math") or not attention.is_dense:
        return proceed(call)

    op = f"_scaled_dot_product_{kernel}_attention"
    place = user_code.current_line()
    if has_tangent:
        cuda_says = f"Trying to use forward AD with {op} that does not support it"
        raise NotImplementedError(rules.ATTENTION_SECOND_ORDER.message(cuda_says, place=place))
    make_error = partial(_second_order_error, op, place)
    guarded: dict[str, Tensor] = {}
    for name in ("query", "key", "value"):
        guarded[name] = derivatives.first_order_only(call.argument(name), make_error)
    return proceed(call.replacing(**guarded))


def _second_order_error(op: str, place: user_code.SourceLine) -> Exception:
    cuda_says = f"derivative for aten::{op}_backward is not implemented"
    return RuntimeError(rules.ATTENTION_SECOND_ORDER.message(cuda_says, place=place))

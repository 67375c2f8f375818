"""The kernel that CUDA picks for attention, and the derivatives that a fused one lacks."""

import os
import re
from functools import partial
from typing import Any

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
_FUSED_NODES = {f"ScaledDotProduct{kernel.title()}AttentionBackward0": kernel for kernel in _TITLES}
_AFTER_THE_KERNEL = ("SliceBackward0", "SqueezeBackward1")  # of a padded head, and of an unbatched input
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
    cuda.intercept_composite(["aten::scaled_dot_product_attention"], _explain_derivatives)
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
    is_unbatched = attention_kernels.TAKES_UNBATCHED_INPUTS and attention.dims == (3, 3, 3)
    if not (is_unbatched and attention.is_dense):
        return attention
    query, key, value = (operand.unsqueeze(0) for operand in attention.operands)
    mask = attention.mask
    while mask is not None and mask.dim() < 4:
        mask = mask.unsqueeze(0)
    return attention._replace(query=query, key=key, value=value, mask=mask)


def _first_usable(attention: Attention) -> str | None:
    for number in C._get_sdp_priority_order():
        kernel = _NAMES.get(number)
        if kernel == "math" and C._get_math_sdp_enabled():
            return kernel
        if kernel in _TITLES and attention_kernels.obstacle(kernel, attention) is None:
            return kernel
    return None


def _choose(attention: Attention) -> str:
    kernel = _first_usable(attention)
    if kernel is not None:
        return kernel
    if not (C._get_flash_sdp_enabled() or C._get_mem_efficient_sdp_enabled() or C._get_cudnn_sdp_enabled()):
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


def _explain_derivatives(call: Call, proceed: Proceed) -> Any:
    """torch refuses these by itself, but with neither the line of the attention nor the fix."""
    try:
        result = proceed(call)
    except NotImplementedError as error:
        cuda_says = re.match(
            r"Trying to use forward AD with _scaled_dot\w+ that does not support it", str(error)
        )
        if cuda_says is None:
            raise
        place = user_code.current_line()
        raise NotImplementedError(rules.ATTENTION_SECOND_ORDER.message(cuda_says[0], place=place)) from None

    if result.requires_grad and derivatives.is_eager([result]):
        node = result.grad_fn
        while node.name() in _AFTER_THE_KERNEL:
            node = node.next_functions[0][0]
        if node.name() in _FUSED_NODES:
            make_error = partial(_second_order_error, _FUSED_NODES[node.name()], user_code.current_line())
            node.register_hook(partial(_mark_gradients, make_error))
    return result


def _mark_gradients(make_error: derivatives.MakeError, gradients: Any, incoming: object) -> None:
    for level in gradients:
        if level is None or not level.requires_grad:  # it does only with create_graph=True
            continue
        derivatives.refuse_backward(level, make_error)
        while C._functorch.is_functorch_wrapped_tensor(level):  # each level of torch.func has its own graph
            level = C._functorch.get_unwrapped(level)
            derivatives.refuse_backward(level, make_error)


def _second_order_error(kernel: str, place: user_code.SourceLine) -> Exception:
    cuda_says = f"derivative for aten::_scaled_dot_product_{kernel}_attention_backward is not implemented"
    return RuntimeError(rules.ATTENTION_SECOND_ORDER.message(cuda_says, place=place))

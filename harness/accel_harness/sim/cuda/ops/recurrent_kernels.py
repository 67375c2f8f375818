"""cuDNN's two kernels for recurrent layers. Each runs the CPU's op for whole layers, on twins.

The backward kernel computes the forward pass again, so only the masks of dropout are kept between the two.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.cuda.binding import Shim
from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.ops import flat_weights
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared.torch_compat import C, scalar_type_name
from accel_harness.sim.shared.wider_dtypes import LOW_PRECISION

__tracebackhide__ = True

MODES = ("rnn_relu", "rnn_tanh", "lstm", "gru")  # torch's ops, in the order of cudnnRNNMode_t
_ENGINE = C._ImperativeEngine()


def install(cuda: SimulatedCuda) -> None:
    """Take the place of both."""
    cuda.intercept(["aten::_cudnn_rnn"], partial(_forward, cuda.shim))
    cuda.intercept(["aten::_cudnn_rnn_backward"], partial(_backward, cuda.shim))


def _forward(shim: Shim, call: Call, proceed: Proceed) -> Any:
    _check_dtypes(call)
    sequence = call.argument("input")
    buffer = call.argument("weight_buf")
    if buffer is None:
        flat_weights.warn_of_compacting()
        buffer = sequence.new_empty(0)
    masks = _draw_masks(call)
    results = _run(call, *_operands(shim, call), shim.twin_of(masks))
    output, *states = (_lift(shim, result, sequence) for result in results)
    if len(states) == 1:
        states.append(sequence.new_empty(0))
    return _swap_if_batch_first(call, output), *states, masks, buffer


def _backward(shim: Shim, call: Call, proceed: Proceed) -> Any:
    sequence, states, weights = _operands(shim, call)
    *wanted_inputs, wants_weights = call.argument("output_mask")
    operands = [sequence, *states, *weights]
    wanted = [*wanted_inputs[: 1 + len(states)], *[wants_weights] * len(weights)]
    leaves = [operand.requires_grad_() for operand in compress(operands, wanted)]
    with _own_autograd():
        output, *final_states = _run(call, sequence, states, weights, shim.twin_of(call.argument("reserve")))
        computed = iter(
            _differentiate(shim, call, [_swap_if_batch_first(call, output), *final_states], leaves)
        )

    given = call.argument("input")
    for_sequence, *others = (_lift(shim, next(computed), given) if each else None for each in wanted)
    if for_sequence is not None:
        for_sequence = _swap_if_batch_first(call, for_sequence)
    for_cell = others[1] if len(states) > 1 else None
    return for_sequence, others[0], for_cell, others[len(states) :] if wants_weights else []


@contextmanager
def _own_autograd() -> Iterator[None]:
    """Turn autograd on inside a kernel, out of sight of the caller's hooks for saved tensors."""
    hooks_were_off = C._autograd._saved_tensors_hooks_set_tracing(True)
    try:
        with (
            C._SetExcludeDispatchKeyGuard(C.DispatchKey.AutogradFunctionality, False),
            C._SetExcludeDispatchKeyGuard(C.DispatchKey.ADInplaceOrView, False),
            torch.enable_grad(),
        ):
            yield
    finally:
        C._autograd._saved_tensors_hooks_set_tracing(hooks_were_off)


def _differentiate(shim: Shim, call: Call, results: list[Tensor], leaves: list[Tensor]) -> list[Tensor]:
    """`torch.autograd.grad` would add much to the time, with checks that have been made already."""
    roots = []
    incoming = []
    for result, name in zip(results, ("grad_output", "grad_hy", "grad_cy"), strict=False):
        if call.argument(name) is not None and result.requires_grad:
            roots.append(result)
            incoming.append(_lower(shim, call.argument(name)))
    gradients = [None] * len(leaves)
    if roots:
        gradients = _ENGINE.run_backward(
            tuple(roots), tuple(incoming), False, False, tuple(leaves), True, accumulate_grad=False
        )
    pairs = zip(gradients, leaves, strict=True)
    return [torch.zeros_like(leaf) if gradient is None else gradient for gradient, leaf in pairs]


def _check_dtypes(call: Call) -> None:
    """As `check_attributes` in native/RNN.h."""
    dtype = call.argument("input").dtype
    for role, tensors in (("hidden", _states(call)), ("parameter", call.argument("weight"))):
        for tensor in tensors:
            if tensor.dtype != dtype:
                raise RuntimeError(
                    f"Input and {role} tensors are not the same dtype, found input tensor with "
                    f"{scalar_type_name(dtype)} and {role} tensor with {scalar_type_name(tensor.dtype)}"
                )


def _draw_masks(call: Call) -> Tensor:
    """What dropout keeps of the output of each layer but the last. It is empty if there is no dropout."""
    sequence: Tensor = call.argument("input")
    if not (call.argument("train") and call.argument("dropout")):
        return sequence.new_empty(0, dtype=torch.uint8)
    steps = _swap_if_batch_first(call, sequence).shape[:-1]
    features = call.argument("hx").size(2) * (2 if call.argument("bidirectional") else 1)
    masks = sequence.new_empty(call.argument("num_layers") - 1, *steps, features, dtype=torch.uint8)
    return masks.bernoulli_(1 - call.argument("dropout"))


def _run(call: Call, sequence: Tensor, states: list[Tensor], weights: list[Tensor], masks: Tensor) -> Any:
    """The output and the final states."""
    count = call.argument("num_layers")
    if masks.numel() == 0:
        return _run_without_dropout(call, count, sequence, states, weights)

    dropout = call.argument("dropout")
    per_layer = len(weights) // count
    final_states = []
    for layer in range(count):
        if layer > 0:
            sequence = sequence * masks[layer - 1] * (1 / (1 - dropout) if dropout < 1 else 0)
        own_states = [state.chunk(count)[layer] for state in states]
        own_weights = weights[layer * per_layer : (layer + 1) * per_layer]
        sequence, *final = _run_without_dropout(call, 1, sequence, own_states, own_weights)
        final_states.append(final)
    return sequence, *map(torch.cat, zip(*final_states, strict=True))


def _run_without_dropout(
    call: Call, count: int, sequence: Tensor, states: list[Tensor], weights: list[Tensor]
) -> Any:
    op = getattr(torch, MODES[call.argument("mode")])
    has_biases = call.argument("weight_stride0") >= 4
    initial = states if len(states) > 1 else states[0]
    common = (
        initial,
        weights,
        has_biases,
        count,
        0.0,
        call.argument("train"),
        call.argument("bidirectional"),
    )
    if call.argument("batch_sizes"):
        return op(sequence, torch.tensor(call.argument("batch_sizes"), device="cpu"), *common)
    if not call.argument("proj_size"):
        return op(sequence, *common, False)
    # The CPU warns that oneDNN has no projections, unless the sequence is packed.
    steps, batch = sequence.shape[:2]
    output, *final = op(sequence.flatten(0, 1), torch.full([steps], batch, device="cpu"), *common)
    return output.unflatten(0, (steps, batch)), *final


def _states(call: Call) -> list[Tensor]:
    return [state for state in (call.argument("hx"), call.argument("cx")) if state is not None]


def _operands(shim: Shim, call: Call) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    """The sequence, the initial states and the weights, on the CPU."""
    sequence = _lower(shim, _swap_if_batch_first(call, call.argument("input")))
    states = [_lower(shim, state) for state in _states(call)]
    weights = [_lower(shim, weight) for weight in call.argument("weight")]
    return sequence, states, weights


def _swap_if_batch_first(call: Call, sequence: Tensor) -> Tensor:
    """cuDNN always has time as the first dimension."""
    return sequence.transpose(0, 1) if call.argument("batch_first") else sequence


def _lower(shim: Shim, tensor: Tensor) -> Tensor:
    twin = shim.twin_of(tensor)
    return twin.float() if twin.dtype in LOW_PRECISION else twin  # cuDNN accumulates in float32


def _lift(shim: Shim, result: Tensor, sequence: Tensor) -> Tensor:
    """A copy, since the CPU may give one tensor for two gradients."""
    copy = result.to(sequence.dtype, copy=True, memory_format=torch.contiguous_format)
    return shim.lift(copy, sequence.get_device())

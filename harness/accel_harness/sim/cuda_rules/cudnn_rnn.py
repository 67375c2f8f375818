"""LSTM, GRU and RNN layers run on cuDNN, which has one backward pass, and only after a training forward."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.cuda.seams import RECURRENT_OPS, Call, Proceed, SimulatedCuda
from accel_harness.sim.cuda_rules import derivatives, rules
from accel_harness.sim.shared import user_code
from accel_harness.sim.shared.operators import tensors_in
from accel_harness.sim.shared.torch_compat import C

__tracebackhide__ = True

_NO_DOUBLE_BACKWARD = (
    "the derivative for '_cudnn_rnn_backward' is not implemented. "
    "Double backwards is not supported for CuDNN RNNs due to limitations in the CuDNN API. "
    "To run double backwards, please disable the CuDNN backend temporarily"
)
_NO_FORWARD_AD = "Trying to use forward AD with _cudnn_rnn that does not support it"


def install(cuda: SimulatedCuda) -> None:
    """Put the rules before the recurrent layers, plain and packed."""
    dtypes = {torch.float16, torch.float32, torch.float64}
    if cuda.options.capability >= (8, 0):
        dtypes.add(torch.bfloat16)
    cuda.intercept_composite(RECURRENT_OPS, partial(_run, dtypes))


def _run(cudnn_dtypes: set[torch.dtype], call: Call, proceed: Proceed) -> Any:
    tensors = [tensor for tensor in call.tensors() if tensor.is_floating_point()]
    if not tensors or not derivatives.is_eager(tensors) or not _uses_cudnn(tensors[0], cudnn_dtypes):
        return proceed(call)
    _require_contiguous_states(call)
    place = user_code.current_line()
    if derivatives.has_tangent(tensors):
        raise NotImplementedError(rules.RNN_SECOND_ORDER.message(_NO_FORWARD_AD, place=place))
    if call.argument("train"):
        return proceed(_with_first_order_only(call, place))

    results = proceed(call)
    for result in results:
        derivatives.refuse_backward(result, partial(_eval_error, place))
    return results


def _uses_cudnn(sequence: Tensor, cudnn_dtypes: set[torch.dtype]) -> bool:
    """As `use_cudnn` in native/RNN.cpp."""
    return bool(C._get_cudnn_enabled()) and sequence.dtype in cudnn_dtypes and sequence.numel() > 0


def _require_contiguous_states(call: Call) -> None:
    if torch.is_autocast_enabled("cuda"):
        return  # its casts may make them so
    for name, state in zip(("hx", "cx"), tensors_in(call.argument("hx")), strict=False):
        if not state.is_contiguous():
            raise RuntimeError(rules.RNN_STATE_LAYOUT.message(f"rnn: {name} is not contiguous"))


def _with_first_order_only(call: Call, place: user_code.SourceLine) -> Call:
    guard = partial(derivatives.first_order_only, make_error=partial(_second_order_error, place))
    args: list[object] = []
    for value in call.args:
        if isinstance(value, Tensor):
            args.append(guard(value))
        elif isinstance(value, list):
            args.append(list(map(guard, value)))
        else:
            args.append(value)
    return Call(call.op, args, call.kwargs)


def _eval_error(place: user_code.SourceLine) -> Exception:
    cuda_says = "cudnn RNN backward can only be called in training mode"
    return RuntimeError(rules.RNN_BACKWARD_IN_EVAL.message(cuda_says, place=place))


def _second_order_error(place: user_code.SourceLine) -> Exception:
    return NotImplementedError(rules.RNN_SECOND_ORDER.message(_NO_DOUBLE_BACKWARD, place=place))

"""What cuDNN's recurrent layers refuse. autograd itself refuses their second and forward derivatives."""

from typing import Any, NoReturn

from accel_harness.sim.cuda.seams import Call, Proceed, SimulatedCuda
from accel_harness.sim.cuda_rules.rules import Rule

__tracebackhide__ = True

RNN_BACKWARD_IN_EVAL = Rule(
    "rnn-backward-in-eval",
    "native/cudnn/RNN.cpp",
    "The layer ran in eval mode, so cuDNN kept nothing for a backward pass.",
    "run the forward pass under `with torch.backends.cudnn.flags(enabled=False):`, "
    "or call .train() on that layer.",
)
RNN_STATE_LAYOUT = Rule(
    "rnn-state-layout",
    "native/cudnn/RNN.cpp",
    "cuDNN takes no initial state that is expanded, transposed or sliced with gaps.",
    "pass state.contiguous().",
)


def install(cuda: SimulatedCuda) -> None:
    """Put the rules before cuDNN's kernels."""
    cuda.intercept(["aten::_cudnn_rnn"], _check_states)
    cuda.intercept(["aten::_cudnn_rnn_backward"], _refuse_backward, when={"train": [False]})


def _check_states(call: Call, proceed: Proceed) -> Any:
    for name in ("hx", "cx"):
        state = call.argument(name)
        if state is not None and not state.is_contiguous():
            raise RuntimeError(RNN_STATE_LAYOUT.message(f"rnn: {name} is not contiguous"))
    return proceed(call)


def _refuse_backward(call: Call, proceed: Proceed) -> NoReturn:
    raise RuntimeError(RNN_BACKWARD_IN_EVAL.message("cudnn RNN backward can only be called in training mode"))

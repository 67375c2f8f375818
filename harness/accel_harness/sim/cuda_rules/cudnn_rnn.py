"""What cuDNN's recurrent layers refuse. autograd itself refuses their second and forward derivatives."""

from typing import Any, NoReturn

from accel_harness.sim.cuda.seams import Call, Proceed, SimulatedCuda
from accel_harness.sim.cuda_rules import rules

__tracebackhide__ = True


def install(cuda: SimulatedCuda) -> None:
    """Put the rules before cuDNN's kernels."""
    cuda.intercept(["aten::_cudnn_rnn"], _check_states)
    cuda.intercept(["aten::_cudnn_rnn_backward"], _refuse_backward, when={"train": [False]})


def _check_states(call: Call, proceed: Proceed) -> Any:
    for name in ("hx", "cx"):
        state = call.argument(name)
        if state is not None and not state.is_contiguous():
            raise RuntimeError(rules.RNN_STATE_LAYOUT.message(f"rnn: {name} is not contiguous"))
    return proceed(call)


def _refuse_backward(call: Call, proceed: Proceed) -> NoReturn:
    raise RuntimeError(
        rules.RNN_BACKWARD_IN_EVAL.message("cudnn RNN backward can only be called in training mode")
    )

"""A whole LSTM, GRU or RNN as one op. Cell by cell, 20 time steps would be some 700 calls of the kernel.

Twins go in, the CPU's own op runs under autograd, and the results are labelled cuda.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.cuda.binding import Shim
from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.seams import RECURRENT_OPS, SimulatedCuda
from accel_harness.sim.shared.operators import tensors_in
from accel_harness.sim.shared.torch_compat import C

__tracebackhide__ = True


def install(cuda: SimulatedCuda) -> None:
    """Take the recurrent layers, plain and packed."""
    cuda.intercept_composite(RECURRENT_OPS, partial(_run_whole, cuda))


class _ToHost(torch.autograd.Function):
    """The twins of some tensors, with gradients flowing back."""

    @staticmethod
    def forward(context: Any, shim: Shim, *tensors: Tensor) -> tuple[Tensor, ...]:
        context.device = tensors[0].device
        context.set_materialize_grads(False)
        # A twin has a version counter of its own, so only the originals can show a later write.
        context.save_for_backward(*tensors)
        twins = tuple(map(shim.twin_of, tensors))
        constants = []
        for twin, needs_gradient in zip(twins, context.needs_input_grad[1:], strict=True):
            if not needs_gradient:
                constants.append(twin)
        context.mark_non_differentiable(*constants)
        return twins

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        _ = context.saved_tensors  # raises if one of them has been written to
        return None, *_copied(gradients, context.device)


class _ToDevice(torch.autograd.Function):
    """Copies of some CPU tensors on a device. The CPU's backward may have saved the originals."""

    @staticmethod
    def forward(context: Any, shim: Shim, index: int, *tensors: Tensor) -> tuple[Tensor, ...]:
        context.set_materialize_grads(False)
        return tuple(shim.lift(tensor.clone(), index) for tensor in tensors)

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, None, *_copied(gradients, torch.device("cpu"))


def _copied(gradients: tuple[Tensor | None, ...], device: torch.device) -> list[Tensor | None]:
    """Copies and not twins, since the engine adds in place to a gradient that it takes for its own."""
    return [None if gradient is None else gradient.to(device) for gradient in gradients]


def _run_whole(cuda: SimulatedCuda, call: Call, by_cells: Proceed) -> Any:
    input_name = "data" if call.has("data") else "input"
    states = tensors_in(call.argument("hx"))
    tensors = [call.argument(input_name), *states, *call.argument("params")]
    if cuda.kernel.is_watched() or not _is_ordinary(call, tensors):
        return by_cells(call)

    twin_input, *twins = _ToHost.apply(cuda.shim, *tensors)  # type: ignore[no-untyped-call]
    twin_states = twins[: len(states)]
    on_host = call.replacing(
        **{input_name: twin_input},
        hx=twin_states if isinstance(call.argument("hx"), list) else twin_states[0],
        params=twins[len(states) :],
    )
    results = call.op.overload(*on_host.args)
    return _ToDevice.apply(cuda.shim, tensors[0].get_device(), *results)  # type: ignore[no-untyped-call]


def _is_ordinary(call: Call, tensors: list[Tensor]) -> bool:
    """Whether nothing needs to see the cells: no rule, no generator, no transform and no tracer."""
    if call.argument("dropout") and call.argument("train"):
        return False
    batch_sizes = call.optional_argument("batch_sizes")
    if batch_sizes is not None and not batch_sizes.is_cpu:
        return False
    if C._is_any_autocast_enabled() or C._is_tracing() or C._len_torch_dispatch_stack():
        return False
    if C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0:
        return False
    device = tensors[0].device
    return all(type(tensor) in (Tensor, torch.nn.Parameter) and tensor.device == device for tensor in tensors)

"""LSTM, GRU and RNN layers become one call of `aten::_cudnn_rnn`, as in native/cudnn/RNN.cpp.

So autograd has cuDNN's node, with the derivatives that it lacks. The kernels are in recurrent_kernels.py.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.ops import flat_weights, recurrent_kernels
from accel_harness.sim.cuda.ops.recurrent_kernels import MODES
from accel_harness.sim.cuda.seams import RECURRENT_OPS, SimulatedCuda
from accel_harness.sim.shared.operators import tensors_in
from accel_harness.sim.shared.patch_torch import patch
from accel_harness.sim.shared.torch_compat import RELEASE, C, called_by_torch, register_kernel

__tracebackhide__ = True

_cudnn_rnn: Any = torch._cudnn_rnn
_AUTOCAST = C.DispatchKeySet(C.DispatchKey.AutocastCUDA)
_FOLLOWS_AUTOCAST_DTYPE = RELEASE >= (2, 16)  # before, cudnn/AutocastRNN.cpp always takes float16


def install(cuda: SimulatedCuda) -> None:
    """Take the recurrent layers, plain and packed."""
    dtypes = {torch.float16, torch.float32, torch.float64}
    if cuda.options.capability >= (8, 0):
        dtypes.add(torch.bfloat16)
    cuda.intercept_composite(RECURRENT_OPS, partial(_run_layers, dtypes))
    register_kernel("aten::_cudnn_rnn", "AutocastCUDA", _autocast)
    patch("torch.backends.cudnn.rnn", get_cudnn_mode=lambda mode: MODES.index(mode.lower()))
    flat_weights.install(cuda)
    recurrent_kernels.install(cuda)


def _run_layers(cudnn_dtypes: set[torch.dtype], call: Call, by_cells: Proceed) -> Any:
    sequence = call.args[0]
    states = tensors_in(call.argument("hx"))
    weights = call.argument("params")
    batch_sizes = call.optional_argument("batch_sizes")
    # As `use_cudnn` in native/RNN.cpp.
    uses_cudnn = C._get_cudnn_enabled() and sequence.dtype in cudnn_dtypes and sequence.numel() > 0
    if not uses_cudnn or not _is_ordinary([sequence, *states, *weights], batch_sizes):
        return by_cells(call)

    if C._functorch.is_functorch_wrapped_tensor(weights[0]):
        raise NotImplementedError(
            "Cannot access storage of TensorWrapper. cuDNN's recurrent layers do not work under torch.func.\n"
            "Likely fix: run the transform under `with torch.backends.cudnn.flags(enabled=False):`."
        )
    hidden_size = states[-1].size(2)
    projection_size = 0 if states[0].size(2) == hidden_size else states[0].size(2)
    per_layer = 4 if call.argument("has_biases") else 2
    if projection_size:
        per_layer += 1
    results = _cudnn_rnn(
        input=sequence,
        weight=weights,
        weight_stride0=per_layer,
        weight_buf=flat_weights.buffer_of(weights, per_layer),
        hx=states[0],
        cx=states[1] if len(states) > 1 else None,
        mode=MODES.index(call.op.base_name),
        hidden_size=hidden_size,
        proj_size=projection_size,
        num_layers=call.argument("num_layers"),
        batch_first=bool(call.optional_argument("batch_first")),
        dropout=call.argument("dropout"),
        train=call.argument("train"),
        bidirectional=call.argument("bidirectional"),
        batch_sizes=[] if batch_sizes is None else batch_sizes.tolist(),
        dropout_state=None,
    )
    return results[: 1 + len(states)]


def _is_ordinary(tensors: list[Tensor], batch_sizes: Tensor | None) -> bool:
    """Whether these are real tensors, each where it belongs. If not, torch's own code has the error."""
    if C._is_tracing() or (batch_sizes is not None and not batch_sizes.is_cpu):
        return False
    device = tensors[0].device
    return all(type(tensor) in (Tensor, torch.nn.Parameter) and tensor.device == device for tensor in tensors)


@called_by_torch
def _autocast(
    sequence: Tensor,
    weights: list[Tensor],
    per_layer: int,
    buffer: Tensor | None,
    hidden: Tensor,
    cell: Tensor | None,
    *options: Any,
) -> Any:
    dtype = torch.get_autocast_dtype("cuda") if _FOLLOWS_AUTOCAST_DTYPE else torch.float16

    def cast(tensor: Tensor | None) -> Tensor | None:
        if tensor is None or tensor.dtype is torch.float64:
            return tensor
        return tensor.to(dtype)

    with C._ExcludeDispatchKeyGuard(_AUTOCAST), C.DisableTorchFunction():
        cast_weights = list(map(cast, weights))
        if cast_weights[0] is not weights[0]:
            buffer = sequence.new_empty(
                0, dtype=dtype
            )  # torch casts them into a buffer, and so does not warn
        return _cudnn_rnn(cast(sequence), cast_weights, per_layer, buffer, cast(hidden), cast(cell), *options)

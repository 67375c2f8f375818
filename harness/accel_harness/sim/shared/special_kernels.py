"""The few ops that the generic kernel cannot serve, on either simulator."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.shared.kernel import Kernel
from accel_harness.sim.shared.torch_compat import called_by_torch, on_cpu, register_kernel

__tracebackhide__ = True


def below_autograd(kernel: Kernel) -> dict[str, Callable[..., Any]]:
    """Kernels for the device's own dispatch key, by the op's name."""
    return {
        "aten::_copy_from": partial(_copy_from, kernel),
        "aten::_efficientzerotensor": partial(_zero_tensor, kernel),
        "aten::_lazy_clone": partial(_lazy_clone, kernel),
        "aten::_pack_padded_sequence": partial(_pack_padded_sequence, kernel),
        "aten::record_stream": _record_stream,
        "aten::set_": _set_to_nothing,
        "aten::set_.source_Storage_storage_offset": _set_storage,
    }


def above_autograd() -> dict[str, Callable[..., Any]]:
    """Kernels made of other ops, for the device's autograd key as well, so that autograd sees the parts."""
    return {"aten::_thnn_fused_gru_cell": _gru_cell, "aten::_thnn_fused_lstm_cell": _lstm_cell}


def let_copies_see_lazy_bits() -> None:
    """Resolving a conjugate or a negative view is itself a copy, so it must not be asked for by one."""
    for key in ("Conjugate", "Negative"):
        register_kernel("aten::_copy_from", key, torch.library.fallthrough_kernel)


@called_by_torch
def _copy_from(kernel: Kernel, source: Tensor, target: Tensor, non_blocking: bool = False) -> Any:
    return kernel.run("aten::copy_", target, source)


@called_by_torch
def _zero_tensor(kernel: Kernel, size: list[int], **kwargs: Any) -> Any:
    """Autograd's zeros without storage become real ones."""
    return kernel.run("aten::zeros", size, **kwargs)


@called_by_torch
def _lazy_clone(kernel: Kernel, tensor: Tensor) -> Any:
    return kernel.run("aten::clone", tensor)


@called_by_torch
def _pack_padded_sequence(
    kernel: Kernel, padded: Tensor, lengths: Tensor, batch_first: bool
) -> tuple[Tensor, Tensor]:
    data, batch_sizes = kernel.run("aten::_pack_padded_sequence", padded, lengths, batch_first)
    return data, kernel.simulator.own_twin_of(batch_sizes).clone()


@called_by_torch
def _record_stream(tensor: Tensor, stream: torch.Stream) -> None:
    """No op is ever still running, so there is no use to wait for."""


@called_by_torch
def _set_to_nothing(tensor: Tensor) -> Any:
    empty = tensor.new_empty(0).untyped_storage()
    return on_cpu("aten::set_.source_Storage")(tensor, empty)


@called_by_torch
def _set_storage(
    tensor: Tensor, storage: torch.UntypedStorage, offset: int, size: list[int], stride: Sequence[int] = ()
) -> Any:
    """The CPU's kernel would grow a storage that is too small, but cannot grow a simulated one."""
    if all(size) and storage.device == tensor.device:
        needed = (offset + _elements_spanned(size, stride)) * tensor.element_size()
        if needed > storage.nbytes():
            storage.resize_(needed)
    return on_cpu("aten::set_.source_Storage_storage_offset")(tensor, storage, offset, size, stride)


def _elements_spanned(size: Sequence[int], stride: Sequence[int]) -> int:
    if not stride:
        return prod(size)
    return 1 + sum((length - 1) * step for length, step in zip(size, stride, strict=False))


# nn.LSTM and nn.GRU call these fused cells on every device but the CPU. The last result is a workspace for
# a fused backward, which is not needed when autograd sees the parts.


@called_by_torch
def _lstm_cell(
    inputs: Tensor,
    hidden: Tensor,
    cell: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    gates = _biased(inputs, input_bias) + _biased(hidden, hidden_bias)
    admit, forget, candidate, emit = gates.chunk(4, 1)
    cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell, gates


@called_by_torch
def _gru_cell(
    inputs: Tensor,
    hidden: Tensor,
    state: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    gates = _biased(inputs, input_bias)
    input_reset, input_update, input_new = gates.chunk(3, 1)
    hidden_reset, hidden_update, hidden_new = _biased(hidden, hidden_bias).chunk(3, 1)
    new = (input_new + (input_reset + hidden_reset).sigmoid() * hidden_new).tanh()
    return (state - new) * (input_update + hidden_update).sigmoid() + new, gates


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return gates
    return gates + bias

"""Checking where the tensors of one call are, by the section `placement` of the table."""

from dataclasses import dataclass

import torch

from accel_harness.sim.shared.op_table import Place
from accel_harness.sim.shared.operators import Args, Kwargs, Operator, argument
from accel_harness.sim.shared.torch_compat import HOST

__tracebackhide__ = True


@dataclass(frozen=True)
class Operand:
    """One tensor of a call, with the name of its argument and where the rules allow it to be."""

    name: str
    tensor: torch.Tensor
    place: Place

    @property
    def is_cpu_scalar(self) -> bool:
        """Whether it is a 0-dim CPU tensor, which many of CUDA's kernels take by value."""
        return self.tensor.is_cpu and self.tensor.dim() == 0

    def __str__(self) -> str:
        kind = "parameter" if isinstance(self.tensor, torch.nn.Parameter) else "tensor"
        dtype = str(self.tensor.dtype).removeprefix("torch.")
        if self.tensor.is_nested:
            return f"argument '{self.name}' (nested {dtype} {kind})"
        return f"argument '{self.name}' ({dtype} {kind} of shape {list(self.tensor.size())})"


def device_for(op: Operator, args: Args, kwargs: Kwargs) -> int:
    """The index of the device that runs this call. Raises where CUDA would."""
    operands = _operands(op, args, kwargs)
    bound = [operand for operand in operands if not _is_free(operand, operands)]
    for operand in operands:
        if operand.place is Place.HOST and not operand.tensor.is_cpu:
            raise _not_on_host(op, operand)
        if operand.place is Place.INDEX and not _is_beside(operand, operands[0]):
            raise _misplaced_index(op, operand, operands[0])
    # The first tensor that is bound to a device decides, and the others must be with it.
    for anchor in bound:
        if not anchor.tensor.is_cpu:
            _check_together(op, bound, anchor)
            return anchor.tensor.get_device()
    return HOST


def _operands(op: Operator, args: Args, kwargs: Kwargs) -> list[Operand]:
    found = []
    for slot, name in op.tensors.items():
        value = argument(slot, args, kwargs)
        place = op.places.get(name, Place.DEVICE)
        if slot in op.written:
            place = Place.DEVICE
        if isinstance(value, torch.Tensor):
            found.append(Operand(name, value, place))
        elif isinstance(value, list):
            for position, item in enumerate(value):
                if item is not None:
                    found.append(Operand(f"{name}[{position}]", item, place))
    return found


def _is_free(operand: Operand, operands: list[Operand]) -> bool:
    """Whether the operand has no say in, and no need to be on, the op's device."""
    match operand.place:
        case Place.ITEM:
            return operand.tensor.dim() == 0
        case Place.PUT_VALUE:
            return operand.tensor.dim() == 0 or _fills_a_mask(operand, operands)
    return operand.place in (Place.ANYWHERE, Place.HOST, Place.INDEX)


def _fills_a_mask(value: Operand, operands: list[Operand]) -> bool:
    indices = [operand.tensor for operand in operands if operand.name.startswith("indices")]
    return (
        value.tensor.is_cpu
        and value.tensor.numel() == 1
        and len(indices) == 1
        and indices[0].dtype in (torch.bool, torch.uint8)
        and indices[0].device == operands[0].tensor.device
    )


def _is_beside(index: Operand, indexed: Operand) -> bool:
    return index.tensor.is_cpu or index.tensor.device == indexed.tensor.device


def _check_together(op: Operator, bound: list[Operand], anchor: Operand) -> None:
    scalar_taken = False
    for operand in bound:
        if operand.tensor.device == anchor.tensor.device:
            continue
        if operand.tensor.dim() == 0 and operand.place is Place.FILL_VALUE:
            continue
        if operand.is_cpu_scalar and operand.place is Place.SCALARS:
            continue
        if operand.is_cpu_scalar and operand.place is Place.SCALAR and not scalar_taken:
            scalar_taken = True
            continue
        raise _mixed(op, operand, anchor)


def _mixed(op: Operator, stray: Operand, anchor: Operand) -> RuntimeError:
    here = anchor.tensor.device
    there = stray.tensor.device
    cuda_says = (
        f"Expected all tensors to be on the same device, but found at least two devices, {here} and {there}!"
    )
    if stray.name == "out":  # an op that leaves the check to its kernel has other words
        cuda_says += f" Expected out tensor to have device {here}, but got {there} instead."
    return RuntimeError(
        f"{cuda_says} In {op.name}, {stray} is on {there} and {anchor} is on {here}.\n"
        f"Likely fix: {_fix(stray)}"
    )


def _fix(stray: Operand) -> str:
    if isinstance(stray.tensor, torch.nn.Parameter):
        return "move its module with module.to(device); layers in a plain list need nn.ModuleList to follow."
    if not stray.tensor.is_cpu:
        return "take the device from an input (x.device); a device with no index means the current one."
    move = (
        "create it with device=x.device or move it with .to(x.device); "
        "if a module holds it, use register_buffer so that module.to() takes it along."
    )
    if stray.is_cpu_scalar:
        return f"this op takes no 0-dim CPU tensor there; {move}"
    return move


def _misplaced_index(op: Operator, index: Operand, indexed: Operand) -> RuntimeError:
    return RuntimeError(
        "indices should be either on cpu or on the same device as the indexed tensor "
        f"({indexed.tensor.device}). In {op.name}, {index} is on {index.tensor.device}.\n"
        "Likely fix: move the indexed tensor to the index's device, or the index with .cpu()."
    )


def _not_on_host(op: Operator, operand: Operand) -> RuntimeError:
    wanted = "1D CPU int64 tensor" if operand.name == "lengths" else "CPU tensor"
    return RuntimeError(
        f"'{operand.name}' argument should be a {wanted}. "
        f"In {op.name}, {operand} is on {operand.tensor.device}.\nLikely fix: pass {operand.name}.cpu()."
    )

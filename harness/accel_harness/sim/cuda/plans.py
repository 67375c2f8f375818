"""Telling the native kernel which calls of an op it may compute by itself."""

import enum
from collections.abc import Iterable, Mapping
from ctypes import Structure, byref, c_bool, c_char_p, c_int, c_int64, c_uint64, c_void_p
from dataclasses import dataclass, field

import torch

from accel_harness.sim.cuda.binding import Shim
from accel_harness.sim.cuda.calls import Call, Handler
from accel_harness.sim.shared import op_table
from accel_harness.sim.shared.op_table import Place, Wait
from accel_harness.sim.shared.operators import Operator, holds_tensors, is_written
from accel_harness.sim.shared.torch_compat import has_kernel
from accel_harness.sim.shared.wider_dtypes import LOW_PRECISION

DEVICE_KERNEL_KEY = "CustomRNGKeyId"  # as in shim/device_kernels.h
_EVERY_CALL = 2**64 - 1
_NO_BOUND = 2**63 - 1


class ArgumentRole(enum.Enum):
    """What an argument is to the native kernel. Keep in step with `ArgumentRole` in shim/kernel.h."""

    OTHER = "."
    READ = "r"
    WRITTEN = "w"
    SCALAR = "s"
    INDEX = "i"
    ANYWHERE = "a"
    DEVICE = "d"
    DTYPE = "t"
    GENERATOR = "g"
    MUST_BE_FALSE = "f"


# Each role allows no more than its place does. What it leaves out is decided in Python.
_ROLES = {
    Place.SCALAR: ArgumentRole.SCALAR,
    Place.SCALARS: ArgumentRole.SCALAR,
    Place.ITEM: ArgumentRole.SCALAR,
    Place.FILL_VALUE: ArgumentRole.SCALAR,
    Place.PUT_VALUE: ArgumentRole.SCALAR,
    Place.INDEX: ArgumentRole.INDEX,
    Place.ANYWHERE: ArgumentRole.ANYWHERE,
}


@dataclass(frozen=True)
class Interception:
    """A handler, and the calls that it is for. `SimulatedCuda.intercept` explains the conditions."""

    handler: Handler
    dtypes: frozenset[torch.dtype] | None = None
    flag: str | None = None
    deterministic: bool = False
    failing: bool = False
    tf32: bool = False
    permuted: bool = False
    least_elements: int = 0
    least_dims: int = 0
    when: Mapping[str, list[object]] = field(default_factory=dict)

    def applies_to(self, call: Call) -> bool:
        """Whether the handler is to see a call that has reached Python, for whatever reason."""
        if not call.matches(self.when):
            return False
        if self.flag is not None and not call.argument(self.flag):
            return False
        if self.deterministic and not torch.are_deterministic_algorithms_enabled():
            return False
        if self.tf32 and torch.backends.cuda.matmul.fp32_precision != "tf32":
            return False
        if self.permuted and not any(map(_is_permuted, call.tensors())):
            return False
        if (self.least_elements or self.least_dims) and not any(map(self._is_large, call.tensors())):
            return False
        return self.dtypes is None or not self.dtypes.isdisjoint(call.dtypes())

    def _is_large(self, tensor: torch.Tensor) -> bool:
        return tensor.numel() >= self.least_elements and tensor.dim() >= self.least_dims


class Fallbacks(Structure):
    """The calls that go to Python. Keep in step with `Fallbacks` in shim/kernel.h."""

    most_elements: int
    most_dims: int
    _fields_ = (
        ("always", c_uint64),
        ("if_deterministic", c_uint64),
        ("if_tf32", c_uint64),
        ("if_permuted", c_uint64),
        ("on_failure", c_uint64),
        ("most_elements", c_int64),
        ("most_dims", c_int64),
    )

    def add(self, interception: Interception, dtypes: int) -> None:
        """Send on the calls that meet one of its conditions. `applies_to` then checks them all."""
        if interception.failing:
            self.on_failure |= dtypes
        elif interception.deterministic:
            self.if_deterministic |= dtypes
        elif interception.tf32:
            self.if_tf32 |= dtypes
        elif interception.least_elements:
            self.most_elements = min(self.most_elements, interception.least_elements - 1)
        elif interception.least_dims:
            self.most_dims = min(self.most_dims, interception.least_dims - 1)
        elif interception.permuted:
            self.if_permuted |= dtypes
        else:
            self.always |= dtypes


def send_plan(shim: Shim, op: Operator, interceptions: Iterable[Interception]) -> None:
    """Give the native kernel its plan for an op."""
    flags = {"pin_memory"}
    fallbacks = Fallbacks(most_elements=_NO_BOUND, most_dims=_NO_BOUND)
    if not _suits_the_native_kernel(op):
        fallbacks.always = _EVERY_CALL
    for interception in interceptions:
        if interception.flag is not None:
            flags.add(interception.flag)
        else:
            fallbacks.add(interception, _bits(shim, interception.dtypes))

    roles = "".join(_role_of(op, declared, flags).value for declared in op.declared)
    slots = list(op.slots.values())
    returns = [-1 if slot is None else slots.index(slot) for slot in op.returns]
    set_plan = shim.declare(
        "set_plan", None, c_char_p, c_char_p, c_void_p, c_int, *[c_bool] * 4, c_uint64, c_void_p
    )
    set_plan(
        op.name.encode(),
        roles.encode(),
        (c_int * len(returns))(*returns),
        len(returns),
        op.counts_writes,
        op.reads_values,
        op.writes_values,
        _may_make_the_host_wait(op),
        _calls_of_device_kernel(shim, op),
        byref(fallbacks),
    )


def _is_permuted(tensor: torch.Tensor) -> bool:
    """With a size of 1, a tensor can be contiguous and still have the strides of channels_last."""
    if tensor.layout is not torch.strided or tensor.is_nested:
        return False
    return not tensor.is_contiguous() or (tensor.dim() in (4, 5) and tensor.stride(1) < tensor.stride(2))


def _calls_of_device_kernel(shim: Shim, op: Operator) -> int:
    """One that widens 16-bit floats would only pass other calls on, and `add` has no time for that."""
    if op_table.for_this_torch().value("computed_as", op.name) in ("float32", "float32_scalars"):
        return _bits(shim, LOW_PRECISION)
    return _EVERY_CALL if has_kernel(op.name, DEVICE_KERNEL_KEY) else 0


def _may_make_the_host_wait(op: Operator) -> bool:
    """The native kernel recognizes a blocking copy, and takes any other condition to hold."""
    return op.may_wait or op.waits not in (None, Wait.FOR_BLOCKING_COPY)


def _suits_the_native_kernel(op: Operator) -> bool:
    return op.computable and not op.needs_host


def _bits(shim: Shim, dtypes: frozenset[torch.dtype] | None) -> int:
    if dtypes is None:
        return _EVERY_CALL
    return sum(map(shim.dtype_bit, dtypes))


def _role_of(op: Operator, declared: torch.Argument, flags: set[str]) -> ArgumentRole:
    if holds_tensors(declared):
        if is_written(declared):
            return ArgumentRole.WRITTEN
        return _ROLES.get(op.places.get(declared.name, Place.DEVICE), ArgumentRole.READ)
    kind = str(declared.real_type)
    if declared.name in flags and kind in ("bool", "Optional[bool]"):
        return ArgumentRole.MUST_BE_FALSE
    if declared.name == "device" and op.takes_device:
        return ArgumentRole.DEVICE
    if declared.name == op.generator_name:
        return ArgumentRole.GENERATOR
    if kind in ("ScalarType", "Optional[ScalarType]"):
        return ArgumentRole.DTYPE
    return ArgumentRole.OTHER

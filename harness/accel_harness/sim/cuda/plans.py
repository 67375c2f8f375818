"""Telling the native kernel which calls of an op it may compute by itself."""

import enum
from collections.abc import Iterable, Mapping
from ctypes import c_bool, c_char_p, c_int, c_int64, c_uint64, c_void_p
from dataclasses import dataclass, field

import torch

from accel_harness.sim.cuda.binding import Shim
from accel_harness.sim.cuda.calls import Call, Handler
from accel_harness.sim.shared.op_table import Place, Wait
from accel_harness.sim.shared.operators import Operator, holds_tensors, is_written

_EVERY_CALL = 2**64 - 1
_NO_BOUND = 2**63 - 1
_PLAN_FIELDS = (c_char_p, c_char_p, c_void_p, c_int, *[c_bool] * 4, *[c_uint64] * 3, c_int64, c_int64)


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
        if (self.least_elements or self.least_dims) and not any(map(self._is_large, call.tensors())):
            return False
        return self.dtypes is None or not self.dtypes.isdisjoint(call.dtypes())

    def _is_large(self, tensor: torch.Tensor) -> bool:
        return tensor.numel() >= self.least_elements and tensor.dim() >= self.least_dims


def send_plan(shim: Shim, op: Operator, interceptions: Iterable[Interception]) -> None:
    """Give the native kernel its plan for an op."""
    fallback = 0 if _suits_the_native_kernel(op) else _EVERY_CALL
    fallback_if_deterministic = 0
    fallback_on_failure = 0
    most_elements = most_dims = _NO_BOUND
    flags = {"pin_memory"}
    for interception in interceptions:
        if interception.flag is not None:
            flags.add(interception.flag)
        elif interception.least_elements:
            most_elements = min(most_elements, interception.least_elements - 1)
        elif interception.least_dims:
            most_dims = min(most_dims, interception.least_dims - 1)
        elif interception.failing:
            fallback_on_failure |= _bits(shim, interception.dtypes)
        elif interception.deterministic:
            fallback_if_deterministic |= _bits(shim, interception.dtypes)
        else:
            fallback |= _bits(shim, interception.dtypes)

    roles = "".join(_role_of(op, declared, flags).value for declared in op.declared)
    slots = list(op.slots.values())
    returns = [-1 if slot is None else slots.index(slot) for slot in op.returns]
    shim.declare("set_plan", None, *_PLAN_FIELDS)(
        op.name.encode(),
        roles.encode(),
        (c_int * len(returns))(*returns),
        len(returns),
        op.counts_writes,
        op.reads_values,
        op.writes_values,
        _may_make_the_host_wait(op),
        fallback,
        fallback_if_deterministic,
        fallback_on_failure,
        most_elements,
        most_dims,
    )


def _may_make_the_host_wait(op: Operator) -> bool:
    """The native kernel recognizes a blocking copy, and takes any other condition to hold."""
    return op.may_wait or op.waits not in (None, Wait.FOR_BLOCKING_COPY)


def _suits_the_native_kernel(op: Operator) -> bool:
    draws_without_a_generator = op.random and op.generator is None
    return op.computable and not (op.needs_host or draws_without_a_generator)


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

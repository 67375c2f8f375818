"""What the kernel needs to know about an op, worked out once from its schema and its rows in the table."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from accel_harness.sim.shared import op_table, wider_dtypes
from accel_harness.sim.shared.op_table import MemoryUse, Place, Wait
from accel_harness.sim.shared.torch_compat import C, has_kernel, on_cpu, overload

Slot = int | str  # an argument's position, or its name if it is keyword-only
Args = Sequence[Any]
Kwargs = dict[str, Any]

_HOST_NEEDS_THE_RESULT = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
# In-place ops that never resize what they write, besides the pointwise and foreach ones.
_KEEP_SHAPE = {"copy_", "fill_", "zero_", "index_put_", "_index_put_impl_", "masked_fill_"}


def holds_tensors(declared: torch.Argument) -> bool:
    """Whether an argument or a result of a schema is a tensor, an optional one, or a list of them."""
    return "Tensor" in str(declared.type)


def is_written(declared: torch.Argument) -> bool:
    """Whether the op writes to an argument of its schema, or returns one that it wrote."""
    return declared.alias_info is not None and declared.alias_info.is_write


class Operator:
    """One overload, such as `aten::add.Tensor`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.overload = overload(name)
        self.base_name = name.partition("::")[2].partition(".")[0]
        self.declared: list[torch.Argument] = self.overload._schema.arguments
        self.slots: dict[str, Slot] = {}
        for position, declared in enumerate(self.declared):
            self.slots[declared.name] = declared.name if declared.kwarg_only else position
        self.defaults = {declared.name: declared.default_value for declared in self.declared}

        self._find_kernels()
        self._find_tensors()
        self._find_writes()
        self._find_generator()
        self._find_effects()
        self._widen_kernels()

    def _find_kernels(self) -> None:
        self.computable: bool = C._dispatch_has_computed_kernel_for_dispatch_key(self.name, "CPU")
        self.on_cpu = on_cpu(self.name)
        # A Python number given for a tensor arrives as a number again, which few overloads take back.
        self.with_numbers: Callable[..., Any] = self.overload.overloadpacket._op
        if C._should_allow_numbers_as_tensors(self.base_name):
            self.with_numbers = self.overload._op

    def _widen_kernels(self) -> None:
        self.on_cpu = wider_dtypes.extend(self.name, self.on_cpu, self.written)
        self.dispatched = wider_dtypes.extend(self.name, self.overload, self.written)  # for any layout
        self.with_numbers = wider_dtypes.extend(self.name, self.with_numbers, self.written)

    def _find_tensors(self) -> None:
        self.tensors = {self.slots[each.name]: each.name for each in self.declared if holds_tensors(each)}
        self.positions = tuple(slot for slot in self.tensors if isinstance(slot, int))
        self.keywords = tuple(slot for slot in self.tensors if isinstance(slot, str))
        self.takes_device = self.slots.get("device") == "device"

        places = op_table.for_this_torch().value("placement", self.name)
        self.places: dict[str, Place] = places or {}
        self.needs_host = any(self.places.get(name) is Place.HOST for name in self.tensors.values())
        # Such an op is checked as the ops that it calls are.
        self.is_composite = places is None and not has_kernel(self.name, "CPU")

    def _find_writes(self) -> None:
        self.written = tuple(self.slots[each.name] for each in self.declared if is_written(each))
        in_place = self.written == (0,)
        foreach = self.base_name.startswith("_foreach_")
        elementwise = foreach or self.base_name in _KEEP_SHAPE or torch.Tag.pointwise in self.overload.tags
        self.resizable = () if elementwise and in_place else self.written
        # Autograd leaves it to a foreach kernel to count its own writes.
        self.counts_writes = foreach and in_place
        # For each result, the argument that it is, or None for a new value.
        self.returns = tuple(map(self._returned_argument, self.overload._schema.returns))

    def _returned_argument(self, result: Any) -> Slot | None:
        if not is_written(result):
            return None
        for declared in self.declared:
            aliases = declared.alias_info
            if (
                aliases is not None
                and aliases.is_write
                and aliases.before_set == result.alias_info.before_set
            ):
                return self.slots[declared.name]
        return None

    def _find_effects(self) -> None:
        table = op_table.for_this_torch()
        is_tagged = not _HOST_NEEDS_THE_RESULT.isdisjoint(self.overload.tags)
        self.waits: Wait | None = table.value("synchronizes", self.name, Wait.ALWAYS if is_tagged else None)
        self.may_wait: bool = bool(table.value("may_synchronize", self.name))
        self.memory_use: MemoryUse | None = table.value("memory_use", self.name)
        self.reads_values = self.memory_use is None
        self.writes_values = self.memory_use in (None, MemoryUse.READS_SHAPES)

    def _find_generator(self) -> None:
        self.generator_name = ""
        for declared in self.declared:
            if "Generator" in str(declared.type):
                self.generator_name = declared.name
        self.generator = self.slots.get(self.generator_name)
        self.random = self.generator is not None or torch.Tag.nondeterministic_seeded in self.overload.tags


def argument(slot: Slot, args: Args, kwargs: Kwargs) -> Any:
    """The value in a slot, or None where the caller left it at its default."""
    if isinstance(slot, str):
        return kwargs.get(slot)
    if slot < len(args):
        return args[slot]
    return None


def tensors_in(value: object) -> list[torch.Tensor]:
    """The tensors that an argument holds: itself, or the items of a list."""
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, list | tuple):
        return [item for item in value if isinstance(item, torch.Tensor)]
    return []


def has_bytes(value: object) -> bool:
    """Whether something is a dense tensor with elements."""
    if not isinstance(value, torch.Tensor) or not C._has_storage(value) or value.is_nested:
        return False
    return bool(C.TensorBase.numel(value) > 0)

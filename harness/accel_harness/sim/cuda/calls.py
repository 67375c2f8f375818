"""One call of an op, as a handler sees it, and the handlers' type."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from accel_harness.sim.exceptions import UnknownNameError
from accel_harness.sim.shared.operators import Args, Kwargs, Operator, argument, tensors_in

__tracebackhide__ = True


@dataclass(frozen=True)
class Call:
    """An op with its arguments. Trailing arguments that have their default value may be missing."""

    op: Operator
    args: Args
    kwargs: Kwargs

    @property
    def name(self) -> str:
        """The op's full name, such as `aten::add.Tensor`."""
        return self.op.name

    def has(self, name: str) -> bool:
        """Whether the op's schema has an argument of this name."""
        return name in self.op.slots

    def argument(self, name: str) -> Any:
        """The argument that the schema calls `name`, or its default. An unknown name is an error."""
        if name not in self.op.slots:
            raise UnknownNameError(f"{self.name} has no argument named {name!r}")
        slot = self.op.slots[name]
        if isinstance(slot, int) and slot < len(self.args):
            return self.args[slot]
        return self.kwargs.get(name, self.op.defaults[name])

    def optional_argument(self, name: str) -> Any:
        """The same, or None, for a handler of several ops of which only some have the argument."""
        return self.argument(name) if self.has(name) else None

    def matches(self, when: Mapping[str, list[object]]) -> bool:
        """Whether each of some arguments has one of the values that are listed for it."""
        return all(self.optional_argument(name) in values for name, values in when.items())

    def replacing(self, /, **values: Any) -> Call:
        """The same call with other values for some arguments, by their names in the schema."""
        args = list(self.args)
        kwargs = dict(self.kwargs)
        for name, value in values.items():
            slot = self.op.slots[name]
            if isinstance(slot, str):
                kwargs[slot] = value
                continue
            missing = self.op.declared[len(args) : slot + 1]
            args += [declared.default_value for declared in missing]
            args[slot] = value
        return Call(self.op, args, kwargs)

    def tensors(self) -> list[torch.Tensor]:
        """Every tensor among the arguments."""
        return self._tensors_at(list(self.op.tensors))

    def written(self) -> list[torch.Tensor]:
        """The tensors that the op writes to."""
        return self._tensors_at(self.op.written)

    def dtypes(self) -> set[torch.dtype]:
        """The dtypes of its tensors, and any that it is asked for."""
        found = {tensor.dtype for tensor in self.tensors()}
        found.update(value for value in (*self.args, *self.kwargs.values()) if isinstance(value, torch.dtype))
        return found

    def _tensors_at(self, slots: Sequence[int | str]) -> list[torch.Tensor]:
        found = []
        for slot in slots:
            found += tensors_in(argument(slot, self.args, self.kwargs))
        return found


Proceed = Callable[[Call], Any]
# A handler raises, or returns the op's result: its own, or what `proceed` gives for this call or another.
Handler = Callable[[Call, Proceed], Any]


def run_through(handlers: Sequence[Handler], last: Proceed, call: Call) -> Any:
    """Pass a call through handlers, of which the first is outermost, and then to `last`."""
    if not handlers:
        return last(call)
    return handlers[0](call, partial(run_through, handlers[1:], last))

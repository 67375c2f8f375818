"""Random ops. torch's CPU kernels refuse a device's generator, so its state is lent to a CPU one."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from accel_harness.sim.shared.operators import Operator, argument
from accel_harness.sim.shared.simulator import Simulator
from accel_harness.sim.shared.torch_compat import C

__tracebackhide__ = True

_lending = threading.RLock()


def draw(
    simulator: Simulator, on_host: Callable[..., Any], op: Operator, index: int, /, *args: Any, **kwargs: Any
) -> Any:
    """Call `on_host`, drawing from the generator that the op is given, or else from the device's own."""
    if op.generator is None:
        with as_default_generator(simulator.default_generator(index)):
            return on_host(*args, **kwargs)

    source = argument(op.generator, args, kwargs)
    if source is None:
        source = simulator.default_generator(index)
    elif source.device.type != simulator.device_type:
        raise _misplaced_generator(op, source, torch.device(simulator.device_type, index))

    borrower = C.Generator()
    if isinstance(op.generator, int) and op.generator < len(args):
        args = (*args[: op.generator], borrower, *args[op.generator + 1 :])
    else:
        kwargs[op.generator_name] = borrower
    with _lending:
        borrower.set_state(source.get_state())
        try:
            return on_host(*args, **kwargs)
        finally:
            source.set_state(borrower.get_state())


@contextmanager
def as_default_generator(source: torch.Generator) -> Iterator[None]:
    """Make the CPU's default generator draw a device generator's numbers, for ops that take none."""
    with _lending:
        saved = torch.default_generator.get_state()
        torch.default_generator.set_state(source.get_state())
        try:
            yield
        finally:
            source.set_state(torch.default_generator.get_state())
            torch.default_generator.set_state(saved)


def _misplaced_generator(op: Operator, generator: torch.Generator, device: torch.device) -> RuntimeError:
    return RuntimeError(
        f"Expected a '{device.type}' device type for generator but found '{generator.device.type}'. "
        f"In {op.name}, argument 'generator' is on {generator.device} and the result is on {device}.\n"
        "Likely fix: use torch.Generator(device=x.device), or draw on the CPU and move the result."
    )

"""Random ops. torch's CPU kernels refuse a device's generator, so its state is lent to a CPU one."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from accel_harness.sim.shared.operators import Args, Kwargs, Operator, argument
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
        raise misplaced_generator(op, source, torch.device(simulator.device_type, index))

    borrower = C.Generator()
    with _lending:
        borrower.set_state(source.get_state())
        try:
            return call_with(borrower, on_host, op, args, kwargs)
        finally:
            source.set_state(borrower.get_state())


def call_with(
    generator: torch.Generator, on_host: Callable[..., Any], op: Operator, args: Args, kwargs: Kwargs
) -> Any:
    """Call `on_host` with this generator in the place of the one among its arguments."""
    if isinstance(op.generator, int) and op.generator < len(args):
        return on_host(*args[: op.generator], generator, *args[op.generator + 1 :], **kwargs)
    return on_host(*args, **{**kwargs, op.generator_name: generator})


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


def misplaced_generator(op: Operator, generator: torch.Generator, device: torch.device) -> RuntimeError:
    """The error for a generator of another type of device than the op's result."""
    return RuntimeError(
        f"Expected a '{device.type}' device type for generator but found '{generator.device.type}'. "
        f"In {op.name}, argument 'generator' is on {generator.device} and the result is on {device}.\n"
        "Likely fix: use torch.Generator(device=x.device), or draw on the CPU and move the result."
    )

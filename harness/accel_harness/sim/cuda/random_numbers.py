"""CUDA's random numbers: the Python side of shim/distributions.h."""

from collections.abc import Callable
from typing import Any

from accel_harness.sim.cuda.binding import Shim
from accel_harness.sim.facts.cards import Card
from accel_harness.sim.shared import random_draws
from accel_harness.sim.shared.operators import Operator

__tracebackhide__ = True


def install(shim: Shim, card: Card) -> None:
    """Have the shim draw as this card does."""


def draw(
    shim: Shim, on_host: Callable[..., Any], op: Operator, index: int, /, *args: Any, **kwargs: Any
) -> Any:
    """Call `on_host`, drawing from the generator that the op is given, or else from the device's own."""
    shim.device_type = "cuda"  # type: ignore[attr-defined]
    return random_draws.draw(shim, on_host, op, index, *args, **kwargs)  # type: ignore[arg-type]

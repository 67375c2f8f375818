"""CUDA's random numbers. The shim draws them; this is what a call that comes through Python needs besides."""

from collections.abc import Callable
from ctypes import c_int
from functools import partial
from typing import Any

import torch

from accel_harness.sim.cuda.binding import Shim
from accel_harness.sim.facts.cards import Card
from accel_harness.sim.shared import random_draws
from accel_harness.sim.shared.operators import Args, Kwargs, Operator, argument
from accel_harness.sim.shared.torch_compat import C

__tracebackhide__ = True


def install(shim: Shim, card: Card) -> None:
    """Have the shim draw as this card does."""
    shim.declare("install_random_numbers", None)()
    size_grids_for(shim, card)


def size_grids_for(shim: Shim, card: Card) -> None:
    """Tell the shim how many threads a kernel may have, which decides the numbers of a large draw."""
    set_threads = shim.declare("set_resident_threads", None, c_int)
    set_threads(card.multiprocessors * card.threads_per_multiprocessor)


def draw(
    shim: Shim, on_host: Callable[..., Any], op: Operator, index: int, /, *args: Any, **kwargs: Any
) -> Any:
    """Call `on_host`, drawing from the generator that the op is given, or else from the device's own."""
    if not op.name.startswith("aten::"):
        on_host = partial(_draw_for_extension, shim, on_host, op, index)
    given = _given_generator(op, args, kwargs)
    if given is not None and given.device.type != "cuda":
        error = random_draws.misplaced_generator(op, given, torch.device("cuda", index))
        on_host = partial(_refuse_to_draw, error, on_host, op)

    previous = shim.exchange_computing_device(index)
    try:
        return on_host(*args, **kwargs)
    finally:
        shim.exchange_computing_device(previous)


def _given_generator(op: Operator, args: Args, kwargs: Kwargs) -> torch.Generator | None:
    return None if op.generator is None else argument(op.generator, args, kwargs)


def _refuse_to_draw(
    error: RuntimeError, on_host: Callable[..., Any], op: Operator, /, *args: Any, **kwargs: Any
) -> Any:
    """CUDA minds a CPU generator only once it draws, which `randperm(0)` for one never does."""
    stand_in = C.Generator("cuda")
    result = random_draws.call_with(stand_in, on_host, op, args, kwargs)
    if torch.cuda.is_current_stream_capturing() or stand_in.get_offset() > 0:
        raise error
    return result


def _draw_for_extension(
    shim: Shim, on_host: Callable[..., Any], op: Operator, index: int, /, *args: Any, **kwargs: Any
) -> Any:
    """An extension's CPU kernel may need a CPU generator, so it gets one that the device's has seeded."""
    given = _given_generator(op, args, kwargs)
    seed = torch.randint(2**62, (), generator=given, device=torch.device("cuda", index))
    seeded = C.Generator().manual_seed(int(shim.twin_of(seed)))  # reading the twin is no wait for the device
    if op.generator is not None:
        return random_draws.call_with(seeded, on_host, op, args, kwargs)
    with random_draws.as_default_generator(seeded):
        return on_host(*args, **kwargs)

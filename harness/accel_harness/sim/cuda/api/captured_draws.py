"""Random numbers in a CUDA graph: a capture consumes none, and each replay draws new ones.

A replay repeats the captured ops, which move their generators' offsets as they do outside a graph. But the
captured code may also have saved a state and gone back to it, as checkpointing does. So during a capture, a
saved state holds a *bookmark* in place of the offset, each random op leaves a new one, and a replay notes
the offset that each bookmark stands for.
"""

import itertools
import struct
from collections.abc import Callable, Sequence
from functools import partial

import torch

from accel_harness.sim.cuda.calls import Call
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared.torch_compat import RELEASE

__tracebackhide__ = True

Step = Callable[[], object]

_STATE = struct.Struct("=QQ")  # the seed, and the offset or bookmark
_bookmarks = itertools.count(2**62, 4)  # the shim gives each state its first, which is an address


class CapturedDraws:
    """The random ops of one graph. It is made, given them and ended while the stream is capturing."""

    def __init__(self, cuda: SimulatedCuda, registered: Sequence[torch.Generator]) -> None:
        self._shim = cuda.shim
        default = self._shim.default_generator(self._shim.resolve(None))
        self._registered = [generator.graphsafe_get_state() for generator in (default, *registered)]
        self._drawn_from: list[torch.Generator] = []
        self._offsets: dict[int, int] = {}  # by bookmark, in the present replay

    def record(self, call: Call, step: Step) -> Step:
        """The step that repeats a random op, made to draw from the state that its generator has now."""
        generator = call.optional_argument(call.op.generator_name)
        if generator is None:
            generator = self._shim.default_generator(self._device_of(call))
        if generator.device.type != "cuda":
            return step
        state = generator.graphsafe_get_state()
        before = _read_bookmark(state)
        if RELEASE < (2, 14) and before not in map(_read_bookmark, self._registered):
            raise RuntimeError(_not_registered())
        after = next(_bookmarks)
        saved = _STATE.pack(state.initial_seed(), after)
        state.set_state(torch.frombuffer(bytearray(saved), dtype=torch.uint8))
        self._drawn_from.append(state)
        return partial(self._repeat, step, generator, state, before, after)

    def end(self) -> Step:
        """A replay's last step, which leaves each generator where the captured code left it."""
        return partial(self._finish, {_read_bookmark(state): state for state in self._drawn_from})

    def _device_of(self, call: Call) -> int:
        devices = [call.optional_argument("device"), *(tensor.device for tensor in call.tensors())]
        for device in devices:
            if device is not None and device.type == "cuda":
                return self._shim.resolve(device.index)
        return self._shim.resolve(None)

    def _repeat(
        self, step: Step, generator: torch.Generator, state: torch.Generator, before: int, after: int
    ) -> None:
        state.set_offset(self._offsets.setdefault(before, state.get_offset()))
        present_state = generator.graphsafe_get_state()
        generator.graphsafe_set_state(state)
        try:
            step()
        except BaseException:
            self._offsets.clear()
            raise
        finally:
            generator.graphsafe_set_state(present_state)
        self._offsets[after] = state.get_offset()

    def _finish(self, states: dict[int, torch.Generator]) -> None:
        for bookmark, state in states.items():
            state.set_offset(self._offsets.get(bookmark, state.get_offset()))
        self._offsets.clear()


def _read_bookmark(state: torch.Generator) -> int:
    _, bookmark = _STATE.unpack(bytes(state.get_state().tolist()))
    return int(bookmark)


def _not_registered() -> str:
    if RELEASE < (2, 12):
        return "Attempt to increase offset for a CUDA generator not in capture mode."
    return (
        "RNG op during graph capture but generator is not registered with the capturing graph. "
        "Call graph.register_generator_state() before capture_begin()."
    )

"""Random numbers: a generator for each device, and `torch.Generator("sim")`.

A sim generator is a CPU generator with another device written into it. torch's CPU kernels then refuse it,
as they refuse a GPU's, and sim's kernel lends its state to a real CPU generator.
"""

import ctypes
import threading
from typing import Any

import torch

from accel_harness.sim.privateuse.device_state import NAME, options, resolve, thread
from accel_harness.sim.privateuse.redirect import translate
from accel_harness.sim.shared.torch_compat import CPU_KEYS, C

__tracebackhide__ = True

_CPU_DEVICE = b"\x00\xff"  # c10::Device: type CPU, no index
_SIM_TYPE = C._autograd.DeviceType.PrivateUse1.value
_lock = threading.RLock()
_defaults: dict[int, torch.Generator] = {}


class _Seed:
    latest = torch.initial_seed()  # so that a seed set before sim was installed still counts


class _StandIn(type(C.Generator)):  # type: ignore[misc]
    """Makes every real generator an instance of the class below, which replaces `torch.Generator`."""

    def __instancecheck__(cls, instance: object) -> bool:
        return cls.__subclasscheck__(type(instance))

    def __subclasscheck__(cls, subclass: type) -> bool:
        if cls is Generator:
            return type.__subclasscheck__(C.Generator, subclass)
        return type.__subclasscheck__(cls, subclass)


class Generator(C.Generator, metaclass=_StandIn):  # type: ignore[misc]
    """What `torch.Generator` is during a sim case. For any other device it gives a real one."""

    def __new__(cls, device: Any = "cpu") -> Any:
        device = torch.device(translate(device, thread.index, options.redirect_cuda))
        if device.type != NAME and cls is Generator:
            return C.Generator(device)
        if device.type != NAME:
            return super().__new__(cls, device)
        generator = super().__new__(cls)
        _relabel(generator, resolve(device.index))
        return generator

    def clone_state(self) -> Any:
        """A new generator on the same device, in the same state."""
        return Generator(self.device).set_state(self.get_state())

    def __reduce__(self) -> Any:
        # torch's own would ask for a Philox offset, which a CPU generator does not have.
        return type(self), (self.device,), (self.initial_seed(), None, self.get_state())


def _relabel(generator: Any, index: int) -> None:
    """Overwrite GeneratorImpl::device_. It follows a mutex, whose size varies, and precedes the key set."""
    head = ctypes.string_at(generator._cdata, 256)  # the Mersenne Twister's state alone is ten times that
    keys = bytes(ctypes.c_uint64(CPU_KEYS.raw_repr()))
    for offset in range(8, len(head) - 16, 8):
        if head[offset : offset + 2] == _CPU_DEVICE and head[offset + 8 : offset + 16] == keys:
            ctypes.memmove(generator._cdata + offset, bytes([_SIM_TYPE, index]), 2)
            return
    raise RuntimeError("the device field of a torch generator was not found")


def default_generator(index: int) -> torch.Generator:
    """A device's own generator, which is made when it is first needed."""
    with _lock:
        if index not in _defaults:
            _defaults[index] = Generator(torch.device(NAME, index)).manual_seed(_Seed.latest)
        return _defaults[index]


def seed_all(seed: int) -> None:
    """Seed every device's generator, those yet to be made too."""
    with _lock:
        _Seed.latest = seed
        for generator in _defaults.values():
            generator.manual_seed(seed)

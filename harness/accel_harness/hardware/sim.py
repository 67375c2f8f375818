"""The simulated device as a backend. The device itself is in `accel_harness.sim.privateuse`."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass
from types import MappingProxyType

from accel_harness import sim
from accel_harness.config import schema
from accel_harness.errors import wrong_type
from accel_harness.hardware import dtypes
from accel_harness.hardware.backend import Backend, UnavailableError
from accel_harness.hardware.build import TorchBuild
from accel_harness.hardware.facts import DeviceInfo, Reason, ReasonCode
from accel_harness.sim.privateuse.device_state import MAX_DEVICES
from accel_harness.sim.privateuse.lifecycle import OLDEST_TORCH


def device_count(value: object) -> int:
    """Read the option `devices` of a simulated backend."""
    count = schema.count(value)
    if count > MAX_DEVICES:
        raise wrong_type(f"a whole number from 1 to {MAX_DEVICES}", value)
    return count


@dataclass
class Sim(Backend):
    """A device of its own that computes on the CPU and checks where tensors are. It is never hardware."""

    devices: int = 2
    float64: bool = True
    redirect_cuda: bool = False

    name = "sim"
    device_type = "sim"
    gpu = False
    real = False
    compile_backend = "aot_eager"  # inductor has no code generator for it
    needs_runner = False
    oldest_torch = OLDEST_TORCH
    option_readers = MappingProxyType(
        {"devices": device_count, "float64": schema.flag, "redirect-cuda": schema.flag}
    )

    def check_build(self, build: TorchBuild) -> Reason | None:
        """Any build will do, if it is recent enough."""
        if build.release >= self.oldest_torch:
            return None
        return Reason(
            ReasonCode.WRONG_BUILD, f"{build} is installed, and sim needs 2.10 or newer; upgrade torch"
        )

    def describe(self) -> list[DeviceInfo]:
        """The declared devices."""
        native = tuple(name for name in dtypes.ALL if self.float64 or name not in dtypes.DOUBLE)
        return [DeviceInfo(self.name, "simulated device", dtypes=native)] * self.devices

    def activate(self) -> AbstractContextManager[object]:
        """Install sim at its first case, and make it the accelerator for the length of each."""
        try:
            sim.install(devices=self.devices, float64=self.float64, redirect_cuda=self.redirect_cuda)
        except sim.Unavailable as error:
            raise UnavailableError(str(error)) from error
        return sim.active()

    def explain_limit(self, error: BaseException) -> str | None:
        """The limit that an error is, if it is one."""
        return sim.explain_limit(error)

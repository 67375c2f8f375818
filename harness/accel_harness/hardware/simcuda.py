"""Simulated CUDA as a backend. The devices themselves are in `accel_harness.sim.cuda`."""

from __future__ import annotations

import os
import sys
from types import MappingProxyType

from accel_harness.config import schema
from accel_harness.errors import wrong_type
from accel_harness.hardware import quantities
from accel_harness.hardware.backend import Backend, UnavailableError
from accel_harness.hardware.build import TorchBuild, installed_build
from accel_harness.hardware.cpu import host_memory
from accel_harness.hardware.facts import DeviceInfo, Reason, ReasonCode
from accel_harness.hardware.machine import Machine
from accel_harness.hardware.nvidia import native_dtypes
from accel_harness.hardware.sim import device_count
from accel_harness.sim import Unavailable, Unsupported, cuda_startup
from accel_harness.sim.cuda import shim_build
from accel_harness.sim.cuda.cuda_options import DEVICE_NAME, VARIABLE, CudaOptions
from accel_harness.sim.facts import cards

PERTURB_VARIABLE = "HARNESS_PERTURB"  # `--harness-perturb` sets it
PERTURB_NOTE = (
    "Perturbation was on, so TF32 rounding, the order of ties, of sums and of duplicate writes, the signs of "
    "eigenvectors and the contents of torch.empty varied, as they may between GPUs or runs. "
    "If the test passes without it, it relies on one of those."
)


def _memory(value: object) -> int:
    size = quantities.size_in_bytes(value)
    if not 0 < size < 2**62:
        raise wrong_type('a size that a device could have, such as "16GiB"', value)
    return size


def _default_memory() -> int:
    """A quarter of the host's stays free, so that a test which fills a device is not killed by the OS."""
    host = host_memory()
    if host is None:
        return CudaOptions.memory
    return min(CudaOptions.memory, host * 3 // 4)


def _warn_of_a_newer_torch() -> None:
    """On stderr, since a project that turns warnings into errors must still be able to try a new torch."""
    build = installed_build()
    if build is not None and build.release > shim_build.NEWEST_TORCH:
        print(
            f"simcuda: warning: it supports {shim_build.SUPPORTED_TORCH}, and this is torch {build.version}. "
            "Its rules may be out of date; upgrade the harness.",
            file=sys.stderr,
            flush=True,
        )


class SimCuda(Backend):
    """CUDA itself, simulated on the CPU, for a whole process and its children. It is never hardware."""

    name = "simcuda"
    device_type = "cuda"
    real = False
    simulates = "cuda"
    whole_process = True
    needs_runner = False
    systems = ("linux",)
    oldest_torch = shim_build.OLDEST_TORCH
    builds_code = True
    compile_backend = "aot_eager"  # inductor would generate code for a real GPU
    collectives = "nccl"
    option_readers = MappingProxyType(
        {
            "devices": device_count,
            "gpu": schema.choice(*cards.CARDS),
            "capability": quantities.compute_capability,
            "memory": _memory,
            "perturb": schema.flag,
            "count-coverage": schema.flag,
        }
    )

    def __init__(
        self,
        devices: int = CudaOptions.devices,
        gpu: str | None = None,
        capability: tuple[int, int] | None = None,
        memory: int | None = None,
        perturb: bool = False,
        count_coverage: bool = False,
    ) -> None:
        if capability is None:
            self.capability = cards.CARDS[gpu or cards.DEFAULT_CARD].capability
        else:
            self.capability = quantities.compute_capability(capability)  # JSON makes a list of it
        self.card = gpu or cards.card_with(self.capability)
        self.devices = devices
        self.memory = memory or _default_memory()
        self.perturb = perturb or os.environ.get(PERTURB_VARIABLE) == "1"
        self.count_coverage = count_coverage
        if self.perturb:
            self.failure_note = PERTURB_NOTE

    @property
    def counts_coverage(self) -> bool:
        """Only when the declaration asks for it."""
        return self.count_coverage

    def survey(self, machine: Machine) -> Reason | None:
        """The shim is written for Linux's loader."""
        if machine.system == "linux":
            return None
        return Reason(
            ReasonCode.NO_HARDWARE,
            f"simcuda needs Linux, and this is {machine.system}; run it in a container or in WSL, or use sim",
        )

    def check_build(self, build: TorchBuild) -> Reason | None:
        """It needs a recent CPU or CUDA build, and a compiler unless the shim is built already."""
        if build.release < self.oldest_torch:
            oldest = ".".join(map(str, self.oldest_torch))
            advice = f"simcuda needs {oldest} or newer; upgrade torch"
            return Reason(ReasonCode.WRONG_BUILD, f"{build} is installed, and {advice}")
        if build.hip or build.xpu:
            advice = "simcuda needs a CPU or a CUDA build; install one, or run `nox -s tests-simcuda`"
            return Reason(ReasonCode.WRONG_BUILD, f"{build} is installed, and {advice}")
        if shim_build.find_compiler() is None and not shim_build.is_built():
            return Reason(ReasonCode.PROBE_FAILED, shim_build.why_no_compiler())
        return None

    def describe(self) -> list[DeviceInfo]:
        """The declared devices. Imports no torch."""
        dtypes = native_dtypes(self.capability)
        return [
            DeviceInfo(self.name, DEVICE_NAME, self.memory, self.capability, dtypes=dtypes)
        ] * self.devices

    def take_over_process(self) -> None:
        """Build the shim if need be. It is installed when torch is imported, here and in every child."""
        if VARIABLE not in os.environ:  # or else the parent has warned
            _warn_of_a_newer_torch()
        cache = str(shim_build.default_cache())
        try:
            cuda_startup.take_over(
                CudaOptions(cache, self.devices, self.capability, self.memory, self.perturb, self.card)
            )
        except Unavailable as error:
            raise UnavailableError(str(error)) from error

    def explain_limit(self, error: BaseException) -> str | None:
        """The limit that an error is, if it is one."""
        return str(error) if isinstance(error, Unsupported) else None

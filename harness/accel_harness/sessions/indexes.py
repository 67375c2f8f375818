"""Which indexes a session may take torch from."""

from __future__ import annotations

from dataclasses import dataclass

from accel_harness.config.ci_table import torch_release
from accel_harness.errors import HarnessError
from accel_harness.hardware.backend import Backend
from accel_harness.hardware.build import TorchBuild
from accel_harness.hardware.machine import Machine
from accel_harness.text import without_credentials

PYTORCH = "https://download.pytorch.org/whl"
LATEST = "latest"
NIGHTLY = "nightly"


@dataclass(frozen=True)
class TorchIndexes:
    """`urls` are in order of preference, and none means the installer's own index."""

    urls: tuple[str, ...] = ()
    optional: bool = False  # The installer's own index will do if none of them answers.
    needs_gpu_build: bool = False  # Even without an index, the project's own source for torch is not used.


def torch_indexes(
    backend: Backend, declared: str | None, torch: str | None, machine: Machine
) -> TorchIndexes:
    """The indexes for a backend and a value of the torch axis. `declared` is its `torch-index`."""
    named = machine.env.get("HARNESS_TORCH_INDEX", declared)  # Empty means the installer's own.
    urls = []
    if named is None:
        urls = _usual_indexes(backend, torch, machine)
    elif named.strip():
        urls = [named.strip()]

    if torch == NIGHTLY:
        if not urls:
            raise HarnessError(
                f"nightly torch needs an index; set torch-index in [tool.harness.backend.{backend.name}], "
                "and leave HARNESS_TORCH_INDEX unset"
            )
        urls = [_nightly(url) for url in urls]
    if mirror := machine.env.get("HARNESS_TORCH_MIRROR", "").strip():
        urls = [url.replace(PYTORCH, mirror.rstrip("/")) for url in urls]
    optional = named is None and torch != NIGHTLY and _runs_on_the_default_build(backend, machine)
    return TorchIndexes(tuple(urls), optional, needs_gpu_build=named is None and _needs_gpu_build(backend))


def shown(*urls: str) -> str:
    """These indexes for a message, which may end up in a public log."""
    return ", ".join(map(without_credentials, urls))


def _usual_indexes(backend: Backend, torch: str | None, machine: Machine) -> list[str]:
    choices = backend.torch_indexes(machine, torch_release(torch))
    if urls := list(filter(None, choices)):
        # None first means that the default build fits, which also suits a runner that has only a mirror.
        if choices[0] is None and torch != NIGHTLY:
            return []
        return urls
    # On Linux the default build is several gigabytes of CUDA, and for Windows on Arm there is none.
    is_windows_on_arm = (machine.system, machine.processor.lower()) == ("win32", "arm64")
    if (machine.system == "linux" or is_windows_on_arm) and not backend.needs_runner:
        return [f"{PYTORCH}/cpu"]
    if torch == NIGHTLY and backend.check_build(TorchBuild("0")) is None:
        return [f"{PYTORCH}/cpu"]
    return []


def _nightly(url: str) -> str:
    parent, _, tag = url.rstrip("/").rpartition("/")
    if parent == PYTORCH:
        return f"{PYTORCH}/nightly/{tag}"
    return url


def _needs_gpu_build(backend: Backend) -> bool:
    return backend.needs_runner and backend.check_build(TorchBuild("0")) is not None


def _runs_on_the_default_build(backend: Backend, machine: Machine) -> bool:
    if not backend.needs_runner:
        return True
    default_build = TorchBuild("0", cuda="any" if machine.system == "linux" else None)
    return backend.check_build(default_build) is None

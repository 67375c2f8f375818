"""The protocol behind every backend."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Protocol

from accel_harness.hardware.build import TorchBuild
from accel_harness.hardware.facts import DeviceInfo, Reason, ReasonCode
from accel_harness.hardware.machine import Machine


class Backend(Protocol):
    """A kind of device. Provisional. Subclass it for the defaults, which describe a real GPU.

    Each process that needs a backend creates its own object, so keep the constructor cheap.

    1. A nox session calls `survey`, and then `torch_indexes` to install torch.
    2. Detection calls `survey` and `check_build`. If neither objects, the probe's child calls
       `describe` inside `activate`, and computes on each device.
    3. Under xdist, `select_devices` gives each worker its own first device.
    4. Each case runs inside `activate`, and `explain_limit` is asked about a failure.

    For a `whole_process` backend, `take_over_process` comes first in pytest and in the probe's child.
    """

    name: str
    device_type: str  # as in torch.device(device_type)
    gpu: bool = True  # satisfies requires_gpu
    real: bool = True  # False: simulated, so it never counts as hardware
    max_devices: int | None = None
    impossible_dtypes: Sequence[str] = ()
    compile_backend: str | None = None  # overrides the project's
    collectives: str | None = None  # torch.distributed's backend; None: no distributed cases
    hide: Mapping[str, str] = MappingProxyType({})  # variables that hide all its devices
    visibility_variables: Sequence[str] = ()  # others that choose or order its devices
    needs_runner: bool = True  # False: it runs on any machine, so it has CI jobs without `runs-on`
    hosted_image: str | None = None  # the image of GitHub's own runners on which it is known to work
    simulates: str | None = None  # the real backend whose tests it runs, and never stands in for
    whole_process: bool = False  # it runs only when named alone, and then runs every test
    oldest_torch: tuple[int, int] = (2, 2)  # the plan gives it no job with an older torch
    systems: Sequence[str] = ()  # "linux", "macos" or "windows": where it can have jobs. Empty: anywhere
    builds_code: bool = False  # it compiles on first use, into HARNESS_CACHE_DIR, which generated jobs keep
    failure_note: str | None = None  # added to the text of each failure on it

    # Its own keys in [tool.harness.backend.NAME]. Each reader checks a value, or raises ValueError,
    # and what it returns is passed to the constructor under the key's name, with `_` for `-`.
    option_readers: Mapping[str, Callable[[Any], Any]] = MappingProxyType({})

    @property
    def counts_coverage(self) -> bool:
        """Whether its coverage is part of the total and of the patch figure, and is uploaded."""
        return self.real

    def survey(self, machine: Machine) -> Reason | None:
        """Say why the machine certainly has no device to offer, if so. Must not import torch."""
        return None

    def torch_indexes(self, machine: Machine, release: tuple[int, ...] | None) -> Sequence[str | None]:
        """The indexes whose build of torch works on this machine, best first. None is pip's own.

        `release` is such as (2, 6), or None for any. Raises `HarnessError` if no build fits.
        """
        return [None]

    def check_build(self, build: TorchBuild) -> Reason | None:
        """Say why this torch cannot drive it, if so. Must not import torch."""
        return None

    def describe(self) -> Sequence[DeviceInfo]:
        """List the visible devices. Called in the probe's child, inside `activate`."""

    def select_devices(self, env: Mapping[str, str], count: int, indices: Sequence[int]) -> Mapping[str, str]:
        """The variables that leave only these of the `count` visible devices, in this order, if any can."""
        return {}

    def take_over_process(self) -> None:
        """Put a `whole_process` backend in place, for this process and its children, with no way back.

        Called before any conftest loads, and in the probe's child. May raise `UnavailableError`.
        It may take minutes, and the user sees each whole line that it writes to stderr meanwhile.
        """
        return

    def activate(self) -> contextlib.AbstractContextManager[object]:
        """Held around the probe and around each case: the place to import a torch extension."""
        return contextlib.nullcontext()

    def explain_limit(self, error: BaseException) -> str | None:
        """Name the backend's own limit that raised this error, so that the case skips. None otherwise."""
        return None


class UnavailableError(Exception):
    """Raised by `activate` or `take_over_process` when the process cannot host the backend."""


def wrong_build(build: TorchBuild, wanted: str, backend: str) -> Reason:
    """The reason to give when torch was not built for `wanted`, such as "CUDA"."""
    advice = f"install a {wanted} build of torch, or run `nox -s tests-{backend}`, which does"
    return Reason(ReasonCode.WRONG_BUILD, f"{build} is installed; {advice}")


def hidden_by(variable: str, machine: Machine) -> Reason:
    """The reason to give when this variable leaves no device."""
    value = machine.env[variable]
    return Reason(
        ReasonCode.HIDDEN, f"{variable}={value!r} leaves no device visible; unset it, or list a device in it"
    )

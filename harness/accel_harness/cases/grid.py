"""The backends and modes of one pytest run: those that have cases, and those that are selected."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from accel_harness.cases.rules import has_case, is_real_gpu
from accel_harness.cases.spec import Spec
from accel_harness.config.declaration import Config
from accel_harness.errors import HarnessError
from accel_harness.hardware.backend import Backend
from accel_harness.hardware.registry import load_backend


class Axes(NamedTuple):
    """What a test is parametrized over."""

    dtype: bool
    backend: bool
    mode: bool


class Variant(NamedTuple):
    """What one case adds to its test's id, with None for each axis that the test lacks."""

    dtype: str | None = None
    backend: str | None = None
    mode: str | None = None


class Case(NamedTuple):
    """One test on one backend in one mode.

    `backends` holds the one in the test's id. For a marked test that takes no device it holds
    every backend that could run it, and for a test left with no case it is empty.
    """

    spec: Spec
    backends: tuple[str, ...]
    mode: str | None
    dtype: str | None


@dataclass(frozen=True)
class Grid:
    """The declaration and the command line together. It knows nothing of this machine."""

    config: Config
    backends: Mapping[str, Backend]  # declared or named
    selected: tuple[str, ...]  # those whose cases are not deselected
    required: tuple[str, ...]  # those that must work, because the command line names them
    named_modes: tuple[str, ...]
    plain_test_backend: str  # the one that plain tests count for
    runs_plain_tests: bool

    @classmethod
    def build(cls, config: Config, named: tuple[str, ...] = (), named_modes: tuple[str, ...] = ()) -> Grid:
        """Raises HarnessError if the named backends cannot run in one process."""
        backends = {name: load_backend(name, config.of(name).options) for name in (*config.backends, *named)}
        required = [backends[name] for name in named]
        _check_can_share_a_process(required)
        return cls(
            config=config,
            backends=backends,
            selected=named or tuple(backends),
            required=named,
            named_modes=named_modes,
            plain_test_backend=_plain_test_backend(required),
            runs_plain_tests=_runs_plain_tests(config, required),
        )

    def selecting_backend(self) -> str | None:
        """The run's only backend, if the declaration has it choose its tests by the change."""
        if len(self.selected) == 1 and self.config.of(self.selected[0]).select == "changed":
            return self.selected[0]
        return None

    def variants(self, spec: Spec, axes: Axes) -> list[Variant]:
        """A test's cases, which are the same on every machine."""
        dtypes: tuple[str | None, ...] = (None,)
        if axes.dtype:
            dtypes = spec.dtypes or ()
        found = []
        for dtype in dtypes:
            for backend in self._candidates(spec, dtype, takes_device=axes.backend):
                in_id = backend if axes.backend else None
                if axes.mode:
                    found += [Variant(dtype, in_id, mode) for mode in self._modes(spec, backend)]
                else:
                    found.append(Variant(dtype, in_id))
        return list(dict.fromkeys(found))

    def case(self, spec: Spec, variant: Variant, takes_device: bool) -> Case:
        """The case of a collected item, whose id holds this variant."""
        backends = []
        for name in self._candidates(spec, variant.dtype, takes_device):
            if takes_device and name != variant.backend:
                continue
            if variant.mode is None or variant.mode in self._modes(spec, name):
                backends.append(name)
        return Case(spec, tuple(backends), variant.mode, variant.dtype)

    def selects(self, case: Case) -> bool:
        """Whether the command line asks for this case. One with no backend always stays visible."""
        if case.mode and self.named_modes and case.mode not in self.named_modes:
            return False
        return not case.backends or any(name in self.selected for name in case.backends)

    def _modes(self, spec: Spec, backend: str) -> tuple[str, ...]:
        if spec.modes:
            return spec.modes
        declared = self.config.of(backend).modes or self.config.modes
        return tuple(dict.fromkeys((*declared, *self.named_modes)))

    def _candidates(self, spec: Spec, dtype: str | None, takes_device: bool) -> list[str]:
        names = []
        for name, backend in self.backends.items():
            is_in_reach = takes_device or not is_added_device(backend)
            if is_in_reach and has_case(spec, backend, dtype):
                names.append(name)
        return names


def is_added_device(backend: Backend) -> bool:
    """Whether it simulates a device of its own beside the real ones, which only `device` can reach."""
    return not backend.real and not backend.whole_process


def _check_can_share_a_process(backends: list[Backend]) -> None:
    for backend in backends:
        if backend.whole_process and len(backends) > 1:
            others = ",".join(other.name for other in backends if other is not backend)
            raise HarnessError(
                f"{backend.name} takes over the whole process, so it cannot run beside {others}; run pytest "
                f"once with --harness-backends {backend.name}, and once with --harness-backends {others}"
            )
    simulated = list(filter(is_added_device, backends))
    gpus = list(filter(is_real_gpu, backends))
    if simulated and gpus:
        raise HarnessError(
            f"{simulated[0].name} and {gpus[0].name} cannot share a process, because registering the "
            "simulated device disturbs real ones; run them one after the other"
        )


def _plain_test_backend(required: list[Backend]) -> str:
    in_reach = [backend for backend in required if not is_added_device(backend)]
    if len(in_reach) == 1:
        return in_reach[0].name
    return "cpu"


def _runs_plain_tests(config: Config, required: list[Backend]) -> bool:
    if not required or any(backend.whole_process for backend in required):
        return True
    if config.plain_tests == "cpu":
        return any(backend.name == "cpu" for backend in required)
    return any(backend.real for backend in required)

"""Decide whether a backend is usable: cheap evidence first, then a probe in a child process."""

from __future__ import annotations

import dataclasses
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from accel_harness.config.declaration import Config
from accel_harness.hardware.backend import Backend
from accel_harness.hardware.build import installed_build
from accel_harness.hardware.dtypes import why_torch_lacks
from accel_harness.hardware.facts import Detection, Reason, ReasonCode
from accel_harness.hardware.machine import Machine
from accel_harness.hardware.probe import probe, timed_out
from accel_harness.hardware.registry import load_backend
from accel_harness.hardware.whole_process import conflict_with_owner


def _print_progress(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def detect(
    names: Iterable[str],
    config: Config,
    *,
    probe_cpu: bool = False,
    machine: Machine | None = None,
    show_progress: Callable[[str], None] = _print_progress,
) -> dict[str, Detection]:
    """Examine these backends.

    `cpu` counts as usable whenever torch is installed, unless `probe_cpu` asks for proof.
    `show_progress` is given each line that a backend prints while it is slow to set itself up.
    """
    machine = machine or Machine()
    found = {}
    for name in names:
        options = config.of(name).options
        backend = load_backend(name, options)
        if reason := rule_out(backend, machine):
            found[name] = Detection(reason=reason)
        elif name == "cpu" and not probe_cpu:
            found[name] = _drop_dtypes_torch_lacks(Detection(tuple(backend.describe())))
        else:
            found[name] = _drop_dtypes_torch_lacks(probe(backend, options, machine, show_progress))
    return found


def rule_out(backend: Backend, machine: Machine) -> Reason | None:
    """Say why the backend cannot be usable, as far as that shows without importing torch."""
    build = installed_build()
    if build is None:
        return Reason(ReasonCode.NO_TORCH, f"torch is not installed for {sys.executable}; install it")
    return survey(backend, machine) or backend.check_build(build)


def survey(backend: Backend, machine: Machine) -> Reason | None:
    """What the machine alone says against a backend, whichever torch is installed."""
    try:
        reason = backend.survey(machine)
    except subprocess.TimeoutExpired as error:
        return timed_out(Path(error.cmd[0]).name, machine.timeout)
    if reason and reason.code == ReasonCode.NO_HARDWARE:
        return reason
    return conflict_with_owner(backend, machine.env) or reason


def visibility(backend: Backend, env: Mapping[str, str]) -> dict[str, str]:
    """The variables in `env` that choose the backend's devices. A verdict holds while they stay the same."""
    names = (*backend.visibility_variables, *backend.hide)
    return {name: env[name] for name in names if name in env}


def _drop_dtypes_torch_lacks(detection: Detection) -> Detection:
    """Take away the dtypes that a device has and this torch has not, so that their cases are suppressed."""
    build = installed_build()
    if build is None:
        return detection
    devices = []
    for device in detection.devices:
        known = tuple(name for name in device.dtypes if not why_torch_lacks(name, build))
        devices.append(dataclasses.replace(device, dtypes=known))
    return Detection(tuple(devices), detection.reason)

"""Run PyTorch tests over accelerators and modes. These names are the public API.

PYTEST_DONT_REWRITE keeps pytest from warning where this is imported first, as in an isolated case's process.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from accel_harness.hardware.backend import Backend, UnavailableError
    from accel_harness.hardware.build import TorchBuild
    from accel_harness.hardware.facts import DeviceInfo, Reason, ReasonCode
    from accel_harness.hardware.machine import Machine
    from accel_harness.plugin.marks import (
        distributed,
        dtypes,
        isolated,
        modes,
        requires,
        requires_cuda,
        requires_gpu,
        requires_mps,
        requires_multi_gpu,
        requires_rocm,
        requires_xpu,
        suppress_on,
        xfail_on,
    )
    from accel_harness.plugin.testcase import DeviceTestCase
    from accel_harness.runtime.compare import assert_matches_cpu
    from accel_harness.runtime.mode import CaseMode, Mode, Target

__version__ = "0.2.0"
__all__ = [
    "Backend",
    "CaseMode",
    "DeviceInfo",
    "DeviceTestCase",
    "Machine",
    "Mode",
    "Reason",
    "ReasonCode",
    "Target",
    "TorchBuild",
    "UnavailableError",
    "assert_matches_cpu",
    "distributed",
    "dtypes",
    "isolated",
    "modes",
    "requires",
    "requires_cuda",
    "requires_gpu",
    "requires_mps",
    "requires_multi_gpu",
    "requires_rocm",
    "requires_xpu",
    "suppress_on",
    "xfail_on",
]

# Each name is loaded on first use, because pytest imports this package in every run. The rest are marks.
_MODULE_OF = {
    "Backend": "hardware.backend",
    "CaseMode": "runtime.mode",
    "DeviceInfo": "hardware.facts",
    "DeviceTestCase": "plugin.testcase",
    "Machine": "hardware.machine",
    "Mode": "runtime.mode",
    "Reason": "hardware.facts",
    "ReasonCode": "hardware.facts",
    "Target": "runtime.mode",
    "TorchBuild": "hardware.build",
    "UnavailableError": "hardware.backend",
    "assert_matches_cpu": "runtime.compare",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _MODULE_OF.get(name, "plugin.marks")
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)


def __dir__() -> list[str]:
    return __all__

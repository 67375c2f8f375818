"""The simple built-in modes, and the way from a mode's name to its object."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from accel_harness.config.names import MODES
from accel_harness.runtime import old_torch
from accel_harness.runtime.mode import Mode, Target


class Eager(Mode):
    """Runs code as it is written."""


class Export(Mode):
    """Runs what `mode(...)` is given through `torch.export`."""

    def why_unavailable(self, target: Target) -> str | None:
        """Before torch 2.8 it traces with Dynamo, which must know this Python."""
        build = old_torch.current_build()
        if build and build.is_before((2, 8)):
            return old_torch.why_no_dynamo("torch.export")
        return None

    def wrap(self, function: Callable[..., Any], target: Target) -> Callable[..., Any]:
        """Export it anew on each call."""
        from accel_harness.runtime.export import Exported

        return Exported(function)


class Autocast(Mode):
    """Calls the test under `torch.autocast`."""

    def why_unavailable(self, target: Target) -> str | None:
        """Every built-in backend but mps has had autocast since before torch 2.2."""
        if target.device_type == "mps":
            return old_torch.why_too_old("autocast on mps", (2, 5))
        return None

    def around_call(self, target: Target) -> AbstractContextManager[object]:
        """Use the device's own default dtype."""
        import torch

        return torch.autocast(target.device_type)


class Inference(Mode):
    """Calls the test under `torch.inference_mode`."""

    def around_call(self, target: Target) -> AbstractContextManager[object]:
        """Leave the fixtures outside, so that they make ordinary tensors."""
        import torch

        return torch.inference_mode()


def load_mode(name: str) -> Mode:
    """Create the mode of this name."""
    mode: Mode = MODES.create(name)
    return mode

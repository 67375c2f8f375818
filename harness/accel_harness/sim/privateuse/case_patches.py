"""Everything that is changed for the length of a case, and then put back."""

from contextlib import ExitStack
from typing import Any

import torch
from torch.nn.parallel import comm
from torch.utils.checkpoint import DefaultDeviceType

from accel_harness.sim.exceptions import unsupported_function
from accel_harness.sim.privateuse import autocast, redirect, rng
from accel_harness.sim.privateuse.device_state import NAME, thread
from accel_harness.sim.shared import inductor

__tracebackhide__ = True


def apply(undo: ExitStack) -> None:
    """Make the changes, and give `undo` the way back from each."""
    _replace(undo, torch, "Generator", rng.Generator)
    _replace(undo, torch.Tensor, "new", redirect.new)
    _replace(undo, torch.Tensor, "new_tensor", redirect.new_tensor)
    _replace(undo, torch, "set_autocast_enabled", autocast.set_enabled)
    _replace(undo, torch, "set_autocast_dtype", autocast.set_dtype)
    _replace(undo, inductor.Inductor, "__call__", inductor.stand_in_for(NAME))
    _replace(undo, comm, "scatter", unsupported_function(NAME, "run DataParallel, which calls CUDA directly"))
    # fork_rng warns that several GPUs are slow to start, which would fail a suite that forbids warnings.
    _replace(undo, torch.random, "_fork_rng_warned_already", True)

    # Both of these remember the accelerator that they found first.
    _replace(undo, DefaultDeviceType, "_default_device_type", DefaultDeviceType._default_device_type)
    torch.get_device_module.cache_clear()
    undo.callback(torch.get_device_module.cache_clear)

    # The fast path of a masked TransformerEncoder builds nested tensors.
    undo.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
    torch.backends.mha.set_fastpath_enabled(False)

    # TorchScript's fuser raises on a device that it does not know.
    undo.enter_context(torch.jit.optimized_execution(False))  # type: ignore[attr-defined]

    undo.callback(redirect.refresh)
    _replace(undo, thread, "index", thread.index)
    redirect.refresh()


def _replace(undo: ExitStack, owner: Any, name: str, value: Any) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)

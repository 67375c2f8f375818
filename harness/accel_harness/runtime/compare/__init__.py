"""`assert_matches_cpu`. This module imports no torch, so that `from accel_harness import *` does not."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch


def assert_matches_cpu(
    function: Callable[..., Any],
    args: Sequence[Any] | torch.Tensor = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    device: torch.device | str,
    gradients: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Call a function or a module on `device` and on the CPU, and raise AssertionError if the two differ.

    Give the module and the inputs on the CPU. Each call gets copies of them. The outputs are compared, with
    their dtypes and devices, and so is whatever the call has changed in place.

    With `gradients`, so are those of the module's parameters and of the inputs that require one. If no input
    does, all floating-point inputs are taken to.

    By default the device may differ by a small multiple of the CPU's own rounding error, which is measured
    against a run in float64. `rtol` and `atol` replace that, and mean what they do in
    `torch.testing.assert_close`.
    """
    __tracebackhide__ = True
    from accel_harness.runtime.compare import comparison

    comparison.assert_matches(function, args, kwargs or {}, device, gradients, rtol, atol)

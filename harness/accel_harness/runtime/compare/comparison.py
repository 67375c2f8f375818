"""Compare a call on a device with the same call on the CPU, and say how they differ."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from accel_harness.errors import HarnessError
from accel_harness.runtime import notices, torch_compat
from accel_harness.runtime.compare import cpu_error, results
from accel_harness.runtime.compare.calls import BoundCall, Copier, is_inexact
from accel_harness.runtime.compare.cpu_error import CPU, CpuError, RandomnessError
from accel_harness.runtime.compare.results import Capture, Numbers, Results
from accel_harness.runtime.compare.tolerance import Tolerance, why_not_close
from accel_harness.sim import cuda_startup

__tracebackhide__ = True

_MOST_MEASUREMENTS = 8
_MOST_OTHERS_NAMED = 5
_ON_A_SIMULATOR = (
    "assert_matches_cpu ran on a simulated device, which computes with the CPU's kernels. A pass shows that "
    "your code for the device agrees with your code for the CPU. It does not show how a GPU's kernels round."
)


class Difference(NamedTuple):
    """One result that is not as on the CPU."""

    name: str
    description: str


def assert_matches(
    function: Any,
    args: Any,
    kwargs: Mapping[str, Any],
    device: torch.device | str,
    gradients: bool,
    rtol: float | None,
    atol: float | None,
) -> None:
    """The body of `assert_matches_cpu`."""
    call = _checked_call(function, args, kwargs)
    device = torch.empty(0, device=device).device  # with the index that its tensors will have
    if device.type == "sim" or (device.type == "cuda" and cuda_startup.installed()):
        notices.show(_ON_A_SIMULATOR)
    capture = Capture(gradients=gradients and torch.is_grad_enabled())
    call, on_cpu = _run_on_cpu_with_gradients(call, capture, device)

    comparison = Comparison(call, capture, device, on_cpu, rtol, atol)
    differences = comparison.differences(results.run(call, capture, Copier(device)))
    if not differences:
        return
    if comparison.differences(cpu_error.run_on_cpu(call, capture, device), expected_on=CPU):
        raise RandomnessError("gives other results each time that it runs on the CPU")

    first, *others = differences
    lines = [f"{first.name} on {device} does not match the CPU's.", first.description]
    if others:
        names = ", ".join(other.name for other in others[:_MOST_OTHERS_NAMED])
        if len(others) > _MOST_OTHERS_NAMED:
            names += f" and {len(others) - _MOST_OTHERS_NAMED} more"
        lines.append(f"These differ too: {names}.")
    if place := _first_submodule_that_differs(call, capture, device, rtol, atol):
        lines.append(f"The first submodule that differs is {place}.")
    raise AssertionError("\n".join(lines))


class Comparison:
    """Holds the CPU's results. It measures their error only when, and as often as, something differs."""

    def __init__(
        self,
        call: BoundCall,
        capture: Capture,
        device: torch.device,
        on_cpu: Results,
        rtol: float | None,
        atol: float | None,
    ) -> None:
        self._call = call
        self._capture = capture
        self._device = device
        self._on_cpu = on_cpu
        self._rtol = rtol
        self._atol = atol
        self._error: CpuError | None = None
        self._measurements = 0

    def differences(self, found: Results, expected_on: torch.device | None = None) -> list[Difference]:
        """The results that differ, in the order in which the CPU gave them."""
        differences = []
        for name in found:
            if name not in self._on_cpu:
                differences.append(Difference(name, "The CPU does not have it."))
        for name in self._on_cpu:
            if name not in found:
                description = "Only the CPU has it."
            else:
                description = self._describe(name, found[name], expected_on or self._device)
            if description:
                differences.append(Difference(name, description))
        return differences

    def _describe(self, name: str, found: Any, expected_on: torch.device) -> str:
        cpu = self._on_cpu[name]
        if not (isinstance(found, Numbers) and isinstance(cpu, Numbers)):
            return _describe_other_values(found, cpu)
        if found.device not in (expected_on, None) or (found.device is None) != (cpu.device is None):
            return f"It is on {found.device or 'the host, and is no tensor'}."
        if found.values.shape != cpu.values.shape:
            return f"Its shape is {list(found.values.shape)}, and on the CPU {list(cpu.values.shape)}."
        # Each type of device has its own lists of the ops that autocast keeps in float32.
        may_have_other_dtype = cpu_error.autocast_dtype(self._device) and found.values.is_floating_point()
        if found.values.dtype != cpu.values.dtype and not may_have_other_dtype:
            return f"Its dtype is {found.values.dtype}, and on the CPU {cpu.values.dtype}."
        return self._describe_values(name, found.values, cpu.values) or ""

    def _describe_values(self, name: str, found: Tensor, cpu: Tensor) -> str | None:
        description = why_not_close(found, cpu, Tolerance(0, 0, None, ""))
        if description is None or not is_inexact(cpu):
            return description
        if self._rtol is not None and self._atol is not None:
            return why_not_close(
                found, cpu, Tolerance(self._rtol, self._atol, None, "You gave the tolerance.")
            )
        if self._error is None:
            self._error = CpuError(self._call, self._capture, self._device, self._on_cpu)
            self._measurements = 1
        if torch.finfo(found.dtype).eps > torch.finfo(cpu.dtype).eps:
            cpu = cpu.to(found.dtype)
        while description := why_not_close(found, cpu, self._with_given(self._error.tolerance(name, cpu))):
            if self._measurements == _MOST_MEASUREMENTS:
                break
            self._error.measure_again()
            self._measurements += 1
        return description

    def _with_given(self, measured: Tolerance) -> Tolerance:
        if self._rtol is not None:
            return Tolerance(self._rtol, measured.atol or 0, None, f"You gave rtol. {measured.origin}")
        if self._atol is not None:
            return Tolerance(measured.rtol or 0, self._atol, None, "You gave atol.")
        return measured


def _describe_other_values(found: Any, cpu: Any) -> str:
    if not isinstance(found, Numbers) and not isinstance(cpu, Numbers):
        if found == cpu:
            return ""
        kind: Any = type(cpu)
        if kind.__eq__ is object.__eq__ and type(found) is kind:
            raise HarnessError(
                f"assert_matches_cpu cannot compare a {kind.__name__}; "
                "return its tensors in a tuple, a list, a dict or a dataclass"
            )
    return f"It is {_kind_of(found)}, and on the CPU {_kind_of(cpu)}."


def _kind_of(value: Any) -> str:
    if not isinstance(value, Numbers):
        return repr(value)
    if value.device is None:
        return repr(value.values.tolist())
    return "a tensor"


def _checked_call(function: Any, args: Any, kwargs: Mapping[str, Any]) -> BoundCall:
    if not callable(function):
        raise TypeError(f"assert_matches_cpu takes a function or a module, not {type(function).__name__}")
    if isinstance(args, Tensor):
        args = (args,)
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple of the function's arguments, not {type(args).__name__}")
    call = BoundCall(function, tuple(args), dict(kwargs))
    for name, tensor in call.tensors().items():
        if tensor.device != CPU:
            raise ValueError(f"{name} is on {tensor.device}; give it on the CPU, and a copy will be moved")
        if nn.parameter.is_lazy(tensor):
            raise ValueError(f"{name} has no values yet; call the lazy module once beforehand")
    return call


def _run_on_cpu_with_gradients(
    call: BoundCall, capture: Capture, device: torch.device
) -> tuple[BoundCall, Results]:
    """Also returns the call, in which the inputs require gradients if the caller has chosen none."""
    inputs = BoundCall(None, call.args, call.kwargs).tensors().values()
    has_chosen = any(tensor.requires_grad and not isinstance(tensor, nn.Parameter) for tensor in inputs)
    if has_chosen or not capture.gradients:
        return call, cpu_error.run_on_cpu(call, capture, device)

    differentiable = Copier(CPU, with_gradients=True).copy(call)
    try:
        return differentiable, cpu_error.run_on_cpu(differentiable, capture, device)
    except RuntimeError as error:
        problem = error
    cpu_error.run_on_cpu(call, Capture(gradients=False), device)  # raises if gradients are not the trouble
    raise HarnessError(
        f"assert_matches_cpu cannot take this function's gradients on the CPU ({problem}); "
        "set requires_grad on the inputs that have one, or pass gradients=False"
    ) from problem


def _first_submodule_that_differs(
    call: BoundCall, capture: Capture, device: torch.device, rtol: float | None, atol: float | None
) -> str | None:
    if call.module() is None:
        return None
    capture = capture._replace(submodules=True)
    # The hooks may upset a module, and the failure is worth more than its place.
    with contextlib.suppress(Exception), torch_compat.without_compiling():
        on_cpu = cpu_error.run_on_cpu(call, capture, device)
        on_device = results.run(call, capture, Copier(device))
        if differences := Comparison(call, capture, device, on_cpu, rtol, atol).differences(on_device):
            return differences[0].name
    return None

"""Run a call on the CPU, and measure its rounding error there."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator

import torch

from accel_harness.errors import HarnessError
from accel_harness.runtime import torch_compat
from accel_harness.runtime.compare import float64, results, tolerance
from accel_harness.runtime.compare.calls import BoundCall, Copier, is_inexact, widest
from accel_harness.runtime.compare.results import Capture, Numbers, Results
from accel_harness.runtime.compare.tolerance import RoundingError, Tolerance

__tracebackhide__ = True

CPU = torch.device("cpu")
_UNUSUAL_SEED = 0x5EED_CAFE


class RandomnessError(HarnessError):
    """The function cannot be compared, since it gives other results each time or on each device."""

    def __init__(self, symptom: str = "draws random numbers, and each device draws its own") -> None:
        super().__init__(
            f"assert_matches_cpu cannot compare this function: it {symptom}. Draw any random numbers "
            "beforehand and pass them in. For a module with dropout, call .eval() or set its p to 0."
        )


def autocast_dtype(device: torch.device) -> torch.dtype | None:
    """The dtype of the autocast that the caller has entered for this device, if any."""
    if hasattr(torch, "get_autocast_dtype"):  # from torch 2.4
        if torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type):
            return torch.get_autocast_dtype(device.type)
    elif device.type == "cuda" and torch.is_autocast_enabled():
        return torch.get_autocast_gpu_dtype()
    return None


def run_on_cpu(call: BoundCall, capture: Capture, device: torch.device) -> Results:
    """Run it eagerly, and under the CPU's autocast if the device's is on."""
    with _on_cpu_in_place_of(device):
        return results.run(call, capture, Copier(CPU))


class CpuError:
    """The CPU's error in each result of a call, as far as it has been measured.

    One measurement can be small by luck, above all that of a single number. So `measure_again` moves the
    inputs by a few last digits, which makes every rounding fall anew, and keeps the larger error.
    """

    def __init__(self, call: BoundCall, capture: Capture, device: torch.device, on_cpu: Results) -> None:
        self._call = call
        self._capture = capture
        self._device = device
        self._dtypes = {tensor.dtype for tensor in call.tensors().values() if is_inexact(tensor)}
        for result in on_cpu.values():
            if isinstance(result, Numbers) and is_inexact(result.values):
                self._dtypes.add(result.values.dtype)
        self._uses_tf32 = False
        self._errors: dict[str, RoundingError] = {}
        self._why_unknown = "float64 has nothing more precise to be measured against"
        self._generator = torch.Generator().manual_seed(0)
        try:
            self._errors = self._measure(call, on_cpu)
        except RandomnessError:
            raise
        except Exception as error:
            first_line = str(error).partition("\n")[0]
            self._why_unknown = f"the function did not run in float64 ({type(error).__name__}: {first_line})"

    def measure_again(self) -> None:
        """Add a measurement on inputs near the user's."""
        if not self._errors:
            return
        nearby = self._nearby_call()
        with contextlib.suppress(
            Exception
        ):  # they may be invalid, as a matrix that is no longer symmetric is
            on_cpu = run_on_cpu(nearby, self._capture, self._device)
            for name, error in self._measure(nearby, on_cpu).items():
                if name in self._errors:
                    self._errors[name] = self._errors[name].worst_of(error)

    def tolerance(self, name: str, on_cpu: torch.Tensor) -> Tolerance:
        """What the device is allowed in this result."""
        if name not in self._errors:
            why = self._why_unknown
            if self._errors:
                why = "this result has another shape in float64"
            return Tolerance(None, None, None, f"The tolerance is torch.testing's default, since {why}.")
        derived = tolerance.derive(on_cpu, self._errors[name], self._coarsest_epsilon())
        if self._uses_tf32:
            return derived._replace(origin=f"{derived.origin} That includes TF32, which torch's flags allow.")
        return derived

    def _coarsest_epsilon(self) -> float:
        epsilons = [torch.finfo(dtype).eps for dtype in self._dtypes]
        if self._uses_tf32:
            epsilons.append(float64.TF32_EPSILON)
        return max(epsilons, default=0)

    def _measure(self, call: BoundCall, on_cpu: Results) -> dict[str, RoundingError]:
        mode = float64.InFloat64()
        exact = self._run_in_float64(call, mode)
        if mode.used_a_generator:
            raise RandomnessError
        self._dtypes |= mode.dtypes
        if dtype := autocast_dtype(self._device):
            self._dtypes.add(dtype)
        if self._dtypes <= {torch.float64, torch.complex128}:
            return {}
        as_tf32: Results = {}
        has_float32 = not self._dtypes.isdisjoint((torch.float32, torch.complex64))
        if mode.may_use_tf32 and has_float32 and float64.has_tf32(self._device):
            self._uses_tf32 = True
            as_tf32 = self._run_in_float64(call, float64.InFloat64(as_tf32=True))

        errors = {}
        for name, result in on_cpu.items():
            if isinstance(result, Numbers) and is_inexact(result.values):
                exact_values = _values_like(result, exact.get(name))
                if exact_values is not None:
                    tf32_values = _values_like(result, as_tf32.get(name))
                    errors[name] = tolerance.measure(result.values, exact_values, tf32_values)
        return errors

    def _run_in_float64(self, call: BoundCall, mode: float64.InFloat64) -> Results:
        with warnings.catch_warnings(), _on_cpu_in_place_of(self._device):
            warnings.simplefilter("ignore")  # the user did not ask for this run
            return results.run(call, self._capture, Copier(CPU, in_float64=True), around=mode.active())

    def _nearby_call(self) -> BoundCall:
        call: BoundCall = Copier(CPU).copy(self._call)
        step = 4 * self._coarsest_epsilon()
        with torch.no_grad():
            for tensor in call.tensors().values():
                can_change = (
                    tensor.layout is torch.strided and not tensor.is_nested and 0 not in tensor.stride()
                )
                if not (is_inexact(tensor) and can_change):
                    continue
                noise = torch.rand(tensor.shape, generator=self._generator, device=CPU, dtype=torch.float64)
                if tensor.is_floating_point():
                    noise[tensor.double().frac() == 0] = 0  # whole numbers may be masks or indices
                tensor.copy_(tensor.to(widest(tensor.dtype)) * (1 - step * noise))
        return call


def _values_like(result: Numbers, other: object) -> torch.Tensor | None:
    if isinstance(other, Numbers) and other.values.shape == result.values.shape:
        return other.values.to(widest(result.values.dtype))
    return None


@contextlib.contextmanager
def _on_cpu_in_place_of(device: torch.device) -> Iterator[None]:
    """Raises `RandomnessError` if the code inside draws from torch's generator, whose state it keeps."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.enter_context(torch_compat.without_compiling())
        if torch_compat.chosen_default_device() is not None:
            stack.enter_context(CPU)
        if dtype := autocast_dtype(device):
            stack.enter_context(torch.autocast("cpu", dtype))
        before = torch.default_generator.manual_seed(_UNUSUAL_SEED).get_state()
        yield
        if not torch.equal(before, torch.get_rng_state()):
            raise RandomnessError

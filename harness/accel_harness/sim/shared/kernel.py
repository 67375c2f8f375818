"""The one kernel behind nearly every op: check placement, compute on the twins, label the results."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import torch
from torch import Tensor

from accel_harness.sim.exceptions import limit, tensor_limit
from accel_harness.sim.shared import placement, random_draws
from accel_harness.sim.shared.operators import Args, Kwargs, Operator, Slot, argument, tensors_in
from accel_harness.sim.shared.simulator import Simulator
from accel_harness.sim.shared.torch_compat import HOST, C, called_by_torch

__tracebackhide__ = True

_NUMBER = -2  # recorded among a call's devices when a Python number stands for a tensor
_CPU = torch.device("cpu")
_TRACER = C._dispatch_key_parse("Tracer")


class Kernel:
    """Runs ops for one simulator.

    The dispatcher calls `run` or `run_any`. They hide the call from whatever would not see a GPU's work,
    and pass it to `execute`, which a subclass may override to put checks around `compute`.
    """

    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        self._operators: dict[str, Operator] = {}

    @called_by_torch
    def run(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Run the op of this name."""
        op = self._operators.get(name) or self.operator(name)
        # A GPU kernel's work is invisible to __torch_function__, the CPU's autocast and torch.jit.trace.
        with C.DisableTorchFunction():
            if C._is_any_autocast_enabled() or C._is_tracing():
                return self._execute_unseen(op, args, kwargs)
            return self.execute(op, args, kwargs)

    @called_by_torch
    def run_any(self, op: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The fallback, for ops from outside aten."""
        name = op.name()
        if name in self._operators and self._operators[name].overload is not op:
            del self._operators[name]  # it was defined anew, and the old handle points at freed memory
        return self.run(name, *args, **kwargs)

    @called_by_torch
    def refuse(self, kind: str, /, *args: Any, **kwargs: Any) -> NoReturn:
        """The kernel for a kind of tensor that is not simulated."""
        raise tensor_limit(self.simulator.name, kind)

    def operator(self, name: str) -> Operator:
        """What is known about the op of this name."""
        if name not in self._operators:
            self._operators[name] = Operator(name)
        return self._operators[name]

    def _execute_unseen(self, op: Operator, args: Args, kwargs: Kwargs) -> Any:
        trace = C._get_tracing_state()
        with (
            C._SetExcludeDispatchKeyGuard(C.DispatchKey.AutocastCPU, True),
            C._SetExcludeDispatchKeyGuard(_TRACER, False),  # or torch refuses to change the state
        ):
            C._set_tracing_state(None)
            try:
                return self.execute(op, args, kwargs)
            finally:
                C._set_tracing_state(trace)

    def compute(self, op: Operator, args: Args, kwargs: Kwargs) -> Any:
        """Check where the arguments are, and run the CPU's kernel on their twins."""
        if not op.computable:
            raise limit(self.simulator.name, f"run {op.name}, which has no CPU kernel")
        devices: set[int] = set()
        host_args, host_kwargs = self._lower_call(op, args, kwargs, devices)
        on_host = op.on_cpu
        if _NUMBER in devices:
            devices.remove(_NUMBER)
            on_host = op.with_numbers

        if op.takes_device and kwargs.get("device") is not None and len(devices) < 2:
            index = self.resolve_target(host_kwargs)
        elif len(devices) == 1 and not op.needs_host:
            (index,) = devices
        elif op.is_composite:
            return on_host(*args, **kwargs)
        else:
            index = placement.device_for(op, args, kwargs)

        if index != HOST:
            on_host = self.for_device(op, on_host, index)
        if op.written:
            result = self._write(op, on_host, (args, kwargs), (host_args, host_kwargs))
        else:
            result = on_host(*host_args, **host_kwargs)

        if op.returns == (None,):
            return self._lift(result, index)
        return self._results(op, result, index, args, kwargs)

    execute = compute

    def for_device(self, op: Operator, on_host: Callable[..., Any], index: int) -> Callable[..., Any]:
        """What computes an op on twins, given the CPU's kernel."""
        if op.random:
            return partial(random_draws.draw, self.simulator, on_host, op, index)
        return on_host

    def resolve_target(self, host_kwargs: Kwargs) -> int:
        """The device that a `device=` argument asks for. The CPU takes the place of a simulated one."""
        device = host_kwargs["device"]
        if device.type != self.simulator.device_type:
            return HOST
        if host_kwargs.get("pin_memory"):
            raise RuntimeError("Only dense CPU tensors can be pinned")
        host_kwargs["device"] = _CPU
        return self.simulator.resolve(device.index)

    def _lower_call(self, op: Operator, args: Args, kwargs: Kwargs, devices: set[int]) -> tuple[Args, Kwargs]:
        """The call with twins for its simulated tensors. Adds the devices that it meets to `devices`."""
        host_args = list(args)
        host_kwargs = kwargs.copy()
        for position in op.positions:
            if position < len(args):
                host_args[position] = self._lower(args[position], devices, position in op.resizable)
        for keyword in op.keywords:
            if keyword in kwargs:
                host_kwargs[keyword] = self._lower(kwargs[keyword], devices, keyword in op.resizable)
        return host_args, host_kwargs

    def _lower(self, value: object, devices: set[int], resizable: bool) -> object:
        if isinstance(value, Tensor):
            index = value.get_device()
            devices.add(index)
            if index == HOST:
                return value
            if resizable:
                return self.simulator.own_twin_of(value)
            return self.simulator.twin_of(value)
        if isinstance(value, list):
            return [self._lower(item, devices, resizable) for item in value]
        if value is not None:
            devices.add(_NUMBER)
        return value

    def _lift(self, value: object, index: int) -> object:
        if index == HOST:
            return value
        if isinstance(value, Tensor) and value.is_cpu:  # a custom op may have moved it itself
            return self.simulator.lift(value, index)
        if isinstance(value, list):
            return [self._lift(item, index) for item in value]
        return value

    def _results(self, op: Operator, result: Any, index: int, args: Args, kwargs: Kwargs) -> object:
        """What the op returns: its new values on the device, and the written arguments themselves."""
        if not op.returns:
            return None
        if len(op.returns) == 1:
            result = (result,)
        lifted = []
        for slot, value in zip(op.returns, result, strict=True):
            if slot is None:
                lifted.append(self._lift(value, index))
            else:
                lifted.append(argument(slot, args, kwargs))
        if len(lifted) == 1:
            return lifted[0]
        return tuple(lifted)

    def _write(
        self,
        op: Operator,
        on_host: Callable[..., Any],
        call: tuple[Args, Kwargs],
        host_call: tuple[Args, Kwargs],
    ) -> Any:
        host_args, host_kwargs = host_call
        try:
            return on_host(*host_args, **host_kwargs)
        finally:  # a kernel may resize its output and then fail
            for slot in op.resizable:
                self._follow(slot, call, host_call)
            if op.counts_writes:
                C._increment_version(argument(0, *call))

    def _follow(self, slot: Slot, call: tuple[Args, Kwargs], host_call: tuple[Args, Kwargs]) -> None:
        tensors = tensors_in(argument(slot, *call))
        twins = tensors_in(argument(slot, *host_call))
        for tensor, twin in zip(tensors, twins, strict=True):
            if tensor is not twin:
                self.simulator.follow(tensor, twin)

"""The one object through which rules, and simcuda's own features, change what cuda does.

A rule imports nothing else from this package, so the names that it needs are all here.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NoReturn

import torch

from accel_harness.sim.cuda.binding import Shim
from accel_harness.sim.cuda.calls import Call, Handler, Proceed
from accel_harness.sim.cuda.cuda_options import CudaOptions
from accel_harness.sim.cuda.dispatch import CudaKernel
from accel_harness.sim.cuda.plans import Interception
from accel_harness.sim.cuda.source_lines import SourceLines
from accel_harness.sim.cuda.synchronization import Observer, StreamId, SyncNotifier
from accel_harness.sim.exceptions import UnknownNameError
from accel_harness.sim.shared.op_selection import VIEW_OPS, is_made_of_other_ops
from accel_harness.sim.shared.torch_compat import C, require_ops, schema_of

__all__ = [
    "RECURRENT_OPS",
    "Call",
    "Observer",
    "Proceed",
    "SimulatedCuda",
    "TritonLaunch",
    "not_while_capturing",
]
__tracebackhide__ = True

RECURRENT_OPS = tuple(
    f"aten::{layer}.{form}" for layer in ("lstm", "gru", "rnn_tanh", "rnn_relu") for form in ("input", "data")
)


@dataclass(frozen=True)
class TritonLaunch:
    """One launch of a Triton kernel, with the tensors among its arguments by their positions."""

    kernel: str
    tensors: dict[int, torch.Tensor]


class SimulatedCuda:
    """The simulated GPUs of this process.

    There is one, made as simcuda is installed and kept until the process ends. Handlers are given ops by
    their full names, such as `aten::add.Tensor`. Of several handlers for a call, the latest is outermost.
    They run on the calling thread, with `__torch_function__` off.
    """

    def __init__(self, options: CudaOptions, shim: Shim, kernel: CudaKernel, lines: SourceLines) -> None:
        self.options = options
        self.shim = shim
        self.kernel = kernel
        self.lines = lines
        self.triton_checks: list[Callable[[TritonLaunch], None]] = []  # each may raise, before a launch
        self._notifier = SyncNotifier()

    def intercept(
        self,
        names: Iterable[str] | None,
        handler: Handler,
        *,
        dtypes: Iterable[torch.dtype] | None = None,
        flag: str | None = None,
        deterministic: bool = False,
        failing: bool = False,
        tf32: bool = False,
        permuted: bool = False,
        least_elements: int = 0,
        least_dims: int = 0,
        when: Mapping[str, list[object]] | None = None,
    ) -> None:
        """Put a handler before the kernels of some of aten's ops, or of all for None. It is below autograd.

        The conditions are checked in C++, so the calls that they leave out stay on the native path:
        - `dtypes`: only calls with a tensor of one of these, or that ask for one.
        - `flag`: only calls in which the bool argument of this name is true, such as "non_blocking".
        - `deterministic`: only under `torch.use_deterministic_algorithms(True)`.
        - `failing`: the handler is only for calls whose CPU kernel raises. Such a call is run again, through
          the handler, which catches what `proceed` raises. It may see calls that succeed, too.
        - `tf32`: only while torch's flag allows TF32 in products.
        - `permuted`: only calls with a tensor that is not contiguous, or has the strides of channels_last.
        - `least_elements`, `least_dims`: only calls with a tensor that has at least so many.

        `when` is checked in Python: only calls whose arguments have one of these values, as in the table.
        """
        chosen = None if dtypes is None else frozenset(dtypes)
        interception = Interception(
            handler,
            chosen,
            flag,
            deterministic,
            failing,
            tf32,
            permuted,
            least_elements,
            least_dims,
            when or {},
        )
        if names is None:
            self.kernel.intercept_every_op(interception)
            return
        for name in names:
            require_ops([name])
            if name in VIEW_OPS or is_made_of_other_ops(name):
                raise UnknownNameError(
                    f"{name} is a view or a composite op, so it has no kernel to intercept"
                )
            if flag is not None and flag not in [argument.name for argument in schema_of(name).arguments]:
                raise UnknownNameError(f"{name} has no argument named {flag!r}")
            self.kernel.intercept(name, interception)

    def intercept_composite(self, names: Iterable[str], handler: Handler) -> None:
        """Put a handler before ops that are made of others, such as `aten::lstm.input`.

        It is above autograd and below autocast, and is given fake tensors too while torch.compile traces.
        """
        for name in names:
            require_ops([name])
            self.kernel.intercept_composite(name, handler)

    def intercept_extensions(self, handler: Handler) -> None:
        """Put a handler before every op from outside aten that is about to run its CPU kernel.

        If the op has a kernel for the key "CUDA", it came with a compiled one, which simcuda has covered.
        """
        self.kernel.intercept_extensions(handler)

    def watch(self, handler: Handler) -> None:
        """Put a handler before every op but views, on all threads, until `unwatch`. It is slow meanwhile.

        A watcher sees neither the ops that it calls itself nor the parts of the op that it is given.
        """
        self.kernel.watch(handler)

    def unwatch(self, handler: Handler) -> None:
        """End a `watch`, if this handler has one."""
        self.kernel.unwatch(handler)

    def watch_side_streams(self, handler: Handler) -> None:
        """Watch, for good, the ops of any thread that has left a default stream. The others cost nothing.

        A handler that is also in a `watch` sees each call once.
        """
        self.kernel.watch_side_streams(handler)

    def observe(self, observer: Observer) -> None:
        """Tell an observer of all streams, events and waits from now on."""
        self._notifier.observers.append(observer)

    def poison(self, make_error: Callable[[], Exception]) -> None:
        """Make every later op, wait and query raise, until the process ends, as a sticky error does."""
        poison = _Poison(make_error)
        self.watch(poison.refuse_op)
        self.observe(poison)

    def twin_of(self, tensor: torch.Tensor) -> torch.Tensor:
        """A CPU tensor over a dense cuda tensor's bytes. No handler sees what is done to it."""
        return self.shim.twin_of(tensor)

    def current_stream(self, device: int) -> StreamId:
        """The stream on which this thread's next op on the device runs."""
        return StreamId(device, C._accelerator_getStream(device).stream_id)


def not_while_capturing(what: str) -> RuntimeError:
    """CUDA's error for a wait during capture."""
    return RuntimeError(
        f"CUDA error: operation not permitted when stream is capturing. {what} makes the host wait for the "
        "GPU, and a capture runs nothing.\n"
        "Likely fix: do it before the capture, or keep the value on the GPU."
    )


class _Poison(Observer):
    def __init__(self, make_error: Callable[[], Exception]) -> None:
        self._make_error = make_error

    def refuse_op(self, call: Call, proceed: Proceed) -> NoReturn:
        raise self._make_error()

    def _refuse(self, *what: object) -> NoReturn:
        raise self._make_error()

    event_synchronized = stream_synchronized = device_synchronized = _refuse  # type: ignore[assignment]
    event_queried = stream_queried = _refuse  # type: ignore[assignment]

"""The CUDA dispatch key: the native kernel in front, and behind it Python's, with handlers around that."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from accel_harness.sim.cuda import plans, random_numbers
from accel_harness.sim.cuda.binding import SHIM_NAMESPACE, Shim
from accel_harness.sim.cuda.calls import Call, Handler, Proceed, run_through
from accel_harness.sim.cuda.plans import Interception
from accel_harness.sim.cuda.source_lines import SourceLines
from accel_harness.sim.shared.kernel import Kernel
from accel_harness.sim.shared.operators import Args, Kwargs, Operator
from accel_harness.sim.shared.simulator import Simulator
from accel_harness.sim.shared.torch_compat import C, called_by_torch, define_op, has_kernel, register_kernel

__tracebackhide__ = True

_PYTHON_KERNEL_KEY = "IPU"  # as in shim/kernel.h
_DEVICE_KERNEL_KEY = C._dispatch_key_parse(plans.DEVICE_KERNEL_KEY)


class _Thread(threading.local):
    unwatched = False


class CudaKernel(Kernel):
    """The shared kernel, as the second choice after the native one.

    Registering the native kernel for an op costs next to nothing. At the op's first call the shim asks for
    `_prepare`, which studies the op and sends its plan. Calls that the plan rules out arrive in `execute`,
    and pass through the watchers and the op's own handlers on their way to `compute`.
    """

    def __init__(self, simulator: Simulator, shim: Shim, lines: SourceLines) -> None:
        super().__init__(simulator)
        self._lines = lines
        self._shim = shim
        self._registered: set[str] = set()
        self._prepared: set[str] = set()
        self._preparing = threading.RLock()
        self._interceptions: defaultdict[str, list[Interception]] = defaultdict(list)
        self._for_every_op: list[Interception] = []
        self._for_extensions: list[Handler] = []
        self._for_composites: dict[str, list[Handler]] = {}
        self._watchers: tuple[Handler, ...] = ()
        self._side_stream_watchers: tuple[Handler, ...] = ()
        self._thread = _Thread()
        define_op(SHIM_NAMESPACE, "prepare(str name) -> ()", self._prepare)

    def register_native_kernel(self, name: str) -> None:
        """Put the native kernel on an op of aten, in the place of whatever it has for CUDA."""
        if name not in self._registered:
            self._registered.add(name)
            self._shim.register_native_kernel(name.encode())

    def intercept(self, name: str, interception: Interception) -> None:
        """Add a handler to one op, outside those that it has."""
        self.register_native_kernel(name)
        self._interceptions[name].insert(0, interception)
        if name in self._prepared:
            self._send_plan(name)

    def intercept_every_op(self, interception: Interception) -> None:
        """Add a handler to every op that reaches the kernel, inside the op's own handlers."""
        self._for_every_op.insert(0, interception)
        for name in list(self._prepared):
            self._send_plan(name)

    def intercept_extensions(self, handler: Handler) -> None:
        """Add a handler to every op from outside aten that runs its CPU kernel."""
        self._for_extensions.insert(0, handler)

    def intercept_composite(self, name: str, handler: Handler) -> None:
        """Add a handler, above autograd, to an op that is made of other ops."""
        if name not in self._for_composites:
            self._for_composites[name] = []
            for key in ("AutogradCUDA", "CUDA"):  # the second is for inference mode
                register_kernel(name, key, partial(self._run_composite, name))
        self._for_composites[name].insert(0, handler)

    def watch(self, handler: Handler) -> None:
        """Send every op to Python and through a handler, until `unwatch`."""
        if handler not in self._watchers:
            self._watchers = (handler, *self._watchers)
        self._shim.force_python_kernel(True)

    def unwatch(self, handler: Handler) -> None:
        """End a `watch`. After the last one, the native kernel is back."""
        self._watchers = tuple(other for other in self._watchers if other != handler)
        self._shim.force_python_kernel(bool(self._watchers))

    def watch_side_streams(self, handler: Handler) -> None:
        """Send through a handler every op of a thread whose current stream is not a default one."""
        self._side_stream_watchers = (handler, *self._side_stream_watchers)
        self._shim.force_python_on_side_streams(True)

    def is_watched(self) -> bool:
        """Whether a watcher would see this thread's next op."""
        return bool(self._active_watchers())

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        """Hide this thread's ops from the watchers, as the inner workings of one launch."""
        before = self._thread.unwatched
        self._thread.unwatched = True
        try:
            yield
        finally:
            self._thread.unwatched = before

    def execute(self, op: Operator, args: Args, kwargs: Kwargs) -> Any:
        """Compute a call that the native kernel has left to Python."""
        if not op.computable and op.name.startswith("aten::") and op.name not in self._registered:
            # CUDA has no kernel either, so this is no limit.
            raise NotImplementedError(f"Could not run '{op.name}' with arguments from the 'CUDA' backend.")
        return self.handle(Call(op, args, kwargs), self._compute_call)

    def handle(self, call: Call, last: Proceed) -> Any:
        """Pass a call through the watchers and its own handlers, and then to `last`."""
        interceptions = (*self._interceptions.get(call.name, ()), *self._for_every_op)
        handlers = [each.handler for each in interceptions if each.applies_to(call)]
        if not call.name.startswith("aten::"):
            handlers += self._for_extensions

        watchers = self._active_watchers()
        try:
            if not watchers:
                return run_through(handlers, last, call)
            with self.unwatched():
                return run_through([*watchers, *handlers], last, call)
        except Exception as error:
            self._lines.name_the_forward_line(error)
            raise

    def for_device(self, op: Operator, on_host: Callable[..., Any], index: int) -> Callable[..., Any]:
        """The CPU's kernel, with the shim's device kernels in front of it and of the ops that it calls."""
        if on_host is op.on_cpu and has_kernel(op.name, plans.DEVICE_KERNEL_KEY):
            on_host = op.dispatched
        on_host = partial(_with_device_kernels, on_host)
        if op.random:
            return partial(random_numbers.draw, self._shim, on_host, op, index)
        return on_host

    def _active_watchers(self) -> tuple[Handler, ...]:
        if self._thread.unwatched:
            return ()
        watchers = self._watchers
        if self._side_stream_watchers and self._shim.is_on_side_stream():
            watchers += tuple(other for other in self._side_stream_watchers if other not in watchers)
        return watchers

    def _compute_call(self, call: Call) -> Any:
        require_memory(call)
        return self.compute(call.op, call.args, call.kwargs)

    @called_by_torch
    def _run_composite(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        with C.DisableTorchFunction():
            return run_through(self._for_composites[name], decompose, Call(self.operator(name), args, kwargs))

    @called_by_torch
    def _prepare(self, name: str) -> None:
        with self._preparing:
            if name not in self._prepared:
                register_kernel(name, _PYTHON_KERNEL_KEY, partial(self.run, name))
                self._prepared.add(name)
            self._send_plan(name)

    def _send_plan(self, name: str) -> None:
        interceptions = [*self._interceptions.get(name, ()), *self._for_every_op]
        plans.send_plan(self._shim, self.operator(name), interceptions)


def _with_device_kernels(on_host: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with C._IncludeDispatchKeyGuard(_DEVICE_KERNEL_KEY):
        return on_host(*args, **kwargs)


def require_memory(call: Call) -> None:
    """Refuse a tensor whose storage was resized to nothing, as FSDP does. The CPU's kernel would crash."""
    if not call.op.reads_values:
        return
    for tensor in call.tensors():
        is_dense = tensor.is_cuda and C._has_storage(tensor)
        if is_dense and not tensor.untyped_storage().nbytes() and C.TensorBase.numel(tensor):
            raise RuntimeError(
                f"CUDA error: an illegal memory access was encountered. {call.name} was given a tensor of "
                f"shape {list(C.TensorBase.size(tensor))} whose memory has been freed."
            )


def decompose(call: Call) -> Any:
    """Run a composite op as the ops that it is made of."""
    return call.op.overload._op_dk(C.DispatchKey.CompositeImplicitAutograd, *call.args, **call.kwargs)

"""CUDA graphs, as a recording of the kernel's calls.

A real capture runs nothing. This one has to compute, to learn each result's shape, and undoes its writes
when it ends. A replay makes the same calls on the same memory.
"""

import itertools
from collections.abc import Callable
from ctypes import c_bool, c_int64
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from accel_harness.sim.cuda.api.stubs import patch_bindings, reload_submodule, returning, unsupported
from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.cuda.seams import SimulatedCuda, not_while_capturing
from accel_harness.sim.cuda.synchronization import Observer, StreamId, makes_the_host_wait
from accel_harness.sim.exceptions import limit
from accel_harness.sim.shared.patch_torch import patch
from accel_harness.sim.shared.torch_compat import C

__tracebackhide__ = True

Pool = tuple[int, int]
_pool_numbers = itertools.count(1)


class Capture:
    """The work of one graph: gathered between `capture_begin` and `capture_end`, and then replayed."""

    current: ClassVar["Capture | None"] = None

    def __init__(self, cuda: SimulatedCuda) -> None:
        self._cuda = cuda
        self._set_capturing = cuda.shim.declare("set_stream_capturing", None, c_int64, c_bool)
        self._steps: list[Callable[[], object]] = []
        self._overwritten: list[tuple[Tensor, Tensor]] = []  # a twin, and what it held

    def begin(self) -> None:
        """Start recording."""
        Capture.current = self
        self._stream = self._cuda.current_stream(torch.cuda.current_device()).number
        self._set_capturing(self._stream, True)
        self._cuda.watch(self._record)

    def end(self) -> None:
        """Stop recording, and put back all that the recorded work wrote."""
        self._cuda.unwatch(self._record)
        self._set_capturing(self._stream, False)
        Capture.current = None
        while self._overwritten:
            twin, before = self._overwritten.pop()
            twin.untyped_storage().copy_(before.untyped_storage())

    def add_step(self, step: Callable[[], object], written: list[Tensor]) -> None:
        """Record work that is about to be done, and may write to these tensors."""
        self._save(written)
        self._steps.append(step)

    def replay(self) -> None:
        """Do the recorded work."""
        with (
            C.DisableTorchFunction(),
            C._DisableAutocast(),
            C._AutoDispatchBelowADInplaceOrView(),
            self._cuda.kernel.unwatched(),
        ):
            for step in self._steps:
                step()

    def _save(self, tensors: list[Tensor]) -> None:
        for tensor in tensors:
            if tensor.is_cuda and tensor.numel():
                twin = self._cuda.twin_of(tensor)
                everything = twin.new_empty(0, dtype=torch.uint8).set_(twin.untyped_storage())
                self._overwritten.append((everything, everything.clone()))

    def _record(self, call: Call, proceed: Proceed) -> Any:
        if not self._cuda.shim.is_on_side_stream():
            return proceed(call)  # another thread's work, which is no part of the graph
        if makes_the_host_wait(call):
            raise not_while_capturing(call.name)
        if any(tensor.layout is not torch.strided for tensor in call.tensors()):
            raise limit(NAME, "capture sparse tensors in a graph")
        if not call.op.writes_values:
            return proceed(call)
        self._save(call.written())
        result = proceed(call)
        args, kwargs, kept_result = tree_map_only(Tensor, _keep, (call.args, call.kwargs, result))
        self._steps.append(partial(_repeat, proceed, Call(call.op, args, kwargs), kept_result))
        return result


def run_or_record(function: Callable[..., object], /, *args: Any) -> None:
    """Launch work that is no op: now, or if the current stream is capturing, at each replay."""
    if Capture.current is not None and torch.cuda.is_current_stream_capturing():
        tensors = [leaf for leaf in tree_leaves(args) if isinstance(leaf, Tensor)]
        Capture.current.add_step(partial(function, *args), tensors)
    function(*args)


def _keep(tensor: Tensor) -> Tensor:
    """What a graph remembers of an argument: its memory, or the value of a CPU scalar."""
    with C._AutoDispatchBelowADInplaceOrView():
        if tensor.is_cpu and not tensor.is_pinned():
            return tensor.clone()
        alias: Tensor = torch.ops.aten.alias(tensor)
        return alias


def _repeat(proceed: Proceed, call: Call, first_result: object) -> None:
    for kept, new in zip(tree_leaves(first_result), tree_leaves(proceed(call)), strict=True):
        if isinstance(kept, Tensor) and kept.data_ptr() != new.data_ptr():
            kept.copy_(new)


class GraphBase:
    """The base of `torch.cuda.CUDAGraph`. It is empty, then capturing, then ready to replay until reset."""

    _cuda: ClassVar[SimulatedCuda]
    _capture: Capture | None = None
    _pool: Pool = (0, 0)
    _keep_graph = False
    _has_graph_exec = True  # a recording needs no instantiating

    def __new__(cls, keep_graph: bool = False, num_rng_states: int | None = None) -> Any:
        """An empty graph."""
        return super().__new__(cls)

    def capture_begin(self, pool: Pool | None = None, capture_error_mode: str = "global") -> None:
        """Start to record the current stream's work."""
        if self._capture is not None:
            raise RuntimeError(
                "This CUDAGraph instance already owns a captured graph. "
                "To capture a new graph, create a new instance."
            )
        if not self._cuda.shim.is_on_side_stream():
            raise RuntimeError(
                "CUDA graphs must be captured on a non-default stream. "
                "(However, after capture, it's ok to replay them on the default stream.)"
            )
        if Capture.current is not None:
            raise limit(NAME, "capture two graphs at once")
        self._pool = pool or _new_pool()
        self._capture = Capture(self._cuda)
        self._capture.begin()

    def capture_end(self) -> None:
        """Stop recording."""
        GraphBase.capture_end_pre(self)

    def capture_end_pre(self) -> None:
        """Stop recording. From 2.14, torch calls the two halves of `capture_end` itself."""
        if self._capture is None or self._capture is not Capture.current:
            raise RuntimeError("Called CUDAGraph::capture_end without a capture in progress.")
        self._capture.end()

    def capture_end_post(self) -> None:
        """The first half has done it all."""

    def replay(self) -> None:
        """Do the recorded work again."""
        if self._capture is None or self._capture is Capture.current:
            raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")
        if Capture.current is not None:
            raise limit(NAME, "replay a graph while it captures another")
        self._capture.replay()

    def reset(self) -> None:
        """Forget the recording."""
        if self._capture is not None and self._capture is Capture.current:
            self._capture.end()
        self._capture = None

    def pool(self) -> Pool:
        """The graph's memory pool, which is only a name here."""
        return self._pool

    def pools(self) -> list[Pool]:
        """All of its pools."""
        return [self._pool]

    def instantiate(self) -> None:
        """A recording needs no preparation."""

    def register_generator_state(self, generator: torch.Generator) -> None:
        """A replay draws from whatever generator was recorded, so none needs registering."""

    def _get_rng_state_buffers(self) -> list[Tensor]:
        """From 2.16, torch asks for the memory in which a graph keeps generators' states. There is none."""
        return []

    def enable_debug_mode(self) -> None:
        """There is nothing more to keep."""

    debug_dump = raw_cuda_graph = raw_cuda_graph_exec = unsupported("show the driver's form of a graph")


class _NoWaitsInCapture(Observer):
    def __init__(self, cuda: SimulatedCuda) -> None:
        self._shim = cuda.shim

    def is_capturing(self) -> bool:
        return Capture.current is not None and bool(self._shim.is_on_side_stream())

    def stream_synchronized(self, stream: StreamId) -> None:
        if self.is_capturing() and stream.number != 0:
            raise not_while_capturing("Stream.synchronize")

    def device_synchronized(self, device: int) -> None:
        if self.is_capturing():
            raise not_while_capturing("torch.cuda.synchronize")


def install(cuda: SimulatedCuda) -> None:
    """Patch in the base class, and have torch build its own on it anew."""
    GraphBase._cuda = cuda
    guard = _NoWaitsInCapture(cuda)
    cuda.observe(guard)
    patch("torch._C", _CUDAGraph=GraphBase)
    patch_bindings(_graph_pool_handle=_new_pool, _cuda_isCurrentStreamCapturing=guard.is_capturing)
    # Inductor's trees of graphs import these two, and `torch.compiler.reset()` imports those trees.
    patch("torch._C", _cuda_CUDAAllocator_AllocatorState=type("AllocatorState", (), {}))
    if not hasattr(torch._C, "_set_cached_tensors_enabled"):
        patch_bindings(_set_cached_tensors_enabled=returning())
    reload_submodule("graphs")


def _new_pool() -> Pool:
    return 0, next(_pool_numbers)

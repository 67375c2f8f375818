"""`torch.cuda.CUDAGraph`. A capture allocates from a private pool and computes nothing; a replay computes."""

import sys
import weakref
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor

from accel_harness.sim.cuda.api import dry_runs
from accel_harness.sim.cuda.api.captures import Capture
from accel_harness.sim.cuda.api.memory_pools import new_pool_id
from accel_harness.sim.cuda.api.stubs import patch_bindings, reload_submodule, returning, unsupported
from accel_harness.sim.cuda.binding import PoolId
from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.cuda.seams import SimulatedCuda, not_while_capturing
from accel_harness.sim.cuda.synchronization import Observer, StreamId
from accel_harness.sim.exceptions import limit
from accel_harness.sim.shared import user_code
from accel_harness.sim.shared.patch_torch import patch
from accel_harness.sim.shared.torch_compat import RELEASE, C

__all__ = ["Capture", "install", "run_or_record"]
__tracebackhide__ = True


def run_or_record(function: Callable[..., object], /, *args: Any) -> None:
    """Launch work that is no op: now, or if the current stream is capturing, at each replay."""
    capture = Capture.of_current_stream()
    if capture is None:
        function(*args)
    else:
        capture.add_launch(function, args)


class _SeedAndOffset:
    """In torch 2.11 a default generator has two small tensors, for as long as any graph is captured."""

    by_device: ClassVar[weakref.WeakValueDictionary[int, "_SeedAndOffset"]] = weakref.WeakValueDictionary()

    def __init__(self, device: int) -> None:
        self._tensors = [torch.empty(1, dtype=torch.int64, device=f"cuda:{device}") for _ in range(2)]
        self.by_device[device] = self


class GraphBase:
    """The base of `torch.cuda.CUDAGraph`. It is empty, then capturing, then ready to replay until reset."""

    _cuda: ClassVar[SimulatedCuda]
    _capture: Capture | None = None
    _pool: PoolId = (0, 0)
    _generators: tuple[torch.Generator, ...] = ()
    _keep_graph = False
    _has_graph_exec = True  # a recording needs no instantiating

    def __new__(cls, keep_graph: bool = False, num_rng_states: int | None = None) -> Any:
        """An empty graph."""
        return super().__new__(cls)

    def capture_begin(self, pool: PoolId | None = None, capture_error_mode: str = "global") -> None:
        """Start to record the current stream's work."""
        if self._capture is not None:
            raise RuntimeError(
                "This CUDAGraph instance already owns a captured graph. "
                "To capture a new graph, create a new instance."
            )
        device = torch.cuda.current_device()
        stream = self._cuda.current_stream(device)
        if stream.number == 0:
            raise RuntimeError(
                "CUDA graphs must be captured on a non-default stream. "
                "(However, after capture, it's ok to replay them on the default stream.)"
            )
        if Capture.current is not None:
            raise limit(NAME, "capture two graphs at once")
        if RELEASE < (2, 12):
            self._seed_and_offset = _SeedAndOffset.by_device.get(device) or _SeedAndOffset(device)
        self._pool = pool if pool and any(pool) else new_pool_id(by_user=False)
        self._cuda.shim.begin_capture_to_pool(device, self._pool)
        self._capture = Capture(self._cuda, stream)
        weakref.finalize(self._capture, C._cuda_releasePool, device, self._pool).atexit = False
        self._capture.begin(self._generators)

    def capture_end(self) -> None:
        """Stop recording."""
        GraphBase.capture_end_pre(self)

    def capture_end_pre(self) -> None:
        """Stop recording. From 2.14, torch calls the two halves of `capture_end` itself."""
        if self._capture is None or self._capture is not Capture.current:
            raise RuntimeError("Called CUDAGraph::capture_end without a capture in progress.")
        if self._cuda.current_stream(torch.cuda.current_device()) != self._capture.stream:
            raise RuntimeError("Capture must end on the same stream it began on.")
        self._end(self._capture)
        if self._capture.is_empty and sys.exc_info()[0] is None:
            user_code.warn(
                "The CUDA Graph is empty. This usually means that the graph was attempted to be captured on "
                "wrong device or stream."
            )

    def _end(self, capture: Capture) -> None:
        capture.end()
        C._cuda_endAllocateToPool(capture.stream.device, self._pool)

    def capture_end_post(self) -> None:
        """The first half has done it all."""

    def replay(self) -> None:
        """Do the recorded work again."""
        if self._capture is None or self._capture is Capture.current:
            raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")
        if _is_capturing():
            raise limit(NAME, "replay a graph while it captures another")
        self._capture.replay()

    def reset(self) -> None:
        """Forget the recording, and let go of its pool."""
        if self._capture is not None and self._capture is Capture.current:
            self._end(self._capture)
        self._capture = None

    def pool(self) -> PoolId:
        """The graph's memory pool, which another capture can share."""
        return self._pool

    def pools(self) -> list[PoolId]:
        """All of its pools."""
        return [self._pool]

    def instantiate(self) -> None:
        """A recording needs no preparation."""

    def register_generator_state(self, generator: torch.Generator) -> None:
        """Let the capture draw from a generator that is not the default one."""
        self._generators += (generator.graphsafe_get_state(),)

    def _get_rng_state_buffers(self) -> list[Tensor]:
        """From 2.16, torch asks for the memory in which a graph keeps generators' states. There is none."""
        return []

    def enable_debug_mode(self) -> None:
        """There is nothing more to keep."""

    debug_dump = raw_cuda_graph = raw_cuda_graph_exec = unsupported("show the driver's form of a graph")


def _is_capturing() -> bool:
    return Capture.of_current_stream() is not None


class _StreamsInCapture(Observer):
    def event_recorded(self, event: int, stream: StreamId) -> None:
        if Capture.current is not None:
            Capture.current.note_record(event, stream)

    def event_awaited(self, event: int, stream: StreamId) -> None:
        if Capture.current is not None:
            Capture.current.note_wait(event, stream)

    def stream_synchronized(self, stream: StreamId) -> None:
        if Capture.current is not None and Capture.current.has_stream(stream):
            raise not_while_capturing("Stream.synchronize")

    def device_synchronized(self, device: int) -> None:
        if _is_capturing():
            raise not_while_capturing("torch.cuda.synchronize")


def install(cuda: SimulatedCuda) -> None:
    """Patch in the base class, and have torch build its own on it anew."""
    GraphBase._cuda = cuda
    cuda.observe(_StreamsInCapture())
    dry_runs.install(cuda)
    patch("torch._C", _CUDAGraph=GraphBase)
    patch_bindings(
        _graph_pool_handle=lambda: new_pool_id(by_user=True), _cuda_isCurrentStreamCapturing=_is_capturing
    )
    # Inductor's trees of graphs import these two, and `torch.compiler.reset()` imports those trees.
    patch("torch._C", _cuda_CUDAAllocator_AllocatorState=type("AllocatorState", (), {}))
    if not hasattr(torch._C, "_set_cached_tensors_enabled"):
        patch_bindings(_set_cached_tensors_enabled=returning())
    reload_submodule("graphs")

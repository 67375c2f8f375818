"""The work of a CUDA graph, as a list of calls and of the addresses that they were given."""

import weakref
from collections.abc import Callable, Sequence
from ctypes import c_bool, c_int64
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from accel_harness.sim.cuda.api.captured_draws import CapturedDraws
from accel_harness.sim.cuda.api.dry_runs import dry_run, uncounted
from accel_harness.sim.cuda.binding import Shim
from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.seams import SimulatedCuda, not_while_capturing
from accel_harness.sim.cuda.synchronization import StreamId, makes_the_host_wait
from accel_harness.sim.shared.operators import Operator
from accel_harness.sim.shared.torch_compat import C

__tracebackhide__ = True


class _Address:
    """What a graph remembers of a cuda tensor. The allocator may give its memory to another meanwhile."""

    def __init__(self, shim: Shim, tensor: Tensor) -> None:
        storage = tensor.untyped_storage()
        self._memory = shim.borrow(storage)
        self._owner = weakref.ref(storage)
        self._dtype = tensor.dtype
        self._layout = (tensor.storage_offset(), tensor.shape, tensor.stride())
        self._is_conj = tensor.is_conj()
        self._is_neg = tensor.is_neg()

    def tensor(self) -> Tensor:
        """A tensor at the address: over the first storage if that is still there, so that races are found."""
        storage = self._owner()
        if storage is None or storage.data_ptr() != self._memory.data_ptr():
            storage = self._memory
        tensor = torch.empty(0, dtype=self._dtype, device=storage.device).set_(storage, *self._layout)
        C._set_conj(tensor, self._is_conj)
        C._set_neg(tensor, self._is_neg)
        return tensor


class Capture:
    """The work of one graph: gathered between `begin` and `end`, and then replayed.

    It takes the work of the stream on which it began, and of each stream that has waited for that work.
    """

    current: ClassVar["Capture | None"] = None

    def __init__(self, cuda: SimulatedCuda, stream: StreamId) -> None:
        self.stream = stream
        self.is_empty = True
        self._cuda = cuda
        self._set_capturing = cuda.shim.declare("set_stream_capturing", None, c_int64, c_bool)
        self._streams: set[StreamId] = set()
        self._events: set[int] = set()
        self._steps: list[Callable[[], object]] = []

    @classmethod
    def of_current_stream(cls) -> "Capture | None":
        """The capture that this thread's next op would be part of."""
        capture = cls.current
        if capture is None or not capture.has_stream(capture._cuda.current_stream(C._cuda_getDevice())):
            return None
        return capture

    def has_stream(self, stream: StreamId) -> bool:
        """Whether the stream's work is being captured."""
        return stream in self._streams

    def begin(self, generators: Sequence[torch.Generator]) -> None:
        """Start recording. Besides the default generator, the graph may draw from these."""
        Capture.current = self
        self._join(self.stream)
        self._draws = CapturedDraws(self._cuda, generators)
        self._cuda.watch(self._record)

    def end(self) -> None:
        """Stop recording."""
        self._cuda.unwatch(self._record)
        self._steps.append(self._draws.end())
        while self._streams:
            self._set_capturing(self._streams.pop().number, False)
        Capture.current = None

    def note_record(self, event: int, stream: StreamId) -> None:
        """An event that is recorded on a capturing stream stands for captured work."""
        if self.has_stream(stream):
            self._events.add(event)
        else:
            self._events.discard(event)

    def note_wait(self, event: int, stream: StreamId) -> None:
        """A stream that waits for captured work joins the capture. The default stream cannot."""
        if event not in self._events:
            return
        if stream.number == 0:
            raise torch.AcceleratorError(
                "CUDA error: operation would make the legacy stream depend on a capturing blocking stream.\n"
                "Likely fix: warm up on a side stream, and before the capture delete the losses and outputs "
                "of earlier steps, whose autograd nodes belong to the default stream."
            )
        self._join(stream)

    def add_launch(self, function: Callable[..., object], args: Sequence[Any]) -> None:
        """Record work that is no op."""
        self._add(partial(_launch, function, self._remember(args)))

    def replay(self) -> None:
        """Do the recorded work, on the current stream."""
        with (
            torch.cuda.device(self.stream.device),
            C.DisableTorchFunction(),
            C._DisableTorchDispatch(),
            C._DisableAutocast(),
            C._AutoDispatchBelowADInplaceOrView(),
            self._cuda.kernel.unwatched(),
            uncounted(self._cuda.shim),
        ):
            for step in self._steps:
                step()

    def _join(self, stream: StreamId) -> None:
        self._streams.add(stream)
        self._set_capturing(stream.number, True)

    def _add(self, step: Callable[[], object]) -> None:
        self._steps.append(step)
        self.is_empty = False

    def _record(self, call: Call, proceed: Proceed) -> Any:
        if Capture.of_current_stream() is not self:
            return proceed(call)
        if makes_the_host_wait(call):
            raise not_while_capturing(call.name)
        if not call.op.writes_values:
            return proceed(call)
        result = dry_run(self._cuda.shim, call, proceed)
        step: Callable[[], object] = partial(
            _repeat, proceed, call.op, self._remember((call.args, call.kwargs, result))
        )
        if call.op.random:
            step = self._draws.record(call, step)
        self._add(step)
        return result

    def _remember(self, values: Any) -> Any:
        """A graph has the addresses of its tensors, and the values of CPU scalars."""

        def remember(tensor: Tensor) -> object:
            if tensor.is_cuda:
                return _Address(self._cuda.shim, tensor)
            return torch.ops.aten.alias(tensor) if tensor.is_pinned() else tensor.clone()

        with C.DisableTorchFunction(), C._AutoDispatchBelowADInplaceOrView():
            return tree_map_only(Tensor, remember, values)


def _launch(function: Callable[..., object], args: Sequence[Any]) -> None:
    function(*tree_map_only(_Address, _Address.tensor, args))


def _repeat(proceed: Proceed, op: Operator, remembered: Any) -> None:
    args, kwargs, outputs = tree_map_only(_Address, _Address.tensor, remembered)
    results = proceed(Call(op, args, kwargs))
    for output, result in zip(tree_leaves(outputs), tree_leaves(results), strict=True):
        if isinstance(output, Tensor) and output.data_ptr() != result.data_ptr():
            output.copy_(result)

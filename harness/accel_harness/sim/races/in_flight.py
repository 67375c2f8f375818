"""Seeing what the host does with a pinned tensor while a copy is using it.

simcuda's kernel never sees an op on CPU tensors. So for that time the tensor, its base and its views are
given a class of their own, whose `__torch_function__` watches the ops that they take part in.
"""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from accel_harness.import_watch import around_import
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.cuda.synchronization import StreamId
from accel_harness.sim.shared import op_table
from accel_harness.sim.shared.operators import is_written, tensors_in
from accel_harness.sim.shared.torch_compat import C, called_by_torch
from accel_harness.sim.shared.tracebacks import drop_own_frames

__tracebackhide__ = True

CheckUse = Callable[[Tensor, bool, StreamId | None], None]  # a tensor, whether it is written, and by whom

# These read a tensor's memory without calling an op.
_READ_DIRECTLY = ("tolist", "__array__", "__repr__", "__format__", "__deepcopy__", "__reduce_ex__")
_TRACER = "torch.fx.experimental.proxy_tensor"


class InFlight:
    """Holds tensors in the watching class, and gives them their own back when their copies have ended."""

    def __init__(
        self,
        cuda: SimulatedCuda,
        is_in_flight: Callable[[Tensor], bool],
        check_use: CheckUse,
        lock: threading.RLock,
    ) -> None:
        self.is_in_flight = is_in_flight
        self.check_use = check_use
        self.current_stream = cuda.current_stream
        # By their storage, and then by their identity.
        self._held: weakref.WeakKeyDictionary[Any, weakref.WeakValueDictionary[int, Tensor]]
        self._held = weakref.WeakKeyDictionary()
        self._lock = lock
        InFlightTensor.keeper = self
        around_import(_TRACER, after=_pass_for_a_plain_tensor)

    def hold(self, tensor: Tensor) -> None:
        """Watch a tensor and its base. One of the user's own subclasses is left as it is."""
        with self._lock, C.DisableTorchFunction():
            for each in (tensor, tensor._base):
                if type(each) is Tensor:
                    each.__class__ = InFlightTensor
                    held = self._held.setdefault(each.untyped_storage(), weakref.WeakValueDictionary())
                    held[id(each)] = each

    def held_over(self, storage: Any) -> list[Tensor]:
        """The tensors that are held over a storage, which is None if it has been freed."""
        if storage is None or storage not in self._held:
            return []
        return [tensor for tensor in self._held[storage].values() if type(tensor) is InFlightTensor]

    def release_landed(self, tensors: Sequence[Tensor]) -> None:
        """Stop watching those of some tensors that no copy is using any more."""
        with self._lock:
            for tensor in tensors:
                if type(tensor) is InFlightTensor and not self.is_in_flight(tensor):
                    self._release(tensor)

    def _release(self, tensor: Tensor) -> None:
        tensor.__class__ = Tensor

    def _read_directly(self, tensor: Tensor, read: Callable[[], Any]) -> Any:
        """Give the tensor its own class meanwhile, so that no copy or file has the watching one."""
        self.check_use(tensor, False, None)
        with self._lock:
            self._release(tensor)
            try:
                return read()
            finally:
                self.hold(tensor)

    @called_by_torch
    def call(self, function: Any, args: Any, kwargs: Any) -> Any:
        """Run one of torch's functions on arguments among which a tensor is held."""
        held = [value for value in tree_leaves((args, kwargs)) if type(value) is InFlightTensor]
        name = getattr(function, "__name__", "")
        self.release_landed(held)
        if not any(type(tensor) is InFlightTensor for tensor in held):
            return function(*args, **kwargs)
        if name in _READ_DIRECTLY:
            return self._read_directly(held[0], partial(function, *args, **kwargs))

        with C.DisableTorchFunctionSubclass(), _CheckOps(self):
            result = function(*args, **kwargs)
        if name == "numpy":
            from accel_harness.sim.races import in_flight_array

            return in_flight_array.watch(result, lambda writes: self.check_use(held[0], writes, None))
        for value in tree_leaves(result):
            if type(value) is Tensor and self.is_in_flight(value):
                self.hold(value)
        return result


class InFlightTensor(Tensor):
    """The class of a pinned tensor while a `non_blocking` copy may be using it. None is made directly."""

    keeper: ClassVar[InFlight]

    def __reduce_ex__(self, protocol: Any) -> Any:
        """torch pickles some tensors without asking `__torch_function__`."""
        return self.keeper.call(Tensor.__reduce_ex__, (self, protocol), {})

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Check the call, unless another subclass has yet to see it."""
        if any(not issubclass(cls, other) for other in types):
            return NotImplemented
        if torch.compiler.is_compiling():
            with torch._C.DisableTorchFunctionSubclass():
                return function(*args, **(kwargs or {}))
        try:
            return cls.keeper.call(function, args, kwargs or {})
        except Exception as error:
            drop_own_frames(error)
            raise


InFlightTensor.__name__ = "Tensor"  # which libraries print, and their tests compare


def _pass_for_a_plain_tensor() -> None:
    """torch's tracer, and the first run of a compiled graph, refuse a class that they do not know."""
    tracer: Any = sys.modules[_TRACER]
    tracer.HANDLED_TYPES += (InFlightTensor,)


class _CheckOps(TorchDispatchMode):
    def __init__(self, keeper: InFlight) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._keeper = keeper

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would import dynamo, which takes seconds

    @called_by_torch
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_view = op.is_view or torch.Tag.inplace_view in op.tags
        if not is_view and op_table.for_this_torch().value("memory_use", op.name()) is None:
            stream = self._stream_of(args, kwargs)
            declared = op._schema.arguments
            values = dict(zip((each.name for each in declared), args, strict=False)) | kwargs
            for each in declared:
                for tensor in tensors_in(values.get(each.name)):
                    self._keeper.check_use(tensor, is_written(each), stream)
        return op(*args, **kwargs)

    def _stream_of(self, args: Any, kwargs: Any) -> StreamId | None:
        """The stream that runs an op, or None if the host does."""
        for value in tree_leaves((args, kwargs)):
            device = value.device if isinstance(value, Tensor) else value
            if isinstance(device, torch.device) and device.type == "cuda":
                index = torch.cuda.current_device() if device.index is None else device.index
                return self._keeper.current_stream(index)
        return None

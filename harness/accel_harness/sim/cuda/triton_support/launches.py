"""One launch of a kernel: the checks before it, and the bounds of the memory that it may touch."""

import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from accel_harness import incidents
from accel_harness.sim.cuda.api.cuda_graphs import Capture
from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.cuda.seams import SimulatedCuda, TritonLaunch
from accel_harness.sim.cuda.triton_support.triton_modules import interpreter, language
from accel_harness.sim.exceptions import limit
from accel_harness.sim.shared.torch_compat import called_by_torch

__tracebackhide__ = True

# CUDA's allocator takes memory in segments of this size, so a read this close to a tensor rarely faults.
_NEARBY = 2 * 2**20


class Bounds:
    """The memory of the running kernel's arguments. A stray access would corrupt or crash the process."""

    def __init__(self) -> None:
        self.spans: list[tuple[int, int]] | None = None  # None: anything goes

    def start(self, tensors: Iterable[Tensor]) -> None:
        """Allow a kernel these tensors' storages."""
        storages = [tensor.untyped_storage() for tensor in tensors]
        self.spans = [(each.data_ptr(), each.data_ptr() + each.nbytes()) for each in storages]

    def readable(self, pointers: Any, mask: Any) -> Any:
        """The mask without the lanes that read just outside. What they give is unspecified on a GPU too."""
        strays = self._strays(pointers, mask, slack=0)
        if not strays.any():
            return mask
        if self._strays(pointers, mask, slack=_NEARBY).any():
            raise _illegal_access("read")
        return interpreter.TensorHandle(mask.data & ~strays, language.int1)

    def check_write(self, pointers: Any, mask: Any) -> None:
        """Raise if a lane writes outside."""
        if self._strays(pointers, mask, slack=0).any():
            error = _illegal_access("wrote")
            incidents.record(incidents.Kind.FINDING, str(error))  # a GPU may let it pass
            raise error

    def _strays(self, pointers: Any, mask: Any, slack: int) -> Any:
        addresses = pointers.data
        strays = np.zeros(addresses.shape, dtype=bool)
        if self.spans is None or not addresses.size:
            return strays
        lowest = int(addresses.min())
        highest = int(addresses.max())
        if any(start <= lowest and highest < end for start, end in self.spans):
            return strays
        strays |= True if mask is None else mask.data.astype(bool)
        for start, end in self.spans:
            strays &= (addresses < max(start - slack, 0)) | (addresses >= end + slack)
        return strays


class IllegalAccessError(RuntimeError):
    """A kernel touched memory that is none of its arguments'."""


def _illegal_access(verb: str) -> IllegalAccessError:
    return IllegalAccessError(
        f"CUDA error: an illegal memory access was encountered. A Triton kernel {verb} outside all of its "
        "tensors.\nLikely fix: check the mask and the strides of that load or store."
    )


class Launcher:
    """Runs kernels in the interpreter, one at a time, since that keeps its state in globals."""

    def __init__(self, cuda: SimulatedCuda, bounds: Bounds) -> None:
        self._cuda = cuda
        self._bounds = bounds
        self._interpret = interpreter.GridExecutor.__call__
        self._running = threading.RLock()

    def launch(self, executor: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Check the arguments, and run the kernel."""
        by_position = {}
        tensors = []
        for position, value in enumerate((*args, *kwargs.values())):
            for tensor in _tensors_behind(value):
                if tensor.is_cpu and tensor.numel() and not tensor.is_pinned():
                    raise ValueError(
                        f"Pointer argument (at {position}) cannot be accessed from Triton (cpu tensor?)"
                    )
                by_position[position] = tensor
                tensors.append(tensor)
        if any(tensor.untyped_storage().device.type == "meta" for tensor in tensors):
            raise limit(NAME, "compile or export a graph that launches a Triton kernel")
        for check in self._cuda.triton_checks:
            check(TritonLaunch(executor.fn.__name__, by_position))

        run = partial(self._run, executor, args, kwargs, tensors)
        if Capture.current is not None and torch.cuda.is_current_stream_capturing():
            Capture.current.add_step(run, tensors)
        run()

    def _run(
        self, executor: Any, args: tuple[Any, ...], kwargs: dict[str, Any], tensors: list[Tensor]
    ) -> None:
        with self._running, np.errstate(all="ignore"):  # a GPU overflows and divides by zero in silence
            self._bounds.start(tensors)
            try:
                self._interpret(executor, *args, **kwargs)
            except interpreter.InterpreterError as error:
                cause = _first_cause(error)
                if isinstance(cause, NotImplementedError):
                    action = f"run this kernel in Triton's interpreter ({cause})"
                    raise limit(NAME, action) from error
                if isinstance(cause, IllegalAccessError):
                    raise cause from None
                raise


def _tensors_behind(value: object) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, tuple):
        return [tensor for item in value for tensor in _tensors_behind(item)]
    base = getattr(value, "base", None)  # a TensorDescriptor or a TensorWrapper
    return [base] if isinstance(base, Tensor) else []


def _first_cause(error: BaseException) -> BaseException:
    while isinstance(error, interpreter.InterpreterError) and error.__cause__ is not None:
        error = error.__cause__
    return error


def install(cuda: SimulatedCuda) -> None:
    """Put the launcher and the bounds into the interpreter."""
    bounds = Bounds()
    launcher = Launcher(cuda, bounds)

    @called_by_torch
    def launch(executor: Any, /, *args: Any, **kwargs: Any) -> None:
        launcher.launch(executor, args, kwargs)

    executor = interpreter.GridExecutor
    executor.__call__ = launch
    # The interpreter would copy every argument to the host and back, but that is where they are.
    executor._init_args_hst = lambda self, args, kwargs: (list(args), kwargs)
    executor._restore_args_dev = lambda self, *args: None
    _enforce(bounds, interpreter.InterpreterBuilder)


def _enforce(bounds: Bounds, builder: Any) -> None:
    load = builder.create_masked_load
    store = builder.create_masked_store
    modify = builder.create_atomic_rmw
    swap = builder.create_atomic_cas
    make_pointer: Callable[..., Any] = builder.create_int_to_ptr

    def checked_load(self: Any, pointers: Any, mask: Any, *rest: Any, **options: Any) -> Any:
        return load(self, pointers, bounds.readable(pointers, mask), *rest, **options)

    def checked_store(self: Any, pointers: Any, value: Any, mask: Any, *rest: Any) -> Any:
        bounds.check_write(pointers, mask)
        return store(self, pointers, value, mask, *rest)

    def checked_modify(self: Any, operation: Any, pointers: Any, value: Any, mask: Any, *rest: Any) -> Any:
        bounds.check_write(pointers, mask)
        return modify(self, operation, pointers, value, mask, *rest)

    def checked_swap(self: Any, pointers: Any, *rest: Any) -> Any:
        bounds.check_write(pointers, None)
        return swap(self, pointers, *rest)

    def pointer_from_a_number(self: Any, *args: Any) -> Any:
        bounds.spans = None  # it may be the address of any tensor
        return make_pointer(self, *args)

    builder.create_masked_load = checked_load
    builder.create_masked_store = checked_store
    builder.create_atomic_rmw = checked_modify
    builder.create_atomic_cas = checked_swap
    builder.create_int_to_ptr = pointer_from_a_number

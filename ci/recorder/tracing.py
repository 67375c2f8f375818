"""Which aten op inside a call lacks a kernel, waits or is nondeterministic: the facts of simcuda's table."""

import contextlib
import re
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from recorder.observe import SYNC_WARNING, Call, gradients, tensors_in

# What an op did.
RAN = "ran"
WAITED = "waited"
NO_KERNEL = "no kernel"
NONDETERMINISTIC = "nondeterministic: "  # followed by the kernel's name

MIXED_DTYPES = "mixed"

_NO_KERNEL_FOR_DTYPE = re.compile(r"not implemented for '\w+'")
_NOT_DETERMINISTIC = re.compile(r"(.+?) does not have a deterministic implementation")


class _Trace(TorchDispatchMode):
    """Collects (op, the dtype of its tensors on the GPU, what it did), for forward and backward."""

    def __init__(self) -> None:
        super().__init__()
        self.events: set[tuple[str, str, str]] = set()

    def __torch_dispatch__(self, op: Any, types: object, args: Any = (), kwargs: Any = None) -> object:
        kwargs = kwargs or {}
        on_gpu = [tensor for tensor in tensors_in((args, kwargs)) if tensor.is_cuda]
        # Without elements an op may return before it chooses a kernel, and sparse tensors have other kernels.
        is_usual = all(each.layout is torch.strided and each.numel() for each in on_gpu)
        if op.namespace != "aten" or not on_gpu or not is_usual:
            return op(*args, **kwargs)
        dtypes = {str(tensor.dtype).removeprefix("torch.") for tensor in on_gpu}
        subject = (op.name(), dtypes.pop() if len(dtypes) == 1 else MIXED_DTYPES)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                result = op(*args, **kwargs)
            except RuntimeError as error:
                if _NO_KERNEL_FOR_DTYPE.search(str(error)):
                    self.events.add((*subject, NO_KERNEL))
                elif refusal := _NOT_DETERMINISTIC.search(str(error)):
                    self.events.add((*subject, NONDETERMINISTIC + refusal[1]))
                raise
        waited = any(SYNC_WARNING in str(warning.message) for warning in caught)
        self.events.add((*subject, WAITED if waited else RAN))
        return result


def trace(make_call: Callable[[], Call]) -> dict[str, Any]:
    """Run a call twice, the second time in deterministic mode.

    The ops themselves are only notes, since a GPU's composite op may be made of others than simcuda's.
    """
    calls = make_call(), make_call()
    with contextlib.ExitStack() as restore:
        restore.callback(torch.cuda.set_sync_debug_mode, "default")
        torch.cuda.set_sync_debug_mode("warn")
        runs, events = _traced(calls[0])
        if not runs:
            return {"runs": False, "notes": {"ops": events}}
        restore.callback(torch.use_deterministic_algorithms, False)
        torch.use_deterministic_algorithms(True)
        is_deterministic, deterministic_events = _traced(calls[1])
    notes = {"ops": events, "deterministic_ops": deterministic_events}
    return {"runs": True, "runs_in_deterministic_mode": is_deterministic, "notes": notes}


def _traced(call: Call) -> tuple[bool, list[tuple[str, str, str]]]:
    mode = _Trace()
    try:
        with mode:
            gradients(call.run(), call.inputs)
    except Exception:
        return False, sorted(mode.events)
    return True, sorted(mode.events)

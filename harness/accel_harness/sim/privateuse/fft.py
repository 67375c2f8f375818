"""Half-precision FFTs. `torch.fft` allows them on CUDA alone, so on sim they are widened before it looks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.shared import half_fft, wider_dtypes
from accel_harness.sim.shared.operators import Args
from accel_harness.sim.shared.torch_compat import C, called_by_torch, overload

__tracebackhide__ = True

_TRANSFORMS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
_REAL_RESULT = ("irfft", "hfft")  # the signal is what these return, and what the others are given


def kernels() -> dict[str, Callable[..., Any]]:
    """Kernels for sim's autograd key and its own, by the op's name."""
    found: dict[str, Callable[..., Any]] = {}
    for transform in _TRANSFORMS:
        for rank in ("", "2", "n"):
            for form in ("", ".out"):
                name = f"aten::fft_{transform}{rank}{form}"
                found[name] = partial(_run, name, transform, rank)
    return found


@called_by_torch
def _run(name: str, transform: str, rank: str, /, *args: Any, **kwargs: Any) -> Any:
    decompose = partial(overload(name)._op_dk, C.DispatchKey.CompositeImplicitAutograd)
    with C.DisableTorchFunction():
        if args[0].dtype not in (torch.float16, torch.complex32):
            return decompose(*args, **kwargs)
        result = wider_dtypes.compute_wider(decompose, args[0].dtype, ["out"], args, kwargs)
        half_fft.require_powers_of_two(_signal_sizes(transform, rank, args, result))
        return result


def _signal_sizes(transform: str, rank: str, args: Args, result: Tensor) -> list[int]:
    """Every transform takes its signal, then the sizes and then the dimensions; the last two are optional."""
    signal = args[0]
    sizes, dims = (*args[1:], None, None)[:2]
    if rank == "":
        sizes = None if sizes is None else [sizes]
        dims = [-1 if dims is None else dims]
    elif rank == "2" and dims is None:
        dims = [-2, -1]
    elif dims is None:
        dims = range(-len(sizes or signal.shape), 0)

    if transform in _REAL_RESULT:
        return [result.size(dim) for dim in dims]
    wanted = sizes or [-1] * len(dims)
    return [signal.size(dim) if size == -1 else size for size, dim in zip(wanted, dims, strict=True)]

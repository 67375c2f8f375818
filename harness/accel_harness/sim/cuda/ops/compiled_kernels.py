"""Covering compiled CUDA kernels, torch's and those of extensions, so that none of them ever runs.

A covered op runs its CPU kernel, or raises `Unsupported` if it has none.
"""

import ctypes
import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial, wraps
from importlib.machinery import ExtensionFileLoader
from typing import Any

from accel_harness.sim.cuda.calls import Call, Proceed
from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.exceptions import limit, unsupported_function
from accel_harness.sim.shared.torch_compat import C, called_by_torch, has_kernel, overload, register_kernel

__tracebackhide__ = True

_KEYS = ("CUDA", "SparseCUDA", "SparseCsrCUDA", "QuantizedCUDA", "NestedTensorCUDA")
_ACTIVE_KERNEL = re.compile(r"^(\w*CUDA): (.*?) :: ", re.MULTILINE)
_REGISTERED_FROM_PYTHON = re.compile(r"(\.py|>|/dev/null):\d+$")
# torchvision registers these for no device in particular, and they call nvJPEG.
_JPEG_OPS = ("image::decode_jpegs_cuda", "image::encode_jpegs_cuda")


def cover_aten_op(cuda: SimulatedCuda, name: str) -> None:
    """Cover an op that has a CUDA kernel and that the generic kernel would not otherwise take."""
    if has_kernel(name, "CompositeImplicitAutograd") and not has_kernel(name, "CPU"):
        # Above autograd too, since its formula would call a backward that only CUDA has.
        cuda.intercept_composite([name], _proceed)
    else:
        cuda.kernel.register_native_kernel(name)


def cover_extensions(cuda: SimulatedCuda) -> None:
    """Cover the ops from outside aten: now, and whenever a library is loaded, since the last kernel wins."""
    scan = _Scan(cuda)
    scan.run()
    ctypes._dlopen = _followed_by(scan.run, ctypes._dlopen)  # type: ignore[attr-defined]
    ExtensionFileLoader.exec_module = _followed_by(scan.run, ExtensionFileLoader.exec_module)  # type: ignore[method-assign]


def origins(name: str) -> dict[str, str]:
    """Where an op's active kernel for each of CUDA's keys was registered."""
    return dict(_ACTIVE_KERNEL.findall(C._dispatch_dump(name)))


def uncovered(names: list[str]) -> Iterator[tuple[str, str]]:
    """Among these ops, each op and key whose active kernel is a compiled one."""
    for name in names:
        for key, origin in origins(name).items():
            # The kernels of torch._native are registered from Python, and written in Triton or CuTe.
            from_python = _REGISTERED_FROM_PYTHON.search(origin) and "/torch/_native/" not in origin
            if key in _KEYS and not from_python and origin != NAME:
                yield name, key


class _Scan:
    def __init__(self, cuda: SimulatedCuda) -> None:
        self._cuda = cuda
        self._jpeg_ops = set(_JPEG_OPS)  # those that have yet to be loaded

    def run(self) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch warns of each kernel that is replaced
            self._cover_cuda_kernels()
            self._cover_jpeg_ops()

    def _cover_jpeg_ops(self) -> None:
        for name in list(filter(C._dispatch_has_kernel, self._jpeg_ops)):
            self._jpeg_ops.remove(name)
            refuse = unsupported_function(NAME, "decode or encode JPEG images on the GPU")
            register_kernel(name, "CompositeImplicitAutograd", refuse)

    def _cover_cuda_kernels(self) -> None:
        names = set()
        for key in _KEYS:
            names.update(C._dispatch_get_registrations_for_dispatch_key(key))
        # collectives.py goes in front of the kernels of c10d.
        others = [name for name in names if not name.startswith(("aten::", "c10d::"))]
        for name, key in list(uncovered(others)):
            register_kernel(name, key, partial(self._run if key == "CUDA" else _refuse, name))

    @called_by_torch
    def _run(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        return self._cuda.kernel.run_any(overload(name), *args, **kwargs)


def _followed_by(scan: Callable[[], None], load: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(load)
    def load_and_scan(*args: Any, **kwargs: Any) -> Any:
        result = load(*args, **kwargs)
        scan()
        return result

    return load_and_scan


def _proceed(call: Call, proceed: Proceed) -> Any:
    return proceed(call)


@called_by_torch
def _refuse(name: str, /, *args: Any, **kwargs: Any) -> Any:
    raise limit(NAME, f"run {name}, which has only a compiled CUDA kernel")

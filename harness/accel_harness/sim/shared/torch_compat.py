"""torch's private API, untyped, since its stubs are incomplete and change between releases."""

import ctypes
import gc
from collections.abc import Callable, Iterable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import torch

from accel_harness.sim.exceptions import UnknownNameError
from accel_harness.sim.facts.rows import release_of
from accel_harness.sim.shared.tracebacks import drop_own_frames

Function = TypeVar("Function", bound=Callable[..., Any])

RELEASE = release_of(torch.__version__)
C: Any = torch._C
torch_cuda: Any = torch.cuda
CPU_KEYS = C.DispatchKeySet(C.DispatchKey.CPU)
HOST = -1  # what Tensor.get_device() gives for the CPU

has_kernel: Callable[[str, str], bool] = C._dispatch_has_kernel_for_dispatch_key
_keep_for_ever = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))
_libraries: dict[str, Any] = {}


def overload(name: str) -> Any:
    """The op with a name such as `aten::add.Tensor`."""
    namespace, _, rest = name.partition("::")
    packet, _, variant = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), packet), variant or "default")


def schema_of(name: str) -> Any:
    """An op's schema."""
    packet, _, variant = name.partition(".")
    return C._get_schema(packet, variant)


def scalar_type_name(dtype: torch.dtype) -> str:
    """What C++ calls a dtype in its errors: "Long" for int64."""
    example = torch.empty(0, dtype=torch.uint8, device="cpu").view(dtype)
    return example.type().removeprefix("torch.").removesuffix("Tensor")


def schema_and_tags(name: str) -> tuple[Any, list[Any]]:
    """What torch declares about an op. It is far quicker than building the op with `overload`."""
    packet, _, variant = name.partition(".")
    return schema_of(name), C._get_operation_overload(packet, variant)[2]


def op_names(namespace: str) -> list[str]:
    """The full names of a namespace's ops."""
    prefix = f"{namespace}::"
    return [name for name in C._dispatch_get_all_op_names() if name.startswith(prefix)]


def aten_names(names: str) -> frozenset[str]:
    """The full names of some of aten's ops, which are written with white space between them."""
    return frozenset(f"aten::{name}" for name in names.split())


def require_ops(names: Iterable[str]) -> None:
    """Raise unless this torch has each of these ops."""
    for name in names:
        if not C._dispatch_has_kernel(name):
            raise UnknownNameError(f"torch {torch.__version__} has no op {name}")


def on_cpu(name: str) -> Callable[..., Any]:
    """An op's CPU kernel, whatever the devices of its arguments, with no autograd or autocast before it."""
    return partial(overload(name)._handle.redispatch_boxed, CPU_KEYS)


def register_kernel(name: str, key: str, kernel: Callable[..., Any], *, with_keys: bool = False) -> None:
    """Give an op a kernel for a dispatch key, for the rest of the process."""
    require_ops([name])  # torch itself would wait for the op to be defined
    namespace, _, rest = name.partition("::")
    _library(namespace).impl(rest, key, kernel, with_keys)


def register_fallback(key: str, kernel: Callable[..., Any]) -> None:
    """Give a dispatch key a kernel for the ops that have none. Its first argument is the op."""
    _library("_").fallback(key, kernel, False)


def define_op(namespace: str, schema: str, kernel: Callable[..., Any]) -> None:
    """Define an op that has only a CPU kernel."""
    library = C._dispatch_library("FRAGMENT", namespace, "", __file__, 0)
    _keep_for_ever(library)
    library.impl(library.define(schema), "CPU", kernel, False)


def _library(namespace: str) -> Any:
    # A `torch.library.Library` would take its kernels away at exit, while tensors still need them.
    if namespace not in _libraries:
        _libraries[namespace] = C._dispatch_library("IMPL", namespace, "", __file__, 0)
        _keep_for_ever(_libraries[namespace])
    return _libraries[namespace]


def replace_methods(cls: type, **methods: Any) -> None:
    """Assign to a class that is written in C, which `setattr` refuses. Its C slots keep the originals."""
    (namespace,) = gc.get_referents(cls.__dict__)
    namespace.update(methods)
    ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyType_Modified", ctypes.pythonapi))(cls)


def untraced(function: Function) -> Function:
    """Keep torch.compile out of a function that C++ calls, and out of all that it calls in turn."""
    frames = C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


def called_by_torch(function: Function) -> Function:
    """Keep torch.compile and tracebacks out of a function that stands for C++, such as a kernel."""

    @wraps(function)
    def entry_point(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True  # pytest's debugger looks only among a frame's locals
        try:
            return function(*args, **kwargs)
        except Exception as error:
            drop_own_frames(error)
            raise

    return cast(Function, untraced(entry_point))

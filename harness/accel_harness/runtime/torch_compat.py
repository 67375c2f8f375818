"""Every use of torch's private API outside the simulators."""

from __future__ import annotations

import functools
import importlib
import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch


def chosen_default_device() -> torch.device | None:
    """What `torch.set_default_device` was last given.

    `torch.get_default_device` cannot tell "cpu" from None, starts CUDA, and is missing in torch 2.2.
    """
    context: object = torch._GLOBAL_DEVICE_CONTEXT
    context = getattr(context, "device_context", context)  # newer releases keep one for each thread
    return getattr(context, "device", None)


def default_tensor_type_device() -> str:
    """The type of device that `torch.set_default_tensor_type` has chosen."""
    return torch._C._get_default_device()


def is_autograd_multithreaded() -> bool:
    """What `torch.autograd.set_multithreading_enabled` was last given."""
    return torch._C._is_multithreading_enabled()


def print_options() -> dict[str, object]:
    """What `torch.set_printoptions` has set."""
    return vars(torch._tensor_str.PRINT_OPTS).copy()


def replace_print_options(options: dict[str, object]) -> None:
    """Go back to what `print_options` returned."""
    current = vars(torch._tensor_str.PRINT_OPTS)
    current.clear()
    current.update(options)


def graphs_compiled() -> int:
    """How many graphs Dynamo has compiled in this process."""
    import torch._dynamo.utils

    return torch._dynamo.utils.counters["stats"]["unique_graphs"]


@contextmanager
def no_fallback_to_eager() -> Iterator[None]:
    """Make Dynamo raise where it would log a line and run the code uncompiled."""
    from torch._dynamo import config

    for switch in ("fail_on_recompile_limit_hit", "fail_on_cache_limit_hit"):  # since 2.7, and in 2.6
        if hasattr(config, switch):
            with config.patch({switch: True, "suppress_errors": False}):
                yield
            return
    # Before that, the line in the log is the only sign.
    logger = logging.getLogger("torch._dynamo.convert_frame")
    logger.addFilter(_raise_at_recompile_limit)
    try:
        with config.patch({"suppress_errors": False}):
            yield
    finally:
        logger.removeFilter(_raise_at_recompile_limit)


def _raise_at_recompile_limit(record: logging.LogRecord) -> bool:
    if str(record.msg).startswith("torch._dynamo hit config."):
        raise RuntimeError(f"the function would now run uncompiled: {record.getMessage()}")
    return True


def without_compiling() -> AbstractContextManager[object]:
    """Run compiled functions eagerly, from torch 2.6. It does not load Dynamo, which takes a second."""
    if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
        stance: AbstractContextManager[object] = torch.compiler.set_stance("force_eager")
        return stance
    return nullcontext()


@contextmanager
def intercepting_ops(handler: Callable[[Any, Any, Any], Any]) -> Iterator[None]:
    """Have `handler(op, args, kwargs)` compute each op, below autograd."""
    from torch.utils._python_dispatch import TorchDispatchMode

    class Interceptor(TorchDispatchMode):  # type: ignore[no-untyped-call]
        def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            return handler(op, args, kwargs or {})

    with Interceptor():  # type: ignore[no-untyped-call]
        yield


def map_leaves(function: Callable[[Any], Any], arguments: Any) -> Any:
    """Apply a function to each value in an op's nested arguments."""
    from torch.utils._pytree import tree_map

    return tree_map(function, arguments)


def writes_to_an_argument(op: Any) -> bool:
    """Whether an op works in place, or has an `out`."""
    return bool(op._schema.is_mutable)


def free_cublas_workspaces() -> None:
    """A process's first matmul allocates one for good, and that is no leak of the test's."""
    native = getattr(torch, "_C", None)
    if clear_workspaces := getattr(native, "_cuda_clearCublasWorkspaces", None):
        clear_workspaces()


@functools.cache
def import_compiler_quietly(compile_backend: str) -> None:
    """The compiler's imports use deprecated parts of torch, which fails the first case under `-W error`."""
    modules = ["torch._dynamo"]
    # With a GPU, `torch.compiler.reset()` imports inductor whatever the backend is.
    if compile_backend == "inductor" or torch.cuda.is_available():
        modules += ["torch._inductor.compile_fx", "torch.utils.mkldnn"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for module in modules:
            importlib.import_module(module)

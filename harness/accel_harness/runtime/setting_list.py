"""Which of torch's global settings are restored after a case, and how each is read and written.

To restore one more, add a line here, and a row to tests/runtime/test_torch_settings.py.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

# Each as (module, getter, setter), where the setter takes what the getter returns.
_FUNCTION_PAIRS = (
    ("torch", "get_default_dtype", "set_default_dtype"),
    ("torch", "is_grad_enabled", "set_grad_enabled"),
    ("torch", "get_num_threads", "set_num_threads"),
    ("torch", "is_warn_always_enabled", "set_warn_always"),
    ("torch", "is_autocast_cache_enabled", "set_autocast_cache_enabled"),
    ("torch", "get_float32_matmul_precision", "set_float32_matmul_precision"),
    ("torch.backends.cuda", "flash_sdp_enabled", "enable_flash_sdp"),
    ("torch.backends.cuda", "mem_efficient_sdp_enabled", "enable_mem_efficient_sdp"),
    ("torch.backends.cuda", "math_sdp_enabled", "enable_math_sdp"),
    ("torch.backends.cuda", "cudnn_sdp_enabled", "enable_cudnn_sdp"),
    ("torch.backends.mha", "get_fastpath_enabled", "set_fastpath_enabled"),
    ("torch.__future__", "get_swap_module_params_on_conversion", "set_swap_module_params_on_conversion"),
    (
        "torch.__future__",
        "get_overwrite_module_params_on_conversion",
        "set_overwrite_module_params_on_conversion",
    ),
)

# Attributes under `torch.backends`. Setting one can change those after it, so TF32's older switch
# comes first, and parents come before their children.
_BACKEND_FLAGS = (
    "cudnn.allow_tf32",
    "fp32_precision",
    "cudnn.fp32_precision",
    "cudnn.conv.fp32_precision",
    "cudnn.rnn.fp32_precision",
    "cuda.matmul.fp32_precision",
    "mkldnn.matmul.fp32_precision",
    "cuda.matmul.allow_fp16_reduced_precision_reduction",
    "cuda.matmul.allow_bf16_reduced_precision_reduction",
    "cuda.matmul.allow_fp16_accumulation",
    "cudnn.enabled",
    "cudnn.deterministic",
    "cudnn.benchmark",
    "mkldnn.enabled",
    "mkldnn.deterministic",
    "quantized.engine",
)


class Setting(NamedTuple):
    """One setting. `write` takes what `read` returns."""

    read: Callable[[], object]
    write: Callable[[Any], object]


def candidate_settings(device_type: str) -> dict[str, Callable[[], Setting]]:
    """A way to create each setting, in the order in which they are restored.

    Creating or reading one raises AttributeError or TypeError if this release of torch lacks it.
    """
    candidates: dict[str, Callable[[], Setting]] = {}
    if device_type != "cpu":
        candidates |= _device_settings(device_type)
    candidates |= {
        "default device": _default_device,
        "default tensor type": _default_tensor_type,  # before the dtype, which it changes
        "determinism": _determinism,
        "uninitialized memory": functools.partial(
            _attribute, "utils.deterministic.fill_uninitialized_memory"
        ),
        "anomaly detection": _anomaly_detection,
        "autograd's threads": _autograd_threads,
        "sparse checks": _sparse_checks,
        "denormals": _denormals,
        "print options": _print_options,
    }
    for autocast_type in ("cpu", "cuda", device_type):
        candidates[f"autocast on {autocast_type}"] = functools.partial(_autocast, autocast_type)
    for module, getter, setter in _FUNCTION_PAIRS:
        candidates[getter] = functools.partial(_function_pair, module, getter, setter)
    for flag in _BACKEND_FLAGS:
        candidates[flag] = functools.partial(_attribute, f"backends.{flag}")
    return candidates


def _device_settings(device_type: str) -> dict[str, Callable[[], Setting]]:
    pairs = [("current_device", "set_device")]
    if device_type in ("cuda", "xpu"):
        pairs.insert(0, ("current_stream", "set_stream"))  # first, because it also sets the device
        pairs.append(("get_sync_debug_mode", "set_sync_debug_mode"))
    module = f"torch.{device_type}"
    return {getter: functools.partial(_function_pair, module, getter, setter) for getter, setter in pairs}


def _find(path: str) -> Any:
    """The object at a dotted path that starts with `torch`."""
    return functools.reduce(getattr, path.split(".")[1:], sys.modules["torch"])


def _function_pair(module: str, getter: str, setter: str) -> Setting:
    return Setting(_find(f"{module}.{getter}"), _find(f"{module}.{setter}"))


def _attribute(path: str) -> Setting:
    parent, _, name = f"torch.{path}".rpartition(".")
    owner = _find(parent)
    return Setting(functools.partial(getattr, owner, name), functools.partial(setattr, owner, name))


def _default_device() -> Setting:
    import torch

    from accel_harness.runtime import torch_compat

    return Setting(torch_compat.chosen_default_device, torch.set_default_device)


def _default_tensor_type() -> Setting:
    import torch

    from accel_harness.runtime import torch_compat

    def write(device_type: str) -> None:
        dtype = torch.get_default_dtype()
        prefix = "torch" if device_type == "cpu" else f"torch.{device_type}"
        torch.set_default_tensor_type(f"{prefix}.FloatTensor")
        torch.set_default_dtype(dtype)

    return Setting(torch_compat.default_tensor_type_device, write)


def _determinism() -> Setting:
    import torch

    def read() -> tuple[bool, bool]:
        enabled = torch.are_deterministic_algorithms_enabled()
        return enabled, torch.is_deterministic_algorithms_warn_only_enabled()

    def write(value: tuple[bool, bool]) -> None:
        enabled, warn_only = value
        torch.use_deterministic_algorithms(enabled, warn_only=warn_only)

    return Setting(read, write)


def _anomaly_detection() -> Setting:
    import torch

    def read() -> tuple[bool, bool]:
        return torch.is_anomaly_enabled(), torch.is_anomaly_check_nan_enabled()

    def write(value: tuple[bool, bool]) -> None:
        torch.set_anomaly_enabled(*value)

    return Setting(read, write)


def _autograd_threads() -> Setting:
    import torch

    from accel_harness.runtime import torch_compat

    return Setting(torch_compat.is_autograd_multithreaded, torch.autograd.set_multithreading_enabled)


def _sparse_checks() -> Setting:
    checks = _find("torch.sparse.check_sparse_tensor_invariants")

    def write(enabled: bool) -> None:
        if enabled:
            checks.enable()
        else:
            checks.disable()

    return Setting(checks.is_enabled, write)


def _denormals() -> Setting:
    import torch

    def are_flushed() -> bool:
        # torch has no getter, but the processor's flag acts on Python's own arithmetic too.
        return sys.float_info.min / 2 == 0

    return Setting(are_flushed, torch.set_flush_denormal)


def _print_options() -> Setting:
    from accel_harness.runtime import torch_compat

    return Setting(torch_compat.print_options, torch_compat.replace_print_options)


def _autocast(device_type: str) -> Setting:
    import torch

    if not hasattr(torch, "get_autocast_dtype"):  # before torch 2.4 each type of device has its own names
        if device_type == "cpu":
            return Setting(torch.is_autocast_cpu_enabled, torch.set_autocast_cpu_enabled)
        return Setting(torch.is_autocast_enabled, torch.set_autocast_enabled)

    def read() -> tuple[bool, torch.dtype]:
        return torch.is_autocast_enabled(device_type), torch.get_autocast_dtype(device_type)

    def write(value: tuple[bool, torch.dtype]) -> None:
        enabled, dtype = value
        torch.set_autocast_enabled(device_type, enabled)
        torch.set_autocast_dtype(device_type, dtype)

    return Setting(read, write)

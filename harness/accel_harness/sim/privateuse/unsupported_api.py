"""What torch refuses for a device that is written in Python, before any op reaches sim. Each is a limit."""

import sys
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from accel_harness.import_watch import around_import
from accel_harness.sim.exceptions import limit, unsupported_function
from accel_harness.sim.privateuse.device_state import NAME
from accel_harness.sim.shared.torch_compat import C, has_kernel, op_names, register_kernel, replace_methods

__tracebackhide__ = True

_FLEX_ATTENTION = "torch.nn.attention.flex_attention"


def install() -> None:
    """Make each raise its limit, for good. Other devices get what they got before."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns of each kernel that is replaced
        for name in op_names("c10d"):
            if has_kernel(name, "PrivateUse1"):
                register_kernel(name, "PrivateUse1", unsupported_function(NAME, "run collectives"))
    for name in ("_share_fd_cpu_", "_share_filename_cpu_"):
        _refuse_on_sim(torch.UntypedStorage, name, "share tensors between processes")
    _refuse_on_sim(torch.Tensor, "__dlpack_device__", "export tensors through DLPack")
    replace_methods(
        C.Event,
        synchronize=_refusing_on_sim(C.Event.synchronize, "wait for an event"),
        elapsed_time=_refusing_on_sim(C.Event.elapsed_time, "time events"),
    )
    around_import(_FLEX_ATTENTION, after=_refuse_flex_attention)


def _refuse_flex_attention() -> None:
    _refuse_on_sim(sys.modules[_FLEX_ATTENTION], "_validate_device", "run FlexAttention")


def _refuse_on_sim(owner: object, name: str, action: str) -> None:
    setattr(owner, name, _refusing_on_sim(getattr(owner, name), action))


def _refusing_on_sim(function: Callable[..., Any], action: str) -> Callable[..., Any]:
    """The same function, which raises a limit if its first argument is on sim."""

    @wraps(function)
    def checked(first: Any, /, *args: Any, **kwargs: Any) -> Any:
        if first.device.type == NAME:
            raise limit(NAME, action)
        return function(first, *args, **kwargs)

    return checked

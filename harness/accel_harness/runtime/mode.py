"""The protocol behind every mode, and what a test receives as `mode`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, cast

from accel_harness.hardware.facts import DeviceInfo

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Target:
    """Where a case runs."""

    device_type: str
    device_info: DeviceInfo
    compile_backend: str


class Mode(Protocol):
    """A way to run code. Provisional. Subclass it for the defaults, which change nothing.

    One object serves all of a process's cases in that mode. After collection, `why_unavailable` decides
    which of them are suppressed. For each of the others, `around_case` is entered, the fixtures are set
    up, and the test is called inside `around_call`. Each `mode(...)` in the test or its fixtures calls
    `wrap`. If the test passed, `why_pass_is_doubtful` is asked before the fixtures are torn down.
    """

    def why_unavailable(self, target: Target) -> str | None:
        """Say what this machine lacks for the mode, if anything. Must not import torch."""
        return None

    def around_case(self, target: Target) -> contextlib.AbstractContextManager[object]:
        """Held from before the case's fixtures are set up until they are torn down."""
        return contextlib.nullcontext()

    def around_call(self, target: Target) -> contextlib.AbstractContextManager[object]:
        """Held during the test's call."""
        return contextlib.nullcontext()

    def wrap(self, function: Callable[..., Any], target: Target) -> Callable[..., Any]:
        """Return what the test calls in place of this function or module."""
        return function

    def why_pass_is_doubtful(self) -> str | None:
        """Say why the pass that just happened may prove nothing, if so. It becomes a warning."""
        return None


class CaseMode:
    """The `mode` fixture: `mode(fn_or_module)` returns what to call, and `mode.name` is its name."""

    def __init__(self, name: str, wrap: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
        self.name = name
        self._wrap = wrap

    def __call__(self, function: F) -> F:
        __tracebackhide__ = True
        if not callable(function):
            raise TypeError(f"mode() takes a function or a module, not {type(function).__name__}")
        return cast("F", self._wrap(function))

    def __repr__(self) -> str:
        return f"<mode {self.name}>"

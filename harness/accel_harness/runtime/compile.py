"""Compile mode, in which a pass means that compiled code ran."""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from accel_harness.errors import unknown
from accel_harness.runtime import old_torch
from accel_harness.runtime.mode import Mode, Target

_OR_AVOID_INDUCTOR = 'or set compile-backend = "aot_eager" in [tool.harness]'
_DEFAULT_CXX = {"win32": "cl", "darwin": "clang++"}
# Advice on speed, given for any float32 matmul on capability 8.0 and up. It says nothing of the test.
_TF32_HINT = "TensorFloat32 tensor cores for float32 matrix multiplication available but not enabled"


class Compile(Mode):
    """Runs what `mode(...)` is given through `torch.compile`.

    Each case starts with Dynamo's caches empty and with its fallback to eager turned into an error.
    The number of compiled graphs is noted then, so that a case that passes without adding one is doubted.
    """

    _graphs_before = 0

    def why_unavailable(self, target: Target) -> str | None:
        """Look for what Dynamo needs, and for the compilers that inductor calls."""
        if problem := old_torch.why_no_dynamo("torch.compile"):
            return problem
        if target.compile_backend == "inductor" and (problem := _why_no_inductor(target)):
            return f"{problem}, {_OR_AVOID_INDUCTOR}"
        return None

    @contextmanager
    def around_case(self, target: Target) -> Iterator[None]:
        """Give the case a fresh Dynamo that never falls back to eager."""
        import torch

        from accel_harness.runtime import torch_compat

        torch_compat.import_compiler_quietly(target.compile_backend)
        known = torch.compiler.list_backends(exclude_tags=())
        if target.compile_backend not in known:
            raise unknown("compile-backend in [tool.harness]:", target.compile_backend, known)
        warnings.filterwarnings("ignore", _TF32_HINT, UserWarning)  # pytest undoes this after each test
        # Dynamo gives up on a function after a few variants, and cases would use up each other's share.
        torch.compiler.reset()
        self._graphs_before = torch_compat.graphs_compiled()
        with torch_compat.no_fallback_to_eager():
            yield

    def wrap(self, function: Callable[..., Any], target: Target) -> Callable[..., Any]:
        """Compile it, on its first call."""
        import torch

        return torch.compile(function, backend=target.compile_backend)

    def why_pass_is_doubtful(self) -> str | None:
        """Doubt a case that compiled nothing."""
        from accel_harness.runtime import torch_compat

        if torch_compat.graphs_compiled() != self._graphs_before:
            return None
        return (
            "this compile case passed but compiled nothing; "
            "call what mode(fn_or_module) returns, or limit the test with @modes('eager')"
        )


def _why_no_inductor(target: Target) -> str | None:
    if sys.platform == "win32" and (problem := old_torch.why_too_old("inductor on Windows", (2, 5))):
        return problem
    if target.device_type == "cpu":
        default = _DEFAULT_CXX.get(sys.platform, "g++")
        return _why_no_compiler("inductor needs a C++ compiler", "CXX", default)
    if target.device_type == "mps":
        return old_torch.why_too_old("inductor on mps", (2, 7))
    if target.device_type in ("cuda", "xpu"):
        return _why_no_triton(target)
    return None


def _why_no_triton(target: Target) -> str | None:
    if importlib.util.find_spec("triton") is None:
        return "inductor needs triton on this GPU, and it is not installed; install it"
    capability = target.device_info.capability
    if capability and capability < (7, 0):
        return "triton needs compute capability 7.0; use a newer GPU"
    if sys.platform == "win32":
        return None  # its builds of triton find a compiler in ways of their own
    # triton builds a small extension to launch its kernels.
    if target.device_type == "xpu":
        return _why_no_compiler("triton needs a C++ compiler", "CXX", "icpx", "g++", "clang++")
    return _why_no_compiler("triton needs a C compiler", "CC", "gcc", "clang")


def _why_no_compiler(need: str, variable: str, *defaults: str) -> str | None:
    candidates = defaults
    if chosen := os.environ.get(variable):
        candidates = (chosen,)
    if any(shutil.which(candidate) for candidate in candidates):
        return None
    names = " or ".join(repr(candidate) for candidate in candidates)
    return f"{need}, and {names} is not on PATH; install it"

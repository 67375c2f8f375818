"""Triton's modules, untyped. Triton is no dependency, and most of these are private."""

from importlib import import_module
from typing import Any

allocation: Any = import_module("triton.runtime._allocation")
autotuner: Any = import_module("triton.runtime.autotuner")
cache: Any = import_module("triton.runtime.cache")
compiler: Any = import_module("triton.compiler.compiler")
jit: Any = import_module("triton.runtime.jit")
language: Any = import_module("triton.language.core")
nvidia_driver: Any = import_module("triton.backends.nvidia.driver")
semantic: Any = import_module("triton.language.semantic")
str_to_ty: Any = import_module("triton.language").str_to_ty
triton: Any = import_module("triton")

"""NVIDIA's library of mathematical functions, by its symbols. NumPy's and torch's CPU functions stand in."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from accel_harness.sim.cuda.triton_support.interpreter.values import Array, with_torch

_IN_NUMPY = "abs cbrt ceil copysign fabs floor fmod isinf isnan ldexp nextafter rint signbit sqrt trunc"
# On a GPU, torch's ops and Triton's kernels share these functions, and tests rely on their equal rounding.
_IN_TORCH = """
    acos acosh asin asinh atan atan2 atanh cos cosh erf erfc erfinv exp exp2 expm1 hypot lgamma log log10
    log1p log2 pow rsqrt sin sinh tan tanh
"""


def fma(x: Array, y: Array, z: Array) -> Array:
    """A product and a sum, in a type that is wide enough for the product. The caller rounds it."""
    wider = np.longdouble if x.dtype == np.float64 else np.float64
    return np.multiply(x, y, dtype=wider) + z


def _round(x: Array) -> Array:
    """To the nearest integer, and away from zero from a half."""
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


_FUNCTIONS: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in _IN_NUMPY.split()},
    **{name: partial(with_torch, getattr(torch, name)) for name in _IN_TORCH.split()},
    "add": np.add,
    "cyl_bessel_i0": partial(with_torch, torch.special.i0),
    "cyl_bessel_i1": partial(with_torch, torch.special.i1),
    "div": np.divide,
    "divide": np.divide,
    "erfcx": partial(with_torch, torch.special.erfcx),
    "exp10": partial(np.power, 10),
    "finite": np.isfinite,
    "float_as_int": lambda x: x.view(np.int32),
    "float_as_uint": lambda x: x.view(np.int32),
    "fma": fma,
    "int_as_float": lambda x: x.view(np.float32),
    "isfinite": np.isfinite,
    "llabs": np.abs,
    "llrint": np.rint,
    "llround": _round,
    "mul": np.multiply,
    "nearbyint": np.rint,
    "normcdf": partial(with_torch, torch.special.ndtr),
    "normcdfinv": partial(with_torch, torch.special.ndtri),
    "powi": np.power,
    "rcp": np.reciprocal,
    "round": _round,
    "sub": np.subtract,
    "uint_as_float": lambda x: x.view(np.float32),
}


def find(symbol: str) -> Callable[..., Array]:
    """The stand-in for a symbol such as `__nv_tanhf`, `__nv_fast_expf` or `__nv_fdiv_rn`."""
    name = symbol.removeprefix("__nv_").removeprefix("fast_").removesuffix("_rn")
    # An f or a d, at either end, may name the type.
    for candidate in (name, re.sub("[fd]$", "", name), re.sub("^[fd]|f$", "", name)):
        if candidate in _FUNCTIONS:
            return _FUNCTIONS[candidate]
    raise NotImplementedError(f"libdevice's {symbol}")

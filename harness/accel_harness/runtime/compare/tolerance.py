"""How far a device may be from the CPU, given how far the CPU is from float64."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from accel_harness.runtime.compare.calls import is_inexact, widest

_FLOAT32_EPSILON = torch.finfo(torch.float32).eps

# Half-precision kernels add up in float32, so their error is that of a few roundings on any device.
# In float32 it also depends on the order of additions and on the algorithm.
_MULTIPLE_IN_LOW_PRECISION = 4
_MULTIPLE_IN_FLOAT32 = 16

# An error of over 8 * sqrt(epsilon) of the values is taken for something other than rounding, such as code
# that depends on `finfo`. Allowing a multiple of it would let any result pass.
_CEILING = 8

_FEWEST_FOR_A_MEDIAN = 8


class RoundingError(NamedTuple):
    """The CPU's own error in one result."""

    largest: float  # apart from the last digit of each element, so that one huge element does not count
    median: float
    is_all_noise: bool  # the exact result is zero, as is the gradient of a bias before a norm

    def worst_of(self, other: RoundingError) -> RoundingError:
        """Combine two measurements. The first is that of the user's own inputs."""
        return self._replace(largest=max(self.largest, other.largest), median=max(self.median, other.median))


class Tolerance(NamedTuple):
    """For `torch.testing.assert_close`, where None stands for its defaults."""

    rtol: float | None
    atol: float | None
    median: float | None  # the most that the median difference may be
    origin: str  # a sentence for the user


def measure(cpu: Tensor, exact: Tensor, as_tf32: Tensor | None) -> RoundingError:
    """The error of `cpu`, and on top of it what TF32 adds to the exact result."""
    wide = cpu.to(exact.dtype)
    errors = (wide - exact).abs()
    if as_tf32 is not None:
        errors += (as_tf32 - exact).abs()
    in_range = errors.isfinite() & (exact.abs() <= torch.finfo(cpu.dtype).max)
    errors, wide, exact = errors[in_range], wide[in_range], exact[in_range]
    if not errors.numel():
        return RoundingError(0, 0, is_all_noise=False)
    beyond_last_digit = errors - _epsilon(cpu.dtype) * wide.abs()
    return RoundingError(
        largest=max(float(beyond_last_digit.max()), 0),
        median=_median(errors[wide != 0]),
        is_all_noise=bool(exact.abs().max() < errors.max()),
    )


def derive(cpu: Tensor, error: RoundingError, coarsest_epsilon: float) -> Tolerance:
    """The tolerance for a result of a computation whose least precise step has this epsilon."""
    multiple = _MULTIPLE_IN_FLOAT32
    if coarsest_epsilon > _FLOAT32_EPSILON:
        multiple = _MULTIPLE_IN_LOW_PRECISION
    epsilon = _epsilon(cpu.dtype)
    sizes = cpu.to(widest(cpu.dtype)).abs()
    sizes = sizes[sizes.isfinite() & (sizes != 0)]
    smallest_step = torch.finfo(cpu.dtype).tiny * epsilon
    # By distinct values, so that a mask's many copies of one huge number do not count.
    last_digit = max(epsilon * _median(torch.unique(sizes)), smallest_step)
    atol = multiple * (error.largest + last_digit)
    origin = f"The tolerance is {multiple} times the CPU's own error against float64."

    ceiling = _CEILING * math.sqrt(coarsest_epsilon) * float(sizes.max()) if sizes.numel() else math.inf
    if atol > ceiling and not error.is_all_noise:
        atol = max(ceiling, smallest_step)
        origin = (
            f"The CPU itself is up to {error.largest:.3g} from float64, which is too much to allow a multiple"
            " of. Use better conditioned inputs, or give rtol and atol."
        )
    # The last digit is never certain. In float32 nor are the few before it, in a GPU's math library.
    uncertain_digits = last_digit * multiple / _MULTIPLE_IN_LOW_PRECISION
    median = max(multiple * error.median, uncertain_digits)
    return Tolerance(multiple * epsilon, atol, median, origin)


def why_not_close(found: Tensor, cpu: Tensor, tolerance: Tolerance) -> str | None:
    """Say where two tensors of one shape differ by too much, if they do."""
    if not is_inexact(cpu):
        tolerance = Tolerance(0, 0, None, "Integers and booleans must be equal.")
    elif tolerance.rtol is not None:
        found, cpu = found.to(widest(found.dtype)), cpu.to(widest(cpu.dtype))
    try:
        torch.testing.assert_close(
            found, cpu, rtol=tolerance.rtol, atol=tolerance.atol, equal_nan=True, check_dtype=False
        )
    except AssertionError as error:
        details = str(error).partition("\n\n")[2] or str(error)
        return f"{details}\n{tolerance.origin}"
    if tolerance.median is None:
        return None
    # A bias of every element can stay under the allowance for the worst one.
    differences = (found - cpu).abs()[cpu.isfinite() & (cpu != 0)]
    median = _median(differences)
    if median <= tolerance.median or differences.numel() < _FEWEST_FOR_A_MEDIAN:
        return None
    return (
        f"Median absolute difference: {median:.3g} (up to {tolerance.median:.3g} allowed)\n{tolerance.origin}"
    )


def _epsilon(dtype: torch.dtype) -> float:
    """A result in float64, such as a Python float, was computed in something coarser."""
    return max(torch.finfo(dtype).eps, _FLOAT32_EPSILON)


def _median(values: Tensor) -> float:
    return float(values.median()) if values.numel() else 0

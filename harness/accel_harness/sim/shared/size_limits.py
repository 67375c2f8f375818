"""The values of facts/size_limits.toml."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

RESULT = "result"  # in the place of an argument's name


@dataclass(frozen=True)
class SizeLimit:
    """What CUDA's kernel asks of one measure of one tensor."""

    argument: str  # or RESULT, for the op's first result
    cuda_says: str  # may have the fields {size}, which is the measure, {shape} and {sizes}
    takes: str  # the limit in our words
    fix: str = "split the input into smaller parts, and join the results."

    # The measure is the largest size among `dims`; or else `measure` is one of those in cuda_rules/sizes.py.
    dims: Sequence[int] = ()
    measure: str = ""

    above: int = -1
    at_most: int | None = None
    multiple_of: int = 1

    # A call is checked only if one of its tensors has at least so many. The others stay on the native path.
    least_elements: int = 0
    least_dims: int = 0
    perturb: bool = False  # it depends on the version of a library, so it holds only with `perturb`

    def allows(self, size: int) -> bool:
        """Whether a measure is within the limit."""
        if self.at_most is not None and size > self.at_most:
            return False
        return size > self.above and size % self.multiple_of == 0


def read(limits: list[dict[str, Any]]) -> list[SizeLimit]:
    """The value of one row."""
    return [SizeLimit(**limit) for limit in limits]


def arguments_of(limits: list[SizeLimit]) -> set[str]:
    """The names of the arguments that a row concerns."""
    return {limit.argument for limit in limits} - {RESULT}

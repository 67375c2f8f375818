"""The values of facts/size_limits.toml."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class SizeLimit:
    """What CUDA's kernel asks of one dimension of one argument."""

    argument: str
    dim: int
    cuda_says: str  # may have the fields {size} and {shape}
    above: int = -1
    multiple_of: int = 1


def read(limits: list[dict[str, Any]]) -> list[SizeLimit]:
    """The value of one row."""
    return [SizeLimit(**limit) for limit in limits]


def arguments_of(limits: list[SizeLimit]) -> set[str]:
    """The names of the arguments that a row concerns."""
    return {limit.argument for limit in limits}

"""Give each xdist worker another first device, by rotating the list of visible ones.

Every worker still sees them all, for the cases that need several.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeVar

from accel_harness.hardware.backend import Backend

T = TypeVar("T")


def rotated(items: Sequence[T], by: int) -> list[T]:
    """The same items, starting at number `by` and going round."""
    by %= len(items)
    return [*items[by:], *items[:by]]


def rotation_variables(backend: Backend, env: Mapping[str, str], count: int, by: int) -> Mapping[str, str]:
    """The variables that put device number `by` of the `count` visible ones first, if any can."""
    if count < 2:
        return {}
    return backend.select_devices(env, count, rotated(range(count), by))

"""Typed messages between the processes of a run, as the plain data that JSON and execnet can carry."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from accel_harness import plain_data

M = TypeVar("M", bound="Message")


@dataclasses.dataclass(frozen=True)
class Message:
    """Subclass it as a frozen dataclass, with fields of the types that `plain_data` knows."""

    def encode(self) -> dict[str, object]:
        """The message as plain data, which names its class."""
        return {"type": type(self).__name__, **plain_data.encode(self)}


def decode(data: Mapping[str, Any], expected: Iterable[type[M]]) -> M:
    """Read what `encode` gave, as whichever of the expected classes it names."""
    [kind] = [kind for kind in expected if kind.__name__ == data["type"]]
    return plain_data.decode(kind, data)

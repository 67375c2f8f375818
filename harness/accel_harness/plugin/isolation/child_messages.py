"""What a parent and its child process say to each other, and the files through which they do.

The parent writes one `ChildRequest` before it starts the child, and then sends orders on its stdin.
The child appends events to a file. Each message is one line of JSON.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pytest

from accel_harness.hardware.facts import Detection
from accel_harness.plugin import wire
from accel_harness.plugin.rank import Rank
from accel_harness.plugin.wire import M, Message

REQUEST_FILE = "request.json"
EVENTS_FILE = "events.jsonl"
STACKS_FILE = "stacks.txt"  # of every thread, once a rank's deadline has passed or the parent has asked
PYTEST_LOG = "pytest.log"  # pytest's own output, apart from what the tests print


class ItemKey(NamedTuple):
    """Names an item in every process. Two items can have one node id, and both must run."""

    nodeid: str
    occurrence: int  # among the items with that id, in the order of collection


def item_keys(collected: Iterable[pytest.Item]) -> dict[pytest.Item, ItemKey]:
    """The key of each item."""
    keys = {}
    seen: dict[str, int] = {}
    for item in collected:
        nodeid = item.nodeid
        if not nodeid.endswith(item.name):  # `--dist loadgroup` adds "@group" in a worker
            nodeid = nodeid.rpartition("@")[0] or nodeid
        keys[item] = ItemKey(nodeid, seen.get(nodeid, 0))
        seen[nodeid] = seen.get(nodeid, 0) + 1
    return keys


@dataclass(frozen=True)
class ChildRequest(Message):
    """All that a child needs in order to collect and decide as its parent did."""

    arguments: Sequence[str]  # pytest's
    file: str | None  # the only one to collect, or None for all that the parent was given
    random_seed: int | None  # pytest-randomly's
    first_device: int
    hardware: Mapping[str, Detection]
    rank: Rank | None


REQUEST: pytest.StashKey[ChildRequest] = pytest.StashKey()  # present in a child


@dataclass(frozen=True)
class RunItem(Message):
    """An order: run this item, and keep the scopes open that the following one is in."""

    item: ItemKey
    following: ItemKey | None


@dataclass(frozen=True)
class Finish(Message):
    """An order: end the session, and exit."""


@dataclass(frozen=True)
class Reported(Message):
    """An event: pytest has made a report, here in its serialized form."""

    report: Mapping[str, Any]


@dataclass(frozen=True)
class Warned(Message):
    """An event: the item has issued a warning."""

    category: str
    message: str
    filename: str
    lineno: int


@dataclass(frozen=True)
class Noticed(Message):
    """An event: the item has something for the closing summary."""

    text: str


@dataclass(frozen=True)
class RankReady(Message):
    """An event: all ranks have joined, so the case's deadline runs from now."""


@dataclass(frozen=True)
class ItemDone(Message):
    """An event: the item has been torn down."""


@dataclass(frozen=True)
class ItemMissing(Message):
    """An event: the child did not collect the item."""


ORDERS = (RunItem, Finish)
EVENTS = (Reported, Warned, Noticed, RankReady, ItemDone, ItemMissing)


def to_line(message: Message) -> bytes:
    """A message as it is sent. What JSON cannot hold, such as a test's own properties, becomes text."""
    return json.dumps(message.encode(), default=str).encode() + b"\n"


def from_line(line: bytes, expected: Iterable[type[M]]) -> M:
    """Read what `to_line` gave."""
    return wire.decode(json.loads(line), expected)

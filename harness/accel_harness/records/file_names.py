"""The names of a record's files. When a file is too damaged to read, its name still says whose it is."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from accel_harness.records.checkout import digest_of
from accel_harness.records.lines import Head

SUFFIX = ".jsonl"
COVERAGE_SUFFIX = ".coverage"
REACH_SUFFIX = ".reach"
STACK_SUFFIX = ".stack"

_NAME = re.compile(
    r"([A-Za-z0-9-]+)-([0-9a-f]{4})[0-9a-f]{8}(?:\.([0-9]+))?\.(?:jsonl|coverage|\w+\.stack|\w+\.reach)"
)


class Author(NamedTuple):
    """The run that a file's name points to."""

    label: str  # of its job
    request: str  # as from `request_digest`
    attempt: int


def file_name(head: Head) -> str:
    """JOB-ID.jsonl, or JOB-ID.2.jsonl in the second attempt of a CI run."""
    attempt = f".{head.attempt}" if head.attempt > 1 else ""
    return f"{file_label(head.job)}-{request_digest(head)}{head.id[:8]}{attempt}{SUFFIX}"


def request_digest(head: Head) -> str:
    """The first digits of a name's ID, which are the same for runs that were asked to do the same."""
    shard = head.shard[:2] if head.shard else None
    request = (head.package, head.selection, sorted(head.named), sorted(head.named_modes), shard)
    return digest_of(ascii(request).encode())[:4]


def file_label(job: str | None) -> str:
    """A job's name, made safe for a file's."""
    return "-".join(re.findall(r"[A-Za-z0-9]+", job or ""))[:60] or "run"


def author_of(path: Path) -> Author | None:
    """Who wrote a record, or a file beside it. None if the harness did not name this file."""
    match = _NAME.fullmatch(path.name)
    if match is None:
        return None
    return Author(match[1], match[2], int(match[3] or 1))

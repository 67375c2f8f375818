"""torch's releases, and the files of facts whose rows hold for some of them."""

import sys
from pathlib import Path
from typing import Any

from packaging.version import Version

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Release = tuple[int, ...]


def release_of(version: str) -> Release:
    """(2, 13) for "2.13.0+cpu"."""
    return Version(version).release[:2]


def read_rows(file: Path, release: Release) -> dict[str, list[dict[str, Any]]]:
    """A file's rows by section, without those whose `since` or `until` leaves the release out."""
    sections = {}
    for section, rows in tomllib.loads(file.read_text(encoding="utf-8")).items():
        sections[section] = [row for row in rows if _holds_for(row, release)]
    return sections


def _holds_for(row: dict[str, Any], release: Release) -> bool:
    if "since" in row and release < release_of(row["since"]):
        return False
    return "until" not in row or release <= release_of(row["until"])

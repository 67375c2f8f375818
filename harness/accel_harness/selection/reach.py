"""What each test of a run reached, and the code that it ran. docs/records.md describes the file.

Each process that runs tests writes one beside the record. It holds the source of the modules that were
imported, so a later run can tell what has changed without git's history.
"""

from __future__ import annotations

import glob
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from accel_harness.errors import HarnessError
from accel_harness.records.checkout import Checkout
from accel_harness.records.file_names import REACH_SUFFIX
from accel_harness.records.lines import MALFORMED
from accel_harness.records.record import LARGEST_FILE

FORMAT = 1
WHOLE_MODULE = 0  # in place of a first line: the module was imported or run, inside a test
_INDEX = "reach.json"
_SOURCES = "sources/"


@dataclass
class Reach:
    """A function is a number here: its place in `functions`."""

    files: dict[str, str | None] = field(default_factory=dict)  # git's id for each file of the repository
    dependencies: dict[str, str] = field(default_factory=dict)  # the version of each installed distribution
    foreign: list[str] = field(default_factory=list)  # the top-level modules that came from elsewhere
    preloaded: list[str] = field(default_factory=list)  # pytest's plugins, and what was imported before them

    functions: list[tuple[str, int]] = field(default_factory=list)  # each one's file and first line
    at_import: list[int] = field(default_factory=list)  # those that ran outside any test or test file
    by_file: dict[str, list[int]] = field(default_factory=dict)  # those that ran as a test file was collected
    # For each function that keeps a result: the names that it keeps it under, and what ran inside it.
    caches: list[tuple[int, list[str], list[int]]] = field(default_factory=list)
    groups: list[list[int]] = field(default_factory=list)  # many tests reach the same functions
    tests: dict[str, int] = field(default_factory=dict)  # each one's group. Absent if its reach is not known
    compiled: list[str] = field(default_factory=list)  # the tests that ran a compiler, or ran in such a mode
    with_children: list[str] = field(default_factory=list)  # those that ran another process

    sources: Mapping[str, bytes] = field(default_factory=dict)  # of the files that were imported

    def save(self, record: Path, process: str) -> None:
        """Write it beside a record."""
        index = {"format": FORMAT, **vars(self), "sources": None}
        path = record.with_suffix(f".{process}{REACH_SUFFIX}")
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(_INDEX, json.dumps(index, separators=(",", ":")))
            for name, source in self.sources.items():
                archive.writestr(_SOURCES + name, source)


def reach_files(record: Path) -> list[Path]:
    """Those that lie beside a record."""
    return sorted(record.parent.glob(f"{glob.escape(record.stem)}.*{REACH_SUFFIX}"))


def read_reach(path: Path) -> Reach:
    """Raises `HarnessError` if the file is damaged, too large or of another format."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_FILE:
                raise ValueError(f"it holds more than {LARGEST_FILE >> 20} MiB")
            index = json.loads(archive.read(_INDEX))
            if index.pop("format") != FORMAT:
                raise ValueError("another release wrote it")
            names = [name for name in archive.namelist() if name.startswith(_SOURCES)]
            index["sources"] = {name.removeprefix(_SOURCES): archive.read(name) for name in names}
            if index.keys() != vars(Reach()).keys():
                raise ValueError("it is incomplete")
            return Reach(**index)
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, *MALFORMED) as error:
        raise HarnessError(f"{path.name} cannot be read: {error}") from None


def installed_versions(checkout: Checkout) -> dict[str, str]:
    """Each installed distribution but the project's own, whose version may change with every commit."""
    versions = {}
    for distribution in metadata.distributions():
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        if f"{origin.get('url')}/".startswith(f"{checkout.root.as_uri()}/") and "dir_info" in origin:
            continue
        commit = origin.get("vcs_info", {}).get("commit_id", "")
        details = distribution.metadata
        versions[str(details["Name"]).lower()] = f"{details['Version']} {commit}".strip()
    return versions

"""Reading and writing the files of facts. Each row may hold for only some of torch's releases."""

import json
import sys
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from packaging.version import Version

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Release = tuple[int, ...]

FOLDER = Path(__file__).parent
OBSERVED = FOLDER / "observed.toml"
DERIVED_FOLDER = FOLDER / "derived"
_WIDTH = 100


def release_of(version: str) -> Release:
    """(2, 13) for "2.13.0+cpu"."""
    return Version(version).release[:2]


def derived_file(release: Release) -> Path:
    """The release's own file; or else that of the newest release before it; or else the oldest file."""
    files = {release_of(file.stem): file for file in DERIVED_FOLDER.glob("*.toml")}
    return files[max((known for known in files if known <= release), default=min(files))]


def read_rows(file: Path, release: Release | None = None) -> dict[str, list[dict[str, Any]]]:
    """A file's rows by section: all of them, or those that hold for a release."""
    sections = {}
    for section, rows in tomllib.loads(file.read_text(encoding="utf-8")).items():
        sections[section] = [row for row in rows if release is None or holds_for(row, release)]
    return sections


def holds_for(row: Mapping[str, Any], release: Release) -> bool:
    """Whether a release is within a row's `since` and `until`."""
    if "since" in row and release < release_of(row["since"]):
        return False
    return "until" not in row or release <= release_of(row["until"])


def write_rows(file: Path, comment: str, sections: Mapping[str, Sequence[Mapping[str, Any]]]) -> None:
    """Write a file of facts, with a comment at its head."""
    lines = [f"# {line}" for line in textwrap.wrap(comment, _WIDTH)]
    for section, rows in sections.items():
        for row in rows:
            lines += ["", f"[[{section}]]"]
            lines += [f"{key} = {_as_toml(value, wrap=key == 'ops')}" for key, value in row.items()]
    file.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _as_toml(value: Any, wrap: bool = False) -> str:
    if isinstance(value, Mapping):
        pairs = [f"{key} = {_as_toml(item)}" for key, item in value.items()]
        return "{ " + ", ".join(pairs) + " }"
    if wrap and len(value) > _WIDTH:
        return '"""\n' + textwrap.fill(value, _WIDTH) + '\n"""'
    return json.dumps(value, ensure_ascii=False)  # JSON's strings, numbers, booleans and lists are TOML's too

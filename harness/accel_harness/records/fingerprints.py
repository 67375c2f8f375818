"""Fingerprints of files, which stay the same through changes that cannot affect a test."""

from __future__ import annotations

import json
import os
from pathlib import Path, PurePosixPath

from accel_harness.config.locate import parse_toml
from accel_harness.errors import HarnessError
from accel_harness.records.checkout import digest, digest_of
from accel_harness.records.file_kinds import is_source, is_tool_folder, is_written_by_a_run

EXECUTABLE = "+x"  # ends the fingerprint of a file that may be executed
_MOST_FILES_WITHOUT_GIT = 20_000


def fingerprint_of_file(path: Path) -> str | None:
    """None if it cannot be read."""
    try:
        if path.is_symlink():
            return fingerprint_of_link(os.fsencode(path.readlink()))
        if path.name == "pyproject.toml":
            return fingerprint_of_content(path.name, path.read_bytes())
    except OSError:
        return None
    return digest(path) if path.is_file() else None


def fingerprint_of_link(target: bytes) -> str:
    """That of a symbolic link."""
    return digest_of(b"link to " + target)


def fingerprint_of_content(name: str, content: bytes) -> str:
    """A file's digest. That of a pyproject.toml leaves out the keys that only the gate reads."""
    if PurePosixPath(name).name != "pyproject.toml":
        return digest_of(content)
    try:
        document = parse_toml(Path(name), content.decode())
        harness = document.get("tool", {}).get("harness", {})
        harness.pop("allow-unrun", None)
        harness.get("ci", {}).pop("strict", None)
        if harness.get("ci") == {}:
            del harness["ci"]
    except (AttributeError, HarnessError, TypeError, ValueError):  # not valid, so every byte counts
        return digest_of(content)
    return digest_of(json.dumps(document, sort_keys=True, default=str).encode())


def fingerprint_sources(root: Path) -> dict[str, str | None] | None:
    """Every source file of a project that has no repository. None if the folder is too large to be one."""
    names = []
    seen = 0
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if not is_tool_folder(Path(parent, name))]
        seen += len(folders) + len(files)
        if seen > _MOST_FILES_WITHOUT_GIT:
            return None
        for file in filter(is_source, files):
            names.append(Path(parent, file).relative_to(root).as_posix())
    return {name: fingerprint_of_file(root / name) for name in sorted(names) if not is_written_by_a_run(name)}

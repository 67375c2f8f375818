"""The files that pytest would collect, found without starting it."""

from __future__ import annotations

import fnmatch
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from accel_harness.records.pytest_settings import PytestSettings, find_pytest_settings, matches_any


def find_test_files(folder: Path) -> list[Path]:
    """The files that a bare `pytest` in this folder would collect."""
    settings = find_pytest_settings(folder)
    places = []
    if settings.path.parent == folder:  # pytest reads `testpaths` only when it starts beside the file
        for pattern in settings.words("testpaths"):
            places += _places(folder, pattern)
    found = {path for place in places or [folder] for path in _search(place, settings)}
    options = _options_with_values(settings.words("addopts"))
    return sorted(path for path in found if not is_ignored(path, options, folder))


def _places(folder: Path, pattern: str) -> list[Path]:
    """What an entry of `testpaths` names inside the package."""
    relative = Path(os.path.relpath(folder / pattern, folder))
    if ".." in relative.parts:
        return []
    return list(folder.glob(str(relative))) if relative.parts else [folder]


def _search(place: Path, settings: PytestSettings) -> Iterator[Path]:
    patterns, not_searched = settings.words("python_files"), settings.words("norecursedirs")
    if place.is_file():
        yield place
    for parent, children, files in os.walk(place):
        children[:] = [name for name in children if _is_searched(Path(parent, name), not_searched)]
        for name in files:
            if name.endswith(".py") and matches_any(Path(parent, name), patterns):
                yield Path(parent, name)


def _is_searched(folder: Path, not_searched: Sequence[str]) -> bool:
    is_environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
    return not is_environment and not matches_any(folder, not_searched)


def _options_with_values(words: Sequence[str]) -> list[str]:
    """Write `--a=b` and `--a b` as a record does, in one string: "--a b"."""
    joined = [word.replace("=", " ", 1) for word in words]
    return joined + [f"{option} {value}" for option, value in itertools.pairwise(words)]


def is_ignored(path: Path, options: Iterable[str], folder: Path) -> bool:
    """Whether an `--ignore` or `--ignore-glob` among these options keeps pytest from a file."""
    for option in options:
        name, _, value = option.partition(" ")
        if name not in ("--ignore", "--ignore-glob") or not value:
            continue
        ignored = os.path.normpath(folder / value)
        if name == "--ignore":
            if path.is_relative_to(ignored):
                return True
        elif any(fnmatch.fnmatch(str(each), ignored) for each in (path, *path.parents)):
            return True
    return False

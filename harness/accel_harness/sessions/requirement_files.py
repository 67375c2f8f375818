"""Follow `-r` and `-c` from one requirements file to the next. Only the installer interprets the rest."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

_COMMENT = re.compile(r"(^|\s)#.*")
_INCLUDING_OPTION = re.compile(r"(?:-[rc]|--(?:requirement|constraint)[=\s])\s*(?P<file>.+)")
_REQUIRING_OPTION = re.compile(r"(?:-r|--requirement[=\s])\s*(?P<file>.+)")


def lines_of(path: Path) -> list[str]:
    """A file's lines, without their comments. One that ends in a backslash is joined to the next."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    lines = [_COMMENT.sub("", line) for line in text.splitlines()]
    return [line.strip() for line in "\n".join(lines).replace("\\\n", "").splitlines()]


def named_in(folder: Path, lines: Iterable[str], pattern: re.Pattern[str] = _INCLUDING_OPTION) -> list[Path]:
    """The files that these lines include, from this folder."""
    files = []
    for line in lines:
        if option := pattern.fullmatch(line.strip()):
            files.append(folder / option["file"].strip("'\""))
    return files


def with_included(files: Iterable[Path], pattern: re.Pattern[str] = _INCLUDING_OPTION) -> set[Path]:
    """Those of the files that exist, and all that the requirements files among them include."""
    found: set[Path] = set()
    waiting = list(files)
    while waiting:
        path = waiting.pop().resolve()
        if path in found or not path.is_file():
            continue
        found.add(path)
        if path.suffix in (".txt", ".in"):
            waiting += named_in(path.parent, lines_of(path), pattern)
    return found


def all_lines(folder: Path, lines: Iterable[str]) -> list[str]:
    """The lines of every file that these lines include, however deeply."""
    found = []
    for path in sorted(with_included(named_in(folder, lines))):
        found += lines_of(path)
    return found


def required_lines(folder: Path, lines: Iterable[str]) -> list[str]:
    """Like `all_lines`, but without the files of constraints, which install nothing."""
    found = []
    for path in sorted(with_included(named_in(folder, lines, _REQUIRING_OPTION), _REQUIRING_OPTION)):
        found += lines_of(path)
    return found

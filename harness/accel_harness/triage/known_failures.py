"""Read the file that `known-failures` names: one node id on a line, perhaps after `?`, and `#` comments.

Its ids are relative to the folder of the declaration, so one file serves several packages.
"""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from accel_harness.errors import HarnessError, quoted
from accel_harness.records.lines import Raised
from accel_harness.text import MIB, read_bounded

GENERATED_COMMENT = "##"  # begins the comments that `harness known-failures` writes, and replaces
FIXED = "FixedKnownFailure"  # stands as the error of a listed case that passed
FLAKY = "?"  # before an id: the case may pass or fail
_COMMENT_START = re.compile(r"\s#")
_HEADING = re.compile(rf"{GENERATED_COMMENT} ([\w.]+)(?: at (.+):\d+)?")
_LARGEST = 64 * MIB
_LONGEST_LINE = 10_000
_MOST_WARNINGS = 10


@dataclass(frozen=True)
class Entry:
    """One listed case, with what a person wrote about it."""

    case: str
    line: int
    comment: str = ""  # after the id
    comments_above: tuple[str, ...] = ()
    is_flaky: bool = False
    error: str | None = None  # the type in the heading that it stands under
    file: str | None = None  # and the file

    def why_unlike(self, raised: Raised) -> str | None:
        """Say how a failure differs from the listed one. Lines move, so only the type and the file count."""
        file = raised.location.rpartition(":")[0] if raised.location else None
        if self.error is None or (raised.type, file) == (self.error, self.file):
            return None
        listed = f"{self.error} in {self.file}" if self.file else self.error
        now = f"{raised.type} at {raised.location}" if raised.location else raised.type
        return f"listed as a known failure for {listed}, but now fails with {now}"


@dataclass(frozen=True)
class KnownFailures:
    """The cases that are expected to fail on one backend."""

    root: Path  # the folder of the declaration
    name: str  # the file, as the declaration names it
    entries: dict[str, Entry] = field(default_factory=dict)
    loose_comments: tuple[str, ...] = ()  # those that stand above no id
    exists: bool = True

    def folder_of(self, rootdir: Path) -> str:
        """The `folder` to give the other methods, for node ids that are relative to pytest's rootdir."""
        return Path(os.path.relpath(rootdir.resolve(), self.root.resolve())).as_posix()

    def find(self, node: str, folder: str = ".") -> Entry | None:
        """The entry that lists this case, if any."""
        return self.entries.get(listed_name(node, folder))

    def fixed_message(self, entry: Entry) -> str:
        """What to tell the user when a listed case passes."""
        return (
            f"passed, but is listed as a known failure; remove line {entry.line} of {self.name}, "
            "or run `harness known-failures`"
        )

    def unmatched(
        self, collected: Iterable[str], folder: str = ".", partly_collected: Collection[str] = ()
    ) -> list[Entry]:
        """The entries that match no case.

        `collected` holds a run's node ids before any is deselected. The run says nothing about a file
        that it did not collect, or about those in `partly_collected`, of which it was given single ids.
        """
        cases = {listed_name(node, folder) for node in collected}
        whole_files = {_file_of(case) for case in cases}
        whole_files -= {listed_name(path, folder) for path in partly_collected}
        found = []
        for entry in self.entries.values():
            if entry.case in cases:
                continue
            path = _file_of(entry.case)
            if path in whole_files or path == entry.case or not os.path.isfile(self.root / path):  # noqa: PTH113
                found.append(entry)
        return found

    def warnings(
        self, collected: Iterable[str], folder: str = ".", partly_collected: Collection[str] = ()
    ) -> list[str]:
        """A line for each entry that matches no case, or for a missing file. See `unmatched`."""
        if not self.exists:
            return [f"{self.name} does not exist, so no failure is known; `harness known-failures` writes it"]
        entries = self.unmatched(collected, folder, partly_collected)
        lines = [
            f"{self.name}:{entry.line}: no case has the id {entry.case}" for entry in entries[:_MOST_WARNINGS]
        ]
        if len(entries) > _MOST_WARNINGS:
            lines.append(f"{self.name}: {len(entries) - _MOST_WARNINGS} more lines match no case")
        return lines


def read_known_failures(root: Path, name: str) -> KnownFailures:
    """Read the file `name` in the declaration's folder. A file that does not exist yet lists nothing."""
    try:
        text = read_bounded(root / name, _LARGEST).decode("utf-8-sig")
    except FileNotFoundError:
        return KnownFailures(root, name, exists=False)
    except UnicodeDecodeError:
        raise HarnessError(f"{name}: not UTF-8; save it again as UTF-8") from None
    except OSError as error:
        raise HarnessError(f"cannot read the known failures in {name}: {error.strerror}") from None

    entries: dict[str, Entry] = {}
    loose_comments: list[str] = []
    pending_comments: list[str] = []
    heading = None
    for number, written in enumerate(re.split(r"\r\n?|\n", text), start=1):
        line = written.strip()
        if not line or line.startswith(f"{GENERATED_COMMENT} "):
            # A cause's heading is its first comment, and holds until the next blank line.
            heading = (heading or _HEADING.fullmatch(line)) if line else None
            if not entries:  # these comments are about the whole file
                loose_comments += pending_comments
                pending_comments = []
        elif line.startswith("#"):
            pending_comments.append(line)
        else:
            case, comment = _read_line(line, f"{name}:{number}")
            if case not in entries:
                cause = heading.groups() if heading else (None, None)
                entries[case] = Entry(
                    case, number, comment, tuple(pending_comments), line.startswith(FLAKY), *cause
                )
                pending_comments = []
    return KnownFailures(root, name, entries, (*loose_comments, *pending_comments))


def _read_line(line: str, place: str) -> tuple[str, str]:
    if len(line) > _LONGEST_LINE:
        raise HarnessError(f"{place}: the line is longer than the limit of {_LONGEST_LINE} characters")
    try:
        return _split_line(line.removeprefix(FLAKY).lstrip())
    except ValueError:
        raise HarnessError(f"{place}: a quoted id must be a JSON string: {quoted(line)}") from None


def listed_name(node: str, folder: str) -> str:
    """A node id that is relative to `folder`, as the file lists it."""
    if folder == ".":
        return node
    path, separator, rest = node.partition("::")
    return posixpath.normpath(f"{folder}/{path}") + separator + rest


def spell(case: str) -> str:
    """The id as a line of the file. The rare id that would be misread is quoted."""
    is_plain = case.isprintable() and case == case.strip() and not case.startswith(("#", '"', FLAKY))
    if is_plain and _split_line(case)[0] == _split_line(f"{case}  # a comment")[0] == case:
        return case
    return json.dumps(case)


def _split_line(line: str) -> tuple[str, str]:
    """The id and the comment after it. Raises ValueError for bad quoting."""
    if line.startswith('"'):
        case, end = json.JSONDecoder().raw_decode(line)
        return case, line[end:].strip()
    # A `#` in the path, or in the brackets of the parameters, belongs to the id.
    for match in _COMMENT_START.finditer(line, max(line.find("::"), 0)):
        case, comment = line[: match.start()].rstrip(), line[match.start() :].strip()
        parameters = case.partition("::")[2].partition("[")[2]
        if not parameters and not case.endswith("["):
            return _normalized(case), comment
        if parameters.endswith("]") and not _closes_a_bracket(comment):
            return _normalized(case), comment
    return _normalized(line), ""


def _closes_a_bracket(text: str) -> bool:
    return text.endswith("]") and text.count("]") > text.count("[")


def _normalized(case: str) -> str:
    """pytest writes a path with forward slashes and no leading `./`, however it was typed."""
    path, separator, rest = case.partition("::")
    return path.replace("\\", "/").removeprefix("./") + separator + rest


def _file_of(case: str) -> str:
    return case.partition("::")[0]

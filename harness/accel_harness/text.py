"""Plain-text helpers, first of all to keep users' text from acting on a terminal or a log."""

from __future__ import annotations

import errno
import re
from collections.abc import Iterable
from pathlib import Path

MIB = 2**20

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_URL = re.compile(
    r"(?P<scheme>[^/]+)://((?P<login>[^/]*)@)?(?P<place>[^?#]*)(\?[^#]*)?(?P<fragment>#.*)?", re.DOTALL
)
_COMMAND = re.compile(r"^\s*::")


def read_bounded(path: Path, limit: int) -> bytes:
    """A file's content. Raises OSError if it has more than `limit` bytes, or no end, like /dev/zero."""
    with path.open("rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise OSError(errno.EFBIG, f"it is larger than the limit of {limit / MIB:g} MiB")
    return content


def matches_wildcards(pattern: str, text: str) -> bool:
    """Whether the whole text fits a pattern in which `*` stands for any text, and nothing else is special.

    A regular expression would take time that is exponential in the number of stars.
    """
    if "*" not in pattern:
        return pattern == text
    first, *middle, last = pattern.split("*")
    if not text.startswith(first):
        return False
    position = len(first)
    for part in middle:
        position = text.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return text.endswith(last, position)


def one_line(text: str) -> str:
    """Spell out newlines and other control characters, and defuse what Actions would take for a command."""
    text = _CONTROL.sub(_spell, text)
    text = _COMMAND.sub(r"\\\g<0>", text)
    return text.replace("##[", r"##\[")


def printable(text: str) -> str:
    """Drop colours, and spell out what XML cannot hold: control characters other than newline and tab."""
    return _UNPRINTABLE.sub(_spell, uncoloured(text))


def uncoloured(text: str) -> str:
    """Drop the escape sequences that colour a terminal."""
    return _COLOUR.sub("", text)


def without_credentials(url: str) -> str:
    """The URL without its user, password and query, any of which may be a token. A path stays as it is.

    An ssh URL keeps its user, which is no secret and which it needs.
    """
    match = _URL.fullmatch(url)
    if match is None:
        return url
    user = ""
    if match["login"] and match["scheme"].lower().endswith("ssh"):
        user = match["login"].partition(":")[0] + "@"
    return f"{match['scheme']}://{user}{match['place']}{match['fragment'] or ''}"


def _spell(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def counted(count: int, noun: str) -> str:
    """Such as "1 case" or "2 cases"."""
    return f"{count} {plural(count, noun)}"


def plural(count: int, noun: str) -> str:
    """The noun in the form that follows this number."""
    if count == 1:
        return noun
    return f"{noun}s"


def shortened(text: str, longest: int) -> str:
    """The text, cut to this length with an ellipsis if it is longer."""
    if len(text) <= longest:
        return text
    return text[: longest - 3] + "..."


def runs(lines: Iterable[int]) -> list[tuple[int, int]]:
    """The first and last number of each stretch of consecutive ones."""
    found: list[tuple[int, int]] = []
    for line in sorted(lines):
        if found and found[-1][1] == line - 1:
            found[-1] = (found[-1][0], line)
        else:
            found.append((line, line))
    return found


def line_ranges(lines: Iterable[int]) -> str:
    """Such as "1-3,7"."""
    ranges = []
    for first, last in runs(lines):
        if first == last:
            ranges.append(str(first))
        else:
            ranges.append(f"{first}-{last}")
    return ",".join(ranges)

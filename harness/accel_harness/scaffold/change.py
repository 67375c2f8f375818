"""Decide what to do with one file, so that nothing a person wrote is overwritten."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from accel_harness.errors import HarnessError
from accel_harness.text import MIB, read_bounded

_LARGEST = 8 * MIB
_NOTICE = "# Written by `harness init` from [tool.harness]. Change that, and run it again."
_SIGNED = re.compile(rf"{re.escape(_NOTICE)}\n# Fingerprint: (\w+)\n(.*)", re.DOTALL)


@dataclass(frozen=True)
class Change:
    """A file that is out of step: either its new `content`, or `advice` for the person who owns it."""

    path: Path
    content: str | None = None
    advice: str | None = None


def read(path: Path) -> str | None:
    """A file's exact text, with its line endings and byte-order mark. None if there is no file."""
    try:
        return read_bounded(path, _LARGEST).decode()
    except FileNotFoundError:
        return None
    except (OSError, UnicodeDecodeError) as error:
        raise HarnessError(f"cannot read {path}: {error}") from None


def signed(body: str) -> str:
    """The body under a notice and a fingerprint, by which a later `init` knows that nobody has edited it."""
    return f"{_NOTICE}\n# Fingerprint: {_fingerprint(body)}\n{body}"


def is_ours(text: str) -> bool:
    """Whether this is a generated file that nobody has edited."""
    match = _SIGNED.fullmatch(_plain(text))
    return bool(match and match[1] == _fingerprint(match[2]))


def regenerate(path: Path, body: str) -> Change | None:
    """Write a file that is absent or wholly ours, and leave any other alone. None if it is in step."""
    old = read(path)
    if old is None or (is_ours(old) and _plain(old) != signed(body)):
        return Change(path, in_the_style_of(old or "", signed(body)))
    if is_ours(old):
        return None
    return Change(
        path, advice="a person has written in it; move it away and run `harness init`, then compare"
    )


def in_the_style_of(old: str, text: str) -> str:
    """`text`, with Windows line endings if `old` has them."""
    if "\r\n" in old:
        return text.replace("\r\n", "\n").replace("\n", "\r\n")
    return text


def appended(old: str, text: str) -> str:
    """`old`, a blank line, and then `text`."""
    if not old.strip():
        gap = ""
    elif old.endswith("\n"):
        gap = "\n"
    else:
        gap = "\n\n"
    return old + in_the_style_of(old, gap + text)


def _plain(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def _fingerprint(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()[:16]

"""Find `[tool.harness]`. Every pytest run does, so this is apart from the code that reads it."""

from __future__ import annotations

import errno
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from accel_harness.errors import HarnessError
from accel_harness.text import MIB, read_bounded, shortened

LARGEST_DECLARATION = MIB
_LARGEST_TOML = 32 * MIB  # a lock file can have several

# tomllib's time and memory grow with the square of the number of dots in a key.
_MOST_DOTS = 100
_DEEP_KEY = rf"""(?:\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*){{{_MOST_DOTS}}}"""


def find_declaration(start: Path) -> tuple[Path, object] | None:
    """The nearest pyproject.toml at or above `start` that has the table, and the table, unchecked."""
    for folder in folders_up_to_repository(start):
        path = folder / "pyproject.toml"
        if _mentions_harness(path):
            tools = read_toml(path, LARGEST_DECLARATION).get("tool")
            if isinstance(tools, dict) and "harness" in tools:
                return path, tools["harness"]
    return None


def folders_up_to_repository(start: Path) -> Iterator[Path]:
    """Yield `start` and its parents, up to the first that is the root of a git repository."""
    for folder in (start, *start.parents):
        yield folder
        if (folder / ".git").exists():
            return


def read_toml(path: Path, limit: int = _LARGEST_TOML) -> dict[str, Any]:
    """Read a TOML file, which may start with a byte-order mark."""
    try:
        text = read_bounded(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise HarnessError(f"{path}: not UTF-8, which TOML requires; save it again as UTF-8") from None
    except OSError as error:
        raise HarnessError(f"cannot read {path}: {error.strerror}") from None
    return parse_toml(path, text)


def parse_toml(path: Path, text: str) -> dict[str, Any]:
    """Parse the text of a TOML file. `path` is only for the message of an error."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    if re.search(_DEEP_KEY, text):
        raise HarnessError(f"{path}: a key has more than {_MOST_DOTS} parts, which is the limit")
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except ValueError as error:  # bad TOML, or a number with more digits than Python converts
        raise HarnessError(f"{path}: {shortened(str(error), 500)}") from None
    except RecursionError:
        raise HarnessError(f"{path}: its values are nested too deeply") from None


def _mentions_harness(path: Path) -> bool:
    try:
        content = read_bounded(path, _LARGEST_TOML)
    except OSError as error:
        return error.errno == errno.EFBIG  # so that it is refused and not overlooked
    return b"harness" in content.replace(b"\0", b"")  # and the same for UTF-16

"""Small readers that turn one TOML value into a checked Python value.

A reader raises `HarnessError` or `ValueError` for a bad value. The readers of tables add the keys
that lead to it, so that one message names both the place and the cause.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from accel_harness.errors import HarnessError, unknown, wrong_type
from accel_harness.text import shortened

T = TypeVar("T")
Reader = Callable[[Any], object]

_LONGEST_TEXT = 65_536
_MOST_TABLES = 256  # in one list, since every job is compared with each

# Keys that people carry over from a workflow of their own, each with the key that says it here.
_OTHER_NAMES = {
    "continue-on-error": "allow-failure",
    "cron": "schedule",
    "if": "when",
    "paths": "if-changed",
    "paths-ignore": "if-changed",
    "post-steps": "steps-after",
    "python-version": "python",
    "pytorch-version": "torch",
    "torch-version": "torch",
}


class KeyedError(HarnessError):
    """A bad value, with the keys that lead to it."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(f"{key}: {cause}")
        self.key = key
        self.cause = cause


@contextmanager
def under(key: str) -> Iterator[None]:
    """Put `key` in front of the keys of any error that a reader raises inside."""
    key = shortened(key, 200)
    try:
        yield
    except KeyedError as error:
        if error.key.startswith("["):
            raise KeyedError(key + error.key, error.cause) from None
        raise KeyedError(f"{key}.{error.key}", error.cause) from None
    except (HarnessError, ValueError) as error:
        raise KeyedError(key, str(error)) from None


def text(value: object) -> str:
    """Read a string, without the spaces around it."""
    if not isinstance(value, str):
        raise wrong_type("a string", value)
    if len(value) > _LONGEST_TEXT:
        raise HarnessError(f"it has {len(value):,} characters, and the limit is {_LONGEST_TEXT:,}")
    return value.strip()


def word(value: object) -> str:
    """Read a string that is not empty."""
    found = text(value)
    if not found:
        raise wrong_type("a string that is not empty", value)
    return found


def path(value: object) -> str:
    """Read a path, and write it with forward slashes."""
    return word(value).replace("\\", "/")


def flag(value: object) -> bool:
    """Read true or false."""
    if not isinstance(value, bool):
        raise wrong_type("true or false", value)
    return value


def count(value: object) -> int:
    """Read a whole number from 1 up."""
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise wrong_type("a whole number from 1 up", value)
    return value


def seconds(value: object) -> float:
    """Read a length of time."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 10**6:
        raise wrong_type("a number of seconds above 0", value)
    return value


def choice(*valid: str) -> Callable[[object], str]:
    """Make a reader of one of these words, in any case."""

    def read(value: object) -> str:
        found = text(value).lower()
        if found not in valid:
            raise unknown("value", value, valid)
        return found

    return read


def list_of(item: Callable[[Any], T]) -> Callable[[object], tuple[T, ...]]:
    """Make a reader of a list. A lone value stands for a list of one."""

    def read(value: object) -> tuple[T, ...]:
        if not isinstance(value, list | tuple):
            return (item(value),)
        return tuple(map(item, value))

    return read


def distinct(item: Callable[[Any], T]) -> Callable[[object], tuple[T, ...]]:
    """Like `list_of`, and a value that is given twice is kept once."""

    def read(value: object) -> tuple[T, ...]:
        return tuple(dict.fromkeys(list_of(item)(value)))

    return read


def numbered(item: Callable[[Any], T]) -> Callable[[object], tuple[T, ...]]:
    """Like `list_of`, for a list of tables: an error says which of them it is in."""

    def read(value: object) -> tuple[T, ...]:
        if not isinstance(value, list | tuple):
            return (item(value),)
        if len(value) > _MOST_TABLES:
            raise HarnessError(f"it has {len(value)} entries, and the limit is {_MOST_TABLES}")
        found = []
        for index, entry in enumerate(value):
            with under(f"[{index}]"):
                found.append(item(entry))
        return tuple(found)

    return read


def entries(value: object) -> Mapping[str, object]:
    """Read a table, and leave its values unchecked."""
    if not isinstance(value, dict):
        raise wrong_type("a table", value)
    return value


def table_of(item: Callable[[Any], T]) -> Callable[[object], dict[str, T]]:
    """Make a reader of a table whose keys are the user's own."""

    def read(value: object) -> dict[str, T]:
        found = {}
        for key, entry in entries(value).items():
            with under(key):
                found[key] = item(entry)
        return found

    return read


def table(
    readers: Mapping[str, Reader], elsewhere: Mapping[str, str] | None = None
) -> Callable[[object], dict[str, Any]]:
    """Make a reader of a table with fixed keys, which it returns under their Python spelling.

    `elsewhere` holds keys that people put in this table by mistake, each with the place where it belongs.
    """

    def read(value: object) -> dict[str, Any]:
        found: dict[str, object] = {}
        for written, entry in entries(value).items():
            key = written.strip().lower().replace("_", "-")
            if key not in readers:
                if elsewhere and key in elsewhere:
                    raise HarnessError(f"unknown key {written!r}; it belongs in {elsewhere[key]}")
                if _OTHER_NAMES.get(key) in readers:
                    raise HarnessError(f"unknown key {written!r}; here it is called {_OTHER_NAMES[key]!r}")
                raise unknown("key", written, readers)
            field = key.replace("-", "_")
            if field in found:
                raise HarnessError(f"the key {key!r} is given twice, in two spellings")
            with under(key):
                found[field] = readers[key](entry)
        return found

    return read

"""Check a schedule. GitHub runs no job of a workflow whose cron expression it cannot read."""

from __future__ import annotations

import re

from accel_harness.config import schema
from accel_harness.errors import HarnessError, quoted, wrong_type

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
# Each field's name, its numbers, and the names that may stand for them.
_FIELDS = (
    ("minute", range(60), ()),
    ("hour", range(24), ()),
    ("day of the month", range(1, 32), ()),
    ("month", range(1, 13), _MONTHS),
    ("day of the week", range(7), _WEEKDAYS),
)
_ITEM = re.compile(r"(?:\*|(\w{1,3})(?:-(\w{1,3}))?)(?:/[1-9]\d?)?", re.ASCII)


def read_cron(value: object) -> str:
    """Read five fields, each of which is a list of values, ranges or `*`, with optional steps."""
    fields = schema.text(value).split()
    if len(fields) != len(_FIELDS):
        raise wrong_type('five cron fields, such as "17 3 * * 1" for Mondays at 03:17 UTC', value)
    for field, (name, numbers, names) in zip(fields, _FIELDS, strict=True):
        for item in field.lower().split(","):
            if not _is_valid(item, numbers, names):
                raise HarnessError(
                    f"the {name} runs from {numbers[0]} to {numbers[-1]}, found {quoted(field)}"
                )
    return " ".join(fields)


def _is_valid(item: str, numbers: range, names: tuple[str, ...]) -> bool:
    match = _ITEM.fullmatch(item)
    if match is None:
        return False
    ends = filter(None, match.groups())
    return all(end in names or (end.isdigit() and int(end) in numbers) for end in ends)

"""Remember each test session that failed before pytest wrote a record, so that `report` can name it.

The records alone would not show it: the report would pass on those of the other sessions.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

import nox.command

from accel_harness.errors import HarnessError
from accel_harness.records.file_names import file_label

_SUFFIX = ".no-record"


@contextlib.contextmanager
def expecting_record(session_name: str, results: Path) -> Iterator[None]:
    """Leave a note in `results` if the block fails and adds no record. A later record removes the note."""
    note = results / f"{file_label(session_name)}{_SUFFIX}"
    before = set(results.glob("*.jsonl"))
    try:
        yield
    except (HarnessError, nox.command.CommandFailed):
        with contextlib.suppress(OSError):  # That may be the very cause, which is about to be shown.
            results.mkdir(exist_ok=True)
            note.write_text(session_name, encoding="utf-8")
        raise
    finally:
        if set(results.glob("*.jsonl")) - before:
            note.unlink(missing_ok=True)


def why_records_are_missing(results: Path) -> str | None:
    """A message that names the sessions that have left such a note, if any has."""
    notes = sorted(results.glob(f"*{_SUFFIX}"))
    if not notes:
        return None
    names = ", ".join(note.read_text(encoding="utf-8", errors="replace") for note in notes)
    return (
        f"{names} failed before any test ran, and left no record. Its own output has the cause, such as "
        f"a conftest.py that cannot be imported. Run it again, or delete {', '.join(map(str, notes))}"
    )

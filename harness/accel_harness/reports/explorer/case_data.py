"""The cases, causes and reasons, packed for script/data.js.

A page may hold 100,000 cases, so each is a short list, and whatever repeats is a number into a table:

    case:   [name, test, the length of the test's name, tags, result, result, ...]
    result: [look, column, job, start, seconds, text?, failure?]
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import TypeVar

from accel_harness.reports import wording
from accel_harness.reports.contents import Report
from accel_harness.reports.explorer.groups import Group, groups_of, totals_of
from accel_harness.reports.explorer.rows import Cell, Column, Look, Row, rows_of
from accel_harness.text import one_line, printable
from accel_harness.triage.causes import Failure

Value = TypeVar("Value", bound=Hashable)


def case_data(report: Report) -> dict[str, object]:
    """The part of the page's data that is not source code."""
    totals = [{"key": total.key, "label": one_line(total.label)} for total in totals_of(report)]
    return {**_Packer(rows_of(report), groups_of(report)).pack(), "totals": totals}


class _Table(dict[Value, int]):
    """Gives each distinct value the next number, so that the page holds it once."""

    def __missing__(self, value: Value) -> int:
        self[value] = len(self)
        return self[value]


class _Packer:
    """Turns rows into lists of numbers. The tables fill as it goes, so `pack` writes them last."""

    def __init__(self, rows: Sequence[Row], groups: Sequence[Group]) -> None:
        self._rows = rows
        self._groups = groups
        self._looks: _Table[Look] = _Table()
        self._jobs: _Table[str] = _Table()
        self._tests: _Table[str] = _Table()
        self._tag_sets: _Table[tuple[str, ...]] = _Table()
        self._lines: _Table[str] = _Table()
        self._texts: _Table[str] = _Table({"": 0})
        self._columns = {column: number for number, column in enumerate(_columns_in_order(rows))}
        self._tags: dict[str, dict[str, None]] = {}
        self._tags_of_failures: dict[Failure, tuple[str, str]] = {}
        for group in groups:
            tags = (group.total, group.key)
            for name in group.cases:
                self._tags.setdefault(name, {}).update(dict.fromkeys(tags))
            if group.cause:
                self._tags_of_failures.update(dict.fromkeys(group.cause.failures, tags))

    def pack(self) -> dict[str, object]:
        cases = list(map(self._case, self._rows))
        texts = [[self._lines[line] for line in printable(text).split("\n")] for text in self._texts]
        numbers = {row.name: number for number, row in reversed(list(enumerate(self._rows)))}
        return {
            "cases": cases,
            "groups": [group.to_json(self._example(group, numbers)) for group in self._groups],
            "looks": [look._asdict() for look in self._looks],
            "columns": [
                {"backend": one_line(backend), "mode": one_line(mode), "rank": rank}
                for (backend, mode), rank in self._columns.items()
            ],
            "jobs": list(map(printable, self._jobs)),
            "testCount": len(self._tests),
            "tagSets": list(self._tag_sets),
            "texts": texts,
            "lines": list(self._lines),
        }

    def _case(self, row: Row) -> list[object]:
        # The test's name is the start of the case's, but for a closing bracket. JavaScript counts in UTF-16.
        stem = row.test if row.name.startswith(row.test) else row.test[:-1]
        length = len(printable(stem).encode("utf-16-le")) // 2
        tags = self._tag_sets[tuple(self._tags.get(row.name, ()))]
        return [printable(row.name), self._tests[row.test], length, tags, *map(self._result, row.cells)]

    def _result(self, cell: Cell) -> list[object]:
        place = [self._looks[cell.look], self._columns[cell.column], self._jobs[cell.job]]
        packed: list[object] = [*place, _finite(cell.start), _finite(cell.seconds)]
        if cell.text or cell.failure:
            packed.append(self._texts[cell.text])
        if failure := cell.failure:
            packed.append(
                {
                    "error": printable(failure.error),
                    "location": failure.location and printable(failure.location),
                    "message": self._texts[failure.message],
                    "command": printable(failure.command),
                    "tags": self._tags_of_failures.get(failure, ()),
                }
            )
        return packed

    def _example(self, group: Group, numbers: dict[str, int]) -> tuple[int, int]:
        """The numbers of the case, and of its result, that stand for the group."""
        if group.cause is None:
            number = numbers[group.cases[0]]
            matches = [cell.column.backend in group.backends for cell in self._rows[number].cells]
        else:
            number = numbers[group.cause.example.trial.case]
            matches = [cell.failure == group.cause.example for cell in self._rows[number].cells]
        return number, matches.index(True) if any(matches) else 0


def _columns_in_order(rows: Sequence[Row]) -> list[Column]:
    columns = {cell.column for row in rows for cell in row.cells}
    backends = ["", *wording.in_backend_order(column.backend for column in columns if column.backend)]
    return sorted(
        columns, key=lambda column: (backends.index(column.backend), column.mode != "eager", column.mode)
    )


def _finite(number: float | None) -> float | None:
    """A record may hold NaN, which a browser's JSON does not allow."""
    if number is None or not math.isfinite(number):
        return None
    return number

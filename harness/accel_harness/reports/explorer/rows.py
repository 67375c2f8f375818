"""The page's cases, each with its results and with how they are to look."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from accel_harness.gate.lost import Lost
from accel_harness.records.lines import BAD, RANK, Outcome
from accel_harness.records.merge import Merged, MergedCase
from accel_harness.records.record import Result
from accel_harness.reports import wording
from accel_harness.reports.contents import Report
from accel_harness.reports.wording import Tone
from accel_harness.triage.causes import Failure, without_backend_and_mode
from accel_harness.triage.failures import STOPPED_ERROR, collection_failures, failure_of
from accel_harness.triage.unrun import NOT_SELECTED, UnrunGroup, explanation

_SIGNS = {
    Outcome.FAILED: "✕",
    Outcome.ERROR: "!",
    Outcome.UNFINISHED: "…",
    Outcome.PASSED: "✓",
    Outcome.UNAFFECTED: "=",
    Outcome.XFAILED: "≈",
    Outcome.SKIPPED: "↷",
    Outcome.SUPPRESSED: "\N{EN DASH}",
    Outcome.NOT_RUN: "·",
}


class Look(NamedTuple):
    """How a result is shown. The lowest rank is listed first."""

    rank: int
    status: str  # the total that it counts in, if any
    label: str
    sign: str
    tone: Tone


class Column(NamedTuple):
    """Where a result goes in the grid. A whole file has no backend."""

    backend: str = ""
    mode: str = ""


class Cell(NamedTuple):
    """One result, before it is packed."""

    look: Look
    column: Column
    job: str = ""
    start: float | None = None
    seconds: float | None = None
    text: str = ""
    failure: Failure | None = None


@dataclass
class Row:
    """One case, or one file that gave no cases. The first cell on a backend decides its status there."""

    name: str
    test: str
    cells: list[Cell] = field(default_factory=list)


def _look(rank: int, status: Outcome, label: str | None = None, tone: Tone | None = None) -> Look:
    return Look(rank, status.value, label or status.value, _SIGNS[status], tone or wording.TONES[status])


# Failures, then what else fails the gate, then the failures that do not, and then the rest.
_LOOKS = {status: _look(RANK[status] + (0 if status in BAD else 40), status) for status in Outcome}
_FAILS_GATE = {
    _LOOKS[status]: _look(10 + RANK[status], status, f"{status}, fails the gate", Tone.BAD)._replace(sign="⊘")
    for status in Outcome
    if status not in BAD
}
_STOPPED = _look(RANK[Outcome.UNFINISHED], Outcome.UNFINISHED, "stopped")._replace(sign="■")
_FLAKY = _look(25, Outcome.PASSED, "flaky", Tone.WARN)._replace(sign="↻")
_FAILED_AT_FIRST = _look(99, Outcome.FAILED, "failed at first", Tone.WARN)._replace(status="")
_AT_LIMIT = _look(40 + RANK[Outcome.SKIPPED], Outcome.SKIPPED, "at a simulator's limit")
_FAILS_GATE[_AT_LIMIT] = _FAILS_GATE[_LOOKS[Outcome.SKIPPED]]
_ALLOWED_FAILURE = _look(20, Outcome.FAILED, "allowed failure", Tone.WARN)
_KNOWN_FAILURE = _look(30, Outcome.XFAILED, "known failure")._replace(sign="⚑")
_NOT_COLLECTED = _look(RANK[Outcome.ERROR], Outcome.ERROR, "error in collection")


def rows_of(report: Report) -> list[Row]:
    """Every case and every file that gave none, the worst first."""
    merged = report.merged
    reasons = {name: group.reason for group in report.unrun for name in group.cases}
    rows = {}
    for case in merged.cases():
        name = merged.name(case.package, case.id)
        rows[name] = _case_row(merged, case, reasons.get(name, NOT_SELECTED))
    for name, losses in report.verdict.lost.items():
        _add_lost(rows, name, losses, report)
    _add_files(rows, reasons, merged)
    for group in report.unrun:
        if report.verdict.fails_on(group.kind):
            _show_as_failing_the_gate(rows, group)

    listed = [*_collection_errors(merged), *rows.values()]
    if report.jobs_allowed_to_fail:
        _add_jobs_allowed_to_fail(listed, report.jobs_allowed_to_fail)
    return sorted(listed, key=lambda row: row.cells[0].look.rank)


def _collection_errors(merged: Merged) -> Iterator[Row]:
    for failure in collection_failures(merged):
        cell = Cell(_NOT_COLLECTED, Column(), failure.job, text=failure.text, failure=failure)
        yield Row(failure.trial.case, failure.trial.case, [cell])


def _case_row(merged: Merged, case: MergedCase, why_unrun: str) -> Row:
    results = sorted(case.results, key=lambda result: RANK[result.outcome])
    cells = [_cell(merged, case, result) for result in results]
    if not cells:
        cells = [Cell(_LOOKS[case.status], _column(case, case.backend_of(None)), text=why_unrun)]
    if case in merged.flakes:
        first_try = _cell(merged, case, merged.flakes[case])._replace(look=_FAILED_AT_FIRST)
        for position, cell in enumerate(cells):
            if cell.column == first_try.column and cell.look is _LOOKS[Outcome.PASSED]:
                cells[position] = cell._replace(look=_FLAKY)
        cells.append(first_try)
    name = merged.name(case.package, case.id)
    return Row(name, _test_of(name, case, cells[0].column.backend), cells)


def _test_of(name: str, case: MergedCase, backend: str) -> str:
    if case.planned.backends is None:  # a plain test, whose id is all its own
        return name
    return without_backend_and_mode(name, backend, case.planned.mode)


def _column(case: MergedCase, backend: str) -> Column:
    return Column(backend, case.planned.mode or "eager")


def _cell(merged: Merged, case: MergedCase, result: Result) -> Cell:
    look, text, failure = _LOOKS[result.outcome], explanation(result), None
    is_known = result.known_failure and result.outcome is Outcome.XFAILED
    if is_known or result.outcome in BAD:
        failure = failure_of(merged, case, result)
        text = failure.text
    if is_known:
        look = _KNOWN_FAILURE
    elif failure and failure.error == STOPPED_ERROR:
        look = _STOPPED
    elif result.at_limit and result.outcome is Outcome.SKIPPED:
        look = _AT_LIMIT
    column = _column(case, case.backend_of(result))
    if result.backend is None or result.outcome is Outcome.UNAFFECTED:  # it never began, so it has no times
        return Cell(look, column, result.record.label, None, None, text, failure)
    return Cell(look, column, result.record.label, result.start, result.duration, text, failure)


def _add_lost(rows: dict[str, Row], name: str, losses: list[Lost], report: Report) -> None:
    """A lost test may have no result on its backend, and may be in no record at all."""
    assert report.verdict.baseline is not None
    for lost in losses:
        before = report.verdict.baseline.packages[lost.package][lost.id]
        row = rows.setdefault(name, Row(name, _test_of(name, before, lost.backend)))
        if not any(cell.column.backend == lost.backend for cell in row.cells):
            row.cells.append(Cell(_LOOKS[Outcome.NOT_RUN], _column(before, lost.backend), text=lost.why))


def _add_files(rows: dict[str, Row], reasons: dict[str, str], merged: Merged) -> None:
    """Modules that skipped themselves or met a limit, and files that no job collected."""
    for node in (*merged.skipped_modules, *merged.modules_at_limit):
        name = merged.name(node.record.package, node.id)
        look = _AT_LIMIT if node.at_limit else _LOOKS[Outcome.SKIPPED]
        if name in rows:
            continue
        if node not in merged.skipped_modules:
            look = look._replace(status="")  # another job collected it, so it is in no total
        rows[name] = Row(name, name, [Cell(look, Column(), node.record.label, text=node.text)])
    for name in sorted(reasons.keys() - rows.keys()):
        rows[name] = Row(name, name, [Cell(_LOOKS[Outcome.NOT_RUN], Column(), text=reasons[name])])


def _show_as_failing_the_gate(rows: dict[str, Row], group: UnrunGroup) -> None:
    """Only on the backends that the list is about: a test that one has lost may pass on another."""
    for name in group.cases:
        cells = rows[name].cells
        positions = [at for at, cell in enumerate(cells) if cell.column.backend in group.backends]
        for position in positions or range(len(cells)):
            look = cells[position].look
            cells[position] = cells[position]._replace(look=_FAILS_GATE.get(look, look))
        cells.sort(key=lambda cell: cell.look.rank)


def _add_jobs_allowed_to_fail(rows: list[Row], merged: Merged) -> None:
    """Their results go after a case's others, and count in no total of a status."""
    by_name = {row.name: row for row in rows}
    others = [_case_row(merged, case, "") for case in merged.cases() if case.results]
    for other in (*_collection_errors(merged), *others):
        if other.name not in by_name:
            by_name[other.name] = Row(other.name, other.test)
            rows.append(by_name[other.name])
        for cell in other.cells:
            look = _ALLOWED_FAILURE if cell.look.tone is Tone.BAD else cell.look
            by_name[other.name].cells.append(cell._replace(look=look._replace(status="")))

"""What a run takes over from its baseline for the tests that it leaves out: their coverage, or all of it."""

from __future__ import annotations

import dataclasses
import difflib
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from accel_harness.records.checkout import Checkout, digest
from accel_harness.records.file_names import COVERAGE_SUFFIX
from accel_harness.records.lines import (
    BaselineLine,
    CaseLine,
    Deselection,
    ExitLine,
    HardwareLine,
    Line,
    Outcome,
    ResultLine,
)
from accel_harness.records.record import Record
from accel_harness.records.snapshot import SHARED, Hit, Snapshot
from accel_harness.records.writer import RecordWriter, new_head
from accel_harness.selection.baseline import Process, Selection, Setting
from accel_harness.selection.outline import Outline
from coverage import CoverageData

_NOTHING_TO_REPEAT = (Outcome.PASSED, Outcome.SKIPPED, Outcome.SUPPRESSED)


def carry_coverage(
    taken: Snapshot, selection: Selection, unaffected: Iterable[str], checkout: Checkout
) -> None:
    """Add the baseline's coverage of each function that an unaffected test reached."""
    groups: dict[Process, set[int]] = {}
    for node in unaffected:
        process = selection.process_of(node)
        groups.setdefault(process, set()).add(process.reach.tests[node])
    for process, numbers in groups.items():
        first_lines: dict[str, set[int]] = {}
        for number in set().union(*(process.reach.groups[group] for group in numbers)):
            file, line = process.reach.functions[number]
            first_lines.setdefault(file, set()).add(line)
        data = CoverageData(str(process.record.path.with_suffix(COVERAGE_SUFFIX)))
        try:
            data.read()
            if data.has_arcs() == taken.branch:
                _carry_files(taken, data, process, first_lines, checkout)
        finally:
            data.close()


def _carry_files(
    taken: Snapshot,
    data: CoverageData,
    process: Process,
    first_lines: Mapping[str, set[int]],
    checkout: Checkout,
) -> None:
    backend = str(process.record.sole_backend)
    for file in sorted(data.measured_files() & process.reach.sources.keys()):
        path = checkout.inside(file)
        if path is None or not path.is_file():
            continue
        source = process.reach.sources[file]
        moved = _moved_lines(source, path.read_bytes())
        wanted = {}
        if file in first_lines:
            functions = [each.lines for each in Outline(file, source, ()).functions]
            reached = [lines for lines in functions if any(line in lines for line in first_lines[file])]
            wanted[backend] = set().union(*reached)
        if not taken.hits.get(SHARED, {}).get(file) and file not in process.impact.changed_files:
            wanted[SHARED] = set(moved)  # only a test that was left out imports it
        taken.sources.setdefault(file, str(digest(path)))
        for context, lines in wanted.items():
            data.set_query_context(context)
            hits: Iterable[Hit] = (data.arcs(file) if taken.branch else data.lines(file)) or ()
            carried = filter(None, (_move(hit, moved, lines) for hit in hits))
            taken.hits.setdefault(context, {}).setdefault(file, set()).update(carried)


def _moved_lines(before: bytes, now: bytes) -> dict[int, int]:
    """The number that each unchanged line has now."""
    old, new = before.splitlines(), now.splitlines()
    if old == new:
        return {line: line for line in range(1, len(old) + 1)}
    moved = {}
    for start, new_start, length in difflib.SequenceMatcher(
        None, old, new, autojunk=False
    ).get_matching_blocks():
        moved.update({start + step: new_start + step for step in range(1, length + 1)})
    return moved


def _move(hit: Hit, moved: Mapping[int, int], wanted: set[int]) -> Hit | None:
    """An arc's end is negative where it enters or leaves a function."""
    ends = hit if isinstance(hit, tuple) else (hit,)
    if not all(abs(end) in moved and abs(end) in wanted for end in ends):
        return None
    now = [moved[end] if end > 0 else -moved[-end] for end in ends]
    return (now[0], now[1]) if isinstance(hit, tuple) else now[0]


def write_record_if_nothing_to_run(
    baseline: list[Record], job: str, checkout: Checkout, out: Path
) -> Path | None:
    """Write a job's record without pytest, if no code or data has changed and nothing failed in the baseline.

    The record leaves out each test that passed there, and repeats each skip. None if the job must run.
    """
    earlier = next((record for record in reversed(baseline) if record.job == job), None)
    if earlier is None or earlier.sole_backend is None or earlier.exit_status != 0 or not earlier.is_whole:
        return None
    selection = Selection(baseline, checkout, Setting(earlier.sole_backend, earlier.package, earlier.head))
    if selection.everything or any(process.impact.changed_python for process in selection.processes):
        return None
    # All of the backend's jobs are looked at, since shards divide among themselves whatever is left to run.
    for case in selection.baseline.cases():
        if any(result.outcome not in _NOTHING_TO_REPEAT for result in case.results):
            return None
        if case.status is Outcome.PASSED and selection.why_selected(case.id):
            return None
    if earlier.unaffected or selection.baseline.standing[earlier].keys() != earlier.results.keys():
        return None

    now = new_head(checkout, checkout.root / earlier.package, job)
    fields = ("id", "attempt", "started", "commit", "changes", "commit_assumed", "host", "follows", "order")
    head = dataclasses.replace(earlier.head, **{name: getattr(now, name) for name in fields})
    writer = RecordWriter(out, head)
    writer.write(HardwareLine(earlier.hardware), *earlier.uncollected.values(), *_lines_for(earlier))
    if earlier.measurement:
        shutil.copyfile(earlier.path.with_suffix(COVERAGE_SUFFIX), writer.path.with_suffix(COVERAGE_SUFFIX))
        writer.write(earlier.measurement)
    writer.write(ExitLine(0))
    writer.close()
    return writer.path


def _lines_for(earlier: Record) -> Iterable[Line]:
    yield BaselineLine((earlier.id,))
    for node, planned in earlier.cases.items():
        result = earlier.results.get(node)
        if result and result.outcome is Outcome.PASSED:
            yield CaseLine(node, *planned._replace(deselected=Deselection.UNAFFECTED))
            continue
        yield CaseLine(node, *planned)
        if result:
            yield ResultLine(node, *result[1:])

"""Pool what the records measured, for each backend, if it was measured on this checkout's source."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from coverage.exceptions import CoverageException

from accel_harness.errors import HarnessError
from accel_harness.records.checkout import Checkout, digest
from accel_harness.records.file_names import COVERAGE_SUFFIX
from accel_harness.records.lines import CoverageLine
from accel_harness.records.record import LARGEST_FILE, Record
from accel_harness.records.reruns import find_reruns, shows_deleted
from accel_harness.records.snapshot import SHARED, Hit, Hits
from coverage import CoverageData


@dataclass
class Measured:
    """One record's coverage. Only the backends that executed a case are in `hits`, each with every file."""

    record: Record
    note: CoverageLine
    branch: bool
    at_import: Hits = field(default_factory=dict)  # which is part of every backend's hits too
    hits: dict[str, Hits] = field(default_factory=dict)
    tracers: dict[str, str] = field(default_factory=dict)

    def drop_branches(self) -> None:
        """Turn arcs into lines, so that they can be pooled with a run that measured no branches."""
        self.branch = False
        for hits in (self.at_import, *self.hits.values()):
            for name, found in hits.items():
                hits[name] = set(lines_of(found))


def lines_of(hits: Collection[Hit]) -> set[int]:
    """The lines that some lines or arcs touch."""
    lines = set()
    for hit in hits:
        if isinstance(hit, int):
            lines.add(hit)
        else:
            lines.update(line for line in hit if line > 0)  # a negative one is a function's entry or exit
    return lines


def read_measurements(records: Sequence[Record], checkout: Checkout, notices: list[str]) -> list[Measured]:
    """Read the coverage that still counts. Raises `HarnessError` if a job's latest is of other source."""

    @functools.cache
    def digest_now(name: str) -> str | None:
        path = checkout.inside(name)
        return digest(path) if path else None

    is_generated = functools.cache(checkout.ignores)  # such as _version.py, which each build writes anew
    found = []
    for record, reruns in find_reruns(records).items():
        measured_reruns = [later for later in reruns if later.measurement]
        if record.measurement is None or not _executed_more_than(record, measured_reruns):
            continue
        if deleted := _deleted_case(record, reruns):
            # Its lines cannot be told from those of the run's other cases.
            if _executed_more_than(record, measured_reruns, less_deleted=True):
                notices.append(
                    f"left out the coverage of an earlier run of {record.label}: {deleted} is gone"
                )
            continue
        changed = {name for name, then in record.measurement.sources.items() if digest_now(name) != then}
        stale = next((name for name in sorted(changed) if not is_generated(name)), None)
        if stale is None:
            found.append(_read(record, record.measurement, skip=changed))
        elif measured_reruns:
            notices.append(
                f"left out the coverage of an earlier run of {record.label}, since {stale} has changed"
            )
        else:
            state = "differs from" if digest_now(stale) else "is missing, unlike"
            raise HarnessError(
                f"{stale} in {checkout.root} {state} the file that {record.label} measured; "
                f"check out that source, run the job again, or delete {record.path}"
            )
    if len({each.branch for each in found}) > 1:
        notices.append("only some runs measured branches, so these figures count lines alone")
        for each in found:
            each.drop_branches()
    return found


def _executed_more_than(record: Record, reruns: Sequence[Record], *, less_deleted: bool = False) -> bool:
    """Whether a run executed a case for which none of these reruns has a result."""
    if record.unaffected and not reruns:
        return True  # it holds their coverage, from its baseline
    for node, result in record.results.items():
        if not result.executed or any(node in later.results for later in reruns):
            continue
        if not (less_deleted and any(shows_deleted(node, later, record) for later in reruns)):
            return True
    return False


def _deleted_case(record: Record, reruns: Sequence[Record]) -> str | None:
    """A case that the run executed, and that no longer exists."""
    for later in reruns:
        for node, result in record.results.items():
            if result.executed and shows_deleted(node, later, record):
                return node
    return None


def _read(record: Record, note: CoverageLine, skip: set[str]) -> Measured:
    path = record.path.with_suffix(COVERAGE_SUFFIX)
    if not path.is_file() or not 0 < path.stat().st_size <= LARGEST_FILE:
        problem = f"is missing, empty or over {LARGEST_FILE >> 20} MiB"
        raise HarnessError(f"{path} {problem}; keep it beside its record, or run the job again")
    names = [name for name in note.sources if name not in skip]
    data = CoverageData(str(path))
    try:
        data.read()
        measured = Measured(record, note, data.has_arcs(), at_import=_hits_in(data, SHARED, names))
        for name in names:
            if tracer := data.file_tracer(name):
                measured.tracers[name] = tracer
        for backend in record.backends_that_ran():
            own = _hits_in(data, backend, names)
            measured.hits[backend] = {name: own[name] | measured.at_import[name] for name in names}
    except CoverageException as error:
        raise HarnessError(f"{path}: not coverage data ({error}); run the job again") from None
    finally:
        data.close()
    return measured


def _hits_in(data: CoverageData, context: str, names: Sequence[str]) -> Hits:
    data.set_query_context(context)
    if data.has_arcs():
        return {name: set(data.arcs(name) or ()) for name in names}
    return {name: set(data.lines(name) or ()) for name in names}

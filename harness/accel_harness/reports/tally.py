"""The tables that count cases: by backend and status, or by file and backend."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from accel_harness.gate.evidence import BackendEvidence, results_by_backend, worst_outcome
from accel_harness.gate.expectations import kind_of
from accel_harness.gate.verdict import Verdict
from accel_harness.records.lines import RANK, Outcome
from accel_harness.records.merge import Merged, MergedCase
from accel_harness.reports.wording import in_backend_order


class Table(NamedTuple):
    """Text in rows. The first cell of each row names it."""

    headings: list[str]
    rows: list[list[str]]


def status_totals(verdict: Verdict) -> dict[Outcome, int]:
    """How many cases have each status that occurs, over all backends. Passes come first."""
    totals: Counter[Outcome] = Counter()
    for evidence in verdict.backends.values():
        totals.update(evidence.statuses)
    order = sorted(totals, key=lambda status: (status != Outcome.PASSED, RANK[status]))
    return {status: totals[status] for status in order}


def by_backend(verdict: Verdict) -> Table:
    """A row for each backend. The columns of statuses add up to the verdict's line."""
    statuses = list(status_totals(verdict))
    rows = []
    for backend in in_backend_order(verdict.backends):
        evidence = verdict.backends[backend]
        counts = [str(evidence.statuses[status] or "-") for status in statuses]
        rows.append([backend, *counts, _device_use(backend, evidence)])
    return Table(["backend", *map(str, statuses), "used the device"], rows)


def _device_use(backend: str, evidence: BackendEvidence) -> str:
    if not evidence.executed or not kind_of(backend).is_accelerator:
        return "-"
    if evidence.used_device is None:
        return "not known"
    return f"{evidence.used_device} of {evidence.executed}"


def by_file(merged: Merged) -> Table:
    """A row for each test file, and a column for each backend."""
    files: dict[str, Counter[tuple[str, Outcome]]] = {}
    for case in merged.cases():
        name = merged.name(case.package, case.id.partition("::")[0])
        files.setdefault(name, Counter()).update(_statuses_by_backend(case))
    backends = in_backend_order(backend for counts in files.values() for backend, _ in counts)
    rows = [[name, *(_describe(files[name], backend) for backend in backends)] for name in sorted(files)]
    return Table(["file", *backends], rows)


def _statuses_by_backend(case: MergedCase) -> list[tuple[str, Outcome]]:
    if not case.results:
        return [(case.backend_of(None), case.status)]
    return [(backend, worst_outcome(results)) for backend, results in results_by_backend(case).items()]


def _describe(counts: Counter[tuple[str, Outcome]], backend: str) -> str:
    parts = [f"{counts[backend, status]} {status}" for status in Outcome if counts[backend, status]]
    return ", ".join(parts) or "-"

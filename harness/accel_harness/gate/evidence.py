"""Count what happened on each backend. The unit is a test on a backend, for plain tests too."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from accel_harness.gate.case_rules import backends_at_limit
from accel_harness.records.lines import RANK, Outcome
from accel_harness.records.merge import Merged, MergedCase
from accel_harness.records.record import Result


@dataclass
class BackendEvidence:
    """One backend's cases, each counted once however many of its jobs ran it."""

    statuses: Counter[Outcome] = field(default_factory=Counter)
    executed: int = 0
    allocated: int = 0  # of those that executed, the ones that allocated on the device
    uncounted: int = 0  # and those of which that is not known
    at_limit: int = 0
    # What the unaffected cases did in the baseline: True if one allocated, and None if one may have.
    carried: set[bool | None] = field(default_factory=set)

    @property
    def has_run(self) -> bool:
        """Whether a case executed, now or in a baseline that still answers for it."""
        return bool(self.executed or self.carried)

    @property
    def used_device(self) -> int | None:
        """The number of cases that used the device. None if some may have, and none is known to."""
        if self.uncounted and not self.allocated:
            return None
        return self.allocated


def gather_evidence(merged: Merged, declared: Iterable[str] = ()) -> dict[str, BackendEvidence]:
    """The counts of each backend that is declared, was named, or has a result."""
    found: defaultdict[str, BackendEvidence] = defaultdict(BackendEvidence)
    for name in declared:
        found[name] = BackendEvidence()
    for record in merged.records:
        for name in record.named:
            found[name] = BackendEvidence()

    for case in merged.cases():
        for name, results in results_by_backend(case).items():
            _count(found[name], results)
    for node in merged.collection_errors:
        found[node.record.home].statuses[Outcome.ERROR] += 1
    for node in merged.skipped_modules:
        found[node.record.home].statuses[Outcome.SKIPPED] += 1
    for name, _, _ in {(node.record.home, node.record.package, node.id) for node in merged.modules_at_limit}:
        found[name].at_limit += 1
    return dict(found)


def results_by_backend(case: MergedCase) -> Mapping[str, Sequence[Result]]:
    """A case's results, under the backends that they count for."""
    if not case.results:
        return {}
    backends = case.planned.backends
    if backends and len(backends) == 1:
        return {backends[0]: case.results}
    grouped: dict[str, list[Result]] = {}
    for result in case.results:
        grouped.setdefault(result.backend or case.backend_of(result), []).append(result)
    return grouped


def worst_outcome(results: Sequence[Result]) -> Outcome:
    """The status that these results give a case."""
    worst = results[0].outcome
    for result in results:
        if RANK[result.outcome] < RANK[worst]:
            worst = result.outcome
    return worst


def _count(evidence: BackendEvidence, results: Sequence[Result]) -> None:
    evidence.statuses[worst_outcome(results)] += 1
    allocations = []
    for result in results:
        if result.outcome is Outcome.UNAFFECTED:
            evidence.carried.add(result.allocated)
        elif result.executed:
            allocations.append(result.allocated)
    if allocations:
        evidence.executed += 1
        if True in allocations:
            evidence.allocated += 1
        elif None in allocations:
            evidence.uncounted += 1
    elif backends_at_limit(results):
        evidence.at_limit += 1

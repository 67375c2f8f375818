"""One status for each case, from all records."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from accel_harness.records.lines import BAD, RANK, Deselection, Outcome, Raised
from accel_harness.records.node_ids import collectors_of
from accel_harness.records.record import Planned, Record, Result
from accel_harness.records.reruns import (
    find_reruns,
    is_on_same_backend,
    ran_the_same_code,
    shows_deleted,
    was_repeated,
)

_PLAIN = Planned(None, None, None)
_FAILURES = (Outcome.FAILED, Outcome.ERROR)
_NOT_TRIED = (Outcome.SUPPRESSED, Outcome.UNFINISHED)


@dataclass(slots=True, eq=False)
class MergedCase:
    """One case, with each result for it that no rerun has replaced, the latest first."""

    package: str
    id: str
    planned: Planned
    results: tuple[Result, ...] = ()
    status: Outcome = Outcome.NOT_RUN
    in_other_shard: bool = False  # some run left it to another shard
    deselected_by_user: bool = False  # in some run

    @property
    def decisive(self) -> Result | None:
        """The latest result that gave the case its status."""
        for result in self.results:
            if result.outcome == self.status:
                return result
        return None

    def backend_of(self, result: Result | None) -> str:
        """The column that a result belongs in."""
        if result and result.backend:
            return result.backend
        if self.planned.backends is None:
            return result.record.home if result else "cpu"
        for backend, _ in result.reasons if result else ():
            if backend:
                return backend
        return self.planned.backends[0] if self.planned.backends else "no backend"


@dataclass(frozen=True)
class UncollectedNode:
    """A module or class that failed to collect, or that skipped itself."""

    record: Record
    id: str
    text: str
    raised: Raised | None = None
    at_limit: bool = False


@dataclass(eq=False)
class Merged:
    """Every case of some records, after each rerun has replaced what it ran again."""

    records: Sequence[Record]  # earliest first
    reruns: Mapping[Record, Sequence[Record]] = field(default_factory=dict)  # the later runs of each
    standing: dict[Record, Mapping[str, Result]] = field(default_factory=dict)  # what they did not replace
    packages: dict[str, dict[str, MergedCase]] = field(default_factory=dict)
    collection_errors: list[UncollectedNode] = field(default_factory=list)
    skipped_modules: list[UncollectedNode] = field(default_factory=list)  # that no record collected
    modules_at_limit: list[UncollectedNode] = field(default_factory=list)  # whoever else collected them
    # The first failure of each case that then passed, on the same code and backend.
    flakes: dict[MergedCase, Result] = field(default_factory=dict)

    def cases(self) -> Iterator[MergedCase]:
        """Yield every case, package by package."""
        for package in sorted(self.packages):
            yield from self.packages[package].values()

    def name(self, package: str, node: str) -> str:
        """A node id, which needs its package's folder in front only where there are several."""
        if package == "." or self.packages.keys() == {package}:
            return node
        return f"{package}/{node}"

    def counts(self) -> dict[str, int]:
        """How many cases have each status. A module that was not collected counts as one."""
        found = Counter(case.status for case in self.cases())
        return {
            "passed": found[Outcome.PASSED],
            "failed": found[Outcome.FAILED],
            "errors": found[Outcome.ERROR] + len(self.collection_errors),
            "xfailed": found[Outcome.XFAILED],
            "skipped": found[Outcome.SKIPPED] + len(self.skipped_modules),
            "suppressed": found[Outcome.SUPPRESSED],
            "unfinished": found[Outcome.UNFINISHED],
        }

    def is_replaced(self, record: Record) -> bool:
        """Whether its job was run again in full, and nothing of this run still counts."""
        return not self.standing[record] and was_repeated(record, self.reruns[record])

    def latest_records(self) -> list[Record]:
        """The records whose job has no later run."""
        return [record for record in self.records if not self.reruns[record]]


def merge(records: Sequence[Record]) -> Merged:
    """Merge records of one code. The order in which they are given makes no difference."""
    merged = Merged(sorted(records, key=lambda record: record.age), find_reruns(records))
    for record in reversed(merged.records):
        _add_cases(merged, record)
        _add_flakes(merged, record)
    _add_collection_errors(merged)
    _add_skipped_modules(merged)
    return merged


def _add_cases(merged: Merged, record: Record) -> None:
    listed = record.cases
    if not record.results.keys() <= listed.keys():  # a plugin ran an item that it made after collection
        listed = dict.fromkeys(record.results, _PLAIN) | listed
    reruns = merged.reruns[record]
    if reruns:
        listed = {node: each for node, each in listed.items() if not _is_deleted(node, record, reruns)}
    cases = merged.packages.setdefault(record.package, {})
    unfinished = _unfinished(record)
    standing = {}
    for node, planned in listed.items():
        case = cases.get(node)
        if case is None:
            case = cases[node] = MergedCase(record.package, node, planned)
        if planned.deselected and node not in record.results:
            if planned.deselected is Deselection.SHARD:
                case.in_other_shard = True
            elif planned.deselected is Deselection.USER:
                case.deselected_by_user = True
            continue
        result = record.results.get(node, unfinished)
        if reruns and _is_replaced(node, result, reruns):
            continue
        standing[node] = result
        case.results += (result,)
        if RANK[result.outcome] < RANK[case.status]:
            case.status = result.outcome
    is_unchanged = standing.keys() == record.results.keys()
    merged.standing[record] = record.results if is_unchanged else standing  # which saves the memory


def _add_flakes(merged: Merged, record: Record) -> None:
    """Records come here latest first, so a case ends up with its earliest failure."""
    cases = merged.packages[record.package]
    for node, retry in record.retried.items():
        result = merged.standing[record].get(node)
        if result and result.outcome is Outcome.PASSED:
            failure = result._replace(outcome=Outcome.FAILED, text=retry.text, raised=retry.raised)
            merged.flakes[cases[node]] = failure

    # A run with other options or variables may have mended the failure.
    repeats = [later for later in merged.reruns[record] if _ran_alike(later, record)]
    if not repeats:
        return
    failures = {node: result for node, result in record.results.items() if result.outcome in _FAILURES}
    failures.update(dict.fromkeys(record.running, _unfinished(record)))
    for node, failure in failures.items():
        if node in merged.standing[record] or node not in cases:
            continue
        if any(each.record in repeats and each.outcome is Outcome.PASSED for each in cases[node].results):
            merged.flakes[cases[node]] = failure


def _ran_alike(later: Record, earlier: Record) -> bool:
    return ran_the_same_code(later.head, earlier.head) and later.head.invocation == earlier.head.invocation


def _unfinished(record: Record) -> Result:
    return Result(record, Outcome.UNFINISHED, None, False, record.started)


def _is_deleted(node: str, record: Record, reruns: Sequence[Record]) -> bool:
    result = record.results.get(node)
    for later in reruns:
        if shows_deleted(node, later, record) and not (result and _failed_on_code_of(later, result)):
            return True
    return False


def _failed_on_code_of(later: Record, result: Result) -> bool:
    """If so, and the later run skips or lacks the case, an option or the machine did that, and no fix."""
    return result.outcome in _FAILURES and ran_the_same_code(later.head, result.record.head)


def _is_replaced(node: str, result: Result, reruns: Sequence[Record]) -> bool:
    for later in reruns:
        planned = later.cases.get(node)
        if planned is None or planned.deselected:
            continue
        newer = later.results.get(node)
        if result.outcome not in BAD:
            return True
        # A run that never came to the case, or could not try it there, does not clear its failure.
        if newer is None:
            if result.outcome is Outcome.UNFINISHED:
                return True
        elif newer.outcome not in _NOT_TRIED and is_on_same_backend(newer, result, planned):
            is_only_skipped = newer.outcome is Outcome.SKIPPED and _failed_on_code_of(later, result)
            if not is_only_skipped:
                return True
    return False


def _add_collection_errors(merged: Merged) -> None:
    found: dict[tuple[str, str], UncollectedNode] = {}
    for record, node in _uncollected(merged, Outcome.ERROR):
        reruns = merged.reruns[record]
        if any(later.mentions(node.id) for later in reruns):
            continue
        # The error of a whole session has no id, and a module with no test left has no case.
        if not was_repeated(record, reruns):
            found[record.package, node.id] = node
    merged.collection_errors = [found[key] for key in sorted(found)]


def _add_skipped_modules(merged: Merged) -> None:
    found: dict[tuple[str, str], UncollectedNode] = {}
    collected: dict[str, set[str]] = {}
    for record, node in _uncollected(merged, Outcome.SKIPPED):
        if record.package not in collected:
            collected[record.package] = collectors_of(merged.packages[record.package])
        if node.id not in collected[record.package]:
            found[record.package, node.id] = node
        if node.at_limit and not any(later.mentions(node.id) for later in merged.reruns[record]):
            merged.modules_at_limit.append(node)
    merged.skipped_modules = [found[key] for key in sorted(found)]


def _uncollected(merged: Merged, outcome: Outcome) -> Iterator[tuple[Record, UncollectedNode]]:
    """Yield the modules with this outcome, less those that a rerun shows to be deleted."""
    for record in merged.records:
        reruns = merged.reruns[record]
        for line in record.uncollected.values():
            if line.outcome is outcome and not _is_deleted(line.id, record, reruns):
                yield record, UncollectedNode(record, line.id, line.text, line.raised, line.at_limit)

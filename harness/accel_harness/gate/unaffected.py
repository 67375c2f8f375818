"""The cases that a run left out as out of the change's reach. Only the baseline can answer for them."""

from __future__ import annotations

from collections.abc import Sequence

from accel_harness.records.lines import BAD, RANK, Outcome
from accel_harness.records.merge import Merged
from accel_harness.records.record import Record, Result
from accel_harness.records.reruns import has_same_versions, shows_deleted
from accel_harness.text import counted


def add_unaffected(merged: Merged, baseline: Merged | None) -> list[str]:
    """Give each such case a result that stands for its pass in the baseline. Returns the problems.

    The gate's other rules then take it as executed, and as having used the device if it did so there.
    """
    problems = []
    for record in merged.records:
        cases = merged.packages[record.package]
        results = {}
        unanswered = []
        for node in _still_unaffected(record, merged):
            passed = _pass_in(baseline, record, node)
            if passed is None:
                unanswered.append(merged.name(record.package, node))
            allocated = passed.allocated if passed else None
            results[node] = Result(record, Outcome.UNAFFECTED, record.sole_backend, True, allocated=allocated)
            cases[node].results += (results[node],)
            cases[node].status = min(cases[node].status, Outcome.UNAFFECTED, key=RANK.__getitem__)
        if results:
            merged.standing[record] = {**merged.standing[record], **results}
        if unanswered:
            problems.append(_problem(record, unanswered, has_baseline=baseline is not None))
    return problems


def _still_unaffected(record: Record, merged: Merged) -> list[str]:
    """Those that still exist, and of which no later run of the job has something newer to say."""
    cases = merged.packages[record.package]
    nodes = [node for node in record.unaffected if node in cases]
    for later in merged.reruns[record]:
        newer = {*later.results, *later.unaffected}
        nodes = [node for node in nodes if node not in newer and not shows_deleted(node, later, record)]
    return nodes


def _pass_in(baseline: Merged | None, record: Record, node: str) -> Result | None:
    """Its pass in one of the very records that the run compared itself with, and no failure beside that."""
    case = baseline.packages.get(record.package, {}).get(node) if baseline else None
    passed = None
    for result in case.results if case else ():
        if result.record.sole_backend != record.sole_backend or not has_same_versions(
            record.head, result.record.head
        ):
            continue
        if result.outcome in BAD:
            return None
        if result.outcome is Outcome.PASSED and result.record.id in record.baseline_ids:
            passed = result
    return passed


def _problem(record: Record, names: Sequence[str], *, has_baseline: bool) -> str:
    left_out = f"{record.label} left out {counted(len(names), 'test')} as unaffected, such as {names[0]}"
    if not has_baseline:
        return f"{left_out}; give --baseline the records that it chose its tests by"
    return (
        f"{left_out}, and --baseline lacks the passes that it went by, on that backend, Python and torch; "
        "give the same baseline to both, or run all tests"
    )

"""Group the cases on the gate's lists by the reason why they are there."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from accel_harness.gate.case_rules import backends_at_limit
from accel_harness.gate.expectations import kind_of
from accel_harness.gate.lists import GateList
from accel_harness.gate.verdict import Verdict
from accel_harness.hardware.facts import ReasonCode, describe_reasons
from accel_harness.records.lines import RANK, Outcome
from accel_harness.records.merge import Merged, MergedCase
from accel_harness.records.record import Result
from accel_harness.triage.failures import raised_by

NOT_SELECTED = "no job selected it"
NOT_PLANNED = "this run's plan has no job for its backend"
NO_RUNNER = "no job runs its backend"
UNAFFECTED = "it passed in the baseline, and nothing that it reached there has changed"
NO_RUN = "no job was asked to collect the whole file"
NO_SUITE = "the file is in no declared suite or package"


@dataclass(frozen=True)
class UnrunGroup:
    """Cases, or whole files, that are on one of the gate's lists for one reason."""

    kind: GateList
    reason: str
    cases: tuple[str, ...]
    backends: tuple[str, ...]

    @property
    def count(self) -> int:
        """The number of cases."""
        return len(self.cases)


def group_unrun(merged: Merged, verdict: Verdict) -> list[UnrunGroup]:
    """The groups of each list, largest first. The lists that fail the gate come before the others."""
    groups = []
    for kind in sorted(verdict.lists, key=lambda kind: not verdict.fails_on(kind)):
        names_by_reason: dict[str, list[str]] = {}
        backends_by_reason: dict[str, set[str]] = {}
        for name, reason, backends in _explain_list(kind, merged, verdict):
            names_by_reason.setdefault(reason, []).append(name)
            backends_by_reason.setdefault(reason, set()).update(backends)
        for reason, names in sorted(names_by_reason.items(), key=lambda each: -len(each[1])):
            groups.append(UnrunGroup(kind, reason, tuple(names), tuple(sorted(backends_by_reason[reason]))))
    return groups


def explanation(result: Result) -> str:
    """A result's output, or the reasons why it was suppressed or skipped."""
    if result.outcome is Outcome.UNAFFECTED:
        return UNAFFECTED
    return result.text or describe_reasons(result.reasons)


def _explain_list(
    kind: GateList, merged: Merged, verdict: Verdict
) -> Iterator[tuple[str, str, Collection[str]]]:
    """Yield each name on a list, with its reason and the backends that it is about."""
    modules = merged.modules_at_limit if kind is GateList.AT_LIMIT else merged.skipped_modules
    modules_by_name = {merged.name(node.record.package, node.id): node for node in modules}
    for name in verdict.lists[kind]:
        case = verdict.unrun.get(name)
        module = modules_by_name.get(name)
        if kind is GateList.LOST:
            yield name, verdict.lost[name][0].why, [lost.backend for lost in verdict.lost[name]]
        elif case and kind is GateList.FLAKY:
            failure = merged.flakes[case]
            yield name, _first_failure(case, failure), [case.backend_of(failure)]
        elif case and kind is GateList.UNAFFECTED:
            results = [result for result in case.results if result.outcome is Outcome.UNAFFECTED]
            yield name, UNAFFECTED, _backends_of(case, results)
        elif case:
            yield name, _why_listed(kind, case), _backends(kind, case)
        elif name in verdict.files_in_no_run:
            yield name, NO_RUN, ()
        elif module and kind is GateList.AT_LIMIT:
            yield name, module.text, [module.record.home]
        elif module:
            yield name, module.text, ()
        else:
            yield name, NO_SUITE, ()


def _first_failure(case: MergedCase, failure: Result) -> str:
    raised = raised_by(case, failure)
    place = f" at {raised.location}" if raised.location else ""
    return f"{raised.type}{place}: {raised.message}"


def _why_listed(kind: GateList, case: MergedCase) -> str:
    backends = " or ".join(_backends(kind, case))
    if kind is GateList.SIMULATED_ONLY:
        return f"{backends} is a simulation, and no real GPU ran it"
    if kind is GateList.UNUSED_DEVICE:
        return f"it allocated nothing on its {backends} device"
    if kind is GateList.DEFERRED:
        return NOT_PLANNED
    at_limit = [result for result in case.results if result.at_limit]
    if at_limit and kind in (GateList.AT_LIMIT, GateList.SKIPPED_EVERYWHERE):
        return explanation(at_limit[0])
    if unexecuted := [result for result in case.results if not result.executed]:
        return explanation(min(unexecuted, key=_vagueness))
    if kind is GateList.NO_RUNNER:
        return NO_RUNNER
    if case.results:
        return "it ran only in simulation, and no other job selected it"
    if case.in_other_shard:
        return "it fell between shards"
    return NOT_SELECTED


def _vagueness(result: Result) -> tuple[bool, bool, int]:
    """What a machine with the backend lacked says more than that another machine had no such backend."""
    codes = {reason.code for _, reason in result.reasons}
    return ReasonCode.UNMET not in codes, codes == {ReasonCode.CONFLICT}, RANK[result.outcome]


def _backends(kind: GateList, case: MergedCase) -> Collection[str]:
    """The backends that the list is about, for this case."""
    if kind is GateList.UNUSED_DEVICE:
        return _backends_of(case, [result for result in case.results if result.allocated is False])
    if kind is GateList.SIMULATED_ONLY:
        executed = _backends_of(case, [result for result in case.results if result.executed])
        return [name for name in executed if not kind_of(name).real]
    if kind is GateList.AT_LIMIT and (limited := backends_at_limit(case.results)):
        return sorted(limited)
    backends = case.planned.backends or _backends_of(case, case.results) or [case.backend_of(None)]
    if kind in (GateList.NO_RUNNER, GateList.DEFERRED):
        # A test that any GPU would do for is waiting for a real one.
        return [name for name in backends if kind_of(name).real] or backends
    return backends


def _backends_of(case: MergedCase, results: Iterable[Result]) -> list[str]:
    return sorted({case.backend_of(result) for result in results})

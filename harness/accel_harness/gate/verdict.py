"""The gate: one verdict on the records of one code. docs/gate.md states its rules.

`decide` asks three questions in turn. Did each job run as it should? Did each backend use its device?
And what became of each case?
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from accel_harness.gate.allowances import Allowances
from accel_harness.gate.case_rules import CaseSorter, backends_at_limit
from accel_harness.gate.earlier_failures import unanswered_failures
from accel_harness.gate.evidence import BackendEvidence, gather_evidence
from accel_harness.gate.expectations import Expectations
from accel_harness.gate.host_ids import HostIds
from accel_harness.gate.idle_jobs import IdleBackend, IdleCheck, IdleJob
from accel_harness.gate.job_rules import (
    broken_runs,
    mismatched_shards,
    missing_jobs,
    runs_unlike_their_plan,
)
from accel_harness.gate.lists import GateList
from accel_harness.gate.lost import Lost, LostTests
from accel_harness.gate.runners import Runners
from accel_harness.gate.unaffected import add_unaffected
from accel_harness.gate.uncollected_files import files_in_no_run
from accel_harness.records.checkout import Checkout
from accel_harness.records.choice import LeftOut
from accel_harness.records.lines import BAD, Outcome
from accel_harness.records.load import Loaded, describe_left_out
from accel_harness.records.merge import Merged, MergedCase, merge


@dataclass
class Verdict:
    """Whether the records show that the code passed, and everything that bears on that."""

    strict: bool
    counts: dict[str, int]  # of node ids, each by its worst status on any backend
    backends: dict[str, BackendEvidence] = field(default_factory=dict)
    bad_cases: list[MergedCase] = field(default_factory=list)
    lists: dict[GateList, list[str]] = field(default_factory=lambda: {name: [] for name in GateList})
    unrun: dict[str, MergedCase] = field(default_factory=dict)  # the cases behind the names in all lists
    lost: dict[str, list[Lost]] = field(default_factory=dict)  # what is behind the names in `lost`
    files_in_no_run: set[str] = field(default_factory=set)  # the listed files that no run was asked for
    # The declared backends that executed nothing, each with DEFERRED or NO_RUNNER if that is why.
    absent_backends: dict[str, GateList | None] = field(default_factory=dict)
    idle_backends: list[IdleBackend] = field(default_factory=list)
    idle_jobs: list[IdleJob] = field(default_factory=list)
    missing_jobs: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    required: tuple[str, ...] = ()  # the backends of --require
    left_out: list[LeftOut] = field(default_factory=list)  # the records of other code
    unreadable: list[str] = field(default_factory=list)  # those of the problems that are damaged files
    allowed_to_fail: AllowedToFail | None = None
    baseline: Merged | None = None

    @property
    def notices(self) -> list[str]:
        """What was left out and why, with one sentence for each reason."""
        return describe_left_out(self.left_out)

    def fails_on(self, name: str) -> bool:
        """Whether a case on the list of this name fails the gate."""
        return GateList(name).fails(strict=self.strict)

    @property
    def ok(self) -> bool:
        """Whether the gate passes."""
        if self.bad_cases or self.counts["errors"] or self.missing_jobs or self.problems:
            return False
        return not any(names and self.fails_on(name) for name, names in self.lists.items())


@dataclass(frozen=True)
class AllowedToFail:
    """The jobs with `allow-failure`, judged apart. They are to be shown, and change nothing else."""

    jobs: tuple[str, ...]
    merged: Merged
    verdict: Verdict  # with their failures, missing jobs and problems, and no lists


def decide(loaded: Loaded, everything_expected: Expectations) -> tuple[Merged, Verdict]:
    """Merge the records that count, and judge them."""
    counted, may_fail = loaded.split_off(everything_expected.may_fail)
    expected = _without_jobs_that_may_fail(everything_expected)
    merged = merge(counted.records)
    allowances = Allowances(expected.allow_unrun)

    baseline = None
    if expected.baseline is not None:
        baseline = merge([record for record in expected.baseline if record.job not in expected.may_fail])
    unanswered = add_unaffected(merged, baseline)

    idle_check = IdleCheck(merged, expected)
    runners = Runners.of_run(merged.records, expected)
    verdict = _judge_jobs(merged, expected, counted.unreadable, idle_check)
    verdict.baseline = baseline
    verdict.problems += unanswered
    _judge_backends(verdict, merged, expected, idle_check, runners)
    _list_cases(verdict, merged, expected, allowances, runners)
    _list_files(verdict, merged, expected, allowances, loaded.checkout)
    if baseline is not None:
        _list_lost(verdict, merged, LostTests(merged, baseline, expected, loaded.checkout).find(allowances))
    for names in verdict.lists.values():
        names[:] = sorted(set(names))

    verdict.problems += loaded.problems
    verdict.problems += unanswered_failures(counted, merged)
    for entry in allowances.unused():
        verdict.warnings.append(f"allow-unrun: {json.dumps(entry)} matches no unrun case")
    verdict.warnings += loaded.warnings
    verdict.left_out = loaded.left_out
    verdict.allowed_to_fail = _judge_jobs_that_may_fail(may_fail, everything_expected)

    if verdict.ok and not any(counts.has_run for counts in verdict.backends.values()):
        verdict.problems.append("no test executed: every case was skipped, suppressed or deselected")
    return merged, verdict


def _judge_jobs(
    merged: Merged, expected: Expectations, unreadable: Sequence[str], idle_check: IdleCheck
) -> Verdict:
    plan = expected.plan or ()
    verdict = Verdict(expected.strict, merged.counts(), unreadable=list(unreadable))
    verdict.bad_cases = [case for case in merged.cases() if case.status in BAD]
    verdict.missing_jobs = missing_jobs(plan, merged.records)
    verdict.problems += unreadable
    verdict.problems += broken_runs(merged)
    verdict.problems += mismatched_shards(merged)
    verdict.problems += runs_unlike_their_plan(plan, merged)
    verdict.idle_jobs = list(idle_check.idle_jobs())
    verdict.problems += [job.problem for job in verdict.idle_jobs]
    return verdict


def _judge_backends(
    verdict: Verdict, merged: Merged, expected: Expectations, idle_check: IdleCheck, runners: Runners
) -> None:
    verdict.backends = gather_evidence(merged, expected.backends)
    verdict.required = tuple(expected.require)
    verdict.idle_backends = list(idle_check.idle_backends(verdict.backends))
    for idle in verdict.idle_backends:
        if any(job.backend == idle.name for job in verdict.idle_jobs):
            continue  # which has been said of its job
        if idle.is_excused:
            verdict.warnings.append(f"{idle.why}; a run of the whole suite would fail for that")
        else:
            verdict.problems.append(idle.why)

    if not any(merged.packages.values()) and not merged.collection_errors and not merged.skipped_modules:
        verdict.problems.append("no record holds a single case")
    for backend in expected.require:
        if not _has_case_of(merged, backend):
            verdict.problems.append(f"{backend} is required, but no record holds a case of it")

    for backend in expected.backends:
        if not verdict.backends[backend].has_run:
            verdict.absent_backends[backend] = _why_absent(backend, runners, expected)


def _why_absent(backend: str, runners: Runners, expected: Expectations) -> GateList | None:
    if backend in runners.backends:
        return None
    if backend in Runners.of_jobs(expected.deferred).backends:
        return GateList.DEFERRED
    return GateList.NO_RUNNER


def _has_case_of(merged: Merged, backend: str) -> bool:
    for case in merged.cases():
        backends = case.planned.backends
        if backends is None:
            backends = ("cpu",)
        if backend in backends or any(result.backend == backend for result in case.results):
            return True
    return False


def _list_cases(
    verdict: Verdict, merged: Merged, expected: Expectations, allowances: Allowances, runners: Runners
) -> None:
    def add(kind: GateList, case: MergedCase) -> None:
        name = merged.name(case.package, case.id)
        verdict.lists[kind].append(name)
        verdict.unrun[name] = case

    host_ids = HostIds(merged)
    sorter = CaseSorter(merged, expected, allowances, host_ids, runners)
    for case in merged.cases():
        if case.status in BAD:
            continue
        if kind := sorter.list_for(case):
            add(kind, case)
        if backends_at_limit(case.results):
            add(GateList.AT_LIMIT, case)
        if any(result.outcome is Outcome.UNAFFECTED for result in case.results):
            add(GateList.UNAFFECTED, case)
    for case in merged.flakes:
        add(GateList.FLAKY, case)
    if host_ids.renumbered:
        verdict.warnings.append(host_ids.warning())


def _list_files(
    verdict: Verdict,
    merged: Merged,
    expected: Expectations,
    allowances: Allowances,
    checkout: Checkout | None,
) -> None:
    def add(kind: GateList, package: str, node: str) -> None:
        if allowances.allow(package, node):
            kind = GateList.ALLOWED
        verdict.lists[kind].append(merged.name(package, node))

    for module in merged.skipped_modules:
        add(GateList.SKIPPED_EVERYWHERE, module.record.package, module.id)
    for module in merged.modules_at_limit:
        verdict.lists[GateList.AT_LIMIT].append(merged.name(module.record.package, module.id))
    for package, path in expected.files_in_no_suite:
        add(GateList.DESELECTED_EVERYWHERE, package, path)

    # A job that is deferred, or missing, may be the one that collects a file.
    if checkout is None or expected.deferred or verdict.missing_jobs:
        return
    in_no_run = set(files_in_no_run(merged.records, checkout, expected.packages))
    for package, path in in_no_run.difference(expected.files_in_no_suite):
        add(GateList.DESELECTED_EVERYWHERE, package, path)
        verdict.files_in_no_run.add(merged.name(package, path))


def _list_lost(verdict: Verdict, merged: Merged, found: Iterable[Lost]) -> None:
    for lost in found:
        name = merged.name(lost.package, lost.id)
        verdict.lists[GateList.LOST].append(name)
        verdict.lost.setdefault(name, []).append(lost)


def _without_jobs_that_may_fail(expected: Expectations) -> Expectations:
    """Such a job is no runner for its backend, now or later."""
    plan = expected.plan
    if plan is not None:
        plan = [job for job in plan if job.name not in expected.may_fail]
    deferred = [job for job in expected.deferred if job.name not in expected.may_fail]
    return dataclasses.replace(expected, plan=plan, deferred=deferred)


def _judge_jobs_that_may_fail(loaded: Loaded, expected: Expectations) -> AllowedToFail | None:
    planned = [job for job in expected.plan or () if job.name in expected.may_fail]
    plan = [dataclasses.replace(job, allow_failure=False) for job in planned]  # so that a missing one shows
    if not (plan or loaded.records or loaded.not_records):
        return None
    names = {job.name for job in plan} | {record.label for record in loaded.records}
    merged = merge(loaded.records)
    add_unaffected(merged, None)  # so that a job that had nothing to run is not called idle
    only_these = Expectations(plan=plan)
    verdict = _judge_jobs(merged, only_these, loaded.unreadable, IdleCheck(merged, only_these))
    return AllowedToFail(tuple(sorted(names)), merged, verdict)

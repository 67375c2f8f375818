"""What a report says, worked out once, so that the terminal, JSON, Markdown, JUnit and the page agree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from accel_harness.coverage.figures import MergedCoverage
from accel_harness.gate.lists import GateList
from accel_harness.gate.verdict import Verdict
from accel_harness.records.lines import Outcome
from accel_harness.records.merge import Merged
from accel_harness.records.pushed import who_pushed
from accel_harness.reports import tally, wording
from accel_harness.reports.pytest_lines import first_and_rest
from accel_harness.reports.wording import Tone
from accel_harness.text import counted, plural
from accel_harness.triage import failures as triage
from accel_harness.triage.causes import Cause, Failure, count_cases
from accel_harness.triage.unrun import UnrunGroup, group_unrun

KNOWN = "known_failures"
TOLERATED = "allowed_failures"


@dataclass(frozen=True)
class Total:
    """A number of cases: those with one status, or on one of the gate's lists."""

    key: str
    count: int
    label: str  # the words after the number
    tone: Tone


@dataclass(frozen=True)
class Report:
    """Everything that a form of the report may show. The forms choose how much, and decide nothing."""

    merged: Merged
    verdict: Verdict
    coverage: MergedCoverage
    jobs_allowed_to_fail: Merged | None  # their records, which are not in `merged`
    failures: list[Failure]  # those that fail the gate, one for each case and job
    causes: list[Cause]  # of those failures
    known: list[Cause]  # of the failures that a `known-failures` file lists
    tolerated: list[Cause]  # of the failures in `allow-failure` jobs
    flaky: list[Cause]  # of the first failures of the cases that then passed
    unrun: list[UnrunGroup]
    problems: list[str]  # they fail the gate
    notices: list[str]  # they do not
    advice: Sequence[str]  # paragraphs on how to make the suite use a device that it left unused

    @property
    def ok(self) -> bool:
        """Whether the gate passes."""
        return self.verdict.ok

    @property
    def totals(self) -> list[Total]:
        """Every count that is not zero."""
        return [*self._status_totals(), *self._other_totals()]

    @property
    def verdict_line(self) -> str:
        """The verdict in one line. A pass, too, says what did not run and why."""
        statuses = [f"{total.count} {total.label}" for total in self._status_totals()]
        parts = [", ".join(statuses) or "no cases ran"]
        parts += [f"{total.count} {total.label}" for total in self._other_totals()]
        parts += self._unused_backends()
        if self.verdict.missing_jobs:
            parts.append(counted(len(self.verdict.missing_jobs), "missing job"))
        if self.verdict.problems:
            parts.append(counted(len(self.verdict.problems), "problem"))
        if self.verdict.left_out:
            parts.append(f"{counted(len(self.verdict.left_out), 'record')} left out")
        return f"{'PASSED' if self.ok else 'FAILED'}: {'; '.join(parts)}"

    def unrun_on(self, kind: str) -> list[UnrunGroup]:
        """The groups of one of the gate's lists."""
        return [group for group in self.unrun if group.kind == kind]

    def list_totals(self) -> list[Total]:
        """The gate's lists that hold something, with those that fail it first."""
        totals = []
        for kind in dict.fromkeys(group.kind for group in self.unrun):
            backends = {name for group in self.unrun_on(kind) for name in group.backends}
            label = wording.list_label(kind, backends)
            count = len(self.verdict.lists[kind])
            if self.verdict.fails_on(kind):
                totals.append(Total(kind.value, count, f"{label} (fails the gate)", Tone.BAD))
            else:
                totals.append(Total(kind.value, count, label, Tone.QUIET))
        return totals

    def _status_totals(self) -> list[Total]:
        totals = []
        for status, count in tally.status_totals(self.verdict).items():
            label = plural(count, "error") if status is Outcome.ERROR else str(status)
            totals.append(Total(status.value, count, label, wording.TONES[status]))
        return totals

    def _unused_backends(self) -> list[str]:
        """Name each declared backend that did not run, unless a list does, and each whose device was idle."""
        absent: dict[GateList | None, list[str]] = {}
        for backend, why in self.verdict.absent_backends.items():
            if not (why and any(backend in group.backends for group in self.unrun_on(why))):
                absent.setdefault(why, []).append(backend)
        parts = [wording.absence(why, backends) for why, backends in absent.items()]
        for idle in self.verdict.idle_backends:
            if idle.name not in self.verdict.absent_backends:
                parts.append(f"no case used the device on {idle.name}")
        return parts

    def _other_totals(self) -> list[Total]:
        totals = []
        for key, causes, noun in (
            (KNOWN, self.known, "known failure"),
            (TOLERATED, self.tolerated, "allowed failure"),
        ):
            if count := count_cases(causes):
                totals.append(Total(key, count, plural(count, noun), Tone.WARN))
        return totals + self.list_totals()


def build_report(
    merged: Merged, verdict: Verdict, coverage: MergedCoverage, advice: Sequence[str] = ()
) -> Report:
    """Find the causes, and gather the rest."""
    failures = triage.new_failures(merged)
    notices = [*verdict.notices, *verdict.warnings, *coverage.notices, *coverage.shortfalls]
    notices += _notices_of_cases(merged)
    notices += who_pushed(merged.records)
    baseline = verdict.baseline and _named_like(merged, verdict.baseline)
    apart = None
    tolerated = []
    if verdict.allowed_to_fail:
        apart = _named_like(merged, verdict.allowed_to_fail.merged)
        tolerated = triage.causes_of(triage.new_failures(apart), apart, merged)
        notices += [f"allowed to fail: {problem}" for problem in _problems(verdict.allowed_to_fail.verdict)]
        if measured := sorted({record.label for record in apart.records if record.measurement}):
            notices.append(f"left out the coverage of what is allowed to fail: {', '.join(measured)}")
    return Report(
        merged=merged,
        verdict=verdict,
        coverage=coverage,
        jobs_allowed_to_fail=apart,
        failures=failures,
        causes=triage.compare_with_baseline(triage.causes_of(failures, merged), baseline),
        known=triage.causes_of(triage.known_failures(merged), merged),
        tolerated=tolerated,
        flaky=triage.compare_with_baseline(triage.causes_of(triage.flaky_failures(merged)), baseline),
        unrun=group_unrun(merged, verdict),
        problems=_problems(verdict),
        notices=list(dict.fromkeys(notices)),
        advice=advice,
    )


def _notices_of_cases(merged: Merged) -> list[str]:
    """One line for each text, with the first of the cases that it is about."""
    cases: dict[str, set[str]] = {}
    for record in merged.records:
        for notice in record.notices:
            if notice.id in merged.standing[record]:
                cases.setdefault(notice.text, set()).add(merged.name(record.package, notice.id))
    return [f"{first_and_rest(sorted(names))}: {text}" for text, names in cases.items()]


def _problems(verdict: Verdict) -> list[str]:
    return [f"the planned job {name} left no record" for name in verdict.missing_jobs] + verdict.problems


def _named_like(merged: Merged, other: Merged) -> Merged:
    """A case's name has its package only where there are several, and must be the same in both."""
    packages = {package: other.packages.get(package, {}) for package in (*merged.packages, *other.packages)}
    return replace(other, packages=packages)

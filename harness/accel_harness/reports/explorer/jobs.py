"""What a report says of each job: what it ran on, how it ended, and whether it counts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from accel_harness.gate.verdict import Verdict
from accel_harness.hardware.facts import Detection
from accel_harness.hardware.registry import lookup_backend
from accel_harness.records.lines import Outcome
from accel_harness.records.merge import Merged
from accel_harness.records.record import Record
from accel_harness.reports.wording import Tone


class Badge(NamedTuple):
    """A word or two beside a job's name."""

    text: str
    tone: Tone


@dataclass(frozen=True)
class JobSummary:
    """One run of a job, or a planned job that left no record."""

    label: str
    badges: list[Badge]
    facts: list[str]
    has_results: bool = False  # that are in the report
    hardware: Mapping[str, Detection] = field(default_factory=dict)


def summarize_jobs(merged: Merged, verdict: Verdict) -> list[JobSummary]:
    """The missing jobs, then those that count, then those that are allowed to fail or were left out."""
    jobs = [_missing(name, Badge("left no record", Tone.BAD)) for name in verdict.missing_jobs]
    jobs += _runs(merged, [])
    if apart := verdict.allowed_to_fail:
        badge = Badge("allowed to fail", Tone.WARN)
        jobs += [
            _missing(name, Badge("left no record", Tone.WARN), badge) for name in apart.verdict.missing_jobs
        ]
        jobs += _runs(apart.merged, [badge])
    for each in verdict.left_out:
        facts = [f"It {each.why}", *_facts(each.record)]
        jobs.append(JobSummary(each.record.label, [Badge("left out", Tone.QUIET)], facts))
    return jobs


def _missing(name: str, *badges: Badge) -> JobSummary:
    return JobSummary(name, list(badges), ["It is in the plan"])


def _runs(merged: Merged, common_badges: list[Badge]) -> list[JobSummary]:
    """By name, with each job's latest run first."""
    jobs = []
    latest_first = reversed(merged.records)
    for record in sorted(latest_first, key=lambda record: record.label):
        badges = list(common_badges)
        if merged.is_replaced(record):
            badges.append(Badge("replaced by a later run", Tone.QUIET))
        elif merged.reruns[record]:
            badges.append(Badge("partly replaced by a later run", Tone.QUIET))
        ran = record.backends_that_ran()
        if ran and not any(lookup_backend(name).real for name in ran):
            badges.append(Badge("simulated", Tone.QUIET))
        has_results = bool(merged.standing[record])
        jobs.append(JobSummary(record.label, badges, _facts(record), has_results, record.hardware))
    return jobs


def _facts(record: Record) -> list[str]:
    counts = Counter(result.outcome for result in record.results.values())
    outcomes = ", ".join(f"{counts[outcome]} {outcome}" for outcome in Outcome if counts[outcome])
    ending = "did not finish"
    if record.exit_status is not None:
        ending = f"pytest's exit {record.exit_status}"
    return [outcomes or "no results", record.versions, f"attempt {record.attempt}", ending]

"""What each job must show: a record, of what the plan says, and an orderly end."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from accel_harness.ci.plan import Expected
from accel_harness.records.lines import BAD, Outcome
from accel_harness.records.merge import Merged
from accel_harness.records.record import Record
from accel_harness.records.reruns import was_repeated

# pytest's exit statuses.
_OK, _TESTS_FAILED, _INTERRUPTED, _INTERNAL_ERROR, _USAGE_ERROR, _NO_TESTS = range(6)
_ENDINGS = {
    _INTERRUPTED: "was interrupted",
    _INTERNAL_ERROR: "ended in an internal error",
    _USAGE_ERROR: "stopped at a usage error",
}


def missing_jobs(plan: Sequence[Expected], records: Sequence[Record]) -> list[str]:
    """The planned jobs that left no record, less those that are allowed to fail."""
    jobs = {record.job for record in records}
    return [job.name for job in plan if job.name not in jobs and not job.allow_failure]


def runs_unlike_their_plan(plan: Sequence[Expected], merged: Merged) -> Iterator[str]:
    """Yield a problem for each run with a planned job's name and another Python, torch or package."""
    jobs = {job.name: job for job in plan}
    for record in merged.records:
        job = jobs.get(record.job or "")
        if job is None or merged.is_replaced(record):
            continue
        head = record.head
        advice = f"run it as planned, and delete {record.path}"
        if not _is_version(head.python, job.python):
            yield f"{job.name} is planned for Python {job.python}, but ran {head.python}; {advice}"
        if job.torch and not _is_planned_torch(head.torch, job.torch):
            yield f"{job.name} is planned for torch {job.torch}, but ran {head.torch or 'none'}; {advice}"
        if job.package and record.package != job.package:
            yield f"{job.name} is planned for the package {job.package}, but ran {record.package}; {advice}"


def _is_planned_torch(installed: str | None, planned: str) -> bool:
    if installed is None:
        return False
    if planned == "nightly":
        return ".dev" in installed
    return _is_version(installed, planned)


def _is_version(found: str, planned: str) -> bool:
    """Whether a version starts with the planned numbers, as 3.13.2 does for "3.13t". "latest" has none."""
    numbers = re.search(r"\d+(\.\d+)*", planned)
    return numbers is None or re.match(rf"{re.escape(numbers[0])}(?!\d)", found) is not None


def broken_runs(merged: Merged) -> Iterator[str]:
    """Yield a problem for each run that went wrong in a way that none of its cases shows."""
    for record in merged.records:
        problem = how_it_broke(record)
        if problem is None:
            continue
        reruns = merged.reruns[record]
        never_began = record.exit_status == _USAGE_ERROR and not record.results
        if not reruns:
            yield f"{record.label} {problem}"
        elif not never_began and not was_repeated(record, reruns):
            yield f"{record.label} {problem}, and has not been run in full since"


def how_it_broke(record: Record) -> str | None:
    """Say what went wrong with a run, if its cases do not show it."""
    if record.damage:
        return None  # which is a problem of its own
    if record.exit is None:
        return "did not finish: it was killed, or its record was cut off"
    if not record.exit.final:
        return "crashed or was killed after its last test, as the process was ending"
    status = record.exit.status
    if status in (_OK, _NO_TESTS) or (status in (_TESTS_FAILED, _INTERRUPTED) and _shows_a_failure(record)):
        return None
    problem = f"{_ENDINGS.get(status, 'failed')} (pytest's exit {status})"
    for name in record.named:
        found = record.hardware.get(name)
        if found and not found.usable:
            problem += f"; {name}: {found.detail}"
    return problem


def _shows_a_failure(record: Record) -> bool:
    if any(line.outcome is Outcome.ERROR for line in record.uncollected.values()):
        return True
    return any(result.outcome in BAD for result in record.results.values())


def mismatched_shards(merged: Merged) -> Iterator[str]:
    """Yield a problem for each set of shards that do not fit together."""
    cuts: dict[object, dict[str, str]] = {}
    for record in merged.latest_records():
        if record.shard:
            group = cuts.setdefault((record.package, record.named, record.shard.total), {})
            group[record.shard.durations] = record.label
    for group in cuts.values():
        if len(group) > 1:
            labels = " and ".join(sorted(group.values()))
            advice = "give all the same --harness-durations"
            yield f"the shards {labels} were cut from different durations; {advice}"
